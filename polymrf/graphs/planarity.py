"""Drawing a graph in the plane in linear time, by the left-right criterion of de Fraysseix and Rosenstiehl.

Arc 2e runs along edge e and arc 2e + 1 against it. A depth-first search directs the edges. The graph is planar if each
back arc can go to the left or the right of the tree, and the sides then give the order of the arcs around each vertex.
The three passes are those of Brandes, "The left-right planarity test" (2009).
"""

from typing import NamedTuple

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.buckets import bucket_order

_LEFT, _RIGHT = _LOW, _HIGH = 0, 1


class Embedding(NamedTuple):
    """The face ``face[a]`` lies between the arc a and the one before it, so ``face[a ^ 1]`` lies on its other side."""

    following: np.ndarray  # by arc: the next one around its tail
    face: np.ndarray


class _Tree(NamedTuple):
    tail: np.ndarray
    height: np.ndarray
    parent: np.ndarray  # by vertex: the arc into it, or -1
    low: np.ndarray  # by arc: the least height that it or the back arcs beyond it reach


def planar_embedding(n_vertices: int, edges: np.ndarray) -> Embedding | None:
    """Embed a simple graph in the plane, or return None if it is not planar.

    >>> int(planar_embedding(4, np.transpose(np.triu_indices(4, 1))).face.max()) + 1
    4
    >>> planar_embedding(5, np.transpose(np.triu_indices(5, 1))) is None
    True
    """
    if len(edges) > 3 * n_vertices:
        return None
    tail = edges.astype(np.int64).ravel()
    tree = _Tree(tail, np.full(n_vertices, -1), np.full(n_vertices, -1), np.zeros(len(tail), np.int64))
    nesting = _orient(tree, *bucket_order(tail, n_vertices))
    directed = np.flatnonzero(nesting >= 0)

    def stars(key: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        arcs = directed[np.argsort(key[directed], kind="stable")]
        order, first = bucket_order(tail[arcs], n_vertices)
        return arcs[order], first

    # An arc is on the `side` of the one that it is `like`. The last entries stand for no arc, which is -1.
    like, side = np.full(len(tail) + 1, -1), np.ones(len(tail) + 1, np.int64)
    if not _choose_sides(tree, *stars(nesting), like, side):
        return None
    like[-1], side[-1] = -1, 1
    while (like >= 0).any():
        side, like = side * side[like], like[like]
    following = _rotate(tree, *stars(nesting * side[:-1]), side)
    return Embedding(following, _faces(following))


@kernel
def _orient(tree: _Tree, arcs: np.ndarray, first: np.ndarray) -> np.ndarray:
    """Fill in the tree. Return by arc how deep inside its tail's other arcs it nests, or -1 if it runs backwards."""
    tail, height, parent, low = tree
    nesting, second, cursor = np.full(len(tail), -1), low.copy(), first.copy()
    for start in range(len(height)):
        if height[start] >= 0:
            continue
        vertex, height[start] = start, 0
        while True:
            if cursor[vertex] < first[vertex + 1]:
                arc = arcs[cursor[vertex]]
                head, cursor[vertex] = tail[arc ^ 1], cursor[vertex] + 1
                if height[head] > height[vertex] or arc ^ 1 == parent[vertex]:
                    continue
                low[arc] = second[arc] = height[vertex]
                if height[head] < 0:
                    parent[head], height[head], vertex = arc, height[vertex] + 1, head
                    continue
                low[arc] = height[head]
            elif parent[vertex] < 0:
                break
            else:
                arc = parent[vertex]
            vertex = tail[arc]
            nesting[arc] = 2 * low[arc] + (second[arc] < height[vertex])
            above = parent[vertex]
            if above >= 0:
                if low[arc] != low[above]:
                    second[above] = min(second[above], max(low[arc], low[above]))
                second[above], low[above] = min(second[above], second[arc]), min(low[arc], low[above])
    return nesting


@kernel
def _choose_sides(tree: _Tree, arcs: np.ndarray, first: np.ndarray, like: np.ndarray, side: np.ndarray) -> bool:
    """Keep a stack of pairs of intervals of back arcs, which must go to opposite sides. Return whether they can."""
    tail, height, parent, low = tree
    stack, size = np.empty((len(arcs) + 2, 2, 2), np.int64), np.int64(0)
    bottom, lowest, cursor = np.zeros_like(tail), np.zeros_like(tail), first.copy()
    for start in range(len(height)):
        vertex = start if parent[start] < 0 else -1
        while vertex >= 0:
            if cursor[vertex] < first[vertex + 1]:
                arc, cursor[vertex] = arcs[cursor[vertex]], cursor[vertex] + 1
                bottom[arc] = size
                if parent[tail[arc ^ 1]] == arc:
                    vertex = tail[arc ^ 1]
                    continue
                lowest[arc], stack[size, _LEFT], stack[size, _RIGHT], size = arc, -1, arc, size + 1
            elif parent[vertex] < 0:
                break
            else:
                arc = parent[vertex]
                size = _trim(tree, stack, size, arc, like, side)
            vertex = tail[arc]
            if low[arc] < height[vertex] and arc == arcs[first[vertex]]:
                lowest[parent[vertex]] = lowest[arc]
            elif low[arc] < height[vertex]:
                size = _merge(low, stack, size, bottom[arc], low[arc], lowest[parent[vertex]], like)
                if size < 0:
                    return False
    return True


@kernel(allocates=False)
def _merge(
    low: np.ndarray, stack: np.ndarray, size: int, bottom: int, reach: int, lowest: int, like: np.ndarray
) -> int:
    """Put an arc's back arcs, above `bottom`, opposite the earlier ones that end above its `reach`. Return the size."""
    merged = stack[-1]
    merged[:] = -1
    while size > bottom:
        size -= 1
        way = _LEFT if stack[size, _LEFT, _HIGH] >= 0 else _RIGHT
        if stack[size, 1 - way, _HIGH] >= 0:
            return -1
        if low[stack[size, way, _LOW]] > low[lowest]:
            _append(merged[_RIGHT], stack[size, way], like)
        else:
            like[stack[size, way, _LOW]] = lowest
    while size:
        left, right = stack[size - 1, _LEFT, _HIGH], stack[size - 1, _RIGHT, _HIGH]
        left_conflicts, right_conflicts = left >= 0 and low[left] > reach, right >= 0 and low[right] > reach
        if left_conflicts and right_conflicts:
            return -1
        if not (left_conflicts or right_conflicts):
            break
        size, way = size - 1, _LEFT if left_conflicts else _RIGHT
        _append(merged[_RIGHT], stack[size, 1 - way], like)
        _append(merged[_LEFT], stack[size, way], like)
    for way in _LEFT, _RIGHT:
        stack[size, way, _LOW], stack[size, way, _HIGH] = merged[way, _LOW], merged[way, _HIGH]
    return size + (merged[_LEFT, _HIGH] >= 0 or merged[_RIGHT, _HIGH] >= 0)


@kernel(allocates=False, inline=True)
def _append(interval: np.ndarray, lower: np.ndarray, like: np.ndarray) -> None:
    if lower[_HIGH] >= 0:
        if interval[_HIGH] < 0:
            interval[_HIGH] = lower[_HIGH]
        else:
            like[interval[_LOW]] = lower[_HIGH]
        interval[_LOW] = lower[_LOW]


@kernel(allocates=False)
def _trim(tree: _Tree, stack: np.ndarray, size: int, arc: int, like: np.ndarray, side: np.ndarray) -> int:
    """Drop the back arcs that end at a tree arc's tail, and put it on the side of the highest left. Return the size."""
    low, level = tree.low, tree.height[tree.tail[arc]]
    while size:
        left, right = stack[size - 1, _LEFT, _LOW], stack[size - 1, _RIGHT, _LOW]
        if (left >= 0 and low[left] < level) or (right >= 0 and low[right] < level):
            break
        side[left], size = -1, size - 1
    if size:
        pair = stack[size - 1]
        for way in _LEFT, _RIGHT:
            while pair[way, _HIGH] >= 0 and low[pair[way, _HIGH]] == level:
                pair[way, _HIGH] = like[pair[way, _HIGH]]
            if pair[way, _HIGH] < 0 <= pair[way, _LOW]:
                like[pair[way, _LOW]], side[pair[way, _LOW]], pair[way, _LOW] = pair[1 - way, _LOW], -1, -1
        left, right = pair[_LEFT, _HIGH], pair[_RIGHT, _HIGH]
        if low[arc] < level:
            like[arc] = left if left >= 0 and (right < 0 or low[left] > low[right]) else right
    return size


@kernel
def _rotate(tree: _Tree, arcs: np.ndarray, first: np.ndarray, side: np.ndarray) -> np.ndarray:
    """Order the arcs out of each vertex, and fit each back arc in beside the tree arc that leads to it."""
    tail, height, parent, _ = tree
    following, preceding = np.arange(len(tail)), np.arange(len(tail))
    leftmost, child, cursor = np.zeros_like(height), np.zeros_like(height), first.copy()
    for vertex in range(len(height)):
        last = parent[vertex] ^ 1
        for arc in arcs[first[vertex] : first[vertex + 1]]:
            if last >= 0:
                _insert(following, preceding, arc, last)
            last = arc
    for start in range(len(height)):
        vertex = start if parent[start] < 0 else -1
        while vertex >= 0:
            if cursor[vertex] == first[vertex + 1]:
                vertex = tail[parent[vertex]] if parent[vertex] >= 0 else -1
                continue
            arc, cursor[vertex] = arcs[cursor[vertex]], cursor[vertex] + 1
            head = tail[arc ^ 1]
            if parent[head] == arc:
                leftmost[vertex], child[vertex], vertex = arc, arc, head
            elif side[arc] > 0:
                _insert(following, preceding, arc ^ 1, child[head])
            else:
                _insert(following, preceding, arc ^ 1, preceding[leftmost[head]])
                leftmost[head] = arc ^ 1
    return following


@kernel(allocates=False, inline=True)
def _insert(following: np.ndarray, preceding: np.ndarray, arc: int, before: int) -> None:
    after = following[before]
    following[before], preceding[arc], following[arc], preceding[after] = arc, before, after, arc


@kernel
def _faces(following: np.ndarray) -> np.ndarray:
    face, count = np.full(len(following), -1), 0
    for start in range(len(following)):
        arc, is_new = start, face[start] < 0
        while face[arc] < 0:
            face[arc], arc = count, following[arc ^ 1]
        count += is_new
    return face
