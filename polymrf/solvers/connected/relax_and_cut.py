"""Relax and cut for a large case of a coupled planar network: sweeps of `lagrangian` in turn with new `curves`."""

import numpy as np

from polymrf.budget import Budget
from polymrf.solvers.connected.case import Case
from polymrf.solvers.connected.curves import Curves
from polymrf.solvers.connected.dual_ascent import ascend
from polymrf.solvers.connected.forest_cuts import ForestCuts
from polymrf.solvers.connected.lagrangian import Lagrangian
from polymrf.solvers.connected.trees import Trees
from polymrf.solvers.core.progress import Progress

_LOGGED, _SEEDS = 400, 60  # nonzeros of the ascent's cuts for each vertex: kept, and started from
_SWEEPS = 30
_STEP = 0.8  # over the typical length of an arc
_CREEP, _TIGHT = 0.1, 0.03  # over the root of the size; it halves at a reduced cost of this many typical lengths
_VIOLATED_BY = 1e-3
_SHARE, _FEW = 0.25, 5  # of the places that are searched, unless that finds so few cuts
_MOST_APART = 10_000  # vertices
_PATIENCE, _TAIL_SHARE = 25, 0.03  # a window of rounds that gains less than this share of the gap has tailed off
_NEARLY_CLOSED = 1e-3  # typical lengths of an arc


class RelaxAndCut:
    """Call `sweep` and `separate` in turn. `prices` are those of the best bound so far."""

    def __init__(self, case: Case, curves: Curves, best: float, budget: Budget) -> None:
        network, self.curves, self.trees = case.network, curves, Trees(case.network)
        self.lagrangian, self.progress = Lagrangian(network, case.root, case.usable, best), Progress()
        seeds = ascend(network, case.root, case.usable, np.inf, budget, _LOGGED * network.size).rows
        self.lagrangian.add(seeds[:: 1 + seeds.nnz // (_SEEDS * network.size)])
        lengths = self.trees.length[case.usable & (self.trees.length > 0)]
        self.typical = min(float(np.median(lengths)) if len(lengths) else np.inf, best - network.base)
        self.prices = self.latest = self.lagrangian.improve(_SWEEPS, _STEP / self.typical, budget)
        self.share, self.rounds = _SHARE, 0

    def advance(self, budget: Budget) -> None:
        """Add violated cuts, and sweep. Where the point is 0, the curves go where costs are left to be charged."""
        lagrangian, network, latest = self.lagrangian, self.lagrangian.network, self.latest
        entering = np.full(network.size, np.inf)
        np.minimum.at(entering, network.head, latest.arcs)
        left = np.concatenate([latest.arcs, latest.boundary, entering]) / (_TIGHT * self.typical)
        creep = _CREEP / np.sqrt(network.size) * lagrangian.random.uniform(0.7, 1.3, len(left)) / (1 + left)
        apart = network.size <= _MOST_APART or self.share == 1
        cuts = self.curves.violated(lagrangian.values, creep, _VIOLATED_BY, budget, self.share, apart)
        self.share = min(2 * self.share, 1.0) if cuts.shape[0] < _FEW else max(self.share / 2, _SHARE)
        lagrangian.add(cuts)
        self.latest = lagrangian.improve(_SWEEPS, _STEP / self.typical, budget)
        self.prices, self.rounds = max(self.prices, self.latest, key=lambda prices: prices.bound), self.rounds + 1
        self.progress.note(self.prices.bound)

    def is_finished(self, best: float) -> bool:
        """Whether the simplex method should take over, for the last digits or to branch."""
        gap = best - self.prices.bound
        return gap < _NEARLY_CLOSED * self.typical or self.progress.stalled(_PATIENCE, _TAIL_SHARE * gap)

    @property
    def chosen(self) -> np.ndarray:
        return self.lagrangian.values[-self.lagrangian.network.size :]

    @property
    def cuts(self) -> ForestCuts:
        return ForestCuts(self.lagrangian.network, self.lagrangian.usable, self.lagrangian.cuts)
