"""The Sherali-Adams hierarchy, written out as an LP."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from polymrf.arrays import integer_array, require_memory, run_products
from polymrf.errors import InputError, UnsupportedModelError
from polymrf.graphs import special_vertices
from polymrf.graphs.chordal import bag_cliques, cliques, elimination_bags, subsets
from polymrf.model import FactorGraph, Model
from polymrf.model.arguments import require_model
from polymrf.relaxations.connected_rows import with_connectivity
from polymrf.relaxations.constraint_rows import with_constraints
from polymrf.relaxations.family import TableFamily, is_level, scopes_by_size, stacked, term_pairs
from polymrf.relaxations.program import MarginalProgram, marginal_program, program_bytes

_BYTES_A_CLIQUE_MEMBER = 200.0


class ProgramSize(NamedTuple):
    """The shape of an LP. Counts past 2^53 are floats, and approximate."""

    rows: float
    columns: float
    nonzeros: float

    @property
    def memory(self) -> float:
        """Roughly the bytes that building the LP takes. Solving it takes several times more."""
        return program_bytes(self.columns, self.nonzeros) + 48 * self.rows


def sherali_adams(
    model: Model, k: int, clusters: str | Iterable[ArrayLike] = "all", integer: bool = False
) -> MarginalProgram:
    """Write out level k: a pseudomarginal for each set of at most k variables, agreeing with its subsets'.

    A factor on more than k variables agrees with the sets that it contains. `sherali_adams_size` tells the
    size first, and ``relax(model, k)`` finds the optimum without writing the LP out.

    Parameters
    ----------
    clusters : {"all", "chordal", "triangles", "special"} or list of lists of variables
        Which sets get a table, besides the subsets of the model's terms.

        * "all": the full level.
        * "chordal": the cliques of a chordal completion. This has the full level's value for binary pairwise
          models at level 3, and whenever no clique has more than k variables.
        * "triangles": the graph's own cliques. It is weaker in general.
        * "special": each edge together with a special vertex of an almost balanced model. At level 3 this
          has the full level's value, which is the least energy.
        * A list: these sets. One of more than k variables stands for its subsets of k.
    integer : bool
        Require the variables' pseudomarginals to be 0 or 1, which makes the program exact.

    Examples
    --------
    >>> import numpy as np
    >>> from polymrf import Model, sherali_adams
    >>> model = Model()
    >>> a, b, c = model.add_variables(3)
    >>> model.add_pairwise([(a, b), (b, c), (a, c)], np.eye(2))
    >>> sherali_adams(model, 2).solve().objective, sherali_adams(model, 3).solve().objective
    (0.0, 1.0)
    """
    graph, k = _graph_and_level(model, k)
    if _is_full(clusters):
        _require_fit(_full_size(graph, k), k)
    family = _family(model, k, clusters)
    _require_fit(family_size(graph, family), k)
    program = marginal_program(graph, family.variables, family.scope_start, family.links, integer)
    return with_connectivity(with_constraints(program.named_after(model), model, products=k > 1), model)


def sherali_adams_size(model: Model, k: int, clusters: str | Iterable[ArrayLike] = "all") -> ProgramSize:
    """Count the rows, columns and nonzeros of `sherali_adams` without building it; for "all", in closed form.

    The flow formulation of a connectivity requirement, which is linear in its size, is left out, as are the
    constraints' rows.

    Examples
    --------
    >>> model = Model()
    >>> x = model.add_variables(1000)
    >>> sherali_adams_size(model, 3)
    ProgramSize(rows=1996003000, columns=1331336000, nonzeros=5988008000)
    """
    graph, k = _graph_and_level(model, k)
    return _full_size(graph, k) if _is_full(clusters) else family_size(graph, _family(model, k, clusters))


def _graph_and_level(model: Model, k: int) -> tuple[FactorGraph, int]:
    require_model(model)
    if not is_level(k):
        raise InputError(f"The level k must be a whole number of at least 1, not {k!r}.")
    return model.graph, min(int(k), max(model.graph.n_variables, 1))


def _is_full(clusters: Any) -> bool:
    return isinstance(clusters, str) and clusters == "all"


def _require_fit(size: ProgramSize, k: int) -> None:
    what = f"Level {k}, with {size.rows:,.0f} rows, {size.columns:,.0f} columns and {size.nonzeros:,.0f} nonzeros,"
    require_memory(size.memory, what, f"relax(model, {k}) adds only what it needs; or choose fewer clusters.")


def _family(model: Model, k: int, clusters: Any) -> TableFamily:
    graph = model.graph
    chosen = _named_clusters(model, k, clusters) if isinstance(clusters, str) else _listed_clusters(graph, clusters)
    family = TableFamily(graph, k)
    family.add([subsets(sets, k) if sets.shape[1] > k else sets for sets in chosen])
    return family


def _named_clusters(model: Model, k: int, name: str) -> list[np.ndarray]:
    graph, n = model.graph, model.graph.n_variables
    if name == "all":
        return [np.arange(n)[None]] if n else []
    if name == "triangles":
        return [cliques(n, term_pairs(graph), size) for size in range(3, k + 1)]
    if name == "chordal":
        bags, count = [], 0
        for bag in elimination_bags(n, term_pairs(graph)):
            bags.append(bag)
            count += math.comb(len(bag) - 1, min(k, len(bag)) - 1)
            n_bytes = _BYTES_A_CLIQUE_MEMBER * k * min(count, 2**200)  # a larger count could overflow a float
            require_memory(n_bytes, f"Level {k} on a chordal completion, or only part of it,")
        return [bag_cliques(rows, min(k, rows.shape[1])) for rows in stacked(bags)]
    if name == "special":
        special = special_vertices(model)
        if n and not len(special):
            raise UnsupportedModelError("The model has no special vertex. Use clusters='chordal'.")
        others = graph.pairs.ends[(graph.pairs.ends != special[:1]).all(axis=1)] if n else graph.pairs.ends
        return [np.sort(np.column_stack([others, np.repeat(special[:1], len(others))]), axis=1)]
    raise InputError(f"clusters must be 'all', 'chordal', 'triangles', 'special' or a list of sets, not {name!r}.")


def _listed_clusters(graph: FactorGraph, clusters: Any) -> list[np.ndarray]:
    if not isinstance(clusters, Iterable):
        raise InputError(f"clusters must be a name or a list of sets of variables, not {clusters!r}.")
    if isinstance(clusters, np.ndarray) and clusters.ndim == 2 and clusters.size:
        rows = np.sort(integer_array(clusters, "clusters"), axis=1)
        if np.diff(rows, axis=1).all() and 0 <= rows.min() <= rows.max() < graph.n_variables:
            return [rows]  # otherwise the loop names the row at fault
    sets = []
    for place, cluster in enumerate(clusters):
        name = f"clusters[{place}]"
        given = integer_array(list(cluster) if isinstance(cluster, set | frozenset) else cluster, name)
        if given.ndim != 1 or not len(given):
            raise InputError(f"{name} must be a list of one or more variables, not {cluster!r}.")
        members = np.unique(given)
        if len(members) < len(given) or members[0] < 0 or members[-1] >= graph.n_variables:
            raise InputError(f"{name} is {given.tolist()}, and must be distinct variables below {graph.n_variables}.")
        sets.append(members)
    return stacked(sets)


def family_size(graph: FactorGraph, family: TableFamily) -> ProgramSize:
    sizes = run_products(graph.n_labels[family.variables], np.diff(family.scope_start))
    return _size(graph, sizes[family.links[:, 1]].sum(), sizes.sum(), sizes[family.links[:, 0]].sum())


def _full_size(graph: FactorGraph, k: int) -> ProgramSize:
    with np.errstate(over="ignore"):
        entries, size = _entries_by_size(graph.n_labels, k), np.arange(k + 1)
        link_rows = entries[1:-1] @ (graph.n_variables - size[1:-1])  # a set agrees with each that has one more
        columns, summed = entries[1:].sum(), entries[2:] @ size[2:]
        for scopes, _ in scopes_by_size(*graph.scopes):
            if scopes.shape[1] > k:
                shapes, copies = np.unique(graph.n_labels[scopes], axis=0, return_counts=True)
                own = shapes.prod(axis=1, dtype=float) @ copies
                link_rows += np.array([_entries_by_size(shape, k)[k] for shape in shapes]) @ copies
                columns, summed = columns + own, summed + own * _binomials(scopes.shape[1], k)[k]
    return _size(graph, link_rows, columns, summed)


def _entries_by_size(n_labels: np.ndarray, k: int) -> np.ndarray:
    """Count the entries of all tables on 0 to k variables: the coefficients of the product of (1 + labels * z)."""
    entries = np.ones(1)
    for labels, count in zip(*np.unique(n_labels, return_counts=True), strict=True):
        ways = _binomials(count, min(count, k))
        entries = np.convolve(entries, ways * float(labels) ** np.arange(len(ways)))[: k + 1]
    return np.pad(entries, (0, k + 1 - len(entries)))


def _binomials(n: int, k: int) -> np.ndarray:
    """Return n choose 0 to k as floats, which overflow to inf where whole numbers would only grow slow."""
    ways = np.ones(k + 1)
    for size in range(k):
        ways[size + 1] = ways[size] * (n - size) / (size + 1)
    return ways


def _size(graph: FactorGraph, link_rows: float, columns: float, summed: float) -> ProgramSize:
    rows = graph.n_variables + link_rows + (graph.constant == np.inf)
    counts = rows, columns, len(graph.unary) + link_rows + summed
    return ProgramSize(*(round(count) if count < 2**53 else float(count) for count in counts))
