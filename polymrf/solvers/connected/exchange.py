"""Local search where only vertices cost: add a vertex, and drop the costly ones that it makes needless."""

import numpy as np

from polymrf.arrays import starts_of
from polymrf.kernels import kernel
from polymrf.solvers.connected.network import Network

_MOST_WORK, _MOST_PASSES = 300_000, 20
# A vertex in Hopcroft and Tarjan's search for cut vertices. It `holds` if some child's subtree hangs on it alone.
_VERTEX = np.dtype([(name, np.int64) for name in ("rank", "low", "parent", "cursor", "holds")])


def exchanged(network: Network, root: int, chosen: np.ndarray) -> np.ndarray:
    """Improve a connected mask that holds the root and every terminal that it touches."""
    tail, head, chosen = network.tail, network.head, chosen.copy()
    for _ in range(_MOST_PASSES):
        inner = chosen[head]
        contacts = np.bincount(tail[inner], minlength=network.size)
        candidates = np.flatnonzero(~chosen & (contacts > 1))
        candidates = candidates[np.argsort(network.cost[candidates] / contacts[candidates], kind="stable")]
        first, arcs, heads = network.star
        # Only arcs into the chosen set matter, and a candidate is always the start of the search.
        kept = inner[arcs]
        inner_first = starts_of(kept)[first]
        spare = np.where(network.prize > 0, 0.0, network.cost)
        spare[root] = 0.0
        if not _exchange(inner_first, heads[kept], spare, root, candidates, chosen):
            break
    return chosen


@kernel
def _exchange(
    first: np.ndarray, heads: np.ndarray, cost: np.ndarray, root: int, candidates: np.ndarray, chosen: np.ndarray
) -> bool:
    """Try the root, which only drops vertices, and then each candidate. Return whether the set changed."""
    table, visited, dropped = np.zeros(len(cost), _VERTEX), np.empty(len(cost), np.int64), np.empty_like(first)
    work, changed = 0, False
    for place in range(-1, len(candidates)):
        start = root if place < 0 else candidates[place]
        gain, count = -cost[start], 0
        while work < _MOST_WORK:
            worst, scanned = _costliest_needless(first, heads, cost, start, chosen, table, visited)
            work += scanned
            if worst < 0:
                break
            chosen[worst], dropped[count], gain, count = False, worst, gain + cost[worst], count + 1
        if gain > 0:
            chosen[start], changed = True, True
            if place >= 0:  # the arcs into it are missing, so the caller must list them again
                break
        else:
            for vertex in dropped[:count]:
                chosen[vertex] = True
    return changed


@kernel(allocates=False)
def _costliest_needless(
    first: np.ndarray,
    heads: np.ndarray,
    cost: np.ndarray,
    start: int,
    chosen: np.ndarray,
    table: np.ndarray,
    visited: np.ndarray,
) -> tuple[int, int]:
    """Return the dearest vertex that is no cut vertex of the set with `start` in it, or -1, and the work done."""
    vertex, count, scanned = start, 1, 0
    table[start].rank, table[start].parent, table[start].cursor, visited[0] = 1, -1, first[start], start
    for other in heads[first[start] : first[start + 1]]:
        table[other].low = 1  # stands for its arc back to the start
    while vertex >= 0:
        slot, scanned = table[vertex].cursor, scanned + 1
        if slot == first[vertex + 1]:
            child, vertex = vertex, table[vertex].parent
            if vertex >= 0:
                table[vertex].holds |= table[child].low >= table[vertex].rank
                table[vertex].low = min(table[vertex].low, table[child].low)
            continue
        other, table[vertex].cursor = heads[slot], slot + 1
        if table[other].rank:
            table[vertex].low = min(table[vertex].low, table[other].rank)
        elif chosen[other]:
            visited[count], count = other, count + 1
            table[other].rank, table[other].parent, table[other].cursor = count, vertex, first[other]
            table[other].low, vertex = table[other].low or count, other
    worst, dearest = -1, 0.0
    for vertex in visited[:count]:
        if vertex != start and not table[vertex].holds and cost[vertex] > dearest:
            worst, dearest = vertex, cost[vertex]
        table[vertex].rank = table[vertex].low = table[vertex].holds = 0
    for other in heads[first[start] : first[start + 1]]:
        table[other].low = 0
    return worst, scanned
