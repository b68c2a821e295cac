"""Branch and bound with cheap bounds, for small dense models on which linear programs are weak or slow."""

import math
from concurrent.futures import Executor

import numpy as np

from polymrf.evidence.steps import Steps, step
from polymrf.model.cost_tables import CostTables
from polymrf.solvers.core.run import Run
from polymrf.solvers.core.traits import enumeration_work, small_cover
from polymrf.solvers.core.units import (
    cutoff_of,
    integer_tables,
    offer_integer_bound,
    on_ever_finer_units,
    rounding_step,
    summable_tables,
    too_coarse,
)
from polymrf.solvers.exact.best_first import SLICE_WORK, Frontier, slice_of_time
from polymrf.solvers.exact.enumeration import Enumeration
from polymrf.solvers.exact.russian_dolls import Dolls
from polymrf.solvers.exact.side_rows import Priced

_MOST_ENUMERATION, _PARTS = 2e10, 8
_SLICES_A_RECORD = 8
_DOLL_SLICE = 500_000
_DOLL_PATIENCE = 3  # dolls are opened while the work they seem to need is below this many times the work so far


def branch_and_bound(run: Run, start: Priced | None = None) -> None:
    """Search until the proof is done or time is up.

    A model with a small vertex cover is enumerated. Others get hybrid best-first search under EDAC, from the costs
    that cluster pursuit has left if it has run, and Russian-doll search for as long as that keeps pace. Of these
    only the best-first search heeds constraints, and it can `start` from costs that include their prices.
    """
    graph, is_free = run.graph, not run.best.constraints
    tightened = run.best.tightened if is_free else None
    cover = small_cover(graph) if is_free and enumeration_work(graph) <= _MOST_ENUMERATION else None
    with run.executor() as executor:
        if cover is not None:
            on_ever_finer_units(run, lambda: _enumerate(run, executor, cover))
        elif start is not None:
            _branch(run, executor, Frontier(run, start.refunded, prices=start.prices))
        elif tightened is not None:
            _branch(run, executor, Frontier(run, *tightened))
        # This rounds most finely, so it may yet close a gap that rounding left.
        on_ever_finer_units(run, lambda: _branch(run, executor, Frontier(run, integer_tables(run))))
    run.record()


def _enumerate(run: Run, executor: Executor, cover: np.ndarray) -> None:
    tables = summable_tables(run)
    enumeration, cutoff = Enumeration(tables, cover), cutoff_of(run, tables)
    step = enumeration.count // _PARTS + 1
    parts = [range(first, min(first + step, enumeration.count)) for first in range(0, enumeration.count, step)]
    while parts:
        if run.should_stop():
            return
        with run.all_threads() as threads:
            batch, parts = parts[:threads], parts[threads:]
            scanned = list(executor.map(enumeration.scan, batch, [cutoff] * len(batch)))
        for rest, cost, labels in scanned:
            parts += [rest] if rest else []
            if labels is not None:
                run.offer_labels(labels)
                cutoff = min(cutoff, cost)
    order = np.append(cover, np.setdiff1d(np.arange(run.graph.n_variables), cover))
    steps = _exhaustive_steps(run, tables, order, cutoff * (order == order[0]))
    offer_integer_bound(run, tables, cutoff, "enumeration", True, steps)


def _exhaustive_steps(run: Run, tables: CostTables, order: np.ndarray, bounds: np.ndarray) -> Steps:
    """These searches log nothing: the checker repeats them, given the bound on each tail of the order."""
    return rounding_step(run, tables), step("dolls", order, bounds)


def _branch(run: Run, executor: Executor, frontier: Frontier) -> None:
    """Search on one rounding of the costs, until it is done or has become too coarse."""
    dolls, slices = None, 0
    while not run.should_stop() and not too_coarse(run, frontier.costs):
        slices += 1
        # Most searches are over before this, and need not pay for a second copy of the costs.
        if slices == 2 and not run.best.constraints:
            tables = summable_tables(run)
            has_margin = 0 < run.excess < math.inf and not run.graph.integral
            dolls = Dolls(
                tables, max(1 - cutoff_of(run, tables) * tables.unit / run.excess, 0.0) if has_margin else 0.0
            )
        keeps_pace = dolls is not None and dolls.left and dolls.work_ahead <= _DOLL_PATIENCE * slices * SLICE_WORK
        opening = dolls if keeps_pace else None
        with run.all_threads() as threads:
            _run_slice(frontier, opening, 1 if slices == 1 else threads, executor)
        gap = frontier.report()
        if opening is not None:
            offer_dolls(run, opening)
        if gap <= 0:
            return
        if slices % _SLICES_A_RECORD == 0:
            run.record()


def offer_dolls(run: Run, dolls: Dolls) -> None:
    if not dolls.left:
        run.offer_labels(dolls.labels)
    steps = _exhaustive_steps(run, dolls.costs, np.arange(run.graph.n_variables), dolls.bounds)
    offer_integer_bound(run, dolls.costs, dolls.bound, "russian dolls", not dolls.left, steps)


def _run_slice(frontier: Frontier, dolls: Dolls | None, threads: int, executor: Executor) -> None:
    timer = slice_of_time()
    divers = range(1, threads) if dolls is None else range(threads - 1)  # this thread dives as 0, or opens dolls
    helpers = [executor.submit(frontier.work, diver, timer) for diver in divers]
    if dolls is None:
        frontier.work(0, timer)
    else:
        while dolls.left and not timer.exhausted():
            dolls.advance(_DOLL_SLICE)
        if not helpers:
            frontier.work(0, slice_of_time(1 / 4))
    for helper in helpers:
        helper.result()
