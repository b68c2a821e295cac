"""A graph to be cut into any number of clusters, and the ways that users give one."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from polymrf.arrays import broadcast, finite_array, first_entry, integer_array, require_memory
from polymrf.edges import adjacency_edges, edge_pairs, is_sparse, weighted_edges
from polymrf.errors import InputError, TooLargeError
from polymrf.model.costs import LARGEST_COST
from polymrf.model.model import Model

MOST_VERTICES = 2**30
_BYTES_AN_EDGE, _BYTES_A_VERTEX = 500, 200  # while it is solved, before any LP


@dataclass(frozen=True, eq=False, repr=False)
class MulticutProblem:
    """Weighted edges on `n_vertices` vertices. A positive weight attracts. `multicut_problem` makes one.

    The energy of a clustering is the weight that it cuts. If the problem is `signed`, it is instead the absolute weight
    of the attracting edges that are cut and the repelling ones that are not, which differs by a constant.
    """

    n_vertices: int
    edges: np.ndarray
    weights: np.ndarray
    names: Sequence[Hashable] | None = None
    signed: bool = False

    def cut(self, labels: ArrayLike) -> np.ndarray:
        """Mark the edges whose ends have different labels."""
        given = integer_array(labels, "labels")
        if given.shape != (self.n_vertices,):
            raise InputError(f"labels must have one entry for each of {self.n_vertices:,} vertices, not {given.shape}.")
        return given[self.edges[:, 0]] != given[self.edges[:, 1]]

    def cut_weight(self, labels: ArrayLike) -> float:
        return math.fsum(self.weights[self.cut(labels)].data)

    def unsatisfied(self, labels: ArrayLike) -> float:
        return math.fsum(np.abs(self.weights[self.cut(labels) == (self.weights > 0)]).data)

    def energy(self, labels: ArrayLike) -> float:
        """Return the float nearest to the exact energy."""
        return self.unsatisfied(labels) if self.signed else self.cut_weight(labels)

    def __repr__(self) -> str:
        return f"<MulticutProblem: {self.n_vertices:,} vertices, {len(self.edges):,} edges>"


def multicut_problem(edges: Any, weights: Any = None, n_vertices: int | None = None) -> MulticutProblem:
    """Check and copy a graph, given as `multicut` takes it.

    Examples
    --------
    >>> import polymrf as pm
    >>> pm.multicut_problem([[0, 1], [1, 2]], [2, -3]).energy([0, 0, 1])
    -3.0
    """
    names = None
    if isinstance(edges, Model):
        raise InputError("A multicut is of a graph, not of a Model. Read a file with polymrf.io.read_multicut.")
    if not is_graph(edges):
        if weights is None:
            raise InputError("weights must be given with an array of edges.")
        ends = edge_pairs(edges, 0)
        n = int(ends.max(initial=-1)) + 1 if n_vertices is None else _count(n_vertices)
    elif n_vertices is not None or not (weights is None or (isinstance(weights, str) and hasattr(edges, "nodes"))):
        raise InputError("This graph has its own vertices and weights. For networkx, weights may name an attribute.")
    elif isinstance(edges, MulticutProblem):  # its arrays may have been changed
        checked = multicut_problem(edges.edges, edges.weights, edges.n_vertices)
        return replace(edges, edges=checked.edges, weights=checked.weights)
    elif is_sparse(edges):
        (ends, weights), n = adjacency_edges(edges), edges.shape[0]
    else:
        (ends, weights), n, names = weighted_edges(edges, weights, signed=True), len(edges), tuple(edges)
    if (outside := (ends < 0) | (ends >= n)).any():
        raise InputError(f"{first_entry('edges', outside)} is {ends[outside][0]}, and must be from 0 to {n - 1}.")
    values = broadcast(finite_array(weights, "weights"), (len(ends),), "weights")
    if (huge := np.abs(values) > LARGEST_COST).any():
        raise InputError(f"{first_entry('weights', huge)} is {values[huge][0]}. The limit is {LARGEST_COST} in size.")
    require_room(n, len(ends))
    return MulticutProblem(n, np.array(ends, order="C"), values + 0.0, names)


def is_graph(given: Any) -> bool:
    """Whether this holds both the edges and their weights."""
    return isinstance(given, MulticutProblem) or is_sparse(given) or hasattr(given, "is_multigraph")


def as_multicut(given: Any) -> MulticutProblem | None:
    """Return the problem that a graph or a pair (edges, weights) stands for, and None for anything else."""
    if isinstance(given, tuple) and len(given) == 2:
        return multicut_problem(*given)
    return multicut_problem(given) if is_graph(given) else None


def require_room(n_vertices: int, n_edges: int) -> None:
    if n_vertices > MOST_VERTICES:
        raise TooLargeError(f"A multicut has up to {MOST_VERTICES:,} vertices, numbered from 0, not {n_vertices:,}.")
    what = f"A multicut of {n_vertices:,} vertices and {n_edges:,} edges"
    require_memory(_BYTES_A_VERTEX * n_vertices + _BYTES_AN_EDGE * n_edges, what)


def _count(n_vertices: Any) -> int:
    if (count := integer_array(n_vertices, "n_vertices")).ndim or count < 0:
        raise InputError(f"n_vertices must be a count, not {n_vertices!r}.")
    return int(count)
