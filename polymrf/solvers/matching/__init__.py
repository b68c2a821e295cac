"""Matchings: pairwise energies under one all-different constraint, such as quadratic assignment and graph matching."""

from polymrf.solvers.matching.schedule import matching_bound, matching_labels, solve_matching

__all__ = ["matching_bound", "matching_labels", "solve_matching"]
