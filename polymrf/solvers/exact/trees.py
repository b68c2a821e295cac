"""Dynamic programming: on a whole forest, which on a chain is Viterbi's algorithm (1967), or on a graph's trees."""

import math

import numpy as np
from numpy.typing import ArrayLike

from polymrf.arrays import starts_of
from polymrf.evidence import Argument, LocalDuals
from polymrf.evidence.steps import STOP, Step, listed_terms
from polymrf.kernels.sums import accurate_sum
from polymrf.model import FactorGraph
from polymrf.model.leaves import Peeled, folded, leaves_first, peeled
from polymrf.rounding import EXACT_BELOW, lowered, sum_error
from polymrf.solvers.core.reduction import Reduction
from polymrf.solvers.core.run import Run

_STAGE = "dynamic programming"
_ROUNDINGS = 4  # at each variable: a cost less its least, a message, the parent's sum, and that less its least


def solve_forest(run: Run) -> bool:
    """Solve a pairwise graph, or return False if it has a cycle.

    The messages are multipliers of the local polytope. In exact arithmetic they would leave a least cost of 0 in
    every pair, and the constants that were taken in the variables. So their bound is short by at most the errors of
    all steps, each of which is bounded by that step's largest finite result.
    """
    graph = run.graph
    order, pair, kept = leaves_first(graph)
    if len(order) < graph.n_variables:
        return False
    ends, link_start = graph.pairs.ends, np.full(2 * graph.n_pairs, -1)
    start = starts_of(graph.n_labels[ends[:, 0]])
    link_start[::2], moved = start[:-1], np.empty(start[-1])
    costs, taken, magnitude = folded(graph, order, pair, (moved, start))
    if (least := accurate_sum(taken)) == math.inf:
        run.offer_infeasible()
    else:
        run.offer_labels(Peeled(costs, order, pair, kept).decode(order[:0]))
        # Beside huge penalties, the costs of the best labelling alone have far smaller errors than the multipliers.
        steps = (_step(graph, order, pair, (), ()), STOP) if run.certifies else None
        searched = lowered(least, _ROUNDINGS * len(order), graph.integral)
        run.offer_bound(searched, _STAGE, Argument.COMPLETE_SEARCH, steps)
        magnitude += graph.totals.spread + least
        error = 0.0 if graph.integral and 2 * magnitude < EXACT_BELOW else sum_error(2 * _ROUNDINGS, magnitude)
        run.offer_bound(max(least - error, 0.0), _STAGE, LocalDuals(graph.n_labels, ends.ravel(), link_start, moved))
    run.record()
    return True


def without_trees(run: Run, least_share: float, most_entries: float) -> Reduction | None:
    """Eliminate the variables with one neighbour, again and again, if they are at least this share."""
    if (found := peeled(run.graph, least_share * run.graph.n_variables, most_entries)) is None:
        return None
    target, offset, back = found
    roundings, steps = _ROUNDINGS * len(back.order), _step(run.graph, back.order, back.pair, *listed_terms(target))
    return Reduction("elimination", target, offset, roundings, lambda labels: labels[back.kept], back.decode, steps)


def _step(graph: FactorGraph, order: np.ndarray, pair: np.ndarray, *terms_left: ArrayLike) -> Step:
    has_parent = pair[order] >= 0
    children = order[has_parent]
    return Step("eliminate", (order, has_parent, graph.pairs.ends[pair[children]].sum(axis=1) - children, *terms_left))
