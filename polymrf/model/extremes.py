"""The range of each term's costs, and the totals of those ranges."""

from typing import NamedTuple

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.sums import carried_add, carried_total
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


def term_extremes(
    unary: np.ndarray, label_start: np.ndarray, pairs: Pairs, factors: Factors, tables: Tables
) -> Extremes:
    """Scan each table once, however many terms share it."""
    n_terms = len(label_start) - 1 + len(pairs.table) + len(factors.table)
    by_term, by_table = (
        Extremes(np.empty(count), np.empty(count), np.empty(count, bool)) for count in (n_terms, len(tables.start) - 1)
    )
    _scan_runs(unary, label_start, *by_term)
    _scan_runs(*tables, *by_table)
    _fill_terms(pairs.table, pairs.weight, pairs.cap, factors.table, *by_table, *by_term)
    return by_term


def totals_of(extremes: Extremes, constant: float) -> Totals:
    return Totals(*_add_up(extremes.least, extremes.spread, constant))


@kernel(allocates=False)
def _scan_runs(
    values: np.ndarray, starts: np.ndarray, least: np.ndarray, spread: np.ndarray, forbids: np.ndarray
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
        least[run], spread[run] = low, high - low if low < np.inf else 0.0


@kernel(allocates=False)
def _fill_terms(
    pair_table: np.ndarray,
    weight: np.ndarray,
    cap: np.ndarray,
    factor_table: np.ndarray,
    table_least: np.ndarray,
    table_spread: np.ndarray,
    table_forbids: np.ndarray,
    least: np.ndarray,
    spread: np.ndarray,
    forbids: np.ndarray,
) -> None:
    """Fill the last entries, those of the pairs and the factors."""
    m = len(pair_table)
    first = len(least) - m - len(factor_table)
    for item in range(m + len(factor_table)):
        term, table = first + item, pair_table[item] if item < m else factor_table[item - m]
        if table < 0:
            farthest = weight[item] * cap[item]
            least[term], spread[term], forbids[term] = min(farthest, 0.0), abs(farthest), False
        else:
            least[term], spread[term], forbids[term] = table_least[table], table_spread[table], table_forbids[table]


@kernel(allocates=False)
def _add_up(least: np.ndarray, spread: np.ndarray, constant: float) -> tuple[float, float, float]:
    floor, lost, magnitude, total_spread = constant, 0.0, abs(constant), 0.0
    for term in range(len(least)):
        floor, lost = carried_add(floor, lost, least[term])
        magnitude += abs(least[term])
        total_spread += spread[term]
    return carried_total(floor, lost), magnitude, total_spread
