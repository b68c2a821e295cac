"""How far apart a graph's costs lie."""

import math
from functools import lru_cache

import numpy as np

from polymrf.kernels import kernel
from polymrf.model.extremes import Extremes
from polymrf.model.kinds import kinds_of, multiplied_tables
from polymrf.model.terms import Factors, Pairs, Tables
from polymrf.rounding import EXACT_BELOW, sum_error

_SAMPLED = 128  # costs of each array
_SAMPLED_PAIRS = 8
_MERGING_ROUNDINGS = 8  # costs that differ by no more than these may have been meant to be equal
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples fall evenly, and in step with no table's size


def common_divisor(
    unary: np.ndarray, label_start: np.ndarray, pairs: Pairs, factors: Factors, tables: Tables, extremes: Extremes
) -> int:
    """Return a common divisor of the differences within terms, whose costs must be integers."""
    divisor = _common_step(unary, label_start, 0)
    if divisor == 1:
        return 1
    table_step, own = (
        np.empty(len(tables.start) - 1),
        slice(len(label_start) - 1, len(label_start) - 1 + len(pairs.kind)),
    )
    _table_steps(*tables, table_step)
    parts = [np.zeros(1), table_step[factors.table]]
    for kind, which in kinds_of(pairs):
        if kind.weighted and (np.abs(extremes.least[own][which]) + extremes.spread[own][which]).max() >= EXACT_BELOW:
            return 1  # the products may have been rounded
        parts += kind.steps(pairs, which, table_step)
    steps = np.concatenate(parts)
    return _common_step(steps, np.array([0, len(steps)]), divisor) or 1


def stored_costs(pairs: Pairs, tables: Tables) -> list[np.ndarray]:
    """Return the weights and entries that are costs themselves, and a sample of those that are products of both."""
    if not len(tables.values) or not (multiplied := multiplied_tables(pairs, tables)).any():
        return [pairs.weight, tables.values]
    is_product = (pairs.table >= 0) & multiplied[pairs.table]
    some = np.flatnonzero(is_product)[(np.arange(_SAMPLED_PAIRS) * _GOLDEN % 1 * is_product.sum()).astype(int)]
    products = [pairs.weight[pair] * tables.gathered(pairs.table[[pair]]) for pair in np.unique(some)]
    return [pairs.weight[~is_product], tables.gathered(np.flatnonzero(~multiplied)), np.concatenate(products)]


def sampled(costs: np.ndarray) -> np.ndarray:
    """Return those of these costs that `typical_step` looks at."""
    return costs if len(costs) <= _SAMPLED else costs[_sample_of(len(costs))]


@lru_cache(maxsize=8)
def _sample_of(size: int) -> np.ndarray:
    return (np.arange(_SAMPLED) * _GOLDEN % 1 * size).astype(int)


def typical_step(*arrays: np.ndarray) -> float:
    """Return the median distance between neighbouring values in a sample of these costs; inf if all are equal.

    >>> typical_step(np.array([0, 1e12 + 1, 1e12 + 2, np.inf]), np.array([0, 1e12 + 3]))
    1.0
    """
    sample = np.concatenate([sampled(costs) for costs in arrays])
    sample = np.sort(sample[sample < np.inf])
    steps = np.diff(sample)
    steps = np.sort(steps[steps > sum_error(_MERGING_ROUNDINGS, np.abs(sample[1:]))])
    return float(steps[(len(steps) - 1) // 2]) if len(steps) else math.inf


@kernel(allocates=False)
def _table_steps(values: np.ndarray, start: np.ndarray, out: np.ndarray) -> None:
    for table in range(len(out)):
        out[table] = _common_step(values, start[table : table + 2], np.int64(0))


@kernel(allocates=False)
def _common_step(values: np.ndarray, start: np.ndarray, divisor: int) -> int:
    """Return the greatest common divisor of `divisor` and the differences between finite values within each run."""
    for run in range(len(start) - 1):
        first = np.inf
        for value in values[start[run] : start[run + 1]]:
            first = value if first == np.inf else first
            if value < np.inf:
                step = abs(value - first)
                divisor = math.gcd(divisor, int(step)) if step < EXACT_BELOW else 1
                if divisor == 1:
                    return 1
    return divisor
