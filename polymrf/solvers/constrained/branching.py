"""Branch and bound on the Lagrangian bound, best first, for graphs that a minimum cut solves.

The bound falls short where a whole region changes label at one multiplier, and the rows have room for only part of it.
Fixing a variable deep in that region decides it, or pays to cut it. The leaves cover every labelling.
"""

import heapq
import itertools
import math

import numpy as np

from polymrf.evidence import Argument, FlowDuals
from polymrf.model import FactorGraph
from polymrf.solvers.constrained.multipliers import Master, Trial, trials
from polymrf.solvers.constrained.repair import offer_repaired
from polymrf.solvers.core.result import INTEGRAL_WITHIN
from polymrf.solvers.core.run import Run
from polymrf.solvers.flow.graph_cut import graph_cut

_STEP, _DEPTH = 0.02, 6  # of the multipliers' box at a node; and how far a variable's surroundings count


class LagrangianTree:
    """Each node has a bound, the labels that it forbids, and its parent's multipliers."""

    def __init__(self, root: Trial) -> None:
        self._rows, self._flow = root.pricing.rows, root.found.local_duals
        self._clock = itertools.count(-1, -1)  # of equal bounds, the newest goes first
        self._closed = math.inf  # the least bound of a leaf
        #: Empty from the start where the root was no minimum cut.
        self.waiting = [(root.bound, 0, np.zeros(0, np.int64), root.pricing.multipliers)] * isinstance(
            self._flow, FlowDuals
        )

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
        for trial in trials(run, master, graph_cut, first, self._flow, forbidden=forbidden):
            self._flow, labels = trial.found.local_duals or self._flow, trial.found.labels
            if trial.bound >= bound:
                bound, multipliers = trial.bound, trial.pricing.multipliers
            if run.best.closes(bound):
                break
        if run.exhausted():
            return heapq.heappush(self.waiting, (bound, next(self._clock), forbidden, multipliers))
        mixed = None if run.best.closes(bound) else master.mixture()
        if mixed is None or labels is None or (variable := _deepest(run.graph, mixed[0].marginals[1::2])) is None:
            self._closed = min(self._closed, bound)
            return
        offer_repaired(run, self._rows, multipliers, labels)
        for label in 2 * variable, 2 * variable + 1:
            heapq.heappush(self.waiting, (bound, next(self._clock), np.append(forbidden, label), multipliers))


def _deepest(graph: FactorGraph, ones: np.ndarray) -> int | None:
    """Return the fractional variable that is most firmly tied to other such, if there is any."""
    is_open = np.minimum(ones, 1 - ones) > INTEGRAL_WITHIN
    if not is_open.any():
        return None
    ends, n = graph.pairs.ends, graph.n_variables
    inside = np.flatnonzero(is_open[ends[:, 0]] & is_open[ends[:, 1]])
    (one, other), ties, depth = ends[inside].T, graph.extremes.spread[n + inside], is_open.astype(float)
    ties = ties / (ties.max(initial=0.0) or 1.0)
    for _ in range(_DEPTH):
        depth += np.bincount(one, ties * depth[other], n) + np.bincount(other, ties * depth[one], n)
    return int(depth.argmax())
