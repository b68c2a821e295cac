"""The cheapest changes of one label, whose combinations are a first list and limit the window."""

import numpy as np

from polymrf.arrays import starts_of
from polymrf.kernels import kernel
from polymrf.model import FactorGraph
from polymrf.model.constraint_sets import propagated, restricted_constraints
from polymrf.model.terms import Factors, GraphCosts, Tables, cost_under
from polymrf.solvers.ranking.stages import Part

_NO_FACTORS = Factors(np.zeros(0, np.int64), np.zeros(1, np.int64), np.zeros(0, np.int64))
_NO_TABLES = Tables(np.zeros(0), np.zeros(1, np.int64))


def changes(graph: FactorGraph, labels: np.ndarray) -> np.ndarray:
    """Return what each label adds to a feasible labelling's energy by itself, laid out as `graph.unary`."""
    added = np.empty(len(graph.unary))
    _price_changes(graph.costs, *graph.incidence, labels.copy(), added)
    return added


def cheapest_changes(part: Part, added: np.ndarray, count: int) -> tuple[Part, np.ndarray]:
    """Keep the centre's labels and about `count` others. Return them as a graph whose changes add up, and as a mask."""
    graph, taken = part.graph, part.graph.label_start[:-1] + part.centre
    others, allowed = added.copy(), np.zeros(len(added), bool)
    others[taken] = np.inf
    cheapest = others.argpartition(count)[:count] if count < len(added) else np.arange(len(added))
    allowed[cheapest[others[cheapest] < np.inf]] = allowed[taken] = True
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
