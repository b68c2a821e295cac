"""Trees by shortest paths, a minimum spanning tree of their vertices, and strong pruning."""

from typing import NamedTuple

import numpy as np

from polymrf.kernels import kernel
from polymrf.solvers.connected.network import Star
from polymrf.solvers.connected.steiner.graph import Graph
from polymrf.solvers.connected.trees import grow_tree, prune_tree


class Tree(NamedTuple):
    excess: float
    elements: np.ndarray


@kernel
def tree_along(graph: Graph, root: int, arc_length: np.ndarray, terminal: np.ndarray) -> Tree:
    """Join the terminals to the root by these lengths, and make the best of the vertices that this takes."""
    _, cost, prize, length, tail, _, first, arcs, heads = graph
    star, n, change, inner = Star(first, arcs, heads), len(cost), np.empty(len(tail)), np.full(len(tail), np.inf)
    chosen, order, via = grow_tree(star, tail, arc_length, terminal, root)
    for _ in range(2):  # pruning can take away a vertex that the spanning tree was bent to reach
        for vertex in order:
            for slot in range(first[vertex], first[vertex + 1]):
                arc, other = arcs[slot], heads[slot]
                inner[arc] = length[arc >> 1] if chosen[other] else np.inf
                change[arc] = length[arc >> 1] + cost[other] - prize[other]
        chosen, order, via = grow_tree(star, tail, inner, chosen, root)  # with only terminals, this is Prim's algorithm
        prune_tree(order, via, tail, change, chosen)
    excess, elements = graph.base, np.zeros(n + len(length), np.bool_)
    for vertex in range(n):
        excess, elements[vertex] = excess + (cost[vertex] if chosen[vertex] else prize[vertex]), chosen[vertex]
        if chosen[vertex] and vertex != root:
            excess, elements[n + (via[vertex] >> 1)] = excess + length[via[vertex] >> 1], True
    return Tree(excess, elements)


@kernel
def directed_from(graph: Graph, elements: np.ndarray, root: int) -> np.ndarray:
    """Return the mask of a tree's arcs that lead away from the root."""
    n, first, arcs, heads = len(graph.cost), graph.first, graph.arcs, graph.heads
    away, seen, stack, size = np.zeros(len(arcs), np.bool_), np.zeros(n, np.bool_), np.empty(n, np.int64), 1
    stack[0], seen[root] = root, True
    while size:
        vertex, size = stack[size - 1], size - 1
        for slot in range(first[vertex], first[vertex + 1]):
            if elements[n + (arcs[slot] >> 1)] and not seen[heads[slot]]:
                away[arcs[slot]], seen[heads[slot]], stack[size], size = True, True, heads[slot], size + 1
    return away


@kernel
def regrown(
    graph: Graph,
    root: int,
    arc_cost: np.ndarray,
    terminal: np.ndarray,
    jitter: np.ndarray,
    guide: np.ndarray,
    factor: float,
) -> Tree:
    """Grow a tree with each arc's cost scaled by its head's `jitter`, and by a `factor` if its edge is in the guide."""
    n, tail, arc_length = len(terminal), graph.tail, np.empty(len(arc_cost))
    for arc in range(len(tail)):
        scale = jitter[tail[arc ^ 1]] * (factor if guide[n + (arc >> 1)] else 1.0)
        arc_length[arc] = arc_cost[arc] * scale if arc_cost[arc] < np.inf else np.inf
    return tree_along(graph, root, arc_length, terminal)
