"""The nodes of a search tree, each with its own reduced graph, and the order in which they are taken."""

import heapq
import itertools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from polymrf.solvers.connected.steiner.graph import Graph
from polymrf.solvers.connected.steiner.reductions import reduced

_MOST_ARCS = 3_000_000  # in the cases that wait by bound, at about 50 bytes each
_ARCS_A_CASE = 50  # stands for its Python objects


@dataclass(eq=False)
class Case:
    graph: Graph
    bound: float
    #: For each earlier graph, by element: the one of the next graph that is chosen with it, or -1 if it never is.
    owners: tuple[np.ndarray, ...] = ()
    guide: np.ndarray | None = None  # the elements of a good tree, or what the reductions have left of them
    root: int = -1  # the required vertex from which the ascent has done best, and for which arcs are barred
    root_bound: float = -math.inf

    @property
    def size(self) -> int:
        return len(self.graph.barred) - int(np.count_nonzero(self.graph.barred))

    def changed(self, cutoff: float, **changes: Any) -> "Case":
        """Replace some of the graph's arrays, and reduce it."""
        base, cost, prize, length, tail, barred, *_ = self.graph._replace(**changes)
        graph, owner = reduced(base, cost, prize, length, tail, barred, cutoff)
        owners, guide = (*self.owners, owner), None
        if self.owners and len(self.owners[-1]) < 2 * len(owner):  # so that their sizes fall geometrically
            owners = (*self.owners[:-1], np.append(owner, -1)[self.owners[-1]])
        if self.guide is not None:
            guide = np.zeros(len(graph.cost) + len(graph.length) + 1, np.bool_)
            guide[owner[self.guide]] = True
        # If branching has left out the last prize, then the other branch has a better tree.
        bound = max(self.bound, graph.base) if graph.prize.any() else math.inf
        root = int(owner[self.root]) if self.root >= 0 else -1
        return Case(graph, bound, owners, None if guide is None else guide[:-1], root, self.root_bound)

    def traced_back(self, elements: np.ndarray) -> np.ndarray:
        """Return the elements of the first graph that these stand for."""
        for owner in reversed(self.owners):
            elements = np.append(elements, False)[owner]
        return elements

    def halves(self, cutoff: float, merit: np.ndarray | None = None) -> list["Case"]:
        """Branch on a vertex: it is left out, or it is required.

        It has the largest prize until one is required, and then the most merit: by default, edges in the guide.
        """
        graph, n, vertex = self.graph, len(self.graph.cost), self.graph.prize.argmax()
        if graph.prize.min() == np.inf:  # the nearest-vertex test will find the spanning tree
            return [self.changed(cutoff)]
        if graph.prize[vertex] == np.inf:
            if merit is None:
                merit = np.diff(graph.first) / (1 + len(graph.tail))
                merit += 0 if self.guide is None else np.bincount(graph.tail, np.repeat(self.guide[n:], 2), n)
            vertex = np.where(graph.prize < np.inf, merit, -np.inf).argmax()
        cost, prize = graph.cost.copy(), graph.prize.copy()
        cost[vertex] = prize[vertex] = np.inf
        return [
            half for half in (self.changed(cutoff, cost=cost), self.changed(cutoff, prize=prize)) if half.bound < cutoff
        ]


class Frontier:
    """The open cases of one search tree: best first, the latest among equals, and depth first when they grow many."""

    def __init__(self, case: Case) -> None:
        self._heap: list[tuple[float, int, Case]] = []
        self._stack: list[Case] = []
        self._order, self._arcs = itertools.count(0, -1), 0
        self._most_arcs = max(_MOST_ARCS, 4 * _arcs_of(case))
        self.add(replace(case))

    @property
    def bound(self) -> float:
        return min([self._heap[0][0] if self._heap else math.inf, *(case.bound for case in self._stack)])

    @property
    def only_case(self) -> Case | None:
        return self._heap[0][2] if len(self._heap) == 1 and not self._stack else None

    @property
    def is_full(self) -> bool:
        """Whether even going depth first has taken too much memory."""
        return self._arcs > 2 * self._most_arcs

    def add(self, *cases: Case) -> None:
        for case in cases:
            self._arcs += _arcs_of(case)
            if self._arcs > self._most_arcs:
                self._stack.append(case)
            else:
                heapq.heappush(self._heap, (case.bound, next(self._order), case))

    def pop(self) -> Case:
        case = self._stack.pop() if self._stack else heapq.heappop(self._heap)[2]
        self._arcs -= _arcs_of(case)
        return case


def _arcs_of(case: Case) -> int:
    return len(case.graph.tail) + _ARCS_A_CASE
