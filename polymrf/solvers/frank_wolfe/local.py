"""Frank-Wolfe's iterations on a model's own terms, whose Lagrangian relaxation is the local polytope."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from polymrf.solvers.core.progress import Progress
from polymrf.solvers.core.run import Run
from polymrf.solvers.dual.feasible_points import offer_repaired
from polymrf.solvers.dual.rescaling import FirstOrder
from polymrf.solvers.dual.trws import known_multipliers
from polymrf.solvers.dual.trws.fixed_point import units_lost
from polymrf.solvers.dual.trws.passing import MessagePassing
from polymrf.solvers.frank_wolfe.attached import Attached
from polymrf.solvers.frank_wolfe.blocks import blocks_of
from polymrf.solvers.frank_wolfe.proximal import Proximal
from polymrf.solvers.primal.local_search import rounded

_FEWEST_STEPS, _MOST_STEPS, _ITERATIONS_A_ROUNDING = 6, 24, 16
_IMBALANCE = 8
_SHORTEST_STEP, _LONGEST_STEP = 1.0, 2.0**46  # in the scale's units
# What rounding alone can cause: a squared disagreement, a move of the masses, and a relative change of the bracket.
_AGREED, _MASS_NOISE, _BRACKET_NOISE = 1e-22, 1e-9, 1e-13
_NO_PROGRESS = 1 / 16  # of the tolerance
# In iterations: how long the bound stands still before it counts as settled, and everything before it is a stall.
_SETTLING, _PATIENCE, _PATIENCE_ONCE_AGREED = 8, 200, 8


class Work(NamedTuple):
    """How many costs were read by oracles on whole blocks, by in-face oracles, and from cached atoms."""

    whole: int = 0
    in_face: int = 0
    cached: int = 0


class FrankWolfe(FirstOrder):
    """Paces the proximal steps. Nothing here depends on the clock, so limits change no iteration's bound."""

    def __init__(self, passing: MessagePassing, run: Run, terms: list[Attached], in_face: bool = True) -> None:
        super().__init__(passing, run)
        self.terms, self.in_face, self.work_done = terms, in_face, list[np.ndarray]()  # on each scale
        self._least_gain = max(_NO_PROGRESS * run.precision, _BRACKET_NOISE)

    def start(self) -> None:
        warm = not self.terms and known_multipliers(self.run) is not None
        if not self.terms:  # a quick bound and labelling, in case the first iteration is halted
            self.certify(1, "frank-wolfe")
        blocks = blocks_of(self.passing, self.terms)
        self.solver = Proximal(self.passing, blocks, self.terms, self.in_face, warm)
        self.work_done.append(self.solver.work_done)
        self._iterations, self._course, self._bounds = 0, Progress(), deque[float](maxlen=_SETTLING)
        self._best = (0.0, -math.inf, -math.inf)  # the bound, the point and the agreement in bits, all rising
        self._first_step = self.solver.point.step

    def iterate(self) -> None:
        solver = self.solver
        multipliers, mass = solver.previous.copy(), solver.point.mass.copy()
        self._iterations += 1
        for _ in range(min(_FEWEST_STEPS * self._iterations, _MOST_STEPS)):
            solver.advance()
            self.passing.poll()
            if self.run.exhausted():
                break
        solver.recount()
        moves = _distance(solver.previous, multipliers), _distance(solver.point.mass, mass)
        solver.point = solver.point._replace(step=self._next_step(*moves))
        self.marginals, self.entries = solver.marginals(), solver.entries()
        self.passing.poll()
        self._bounds.append(self.offer())
        self.is_stuck = self.has_stalled = self._stands_still()

    def offer(self) -> float:
        """Give the run a bound, labellings and a feasible point, and return the bound."""
        run = self.run
        self.passing.adopt(self.solver.duals())
        bound = self.certify(1, "frank-wolfe")
        if not run.best.nearly_proved:
            offer_repaired(run, self.marginals, self.entries)
            if run.should_stop() or (run.iterations + 1) % _ITERATIONS_A_ROUNDING == 0:
                self.passing.poll()
                run.offer_labels(rounded(self.graph, self.marginals, run))
        return bound

    def _next_step(self, dual_move: float, primal_move: float) -> float:
        """Where one side moves far more than the other, the step is on the wrong scale for the costs that matter."""
        step, bounds = self.solver.point.step, self._bounds
        if dual_move > _IMBALANCE * step * primal_move and self.solver.residual > _AGREED:
            return min(2 * step, _LONGEST_STEP)
        # Rounding makes the bound jitter. Were that taken for progress, the step would halve for ever, as a shorter
        # step also shortens the multipliers' move.
        jitter = units_lost(self.graph) * self.passing.scale.unit
        if len(bounds) == _SETTLING and max(bounds) < min(bounds) * (1 + self._least_gain) + jitter:
            # The masses now drift over the optimal face, which says nothing of scale. Long steps make them agree.
            return max(min(2 * step, self._first_step), step)
        is_too_long = _IMBALANCE * dual_move < step * primal_move and primal_move > _MASS_NOISE
        return max(step / 2, _SHORTEST_STEP) if is_too_long else step

    def _stands_still(self) -> bool:
        """Whether none of the bound, the feasible point and the disagreement has improved for long."""
        residual, (bound, value, bits), least = max(self.solver.residual, _AGREED), self._best, self._least_gain
        self._best = self.run.bound, -self.run.best.point_excess, max(-math.log2(residual), bits)
        self._course.note(*self._best)
        window = _PATIENCE_ONCE_AGREED if residual == _AGREED else max(_PATIENCE, self._iterations // 2)
        return self._course.stalled(window, least * bound, least * -value if value > -math.inf else 0.0, 1.0)


def _distance(one: np.ndarray, other: np.ndarray) -> float:
    return math.sqrt(np.square(one - other).sum())  # numpy's norm would wake BLAS's threads, which then spin
