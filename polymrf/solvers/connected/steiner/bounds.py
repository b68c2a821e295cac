"""Bounds on the trees of a graph, and on those with each arc, from one dual ascent.

A tree is directed away from a root, and an arc pays for its edge and its head. In some best tree each leaf's prize is
above the cost of its arc, so only vertices that could be such a leaf are *terminals*. The ascent starts from `root`.
If that is not required, then a tree without it is rooted at its first terminal r, in some order. It pays the prizes of
`root` and of the terminals before r, and meets every cut whose set does not hold r. So one ascent bounds all roots.
"""

from typing import NamedTuple

import numpy as np

from polymrf.budget import Budget
from polymrf.kernels import kernel
from polymrf.kernels.paths import heap_pop, heap_push
from polymrf.solvers.connected.dual_ascent import ascend_arcs
from polymrf.solvers.connected.steiner.graph import Graph, star_of


class Bounds(NamedTuple):
    """A tree from ``roots[i]`` has an excess of at least ``least[i]`` plus the reduced costs of its arcs."""

    roots: np.ndarray  # the ascent's own comes first
    least: np.ndarray
    reduced: np.ndarray
    unspent: np.ndarray  # by vertex: what a tree from the first root pays on top of that for leaving it out
    terminal: np.ndarray
    arc_cost: np.ndarray  # less what the head's prize repays of every arc into it


def bounds_of(
    graph: Graph,
    root: int,
    bars: bool,
    cutoff: float,
    budget: Budget,
    guide: np.ndarray | None,
    random: np.random.Generator,
) -> Bounds:
    """Run the ascent, without the barred arcs if it `bars`. Sums up to four times the first cutoff must be exact."""
    bound, arc_cost, prize, repaid = directed(graph, root, bars)
    reduced, terminal, is_required = arc_cost.copy(), prize > 0, graph.prize[root] == np.inf
    enough = (1 if is_required else 2) * cutoff - bound  # the other roots lose a part of the gain
    gain, held = ascend_arcs(star_of(graph), graph.tail, reduced, prize, root, enough, budget, random, guide)
    roots, least = np.array([root]), np.array([bound + gain])
    if not is_required:
        others = np.flatnonzero(terminal)
        others = others[np.lexsort((held[others], -prize[others]))]
        missed = np.cumsum(np.append(graph.prize[root], prize[others]))[:-1]
        shared = min(bound + gain, 3 * cutoff) - held[others] - repaid[others]
        roots, least = np.append(roots, others), np.append(least, shared + np.minimum(missed, cutoff))
    return Bounds(roots, least, reduced, prize, terminal, arc_cost)


@kernel
def directed(graph: Graph, root: int, bars: bool) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """Take the first step of the ascent at every vertex: it pays for an arc that enters it, or else its prize.

    Return the bound, the arcs' costs and the prizes that are left, and each vertex's amount.
    """
    bound, cost, prize, length, tail, barred, first, arcs, _ = graph
    arc_cost, left, repaid = np.empty(len(tail)), np.zeros(len(cost)), np.zeros(len(cost))
    for vertex in range(len(cost)):
        amount = prize[vertex] if vertex != root else 0.0
        for slot in range(first[vertex], first[vertex + 1]):
            arc = arcs[slot] ^ 1
            arc_cost[arc] = np.inf if vertex == root or (bars and barred[arc]) else length[arc >> 1] + cost[vertex]
            amount = min(amount, arc_cost[arc])
        if vertex != root and prize[vertex] > 0 and amount < np.inf:
            left[vertex] = prize[vertex] - amount
            for slot in range(first[vertex], first[vertex + 1]):
                arc_cost[arcs[slot] ^ 1] -= amount
        bound, repaid[vertex] = bound + amount, amount
    return bound, arc_cost, left, repaid


def arc_bounds(graph: Graph, bounds: Bounds, cutoff: float) -> np.ndarray:
    """Bound the trees that have each arc, by the shortest path through it from a root to a terminal."""
    return _arc_bounds(graph, bounds.roots, bounds.least, bounds.reduced, bounds.terminal, cutoff)


@kernel
def _arc_bounds(
    graph: Graph, roots: np.ndarray, least: np.ndarray, reduced: np.ndarray, terminal: np.ndarray, cutoff: float
) -> np.ndarray:
    n, tail = len(terminal), graph.tail
    before, onward, through = np.full(n, np.inf), np.full(n, np.inf), np.empty(len(tail))
    for place in range(len(roots)):
        before[roots[place]] = least[place]
    _spread(graph, reduced, 0, before, np.zeros(n), cutoff)
    for vertex in range(n):
        if terminal[vertex]:
            onward[vertex] = 0.0
    _spread(graph, reduced, 1, onward, before, cutoff)
    for arc in range(len(tail)):
        through[arc] = before[tail[arc]] + reduced[arc] + onward[tail[arc ^ 1]]
    return through


@kernel
def _spread(
    graph: Graph, reduced: np.ndarray, backwards: int, distance: np.ndarray, rest: np.ndarray, cutoff: float
) -> None:
    """Dijkstra's algorithm from these distances, along the paths that stay below the cutoff with the `rest` added."""
    first, arcs, heads, room = graph.first, graph.arcs, graph.heads, len(reduced) + len(distance)
    keys, queued, stack, size = np.empty(room), np.empty(room, np.int64), np.empty(len(distance), np.int64), 0
    for vertex in range(len(distance)):
        if distance[vertex] + rest[vertex] < cutoff:
            size = heap_push(keys, queued, size, distance[vertex], vertex)
    while size:
        near, stack[0], size = keys[0], heap_pop(keys, queued, size), size - 1
        n_stacked = np.int64(near == distance[stack[0]])
        while n_stacked:  # many reduced costs are 0, and those need no heap
            vertex, n_stacked = stack[n_stacked - 1], n_stacked - 1
            for slot in range(first[vertex], first[vertex + 1]):
                other, far = heads[slot], near + reduced[arcs[slot] ^ backwards]
                if far < distance[other] and far + rest[other] < cutoff:
                    distance[other] = far
                    if far == near:
                        stack[n_stacked], n_stacked = other, n_stacked + 1
                    else:
                        size = heap_push(keys, queued, size, far, other)
