"""Lawler's partition (1972), for requirements that only the whole solver can meet.

Take the best labelling of a set. The others differ from it first at one of its variables, which splits them into one
set for each variable. A solve finds each of those sets' best, and the least of all so far is the next in the list.
"""

import heapq
import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from polymrf.model import Model
from polymrf.solvers.core.run import Run
from polymrf.solvers.ranking.findings import Findings, evaluated
from polymrf.solvers.ranking.lists import Wanted, blur
from polymrf.solvers.ranking.solving import needed_labels, solved

_WORTH_NARROWING = 8  # variables with a choice


class _Set(NamedTuple):
    excess: float
    number: int  # which breaks ties
    labels: np.ndarray
    allowed: np.ndarray


def partitioned(clock: Run, model: Model, optimum: np.ndarray, allowed: np.ndarray, wanted: Wanted) -> Findings:
    """List the labellings that take only the allowed labels."""
    graph, rows, numbers, ceiling = model.graph, list[np.ndarray](), itertools.count(1), wanted.ceiling
    heap = [_Set(graph.evaluate(optimum)[1], 0, optimum, allowed & (graph.unary < np.inf))]
    while heap:
        best = heapq.heappop(heap)
        rows.append(best.labels)
        if (missing := wanted.size - len(rows)) == 0:
            return evaluated(graph, rows, best.excess, True)
        wanted.require_room(len(rows) + len(heap))
        for others in _others(model, best.labels, _narrowed(clock, model, best, ceiling)):
            if len(heap) >= missing:
                heap = heapq.nsmallest(missing, heap)
                ceiling = heap[-1].excess
            among = replace(graph, unary=np.where(others, graph.unary, np.inf))
            own_ceiling = ceiling - (among.extremes.least - graph.extremes.least).sum() + blur(graph, ceiling)
            found = solved(clock, model, among, ceiling=own_ceiling)
            if clock.exhausted() or not (found.proved or found.bound.value > own_ceiling):
                return evaluated(graph, rows, best.excess)
            if found.labels is not None and (excess := graph.evaluate(found.labels)[1]) <= ceiling:
                heapq.heappush(heap, _Set(excess, next(numbers), found.labels, others))
    return evaluated(graph, rows, ceiling, True)


def _free(model: Model, allowed: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.add.reduceat(allowed, model.graph.label_start[:-1])[: model.n_variables] > 1)


def _narrowed(clock: Run, model: Model, best: _Set, ceiling: float) -> np.ndarray:
    """Return the set's labels that matter. Near the ceiling those are few, and finding them takes few solves."""
    graph, needed = model.graph, np.zeros_like(best.allowed)
    if ceiling == np.inf or best.number == 0 or len(_free(model, best.allowed)) <= _WORTH_NARROWING:
        return best.allowed
    needed[graph.label_start[:-1] + best.labels] = True
    among = replace(graph, unary=np.where(best.allowed, graph.unary, np.inf))
    is_proved = needed_labels(clock, model, among, best.labels, needed, max(ceiling - best.excess, 0.0))
    return best.allowed & needed if is_proved else best.allowed


def _others(model: Model, labels: np.ndarray, allowed: np.ndarray) -> Iterator[np.ndarray]:
    start, left = model.graph.label_start, allowed.copy()
    for variable in _free(model, allowed):
        others, taken = left.copy(), start[variable] + labels[variable]
        others[taken], left[start[variable] : start[variable + 1]], left[taken] = False, False, True
        yield others
