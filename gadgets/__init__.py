"""The elementary min-sum problems of Průša and Werner, and circuits of them, in exact arithmetic."""

from gadgets import elementary
from gadgets.checking import find_violation, joint, least_penalty, lower_bound
from gadgets.circuit import Circuit
from gadgets.edges import Edge
from gadgets.elementary import Gadget
from gadgets.equations import Encoding, classical_exponents, encode, encode_classical
from gadgets.grid import embed_in_grid
from gadgets.lifting import backpropagate, evaluate, link_message
from gadgets.planar import planarize
from gadgets.rewiring import MAX_OBJECTS, CircuitTooLargeError, Rewiring, limit_degree, to_graph

__all__ = [
    "MAX_OBJECTS",
    "Circuit",
    "CircuitTooLargeError",
    "Edge",
    "Encoding",
    "Gadget",
    "Rewiring",
    "backpropagate",
    "classical_exponents",
    "elementary",
    "embed_in_grid",
    "encode",
    "encode_classical",
    "evaluate",
    "find_violation",
    "joint",
    "least_penalty",
    "limit_degree",
    "link_message",
    "lower_bound",
    "planarize",
    "to_graph",
]
