"""Boykov and Kolmogorov's search trees on the signed networks of `polymrf.kernels.maxflow`."""

from typing import Any, NamedTuple

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.arcs import as_int
from polymrf.kernels.hints import peek, unchecked, usually
from polymrf.kernels.sums import CHUNK_BITS

FREE = 2  # the side of a node that no terminal reaches

# Columns of the node table. One row fills half a cache line. A node CARRIES if any of its edges may have a flow.
SIDE, _PARENT, _SLOT, _STAMP, _DEPTH, _QUEUED, _ARC, CARRIES = range(8)
_ROOT, _ORPHAN = -1, -2
_FAR = 2**31 - 1
_HUB = 16  # a node with more arcs takes the first parent that is no deeper than its last

# Entries of `Region.state`: the ends of the queue of active nodes, and the count of augmentations.
START, END, CLOCK = range(3)


class Network(NamedTuple):
    """A residual network with its search trees. `first` and `arcs` are as `signed_arcs` lists them."""

    excess: np.ndarray
    first: np.ndarray
    arcs: np.ndarray
    slots: np.ndarray  # the residuals, flat
    flow: np.ndarray
    nodes: np.ndarray  # (n, 8) int32
    marks: np.ndarray  # by chunk of nodes: whether a side or a flow has changed since the caller cleared this


class Region(NamedTuple):
    """The nodes from `low` up to `high`, which no arc leaves, and a search of them. The rings have a spare place."""

    low: int
    high: int
    active: np.ndarray
    orphans: np.ndarray
    state: np.ndarray


@kernel(allocates=False, inline=True)
def row(nodes: np.ndarray, node: int) -> Any:
    return unchecked(nodes, 8 * as_int(node))


@kernel(allocates=False, inline=True)
def arc_at(arcs: np.ndarray, arc: int) -> Any:
    return unchecked(arcs, 2 * as_int(arc))


@kernel(allocates=False, inline=True)
def mark_change(marks: np.ndarray, node: int) -> None:
    marks[np.uint32(node) >> CHUNK_BITS] = True


@kernel(allocates=False, inline=True)
def _mark_flow(network: Network, node: int) -> None:
    mark_change(network.marks, node)
    row(network.nodes, node)[CARRIES] = 1


@kernel(allocates=False, inline=True)
def push(slots: np.ndarray, flow: np.ndarray, slot: int, amount: float) -> None:
    # Flow is recorded apart from the residuals, which lose it when they are huge or infinite.
    slots[np.uint32(slot)] -= amount
    slots[np.uint32(slot ^ 1)] += amount
    flow[np.uint32(slot >> 1)] += amount * (1 - 2 * (slot & 1))


@kernel(allocates=False)
def gather(network: Network, region: Region, largest: float) -> float:
    """Move excesses up a spanning forest in bulk, and return how much cancels.

    This solves a tree outright, where one path at a time is quadratic. An excess above `largest` stays where it
    is, since its flow would drown the others in rounding.
    """
    (excess, first, arcs, slots, flow, nodes, marks), order = network, region.active
    for node in range(region.low, region.high):
        row(nodes, node)[_PARENT] = _ORPHAN
        mark_change(marks, node)
    done, count, total = 0, 0, 0.0
    for root in range(region.low, region.high):
        if row(nodes, root)[_PARENT] == _ORPHAN:
            row(nodes, root)[_PARENT], order[count], count = _ROOT, root, count + 1
        while done < count:
            node, done = as_int(order[done]), done + 1
            for arc in range(as_int(first[node]), as_int(first[node + 1])):
                child, flip = as_int(arc_at(arcs, arc)[0]) >> 1, as_int(arc_at(arcs, arc)[0]) & 1
                if row(nodes, child)[_PARENT] == _ORPHAN:
                    row(nodes, child)[_PARENT], row(nodes, child)[_SLOT] = (
                        2 * node + flip,
                        arc_at(arcs, arc)[1] ^ 1 ^ flip,
                    )
                    order[count], count = child, count + 1
    for position in range(count - 1, -1, -1):
        node = as_int(order[position])
        if row(nodes, node)[_PARENT] != _ROOT and abs(excess[node]) <= largest:
            side = as_int(excess[node] < 0)
            target, slot = row(nodes, node)[_PARENT] ^ side, row(nodes, node)[_SLOT] ^ side
            amount, sign = min(abs(excess[node]), slots[slot]), 1 - 2 * (target & 1)
            push(slots, flow, slot, amount)
            total += min(amount, max(0.0, -sign * excess[target >> 1]))
            excess[node] -= amount * (1 - 2 * side)
            excess[target >> 1] += amount * sign
    return total


@kernel(allocates=False, inline=True)
def _enqueue(ring: np.ndarray, end: int, node: int) -> int:
    ring[np.uint32(end)] = node
    return end + 1 if end + 1 < ring.size else 0


@kernel(allocates=False, inline=True)
def _activate(nodes: np.ndarray, active: np.ndarray, end: int, node: int) -> int:
    if row(nodes, node)[_QUEUED]:
        return end
    row(nodes, node)[_QUEUED] = 1
    return _enqueue(active, end, node)


@kernel(allocates=False, inline=True)
def _attach(nodes: np.ndarray, node: int, parent: int, slot: int) -> None:
    row(nodes, node)[_PARENT], row(nodes, node)[_SLOT] = parent, slot
    row(nodes, node)[_STAMP], row(nodes, node)[_DEPTH] = row(nodes, parent)[_STAMP], row(nodes, parent)[_DEPTH] + 1


@kernel(allocates=False)
def plant(network: Network, region: Region, edges: np.ndarray, flips: np.ndarray, offset: int, carries: bool) -> float:
    """Make every node with an excess a root, use up the paths of one edge, and return their flow.

    `edges` are those that start in the region, numbered from `offset`. `carries` says if there is any flow yet.
    A root is active only if a neighbour does not agree with it already, which in an image few are.
    """
    (excess, first, arcs, slots, flow, nodes, _), (low, high, active, _, state) = network, region
    ends, end, total = unchecked(edges, 0), 0, 0.0
    for node in range(np.uint64(low), np.uint64(high)):
        own = row(nodes, node)
        own[SIDE], own[_PARENT], own[_SLOT] = as_int(excess[node] < 0) + FREE * (excess[node] == 0), _ROOT, 0
        own[_STAMP], own[_DEPTH], own[_QUEUED], own[_ARC], own[CARRIES] = 0, 0, 0, first[node], carries
    for edge in range(len(edges)):
        tail, head = ends[2 * edge], ends[2 * edge + 1]
        if usually(head >= high or row(nodes, tail)[SIDE] ^ flips[edge] == row(nodes, head)[SIDE]):
            continue
        slot = 2 * (offset + edge) + (row(nodes, tail)[SIDE] & 1)
        amount = min(abs(excess[tail]), abs(excess[head]), peek(slots, slot))
        if amount == np.inf:
            return amount
        push(slots, flow, slot, amount)
        total += amount
        for node in tail, head:
            excess[node] -= amount * (1 - 2 * row(nodes, node)[SIDE])
            row(nodes, node)[CARRIES], end = 1, _activate(nodes, active, end, node)
    for node in active[:end]:
        if excess[node] == 0 and row(nodes, node)[SIDE] != FREE:
            row(nodes, node)[SIDE] = FREE
            for arc in range(first[node], first[node + 1]):
                end = _activate(nodes, active, end, arc_at(arcs, arc)[0] >> 1)
    state[START], state[END], state[CLOCK] = 0, end, 0
    return total


@kernel(allocates=False, inline=True)
def activate(network: Network, region: Region, node: int) -> None:
    region.state[END] = _activate(network.nodes, region.active, region.state[END], node)


@kernel(allocates=False)
def reroot(network: Network, region: Region, changed: np.ndarray) -> None:
    """Repair the trees of a finished search after these distinct nodes' excesses changed (Kohli and Torr 2007)."""
    excess, first, arcs, _, _, nodes, marks = network
    clock, count = min(region.state[CLOCK] + 1, _FAR), 0
    for node in changed:
        mark_change(marks, node)
        if excess[node] != 0:
            row(nodes, node)[SIDE], row(nodes, node)[_PARENT] = excess[node] < 0, _ROOT
            row(nodes, node)[_STAMP], row(nodes, node)[_DEPTH] = clock, 0
        elif row(nodes, node)[SIDE] != FREE and row(nodes, node)[_PARENT] == _ROOT:
            row(nodes, node)[_PARENT], region.orphans[count], count = _ORPHAN, node, count + 1
    for node in changed:
        if excess[node] != 0:
            activate(network, region, node)
            for arc in range(as_int(peek(first, node)), as_int(peek(first, node + 1))):
                target = arc_at(arcs, arc)[0] ^ row(nodes, node)[SIDE]
                other = target >> 1
                if row(nodes, other)[SIDE] == (target & 1) ^ 1:
                    activate(network, region, other)
                    if row(nodes, other)[_PARENT] == node:
                        row(nodes, other)[_PARENT], region.orphans[count], count = _ORPHAN, other, count + 1
    end = _adopt(network, region.active, region.state[END], region.orphans, count, clock)[0]
    region.state[END], region.state[CLOCK] = end, clock


@kernel(allocates=False)
def search(network: Network, region: Region, budget: int) -> tuple[float, bool]:
    """Grow the trees, and augment wherever two branches contradict each other. A second call goes on from the first."""
    (_, first, arcs, slots, _, nodes, marks), (_, _, active, orphans, state) = network, region
    start, end, clock, total = state[START], state[END], state[CLOCK], 0.0
    while start != end:
        node = as_int(peek(active, start))
        start = start + 1 if start + 1 < active.size else 0
        row(nodes, node)[_QUEUED] = 0
        side, arc, last = row(nodes, node)[SIDE], as_int(peek(first, node)), as_int(peek(first, node + 1))
        while arc < last and side != FREE:
            target, slot = arc_at(arcs, arc)[0] ^ side, arc_at(arcs, arc)[1] ^ side
            other, asked = target >> 1, target & 1
            if row(nodes, other)[SIDE] == asked:
                closer = (
                    row(nodes, other)[_DEPTH] > row(nodes, node)[_DEPTH]
                    and row(nodes, other)[_STAMP] <= row(nodes, node)[_STAMP]
                )
                if closer and peek(slots, slot) > 0:
                    _attach(nodes, other, node, slot)
            elif peek(slots, slot) > 0 and row(nodes, other)[SIDE] == FREE:
                row(nodes, other)[SIDE] = asked
                mark_change(marks, other)
                _attach(nodes, other, node, slot)
                end = _activate(nodes, active, end, other)
            elif peek(slots, slot) > 0:
                if budget <= 0 or clock == _FAR:
                    state[START], state[END], state[CLOCK] = start, _activate(nodes, active, end, node), clock
                    return total, False
                amount, n_orphans, steps = _augment(network, orphans, node, other, slot)
                total, clock = total + amount, clock + 1
                if amount == np.inf:
                    return total, True
                end, scanned = _adopt(network, active, end, orphans, n_orphans, clock)
                budget -= steps + scanned
                side = row(nodes, node)[SIDE]
                continue  # the same arc may carry more
            arc += 1
    state[START], state[END], state[CLOCK] = 0, 0, clock
    return total, True


@kernel(allocates=False, inline=True)
def _climb(slots: np.ndarray, nodes: np.ndarray, node: int, stop: int) -> tuple[int, float, int]:
    """Walk up to `stop` or the root. Return that node, the least residual on the way and the number of steps."""
    least, steps = np.inf, 0
    while node != stop and row(nodes, node)[_PARENT] >= 0:
        least = min(least, peek(slots, row(nodes, node)[_SLOT]))
        node = as_int(row(nodes, node)[_PARENT])
        steps += 1
    return node, least, steps


@kernel(allocates=False, inline=True)
def _drain(network: Network, orphans: np.ndarray, count: int, node: int, stop: int, amount: float) -> int:
    """Push along the branch from `node` up to `stop` or the terminal. Return the new count of orphans."""
    excess, _, _, slots, flow, nodes, _ = network
    while node != stop:
        _mark_flow(network, node)
        parent = as_int(row(nodes, node)[_PARENT])
        if parent == _ROOT:
            excess[node] -= amount * (1 - 2 * row(nodes, node)[SIDE])
            saturated = excess[node] == 0
        else:
            push(slots, flow, row(nodes, node)[_SLOT], amount)
            saturated = peek(slots, row(nodes, node)[_SLOT]) <= 0
        if saturated:
            row(nodes, node)[_PARENT] = _ORPHAN
            orphans[count] = node
            count += 1
        node = parent
    return count


@kernel(allocates=False, inline=True)
def _augment(network: Network, orphans: np.ndarray, left: int, right: int, slot: int) -> tuple[float, int, int]:
    """Saturate the path through the edge that joins two branches. Return its flow, orphans and length."""
    excess, _, _, slots, flow, nodes, _ = network
    left_root, left_least, left_steps = _climb(slots, nodes, left, _ROOT)
    right_root, right_least, right_steps = _climb(slots, nodes, right, _ROOT)
    fork, stem = _ROOT, 0.0
    if left_root != right_root:
        amount = min(peek(slots, slot), left_least, right_least, abs(excess[left_root]), abs(excess[right_root]))
    else:
        # A frustrated cycle on a stem, which carries the flow of both branches.
        fork, other = left, right
        for depth in range(max(left_steps, right_steps), 0, -1):
            if fork == other:
                break
            fork = row(nodes, fork)[_PARENT] if depth <= left_steps else fork
            other = row(nodes, other)[_PARENT] if depth <= right_steps else other
        amount = min(peek(slots, slot), _climb(slots, nodes, left, fork)[1], _climb(slots, nodes, right, fork)[1])
        stem = min(2 * amount, _climb(slots, nodes, fork, _ROOT)[1], abs(excess[left_root]))
        amount = stem / 2
    count = 0
    if amount < np.inf:
        push(slots, flow, slot, amount)
        for node, stop, share in ((left, fork, amount), (right, fork, amount), (fork, _ROOT, stem)):
            count = _drain(network, orphans, count, node, stop, share)
    return amount, count, left_steps + right_steps + 1


@kernel(allocates=False, inline=True)
def _rooted_depth(nodes: np.ndarray, start: int, clock: int) -> int:
    """Return a node's depth, or _FAR below an orphan. Stamping the branch spares later walks."""
    node, depth = start, 0
    while row(nodes, node)[_STAMP] != clock and row(nodes, node)[_PARENT] >= 0:
        node = as_int(row(nodes, node)[_PARENT])
        depth += 1
    if row(nodes, node)[_PARENT] == _ORPHAN:
        return _FAR
    depth += row(nodes, node)[_DEPTH]
    node, below = start, depth
    while node >= 0 and row(nodes, node)[_STAMP] != clock:
        row(nodes, node)[_STAMP], row(nodes, node)[_DEPTH] = clock, below
        node, below = as_int(row(nodes, node)[_PARENT]), below - 1
    return depth


@kernel(allocates=False, inline=True)
def _adopt(
    network: Network, active: np.ndarray, active_end: int, orphans: np.ndarray, end: int, clock: int
) -> tuple[int, int]:
    """Give each orphan the shallowest parent it can have, or free it. Return the queue's end and the work done."""
    _, first, arcs, slots, _, nodes, marks = network
    start, scanned = 0, 0
    for position in range(end // 2):  # nearest the root first, so that their descendants stay attached
        orphans[position], orphans[end - 1 - position] = orphans[end - 1 - position], orphans[position]
    while start != end:
        node = as_int(peek(orphans, start))
        start = start + 1 if start + 1 < orphans.size else 0
        side, best, best_depth = row(nodes, node)[SIDE], 0, _FAR
        low, high, arc = as_int(peek(first, node)), as_int(peek(first, node + 1)), as_int(row(nodes, node)[_ARC])
        for _ in range(high - low):  # on from the last parent, or a hub would scan its spent arcs every time
            arc, scanned = arc + 1 if arc + 1 < high else low, scanned + 1
            target = arc_at(arcs, arc)[0] ^ side
            if row(nodes, target >> 1)[SIDE] == target & 1 and peek(slots, arc_at(arcs, arc)[1] ^ side ^ 1) > 0:
                depth = _rooted_depth(nodes, target >> 1, clock)
                if depth < best_depth:
                    best, best_depth = arc, depth
                    if depth == 0 or (high - low > _HUB and depth < row(nodes, node)[_DEPTH]):
                        break
        if best_depth < _FAR:
            _attach(nodes, node, arc_at(arcs, best)[0] >> 1, arc_at(arcs, best)[1] ^ side ^ 1)
            row(nodes, node)[_ARC] = best
            continue
        row(nodes, node)[SIDE] = FREE
        mark_change(marks, node)
        for arc in range(low, high):
            target = arc_at(arcs, arc)[0] ^ side
            other = target >> 1
            if row(nodes, other)[SIDE] == target & 1:
                if peek(slots, arc_at(arcs, arc)[1] ^ side ^ 1) > 0:
                    active_end = _activate(nodes, active, active_end, other)
                if row(nodes, other)[_PARENT] == node:
                    row(nodes, other)[_PARENT] = _ORPHAN
                    end = _enqueue(orphans, end, other)
    return active_end, scanned
