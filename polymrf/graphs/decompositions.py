"""Pasted almost balanced graphs, and graphs of treewidth at most 2."""

import heapq
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from polymrf.budget import Budget
from polymrf.graphs.odd_minors import nearby_odd_k4, odd_k4_minor
from polymrf.graphs.signed import SignedGraph, signed_graph
from polymrf.graphs.splitting import Piece, Splitter, almost_balanced_piece


@dataclass(frozen=True, eq=False)
class Pasting:
    """Either `pieces` or `obstacle` is set, unless time ran out."""

    pieces: list[Piece] | None = None  #: each meets all earlier ones in at most two vertices, which share a piece
    obstacle: list[Any] | None = None  #: the vertices of an odd K4, or of a piece that no two vertices split

    def __bool__(self) -> bool:
        return self.pieces is not None


@dataclass(frozen=True, eq=False)
class TreewidthTwo:
    """Either `order` or `branch_sets` is set."""

    order: np.ndarray | None = None  #: an elimination order in which no vertex has more than two neighbours left
    branch_sets: list[np.ndarray] | None = None  #: a K4 minor

    def __bool__(self) -> bool:
        return self.order is not None


def pasting(graph: Any, *, time_limit: float | None = None) -> Pasting:
    """Decompose a graph into almost balanced pieces and triangles, pasted at a vertex or through special vertices.

    Where two pieces share a pair of vertices, each sees the other as an edge, which has both signs if the other is
    frustrated and so must meet the special vertex. The graph need not have that edge. An almost balanced graph takes
    O(n + m) time, and a mesh, ring or chain of pieces little more. At worst a round of splits takes O(nm).

    Examples
    --------
    >>> k4 = np.array([(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)])
    >>> chain = signed_graph(np.concatenate([k4, k4 + 3]), [-1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1])
    >>> sorted((piece.vertices, piece.special) for piece in pasting(chain).pieces)
    [([0, 1, 2, 3], 0), ([3, 4, 5, 6], 5)]
    """
    splitter, given = Splitter(Budget(time_limit)), signed_graph(graph)
    graph = given.unnamed().subgraph(np.not_equal(*given.edges.T))
    if whole := almost_balanced_piece(graph):
        return Pasting([whole.named(given)])
    try:
        if minor := nearby_odd_k4(graph, splitter.budget):
            return Pasting(obstacle=given.named(np.concatenate(minor.branch_sets)).tolist())
        for core in splitter.cores_of(graph):
            return Pasting(obstacle=given.named(core.arrays().names).tolist())
    except TimeoutError:
        return Pasting()
    return Pasting([piece.named(given) for piece in _running_order(splitter.pieces)])


def treewidth_two(graph: Any) -> TreewidthTwo:
    """Find an elimination order of width at most 2, in O(n + m) time, or else a K4 minor. Signs do not matter.

    Examples
    --------
    >>> bool(treewidth_two(signed_graph([(0, 1), (1, 2), (2, 3), (3, 0), (0, 2)], 1)))
    True
    """
    graph = signed_graph(graph)
    if (order := elimination_order(graph, Budget())) is not None:
        return TreewidthTwo(graph.named(order))
    # With both signs on every edge, every K4 minor is odd.
    both = np.repeat([False, True], len(graph.edges))
    minor = odd_k4_minor(SignedGraph(graph.n_vertices, np.tile(graph.edges, (2, 1)), both, graph.names)).minor
    assert minor is not None
    return TreewidthTwo(branch_sets=minor.branch_sets)


def elimination_order(graph: SignedGraph, budget: Budget) -> np.ndarray | None:
    """Return vertex numbers in an elimination order of width at most 2, if there is one."""
    splitter = Splitter(budget)
    rest = splitter.minor_of(graph)
    splitter.strip(rest)
    order = np.array([piece.vertices[0] for piece in splitter.pieces], np.int64)
    return None if rest else np.concatenate([order, np.setdiff1d(np.arange(graph.n_vertices), order)])


def _running_order(pieces: list[Piece]) -> list[Piece]:
    """Take next the piece with most vertices covered, which roots any tree decomposition (Tarjan and Yannakakis)."""
    holders = defaultdict(list)
    for number, piece in enumerate(pieces):
        for vertex in piece.vertices:
            holders[vertex].append(number)
    covered, order = [0] * len(pieces), []
    queue = [(0, number) for number in range(len(pieces))]
    while queue:
        _, number = heapq.heappop(queue)
        fresh = [vertex for vertex in pieces[number].vertices if vertex in holders]
        if fresh:
            order.append(pieces[number])
        for holder in (holder for vertex in fresh for holder in holders.pop(vertex) if holder != number):
            covered[holder] += 1
            heapq.heappush(queue, (-covered[holder], holder))
    return order
