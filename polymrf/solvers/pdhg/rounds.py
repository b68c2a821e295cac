"""One round of restricting, stepping and pricing.

A round restricts the LP to what lies within a margin of the current multipliers, and lets them move by less
than that margin, so nothing left out can go far wrong. TRW-S then turns the multipliers into an exact bound,
and the primal iterate is repaired into a feasible point. The margin follows how far the multipliers moved.
"""

import math
from concurrent.futures import Executor

import numpy as np

from polymrf.solvers.pdhg.halpern import Halpern, Pace
from polymrf.solvers.pdhg.pricing import Multipliers
from polymrf.solvers.pdhg.restriction import NO_ENTRIES, Entries, Restriction, restrict
from polymrf.solvers.repair import offer_repaired
from polymrf.solvers.tracker import Tracker
from polymrf.solvers.trws.fixed_point import Grid, fine_grid, grid_for
from polymrf.solvers.trws.passing import MessagePassing

# In margins: how much slack an active label may have, how far a multiplier may move, and the first primal weight.
_LABEL_MARGIN, _BOX, _FIRST_WEIGHT = 1.5, 0.7, 4.0
_FINEST_MARGIN, _COARSE_MARGIN = 512.0, 1e6  # in the grid's units
_STEPS_BETWEEN_CHECKS, _NONZEROS_BETWEEN_CHECKS, _FEWEST_STEPS = 64, 5e7, 150


def certify(passing: MessagePassing, tracker: Tracker, executor: Executor, iterations: int) -> None:
    """Offer the bound and the labelling that some iterations of TRW-S make of the present messages."""
    threads = passing.useful_threads(tracker.threads)
    for _ in range(iterations):
        tracker.offer_bound(passing.iterate(1, threads, executor)[0], "pdhg", passing.duals)
        if tracker.exhausted():
            break
    tracker.offer_labels(passing.labels())


class Rounds:
    """The iterates on the grid of `passing`, in its units."""

    def __init__(self, passing: MessagePassing, tracker: Tracker, executor: Executor, steps: int) -> None:
        self._passing, self._tracker, self._executor, self._graph = passing, tracker, executor, passing.graph
        self._duals, self._entries, self._marginals = Multipliers(passing), NO_ENTRIES, np.zeros(len(self._graph.unary))
        self._slack = self._duals.price(self._marginals > 0, sweeps=1)
        spread = np.minimum(self._graph.extremes.spread, passing.grid.ceiling)
        typical = np.median(spread[spread > 0]) if spread.any() else passing.grid.ceiling
        # The gap for each variable says roughly how far the multipliers still have to go.
        gap = (tracker.excess - tracker.excess_bound) / self._graph.n_variables
        self._margin = max(typical * min(math.sqrt(gap / typical), 0.3) / passing.grid.unit, _FINEST_MARGIN)
        self._pays_ceiling = False
        self.pace, self.idle = Pace(_FIRST_WEIGHT * self._margin, steps), 0.0

    def run(self) -> None:
        graph, tracker, bracket = self._graph, self._tracker, (self._tracker.excess_bound, self._tracker.point_excess)
        lowest = self._by_variable(np.minimum, self._slack)
        active = (self._slack <= np.maximum(lowest, 0) + _LABEL_MARGIN * self._margin) | (self._marginals > 0)
        self._normalise(fallback=self._slack == lowest)
        lp = restrict(graph, self._passing.grid, self._duals, active, self._marginals, self._entries, self._margin)
        moved = self._step(lp) if lp.n_free and not tracker.exhausted() else 0.0
        self._normalise(fallback=self._slack == lowest)
        offer_repaired(graph, tracker, self._marginals, *self._entries)
        self._slack = self._duals.price(self._marginals > 0, sweeps=2)
        self._passing.adopt(self._duals.duals)
        certify(self._passing, tracker, self._executor, 2)
        # A narrower margin saves little once most entries have mass.
        shrunk = self._margin if len(lp.entries.term) < 1.3 * len(self._entries.term) else self._margin / 4
        widened = 2 * moved > self._margin
        self._margin = max(2 * moved, -self._slack.min(), shrunk, _FINEST_MARGIN)
        self.idle = (
            self.idle + (0.25 if widened else 1) if bracket == (tracker.excess_bound, tracker.point_excess) else 0
        )

    def better_grid(self) -> Grid | None:
        """Return a higher ceiling if the LP is stuck paying the present one, or a finer grid if one is needed."""
        grid, best = self._passing.grid, min(self._tracker.excess, self._tracker.point_excess)
        if self._pays_ceiling:
            return grid_for(self._graph, np.float64, 256 * grid.ceiling) if self.idle >= 3 else None
        if self._margin < _COARSE_MARGIN or best < grid.ceiling / 1e6:
            finer = fine_grid(self._graph, best)
            # A structured cost's rounded slope errs by a unit for each step of distance, which can block progress.
            return finer if finer.unit < grid.unit / (2 if self.idle >= 3 else 1024) else None
        return None

    def _step(self, lp: Restriction) -> float:
        """Run PDHG until a restart, and return how far the multipliers moved."""
        (n_rows, n_columns), n_labels, pace = lp.pattern.shape, len(lp.labels), self.pace
        negative, right = np.arange(n_columns) < n_labels, -1.0 * (np.arange(n_rows) < lp.n_free)
        costs, start = np.where(negative, -lp.costs, lp.costs), np.append(-self._marginals[lp.labels], lp.entries.mass)
        solver = Halpern(lp.pattern, costs, right, negative, start, lp.owners / self._graph.n_variables)
        steps = int(np.clip(_NONZEROS_BETWEEN_CHECKS // lp.pattern.nnz, 4, _STEPS_BETWEEN_CHECKS))
        pace.box, enough = _BOX * self._margin, pace.steps + _FEWEST_STEPS
        while not self._tracker.exhausted():
            if solver.advance(steps, pace, self._tracker.threads, self._executor) and pace.steps >= enough:
                break
        columns, rows = solver.solution()
        self._marginals[lp.labels], mass, move = np.abs(columns[:n_labels]), columns[n_labels:], rows[lp.n_free :]
        self._entries = Entries(lp.entries.term[mass > 0], lp.entries.entry[mass > 0], mass[mass > 0])
        self._duals.values[lp.multiplier] += np.rint(move)
        self._pays_ceiling = bool(mass[lp.lowered].max(initial=0.0) > 1e-6)
        return float(np.abs(move).max(initial=0.0))

    def _normalise(self, fallback: np.ndarray) -> None:
        """Make each variable's marginals sum to one, over the `fallback` labels if it has no mass."""
        self._marginals += fallback & (self._by_variable(np.add, self._marginals) == 0)
        self._marginals /= self._by_variable(np.add, self._marginals)

    def _by_variable(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        return np.repeat(operation.reduceat(values, self._graph.label_start[:-1]), self._graph.n_labels)
