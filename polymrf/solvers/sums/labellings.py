"""Bounds from the best labelling: Z lies between its weight and that weight times the number of labellings."""

import math

import numpy as np

from polymrf.model.cost_tables import CostTables
from polymrf.rounding import sum_error
from polymrf.solvers.core.call import Call
from polymrf.solvers.core.run import Run
from polymrf.solvers.sums.bracket import Bracket
from polymrf.solvers.sums.conditioning import fitted, sum_case
from polymrf.solvers.sums.narrowing import narrowed, with_labels
from polymrf.solvers.sums.plans import Plan, plan_for


def search(bracket: Bracket, seconds: float, threads: int, labels: np.ndarray | None) -> Run:
    """Run `solve`, from these labels of the graph if there are any."""
    from polymrf.solvers.solve import solve_model

    start = None if labels is None else labels[: bracket.model.n_variables]
    with Call(bracket.model, searching=True, time_limit=seconds, threads=threads, warm_start=start) as call:
        solve_model(call)
    if call.run.bound == math.inf:
        bracket.offer_infeasible("search")
    else:
        bracket.offer_upper(bracket.most - call.run.bound, "least energy")
        bracket.offer_lower(-call.run.excess - sum_error(2, call.run.excess), "one labelling")
        bracket.record()
    return call.run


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
