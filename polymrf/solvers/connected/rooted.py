"""Solving a network one root at a time: the terminal of largest prize that is chosen."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from polymrf.solvers.branching import branch_and_cut, settles
from polymrf.solvers.connected.arcs import ArcForm
from polymrf.solvers.connected.ascent import ascend
from polymrf.solvers.connected.network import Network
from polymrf.solvers.connected.repair import Trees
from polymrf.solvers.cutting import CuttingPlanes, Round, affords
from polymrf.solvers.tracker import Tracker

_ROUNDING = 2.0**-41  # the share of a bound that is given up for the rounding in flows and in the ascent
_RETRIES, _SEED_NONZEROS = 4, 2_000_000


@dataclass(eq=False)
class Case:
    """The connected sets that hold `root`, less those that are known not to beat the best."""

    network: Network
    root: int
    usable: np.ndarray  # the arcs that a tree from the root may need
    bound: float


class RootedSearch:
    """Bounds every case by dual ascent, which settles most, and then takes the rest to branch and cut."""

    def __init__(self, network: Network, tracker: Tracker, label: int) -> None:
        self.network, self.tracker, self.label = network, tracker, label
        self.random = np.random.default_rng(0)
        self.cases: list[Case] = []
        self.settled = np.inf  # the least bound of what is no longer among the cases

    def run(self) -> None:
        network, tracker = self.network, self.tracker
        self._offer(network, np.zeros(network.size, np.bool_))
        roots = np.argsort(-network.prize, kind="stable")[: np.count_nonzero(network.prize)]
        forgone, kept = network.base + np.cumsum(network.prize[roots]), np.ones(network.size, np.bool_)
        self._report(network.base)
        for root, rest in zip(roots, forgone, strict=True):
            part = network.within(kept)
            case = Case(part, int(kept[:root].sum()), np.ones(len(part.tail), np.bool_), part.base)
            self.cases.append(case)
            self._reduce(case, rest)
            # A set that touches a terminal might as well take it, and then belongs to that terminal's case.
            kept[root] = False
            kept[network.head[(network.tail == root) & (network.prize[network.head] == 0)]] = False
            if settles(tracker, self._safe(rest)) or tracker.should_stop():
                break
        self.settled = min(self.settled, rest if len(roots) else network.base)
        self.cases.sort(key=lambda case: -case.bound)
        while self.cases and not tracker.should_stop():
            self._reduce(case := self.cases[-1], np.inf)
            if case in self.cases:
                self._branch(case)
        self._report(np.inf)

    def _reduce(self, case: Case, rest: float) -> None:
        """Alternate bounds, labellings and the removal of arcs, while that shrinks the case."""
        tracker = self.tracker
        if tracker.labels is None or not tracker.iterations:
            trees = Trees(case.network)
            self._offer(case.network, trees.grown(case.root, trees.length))
        while not settles(tracker, self._safe(case.bound)) and not tracker.should_stop():
            network, n_arcs = case.network, case.usable.sum()
            ascent = ascend(network, case.root, case.usable, (tracker.excess - network.base) * (1 + 1e-9), tracker)
            case.bound = max(case.bound, network.base + ascent.gain)
            if not settles(tracker, self._safe(case.bound)) and not tracker.exhausted():
                self._search_labels(case, ascent.reduced)
                _remove_arcs(case, ascent.reduced, tracker.excess * (1 + 1e-9) - network.base - ascent.gain)
            self._report(rest)
            tracker.record()
            if case.usable.sum() >= 0.9 * n_arcs:
                break
        if settles(tracker, self._safe(case.bound)):
            self._close(case)

    def _search_labels(self, case: Case, reduced: np.ndarray) -> None:
        trees, network = Trees(case.network), case.network
        tried = [trees.grown(case.root, trees.length + weight * reduced) for weight in (0.25, 8.0)]
        best = min(tried, key=network.excess)
        for _ in range(_RETRIES):
            if not self.tracker.exhausted():
                best = min(best, trees.improved(case.root, best, self.random), key=network.excess)
        self._offer(network, best)

    def _branch(self, case: Case) -> None:
        network, tracker, root = case.network, self.tracker, case.root
        if not affords(tracker, 20.0 * len(network.tail) + _SEED_NONZEROS / 4):
            return
        form: Any = ArcForm(network, root, case.usable, 2 * (tracker.excess - network.base))
        loop, trees = CuttingPlanes(form, []), Trees(network)
        loop.add(form.lifted(ascend(network, root, case.usable, np.inf, tracker, _SEED_NONZEROS).rows))

        def heuristic(last: Round) -> None:
            assert last.values is not None
            chosen = last.values[: network.size]
            self._offer(network, trees.completed(root, chosen > 0.5))
            self._offer(network, trees.grown(root, trees.length * (1.001 - chosen[network.head])))

        elsewhere = self._safe(min([self.settled] + [other.bound for other in self.cases if other is not case]))
        weights = np.where(network.prize > 0, 3.0, 1.0)
        found = branch_and_cut(loop, tracker, np.arange(network.size), heuristic, weights=weights, elsewhere=elsewhere)
        case.bound = max(case.bound, found)
        self._close(case)

    def _close(self, case: Case) -> None:
        self.cases.remove(case)
        self.settled = min(self.settled, case.bound)

    def _offer(self, network: Network, chosen: np.ndarray) -> None:
        if network.excess(chosen) < self.tracker.excess:
            labels = np.where(np.append(chosen, False)[network.vertex_of], self.label, 1 - self.label)
            self.tracker.offer_labels(labels)

    def _safe(self, bound: float) -> float:
        return bound * (1 - _ROUNDING)

    def _report(self, rest: float) -> None:
        """Offer the least bound over the cases, given one on the roots not yet tried."""
        bound = min(self._safe(min(rest, self.settled, *[case.bound for case in self.cases])), self.tracker.excess)
        self.tracker.offer_bound(bound, "dual ascent", source="search")


def _remove_arcs(case: Case, reduced: np.ndarray, slack: float) -> None:
    """Drop the arcs on no path from the root to a terminal of reduced cost within `slack`, and idle vertices."""
    network, arcs = case.network, np.flatnonzero(case.usable & (reduced <= slack))
    tail, head, n = network.tail[arcs], network.head[arcs], network.size
    lengths = sparse.csr_array((reduced[arcs], (tail, head)), shape=(n, n))
    terminals = np.flatnonzero((network.prize > 0) & (np.arange(n) != case.root))
    onward = dijkstra(lengths.T, indices=terminals, min_only=True) if len(terminals) else np.full(n, np.inf)
    through = dijkstra(lengths, indices=case.root)[tail] + reduced[arcs] + onward[head]
    useful = (through <= slack) & (through < np.inf) & (head != case.root)
    on_tree = np.arange(n) == case.root
    on_tree[head[useful]] = True
    # Submodularity again: what the best superset of every possible tree leaves out, each tree's does too.
    kept = network.best_superset(on_tree) & (on_tree | (network.prize == 0))
    number = np.cumsum(kept) - 1
    case.network, case.root = network.within(kept), int(number[case.root])
    useful &= kept[tail]
    case.usable = np.isin(case.network.tail * n + case.network.head, number[tail[useful]] * n + number[head[useful]])
