"""Exhaustive search by the checker itself, with forward checking and Russian-doll bounds."""

import numpy as np

from polymrf.arrays import starts_of
from polymrf.certificates.rules.integers import Integers
from polymrf.certificates.rules.layout import Layout, require, require_below
from polymrf.kernels import kernel

_FIRST, _TABLE, _LAST, _STRIDE = range(4)  # a term's first place in the order, and its last variable with its stride


def dolls(case: Integers, order: np.ndarray, claims: np.ndarray) -> float:
    """Confirm, from the last to the first, that the terms within ``order[i:]`` cost at least `claims[i]`.

    A claim that fails is lowered to the least cost. A partial labelling has cost what it has paid, plus the least
    that its terms add to each later variable, plus the claim for the rest from any point on.
    """
    layout, n, links = case.layout, len(case.layout.n_labels), case.layout.links()
    require(np.array_equal(np.sort(order), np.arange(n)) and len(claims) == n, "The order is not one of the variables.")
    require_below(claims, case.top + 1, "claims")
    require(layout.arity[n:].min(initial=2) > 1, "A term needs two variables.")
    require(np.maximum.reduceat(case.cost, layout.start[:-1]).sum(dtype=float) < 2**62, "The sums could overflow.")
    place = np.argsort(order)[layout.scope]
    ranked, ends = np.lexsort((place, links.table)), layout.scope_start[n + 1 :]
    last, due = ranked[ends - 1], place[ranked[ends - 2]]  # a term is due when all but its last variable have labels
    rows = np.column_stack(
        [place[ranked[layout.scope_start[n:-1]]], links.table[last], layout.scope[last], links.stride[last]]
    )
    rows, due_start = rows[np.argsort(due, stable=True)], starts_of(np.bincount(due, minlength=n))
    reach = np.arange(1, n + 1)
    np.maximum.at(reach, due, place[last] + 1)
    terms = layout, links.stride, case.cost, order, rows, due_start, np.maximum.accumulate(reach)
    bounds = np.zeros(n + 1, np.int64)
    for doll in range(n - 1, -1, -1):
        bounds[doll] = max(claims[doll], bounds[doll + 1])
        if claims[doll] > bounds[doll + 1]:
            case.meter.spend(_search(*terms, doll, bounds, case.meter.limit - case.meter.spent) + layout.start[n])
    return case.constant + int(bounds[0])


@kernel
def _search(
    layout: Layout,
    strides: np.ndarray,
    cost: np.ndarray,
    order: np.ndarray,
    rows: np.ndarray,
    due_start: np.ndarray,
    reach: np.ndarray,
    doll: int,
    bounds: np.ndarray,
    most_work: float,
) -> int:
    """Lower `bounds[doll]` to the cost of any cheaper labelling of this doll, and return the work."""
    n, start, work = len(order), layout.start, 0
    # What the due terms add to each label; its least for each variable, and how much more that is with the own costs.
    fallen, low, extra = np.zeros(start[n], np.int64), np.zeros(n, np.int64), np.zeros(n, np.int64)
    labels, paid, ahead = np.full(n, -1), np.zeros(n + 1, np.int64), 0
    depth, sign = doll, 1
    while depth >= doll and work <= most_work:
        variable = order[depth]
        if sign > 0:
            labels[variable] += 1
            if labels[variable] == layout.n_labels[variable]:
                labels[variable], depth, sign = -1, depth - 1, -1
                continue
            label = start[variable] + labels[variable]
            paid[depth + 1], work = paid[depth] + fallen[label] + cost[label], work + 4
            room = bounds[doll] - paid[depth + 1] - ahead + low[variable]
            if _is_hopeless(order, bounds, extra, depth + 1, reach[depth], room):
                continue
        ahead -= sign * low[variable]
        for due in range(due_start[depth], due_start[depth + 1]):  # added on the way down, and taken back on the way up
            if rows[due, _FIRST] >= doll:
                table, last = rows[due, _TABLE], rows[due, _LAST]
                entry, least, with_own = start[table], 2**62, 2**62
                for link in range(layout.scope_start[table], layout.scope_start[table + 1]):
                    entry += strides[link] * max(labels[layout.scope[link]], 0)
                for label in range(np.uint64(start[last]), np.uint64(start[last + 1])):
                    fallen[label] += sign * cost[np.uint64(entry)]
                    least, with_own = min(least, fallen[label]), min(with_own, fallen[label] + cost[label])
                    entry += rows[due, _STRIDE]
                ahead, low[last], extra[last] = ahead + least - low[last], least, with_own - least
                work += layout.n_labels[last]
        if sign < 0:
            sign = 1
        elif depth + 1 == n:
            bounds[doll], sign = min(bounds[doll], paid[n]), -1
        elif _is_hopeless(order, bounds, extra, depth + 1, reach[depth], bounds[doll] - paid[depth + 1] - ahead):
            sign = -1
        else:
            depth += 1
    return work


@kernel(allocates=False, inline=True)
def _is_hopeless(order: np.ndarray, bounds: np.ndarray, extra: np.ndarray, first: int, reach: int, room: int) -> bool:
    """Whether the variables from `first` on cost `room` or more: some one at a time, and the rest as a doll."""
    for place in range(first, reach):
        if bounds[place] >= room:
            return True
        room -= extra[order[place]]
    return bounds[reach] >= room
