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
from polymrf.kernels.hints import unchecked
from polymrf.kernels.maxflow import FIRST_ROUND
from polymrf.kernels.search_trees import (
    CLOCK,
    SIDE,
    Network,
    Region,
    activate,
    arc_at,
    gather,
    mark_change,
    plant,
    row,
    search,
)
from polymrf.kernels.sums import CHUNK, CHUNK_BITS
from polymrf.kernels.threads import run_together
from polymrf.solvers.core.run import Run
from polymrf.solvers.flow.tally import Capacities, Tally, node_costs, recount

_BLOCK_NODES, _MOST_BLOCKS = 2**15, 16
_MOST_SHUT = 1 / 16  # of the edges
_WORTH_A_THREAD = 2**14  # nodes
_BLOCKS_A_THREAD = 4  # as some take far longer than others
_STRIDE = 256  # edges that are passed over together if none leaves its block
_STEPS_A_POLL = 10**7


class Seams(NamedTuple):
    """The edges between blocks, in order."""

    starts: np.ndarray  # each block's first node, and then the number of nodes
    first: np.ndarray  # the first of these edges that starts in each block, and then their number
    edges: np.ndarray
    target: np.ndarray  # the block in which each ends
    arcs: np.ndarray  # (k, 2): the arc at each end


def flow_by_blocks(run: Run, network: Network, capacities: Capacities, tally: Tally, copy: np.ndarray) -> Region | None:
    """Fill in the network. Return the whole region, unless time ran out or the flow is infinite.

    The tally and the `copy` of the flow are then right but for the chunks that the network has marked.
    """
    n, unary = len(network.excess), run.graph.unary
    threads = min(run.threads, n // _WORTH_A_THREAD)
    seams = _seams(network, capacities, max(min(n // _BLOCK_NODES, _MOST_BLOCKS), _BLOCKS_A_THREAD * threads))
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
            _count(network, capacities, tally, region, copy)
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
                _join(network, capacities, tally, seams, block, size, region)
                finished = finished and other_finished and maximise(run, network, capacities, region)

    if min(threads, count) > 1:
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
        total += plant(network, region, capacities.pairs.ends[first:last], np.zeros(last - first, bool), first, True)
        if total == np.inf:
            return False


def _seams(network: Network, capacities: Capacities, wanted: int) -> Seams:
    """Cut the nodes into a power of two of blocks, up to `wanted`, but fewer if that shuts many edges."""
    n, ends, chunks = len(network.excess), capacities.pairs.ends, len(network.marks)
    count = 1 << max(min(wanted, chunks).bit_length() - 1, 0)  # so that no block is empty
    shut = np.empty(int(_MOST_SHUT * len(ends)) + 1, np.int64)
    while True:
        bounds = np.arange(count + 1) * chunks // count
        starts, edge_starts = np.minimum(bounds * CHUNK, n), capacities.edge_start[bounds]
        first = np.empty(count + 1, np.int64)
        if _list_shut(ends, starts, edge_starts, shut, first):
            break
        count //= 2
    size = first[-1]
    seams = Seams(starts, first, shut[:size], np.empty(size, np.int64), np.empty((size, 2), np.int64))
    _shut(network, ends, edge_starts, seams, np.zeros(count, np.int64))
    return seams


@kernel(allocates=False)
def _list_shut(
    ends: np.ndarray, starts: np.ndarray, edge_starts: np.ndarray, shut: np.ndarray, first: np.ndarray
) -> bool:
    """List the edges that leave their block, and say whether there was room for them."""
    count, flat = 0, unchecked(ends, 0)
    for block in range(len(starts) - 1):
        high, last, first[block] = starts[block + 1], edge_starts[block + 1], count
        for start in range(edge_starts[block], last, _STRIDE):
            stop, farthest = min(start + _STRIDE, last), 0
            for entry in range(2 * start, 2 * stop):  # vectorised
                farthest = max(farthest, flat[entry])
            for edge in range(start, stop if farthest >= high else start):
                shut[count], count = edge, count + (flat[2 * edge + 1] >= high)
                if count == len(shut):
                    return False
    first[-1] = count
    return True


@kernel(allocates=False)
def _shut(network: Network, ends: np.ndarray, edge_starts: np.ndarray, seams: Seams, entering: np.ndarray) -> None:
    entered = 0
    for block in range(len(entering)):
        network.first[seams.starts[block]] = 2 * edge_starts[block] - seams.first[block] + entered
        entered += entering[block]
        for seam in range(seams.first[block], seams.first[block + 1]):
            edge, target = seams.edges[seam], block + 1
            while ends[edge, 1] >= seams.starts[target + 1]:
                target += 1
            network.flow[edge] = network.slots[2 * edge] = network.slots[2 * edge + 1] = 0.0
            seams.target[seam], entering[target] = target, entering[target] + 1
    network.first[-1] = 2 * len(ends)


@kernel
def _build(
    network: Network, capacities: Capacities, tally: Tally, unary: np.ndarray, seams: Seams, block: int, region: Region
) -> bool:
    """Set up a block and plant its trees. Say whether it may yet have a labelling of finite energy."""
    low, high = region.low >> CHUNK_BITS, -(-region.high // CHUNK)
    first, last = capacities.edge_start[low], capacities.edge_start[high]
    edges, entering = capacities.pairs.ends[first:last], np.flatnonzero(seams.target == block)
    leaving = seams.first[block], seams.first[block + 1]
    _list_arcs(network, capacities.pairs.ends, first, last, seams, entering, leaving[0], region)
    _fill_edges(network, capacities, first, last, seams.edges[leaving[0] : leaving[1]])
    feasible = _fill_nodes(network, capacities, tally, unary, region)
    network.marks[low:high] = True
    return plant(network, region, edges, np.zeros(len(edges), np.bool_), first, np.bool_(False)) < np.inf and feasible


@kernel(allocates=False)
def _list_arcs(
    network: Network,
    ends: np.ndarray,
    first: int,
    last: int,
    seams: Seams,
    entering: np.ndarray,
    seam: int,
    region: Region,
) -> None:
    """Write a block's part of `signed_arcs`. The shut edges that leave it are those from `seam` on."""
    arcs, flat, low, high = network.arcs, unchecked(ends, 0), region.low, region.high
    region.orphans[:] = 0  # a ring that is not in use yet
    cursor, starts = unchecked(region.orphans, -low), unchecked(network.first, 0)
    for edge in range(first, last):
        cursor[flat[2 * edge]] += 1
        cursor[min(flat[2 * edge + 1], high)] += 1
    for shut in entering:
        cursor[ends[seams.edges[shut], 1]] += 1
    arc, cursor[low] = np.int64(starts[low] + cursor[low]), starts[low]
    for node in range(low + 1, high):
        starts[node], cursor[node], arc = arc, arc, arc + cursor[node]
    for shut in entering:
        head = ends[seams.edges[shut], 1]
        arc = seams.arcs[shut, 1] = cursor[head]
        arcs[arc, 0], arcs[arc, 1], cursor[head] = 2 * head, 2 * seams.edges[shut] + 1, arc + 1
    for edge in range(first, last):
        tail, head = flat[2 * edge], flat[2 * edge + 1]
        out = cursor[tail]
        arc_at(arcs, out)[0], arc_at(arcs, out)[1], cursor[tail] = 2 * head, 2 * edge, out + 1
        if head < high:
            back = cursor[head]
            arc_at(arcs, back)[0], arc_at(arcs, back)[1], cursor[head] = 2 * tail, 2 * edge + 1, back + 1
        else:
            arcs[out, 0], seams.arcs[seam, 0], seam = 2 * tail, out, seam + 1


@kernel(allocates=False)
def _fill_edges(network: Network, capacities: Capacities, first: int, last: int, shut: np.ndarray) -> None:
    """Pass over the shut edges, which another thread may be reading."""
    forward, backward = unchecked(capacities.forward, 0), unchecked(capacities.backward, 0)
    slots, flow = unchecked(network.slots, 0), unchecked(network.flow, 0)
    for run in range(len(shut) + 1):
        for edge in range(shut[run - 1] + 1 if run else first, shut[run] if run < len(shut) else last):
            slots[2 * edge], slots[2 * edge + 1], flow[edge] = forward[edge], backward[edge], 0.0


@kernel(allocates=False)
def _fill_nodes(network: Network, capacities: Capacities, tally: Tally, unary: np.ndarray, region: Region) -> bool:
    given, own, excess, feasible = unchecked(unary, 0), unchecked(tally.unary, 0), unchecked(network.excess, 0), True
    for entry in range(2 * region.low, 2 * region.high):
        own[entry] = given[entry]
    for node in range(region.low, region.high):
        zero, one = node_costs(capacities, tally, node)
        possible = (zero < np.inf) | (one < np.inf)
        excess[node], feasible = one - zero if possible else 0.0, feasible & possible
    return feasible


@kernel(allocates=False)
def _count(network: Network, capacities: Capacities, tally: Tally, region: Region, copy: np.ndarray) -> None:
    low, high = region.low >> CHUNK_BITS, -(-region.high // CHUNK)
    for edge in range(np.uint64(capacities.edge_start[low]), np.uint64(capacities.edge_start[high])):
        copy[edge] = network.flow[edge]
    for node in range(np.uint64(region.low), np.uint64(region.high)):
        tally.labels[node] = row(network.nodes, node)[SIDE] & 1
    recount(network, capacities, tally, low, high)


@kernel(allocates=False)
def _join(
    network: Network, capacities: Capacities, tally: Tally, seams: Seams, block: int, size: int, region: Region
) -> None:
    """Open the edges between the two halves of `size` blocks."""
    middle = block + size // 2
    for seam in range(seams.first[block], seams.first[middle]):
        if middle <= seams.target[seam] < block + size:
            edge = seams.edges[seam]
            tail, head = capacities.pairs.ends[edge, 0], capacities.pairs.ends[edge, 1]
            network.arcs[seams.arcs[seam, 0], 0], network.arcs[seams.arcs[seam, 1], 0] = 2 * head, 2 * tail
            network.slots[2 * edge], network.slots[2 * edge + 1] = capacities.forward[edge], capacities.backward[edge]
            if network.nodes[tail, SIDE] != network.nodes[head, SIDE]:
                activate(network, region, tail)
                activate(network, region, head)
            if len(capacities.least) or tally.labels[tail] != tally.labels[head]:  # the tally has left this edge out
                mark_change(network.marks, tail)
