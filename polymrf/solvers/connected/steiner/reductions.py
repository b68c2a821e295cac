"""Reductions that keep a best tree, if its excess is below a cutoff.

The tests are those of Duin and Volgenant ("Reduction tests for the Steiner problem in graphs", 1989), with prizes as in
Rehfeldt and Koch ("On the exact solution of prize-collecting Steiner tree problems", 2022). A test may lose a tree of
one vertex only if another vertex has as large a prize. Each sum has at most three parts, all below the cutoff.
"""

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.buckets import fill_bucket_order
from polymrf.kernels.paths import heap_pop, heap_push
from polymrf.solvers.connected.steiner.graph import Graph

_MOST_SWEEPS = 30  # times that the degree tests may read the whole graph
_MOST_BEYOND = 32  # arcs of a terminal's nearest neighbour in which another terminal is sought
_MOST_SEARCHED = 40  # arcs that the distance test reads from each vertex


@kernel
def reduced(
    base: float,
    cost: np.ndarray,
    prize: np.ndarray,
    length: np.ndarray,
    tail: np.ndarray,
    barred: np.ndarray,
    cutoff: float,
) -> tuple[Graph, np.ndarray]:
    """Apply the degree tests and the nearest-vertex test until none applies. What costs infinitely much is left out.

    Return the graph, and each element's owner in it.
    """
    n, slack = len(cost), cutoff - base
    cost, prize, length, tail, barred = cost.copy(), prize.copy(), length.copy(), tail.copy(), barred.copy()
    follows = np.arange(n + len(length))  # an element that is chosen with this one, itself while it lasts, or -1
    for vertex in range(n):
        base += _settle(cost, prize, vertex, cost[vertex], prize[vertex], slack)
    # Each vertex has a linked list of the arcs that leave it, from which those of deleted edges go when it is read.
    start, after, count = np.full(n, -1), np.empty(len(tail), np.int64), np.zeros(n, np.int64)
    for arc in range(len(tail)):
        if length[arc >> 1] < slack and cost[tail[arc]] < np.inf and cost[tail[arc ^ 1]] < np.inf:
            _link(start, after, count, tail, arc, tail[arc])
        else:
            follows[n + (arc >> 1)] = -1
    # Last vertices first, as those are the ones that stand for edges.
    queue, waits, seen = np.arange(n - 1, -1, -1), np.ones(n, np.bool_), np.full(n, -1)
    top, place, n_waiting, work = int(prize.argmax()), 0, n, _MOST_SWEEPS * (n + len(tail))
    while n_waiting and work > 0 and base < cutoff:
        vertex, place, n_waiting = queue[place], place + 1 if place + 1 < n else 0, n_waiting - 1
        waits[vertex], work = False, work - count[vertex]
        if follows[vertex] != vertex:
            continue
        near, second = _tidy(start, after, count, tail, length, follows, seen, vertex)
        other, next_other = tail[near ^ 1] if near >= 0 else -1, tail[second ^ 1] if second >= 0 else -1
        step, next_step = length[near >> 1] if near >= 0 else np.inf, length[second >> 1] if second >= 0 else np.inf
        is_minor = vertex != top and prize[vertex] <= prize[top]
        if count[vertex] <= 2 and is_minor and prize[vertex] <= step:  # no best tree needs it as a leaf
            base, follows[vertex] = base + prize[vertex], -1
            joined = (step - prize[vertex]) + cost[vertex] + next_step
            if joined < slack:
                length[near >> 1] = joined
                barred[near] |= barred[second ^ 1]
                barred[near ^ 1] |= barred[second]
                follows[vertex] = follows[n + (second >> 1)] = n + (near >> 1)
                _link(start, after, count, tail, near, next_other)
            else:
                for arc in near, second:
                    if arc >= 0:
                        follows[n + (arc >> 1)] = -1
        elif near >= 0 and (
            (count[vertex] == 1 and is_minor)
            or _is_nearest(start, after, tail, length, follows, cost, prize, near, next_step)
        ):
            gone, other = (vertex, other) if count[vertex] <= count[other] else (other, vertex)
            follows[gone] = follows[n + (near >> 1)] = other
            paid = cost[other] + cost[gone] + step
            base += _settle(cost, prize, other, paid, prize[other] + prize[gone], slack)
            top, next_other, arc = other if gone == top or prize[other] > prize[top] else top, -1, start[gone]
            while arc >= 0:
                moved, arc = arc, after[arc]
                if follows[n + (moved >> 1)] == n + (moved >> 1):
                    _link(start, after, count, tail, moved, other)
                    n_waiting = _wake(queue, waits, place, n_waiting, tail[moved ^ 1])
        else:
            continue
        for neighbour in other, next_other:
            if neighbour >= 0:
                n_waiting = _wake(queue, waits, place, n_waiting, neighbour)
    return _compacted(base, cost, prize, length, tail, barred, follows)


@kernel(allocates=False, inline=True)
def _settle(cost: np.ndarray, prize: np.ndarray, vertex: int, inside: float, outside: float, slack: float) -> float:
    """Give a vertex these costs for being in the tree and out of it, less what it pays either way. Return that."""
    shared = min(inside, outside)
    cost[vertex] = inside - shared if inside < slack else np.inf
    prize[vertex] = outside - shared if outside < slack else np.inf
    return shared


@kernel(allocates=False, inline=True)
def _link(start: np.ndarray, after: np.ndarray, count: np.ndarray, tail: np.ndarray, arc: int, vertex: int) -> None:
    tail[arc], after[arc], start[vertex] = vertex, start[vertex], arc
    count[vertex] += 1


@kernel(allocates=False, inline=True)
def _wake(queue: np.ndarray, waits: np.ndarray, place: int, n_waiting: int, vertex: int) -> int:
    if waits[vertex]:
        return n_waiting
    end = place + n_waiting
    queue[end if end < len(queue) else end - len(queue)], waits[vertex] = vertex, True
    return n_waiting + 1


@kernel(allocates=False, inline=True)
def _tidy(
    start: np.ndarray,
    after: np.ndarray,
    count: np.ndarray,
    tail: np.ndarray,
    length: np.ndarray,
    follows: np.ndarray,
    seen: np.ndarray,
    vertex: int,
) -> tuple[int, int]:
    """Delete a vertex's loops and all but the shortest of parallel edges. Return its two shortest arcs, or -1."""
    n, arc = len(start), start[vertex]
    while arc >= 0:
        edge, other = n + (arc >> 1), tail[arc ^ 1]
        if follows[edge] == edge:
            if other == vertex or (seen[other] >= 0 and length[seen[other] >> 1] <= length[arc >> 1]):
                follows[edge] = -1
            else:
                if seen[other] >= 0:
                    follows[n + (seen[other] >> 1)] = -1
                seen[other] = arc
        arc = after[arc]
    arc, start[vertex], count[vertex], near, second = start[vertex], -1, 0, -1, -1
    while arc >= 0:
        kept, edge, arc = arc, n + (arc >> 1), after[arc]
        if follows[edge] == edge:
            _link(start, after, count, tail, kept, vertex)
            seen[tail[kept ^ 1]] = -1
            if near < 0 or length[kept >> 1] < length[near >> 1]:
                near, second = kept, near
            elif second < 0 or length[kept >> 1] < length[second >> 1]:
                second = kept
    return near, second


@kernel(allocates=False, inline=True)
def _is_nearest(
    start: np.ndarray,
    after: np.ndarray,
    tail: np.ndarray,
    length: np.ndarray,
    follows: np.ndarray,
    cost: np.ndarray,
    prize: np.ndarray,
    near: int,
    next_step: float,
) -> bool:
    """Whether some best tree has a vertex's shortest edge and both its ends, or neither end.

    The vertex's prize must pay for the edge. A tree with both ends can swap it for another edge of the vertex. One with
    only the vertex can add it, if that pays or leads on to a terminal for no more than its prize and the next edge.
    """
    n, vertex, other, step = len(start), tail[near], tail[near ^ 1], length[near >> 1]
    if cost[vertex] > 0 or prize[vertex] < step:
        return False
    detour, arc = step + cost[other] - prize[other], start[other]
    if detour <= 0:
        return True
    for _ in range(_MOST_BEYOND if detour <= next_step else 0):
        if arc < 0:
            break
        beyond, edge = tail[arc ^ 1], n + (arc >> 1)
        is_onward = follows[edge] == edge and beyond != vertex and beyond != other
        if is_onward and detour + length[arc >> 1] <= min(next_step, prize[beyond]):
            return True
        arc = after[arc]
    return False


@kernel
def _compacted(
    base: float,
    cost: np.ndarray,
    prize: np.ndarray,
    length: np.ndarray,
    tail: np.ndarray,
    barred: np.ndarray,
    follows: np.ndarray,
) -> tuple[Graph, np.ndarray]:
    n, owner, size, n_edges = len(cost), np.full(len(follows), -1), 0, 0
    for vertex in range(n):
        if follows[vertex] == vertex:
            cost[size], prize[size], owner[vertex], size = cost[vertex], prize[vertex], size, size + 1
    for edge in range(len(length)):
        u, v = owner[tail[2 * edge]], owner[tail[2 * edge + 1]]
        if follows[n + edge] == n + edge and u != v:
            length[n_edges], tail[2 * n_edges], tail[2 * n_edges + 1] = length[edge], u, v
            barred[2 * n_edges], barred[2 * n_edges + 1] = barred[2 * edge], barred[2 * edge + 1]
            owner[n + edge], n_edges = size + n_edges, n_edges + 1
    for element in range(len(follows)):
        last = element
        while last >= 0 and follows[last] != last:
            last = follows[last]
        while element != last:  # which shortens the way for the others
            owner[element] = owner[last] if last >= 0 else -1
            follows[element], element = last, follows[element]
    tail, arcs, first = tail[: 2 * n_edges].copy(), np.empty(2 * n_edges, np.int64), np.zeros(size + 2, np.int64)
    fill_bucket_order(tail, arcs, first)
    heads = np.empty_like(arcs)
    for slot in range(len(arcs)):
        heads[slot] = tail[arcs[slot] ^ 1]
    sized = cost[:size].copy(), prize[:size].copy(), length[:n_edges].copy()
    return Graph(base, sized[0], sized[1], sized[2], tail, barred[: len(tail)].copy(), first[:-1], arcs, heads), owner


@kernel
def drop_long_edges(graph: Graph, length: np.ndarray) -> None:
    """The bottleneck distance test: make an edge infinitely long if another path joins its ends, no stretch of which
    costs more than the edge, net of the prizes inside the stretch. One such stretch mends any tree that loses the edge.
    """
    _, cost, prize, _, _, _, first, arcs, heads = graph
    n, room = len(cost), _MOST_SEARCHED + 2
    # By vertex: the dearest stretch of its path, the dearest that ends at it, its last edge, and the search's number.
    worst, ending, via, search = np.empty(n), np.empty(n), np.empty(n, np.int64), np.full(n, -1)
    keys, queued, settled = np.empty(room), np.empty(room, np.int64), np.full(n, -1)
    for source in range(n):
        reach, size, work = -1.0, heap_push(keys, queued, 0, 0.0, source), 0
        for arc in arcs[first[source] : first[source + 1]]:
            if length[arc >> 1] < np.inf:
                reach = max(reach, length[arc >> 1])
        worst[source], ending[source], search[source] = 0.0, 0.0, source
        while size and work < _MOST_SEARCHED:
            vertex, size = heap_pop(keys, queued, size), size - 1
            if settled[vertex] == source:
                continue
            settled[vertex] = source
            carried = max(ending[vertex] + cost[vertex] - prize[vertex], 0.0) if vertex != source else 0.0
            for slot in range(first[vertex], min(first[vertex + 1], first[vertex] + _MOST_SEARCHED - work)):
                other, far, work = heads[slot], carried + length[arcs[slot] >> 1], work + 1
                dearest = max(far, worst[vertex])
                if far <= reach and settled[other] != source and (search[other] != source or dearest <= worst[other]):
                    worst[other], ending[other], via[other], search[other] = dearest, far, arcs[slot] >> 1, source
                    size = heap_push(keys, queued, size, dearest, other)
        for slot in range(first[source], first[source + 1]):
            other, edge = heads[slot], arcs[slot] >> 1
            if search[other] == source and via[other] != edge and worst[other] <= length[edge]:
                length[edge] = np.inf
