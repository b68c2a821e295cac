"""Wavefront (level) scheduling: an order that gives the same messages as the variables' own, but in parallel.

A variable's level is the length of the longest chain of neighbours with rising numbers that ends in it.
Variables of one level do not depend on each other, so the processor overlaps their work. Strips of
consecutive variables, each sorted by level, form a pipeline: a strip may run a level as
soon as the strips before it have finished the lower ones.
"""

from typing import NamedTuple

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.buckets import bucket_order
from polymrf.kernels.hints import peek
from polymrf.model import FactorGraph

_FEWEST_STRIPS = 8
_ROWS_IN_A_STRIP = 64
_FEWEST_TO_GROUP, _DEGREES = 1000, 16


class Schedule(NamedTuple):
    variable: np.ndarray  # at each position
    position: np.ndarray  # of each variable
    level: np.ndarray  # at each position
    strip_size: int


def schedule_of(graph: FactorGraph) -> Schedule:
    n, steps = graph.n_variables, graph.pairs.ends
    if graph.n_factors:
        scope = graph.factors.scope
        chained = np.delete(np.stack([scope[:-1], scope[1:]], axis=1), graph.factors.start[1:-1] - 1, axis=0)
        steps = np.concatenate([steps, chained])
        steps = steps[bucket_order(steps[:, 0], n)[0]]
    level = np.zeros(n, np.int64)
    row = _raise_levels(steps, level)  # in an image, the longest step is a row
    strip_size = max(min(_ROWS_IN_A_STRIP * row, -(-n // _FEWEST_STRIPS)), 256)
    schedule = Schedule(np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n, np.int64), strip_size)
    if row > n // 2 > _FEWEST_TO_GROUP:
        by_degree = _by_degree(steps, n)
        by_level = by_degree[bucket_order(level[by_degree], level.max() + 1)[0]]
    else:
        by_level = bucket_order(level, level.max(initial=0) + 1)[0]
    _fill_strips(by_level, level, np.arange(0, n, strip_size), schedule)
    return schedule


def _by_degree(steps: np.ndarray, n: int) -> np.ndarray:
    """Where the order has no locality to lose, group like degrees, so that the processor predicts the loops."""
    ahead, behind = (np.bincount(steps[:, end], minlength=n).clip(max=_DEGREES - 1) for end in (0, 1))
    return bucket_order(behind * _DEGREES + ahead, _DEGREES**2)[0]


@kernel(allocates=False)
def _raise_levels(steps: np.ndarray, level: np.ndarray) -> int:
    """Also return the longest step."""
    longest = 1
    for step in range(len(steps)):
        first, second = steps[step, 0], steps[step, 1]
        level[np.uint64(second)] = max(peek(level, second), peek(level, first) + 1)
        longest = max(longest, second - first)
    return longest


@kernel(allocates=False)
def _fill_strips(by_level: np.ndarray, level: np.ndarray, ends: np.ndarray, schedule: Schedule) -> None:
    for variable in by_level:
        strip = np.uint64(variable) // np.uint64(schedule.strip_size)
        place = np.uint64(ends[strip])
        schedule.variable[place], schedule.level[place] = variable, peek(level, variable)
        schedule.position[np.uint64(variable)], ends[strip] = place, ends[strip] + 1
