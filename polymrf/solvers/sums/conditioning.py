"""Exact sums by elimination, within a limit on memory.

Where the tables do not all fit, those of a stretch of steps are dropped after use, and made again on the way back
(checkpointing). Where even that does not fit, the sum is split by the labels of a variable (cutset conditioning, Pearl
1988), and forbidden entries rule out more labels in each case.
"""

import math
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from polymrf.budget import Budget
from polymrf.kernels.sums import accurate_sum
from polymrf.model import FactorGraph
from polymrf.model.cost_tables import CostTables
from polymrf.rounding import sum_error
from polymrf.solvers.exact.buckets import Buckets, backward, forward
from polymrf.solvers.sums.bracket import Bracket, TableMarginals
from polymrf.solvers.sums.narrowing import Narrowed, narrowed, with_labels
from polymrf.solvers.sums.plans import Plan, depth_first, plan_for

BYTES_AN_ENTRY = 16  # a cost and a belief
_SNUG = 2**26  # bytes. Fresh memory can cost more than making a table twice
_WORTH_SPLITTING = 10**7  # cells
# The most by which a split that memory does not force may multiply the work: as a rule, and to occupy a thread.
_FREE_SPLIT, _THREADS_SPLIT = 1.02, 1.4
_TRIAL = 0.1  # of the time left, after which the pace must be enough to finish


class Case(NamedTuple):
    """Some labellings, and a plan that sums them. The steps' tables have `places`, and are made in `stretches`."""

    part: Narrowed
    plan: Plan
    places: np.ndarray
    stretches: list[range]
    n_entries: int
    share: float = 1.0  # of the whole sum's work, roughly


class Total(NamedTuple):
    """The logarithm of a sum, the most that it can be out by, and beliefs about the terms' entries."""

    value: float
    error: float
    beliefs: np.ndarray


def total_of(buckets: Buckets, costs: np.ndarray, taken: np.ndarray) -> tuple[float, float]:
    """Turn the result of a forward pass, whose temperatures add up to 1 for each variable, into a sum and its error."""
    n_labels, mean = buckets.n_labels, accurate_sum(np.append(taken, costs[buckets.place[buckets.left]]))
    if mean == math.inf:
        return -math.inf, 0.0
    # A cost goes through one addition for each table, and a step's weights are out by a few roundings a label.
    log_count, roundings = accurate_sum(np.log(n_labels)), len(buckets.size) + 2 * len(taken) + 4
    return log_count - mean, sum_error(roundings, mean) + sum_error(16, log_count + float(n_labels.sum()))


def sum_exactly(
    bracket: Bracket, tables: CostTables, allowed: np.ndarray, sequence: np.ndarray, memory: float, threads: int
) -> None:
    """Sum over the `allowed` labels, which no labelling of finite energy may lack. Finished cases bound it below."""
    graph, value, low, high = bracket.graph, -math.inf, -math.inf, -math.inf
    marginals, cases = np.zeros(len(tables.cost)), _cases(bracket, tables, allowed, sequence, memory, threads)
    budget, trial, done = Budget(None, bracket), _TRIAL * bracket.remaining, 0.0
    for case, total in _summed(cases, budget, threads):
        done += case.share
        if total is None or (budget.elapsed > trial and budget.elapsed * (1 - done) > 1.5 * done * budget.remaining):
            budget.stop("stalled")
            return
        if total.value > -math.inf:
            top = max(value, total.value)
            old, new = math.exp(value - top), math.exp(total.value - top)
            marginals *= old / (old + new)
            marginals[case.part.source] += total.beliefs * (new / (old + new))
            value = top + math.log(old + new)
            low, high = np.logaddexp([low, high], [total.value - total.error, total.value + total.error]).tolist()
            low, high = low - sum_error(8, abs(low) + 1), high + sum_error(8, abs(high) + 1)
        if case.share < 1:
            bracket.offer_lower(low, "summed labellings")
            bracket.record()
    if bracket.stopped_by is None:
        bracket.offer_exact(low, value, high, TableMarginals(graph, marginals), "elimination")


def _summed(cases: Iterator[Case], budget: Budget, threads: int) -> Iterator[tuple[Case, Total | None]]:
    """Sum the cases in order. Each thread keeps its memory from one to the next."""
    own, running = threading.local(), deque[tuple[Case, Future[Total | None]]]()

    def summed(case: Case) -> Total | None:
        if len(getattr(own, "memory", ())) <= 2 * case.n_entries:
            own.memory = ()  # which frees the old first
            own.memory = np.empty(2 * case.n_entries + 1)
        return sum_case(case, budget, own.memory[: case.n_entries], own.memory[case.n_entries :])

    with ThreadPoolExecutor(threads, initializer=budget.watch.make_current) as executor:
        for case in cases:
            if threads == 1 or case.share == 1:
                yield case, summed(case)
                continue
            running.append((case, executor.submit(summed, case)))
            while len(running) > 2 * threads:
                yield running[0][0], running.popleft()[1].result()
        yield from ((case, future.result()) for case, future in running)


def sum_case(case: Case, budget: Budget, costs: np.ndarray, beliefs: np.ndarray | None = None) -> Total | None:
    """Work in the arrays given, each of `case.n_entries`. Return None if the budget runs out."""
    tables, n_own, taken = case.part.tables, len(case.part.source), np.zeros(len(case.places))
    buckets = case.plan.buckets(tables)
    buckets.place[buckets.n_terms : -1], costs[:n_own] = n_own + case.places, tables.cost
    if budget.exhausted() or not forward(buckets, costs, taken, budget):
        return None
    value, error = total_of(buckets, costs, taken)
    if value == -math.inf or beliefs is None:
        return Total(value, error, np.zeros(0))
    beliefs[:n_own] = 1.0  # which stays for the terms whose variables are all fixed
    for steps in reversed(case.stretches):
        is_made = steps is case.stretches[-1] or forward(buckets, costs, taken, budget, steps)
        if not (is_made and backward(buckets, costs, beliefs, taken, budget, steps)) or budget.exhausted():
            return None
    return Total(value, error, beliefs[:n_own].copy())


def fitted(part: Narrowed, plan: Plan, memory: float) -> Case | None:
    """Give the steps' tables places within this many bytes, or return None."""
    sizes, room, n = plan.sizes(part.tables.n_labels), max(memory / BYTES_AN_ENTRY, 1), len(plan.variable)
    if sizes.max(initial=0) > min(room, 2**28):
        return None
    ends, sizes = sizes.cumsum(), sizes.astype(np.int64)
    if sizes.sum() <= max(room, 2 * n):
        return Case(part, plan, sizes.cumsum() - sizes, [range(n)], len(part.source) + int(sizes.sum()))
    stretch = np.append(ends // (room / 3), -1)
    is_kept = stretch[:-1] != stretch[plan.step_of[len(plan.step_of) - n :]]
    kept, passing = np.where(is_kept, sizes, 0), np.where(is_kept, 0, sizes)
    first = np.flatnonzero(np.diff(stretch, prepend=-2))
    within = passing.cumsum() - passing
    places = np.where(is_kept, kept.cumsum() - kept, kept.sum() + within - within[first[:-1]].repeat(np.diff(first)))
    if (end := int((places + sizes).max())) > max(room, 2 * n):
        return None
    return Case(part, plan, places, [range(*limits) for limits in pairwise(first.tolist())], len(part.source) + end)


def _cases(
    bracket: Bracket, tables: CostTables, allowed: np.ndarray, sequence: np.ndarray, memory: float, threads: int
) -> Iterator[Case]:
    def planned(allowed: np.ndarray) -> tuple[Narrowed, Plan]:
        part = narrowed(tables, allowed)
        return part, plan_for(part.tables, sequence)

    waiting = [(allowed, 1.0)]
    while waiting and not bracket.exhausted():
        allowed, share = waiting.pop()
        part, plan = planned(allowed)
        case = _fitted_snugly(part, plan, memory if share == 1 else memory / threads)
        if case is None or plan.work > max(_WORTH_SPLITTING, 100 * len(tables.cost)):
            subcases = _split(bracket.graph, allowed, _busiest(plan, part.tables.n_labels))
            works = [planned(kept)[1].work for kept in subcases]
            if case is None or sum(works) <= plan.work * (_THREADS_SPLIT if share * threads > 1.01 else _FREE_SPLIT):
                waiting += [(kept, share * work / sum(works)) for kept, work in zip(subcases, works, strict=True)]
                continue
        yield case._replace(share=share)


def _fitted_snugly(part: Narrowed, plan: Plan, memory: float) -> Case | None:
    if (case := fitted(part, plan, min(_SNUG, memory))) is not None and len(case.stretches) == 1:
        return case
    plan = plan_for(part.tables, depth_first(plan))  # so that few tables outlive their stretch
    return next(filter(None, (fitted(part, plan, room) for room in (min(_SNUG, memory), memory / 4, memory))), None)


def _busiest(plan: Plan, n_labels: np.ndarray) -> int:
    """Return the variable that is in the most cells."""
    cells = np.bincount(plan.bags, plan.cells.repeat(np.diff(plan.bag_start)), len(n_labels))
    return int(np.where(n_labels > 1, cells + np.bincount(plan.variable, plan.cells), -1).argmax())


def _split(graph: FactorGraph, allowed: np.ndarray, variable: int) -> list[np.ndarray]:
    labels = np.flatnonzero(allowed[graph.label_start[variable] : graph.label_start[variable + 1]])
    subcases = (with_labels(graph, allowed, np.array([variable]), label) for label in labels[:, None])
    return [kept for kept in subcases if kept is not None]
