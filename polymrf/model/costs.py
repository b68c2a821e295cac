"""Cost values, and the pairwise costs that are stored as parameters instead of tables."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from polymrf.arrays import first_entry, real_array
from polymrf.errors import InputError
from polymrf.kernels.pairwise import LINEAR, QUADRATIC

# Leaves room to add up a hundred million costs without overflow.
LARGEST_COST = 1e300


def cost_array(values: ArrayLike, name: str) -> np.ndarray:
    """Return `values` as float64 costs: finite, or +inf for forbidden."""
    costs = real_array(values, name)
    if costs.size and (costs.min() < -LARGEST_COST or costs.max() > LARGEST_COST):
        unusable = (np.abs(costs) > LARGEST_COST) & (costs != np.inf)
        if unusable.any():
            raise InputError(
                f"{first_entry(name, unusable)} is {costs[unusable][0]}. "
                f"A cost is at most {LARGEST_COST} in size, or +inf to forbid."
            )
    return costs


@dataclass(frozen=True, eq=False)
class Potts:
    """The cost ``weight * (a != b)``; `weight` is a number or one per edge, of either sign."""

    weight: ArrayLike = 1.0
    cap: ClassVar[float] = 1.0
    kind: ClassVar[int] = LINEAR


@dataclass(frozen=True, eq=False)
class TruncatedLinear:
    """The cost ``weight * min(abs(a - b), cap)``; `weight` and `cap` are numbers or one per edge."""

    weight: ArrayLike = 1.0
    cap: ArrayLike = np.inf
    kind: ClassVar[int] = LINEAR


@dataclass(frozen=True, eq=False)
class TruncatedQuadratic:
    """The cost ``weight * min((a - b)**2, cap)``; `weight` and `cap` are numbers or one per edge."""

    weight: ArrayLike = 1.0
    cap: ArrayLike = np.inf
    kind: ClassVar[int] = QUADRATIC


StructuredCost = Potts | TruncatedLinear | TruncatedQuadratic
