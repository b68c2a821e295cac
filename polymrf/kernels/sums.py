"""Reductions over cost arrays that numpy does slowly or inexactly."""

import numpy as np

from polymrf.kernels import kernel

EPSILON = float(np.finfo(np.float64).eps)


@kernel(allocates=False)
def accurate_sum(values: np.ndarray) -> float:
    """Sum to within about one rounding of the exact result, by carrying each addition's error."""
    total = lost = 0.0
    for value in values:
        grown = total + value
        absorbed = grown - total
        lost += (total - (grown - absorbed)) + (value - absorbed)
        total = grown
    return total + lost if abs(total) < np.inf else total


@kernel(allocates=False)
def all_whole(values: np.ndarray) -> bool:
    for value in values:  # noqa: SIM110 (numba has no generator expressions)
        if value != np.floor(value):
            return False
    return True


def run_extremes(values: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the least value, the largest finite value and the largest value of each run.

    >>> [float(column[0]) for column in run_extremes(np.array([2.0, np.inf, 3.0]), np.array([0, 3]))]
    [2.0, 3.0, inf]
    """
    least, largest_finite, largest = (np.empty(len(starts) - 1) for _ in range(3))
    _run_extremes(values, starts, least, largest_finite, largest)
    return least, largest_finite, largest


@kernel(allocates=False)
def _run_extremes(
    values: np.ndarray, starts: np.ndarray, least: np.ndarray, largest_finite: np.ndarray, largest: np.ndarray
) -> None:
    for run in range(least.size):
        low, high = np.inf, -np.inf
        entries = values[starts[run] : starts[run + 1]]
        for value in entries:
            low = value if value < low else low
            high = value if value > high else high
        least[run], largest[run] = low, high
        if high == np.inf:
            high = low
            for value in entries:
                high = value if high < value < np.inf else high
        largest_finite[run] = high
