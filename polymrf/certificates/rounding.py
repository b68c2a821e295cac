"""Sums that are exact where the result fits a float, and otherwise rounded down."""

import math

import numpy as np

from polymrf.kernels import kernel


@kernel(allocates=False, inline=True)
def add_down(left: float, right: float) -> float:
    """Return a float that is at most the exact sum. Either side may be +inf."""
    total = left + right
    absorbed = total - left
    # This is the addition's exact error (Knuth's two-sum), and NaN at infinity.
    error = (left - (total - absorbed)) + (right - absorbed)
    return total - abs(total) * 2.0**-52 if error < 0 else total


def sum_down(values: np.ndarray) -> float:
    """Return the largest float that is at most the exact sum.

    >>> sum_down(np.array([1.0, -1e-30])) < 1 == sum_down(np.array([1.0, 1e-30]))
    True
    """
    parts = values[values != 0]
    total = math.fsum(parts.data)
    rounded_up = total < math.inf and math.fsum(np.append(parts, -total).data) < 0
    return math.nextafter(total, -math.inf) if rounded_up else total
