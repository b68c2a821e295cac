"""Violated cycle inequalities, as shortest paths from a vertex to itself that cross an odd number of edges.

An edge has a probability d that its ends differ. Following it plainly has length d, and *crossing* it has
length 1 - d. No labelling allows a cycle with an odd number of crossings to be shorter than 1.
"""

from typing import NamedTuple

import numpy as np

from polymrf.arrays import ranges, starts_of
from polymrf.budget import Budget
from polymrf.kernels import kernel
from polymrf.kernels.buckets import bucket_order

VIOLATED_BY = 1e-9
_ZERO = 1e-12
# Each pass is (arcs that one search may scan, extra length for each edge). The early passes find short
# cycles nearby. The last is exact, as its extra length only breaks ties.
_PASSES = ((64, 0.1), (512, 0.02), (4096, 0.002), (2**40, 1e-14))
_ENOUGH_CYCLES_A_VERTEX = 0.05
_CYCLES_AN_EDGE = 3
_ARCS_BETWEEN_POLLS = 5_000_000
_WAITING, _COVERED, _CLEARED = range(3)
_SEEN, _SETTLED, _PARENT, _STEP, _DEPTH = range(5)


class OddCycles(NamedTuple):
    """Step i leaves `vertex[i]` by `edge[i]`, crossing it or not. Cycle c has the steps from `start[c]`."""

    start: np.ndarray
    vertex: np.ndarray
    edge: np.ndarray
    crosses: np.ndarray


def odd_cycles(n_vertices: int, ends: np.ndarray, differ: np.ndarray, budget: Budget) -> OddCycles:
    """Return many short violated cycles; none only if there is none, or the budget ran out.

    Proving that there is none takes O(m log n) time for each group of vertices joined by whole-valued edges.

    >>> odd_cycles(3, np.array([[0, 1], [1, 2], [0, 2]]), np.ones(3), Budget()).crosses.tolist()
    [True, True, True]
    """
    order, first = bucket_order(ends.ravel(), n_vertices)
    arcs = first, ends.ravel()[order ^ 1], order >> 1, np.clip(differ, 0.0, 1.0)[order >> 1]
    tree, length = np.zeros((2 * n_vertices, 5), np.int64), np.zeros(2 * n_vertices)
    heap = np.empty(8 * len(ends) + 2), np.empty(8 * len(ends) + 2, np.int64)
    out = np.empty((8 * (n_vertices + len(ends)), 2), np.int64), np.empty(4 * (n_vertices + len(ends)), np.int64)
    found = [(out[0][:0], out[1][:0])]
    density = 1 + len(ends) // (4 * n_vertices + 1)
    for reach, per_edge in _PASSES:
        state, source, tree[:] = np.full(n_vertices, _WAITING, np.int8), 0, 0
        limits = reach * density, per_edge
        while source < n_vertices and not budget.exhausted():
            source, n_steps, n_cycles = _search(*arcs, source, *limits, state, tree, length, *heap, *out)
            found.append((out[0][:n_steps].copy(), out[1][:n_cycles].copy()))
        chosen = _best_cycles(found, differ)
        if len(chosen.start) - 1 > n_vertices * _ENOUGH_CYCLES_A_VERTEX or (
            per_edge == _PASSES[-2][1] and len(chosen.edge)
        ):
            break
    return chosen


def _best_cycles(found: list[tuple[np.ndarray, np.ndarray]], differ: np.ndarray) -> OddCycles:
    """Drop repeats, and keep the deepest cuts that do not crowd onto the same edges."""
    steps, sizes = (np.concatenate(column) for column in zip(*found, strict=True))
    start, edge, crosses = starts_of(sizes), steps[:, 1] >> 1, steps[:, 1] & 1 == 1
    violation = 1 - np.add.reduceat(np.abs(crosses - differ[edge]), start[:-1])
    salt = np.random.default_rng(0).integers(2**63, size=2 * len(differ))
    _, distinct = np.unique(np.add.reduceat(salt[steps[:, 1]], start[:-1]), return_index=True)
    order = distinct[np.argsort(-violation[distinct] / np.sqrt(sizes[distinct]), kind="stable")]
    keep = np.zeros(len(sizes), np.bool_)
    _spread_out(order, start, edge, np.full(len(differ), _CYCLES_AN_EDGE), keep)
    kept = ranges(start[:-1][keep], sizes[keep])
    return OddCycles(starts_of(sizes[keep]), steps[kept, 0], edge[kept], crosses[kept])


@kernel(allocates=False)
def _spread_out(order: np.ndarray, start: np.ndarray, edge: np.ndarray, room: np.ndarray, keep: np.ndarray) -> None:
    for cycle in order:
        crowded = 0
        for step in range(start[cycle], start[cycle + 1]):
            crowded += room[edge[step]] <= 0
        if 3 * crowded < start[cycle + 1] - start[cycle]:
            keep[cycle] = True
            for step in range(start[cycle], start[cycle + 1]):
                room[edge[step]] -= 1


@kernel(allocates=False)
def _search(
    first: np.ndarray,
    head: np.ndarray,
    edge: np.ndarray,
    differ: np.ndarray,
    source: int,
    reach: int,
    per_edge: float,
    state: np.ndarray,
    tree: np.ndarray,
    length: np.ndarray,
    keys: np.ndarray,
    queued: np.ndarray,
    steps: np.ndarray,
    sizes: np.ndarray,
) -> tuple[int, int, int]:
    """Run Dijkstra from each source in turn, over nodes 2 * vertex + parity, until it is time to report.

    By symmetry a search need only go half way round, to where it meets the same vertex at the other parity.
    """
    n, exact, n_steps, n_cycles, work = len(state), per_edge < _ZERO, 0, 0, 0
    while source < n and work < _ARCS_BETWEEN_POLLS and n_steps < len(steps) // 2:
        origin, source = source, source + 1  # `source` now also serves as this search's stamp
        if state[origin] != _WAITING:
            continue
        quota = n if exact else first[source] - first[origin]
        size, scanned, met = heap_push(keys, queued, 0, 0.0, 2 * origin), 0, 0
        tree[2 * origin, _SEEN], tree[2 * origin, _DEPTH], length[2 * origin] = source, 0, 0.0
        while size and scanned < reach and met < quota:
            node, size = heap_pop(keys, queued, size), size - 1
            if tree[node, _SETTLED] == source:
                continue
            tree[node, _SETTLED], vertex, depth = source, node >> 1, tree[node, _DEPTH] + 1
            if length[node] <= _ZERO and scanned < reach // 16:
                state[vertex] = _COVERED  # a search from there would find much the same
            scanned += first[vertex + 1] - first[vertex]
            for arc in range(first[vertex], first[vertex + 1]):
                if state[head[arc]] == _CLEARED:
                    continue
                for crosses in range(2):
                    far, other = length[node] + abs(crosses - differ[arc]), 2 * head[arc] + ((node & 1) ^ crosses)
                    step = 2 * edge[arc] + crosses
                    if tree[other ^ 1, _SEEN] == source and far + length[other ^ 1] < 1 - VIOLATED_BY:
                        met += 1
                        if met <= quota and n_steps + depth + tree[other ^ 1, _DEPTH] <= len(steps):
                            sizes[n_cycles] = _trace(tree, node, step, other ^ 1, steps, n_steps)
                            n_steps, n_cycles = n_steps + sizes[n_cycles], n_cycles + 1
                    elif far < 0.5 and tree[other, _SETTLED] != source:
                        key = far + per_edge * depth
                        if tree[other, _SEEN] != source or key < length[other] + per_edge * tree[other, _DEPTH]:
                            tree[other, _SEEN], tree[other, _PARENT], tree[other, _STEP] = source, node, step
                            tree[other, _DEPTH], length[other] = depth, far
                            size = heap_push(keys, queued, size, key, other)
        work += scanned + 1
        if exact and not met:
            _clear(first, head, origin, tree, length, state, queued)
    return source, n_steps, n_cycles


@kernel(allocates=False)
def _clear(
    first: np.ndarray,
    head: np.ndarray,
    origin: int,
    tree: np.ndarray,
    length: np.ndarray,
    state: np.ndarray,
    stack: np.ndarray,
) -> None:
    """Remove a vertex that is on no violated cycle, and those at no distance from it, from later searches."""
    stack[0], state[origin], size = origin, _CLEARED, 1
    while size:
        size -= 1
        vertex = stack[size]
        for arc in range(first[vertex], first[vertex + 1]):
            for node in range(2 * head[arc], 2 * head[arc] + 2):
                if state[head[arc]] != _CLEARED and tree[node, _SEEN] == origin + 1 and length[node] <= _ZERO:
                    stack[size], state[head[arc]], size = head[arc], _CLEARED, size + 1


@kernel(allocates=False)
def _trace(tree: np.ndarray, near: int, step: int, far: int, steps: np.ndarray, at: int) -> int:
    """Write the cycle that `step` closes between two nodes of the tree, and return its number of steps."""
    left, right = near, far
    while left != right:
        if tree[left, _DEPTH] >= tree[right, _DEPTH]:
            left = tree[left, _PARENT]
        else:
            right = tree[right, _PARENT]
    top, down = left, tree[near, _DEPTH] - tree[left, _DEPTH]
    steps[at + down, 0], steps[at + down, 1] = near >> 1, step
    for place in range(at + down - 1, at - 1, -1):
        steps[place, 0], steps[place, 1], near = tree[near, _PARENT] >> 1, tree[near, _STEP], tree[near, _PARENT]
    place = at + down + 1
    while far != top:
        steps[place, 0], steps[place, 1], far, place = far >> 1, tree[far, _STEP], tree[far, _PARENT], place + 1
    return place - at


@kernel(allocates=False)
def heap_push(keys: np.ndarray, items: np.ndarray, size: int, key: float, item: int) -> int:
    place = size
    while place and keys[(place - 1) >> 1] > key:
        keys[place], items[place], place = keys[(place - 1) >> 1], items[(place - 1) >> 1], (place - 1) >> 1
    keys[place], items[place] = key, item
    return size + 1


@kernel(allocates=False)
def heap_pop(keys: np.ndarray, items: np.ndarray, size: int) -> int:
    top, last, place = items[0], size - 1, 0
    while 2 * place + 1 < last:
        child = 2 * place + 1
        child += child + 1 < last and keys[child + 1] < keys[child]
        if keys[child] >= keys[last]:
            break
        keys[place], items[place], place = keys[child], items[child], child
    keys[place], items[place] = keys[last], items[last]
    return top
