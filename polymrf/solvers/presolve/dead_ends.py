"""Dead-end elimination (Goldstein 1994), after evidence and arc consistency.

Label a can go if the sum, over the variable's terms, of the least of ``cost(a, rest) - cost(b, rest)`` is at least 0
for some other label b. Changing a to b then makes no labelling worse.
"""

import numpy as np

from polymrf.evidence.steps import CONSISTENT, step
from polymrf.kernels import kernel
from polymrf.kernels.buckets import bucket_order
from polymrf.model.cost_tables import CostTables, float_tables
from polymrf.rounding import sum_error
from polymrf.solvers.core.progress import Progress
from polymrf.solvers.core.reduction import Reduction
from polymrf.solvers.core.run import Run
from polymrf.solvers.presolve.restriction import entries_left, removes_share, restricted

_MOST_SWEEPS, _MOST_WORK = 12, 1e8
_WINDOW, _LEAST_SHARE = 2, 0.015  # so many sweeps must drop this share of the labels
# The columns of an axis: where its table starts and ends, the distance between the variable's labels, and the entry
# of label 0 in the line where a rival last gained least.
_BEGIN, _END, _STRIDE, _WITNESS = range(4)


def without_dead_ends(run: Run, least_share: float) -> Reduction | None:
    """Drop unsupported and dominated labels, and divide integer costs by their common divisor."""
    graph = run.graph
    if (allowed := graph.supported) is None:
        run.offer_infeasible()
        return None
    allowed, removals = undominated(run, allowed)
    if graph.divisor == 1 and not removes_share(graph, allowed, least_share):
        return None
    reduction = restricted(graph, allowed, "presolve", graph.divisor)
    return reduction and reduction.after(CONSISTENT, step("dominate", *removals.T) if len(removals) else ())


def undominated(run: Run, allowed: np.ndarray, margin: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """Return the labels that are left, and a row for each one removed: its variable, itself and its rival.

    A label goes only if its rival gains at least `margin`, so any positive one keeps ties.
    Try as the rival each variable's label in the run's labelling, and then the others in turn, one a sweep.
    """
    graph, tables = run.graph, float_tables(run.graph)
    links, start = bucket_order(tables.scope, graph.n_variables)
    term = tables.term[links]
    begin, hopes = tables.cost_start[term], np.zeros(len(links) + 1)
    axes = np.column_stack([begin, tables.cost_start[term + 1], tables.stride[links], begin])
    rivals = np.zeros(graph.n_variables, np.int64) if run.labels is None else run.labels
    own, progress, dropped = tables.cost[: len(allowed)], Progress(), 0
    own[~allowed] = np.inf
    standing, at_first = np.ones_like(allowed), entries_left(graph, allowed)
    removals = np.empty((len(allowed), 3), np.int64)
    for sweep in range(int(min(_MOST_SWEEPS, 1 + _MOST_WORK / len(tables.cost)))):
        progress.note(dropped)
        if progress.stalled(_WINDOW, _LEAST_SHARE * len(allowed)) or run.exhausted():
            break
        tried = (rivals + sweep) % graph.n_labels
        dropped += _drop_dominated(tables, axes, start, tried, float(margin), standing, hopes, removals[dropped:])
        if entries_left(graph, own < np.inf) < at_first / 2:  # further sweeps are cheaper on the smaller model
            break
    return own < np.inf, removals[:dropped].copy()


@kernel(allocates=False)
def _drop_dominated(
    tables: CostTables,
    axes: np.ndarray,
    start: np.ndarray,
    rivals: np.ndarray,
    margin: float,
    standing: np.ndarray,
    hopes: np.ndarray,
    removals: np.ndarray,
) -> int:
    """Forbid the dominated labels in every table, and list them. `standing` marks those not yet dealt with."""
    costs, dropped = tables.cost, 0
    for variable, width in enumerate(tables.n_labels):
        own, rival = tables.cost_start[variable], rivals[variable]
        rows = axes[start[variable] : start[variable + 1]]
        for _ in range(width):
            rival = rival if costs[own + rival] < np.inf else (rival + 1) % width
        for label in range(width):
            is_open = label != rival and standing[own + label]
            if is_open and (
                costs[own + label] == np.inf or _is_dominated(costs, rows, width, label, rival, margin, hopes)
            ):
                standing[own + label] = False
                if costs[own + label] < np.inf:
                    removals[dropped, 0], removals[dropped, 1], removals[dropped, 2] = variable, label, rival
                    dropped += 1
                for row in rows:
                    for block in range(row[_BEGIN] + label * row[_STRIDE], row[_END], row[_STRIDE] * width):
                        for entry in range(block, block + row[_STRIDE]):
                            costs[entry] = np.inf
    return dropped


@kernel(allocates=False, inline=True)
def _is_dominated(
    costs: np.ndarray, rows: np.ndarray, width: int, label: int, rival: int, margin: float, hopes: np.ndarray
) -> bool:
    """`hopes` get the most that the rival can gain in each tail of the rows, which ends most tests early."""
    hopes[len(rows)] = 0.0
    for number in range(len(rows) - 1, -1, -1):
        entry, stride = rows[number, _WITNESS], rows[number, _STRIDE]
        cost = costs[entry + label * stride]
        hopes[number] = hopes[number + 1] + (cost - costs[entry + rival * stride] if cost < np.inf else np.inf)
    gain, loss = 0.0, margin  # of moving to the rival, at worst
    for number, row in enumerate(rows):
        if gain + hopes[number] < loss:
            return False
        stride, worst = row[_STRIDE], np.inf
        for block in range(row[_BEGIN], row[_END], stride * width):
            for entry in range(block, block + stride):
                change = costs[np.uint64(entry + label * stride)] - costs[np.uint64(entry + rival * stride)]
                if change < worst:  # which is not so where the label is forbidden
                    worst, row[_WITNESS] = change, entry
        if abs(worst) == np.inf:
            return worst > 0
        gain, loss = gain + max(worst, 0.0), loss - min(worst, 0.0)
    return gain >= loss + sum_error(len(rows) + 2, loss)
