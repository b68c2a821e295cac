"""Every allowance for floating-point rounding, and the gaps that rounding alone can leave.

One lemma covers the allowances (Higham, Accuracy and Stability of Numerical Algorithms, lemma 3.1). An operation
changes its result by at most u = EPSILON / 2 of its size. So if no summand of a sum goes through more than k
operations, the sum is out by at most ``k u / (1 - k u)`` times the sum of the summands' sizes, which is below
``k * EPSILON`` times that. The spare factor of two pays for computing the allowance, and for subtracting it.
A compensated sum counts as one operation. Sums of integers below 2^53 are exact, and need no allowance.
"""

import math
from typing import Any

from polymrf.kernels import kernel
from polymrf.kernels.sums import EPSILON

EXACT_BELOW = 2.0**53
#: What thousands of roundings can add up to, relative to the sum. No larger gap counts as closed without a search.
ROUNDING_GAP = 1e-12
# Beside huge penalties that much is a real difference, so it must also be this small beside the steps between costs.
_OF_A_STEP = 2.0**-8
_ROUNDINGS_OF_A_BOUND = 256
# A cost less its term's least is rounded once, and so is the compensated sum of those. Two such sums are compared.
_EXCESS_ROUNDINGS = 2
# How far a valid bound can pass a computed excess: both rest on rounded differences, and each has a few more steps.
_OVERSHOOT_ROUNDINGS = 16


@kernel(allocates=False, inline=True)
def sum_error(roundings: Any, magnitude: Any) -> Any:
    """Bound the error of a sum, given the most operations that a summand goes through and the sum of their sizes."""
    return EPSILON * roundings * magnitude


def lowered(total: float, roundings: int, integral: bool = False) -> float:
    """Return at most the true value of a rounded sum of nonnegative numbers, which may be known to be integers.

    >>> lowered(3.0, 2) < 3.0 == lowered(3.0, 2, integral=True)
    True
    """
    if total == math.inf or (integral and total < EXACT_BELOW):
        return total
    return total - sum_error(roundings, total)


def negligible_gap(excess: float, cost_step: float) -> float:
    """Return the gap that is put down to the solvers' rounding, given the typical distance between distinct costs.

    >>> negligible_gap(100.0, 0.01), negligible_gap(1e14, 0.01) < 1e-4
    (1e-10, True)
    """
    return min(ROUNDING_GAP * excess, _OF_A_STEP * cost_step)


def step_to_neglect(gap: float) -> float:
    """Return the least distance between distinct costs beside which `negligible_gap` can be this large."""
    return gap / _OF_A_STEP


def summing_error(n_terms: int, excess: float) -> float:
    """Return the most that a bound on this many terms can be short for rounding: one each, and its own allowances."""
    return sum_error(n_terms + _ROUNDINGS_OF_A_BOUND, excess)


def excess_error(excess: float) -> float:
    """Return the least difference that two labellings' computed excesses can be trusted to show."""
    return sum_error(_EXCESS_ROUNDINGS, excess)


def overshoots(bound: float, excess: float) -> bool:
    """Whether a bound is above a labelling's computed excess by more than rounding explains."""
    return bound > excess + sum_error(_OVERSHOOT_ROUNDINGS, excess)
