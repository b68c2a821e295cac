"""A bound from any multipliers: shift the diagonal until Cholesky's method shows that the matrix is semidefinite.

If it ends on A in floats, then A + E is semidefinite for some E with ``|E[p, q]| <= g * sqrt(A[p, p] * A[q, q])``.
Here g is about (n + 1) times the unit roundoff (Higham, Accuracy and Stability of Numerical Algorithms, section 10.1).
So on spins the form of A is at least -g * n times its trace.
"""

import math

import numpy as np

from polymrf.budget import Budget
from polymrf.rounding import sum_error
from polymrf.solvers.sdp.algebra import TILE, factorise

_SLICE = 2e8  # multiplications
_GROWTH, _FINEST, _UNDERFLOW = 4.0, 2.0**-30, 2.0**-300


def add_to_diagonal(matrix: np.ndarray, amounts: np.ndarray) -> None:
    matrix.reshape(-1)[:: len(matrix) + 1][: len(amounts)] += amounts


def is_definite(matrix: np.ndarray, n: int, shift: float, budget: Budget) -> bool:
    """Whether a padded symmetric matrix has a Cholesky factor after this shift. False if time runs out."""
    factor, rows = matrix.copy(), TILE * math.ceil(4 * _SLICE / TILE / n**2)
    add_to_diagonal(factor, np.full(n, shift))
    return all(
        (first == 0 or not budget.exhausted()) and factorise(factor, n, first, min(first + rows, n))
        for first in range(0, n, rows)
    )


def least_shift(matrix: np.ndarray, n: int, guess: float, most: float, within: float, budget: Budget) -> float:
    """Return a shift that works, at most `within` above the least if time allows; inf if even the `most` does not."""
    low, high, shift = 0.0, math.inf, min(max(guess, within) or most / _GROWTH**8, most)
    within = max(within, _FINEST * most) if most > 0 else within
    while low < shift < high and (high == math.inf or high - low > within):
        low, high = (low, shift) if is_definite(matrix, n, shift, budget) else (shift, high)
        shift = min(_GROWTH * low, most) if high == math.inf else math.sqrt(low * high) if low else high / _GROWTH
        if budget.exhausted():
            break
    return high


def safety(n: int, additions: float, magnitude: float) -> float:
    """Return a loss in the bound that pays many times over for building a matrix of this order and factorising it.

    The `magnitude` is the sum of the sizes of all that went into it. The same loss again, spread over the diagonal,
    lets a checker's factorisation succeed although it rounds otherwise.
    """
    return sum_error(16 * ((n + 2) ** 2 + additions), magnitude) + _UNDERFLOW
