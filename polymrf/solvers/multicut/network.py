"""The graph that the multicut solvers work on, and its quotients.

An edge is *unsatisfied* if it attracts and is cut, or repels and is not. A clustering's *excess* is the sum of those
edges' absolute weights, which is its energy less the sum of the negative weights.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.buckets import bucket_order
from polymrf.kernels.sums import EPSILON, accurate_sum, carried_add
from polymrf.model.connectivity import pieces


class Arcs(NamedTuple):
    """Vertex v has the arcs from ``first[v]`` to ``first[v + 1]``, in increasing order of their heads."""

    first: np.ndarray
    head: np.ndarray
    edge: np.ndarray
    weight: np.ndarray


@dataclass(frozen=True, eq=False)
class Network:
    """Distinct, sorted edges (u, v) with u < v, and weights that are not 0."""

    n: int
    ends: np.ndarray
    weights: np.ndarray

    @property
    def m(self) -> int:
        return len(self.weights)

    @cached_property
    def arcs(self) -> Arcs:
        return arcs_of(self.n, self.ends, self.weights)

    def cut(self, labels: np.ndarray) -> np.ndarray:
        return labels[self.ends[:, 0]] != labels[self.ends[:, 1]]

    def unsatisfied(self, labels: np.ndarray) -> np.ndarray:
        return self.cut(labels) == (self.weights > 0)

    def excess(self, labels: np.ndarray) -> float:
        return accurate_sum(np.abs(self.weights[self.unsatisfied(labels)]))

    def components(self, joins: np.ndarray) -> np.ndarray:
        return components(self.n, self.ends, joins)

    def contracted(self, groups: np.ndarray) -> tuple["Network", float]:
        return quotient(self.ends, self.weights, groups)

    def pieces(self, groups: np.ndarray) -> Iterator[tuple[np.ndarray, "Network"]]:
        """Yield each group's vertices and its graph. No edge may join two groups, and group -1 is left out."""
        count, place = int(groups.max()) + 2, np.empty(self.n, np.int64)
        vertices, vertex_start = bucket_order(groups + 1, count)
        edges, edge_start = bucket_order(groups[self.ends[:, 0]] + 1, count)
        place[vertices] = np.arange(self.n) - vertex_start[groups[vertices] + 1]
        for group in range(1, count):
            own, inside = vertices[slice(*vertex_start[group:][:2])], edges[slice(*edge_start[group:][:2])]
            yield own, Network(len(own), place[self.ends[inside]], self.weights[inside])


def arcs_of(n: int, ends: np.ndarray, weights: np.ndarray) -> Arcs:
    size = 2 * len(weights)
    arcs = Arcs(np.zeros(n + 2, np.int64), np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size))
    _fill_arcs(ends, weights, arcs)
    return arcs._replace(first=arcs.first[:-1])


def components(n: int, ends: np.ndarray, joins: np.ndarray) -> np.ndarray:
    """Number the components that the marked edges make, in the order of their first vertices."""
    return pieces(ends.compress(joins, axis=0), np.ones(n, np.bool_))


def quotient(ends: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> tuple[Network, float]:
    """Merge each group into a vertex, and leave out the edges at vertices of group -1.

    Also return the excess that all clusterings of the groups share, from repelling loops and opposed parallel edges.
    Absolute weights are rounded down, just as the certificate checker rounds them, so bounds on the result hold.
    """
    n, m = int(groups.max(initial=-1)) + 1, len(weights)
    new_ends, new_weights = np.empty((m, 2), np.int64), np.empty(m)
    scratch = np.zeros((2, n + 1), np.int64), np.empty((2, m, 2), np.int32), np.empty((2, m))
    count, shared = _merge_edges(ends, weights, groups, *scratch, new_ends, new_weights)
    return Network(n, new_ends[:count], new_weights[:count]), shared


@kernel(allocates=False, inline=True)
def add_below(left: float, right: float) -> float:
    """Return the sum if it is exact, and never more than the sum."""
    total, error = carried_add(left, 0.0, right)
    return total if error >= 0 else total - abs(total) * EPSILON


@kernel(allocates=False, inline=True)
def arc_towards(arcs: Arcs, tail: int, head: int) -> int:
    """Return the arc between these vertices if there is one, and else another of the tail's, which must have one."""
    low, high = arcs.first[tail], arcs.first[tail + 1] - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if arcs.head[middle] < head else (low, middle)
    return low


@kernel(allocates=False)
def _fill_arcs(ends: np.ndarray, weights: np.ndarray, arcs: Arcs) -> None:
    first = arcs.first
    for edge in range(len(weights)):
        first[ends[edge, 0] + 2] += 1
        first[ends[edge, 1] + 2] += 1
    for vertex in range(2, len(first)):
        first[vertex] += first[vertex - 1]
    for edge in range(len(weights)):
        for side in range(2):
            arc = first[ends[edge, side] + 1]
            first[ends[edge, side] + 1] += 1
            arcs.head[arc], arcs.edge[arc], arcs.weight[arc] = ends[edge, 1 - side], edge, weights[edge]


@kernel(allocates=False)
def _merge_edges(
    ends: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray,
    place: np.ndarray,
    pairs: np.ndarray,
    values: np.ndarray,
    new_ends: np.ndarray,
    new_weights: np.ndarray,
) -> tuple[int, float]:
    """Sort the edges by their groups with two stable counting passes, and add up each run."""
    size, shared, lost = 0, 0.0, 0.0
    for edge in range(len(weights)):
        u, v = groups[ends[edge, 0]], groups[ends[edge, 1]]
        if u == v >= 0:
            shared, lost = carried_add(shared, lost, max(-weights[edge], 0.0))
        elif min(u, v) >= 0:
            pairs[0, size, 0], pairs[0, size, 1], values[0, size] = min(u, v), max(u, v), weights[edge]
            place[0, max(u, v) + 1] += 1
            place[1, min(u, v) + 1] += 1
            size += 1
    for turn in range(2):
        for group in range(1, place.shape[1]):
            place[turn, group] += place[turn, group - 1]
        for item in range(size):
            to = place[turn, pairs[turn, item, 1 - turn]]
            place[turn, pairs[turn, item, 1 - turn]] += 1
            pairs[1 - turn, to, 0], pairs[1 - turn, to, 1] = pairs[turn, item, 0], pairs[turn, item, 1]
            values[1 - turn, to] = values[turn, item]
    count, pull, push = 0, 0.0, 0.0
    for item in range(size):
        u, v, weight = pairs[0, item, 0], pairs[0, item, 1], values[0, item]
        pull, push = add_below(pull, max(weight, 0.0)), add_below(push, max(-weight, 0.0))
        if item + 1 == size or pairs[0, item + 1, 0] != u or pairs[0, item + 1, 1] != v:
            shared, lost = carried_add(shared, lost, min(pull, push))
            new_ends[count, 0], new_ends[count, 1] = u, v
            new_weights[count] = add_below(pull, -push) if pull >= push else -add_below(push, -pull)
            count, pull, push = count + (pull != push), 0.0, 0.0
    return count, shared + lost
