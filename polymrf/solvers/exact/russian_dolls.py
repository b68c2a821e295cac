"""Russian-doll search (Verfaillie, Lemaître and Schiex 1996): solve the last variable, then the last two, and so on.

A *doll* is the terms within such a run of variables. Costs are not negative, so a partial labelling costs at least what
it has paid plus the optimum of the doll still ahead. This suits orders in which terms are short, as in schedules.
"""

from typing import NamedTuple

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.buckets import bucket_order
from polymrf.model.cost_tables import CostTables

# Columns by variable. On the way down: the cost so far, the sum of `_LOW` ahead, how many labels have been tried,
# the first and the current one. From finished dolls: the best label, and the optimum of the doll that starts here. Of
# the rows that have fallen on the variable: their least sum, and what its own costs add. Last, how far rows reach.
_PAID, _AHEAD, _TRIED, _FAVOURED, _LABEL, _BEST, _OPTIMUM, _LOW, _EXTRA, _REACH = range(10)
_DOLL, _DEPTH, _CUTOFF, _WORK = range(4)
_FIRST_VARIABLE, _LAST_VARIABLE, _FIRST_LINK, _LAST_LINK, _TABLE = range(5)  # columns of `due`


class _Terms(NamedTuple):
    label_start: np.ndarray
    cost: np.ndarray
    # A term is *due* at its last variable but one: its row for the labels so far then falls on the last variable.
    due: np.ndarray
    due_start: np.ndarray
    scope: np.ndarray
    stride: np.ndarray
    costly: np.ndarray  # by entry that starts a row: whether the row has any cost


class Dolls:
    """The search's state, which `advance` carries on from. Entries must be small enough to add up over all terms."""

    def __init__(self, costs: CostTables, margin: float = 0.0) -> None:
        """The final bound may fall short of the optimum by the share `margin`, which keeps near ties from counting."""
        n, self.costs, self._margin = len(costs.n_labels), costs, margin
        first, last = costs.scope_start[n:-1], costs.scope_start[n + 1 :] - 1
        order, start = bucket_order(costs.scope[last - 1], n)
        due = np.stack([costs.scope[first], costs.scope[last], first, last, costs.cost_start[n:-1]], axis=1)[order]
        costly = np.zeros(len(costs.cost), np.bool_)
        _mark_costly_rows(costs.cost, costs.cost_start, costs.n_labels[costs.scope[costs.scope_start[1:] - 1]], costly)
        self._terms = _Terms(costs.label_start, costs.cost, due, start, costs.scope, costs.stride, costly)
        self._table, self._fallen = np.zeros((n + 1, _REACH + 1), np.int64), np.zeros(costs.label_start[-1], np.int64)
        self._registers = np.array([n, n, 0, 0])

    @property
    def left(self) -> int:
        """The number of dolls not yet solved."""
        doll, depth = self._registers[:_CUTOFF].tolist()
        return doll + (depth >= doll and doll < len(self.costs.n_labels))

    @property
    def bound(self) -> int:
        return int(self._table[self.left, _OPTIMUM])

    @property
    def bounds(self) -> np.ndarray:
        """For the doll that starts at each variable; 0 until it is solved."""
        return self._table[:-1, _OPTIMUM] * (np.arange(len(self._table) - 1) >= self.left)

    @property
    def labels(self) -> np.ndarray:
        return self._table[:-1, _BEST].copy()

    @property
    def work_ahead(self) -> int:
        """What is left to do if every further doll is as hard as this one has been so far."""
        return self.left * int(self._registers[_WORK])

    def advance(self, work: int) -> None:
        _advance(self._terms, self._table, self._fallen, self._registers, self.costs.top, self._margin, work)


@kernel(allocates=False)
def _mark_costly_rows(cost: np.ndarray, cost_start: np.ndarray, width: np.ndarray, costly: np.ndarray) -> None:
    for term in range(len(width)):
        for row in range(cost_start[term], cost_start[term + 1], width[term]):
            for entry in range(row, row + width[term]):
                costly[row] |= cost[entry] > 0


@kernel(allocates=False, inline=True)
def _drop_rows(terms: _Terms, table: np.ndarray, fallen: np.ndarray, doll: int, variable: int, sign: int) -> int:
    """Add or take back the rows due at a variable, and return the change in the later variables' least costs."""
    change, due = 0, terms.due
    for term in range(terms.due_start[variable], terms.due_start[variable + 1]):
        if due[term, _FIRST_VARIABLE] < doll:
            continue
        row = due[term, _TABLE]
        for link in range(due[term, _FIRST_LINK], due[term, _LAST_LINK]):
            row += terms.stride[link] * table[terms.scope[link], _LABEL]
        if terms.costly[row]:
            target, low, with_own = due[term, _LAST_VARIABLE], 2**62, 2**62
            start = terms.label_start[target]
            for label in range(terms.label_start[target + 1] - start):
                value = fallen[start + label] + sign * terms.cost[row + label]
                fallen[start + label] = value
                low, with_own = min(low, value), min(with_own, value + terms.cost[start + label])
            change += low - table[target, _LOW]
            table[target, _LOW], table[target, _EXTRA] = low, with_own - low
    return change


@kernel(allocates=False, inline=True)
def _hopeless(table: np.ndarray, first: int, reach: int, room: int) -> bool:
    """Whether the variables from `first` on cost `room` or more: some one at a time, and the rest as a doll."""
    for variable in range(first, max(reach, first) + 1):
        if table[variable, _OPTIMUM] >= room:
            return True
        room -= table[variable, _EXTRA]
    return False


@kernel(allocates=False, inline=True)
def _less_margin(cost: int, margin: float) -> int:
    return cost - int(cost * margin)


@kernel(allocates=False)
def _extend_best(terms: _Terms, table: np.ndarray, doll: int) -> int:
    """Give the doll's first variable the label that best suits the last doll's labelling, and return the cost."""
    least, chosen, due = 2**63 - 1, 0, terms.due
    for label in range(terms.label_start[doll + 1] - terms.label_start[doll]):
        table[doll, _BEST], total = label, 0
        for variable in range(doll, len(table) - 1):
            total += terms.cost[terms.label_start[variable] + table[variable, _BEST]]
        for term in range(terms.due_start[doll], len(due)):
            entry = due[term, _TABLE]
            for link in range(due[term, _FIRST_LINK], due[term, _LAST_LINK] + 1):
                entry += terms.stride[link] * table[terms.scope[link], _BEST]
            total += terms.cost[entry] if due[term, _FIRST_VARIABLE] >= doll else 0
        if total < least:
            least, chosen = total, label
    table[doll, _BEST] = chosen
    return least


@kernel(allocates=False)
def _advance(
    terms: _Terms, table: np.ndarray, fallen: np.ndarray, registers: np.ndarray, top: int, margin: float, work: int
) -> None:
    n, start = len(table) - 1, terms.label_start
    doll, depth, cutoff, spent = registers[_DOLL], registers[_DEPTH], registers[_CUTOFF], registers[_WORK]
    while work > 0:
        if depth < doll or doll == n:
            table[doll, _OPTIMUM] = cutoff
            if doll == 0:
                break
            doll, depth, cutoff, spent = doll - 1, doll - 1, top, 0
            if table[doll + 1, _OPTIMUM] < top:
                cutoff = min(_less_margin(_extend_best(terms, table, doll), margin * (n - doll) / n), top)
            table[doll, _PAID] = table[doll, _AHEAD] = table[doll, _TRIED] = 0
            for variable in range(doll, n):
                reach = table[variable - 1, _REACH] if variable > doll else 0
                for term in range(terms.due_start[variable], terms.due_start[variable + 1]):
                    reach = max(reach, terms.due[term, _LAST_VARIABLE] + 1)
                table[variable, _REACH] = reach
            work -= len(terms.due)
        if depth == n:
            cutoff = _less_margin(table[n, _PAID], margin * (n - doll) / n)
            for variable in range(doll, n):
                table[variable, _BEST] = table[variable, _LABEL]
        elif table[depth, _TRIED] < start[depth + 1] - start[depth]:
            # The best labelling so far goes first. The other labels follow in order, even if a new best is among them.
            tried = table[depth, _TRIED]
            first = table[depth, _FAVOURED] = table[depth, _FAVOURED if tried else _BEST]
            label = first if tried == 0 else tried - 1 if tried <= first else tried
            table[depth, _TRIED] += 1
            paid = table[depth, _PAID] + fallen[start[depth] + label] + terms.cost[start[depth] + label]
            ahead = table[depth, _AHEAD] - table[depth, _LOW]
            if not _hopeless(table, depth + 1, table[depth, _REACH], cutoff - paid - ahead):
                table[depth, _LABEL] = label
                ahead += _drop_rows(terms, table, fallen, doll, depth, 1)
                effort = 8 + terms.due_start[depth + 1] - terms.due_start[depth]
                work, spent, depth = work - effort, spent + effort, depth + 1
                table[depth, _PAID], table[depth, _AHEAD], table[depth, _TRIED] = paid, ahead, 0
                if depth < n and _hopeless(table, depth, table[depth - 1, _REACH], cutoff - paid - ahead):
                    table[depth, _TRIED] = start[depth + 1] - start[depth]
            continue
        depth -= 1
        if depth >= doll:
            _drop_rows(terms, table, fallen, doll, depth, -1)
    if depth < doll:
        table[doll, _OPTIMUM] = cutoff
    registers[_DOLL], registers[_DEPTH], registers[_CUTOFF], registers[_WORK] = doll, depth, cutoff, spent
