"""The structure of signed graphs. Each analysis takes a `Model`, a networkx graph or a `signed_graph`."""

from polymrf.graphs.decompositions import Pasting, TreewidthTwo, pasting, treewidth_two
from polymrf.graphs.frustration import AlmostAttractive, Balance, almost_attractive, balance, blocks, special_vertices
from polymrf.graphs.odd_minors import MinorSearch, OddMinor, odd_k4_minor, odd_k5_minor
from polymrf.graphs.signed import SignedGraph, signed_graph, suspension
from polymrf.graphs.splitting import Piece

__all__ = [
    "AlmostAttractive",
    "Balance",
    "MinorSearch",
    "OddMinor",
    "Pasting",
    "Piece",
    "SignedGraph",
    "TreewidthTwo",
    "almost_attractive",
    "balance",
    "blocks",
    "odd_k4_minor",
    "odd_k5_minor",
    "pasting",
    "signed_graph",
    "special_vertices",
    "suspension",
    "treewidth_two",
]
