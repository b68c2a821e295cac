"""Cliques of a graph and of a chordal completion of it."""

import heapq
import itertools
import math
from collections.abc import Iterator

import numpy as np

from polymrf.arrays import ranges, require_memory, starts_of


def elimination_bags(n_vertices: int, edges: np.ndarray) -> Iterator[list[int]]:
    """Eliminate vertices by least degree, and yield each followed by the neighbours it has left, if any.

    The bags are cliques of a chordal completion, and hold all its other cliques. None has more than three
    vertices if the treewidth is at most 2.

    >>> list(elimination_bags(4, np.array([[0, 1], [1, 2], [2, 3], [0, 3]])))
    [[0, 1, 3], [1, 2, 3], [2, 3]]
    """
    neighbours: list[set[int]] = [set() for _ in range(n_vertices)]
    for u, v in edges.tolist():
        neighbours[u].add(v)
        neighbours[v].add(u)
    queue = sorted((len(around), vertex) for vertex, around in enumerate(neighbours) if around)
    while queue:
        degree, vertex = heapq.heappop(queue)
        around = neighbours[vertex]
        if not around or degree != len(around):
            continue
        neighbours[vertex] = set()
        for other in around:
            neighbours[other] |= around
            neighbours[other] -= {other, vertex}
            heapq.heappush(queue, (len(neighbours[other]), other))
        yield [vertex, *sorted(around)]


def subsets(sets: np.ndarray, size: int) -> np.ndarray:
    """Return the subsets of this size of each row in turn.

    >>> subsets(np.array([[4, 5, 6]]), 2).tolist()
    [[4, 5], [4, 6], [5, 6]]
    """
    width = sets.shape[1]
    count = math.comb(width, size)
    require_memory(64.0 * size * min(count * len(sets), 2**200), f"Listing the subsets of {size} of {width} variables")
    places = np.fromiter(itertools.chain.from_iterable(itertools.combinations(range(width), size)), np.int64)
    return sets[:, places].reshape(count * len(sets), size)


def bag_cliques(bags: np.ndarray, size: int) -> np.ndarray:
    """Return, sorted, the subsets of this size that hold their bag's first vertex; so no clique comes twice."""
    others = subsets(bags[:, 1:], size - 1)
    return np.sort(np.column_stack([np.repeat(bags[:, 0], len(others) // len(bags)), others]), axis=1)


def cliques(n_vertices: int, edges: np.ndarray, size: int) -> np.ndarray:
    """Return, each sorted, the cliques of `size` >= 2 vertices. Triangles take O(m^1.5) time.

    >>> cliques(4, np.array([[0, 1], [1, 2], [0, 2], [2, 3]]), 3).tolist()
    [[0, 1, 2]]
    """
    # Growing each clique towards higher degrees keeps hubs from pairing up all their neighbours.
    by_degree = np.argsort(np.bincount(edges.ravel(), minlength=n_vertices), kind="stable")
    keys = np.unique(np.sort(np.argsort(by_degree)[edges], axis=1) @ [n_vertices, 1])
    tails, heads = np.divmod(keys, max(n_vertices, 1))
    degree = np.bincount(tails, minlength=n_vertices)
    found, first = np.column_stack([tails, heads]), starts_of(degree)
    for width in range(2, size):
        counts = degree[found[:, -1]]
        require_memory(32.0 * width * counts.sum(), f"Listing the cliques of {size} variables")
        found = np.column_stack([np.repeat(found, counts, axis=0), heads[ranges(first[found[:, -1]], counts)]])
        for place in range(width - 1):
            found = found[np.isin(found[:, place] * n_vertices + found[:, -1], keys)]
    return np.sort(by_degree[found], axis=1)
