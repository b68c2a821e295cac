"""Finding the vertices at which a signed graph can be cut."""

import numpy as np

from polymrf.graphs.signed import SignedGraph
from polymrf.graphs.traversal import N_COLUMNS, NOBODY, PARENT, SIZE, block_heads, grow_forest, hangs_from_parent
from polymrf.kernels import kernel
from polymrf.kernels.arcs import as_int

_BALL = 48  # vertices, enough to go around a vertex of a mesh


def cut_vertices(graph: SignedGraph, removed: int, also_removed: int = NOBODY) -> np.ndarray:
    """List the cut vertices of what remains of a graph, which must be connected, in O(n + m) time.

    Each row is (cut vertex, a vertex on one side, the size of that side). It is the smaller side where that is known.
    """
    return _cut_vertices(*graph.arcs, removed, also_removed)


def possible_pair_cut_ends(graph: SignedGraph) -> np.ndarray:
    """Return vertices of a 2-connected graph that include both ends of every cut of two, in linear time.

    An end has a neighbour on each side. So a vertex is none if its neighbours stay 2-connected without it, which
    in a mesh shows within a small ball.
    """
    return np.flatnonzero(~_bypassed(*graph.arcs))


@kernel
def _cut_vertices(first: np.ndarray, arcs: np.ndarray, removed: int, also_removed: int) -> np.ndarray:
    n = first.size - 1
    forest, order, cuts = np.empty((n, N_COLUMNS), np.int32), np.empty(n, np.int64), np.empty((n, 3), np.int64)
    grow_forest(first, arcs, removed, also_removed, forest, order)
    count = 0
    for vertex in order[: forest[order[0], SIZE]]:
        inside, parent = forest[vertex, SIZE], forest[vertex, PARENT]
        outside = forest[order[0], SIZE] - 1 - inside
        if outside > 0 and hangs_from_parent(forest, vertex):
            use_root = outside < inside and parent != order[0]
            cuts[count, 0], cuts[count, 1] = parent, order[0] if use_root else vertex
            cuts[count, 2] = outside if use_root else inside
            count += 1
    return cuts[:count]


@kernel
def _bypassed(first: np.ndarray, arcs: np.ndarray) -> np.ndarray:
    """Mark each vertex whose neighbours share a block of the ball around it, once it is removed."""
    n = first.size - 1
    bypassed, place, ball = np.zeros(n, np.bool_), np.full(n, NOBODY, np.int64), np.empty(_BALL, np.int64)
    ball_first, ball_arcs = np.zeros(_BALL + 1, np.uint32), np.empty((_BALL * _BALL, 2), np.uint32)
    forest, order = np.empty((_BALL, N_COLUMNS), np.int32), np.empty(_BALL, np.int64)
    for centre in range(n):
        if first[centre + 1] - first[centre] >= _BALL:
            continue
        size = _copy_ball(first, arcs, centre, place, ball, ball_first, ball_arcs)
        # The centre is vertex 0 of the ball, and the forest's first root is vertex 1, a neighbour of it.
        grow_forest(ball_first, ball_arcs, as_int(0), as_int(NOBODY), forest, order[:size])
        heads, shared = block_heads(forest, order[: size - 1]), as_int(NOBODY)
        together = ball_first[1] == first[centre + 1] - first[centre]
        for arc in range(ball_first[1]):
            neighbour = ball_arcs[arc, 0] >> 1
            if neighbour != 1:
                shared = heads[neighbour] if shared == NOBODY else shared
                together = together and heads[neighbour] == shared != NOBODY and forest[shared, PARENT] == 1
        bypassed[centre] = together
        for member in ball[:size]:
            place[member] = NOBODY
    return bypassed


@kernel(allocates=False)
def _copy_ball(
    first: np.ndarray,
    arcs: np.ndarray,
    centre: int,
    place: np.ndarray,
    ball: np.ndarray,
    ball_first: np.ndarray,
    ball_arcs: np.ndarray,
) -> int:
    """Number the vertices nearest the centre, hubs left out, and copy the arcs among them. Return how many."""
    ball[0], place[centre] = centre, 0
    size, done, n_arcs = 1, 0, 0
    while done < size:
        for arc in range(first[ball[done]], first[ball[done] + 1]):
            other = arcs[arc, 0] >> 1
            if place[other] == NOBODY and size < _BALL and first[other + 1] - first[other] < _BALL:
                ball[size], place[other] = other, size
                size += 1
            if place[other] != NOBODY:
                ball_arcs[n_arcs, 0] = 2 * place[other]
                n_arcs += 1
        done += 1
        ball_first[done] = n_arcs
    return size
