"""Bucket elimination (Dechter 1999) at any temperature, and its backward pass.

A step adds up the tables in its bucket, and leaves ``-t ln(the mean over its variable's labels of exp(-sum / t))``. At
temperature t = 0 that is the minimum, at 1 it sums probabilities, and in between it is the power sum of weighted
mini-buckets. Taking the mean keeps every cost nonnegative, and the step is monotone and concave and maps 0 to 0. So
inputs within a factor 1 ± e give an output within that factor: relative errors add up as they do in a plain sum.

The backward pass gives each table a *belief* about its entries. Above temperature 0 that is their probability, which is
also the derivative of the result. At 0 it is how much more than the optimum the best labelling with that entry costs.
"""

from typing import NamedTuple

import numpy as np

from polymrf.budget import Budget
from polymrf.kernels import kernel
from polymrf.kernels.buckets import bucket_order
from polymrf.model.cost_tables import CostTables
from polymrf.model.min_fill import Order
from polymrf.solvers.exact.cells import (
    CONSECUTIVE,
    CONSTANT,
    SCATTERED,
    add_by_label,
    add_table,
    all_equal,
    collect,
    condition,
    fill,
    gather,
    joined,
    soften,
    weigh,
)

_WORK_BETWEEN_POLLS = 10**7
_BLOCK_CELLS, _BLOCK_OFFSETS = 2**10, 2**17  # so that a block stays in the nearest caches
_HARMLESS_COST = 64.0


class Buckets(NamedTuple):
    """The terms' tables and then one for each step, with their places in an array of costs or of beliefs.

    Step s takes `variable[s]` from the tables ``members[first[s]:first[s + 1]]``. No step takes those that follow.
    """

    n_labels: np.ndarray
    scope: np.ndarray
    scope_start: np.ndarray
    place: np.ndarray
    size: np.ndarray
    variable: np.ndarray
    temperature: np.ndarray
    members: np.ndarray
    first: np.ndarray

    @property
    def n_terms(self) -> int:
        return len(self.size) - len(self.variable)

    @property
    def left(self) -> np.ndarray:
        return self.members[self.first[len(self.variable)] :]


def buckets_for(
    tables: CostTables, order: Order, temperature: np.ndarray, step_of: np.ndarray | None = None
) -> Buckets:
    """Lay all tables end to end. Each goes to the first step that takes one of its variables, or to its `step_of`."""
    scope = np.concatenate([tables.scope, order.bags])
    scope_start = np.concatenate([tables.scope_start, len(tables.scope) + order.bag_start[1:]])
    place = np.concatenate([tables.cost_start, len(tables.cost) + order.table_start[1:]])
    if step_of is None:
        step_of = _first_steps(len(tables.n_labels), scope, scope_start, order.variable)
    members = bucket_order(step_of, len(order.variable) + 1)
    size = place[1:] - place[:-1]
    return Buckets(tables.n_labels, scope, scope_start, place, size, order.variable, temperature, *members)


def with_room(tables: CostTables, buckets: Buckets) -> np.ndarray:
    """Return the terms' costs, followed by room for the steps' tables."""
    costs = np.empty(buckets.place[-1])
    costs[: len(tables.cost)] = tables.cost
    return costs


def forward(buckets: Buckets, costs: np.ndarray, taken: np.ndarray, budget: Budget, steps: range | None = None) -> bool:
    """Fill the steps' tables, less constants that go to `taken`. Return False if the budget ran out."""
    steps = range(len(taken)) if steps is None else steps
    return _walk(buckets, costs, costs[:0], taken, steps.start, steps.stop, budget)


def backward(
    buckets: Buckets,
    costs: np.ndarray,
    beliefs: np.ndarray,
    entropy: np.ndarray,
    budget: Budget,
    steps: range | None = None,
) -> bool:
    """After `forward` on all variables, fill the beliefs of the tables that the steps take.

    A step with a temperature strictly between 0 and 1 adds to its `entropy` that of its variable, given its bag.
    """
    steps = range(len(entropy)) if steps is None else steps
    return _walk(buckets, costs, beliefs, entropy, steps.stop - 1, steps.start - 1, budget)


def _walk(
    buckets: Buckets, costs: np.ndarray, beliefs: np.ndarray, out: np.ndarray, step: int, stop: int, budget: Budget
) -> bool:
    done, room = 0, _most_offsets(buckets)
    scratch = np.zeros(len(buckets.n_labels), np.int64), np.empty(6 * room), np.empty(room, np.uint32)
    rows = np.empty((room, 2), np.int64)
    while True:
        step, done = _run_steps(buckets, costs, beliefs, out, *scratch, rows, step, stop, done)
        if step == stop or budget.exhausted():
            return bool(step == stop)


@kernel
def _first_steps(n_variables: int, scope: np.ndarray, scope_start: np.ndarray, eliminated: np.ndarray) -> np.ndarray:
    """Return the first step that takes one of each table's variables, or else the number of steps."""
    step_of, using = np.empty(n_variables, np.int64), np.empty(len(scope_start) - 1, np.int64)
    for variable in range(len(step_of)):
        step_of[variable] = len(eliminated)
    for step in range(len(eliminated)):
        step_of[eliminated[step]] = step
    for table in range(len(using)):
        using[table] = len(eliminated)
        for link in range(scope_start[table], scope_start[table + 1]):
            using[table] = min(using[table], step_of[scope[link]])
    return using


@kernel(allocates=False)
def _most_offsets(buckets: Buckets) -> int:
    most, n_terms = 1, len(buckets.size) - len(buckets.variable)
    for step in range(len(buckets.variable)):
        for_one = buckets.n_labels[buckets.variable[step]] * (buckets.first[step + 1] - buckets.first[step])
        most = max(most, for_one, min(for_one * buckets.size[n_terms + step], _BLOCK_OFFSETS))
    return most


@kernel(allocates=False)
def _run_steps(
    buckets: Buckets,
    costs: np.ndarray,
    beliefs: np.ndarray,
    out: np.ndarray,
    labels: np.ndarray,
    scratch: np.ndarray,
    offsets: np.ndarray,
    changing: np.ndarray,
    step: int,
    stop: int,
    done: int,
) -> tuple[int, int]:
    """Go on, backward if there are `beliefs`, until it is time to look at the clock. Return the step and its progress.

    A step's table is visited in *blocks*, within which only the last variables of its bag change label. A block has a
    *cell* for each label of the variable that goes and each of its entries. `labels` is all zero between steps.
    """
    n_labels, n_terms, is_backward = buckets.n_labels, len(buckets.size) - len(out), len(beliefs) > 0
    work = 0
    while step != stop and work < _WORK_BETWEEN_POLLS:
        variable, temperature, made = buckets.variable[step], buckets.temperature[step], n_terms + step
        bag = buckets.scope[buckets.scope_start[made] : buckets.scope_start[made + 1]]
        bucket, n_outer, size = buckets.members[buckets.first[step] : buckets.first[step + 1]], len(bag), 1
        while n_outer and size * n_labels[variable] < _BLOCK_CELLS // 2:
            if size * n_labels[variable] * n_labels[bag[n_outer - 1]] * len(bucket) > _BLOCK_OFFSETS:
                break
            n_outer, size = n_outer - 1, size * n_labels[bag[n_outer - 1]]
        n_cells, place, end = size * n_labels[variable], buckets.place[made], buckets.size[made]
        sums, steady, gathered = scratch[:n_cells], scratch[n_cells : 2 * n_cells], scratch[2 * n_cells : 3 * n_cells]
        least, total = scratch[3 * n_cells : 3 * n_cells + size], scratch[4 * n_cells : 4 * n_cells + size]
        each = scratch[5 * n_cells : 5 * n_cells + n_labels[variable]]  # for the tables that only the label changes
        n_changing = _lay_out(buckets, costs, bucket, variable, bag, n_outer, steady, changing, offsets)
        is_soft, nothing = temperature > 0, 0.0 if temperature > 0 else np.inf
        fill(gathered, nothing if is_backward else np.inf)  # the steady tables' beliefs, or else the least entries
        if done == 0 and not is_backward:
            out[step] = np.inf
        elif done == 0:
            for table in bucket:
                fill(beliefs[buckets.place[table] : buckets.place[table] + buckets.size[table]], nothing)
            if len(bag) == 0:
                beliefs[place] = 1.0 if is_soft else 0.0
        while done < end and work < _WORK_BETWEEN_POLLS:
            here = place + done
            if not (is_backward and all_equal(beliefs[here : here + size], nothing)):
                fill(each, 0.0)
                for row in range(n_changing):
                    if changing[row, 1] == CONSTANT:
                        table = costs[entry_under(buckets, changing[row, 0], labels) :]
                        for label in range(len(each)):
                            each[label] += table[offsets[row * n_cells + label * size]]
                add_by_label(steady, each, sums)
                for row in range(n_changing):
                    if changing[row, 1] != CONSTANT:
                        table = costs[entry_under(buckets, changing[row, 0], labels) :]
                        add_table(table, changing[row, 1], offsets[row * n_cells :], size, sums)
                weigh(sums, temperature, least, total)
                if is_backward:
                    out[step] += condition(sums, temperature, least, total, beliefs[here:])
                    gather(sums, is_soft, gathered, each)
                    for row in range(n_changing):
                        table, cells = (
                            beliefs[entry_under(buckets, changing[row, 0], labels) :],
                            offsets[row * n_cells :],
                        )
                        if changing[row, 1] == CONSTANT:
                            for label in range(len(each)):
                                table[cells[label * size]] = joined(table[cells[label * size]], each[label], is_soft)
                        else:
                            collect(sums, is_soft, changing[row, 1], cells, size, table)
                else:
                    soften(least, temperature, total, n_labels[variable], costs[here:], gathered)
            done, work = done + size, work + n_cells * (1 + n_changing)
            for axis in range(n_outer - 1, -1, -1):
                labels[bag[axis]] = labels[bag[axis]] + 1 if labels[bag[axis]] + 1 < n_labels[bag[axis]] else 0
                if labels[bag[axis]]:
                    break
        for row in range(n_changing, len(bucket) if is_backward else 0):
            table = beliefs[buckets.place[changing[row, 0]] :]
            collect(gathered, is_soft, changing[row, 1], offsets[row * n_cells :], size, table)
        work += len(bucket) * n_cells
        for entry in range(0 if is_backward else size):
            out[step] = min(out[step], gathered[entry])
        if done == end:
            if not is_backward:
                out[step] = _take(costs[place : place + end], out[step], is_soft)
            step, done = step + (-1 if is_backward else 1), 0
    return step, done


@kernel(allocates=False)
def _lay_out(
    buckets: Buckets,
    costs: np.ndarray,
    bucket: np.ndarray,
    variable: int,
    bag: np.ndarray,
    n_outer: int,
    steady: np.ndarray,
    rows: np.ndarray,
    offsets: np.ndarray,
) -> int:
    """Sum into `steady` the tables that are the same in every block. Put the others first in `rows`, and count them.

    A row is a table and how its entries lie. Its `offsets` say how far each cell's entry is from the first cell's.
    """
    n_labels, n_cells, n_changing, n_steady = buckets.n_labels, len(steady), 0, 0
    fill(steady, 0.0)
    for table in bucket:
        scope, changes = buckets.scope[buckets.scope_start[table] : buckets.scope_start[table + 1]], False
        for other in scope:
            for axis in range(n_outer):
                changes |= other == bag[axis]
        row = n_changing if changes else len(bucket) - 1 - n_steady
        cells, known, is_constant, is_consecutive = offsets[row * n_cells :], 1, True, True
        cells[0] = 0
        for axis in range(len(bag) - 1, n_outer - 2, -1):
            inner, stride = bag[axis] if axis >= n_outer else variable, 0
            for other in scope:
                stride = 1 if other == inner else stride * n_labels[other]
            if axis >= n_outer:
                is_constant, is_consecutive = is_constant and stride == 0, is_consecutive and stride == known
            for label in range(1, n_labels[inner]):
                later = cells[label * known :]
                for cell in range(known):
                    later[cell] = cells[cell] + label * stride
            known *= n_labels[inner]
        size = n_cells // n_labels[variable]
        rows[row, 0] = table
        rows[row, 1] = SCATTERED if size < 8 else CONSTANT if is_constant else CONSECUTIVE * is_consecutive
        if changes:
            n_changing += 1
        else:
            add_table(costs[buckets.place[table] :], rows[row, 1], cells, size, steady)
            n_steady += 1
    return n_changing


@kernel(allocates=False, inline=True)
def entry_under(buckets: Buckets, table: int, labels: np.ndarray) -> int:
    """Return the place of the entry that these labels take."""
    entry = 0
    for link in range(buckets.scope_start[table], buckets.scope_start[table + 1]):
        entry = entry * buckets.n_labels[buckets.scope[link]] + labels[buckets.scope[link]]
    return buckets.place[table] + entry


@kernel(allocates=False, inline=True)
def _take(costs: np.ndarray, least: float, is_soft: bool) -> float:
    """Subtract the least cost and return it, so that a penalty drowns no later sums; or return 0 where none can."""
    if not (_HARMLESS_COST if is_soft else 0.0) < least < np.inf:
        return 0.0
    for item in range(len(costs)):
        costs[item] -= least
    return least


@kernel(allocates=False, inline=True)
def label_cost(buckets: Buckets, costs: np.ndarray, step: int, labels: np.ndarray) -> float:
    """Return the sum of a step's tables under these labels."""
    cost = 0.0
    for member in range(buckets.first[step], buckets.first[step + 1]):
        cost += costs[entry_under(buckets, buckets.members[member], labels)]
    return cost


@kernel(allocates=False)
def decode(buckets: Buckets, costs: np.ndarray, labels: np.ndarray) -> None:
    """After `forward` at temperature 0, give the eliminated variables their best labels."""
    for step in range(len(buckets.variable) - 1, -1, -1):
        variable, best, least = buckets.variable[step], 0, np.inf
        for label in range(buckets.n_labels[variable]):
            labels[variable] = label
            cost = label_cost(buckets, costs, step, labels)
            if cost < least:
                best, least = label, cost
        labels[variable] = best
