"""The rooted search's log, as steps for the checker's rules `contract`, `roots` and `tree`.

The checker keeps the numbering of the contracted network throughout, whereas each case renumbers as it shrinks.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from polymrf.evidence.steps import CONSISTENT, STOP, WRITE, Deferred, Steps, step
from polymrf.model import FactorGraph
from polymrf.solvers.connected.network import Network

NEW_SET, CUT = -2, -1  # the items that start a set, and that charge its cut
_NONE = np.zeros(0, np.int64)


class Multipliers(NamedTuple):
    """The arguments of `tree` in a case's own numbering, and a flow along each edge to be pushed first."""

    values: np.ndarray
    items: np.ndarray
    passing: np.ndarray = _NONE
    onward: np.ndarray = _NONE
    paired: np.ndarray = _NONE
    flow: np.ndarray = _NONE


@dataclass(frozen=True, eq=False)
class Trail:
    """Nested directed cuts with their multipliers, as the items that `tree` reads, for a network of this size."""

    items: np.ndarray
    amounts: np.ndarray
    size: int

    @cached_property
    def _marks(self) -> tuple[np.ndarray, np.ndarray]:
        return np.flatnonzero(self.items == NEW_SET), np.append(0, np.flatnonzero(self.items == CUT) + 1)

    def multipliers(self) -> Multipliers:
        return Multipliers(self.amounts, self.items)

    def cut(self, number: int) -> np.ndarray:
        """Return the items of one cut alone."""
        sets, cuts = self._marks
        before = self.items[sets[np.searchsorted(sets, cuts[number + 1]) - 1] : cuts[number]]
        return np.append(before[(before != CUT) & (before < self.size)], self.items[cuts[number] : cuts[number + 1]])


@dataclass(frozen=True, eq=False, repr=False)
class Contraction(Deferred):
    """From a graph to its network, whose costs are `rounded` down, and on to what is left once that is `contracted`."""

    graph: FactorGraph
    label: int
    network: Network
    rounded: Network
    contracted: Network

    def steps(self) -> Steps:
        graph, ends, n = self.graph, self.graph.pairs.ends.astype(np.int64), self.graph.n_variables
        parents, group = n + np.repeat(np.arange(len(ends)), 2), np.append(self.contracted.vertex_of, -1)
        moved = self._moved(ends)[:, :, :: 1 if self.label else -1][np.arange(2) < graph.n_labels[ends, None]]
        contract = step("contract", 0, group[self.network.vertex_of], bool(self.contracted.boundary.any()))
        return CONSISTENT, WRITE, step("move", parents, ends.ravel(), moved), contract

    def _moved(self, ends: np.ndarray) -> np.ndarray:
        """Return what each pair gives its ends, unchosen and chosen, to be left with the maximum flow's residual."""
        graph, network, vertices, n = self.graph, self.network, self.network.vertex_of[ends], self.graph.n_variables
        labels = np.minimum([1 - self.label, self.label], graph.n_labels[ends, None] - 1)
        offsets = labels[:, 0, :, None] * graph.n_labels[ends[:, 1], None, None] + labels[:, 1, None, :]
        tables = graph.entries()[graph.entry_start[n:-1, None, None] + offsets] - graph.extremes.least[n:, None, None]
        for end, way in enumerate([tables, tables.swapaxes(1, 2)]):  # a label that is never taken copies the other
            never = (way == np.inf).all(axis=2)
            never[:, 1] |= vertices[:, end] < 0
            way[never] = way[:, ::-1][never]
        keys, wanted = network.keys, vertices @ [network.size, 1]
        joined, rows = np.isin(wanted, keys) & (vertices.min(axis=1) >= 0), tables.min(axis=2)
        moved = np.zeros_like(tables)
        moved[:, 0, 1] = np.where(joined, rows[:, 1] - rows[:, 0], tables[:, 1, 0] - tables[:, 0, 0])
        moved[joined, 0, 1] += self.rounded.maximum_flow()[np.searchsorted(keys, wanted[joined])]
        moved[:, 1, 0], moved[:, 1, 1] = tables[:, 0, 0], tables[:, 1, 1] - moved[:, 0, 1]
        return moved


class Numbering:
    """The checker's numbers for the vertices and edges of a part of the `whole` network."""

    def __init__(self, whole: Network, part: Network) -> None:
        self.whole, self.vertices = whole, np.flatnonzero(part.vertex_of >= 0)
        self.edges = self.edges_between(self.vertices[part.edges])

    def edges_between(self, ends: ArrayLike) -> np.ndarray:
        return np.searchsorted(self.whole.keys, np.reshape(ends, (-1, 2)) @ [self.whole.size, 1])

    def arcs(self, arcs: np.ndarray) -> np.ndarray:
        return 2 * self.edges[arcs // 2] + arcs % 2

    def pushed(self, flow: np.ndarray) -> Steps:
        """Move costs so as to push this much along each edge."""
        edges, amounts = self.edges[np.flatnonzero(flow)], flow[flow != 0]
        parents, moved = self.whole.size + np.repeat(edges, 2), np.outer(amounts, [0, 1, 0, -1])
        return step("move", parents, self.whole.edges[edges].ravel(), moved.ravel()) if len(edges) else ()


@dataclass(frozen=True, eq=False, repr=False)
class TreeSteps(Deferred):
    """Applies multipliers, drops arcs, and leaves the case open with the costs that it had."""

    numbering: Numbering
    multipliers: Callable[[], Multipliers]
    dropped: np.ndarray

    def steps(self) -> Steps:
        numbering, (values, items, passing, onward, paired, flow) = self.numbering, self.multipliers()
        vertices, n, every_arc = numbering.vertices, numbering.whole.size, np.arange(2 * len(numbering.edges))
        items = np.concatenate([vertices, n + vertices, 2 * n + numbering.arcs(every_arc), [NEW_SET, CUT]])[items]
        arcs = map(numbering.arcs, (onward, paired, self.dropped))
        tree = step("tree", values, items.astype(np.int32), vertices[passing], *arcs)
        return numbering.pushed(flow), tree, numbering.pushed(-flow)


class CaseLog:
    """What is proved of one root: the rounds that shrank its case, the best bound since, and an `ending`."""

    def __init__(self, whole: Network, kept: np.ndarray, part: Network, preferred: set[tuple[int, int]]) -> None:
        self.numbering, self.coupled = Numbering(whole, part), bool(whole.boundary.any())
        self.rounds: list[Steps] = [Numbering(whole, whole).pushed(whole.outflow(kept))] if self.coupled else []
        self.best: TreeSteps | None = None
        self.ending: Steps = STOP
        self.preferred = preferred  # edges by their ends, which the search adds to

    def note(self, multipliers: Callable[[], Multipliers]) -> None:
        """Keep these for the case's bound."""
        self.best = TreeSteps(self.numbering, multipliers, _NONE)

    def shrink(
        self, multipliers: Callable[[], Multipliers], dropped: np.ndarray, flow: np.ndarray, part: Network
    ) -> None:
        """Drop arcs by their reduced costs, and push a flow that leaves nothing to be gained outside `part`."""
        if self.best is not None and self.best.multipliers is not multipliers:
            self.rounds.append(self.best)
        self.rounds += [TreeSteps(self.numbering, multipliers, dropped), self.numbering.pushed(flow)]
        self.numbering, self.best = Numbering(self.numbering.whole, part), None


class RootsLog(Deferred):
    """A case for each of the first `terminals`. The labellings that choose none of those pay their prizes."""

    def __init__(self, terminals: np.ndarray) -> None:
        self.terminals = terminals
        self.cases: list[CaseLog] = []

    def steps(self) -> Steps:
        forests = [case.numbering.edges_between(sorted(case.preferred)) for case in self.cases]
        roots = step("roots", self.terminals, list(map(len, forests)), np.concatenate([_NONE, *forests]))
        return WRITE, roots, [(case.rounds, case.best or (), case.ending) for case in self.cases], STOP
