"""Sequential tree-reweighted message passing, in fixed-point arithmetic."""

import math
from concurrent.futures import Executor, ThreadPoolExecutor

import numpy as np

from polymrf.model import FactorGraph
from polymrf.solvers.consistency import supported_labels
from polymrf.solvers.duals import LocalDuals
from polymrf.solvers.local_search import improved
from polymrf.solvers.tracker import Tracker
from polymrf.solvers.trws.fixed_point import fine_grid, grid_for
from polymrf.solvers.trws.layout import is_general
from polymrf.solvers.trws.passing import MessagePassing

_LONGEST_WINDOW = 16
_BATCH_SECONDS = 0.05
# Progress a window, relative to the bound, below which a labelling may well close the gap.
_SETTLING = 1e-6


def trws(graph: FactorGraph, tracker: Tracker, impatience: float = 0.0) -> None:
    """Raise the local bound until the gap closes or progress stalls, in O(labels) an edge for structured costs.

    Decisions are taken only between windows of iterations whose lengths are fixed, so that neither limits,
    callbacks nor threads change any iteration's bound. With `impatience`, a window that closes less than that
    share of the gap also counts as a stall.
    """
    passing = start_passing(graph, tracker)
    if passing is not None:
        with ThreadPoolExecutor(tracker.threads) as executor:
            _ascend(passing, tracker, executor, impatience)


def start_passing(graph: FactorGraph, tracker: Tracker, fine: bool = False) -> MessagePassing | None:
    """Set up messages from the tracker's multipliers, or return None if the answer needs none."""
    allowed = supported_labels(graph)
    if allowed is None:
        tracker.offer_bound(math.inf, "arc consistency")
    elif graph.n_pairs + graph.n_factors == 0:
        tracker.offer_labels(improved(graph, np.zeros(graph.n_variables, np.int64)))
    else:
        passing, start = MessagePassing(graph, allowed), tracker.certificate or tracker.warm_certificate
        fine = fine or is_general(graph) or graph.extremes.forbids[graph.n_variables :].any()
        grid = fine_grid(graph, tracker.excess) if fine else grid_for(graph, np.int32, math.inf)
        passing.restart(grid, start if isinstance(start, LocalDuals) and start.fits(graph) else None)
        return passing
    tracker.record()
    return None


def _ascend(passing: MessagePassing, tracker: Tracker, executor: Executor, impatience: float) -> None:
    graph, threads = passing.graph, passing.useful_threads(tracker.threads)
    n_terms, done, rounded_at, bound, pace = len(graph.extremes.least), 0, 0, 0.0, math.inf
    while True:
        before, window_end = bound, done + min(max(done, 1), _LONGEST_WINDOW)
        while done < window_end and not (done and tracker.should_stop()):
            batch = 1 if tracker.callback else max(int(_BATCH_SECONDS / pace), 1)
            batch = int(min(batch, window_end - done, tracker.max_iterations - tracker.iterations))
            started, bounds = tracker.elapsed, passing.iterate(batch, threads, executor)
            pace = (tracker.elapsed - started) / batch
            for number, bound in enumerate(bounds, 1):
                tracker.offer_bound(bound, "trws", passing.duals)
                if done == 0:
                    tracker.offer_labels(passing.labels())
                    rounded_at = 1
                tracker.record(started + number * pace)
                done += 1

        progress, stopping = bound - before, tracker.should_stop()
        # Rounding the costs down loses at most a unit a term.
        blur, gap = n_terms * passing.grid.unit, tracker.excess - tracker.excess_bound
        stalled = done > _LONGEST_WINDOW and progress <= max(tracker.tolerance * bound, impatience * min(gap, bound))
        if done > rounded_at and (stopping or stalled or done >= 4 * rounded_at or progress <= _SETTLING * bound):
            tracker.offer_labels(passing.labels())
            rounded_at, gap = done, tracker.excess - tracker.excess_bound
        if tracker.should_stop():
            return
        blurred = gap <= blur or (progress <= blur / 16 and blur > max(tracker.tolerance, impatience / 100) * bound)
        if blurred and done > 1 and (finer := fine_grid(graph, tracker.excess)).unit < passing.grid.unit / 16:
            passing.restart(finer, passing.duals)
        elif stalled and (tracker.tolerance or impatience or not tracker.limited):
            return
