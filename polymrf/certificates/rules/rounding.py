"""Sums that are exact where the result fits a float, and otherwise rounded down."""

import math

import numpy as np

from polymrf.kernels import kernel

EXACT_BELOW = 2**53  # every integer up to here is a float
_LARGEST = float(np.finfo(float).max)


@kernel(allocates=False, inline=True)
def add_down(left: float, right: float) -> float:
    """Return a float that is at most the exact sum. It is +inf only if a side is, and never NaN."""
    total = min(left + right, _LARGEST)
    absorbed = total - left
    # This is the addition's exact error (Knuth's two-sum). It is NaN at infinity, and can be next to the largest float.
    error = (left - (total - absorbed)) + (right - absorbed)
    total = total if error >= 0 else total - abs(total) * 2.0**-52
    return np.inf if (left == np.inf) | (right == np.inf) else total


def sum_down(*parts: np.ndarray | float) -> float:
    """Return the largest float that is at most the exact sum of all these numbers.

    >>> sum_down(1.0, -1e-30) < 1 == sum_down(np.array([1.0, 1e-30]))
    True
    """
    values = np.concatenate(parts, axis=None, dtype=float)
    values = values[values != 0]
    if not np.isfinite(values).all():
        return -math.inf if -math.inf in values else math.inf
    try:
        total = math.fsum(values.data)
        return math.nextafter(total, -math.inf) if math.fsum(np.append(values, -total).data) < 0 else total
    except OverflowError:
        return -math.inf


def add_down_at(costs: np.ndarray, places: np.ndarray, amounts: np.ndarray | float) -> None:
    """Add an amount to each place, in order. A place may come up more than once."""
    _add_at(costs, places.flatten(), np.full(places.size, np.ravel(amounts)))


@kernel(allocates=False)
def _add_at(costs: np.ndarray, places: np.ndarray, amounts: np.ndarray) -> None:
    for number, place in enumerate(places):
        costs[place] = add_down(costs[place], amounts[number])
