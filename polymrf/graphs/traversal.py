"""Compiled traversals of a signed graph's arcs. None recurses."""

from typing import NamedTuple

import numpy as np

from polymrf.graphs.signed import SignedGraph
from polymrf.kernels import kernel
from polymrf.kernels.arcs import as_int

# Columns of a depth-first forest. A vertex's colour is the parity of negative tree edges above it, and a back
# edge is bad if its sign contradicts the colours. The lowpoints are the least ranks that the subtree's good and
# bad back edges reach; COVER counts the bad edges whose cycles pass through the vertex.
RANK, PARENT, COLOUR, GOOD_LOW, BAD_LOW, COVER, SIZE, _NEXT_ARC, N_COLUMNS = range(9)
_UNSEEN, _REMOVED = -1, -2
NOBODY = -1  # in place of a vertex


class BreadthFirst(NamedTuple):
    """A breadth-first forest."""

    colour: np.ndarray  # the parity of negative tree edges above each vertex
    parent: np.ndarray
    order: np.ndarray  # of discovery
    clash: np.ndarray  # the ends of the first edge whose sign contradicts the colours, or NOBODY

    @property
    def balanced(self) -> bool:
        return bool(self.clash[0] == NOBODY)


def breadth_first(graph: SignedGraph, start: int = 0) -> BreadthFirst:
    """Colour every component, beginning with that of `start`."""
    return BreadthFirst(*_breadth_first(*graph.arcs, start))


def depth_first(graph: SignedGraph) -> tuple[np.ndarray, np.ndarray, int]:
    """Return a forest's table, its vertices in order of discovery, and the number of bad edges."""
    forest, order = np.empty((graph.n_vertices, N_COLUMNS), np.int32), np.empty(graph.n_vertices, np.int64)
    return forest, order, grow_forest(*graph.arcs, NOBODY, NOBODY, forest, order)


@kernel(allocates=False)
def grow_forest(
    first: np.ndarray, arcs: np.ndarray, removed: int, also_removed: int, forest: np.ndarray, order: np.ndarray
) -> int:
    """Fill `forest` and `order` for the graph less two vertices, and return the number of bad edges."""
    for vertex in range(order.size):
        forest[vertex, RANK] = _REMOVED if vertex in (removed, also_removed) else _UNSEEN
    count, n_bad = 0, 0
    for root in range(order.size):
        if forest[root, RANK] != _UNSEEN:
            continue
        vertex = root
        count = _discover(first, forest, order, count, root, -1, 0)
        while vertex >= 0:
            arc, parent = forest[vertex, _NEXT_ARC], as_int(forest[vertex, PARENT])
            if arc == first[vertex + 1]:
                if parent >= 0:
                    forest[parent, GOOD_LOW] = min(forest[parent, GOOD_LOW], forest[vertex, GOOD_LOW])
                    forest[parent, BAD_LOW] = min(forest[parent, BAD_LOW], forest[vertex, BAD_LOW])
                    forest[parent, COVER] += forest[vertex, COVER]
                    forest[parent, SIZE] += forest[vertex, SIZE]
                vertex = parent
                continue
            forest[vertex, _NEXT_ARC] += 1
            target = arcs[arc, 0] ^ forest[vertex, COLOUR]
            other, colour = target >> 1, target & 1
            rank = forest[other, RANK]
            if rank == _UNSEEN:
                count = _discover(first, forest, order, count, other, vertex, colour)
                vertex = other
            elif 0 <= rank <= forest[vertex, RANK]:  # the tree edge counts as good, which changes no answer
                bad = colour ^ forest[other, COLOUR]
                forest[vertex, GOOD_LOW + bad] = min(forest[vertex, GOOD_LOW + bad], rank)
                n_bad += bad
                forest[vertex, COVER] += bad
                if bad and forest[other, PARENT] >= 0:
                    forest[forest[other, PARENT], COVER] -= 1
    return n_bad


@kernel(allocates=False, inline=True)
def _discover(
    first: np.ndarray, forest: np.ndarray, order: np.ndarray, count: int, vertex: int, parent: int, colour: int
) -> int:
    order[count] = vertex
    forest[vertex, RANK], forest[vertex, PARENT], forest[vertex, COLOUR] = count, parent, colour
    forest[vertex, GOOD_LOW], forest[vertex, BAD_LOW] = count, count
    forest[vertex, COVER], forest[vertex, SIZE], forest[vertex, _NEXT_ARC] = 0, 1, first[vertex]
    return count + 1


@kernel(allocates=False, inline=True)
def hangs_from_parent(forest: np.ndarray, vertex: int) -> bool:
    """Whether no edge leaves the vertex's subtree for a vertex above its parent."""
    parent = forest[vertex, PARENT]
    return parent >= 0 and min(forest[vertex, GOOD_LOW], forest[vertex, BAD_LOW]) >= forest[parent, RANK]


@kernel
def block_heads(forest: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Name the block of the tree edge above each vertex by the block's second vertex; -1 for a root."""
    heads = np.empty(len(forest), np.int64)
    for vertex in order:
        parent = forest[vertex, PARENT]
        heads[vertex] = -1 if parent < 0 else vertex if hangs_from_parent(forest, vertex) else heads[parent]
    return heads


@kernel
def _breadth_first(
    first: np.ndarray, arcs: np.ndarray, start: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    n = first.size - 1
    colour, parent, order = np.full(n, -1, np.int8), np.empty(n, np.int64), np.empty(n, np.int64)
    clash, done, count = np.full(2, NOBODY, np.int64), 0, 0
    for offset in range(n):
        root = (start + offset) % n
        if colour[root] < 0:
            colour[root], parent[root], order[count] = 0, -1, root
            count += 1
        while done < count:
            vertex = order[done]
            done += 1
            for arc in range(first[vertex], first[vertex + 1]):
                target = arcs[arc, 0] ^ colour[vertex]
                other, asked = target >> 1, target & 1
                if colour[other] < 0:
                    colour[other], parent[other], order[count] = asked, vertex, other
                    count += 1
                elif colour[other] != asked and clash[0] < 0:
                    clash[0], clash[1] = vertex, other
    return colour, parent, order, clash
