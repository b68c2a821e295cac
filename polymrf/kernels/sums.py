"""Reductions over cost arrays that numpy does slowly or inexactly."""

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.hints import add_in_any_order

EPSILON = float(np.finfo(np.float64).eps)
#: Sums that must follow small changes are kept in parts, one for each chunk of this many consecutive variables.
CHUNK_BITS = 7
CHUNK = 1 << CHUNK_BITS


@kernel(allocates=False, inline=True)
def carried_add(total: float, lost: float, value: float) -> tuple[float, float]:
    """Add `value` to `total`, and that addition's rounding error to `lost`."""
    grown = total + value
    absorbed = grown - total
    return grown, lost + ((total - (grown - absorbed)) + (value - absorbed))


@kernel(allocates=False, inline=True)
def carried_total(total: float, lost: float) -> float:
    return total + lost if abs(total) < np.inf else total


@kernel(allocates=False, inline=True)
def split_add(total: float, lost: float, value: float, magnitude: float) -> tuple[float, float]:
    """As `carried_add`, but fit for vectors, given the finite sum of all the values' sizes.

    The leading parts are multiples of one power of two, and so their sum is exact in any order (Rump, Ogita and
    Oishi 2008).
    """
    leading = (value + 4 * magnitude) - 4 * magnitude
    return add_in_any_order(total, leading), add_in_any_order(lost, value - leading)


@kernel(allocates=False)
def accurate_sum(values: np.ndarray) -> float:
    """Sum to within about one rounding of the exact result."""
    total = lost = 0.0
    for value in values:
        total, lost = carried_add(total, lost, value)
    return carried_total(total, lost)


@kernel(allocates=False)
def all_whole(values: np.ndarray) -> bool:
    for start in range(0, len(values), CHUNK):  # an exit only between chunks lets the inner loop be vectorised
        whole, part = True, values[start : start + CHUNK]
        for item in range(len(part)):
            whole &= part[item] == np.floor(part[item])
        if not whole:
            return False
    return True
