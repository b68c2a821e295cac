"""How long the proximal steps are, how many make an iteration, and when they have stopped helping."""

import numpy as np

from polymrf.model import FactorGraph
from polymrf.solvers.frank_wolfe.proximal import Proximal
from polymrf.solvers.tracker import Tracker

# Forbidden and huge costs are lowered to a ceiling, which rises by this factor if it proves too low.
CEILING_FACTOR, MOST_RAISES = 32, 5

_FEWEST_STEPS, _MOST_STEPS = 6, 24
_IMBALANCE = 8
_AGREED = 1e-22  # a squared disagreement that rounding alone can cause
_PATIENCE, _PATIENCE_ONCE_AGREED = 200, 8


def typical_cost(graph: FactorGraph, ceiling: float) -> float:
    """Return the median spread of the terms that have one."""
    spread = graph.extremes.spread
    return min(float(np.median(spread[spread > 0])), ceiling) if spread.any() else ceiling


def lowers_costs(graph: FactorGraph, ceiling: float) -> bool:
    extremes = graph.extremes
    return bool(ceiling < 1e295 and (extremes.forbids[graph.n_variables :].any() or extremes.spread.max() > ceiling))


class Pace:
    """Runs a solver's iterations. Nothing here depends on the clock, so limits change no iteration's bound."""

    def __init__(self, solver: Proximal, tracker: Tracker) -> None:
        self.solver, self.tracker = solver, tracker
        self._iterations = self._idle = 0
        self._best = (0.0, np.inf, np.inf)

    def iterate(self) -> None:
        solver = self.solver
        multipliers, mass = solver.previous.copy(), solver.point.mass.copy()
        self._iterations += 1
        for _ in range(min(_FEWEST_STEPS * self._iterations, _MOST_STEPS)):
            solver.advance()
            if self.tracker.exhausted():
                break
        solver.recount()
        # Where one side moves far more than the other, the step is on the wrong scale for the costs that matter.
        dual = np.linalg.norm(solver.previous - multipliers)
        primal = solver.step * np.linalg.norm(solver.point.mass - mass)
        if dual > _IMBALANCE * primal and solver.residual > _AGREED:
            solver.step = min(2 * solver.step, 2.0**46)
        elif dual < primal / _IMBALANCE and primal > 1e-9 * solver.step:
            solver.step = max(solver.step / 2, 1.0)

    def stalled(self) -> bool:
        """Call once an iteration: whether the bound, the feasible point and the disagreement all stand still."""
        tracker, residual, (bound, value, least) = self.tracker, max(self.solver.residual, _AGREED), self._best
        margin = 1 + max(tracker.tolerance / 16, 1e-13)
        if tracker.excess_bound > bound * margin or tracker.point_excess * margin < value or residual < least / 2:
            self._best, self._idle = (tracker.excess_bound, tracker.point_excess, min(residual, least)), 0
        self._idle += 1
        return self._idle > (_PATIENCE_ONCE_AGREED if residual == _AGREED else max(_PATIENCE, self._iterations // 2))
