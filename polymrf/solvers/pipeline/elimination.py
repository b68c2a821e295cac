"""Minimising variables out: all of them, which is dynamic programming, or those with few neighbours."""

import numpy as np

from polymrf.budget import Budget
from polymrf.kernels import kernel
from polymrf.kernels.sums import accurate_sum
from polymrf.model import FactorGraph
from polymrf.solvers.pipeline.flat import Flat, flatten
from polymrf.solvers.pipeline.ordering import Order, elimination_order
from polymrf.solvers.pipeline.trackers import Reduction, lowered
from polymrf.solvers.tracker import Tracker

_MOST_NEIGHBOURS = 26
_LARGEST_STEP, _MOST_STORED = 2**26, 8e7  # entries; a stored one takes 12 bytes
_WORK_BETWEEN_POLLS = 10**7
# For a partial elimination: pairwise models stay pairwise, and others get no large tables.
_PAIRWISE_LIMITS, _HIGHER_ORDER_LIMITS = (2, 2**16, 1e8), (6, 2**7, 1e8)


def eliminate_all(graph: FactorGraph, tracker: Tracker, most_work: float = 2e9) -> None:
    """Solve exactly, if a greedy order visits at most `most_work` entries; else do nothing."""
    order = elimination_order(graph, tracker, _MOST_NEIGHBOURS, min(most_work, _LARGEST_STEP), most_work)
    if len(order.variable) < graph.n_variables or order.table_start[-1] > _MOST_STORED:
        return
    if (done := _eliminated(flatten(graph), order, tracker)) is not None:
        flat, choices, left = done
        tracker.offer_labels(_decoded(graph, order, choices, np.zeros(graph.n_variables, np.int64)))
        least = accurate_sum(flat.costs[flat.entry_start[left]])
        tracker.offer_bound(lowered(least, len(flat.scope_start), graph.integral), "elimination", source="search")
        tracker.record()


def without_small_degrees(graph: FactorGraph, budget: Budget, fewest: float = 1) -> Reduction | None:
    """Eliminate the variables with few neighbours, if there are at least `fewest`."""
    order = elimination_order(graph, budget, *(_HIGHER_ORDER_LIMITS if graph.n_factors else _PAIRWISE_LIMITS))
    if len(order.variable) < fewest or budget.exhausted():
        return None
    if (done := _eliminated(flatten(graph), order, budget)) is None:
        return None
    (flat, choices, left), kept = done, np.delete(np.arange(graph.n_variables), order.variable)

    def decode(labels: np.ndarray) -> np.ndarray:
        whole = np.zeros(graph.n_variables, np.int64)
        whole[kept] = labels
        return _decoded(graph, order, choices, whole)

    roundings = len(flat.scope_start) - len(left) + int(np.bincount(flat.variables).max())
    return Reduction(flat.model_of(left, kept), lambda labels: labels[kept], decode, roundings, "elimination")


def _eliminated(flat: Flat, order: Order, budget: Budget) -> tuple[Flat, np.ndarray, np.ndarray] | None:
    """Return the terms with each step's table after them, each entry's best label, and the terms that are left."""
    n_steps, n_entries = len(order.variable), len(flat.costs)
    costs, choices = np.empty(n_entries + order.table_start[-1]), np.empty(order.table_start[-1], np.int32)
    costs[:n_entries] = flat.costs
    flat = Flat(
        flat.n_labels,
        np.concatenate([flat.variables, order.bags]),
        np.concatenate([flat.scope_start, len(flat.variables) + order.bag_start[1:]]),
        np.concatenate([flat.entry_start, n_entries + order.table_start[1:]]),
        costs,
    )
    # A term is used up by the first step that takes one of its variables.
    step_of = np.full(len(flat.n_labels), n_steps)
    step_of[order.variable] = np.arange(n_steps)
    used_at = np.minimum.reduceat(np.append(step_of[flat.variables], n_steps), flat.scope_start[:-1])
    used_at[flat.arity == 0] = n_steps
    terms = used_at.argsort(kind="stable")
    first, step = used_at[terms].searchsorted(np.arange(n_steps + 1)), 0
    space = (_MOST_NEIGHBOURS + 2) * (2 * int((first[1:] - first[:-1]).max(initial=0)) + 2)
    scratch = np.empty(space, np.int64), np.empty((_MOST_NEIGHBOURS + 2) * flat.n_labels.max(initial=0))
    while step < n_steps:
        if step and budget.exhausted():
            return None
        step = _run_steps(flat, order, terms, first, step, step_of, *scratch, choices)
    return flat, choices, terms[first[-1] :]


def _decoded(graph: FactorGraph, order: Order, choices: np.ndarray, labels: np.ndarray) -> np.ndarray:
    _decode(graph.n_labels, order, choices, labels)
    return labels


@kernel(allocates=False)
def _run_steps(
    flat: Flat,
    order: Order,
    terms: np.ndarray,
    first: np.ndarray,
    step: int,
    axis_of: np.ndarray,
    space: np.ndarray,
    sums: np.ndarray,
    choices: np.ndarray,
) -> int:
    """Run steps until it is time to look at the clock, and return the next one.

    The bag's labels count up like an odometer. Row r of `sums` holds, for each label of the variable that goes,
    the terms that depend on only the first r of them, so that most turns add few terms.
    """
    work, costs, n_labels = 0, flat.costs, flat.n_labels
    while step < len(order.variable) and work < _WORK_BETWEEN_POLLS:
        variable, bag = order.variable[step], order.bags[order.bag_start[step] : order.bag_start[step + 1]]
        bucket, depth, width = terms[first[step] : first[step + 1]], len(bag), n_labels[variable]
        count = len(bucket)
        # Row 0 of the strides is the variable's own, and row r that of the bag's r-th.
        strides, offsets = space[: (depth + 1) * count], space[(depth + 1) * count : 2 * (depth + 1) * count]
        counter = space[2 * (depth + 1) * count :]
        begin = counter[depth + 1 :]
        axis_of[variable] = 0
        for axis in range(depth):
            axis_of[bag[axis]] = axis + 1
        _lay_out(flat, bucket, axis_of, depth, strides, offsets, counter, begin)
        row, out = 0, len(costs) - len(choices)
        for entry in range(order.table_start[step], order.table_start[step + 1]):
            for level in range(row, depth + 1):
                here = level * width
                for label in range(width):
                    sums[here + label] = sums[here - width + label] if level else 0.0
                for place in range(level * count + begin[level], (level + 1) * count if level else 0):
                    offsets[place] = offsets[place - count] + counter[level] * strides[place]
                for term in range(begin[level], begin[level + 1]):
                    offset, stride = offsets[level * count + term], strides[term]
                    for label in range(width):
                        sums[here + label] += costs[np.uint64(offset + label * stride)]
            best, least = 0, np.inf
            for label in range(width):
                value = sums[depth * width + label]
                best, least = label if value < least else best, min(value, least)
            costs[out + entry], choices[entry], row = least, best, depth
            while row and counter[row] + 1 == n_labels[bag[row - 1]]:
                counter[row], row = 0, row - 1
            counter[row] += 1
        work, step = work + (order.table_start[step + 1] - order.table_start[step]) * width, step + 1
    return step


@kernel(allocates=False)
def _lay_out(
    flat: Flat,
    bucket: np.ndarray,
    axis_of: np.ndarray,
    depth: int,
    strides: np.ndarray,
    offsets: np.ndarray,
    counter: np.ndarray,
    begin: np.ndarray,
) -> None:
    """Sort the bucket's terms by their last axis, those of axis r starting at `begin[r]`, and zero the counter."""
    count, placed = len(bucket), 0
    for place in range(len(strides)):
        strides[place] = 0
    for level in range(depth + 1):
        counter[level], begin[level] = 0, placed
        for term in bucket:
            scope, last, stride = flat.variables[flat.scope_start[term] : flat.scope_start[term + 1]], 0, 1
            for variable in scope:
                last = max(last, axis_of[variable])
            if last == level:
                for place in range(len(scope) - 1, -1, -1):
                    strides[axis_of[scope[place]] * count + placed] = stride
                    stride *= flat.n_labels[scope[place]]
                offsets[placed], placed = flat.entry_start[term], placed + 1
    begin[depth + 1] = placed


@kernel(allocates=False)
def _decode(n_labels: np.ndarray, order: Order, choices: np.ndarray, labels: np.ndarray) -> None:
    for step in range(len(order.variable) - 1, -1, -1):
        entry = 0
        for other in order.bags[order.bag_start[step] : order.bag_start[step + 1]]:
            entry = entry * n_labels[other] + labels[other]
        labels[order.variable[step]] = choices[order.table_start[step] + entry]
