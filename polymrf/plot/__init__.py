"""Pictures. Each function takes and returns matplotlib axes."""

from polymrf.plot.gadgets import draw_circuit
from polymrf.plot.gaussian import draw_path
from polymrf.plot.polyhedra import draw_polyhedron
from polymrf.plot.results import draw_fractional, draw_history, draw_labelling
from polymrf.plot.signed import draw_signed_graph

__all__ = [
    "draw_circuit",
    "draw_fractional",
    "draw_history",
    "draw_labelling",
    "draw_path",
    "draw_polyhedron",
    "draw_signed_graph",
]
