"""Inequalities on the variables' labels that follow from forbidden entries: nogoods and cliques.

Labels are numbered as the first columns of the local polytope.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from polymrf.kernels import kernel
from polymrf.model import FactorGraph

_STARTS = 3  # cliques grown from each label


class Nogoods(NamedTuple):
    """A row has labels of each variable of its term, and the term forbids every entry made of them."""

    rows: sparse.csr_array
    limits: np.ndarray  # so at most this many are taken: the term's arity less one
    terms: np.ndarray


def nogoods(graph: FactorGraph, entries: np.ndarray) -> Nogoods:
    """Write rows that rule out these entries. Those that differ only in the last variable's label share a row."""
    (variables, scope_start), start = graph.scopes, graph.entry_start
    term, arity = np.searchsorted(start, entries, side="right") - 1, np.diff(scope_start)
    place = scope_start[term + 1] - 1
    rest, label = np.divmod(entries - start[term], graph.n_labels[variables[place]])
    _, leaders, row = np.unique(entries - label, return_index=True, return_inverse=True)
    rows, columns = [row], [graph.label_start[variables[place]] + label]
    term, place, rest = term[leaders], place[leaders], rest[leaders]
    for back in range(1, arity[term].max(initial=0)):
        longer = np.flatnonzero(arity[term] > back)
        variable = variables[place[longer] - back]
        rest[longer], label = np.divmod(rest[longer], graph.n_labels[variable])
        rows.append(longer)
        columns.append(graph.label_start[variable] + label)
    where = np.concatenate(rows), np.concatenate(columns)
    matrix = sparse.csr_array((np.ones(len(where[0])), where), shape=(len(leaders), len(graph.unary)))
    return Nogoods(matrix, arity[term] - 1.0, term)


def conflict_graph(graph: FactorGraph, forbidden: np.ndarray) -> sparse.csr_array:
    """Join the two labels of each marked entry of a pair's table."""
    start, n, size = graph.entry_start, graph.n_variables, len(graph.unary)
    entries = size + np.flatnonzero(forbidden[size : start[n + graph.n_pairs]])
    term = np.searchsorted(start, entries, side="right") - 1
    ends = graph.pairs.ends[term - n].T
    labels = graph.label_start[ends] + np.divmod(entries - start[term], graph.n_labels[ends[1]])
    return sparse.csr_array((np.ones(labels.size, bool), (labels.ravel(), labels[::-1].ravel())), shape=(size, size))


def violated_cliques(conflicts: sparse.csr_array, variable: np.ndarray, x: np.ndarray, by: float) -> list[np.ndarray]:
    """Grow maximal cliques greedily, heaviest label first, and return those that weigh more than ``1 + by``.

    At most one label of a clique is taken (Padberg 1973). Labels of the same `variable` conflict too.
    """
    order = np.argsort(-x, kind="stable")
    rank, first = np.argsort(order), np.searchsorted(variable, np.arange(variable[-1] + 2))
    return _cliques(conflicts.indptr.astype(np.int64), conflicts.indices.astype(np.int64), variable, first, x, rank, by)


@kernel
def _cliques(
    start: np.ndarray,
    neighbours: np.ndarray,
    variable: np.ndarray,
    first: np.ndarray,
    x: np.ndarray,
    rank: np.ndarray,
    by: float,
) -> list[np.ndarray]:
    found, marked_by = [], np.full(len(x), -1)
    clique, left, covered = np.empty(len(x), np.int64), np.empty(len(x), np.int64), np.full(len(x), -1)
    for seed in range(len(x)):
        if x[seed] <= by:
            continue
        own = np.arange(first[variable[seed]], first[variable[seed] + 1])
        near = np.concatenate((neighbours[start[seed] : start[seed + 1]], own[own != seed]))
        near, starts = near[np.argsort(rank[near])], 0
        for second in near:
            if x[second] <= by or starts == _STARTS:
                break
            if variable[second] == variable[seed] or covered[second] == seed:
                continue
            clique[0], size, weight, count, member, starts = seed, 1, x[seed], len(near), second, starts + 1
            for place in range(count):
                left[place] = near[place]
            while count and (x[member] > 0 or weight > 1 + by):
                clique[size], size, weight, covered[member] = member, size + 1, weight + x[member], seed
                for other in neighbours[start[member] : start[member + 1]]:
                    marked_by[other] = member
                before, count = count, 0
                for other in left[:before]:
                    if other != member and (marked_by[other] == member or variable[other] == variable[member]):
                        left[count], count = other, count + 1
                member = left[0]
            if weight > 1 + by:
                found.append(clique[:size].copy())
    return found
