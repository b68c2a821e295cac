"""Partition crossover on a pairwise graph. Unlike the solvers' own, it needs no list of each variable's terms."""

import numpy as np

from polymrf.kernels import kernel
from polymrf.model.terms import GraphCosts, cost_under


@kernel
def cross(costs: GraphCosts, labels: np.ndarray, other: np.ndarray) -> None:
    """Take the `other` labels in each connected region of difference where they are better, in place."""
    ends, n = costs.pairs.ends, len(labels)
    parent, saving, differs = np.arange(n), np.zeros(n), labels != other
    for pair in range(len(ends)):
        u, v = ends[pair, 0], ends[pair, 1]
        if differs[u] or differs[v]:
            saving[u if differs[u] else v] += cost_under(costs, n + pair, labels) - cost_under(costs, n + pair, other)
        if differs[u] and differs[v]:
            parent[_root(parent, v)] = _root(parent, u)
    regions = np.zeros(n)
    for variable in range(n):
        if differs[variable]:
            own = cost_under(costs, variable, labels) - cost_under(costs, variable, other)
            regions[_root(parent, variable)] += saving[variable] + own
    for variable in range(n):
        if regions[_root(parent, variable)] > 0:  # NaN, where both are forbidden, changes nothing
            labels[variable] = other[variable]


@kernel(allocates=False, inline=True)
def _root(parent: np.ndarray, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node
