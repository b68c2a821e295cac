"""The shortest-path heuristic for Steiner trees (Takahashi and Matsuyama, 1980), which gives labellings and no bounds.

Strong pruning (Johnson, Minkoff and Phillips, 2000) trims the tree, and a minimum cut then fills it out.
"""

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.paths import heap_pop, heap_push
from polymrf.model.connectivity import pieces
from polymrf.solvers.connected.exchange import exchanged
from polymrf.solvers.connected.network import Network, Star

# Ranges of random factors on arc lengths: into a set to be improved, into a rival's links, and everywhere for a rival.
_DISCOUNT, _LINK_FACTOR, _JITTER = (0.3, 1.0), (0.2, 1.6), (0.7, 1.3)
_DETOUR_CHANCE = 0.2
_OPTIMISM = 0.7  # half of the rivals are pruned as if their paths cost only this share


class Trees:
    """An arc's length is what its head adds to the excess as part of a path, if the terminals beside it are chosen."""

    def __init__(self, network: Network) -> None:
        self.network, tail, head = network, network.tail, network.head
        terminal = network.prize > 0
        coupling = np.repeat(network.boundary.reshape(-1, 2).sum(axis=1), 2)
        alone = network.cost - network.prize + np.bincount(tail, network.boundary, network.size)
        alone -= np.bincount(tail, coupling * terminal[head], network.size)
        #: What a tree's excess changes by when an arc adds its head.
        self.change = alone[head] - coupling * ~(terminal[tail] | terminal[head])
        self.length = np.where(terminal[head], 0.0, np.maximum(self.change, 0.0))

    def pruned(self, root: int, length: np.ndarray, wanted: np.ndarray | bool = True, share: float = 1.0) -> np.ndarray:
        """Join the wanted terminals to `root` by these arc lengths, and keep those that repay a `share` of the cost."""
        network = self.network
        tree, order, via = grow_tree(network.star, network.tail, length, (network.prize > 0) & wanted, root)
        prune_tree(order, via, network.tail, np.where(self.change > 0, share, 1.0) * self.change, tree)
        return tree

    def grown(self, root: int, length: np.ndarray, wanted: np.ndarray | bool = True, share: float = 1.0) -> np.ndarray:
        """Return the connected mask that local search makes of the `pruned` tree."""
        tree = self.pruned(root, length, wanted, share)
        if not self.network.boundary.any():
            tree = exchanged(self.network, root, self.completed(root, tree))
        return self.completed(root, tree)

    def completed(self, root: int, chosen: np.ndarray) -> np.ndarray:
        """Return the component of `root` in the best superset of a mask."""
        piece = pieces(self.network.edges, self.network.best_superset(chosen))
        return piece == piece[root]

    def improved(self, root: int, chosen: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Grow another set, mostly along the given one, and with few detours to the terminals that it left out."""
        discount = np.where(chosen, random.uniform(*_DISCOUNT, size=len(chosen)), 1.0)
        wanted = chosen | (random.random(len(chosen)) < _DETOUR_CHANCE)
        return self.grown(root, self.length * discount[self.network.head], wanted)

    def rival(self, root: int, chosen: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Grow a set that differs in many places: some of the given one's links are cheap, and the others dear."""
        network = self.network
        links = chosen & (network.prize == 0)
        factor = np.where(links, random.uniform(*_LINK_FACTOR, size=network.size)[pieces(network.edges, links)], 1.0)
        factor *= random.uniform(*_JITTER, size=network.size)
        return self.grown(root, self.length * factor[network.head], True, 1.0 if random.random() < 0.5 else _OPTIMISM)


@kernel
def grow_tree(
    star: Star, tail: np.ndarray, length: np.ndarray, terminal: np.ndarray, root: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Join the nearest terminal to the tree, again and again, in one Dijkstra search that restarts from each path.

    Return the tree's mask, its vertices with parents first, and the arc into each.
    """
    n = len(terminal)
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
        if terminal[vertex] and not tree[vertex]:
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
        for slot in range(star.first[vertex], star.first[vertex + 1]):
            other, far = star.heads[slot], key + length[star.arcs[slot]]
            if far < distance[other]:
                distance[other], via[other] = far, star.arcs[slot]
                size = heap_push(keys, queued, size, far, other)
    return tree, order[:count], via


@kernel
def prune_tree(order: np.ndarray, via: np.ndarray, tail: np.ndarray, change: np.ndarray, tree: np.ndarray) -> None:
    """Cut off every subtree that costs more than it gains."""
    below = np.zeros(len(tree))
    for place in range(len(order) - 1, 0, -1):
        vertex = order[place]
        total = below[vertex] + change[via[vertex]]
        tree[vertex] = total < 0
        below[tail[via[vertex]]] += min(total, 0.0)
    for vertex in order[1:]:
        tree[vertex] &= tree[tail[via[vertex]]]
