"""The cheapest changes of one label, whose combinations are a first list and limit the window."""

import math

import numpy as np

from polymrf.arrays import ranges, starts_of
from polymrf.kernels import kernel
from polymrf.model import FactorGraph
from polymrf.model.constraint_sets import propagated, restricted_constraints
from polymrf.model.constraints import Linear
from polymrf.model.terms import Factors, GraphCosts, Tables, cost_under
from polymrf.solvers.ranking.stages import Part

_MOST_COUNTED = 200  # variables
_NO_FACTORS = Factors(np.zeros(0, np.int64), np.zeros(1, np.int64), np.zeros(0, np.int64))
_NO_TABLES = Tables(np.zeros(0), np.zeros(1, np.int64))


def changes(graph: FactorGraph, labels: np.ndarray) -> np.ndarray:
    """Return what each label adds to a feasible labelling's energy by itself, laid out as `graph.unary`."""
    added = np.empty(len(graph.unary))
    _price_changes(graph.costs, *graph.incidence, labels.copy(), added)
    return added


def fewest_within(graph: FactorGraph, labels: np.ndarray, added: np.ndarray, window: float) -> int:
    """Return how many labellings at least lie within the window above this one, if only the graph restricts them.

    Changes to variables that share no term add up. So any r of the j cheapest fit, if the r dearest of those do.
    """
    (scope, start), (terms, first), n = graph.scopes, graph.incidence, graph.n_variables
    others, is_free, costs = added.copy(), np.ones(n, bool), list[float]()
    others[graph.label_start[:-1] + labels] = np.inf
    least = np.minimum.reduceat(others, graph.label_start[:-1])
    for variable in least.argsort()[:_MOST_COUNTED]:
        if is_free[variable] and least[variable] < np.inf:
            costs.append(max(least[variable], 0.0))
            own = n + terms[first[variable] : first[variable + 1]]
            is_free[scope[ranges(start[own], start[own + 1] - start[own])]] = False
    fitting = (int(np.cumsum(costs[j::-1]).searchsorted(window, "right")) for j in range(len(costs)))
    return max((sum(math.comb(j, r) for r in range(most + 1)) for j, most in enumerate(fitting, 1)), default=1)


def cheapest_changes(part: Part, added: np.ndarray, count: int) -> tuple[Part, np.ndarray]:
    """Keep the centre's labels and about `count` others. Return them as a graph whose changes add up, and as a mask."""
    graph, taken = part.graph, part.graph.label_start[:-1] + part.centre
    allowed, finite, pressure = np.zeros(len(added), bool), added < np.inf, _pressure(part)
    allowed[taken], finite[taken] = True, False
    for kind in [finite] if pressure is None else [finite & (pressure == sign) for sign in (-1, 0, 1)]:
        others = np.flatnonzero(kind)
        allowed[others[added[others].argpartition(count)[:count]] if count < len(others) else others] = True
    propagated(part.constraints, graph.label_start, allowed)
    before = starts_of(allowed)
    first = before[graph.label_start]
    free = (counts := first[1:] - first[:-1]) > 1
    own, n_labels, no_pairs = (
        added[allowed][free.repeat(counts)],
        counts[free],
        graph.pairs.subset(np.zeros(0, np.int64)),
    )
    summed = FactorGraph(n_labels, starts_of(n_labels), own, no_pairs, _NO_FACTORS, _NO_TABLES, 0.0)
    left = [each for each in restricted_constraints(part.constraints, graph.label_start, allowed) if each.can_break]
    return Part(summed, left, (before[taken] - first[:-1])[free], np.inf), allowed


def _pressure(part: Part) -> np.ndarray | None:
    """Return whether each label frees (-1) or uses (1) more of the linear constraint that is nearest to a limit.

    The cheapest changes are those that the constraint forbids, so they need partners that make room.
    """
    linear = [each for each in part.constraints if isinstance(each, Linear) and each.can_break]
    if not linear:
        return None

    def room(constraint: Linear) -> float:
        used = constraint.weights[constraint.taken(part.centre)].sum()
        return min(used - constraint.lower, constraint.upper - used) / constraint.most.max()

    tightest, pressure = min(linear, key=room), np.zeros(len(part.graph.unary), np.int8)
    change = tightest.weights - tightest.weights[tightest.taken(part.centre)].repeat(tightest.n_labels)
    pressure[tightest.columns(part.graph.label_start)] = np.sign(change)
    return pressure


@kernel(allocates=False)
def _price_changes(
    costs: GraphCosts, terms: np.ndarray, term_start: np.ndarray, labels: np.ndarray, added: np.ndarray
) -> None:
    for variable in range(len(labels)):
        current, first, width = labels[variable], costs.label_start[variable], costs.n_labels[variable]
        for label in range(width):
            added[first + label] = costs.unary[first + label] - costs.unary[first + current]
        for term in terms[term_start[variable] : term_start[variable + 1]]:
            before = cost_under(costs, len(labels) + term, labels)
            for label in range(width):
                labels[variable] = label
                added[first + label] += cost_under(costs, len(labels) + term, labels) - before
            labels[variable] = current
