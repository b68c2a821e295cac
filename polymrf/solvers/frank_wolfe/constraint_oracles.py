"""Min-oracles of linear and all-different constraints. Prices are flat, laid out as the constraint's places."""

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.assignment import assignment
from polymrf.model.constraints import Constraint, Distinct, Linear
from polymrf.rounding import sum_error
from polymrf.solvers.primal.local_search import cheapest_labels

_MOST_STATES = 2**24  # of the knapsack recursion, times labels
_OCTAVES, _BISECTIONS = 128.0, 52  # of the search for a multiplier


def cheapest(constraint: Constraint, prices: np.ndarray) -> tuple[np.ndarray, float] | None:
    """Return labels and a correction of at most 0, or None if nothing of finite price meets the constraint.

    No labelling that meets it costs less than these labels plus the correction. They meet it and need none, unless
    the weights are too large for a recursion.
    """
    if not len(constraint.variables):
        return (constraint.variables, 0.0) if constraint.holds(constraint.variables) else None
    if np.minimum.reduceat(prices, constraint.start[:-1]).max() == np.inf:
        return None
    if isinstance(constraint, Distinct):
        taken = assignment(constraint.start, constraint.ranks, prices, row_count(constraint))[0]
        return None if taken is None else (taken - constraint.start[:-1], 0.0)
    if constraint.lower > constraint.upper:
        return None
    if constraint.most.max() == 1:
        labels = _by_sorting(constraint, prices)
    elif (constraint.upper + 1) * len(prices) <= _MOST_STATES and constraint.weights.dtype != object:
        labels = np.empty(len(constraint.variables), np.int64)
        limits = constraint.lower, constraint.upper
        labels = labels if _knapsack(constraint.start, constraint.weights, prices, *limits, labels) else None
    else:
        return _by_multiplier(constraint, prices)
    return None if labels is None else (labels, 0.0)


def row_count(constraint: Constraint) -> int:
    return int(constraint.ranks.max(initial=-1)) + 1 if isinstance(constraint, Distinct) else 2


def dense_rows(constraint: Linear) -> dict[int, tuple[np.ndarray, float]]:
    """Return, by number, the rows that can be broken, each as a weight for every place and a limit."""
    label_start = np.zeros(constraint.variables[-1] + 1, np.int64)
    label_start[constraint.variables] = constraint.start[:-1]
    start, places, weights, limits = constraint.rows(label_start)
    rows = [slice(*start[row : row + 2]) for row in range(len(limits))]
    return {
        number: (np.bincount(places[row], weights[row], constraint.start[-1]), float(limit))
        for number, (row, limit) in enumerate(zip(rows, limits, strict=True))
        if row.start < row.stop
    }


def _by_sorting(count: Linear, prices: np.ndarray) -> np.ndarray | None:
    """Count in the variables that lose the least by it."""
    first = count.start[:-1]
    out, within = (np.where(count.weights == side, prices, np.inf) for side in (0, 1))
    extra = np.minimum.reduceat(within, first) - np.minimum.reduceat(out, first)
    counted = extra.argsort(kind="stable")[: np.clip(np.count_nonzero(extra < 0), count.lower, count.upper)]
    labels = cheapest_labels(out, count.start)
    labels[counted] = cheapest_labels(within, count.start)[counted]
    is_valid = prices[first + labels].max() < np.inf and count.weights[first + labels].sum() == len(counted)
    return labels if is_valid else None


@kernel
def _knapsack(
    start: np.ndarray, weights: np.ndarray, prices: np.ndarray, lower: int, upper: int, labels: np.ndarray
) -> bool:
    """Dynamic programming over the sum so far, as for the multiple-choice knapsack. Say whether there are labels."""
    least = np.full((len(labels) + 1, upper + 1), np.inf)
    least[0, 0] = 0.0
    for variable in range(len(labels)):
        for place in range(start[variable], start[variable + 1]):
            for total in range(weights[place], upper + 1):
                value = least[variable, total - weights[place]] + prices[place]
                least[variable + 1, total] = min(least[variable + 1, total], value)
    total = lower
    for other in range(lower, upper + 1):
        total = other if least[-1, other] < least[-1, total] else total
    if least[-1, total] == np.inf:
        return False
    for variable in range(len(labels) - 1, -1, -1):
        for place in range(start[variable], start[variable + 1]):
            before = total - weights[place]
            if before >= 0 and least[variable, before] + prices[place] == least[variable + 1, total]:
                labels[variable], total = place - start[variable], before
                break
    return True


def _by_multiplier(constraint: Linear, prices: np.ndarray) -> tuple[np.ndarray, float] | None:
    """Lagrangian relaxation: for any p >= 0, adding ``p * (weight - limit)`` raises no feasible labelling's price."""
    first = constraint.start[:-1]
    free = cheapest_labels(prices, constraint.start)
    for weights, limit in dense_rows(constraint).values():
        if weights[first + free].sum() <= limit:
            continue
        if np.minimum.reduceat(np.where(prices < np.inf, weights, np.inf), first).sum() > limit:
            return None
        # At twice the prices' range, one unit of weight decides. The bisection is on the logarithm.
        top = 2 * np.ptp(prices[prices < np.inf]) + np.spacing(np.abs(prices[prices < np.inf]).max())
        low, high = -_OCTAVES, 0.0
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            fits = weights[first + cheapest_labels(prices + top * 2**middle * weights, constraint.start)].sum() <= limit
            low, high = (low, middle) if fits else (middle, high)
        multiplier = top * 2**high
        labels = cheapest_labels(prices + multiplier * weights, constraint.start)
        used = weights[first + labels].sum()
        size = np.abs(prices[first + labels]).sum() + multiplier * (used + limit)
        return labels, min(multiplier * (used - limit), 0.0) - sum_error(8, size)
    return free, 0.0
