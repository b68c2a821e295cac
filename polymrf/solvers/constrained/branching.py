"""Branch and bound on the Lagrangian bound, best first, for images.

The bound falls short where a whole region changes label at one multiplier, and the rows have room for only part of it.
Fixing a variable deep in that region decides it, or pays to cut it. The leaves cover every labelling.
"""

import heapq
import itertools
import math

import numpy as np

from polymrf.evidence import Argument
from polymrf.model import FactorGraph
from polymrf.solvers.constrained.multipliers import Master, Trial, trials
from polymrf.solvers.core.reduction import Stage
from polymrf.solvers.core.result import INTEGRAL_WITHIN
from polymrf.solvers.core.run import Run
from polymrf.solvers.primal.repair import offer_repaired

_STEP, _DEPTH = 0.02, 6  # of the multipliers' box at a node; and how far a variable's surroundings count


class LagrangianTree:
    """Each node has a bound, the labels that it forbids, and its parent's multipliers."""

    def __init__(self, root: Trial, method: Stage, is_wanted: bool) -> None:
        self._rows, self._duals, self._method = root.pricing.rows, root.found.local_duals, method
        self._clock = itertools.count(-1, -1)  # of equal bounds, the newest goes first
        self._closed = math.inf  # the least bound of a leaf
        self.waiting = [(root.bound, 0, np.zeros(0, np.int64), root.pricing.multipliers)] if is_wanted else []

    def grow(self, run: Run) -> None:
        """Go on until the run stops or the tree is complete. This logs no proof."""
        master = Master(run, self._rows) if self.waiting and not run.certifies else None
        while master and self.waiting and not run.should_stop():
            self._expand(run, master)
            bound = min(self._closed, self.waiting[0][0] if self.waiting else math.inf)
            run.offer_bound(bound, "lagrangian search", Argument.SEARCH)
            run.record()

    def _expand(self, run: Run, master: Master) -> None:
        bound, _, forbidden, multipliers = heapq.heappop(self.waiting)
        master.restart(multipliers, _STEP)
        labels, first = None, None if run.best.closes(bound) else multipliers
        for trial in trials(run, master, self._method, first, self._duals, forbidden=forbidden):
            self._duals, labels = trial.found.local_duals or self._duals, trial.found.labels
            if trial.bound >= bound:
                bound, multipliers = trial.bound, trial.pricing.multipliers
            if run.best.closes(bound):
                break
        if run.exhausted():
            return heapq.heappush(self.waiting, (bound, next(self._clock), forbidden, multipliers))
        mixed = None if run.best.closes(bound) else master.mixture()
        if labels is not None and not run.best.closes(bound):
            offer_repaired(run, self._rows, multipliers, labels)
        if mixed is None or (variable := _deepest(run.graph, x := mixed[0].marginals)) is None:
            self._closed = min(self._closed, bound)
            return
        own = np.arange(*run.graph.label_start[variable : variable + 2])
        for part in own[x[own].argmax()], np.delete(own, x[own].argmax()):
            heapq.heappush(self.waiting, (bound, next(self._clock), np.append(forbidden, part), multipliers))


def _deepest(graph: FactorGraph, marginals: np.ndarray) -> int | None:
    """Return the fractional variable that is most firmly tied to other such, if there is any."""
    is_open = np.maximum.reduceat(marginals, graph.label_start[:-1]) < 1 - INTEGRAL_WITHIN
    if not is_open.any():
        return None
    ends, n = graph.pairs.ends, graph.n_variables
    inside = np.flatnonzero(is_open[ends[:, 0]] & is_open[ends[:, 1]])
    (one, other), ties, depth = ends[inside].T, graph.extremes.spread[n + inside], is_open.astype(float)
    ties = ties / (ties.max(initial=0.0) or 1.0)
    for _ in range(_DEPTH):
        depth += np.bincount(one, ties * depth[other], n) + np.bincount(other, ties * depth[one], n)
    return int(depth.argmax())
