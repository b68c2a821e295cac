"""Integer tables as clauses, and their sum as a constant and a weight for each Boolean that is true.

Boolean a says that label a is *not* taken; a variable of two labels needs only the cheaper one's. Then come the
*steps*: each says that its table costs at least so much, and weighs what that adds to the step below.

A variable with one costly label has no step. It pays that cost as its *level*, and gains it back by taking another
label. The weights then sit on the labels that conflict with other variables', where cliques can collect them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from polymrf.kernels import kernel
from polymrf.model.cost_tables import CostTables

_ANY = -1  # a box has for each variable a label, this, or -2 less the one label that it lacks
_LARGEST_BOX, _SLICE_WORK = 2**14, 1_000_000


class Encoding(NamedTuple):
    """The arguments of the checker's rule `clauses`."""

    levels: np.ndarray
    step_table: np.ndarray
    step_cost: np.ndarray
    tables: np.ndarray  # by clause, the table from which it follows
    sizes: np.ndarray
    literals: np.ndarray


def label_literals(costs: CostTables) -> np.ndarray:
    """Return the literal that says that each label is taken."""
    literals, first = 2 * np.arange(costs.label_start[-1]) + 1, costs.label_start[:-1][costs.n_labels == 2]
    is_second_cheaper = costs.cost[first + 1] < costs.cost[first]
    literals[first + ~is_second_cheaper] = 2 * (first + is_second_cheaper)
    return literals


def encoded(costs: CostTables, should_stop: Callable[[], bool]) -> Encoding | None:
    start, is_soft = costs.label_start, (costs.cost > 0) & (costs.cost < costs.top)
    own = costs.cost[: start[-1]] * is_soft[: start[-1]]
    levels = np.maximum.reduceat(own, start[:-1]) * (np.add.reduceat(own > 0, start[:-1], dtype=np.int64) == 1)
    rest = costs.cost.copy()
    rest[: start[-1]] -= own * np.repeat(levels > 0, costs.n_labels)
    step_table, step_cost = _steps(costs, np.flatnonzero(is_soft & (rest > 0)))
    step_start = np.searchsorted(step_table, np.arange(len(costs.cost_start)))
    n_costly = np.add.reduceat(rest > 0, costs.cost_start[:-1], dtype=np.int64)
    room = int(n_costly @ (costs.arity + 3) + 4 * len(step_cost) + 4 * costs.n_labels @ costs.n_labels)
    tables, sizes, literals = clauses = np.empty((3, room), np.int32)
    takes, covered = label_literals(costs), np.zeros(len(rest), np.bool_)
    arguments = costs._replace(cost=rest), costs.stride, takes, step_start, step_cost, covered, *clauses
    entry, (count, end) = 0, _one_label_each(costs, takes, *clauses)
    while entry < len(rest):
        if should_stop():
            return None
        entry, count, end = _cover(*arguments, entry, count, end)
    return Encoding(levels, step_table, step_cost, tables[:count], sizes[:count], literals[:end])


def _steps(costs: CostTables, entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct costs among each table's entries, in order, with the table's number."""
    table, cost = np.searchsorted(costs.cost_start, entries, side="right") - 1, costs.cost[entries]
    order = np.lexsort((cost, table))
    table, cost = table[order], cost[order]
    is_new = (np.diff(table, prepend=-1) > 0) | (np.diff(cost, prepend=0) > 0)
    return table[is_new], cost[is_new]


@kernel(allocates=False)
def _one_label_each(
    costs: CostTables, takes: np.ndarray, tables: np.ndarray, sizes: np.ndarray, literals: np.ndarray
) -> tuple[int, int]:
    """Return the numbers of clauses and of literals."""
    count, end = 0, 0
    for variable, width in enumerate(costs.n_labels):
        own = takes[costs.cost_start[variable] : costs.cost_start[variable + 1]]
        if width != 2:
            for label in range(width):
                for other in range(label):
                    tables[count], sizes[count] = variable, 2
                    literals[end], literals[end + 1] = own[label] ^ 1, own[other] ^ 1
                    count, end = count + 1, end + 2
            for label in range(width):
                literals[end + label] = own[label]
            tables[count], sizes[count], count, end = variable, width, count + 1, end + width
    return count, end


@kernel
def _cover(
    costs: CostTables,
    strides: np.ndarray,
    takes: np.ndarray,
    step_start: np.ndarray,
    step_cost: np.ndarray,
    covered: np.ndarray,
    tables: np.ndarray,
    sizes: np.ndarray,
    literals: np.ndarray,
    begin_at: int,
    count: int,
    end: int,
) -> tuple[int, int, int]:
    """Cover costly entries by boxes, each of which is one clause, for a slice. Return the next three arguments."""
    work = 0
    for table in range(np.searchsorted(costs.cost_start, begin_at, side="right") - 1, len(costs.cost_start) - 1):
        first, last = costs.cost_start[table], costs.cost_start[table + 1]
        scope = costs.scope[costs.scope_start[table] : costs.scope_start[table + 1]]
        stride, box = strides[costs.scope_start[table] : costs.scope_start[table + 1]], np.empty_like(scope)
        widths, own, steps = np.empty_like(scope), costs.cost[first:last], step_cost[: step_start[table + 1]]
        for step in range(len(takes) + step_start[table] + 1, (len(takes) + len(steps)) * (first >= begin_at)):
            tables[count], sizes[count], literals[end], literals[end + 1] = table, 2, 2 * step + 1, 2 * step - 2
            count, end = count + 1, end + 2
        for entry in range(max(begin_at - first, 0), last - first):
            if own[entry] and not covered[first + entry]:
                for axis, variable in enumerate(scope):
                    widths[axis] = costs.n_labels[variable]
                    box[axis] = entry // stride[axis] % widths[axis]
                work += _widen(own, stride, widths, box, own[entry], covered[first:last])
                begin, step = end, step_start[table]
                for axis, label in enumerate(box):
                    if label != _ANY:
                        literals[end] = takes[costs.cost_start[scope[axis]] + max(label, -2 - label)] ^ (label >= 0)
                        end += 1
                step += np.searchsorted(steps[step:], own[entry])
                literals[end], end = 2 * (len(takes) + step), end + (step < len(steps))
                tables[count], sizes[count], count = table, end - begin, count + 1
                if work > _SLICE_WORK:
                    return first + entry + 1, count, end
    return len(covered), count, end


@kernel(allocates=False)
def _widen(
    costs: np.ndarray, stride: np.ndarray, widths: np.ndarray, box: np.ndarray, least: int, covered: np.ndarray
) -> int:
    """Grow a box within the entries that cost at least so much, and mark those that cost just that. Return the work."""
    work = 0
    for axis in range(len(box)):
        if _volume(widths, box) * widths[axis] > _LARGEST_BOX:
            continue
        label, box[axis], lacking = box[axis], _ANY, _ANY
        for place in range(_volume(widths, box)):
            entry, work = _entry(stride, widths, box, place), work + len(box)
            if costs[entry] < least:
                cheap = entry // stride[axis] % widths[axis]
                if lacking != _ANY and lacking != cheap:
                    box[axis] = label
                    break
                lacking = cheap
        if box[axis] == _ANY and lacking != _ANY:
            box[axis] = -2 - lacking
    for place in range(_volume(widths, box)):
        entry = _entry(stride, widths, box, place)
        covered[entry] |= costs[entry] == least
    return work + len(box)


@kernel(allocates=False, inline=True)
def _volume(widths: np.ndarray, box: np.ndarray) -> int:
    volume = 1
    for axis in range(len(box)):
        volume *= 1 if box[axis] >= 0 else widths[axis] - (box[axis] != _ANY)
    return volume


@kernel(allocates=False, inline=True)
def _entry(stride: np.ndarray, widths: np.ndarray, box: np.ndarray, place: int) -> int:
    entry = 0
    for axis in range(len(box)):
        label = box[axis]
        if label < 0:
            place, label = divmod(place, widths[axis] - (label != _ANY))
            label += box[axis] != _ANY and label >= -2 - box[axis]
        entry += label * stride[axis]
    return entry
