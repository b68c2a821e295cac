"""Bounds from the best labelling: Z lies between its weight and that weight times the number of labellings."""

import math

import numpy as np

from polymrf.model import FactorGraph, Model
from polymrf.model.cost_tables import CostTables
from polymrf.rounding import sum_error
from polymrf.solvers.core.result import Result
from polymrf.solvers.sums.bracket import Bracket
from polymrf.solvers.sums.conditioning import fitted, sum_case
from polymrf.solvers.sums.narrowing import narrowed, with_labels
from polymrf.solvers.sums.plans import Plan, plan_for


def search(bracket: Bracket, model: Model, seconds: float, threads: int, start: Result | None) -> Result:
    """Run `solve` on the user's model, as it does better with constraints than with their automata."""
    from polymrf.solvers.solve import solve

    result = solve(model, seconds, threads=threads, warm_start=start)
    if result.bound == math.inf:
        bracket.offer_infeasible("search")
    else:
        bracket.offer_upper(bracket.most - (result.bound - bracket.graph.floor), "least energy")
    return result


def offer_labelling(bracket: Bracket, allowed: np.ndarray, labels: np.ndarray) -> np.ndarray | None:
    """Extend labels of the leading variables to the whole graph, and return them if their energy is finite."""
    graph, n = bracket.graph, bracket.model.n_variables
    if len(labels) < n:  # arc consistency leaves each automaton only its true states
        if (kept := with_labels(graph, allowed, np.arange(len(labels)), labels)) is None:
            return None
        labels = likeliest(graph, kept)[:n]
    labels = bracket.model.lifted(labels)
    excess = graph.evaluate(labels)[1]
    bracket.offer_lower(-excess - sum_error(2, excess), "one labelling")
    return labels if excess < math.inf else None


def likeliest(graph: FactorGraph, chances: np.ndarray) -> np.ndarray:
    start = graph.label_start[:-1]
    best = np.flatnonzero(chances == np.maximum.reduceat(chances, start).repeat(graph.n_labels))
    return best[best.searchsorted(start)] - start


def sum_around(
    bracket: Bracket, tables: CostTables, allowed: np.ndarray, labels: np.ndarray, split: Plan, memory: float
) -> None:
    """Sum the labellings that keep `labels` on the variables whose buckets a plan splits. None is then split."""
    fixed = np.flatnonzero(np.bincount(split.variable) > 1)
    if (kept := with_labels(bracket.graph, allowed, fixed, labels[fixed])) is not None:
        part, sequence = narrowed(tables, kept), split.variable[np.diff(split.variable, prepend=-1) != 0]
        case = fitted(part, plan_for(part.tables, sequence), memory)
        if case is not None and (total := sum_case(case, bracket, np.empty(case.n_entries))) is not None:
            bracket.offer_lower(total.value - total.error, "summed labellings")
            bracket.record()
