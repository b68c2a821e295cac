"""Fusion moves (Lempitsky and others 2010) and partition crossover, which never make a labelling worse."""

import numpy as np

from polymrf.budget import Budget
from polymrf.kernels import kernel
from polymrf.kernels.maxflow import push_flow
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


@kernel
def crossed(land: Landscape, labels: np.ndarray, proposal: np.ndarray) -> np.ndarray:
    """Take the proposal in each connected region of difference where it is no worse, in linear time."""
    result, reached, region = labels.copy(), np.zeros(len(labels), np.bool_), np.empty(len(labels), np.int64)
    counted = np.zeros(len(land.scope_start), np.bool_)
    for root in range(len(labels)):
        if reached[root] or labels[root] == proposal[root]:
            continue
        region[0], reached[root], size, done, change = root, True, 1, 0, 0.0
        while done < size:
            variable, done = region[done], done + 1
            own = land.label_start[variable]
            change += land.unary[own + proposal[variable]] - land.unary[own + labels[variable]]
            for term in land.terms[land.start[variable] : land.start[variable + 1]]:
                if not counted[term]:
                    counted[term], change = True, change + cost_of(land, term, proposal) - cost_of(land, term, labels)
                    for other in land.scope[land.scope_start[term] : land.scope_start[term + 1]]:
                        if not reached[other] and labels[other] != proposal[other]:
                            region[size], reached[other], size = other, True, size + 1
        for variable in region[: size if change <= 0 else 0]:
            result[variable] = proposal[variable]
    return result
