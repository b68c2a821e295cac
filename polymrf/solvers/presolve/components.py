"""Solving a graph's connected components one after another. Their least excesses add up to the whole's."""

import math

import numpy as np

from polymrf.evidence import Argument, Bound
from polymrf.evidence.steps import STOP, joined, listed_terms, step
from polymrf.model import FactorGraph
from polymrf.model.connectivity import pieces
from polymrf.model.subgraphs import induced
from polymrf.rounding import lowered
from polymrf.solvers.core.reduction import Stage
from polymrf.solvers.core.run import Run

_MOST_PARTS = 16  # further components share a part, which may be split again


def parts_of(graph: FactorGraph, most: int = _MOST_PARTS) -> np.ndarray:
    """Number each variable's part, with the smaller components in the earlier parts."""
    factors = graph.factors
    stars = np.column_stack([np.repeat(factors.scope[factors.start[:-1]], factors.arity), factors.scope])
    component = pieces(np.concatenate([graph.pairs.ends, stars]), np.ones(graph.n_variables, bool))
    rank = np.argsort(np.argsort(np.bincount(component), kind="stable"))
    return (rank * min(len(rank), most) // max(len(rank), 1))[component]


def solve_components(run: Run, then: Stage) -> bool:
    """Run a stage on each part, and return whether there were several.

    Each gets a share of the time, and then all that is left, so that a hard one cannot starve the others.
    """
    graph, part_of = run.graph, parts_of(run.graph)
    if not part_of.any():
        return False
    members = [part_of == number for number in range(part_of.max() + 1)]
    parts = [run.subproblem(target) for inside in members if (target := induced(graph, inside))]
    found, by_part = [part.best for part in parts], np.argsort(part_of, stable=True)
    splits = [step("split", inside, *listed_terms(best.graph)) for inside, best in zip(members, found, strict=True)]

    def pass_labels() -> None:
        if len(known := [best.labels for best in found if best.labels is not None]) == len(found):
            labels = np.empty(graph.n_variables, np.int64)
            labels[by_part] = np.concatenate(known)
            run.offer_labels(labels)
        pass_bound(run.best.bound)

    def pass_bound(latest: Bound) -> None:
        evidence = Argument.COMPLETE_SEARCH if all(best.proved for best in found) else Argument.OPEN_SEARCH
        total = math.fsum(best.bound.value for best in found)
        steps = joined(splits, STOP, *(best.steps for best in reversed(found)))
        run.offer_bound(lowered(total, 3, graph.integral), latest.stage, evidence, steps)

    for part, inside in zip(parts, members, strict=True):
        if run.labels is not None:
            part.offer_labels(run.labels[inside])
        part.on_labels, part.on_bound = pass_labels, pass_bound
    for sharing in (True, False) if run.remaining < math.inf else (False,):
        for number, part in enumerate(parts):
            if not part.should_stop():
                waiting = len(parts) - number
                then(part.turn(run.remaining / waiting if sharing and waiting > 1 else None))
    return True
