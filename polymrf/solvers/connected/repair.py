"""Connected sets from shortest paths: grow a tree over the terminals, prune it, and let a minimum cut fill it out."""

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.paths import heap_pop, heap_push
from polymrf.model.connectivity import pieces
from polymrf.solvers.connected.exchange import exchanged
from polymrf.solvers.connected.network import Network

# Ranges of random factors on arc lengths: into a set to be improved, into a rival's links, and everywhere for a rival.
_DISCOUNT, _LINK_FACTOR, _JITTER = (0.3, 1.0), (0.2, 1.6), (0.7, 1.3)
_DETOUR_CHANCE = 0.2
_OPTIMISM = 0.7  # half of the rivals are pruned as if their paths cost only this share


class Trees:
    """Prices a network's arcs as steps of a thin path, given that the terminals beside it are chosen."""

    def __init__(self, network: Network) -> None:
        self.network, tail, head = network, network.tail, network.head
        terminal = network.prize > 0
        coupling = np.repeat(network.boundary.reshape(-1, 2).sum(axis=1), 2)
        alone = network.cost - network.prize + np.bincount(tail, network.boundary, network.size)
        alone -= np.bincount(tail, coupling * terminal[head], network.size)
        #: What a tree's excess changes by when an arc adds its head.
        self.change = alone[head] - coupling * ~(terminal[tail] | terminal[head])
        self.length = np.where(terminal[head], 0.0, np.maximum(self.change, 0.0))

    def grown(
        self, root: int, length: np.ndarray, wanted: np.ndarray | bool = True, change: np.ndarray | None = None
    ) -> np.ndarray:
        """Return a connected mask that holds `root`, choosing paths to the wanted terminals by these arc lengths."""
        network = self.network
        first, arcs, heads = network.star
        tree, order, via = _grow(first, arcs, heads, network.tail, length, np.where(wanted, network.prize, 0.0), root)
        _prune(order, via, network.tail, self.change if change is None else change, tree)
        if not network.boundary.any():
            tree = exchanged(network, root, self.completed(root, tree))
        return self.completed(root, tree)

    def completed(self, root: int, chosen: np.ndarray) -> np.ndarray:
        """Return the component of `root` in the best superset of a mask."""
        piece = pieces(self.network.edges, self.network.best_superset(chosen))
        return piece == piece[root]

    def improved(self, root: int, chosen: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Grow another set, mostly along the given one, and with few detours to the terminals that it left out."""
        discount = np.where(chosen, random.uniform(*_DISCOUNT, size=len(chosen)), 1.0)
        return self.grown(
            root, self.length * discount[self.network.head], chosen | (random.random(len(chosen)) < _DETOUR_CHANCE)
        )

    def rival(self, root: int, chosen: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Grow a set that differs in many places: some of the given one's links are cheap, and the others dear."""
        network = self.network
        links = chosen & (network.prize == 0)
        factor = np.where(links, random.uniform(*_LINK_FACTOR, size=network.size)[pieces(network.edges, links)], 1.0)
        factor *= random.uniform(*_JITTER, size=network.size)
        change = self.change if random.random() < 0.5 else np.where(self.change > 0, _OPTIMISM, 1.0) * self.change
        return self.grown(root, self.length * factor[network.head], True, change)


@kernel
def _grow(
    first: np.ndarray,
    arcs: np.ndarray,
    heads: np.ndarray,
    tail: np.ndarray,
    length: np.ndarray,
    prize: np.ndarray,
    root: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Join the nearest terminal to the tree, again and again, in one Dijkstra search that restarts from each path.

    Return the tree's mask, its vertices with parents first, and the arc into each.
    """
    n = len(prize)
    distance, via, tree, order = np.full(n, np.inf), np.full(n, -1), np.zeros(n, np.bool_), np.empty(n, np.int64)
    keys, queued = np.empty(2 * n + 2), np.empty(2 * n + 2, np.int64)
    distance[root], tree[root], order[0], count = 0.0, True, root, 1
    size = heap_push(keys, queued, 0, 0.0, root)
    while size:
        key, vertex, size = keys[0], heap_pop(keys, queued, size), size - 1
        if key > distance[vertex]:
            continue
        if size > n:  # stale entries would overflow the heap
            live = 0
            for place in range(size):
                if keys[place] == distance[queued[place]]:
                    live = heap_push(keys, queued, live, keys[place], queued[place])
            size = live
        if prize[vertex] > 0 and not tree[vertex]:
            step = vertex
            while not tree[step]:
                step, count = tail[via[step]], count + 1
            place, step = count, vertex
            while not tree[step]:
                place -= 1
                order[place], tree[step] = step, True
                if distance[step] > 0:
                    distance[step], size = 0.0, heap_push(keys, queued, size, 0.0, step)
                step = tail[via[step]]
            if key > 0:
                continue
        for slot in range(first[vertex], first[vertex + 1]):
            other, far = heads[slot], key + length[arcs[slot]]
            if far < distance[other]:
                distance[other], via[other] = far, arcs[slot]
                size = heap_push(keys, queued, size, far, other)
    return tree, order[:count], via


@kernel
def _prune(order: np.ndarray, via: np.ndarray, tail: np.ndarray, change: np.ndarray, tree: np.ndarray) -> None:
    """Cut off every subtree that costs more than it gains."""
    below = np.zeros(len(tree))
    for place in range(len(order) - 1, 0, -1):
        vertex = order[place]
        total = below[vertex] + change[via[vertex]]
        tree[vertex] = total < 0
        below[tail[via[vertex]]] += min(total, 0.0)
    for vertex in order[1:]:
        tree[vertex] &= tree[tail[via[vertex]]]
