"""Indicator problems for any submodular objective that can be minimised over a box (Han, Gómez and Pang).

Minimising a submodular function over some of its variables leaves it submodular in the rest (Topkis 1978). So the
least value for each choice of indicators is a submodular set function, and `submodular` gives the bound.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from polymrf.arrays import finite_array, first_entry
from polymrf.budget import Budget, TimeLimit
from polymrf.errors import InputError, UnsupportedModelError
from polymrf.gaussian.allowances import TOLERANCE
from polymrf.gaussian.conic import ConicOracle
from polymrf.gaussian.inputs import each, indicator_bounds
from polymrf.gaussian.solution import Solution
from polymrf.gaussian.submodular import minimize_inexact
from polymrf.gaussian.terms import Term

CONIC_TOLERANCE = 1e-6  # what an interior-point solver's values can prove

# Takes lower and upper bounds. Returns a minimiser, its value, and how far that may be above the least.
BoxOracle = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, float, float]]


def minimize_convex(
    terms: Term | Sequence[Term],
    b: ArrayLike,
    c: ArrayLike,
    lower: ArrayLike = -np.inf,
    upper: ArrayLike = np.inf,
    *,
    time_limit: float | None = None,
) -> Solution:
    """Minimise ``sum(terms) + b'x + c'z`` over binary z and ``lower * z <= x <= upper * z``.

    Each value of the set function is one conic solve through cvxpy, so this suits tens of variables.
    The solver's duality gap and residuals are subtracted from the bound, and "optimal" is to 1e-6.

    Parameters
    ----------
    terms : Term or sequence of Term
        `Separable`, `ConvexDifferences`, `ConicQuadratic`, `RotatedCone` or `LogSumExp`.
    b : (n,) array_like
    c, lower, upper, time_limit
        As for `minimize`.

    Returns
    -------
    Solution

    Examples
    --------
    >>> import numpy as np
    >>> import polymrf as pm
    >>> norm = pm.gaussian.ConicQuadratic(np.eye(3))
    >>> result = pm.gaussian.minimize_convex(norm, [-1.5, -1.0, -0.2], 0.3, lower=0, upper=1)
    >>> result.support.tolist(), round(result.objective, 4), result.status
    ([True, True, False], -0.4858, 'optimal')
    """
    linear = _vector(b, "b")
    listed = list(terms) if isinstance(terms, Sequence) else [terms]
    if not all(isinstance(term, Term) for term in listed):
        raise UnsupportedModelError(
            "Submodularity can be confirmed only for Separable, ConvexDifferences, ConicQuadratic, RotatedCone "
            "and LogSumExp terms."
        )
    penalties, bounds = each(finite_array(c, "c"), linear.shape, "c"), indicator_bounds(lower, upper, len(linear))
    scale = max(np.abs(penalties).max(), np.abs(linear).max()) or 1.0
    with TimeLimit(time_limit) as budget:
        oracle = ConicOracle(listed, linear, bounds[0], bounds[1], scale)
        return _minimize_indicators(oracle, penalties, bounds, budget, CONIC_TOLERANCE)


def minimize_capped_linear(
    A: ArrayLike,
    caps: ArrayLike,
    oracle: Callable[[np.ndarray, np.ndarray], ArrayLike],
    b: ArrayLike,
    c: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    *,
    time_limit: float | None = None,
) -> Solution:
    """Minimise ``sum(minimum(A @ x, caps)) + b'x + c'z`` over binary z and ``lower * z <= x <= upper * z``.

    The objective is concave, so no convex solver can minimise it over a box: the caller does that.

    Parameters
    ----------
    A : (k, n) array_like
        Nonnegative, which makes the objective submodular.
    caps : float or (k,) array_like
    oracle : callable
        ``oracle(low, high)`` returns an x that minimises the objective without ``c'z`` over
        ``low <= x <= high``. The bound rests on its being exact.
    b, c, lower, upper, time_limit
        As for `minimize`.

    Returns
    -------
    Solution

    Examples
    --------
    >>> import numpy as np
    >>> import polymrf as pm
    >>> from itertools import product
    >>> A, b = np.array([[1.0, 1.0]]), np.array([-0.8, -0.8])
    >>> def best_corner(low, high):
    ...     return min(product(*zip(low, high)), key=lambda x: min(A[0] @ x, 1.0) + b @ x)
    >>> pm.gaussian.minimize_capped_linear(A, 1.0, best_corner, b, 0.1, 0, 1).x.tolist()
    [1.0, 1.0]
    """
    matrix = finite_array(A, "A")
    if matrix.ndim != 2:
        raise InputError(f"A must be a matrix, but has shape {matrix.shape}.")
    if (matrix < 0).any():
        raise UnsupportedModelError(
            f"Capped linear terms are submodular for A >= 0, but {first_entry('A', matrix < 0)} is negative."
        )
    rows, size = matrix.shape
    limits = each(finite_array(caps, "caps"), (rows,), "caps")
    linear, penalties = each(finite_array(b, "b"), (size,), "b"), each(finite_array(c, "c"), (size,), "c")

    def checked(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, float, float]:
        x = finite_array(oracle(low.copy(), high.copy()), "The oracle's x")
        if x.shape != (size,) or not np.allclose(x, x.clip(low, high), rtol=0, atol=1e-9 * np.abs(x).max(initial=0)):
            raise InputError(f"The oracle returned {x}, which is not a point between {low} and {high}.")
        x = x.clip(low, high)
        return x, float(np.minimum(matrix @ x, limits).sum() + linear @ x), 0.0

    with TimeLimit(time_limit) as budget:
        return _minimize_indicators(checked, penalties, indicator_bounds(lower, upper, size), budget, TOLERANCE)


def _minimize_indicators(
    oracle: BoxOracle, penalties: np.ndarray, bounds: tuple[np.ndarray, ...], budget: Budget, tolerance: float
) -> Solution:
    # A variable has one bit that holds it at or above zero, and one that lets it rise above zero.
    lower, upper, usable = bounds
    has_zero = (lower <= 0) & (upper >= 0)
    charged = (penalties > 0) | ~has_zero
    collected = ~charged & usable & (penalties < 0)
    falling, rising = np.flatnonzero(charged & (lower < 0)), np.flatnonzero(charged & (upper > 0))

    @cache
    def evaluate(key: bytes) -> tuple[float, float, np.ndarray, float]:
        # The set function's value and error, then the oracle's point and value.
        members = np.frombuffer(key, bool)
        below, above = falling[~members[: len(falling)]], rising[members[len(falling) :]]
        low, high = np.where(charged, 0, lower), np.where(charged, 0, upper)
        low[above], high[below] = np.maximum(lower[above], 0), np.minimum(upper[below], 0)
        low[below], high[above] = lower[below], upper[above]
        x, value, error = oracle(low, high)
        return value + sum(penalties[paid].sum() for paid in (below, above, collected)), error, x, value

    size = len(falling) + len(rising)
    best = minimize_inexact(lambda members: evaluate(members.tobytes())[:2], size, budget, tolerance)
    x, value = evaluate(best.members.tobytes())[2:]
    support = (x != 0) | collected
    objective = float(value + penalties[support].sum())
    return Solution(x + 0.0, support, objective, min(best.bound, objective), best.status)


def _vector(values: Any, name: str) -> np.ndarray:
    vector = finite_array(values, name)
    if vector.ndim != 1 or not vector.size:
        raise InputError(f"{name} must have one entry for each variable, but has shape {vector.shape}.")
    return vector
