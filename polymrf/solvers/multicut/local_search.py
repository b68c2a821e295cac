"""Good clusterings: greedy additive edge contraction, Kernighan-Lin with joins (Keuper and others 2015)."""

import numpy as np

from polymrf.arrays import ranges
from polymrf.budget import Budget
from polymrf.kernels import kernel
from polymrf.kernels.paths import heap_pop, heap_push
from polymrf.kernels.union_find import root_of
from polymrf.solvers.multicut.network import Arcs, Network

_PATIENCE = 24  # moves that a sequence may go on without a new best
_NOISE = 1e-13  # a gain below this share of the weights that make it up may be rounding
_WORK_BETWEEN_POLLS = 3_000_000
_LEAST_COARSENING = 0.9
_MOST_SWEEPS, _COOLING_SWEEPS = 8, 60
_HOTTEST = 0.25, 1.0  # times the usual attraction
_HASH = 0x1E3779B97F4A7C15


def greedy_contraction(network: Network, budget: Budget) -> np.ndarray:
    """Merge the two clusters that attract most, while any attract, in O(m log^2 m) time."""
    n, m = network.n, network.m
    ends, weights, parent = network.ends.copy(), network.weights.copy(), np.arange(n)
    lists = np.full(n, -1), np.empty(2 * m, np.int64), np.zeros(n, np.int64)
    table = np.full(1 << (2 * m).bit_length(), -1), np.empty(m, np.int64)
    heap = np.empty(2 * m + 1), np.empty(2 * m + 1, np.int64)
    size = _list_edges(ends, weights, *lists, *table, *heap)
    while size and not budget.exhausted():
        size = _contract_greedily(ends, weights, parent, *lists, *table, *heap, size)
    _point_to_roots(parent)
    return network.components(~network.cut(parent))


def kernighan_lin(network: Network, labels: np.ndarray, budget: Budget) -> np.ndarray:
    """Move sequences of vertices between two clusters or into a new one, and join clusters, until nothing gains."""
    excess, stirred, labels = np.inf, np.ones(network.n, bool), network.components(~network.cut(labels))
    while not budget.exhausted():
        joined = greedy_contraction(network.contracted(labels)[0], budget)
        stirred |= (np.bincount(joined)[joined] > 1)[labels]
        labels, before = joined[labels], excess
        if (excess := network.excess(labels)) >= before:
            break
        labels, stirred = exchanged(network, labels, stirred, budget)
    return labels


def exchanged(
    network: Network, labels: np.ndarray, stirred: np.ndarray | bool, budget: Budget
) -> tuple[np.ndarray, np.ndarray]:
    """Make one pass over the clusters that have a `stirred` vertex. Return the labels, and mark what it stirs."""
    n, done, moved = network.n, 0, labels.copy()
    seeds = network.ends[network.unsatisfied(labels)]  # no other edge can start a gain
    seeds = seeds[(np.bincount(labels, np.broadcast_to(stirred, n)) > 0)[labels[seeds]].any(axis=1)]
    pairs = np.sort(labels[seeds], axis=1)
    order = np.argsort(pairs[:, 0] * n + pairs[:, 1], kind="stable")
    seeds, pairs, scratch = (
        seeds[order],
        pairs[order],
        (np.zeros((2, n), np.int64), np.zeros((2, n)), np.empty(n, np.int64)),
    )
    heap = np.empty(2 * network.m + n + 1), np.empty(2 * network.m + n + 1, np.int64)
    while done < len(seeds) and not budget.exhausted():
        done = _exchange(network.arcs, moved, seeds, pairs, done, *scratch, *heap)
    changed = moved != labels
    if changed.any():
        first, which = network.arcs.first, np.flatnonzero(changed)
        changed[network.arcs.head[ranges(first[which], first[which + 1] - first[which])]] = True
        moved = network.components(~network.cut(moved))
    return moved, changed


def multilevel(network: Network, labels: np.ndarray, random: np.random.Generator, budget: Budget) -> np.ndarray:
    """Run Kernighan-Lin on ever finer random pieces of the clusters, so that whole pieces move at once."""
    levels, labels = [], network.components(~network.cut(labels))
    while not budget.exhausted():
        strength = network.weights * random.uniform(0.3, 1.0, network.m) * ~network.cut(labels)
        joins = np.zeros(network.m, bool)
        _pair_up(network.arcs, strength, random.permutation(network.n), np.zeros(network.n, bool), joins)
        groups = network.components(joins)
        coarse = network.contracted(groups)[0]
        if coarse.m >= _LEAST_COARSENING * network.m:
            break
        levels.append((network, groups))
        network, labels = coarse, carried_over(labels, groups)
    for finer, groups in reversed(levels):
        if not budget.exhausted():
            labels = exchanged(network, labels, True, budget)[0]
        network, labels = finer, labels[groups]
    return kernighan_lin(network, labels, budget)


def louvain(network: Network, random: np.random.Generator, budget: Budget) -> np.ndarray:
    """From single vertices, move each to the cluster that attracts it most, and go on with the clusters as vertices.

    This is the method of Blondel and others (2008). Unlike greedy contraction, it lets no cluster run ahead.
    """
    labels, order, pull = np.arange(network.n), random.permutation(network.n), np.zeros(network.n)
    for _ in range(_MOST_SWEEPS):
        if budget.exhausted() or not _move_each(network.arcs, order, labels, pull, np.zeros(network.n)):
            break
    groups = network.components(~network.cut(labels))
    if groups.max(initial=-1) + 1 >= _LEAST_COARSENING * network.n:
        return groups
    return louvain(network.contracted(groups)[0], random, budget)[groups]


def annealed(network: Network, labels: np.ndarray, random: np.random.Generator, budget: Budget) -> np.ndarray:
    """Let single vertices wander from these labels, at a falling temperature."""
    labels, order, pull = network.components(~network.cut(labels)), random.permutation(network.n), np.zeros(network.n)
    hottest = np.median(network.weights[network.weights > 0]) * random.uniform(*_HOTTEST)
    for temperature in np.linspace(hottest, 0.0, _COOLING_SWEEPS):
        if not budget.exhausted():
            _move_each(network.arcs, order, labels, pull, random.exponential(temperature, network.n))
    return labels


def fused(
    network: Network, one: np.ndarray, other: np.ndarray, random: np.random.Generator, budget: Budget
) -> np.ndarray:
    """Improve the better of two clusterings, keeping together what both do: a fusion move (Beier and others 2015)."""
    groups = network.components(~(network.cut(one) | network.cut(other)))
    better = carried_over(min(one, other, key=network.excess), groups)
    return multilevel(network.contracted(groups)[0], better, random, budget)[groups]


def carried_over(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Give each group the label of one of its vertices."""
    coarse = np.empty(groups.max(initial=-1) + 1, np.int64)
    coarse[groups] = labels
    return coarse


@kernel(allocates=False)
def _move_each(arcs: Arcs, order: np.ndarray, labels: np.ndarray, pull: np.ndarray, slack: np.ndarray) -> bool:
    """Move each vertex to the other cluster that attracts it most, unless that loses its `slack` or more."""
    has_moved = False
    for vertex in order:
        for arc in range(arcs.first[vertex], arcs.first[vertex + 1]):
            pull[labels[arcs.head[arc]]] += arcs.weight[arc]
        most, pull[labels[vertex]] = max(pull[labels[vertex]] - slack[vertex], 0.0), 0.0
        for arc in range(arcs.first[vertex], arcs.first[vertex + 1]):
            label = labels[arcs.head[arc]]
            if pull[label] > most:
                labels[vertex], most, has_moved = label, pull[label], True
            pull[label] = 0.0
    return has_moved


@kernel(allocates=False)
def _pair_up(arcs: Arcs, strength: np.ndarray, order: np.ndarray, taken: np.ndarray, joins: np.ndarray) -> None:
    """Join each vertex that is still alone to the neighbour that attracts it most."""
    for vertex in order:
        best, most = -1, 0.0
        for arc in range(arcs.first[vertex], arcs.first[vertex] if taken[vertex] else arcs.first[vertex + 1]):
            if strength[arcs.edge[arc]] > most:
                best, most = arc, strength[arcs.edge[arc]]
        if best >= 0:
            joins[arcs.edge[best]] = taken[vertex] = taken[arcs.head[best]] = True


@kernel(allocates=False)
def _exchange(
    arcs: Arcs,
    labels: np.ndarray,
    seeds: np.ndarray,
    pairs: np.ndarray,
    done: int,
    marks: np.ndarray,
    gains: np.ndarray,
    moved: np.ndarray,
    keys: np.ndarray,
    queued: np.ndarray,
) -> int:
    """For each pair of clusters in turn, move the best vertex that has not moved, and keep the best start of that.

    A cluster that is paired with itself is split. Gains are worked out only as the moves reach a vertex.
    """
    first, head, _, weight = arcs
    known, locked, gain, size_of, work = marks[0], marks[1], gains[0], gains[1], 0
    while done < len(seeds) and work < _WORK_BETWEEN_POLLS:
        a, b, stamp, size = pairs[done, 0], pairs[done, 1], done + 1, 0
        other = len(labels) + a if a == b else b
        while done < len(seeds) and pairs[done, 0] == a and pairs[done, 1] == b:
            for side in range(2):
                vertex = seeds[done, side]
                if known[vertex] != stamp and (labels[vertex] == a or labels[vertex] == other):
                    known[vertex], work = stamp, work + first[vertex + 1] - first[vertex]
                    gain[vertex], size_of[vertex] = _gain(arcs, labels, vertex, a + other - labels[vertex])
                    size = heap_push(keys, queued, size, -gain[vertex], vertex)
            done += 1
        count, kept, total, best = 0, 0, 0.0, 0.0
        while size and count < kept + _PATIENCE:
            key, vertex, size = keys[0], heap_pop(keys, queued, size), size - 1
            if locked[vertex] == stamp or key != -gain[vertex]:
                continue
            locked[vertex], moved[count], labels[vertex] = stamp, vertex, a + other - labels[vertex]
            count, total = count + 1, total + gain[vertex] - _NOISE * size_of[vertex]
            if total > best:
                kept, best = count, total
            work += first[vertex + 1] - first[vertex]
            for arc in range(first[vertex], first[vertex + 1]):
                near = head[arc]
                if locked[near] == stamp or (labels[near] != a and labels[near] != other):
                    continue
                if known[near] == stamp:
                    gain[near] += 2 * (-weight[arc] if labels[near] == labels[vertex] else weight[arc])
                    size_of[near] += abs(weight[arc])
                else:
                    known[near], work = stamp, work + first[near + 1] - first[near]
                    gain[near], size_of[near] = _gain(arcs, labels, near, a + other - labels[near])
                size = heap_push(keys, queued, size, -gain[near], near)
        for place in range(kept, count):
            labels[moved[place]] = a + other - labels[moved[place]]
    return done


@kernel(allocates=False)
def _gain(arcs: Arcs, labels: np.ndarray, vertex: int, to: int) -> tuple[float, float]:
    """Return what the move saves, and the size of the weights in that."""
    gain, size, own = 0.0, 0.0, labels[vertex]
    for arc in range(arcs.first[vertex], arcs.first[vertex + 1]):
        label = labels[arcs.head[arc]]
        change = arcs.weight[arc] * (np.int64(label == to) - np.int64(label == own))
        gain, size = gain + change, size + abs(change)
    return gain, size


@kernel(allocates=False, inline=True)
def _slot(table: np.ndarray, u: int, v: int) -> int:
    return (((min(u, v) << 31) + max(u, v)) * _HASH >> 31) & (len(table) - 1)


@kernel(allocates=False)
def _list_edges(
    ends: np.ndarray,
    weights: np.ndarray,
    latest: np.ndarray,
    earlier: np.ndarray,
    degree: np.ndarray,
    table: np.ndarray,
    chain: np.ndarray,
    keys: np.ndarray,
    queued: np.ndarray,
) -> int:
    """Link each vertex's ends of edges, hash the edges by their ends, and queue those that attract."""
    size = 0
    for edge in range(len(weights)):
        for side in range(2):
            vertex = ends[edge, side]
            earlier[2 * edge + side], latest[vertex] = latest[vertex], 2 * edge + side
            degree[vertex] += 1
        slot = _slot(table, ends[edge, 0], ends[edge, 1])
        chain[edge], table[slot] = table[slot], edge
        if weights[edge] > 0:
            size = heap_push(keys, queued, size, -weights[edge], edge)
    return size


@kernel(allocates=False)
def _contract_greedily(
    ends: np.ndarray,
    weights: np.ndarray,
    parent: np.ndarray,
    latest: np.ndarray,
    earlier: np.ndarray,
    degree: np.ndarray,
    table: np.ndarray,
    chain: np.ndarray,
    keys: np.ndarray,
    queued: np.ndarray,
    size: int,
) -> int:
    """The vertex with fewer edges hands them to the other. An edge that is gone weighs NaN."""
    work = 0
    while size and 16 * work < _WORK_BETWEEN_POLLS:
        key, chosen, size = keys[0], heap_pop(keys, queued, size), size - 1
        if key != -weights[chosen]:
            continue
        side = np.int64(degree[ends[chosen, 0]] > degree[ends[chosen, 1]])
        gone, kept = ends[chosen, side], ends[chosen, 1 - side]
        parent[gone], following, work = kept, latest[gone], work + degree[gone]
        while following >= 0:
            end, following = following, earlier[following]
            edge, far = end >> 1, ends[end >> 1, 1 - (end & 1)]
            if np.isnan(weights[edge]):
                continue
            _unhash(table, chain, _slot(table, gone, far), edge)
            slot = _slot(table, kept, far)
            twin = table[slot]
            while twin >= 0 and (ends[twin, 0] ^ ends[twin, 1] != kept ^ far or (kept != ends[twin, 0] != far)):
                twin = chain[twin]
            if far != kept and twin < 0:
                ends[edge, end & 1], chain[edge], table[slot] = kept, table[slot], edge
                earlier[end], latest[kept], degree[kept] = latest[kept], end, degree[kept] + 1
                continue
            if far != kept:
                weights[twin] += weights[edge]
                if weights[twin] > 0:
                    size = heap_push(keys, queued, size, -weights[twin], twin)
            weights[edge] = np.nan
    return size


@kernel(allocates=False, inline=True)
def _unhash(table: np.ndarray, chain: np.ndarray, slot: int, edge: int) -> None:
    if table[slot] == edge:
        table[slot] = chain[edge]
    else:
        before = table[slot]
        while chain[before] != edge:
            before = chain[before]
        chain[before] = chain[edge]


@kernel(allocates=False)
def _point_to_roots(parent: np.ndarray) -> None:
    for vertex in range(len(parent)):
        parent[vertex] = root_of(parent, vertex)
