"""Maximum flow on real capacities: Boykov and Kolmogorov's search trees, extended to signed edges.

A network is read as an energy over sides 0 (source) and 1 (sink). Node v pays ``excess[v]`` more on side 1
than on side 0. Edge e = (u, v) asks for ``side[v] == side[u] ^ flips[e]`` and pays ``residual[e, side[u]]``
otherwise. Without flips this is an ordinary cut. With flips it is the doubled network of roof duality, whose sink
tree mirrors its source tree, so that one copy of each node and edge is enough.

No tolerance is needed: the least residual of a path is subtracted from itself, which leaves an exact zero.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from polymrf.arrays import broadcast, first_entry, integer_array, real_array
from polymrf.errors import InputError, TooLargeError
from polymrf.kernels import kernel

FREE = 2  # the side of a node that no terminal reaches
UNLIMITED = 2**62
MAX_SIZE = 2**30 - 1  # nodes, and edges: twice their number is held in 32 bits

as_int: Any = np.int64  # numba would make a float of a value that is sometimes unsigned

# Columns of the node table. One row fills half a cache line.
_SIDE, _PARENT, _SLOT, _STAMP, _DEPTH, _QUEUED, _ARC = range(7)
_ROOT, _ORPHAN = -1, -2
_FAR = 2**31 - 1
_HUB = 16  # a node with more arcs takes the first parent that is no deeper than its last
_FIRST_ROUND = 32  # steps for each node and edge, before a search counts as slow


@dataclass(frozen=True, eq=False)
class Cut:
    """A maximum flow and a minimum cut. Where `value` is infinite, the other fields mean nothing."""

    value: float
    source_side: np.ndarray  #: the smallest source side of a minimum cut, as a mask
    sink_side: np.ndarray  #: the smallest sink side; the nodes in neither can join either one together
    flow: np.ndarray  #: net flow along each edge


def max_flow(
    edges: ArrayLike, capacity: ArrayLike, source: ArrayLike, sink: ArrayLike, *, reverse: ArrayLike = 0.0
) -> Cut:
    """Find a maximum flow. Capacities are nonnegative reals, and may be infinite.

    Parameters
    ----------
    edges : (m, 2) array_like
    capacity, reverse : float or (m,) array_like
        Capacity along each edge, and against it.
    source, sink : (n,) array_like
        Capacity from the source to each node, and from each node to the sink.

    Examples
    --------
    >>> cut = max_flow([(0, 1), (1, 2)], [np.inf, 0.25], source=[1, 0, 0], sink=[0, 0, 1])
    >>> cut.value, cut.source_side.tolist()
    (0.25, [True, True, False])
    """
    supply = _capacities(source, "source").ravel()
    demand = broadcast(_capacities(sink, "sink"), np.shape(source), "sink").ravel()
    ends = edge_array(edges, len(supply))
    residual = np.empty((len(ends), 2))
    residual[:, 0] = broadcast(_capacities(capacity, "capacity"), (len(ends),), "capacity")
    residual[:, 1] = broadcast(_capacities(reverse, "reverse"), (len(ends),), "reverse")
    flow, side = np.zeros(len(ends)), np.full(len(supply), FREE, np.int8)
    value = np.minimum(supply, demand).sum()
    if value < np.inf:
        value += push_flow(supply - demand, ends, np.zeros(len(ends), np.bool_), residual, flow, side, UNLIMITED)[0]
    return Cut(float(value), side == 0, side == 1, flow)


def edge_array(edges: ArrayLike, n_nodes: int) -> np.ndarray:
    """Return `edges` as the (m, 2) array that the kernels take, checked against the nodes and the size limit."""
    ends = integer_array(edges, "edges")
    if ends.size and (ends.ndim != 2 or ends.shape[1] != 2):
        raise InputError(f"edges must have shape (m, 2), not {ends.shape}.")
    if ends.size and not 0 <= ends.min() <= ends.max() < n_nodes:
        outside = (ends < 0) | (ends >= n_nodes)
        raise InputError(f"{first_entry('edges', outside)} is {ends[outside][0]}, but there are {n_nodes} nodes.")
    if max(n_nodes, len(ends)) > MAX_SIZE:
        raise TooLargeError(f"The limit is {MAX_SIZE:,} nodes and edges; this has {n_nodes:,} and {len(ends):,}.")
    return np.require(ends.reshape(-1, 2), requirements=["C", "W"])


def _capacities(values: ArrayLike, name: str) -> np.ndarray:
    array = real_array(values, name)
    if (array < 0).any():
        raise InputError(f"{first_entry(name, array < 0)} is negative, and a capacity cannot be.")
    return array


@kernel
def push_flow(
    excess: np.ndarray,
    edges: np.ndarray,
    flips: np.ndarray,
    residual: np.ndarray,
    flow: np.ndarray,
    side: np.ndarray,
    budget: int,
) -> tuple[float, bool]:
    """Augment in place, for about `budget` steps at most. Return the flow added, and whether it is maximal.

    Arrays are contiguous and unchecked: `excess` (n,), `residual` (m, 2) and `flow` (m,) float64, `edges` (m, 2)
    int64, `flips` (m,) bool. `side` (n,) int8 receives 0, 1 or FREE. A second call goes on from the first, also
    after capacities were changed. The flow added is infinite if a path of infinite capacity joins the terminals.
    """
    slots = residual.reshape(-1)
    total = _push_across_single_edges(excess, edges, flips, slots, flow)
    if total == np.inf:
        return total, True
    first, arcs = signed_arcs(excess.size, edges, flips)
    nodes = np.empty((excess.size, 8), np.int32)
    active, orphans = np.empty(excess.size + 1, np.uint32), np.empty(excess.size + 1, np.uint32)
    allowed = _FIRST_ROUND * (excess.size + len(edges) + 1)
    while True:
        added, finished = _search(excess, first, arcs, slots, flow, nodes, active, orphans, min(allowed, budget))
        total, budget, allowed = total + added, budget - allowed, 2 * allowed
        if finished or budget <= 0:
            break
        total += _gather(excess, first, arcs, slots, flow, nodes, active, 1e6 * total)
    for node in range(excess.size):
        side[node] = nodes[node, _SIDE]
    return total, finished


@kernel
def signed_arcs(n_nodes: int, edges: np.ndarray, flips: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """List the arcs of node v in rows ``first[v]:first[v + 1]``, as (2 * neighbour + flip, 2 * edge + bit).

    For a node on side s, each column XOR s gives the neighbour with the side asked of it, and the flat position
    of the residual that is paid otherwise.
    """
    first = np.zeros(n_nodes + 2, np.uint32)
    for edge in range(len(edges)):
        first[edges[edge, 0] + 2] += 1
        first[edges[edge, 1] + 2] += 1
    for node in range(n_nodes):
        first[node + 2] += first[node + 1]
    arcs = np.empty((2 * len(edges), 2), np.uint32)
    for edge in range(len(edges)):
        tail, head, flip = edges[edge, 0], edges[edge, 1], as_int(flips[edge])
        arc = first[tail + 1]
        first[tail + 1] = arc + 1
        arcs[arc, 0], arcs[arc, 1] = 2 * head + flip, 2 * edge
        arc = first[head + 1]
        first[head + 1] = arc + 1
        arcs[arc, 0], arcs[arc, 1] = 2 * tail + flip, 2 * edge + 1 - flip
    return first[:-1], arcs


@kernel(allocates=False, inline=True)
def _push(slots: np.ndarray, flow: np.ndarray, slot: int, amount: float) -> None:
    # Flow is recorded apart from the residuals, which lose it when they are huge or infinite.
    slots[np.uint32(slot)] -= amount
    slots[np.uint32(slot ^ 1)] += amount
    flow[np.uint32(slot >> 1)] += amount * (1 - 2 * (slot & 1))


@kernel(allocates=False)
def _push_across_single_edges(
    excess: np.ndarray, edges: np.ndarray, flips: np.ndarray, slots: np.ndarray, flow: np.ndarray
) -> float:
    """Use up the paths of one edge in a sweep that needs no trees and has no branch to mispredict."""
    total = 0.0
    for edge in range(len(edges)):
        tail, head = np.uint32(edges[edge, 0]), np.uint32(edges[edge, 1])
        sign = 1.0 - 2.0 * flips[edge]
        supply, demand = excess[tail], -sign * excess[head]
        forward = max(0.0, min(supply, demand, slots[2 * edge]))
        backward = max(0.0, min(-supply, -demand, slots[2 * edge + 1]))
        total += forward + backward
        if total == np.inf:
            break
        amount = forward - backward
        _push(slots, flow, 2 * edge, amount)
        excess[tail] -= amount
        excess[head] += sign * amount
    return total


@kernel(allocates=False)
def _gather(
    excess: np.ndarray,
    first: np.ndarray,
    arcs: np.ndarray,
    slots: np.ndarray,
    flow: np.ndarray,
    nodes: np.ndarray,
    order: np.ndarray,
    largest: float,
) -> float:
    """Move excesses up a spanning forest in bulk, and return how much cancels.

    This solves a tree outright, where one path at a time is quadratic. An excess above `largest` stays where it
    is, since its flow would drown the others in rounding.
    """
    for node in range(excess.size):
        nodes[node, _PARENT] = _ORPHAN
    done, count, total = 0, 0, 0.0
    for root in range(excess.size):
        if nodes[root, _PARENT] == _ORPHAN:
            nodes[root, _PARENT], order[count], count = _ROOT, root, count + 1
        while done < count:
            node, done = as_int(order[done]), done + 1
            for arc in range(as_int(first[node]), as_int(first[node + 1])):
                child, flip = as_int(arcs[arc, 0]) >> 1, as_int(arcs[arc, 0]) & 1
                if nodes[child, _PARENT] == _ORPHAN:
                    nodes[child, _PARENT], nodes[child, _SLOT] = 2 * node + flip, arcs[arc, 1] ^ 1 ^ flip
                    order[count], count = child, count + 1
    for position in range(excess.size - 1, -1, -1):
        node = as_int(order[position])
        if nodes[node, _PARENT] != _ROOT and abs(excess[node]) <= largest:
            side = as_int(excess[node] < 0)
            target, slot = nodes[node, _PARENT] ^ side, nodes[node, _SLOT] ^ side
            amount, sign = min(abs(excess[node]), slots[slot]), 1 - 2 * (target & 1)
            _push(slots, flow, slot, amount)
            total += min(amount, max(0.0, -sign * excess[target >> 1]))
            excess[node] -= amount * (1 - 2 * side)
            excess[target >> 1] += amount * sign
    return total


@kernel(allocates=False, inline=True)
def _enqueue(ring: np.ndarray, end: int, node: int) -> int:
    ring[end] = node
    return end + 1 if end + 1 < ring.size else 0


@kernel(allocates=False, inline=True)
def _activate(nodes: np.ndarray, active: np.ndarray, end: int, node: int) -> int:
    if nodes[node, _QUEUED]:
        return end
    nodes[node, _QUEUED] = 1
    return _enqueue(active, end, node)


@kernel(allocates=False, inline=True)
def _attach(nodes: np.ndarray, node: int, parent: int, slot: int) -> None:
    nodes[node, _PARENT], nodes[node, _SLOT] = parent, slot
    nodes[node, _STAMP], nodes[node, _DEPTH] = nodes[parent, _STAMP], nodes[parent, _DEPTH] + 1


@kernel(allocates=False)
def _search(
    excess: np.ndarray,
    first: np.ndarray,
    arcs: np.ndarray,
    slots: np.ndarray,
    flow: np.ndarray,
    nodes: np.ndarray,
    active: np.ndarray,
    orphans: np.ndarray,
    budget: int,
) -> tuple[float, bool]:
    """Grow trees from every node with an excess, and augment wherever two branches contradict each other."""
    start, end, clock, total = 0, 0, 0, 0.0
    for node in range(excess.size):
        rooted = excess[node] != 0
        nodes[node, _SIDE] = as_int(excess[node] < 0) if rooted else FREE
        nodes[node, _PARENT], nodes[node, _QUEUED] = _ROOT, rooted
        nodes[node, _STAMP], nodes[node, _DEPTH], nodes[node, _ARC] = 0, 0, first[node]
        active[end] = node
        end += rooted
    while start != end:
        node = as_int(active[start])
        start = start + 1 if start + 1 < active.size else 0
        nodes[node, _QUEUED] = 0
        side, arc, last = nodes[node, _SIDE], as_int(first[node]), as_int(first[node + 1])
        while arc < last and side != FREE:
            target, slot = arcs[arc, 0] ^ side, arcs[arc, 1] ^ side
            other, asked = target >> 1, target & 1
            if nodes[other, _SIDE] == asked:
                closer = nodes[other, _DEPTH] > nodes[node, _DEPTH] and nodes[other, _STAMP] <= nodes[node, _STAMP]
                if closer and slots[slot] > 0:
                    _attach(nodes, other, node, slot)
            elif slots[slot] > 0 and nodes[other, _SIDE] == FREE:
                nodes[other, _SIDE] = asked
                _attach(nodes, other, node, slot)
                end = _activate(nodes, active, end, other)
            elif slots[slot] > 0:
                if budget <= 0 or clock == _FAR:
                    return total, False
                amount, n_orphans, steps = _augment(excess, slots, flow, nodes, orphans, node, other, slot)
                total, clock = total + amount, clock + 1
                if amount == np.inf:
                    return total, True
                end, scanned = _adopt(first, arcs, slots, nodes, active, end, orphans, n_orphans, clock)
                budget -= steps + scanned
                side = nodes[node, _SIDE]
                continue  # the same arc may carry more
            arc += 1
    return total, True


@kernel(allocates=False, inline=True)
def _climb(slots: np.ndarray, nodes: np.ndarray, node: int, stop: int) -> tuple[int, float, int]:
    """Walk up to `stop` or the root. Return that node, the least residual on the way and the number of steps."""
    least, steps = np.inf, 0
    while node != stop and nodes[node, _PARENT] >= 0:
        least = min(least, slots[np.uint32(nodes[node, _SLOT])])
        node = as_int(nodes[node, _PARENT])
        steps += 1
    return node, least, steps


@kernel(allocates=False, inline=True)
def _drain(
    excess: np.ndarray,
    slots: np.ndarray,
    flow: np.ndarray,
    nodes: np.ndarray,
    orphans: np.ndarray,
    count: int,
    node: int,
    stop: int,
    amount: float,
) -> int:
    """Push along the branch from `node` up to `stop` or the terminal. Return the new count of orphans."""
    while node != stop:
        parent = as_int(nodes[node, _PARENT])
        if parent == _ROOT:
            excess[node] -= amount * (1 - 2 * nodes[node, _SIDE])
            saturated = excess[node] == 0
        else:
            _push(slots, flow, nodes[node, _SLOT], amount)
            saturated = slots[np.uint32(nodes[node, _SLOT])] <= 0
        if saturated:
            nodes[node, _PARENT] = _ORPHAN
            orphans[count] = node
            count += 1
        node = parent
    return count


@kernel(allocates=False, inline=True)
def _augment(
    excess: np.ndarray,
    slots: np.ndarray,
    flow: np.ndarray,
    nodes: np.ndarray,
    orphans: np.ndarray,
    left: int,
    right: int,
    slot: int,
) -> tuple[float, int, int]:
    """Saturate the path through the edge that joins two branches. Return its flow, orphans and length."""
    left_root, left_least, left_steps = _climb(slots, nodes, left, _ROOT)
    right_root, right_least, right_steps = _climb(slots, nodes, right, _ROOT)
    fork, stem = _ROOT, 0.0
    if left_root != right_root:
        amount = min(slots[slot], left_least, right_least, abs(excess[left_root]), abs(excess[right_root]))
    else:
        # A frustrated cycle on a stem, which carries the flow of both branches.
        fork, other = left, right
        for depth in range(max(left_steps, right_steps), 0, -1):
            if fork == other:
                break
            fork = nodes[fork, _PARENT] if depth <= left_steps else fork
            other = nodes[other, _PARENT] if depth <= right_steps else other
        amount = min(slots[slot], _climb(slots, nodes, left, fork)[1], _climb(slots, nodes, right, fork)[1])
        stem = min(2 * amount, _climb(slots, nodes, fork, _ROOT)[1], abs(excess[left_root]))
        amount = stem / 2
    count = 0
    if amount < np.inf:
        _push(slots, flow, slot, amount)
        for node, stop, share in ((left, fork, amount), (right, fork, amount), (fork, _ROOT, stem)):
            count = _drain(excess, slots, flow, nodes, orphans, count, node, stop, share)
    return amount, count, left_steps + right_steps + 1


@kernel(allocates=False, inline=True)
def _rooted_depth(nodes: np.ndarray, start: int, clock: int) -> int:
    """Return a node's depth, or _FAR below an orphan. Stamping the branch spares later walks."""
    node, depth = start, 0
    while nodes[node, _STAMP] != clock and nodes[node, _PARENT] >= 0:
        node = as_int(nodes[node, _PARENT])
        depth += 1
    if nodes[node, _PARENT] == _ORPHAN:
        return _FAR
    depth += nodes[node, _DEPTH]
    node, below = start, depth
    while node >= 0 and nodes[node, _STAMP] != clock:
        nodes[node, _STAMP], nodes[node, _DEPTH] = clock, below
        node, below = as_int(nodes[node, _PARENT]), below - 1
    return depth


@kernel(allocates=False, inline=True)
def _adopt(
    first: np.ndarray,
    arcs: np.ndarray,
    slots: np.ndarray,
    nodes: np.ndarray,
    active: np.ndarray,
    active_end: int,
    orphans: np.ndarray,
    end: int,
    clock: int,
) -> tuple[int, int]:
    """Give each orphan the shallowest parent it can have, or free it. Return the queue's end and the work done."""
    start, scanned = 0, 0
    for position in range(end // 2):  # nearest the root first, so that their descendants stay attached
        orphans[position], orphans[end - 1 - position] = orphans[end - 1 - position], orphans[position]
    while start != end:
        node = as_int(orphans[start])
        start = start + 1 if start + 1 < orphans.size else 0
        side, best, best_depth = nodes[node, _SIDE], 0, _FAR
        low, high, arc = as_int(first[node]), as_int(first[node + 1]), as_int(nodes[node, _ARC])
        for _ in range(high - low):  # on from the last parent, or a hub would scan its spent arcs every time
            arc, scanned = arc + 1 if arc + 1 < high else low, scanned + 1
            target = arcs[arc, 0] ^ side
            if nodes[target >> 1, _SIDE] == target & 1 and slots[arcs[arc, 1] ^ side ^ 1] > 0:
                depth = _rooted_depth(nodes, target >> 1, clock)
                if depth < best_depth:
                    best, best_depth = arc, depth
                    if depth == 0 or (high - low > _HUB and depth < nodes[node, _DEPTH]):
                        break
        if best_depth < _FAR:
            _attach(nodes, node, arcs[best, 0] >> 1, arcs[best, 1] ^ side ^ 1)
            nodes[node, _ARC] = best
            continue
        nodes[node, _SIDE] = FREE
        for arc in range(low, high):
            target = arcs[arc, 0] ^ side
            other = target >> 1
            if nodes[other, _SIDE] == target & 1:
                if slots[arcs[arc, 1] ^ side ^ 1] > 0:
                    active_end = _activate(nodes, active, active_end, other)
                if nodes[other, _PARENT] == node:
                    nodes[other, _PARENT] = _ORPHAN
                    end = _enqueue(orphans, end, other)
    return active_end, scanned
