"""A binary pairwise graph's totals, kept by chunks of variables so that new unary costs redo only their own."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.arcs import as_int
from polymrf.kernels.hints import add_in_any_order, unchecked
from polymrf.kernels.pairwise import LINEAR
from polymrf.kernels.sums import CHUNK, all_whole, carried_add, carried_total, split_add
from polymrf.model.extremes import Extremes, Totals
from polymrf.model.kinds import has_whole_pairs
from polymrf.model.spacing import sampled, stored_costs, typical_step
from polymrf.model.terms import Pairs, Tables

# Columns: the least costs' sum, what that rounded off, and their sizes; the spreads' sum, and the least above zero;
# whether any cost is a fraction.
_FLOOR, _LOST, _MAGNITUDE, _SPREAD, _FINEST, _FRACTIONS = range(6)
_STAMPS = itertools.count()
_INFINITE_BITS = 0x7FF << 52


class PairTotals(NamedTuple):
    """What the ledgers of graphs that differ only in their unary costs share."""

    least: np.ndarray  # of each pair; empty if all are Potts costs and no weight is negative
    row: np.ndarray  # one for all of them
    finest: np.ndarray  # by chunk of pairs
    stored: list[np.ndarray]  # as `stored_costs` returns them
    steps: dict[bytes, float]  # the latest `typical_step`, by the sample of unary costs, which seldom changes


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
        sample, known = sampled(unary).tobytes(), self.pairs.steps
        if (step := known.get(sample)) is None:
            known.clear()
            step = known[sample] = typical_step(unary, *self.pairs.stored)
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
    count, shared = -(-n // CHUNK), PairTotals(least, row, finest, stored_costs(pairs, tables), {})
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
        part, total, smallest = spread[chunk * CHUNK : (chunk + 1) * CHUNK], 0.0, _INFINITE_BITS
        for pair in range(len(part)):
            total, smallest = add_in_any_order(total, part[pair]), _finer(smallest, part[pair])
        row[_SPREAD], finest[chunk] = row[_SPREAD] + total, np.int64(smallest).view(np.float64)


@kernel(allocates=False, inline=True)
def _finer(bits: int, spread: float) -> int:
    """Keep the least positive spread as its bits, which have the same order and whose minimum is vectorised."""
    return min(bits, as_int(np.float64(spread).view(np.int64)) if spread > 0 else _INFINITE_BITS)


@kernel(allocates=False)
def _add_up_unaries(unary: np.ndarray, changed: np.ndarray, stamp: int, rows: np.ndarray, stamps: np.ndarray) -> None:
    for chunk in range(len(rows)):
        if not changed[chunk]:
            continue
        costs, count = unchecked(unary, 2 * CHUNK * chunk), min(CHUNK, len(unary) // 2 - CHUNK * chunk)
        floor, lost, magnitude, total, smallest, whole = 0.0, 0.0, 0.0, 0.0, _INFINITE_BITS, True
        for variable in range(count):
            zero, one = costs[2 * variable], costs[2 * variable + 1]
            spread = abs(one - zero) if abs(one - zero) < np.inf else 0.0
            magnitude = add_in_any_order(magnitude, abs(zero if zero < one else one))
            total, smallest = add_in_any_order(total, spread), _finer(smallest, spread)
        for variable in range(count):
            zero, one = costs[2 * variable], costs[2 * variable + 1]
            floor, lost = split_add(floor, lost, zero if zero < one else one, magnitude)
            whole &= (zero == np.floor(zero)) & (one == np.floor(one))
        row, stamps[chunk] = rows[chunk], stamp
        row[_FLOOR], row[_LOST], row[_MAGNITUDE] = floor if magnitude < np.inf else magnitude, lost, magnitude
        row[_SPREAD], row[_FINEST], row[_FRACTIONS] = total, np.int64(smallest).view(np.float64), not whole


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
