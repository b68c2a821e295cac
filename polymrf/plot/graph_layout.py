"""Where to draw a graph's vertices. A point is a complex number, and an edge is about 1 long."""

import math

import numpy as np
from scipy import sparse

from polymrf.errors import TooLargeError
from polymrf.graphs import SignedGraph

MOST_VERTICES = 2000
_MOST_LANDMARKS = 50
_MOST_STEPS, _PAIRS_IN_ALL_STEPS = 200, 3e7
_JITTER = 0.1  # parts vertices that have the same distances to all others
_INNERMOST_RING = 1.4


def spread_out(graph: SignedGraph) -> np.ndarray:
    """Place each component so that distances on the page follow those in the graph, and set them in rows."""
    if graph.n_vertices > MOST_VERTICES:
        raise TooLargeError(f"A drawing places up to {MOST_VERTICES:,} vertices, not {graph.n_vertices:,}.")
    from scipy.sparse.csgraph import connected_components, shortest_path

    points, rng = np.zeros(graph.n_vertices, complex), np.random.default_rng(0)
    joined = sparse.csr_array((np.ones(len(graph.edges)), tuple(graph.edges.T)), shape=(len(points), len(points)))
    hops = shortest_path(joined, directed=False, unweighted=True)
    n_components, component = connected_components(joined, directed=False)
    parts = sorted((np.flatnonzero(component == number) for number in range(n_components)), key=len, reverse=True)
    for part in parts:
        if len(part) > 1:
            points[part] = _by_distance(hops[np.ix_(part, part)], rng)
    _set_in_rows(points, parts)
    return points


def around(graph: SignedGraph, centre: list[int]) -> np.ndarray:
    """Put these vertices on a circle, where no edge among them hides another, and the rest outside it.

    In a graph too large to draw, the rest is their neighbours only, and the others get NaN.
    """
    shown = np.arange(graph.n_vertices)
    if graph.n_vertices > MOST_VERTICES:
        graph = graph.subgraph(np.isin(graph.edges[:, 0], centre) | np.isin(graph.edges[:, 1], centre))
        shown = np.unique(graph.edges)
    points = np.full(graph.n_vertices, np.nan, complex)
    points[shown] = spread_out(SignedGraph(len(shown), np.searchsorted(shown, graph.edges), graph.negative))
    others = np.setdiff1d(shown, centre)
    offsets = points[others] - points[centre].mean()
    outward = np.argsort(np.argsort(np.abs(offsets))) / max(len(others), 1)
    points[others] = np.exp(1j * np.angle(offsets)) * (_INNERMOST_RING + outward)
    points[centre] = np.exp(2j * np.pi * np.arange(len(centre)) / len(centre))
    return points


def _by_distance(hops: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Start from the two main axes of the distances to some landmarks, then minimise the stress."""
    squares = hops[:, rng.permutation(len(hops))[:_MOST_LANDMARKS]] ** 2
    squares -= squares.mean(axis=0)
    squares -= squares.mean(axis=1, keepdims=True)
    axes, sizes, _ = np.linalg.svd(squares, full_matrices=False)
    points = (axes[:, :2] * np.sqrt(sizes[:2])) @ [1, 1j]
    points *= hops.sum() / np.abs(points[:, None] - points).sum()
    points += _JITTER * rng.normal(size=(len(hops), 2)) @ [1, 1j]
    weight = np.divide(1, hops**2, out=np.zeros_like(hops), where=hops > 0)
    weight /= weight.sum(axis=1, keepdims=True)
    for _ in range(min(_MOST_STEPS, 4 * len(hops), math.ceil(_PAIRS_IN_ALL_STEPS / hops.size))):
        # Each vertex goes halfway to the weighted mean of where the others would have it.
        apart = points[:, None] - points
        points += (weight * (hops / (np.abs(apart) + 1e-9) - 1) * apart).sum(axis=1) / 2
    return points


def _set_in_rows(points: np.ndarray, parts: list[np.ndarray]) -> None:
    """Move the parts side by side, an edge's length apart, into about a square."""
    sizes = [(np.ptp(points[part].real) + 1, np.ptp(points[part].imag) + 1) for part in parts]
    row_length = math.sqrt(sum(width * height for width, height in sizes))
    left = top = bottom = 0.0
    for part, (width, height) in zip(parts, sizes, strict=True):
        if left >= row_length:
            left, top = 0.0, bottom
        points[part] += complex(left - points[part].real.min(), top - points[part].imag.max())
        left, bottom = left + width, min(bottom, top - height)
