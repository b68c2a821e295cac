"""A prize-collecting Steiner tree problem, in the arrays that kernels read."""

from typing import NamedTuple

import numpy as np

from polymrf.solvers.connected.network import Star


class Graph(NamedTuple):
    """The excess of a tree: `base`, the lengths of its edges, the costs of its vertices, and the prizes of the rest.

    Arcs 2e and 2e + 1 run both ways along edge e. No vertex has both a cost and a prize. One whose prize is infinite is
    *required*. A tree is a mask of the *elements*, which are the vertices and then the edges.
    """

    base: float
    cost: np.ndarray
    prize: np.ndarray
    length: np.ndarray
    tail: np.ndarray  # by arc
    barred: np.ndarray  # by arc: whether no good tree has it when directed from the root that its case names
    first: np.ndarray  # with `arcs` and `heads`, the `Star`
    arcs: np.ndarray
    heads: np.ndarray


def star_of(graph: Graph) -> Star:
    return Star(graph.first, graph.arcs, graph.heads)
