"""Pasted almost balanced graphs, and graphs of treewidth at most 2."""

from __future__ import annotations

import heapq
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from polymrf.budget import Budget, TimeLimit
from polymrf.graphs.odd_minors import nearby_odd_k4, search_for_minor
from polymrf.graphs.signed import SignedGraph, signed_graph
from polymrf.graphs.splitting import Piece, Splitter, almost_balanced_piece, check_time


@dataclass(frozen=True, eq=False)
class Pasting:
    """Either `pieces` or `obstacle` is set, unless a time limit or Ctrl-C came first."""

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
    >>> import polymrf as pm
    >>> import numpy as np
    >>> k4 = np.array([(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)])
    >>> chain = pm.graphs.signed_graph(np.concatenate([k4, k4 + 3]), [-1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1])
    >>> sorted((piece.vertices, piece.special) for piece in pm.graphs.pasting(chain).pieces)
    [([0, 1, 2, 3], 0), ([3, 4, 5, 6], 5)]
    """
    with TimeLimit(time_limit) as budget:
        return _pasting(signed_graph(graph), Splitter(budget))


def _pasting(given: SignedGraph, splitter: Splitter) -> Pasting:
    graph = given.unnamed().subgraph(np.not_equal(*given.edges.T))
    if whole := almost_balanced_piece(graph):
        return Pasting([whole.named(given)])
    try:
        if minor := nearby_odd_k4(graph, splitter.budget):
            return Pasting(obstacle=given.named(np.concatenate(minor.branch_sets)).tolist())
        for core in splitter.cores_of(graph):
            return Pasting(obstacle=given.named(core.arrays().names).tolist())
        return Pasting([piece.named(given) for piece in _running_order(splitter.pieces, splitter.budget)])
    except TimeoutError:
        return Pasting()


def treewidth_two(graph: Any) -> TreewidthTwo:
    """Find an elimination order of width at most 2, in O(n + m) time, or else a K4 minor. Signs do not matter.

    Examples
    --------
    >>> import polymrf as pm
    >>> bool(pm.graphs.treewidth_two(pm.graphs.signed_graph([(0, 1), (1, 2), (2, 3), (3, 0), (0, 2)], 1)))
    True
    """
    graph = signed_graph(graph)
    if (order := elimination_order(graph, Budget())) is not None:
        return TreewidthTwo(graph.named(order))
    # With both signs on every edge, every K4 minor is odd.
    both = np.repeat([False, True], len(graph.edges))
    doubled = SignedGraph(graph.n_vertices, np.tile(graph.edges, (2, 1)), both, graph.names)
    minor = search_for_minor(doubled, 4, Budget()).minor  # with no undecided answer to give, it lets Ctrl-C raise
    assert minor is not None
    return TreewidthTwo(branch_sets=minor.branch_sets)


def elimination_order(graph: SignedGraph, budget: Budget) -> np.ndarray | None:
    """Return vertex numbers in an elimination order of width at most 2, if there is one."""
    splitter = Splitter(budget)
    rest = splitter.minor_of(graph)
    splitter.strip(rest)
    order = np.array([piece.vertices[0] for piece in splitter.pieces], np.int64)
    return None if rest else np.concatenate([order, np.setdiff1d(np.arange(graph.n_vertices), order)])


def _running_order(pieces: list[Piece], budget: Budget) -> list[Piece]:
    """Order pieces to have running intersection, by maximum cardinality search (Tarjan and Yannakakis 1984)."""
    holders = defaultdict(list)
    for number, piece in enumerate(pieces):
        for vertex in piece.vertices:
            holders[vertex].append(number)
    covered, order = [0] * len(pieces), []
    queue = [(0, number) for number in range(len(pieces))]
    while queue:
        check_time(budget)
        _, number = heapq.heappop(queue)
        fresh = [vertex for vertex in pieces[number].vertices if vertex in holders]
        if fresh:
            order.append(pieces[number])
        for holder in (holder for vertex in fresh for holder in holders.pop(vertex) if holder != number):
            covered[holder] += 1
            heapq.heappush(queue, (-covered[holder], holder))
    return order
