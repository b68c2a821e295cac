"""Polyhedra and linear programs."""

from polymrf.polyhedra.polyhedron import Polyhedron
from polymrf.polyhedra.program import LinearProgram, Solution

__all__ = ["LinearProgram", "Polyhedron", "Solution"]
