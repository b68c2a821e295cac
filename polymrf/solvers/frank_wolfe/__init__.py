"""Proximal Frank-Wolfe with in-face directions (Swoboda and Kolmogorov 2019; Kolmogorov 2023)."""

from polymrf.solvers.frank_wolfe.joined import frank_wolfe, relax_with_terms
from polymrf.solvers.frank_wolfe.local import Work
from polymrf.solvers.frank_wolfe.terms import Assignment, Cardinality, Table, Term

__all__ = ["Assignment", "Cardinality", "Table", "Term", "Work", "frank_wolfe", "relax_with_terms"]
