"""TRW-S: sequential tree-reweighted message passing (Kolmogorov 2006), in fixed-point arithmetic.

Messages move cost between terms and their variables, and change no labelling's energy. So for any messages,
``energy(x) >= the sum over variables and terms of their least reparametrised cost``, and each pass raises that sum.
"""

import math
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

import numpy as np

from polymrf.evidence import LocalDuals
from polymrf.model import FactorGraph
from polymrf.solvers.core.progress import Progress
from polymrf.solvers.core.run import Run
from polymrf.solvers.dual.trws.fixed_point import Scale, fine_scale, scale_for, units_lost
from polymrf.solvers.dual.trws.layout import is_general
from polymrf.solvers.dual.trws.passing import HaltedError, MessagePassing
from polymrf.solvers.primal.local_search import improved

_WINDOW = 12
_SPREADING_ITERATIONS, _PASSED_ON = 6, 0.95  # the latter of a belief
_MOST_LOST = 1e-5  # of the excess, by rounding a warm start
# Gains an iteration, relative to the bound. Below the first a labelling may close the gap; below the second it should.
_SETTLING, _SETTLED = 1e-6, 1e-9
_ROUNDING_A_LARGE_GRAPH = 3.0  # iterations, as those run on threads


def trws(run: Run) -> None:
    """Raise the local bound until the gap closes or progress stalls, in O(labels) an edge for structured costs."""
    if (passing := start_passing(run)) is not None:
        with until_halted(passing, run) as executor:
            _ascend(passing, run, executor)


def trws_for_regions(run: Run, least_gain: float) -> None:
    """Go on until a window of iterations gains less than this share of the bound, and little of the gap.

    Messages use up all the slack that they can, which leaves ties everywhere. So the last few iterations leave each
    variable some, and its prices then show how firmly it is decided.
    """
    if (passing := start_passing(run)) is not None:
        with until_halted(passing, run) as executor:
            _ascend(passing, run, executor, least_gain)
            if not run.best.nearly_proved:
                _spread_slack(passing, run, executor)


@contextmanager
def until_halted(passing: MessagePassing, run: Run) -> Iterator[Executor]:
    """Lend the run's threads. An iteration that is cut short still leaves a labelling."""
    try:
        with run.executor() as executor:
            yield executor
    except HaltedError:
        run.offer_labels(passing.labels())
        run.record()


def start_passing(run: Run, fine: bool = False) -> MessagePassing | None:
    """Set up messages from the run's multipliers, or return None if the answer needs none."""
    graph = run.graph
    if (allowed := graph.supported) is None:
        run.offer_infeasible()
    elif graph.n_pairs + graph.n_factors == 0:
        run.offer_labels(improved(graph, np.zeros(graph.n_variables, np.int64)))
    else:
        passing, start = MessagePassing(graph, allowed, run), known_multipliers(run)
        passing.restart(_first_scale(graph, run, start, fine), start)
        return passing
    run.record()
    return None


def known_multipliers(run: Run) -> LocalDuals | None:
    """Return the run's latest multipliers, or else a warm start's if they fit."""
    start = run.best.local_duals or run.warm_start
    return start if isinstance(start, LocalDuals) and start.fits(run.graph) else None


def _first_scale(graph: FactorGraph, run: Run, start: LocalDuals | None, fine: bool) -> Scale:
    """Use 32 bits, unless the model needs more or they would lose much of what `start` has gained."""
    if not (fine or is_general(graph) or graph.extremes.forbids[graph.n_variables :].any()):
        scale = scale_for(graph, np.int32, math.inf)
        is_finer = start is not None and start.values.dtype != np.int32
        if not (is_finer and units_lost(graph) * scale.unit > _MOST_LOST * run.excess):
            return scale
    return fine_scale(graph, run.excess)


def _ascend(passing: MessagePassing, run: Run, executor: Executor, least_gain: float = 0.0) -> None:
    graph, threads, impatience = passing.graph, passing.useful_threads(run.threads), run.impatience
    lost, progress, bound, done, rounded_at = units_lost(graph), Progress(), 0.0, 0, 0
    price = _ROUNDING_A_LARGE_GRAPH if passing.useful_threads(2) > 1 else 1.0
    while True:
        before, bound, done = bound, passing.iterate(threads, executor), done + 1
        size = abs(bound)  # from a warm start, the bound can settle just below zero
        run.offer_bound(bound, "trws", passing.duals)
        gain = math.inf if passing.overshot else bound - before
        if _is_time_to_round(done, rounded_at, gain, size, price) or run.iterations + 1 >= run.max_iterations:
            run.offer_labels(passing.labels())
            rounded_at = done
        run.record()
        if run.should_stop():
            break

        progress.note(bound)
        blur = lost * passing.scale.unit
        matters = blur > max(run.precision, impatience / 100, least_gain) * size
        blurred = (run.gap <= blur and done == rounded_at) or (matters and progress.stalled(_WINDOW, blur / 16))
        enough = max(run.precision * size, impatience * min(run.gap, size), min(least_gain * size, run.gap / 4))
        if blurred and (finer := fine_scale(graph, run.excess)).unit < passing.scale.unit / 16:
            passing.restart(finer, passing.duals)
            progress = Progress()
        elif (run.may_stall or least_gain) and progress.stalled(_WINDOW, enough):
            break
    if done > rounded_at and not run.best.nearly_proved:
        run.offer_labels(passing.labels())


def _spread_slack(passing: MessagePassing, run: Run, executor: Executor) -> None:
    passing.costs.fraction[:] *= _PASSED_ON
    for _ in range(_SPREADING_ITERATIONS):
        if not run.should_stop():
            run.offer_bound(passing.iterate(passing.useful_threads(run.threads), executor), "trws", passing.duals)
            run.record()
    run.offer_labels(passing.labels())


def _is_time_to_round(done: int, rounded_at: int, gain: float, size: float, price: float) -> bool:
    """Rounding has a `price` in iterations. A wait near the root of that times the run's length wastes least."""
    patience = 0.5 if gain <= _SETTLED * size else 2.0 if gain <= _SETTLING * size else 3.5
    return rounded_at == 0 or done - rounded_at >= patience * math.sqrt(price * done)
