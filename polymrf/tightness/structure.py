"""Reasons for tightness that need no solver.

For binary pairwise models, level 2 is tight on balanced graphs, and level 3 on almost balanced ones (Weller, Rowland
and Sontag 2016), on those with no odd-K4 minor, and where the suspension has no odd-K5 minor (Weller 2016). For any
labels, level k + 1 is tight at treewidth k (Wainwright and Jordan 2004), and level 2 on submodular costs.
"""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from polymrf.arrays import ranges
from polymrf.budget import Budget
from polymrf.graphs import OddMinor, SignedGraph, balance, odd_k4_minor, suspension
from polymrf.graphs.chordal import subsets
from polymrf.graphs.decompositions import elimination_order
from polymrf.graphs.odd_minors import pieces_without_odd_k5
from polymrf.graphs.posiform import is_binary_pairwise, posiform
from polymrf.graphs.splitting import ALMOST_BALANCED, BALANCED, SMALL, almost_balanced_piece
from polymrf.graphs.traversal import NOBODY, breadth_first
from polymrf.model import FactorGraph, Model
from polymrf.model.kinds import kinds_of
from polymrf.model.terms import expand_pairs, group_pairs
from polymrf.rounding import sum_error

_FEW_EDGES, _FEW_EDGES_A_VERTEX = 5000, 2.5
_TABLE_ROUNDINGS = 4  # one for each entry
_ENTRIES_AT_ONCE = 2**20


class Finding(NamedTuple):
    """A verdict, its reason, and the decomposition or obstruction behind it."""

    verdict: bool | None
    reason: str
    witness: Any = None


def is_plain_binary(model: Model) -> bool:
    """Whether a binary pairwise graph is the whole model."""
    return not (model.connectivity or model.constraints) and is_binary_pairwise(model.graph)


def hides_coupling(graph: FactorGraph) -> bool:
    """Whether the signed graph of a binary pairwise model leaves out a coupling that could decide tightness.

    It drops one that is mere rounding beside its table's entries. That is harmless unless a constant makes them large.
    """
    shapes, spread = graph.n_labels[graph.pairs.ends], graph.extremes.spread[graph.n_variables :]
    dropped = np.flatnonzero(~posiform(graph, "A signed graph").penalty.any(axis=1) & (shapes == 2).all(axis=1))
    costs = expand_pairs(graph.pairs.subset(dropped), graph.tables, shapes[dropped]).reshape(-1, 4)
    is_finite = np.isfinite(costs).all(axis=1)
    t00, t01, t10, t11 = costs[is_finite].T
    return bool((np.abs((t00 - t01) - (t10 - t11)) > sum_error(_TABLE_ROUNDINGS, spread[dropped[is_finite]])).any())


def judge_signs(graph: SignedGraph, level: int, budget: Budget) -> Finding:
    """Decide whether the level is tight for every model with these signs."""
    if level == 2:
        cycle = balance(graph).cycle
        if cycle is None:
            return Finding(True, BALANCED, [almost_balanced_piece(graph)])
        return Finding(False, "frustrated cycle", cycle)
    search = odd_k4_minor(graph, time_limit=budget.remaining)
    if isinstance(search.minor, OddMinor):
        return Finding(False, "odd-K4 minor", search.minor)
    if search.pieces is None:
        return Finding(None, why_stopped(budget))
    reasons = {piece.reason for piece in search.pieces}
    if len(search.pieces) == 1:
        return Finding(True, reasons.pop(), search.pieces)
    if reasons == {SMALL}:
        return Finding(True, "treewidth at most 2", search.pieces)
    pasted = reasons <= {SMALL, BALANCED, ALMOST_BALANCED}
    return Finding(True, "pasted from almost balanced pieces" if pasted else "no odd-K4 minor", search.pieces)


def why_stopped(budget: Budget) -> str:
    """Name the limit that ended a stage. One that would overrun the time limit ends before the budget does."""
    budget.exhausted()
    return {"interrupt": "interrupted", "memory_limit": "memory limit"}.get(budget.stopped_by or "", "time limit")


def judge_suspension(model: Model, budget: Budget) -> Finding | None:
    """Find a quick proof that level 3 is tight for these signs of edges and fields."""
    graph = suspension(model)
    if len(graph.edges) > max(_FEW_EDGES, _FEW_EDGES_A_VERTEX * graph.n_vertices):  # slow to try, and seldom planar
        return None
    with suppress(TimeoutError):  # raised ahead of a long step, so there may be time left to solve
        if (pieces := pieces_without_odd_k5(graph, budget)) is not None:
            return Finding(True, "no odd-K5 minor in the suspension", pieces)
    return None


def judge_shape(graph: FactorGraph, level: int, budget: Budget) -> Finding | None:
    """Find a reason for tightness that holds for any numbers of labels."""
    if _is_forest(graph):
        return Finding(True, "tree")
    if graph.n_factors == 0 and _is_submodular(graph):
        return Finding(True, "submodular")
    if level == 3 and graph.factors.arity.max(initial=0) <= 3:
        triples = graph.factors.scope.reshape(-1, 3)
        edges = np.concatenate([graph.pairs.ends, subsets(triples, 2)])
        with suppress(TimeoutError):
            order = elimination_order(SignedGraph(graph.n_variables, edges, np.zeros(len(edges), bool)), budget)
            return None if order is None else Finding(True, "treewidth at most 2", order)
    return None


def _is_forest(graph: FactorGraph) -> bool:
    """Whether the graph that joins each term to its variables has no cycle. A variable's own term stands for it."""
    variables, starts = graph.scopes
    n_terms = len(starts) - 1
    links = np.column_stack([variables, np.repeat(np.arange(n_terms), np.diff(starts))])[graph.n_variables :]
    if len(links) >= max(n_terms, 1):
        return False
    forest = breadth_first(SignedGraph(n_terms, links, np.zeros(len(links), bool)))
    return len(links) == np.count_nonzero(forest.parent != NOBODY)


def _is_submodular(graph: FactorGraph) -> bool:
    """Whether every pair's costs are submodular with the labels in order."""
    undecided = np.zeros(graph.n_pairs, bool)
    for kind, which in kinds_of(graph.pairs):
        verdict = kind.is_submodular(graph.pairs, which, graph.n_labels)
        if verdict is False:
            return False
        undecided[which] = verdict is None
    pairs = graph.pairs.subset(undecided)
    shapes = graph.n_labels[pairs.ends]
    distinct = group_pairs(pairs, shapes)[0]
    batch = np.cumsum(shapes[distinct].prod(axis=1)) // _ENTRIES_AT_ONCE
    return all(
        _are_submodular(expand_pairs(pairs.subset(some), graph.tables, shapes[some]), *shapes[some].T)
        for some in np.split(distinct, np.flatnonzero(np.diff(batch)) + 1)
    )


def _are_submodular(costs: np.ndarray, heights: np.ndarray, widths: np.ndarray) -> bool:
    if np.isinf(costs).any():  # neighbouring entries would no longer decide it
        return False
    sizes = heights * widths
    place, width = ranges(np.zeros_like(sizes), sizes), np.repeat(widths, sizes)
    corners = np.flatnonzero((place >= width) & (place % width > 0))
    above = corners - width[corners]
    # Compared exactly, since a huge cost between two labels would round their coupling away.
    (step, lost), (step_above, lost_above) = (_exact_difference(costs[at], costs[at - 1]) for at in (corners, above))
    return bool(np.where(step == step_above, lost <= lost_above, step < step_above).all())


def _exact_difference(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rounded difference, and what rounding took from it."""
    rounded = first - second
    absorbed = first - rounded
    return rounded, (first - (rounded + absorbed)) + (absorbed - second)
