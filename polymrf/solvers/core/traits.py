"""The traits of a graph that decide which search suits it."""

import math

import numpy as np

from polymrf.model import FactorGraph
from polymrf.solvers.core.run import Run

_DWARFS = 16  # a penalty is this many times any lower cost
_FEW_FORBIDDEN = 0.25  # of a higher-order table
_SPARSE, _FEW_CONSTRAINTS = 10, 12  # the first in pairs a variable
_DENSE, _MOST_IN_BIT_SETS = 0.1, 2000  # the share of all pairs, and variables
_CROWDED = 3.5  # pairs a variable, from which on a semidefinite bound can rival cycles
_MOST_VECTORS, _MOST_SEARCHED_VECTORS, _MOST_PROVED_VECTORS = 5000, 3000, 400
_NEARLY_TIGHT = 0.8  # of the excess
_LARGEST_COVER, _MOST_EFFECTS, _MOST_SPARED = 40, 20_000_000, 2**10
_MOST_CLAUSES, _HARD_FOR_EACH_SOFT = 10_000_000, 2
ENUMERATION_STEP = 40  # additions that the bookkeeping of one step is worth
MOST_ENTRIES, _MOST_TERMS = 30_000_000, 200_000  # of the tables that a search holds


def too_large_to_search(run: Run) -> str | None:
    graph = run.graph
    if graph.n_terms > _MOST_TERMS or graph.entry_start[-1] > MOST_ENTRIES:
        return f"at most {_MOST_TERMS:,} terms and {MOST_ENTRIES:,} table entries"
    return None


def cannot_branch(run: Run) -> str | None:
    return too_large_to_search(run) or (wants_proof(run) if run.best.constraints else None)


def wants_proof(run: Run) -> str | None:
    return "a run that logs no proof" if run.certifies else None


def wants_no_proof(run: Run) -> str | None:
    return None if run.certifies else "a run that logs a proof"


def not_binary_pairwise(run: Run) -> str | None:
    return run.graph.beyond_binary_pairwise()


def not_dense_binary(run: Run) -> str | None:
    graph, n = run.graph, run.graph.n_variables
    is_binary = not graph.n_factors and len(graph.unary) == 2 * n and graph.n_labels.max(initial=0) == 2
    is_dense = n <= _MOST_IN_BIT_SETS and graph.n_pairs >= _DENSE * n * n / 2
    return None if is_binary and is_dense else f"a dense pairwise graph of at most {_MOST_IN_BIT_SETS} binary variables"


def not_small_pairwise(run: Run) -> str | None:
    graph, model = run.graph, run.best.model
    if graph.n_factors:
        return graph.beyond_binary_pairwise()
    if run.best.constraints or (model is not None and model.connectivity):
        return "a model with no constraints and no connectivity requirements"
    size = semidefinite_order(graph)
    return f"at most {_MOST_VECTORS:,} binary variables, or else labels, not {size:,}" if size > _MOST_VECTORS else None


def not_crowded_binary(run: Run) -> str | None:
    graph = run.graph
    is_crowded = graph.n_pairs >= _CROWDED * graph.n_variables and graph.n_variables <= _MOST_SEARCHED_VECTORS
    suits = is_crowded and not graph.beyond_binary_pairwise() and not not_small_pairwise(run)
    is_for_cycles = graph.n_variables > _MOST_PROVED_VECTORS and suits_cuts(graph) and is_nearly_tight(run)
    suits = suits and not (is_for_cycles or mostly_forbids(graph, run.excess) or _suits_bit_sets(run))
    return None if suits else "soft binary costs, more crowded than a lattice"


def is_nearly_tight(run: Run) -> bool:
    """Whether the local bound has closed most of the gap, as on a nearly submodular graph or with strong fields."""
    return run.best.local_bound > _NEARLY_TIGHT * run.excess


def _suits_bit_sets(run: Run) -> bool:
    """Whether the graph is an independent set problem, with penalties too small to look like constraints."""
    if run.certifies or not_dense_binary(run):
        return False
    return conflicting_pairs(run.graph.excess_entries(), run.graph.n_variables, run.graph.pairs.ends) is not None


def conflicting_pairs(excess: np.ndarray, n: int, ends: np.ndarray) -> np.ndarray | None:
    """Return the pairs that may not both take their cheaper label, if n binary variables have no other couplings."""
    own, pairs = excess[: 2 * n].reshape(n, 2), excess[2 * n :].reshape(-1, 4)
    penalty = pairs[np.arange(len(pairs)), own.argmin(axis=1)[ends] @ [2, 1]]
    # No best labelling need pay a penalty if giving up the lighter end costs no more.
    is_enough = (penalty == 0) | (penalty >= own.max(axis=1)[ends].min(axis=1))
    return ends[penalty > 0] if (pairs.sum(axis=1) == penalty).all() and is_enough.all() else None


def not_dense_labels(run: Run) -> str | None:
    graph, n = run.graph, run.graph.n_variables
    is_dense = graph.n_pairs >= max(_DENSE * n / 2, _CROWDED) * n and graph.n_labels.max(initial=0) > 2
    suits = is_dense and not not_small_pairwise(run) and semidefinite_order(graph) <= _MOST_SEARCHED_VECTORS
    return None if suits and not mostly_forbids(graph, run.excess) else "soft costs on many labels, and a dense graph"


def semidefinite_order(graph: FactorGraph) -> int:
    return graph.n_variables if graph.n_labels.max(initial=0) <= 2 else int(np.isfinite(graph.unary).sum())


def not_large_binary(run: Run) -> str | None:
    return "pairwise terms on many variables of two labels" if run.graph.ledger is None else None


def not_soft_pairwise(run: Run) -> str | None:
    graph = run.graph
    if run.best.constraints and not _is_frustrated(graph, len(run.best.constraints)):
        return "a frustrated binary graph, and few constraints"
    return "pairwise costs, and few constraints" if graph.n_factors or mostly_forbids(graph, run.excess) else None


def _is_frustrated(graph: FactorGraph, n_constraints: int) -> bool:
    """Whether cycles, and not the constraints, are likely to decide the bound."""
    from polymrf.graphs.posiform import is_submodular

    has_cycles = graph.n_pairs >= graph.n_variables and n_constraints <= _FEW_CONSTRAINTS
    return has_cycles and suits_cuts(graph) and graph.n_labels.min() == 2 and not is_submodular(graph)


def suits_cuts(graph: FactorGraph) -> bool:
    """Whether the graph is binary, pairwise, sparse and forbids nothing, which is where cycle inequalities excel."""
    is_binary_pairwise = not graph.n_factors and graph.n_labels.max(initial=0) == 2
    return is_binary_pairwise and graph.n_pairs <= _SPARSE * graph.n_variables and not graph.extremes.forbids.any()


def mostly_forbids(graph: FactorGraph, cutoff: float) -> bool:
    """Whether most terms are constraints, given that no labelling of interest has an excess above `cutoff`."""
    excess = graph.excess_entries()
    forbidden = (excess > cutoff) | (excess >= penalty_level(excess))
    return bool(2 * only_forbids(graph, excess, forbidden).sum() > graph.n_pairs + graph.n_factors)


def not_clausal(run: Run) -> str | None:
    graph = run.graph
    if graph.n_variables < graph.n_terms and graph.entry_start[-1] + graph.n_labels @ graph.n_labels <= _MOST_CLAUSES:
        excess = graph.excess_entries()
        of_terms, most = excess[len(graph.unary) :], min(penalty_level(excess), np.nextafter(run.excess, np.inf))
        n_hard = np.count_nonzero(of_terms >= most)
        if n_hard > _HARD_FOR_EACH_SOFT * (np.count_nonzero(of_terms) - n_hard):
            return None
    return f"at most {_MOST_CLAUSES:,} table entries, of which many more forbid than cost"


def penalty_level(excess: np.ndarray) -> float:
    """Return the least of the highest finite costs if it dwarfs all lower ones, or else inf.

    >>> penalty_level(np.array([0, 1, 3, 100, 300, np.inf])), penalty_level(np.array([0.0, 1, 10, 100]))
    (100.0, inf)
    """
    highest = excess.max(initial=0.0, where=excess < np.inf)
    level = excess.min(initial=np.inf, where=excess > highest / _DWARFS)
    below = excess.max(initial=0.0, where=excess < level)
    return float(level) if 0 < below <= level / _DWARFS else np.inf


def only_forbids(graph: FactorGraph, excess: np.ndarray, forbidden: np.ndarray) -> np.ndarray:
    """Mark the terms that are better written as rows on their variables' labels."""
    start, arity = graph.entry_start, np.diff(graph.scopes[1])
    few = np.add.reduceat(forbidden, start[:-1], dtype=np.int64) <= _FEW_FORBIDDEN * np.diff(start)
    return ~np.logical_or.reduceat(~forbidden & (excess > 0), start[:-1]) & (arity > 1) & ((arity == 2) | few)


def small_cover(graph: FactorGraph) -> np.ndarray | None:
    """Return a few variables that touch every term of a pairwise graph, busiest first, or None if that takes many."""
    ends, cover = graph.pairs.ends, list[int]()
    if graph.n_factors or len(ends) > _LARGEST_COVER * graph.n_variables:
        return None
    while len(ends) and len(cover) <= _LARGEST_COVER:
        degree = np.bincount(ends.ravel())
        if degree.max() * (_LARGEST_COVER - len(cover)) < len(ends):
            return None
        cover.append(int(degree.argmax()))
        ends = ends[(ends[:, 0] != cover[-1]) & (ends[:, 1] != cover[-1])]
    return None if len(ends) or not cover else np.array(cover)


def enumeration_work(graph: FactorGraph) -> float:
    """Return about how many additions it takes to solve the graph by enumeration; inf if that is out of reach."""
    cover = small_cover(graph)
    if cover is None:
        return math.inf
    width = graph.n_variables * int(graph.n_labels.max())
    if width * int(graph.n_labels[cover].sum()) > _MOST_EFFECTS or math.prod(graph.n_labels[cover].tolist()) > 2**62:
        return math.inf
    usable = np.add.reduceat(graph.unary < np.inf, graph.label_start[:-1], dtype=float)[cover]
    # The bound spares most of the work on a few variables of far smaller degree than the rest.
    degree = np.bincount(graph.pairs.ends.ravel())[cover]
    spared = min(usable[8 * degree < degree.max()].prod(), _MOST_SPARED) or 1
    return usable.prod() / spared * (width - graph.n_variables + ENUMERATION_STEP)
