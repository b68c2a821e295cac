"""Edges as users give them: pairs of vertices, or a sparse adjacency matrix."""

from __future__ import annotations

import sys
from numbers import Number
from typing import Any

import numpy as np

from polymrf.arrays import finite_array, integer_array
from polymrf.errors import InputError


def is_sparse(matrix: Any) -> bool:
    # Importing scipy is slow, and whoever holds one of its matrices has done so.
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(matrix)


def edge_pairs(edges: Any, n_vertices: int) -> np.ndarray:
    """Return pairs, one pair or a sparse adjacency matrix as an (m, 2) array. The caller checks the pairs' range."""
    if is_sparse(edges):
        return _listed_once(edges, n_vertices)[0]
    ends = integer_array(edges, "edges")
    if ends.size and ends.shape != (2,) and (ends.ndim != 2 or ends.shape[1] != 2):
        square = ends.ndim == 2 and ends.shape[0] == ends.shape[1]
        advice = " Pass an adjacency matrix as scipy.sparse.csr_array(matrix)." if square else ""
        raise InputError(f"edges must have shape (m, 2), not {ends.shape}.{advice}")
    return ends.reshape(-1, 2)


def adjacency_edges(matrix: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the (m, 2) edges of a scipy sparse matrix, in the order that every function reads them, and their values.

    Each nonzero entry (i, j) off the diagonal is an edge, by row and then by column. If (j, i) is nonzero too,
    the edge is listed once, with i < j, and the two values must be equal.

    Examples
    --------
    >>> import polymrf as pm
    >>> from scipy.sparse import csr_array
    >>> edges, weights = pm.adjacency_edges(csr_array([[0, 2, 0], [2, 0, 5], [0, 5, 0]]))
    >>> edges.tolist(), weights.tolist()
    ([[0, 1], [1, 2]], [2.0, 5.0])
    """
    if not is_sparse(matrix):
        raise InputError(f"matrix must be a scipy sparse matrix, not {type(matrix).__name__}.")
    ends, values, mirrored = _listed_once(matrix, matrix.shape[0])
    unlike = (mirrored != 0) & ~np.isclose(mirrored, values, rtol=1e-12, atol=0)
    if unlike.any():
        i, j = ends[unlike][0]
        raise InputError(
            f"The adjacency matrix has {values[unlike][0]} at ({i}, {j}) but {mirrored[unlike][0]} at ({j}, {i}), "
            "and an edge has one weight. Make the matrix symmetric, or pass one triangle."
        )
    return ends, values


def weighted_edges(
    graph: Any, attribute: str | None, signed: bool = False, default: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return a networkx graph's edges, by the nodes' places, and an attribute of each or else the `default`.

    If no attribute is named, that of a `signed` graph is ``weight`` or ``sign``.
    """
    rows, number = list(graph.edges(data=True)), {node: place for place, node in enumerate(graph)}
    if attribute is None and signed:
        present = {name for _, _, data in rows for name in data}
        if {"sign", "weight"} <= present:
            raise InputError("The edges have both 'sign' and 'weight'. Name the attribute that is signed.")
        attribute = "sign" if "sign" in present else "weight"
    given = [data.get(attribute, default) for _, _, data in rows]
    for (u, v, _), weight in zip(rows, given, strict=True):
        if isinstance(weight, bool) or not isinstance(weight, Number):
            raise InputError(f"Edge {(u, v)!r} needs a number as its {attribute!r}, not {weight!r}.")
    edges = np.array([(number[u], number[v]) for u, v, _ in rows], np.int64).reshape(-1, 2)
    return edges, finite_array(given, "The edges' weights")


def require_side(matrix: Any, n_vertices: int) -> None:
    if matrix.shape != (n_vertices, n_vertices):
        raise InputError(
            f"An adjacency matrix needs a row and a column for each of the {n_vertices} variables, and this has "
            f"shape {matrix.shape}. For one on some variables x, pass x.ravel()[polymrf.adjacency_edges(matrix)[0]]."
        )


def _listed_once(matrix: Any, n_vertices: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the edges, their entries, and the entries across the diagonal from those."""
    from scipy import sparse

    require_side(matrix, n_vertices)
    rows = sparse.csr_array(matrix, copy=True)
    rows.sum_duplicates()
    entries = rows.tocoo()
    values = finite_array(entries.data, "The adjacency matrix's data")
    mirrored = np.asarray(rows[entries.col, entries.row], float) if len(values) else values
    kept = (values != 0) & ((entries.row < entries.col) | (mirrored == 0))
    return np.column_stack([entries.row, entries.col])[kept].astype(np.int64), values[kept], mirrored[kept]
