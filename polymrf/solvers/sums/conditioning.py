"""Exact sums by elimination, within a limit on memory.

Where the tables do not all fit, those of a stretch of steps are dropped after use, and made again on the way back
(checkpointing). Where even that does not fit, the sum is split by the labels of a variable (cutset conditioning, Pearl
1988), and forbidden entries rule out more labels in each case.
"""

import math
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
_WORTH_THREADS = 10**8  # cells
_CHEAP_SPLIT = 1.3  # the most by which splitting for the threads' sake may multiply the work


class Case(NamedTuple):
    """Some labellings, and a plan that sums them. The steps' tables have `places`, and are made in `stretches`."""

    part: Narrowed
    plan: Plan
    places: np.ndarray
    stretches: list[range]
    is_whole: bool = False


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
    for case, total in _summed(cases, bracket, threads):
        if total is None:
            return
        if total.value > -math.inf:
            top = max(value, total.value)
            old, new = math.exp(value - top), math.exp(total.value - top)
            marginals *= old / (old + new)
            marginals[case.part.source] += total.beliefs * (new / (old + new))
            value = top + math.log(old + new)
            low, high = np.logaddexp([low, high], [total.value - total.error, total.value + total.error]).tolist()
            low, high = low - sum_error(8, abs(low) + 1), high + sum_error(8, abs(high) + 1)
        if not case.is_whole:
            bracket.offer_lower(low, "summed labellings")
            bracket.record()
    if bracket.stopped_by is None:
        bracket.offer_exact(low, value, high, TableMarginals(graph, marginals), "elimination")


def _summed(cases: Iterator[Case], bracket: Bracket, threads: int) -> Iterator[tuple[Case, Total | None]]:
    if threads == 1:
        yield from ((case, sum_case(case, bracket)) for case in cases)
        return
    running: deque[tuple[Case, Future[Total | None]]] = deque()
    with ThreadPoolExecutor(threads, initializer=bracket.watch.make_current) as executor:
        for case in cases:
            running.append((case, executor.submit(sum_case, case, bracket)))
            while len(running) > 2 * threads or (running and running[0][1].done()):
                yield running[0][0], running.popleft()[1].result()
        yield from ((case, future.result()) for case, future in running)


def sum_case(case: Case, budget: Budget, with_beliefs: bool = True) -> Total | None:
    """Return None if the budget runs out."""
    tables, n_entries = case.part.tables, len(case.part.source)
    buckets = case.plan.buckets(tables)
    buckets.place[buckets.n_terms : -1] = n_entries + case.places
    costs, taken = np.empty((buckets.place[:-1] + buckets.size).max(initial=0)), np.zeros(len(case.places))
    costs[:n_entries] = tables.cost
    if budget.exhausted() or not forward(buckets, costs, taken, budget):
        return None
    value, error = total_of(buckets, costs, taken)
    if value == -math.inf or not with_beliefs:
        return Total(value, error, costs[:0])
    beliefs = np.empty(len(costs))
    beliefs[:n_entries] = 1.0  # which stays for the terms whose variables are all fixed
    for steps in reversed(case.stretches):
        is_made = steps is case.stretches[-1] or forward(buckets, costs, taken, budget, steps)
        if not (is_made and backward(buckets, costs, beliefs, taken, budget, steps)) or budget.exhausted():
            return None
    return Total(value, error, beliefs[:n_entries].copy())


def fitted(part: Narrowed, plan: Plan, memory: float) -> Case | None:
    """Give the steps' tables places within this many bytes, or return None."""
    sizes, room, n = plan.sizes(part.tables.n_labels), max(memory / BYTES_AN_ENTRY, 1), len(plan.variable)
    if sizes.max(initial=0) > min(room, 2**28):
        return None
    ends, sizes = sizes.cumsum(), sizes.astype(np.int64)
    if sizes.sum() <= max(room, 2 * n):
        return Case(part, plan, sizes.cumsum() - sizes, [range(n)])
    stretch = np.append(ends // (room / 3), -1)
    is_kept = stretch[:-1] != stretch[plan.step_of[len(plan.step_of) - n :]]
    kept, passing = np.where(is_kept, sizes, 0), np.where(is_kept, 0, sizes)
    first = np.flatnonzero(np.diff(stretch, prepend=-2))
    within = passing.cumsum() - passing
    places = np.where(is_kept, kept.cumsum() - kept, kept.sum() + within - within[first[:-1]].repeat(np.diff(first)))
    if (places + sizes).max() > max(room, 2 * n):
        return None
    return Case(part, plan, places, [range(*limits) for limits in pairwise(first.tolist())])


def _cases(
    bracket: Bracket, tables: CostTables, allowed: np.ndarray, sequence: np.ndarray, memory: float, threads: int
) -> Iterator[Case]:
    graph, waiting = bracket.graph, [(allowed, 1)]
    while waiting and not bracket.exhausted():
        allowed, n_cases = waiting.pop()
        part = narrowed(tables, allowed)
        plan = plan_for(part.tables, sequence)
        is_shared = threads > 1 and (n_cases > 1 or plan.work > _WORTH_THREADS)
        if plan.sizes(part.tables.n_labels).sum() * BYTES_AN_ENTRY * threads > memory:
            plan = plan_for(part.tables, depth_first(plan))  # so that few tables outlive their stretch
        case = fitted(part, plan, memory / threads if n_cases > 1 else memory)
        if case is None or (is_shared and n_cases < threads):
            variable, growth = best_split(plan, part.tables.n_labels)
            if case is None or growth <= _CHEAP_SPLIT:
                subcases = _split(graph, allowed, variable)
                waiting += [(kept, n_cases * len(subcases)) for kept in subcases]
                continue
        yield case._replace(is_whole=n_cases == 1)


def best_split(plan: Plan, n_labels: np.ndarray) -> tuple[int, float]:
    """Return the variable that is in the most cells, and the factor by which trying its labels multiplies the work."""
    share = plan.cells / plan.work
    inside = np.bincount(plan.bags, share.repeat(np.diff(plan.bag_start)), len(n_labels))
    inside = inside + np.bincount(plan.variable, share, len(n_labels))
    variable = int(np.where(n_labels > 1, inside, -1).argmax())
    return variable, inside[variable] + (1 - inside[variable]) * n_labels[variable]


def _split(graph: FactorGraph, allowed: np.ndarray, variable: int) -> list[np.ndarray]:
    labels = np.flatnonzero(allowed[graph.label_start[variable] : graph.label_start[variable + 1]])
    subcases = (with_labels(graph, allowed, np.array([variable]), label) for label in labels[:, None])
    return [kept for kept in subcases if kept is not None]
