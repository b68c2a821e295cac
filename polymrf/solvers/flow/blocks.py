"""A maximum flow by bottom-up merging (Liu and Sun 2010), on threads.

Each block of consecutive nodes is built, searched and added up on its own, while it is in the processor's cache. An
edge between two blocks is shut: it has no capacity, and its arcs lead back to where they start. Neighbouring regions
are then joined in pairs, and their searches go on with the trees that they have.
"""

import threading
from typing import NamedTuple

import numpy as np

from polymrf.budget import Budget
from polymrf.kernels import kernel
from polymrf.kernels.maxflow import FIRST_ROUND, push_across_single_edges
from polymrf.kernels.search_trees import (
    CHANGED,
    CLOCK,
    SIDE,
    Network,
    Region,
    activate,
    gather,
    mark_change,
    plant,
    search,
)
from polymrf.kernels.sums import CHUNK, CHUNK_BITS
from polymrf.kernels.threads import run_together
from polymrf.solvers.core.run import Run
from polymrf.solvers.flow.tally import Capacities, Tally, node_costs, recount

_BLOCK_NODES, _MOST_BLOCKS = 2**14, 16
_MOST_SHUT = 1 / 16  # of the edges
_WORTH_A_THREAD = 2**14  # nodes
_STEPS_A_POLL = 10**7


class Seams(NamedTuple):
    """The edges between blocks, in order."""

    starts: np.ndarray  # each block's first node, and then the number of nodes
    edges: np.ndarray
    blocks: np.ndarray  # (k, 2): that of each end
    arcs: np.ndarray  # (k, 2): the arc at each end


def flow_by_blocks(run: Run, network: Network, capacities: Capacities, tally: Tally) -> Region | None:
    """Fill in the network and the tally. Return the whole region, unless time ran out or the flow is infinite."""
    n, unary, seams = len(network.excess), run.graph.unary, _seams(network, capacities)
    starts, count = seams.starts.tolist(), len(seams.starts) - 1
    active, orphans = np.empty(n + count, np.uint32), np.empty(n + count, np.uint32)
    waiting, lock = list(range(count))[::-1], threading.Lock()
    done: dict[tuple[int, int], tuple[Region, bool]] = {}  # by first block and number of blocks

    def region_of(block: int, size: int) -> Region:
        low, high = starts[block], starts[block + size]
        ring = slice(low + block, high + block + size)
        return Region(low, high, active[ring], orphans[ring], np.zeros(3, np.int64))

    def work(_: int) -> None:
        while True:
            with lock:
                if not waiting:
                    return
                block, size = waiting.pop(), 1
            region = region_of(block, size)
            finished = _build(network, capacities, tally, unary, seams, block, region)
            finished = finished and maximise(run, network, capacities, region)
            _count(network, capacities, tally, region)
            while True:
                with lock:  # the later of two neighbours joins them
                    done[block, size] = region, finished
                    if (block ^ size, size) not in done:
                        break
                    other, other_finished = done[block ^ size, size]
                clock = max(region.state[CLOCK], other.state[CLOCK])
                block, size = block & ~size, 2 * size
                region = region_of(block, size)
                region.state[CLOCK] = clock
                _join(network, capacities, seams, block, size, region)
                finished = finished and other_finished and maximise(run, network, capacities, region)

    if (threads := min(run.threads, count, n // _WORTH_A_THREAD)) > 1:
        with run.executor() as executor:
            run_together(work, threads, executor)
    else:
        work(0)
    region, finished = done[0, count]
    return region if finished else None


def maximise(budget: Budget, network: Network, capacities: Capacities, region: Region) -> bool:
    """Search a region to the end, as `push_flow` does. Say whether that came in time, and with a finite flow."""
    first, last = capacities.edge_start[region.low >> CHUNK_BITS], capacities.edge_start[-(-region.high // CHUNK)]
    total, allowed = 0.0, FIRST_ROUND * (region.high - region.low + int(last - first))
    while True:
        for spent in range(0, allowed, _STEPS_A_POLL):
            if budget.exhausted():
                return False
            added, finished = search(network, region, min(allowed - spent, _STEPS_A_POLL))
            total += added
            if finished:
                return total < np.inf
        total, allowed = total + gather(network, region, 1e6 * total), 2 * allowed
        plant(network, region, capacities.pairs.ends[first:last], np.zeros(last - first, np.bool_))


def _seams(network: Network, capacities: Capacities) -> Seams:
    """Cut the nodes into a power of two of blocks, but fewer if that shuts many edges. Set where their arcs start."""
    n, ends, chunks = len(network.excess), capacities.pairs.ends, len(network.marks)
    count = min(1 << max((n // _BLOCK_NODES).bit_length() - 1, 0), _MOST_BLOCKS)
    shut = np.empty(int(_MOST_SHUT * len(ends)) + 1, np.int64)
    while True:
        bounds = np.arange(count + 1) * chunks // count
        starts, edge_starts = np.minimum(bounds * CHUNK, n), capacities.edge_start[bounds]
        if (size := _list_shut(ends, starts, edge_starts, shut)) < len(shut):
            break
        count //= 2
    shut = shut[:size]
    blocks = starts.searchsorted(ends.take(shut, axis=0), "right") - 1
    network.flow[shut] = network.slots[2 * shut] = network.slots[2 * shut + 1] = 0.0
    left, entered = (np.bincount(blocks[:, end] + 1, minlength=count + 1).cumsum() for end in (0, 1))
    network.first[starts] = 2 * edge_starts - left + entered
    return Seams(starts, shut, blocks, np.empty((size, 2), np.int64))


@kernel(allocates=False)
def _list_shut(ends: np.ndarray, starts: np.ndarray, edge_starts: np.ndarray, shut: np.ndarray) -> int:
    """List the edges that leave their block, and return their number. Give up when the list is full."""
    count = 0
    for block in range(len(starts) - 2):
        high = starts[block + 1]
        for edge in range(np.uint32(edge_starts[block]), np.uint32(edge_starts[block + 1])):
            if ends[edge, 1] >= high:
                shut[count], count = edge, count + 1
                if count == len(shut):
                    return count
    return count


@kernel
def _build(
    network: Network, capacities: Capacities, tally: Tally, unary: np.ndarray, seams: Seams, block: int, region: Region
) -> bool:
    """Set up a block and plant its trees. Say whether it may yet have a labelling of finite energy."""
    low, high = region.low >> CHUNK_BITS, -(-region.high // CHUNK)
    first, last, feasible = capacities.edge_start[low], capacities.edge_start[high], True
    _list_arcs(network, capacities, seams, block, region, first, last)
    for node in range(np.uint32(region.low), np.uint32(region.high)):
        tally.unary[node, 0], tally.unary[node, 1] = unary[np.uint32(2 * node)], unary[np.uint32(2 * node + 1)]
        zero, one = node_costs(capacities, tally, node)
        network.excess[node] = one - zero
        feasible &= (zero < np.inf) | (one < np.inf)
    network.marks[low:high] = CHANGED
    edges, flips = capacities.pairs.ends[first:last], np.zeros(last - first, np.bool_)
    feasible = feasible and push_across_single_edges(network, edges, flips, first, region.high) < np.inf
    plant(network, region, edges, flips)
    return feasible


@kernel(inline=True)
def _list_arcs(
    network: Network, capacities: Capacities, seams: Seams, block: int, region: Region, first: int, last: int
) -> None:
    """Write a block's part of `signed_arcs`, and of the residuals and the flow."""
    ends, arcs, low, high = capacities.pairs.ends, network.arcs, region.low, region.high
    cursor, edges = np.zeros(high - low + 1, np.uint32), range(np.uint32(first), np.uint32(last))
    entering = np.flatnonzero(seams.blocks[:, 1] == block)
    for seam in entering:
        cursor[ends[seams.edges[seam], 1] - low] += 1
    for edge in edges:
        cursor[np.uint32(ends[edge, 0] - low)] += 1
        cursor[np.uint32(min(ends[edge, 1], high) - low)] += 1
    arc = np.int64(network.first[low])
    for node in range(high - low):
        cursor[node], arc = arc, arc + cursor[node]
    for node in range(1, high - low):
        network.first[np.uint32(low + node)] = cursor[node]
    for seam in entering:
        head = ends[seams.edges[seam], 1]
        arc = seams.arcs[seam, 1] = cursor[head - low]
        arcs[arc, 0], arcs[arc, 1], cursor[head - low] = 2 * head, 2 * seams.edges[seam] + 1, arc + 1
    seam = np.searchsorted(seams.edges, first)
    for edge in edges:
        tail, head = ends[edge, 0], ends[edge, 1]
        out = cursor[np.uint32(tail - low)]
        arcs[out, 0], arcs[out, 1], cursor[np.uint32(tail - low)] = 2 * head, 2 * edge, out + 1
        if head < high:
            back = cursor[np.uint32(head - low)]
            arcs[back, 0], arcs[back, 1], cursor[np.uint32(head - low)] = 2 * tail, 2 * edge + 1, back + 1
            network.slots[np.uint32(2 * edge)] = capacities.forward[edge]
            network.slots[np.uint32(2 * edge + 1)] = capacities.backward[edge]
            network.flow[edge] = 0.0
        else:
            arcs[out, 0], seams.arcs[seam, 0], seam = 2 * tail, out, seam + 1


@kernel(allocates=False)
def _count(network: Network, capacities: Capacities, tally: Tally, region: Region) -> None:
    for node in range(np.uint32(region.low), np.uint32(region.high)):
        tally.labels[node] = network.nodes[node, SIDE] & 1
    recount(network, capacities, tally, region.low >> CHUNK_BITS, -(-region.high // CHUNK))


@kernel(allocates=False)
def _join(network: Network, capacities: Capacities, seams: Seams, block: int, size: int, region: Region) -> None:
    """Open the edges between the two halves of `size` blocks."""
    for seam, edge in enumerate(seams.edges):
        if block <= seams.blocks[seam, 0] < block + size // 2 <= seams.blocks[seam, 1] < block + size:
            tail, head = capacities.pairs.ends[edge, 0], capacities.pairs.ends[edge, 1]
            network.arcs[seams.arcs[seam, 0], 0], network.arcs[seams.arcs[seam, 1], 0] = 2 * head, 2 * tail
            network.slots[2 * edge], network.slots[2 * edge + 1] = capacities.forward[edge], capacities.backward[edge]
            mark_change(network.marks, tail)
            if network.nodes[tail, SIDE] != network.nodes[head, SIDE]:
                activate(network, region, tail)
                activate(network, region, head)
