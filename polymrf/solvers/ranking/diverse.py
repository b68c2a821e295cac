"""Diverse labellings: each solve adds a least Hamming distance from the one before (Batra and others 2012)."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polymrf.model import Model
from polymrf.solvers.core.run import Run
from polymrf.solvers.ranking.findings import Findings, evaluated, window_end
from polymrf.solvers.ranking.lists import ALL, Wanted
from polymrf.solvers.ranking.solving import solved


class _Answer(NamedTuple):
    """What is kept of one solve."""

    labels: np.ndarray | None
    excess: float
    bound: float
    proved: bool


def diverse(clock: Run, model: Model, wanted: Wanted, window: float, distance: int) -> tuple[Findings, int]:
    """Return the list, and how many of its first rows are proved.

    Under a time limit each solve first gets its share, so that the list is full. What is left goes to proofs.
    """
    found, rest, complete = _extended(clock, model, [], wanted, window, distance, clock.remaining < math.inf)
    proved = list(itertools.takewhile(lambda each: each.proved, found))
    if not (complete or clock.exhausted()) and clock.remaining < math.inf:
        again = _extended(clock, model, proved, wanted, window, distance, False, found[len(proved) :])
        if again[2] or len(again[0]) >= len(found):
            found, rest, complete = again
    rows = [each.labels for each in found if each.labels is not None]
    return evaluated(model.graph, rows, rest, complete), len(proved)


def _extended(
    clock: Run,
    model: Model,
    known: list[_Answer],
    wanted: Wanted,
    window: float,
    distance: int,
    shares_time: bool,
    hints: Sequence[_Answer] = (),
) -> tuple[list[_Answer], float, bool]:
    """Go on from the known solves. Return all, a bound on the excess of the rest, and whether the list is proved."""
    found, apart, n, rest, ceiling = list[_Answer](), model.copy(), model.n_variables, 0.0, wanted.ceiling
    waiting, starts = iter(known), [each.labels for each in hints]
    while len(found) < wanted.size and not (found and clock.exhausted()):
        if (best := next(waiting, None)) is None:
            left = 2 if wanted.size == ALL else wanted.size - len(found)
            seconds, hint = clock.remaining / left if shares_time else math.inf, starts.pop(0) if starts else None
            solve = solved(clock, apart, model.graph, hint, None, seconds, ceiling, is_shown=not found)
            best = _Answer(solve.labels, solve.excess, solve.bound.value, solve.proved)
        rest = max(rest, best.bound)
        if best.labels is None or best.excess > ceiling:
            return found, rest, all(each.proved for each in found) and (best.proved or rest > ceiling)
        found.append(best)
        wanted.require_room(len(found) * (1 + len(model.graph.unary) // max(n, 1)))
        ceiling = min(ceiling, window_end(model.graph, best.excess, window))
        if distance > n:
            return found, math.inf, best.proved
        same = np.arange(model.n_labels.max()) == best.labels[:n, None]
        apart.add_constraint(np.arange(n), same, upper=n - distance)
    return found, rest, len(found) == wanted.size and all(each.proved for each in found)
