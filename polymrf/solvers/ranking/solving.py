"""Calls of the whole solver, which heeds every kind of term and requirement."""

import itertools
import math
from dataclasses import replace

import numpy as np

from polymrf.evidence import LocalDuals
from polymrf.model import FactorGraph, Model
from polymrf.rounding import EXACT_BELOW, ROUNDING_GAP
from polymrf.solvers.core.best import Best
from polymrf.solvers.core.call import Call
from polymrf.solvers.core.run import Run
from polymrf.solvers.solve import solve_model

_BONUS_MARGIN = 8 * ROUNDING_GAP  # of the costs' size, so that no solver takes the bonus for rounding
_FIRST_BONUS = 2  # times the one needed, which saves rounds


def show(clock: Run, best: Best) -> None:
    """Let the callback and the progress bar see this energy and bound. The clock's own gap never closes."""
    clock.best.energy, clock.best.bound = best.energy, best.bound


def solved(
    clock: Run,
    model: Model,
    graph: FactorGraph | None = None,
    labels: np.ndarray | None = None,
    duals: LocalDuals | None = None,
    seconds: float = math.inf,
    ceiling: float = math.inf,
    is_shown: bool = False,
) -> Best:
    """Solve the model, or a graph in its place, from these labels and duals and until the bound passes `ceiling`."""
    with Call(
        model, searching=True, time_limit=min(seconds, clock.remaining), threads=clock.threads, graph=graph
    ) as call:
        run = call.run

        def report() -> None:
            if is_shown:
                show(clock, run.best)
            if clock.stopped_by is None:
                clock.record()
            if clock.exhausted() or run.bound > ceiling:
                run.stop(clock.stopped_by or "converged")

        run.on_record, run.limited, run.warm_start = report, run.limited or clock.limited, duals
        if clock.exhausted():
            run.stop(str(clock.stopped_by))
        if labels is not None:
            run.offer_labels(labels)
        solve_model(call)
        if run.stopped_by == "memory_limit":
            clock.stop("memory_limit")
    if is_shown:
        show(clock, run.best)
    return run.best


def needed_labels(
    clock: Run,
    model: Model,
    graph: FactorGraph,
    optimum: np.ndarray,
    allowed: np.ndarray,
    window: float,
    duals: LocalDuals | None = None,
) -> bool:
    """Mark more labels until no labelling within the window of the optimum takes another. Say whether that is proved.

    Take a bonus b off each unmarked label's cost. If an optimum of that takes none of them, then every labelling that
    does costs at least b more than the optimum. If it takes some, they are marked. This is the pruning of Swoboda,
    Savchynskyy, Kappes and Schnörr (2014) with a margin, and each round deals with all parts of an image at once.
    """
    size = graph.evaluate(optimum)[1] + window + max(graph.totals.magnitude - abs(graph.constant), 0.0)
    is_exact = graph.integral and size + graph.n_variables * (window + 1) < EXACT_BELOW / 4
    bonus = (
        math.floor(window) + 1.0 if is_exact else window + _BONUS_MARGIN * (size + graph.n_variables * window or 1.0)
    )
    allowed[graph.label_start[model.n_variables] :] = True  # switches only stand for costs
    for factor in itertools.chain([1 if is_exact else _FIRST_BONUS], itertools.repeat(1)):
        found = solved(clock, model, replace(graph, unary=graph.unary - factor * bonus * ~allowed), optimum, duals)
        taken = graph.label_start[:-1] + found.labels
        if clock.exhausted() or allowed[taken].all():
            break
        allowed[taken] = True
    return found.proved and bool(allowed[taken].all())
