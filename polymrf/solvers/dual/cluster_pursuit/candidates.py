"""Finding the triplets and cycles whose agreement is sure to raise the bound most."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from polymrf.budget import Budget
from polymrf.kernels import kernel
from polymrf.kernels.buckets import bucket_order
from polymrf.kernels.union_find import root_of
from polymrf.model.cost_tables import CostTables
from polymrf.solvers.dual.cluster_pursuit.regions import Scope

_SLICE, _MOST_SLICES = 10_000_000, 10


class _Edges(NamedTuple):
    """The regions of two variables. Arc 2e + i leaves ``ends[e, i]``."""

    ends: np.ndarray
    table: np.ndarray  # where each one's costs start
    arcs: np.ndarray
    arc_start: np.ndarray
    n_labels: np.ndarray
    cost: np.ndarray


def candidate_groups(
    costs: CostTables, labels: np.ndarray, least_gain: int, most: int, budget: Budget
) -> list[list[Scope]]:
    """Return up to `most` groups of triplets, each a triangle or a cycle cut into triangles, best gain first.

    Cycles are looked for where each variable is asked only whether it takes its label in `labels`.
    """
    pairs = np.flatnonzero(costs.arity == 2)
    ends = costs.scope[costs.scope_start[pairs, None] + [0, 1]]
    edges = _Edges(ends, costs.cost_start[pairs], *bucket_order(ends.ravel(), len(labels)), costs.n_labels, costs.cost)
    found: list[tuple[int, list[Scope]]] = []
    first = 0
    for _ in range(_MOST_SLICES):
        if first < len(labels) and not budget.should_stop():
            rows, first = _frustrated_triangles(edges, first, least_gain)
            found += [(gain, [tuple(scope)]) for gain, *scope in rows[np.argsort(-rows[:, 0])[:most]].tolist()]
    if len(found) < most:
        pull = _pulls(edges, labels)
        order = np.argsort(-np.abs(pull), stable=True)[: np.count_nonzero(np.abs(pull) > least_gain)]
        for gain, cycle in _frustrated_cycles(edges, pull, order, most):
            found.append((gain, list(_triangles_of(cycle.tolist()))))
    return [group for _, group in sorted(found, key=lambda item: -item[0] / len(item[1]))[:most]]


def _triangles_of(cycle: list[int]) -> Iterator[Scope]:
    """Cut off every other corner until nothing is left, so that messages cross a cycle in few steps.

    >>> list(_triangles_of([0, 1, 2, 3, 4]))
    [(0, 1, 2), (2, 3, 4), (0, 2, 4)]
    """
    while len(cycle) > 2:
        if len(corner := set(cycle[:3])) == 3:
            yield tuple(sorted(corner))
        cycle = [*cycle[2:], cycle[0]]


@kernel
def _frustrated_triangles(edges: _Edges, first: int, least_gain: int) -> tuple[np.ndarray, int]:
    """Return rows of a gain and its triplet, for one slice of lowest variables, and where the next slice starts."""
    ends, n = edges.ends, len(edges.n_labels)
    rows, edge_to, count, work = np.empty((_SLICE // 64, 4), np.int64), np.full(n, -1), 0, 0
    while first < n and work < _SLICE:
        u, first = first, first + 1
        arcs = edges.arcs[edges.arc_start[u] : edges.arc_start[u + 1]]
        for arc in arcs:
            edge_to[ends[arc >> 1, 1]] = arc >> 1
        for arc in arcs:
            v = ends[arc >> 1, 1]
            for onward in edges.arcs[edges.arc_start[v] : edges.arc_start[v + 1] if v > u else 0]:
                w, work = ends[onward >> 1, 1], work + 1
                if w > v and edge_to[w] >= 0 and count < len(rows) and work < 4 * _SLICE:
                    gain, effort = _least_total(edges, arc >> 1, onward >> 1, edge_to[w], least_gain)
                    rows[count, 0], rows[count, 1], rows[count, 2], rows[count, 3] = gain, u, v, w
                    count, work = count + (gain > least_gain), work + effort
        for arc in arcs:
            edge_to[ends[arc >> 1, 1]] = -1
    return rows[:count], first


@kernel(allocates=False, inline=True)
def _least_total(edges: _Edges, uv: int, vw: int, uw: int, enough: int) -> tuple[int, int]:
    """Return the least cost of a triangle's three edges, unless that is low enough to stop early, and the work done."""
    cost, least, work = edges.cost, 2**62, 32
    rows, columns = edges.n_labels[edges.ends[uv, 0]], edges.n_labels[edges.ends[uv, 1]]
    depth = edges.n_labels[edges.ends[vw, 1]]
    for a in range(rows):
        work += columns
        for b in range(columns):
            base = cost[edges.table[uv] + a * columns + b]
            if base < least:
                from_u, from_v = cost[edges.table[uw] + a * depth :], cost[edges.table[vw] + b * depth :]
                for c in range(depth):
                    least = min(least, base + from_u[c] + from_v[c])
                work += depth
                if least <= enough:
                    return least, work
    return least, work


@kernel
def _pulls(edges: _Edges, labels: np.ndarray) -> np.ndarray:
    """Return how much more each edge costs if just one of its ends leaves its label than if both or neither do."""
    pull = np.empty(len(edges.table), np.int64)
    for edge in range(len(pull)):
        u, v, alike, unlike = edges.ends[edge, 0], edges.ends[edge, 1], 2**61, 2**61
        for a in range(edges.n_labels[u]):
            for b in range(edges.n_labels[v]):
                cost = edges.cost[edges.table[edge] + a * edges.n_labels[v] + b]
                if (a == labels[u]) == (b == labels[v]):
                    alike = min(alike, cost)
                else:
                    unlike = min(unlike, cost)
        pull[edge] = unlike - alike if min(edges.n_labels[u], edges.n_labels[v]) > 1 else 0
    return pull


@kernel
def _frustrated_cycles(edges: _Edges, pull: np.ndarray, order: np.ndarray, most: int) -> list[tuple[int, np.ndarray]]:
    """Join edges from the strongest down; one that contradicts the forest so far closes a cycle that gains its pull.

    Node 2v + i stands for variable v on side i, so a frustrated cycle is a path between the wrong two nodes.
    """
    size = 2 * len(edges.n_labels)
    leader, joined, work = np.arange(size), np.zeros(len(pull), np.bool_), 0
    cycles = []
    came_from, queue = np.full(size, -1), np.empty(size, np.int64)
    for edge in order:
        u, v = 2 * edges.ends[edge, 0], 2 * edges.ends[edge, 1] + (pull[edge] < 0)
        if root_of(leader, u) != root_of(leader, v ^ 1):
            leader[root_of(leader, u)] = root_of(leader, v)
            leader[root_of(leader, u ^ 1)] = root_of(leader, v ^ 1)
        else:
            queue[0], came_from[u], head, tail = u, u, 0, 1
            while came_from[v ^ 1] < 0:
                node, head = queue[head], head + 1
                for arc in edges.arcs[edges.arc_start[node >> 1] : edges.arc_start[(node >> 1) + 1]]:
                    reached = 2 * edges.ends[arc >> 1, 1 - (arc & 1)] + ((node & 1) ^ (pull[arc >> 1] < 0))
                    work += 1
                    if joined[arc >> 1] and came_from[reached] < 0:
                        came_from[reached], queue[tail], tail = node, reached, tail + 1
            length, node = 1, v ^ 1
            while node != u:
                length, node = length + 1, came_from[node]
            cycle, node = np.empty(length, np.int64), v ^ 1
            for place in range(length):
                cycle[place], node = node >> 1, came_from[node]
            cycles.append((abs(pull[edge]), cycle))
            for node in queue[:tail]:
                came_from[node] = -1
            if len(cycles) == most or work > _SLICE:
                break
        joined[edge] = True
    return cycles
