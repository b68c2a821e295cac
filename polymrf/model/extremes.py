"""The range of each term's costs, and the totals of those ranges."""

from typing import NamedTuple

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.sums import carried_add, carried_total
from polymrf.model.kinds import Limits, kinds_of
from polymrf.model.terms import Factors, Pairs, Tables


class Extremes(NamedTuple):
    """One entry a term."""

    least: np.ndarray
    spread: np.ndarray  # the largest finite cost, less the least
    forbids: np.ndarray  # whether any cost is infinite


class Totals(NamedTuple):
    floor: float  # the constant plus every term's least cost
    magnitude: float  # the same sum, of sizes
    spread: float  # no feasible point has a larger excess, but for rounding


def table_limits(tables: Tables) -> Limits:
    limits = _empty_limits(len(tables.start) - 1)
    _scan_runs(*tables, *limits)
    return limits


def term_extremes(
    unary: np.ndarray, label_start: np.ndarray, pairs: Pairs, factors: Factors, tables: Tables
) -> Extremes:
    """Scan each table once, however many terms share it."""
    n, m, by_table = len(label_start) - 1, len(pairs.table), table_limits(tables)
    least, most, forbids = by_term = _empty_limits(n + m + len(factors.table))
    _scan_runs(unary, label_start, *by_term)
    own = Limits(least[n : n + m], most[n : n + m], forbids[n : n + m])
    for kind, which in kinds_of(pairs):
        if isinstance(which, slice):
            kind.fill_limits(pairs, which, by_table, own)
        else:
            kind.fill_limits(pairs, which, by_table, part := _empty_limits(int(which.sum())))
            own.least[which], own.most[which], own.forbids[which] = part
    if len(factors.table):
        for column, values in zip(by_term, by_table, strict=True):
            column[n + m :] = values[factors.table]
    _subtract_least(least, most)
    return Extremes(least, most, forbids)


def own_extremes(unary: np.ndarray, label_start: np.ndarray) -> Extremes:
    least, most, forbids = table_limits(Tables(unary, label_start))
    _subtract_least(least, most)
    return Extremes(least, most, forbids)


def totals_of(extremes: Extremes, constant: float) -> Totals:
    return Totals(*_add_up(extremes.least, extremes.spread, constant))


def _empty_limits(count: int) -> Limits:
    return Limits(np.empty(count), np.empty(count), np.empty(count, bool))


@kernel(allocates=False)
def _scan_runs(
    values: np.ndarray, starts: np.ndarray, least: np.ndarray, most: np.ndarray, forbids: np.ndarray
) -> None:
    for run in range(len(starts) - 1):
        low, high = np.inf, -np.inf
        entries = values[starts[run] : starts[run + 1]]
        for value in entries:
            low = value if value < low else low
            high = value if value > high else high
        forbids[run] = high == np.inf
        if high == np.inf:
            high = low
            for value in entries:
                high = value if high < value < np.inf else high
        least[run], most[run] = low, high


@kernel(allocates=False)
def _subtract_least(least: np.ndarray, most: np.ndarray) -> None:
    for term in range(len(least)):
        most[term] = most[term] - least[term] if least[term] < np.inf else 0.0


@kernel(allocates=False)
def _add_up(least: np.ndarray, spread: np.ndarray, constant: float) -> tuple[float, float, float]:
    floor, lost, magnitude, total_spread = constant, 0.0, abs(constant), 0.0
    for term in range(len(least)):
        floor, lost = carried_add(floor, lost, least[term])
        magnitude += abs(least[term])
        total_spread += spread[term]
    return carried_total(floor, lost), magnitude, total_spread
