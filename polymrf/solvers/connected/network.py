"""A submodular binary energy with one connected label, as a prize-collecting Steiner tree problem, and its reductions.

The reductions keep the least excess of a connected set. Those for node weights are from Rehfeldt, Koch and Maher,
"Reduction techniques for the prize collecting Steiner tree problem and the maximum-weight connected subgraph problem".
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from polymrf.graphs.posiform import is_binary_pairwise, posiform
from polymrf.kernels import kernel
from polymrf.kernels.buckets import bucket_order
from polymrf.model import FactorGraph, Model
from polymrf.model.connectivity import Connectivity, pieces
from polymrf.relaxations.connected import minimum_cut
from polymrf.rounding import EXACT_BELOW

WORTH_REPEATING = 0.9  # a reduction runs again while it leaves less than this share
_WORK_A_VERTEX = 2000  # neighbours that the search for a vertex's rival may read


class Star(NamedTuple):
    """The arcs that leave vertex v are ``arcs[first[v]:first[v + 1]]``, and `heads` is laid out likewise."""

    first: np.ndarray
    arcs: np.ndarray
    heads: np.ndarray


@dataclass(frozen=True, eq=False)
class Network:
    """The excess of a set of vertices: `base`, the costs inside it, the prizes outside, and the arcs that leave it.

    Arc ``2 * e`` runs along ``edges[e]`` and arc ``2 * e + 1`` against it. A *terminal* has a prize and no cost.
    """

    base: float
    cost: np.ndarray
    prize: np.ndarray
    edges: np.ndarray
    boundary: np.ndarray  # by arc: paid if its tail is chosen and its head is not
    vertex_of: np.ndarray  # by variable; -1 where it is never chosen

    @property
    def size(self) -> int:
        return len(self.cost)

    @cached_property
    def tail(self) -> np.ndarray:
        return self.edges.ravel()

    @cached_property
    def head(self) -> np.ndarray:
        return self.edges[:, ::-1].flatten()

    @cached_property
    def keys(self) -> np.ndarray:
        """By edge, an increasing number."""
        return self.edges @ [self.size, 1]

    @cached_property
    def star(self) -> Star:
        arcs, first = bucket_order(self.tail, self.size)
        return Star(first, arcs, self.head[arcs])

    @cached_property
    def coupled(self) -> np.ndarray:
        """By arc: whether its edge costs anything, in either direction."""
        return np.repeat(self.boundary.reshape(-1, 2).any(axis=1), 2)

    def terminals_but(self, root: int) -> np.ndarray:
        return np.flatnonzero((self.prize > 0) & (np.arange(self.size) != root))

    def excess(self, chosen: np.ndarray) -> float:
        leaving = chosen[self.tail] & ~chosen[self.head]
        return float(self.base + self.cost[chosen].sum() + self.prize[~chosen].sum() + self.boundary[leaving].sum())

    def best_superset(self, forced: np.ndarray) -> np.ndarray:
        """Return the smallest set of least excess that holds a mask, connected or not."""
        if not self.boundary.any():
            return forced | (self.prize > 0)
        gain = np.where(forced, np.inf, self.prize - self.cost)
        return minimum_cut(gain, self.edges, self.boundary.copy())[1] == 0

    def maximum_flow(self, forced: np.ndarray | bool = False) -> np.ndarray:
        """Return the flow along each edge. It cannot be read off the residuals, as a huge capacity rounds it away."""
        flow = np.zeros(len(self.edges))
        if self.boundary.any():
            minimum_cut(np.where(forced, np.inf, self.prize - self.cost), self.edges, self.boundary.copy(), flow)
        return flow

    def outflow(self, kept: np.ndarray, forced: np.ndarray | None = None) -> np.ndarray:
        """Return a flow along the edges that fills the arcs out of a mask, as `within` does.

        If the mask is from `best_superset(forced)`, the flow goes on to the vertices whose costs absorb it.
        """
        onward = np.zeros(len(self.edges)) if forced is None else self.maximum_flow(forced)
        leaving = np.where(kept[self.tail] & ~kept[self.head], self.boundary, 0.0)
        return np.where(kept[self.edges].any(axis=1), leaving[::2] - leaving[1::2], onward)

    def merged(self, group: np.ndarray) -> "Network":
        """Make the vertices of each group go together, and leave out those of group -1."""
        kept = group >= 0
        numbers = np.cumsum(np.bincount(group[kept], minlength=1) > 0) - 1
        group, size = np.where(kept, numbers[np.where(kept, group, 0)], -1), numbers[-1] + 1
        tail, head = group[self.tail], group[self.head]
        outward = (tail >= 0) & (head < 0)
        cost = _sums(group[kept], self.cost[kept], size) + _sums(tail[outward], self.boundary[outward], size)
        prize = _sums(group[kept], self.prize[kept], size)
        arcs = np.flatnonzero((tail >= 0) & (tail < head))
        keys, edge = np.unique(tail[arcs] * size + head[arcs], return_inverse=True)
        boundary = np.column_stack([_sums(edge, self.boundary[arcs ^ way], len(keys)) for way in (0, 1)]).ravel()
        shared = np.minimum(cost, prize)
        base = float(self.base + self.prize[~kept].sum() + shared.sum())
        shared[shared == np.inf] = 0.0
        edges = np.column_stack(np.divmod(keys, max(size, 1)))
        return Network(base, cost - shared, prize - shared, edges, boundary, np.append(group, -1)[self.vertex_of])

    def within(self, kept: np.ndarray) -> "Network":
        return self.merged(np.where(kept, np.arange(self.size), -1))

    def rounded_down(self, unit: float) -> "Network":
        """Make every cost a multiple of a power of two, as the large ones are already."""

        def down(costs: np.ndarray) -> np.ndarray:
            return costs - np.where(costs < EXACT_BELOW * unit, costs, 0.0) % unit

        return replace(self, cost=down(self.cost), prize=down(self.prize), boundary=down(self.boundary))

    def model(self) -> Model:
        """Return the costs, less `base`, as a model in which label 1 chooses a vertex."""
        model, coupled = Model(), self.coupled[::2]
        model.add_unary(model.add_variables(self.size), np.column_stack([self.prize, self.cost]))
        tables = np.zeros((np.count_nonzero(coupled), 2, 2))
        tables[:, 1, 0], tables[:, 0, 1] = self.boundary.reshape(-1, 2)[coupled].T
        model.add_pairwise(self.edges[coupled], tables)
        return model

    def mask(self, taken: np.ndarray) -> np.ndarray:
        """Turn a mask of the variables into one of the vertices."""
        return np.bincount(self.vertex_of[taken] + 1, minlength=self.size + 1)[1:] > 0

    def taken(self, chosen: np.ndarray) -> np.ndarray:
        """Turn a mask of the vertices into one of the variables."""
        return np.append(chosen, False)[self.vertex_of]


def network_of(graph: FactorGraph, requirement: Connectivity) -> Network | None:
    """Return the network, if the costs are binary and attract only along the requirement's edges."""
    n = graph.n_variables
    if not is_binary_pairwise(graph) or len(requirement.variables) != n or len(requirement.labels) != 1:
        return None
    form, label, edges = posiform(graph, "Connectivity"), requirement.labels[0], requirement.edges
    coupled = form.penalty.any(axis=1)
    keys, wanted = edges @ [n, 1], form.edges[coupled] @ [n, 1]
    if form.flips[coupled].any() or np.isinf(form.penalty).any() or not np.isin(wanted, keys).all():
        return None
    boundary = np.zeros((len(edges), 2))
    boundary[np.searchsorted(keys, wanted)] = form.penalty[coupled][:, [label, 1 - label]]
    cost, prize = form.unary[:, label].copy(), form.unary[:, 1 - label].copy()
    prize[requirement.roots] = np.inf
    return Network(0.0, cost, prize, edges, boundary.ravel(), np.arange(n)).within(cost < np.inf)


def contracted(network: Network) -> Network:
    """Contract each component of the unconstrained optimum, and move the optimum's excess into `base`.

    If C is such a component, then ``excess(S | C) <= excess(S) + excess(C) - excess(S & C) <= excess(S)`` by
    submodularity and the optimality of C. So a connected set S that touches C loses nothing by taking all of it.
    """
    network, sides = saturated(network)
    return network if network.base == np.inf else saturated(network.merged(pieces(network.edges, sides != 1)))[0]


def simplified(network: Network) -> Network:
    """Where only vertices cost, drop dominated ones, and contract chains, which a path uses whole or not at all."""
    while not network.boundary.any():
        size, kept = network.size, np.ones(network.size, np.bool_)
        first, _, neighbours = network.star
        _drop_dominated(first, neighbours, network.cost, network.prize, kept)
        network = network.within(kept)
        in_chain = (np.bincount(network.tail, minlength=network.size) == 2) & (network.prize == 0)
        network = network.merged(pieces(network.edges, in_chain))
        if network.size >= WORTH_REPEATING * size:
            break
    return network


def saturated(network: Network) -> tuple[Network, np.ndarray]:
    """Return the residual network of a maximum flow, and each vertex's side: 0 for chosen, 1 for not, or FREE."""
    gain, residual = network.prize - network.cost, network.boundary.copy()
    value, sides = minimum_cut(gain, network.edges, residual)
    cost, prize = np.maximum(-gain, 0.0), np.maximum(gain, 0.0)
    return replace(network, base=network.base + value, cost=cost, prize=prize, boundary=residual), sides


def _sums(keys: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    return np.bincount(keys, values, size).astype(float)


@kernel
def _drop_dominated(
    first: np.ndarray, neighbours: np.ndarray, cost: np.ndarray, prize: np.ndarray, kept: np.ndarray
) -> None:
    """Drop each prizeless vertex that joins nothing, or whose neighbours all touch one that costs no more."""
    mark = np.full(len(cost), -1)
    for vertex in range(len(cost)):
        if prize[vertex] > 0:
            continue
        degree, pivot = 0, -1
        for other in neighbours[first[vertex] : first[vertex + 1]]:
            if kept[other]:
                mark[other], degree = vertex, degree + 1
                if pivot < 0 or first[other + 1] - first[other] < first[pivot + 1] - first[pivot]:
                    pivot = other
        kept[vertex], work = degree > 1, 0
        # A rival touches every neighbour, so it is the one of least degree or next to it.
        for slot in range(first[pivot] - 1, first[pivot + 1] if degree > 1 else first[pivot] - 1):
            rival = pivot if slot < first[pivot] else neighbours[slot]
            span = first[rival + 1] - first[rival]
            if (
                rival != vertex
                and kept[rival]
                and cost[rival] <= cost[vertex]
                and degree <= span + 1 < _WORK_A_VERTEX - work
            ):
                shared, work = np.int64(mark[rival] == vertex), work + span
                for other in neighbours[first[rival] : first[rival + 1]]:
                    shared += mark[other] == vertex
                if shared == degree:
                    kept[vertex] = False
                    break
