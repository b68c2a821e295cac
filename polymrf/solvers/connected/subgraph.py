"""The maximum-weight connected subgraph of a networkx graph."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from polymrf.arrays import finite_array
from polymrf.edges import edge_pairs, is_sparse
from polymrf.errors import InputError
from polymrf.model.subdivision import subgraph_model
from polymrf.relaxations.connected import node_weights, requirement_on
from polymrf.solvers.connected import solve_connected
from polymrf.solvers.core.call import Call
from polymrf.solvers.core.result import Result


@dataclass(frozen=True, eq=False)
class Subgraph:
    """A connected subgraph, and an upper `bound` on the weight of any. If none is known, `weight` is -inf."""

    nodes: set[Hashable]
    weight: float
    bound: float
    status: str
    result: Result = field(repr=False)  #: in terms of energy, which is minus the weight
    #: As the graph lists them, with keys in a multigraph. If edges have no weights, all that join two of the `nodes`.
    edges: list[tuple[Hashable, ...]] = field(repr=False, default_factory=list)


def max_weight_connected_subgraph(
    graph: Any,
    weight: Any = "weight",
    *,
    edge_weight: Any = None,
    roots: Any = None,
    allow_empty: bool = True,
    time_limit: float | None = None,
    tolerance: float | None = None,
    threads: int | None = None,
    callback: Callable[[Any], Any] | None = None,
    progress: bool = False,
) -> Subgraph:
    """Find the connected subgraph with the largest sum of its nodes' `weight` and its edges' `edge_weight`.

    Both name attributes of a networkx graph, whose values may have either sign. None makes them all 0.
    Beside a sparse adjacency matrix they are arrays, with the edges in the order of `adjacency_edges`.
    `roots` and `allow_empty` are as in `Model.require_connected`, and the rest as in `solve`, in terms of energy.

    Examples
    --------
    >>> import networkx as nx, polymrf as pm
    >>> path = nx.path_graph(4)
    >>> nx.set_node_attributes(path, {0: 3, 1: -1, 2: 4, 3: -2}, "weight")
    >>> pm.max_weight_connected_subgraph(path)
    Subgraph(nodes={0, 1, 2}, weight=6.0, bound=6.0, status='optimal')
    >>> nx.set_edge_attributes(path, {(0, 1): -5, (1, 2): -1, (2, 3): 3}, "weight")
    >>> best = pm.max_weight_connected_subgraph(path, edge_weight="weight")
    >>> best.weight, best.edges
    (5.0, [(2, 3)])
    """
    nodes, requirement = requirement_on(graph, roots, allow_empty)
    weights = np.zeros(len(nodes)) if weight is None else node_weights(graph, nodes, weight)
    edges, ends = _edges_of(graph, nodes)
    edge_costs = None if edge_weight is None else 0.0 - _edge_weights(graph, edges, edge_weight)
    node_costs = np.column_stack([np.zeros(len(nodes)), 0.0 - weights])
    model = subgraph_model(node_costs, ends, edge_costs, requirement.roots, requirement.allow_empty)
    options: dict[str, Any] = {"time_limit": time_limit, "threads": threads, "callback": callback, "progress": progress}
    with Call(model, searching=True, tolerance=tolerance, **options) as call:
        call.ignores_connectivity = False
        with call.cut_short():
            solve_connected(call.run, model)
        if edge_costs is not None and call.run.labels is not None:
            call.run.offer_labels(_without_loose_edges(call.run.labels, ends, weights, requirement.allow_empty))
        result = call.result()
    labels = np.zeros(model.n_variables, np.int64) if result.labels is None else result.labels
    taken = labels[ends].all(axis=1) & (edge_costs is None or labels[len(nodes) :] == 1)
    chosen = {nodes[vertex] for vertex in np.flatnonzero(labels[: len(nodes)])}
    listed = [edges[edge] for edge in np.flatnonzero(taken)]
    return Subgraph(chosen, 0.0 - result.energy, 0.0 - result.bound, result.status, result, listed)


def _without_loose_edges(labels: np.ndarray, ends: np.ndarray, weights: np.ndarray, allow_empty: bool) -> np.ndarray:
    """Drop the edges that lack an end, which a search that was stopped may have left. One by itself becomes a node."""
    nodes, edges = np.split(labels.copy(), [len(weights)])
    kept = edges * nodes[ends].all(axis=1)
    if not (nodes.any() or allow_empty):
        nodes[weights.argmax()] = 1
    return np.append(nodes, kept)


def _edges_of(graph: Any, nodes: list[Hashable]) -> tuple[list[tuple[Hashable, ...]], np.ndarray]:
    """Return the edges as the graph names them, and the numbers of their ends."""
    if is_sparse(graph):
        ends = edge_pairs(graph, len(nodes))
        return list(map(tuple, ends.tolist())), ends
    edges, number = list(graph.edges), {node: vertex for vertex, node in enumerate(nodes)}
    return edges, np.array([number[end] for edge in edges for end in edge[:2]], np.int64).reshape(-1, 2)


def _edge_weights(graph: Any, edges: list[tuple[Hashable, ...]], edge_weight: Any) -> np.ndarray:
    if is_sparse(graph):
        if np.shape(edge_weight) != (len(edges),):
            raise InputError(
                f"With an adjacency matrix, edge_weight must hold a number for each of the {len(edges)} edges. "
                "adjacency_edges(matrix)[1] gives the matrix's own values."
            )
        return finite_array(edge_weight, "edge_weight")
    if not isinstance(edge_weight, Hashable):
        raise InputError(f"edge_weight must be the name of an edge attribute, not {type(edge_weight).__name__}.")
    values = [value for *_, value in graph.edges(data=edge_weight)]
    if missing := [edge for edge, value in zip(edges, values, strict=True) if value is None]:
        raise InputError(f"Edge {missing[0]!r} has no attribute {edge_weight!r}, which edge_weight names.")
    weights = finite_array(values, f"The edges' {edge_weight!r}")
    if weights.ndim != 1:
        raise InputError(f"Each edge's {edge_weight!r} must be a single number.")
    return weights
