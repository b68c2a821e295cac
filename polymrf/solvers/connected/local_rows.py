"""Rows ``>= 0`` on one edge of a tree and the arcs into its ends, with columns as in `forest_cuts`."""

import numpy as np
from scipy import sparse

from polymrf.solvers.connected.network import Network


class Preferred:
    """Edges that a case's trees are taken to use whenever they have both ends, which is safe while they hold no cycle.

    They are only ever added to, so arcs that were dropped stay needless. A vertex goes by one of its variables, which
    does not change as the case shrinks.
    """

    def __init__(self) -> None:
        from scipy.cluster.hierarchy import DisjointSet

        self.edges: set[tuple[int, int]] = set()
        self._joined = DisjointSet()

    def admits(self, one: int, other: int) -> bool:
        """Add an edge unless it closes a cycle, and return whether it is preferred."""
        self._joined.add(one)
        self._joined.add(other)
        if self._joined.merge(one, other):
            self.edges.add((one, other))
        return (one, other) in self.edges


class LocalRows:
    """Each separator returns the rows that are violated `by` so much, and the arc that names each to the checker."""

    def __init__(self, network: Network, root: int, usable: np.ndarray, preferred: Preferred) -> None:
        self.network, self.root, self.preferred = network, root, preferred
        n, m, arcs, variables = (
            network.size,
            len(usable),
            np.flatnonzero(usable),
            np.flatnonzero(network.vertex_of >= 0),
        )
        self.columns = sparse.diags_array(np.append(usable, np.ones(m + n)), format="csr")
        self.entering = sparse.csr_array((np.ones(len(arcs)), (network.head[arcs], arcs)), shape=(n, 2 * m + n))
        self.names = variables[np.unique(network.vertex_of[variables], return_index=True)[1]]

    def two_cycles(self, values: np.ndarray, by: float) -> tuple[sparse.csr_array, np.ndarray]:
        """An arc leaves u only if the tree came in by another edge: ``x[u, v] + x[v, u] <= x(arcs into u)``."""
        tail = self.network.tail
        both = np.repeat(values[: len(tail)].reshape(-1, 2).sum(axis=1), 2)
        arcs = np.flatnonzero((both > (self.entering @ values)[tail] + by) & (tail != self.root))
        return self.entering[tail[arcs]] - self.columns[arcs] - self.columns[arcs ^ 1], arcs

    def pairs(self, values: np.ndarray, by: float) -> tuple[sparse.csr_array, np.ndarray]:
        """For a preferred edge (u, v): ``x(other arcs into u or v) <= y[v] + z[u, v]``, which is 1 if either is chosen.

        Without this, two half-chosen paths side by side would pay for no boundary between them.
        """
        network, m = self.network, len(self.network.tail)
        edges = np.flatnonzero(network.coupled[::2] & (network.prize[network.edges] == 0).all(axis=1))
        (u, v), inflow = network.edges[edges].T, self.entering @ values
        terms = np.array([2 * m + v, m + 2 * edges, 2 * edges, 2 * edges + 1])
        slack = values[terms].sum(axis=0) - inflow[u] - inflow[v]
        worst = np.argsort(slack)[: np.count_nonzero(slack < -by)]
        named = self.names[network.edges[edges[worst]]].tolist()
        picked = worst[np.array([self.preferred.admits(*ends) for ends in named], np.bool_)]
        entering = self.entering[u[picked]] + self.entering[v[picked]]
        return sum((self.columns[term[picked]] for term in terms), -entering), 2 * edges[picked]
