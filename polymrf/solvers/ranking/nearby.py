"""The cheapest changes of one label, whose combinations are a first list and limit the window."""

import numpy as np

from polymrf.kernels import kernel
from polymrf.model import FactorGraph
from polymrf.model.terms import GraphCosts, cost_under


def changes(graph: FactorGraph, labels: np.ndarray) -> np.ndarray:
    """Return what each label adds to a feasible labelling's energy by itself, laid out as `graph.unary`."""
    added = np.empty(len(graph.unary))
    _price_changes(graph.costs, *graph.incidence, labels.copy(), added)
    return added


def with_cheapest(graph: FactorGraph, labels: np.ndarray, added: np.ndarray, count: int) -> np.ndarray:
    """Mark these labels, and at most `count` others that add least."""
    taken, added = graph.label_start[:-1] + labels, added.copy()
    allowed, added[taken] = np.zeros(len(added), bool), np.inf
    cheapest = added.argpartition(count)[:count] if count < len(added) else np.arange(len(added))
    allowed[cheapest[added[cheapest] < np.inf]] = allowed[taken] = True
    return allowed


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
