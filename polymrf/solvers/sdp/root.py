"""Solving the relaxation of a whole graph, so that a proved bound is at hand whenever the run stops."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from polymrf.evidence import DerivedDuals
from polymrf.evidence.steps import Steps
from polymrf.solvers.core.point import FractionalPoint
from polymrf.solvers.core.progress import Progress
from polymrf.solvers.core.run import Run

STAGE = "semidefinite"
_SPACING, _CHECKS_A_DOUBLING = 1.45, 2
_FEWEST_ROUNDS = 6
CATCHING_UP = 4  # doublings of the work in which a bound that is behind must promise to lead
_SLOW_PRECISION = 100  # times the run's, for multipliers, which converge sublinearly
_CHEAP_ROUNDS = 32  # beyond these, the least gain grows with the work, or a gap that tends to 0 would never end it
_OF_THE_GAP = 0.1  # the share of the least gain that a proof may give away


class Proved(NamedTuple):
    """A bound on the excess. Its proof is the `opening` steps, which lead to spins, and then the `closing` one."""

    bound: float = -math.inf
    opening: Steps = ()
    closing: Steps | None = None


class Relaxation(Protocol):
    """Values are those of the excess."""

    def advance(self) -> float:
        """Do a round of work, and return an estimate of the bound."""

    def prove(self, least: float, within: float) -> Proved:
        """Prove a bound `within` so much of the multipliers' best, unless it is below the `least` of use."""

    def labelling(self) -> np.ndarray:
        """Round the vectors."""

    def point(self) -> tuple[FractionalPoint, float] | None:
        """Return the marginals and the value of the vectors, if these are known to be feasible."""


def raise_bound(run: Run, relaxation: Relaxation, least_gain: float, most_rounds: float = math.inf) -> Proved:
    """Work until twice the work closes less than this share of the gap. Return the best bound.

    A proof takes several factorisations, so there is one after ever more rounds, and one just before time runs out.
    """
    best, progress, rounds, due, proving = Proved(), Progress(), 0, 1.0, 0.0
    while rounds < most_rounds and not run.should_stop():
        started, estimate, rounds = run.elapsed, relaxation.advance(), rounds + 1
        if rounds < due and run.remaining > 2 * (proving + run.elapsed - started):
            continue
        started, due = run.elapsed, min(_SPACING * rounds, most_rounds)
        run.offer_labels(relaxation.labelling())
        if (point := relaxation.point()) is not None:
            run.best.keep_point(*point)
        gap = abs(min(run.excess, run.graph.totals.spread) - (best.bound if best.bound > 0 else estimate))
        precision = run.precision * abs(estimate) * (1 if point else _SLOW_PRECISION * max(rounds / _CHEAP_ROUNDS, 1))
        enough = precision / 16 if point else max(least_gain * gap, precision)
        least = max(best.bound, -4 * run.graph.totals.spread)
        if (proved := relaxation.prove(least, _OF_THE_GAP * enough)).bound > best.bound:
            best = proved
            run.offer_bound(best.bound, STAGE, DerivedDuals((best.opening, best.closing or ())))
        run.record()
        proving = run.elapsed - started
        progress.note(best.bound)
        window = _CHECKS_A_DOUBLING * (1 if run.best.goal.searching else 2)
        behind = (run.bound - best.bound) / CATCHING_UP if run.best.goal.searching else 0.0
        if rounds >= _FEWEST_ROUNDS and run.may_stall and progress.stalled(window, max(enough, behind)):
            break
    return best
