"""The weighted graph of a model's edge terms ``weight (xi - xj)^2 / 2``."""

from typing import NamedTuple

import numpy as np

from polymrf.arrays import starts_of
from polymrf.gaussian.vectors import add_product, product_error
from polymrf.kernels import kernel
from polymrf.kernels.sums import carried_add

_DENSE_SHARE = 1 / 8  # of all pairs; the factor then fills up in any order


class Graph(NamedTuple):
    """Symmetric adjacency lists with positive weights."""

    starts: np.ndarray
    neighbours: np.ndarray
    weights: np.ndarray

    @classmethod
    def from_edges(cls, size: int, first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> "Graph":
        """Sum parallel edges, and drop loops and zero weights."""
        kept = (weights > 0) & (first != second)
        starts = starts_of(np.bincount(np.append(first[kept], second[kept]), minlength=size))
        return cls(*_adjacency(starts, first[kept], second[kept], weights[kept]))

    @classmethod
    def from_matrix(cls, matrix: np.ndarray) -> "Graph":
        """Take the negated entries off the diagonal of a dense symmetric matrix."""
        return cls(*_off_diagonal(np.require(matrix, requirements=["C", "W"])))

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    def pulls(self, x: np.ndarray) -> np.ndarray:
        """``sum weight * xj`` over each variable's neighbours."""
        return _pulls(self, np.asarray(x, float))

    def owners(self) -> np.ndarray:
        """The variable in whose list each entry lies."""
        return np.repeat(np.arange(self.size), np.diff(self.starts))

    def degrees(self) -> np.ndarray:
        """The total weight at each variable."""
        return self.pulls(np.ones(self.size))

    def energy(self, x: np.ndarray) -> float:
        """``sum weight (xi - xj)^2 / 2`` over the edges."""
        return float((self.weights * (x[self.owners()] - x[self.neighbours]) ** 2).sum() / 4)

    def is_dense(self) -> bool:
        return len(self.neighbours) > _DENSE_SHARE * self.size**2

    def reordered(self, order: np.ndarray) -> "Graph":
        return Graph(*subgraph(self, order, np.zeros(len(order)), np.full(len(order), -1))[:3])


@kernel
def _adjacency(starts: np.ndarray, first: np.ndarray, second: np.ndarray, amounts: np.ndarray) -> tuple:
    # A counting sort, then a pass that adds each repeated neighbour to its first entry and closes the gaps.
    neighbours, weights = np.zeros(starts[-1], np.int64), np.zeros(starts[-1])
    ends, places = starts.copy(), np.zeros(starts.size, np.int64)
    for edge in range(first.size):
        for node, other in (first[edge], second[edge]), (second[edge], first[edge]):
            neighbours[ends[node]], weights[ends[node]] = other, amounts[edge]
            ends[node] += 1
    count = 0
    for node in range(starts.size - 1):
        start, starts[node] = starts[node], count
        for entry in range(start, ends[node]):
            other = neighbours[entry]
            if places[other] > starts[node]:  # places count from 1
                weights[places[other] - 1] += weights[entry]
            else:
                neighbours[count], weights[count] = other, weights[entry]
                places[other] = count = count + 1
    starts[-1] = count
    return starts, neighbours[:count], weights[:count]


@kernel
def _off_diagonal(matrix: np.ndarray) -> tuple:
    size, room = len(matrix), 0
    for row in range(size):
        for column in range(size):
            room += matrix[row, column] != 0
    starts, columns, weights = np.zeros(size + 1, np.int64), np.empty(room, np.int64), np.empty(room)
    count = 0
    for row in range(size):
        for column in range(size):
            if matrix[row, column] != 0 and column != row:
                columns[count], weights[count] = column, -matrix[row, column]
                count += 1
        starts[row + 1] = count
    return starts, columns[:count], weights[:count]


@kernel
def _pulls(graph: Graph, x: np.ndarray) -> np.ndarray:
    totals = np.zeros(graph.starts.size - 1)
    for node in range(totals.size):
        total = 0.0
        for entry in range(np.uint64(graph.starts[node]), np.uint64(graph.starts[node + 1])):
            total = add_product(total, graph.weights[entry], x[np.uint64(graph.neighbours[entry])])
        totals[node] = total
    return totals


@kernel
def residual(graph: Graph, diagonal: np.ndarray, x: np.ndarray, pull: np.ndarray) -> np.ndarray:
    """``pull - (diag(diagonal) - weights) @ x``, computed as if with twice the digits and then rounded."""
    forces = np.zeros(x.size)
    for node in range(x.size):
        total, lost = carried_add(pull[node], -product_error(diagonal[node], x[node]), -diagonal[node] * x[node])
        for entry in range(graph.starts[node], graph.starts[node + 1]):
            weight, value = graph.weights[entry], x[graph.neighbours[entry]]
            total, lost = carried_add(total, lost + product_error(weight, value), weight * value)
        forces[node] = total + lost
    return forces


@kernel
def subgraph(graph: Graph, nodes: np.ndarray, x: np.ndarray, position: np.ndarray) -> tuple:
    """The arrays of the graph on `nodes`, then each one's total weight to the others, and their pull at `x`.

    `position` is scratch: -1 for every variable, before and after.
    """
    room = 0
    for new, node in enumerate(nodes):
        position[node] = new
        room += graph.starts[node + 1] - graph.starts[node]
    starts, neighbours, weights = np.zeros(nodes.size + 1, np.int64), np.zeros(room, np.int64), np.zeros(room)
    tied, pull = np.zeros(nodes.size), np.zeros(nodes.size)
    count = 0
    for new, node in enumerate(nodes):
        for entry in range(graph.starts[node], graph.starts[node + 1]):
            other, weight = graph.neighbours[entry], graph.weights[entry]
            if position[other] >= 0:
                neighbours[count], weights[count] = position[other], weight
                count += 1
            else:
                tied[new] += weight
                pull[new] += weight * x[other]
        starts[new + 1] = count
    for node in nodes:
        position[node] = -1
    return starts, neighbours[:count], weights[:count], tied, pull


@kernel(allocates=False, inline=True)
def tension(graph: Graph, x: np.ndarray, node: int) -> float:
    """Derivative of the edge terms with respect to one variable."""
    total = 0.0
    for entry in range(np.uint64(graph.starts[node]), np.uint64(graph.starts[node + 1])):
        total = add_product(total, graph.weights[entry], x[node] - x[np.uint64(graph.neighbours[entry])])
    return total


@kernel
def components(graph: Graph, included: np.ndarray) -> tuple:
    """Search the subgraph on `included` breadth first.

    Returns the variables in visiting order, where each component starts in that order, and each
    component's number of independent cycles.
    """
    size = included.size
    order, starts, cycles = np.zeros(size, np.int64), np.zeros(size + 1, np.int64), np.zeros(size, np.int64)
    seen = np.zeros(size, np.int64)
    count = done = found = 0
    for root in range(size):
        if seen[root] or not included[root]:
            continue
        order[found], seen[root] = root, 1
        found += 1
        ends = 0
        while done < found:
            node = order[done]
            done += 1
            for other in graph.neighbours[graph.starts[node] : graph.starts[node + 1]]:
                ends += included[other]
                if included[other] and not seen[other]:
                    order[found], seen[other] = other, 1
                    found += 1
        cycles[count] = ends // 2 - (found - starts[count]) + 1
        count += 1
        starts[count] = found
    return order[:found], starts[: count + 1], cycles[:count]
