from .clusters import draw_clusters as draw_clusters
from .gadgets import draw_circuit as draw_circuit
from .gaussian import draw_path as draw_path
from .polyhedra import draw_polyhedron as draw_polyhedron
from .results import draw_confidence as draw_confidence
from .results import draw_fractional as draw_fractional
from .results import draw_history as draw_history
from .results import draw_labelling as draw_labelling
from .signed import draw_signed_graph as draw_signed_graph

__all__ = [
    "draw_circuit",
    "draw_clusters",
    "draw_confidence",
    "draw_fractional",
    "draw_history",
    "draw_labelling",
    "draw_path",
    "draw_polyhedron",
    "draw_signed_graph",
]
