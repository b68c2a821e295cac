"""Cycle inequalities (Chopra and Rao 1993): no clustering cuts an edge, and leaves a path between its ends whole.

`packed_cycles` gives a quick bound (compare Lange, Karrenbauer and Andres 2018), and `violated_cycles` separates.
"""

from typing import NamedTuple

import numpy as np

from polymrf.arrays import starts_of
from polymrf.budget import Budget
from polymrf.kernels import kernel
from polymrf.kernels.paths import heap_pop, heap_push
from polymrf.solvers.multicut.network import Arcs, Network, add_below, arcs_of

VIOLATED_BY = 1e-6
_ZERO = 1e-9
_REACHES = 16, 128, 1024  # arcs that one search of a packing may scan, in mean degrees
_ARCS_BETWEEN_POLLS = 3_000_000
_PACKING_ARCS_AN_EDGE = 100
_SPENT = 0.02  # an edge that has no weight to spare is as long as one with this share of the usual weight
_TIE_BREAKS = 1e-5, 1e-12  # shares of a violation, for each unit of that length
_SEEN, _PARENT, _EDGE = range(3)


class Runs(NamedTuple):
    """Run r is ``items[start[r]:start[r + 1]]``. A cycle is an edge, and then a path between its ends in any order."""

    start: np.ndarray
    items: np.ndarray

    @property
    def n_runs(self) -> int:
        return len(self.start) - 1

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.start)


class _Search(NamedTuple):
    """Room for a search from both ends of an edge, and for the cycles that it finds."""

    tree: np.ndarray
    distance: np.ndarray
    keys: np.ndarray
    queued: np.ndarray
    stamp: np.ndarray
    items: np.ndarray
    sizes: np.ndarray
    filled: np.ndarray
    amounts: np.ndarray


def _room_for(network: Network) -> _Search:
    n, m = network.n, network.m
    trees = np.zeros((2, n, 3), np.int64), np.empty((2, n))
    heaps = np.empty((2, 2 * m + 1)), np.empty((2, 2 * m + 1), np.int64)
    found = *np.empty((3, m + 4 * n), np.int64), np.empty(m + 4 * n)
    return _Search(*trees, *heaps, np.zeros(1, np.int64), *found)


def packed_cycles(network: Network, labels: np.ndarray, budget: Budget) -> tuple[Runs, np.ndarray, np.ndarray]:
    """Pack cycles that have one repelling edge into the absolute weights. Their amounts add up to a bound.

    Only cycles with a single edge that `labels` leave unsatisfied are used, as no others can prove them optimal.
    Also return an edge that each cycle fills. No later cycle has it, so those edges make a basis of the LP.
    """
    room, search, is_unsatisfied = np.abs(network.weights), _room_for(network), network.unsatisfied(labels)
    targets = np.flatnonzero(is_unsatisfied)
    usual, degree = _usual(room[targets]), 2 + 2 * network.m // max(network.n, 1)
    found = [(search.items[:0], search.sizes[:0], search.amounts[:0], search.filled[:0])]
    lengths = np.where(is_unsatisfied, np.inf, 0.0)
    arcs = network.arcs._replace(weight=lengths[network.arcs.edge])
    for reach in _REACHES:
        targets, done = targets[room[targets] > 0], 0
        # Each batch is about as much work as the others. Only the first pass is always finished.
        most = (
            np.inf if reach == _REACHES[0] else len(found) + 1 + _PACKING_ARCS_AN_EDGE * network.m / _ARCS_BETWEEN_POLLS
        )
        while done < len(targets) and len(found) < most and not budget.exhausted():
            done, count, size = _pack(
                arcs, network.ends, network.weights, targets, done, room, usual, reach * degree, search
            )
            found.append(
                (
                    search.items[:size].copy(),
                    search.sizes[:count].copy(),
                    search.amounts[:count].copy(),
                    search.filled[:count].copy(),
                )
            )
    items, sizes, amounts, filled = (np.concatenate(column) for column in zip(*found, strict=True))
    return Runs(starts_of(sizes), items), amounts, filled


def violated_cycles(network: Network, x: np.ndarray, spare: np.ndarray, most: int, budget: Budget) -> Runs:
    """Return a cycle for up to `most` of the edges whose `x` is above their ends' distance.

    Of the shortest paths, it prefers those whose edges have weight to `spare`, which can raise the bound at once.
    """
    violation = _violations(network, x, budget)
    targets = np.flatnonzero(violation > VIOLATED_BY)
    targets = targets[np.argsort(-violation[targets] * np.sqrt(np.abs(network.weights[targets])), kind="stable")[:most]]
    usable = np.flatnonzero(x < 1 - VIOLATED_BY)
    arcs = arcs_of(network.n, network.ends[usable], x[usable])
    arcs, search, room, done = arcs._replace(edge=usable[arcs.edge]), _room_for(network), spare.copy(), 0
    usual = _usual(np.abs(network.weights[targets]))
    found = [(search.items[:0], search.sizes[:0])]
    while done < len(targets) and not budget.exhausted():
        done, count, size = _separate(
            arcs, network.ends, network.weights, targets, done, room, usual, x, violation, search
        )
        found.append((search.items[:size].copy(), search.sizes[:count].copy()))
    items, sizes = (np.concatenate(column) for column in zip(*found, strict=True))
    return Runs(starts_of(sizes), items)


def _usual(weights: np.ndarray) -> float:
    return float(np.median(weights)) if len(weights) else 1.0


def _violations(network: Network, x: np.ndarray, budget: Budget) -> np.ndarray:
    """Return how far each edge's value is above its ends' distance, which is measured between whole clusters."""
    groups = network.components(x <= _ZERO)
    n, ends, violation = int(groups.max()) + 1, groups[network.ends], np.zeros(network.m)
    is_loop, is_short = ends[:, 0] == ends[:, 1], x < 1 - VIOLATED_BY
    violation[is_loop] = x[is_loop]
    arcs = arcs_of(n, ends[is_short & ~is_loop], x[is_short & ~is_loop])
    asked = np.flatnonzero(~is_loop & (np.diff(arcs.first) > 0)[ends].all(axis=1))
    queries, source = arcs_of(n, ends[asked], x[asked]), 0
    heap, found = (np.empty(len(arcs.head) + 1), np.empty(len(arcs.head) + 1, np.int64)), np.zeros(len(asked))
    distance, seen = np.empty(n), np.full(n, -1)
    while source < n and not budget.exhausted():
        source = _measure(arcs, queries, source, distance, seen, *heap, found)
    violation[asked] = found
    return violation


@kernel(allocates=False)
def _measure(
    arcs: Arcs,
    queries: Arcs,
    source: int,
    distance: np.ndarray,
    seen: np.ndarray,
    keys: np.ndarray,
    queued: np.ndarray,
    violation: np.ndarray,
) -> int:
    work = 0
    while source < len(seen) and work < _ARCS_BETWEEN_POLLS:
        limit = 0.0
        for query in range(queries.first[source], queries.first[source + 1]):
            limit = max(limit, queries.weight[query] - VIOLATED_BY if queries.head[query] > source else 0.0)
        distance[source], seen[source], size = 0.0, source, heap_push(keys, queued, 0, 0.0, source)
        while size:
            key, vertex, size = keys[0], heap_pop(keys, queued, size), size - 1
            for arc in range(arcs.first[vertex], arcs.first[vertex + (key == distance[vertex])]):
                near, far, work = arcs.head[arc], key + arcs.weight[arc], work + 1
                if far < limit and (seen[near] != source or far < distance[near]):
                    distance[near], seen[near], size = far, source, heap_push(keys, queued, size, far, near)
        for query in range(queries.first[source], queries.first[source + 1]):
            if seen[queries.head[query]] == source:
                violation[queries.edge[query]] = queries.weight[query] - distance[queries.head[query]]
        source += 1
    return source


@kernel(allocates=False)
def _pack(
    arcs: Arcs,
    ends: np.ndarray,
    weights: np.ndarray,
    targets: np.ndarray,
    done: int,
    room: np.ndarray,
    usual: float,
    reach: int,
    search: _Search,
) -> tuple[int, int, int]:
    count, size, work, items = 0, 0, 0, search.items
    while done < len(targets) and work < _ARCS_BETWEEN_POLLS and size + 2 * search.distance.shape[1] < len(items):
        end, scanned = _cycle(arcs, ends, weights, targets[done], room, usual, 1.0, np.inf, reach, search, size)
        work += scanned
        if end > size:
            amount, head = np.inf, size
            for place in range(size, end):
                if room[items[place]] < amount:
                    amount, search.filled[count] = room[items[place]], items[place]
                head = place if weights[items[place]] < 0 else head
            for place in range(size, end):
                room[items[place]] = add_below(room[items[place]], -amount)
            items[size], items[head] = items[head], items[size]
            search.sizes[count], search.amounts[count] = end - size, amount
            count += 1
        done += end == size or room[targets[done]] <= 0
        size = end
    return done, count, size


@kernel(allocates=False)
def _separate(
    arcs: Arcs,
    ends: np.ndarray,
    weights: np.ndarray,
    targets: np.ndarray,
    done: int,
    room: np.ndarray,
    usual: float,
    x: np.ndarray,
    violation: np.ndarray,
    search: _Search,
) -> tuple[int, int, int]:
    count, size, work, items = 0, 0, 0, search.items
    while done < len(targets) and work < _ARCS_BETWEEN_POLLS and size + 2 * search.distance.shape[1] < len(items):
        target, end, done = targets[done], size, done + 1
        for share in _TIE_BREAKS:
            if end == size:
                each, limit = share * violation[target], x[target] - violation[target] / 2
                end, scanned = _cycle(arcs, ends, weights, target, room, usual, each, limit, len(x) << 3, search, size)
                work += scanned
        amount = abs(weights[target])
        for place in range(size + 1, end):
            amount = min(amount, room[items[place]])
        for place in range(size + 1, end):
            room[items[place]] -= amount
        search.sizes[count] = end - size
        count, size = count + (end > size), end
    return done, count, size


@kernel(allocates=False)
def _cycle(
    arcs: Arcs,
    ends: np.ndarray,
    weights: np.ndarray,
    target: int,
    room: np.ndarray,
    usual: float,
    each: float,
    limit: float,
    reach: int,
    search: _Search,
    at: int,
) -> tuple[int, int]:
    """Run Dijkstra from both ends of an edge, and write the cycle at `at`. Return where it ends, and the work.

    An arc is longer than its weight by `each`, and more if its edge has little room. With no `limit` this is a
    packing: an edge needs room, and one that repels can only be where the two sides meet.
    """
    tree, distance, keys, queued = search.tree, search.distance, search.keys, search.queued
    search.stamp[0] += 1
    stamp, is_packing, best, meeting, near_side = search.stamp[0], limit == np.inf, limit, -1, 0
    for side in range(2):
        vertex = ends[target, side]
        tree[side, vertex, _SEEN], tree[side, vertex, _PARENT], distance[side, vertex] = stamp, -1, 0.0
        keys[side, 0], queued[side, 0] = 0.0, vertex
    size_0, size_1, work_0, work_1, near = 1, 1, 0, 0, -1
    while work_0 + work_1 < reach:
        if size_0 and size_1:
            if keys[0, 0] + keys[1, 0] >= best:
                break
            degree_0 = arcs.first[queued[0, 0] + 1] - arcs.first[queued[0, 0]]
            side = int(work_0 + degree_0 > work_1 + arcs.first[queued[1, 0] + 1] - arcs.first[queued[1, 0]])
        elif size_0 + size_1 and meeting < 0 and is_packing and weights[target] > 0:
            side = int(size_1 > 0)
        else:
            break
        size, key, work = (size_1 if side else size_0) - 1, keys[side, 0], 1
        vertex = heap_pop(keys[side], queued[side], size + 1)
        for arc in range(arcs.first[vertex], arcs.first[vertex + (key == distance[side, vertex])]):
            head, edge, work = arcs.head[arc], arcs.edge[arc], work + 1
            meets, travels = tree[1 - side, head, _SEEN] == stamp, not is_packing or weights[edge] > 0
            if not (meets or travels) or edge == target or (is_packing and room[edge] <= 0):
                continue
            far = key + arcs.weight[arc] + each * (1 + usual / (room[edge] + _SPENT * usual))
            if meets and far + distance[1 - side, head] < best:
                best, meeting, near, near_side = far + distance[1 - side, head], arc, vertex, side
            if travels and far < best and (tree[side, head, _SEEN] != stamp or far < distance[side, head]):
                tree[side, head, _SEEN], tree[side, head, _PARENT], tree[side, head, _EDGE] = stamp, vertex, edge
                distance[side, head], size = far, heap_push(keys[side], queued[side], size, far, head)
        if side:
            size_1, work_1 = size, work_1 + work
        else:
            size_0, work_0 = size, work_0 + work
    if meeting >= 0:
        search.items[at], search.items[at + 1], at = target, arcs.edge[meeting], at + 2
        for side in range(2):
            vertex = near if side == near_side else arcs.head[meeting]
            while tree[side, vertex, _PARENT] >= 0:
                search.items[at], vertex, at = tree[side, vertex, _EDGE], tree[side, vertex, _PARENT], at + 1
    return at, work_0 + work_1
