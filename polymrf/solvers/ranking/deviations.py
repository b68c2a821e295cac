"""Listing by bucket elimination, in order and with no dead ends (Lawler 1972; Nilsson 1998).

Read the steps from last to first. Given the labels so far, a step's bucket says exactly how much each label of its
variable adds to the best completion. So a labelling is an earlier one up to some step, another label there, and then
the best labels, and its excess is known before it is written out.
"""

import math
from collections.abc import Callable

import numpy as np

from polymrf.budget import Budget
from polymrf.kernels import kernel
from polymrf.kernels.paths import heap_pop, heap_push
from polymrf.model import FactorGraph
from polymrf.model.cost_tables import CostTables
from polymrf.model.min_fill import elimination_order
from polymrf.model.subgraphs import subtables
from polymrf.solvers.exact.buckets import Buckets, entry_under
from polymrf.solvers.exact.elimination import eliminated, least_excess, narrow_order
from polymrf.solvers.ranking.lists import Listing, Wanted, blur
from polymrf.solvers.ranking.rows import Rows

_MOST_STORED = 8e7  # entries
# For a partial elimination: the most neighbours, the largest step and the most work; and the share that it must take.
_PAIRWISE_LIMITS, _HIGHER_ORDER_LIMITS, _WORTHWHILE = (2, 2**16, 1e8), (6, 2**7, 1e8), 0.2
_FIRST_ROWS, _FIRST_CANDIDATES, _WORK_BETWEEN_POLLS = 128, 2048, 3 * 10**6


def list_by_elimination(graph: FactorGraph, budget: Budget, wanted: Wanted, most_work: float) -> Listing | None:
    """List what is wanted, unless elimination takes more work or time."""
    order = narrow_order(graph, budget, most_work, _MOST_STORED)
    if order is None or (done := eliminated(graph, order, budget)) is None:
        return None
    (buckets, costs, _), least, n = done, least_excess(*done), graph.n_variables
    limit = wanted.given(graph, least).ceiling
    if least == math.inf or least > limit:
        return Listing.of_none(n, least, True)
    return _completed(buckets, costs, np.zeros((1, n), np.int64), np.array([least]), budget, wanted, limit)


def list_around_core(
    graph: FactorGraph, budget: Budget, wanted: Wanted, list_core: Callable[[FactorGraph, np.ndarray, Wanted], Listing]
) -> Listing | None:
    """Eliminate the variables with few neighbours, if there are enough, and have the graph of the others listed.

    A labelling of that core costs as much as its best completion, so the k best of all complete the core's k best.
    """
    order = elimination_order(graph, budget, *(_HIGHER_ORDER_LIMITS if graph.n_factors else _PAIRWISE_LIMITS))
    if len(order.variable) < _WORTHWHILE * graph.n_variables or (done := eliminated(graph, order, budget)) is None:
        return None
    (buckets, costs, taken), kept = done, np.delete(np.arange(graph.n_variables), order.variable)
    tables = CostTables(graph.n_labels, buckets.scope, buckets.scope_start, costs, buckets.place)
    core, offset = subtables(tables, buckets.left, kept, graph)
    offset, loss = offset + taken, blur(graph, wanted.ceiling)
    found = list_core(core, kept, wanted._replace(ceiling=max(wanted.ceiling - offset, 0.0) + loss))
    if not len(found.excess):
        return Listing.of_none(graph.n_variables, found.rest + offset)
    roots = np.zeros((len(found.excess), graph.n_variables), np.int64)
    roots[:, kept] = found.rows.written(len(kept))
    limit = wanted.given(graph, found.excess[0] + offset + loss).ceiling + 2 * loss
    whole = _completed(buckets, costs, roots, found.excess + offset, budget, wanted, limit)
    return whole._replace(rest=min(whole.rest, found.rest + offset), complete=whole.complete and found.complete)


def _completed(
    buckets: Buckets,
    costs: np.ndarray,
    roots: np.ndarray,
    least: np.ndarray,
    budget: Budget,
    wanted: Wanted,
    limit: float,
) -> Listing:
    """List the completions of the roots, which label what no step takes. Each one's `least` excess is in order."""
    n, spare, size, listed = roots.shape[1], int(buckets.n_labels.sum()), len(roots), 0
    keys = np.empty(_FIRST_CANDIDATES + 2 * (size + spare))
    items, keys[:size] = np.empty(len(keys), np.int64), least
    items[:size] = ~np.arange(size)
    rows, excess = np.empty((min(wanted.size, _FIRST_ROWS, 1 + 2**20 // (n + 1)), n), np.int64), np.empty(_FIRST_ROWS)
    while True:
        size, listed = _take_best(
            buckets, costs, roots, keys, items, size, rows, excess, listed, limit, np.empty(spare)
        )
        if size == 0 or listed == wanted.size or budget.exhausted():
            rest = min(float(keys[0]), limit) if size else limit
            return Listing(Rows.of(rows[:listed]), excess[:listed], rest, size == 0 or listed == wanted.size)
        wanted.require_room(listed + size)
        if size > (missing := wanted.size - listed):  # a sorted array is a heap
            kept, size = keys[:size].argsort()[:missing], missing
            keys[:size], items[:size] = keys[kept], items[kept]
            limit = float(keys[size - 1])
        if 2 * size + spare > len(keys):
            keys, items = np.resize(keys, 2 * len(keys)), np.resize(items, 2 * len(keys))
        if listed == len(rows):
            length = min(2 * listed, wanted.size)
            rows, excess = np.resize(rows, (length, n)), np.resize(excess, length)


@kernel(allocates=False)
def _take_best(
    buckets: Buckets,
    costs: np.ndarray,
    roots: np.ndarray,
    keys: np.ndarray,
    items: np.ndarray,
    size: int,
    rows: np.ndarray,
    excess: np.ndarray,
    listed: int,
    limit: float,
    sums: np.ndarray,
) -> tuple[int, int]:
    """Write out the heap's best candidates and queue their deviations, while there is room. Return both counts.

    A candidate is a listed row, a step and a label in one number; or the complement of a root's number.
    """
    n_steps, base, work = len(buckets.variable), len(sums), 0
    while size and listed < len(rows) and size + len(sums) <= len(keys) and work < _WORK_BETWEEN_POLLS:
        labels, excess[listed], end = rows[listed], keys[0], n_steps
        item, size = heap_pop(keys, items, size), size - 1
        parent = rows[item // base // n_steps] if item >= 0 else roots[~item]
        for variable in range(len(labels)):
            labels[variable] = parent[variable]
        if item >= 0:
            end = item // base % n_steps
            labels[buckets.variable[end]] = item % base
        for step in range(end - 1, -1, -1):
            variable = buckets.variable[step]
            width, labels[variable], best = buckets.n_labels[variable], 0, 0
            for label in range(width):
                sums[label] = 0.0
            for member in range(buckets.first[step], buckets.first[step + 1]):
                table, stride = buckets.members[member], 1
                for link in range(buckets.scope_start[table], buckets.scope_start[table + 1]):
                    stride = 1 if buckets.scope[link] == variable else stride * buckets.n_labels[buckets.scope[link]]
                entry = entry_under(buckets, table, labels)
                for label in range(width):
                    sums[np.uint64(label)] += costs[np.uint64(entry + label * stride)]
                work += width + 8
            for label in range(width):
                best = label if sums[label] < sums[best] else best
            for label in range(width):
                key = excess[listed] + (sums[label] - sums[best])
                if key <= limit and key < np.inf and label != best:
                    size = heap_push(keys, items, size, key, (listed * n_steps + step) * base + label)
            labels[variable] = best
        listed, work = listed + 1, work + n_steps
    return size, listed
