"""Constraints in branch and bound, as rows: the weights of the labels that are taken add up to at most a limit.

A row with a *price* of p is the term ``p * (limit - used)``, which is never negative where the row holds. Raising p
while adding ``p * weight`` to each label's own cost and taking ``p * limit`` from the bound changes no labelling's
total. So a change of price is one more move of soft arc consistency. The best price at a node solves the linear program
of a multiple-choice knapsack (Montalbano, de Givry and Katsirelos 2022), and at a leaf it is 0 or the row is full.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polymrf.arrays import starts_of
from polymrf.kernels import kernel
from polymrf.model.constraint_sets import row_set
from polymrf.model.constraints import Constraint
from polymrf.model.cost_tables import CostTables
from polymrf.solvers.core.run import Run
from polymrf.solvers.core.units import integer_tables
from polymrf.solvers.exact.edac import (
    BLAME,
    BOUND,
    CUTOFF,
    DEAD,
    LEAST_GAIN,
    OWN,
    SIZE,
    WORK,
    Network,
    propagate,
    settle,
    store,
)

# A row has a *group* of entries for each of its variables. Prices apply to weights that have lost `_SHIFT` bits.
_GROUPS, _LIMIT, _SHIFT, _HIGHEST_PRICE = range(4)
_VARIABLE, _ENTRIES = range(2)
_CELL, _WEIGHT = range(2)
# An *option* is a live entry, or the cheapest live label of its variable that has none.
_COST, _PRICED_WEIGHT, _IS_LAST = range(3)
_PRICED_BITS, _MOST_CHARGED = 20, 2**57
_MOST_STEPS, _MOST_ROUNDS = 12, 4  # towards one best price, and of new prices at one node


class SideRows(NamedTuple):
    """`rows` and `groups` each end with one that only says where the last stops."""

    rows: np.ndarray
    groups: np.ndarray
    entries: np.ndarray
    lightest: np.ndarray  # scratch by group, so each thread needs its own
    options: np.ndarray


class Priced(NamedTuple):
    """Tables whose own costs include the rows' prices, and so total too much by up to `refund`, as does their `top`."""

    tables: CostTables
    prices: np.ndarray
    refund: int
    charges: np.ndarray  # what the prices add to each label's own cost

    @classmethod
    def free(cls, tables: CostTables) -> "Priced":
        return cls(tables, np.zeros(0, np.int64), 0, np.zeros(0, np.int64))

    @property
    def refunded(self) -> CostTables:
        return self.tables._replace(top=self.tables.top - self.refund, constant=self.tables.constant - self.refund)


def side_rows(constraints: Sequence[Constraint], label_start: np.ndarray) -> SideRows:
    rows = row_set(constraints, label_start)
    labels, weights, limits, row, sizes = rows.labels, rows.weights, rows.limits, rows.row, np.diff(rows.start)
    order = np.lexsort((labels, row))
    labels, weights = labels[order], weights[order]
    variable = np.searchsorted(label_start, labels, "right") - 1
    first = np.flatnonzero(np.diff(row, prepend=-1) | np.diff(variable, prepend=-1))
    largest, total = np.zeros((2, len(sizes) + 1), np.int64)
    np.maximum.at(largest, row, weights)
    np.add.at(total, row[first], np.maximum.reduceat(weights, first))
    shift = np.maximum(np.frexp(largest)[1] - _PRICED_BITS, 0)
    group_start, limits = starts_of(np.bincount(row[first], minlength=len(sizes))), np.append(limits, 0)
    highest = (limits >= 0) * (_MOST_CHARGED // np.maximum(np.maximum(total, limits) >> shift, 1))
    return SideRows(
        np.column_stack([group_start, limits, shift, highest]),
        np.column_stack([np.append(variable[first], 0), np.append(first, len(labels))]),
        np.column_stack([1 + labels, weights]),
        np.empty(len(first), np.int64),
        np.empty((2 * sizes.max(initial=0), 3), np.int64),
    )


def priced(run: Run, multipliers: np.ndarray, largest_sum: float = 0.0) -> Priced:
    """Round the run's costs, and charge them with a multiplier for each row of its constraints' `row_set`."""
    side, tables = side_rows(run.best.constraints, run.graph.label_start), integer_tables(run, largest_sum)
    (groups, limits, shift, highest), (cells, weights) = side.rows.T, side.entries.T
    row = np.repeat(np.arange(len(groups) - 1), np.diff(side.groups[groups, _ENTRIES]))
    weights, limits = weights >> shift[row], (limits >> shift)[:-1]
    prices = np.clip(np.ldexp(multipliers, shift[:-1]) / tables.unit, 0, highest[:-1])
    charged = max(prices @ limits, np.bincount(cells, prices[row] * weights).max(initial=0.0), _MOST_CHARGED)
    prices = np.minimum((prices * (_MOST_CHARGED / charged)).astype(np.int64), highest[:-1])
    refund = int(prices @ limits)
    tables.cost[tables.cost == tables.top] += refund
    np.add.at(charges := np.zeros(len(run.graph.unary), np.int64), cells - 1, prices[row] * weights)
    tables.cost[: len(charges)] += charges
    return Priced(tables._replace(top=tables.top + refund), prices, refund, charges)


@kernel(allocates=False, inline=True)
def propagate_with_rows(net: Network, side: SideRows, work_limit: int) -> bool:
    """`propagate`, in turn with the rows. Without any, this spares a call with many arguments at each node."""
    return propagate(net, work_limit) if len(side.rows) == 1 else _take_turns(net, side, work_limit)


@kernel(allocates=False)
def _take_turns(net: Network, side: SideRows, work_limit: int) -> bool:
    """The rows' prices are the network's last cells."""
    rounds, n_rows = 0, len(side.rows) - 1
    while propagate(net, work_limit):
        changed, may_reprice = False, rounds < _MOST_ROUNDS and net.registers[WORK] <= work_limit
        for row in range(n_rows):
            if net.cells[BOUND] < net.registers[CUTOFF]:
                changed |= _revise(net, side, row, len(net.cells) - n_rows + row, may_reprice)
                if net.cells[BOUND] >= net.registers[CUTOFF]:
                    _blame(net, side, row)
        if not changed:
            return True
        rounds += 1
    return False


@kernel(allocates=False, inline=True)
def _blame(net: Network, side: SideRows, row: int) -> None:
    for group in range(side.rows[row, _GROUPS], side.rows[row + 1, _GROUPS]):
        net.variables[side.groups[group, _VARIABLE], BLAME] += 1


@kernel(allocates=False)
def _revise(net: Network, side: SideRows, row: int, price_cell: int, may_reprice: bool) -> bool:
    """Remove the labels that do not fit, or else move to the best price. Say whether anything changed."""
    cells, groups, entries, options = net.cells, side.groups, side.entries, side.options
    first, end, shift = side.rows[row, _GROUPS], side.rows[row + 1, _GROUPS], side.rows[row, _SHIFT]
    spare, room, widest, count = side.rows[row, _LIMIT], side.rows[row, _LIMIT] >> shift, 0, 0
    for group in range(first, end):
        before, lightest, heaviest, cheapest = count, DEAD, 0, DEAD
        for entry in range(groups[group, _ENTRIES], groups[group + 1, _ENTRIES]):
            cost, weight = cells[entries[entry, _CELL]], entries[entry, _WEIGHT]
            if cost < DEAD:
                options[count, _COST], options[count, _PRICED_WEIGHT] = cost, weight >> shift
                options[count, _IS_LAST], count = 0, count + 1
                lightest, heaviest, cheapest = min(lightest, weight), max(heaviest, weight), min(cheapest, cost)
        if count - before < cells[net.variables[groups[group, _VARIABLE], SIZE]]:
            options[count, _COST] = _cheapest_outside(net, side, group) if cheapest == 0 else 0
            options[count, _PRICED_WEIGHT], lightest, count = 0, 0, count + 1
        options[count - 1, _IS_LAST], side.lightest[group] = 1, lightest
        spare, widest = spare - lightest, max(widest, heaviest - lightest)
        if count == before + 1:
            room, count = room - (lightest >> shift), before
    net.registers[WORK] += groups[end, _ENTRIES] - groups[first, _ENTRIES]
    if spare < 0:
        store(net, BOUND, DEAD)
        return True
    change = 0
    if widest <= spare:
        if count and not may_reprice:
            return False
        price, slight = cells[price_cell], (net.registers[CUTOFF] - cells[BOUND]) // LEAST_GAIN if count else 0
        change, gain = _best_change(options[:count], room, -price, side.rows[row, _HIGHEST_PRICE] - price)
        if gain <= slight:
            return False
        store(net, price_cell, price + change)
    # In this order the row's term never goes negative, so the bound holds all along.
    refund = change * (side.rows[row, _LIMIT] >> shift)
    store(net, BOUND, cells[BOUND] - max(refund, 0))
    for group in range(first, end):
        touched = False
        for entry in range(groups[group, _ENTRIES], groups[group + 1, _ENTRIES]):
            cell, weight = entries[entry, _CELL], entries[entry, _WEIGHT]
            fits = weight - side.lightest[group] <= spare
            if cells[cell] < DEAD and (change or not fits):
                store(net, cell, cells[cell] + change * (weight >> shift) if fits else DEAD)
                touched = True
        if touched:
            settle(net, groups[group, _VARIABLE], True)
            if cells[BOUND] >= net.registers[CUTOFF]:
                return True
    store(net, BOUND, cells[BOUND] - min(refund, 0))
    return True


@kernel(allocates=False, inline=True)
def _cheapest_outside(net: Network, side: SideRows, group: int) -> int:
    """Return the least own cost of the variable's labels that have no entry in the group."""
    variable, least = side.groups[group, _VARIABLE], DEAD
    own, first, end = net.variables[variable, OWN], side.groups[group, _ENTRIES], side.groups[group + 1, _ENTRIES]
    for entry in range(first, end):
        net.cells[side.entries[entry, _CELL]] += DEAD
    for place in range(net.cells[net.variables[variable, SIZE]]):
        least = min(least, net.cells[own + net.notes[own + place]])
    for entry in range(first, end):
        net.cells[side.entries[entry, _CELL]] -= DEAD
    return least


@kernel(allocates=False, inline=True)
def _best_change(options: np.ndarray, room: int, low: int, high: int) -> tuple[int, int]:
    """Return a change of price between these limits, and what it gains, which is concave: follow its tangents."""
    _, left, right = _gain(options, room, 0)
    if (right <= 0 <= left) or (low if left < 0 else high) == 0:
        return 0, 0
    near, near_gain, near_slope = 0, 0, left if left < 0 else right
    far, far_gain, far_slope, best, best_gain = low if left < 0 else high, 0, 0, 0, 0
    change = far
    for _ in range(_MOST_STEPS):
        gain, left, right = _gain(options, room, change)
        if (inward := left if change > 0 else right) * np.sign(change) > 0:
            near, near_gain, near_slope = change, gain, right if change > 0 else left
        else:
            far, far_gain, far_slope = change, gain, inward
        if gain > best_gain or (gain == best_gain and abs(change) < abs(best)):
            best, best_gain = change, gain
        if near == far or near_slope * np.sign(change) <= 0:
            break
        change = near + (far_gain - near_gain - far_slope * (far - near)) // (near_slope - far_slope)
        if not min(near, far) < change < max(near, far):
            break
    return best, best_gain


@kernel(allocates=False)
def _gain(options: np.ndarray, room: int, change: int) -> tuple[int, int, int]:
    """Return what this change of price adds to the bound, and the slopes of that to the left and to the right."""
    gain, left, right, least, heaviest, lightest = -change * room, -room, -room, 4 * DEAD, 0, 0
    for option in range(len(options)):
        weight = options[option, _PRICED_WEIGHT]
        cost = options[option, _COST] + change * weight
        if cost < least:
            least, heaviest, lightest = cost, weight, weight
        elif cost == least:
            heaviest, lightest = max(heaviest, weight), min(lightest, weight)
        if options[option, _IS_LAST]:
            gain, left, right, least = gain + least, left + heaviest, right + lightest, 4 * DEAD
    return gain, left, right
