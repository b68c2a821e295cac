"""Inequalities of the connected subgraph polytope, and how to find violated ones."""

from collections.abc import Hashable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from polymrf.arrays import finite_array
from polymrf.budget import Budget
from polymrf.edges import is_sparse
from polymrf.errors import InputError
from polymrf.kernels.maxflow import FREE, UNLIMITED, push_flow
from polymrf.model import Model
from polymrf.model.connectivity import Connectivity, pieces, simple_edges
from polymrf.relaxations.cuts import Cuts, Point, Separator

WORTH_CUTTING = 1e-6  # in a search; a relaxation goes on to `_VIOLATED`
_VIOLATED = 1e-9
_ENOUGH_ROWS = 200


class Inequality(NamedTuple):
    """``sum(coefficients * y[vertices]) <= limit``, where y marks a connected set."""

    kind: str  # "separator", "indegree", "root" or "nonempty"
    vertices: Any
    coefficients: np.ndarray
    limit: float


def connected_subgraph_cuts(
    graph: Any, values: Mapping[Hashable, float], *, roots: Any = (), allow_empty: bool = True, indegree: bool = True
) -> list[Inequality]:
    """Return inequalities that every connected vertex set of a networkx graph meets, and that `values` breaks.

    An empty list proves that the point meets every separator inequality ``y[i] + y[j] - y(S) <= 1`` and every
    indegree inequality. Each S is a minimal separator, so its inequality is a facet.

    Examples
    --------
    >>> from polymrf import connected_subgraph_cuts
    >>> import networkx as nx
    >>> connected_subgraph_cuts(nx.path_graph("abc"), {"a": 1, "b": 0.5, "c": 1}, indegree=False)
    [Inequality(kind='separator', vertices=['a', 'c', 'b'], coefficients=array([ 1.,  1., -1.]), limit=1.0)]
    """
    nodes, requirement = requirement_on(graph, roots, allow_empty)
    if not isinstance(values, Mapping):
        raise InputError(f"values must be a dict from nodes to numbers, not {type(values).__name__}.")
    if missing := [node for node in nodes if node not in values]:
        raise InputError(f"values has no entry for the node {missing[0]!r}.")
    chance = finite_array([values[node] for node in nodes], "values")
    if chance.ndim != 1 or (np.abs(chance - 0.5) > 0.5 + WORTH_CUTTING).any():
        raise InputError("values must give each node one number between 0 and 1.")
    found = violated_inequalities(requirement, chance, Budget(), indegree)
    return [row._replace(vertices=[nodes[vertex] for vertex in row.vertices]) for row in found]


def requirement_on(graph: Any, roots: Any, allow_empty: bool) -> tuple[list[Hashable], Connectivity]:
    """Number the nodes of an undirected networkx graph or a sparse matrix, and require label 1 to be connected."""
    if is_sparse(graph):
        n = graph.shape[0]
        return list(range(n)), Connectivity.checked(np.full(n, 2), np.arange(n), graph, 1, roots, allow_empty)
    if not hasattr(graph, "is_directed") or graph.is_directed():
        raise InputError(f"graph must be an undirected networkx graph or a sparse matrix, not {type(graph).__name__}.")
    number = {node: vertex for vertex, node in enumerate(graph)}
    roots = [] if roots is None else [roots] if roots in graph else roots
    if strangers := [root for root in (roots if np.iterable(roots) else [roots]) if root not in graph]:
        raise InputError(f"roots names {strangers[0]!r}, which is not a node of the graph.")
    edges = np.array([(number[u], number[v]) for u, v in graph.edges()], np.int64).reshape(-1, 2)
    seeds, n = np.unique(np.array([number[root] for root in roots], np.int64)), len(number)
    allow_empty = bool(allow_empty) and not len(seeds)
    return list(number), Connectivity(np.arange(n), simple_edges(edges, n), np.array([1]), seeds, allow_empty)


def node_weights(graph: Any, nodes: list[Hashable], weight: Any) -> np.ndarray:
    """Return the nodes' attribute of this name; beside a sparse matrix, `weight` holds the numbers themselves."""
    if is_sparse(graph):
        if np.shape(weight) != (len(nodes),):
            raise InputError(f"With an adjacency matrix, weight must hold a number for each of the {len(nodes)} nodes.")
        return finite_array(weight, "weight")
    if not isinstance(weight, Hashable):
        raise InputError(f"weight must be the name of a node attribute, not {type(weight).__name__}.")
    if missing := [node for node in nodes if weight not in graph.nodes[node]]:
        raise InputError(f"Node {missing[0]!r} has no attribute {weight!r}. Name the nodes' weights with weight=.")
    weights = finite_array([graph.nodes[node][weight] for node in nodes], str(weight))
    if weights.ndim != 1:
        raise InputError(f"Each node's {weight!r} must be a single number.")
    return weights


def connectivity_separators(model: Model) -> list[Separator]:
    """Return a separator for each of the model's requirements.

    A cut's reason is ("connected", number, inequality, listed). The last is the end of each edge that an indegree
    inequality counts, and the vertices of any other.
    """
    return [partial(_separate, number, requirement) for number, requirement in enumerate(model.connectivity)]


def _separate(number: int, requirement: Connectivity, point: Point) -> list[Cuts]:
    indicators = requirement.indicators(point.graph.label_start, len(point.x))
    found = violated_inequalities(requirement, chance := indicators @ point.x, point.budget)
    if not found:
        return []
    _, vertices, coefficients, limits = zip(*found, strict=True)
    layout = np.concatenate(coefficients), np.concatenate(vertices), np.cumsum([0, *map(len, vertices)])
    matrix = sparse.csr_array(layout, shape=(len(found), len(requirement.variables))) @ indicators
    ends = _smaller_ends(requirement.edges, np.clip(chance, 0.0, 1.0))
    reasons = [("connected", number, row, ends if row.kind == "indegree" else row.vertices) for row in found]
    return [Cuts(matrix, -np.inf, np.array(limits), reasons=reasons)]


def _smaller_ends(edges: np.ndarray, chance: np.ndarray) -> np.ndarray:
    return np.where(chance[edges[:, 0]] < chance[edges[:, 1]], edges[:, 0], edges[:, 1])


def violated_inequalities(
    requirement: Connectivity, chance: np.ndarray, budget: Budget, indegree: bool = True
) -> list[Inequality]:
    """Separate exactly: return nothing only if no inequality is violated, or the budget ran out."""
    chance, edges = np.clip(chance, 0.0, 1.0), requirement.edges
    found = [Inequality("root", np.array([root]), np.array([-1.0]), -1.0) for root in requirement.roots]
    if not requirement.allow_empty:
        found.append(Inequality("nonempty", np.arange(len(chance)), np.full(len(chance), -1.0), -1.0))
    if indegree:  # pointing each edge at its smaller end gives the most violated one
        coefficients = 1.0 - np.bincount(_smaller_ends(edges, chance), minlength=len(chance))
        found.append(Inequality("indegree", np.flatnonzero(coefficients), coefficients[coefficients != 0], 1.0))
    found = [row for row in found if row.coefficients @ chance[row.vertices] > row.limit + _VIOLATED]
    for one, other, separator in _separators(edges, chance, budget):
        signs = np.append([1.0, 1.0], np.full(len(separator), -1.0))
        found.append(Inequality("separator", np.append([one, other], separator), signs, 1.0))
    return found


def minimum_cut(
    gain: np.ndarray, edges: np.ndarray, residual: np.ndarray, flow: np.ndarray | None = None
) -> tuple[float, np.ndarray]:
    """Run `push_flow` in place on an unsigned network. Return its value and each vertex's side: 0, 1 or FREE."""
    sides, flips = np.full(len(gain), FREE, np.int8), np.zeros(len(edges), np.bool_)
    flow = np.zeros(len(edges)) if flow is None else flow
    return push_flow(gain, edges, flips, residual.reshape(-1, 2), flow, sides, UNLIMITED)[0], sides


def separate_pair(
    size: int, arcs: np.ndarray, capacity: np.ndarray, source: int, sink: int
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the value of a minimum directed cut, and the smallest sides that hold the source and the sink."""
    gain, residual = np.zeros(size), np.zeros((len(arcs), 2))
    gain[source], gain[sink], residual[:, 0] = np.inf, -np.inf, capacity
    value, sides = minimum_cut(gain, arcs, residual)
    return value, sides == 0, sides == 1


def _separators(edges: np.ndarray, chance: np.ndarray, budget: Budget) -> Iterator[tuple[int, int, np.ndarray]]:
    """Yield pairs with a minimal separator that is too light for them, trying the likeliest pairs first.

    One end can always be the highest vertex: it is too heavy to be in such a separator, which therefore parts it
    from one of the pair.
    """
    n, peaks = len(chance), _peaks(edges, chance)
    support = edges[(chance[edges] > 0).all(axis=1)]
    # Vertex v is the arc from v to n + v.
    arcs = np.concatenate([np.arange(n)[:, None] + [0, n], np.add(support, [n, 0]), np.add(support[:, ::-1], [n, 0])])
    capacity, count = np.append(chance, np.full(2 * len(support), np.inf)), 0
    for other in peaks[1:]:
        top = peaks[0]
        need = chance[top] + chance[other] - 1 - _VIOLATED
        if need <= 0 or count >= _ENOUGH_ROWS or budget.exhausted():
            return
        value, before, after = separate_pair(2 * n, arcs, capacity, n + top, other)
        if value < need:
            # The sides leave out vertices of value 0, which therefore end up in their neighbourhoods.
            near, far = _minimal(edges, before[n:], other), _minimal(edges, after[:n], top)
            yield top, other, near
            if not np.array_equal(near, far):
                yield top, other, far
            count += 1


def _peaks(edges: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """Return one vertex of each local maximum, highest first.

    If a pair is violated, no vertex as high as an end is in its separator, so the ends may climb.
    """
    rise = chance[edges[:, 1]] - chance[edges[:, 0]]
    plateau = pieces(edges[rise == 0], chance > 0)
    _, leaders = np.unique(plateau, return_index=True)
    leaders = np.delete(leaders, plateau[np.append(edges[rise > 0, 0], edges[rise < 0, 1])])
    return leaders[np.argsort(-chance[leaders], kind="stable")]


def _minimal(edges: np.ndarray, side: np.ndarray, beyond: int) -> np.ndarray:
    """Return the neighbours of the connected mask `side` that also touch the component of `beyond` past them."""
    rim = _rim(edges, side)
    piece = pieces(edges, ~rim)
    return np.flatnonzero(_rim(edges, piece == piece[beyond]))


def _rim(edges: np.ndarray, side: np.ndarray) -> np.ndarray:
    rim = np.zeros(len(side), np.bool_)
    rim[edges[side[edges[:, 0]] != side[edges[:, 1]]]] = True
    return rim & ~side
