"""Turning nearly consistent pseudomarginals into a point of the local polytope, whose cost is at least its optimum.

Each term is a transportation problem between its variables' marginals, completed by the north-west corner rule.
"""

from typing import NamedTuple

import numpy as np

from polymrf.kernels import kernel
from polymrf.model import FactorGraph
from polymrf.model.terms import GraphCosts, cost_under
from polymrf.solvers.core.best import FEASIBLE_WITHIN
from polymrf.solvers.core.point import Entries
from polymrf.solvers.core.run import Run

# Less mass than this is rounding error, which must not keep an optimum of zero from being met.
_NOISE = 1e-12


class Terms(NamedTuple):
    """A graph's pairs and then its factors, as kernels read them. A *link* is one variable of one term."""

    costs: GraphCosts
    links: np.ndarray  # each link's variable
    link_start: np.ndarray  # by term
    labels: np.ndarray  # scratch, by variable: they pick the entry that `term_excess` reads


def terms_of(graph: FactorGraph) -> Terms:
    (variables, start), n = graph.scopes, graph.n_variables
    return Terms(graph.costs, variables[n:], start[n:] - n, np.zeros(n, np.int64))


def by_variable(graph: FactorGraph, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
    """Reduce flat `values` over each variable's labels, and give the outcome to every one of those labels."""
    return np.repeat(operation.reduceat(values, graph.label_start[:-1]), graph.n_labels)


def unary_excesses(graph: FactorGraph) -> np.ndarray:
    return graph.unary - np.repeat(graph.extremes.least[: graph.n_variables], graph.n_labels)


def offer_repaired(run: Run, marginals: np.ndarray, entries: Entries, extra: float = 0.0) -> None:
    """Offer the run a feasible point with these flat marginals, which must be nonnegative and not all zero.

    Mass of `entries` that the marginals have no room for is taken off, and what they still lack is filled
    in label order. If that would put more than 1e-9 on a term's forbidden entries, nothing is offered. Costs
    that the graph does not hold add `extra`.
    """
    graph = run.graph
    terms, marginals = terms_of(graph), marginals / by_variable(graph, np.add, marginals)
    marginals[marginals < _NOISE] = 0.0
    used = np.flatnonzero(marginals)
    excess = (marginals[used] * unary_excesses(graph)[used]).sum()  # a dot product would wake BLAS's threads
    entry_start = np.searchsorted(entries.term, np.arange(len(terms.link_start)))
    room = np.zeros((np.diff(terms.link_start).max(initial=0), graph.n_labels.max()))
    most = len(entries.term) + np.add.reduceat(marginals > 0, graph.label_start[:-1], dtype=int)[terms.links].sum()
    filled = Entries(np.empty(most, np.int64), np.empty(most, np.int64), np.empty(most))
    paid, count = _fill_terms(terms, marginals, entries, entry_start, room, filled)
    run.best.offer_point(marginals, float(excess + paid) + extra, Entries(*(part[:count] for part in filled)))


@kernel(allocates=False, inline=True)
def term_excess(terms: Terms, term: int) -> float:
    number = len(terms.labels) + term
    return cost_under(terms.costs, number, terms.labels) - terms.costs.least[number]


@kernel(allocates=False, inline=True)
def _decode(terms: Terms, term: int, entry: int) -> None:
    """Give a term's variables the labels of one of its entries."""
    for link in range(terms.link_start[term + 1] - 1, terms.link_start[term] - 1, -1):
        entry, terms.labels[terms.links[link]] = divmod(entry, terms.costs.n_labels[terms.links[link]])


@kernel(allocates=False)
def has_entry_above(terms: Terms, entries: Entries, least_mass: float, excess: float) -> bool:
    for item, term in enumerate(entries.term):
        _decode(terms, term, entries.entry[item])
        if entries.mass[item] > least_mass and term_excess(terms, term) > excess:
            return True
    return False


@kernel(allocates=False)
def _fill_terms(
    terms: Terms, marginals: np.ndarray, entries: Entries, start: np.ndarray, room: np.ndarray, filled: Entries
) -> tuple[float, int]:
    """Return the terms' total excess, and how many entries were `filled`. `room` is what a term has yet to cover."""
    total, count, labels = 0.0, 0, terms.labels
    for term in range(len(terms.link_start) - 1):
        scope = terms.links[terms.link_start[term] : terms.link_start[term + 1]]
        for axis, variable in enumerate(scope):
            for label in range(terms.costs.n_labels[variable]):
                room[axis, label] = marginals[terms.costs.label_start[variable] + label]
        item, filling, stray = start[term], False, 0.0
        while True:
            if item < start[term + 1]:
                _decode(terms, term, entries.entry[item])
                amount, item = entries.mass[item], item + 1
            else:  # the first label of each variable that has room left
                for axis, variable in enumerate(scope):
                    label = labels[variable] if filling else 0
                    while label < terms.costs.n_labels[variable] - 1 and room[axis, label] <= 0:
                        label += 1
                    labels[variable] = label
                filling, amount = True, 1.0
            for axis, variable in enumerate(scope):
                amount = min(amount, room[axis, labels[variable]])
            if amount > 0:
                entry = 0
                for axis, variable in enumerate(scope):
                    room[axis, labels[variable]] -= amount
                    entry = entry * terms.costs.n_labels[variable] + labels[variable]
                filled.term[count], filled.entry[count], filled.mass[count] = term, entry, amount
                count += amount >= _NOISE  # what is not paid for is left out of the point
                excess = term_excess(terms, term)
                if excess == np.inf or amount < _NOISE:
                    stray += amount
                else:
                    total += amount * excess
            elif filling:
                break
        if stray > FEASIBLE_WITHIN:
            return np.inf, count
    return total, count
