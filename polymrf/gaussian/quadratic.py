"""Convex quadratics with indicator variables, for any matrix that sign changes make submodular."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, issparse

from polymrf.arrays import finite_array, first_entry, real_array
from polymrf.budget import Budget, TimeLimit
from polymrf.errors import InputError, UnsupportedModelError
from polymrf.gaussian.allowances import EXCUSED, LOOSEST_TOLERANCE, ROUNDING, TOLERANCE, energy_noise
from polymrf.gaussian.engine import solve
from polymrf.gaussian.factor import empty_factor
from polymrf.gaussian.graph import Graph, residual
from polymrf.gaussian.inputs import each, indicator_bounds
from polymrf.gaussian.matrices import (
    balancing_signs,
    balancing_units,
    finite_top,
    require_semidefinite,
    snug_top,
    split_matrix,
)
from polymrf.gaussian.ordering import elimination_order
from polymrf.gaussian.pivoting import lowest_cursor
from polymrf.gaussian.problem import Problem, indicator_problem
from polymrf.gaussian.solution import Solution, verdict
from polymrf.gaussian.stopping import Stopped


def minimize(
    Q: Any,
    b: ArrayLike,
    c: ArrayLike,
    lower: ArrayLike = -np.inf,
    upper: ArrayLike = np.inf,
    *,
    time_limit: float | None = None,
) -> Solution:
    """Minimise ``x'Qx / 2 + b'x + c'z`` over binary z and ``lower * z <= x <= upper * z``, exactly.

    Parameters
    ----------
    Q : (n, n) array_like or sparse matrix
        Symmetric and positive semidefinite. Changing the signs of some variables must leave no positive
        entry off the diagonal.
    b : (n,) array_like
    c : float or (n,) array_like
        Of either sign.
    lower, upper : float or (n,) array_like
        May be infinite or exclude zero. Zero itself is always allowed, with z = 0.
    time_limit : float, optional
        Seconds; None means no limit. The limit and Ctrl-C return the best point so far, with a valid bound.

    Returns
    -------
    Solution
        Its `support` is z.

    Examples
    --------
    >>> import polymrf as pm
    >>> result = pm.gaussian.minimize([[2, -1, 0], [-1, 3, -1], [0, -1, 2]], [-4, 4, 2], 3.0)
    >>> result.x.tolist(), result.objective, result.status
    ([2.0, 0.0, 0.0], -1.0, 'optimal')
    """
    with TimeLimit(time_limit) as budget:
        matrix, linear = matrix_and_vector(Q, b)
        penalties = each(finite_array(c, "c"), linear.shape, "c")
        try:
            quadratic = Quadratic.checked(matrix, linear, lower, upper, budget)
        except Stopped:
            return all_zero(len(linear))
        return quadratic.minimize(penalties, budget)


def all_zero(size: int) -> Solution:
    """The answer if time runs out before Q is known to be semidefinite, or x to be bounded."""
    return Solution(np.zeros(size), np.zeros(size, bool), 0.0, -np.inf, "unproved")


def chain_values(Q: Any, b: ArrayLike, upper: ArrayLike = np.inf, order: ArrayLike | None = None) -> np.ndarray:
    """Minimise ``x'Qx / 2 + b'x`` over ``0 <= x <= upper`` with the first k variables free, for every k.

    The other variables are zero. Parametric pivoting finds all n + 1 values in O(n^3) time, and in less
    if `Q` is sparse.

    Parameters
    ----------
    Q : (n, n) array_like or sparse matrix
        Symmetric and positive semidefinite, with no positive entry off the diagonal.
    b : (n,) array_like
    upper : float or (n,) array_like
        Nonnegative.
    order : (n,) array_like, optional
        The order in which the variables are freed.

    Returns
    -------
    (n + 1,) ndarray
        Entry k has k variables free, so the first is 0.

    Examples
    --------
    >>> import polymrf as pm
    >>> pm.gaussian.chain_values([[5, -1, -3], [-1, 3, -2], [-3, -2, 7]], [-1, -1, -1], upper=1).round(4).tolist()
    [0.0, -0.1, -0.3571, -1.5962]
    """
    matrix, linear = matrix_and_vector(Q, b)
    size = len(linear)
    ceiling = each(real_array(upper, "upper"), (size,), "upper")
    if (ceiling < 0).any():
        raise InputError(f"{first_entry('upper', ceiling < 0)} is negative, and must be 0 or more.")
    sequence = np.arange(size) if order is None else finite_array(order, "order")
    if sequence.ndim != 1 or not np.array_equal(np.sort(sequence), np.arange(size)):
        raise InputError(f"order must list each of 0 to {size - 1} once.")
    sequence = sequence.astype(np.int64)
    graph, diagonal = split_matrix(matrix)
    if (graph.weights < 0).any():
        entry = np.argmax(graph.weights < 0)
        raise UnsupportedModelError(
            f"Q[{graph.owners()[entry]}, {graph.neighbours[entry]}] is positive, "
            "but pivoting needs entries of at most 0 off the diagonal."
        )
    budget = Budget()
    require_semidefinite(graph, diagonal, budget)
    zeros, curvature = np.zeros(size), diagonal - graph.degrees()
    top = finite_top(graph, diagonal, linear, ceiling, zeros, budget)
    problem = indicator_problem(graph, curvature, linear, zeros, zeros, top, np.ones(size, bool))
    # In a dense factor, following the chain's own order keeps every update in the last row.
    layout = sequence if graph.is_dense() else elimination_order(graph, budget)
    if (layout != np.arange(size)).any():
        problem = problem.restricted(layout, zeros)
    cursor = lowest_cursor(problem, empty_factor(problem.graph, diagonal[layout], budget), budget)
    changes = cursor.raise_bits(2 * np.argsort(layout)[sequence] + 1, budget, audit=False)
    return np.append(0.0, np.cumsum(changes))


@dataclass(frozen=True, eq=False)
class Quadratic:
    """A checked problem, with finite bounds, in the variables ``x / scales`` that make it submodular."""

    graph: Graph
    curvature: np.ndarray
    linear: np.ndarray
    scales: np.ndarray  # powers of two, of either sign
    lower: np.ndarray
    upper: np.ndarray
    usable: np.ndarray  # False where the bounds are empty, which forces z = 0
    slack: float  # how much better a point can be within the bounds as they were given

    @classmethod
    def checked(cls, matrix: Any, linear: np.ndarray, lower: ArrayLike, upper: ArrayLike, budget: Budget) -> Quadratic:
        low, high, usable = indicator_bounds(lower, upper, len(linear))
        graph, diagonal = split_matrix(matrix)
        scales = balancing_signs(graph)
        graph, linear = graph._replace(weights=np.abs(graph.weights)), scales * linear
        low, high = np.where(scales > 0, low, -high), np.where(scales > 0, high, -low)
        require_semidefinite(graph, diagonal, budget)
        if (units := balancing_units(graph, diagonal)) is not None:
            graph = graph._replace(weights=graph.weights * units[graph.owners()] * units[graph.neighbours])
            with np.errstate(over="ignore"):  # a bound that overflows counted as infinite already
                low, high = low / units, high / units
            diagonal, linear, scales = diagonal * units * units, linear * units, scales * units
        top, above = snug_top(graph, diagonal, linear, high, np.maximum(low, 0), budget)
        depth, below = snug_top(graph, diagonal, -linear, -low, np.maximum(-high, 0), budget)
        # Accurately, since under stiff edges it is a small difference of large numbers.
        curvature = -residual(graph, diagonal, np.ones(len(linear)), np.zeros(len(linear)))
        return cls(graph, curvature, linear, scales, -depth, top, usable, above + below)

    def terms(self, x: np.ndarray) -> np.ndarray:
        """Three numbers that add up to ``x'Qx / 2 + b'x``."""
        scaled = x / self.scales
        return np.array([self.graph.energy(scaled), self.curvature @ scaled**2 / 2, self.linear @ scaled])

    def minimize(self, c: np.ndarray | float, budget: Budget) -> Solution:
        penalties = np.broadcast_to(c, self.linear.shape)
        has_zero = (self.lower <= 0) & (self.upper >= 0)
        charged = (penalties > 0) | ~has_zero
        problem = self._problem(penalties, charged)
        scaled, gap = solve(problem, budget)
        x = self.scales * scaled + 0.0
        support = (x != 0) | (has_zero & self.usable & (penalties < 0))
        terms = np.append(self.terms(x), penalties[support].sum())
        scale = abs(terms[:3].sum()) + np.abs(penalties[support & charged]).sum() + self._best_single_gain()
        # A point beyond the box can slide back into it until a variable is zero, which saves that one's penalty.
        gap += max(self.slack - max((penalties * has_zero).min(initial=np.inf), 0.0), 0.0)
        noise = energy_noise(problem, scaled, scale)
        status = verdict(gap + noise, TOLERANCE * scale + min(EXCUSED * noise, LOOSEST_TOLERANCE * scale))
        bound = terms.sum() - gap - noise - ROUNDING * (np.abs(penalties[support]).sum() + gap)
        return Solution(x, support, float(terms.sum()), float(bound), status)

    def _best_single_gain(self) -> float:
        # What one variable can gain alone. It gives the problem a scale even when x = 0 is optimal.
        diagonal = self.curvature + self.graph.degrees()
        x = (-self.linear / np.where(diagonal > 0, diagonal, np.inf)).clip(self.lower, self.upper)
        return float((-x * (diagonal * x / 2 + self.linear)).max(initial=0))

    def _problem(self, penalties: np.ndarray, charged: np.ndarray) -> Problem:
        return indicator_problem(self.graph, self.curvature, self.linear, penalties, self.lower, self.upper, charged)


def matrix_and_vector(Q: Any, b: ArrayLike) -> tuple[Any, np.ndarray]:
    if issparse(Q):
        matrix = csr_array(Q, copy=True)
        matrix.sum_duplicates()
        matrix.data = finite_array(matrix.data, "Q.data")
    else:
        matrix = finite_array(Q, "Q")
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"Q must be a square matrix, but has shape {matrix.shape}.")
    return matrix, each(finite_array(b, "b"), (matrix.shape[0],), "b")
