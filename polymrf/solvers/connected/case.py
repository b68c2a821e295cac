"""The connected sets that hold one root, and dropping the arcs that none of the good ones needs."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from polymrf.solvers.connected.local_rows import Preferred
from polymrf.solvers.connected.network import Network
from polymrf.solvers.connected.proofs import CaseLog, Multipliers


@dataclass(eq=False)
class Case:
    """The connected sets that hold `root`, less those that are known not to beat the best."""

    network: Network
    root: int
    usable: np.ndarray  # the arcs that a tree from the root may need
    bound: float
    log: CaseLog | None = None
    preferred: Preferred = field(default_factory=Preferred)

    @classmethod
    def within(cls, network: Network, kept: np.ndarray, root: int, bound: float = 0.0) -> "Case":
        part = network.within(kept)
        return cls(part, int(kept[:root].sum()), np.ones(len(part.tail), np.bool_), max(bound, part.base))

    def halves(self) -> list["Case"]:
        """Branch on the costliest vertex that has no prize, if there is one: it is left out, or it must be chosen."""
        network, vertices = self.network, np.arange(self.network.size)
        free = vertices[(network.prize == 0) & (vertices != self.root)]
        if not len(free):
            return []
        others = vertices != free[network.cost[free].argmax()]
        forced = replace(network, prize=np.where(others, network.prize, np.inf))
        halves = (network, others), (forced, vertices >= 0)
        return [Case.within(half, kept, self.root, self.bound) for half, kept in halves]

    def useful_arcs(self, reduced: np.ndarray, slack: float) -> np.ndarray:
        """Return the arcs on some path from the root to a terminal whose reduced cost is within `slack`.

        A tree pays the bound plus its arcs' reduced costs, and each of its arcs lies on such a path.
        """
        from scipy.sparse.csgraph import dijkstra

        network, arcs = self.network, np.flatnonzero(self.usable & (reduced <= slack))
        tail, head, n = network.tail[arcs], network.head[arcs], network.size
        lengths = sparse.csr_array((reduced[arcs], (tail, head)), shape=(n, n))
        terminals = network.terminals_but(self.root)
        onward = dijkstra(lengths.T, indices=terminals, min_only=True) if len(terminals) else np.full(n, np.inf)
        through = dijkstra(lengths, indices=self.root)[tail] + reduced[arcs] + onward[head]
        return arcs[(through <= slack) & (through < np.inf) & (head != self.root)]

    def raise_bound(self, bound: float, multipliers: Callable[[], Multipliers] | None) -> None:
        if self.log and multipliers and bound > self.bound:
            self.log.note(multipliers)
        self.bound = max(self.bound, bound)

    def shrink(self, arcs: np.ndarray, multipliers: Callable[[], Multipliers] | None) -> None:
        """Keep only the arcs that these multipliers leave useful, and drop the vertices that are then of no use."""
        network, n = self.network, self.network.size
        tail, head, on_tree = network.tail[arcs], network.head[arcs], np.arange(n) == self.root
        on_tree[head] = True
        # By submodularity, a tree's best superset lies within the best superset of all that any tree can hold.
        kept = network.best_superset(on_tree) & (on_tree | (network.prize == 0))
        number = np.cumsum(kept) - 1
        self.network, self.root = network.within(kept), int(number[self.root])
        if self.log and multipliers:
            dropped = self.usable.copy()
            dropped[arcs[kept[tail]]] = False
            self.log.shrink(multipliers, np.flatnonzero(dropped), network.outflow(kept, on_tree), self.network)
        keys = (number[tail] * n + number[head])[kept[tail]]
        self.usable = np.isin(self.network.tail * n + self.network.head, keys)
