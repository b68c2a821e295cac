"""Fusion moves (Lempitsky and others 2010) and partition crossover, which never make a labelling worse."""

import numpy as np

from polymrf.budget import Budget
from polymrf.kernels import kernel
from polymrf.kernels.maxflow import push_flow
from polymrf.kernels.union_find import root_of
from polymrf.model.terms import GraphCosts, term_cost
from polymrf.solvers.primal.landscape import Landscape, cost_of

_FLOW_STEPS, _STEPS_AN_EDGE = 10**7, 40


def fused(land: Landscape, labels: np.ndarray, proposal: np.ndarray, budget: Budget) -> np.ndarray:
    """Take the proposal wherever roof duality shows that it pays. For pairwise graphs.

    A proposal of one label throughout makes this an expansion move, which is exact for metric costs.
    """
    own = land.label_start[:-1]
    excess = land.unary[own + proposal] - land.unary[own + labels]
    edges, flips, residual = _binary_choice(land, labels.copy(), proposal, excess)
    return np.where(sure_takers(excess, edges, flips, residual, budget), proposal, labels)


def sure_takers(
    excess: np.ndarray, edges: np.ndarray, flips: np.ndarray, residual: np.ndarray, budget: Budget
) -> np.ndarray:
    """Mark the nodes of a signed network that roof duality puts on side 1; none if the budget runs out."""
    flow, side = np.zeros(len(edges)), np.empty(len(excess), np.int8)
    while not budget.should_stop():
        if push_flow(excess, edges, flips, residual, flow, side, _FLOW_STEPS + _STEPS_AN_EDGE * len(edges))[1]:
            return side == 1
    return np.zeros(len(excess), np.bool_)


@kernel
def _binary_choice(
    land: Landscape, labels: np.ndarray, proposal: np.ndarray, excess: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Split each pair's four costs into shares for its ends, added to `excess`, and one signed edge."""
    ends, count = land.pairs.ends, 0
    edges, flips, residual = np.empty((len(ends), 2), np.int64), np.empty(len(ends), np.bool_), np.empty(ends.shape)
    for pair in range(len(ends)):
        u, v = ends[pair, 0], ends[pair, 1]
        a, b, twist = labels[u], labels[v], 0.0
        for corner in range(4):
            labels[u], labels[v] = proposal[u] if corner & 1 else a, proposal[v] if corner & 2 else b
            half = cost_of(land, pair, labels) / 2
            excess[u] += half if corner & 1 else -half
            excess[v] += half if corner & 2 else -half
            twist += half if 0 < corner < 3 else -half
        labels[u], labels[v] = a, b
        if twist and a != proposal[u] and b != proposal[v]:
            edges[count, 0], edges[count, 1], flips[count] = u, v, twist < 0
            residual[count, 0] = residual[count, 1] = abs(twist)
            count += 1
    return edges[:count], flips[:count], residual[:count]


def crossed(land: Landscape, labels: np.ndarray, proposal: np.ndarray) -> np.ndarray:
    """Take the proposal in each connected region of difference where it is no worse, in linear time."""
    return crossover(land, land.penalty, labels, proposal)


@kernel
def crossover(costs: Landscape | GraphCosts, cap: float, labels: np.ndarray, proposal: np.ndarray) -> np.ndarray:
    """As `crossed`, on a graph's own costs too. No term counts for more than `cap`."""
    n, ends, (scope, start, _) = len(labels), costs.pairs.ends, costs.factors
    parent, change, differs = np.arange(n), np.zeros(n), labels != proposal
    for term in range(len(ends) + len(start) - 1):
        if term < len(ends):
            first = _join(parent, differs, _join(parent, differs, -1, ends[term, 0]), ends[term, 1])
        else:
            first = -1
            for slot in range(start[term - len(ends)], start[term - len(ends) + 1]):
                first = _join(parent, differs, first, scope[slot])
        if first >= 0:
            new = term_cost(costs.n_labels, costs.pairs, costs.factors, costs.tables, term, proposal)
            old = term_cost(costs.n_labels, costs.pairs, costs.factors, costs.tables, term, labels)
            change[first] += min(new, cap) - min(old, cap)
    by_region, result = np.zeros(n), labels.copy()
    for variable in range(n):
        if differs[variable]:
            own = costs.label_start[variable]
            gain = costs.unary[own + labels[variable]] - costs.unary[own + proposal[variable]]
            by_region[root_of(parent, variable)] += change[variable] - gain
    for variable in range(n):
        if differs[variable] and by_region[root_of(parent, variable)] <= 0:  # NaN, if both are forbidden, keeps it
            result[variable] = proposal[variable]
    return result


@kernel(allocates=False, inline=True)
def _join(parent: np.ndarray, differs: np.ndarray, first: int, variable: int) -> int:
    """Put a variable that differs in the region of its term's `first` such one, or make it that one."""
    if differs[variable] and first >= 0:
        parent[root_of(parent, variable)] = root_of(parent, first)
    return variable if differs[variable] and first < 0 else first
