"""Reduced-cost fixing on the graph as it stands, at O(labels) an edge where the multipliers nearly settle it.

Let each term move its multipliers to all of its variables but the last, and the rest of its cost to that one. A
labelling's excess is then a sum of one part for each variable, which depends on its label and on earlier ones. Taking
each part's minimum gives at least the multipliers' bound B. So a labelling whose excess is at most U has no part more
than U - B above that minimum. The minimum over the earlier variables' surviving labels is higher, and so is the bound
that it gives: a second sweep starts from a smaller gap, which no longer holds the rounding of a fixed-point scale.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from polymrf.budget import WORK_A_SECOND
from polymrf.evidence import Argument
from polymrf.evidence.multipliers import LocalSteps
from polymrf.evidence.steps import STOP, step
from polymrf.kernels import kernel
from polymrf.kernels.buckets import bucket_order
from polymrf.kernels.hints import keep_rolled
from polymrf.kernels.pairwise import pair_cost
from polymrf.kernels.sums import carried_add
from polymrf.model.terms import GraphCosts, cost_under
from polymrf.rounding import ROUNDING_GAP, sum_error
from polymrf.solvers.core.reduction import Reduction
from polymrf.solvers.core.run import Run
from polymrf.solvers.presolve.restriction import removes_share, restricted

_MOST_SWEEPS, _WORTH_REPEATING = 4, 0.5  # another sweep follows one that leaves less than this share of the gap


class _Costs(NamedTuple):
    graph: GraphCosts
    moved: np.ndarray  # this and the next two as in `LocalDuals`
    moved_start: np.ndarray
    unit: float
    due: np.ndarray  # the factors, by their last variable but one
    due_start: np.ndarray


class _Survivors(NamedTuple):
    """Variable v has the labels ``label[label_start[v]:][:size[v]]``, and `part` is laid out alike."""

    label: np.ndarray
    size: np.ndarray
    part: np.ndarray


def fix_by_reduced_costs(run: Run, least_share: float, most_work: float, most_entries: float) -> Reduction | None:
    """Drop the labels that the latest multipliers rule out. Offer the proof if only the run's labelling is left."""
    graph, duals, labels, n = run.graph, run.best.local_duals, run.labels, run.graph.n_variables
    if duals is None or labels is None or (allowed := graph.supported) is None:
        return None
    largest = duals.unit * max(float(duals.values.max(initial=0)), -float(duals.values.min(initial=0)))
    if not largest < np.inf:
        return None
    due = bucket_order(graph.factors.scope[graph.factors.start[1:] - 2], n)
    costs = _Costs(graph.costs, duals.values, duals.start, float(duals.unit), *due)
    left = _Survivors(np.empty(len(allowed), np.int32), np.zeros(n, np.int64), np.empty(len(allowed)))
    _list_allowed(graph.label_start, allowed, left)
    # How many multipliers can meet in one variable's part.
    reach = np.bincount(duals.variables, minlength=n) * (int(graph.factors.arity.max(initial=2)) - 1)
    excess = run.excess * (1 + ROUNDING_GAP)
    gap, scratch = excess - run.best.local_bound, np.zeros((2, n), np.int64)
    removed_in = np.ones(len(allowed), np.int8)
    for _ in range(_MOST_SWEEPS):
        bound = _sweep(costs, left, reach, largest, gap, min(most_work, WORK_A_SECOND * run.remaining), *scratch)
        _add_to_survivors(graph.label_start, left, removed_in)
        if left.size.max() == 1 or not excess - bound < _WORTH_REPEATING * gap or run.exhausted():
            break
        gap = excess - bound
    allowed = removed_in == removed_in.max()
    removed_in[allowed] = 0
    steps = LocalSteps(replace(duals), graph.n_pairs, removed_in)
    if left.size.max() == 1 and np.array_equal(left.label[graph.label_start[:-1]], labels):
        run.offer_bound(
            run.excess, "reduced costs", Argument.COMPLETE_SEARCH, (steps, step("restrict", allowed, (), ()), STOP)
        )
        return None
    if left.size.sum() > len(allowed) / 2 and not removes_share(graph, allowed, least_share):
        return None
    reduction = restricted(graph, allowed, "reduced costs", most_entries=most_entries)
    return reduction and reduction.after(steps)


@kernel(allocates=False)
def _add_to_survivors(label_start: np.ndarray, left: _Survivors, counts: np.ndarray) -> None:
    for variable, size in enumerate(left.size):
        for item in range(label_start[variable], label_start[variable] + size):
            counts[label_start[variable] + left.label[item]] += 1


@kernel(allocates=False)
def _list_allowed(label_start: np.ndarray, allowed: np.ndarray, left: _Survivors) -> None:
    for variable in range(len(left.size)):
        first, count = label_start[variable], 0
        for label in range(label_start[variable + 1] - first):
            left.label[first + count] = label
            count += allowed[first + label]
        left.size[variable] = count


@kernel(allocates=False)
def _sweep(
    costs: _Costs,
    left: _Survivors,
    reach: np.ndarray,
    largest: float,
    gap: float,
    work: float,
    labels: np.ndarray,
    ranks: np.ndarray,
) -> float:
    """Drop each variable's labels in turn. Return the bound on what is left, or -inf if `work` entries do not do."""
    n, m, ends, factors = len(labels), len(costs.graph.pairs.ends), costs.graph.pairs.ends, costs.graph.factors
    for variable in range(n):
        first = costs.graph.label_start[variable]
        for item in range(np.uint64(first), np.uint64(first + left.size[variable])):
            keep_rolled()
            left.part[item] = costs.graph.unary[np.uint64(first + left.label[item])] - costs.graph.least[variable]
    for factor in range(len(factors.table)):
        for link in range(factors.start[factor], factors.start[factor + 1] - 1):
            _add_moved(costs, left, factors.scope[link], 2 * m + link)
    bound, lost, pair = 0.0, 0.0, 0
    for variable in range(n):
        first_pair = pair
        while pair < m and ends[pair, 0] == variable:
            _add_moved(costs, left, variable, 2 * pair)
            pair += 1
        least = _drop_dear(left, variable, costs.graph.label_start[variable], gap, reach[variable], largest)
        bound, lost = carried_add(bound, lost, least)
        for term in range(first_pair, pair):
            work -= left.size[variable] * left.size[ends[term, 1]]
            if work < 0:
                return -np.inf
            if left.size[variable] == 1:
                _pass_row(costs, left, np.uint64(term), left.label[costs.graph.label_start[variable]])
            else:
                _pass_on(costs, left, term, ends[term], 2 * term, labels, ranks)
        for factor in costs.due[costs.due_start[variable] : costs.due_start[variable + 1]]:
            scope = factors.scope[factors.start[factor] : factors.start[factor + 1]]
            _pass_on(costs, left, m + factor, scope, 2 * m + factors.start[factor], labels, ranks)
    return bound + lost


@kernel(allocates=False, inline=True)
def _add_moved(costs: _Costs, left: _Survivors, variable: int, link: int) -> None:
    first, start = costs.graph.label_start[variable], costs.moved_start[link]
    for item in range(first, first + left.size[variable]):
        keep_rolled()
        left.part[np.uint64(item)] += costs.moved[np.uint64(start + left.label[np.uint64(item)])] * costs.unit


@kernel(allocates=False, inline=True)
def _drop_dear(left: _Survivors, variable: int, first: int, gap: float, reach: int, largest: float) -> float:
    """Drop the labels whose part is more than `gap` above the least, and return at most that least."""
    least, count = np.inf, 0
    for item in range(first, first + left.size[variable]):
        keep_rolled()
        least = min(least, left.part[np.uint64(item)])
    # Only the multipliers can be negative, so the summands' sizes exceed their sum by at most twice theirs.
    error = sum_error(reach + 3, abs(least) + gap + 2 * reach * largest)
    for item in range(first, first + left.size[variable]):
        left.label[np.uint64(first + count)] = left.label[np.uint64(item)]
        count += left.part[np.uint64(item)] <= least + gap + 2 * error
    left.size[variable] = count
    return least - error


@kernel(allocates=False, inline=True)
def _pass_row(costs: _Costs, left: _Survivors, pair: int, label: int) -> None:
    """`_pass_on` for the usual case, a pair whose first variable has only this label left."""
    pairs, pool, last = costs.graph.pairs, costs.graph.tables, np.uint64(costs.graph.pairs.ends[pair, 1])
    kind, weight, cap, start = pairs.kind[pair], pairs.weight[pair], pairs.cap[pair], pool.start[pairs.table[pair]]
    floor, moved = costs.graph.least[len(left.size) + int(pair)], costs.moved[costs.moved_start[2 * int(pair)] + label]
    first, width, moved = costs.graph.label_start[last], costs.graph.n_labels[last], moved * costs.unit
    for item in range(np.uint64(first), np.uint64(first + left.size[last])):
        keep_rolled()
        left.part[item] += (
            pair_cost(kind, weight, cap, pool.values, start, width, label, left.label[item]) - floor - moved
        )


@kernel(allocates=False, inline=True)
def _pass_on(
    costs: _Costs, left: _Survivors, term: int, scope: np.ndarray, link: int, labels: np.ndarray, ranks: np.ndarray
) -> None:
    """Add to the last variable's parts the least that the term has left, over the others' surviving labels."""
    last, floor = scope[len(scope) - 1], costs.graph.least[len(labels) + term]
    first = costs.graph.label_start[last]
    for item in range(first, first + left.size[last]):
        labels[last], least, axis = left.label[np.uint64(item)], np.inf, -1
        while axis < len(scope) - 1:
            moved = 0.0
            for axis in range(len(scope) - 1):
                label = labels[scope[axis]] = left.label[costs.graph.label_start[scope[axis]] + ranks[axis]]
                moved += costs.moved[costs.moved_start[link + axis] + label] * costs.unit
            cost = cost_under(costs.graph, len(labels) + term, labels)
            least, axis = min(least, cost - floor - moved), 0
            while axis < len(scope) - 1 and ranks[axis] + 1 == left.size[scope[axis]]:
                ranks[axis], axis = 0, axis + 1
            ranks[axis] += axis < len(scope) - 1
        left.part[np.uint64(item)] += least
