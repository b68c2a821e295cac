"""Substitution, or functional elimination (Favier, de Givry, Legarra and Schiex 2011).

Where a pair leaves each label of u at most one partner at v that costs no more than the best labelling does, every
labelling as good has that partner. So v follows u, and its terms move there.
"""

import numpy as np

from polymrf.arrays import ranges
from polymrf.evidence.steps import listed_terms, step
from polymrf.kernels import kernel
from polymrf.model.cost_tables import CostTables, float_tables
from polymrf.model.subgraphs import Relabelling, relabelled
from polymrf.solvers.core.reduction import Reduction
from polymrf.solvers.core.run import Run

_ROUNDINGS = 3  # at most four terms fall on the same variables


def substituted(run: Run, least_share: float) -> Reduction | None:
    """Merge followers into their leaders, one each, if the graph is pairwise and has enough of them."""
    graph, excess = run.graph, run.excess
    n, extremes, fewest = graph.n_variables, graph.extremes, max(least_share * graph.n_variables, 1)
    if graph.n_factors or np.count_nonzero((extremes.forbids | (extremes.spread > excess))[n:]) < fewest:
        return None
    leader, partner, taken = np.arange(n), np.zeros(len(graph.unary), np.int64), np.zeros(n, bool)
    _match(float_tables(graph), min(excess, np.finfo(float).max), taken, leader, partner)
    follows = leader != np.arange(n)
    if follows.sum() < fewest:
        return None
    # A follower's labels are read at its leader's, in the second half of the readings.
    own_labels = np.arange(len(partner)) - np.repeat(graph.label_start[:-1], graph.n_labels)
    first, place = graph.label_start[leader] + follows * len(partner), (np.cumsum(~follows) - 1)[leader]
    how = Relabelling(place, first, np.concatenate([own_labels, partner]), graph.n_labels[~follows])
    if (built := relabelled(graph, how, ~taken)) is None:
        return None
    partners = partner[ranges(graph.label_start[leader[follows]], graph.n_labels[leader[follows]])]
    steps = step("follow", leader, partners, *listed_terms(built[0]))
    return Reduction("presolve", *built, _ROUNDINGS, lambda labels: labels[~follows], how.decode, steps)


@kernel(allocates=False)
def _match(tables: CostTables, limit: float, taken: np.ndarray, leader: np.ndarray, partner: np.ndarray) -> None:
    """Find disjoint pairs that leave each label of one end at most one partner within `limit`.

    The partners are laid out as the variables' own costs. A leader has no more labels than its follower, so that no
    table grows.
    """
    n_labels, start = tables.n_labels, tables.cost_start
    for term in range(len(leader), len(start) - 1):
        for side in range(2):
            u, v = tables.scope[tables.scope_start[term] + side], tables.scope[tables.scope_start[term] + 1 - side]
            if taken[u] or taken[v] or n_labels[u] > n_labels[v]:
                continue
            u_stride, v_stride = (1, n_labels[u]) if side else (n_labels[v], 1)
            table, partners = tables.cost[start[term] :], partner[start[u] : start[u + 1]]
            if _find_partners(table, u_stride, v_stride, n_labels[v], limit, partners):
                leader[v], taken[u], taken[v] = u, True, True


@kernel(allocates=False)
def _find_partners(
    table: np.ndarray, stride: int, other_stride: int, n_others: int, limit: float, partners: np.ndarray
) -> bool:
    """Note each label's one partner within `limit`, or 0 if it has none. Return False if a label has two."""
    for label in range(len(partners)):
        partners[label], found = 0, False
        for other in range(n_others):
            if table[label * stride + other * other_stride] <= limit:
                if found:
                    return False
                partners[label], found = other, True
    return True
