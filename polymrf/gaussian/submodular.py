"""Minimising a submodular set function by the minimum-norm point of Fujishige and Wolfe."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polymrf.arrays import integer_array
from polymrf.budget import Budget
from polymrf.errors import InputError
from polymrf.gaussian.problem import ROUNDING
from polymrf.gaussian.solution import TOLERANCE, verdict
from polymrf.gaussian.vectors import dot, subtract
from polymrf.kernels import kernel

MEMORY = 0.7  # weight of the past in the mean that orders the elements
SMOOTH_FROM = 30  # vertices in use; short searches do better without
STALL = 30  # vertices that improve neither the norm nor the gap before giving up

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
        Seconds. The bound is ``-inf`` until the first `size` calls are done.

    Returns
    -------
    SetSolution

    Examples
    --------
    >>> gains = np.array([0.9, 0.8, 0.1])
    >>> best = minimize_submodular(lambda chosen: np.sqrt(chosen.sum()) - gains[chosen].sum(), 3)
    >>> best.members.tolist(), best.status
    ([True, True, False], 'optimal')
    """
    count = integer_array(size, "size")
    if count.ndim or count < 0:
        raise InputError(f"size must be one whole number, 0 or more, but is {size}.")
    with Budget(time_limit) as budget:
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
            _require_below(progress.point, order, values + error + progress.error + 100 * rounding)
        return np.diff(values, prepend=0.0), error + rounding

    for progress in minimum_norm(chain, np.arange(size)) if size else ():
        spread = float(np.abs(progress.point).sum())
        if progress.closed(tolerance * min(spread, -progress.value) / 10):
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


def minimum_norm(chain: Chain, order: np.ndarray) -> Iterator[Progress]:
    """Yield the state of the search after each greedy vertex, until it stalls or `chain` gives up."""
    corral = _Corral(len(order))
    members, value, bound, norm, idle = order[:0], 0.0, -np.inf, np.inf, 0
    guide, smoothed = np.zeros(len(order)), False
    while idle < STALL and (answer := chain(order)) is not None:
        changes, error = answer
        gap, values, vertex = value - bound, np.cumsum(changes), np.empty(len(order))
        best = values.argmin()
        if values[best] < value:
            members, value = order[: best + 1], float(values[best])
        vertex[order] = changes
        moved = corral.add(vertex, error + ROUNDING / 8 * np.abs(changes).sum())
        point, error = corral.point()
        bound = max(bound, float(np.minimum(point, 0).sum()) - error)
        yield Progress(members, value, bound, point, error)
        if not moved and not smoothed:
            return
        idle = 0 if point @ point < norm or value - bound < gap else idle + 1
        # Ordering by a mean of recent points damps the zigzag; the point itself takes over when that stops helping.
        smoothed = corral.count > SMOOTH_FROM and point @ point < norm
        guide = MEMORY * guide + (1 - MEMORY) * point if smoothed else point
        norm, order = min(norm, point @ point), guide.argsort(kind="stable")


class _Corral:
    """Affinely independent vertices, with the weights of their hull's point nearest to the origin.

    The vertices, each with one more constant coordinate, are kept factorised as ``triangle @ basis``.
    """

    def __init__(self, size: int) -> None:
        self.count, self.lift = 0, 0.0
        self.vertices, self.basis = np.zeros((16, size + 1)), np.zeros((16, size + 1))  # last column: error, lift
        self.triangle, self.weights = np.zeros((16, 16)), np.zeros(16)

    def add(self, vertex: np.ndarray, error: float) -> bool:
        """Take in a vertex; False if it adds no direction."""
        count = self.count
        if count == len(self.weights):
            self.vertices, self.basis = (np.vstack([rows, 0 * rows]) for rows in (self.vertices, self.basis))
            self.triangle, self.weights = np.pad(self.triangle, (0, count)), np.pad(self.weights, (0, count))
        self.lift = self.lift or float(np.abs(vertex).mean()) or 1.0
        self.vertices[count, :-1] = self.basis[count, :-1] = vertex
        self.vertices[count, -1], self.basis[count, -1] = error, self.lift
        if not _orthogonalise(self.basis, self.triangle, count):
            return False
        self.weights[count] = 0.0
        self.count = _nearest_in_hull(self.vertices, self.basis, self.triangle, self.weights, count + 1)
        return True

    def point(self) -> tuple[np.ndarray, float]:
        """The current point and its error, both weighted means over the vertices."""
        weights = self.weights[: self.count]
        mean = weights @ self.vertices[: self.count] / weights.sum()
        return mean[:-1], float(mean[-1])


@kernel(allocates=False)
def _orthogonalise(basis: np.ndarray, triangle: np.ndarray, new: int) -> bool:
    vector = basis[new]
    length = np.sqrt(dot(vector, vector))
    for row in range(len(triangle)):
        triangle[new, row] = 0.0
    for _ in range(2):  # the second pass removes what rounding left of the first
        for row in range(new):
            share = dot(basis[row], vector)
            triangle[new, row] += share
            subtract(vector, share, basis[row])
    triangle[new, new] = np.sqrt(dot(vector, vector))
    for index in range(vector.size):
        vector[index] /= triangle[new, new]
    return triangle[new, new] > ROUNDING * length


@kernel
def _nearest_in_hull(
    vertices: np.ndarray, basis: np.ndarray, triangle: np.ndarray, weights: np.ndarray, count: int
) -> int:
    # Head for the affine hull's nearest point, dropping each vertex whose weight reaches zero on the way.
    target = np.zeros(count)
    while True:
        total = 0.0
        for row in range(count):
            target[row] = basis[row, -1]
        for row in range(count - 1, -1, -1):
            target[row] /= triangle[row, row]
            subtract(target, target[row], triangle[row, :row])
            total += target[row]
        step, dropped = 1.0, -1
        for row in range(count):
            target[row] /= total
            if target[row] < 0 and weights[row] <= step * (weights[row] - target[row]):
                step, dropped = weights[row] / (weights[row] - target[row]), row
        for row in range(count):
            weights[row] = max(weights[row] + step * (target[row] - weights[row]), 0.0)
        if dropped < 0:
            return count
        count -= 1
        _drop(vertices, basis, triangle, weights, dropped, count)


@kernel(allocates=False)
def _drop(
    vertices: np.ndarray, basis: np.ndarray, triangle: np.ndarray, weights: np.ndarray, dropped: int, count: int
) -> None:
    for row in range(dropped, count):
        weights[row] = weights[row + 1]
        for column in range(vertices.shape[1]):
            vertices[row, column] = vertices[row + 1, column]
        for column in range(row + 2):
            triangle[row, column] = triangle[row + 1, column]
    for row in range(dropped, count):  # plane rotations make the factor triangular again
        length = np.hypot(triangle[row, row], triangle[row, row + 1])
        cosine, sine = triangle[row, row] / length, triangle[row, row + 1] / length
        for later in range(row, count):
            first, second = triangle[later, row], triangle[later, row + 1]
            triangle[later, row], triangle[later, row + 1] = (
                cosine * first + sine * second,
                cosine * second - sine * first,
            )
        for column in range(basis.shape[1]):
            first, second = basis[row, column], basis[row + 1, column]
            basis[row, column], basis[row + 1, column] = cosine * first + sine * second, cosine * second - sine * first
