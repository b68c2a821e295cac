"""Fusion moves for graph matching (Hutschenreiter and others 2021): each variable picks one of two labels."""

import numpy as np

from polymrf.budget import Budget
from polymrf.kernels import kernel
from polymrf.solvers.matching.problem import OTHER, Problem, link_cost
from polymrf.solvers.primal.fusion import sure_takers


def fused(problem: Problem, labels: np.ndarray, proposal: np.ndarray, penalty: float, budget: Budget) -> np.ndarray:
    """Take the proposal's labels wherever roof duality shows that it pays. The result is a matching, and no worse."""
    excess, edges, flips, residual = _choice(problem, labels, proposal, penalty)
    return np.where(sure_takers(excess, edges, flips, residual, budget), proposal, labels)


@kernel
def _choice(
    problem: Problem, labels: np.ndarray, proposal: np.ndarray, penalty: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the choice as a signed network. Infinite edges let a variable take a value only if its holder moves."""
    n, most, count = len(labels), len(labels) + len(problem.links) // 2, 0
    excess, holder = np.zeros(n), np.zeros(len(problem.taker_start), np.int64)
    edges, flips, residual = np.empty((most, 2), np.int64), np.empty(most, np.bool_), np.empty((most, 2))
    for variable in range(n):
        holder[problem.value[labels[variable]]] = variable + 1
    for u in range(n):
        old, new = labels[u], proposal[u]
        if old == new:
            continue
        excess[u] += min(problem.own[new], penalty) - min(problem.own[old], penalty)
        if problem.value[new] >= 0 and holder[problem.value[new]] and holder[problem.value[new]] != u + 1:
            edges[count, 0], edges[count, 1], flips[count] = u, holder[problem.value[new]] - 1, False
            residual[count, 0], residual[count, 1], count = 0.0, np.inf, count + 1
        for link in range(problem.link_start[u], problem.link_start[u + 1]):
            v = problem.links[link, OTHER]
            neither, both = link_cost(problem, link, old, labels[v]), link_cost(problem, link, new, proposal[v])
            only_u, only_v = link_cost(problem, link, new, labels[v]), link_cost(problem, link, old, proposal[v])
            neither, both, only_u, only_v = (
                min(neither, penalty),
                min(both, penalty),
                min(only_u, penalty),
                min(only_v, penalty),
            )
            excess[u] += (only_u - neither + both - only_v) / 2
            twist = (only_u + only_v - neither - both) / 2
            if twist and u < v and labels[v] != proposal[v]:
                edges[count, 0], edges[count, 1], flips[count] = u, v, twist < 0
                residual[count, 0] = residual[count, 1] = abs(twist)
                count += 1
    return excess, edges[:count], flips[:count], residual[:count]
