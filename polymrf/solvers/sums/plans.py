"""The steps that eliminate all variables in a given sequence, with buckets split where they would be too large."""

import math
from typing import NamedTuple

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.sums import accurate_sum
from polymrf.model.cost_tables import CostTables
from polymrf.model.min_fill import Order
from polymrf.solvers.exact.buckets import Buckets, buckets_for


class Plan(NamedTuple):
    """Step s takes `variable[s]`, visits `cells[s]` cells and leaves a table on its bag, next to go first.

    `step_of` says which step takes each term and then each step's table; the number of steps means none.
    """

    variable: np.ndarray
    bags: np.ndarray
    bag_start: np.ndarray
    cells: np.ndarray  # floats, as they may be astronomical
    step_of: np.ndarray

    @property
    def work(self) -> float:
        return accurate_sum(self.cells)

    def sizes(self, n_labels: np.ndarray) -> np.ndarray:
        return self.cells / n_labels[self.variable]

    def buckets(self, tables: CostTables) -> Buckets:
        start = np.append(0, self.sizes(tables.n_labels).astype(np.int64).cumsum())
        order = Order(self.variable, self.bags, self.bag_start, start)
        return buckets_for(tables, order, np.ones(len(self.variable)), self.step_of)


def plan_for(tables: CostTables, sequence: np.ndarray, most_cells: float = math.inf) -> Plan:
    """Give each variable one step, or else mini-buckets (Dechter and Rish 2003) of at most `most_cells` cells.

    A table that is larger than that has a mini-bucket of its own size.
    """
    n, n_terms, position = len(sequence), len(tables.scope_start) - 1, np.empty_like(sequence)
    position[sequence] = np.arange(n)
    most_steps, room = n if most_cells == math.inf else len(tables.scope), 8 * len(tables.scope) + n
    while True:
        scope, start = np.empty(len(tables.scope) + room, np.int64), np.empty(n_terms + most_steps + 1, np.int64)
        scope[: len(tables.scope)], start[: n_terms + 1] = position[tables.scope], tables.scope_start
        lists, sizes = np.empty((3, len(start)), np.int64), np.empty(len(start))
        variable, cells, marks = np.empty(most_steps, np.int64), np.empty(most_steps), np.full((2, n + 1), -1)
        counts = tables.n_labels[sequence]
        steps = _plan(counts, n_terms, float(most_cells), scope, start, lists, sizes, marks, variable, cells)
        if steps >= 0:
            break
        most_steps, room = most_steps if most_cells == math.inf else 2 * most_steps, 4 * room
    bag_start, step_of = start[n_terms : n_terms + steps + 1], lists[_STEP, : n_terms + steps]
    bags, step_of = sequence[scope[bag_start[0] : bag_start[-1]]], np.where(step_of < 0, steps, step_of)
    return Plan(sequence[variable[:steps]], bags, bag_start - bag_start[0], cells[:steps], step_of)


def depth_first(plan: Plan) -> np.ndarray:
    """Return a sequence with the same steps as a plan that splits no bucket, in which each subtree is consecutive."""
    n = len(plan.variable)
    parent, below, end = plan.step_of[len(plan.step_of) - n :].tolist(), [1] * (n + 1), [0] * n + [n]
    for step in range(n):
        below[parent[step]] += below[step]
    place = [0] * n
    for step in reversed(range(n)):
        end[step] = place[step] = end[parent[step]] - 1
        end[parent[step]] -= below[step]
    return plan.variable[np.argsort(place)]


_NEXT, _STEP, _WAITING = range(3)  # the rows of `lists`


@kernel(allocates=False)
def _plan(
    n_labels: np.ndarray,
    n_terms: int,
    most_cells: float,
    scope: np.ndarray,
    start: np.ndarray,
    lists: np.ndarray,
    sizes: np.ndarray,
    marks: np.ndarray,
    variable: np.ndarray,
    cells: np.ndarray,
) -> int:
    """Variables go by their place in the sequence. Return the number of steps, or -1 if the arrays are too short."""
    n, steps, filed, head, last_step = len(n_labels), 0, 0, marks[0], marks[1]
    for going in range(n + 1):
        for table in range(filed, n_terms + steps):
            first, sizes[table] = n, 1.0
            for other in scope[start[table] : start[table + 1]]:
                first, sizes[table] = min(first, other), sizes[table] * n_labels[other]
            lists[_NEXT, table], lists[_STEP, table], head[first] = head[first], -1, table
        filed, count, table, waiting = n_terms + steps, 0, head[going] if going < n else -1, lists[_WAITING]
        while table >= 0:
            waiting[count], count, table = table, count + 1, lists[_NEXT, table]
        while count:  # one step, which starts from the largest table and adds those that enlarge it least
            first = end = start[n_terms + steps]
            if steps == len(variable) or end + n > len(scope):
                return -1
            size, last_step[going], is_first = float(n_labels[going]), steps, True
            while count:
                chosen, least, left = -1, np.inf, 0
                for item in range(count):
                    table, growth = waiting[item], 1.0
                    for other in scope[start[table] : start[table + 1]]:
                        growth *= n_labels[other] if last_step[other] != steps else 1
                    if growth == 1 or most_cells == np.inf:
                        end, size = _take(table, steps, n_labels, scope, start, last_step, first, end, size)
                        lists[_STEP, table] = steps
                        continue
                    score = -sizes[table] if is_first else growth - 0.5 + 1 / sizes[table]
                    if score < least and (is_first or size * growth <= most_cells):
                        chosen, least = left, score
                    waiting[left], left = table, left + 1
                count, is_first = left, False
                if chosen < 0:
                    break
                table, count = waiting[chosen], count - 1
                end, size = _take(table, steps, n_labels, scope, start, last_step, first, end, size)
                lists[_STEP, table], waiting[chosen] = steps, waiting[count]
            variable[steps], cells[steps], start[n_terms + steps + 1], steps = going, size, end, steps + 1
    return steps


@kernel(allocates=False)
def _take(
    table: int,
    step: int,
    n_labels: np.ndarray,
    scope: np.ndarray,
    start: np.ndarray,
    last_step: np.ndarray,
    first: int,
    end: int,
    size: float,
) -> tuple[int, float]:
    """Insert a table's variables into the sorted bag ``scope[first:end]``. Return its new end and count of cells."""
    for other in scope[start[table] : start[table + 1]]:
        if last_step[other] != step:
            place = end
            while place > first and scope[place - 1] > other:
                scope[place], place = scope[place - 1], place - 1
            scope[place], last_step[other], end, size = other, step, end + 1, size * n_labels[other]
    return end, size
