"""Turning nearly consistent pseudomarginals into a point of the local polytope, which bounds its optimum above."""

import numpy as np

from polymrf.kernels import kernel
from polymrf.model import FactorGraph
from polymrf.model.terms import Factors, Pairs, Tables, term_cost
from polymrf.solvers.explicit import FEASIBLE_WITHIN
from polymrf.solvers.tracker import Tracker

# Less mass than this is rounding error, which must not keep an optimum of zero from being met.
_NOISE = 1e-12


def offer_repaired(
    graph: FactorGraph,
    tracker: Tracker,
    marginals: np.ndarray,
    terms: np.ndarray,
    entries: np.ndarray,
    mass: np.ndarray,
) -> None:
    """Offer the tracker a feasible point with these flat marginals, which must be nonnegative and not all zero.

    Term ``terms[i]`` (rising, counting the pairs and then the factors) has `mass[i]` on its row-major entry
    ``entries[i]``. Mass that the marginals have no room for is taken off, and what they still lack is filled
    in label order. If that would put more than 1e-9 on a term's forbidden entries, nothing is offered.
    """
    n, least = graph.n_variables, graph.extremes.least
    marginals = marginals / np.repeat(np.add.reduceat(marginals, graph.label_start[:-1]), graph.n_labels)
    marginals[marginals < _NOISE] = 0.0
    used = np.flatnonzero(marginals)
    excess = marginals[used] @ (graph.unary[used] - np.repeat(least[:n], graph.n_labels)[used])
    variables, scope_start = graph.scopes
    arity, first = np.diff(scope_start).max(), np.searchsorted(terms, np.arange(len(least) - n + 1))
    excess += _fill_terms(
        *(
            graph.n_labels,
            graph.pairs,
            graph.factors,
            graph.tables,
            graph.label_start,
            variables,
            scope_start[n:],
            least[n:],
        ),
        *(marginals, first, entries, mass, np.zeros(n, np.int64), np.zeros((arity, graph.n_labels.max()))),
    )
    tracker.offer_point(marginals, float(excess))


@kernel(allocates=False)
def _fill_terms(
    n_labels: np.ndarray,
    pairs: Pairs,
    factors: Factors,
    tables: Tables,
    label_start: np.ndarray,
    variables: np.ndarray,
    scope_start: np.ndarray,
    least: np.ndarray,
    marginals: np.ndarray,
    first: np.ndarray,
    entries: np.ndarray,
    mass: np.ndarray,
    labels: np.ndarray,
    room: np.ndarray,
) -> float:
    total = 0.0
    for term in range(len(least)):
        scope = variables[scope_start[term] : scope_start[term + 1]]
        for axis, variable in enumerate(scope):
            for label in range(n_labels[variable]):
                room[axis, label] = marginals[label_start[variable] + label]
        item, filling, stray = first[term], False, 0.0
        while True:
            if item < first[term + 1]:
                entry, amount = entries[item], mass[item]
                for variable in scope[::-1]:
                    entry, labels[variable] = divmod(entry, n_labels[variable])
                item += 1
            else:
                for axis, variable in enumerate(scope):
                    label = labels[variable] if filling else 0
                    while label < n_labels[variable] - 1 and room[axis, label] <= 0:
                        label += 1
                    labels[variable] = label
                filling, amount = True, 1.0
            for axis, variable in enumerate(scope):
                amount = min(amount, room[axis, labels[variable]])
            if amount > 0:
                for axis, variable in enumerate(scope):
                    room[axis, labels[variable]] -= amount
                cost = term_cost(n_labels, pairs, factors, tables, term, labels) - least[term]
                stray, total = (
                    (stray + amount, total) if cost == np.inf or amount < _NOISE else (stray, total + amount * cost)
                )
            elif filling:
                break
        if stray > FEASIBLE_WITHIN:
            return np.inf
    return total
