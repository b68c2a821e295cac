"""A planar circuit on a 4-connected grid: each object becomes a horizontal bar, each edge a vertical one."""

from bisect import bisect_left
from fractions import Fraction
from itertools import pairwise
from typing import Any

from gadgets.circuit import Circuit
from gadgets.rewiring import MAX_OBJECTS, CircuitTooLargeError, Rewiring, to_graph

_Pair = tuple[int, int]


def embed_in_grid(source: Circuit, max_objects: int = MAX_OBJECTS) -> Rewiring:
    """Embed a planar circuit in a grid of area O(n^2). Degrees of at most 3 stay so.

    The result's objects are all the cells, row by row. Those that carry nothing have no edges.

    Examples
    --------
    >>> from gadgets.elementary import equality
    >>> embed_in_grid(equality().circuit).shape
    (3, 2)
    """
    graph = to_graph(source)
    order, column_of = _columns(graph)
    bars, shape = _bars(graph, order, column_of)
    width = shape[1]
    if shape[0] * width > max_objects:
        raise CircuitTooLargeError(
            f"The grid would have {shape[0]:,} x {width:,} objects, and the limit is {max_objects:,}."
        )
    circuit = Circuit(shape[0] * width)
    circuit.parts.clear()  # a gadget's objects are no longer a run
    result = Rewiring(source, circuit, [bars[u][0] for u in graph], shape=shape)
    for u, cells in bars.items():
        circuit.allowed[cells[0]] = source.allowed[u]
        for cell, beside in pairwise(cells):
            result.clone(cell, beside)
    for number, (tail, tail_labels, head, head_labels, _) in enumerate(source.edges):
        column = column_of[tail, head]
        start, stop = (bars[u][0] // width * width + column for u in (tail, head))
        cells = range(start, stop, width if start < stop else -width)
        for cell, onward in pairwise(cells):
            result.clone(cell, onward)
        result.keep(number, (cells[-1], tail_labels), (stop, head_labels))
    return result


def _columns(graph: Any) -> tuple[list[int], dict[_Pair, int]]:
    """Sweep a straight-line drawing. Return the objects in sweep order, and columns that keep the edges' order.

    An edge's column is listed under both orders of its ends.
    """
    import networkx as nx

    is_planar, embedding = nx.check_planarity(graph)
    if not is_planar:
        raise ValueError("Only a planar circuit fits in a grid: call planarize first.")
    drawing = nx.combinatorial_embedding_to_pos(embedding)
    # A shear gives every object its own height.
    across = {u: x for u, (x, _) in drawing.items()}
    height = {u: y * (2 * len(graph) + 1) + x for u, (x, y) in drawing.items()}

    def across_at(pair: _Pair, level: int) -> Fraction:
        u, v = pair
        return across[u] + Fraction((across[v] - across[u]) * (level - height[u]), height[v] - height[u])

    order = sorted(graph, key=height.__getitem__)
    open_edges: list[_Pair] = []  # those that cross the sweep line, from left to right
    left_of = nx.DiGraph()
    for u in order:
        leaving = sorted(((u, v) for v in graph[u] if height[v] > height[u]), key=lambda e: across_at(e, height[u] + 1))
        start = bisect_left(open_edges, across[u], key=lambda pair: across_at(pair, height[u]))
        open_edges[start : start + len(graph[u]) - len(leaving)] = leaving
        nx.add_path(left_of, open_edges[max(start - 1, 0) : start + len(leaving) + 1])
    generations = enumerate(nx.topological_generations(left_of))
    return order, {ends: column for column, pairs in generations for pair in pairs for ends in (pair, pair[::-1])}


def _bars(graph: Any, order: list[int], column_of: dict[_Pair, int]) -> tuple[dict[int, range], _Pair]:
    """Drop each object's bar on those before it. Return the cells of each bar, and the grid's shape."""
    # Objects without edges get one more column to themselves.
    width = max(column_of.values(), default=-1) + 1 + any(not graph[u] for u in order)
    skyline = [0] * width
    bars = {}
    for u in order:
        columns = [column_of[u, v] for v in graph[u]] or [width - 1]
        first, stop = min(columns), max(columns) + 1
        row = max(skyline[first:stop])
        skyline[first:stop] = [row + 1] * (stop - first)
        bars[u] = range(row * width + first, row * width + stop)
    return bars, (max(skyline, default=0), width)
