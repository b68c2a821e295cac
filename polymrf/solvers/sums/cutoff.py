"""A model's cut-off, which forbids totals and so belongs to no table."""

import math

import numpy as np

from polymrf.errors import UnsupportedModelError
from polymrf.kernels.buckets import bucket_order
from polymrf.kernels.sums import accurate_sum
from polymrf.model import FactorGraph, Model
from polymrf.model.cost_tables import CostTables, float_tables
from polymrf.rounding import sum_error
from polymrf.solvers.sums.bracket import Bracket, TableMarginals

_MOST_LISTED = 2 * 10**7  # labels, in all the partial labellings at one depth
_MOST_TIES = 10**4
_NEGLIGIBLE = 40.0  # exp(-40) is less than a rounding
_SEARCH_SECONDS = 2.0


def needs_no_more(bracket: Bracket, model: Model, threads: int) -> bool:
    """Sum a small model by listing, and return True. Return False if the cut-off makes no difference; else refuse."""
    graph, cutoff = bracket.graph, model.cutoff
    spread = accurate_sum(graph.extremes.spread)
    if graph.floor + spread + sum_error(8, graph.totals.magnitude + spread) < cutoff:
        return False
    if not bracket.has_switches and graph.entry_start[-1] <= _MOST_LISTED and _sum_listed(bracket, model):
        return True
    from polymrf.solvers.solve import solve

    found = solve(bracket.model, min(_SEARCH_SECONDS, bracket.remaining / 2), threads=threads)
    if found.bound >= cutoff:
        bracket.offer_infeasible("search")
        return True
    if found.energy + bracket.most + _NEGLIGIBLE + sum_error(4, abs(cutoff)) < cutoff:
        return False
    if bracket.exhausted():
        return True
    raise UnsupportedModelError(
        f"log_partition cannot keep this model's cut-off of {cutoff:g}: the labellings below it are too many to list, "
        "and those above it may weigh too much to ignore. To sum them all, set model.cutoff = math.inf."
    )


def _sum_listed(bracket: Bracket, model: Model) -> bool:
    graph, tables = bracket.graph, float_tables(bracket.graph)
    limit = model.cutoff - graph.floor
    blur = sum_error(graph.n_terms + 8, graph.totals.magnitude + abs(limit)) if limit > -math.inf else 0.0
    is_whole = graph.integral and graph.whole_constants and graph.constant % 1 == 0 and blur < 0.25
    if (listed := _labellings_below(bracket, graph, tables, limit + blur)) is None:
        return False
    rows, excess = listed
    is_below, ties = excess < limit, np.flatnonzero(excess >= limit - blur)
    if is_whole:  # every total is exact
        is_below, ties = graph.floor + excess < model.cutoff, ties[:0]
    if len(ties) > _MOST_TIES:
        return False
    is_below[ties] = [model.energy(labels[: model.n_variables]) < math.inf for labels in rows[ties]]
    if not is_below.any():
        bracket.offer_infeasible("enumeration")
        return True
    rows, least = rows[is_below], float(excess[is_below].min())
    weights = np.exp(least - excess[is_below])
    total, marginals = accurate_sum(weights), np.empty(len(tables.cost))
    for term, (start, end) in enumerate(zip(tables.cost_start[:-1], tables.cost_start[1:], strict=True)):
        marginals[start:end] = np.bincount(_entries(tables, term, rows), weights, end - start) / total
    value = math.log(total) - least
    error = sum_error(graph.n_terms + 16, least + 2 * bracket.most + 1)
    bracket.offer_exact(value - error, value, value + error, TableMarginals(graph, marginals), "enumeration")
    return True


def _labellings_below(
    bracket: Bracket, graph: FactorGraph, tables: CostTables, limit: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """Extend all partial labellings by one variable at a time. Return them and their excesses, unless too many."""
    rows, excess, work = np.zeros((1, 0), np.int32), np.zeros(1), 0
    terms, first = bucket_order(tables.scope[tables.scope_start[1:] - 1], graph.n_variables)
    for variable, count in enumerate(graph.n_labels.tolist()):
        size = len(rows) * count * (variable + 1)
        if size > _MOST_LISTED or (work := work + size) > 10 * _MOST_LISTED or bracket.exhausted():
            return None
        rows = np.column_stack([rows.repeat(count, axis=0), np.tile(np.arange(count, dtype=np.int32), len(rows))])
        excess = excess.repeat(count)
        for term in terms[first[variable] : first[variable + 1]]:
            excess += tables.cost[tables.cost_start[term] + _entries(tables, term, rows)]
        rows, excess = rows[excess <= limit], excess[excess <= limit]
    return rows, excess


def _entries(tables: CostTables, term: int, rows: np.ndarray) -> np.ndarray:
    scope = tables.scope[tables.scope_start[term] : tables.scope_start[term + 1]]
    return np.ravel_multi_index(tuple(rows[:, scope].T), tables.n_labels[scope])
