"""Variable elimination (Bertelè and Brioschi 1972; Dechter 1999): of all variables, or of those with few neighbours.

A step replaces the terms on one variable by their sum's minimum over its labels, which changes no least energy.
"""

import numpy as np
from numpy.typing import ArrayLike

from polymrf.budget import Budget
from polymrf.evidence import Argument
from polymrf.evidence.steps import STOP, Step, listed_terms
from polymrf.kernels.sums import accurate_sum
from polymrf.model import FactorGraph
from polymrf.model.cost_tables import CostTables, float_tables
from polymrf.model.min_fill import Order, elimination_order
from polymrf.model.subgraphs import subtables
from polymrf.rounding import EXACT_BELOW, lowered, sum_error
from polymrf.solvers.core.reduction import Reduction
from polymrf.solvers.core.run import Run
from polymrf.solvers.exact.buckets import Buckets, backward, buckets_for, decode, forward, with_room

_MOST_NEIGHBOURS = 26
_LARGEST_STEP, _MOST_STORED = 2**26, 8e7  # entries
# For a partial elimination: pairwise models stay pairwise, and others get no large tables.
# Each is the most neighbours, the largest step and the most work.
_PAIRWISE_LIMITS, _HIGHER_ORDER_LIMITS = (2, 2**16, 1e8), (6, 2**7, 1e8)


def eliminate_all(run: Run, most_work: float = 2e9) -> None:
    """Solve exactly, if a greedy order visits at most `most_work` entries; else do nothing."""
    graph = run.graph
    order = narrow_order(graph, run, most_work, _MOST_STORED)
    if order is not None and (done := eliminated(graph, order, run)) is not None:
        (buckets, costs, _), labels = done, np.empty(graph.n_variables, np.int64)
        decode(buckets, costs, labels)
        run.offer_labels(labels)
        least = lowered(least_excess(*done), len(buckets.scope_start) + len(labels), graph.integral)
        steps = (_step(order, (), ()), STOP) if run.certifies else None
        run.offer_bound(least, "elimination", Argument.COMPLETE_SEARCH, steps)
        run.record()


def exact_min_marginals(
    graph: FactorGraph, budget: Budget, most_work: float = 2e9
) -> tuple[np.ndarray, np.ndarray] | None:
    """Bracket, to within rounding, the least excess of a labelling with each label, laid out as `graph.unary`.

    Return None if a greedy order visits over `most_work` entries, or the budget runs out. The floor must be finite.
    """
    order = narrow_order(graph, budget, most_work, _MOST_STORED / 2)
    if order is None or (done := eliminated(graph, order, budget)) is None:
        return None
    (buckets, costs, _), beliefs = done, np.empty(len(done[1]))
    if not backward(buckets, costs, beliefs, np.zeros(graph.n_variables), budget):
        return None
    values = least_excess(*done) + beliefs[: len(graph.unary)]
    # Each value is the optimum, plus a difference at each step of two sums that are no larger than the value.
    is_exact = (values == np.inf) | (graph.integral & (values < EXACT_BELOW))
    error = sum_error(3 * (len(buckets.scope_start) + graph.n_variables), np.where(is_exact, 0.0, values))
    return values - error, values + error


def without_small_degrees(run: Run, least_share: float) -> Reduction | None:
    """Eliminate the variables with few neighbours, if they are at least this share."""
    graph = run.graph
    order = elimination_order(graph, run, *(_HIGHER_ORDER_LIMITS if graph.n_factors else _PAIRWISE_LIMITS))
    if len(order.variable) < least_share * graph.n_variables or run.exhausted():
        return None
    if (done := eliminated(graph, order, run)) is None:
        return None
    (buckets, costs, taken), kept = done, np.delete(np.arange(graph.n_variables), order.variable)
    tables, left = CostTables(graph.n_labels, buckets.scope, buckets.scope_start, costs, buckets.place), buckets.left

    def extend(labels: np.ndarray) -> np.ndarray:
        whole = np.zeros(graph.n_variables, np.int64)
        whole[kept] = labels
        decode(buckets, costs, whole)
        return whole

    roundings = (
        len(tables.scope_start) - len(left) + len(order.variable) + int(np.bincount(tables.scope).max(initial=0))
    )
    target, offset = subtables(tables, left, kept, graph)
    steps = _step(order, *listed_terms(target))
    return Reduction("elimination", target, offset + taken, roundings, lambda labels: labels[kept], extend, steps)


def _step(order: Order, *terms_left: ArrayLike) -> Step:
    return Step("eliminate", (order.variable, np.diff(order.bag_start), order.bags, *terms_left))


def narrow_order(graph: FactorGraph, budget: Budget, most_work: float, most_stored: float) -> Order | None:
    order = elimination_order(graph, budget, _MOST_NEIGHBOURS, min(most_work, _LARGEST_STEP), most_work)
    return order if len(order.variable) == graph.n_variables and order.table_start[-1] <= most_stored else None


def eliminated(graph: FactorGraph, order: Order, budget: Budget) -> tuple[Buckets, np.ndarray, float] | None:
    """Return the terms and each step's table, their costs, and a constant that was taken from them."""
    tables, taken = float_tables(graph), np.empty(len(order.variable))
    buckets = buckets_for(tables, order, np.zeros(len(taken)))
    costs = with_room(tables, buckets)
    return (buckets, costs, accurate_sum(taken)) if forward(buckets, costs, taken, budget) else None


def least_excess(buckets: Buckets, costs: np.ndarray, taken: float) -> float:
    return taken + accurate_sum(costs[buckets.place[buckets.left]])
