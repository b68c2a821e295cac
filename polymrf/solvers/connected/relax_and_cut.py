"""Relax and cut for a large case of a coupled network: sweeps of `lagrangian` in turn with new cuts.

Forest cuts come from `curves` if the network is planar, and otherwise from dual ascents on the costs that are left.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from polymrf.budget import Budget
from polymrf.solvers.connected.case import Case
from polymrf.solvers.connected.curves import Curves
from polymrf.solvers.connected.dual_ascent import ascend
from polymrf.solvers.connected.forest_cuts import ForestCuts
from polymrf.solvers.connected.lagrangian import FOREST, ONWARD, PAIRED, Lagrangian, Prices
from polymrf.solvers.connected.local_rows import LocalRows
from polymrf.solvers.connected.trees import Trees
from polymrf.solvers.core.progress import Progress

_LOGGED, _SEEDS = 400, 60  # nonzeros of the ascent's cuts for each vertex: kept, and started from
# Sweeps, and their step over the typical length of an arc. Short steps move the multipliers, and long ones settle them.
_PHASES = (35, 2.0), (20, 15.0)
# Creep is over the root of the size. Much of it gives short curves that spread well, but hides slight violations.
_MOST_CREEP, _LEAST_CREEP, _CREEP_A_VIOLATION = 0.6, 0.01, 1.5
_TIGHT = 0.03  # the reduced cost at which creep halves, in typical lengths
_VIOLATED_BY, _LOCALLY_VIOLATED_BY = 1e-3, 0.02
_SHARE, _FEW = 0.1, 10  # of the places that are searched, unless that finds so few cuts
_RETURNED, _MOST_ASCENT_CUTS = (0.02, 0.18), 300  # the share of the costs that an ascent gets back
_PATIENCE, _TAIL_SHARE = 25, 0.03  # a window of rounds that gains less than this share of the gap has tailed off
_SUITS_THE_LP = 4000  # vertices; a larger case has more patience, as the simplex method would do worse
_NEARLY_CLOSED = 1e-3  # typical lengths of an arc


class RelaxAndCut:
    """Each call of `advance` is a round. `prices` are those of the best bound so far."""

    def __init__(self, case: Case, best: float, budget: Budget) -> None:
        network, self.trees = case.network, Trees(case.network)
        self.curves = Curves.of(network, case.root, case.usable)
        self.lagrangian, self.progress = Lagrangian(network, case.root, case.usable, best), Progress()
        self.local = LocalRows(network, case.root, case.usable, case.preferred)
        seeds = ascend(network, case.root, case.usable, np.inf, budget, _LOGGED * network.size).rows
        self.lagrangian.add(seeds[:: 1 + seeds.nnz // (_SEEDS * network.size)])
        lengths = self.trees.length[case.usable & (self.trees.length > 0)]
        self.typical = min(float(np.median(lengths)) if len(lengths) else np.inf, best - network.base)
        self.prices = self.latest = self._sweep(budget)
        self.sets: list[np.ndarray] = []  # the latest roundings of the point
        self.share, self.creep, self.rounds = _SHARE, _MOST_CREEP, 0

    def advance(self, budget: Budget, threads: int = 1) -> None:
        """Add violated cuts, and sweep."""
        lagrangian, network = self.lagrangian, self.lagrangian.network
        entering = np.full(network.size, np.inf)  # what each vertex has left of its cost
        np.minimum.at(entering, network.head, self.latest.arcs)
        cuts = self._curves(self.curves, entering, budget, threads) if self.curves else self._ascend(entering, budget)
        lagrangian.forget_idle_cuts()
        lagrangian.add(cuts)
        for kind, separator in (ONWARD, self.local.two_cycles), (PAIRED, self.local.pairs):
            rows, arcs = separator(lagrangian.values, _LOCALLY_VIOLATED_BY)
            lagrangian.add(rows, kind, arcs)
        self.latest = self._sweep(budget)
        lagrangian.shuffles_all |= self.latest.bound < self.prices.bound
        self.prices, self.rounds = max(self.prices, self.latest, key=lambda prices: prices.bound), self.rounds + 1
        self.progress.note(self.prices.bound)

    def _curves(self, curves: Curves, entering: np.ndarray, budget: Budget, threads: int) -> sparse.csr_array:
        """Where the point is 0, the curves go where costs are left to be charged."""
        lagrangian, network, latest = self.lagrangian, self.lagrangian.network, self.latest
        left = np.concatenate([latest.arcs, latest.boundary, entering]) / (_TIGHT * self.typical)
        creep = self.creep / np.sqrt(network.size) * lagrangian.random.uniform(0.7, 1.3, len(left)) / (1 + left)
        cuts = curves.violated(lagrangian.values, creep, _VIOLATED_BY, budget, self.share, threads)
        self.share = min(2 * self.share, 1.0) if cuts.shape[0] < _FEW else max(self.share / 2, _SHARE)
        violation = -float((cuts @ lagrangian.values).sum()) / max(cuts.shape[0], _FEW)
        self.creep = float(np.clip((self.creep + _CREEP_A_VIOLATION * violation) / 2, _LEAST_CREEP, _MOST_CREEP))
        return cuts

    def _ascend(self, entering: np.ndarray, budget: Budget) -> sparse.csr_array:
        lagrangian, network, random = self.lagrangian, self.lagrangian.network, self.lagrangian.random
        share = random.uniform(*_RETURNED)
        cost, boundary = (
            share * each * random.uniform(0.5, 1.5, len(each)) for each in (network.cost, network.boundary)
        )
        cost += np.where((network.prize == 0) & (entering < np.inf), entering, 0.0)
        left = replace(network, cost=cost, boundary=np.where(network.coupled, boundary + self.latest.boundary, 0.0))
        cuts = ascend(left, lagrangian.root, lagrangian.usable, np.inf, budget, _LOGGED * network.size).rows
        return cuts[random.permutation(np.flatnonzero(cuts @ lagrangian.values < -_VIOLATED_BY))[:_MOST_ASCENT_CUTS]]

    def _sweep(self, budget: Budget) -> Prices:
        for sweeps, step in _PHASES:
            duals = self.lagrangian.improve(sweeps, step / self.typical, budget)
        return self.lagrangian.prices(duals)

    def is_finished(self, best: float) -> bool:
        """Whether the simplex method should take over, for the last digits or to branch."""
        gap, size = best - self.prices.bound, self.lagrangian.network.size
        patience = _PATIENCE * max(size / _SUITS_THE_LP, 1.0)
        return gap < _NEARLY_CLOSED * self.typical or self.progress.stalled(patience, _TAIL_SHARE * gap)

    @property
    def chosen(self) -> np.ndarray:
        return self.lagrangian.values[-self.lagrangian.network.size :]

    @property
    def cuts(self) -> ForestCuts:
        lagrangian = self.lagrangian
        rows = lagrangian.cuts[np.flatnonzero(lagrangian.notes["kind"] == FOREST)]
        return ForestCuts(lagrangian.network, lagrangian.usable, rows)
