"""Ranking by calls of the whole solver, which heed every kind of term and requirement."""

import heapq
import itertools
import math
from dataclasses import replace

import numpy as np

from polymrf.model import FactorGraph, Model
from polymrf.rounding import EXACT_BELOW, ROUNDING_GAP
from polymrf.solvers.core.best import Best
from polymrf.solvers.core.call import Call
from polymrf.solvers.core.run import Run
from polymrf.solvers.ranking.findings import Findings, evaluated, window_end
from polymrf.solvers.ranking.lists import ALL, Wanted
from polymrf.solvers.solve import solve_model

_BONUS_MARGIN = 8 * ROUNDING_GAP  # of the costs' size, so that no solver takes the bonus for rounding
_FIRST_BONUS = 2  # times the one needed, which saves rounds


def solved(
    clock: Run,
    model: Model,
    graph: FactorGraph | None = None,
    start: Best | None = None,
    seconds: float = math.inf,
    ceiling: float = math.inf,
    is_shown: bool = False,
) -> Best:
    """Solve the model, or a graph in its place, until its bound passes `ceiling`. If it `is_shown`, users see it."""
    limit = min(seconds, clock.remaining)
    with Call(model, searching=True, time_limit=limit, threads=clock.threads, graph=graph) as call:
        run = call.run

        def report() -> None:
            if is_shown:
                clock.best.energy, clock.best.bound = run.best.energy, run.best.bound
            clock.record()
            if clock.exhausted() or run.bound > ceiling:
                run.stop(clock.stopped_by or "converged")

        run.on_record, run.limited = report, run.limited or clock.limited
        if start is not None and start.labels is not None:
            run.warm_start = start.local_duals
            run.offer_labels(start.labels)
        solve_model(call)
        if run.stopped_by == "memory_limit":
            clock.stop("memory_limit")
    if is_shown:
        clock.best.energy, clock.best.bound = run.best.energy, run.best.bound
    return run.best


def needed_labels(clock: Run, model: Model, best: Best, allowed: np.ndarray, ceiling: float) -> bool:
    """Mark more labels until no labelling within the ceiling takes another, and say whether that is proved.

    Take a bonus b off each unmarked label's cost. If an optimum of that takes none of them, then every labelling that
    does costs at least b more than the optimum. If it takes some, they are marked. This is the pruning of Swoboda,
    Savchynskyy, Kappes and Schnörr (2014) with a margin; each round deals with all parts of an image at once.
    """
    graph, window = model.graph, ceiling - best.excess
    size = ceiling + max(graph.totals.magnitude - abs(graph.constant), 0.0)
    is_exact = graph.integral and size + graph.n_variables * (window + 1) < EXACT_BELOW / 4
    bonus = math.floor(window) + 1.0 if is_exact else window + _BONUS_MARGIN * (size or graph.cost_step)
    allowed[graph.label_start[model.n_variables] :] = True  # switches only stand for costs
    for factor in itertools.chain([1 if is_exact else _FIRST_BONUS], itertools.repeat(1)):
        found = solved(clock, model, replace(graph, unary=graph.unary - factor * bonus * ~allowed), best)
        taken = graph.label_start[:-1] + found.labels
        if clock.exhausted() or allowed[taken].all():
            break
        allowed[taken] = True
    return found.proved and bool(allowed[taken].all())


def partitioned(clock: Run, model: Model, best: Best, allowed: np.ndarray, wanted: Wanted) -> Findings:
    """List the labellings of the allowed labels by Lawler's partition (1972), at one solve for each free variable."""
    graph, rows, numbers = model.graph, list[np.ndarray](), itertools.count(1)
    assert best.labels is not None
    heap, start = [(best.excess, 0, best.labels, allowed)], graph.label_start
    while heap:
        excess, _, labels, left = heapq.heappop(heap)
        rows.append(labels)
        if len(rows) == wanted.size:
            return evaluated(graph, rows, excess, True)
        wanted.require_room(len(rows) + len(heap))
        for variable in np.flatnonzero(np.add.reduceat(left, start[:-1])[: model.n_variables] > 1):
            others, taken = left.copy(), start[variable] + labels[variable]
            others[taken], left[start[variable] : start[variable + 1]], left[taken] = False, False, True
            if len(heap) >= (missing := wanted.size - len(rows)):
                heap = heapq.nsmallest(missing, heap)
                wanted = wanted._replace(ceiling=heap[-1][0])
            among = replace(graph, unary=np.where(others, graph.unary, np.inf))
            found = solved(
                clock, model, among, ceiling=wanted.ceiling + graph.floor - among.floor + _spare(graph, wanted)
            )
            if clock.exhausted() or not (
                found.proved or found.bound.value > wanted.ceiling + graph.floor - among.floor
            ):
                return evaluated(graph, rows, excess)
            if found.labels is not None and (own := graph.evaluate(found.labels)[1]) <= wanted.ceiling:
                heapq.heappush(heap, (own, next(numbers), found.labels, others))
    return evaluated(graph, rows, wanted.ceiling, True)


def _spare(graph: FactorGraph, wanted: Wanted) -> float:
    return _BONUS_MARGIN * (wanted.ceiling + graph.totals.magnitude)


def diverse(clock: Run, model: Model, wanted: Wanted, window: float, distance: int) -> tuple[Findings, int]:
    """Solve again with one more constraint each time (Batra and others 2012). Also count the leading proved rows.

    Under a time limit each solve first gets its share, so that the list is full. What is left goes to proofs.
    """
    found, rest, complete = _extended(clock, model, [], wanted, window, distance, clock.remaining < math.inf)
    proved = list(itertools.takewhile(lambda each: each.proved, found))
    if not (complete or clock.exhausted()) and clock.remaining < math.inf:
        again = _extended(clock, model, proved, wanted, window, distance, False, found[len(proved) :])
        if again[2] or len(again[0]) >= len(found):
            found, rest, complete = again
    rows = [each.labels for each in found if each.labels is not None]
    return evaluated(model.graph, rows, rest, complete), len(proved)


def _extended(
    clock: Run,
    model: Model,
    known: list[Best],
    wanted: Wanted,
    window: float,
    distance: int,
    shares_time: bool,
    hints: list[Best] | None = None,
) -> tuple[list[Best], float, bool]:
    """Go on from the known solves. Return all, a bound on the excess of the rest, and whether the list is proved."""
    found, apart, n, rest, ceiling = list[Best](), model.copy(), model.n_variables, 0.0, wanted.ceiling
    waiting, hints = iter(known), list(hints or [])
    while len(found) < wanted.size and not (found and clock.exhausted()):
        if (best := next(waiting, None)) is None:
            left = 2 if wanted.size == ALL else wanted.size - len(found)
            seconds, hint = clock.remaining / left if shares_time else math.inf, hints.pop(0) if hints else None
            best = solved(clock, apart, model.graph, hint, seconds, ceiling, is_shown=not found)
        rest = max(rest, best.bound.value)
        if best.labels is None or best.excess > ceiling:
            return found, rest, all(each.proved for each in found) and (best.proved or rest > ceiling)
        found.append(best)
        wanted.require_room(len(found) * (1 + len(model.graph.unary) // max(n, 1)))
        ceiling = min(ceiling, window_end(model.graph, best.excess, window))
        if distance > n:
            return found, math.inf, best.proved
        same = np.arange(model.n_labels.max()) == best.labels[:n, None]
        apart.add_constraint(np.arange(n), same, upper=n - distance)
    return found, rest, len(found) == wanted.size and all(each.proved for each in found)
