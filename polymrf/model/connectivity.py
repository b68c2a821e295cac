"""The requirement that the variables with certain labels form one connected piece of a graph."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from polymrf.arrays import integer_array
from polymrf.edges import edge_pairs, is_sparse
from polymrf.errors import InputError, UnsupportedModelError
from polymrf.kernels import kernel
from polymrf.model.checks import variable_array, variable_pairs

if TYPE_CHECKING:
    from scipy import sparse


@dataclass(frozen=True, eq=False, repr=False)
class Connectivity:
    """Vertex i is `variables[i]`, and is *chosen* when its label is one of `labels`."""

    variables: np.ndarray  # increasing
    edges: np.ndarray  # distinct increasing pairs of vertices, sorted
    labels: np.ndarray
    roots: np.ndarray  # vertices that must be chosen
    allow_empty: bool

    @classmethod
    def checked(
        cls, n_labels: np.ndarray, variables: ArrayLike, edges: ArrayLike, label: Any, roots: Any, allow_empty: bool
    ) -> "Connectivity":
        listed = variable_array(variables, len(n_labels), "variables").ravel()
        if is_sparse(edges) and np.shape(edges)[0] == len(listed) != len(n_labels):
            edges = listed[edge_pairs(edges, len(listed))]
        scope, ends = np.flatnonzero(np.bincount(listed)), variable_pairs(edges, len(n_labels))
        labels, most = np.unique(integer_array(_listed(label), "label")), n_labels[scope].max(initial=0)
        if not len(labels) or labels[0] < 0 or (len(scope) and labels[-1] >= most):
            raise InputError(f"label must be one or more of these variables' labels, 0 to {most - 1}, not {label!r}.")
        seeds = np.unique(variable_array([] if roots is None else _listed(roots), len(n_labels), "roots"))
        links = simple_edges(_vertices(scope, ends, "edges"), len(scope))
        return cls(scope, links, labels, _vertices(scope, seeds, "roots"), bool(allow_empty) and not len(seeds))

    def chosen(self, labels: np.ndarray) -> np.ndarray:
        """Return the mask of the vertices that a labelling of the whole model chooses."""
        return np.isin(labels[self.variables], self.labels)

    def holds(self, labels: np.ndarray) -> bool:
        chosen = self.chosen(labels)
        if not chosen.any():
            return self.allow_empty
        return bool(chosen[self.roots].all() and np.ptp(pieces(self.edges, chosen)[chosen]) == 0)

    def indicators(self, label_start: np.ndarray, n_columns: int) -> "sparse.csr_array":
        """Return the matrix that takes a relaxation's columns to the chance that each vertex is chosen."""
        from scipy import sparse

        vertex, which = np.nonzero(self.labels < np.diff(label_start)[self.variables, None])
        columns = label_start[self.variables[vertex]] + self.labels[which]
        return sparse.csr_array((np.ones(len(vertex)), (vertex, columns)), shape=(len(self.variables), n_columns))


def refuse_connectivity(model: Any, what: str) -> None:
    """Stop `what` from silently losing a model's requirements."""
    if getattr(model, "connectivity", ()):
        raise UnsupportedModelError(
            f"{what} cannot keep the model's connectivity requirements. To drop them, pass "
            "model.without_connectivity(), or --drop-connectivity to the command convert."
        )


def simple_edges(edges: np.ndarray, n_vertices: int) -> np.ndarray:
    """Drop loops and repeats, and return sorted increasing pairs."""
    low, high = np.minimum(edges[:, 0], edges[:, 1]), np.maximum(edges[:, 0], edges[:, 1])
    keys = np.sort((low * n_vertices + high)[low != high])
    return np.column_stack(np.divmod(keys[np.diff(keys, prepend=-1) > 0], max(n_vertices, 1)))


def pieces(edges: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Number the components of the subgraph on a mask, from 0. Each vertex outside it is a piece by itself.

    >>> pieces(np.array([[0, 1], [1, 2], [2, 3]]), np.array([True, True, False, True])).tolist()
    [0, 0, 1, 2]
    """
    piece = np.arange(len(inside))
    _number_pieces(np.ascontiguousarray(edges), inside, piece)
    return piece


@kernel(allocates=False)
def _number_pieces(edges: np.ndarray, inside: np.ndarray, parent: np.ndarray) -> None:
    """Union-find in which a parent is never above its child, so that one sweep can number the trees."""
    for edge in range(len(edges)):
        u, v = edges[edge, 0], edges[edge, 1]
        while inside[u] and inside[v] and parent[u] != parent[v]:
            if parent[u] < parent[v]:
                u, v = v, u
            above = parent[u]
            parent[u], u = parent[v], above
    count = 0
    for vertex in range(len(parent)):
        if parent[vertex] == vertex:
            parent[vertex], count = count, count + 1
        else:
            parent[vertex] = parent[parent[vertex]]


def _listed(values: Any) -> Any:
    return list(values) if isinstance(values, Iterable) and not isinstance(values, np.ndarray) else values


def _vertices(scope: np.ndarray, variables: np.ndarray, name: str) -> np.ndarray:
    number = np.full(1 + max(scope.max(initial=0), variables.max(initial=0)), -1)
    number[scope] = np.arange(len(scope))
    if (outside := (vertices := number[variables]) < 0).any():
        raise InputError(f"{name} names variable {variables[outside][0]}, which is not among `variables`.")
    return vertices
