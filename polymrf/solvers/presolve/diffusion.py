"""Min-sum diffusion (Werner 2007) on integer tables, which forbids the entries whose reduced cost exceeds the gap.

Moving cost between a term and a variable changes no labelling's total. So while every table stays nonnegative, the
sum taken out of them is a bound, and a labelling that pays an entry costs at least that much more.
"""

import math

import numpy as np

from polymrf.arrays import ranges, starts_of
from polymrf.budget import Budget
from polymrf.evidence import Argument, LocalDuals
from polymrf.evidence.steps import CONSISTENT, STOP, Steps, step
from polymrf.kernels import kernel
from polymrf.model import FactorGraph
from polymrf.model.cost_tables import CostTables
from polymrf.rounding import ROUNDING_GAP
from polymrf.solvers.core.progress import Progress
from polymrf.solvers.core.reduction import Reduction
from polymrf.solvers.core.run import Run
from polymrf.solvers.core.units import ceiling_of, integer_tables, rounding_step
from polymrf.solvers.dual.cluster_pursuit.passing import EVEN, Sweeps
from polymrf.solvers.exact.side_rows import Priced, priced
from polymrf.solvers.presolve.restriction import removes_share, restricted

_FORBIDDEN = 2**62
_MOST_SWEEPS, _MOST_WORK = 40, 4e7
_WINDOW, _LEAST_SHARE = 4, 0.01  # so many sweeps must remove this share of the gap or of the labels


def diffused(run: Run) -> tuple[CostTables, Steps] | None:
    """Spread the reduced costs of the latest multipliers evenly, and offer their bound. None means infeasible.

    An entry of the integer tables is at `top` only if every labelling that pays it is worse than the run's. The
    checker's steps that come with them lead there from the graph.
    """
    found = _diffused(run, None, run.best.local_duals, True)
    return found and (found[0].tables, found[1])


def diffused_with_prices(
    run: Run, multipliers: np.ndarray | None, duals: LocalDuals | None, diffuses: bool = True
) -> Priced | None:
    """Do the same with the constraints' rows priced, from `duals` for the priced costs. This logs no proof.

    Unless it `diffuses`, the reduced costs stay where the multipliers leave them.
    """
    found = _diffused(run, multipliers, duals, diffuses)
    return found and found[0]


def _diffused(
    run: Run, multipliers: np.ndarray | None, duals: LocalDuals | None, diffuses: bool
) -> tuple[Priced, Steps] | None:
    allowed = run.graph.supported
    tables, steps, start = (None, [CONSISTENT], None) if allowed is None else _moved(run, allowed, multipliers, duals)
    if tables is not None and tables.constant < tables.top and diffuses:
        sweeps = Sweeps(tables, _links(tables))
        steps += [sweeps.step] if run.certifies else []
        tables = tables._replace(constant=_diffuse(sweeps, run))
    if tables is None or start is None or tables.constant >= tables.top:
        run.offer_bound(math.inf, "reduced costs", Argument.SEARCH, (steps, STOP))
        return None
    run.offer_bound(
        (tables.constant - start.refund) * tables.unit, "reduced costs", Argument.OPEN_SEARCH, (steps, STOP)
    )
    return start._replace(tables=tables), steps


def without_dear_labels(graph: FactorGraph, tables: CostTables, steps: Steps, least_share: float) -> Reduction | None:
    """Drop the labels that the diffused tables forbid, if that removes this share of the entries."""
    allowed = tables.cost[: len(graph.unary)] < tables.top
    reduction = restricted(graph, allowed, "reduced costs") if removes_share(graph, allowed, least_share) else None
    return reduction and reduction.after(step("exclude", ~allowed), steps, STOP)


def _links(tables: CostTables) -> np.ndarray:
    n = len(tables.n_labels)
    return np.column_stack([tables.term[n:], tables.scope[n:]])


def _moved(
    run: Run, allowed: np.ndarray, multipliers: np.ndarray | None, duals: LocalDuals | None
) -> tuple[CostTables | None, list[Steps], Priced]:
    """Round the costs, apply the multipliers, and gather each table's least cost in the constant."""
    graph, ceiling = run.graph, ceiling_of(run)
    moved, start = _multipliers(graph, duals)
    meeting = np.bincount(graph.scopes[0]).max() + np.diff(graph.scopes[1]).max()  # that can meet in one cost
    largest_sum = meeting * (ceiling + np.abs(moved).max(initial=0.0)) if duals else 0.0
    charged = (
        Priced.free(integer_tables(run, largest_sum))
        if multipliers is None
        else priced(run, multipliers, 4 * largest_sum)
    )
    tables, refund = charged.tables, charged.refund
    cost, wanted = tables.cost, math.ceil(min(run.excess * (1 + ROUNDING_GAP), ceiling) / tables.unit) + 1
    top = min(tables.top, wanted + refund)
    cost[cost >= top] = cost[: len(allowed)][~allowed] = _FORBIDDEN
    tables, amounts = tables._replace(top=top), np.floor(moved / tables.unit).astype(np.int64)
    links = _links(tables)[: len(start)].T
    steps: list[Steps] = [CONSISTENT, rounding_step(run, tables, True), step("shift", *links, start < 0, amounts)]
    if duals is not None:
        _move(tables, tables.stride, start, amounts)
    least = np.minimum.reduceat(cost, tables.cost_start[:-1])
    if least.max() == _FORBIDDEN:
        return None, steps, charged
    if (constant := sum(least.tolist())) < 0:  # the multipliers are worse than none
        return _moved(run, allowed, multipliers, None)
    np.minimum(cost - np.repeat(least, tables.sizes), top, out=cost)
    return tables._replace(constant=constant), steps, charged


def _multipliers(graph: FactorGraph, duals: LocalDuals | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the links' finite multipliers end to end, and where each link's start; -1 as in `LocalDuals`."""
    if duals is None:
        return np.zeros(0), np.zeros(0, np.int64)
    sizes = np.where(duals.start >= 0, graph.n_labels[duals.variables], 0)
    moved = np.nan_to_num(duals.values[ranges(duals.start, sizes)] * float(duals.unit), posinf=0.0, neginf=0.0)
    return moved, np.where(duals.start >= 0, starts_of(sizes)[:-1], -1)


def _diffuse(sweeps: Sweeps, budget: Budget) -> int:
    """Sweep until neither the gap nor the number of labels is falling much, and return the bound."""
    tables, progress = sweeps.costs, Progress()
    bound, top, own = tables.constant, tables.top, tables.cost[: tables.label_start[-1]]
    for _ in range(int(min(_MOST_SWEEPS, 2 + _MOST_WORK / len(tables.cost)))):
        gap, n_left = top - bound, int(np.count_nonzero(own < top))
        progress.note(bound, -n_left)
        if gap <= 0 or progress.stalled(_WINDOW, _LEAST_SHARE * gap, _LEAST_SHARE * n_left) or budget.exhausted():
            break
        bound = sweeps.run(EVEN, bound, top)
    return bound


@kernel(allocates=False)
def _move(tables: CostTables, strides: np.ndarray, start: np.ndarray, moved: np.ndarray) -> None:
    """Move each link's multipliers from its term to its variable."""
    n, costs = len(tables.n_labels), tables.cost
    for term in range(n, len(tables.scope_start) - 1):
        first, end = tables.cost_start[term], tables.cost_start[term + 1]
        for link in range(tables.scope_start[term], tables.scope_start[term + 1]):
            variable, stride = tables.scope[link], strides[link]
            width = tables.n_labels[variable]
            for label in range(width):
                own, amount = tables.cost_start[variable] + label, _FORBIDDEN
                if start[link - n] >= 0:
                    amount = moved[start[link - n] + label]
                else:  # a pair's second variable takes all that is left
                    for entry in range(first + label, end, width):
                        amount = min(amount, costs[entry])
                is_out = max(costs[own], amount) == _FORBIDDEN  # and then its multipliers mean nothing
                costs[own] = _FORBIDDEN if is_out else costs[own] + amount
                for block in range(
                    tables.cost_start[term] + label * stride, tables.cost_start[term + 1], stride * width
                ):
                    for entry in range(block, block + stride):
                        costs[entry] = _FORBIDDEN if is_out or costs[entry] == _FORBIDDEN else costs[entry] - amount
