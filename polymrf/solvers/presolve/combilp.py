"""CombiLP (Savchynskyy, Kappes, Swoboda and Schnörr 2013): search only where the relaxation is undecided.

For any region, its own optimum plus the least costs of the terms that reach outside it is a bound. If the region's
best labelling, with the cheapest labels outside, pays only those least costs, it meets that bound.
"""

import numpy as np

from polymrf.evidence.steps import STOP, Steps, listed_terms, step
from polymrf.model.cost_tables import CostTables
from polymrf.model.subgraphs import subtables
from polymrf.solvers.core.reduction import Reduction, Stage, solve_reduced
from polymrf.solvers.core.run import Run
from polymrf.solvers.core.units import offer_integer_bound
from polymrf.solvers.primal.local_search import cheapest_labels


def combilp(run: Run, tables: CostTables, steps: Steps, then: Stage, largest_share: float) -> None:
    """Grow the region of the diffused `tables` until the proof holds, or it has more than this share of the entries."""
    n, arity, first, stride = len(tables.n_labels), tables.arity, tables.scope_start[:-1], tables.stride
    least = np.minimum.reduceat(tables.cost, tables.cost_start[:-1])
    if least.max() == tables.top:
        return
    floats = tables._replace(cost=np.where(tables.cost < tables.top, tables.cost * tables.unit, np.inf))
    steps = steps, step("reals")
    labels, outside = cheapest_labels(tables.cost, tables.label_start), 0
    region, inside = np.zeros(n, bool), np.zeros(len(least), bool)
    while not run.should_stop():
        paid = tables.cost[tables.cost_start[:-1] + np.add.reduceat(stride * labels[tables.scope], first)]
        missed = (paid > least) & ~inside
        if not missed.any() and region.any():
            return offer_integer_bound(run, tables, outside, "confinement", True, (steps, STOP))
        added = np.zeros(n, bool)
        added[tables.scope[np.repeat(missed, arity)]] = True
        added[0] |= not added.any()
        touched = np.logical_or.reduceat(added[tables.scope], first)
        if tables.sizes[touched].sum() < largest_share / 4 * len(tables.cost):  # a margin saves rounds
            added[tables.scope[np.repeat(touched, arity)]] = True
        region |= added
        inside = np.logical_and.reduceat(region[tables.scope], first)
        if tables.sizes[inside].sum() > largest_share * len(tables.cost):
            return
        outside = tables.constant + sum(least[~inside].tolist())
        reduction = _region(floats, region.copy(), inside, labels, outside * tables.unit).after(steps)
        part = solve_reduced(run, reduction, then)
        if part.labels is None or not part.proved:
            return
        labels = reduction.decode(part.labels)


def _region(tables: CostTables, region: np.ndarray, inside: np.ndarray, rest: np.ndarray, outside: float) -> Reduction:
    target, offset = subtables(tables, np.flatnonzero(inside), np.flatnonzero(region))

    def decode(labels: np.ndarray) -> np.ndarray:
        whole = rest.copy()
        whole[region] = labels
        return whole

    steps = step("split", region, *listed_terms(target)), STOP
    return Reduction(
        "confinement", target, offset + outside, 2, lambda labels: labels[region], decode, steps, relaxes=True
    )
