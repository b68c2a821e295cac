"""Submodular minimisation by the Fujishige-Wolfe minimum-norm point algorithm (Wolfe 1976; Fujishige 1980).

Add the elements in any order, and let v list the changes of F as each joins: a greedy vertex of the base polytope
(Edmonds 1970). Submodularity gives ``F(S) - F({}) >= v[S].sum()`` for every set S. That holds for any weighted mean p
of vertices too, so ``F({}) + minimum(p, 0).sum()`` is a lower bound. It is exact at the p of least norm.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polymrf.arrays import integer_array
from polymrf.budget import Budget, TimeLimit
from polymrf.errors import InputError
from polymrf.gaussian.allowances import MEAN_ROUNDING, ROUNDING, TOLERANCE
from polymrf.gaussian.corral import Corral
from polymrf.gaussian.solution import verdict

MEMORY = 0.7  # weight of the past in the mean that orders the elements
SMOOTH_FROM = 30  # vertices in use; short searches do better without
SLOW_FADE, QUICK_FADE = 0.99, 0.5  # what is left of the pull after a vertex that helps, and after one that does not
LEAST_PULL = 0.01
STALL = 30  # vertices that improve neither the norm nor the gap before giving up
BEYOND_DOUBT = 100  # roundings by which a function must break submodularity to be refused

# Takes an order of the elements. Returns the change of value as each joins, and a bound on the total error
# of those changes; None if time ran out.
Chain = Callable[[np.ndarray], tuple[np.ndarray, float] | None]


@dataclass(frozen=True, eq=False)
class SetSolution:
    """The best set found, as a Boolean mask, with its value, a lower bound on every value, and the status."""

    members: np.ndarray
    objective: float
    bound: float
    status: str

    @property
    def gap(self) -> float:
        return self.objective - self.bound


class Progress(NamedTuple):
    """What is known after a vertex. Values are relative to the empty set."""

    members: np.ndarray  # the best set's elements, in the order in which they joined
    value: float
    bound: float
    point: np.ndarray  # every set S has a value of at least point[S].sum() - error
    error: float

    @property
    def gap(self) -> float:
        return max(self.value - self.bound, 0.0)

    def closed(self, target: float) -> bool:
        return self.gap <= target + 2 * self.error

    def decided(self) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the elements that are in every minimiser, and in none."""
        slack = self.value - np.minimum(self.point, 0).sum() + 2 * self.error
        return self.point < -slack, self.point > slack


def minimize_submodular(
    function: Callable[[np.ndarray], float], size: int, *, time_limit: float | None = None
) -> SetSolution:
    """Minimise a submodular function of the subsets of ``range(size)``.

    Each step calls `function` `size` times and improves a lower bound.

    Parameters
    ----------
    function : callable
        Takes a Boolean mask of length `size` and returns a finite number. The bound rests on its being
        submodular: values that show otherwise raise an error, but not every subset is tried.
    size : int
        Number of elements.
    time_limit : float, optional
        Seconds; None means no limit. The bound is ``-inf`` until the first `size` calls are done.

    Returns
    -------
    SetSolution

    Examples
    --------
    >>> import numpy as np
    >>> import polymrf as pm
    >>> gains = np.array([0.9, 0.8, 0.1])
    >>> best = pm.gaussian.minimize_submodular(lambda chosen: np.sqrt(chosen.sum()) - gains[chosen].sum(), 3)
    >>> best.members.tolist(), best.status
    ([True, True, False], 'optimal')
    """
    if not callable(function):
        raise InputError(f"function must take a Boolean mask and return a number, but is {function!r}.")
    count = integer_array(size, "size")
    if count.ndim or count < 0:
        raise InputError(f"size must be one whole number, 0 or more, but is {size}.")
    with TimeLimit(time_limit) as budget:
        return minimize_inexact(lambda members: (function(members), 0.0), int(count), budget, TOLERANCE)


def minimize_inexact(
    function: Callable[[np.ndarray], tuple[float, float]], size: int, budget: Budget, tolerance: float
) -> SetSolution:
    """Minimise a submodular function whose every value comes with a bound on its error."""
    empty, empty_error = _evaluate(function, np.zeros(size, bool))
    progress = Progress(np.zeros(0, np.int64), 0.0, -np.inf if size else 0.0, np.zeros(0), 0.0)
    spread = rounding = 0.0

    def chain(order: np.ndarray) -> tuple[np.ndarray, float] | None:
        nonlocal spread, rounding
        members, values, error = np.zeros(size, bool), np.zeros(size), empty_error
        for place, element in enumerate(order):
            if budget.exhausted():
                return None
            members[element] = True
            value, value_error = _evaluate(function, members.copy())
            values[place], error = value - empty, error + 2 * value_error
        rounding = max(rounding, ROUNDING * (size * abs(empty) + np.abs(values).sum()))
        if len(progress.point):
            _require_below(progress.point, order, values + error + progress.error + BEYOND_DOUBT * rounding)
        return np.diff(values, prepend=0.0), error + rounding

    for progress in minimum_norm(chain, np.arange(size)) if size else ():
        spread = float(np.abs(progress.point).sum())
        if progress.closed(tolerance * min(spread, -progress.value) / 10):  # well inside what the verdict allows
            break
    members = np.isin(np.arange(size), progress.members)
    objective = _evaluate(function, members.copy())[0]
    if len(progress.point):
        chain(np.argsort(-progress.point))  # a last look for broken submodularity, on sets that the search avoids
    bound = min(empty + progress.bound - empty_error, objective)
    return SetSolution(members, objective, bound, verdict(objective - bound, tolerance * spread + 4 * rounding))


def _evaluate(function: Callable[[np.ndarray], tuple[float, float]], members: np.ndarray) -> tuple[float, float]:
    value, error = function(members)
    if np.ndim(value) or np.asarray(value).dtype.kind not in "biuf" or not np.isfinite(value):
        chosen = np.flatnonzero(members).tolist()
        raise InputError(f"The function must return a finite number, but returned {value!r} for the set {chosen}.")
    return float(value), error


def _require_below(point: np.ndarray, order: np.ndarray, values: np.ndarray) -> None:
    broken = np.flatnonzero(np.cumsum(point[order]) > values)
    if len(broken):
        raise InputError(
            f"The function is not submodular: its value on the set {sorted(order[: broken[0] + 1].tolist())} "
            "is lower than its values on other sets allow."
        )


def minimum_norm(chain: Chain, order: np.ndarray, pull: float = 0.0) -> Iterator[Progress]:
    """Yield the state of the search after each greedy vertex, until it stalls or `chain` gives up.

    Wolfe's rule sorts the elements by the current point. Early on, that gives vertices of huge norm, which barely move
    the point. So the sort key adds each element's place in the first order, with a weight `pull` that decays to zero.
    """
    corral, first_places = Corral(len(order)), np.linspace(-1, 1, len(order))[np.argsort(order)]
    members, value, bound, least_size, idle = order[:0], 0.0, -np.inf, np.inf, 0
    guide, smoothed = np.zeros(len(order)), False
    while idle < STALL and (answer := chain(order)) is not None:
        changes, error = answer
        gap, values, vertex = value - bound, np.cumsum(changes), np.empty(len(order))
        best = values.argmin()
        if values[best] < value:
            members, value = order[: best + 1], float(values[best])
        vertex[order] = changes
        moved = corral.add(vertex, error + MEAN_ROUNDING * np.abs(changes).sum())
        point, error = corral.point()
        bound = max(bound, float(np.minimum(point, 0).sum()) - error)
        yield Progress(members, value, bound, point, error)
        if not (moved or pull or smoothed):
            return
        size = np.sqrt(point @ point / len(point))
        idle = 0 if size < least_size or value - bound < gap else idle + 1
        pull *= SLOW_FADE if size < least_size else QUICK_FADE
        pull = pull if pull > LEAST_PULL else 0.0
        # A mean of recent points damps the zigzag; the point itself takes over when that stops helping.
        smoothed = corral.count > SMOOTH_FROM and size < least_size
        guide = MEMORY * guide + (1 - MEMORY) * point if smoothed else point
        least_size, order = min(least_size, size), (guide + pull * size * first_places).argsort(kind="stable")
