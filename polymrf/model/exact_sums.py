"""Floating-point sums that keep their rounding errors, so that the exact result does not depend on the order.

See Shewchuk, Adaptive Precision Floating-Point Arithmetic and Fast Robust Geometric Predicates (1997).
"""

import math
from collections.abc import Iterable

import numpy as np

from polymrf.errors import TooLargeError
from polymrf.kernels import kernel

_LARGEST_SUM = 1e308  # short of the largest float, so that adding the errors back cannot overflow


class ExactSums:
    """An array of sums. `values` is what plain addition gives; ``values[i] + sum(errors[:, i])`` is exact.

    `errors` has no rows until an addition rounds. Each row collects what the one before it rounded off, so it
    is smaller by many powers of two, and the rows stay few however much is added.
    """

    def __init__(self, values: np.ndarray) -> None:
        self.values, self.errors = values, np.zeros((0, len(values)))

    def add(self, start: np.ndarray, runs: np.ndarray, costs: np.ndarray) -> None:
        """Add the next `costs` to ``start[run]:start[run + 1]`` for each run in turn. Costs that run out repeat."""
        done = 0
        while True:
            done, entry, error = _add(self.values, self.errors, start, runs, costs, done)
            if error == 0:
                return
            deeper = np.zeros((len(self.errors) + 1, len(self.values)))
            deeper[:-1], deeper[-1, entry] = self.errors, error
            self.errors = deeper

    def parts(self, entries: np.ndarray) -> np.ndarray:
        """Return floats whose exact sum is that of these entries."""
        return np.append(self.values[entries], _finite(self.errors[:, entries]))

    def rounded_down(self) -> np.ndarray:
        """Return the largest float that is at most each exact sum. If no addition rounded, this is `values` itself."""
        if not len(self.errors):
            return self.values
        sums = self.values.copy()
        _round_down(sums, _finite(self.errors), np.empty(len(self.errors) + 1))
        return sums


def sum_of_minima(sums: ExactSums, start: np.ndarray) -> np.ndarray:
    """Return floats whose exact sum is that of each run's least entry, however close the others are. Uses up `sums`."""
    parts = []
    while True:  # each pass takes the leading 53 bits off what is left of each minimum
        parts.append(least := np.minimum.reduceat(sums.rounded_down(), start[:-1]))
        if not least.any() or least.max() == np.inf:
            return np.concatenate(parts)
        sums.add(start, np.arange(len(least)), -least.repeat(np.diff(start)))


def expansion(values: Iterable[float]) -> tuple[float, ...]:
    """Return the float nearest to the exact sum, then that nearest to what is left, and so on until nothing is.

    >>> expansion([1e-20, 3.0, -2.0]), expansion([1.0, -1.0])
    ((1.0, 1e-20), ())
    """
    left, parts = list(values), []
    while nearest := math.fsum(left):
        if math.isinf(nearest):
            return (nearest,)
        parts.append(nearest)
        left.append(-nearest)
    return tuple(parts)


def _finite(errors: np.ndarray) -> np.ndarray:
    if errors.max(initial=0.0) == np.inf:
        raise TooLargeError(f"Costs on the same variables add up to {_LARGEST_SUM} or more in size. Scale them down.")
    return errors


@kernel(allocates=False, inline=True)
def _two_sum(left: float, right: float, limit: float) -> tuple[float, float]:
    """Return the rounded sum and its exact error (Knuth). An infinite error marks a sum beyond the limit."""
    total = left + right
    if not abs(total) < limit:
        return total, 0.0 if np.isinf(left) or np.isinf(right) else np.inf
    absorbed = total - left
    return total, (left - (total - absorbed)) + (right - absorbed)


@kernel(allocates=False)
def _add(
    values: np.ndarray, errors: np.ndarray, start: np.ndarray, runs: np.ndarray, costs: np.ndarray, done: int
) -> tuple[int, int, float]:
    """Skip `done` additions, and stop at an error that needs another row. Return the count, its entry, and it."""
    count = source = 0
    for run in runs:
        for entry in range(start[run], start[run + 1]):
            count, place, cost = count + 1, np.uint64(entry), costs[np.uint64(source)]
            source = source + 1 if source + 1 < len(costs) else 0
            if count > done:
                values[place], error = _two_sum(values[place], cost, _LARGEST_SUM)
                for row in range(len(errors)):
                    errors[row, place], error = _two_sum(errors[row, place], error, np.inf)
                if error != 0:
                    return count, entry, error
    return count, 0, 0.0


@kernel(allocates=False)
def _round_down(sums: np.ndarray, errors: np.ndarray, parts: np.ndarray) -> None:
    for entry in range(len(sums)):
        # Shewchuk's Grow-Expansion: the parts increase in size, zeros aside, and their bits do not overlap.
        parts[0] = sums[entry]
        for row in range(len(errors)):
            carry = errors[row, entry]
            for part in range(row + 1):
                carry, parts[part] = _two_sum(carry, parts[part], np.inf)
            parts[row + 1] = carry
        # So the first error on the way down outweighs all the parts below it.
        total = error = 0.0
        for part in range(len(errors), -1, -1):
            if error == 0:
                total, error = _two_sum(total, parts[part], np.inf)
        sums[entry] = np.nextafter(total, -np.inf) if error < 0 else total
