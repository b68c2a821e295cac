"""Pictures. Each function takes and returns matplotlib axes."""

from polymrf.plot.gadgets import draw_circuit
from polymrf.plot.polyhedra import draw_polyhedron

__all__ = ["draw_circuit", "draw_polyhedron"]
