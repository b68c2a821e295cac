"""A binary pairwise graph's totals, kept by chunks of variables so that new unary costs redo only their own."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.pairwise import LINEAR
from polymrf.kernels.sums import CHUNK, all_whole, carried_add, carried_total
from polymrf.model.extremes import Extremes, Totals
from polymrf.model.kinds import has_whole_pairs
from polymrf.model.spacing import stored_costs, typical_step
from polymrf.model.terms import Pairs, Tables

# Columns: the least costs' sum, what that rounded off, and their sizes; the spreads' sum, and the least above zero;
# whether any cost is a fraction.
_FLOOR, _LOST, _MAGNITUDE, _SPREAD, _FINEST, _FRACTIONS = range(6)
_STAMPS = itertools.count()


class PairTotals(NamedTuple):
    """What the ledgers of graphs that differ only in their unary costs share."""

    least: np.ndarray  # of each pair; empty if all are Potts costs and no weight is negative
    row: np.ndarray  # one for all of them
    finest: np.ndarray  # by chunk of pairs
    stored: list[np.ndarray]  # as `stored_costs` returns them


class Ledger(NamedTuple):
    pairs: PairTotals
    rows: np.ndarray  # by chunk of variables
    stamps: np.ndarray  # where two ledgers of one process have the same stamp, the chunk's unary costs are the same

    def updated(self, unary: np.ndarray, changed: np.ndarray) -> "Ledger":
        """Return the ledger for unary costs that differ only in the chunks marked as `changed`."""
        ledger = Ledger(self.pairs, self.rows.copy(), self.stamps.copy())
        _add_up_unaries(unary, changed, next(_STAMPS), ledger.rows, ledger.stamps)
        return ledger

    def totals(self, constant: float) -> Totals:
        return Totals(*_grand_totals(self.rows, self.pairs.row, constant))

    @property
    def is_whole(self) -> bool:
        return not (self.pairs.row[_FRACTIONS] or self.rows[:, _FRACTIONS].any())

    def least_step(self, unary: np.ndarray) -> float:
        """Return at most the graph's `cost_step`, by looking at only the least spread in each chunk."""
        step = typical_step(unary, *self.pairs.stored)
        return _largest_below(self.rows, self.pairs.finest, step / 2) or step


def ledger_of(unary: np.ndarray, pairs: Pairs, tables: Tables, extremes: Callable[[], Extremes]) -> Ledger:
    """Add up a graph whose variables all have two labels. Its `extremes` are not needed for attractive Potts costs."""
    n, m = len(unary) // 2, len(pairs.kind)
    least, row, finest = np.zeros(0), np.zeros(6), np.empty(-(-m // CHUNK))
    if not len(tables.values) and _is_potts(pairs):
        _add_up_pairs(least, pairs.weight, row, finest)
        row[_FRACTIONS] = not all_whole(pairs.weight)
    else:
        least = extremes().least[n:]
        _add_up_pairs(least, extremes().spread[n:], row, finest)
        row[_FRACTIONS] = not has_whole_pairs(pairs, tables)
    count, shared = -(-n // CHUNK), PairTotals(least, row, finest, stored_costs(pairs, tables))
    return Ledger(shared, np.empty((count, 6)), np.empty(count, np.int64)).updated(unary, np.ones(count, bool))


@kernel(allocates=False)
def _is_potts(pairs: Pairs) -> bool:
    attractive = True
    for pair in range(len(pairs.kind)):
        attractive &= (pairs.kind[pair] == LINEAR) & (pairs.cap[pair] == 1) & (pairs.weight[pair] >= 0)
    return attractive


@kernel(allocates=False)
def _add_up_pairs(least: np.ndarray, spread: np.ndarray, row: np.ndarray, finest: np.ndarray) -> None:
    floor = lost = magnitude = 0.0
    for cost in least:
        floor, lost = carried_add(floor, lost, cost)
        magnitude += abs(cost)
    row[_FLOOR], row[_LOST], row[_MAGNITUDE] = floor, lost, magnitude
    for chunk in range(len(finest)):
        total, smallest = 0.0, np.inf
        for size in spread[chunk * CHUNK : (chunk + 1) * CHUNK]:
            total += size
            if 0 < size < smallest:
                smallest = size
        row[_SPREAD], finest[chunk] = row[_SPREAD] + total, smallest


@kernel(allocates=False)
def _add_up_unaries(unary: np.ndarray, changed: np.ndarray, stamp: int, rows: np.ndarray, stamps: np.ndarray) -> None:
    for chunk in range(len(rows)):
        if not changed[chunk]:
            continue
        costs = unary[2 * CHUNK * chunk : 2 * CHUNK * (chunk + 1)]
        floor, lost, magnitude, total, smallest = 0.0, 0.0, 0.0, 0.0, np.inf
        for variable in range(len(costs) // 2):
            zero, one = costs[2 * variable], costs[2 * variable + 1]
            least, spread = zero if zero < one else one, abs(one - zero)
            floor, lost = carried_add(floor, lost, least)
            magnitude += abs(least)
            if 0 < spread < np.inf:
                total, smallest = total + spread, spread if spread < smallest else smallest
        row, stamps[chunk] = rows[chunk], stamp
        row[_FLOOR], row[_LOST], row[_MAGNITUDE], row[_SPREAD], row[_FINEST] = floor, lost, magnitude, total, smallest
        row[_FRACTIONS] = not all_whole(costs)


@kernel(allocates=False)
def _grand_totals(rows: np.ndarray, pairs: np.ndarray, constant: float) -> tuple[float, float, float]:
    floor, lost = carried_add(constant, pairs[_LOST], pairs[_FLOOR])
    magnitude, spread = abs(constant) + pairs[_MAGNITUDE], pairs[_SPREAD]
    for chunk in range(len(rows)):
        floor, error = carried_add(floor, rows[chunk, _LOST], rows[chunk, _FLOOR])
        lost, magnitude, spread = lost + error, magnitude + rows[chunk, _MAGNITUDE], spread + rows[chunk, _SPREAD]
    return carried_total(floor, lost), magnitude, spread


@kernel(allocates=False)
def _largest_below(rows: np.ndarray, finest: np.ndarray, limit: float) -> float:
    largest = 0.0
    for chunk in range(len(rows)):
        if largest < rows[chunk, _FINEST] < limit:
            largest = rows[chunk, _FINEST]
    for size in finest:
        if largest < size < limit:
            largest = size
    return largest
