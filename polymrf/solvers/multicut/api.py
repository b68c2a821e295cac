"""The public calls: a multicut, and clustering by modularity."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from polymrf.arrays import finite_array
from polymrf.edges import weighted_edges
from polymrf.errors import InputError
from polymrf.evidence.steps import STOP, Proof
from polymrf.model.multicut import MulticutProblem, multicut_problem, require_room
from polymrf.rounding import sum_error
from polymrf.solvers.core.call import Call
from polymrf.solvers.core.result import Result
from polymrf.solvers.multicut.network import components
from polymrf.solvers.multicut.search import edge_model, solve_multicut


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Clustering(Result):
    """A `Result` whose `labels` number the clusters from 0, in the order of their first vertices.

    Each cluster is connected in the graph. `problem` is the graph as it was solved, which certificates take.
    """

    labels: np.ndarray
    problem: MulticutProblem

    @property
    def n_clusters(self) -> int:
        return int(self.labels.max(initial=-1)) + 1

    @property
    def cut(self) -> np.ndarray:
        """Marks the edges between clusters."""
        return self.problem.cut(self.labels)

    @property
    def named_labels(self) -> dict[Hashable, Hashable]:
        """Each vertex's cluster, by the graph's own names."""
        return dict(zip(self.problem.names or range(len(self.labels)), self.labels.tolist(), strict=True))

    @cached_property
    def clusters(self) -> list[set[Hashable]]:
        """Each cluster's vertices, by the graph's own names."""
        found: list[set[Hashable]] = [set() for _ in range(self.n_clusters)]
        for name, label in zip(self.named_labels, self.labels.tolist(), strict=True):
            found[label].add(name)
        return found

    def __repr__(self) -> str:
        return super().__repr__().replace("Result:", f"Clustering: {self.n_clusters:,} clusters,", 1)


def multicut(
    edges: Any,
    weights: ArrayLike | str | None = None,
    *,
    n_vertices: int | None = None,
    time_limit: float | None = None,
    tolerance: float | None = None,
    threads: int | None = None,
    callback: Callable[[Any], Any] | None = None,
    progress: bool = False,
    certify: bool = False,
    warm_start: Clustering | ArrayLike | None = None,
) -> Clustering:
    """Cut a graph into any number of clusters so that the weight which is cut is least, and prove that if time allows.

    Parameters
    ----------
    edges : (m, 2) array_like, networkx graph, sparse adjacency matrix or MulticutProblem
        Parallel and opposed edges add up, and a loop is never cut.
    weights : (m,) array_like or str
        A positive weight attracts. For a networkx graph, the attribute's name: by default "weight", or else "sign".
    n_vertices : int, optional
        With arrays, if the last vertices have no edges.
    certify : bool
        Keep the proof of the bound, for `save_certificate`.
    warm_start : Clustering or array_like, optional
        Labels to improve on.

    The other options are as in `solve`.

    Examples
    --------
    >>> import polymrf as pm
    >>> parts = pm.multicut([[0, 1], [1, 2], [0, 2], [2, 3]], [3, 1, -2, 1])
    >>> parts.labels.tolist(), parts.energy, parts.bound, parts.status
    ([0, 0, 1, 1], -1.0, -1.0, 'optimal')
    """
    problem = multicut_problem(edges, weights, n_vertices)
    start = None if warm_start is None else _labels_to_start(problem, warm_start)
    options: dict[str, Any] = {"time_limit": time_limit, "threads": threads, "callback": callback, "progress": progress}
    model = edge_model(problem.weights, problem.signed)
    with Call(model, searching=True, tolerance=tolerance, certify=certify, **options) as call:
        with call.cut_short():
            solve_multicut(call.run, problem, start)
        result, logged = call.result(), call.run.best.bound.logged
    found = {each.name: getattr(result, each.name) for each in fields(result)}
    found["labels"] = components(problem.n_vertices, problem.edges, found["labels"] == 0)
    found["certificate"] = Proof(logged or STOP) if result.bound_source == "dual" else None
    found.update(relaxation_value=None, _n_labels=np.zeros(0, np.int64))  # those were the edges'
    return Clustering(**found, problem=problem)


def _labels_to_start(problem: MulticutProblem, warm_start: Clustering | ArrayLike) -> np.ndarray:
    try:
        cut = problem.cut(warm_start.labels if isinstance(warm_start, Clustering) else warm_start)
    except InputError as error:
        raise InputError(f"warm_start does not fit this graph: {error}") from None
    return components(problem.n_vertices, problem.edges, ~cut)


@dataclass(frozen=True, eq=False)
class Communities:
    """Sets of nodes, their modularity, and an upper `bound` on the modularity of any."""

    communities: list[set[Hashable]]
    modularity: float
    bound: float
    status: str
    result: Clustering = field(repr=False)  #: of the multicut that stands for it


def max_modularity(
    graph: Any, weight: str | None = "weight", *, resolution: float = 1.0, **options: Any
) -> Communities:
    """Find the communities of a networkx graph that have the highest modularity, as networkx defines it.

    This is a multicut of the complete graph (Brandes and others 2008), so it takes memory in the square of the nodes.
    An edge without the attribute `weight` weighs 1. The `options` are those of `multicut`, in terms of its energy.

    Examples
    --------
    >>> import networkx as nx, polymrf as pm
    >>> found = pm.max_modularity(nx.karate_club_graph(), weight=None)
    >>> len(found.communities), round(found.modularity, 4), found.status
    (4, 0.4198, 'optimal')
    """
    if not hasattr(graph, "is_multigraph"):
        raise InputError(f"max_modularity takes a networkx graph, not {type(graph).__name__}.")
    if (gamma := finite_array(resolution, "resolution")).ndim or not 0 <= gamma <= 1e100:
        raise InputError(f"resolution must be a number from 0 to 1e100, not {resolution!r}.")
    ends, weights = weighted_edges(graph, weight, default=1)
    if weights.min(initial=0) < 0 or not weights.any():
        raise InputError("Modularity needs weights that are not negative, and an edge. For signed ones, use multicut.")
    n = len(graph)
    require_room(n, n * n // 2)
    if (weights % 1).any() or weights.max() > 2**53:  # a power of two changes no digit, and keeps products in range
        weights = np.ldexp(weights, -math.frexp(weights.max())[1])
    links = np.bincount(ends[:, 0] * n + ends[:, 1], weights, n * n).reshape(n, n)
    links = links if graph.is_directed() else links + links.T
    total = float(links.sum())
    # The modularity is the sum of these over the ordered pairs within communities, divided by the total squared.
    gains = total * links - gamma * np.outer(links.sum(axis=1), links.sum(axis=0))
    pairs, halves = np.triu_indices(n, 1), 1 if graph.is_directed() else 2
    problem = MulticutProblem(n, np.column_stack(pairs), (gains + gains.T)[pairs] / halves, tuple(graph))
    result = multicut(problem, **options)
    modularity = float(gains[result.labels[:, None] == result.labels].sum()) / total**2
    is_exact = not (weights % 1).any() and gamma % 1 == 0 and (2 + 2 * gamma) * total**2 < 2**53
    bound = modularity + halves * result.gap / total**2 + (0.0 if is_exact else sum_error(len(ends) + 2 * n, 1 + gamma))
    return Communities(result.clusters, modularity, float(bound), result.status, result)
