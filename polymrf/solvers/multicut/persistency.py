"""Contractions that keep an optimal clustering (compare Lange, Andres and Swoboda 2019).

Let an optimal clustering cut the attracting edge uv. Moving u to v's cluster then costs at most the sum of |w[u, t]|
over the other neighbours t, less w[u, v]. A repelling edge ut does not count if every optimal clustering parts v from
t, as it must when vt repels by more than all of v's or of t's attraction. And the mean cost of moving u to v and of
moving v to u is at most half the sum of |w[u, t] - w[v, t]|, less w[u, v]. If either is not positive, u and v merge.
"""

from typing import NamedTuple

import numpy as np

from polymrf.budget import Budget
from polymrf.evidence.steps import Step, step
from polymrf.kernels import kernel
from polymrf.kernels.sums import accurate_sum
from polymrf.model.connectivity import pieces
from polymrf.solvers.multicut.network import Arcs, Network, add_below, arc_towards

_LEAST_SHARE_REMOVED = 0.02  # of the edges, for another round to be worth its time
_MOST_DEGREE_RATIO = 8  # beyond it, two vertices are hardly ever alike


class Contraction(NamedTuple):
    """Vertex v of the source is `groups[v]` of the target, whose excess lacks `offset`."""

    target: Network
    groups: np.ndarray
    offset: float
    steps: list[Step]


def contract_persistent(network: Network, budget: Budget) -> Contraction:
    """Merge vertices, and drop the edges between the attracting edges' components, while that removes enough."""
    groups, offsets, steps = np.arange(network.n), [0.0], []
    while network.m and not budget.exhausted():
        before = network.m
        within = ~network.cut(network.components(network.weights > 0))
        if not within.all():
            network = Network(network.n, network.ends[within], network.weights[within])
            steps.append(step("loosen"))
        pairs, mutual = _moves(network)
        if len(pairs):
            merged = pieces(pairs, np.ones(network.n, bool))
            network, shared = network.contracted(merged)
            groups = merged[groups]
            offsets.append(shared)
            steps.append(step("join", pairs, mutual))
        if before - network.m <= _LEAST_SHARE_REMOVED * before:
            break
    return Contraction(network, groups, accurate_sum(np.array(offsets)), steps)


def _moves(network: Network) -> tuple[np.ndarray, np.ndarray]:
    """Return (mover, target) pairs in an order in which no move undoes an earlier one, and which may go either way."""
    n = network.n
    target, mutual = np.full(n, -1), np.zeros(n, bool)
    _find_targets(network.arcs, np.zeros(n), np.full(n, -1), target, mutual)
    movers = np.empty(n, np.int64)
    movers = movers[: _order_moves(target, mutual, np.zeros(n, np.int8), np.empty(n, np.int64), movers)]
    return np.column_stack([movers, target[movers]]), mutual[movers]


@kernel(allocates=False)
def _find_targets(arcs: Arcs, pull: np.ndarray, best: np.ndarray, target: np.ndarray, mutual: np.ndarray) -> None:
    """Try each vertex's heaviest edge. Sums are rounded up, by adding their negatives."""
    first, head, _, weight = arcs
    for u in range(len(pull)):
        for arc in range(first[u], first[u + 1]):
            if weight[arc] > 0:
                pull[u] = -add_below(-pull[u], -weight[arc])
                if best[u] < 0 or weight[arc] > weight[best[u]]:
                    best[u] = arc
    for u in range(len(pull)):
        if best[u] >= 0 and pull[u] <= 2.001 * weight[best[u]] and _may_follow(arcs, pull, u, best[u]):
            target[u] = head[best[u]]
    for u in range(len(pull)):
        if best[u] >= 0 and target[u] < 0:
            v = head[best[u]]
            is_free = target[v] < 0 and first[v + 1] - first[v] <= _MOST_DEGREE_RATIO * (first[u + 1] - first[u])
            if is_free and _are_alike(arcs, u, v, 2 * weight[best[u]]):
                target[u], target[v], mutual[u] = v, v, True


@kernel(allocates=False)
def _may_follow(arcs: Arcs, pull: np.ndarray, u: int, along: int) -> bool:
    first, head, _, weight = arcs
    v, spare = head[along], weight[along]
    for arc in range(first[u], first[u + 1]):
        if weight[arc] < 0:
            t = head[arc]
            across = arc_towards(arcs, v, t)
            if head[across] == t and -weight[across] > min(pull[v], pull[t]):
                continue
        if arc != along:
            spare = add_below(spare, -abs(weight[arc]))
            if spare < 0:
                return False
    return True


@kernel(allocates=False)
def _are_alike(arcs: Arcs, u: int, v: int, spare: float) -> bool:
    first, head, _, weight = arcs
    left, right, n = first[u], first[v], len(first)
    while spare >= 0 and (left < first[u + 1] or right < first[v + 1]):
        of_u, of_v = head[left] if left < first[u + 1] else n, head[right] if right < first[v + 1] else n
        t = min(of_u, of_v)
        a, b = weight[left] if of_u == t else 0.0, weight[right] if of_v == t else 0.0
        if t != u and t != v:
            spare = add_below(spare, add_below(min(a, b), -max(a, b)))
        left, right = left + (of_u == t), right + (of_v == t)
    return spare >= 0


@kernel(allocates=False)
def _order_moves(target: np.ndarray, mutual: np.ndarray, seen: np.ndarray, path: np.ndarray, movers: np.ndarray) -> int:
    """List each vertex after its target. On a cycle of targets, one vertex stays where it is."""
    count = 0
    for vertex in range(len(target)):
        if mutual[vertex]:
            movers[count], seen[vertex], count = vertex, 2, count + 1
    for start in range(len(target)):
        vertex, depth = start, 0
        while not seen[vertex] and 0 <= target[vertex] != vertex:
            path[depth], seen[vertex], vertex, depth = vertex, 1, target[vertex], depth + 1
        for place in range(depth - 1, -1, -1):
            if place < depth - 1 or seen[vertex] != 1:
                movers[count], count = path[place], count + 1
            seen[path[place]] = 2
    return count
