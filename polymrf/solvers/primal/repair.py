"""Making a labelling meet the rows, by iterated conditional modes under a rising exact penalty.

A unit of a row's overuse costs its multiplier plus a margin, and a unit of slack earns the multiplier less the margin.
A small margin makes the cheapest changes first. A large one keeps the rows, and then spends their slack.
"""

from collections.abc import Callable

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.buckets import bucket_order
from polymrf.model import FactorGraph
from polymrf.model.constraint_sets import RowSet, row_set
from polymrf.model.terms import GraphCosts, cost_under
from polymrf.solvers.core.run import Run

_FIRST_MARGIN, _GROWTH, _MOST_PASSES = 2.0**-10, 2.0, 60  # the first of a typical cost
_FORBIDDEN = 2.0**40  # times that cost


def offer_repaired(run: Run, rows: RowSet, multipliers: np.ndarray, labels: np.ndarray, gently: bool = True) -> None:
    """Start from the least margin, or unless `gently` from one that keeps these labels near the rows."""
    graph, labels, row = run.graph, labels.astype(np.int64), rows.row
    order, start = bucket_order(rows.labels, len(graph.unary))
    by_label = start, row[order], rows.weights[order].astype(float)
    overuse, cost = rows.overuse_by(labels, graph.label_start), typical_difference(graph)
    margin = (_FIRST_MARGIN if gently else 1.0) * cost / typical_weights(rows)
    for _ in range(_MOST_PASSES):
        prices = np.stack([np.maximum(multipliers - margin, 0.0), multipliers + margin])
        changed = _descend(graph.costs, *graph.incidence, *by_label, prices, _FORBIDDEN * cost, overuse, labels)
        is_feasible = overuse.max(initial=0.0) <= 0
        if is_feasible and not changed and (not prices[0] @ overuse or run.exhausted()):
            break
        # Once out of time, end in a few more passes.
        margin = margin * (_GROWTH**4 if run.exhausted() else _GROWTH)
    run.offer_labels(labels)


def rounding_offer(run: Run) -> Callable[[np.ndarray], object]:
    """Return a function that offers the rounding of an LP's point, repaired if the run has constraints."""
    if not run.best.constraints:
        return run.offer_labels
    rows = row_set(run.best.constraints, run.graph.label_start)

    def offer(labels: np.ndarray) -> None:
        run.offer_labels(labels)
        offer_repaired(run, rows, np.zeros(len(rows.limits)), labels, gently=False)

    return offer


def typical_weights(rows: RowSet) -> np.ndarray:
    return np.maximum(np.bincount(rows.row, rows.weights, len(rows.limits)) / np.diff(rows.start).clip(1), 1.0)


def typical_difference(graph: FactorGraph) -> float:
    """Return the median of the labels' own positive excesses, or else of the terms' spreads."""
    own = graph.unary - graph.extremes.least[: graph.n_variables].repeat(graph.n_labels)
    for sizes in own, graph.extremes.spread:
        if len(positive := sizes[(sizes > 0) & (sizes < np.inf)]):
            return float(np.median(positive[:: 1 + len(positive) // 1000]))
    return 1.0


@kernel(allocates=False)
def _descend(
    costs: GraphCosts,
    terms: np.ndarray,
    term_start: np.ndarray,
    start: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    prices: np.ndarray,
    forbidden: float,
    overuse: np.ndarray,
    labels: np.ndarray,
) -> bool:
    """Give each variable its best label in turn. `prices` has each row's for slack, and then for overuse."""
    changed, n = False, len(labels)
    for variable in range(n):
        first, current, best, cheapest = costs.label_start[variable], labels[variable], labels[variable], np.inf
        for entry in range(start[first + current], start[first + current + 1]):
            overuse[rows[entry]] -= weights[entry]
        for label in range(costs.n_labels[variable]):
            labels[variable] = label
            total = costs.unary[first + label] - costs.least[variable]
            for entry in range(start[first + label], start[first + label + 1]):
                below = min(max(-overuse[rows[entry]], 0.0), weights[entry])
                total += below * prices[0, rows[entry]] + (weights[entry] - below) * prices[1, rows[entry]]
            for term in terms[term_start[variable] : term_start[variable + 1]]:
                if total > cheapest:
                    break
                total += min(cost_under(costs, n + term, labels) - costs.least[n + term], forbidden)
            if total < cheapest or (total == cheapest and label == current):
                best, cheapest = label, total
        labels[variable], changed = best, changed | (best != current)
        for entry in range(start[first + best], start[first + best + 1]):
            overuse[rows[entry]] += weights[entry]
    return changed
