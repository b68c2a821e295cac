"""What a cost may be."""

import numpy as np
from numpy.typing import ArrayLike

from polymrf.arrays import first_entry, real_array
from polymrf.errors import InputError
from polymrf.kernels import kernel

# Leaves room to add up a hundred million costs without overflow.
LARGEST_COST = 1e300


def cost_array(values: ArrayLike, name: str) -> np.ndarray:
    """Return `values` as float64 costs: finite, or +inf for forbidden."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "biu":  # too short to be out of range
        return real_array(values, name)
    if type(values) is np.ndarray and values.dtype == float and values.flags.carray and _all_usable(values.reshape(-1)):
        return values
    costs = real_array(values, name)
    if costs.size and (costs.min() < -LARGEST_COST or costs.max() > LARGEST_COST):
        unusable = (np.abs(costs) > LARGEST_COST) & (costs != np.inf)
        if unusable.any():
            raise InputError(
                f"{first_entry(name, unusable)} is {costs[unusable][0]}. "
                f"A cost is at most {LARGEST_COST} in size, or +inf to forbid."
            )
    return costs


@kernel(allocates=False)
def _all_usable(costs: np.ndarray) -> bool:
    """Make all the checks in one vectorised pass."""
    usable = True
    for item in range(len(costs)):
        usable &= (abs(costs[item]) <= LARGEST_COST) | (costs[item] == np.inf)
    return usable
