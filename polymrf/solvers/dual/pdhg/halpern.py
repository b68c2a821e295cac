"""Restarted, reflected Halpern PDHG (Lu and Yang 2024) on a `Restriction`, with diagonal steps.

The primal half-step moves the entries. The dual one moves the rows' multipliers, and projects them so that a
variable's labels all cost the same. That projection's own multipliers are the marginals, which so need no columns.
Steps are those of Pock and Chambolle (2011), on a matrix whose columns are scaled by how freely they should move.

Iterates are float32 corrections to the round's float64 start, so rounds are iterative refinement.
"""

import math
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.atomics import take_ticket, wait_for
from polymrf.kernels.hints import add_in_any_order, peek
from polymrf.kernels.lanes import aligned_zeros, gather, load, maximum, minimum, splat, store
from polymrf.kernels.threads import run_together
from polymrf.solvers.dual.pdhg.lines import LANES, WIDTH, Layout, add_lines, layout_of
from polymrf.solvers.dual.pdhg.restriction import Restriction

# Restart when the residual has fallen this far; or that far and turned back up; or after this share of all steps.
_SUFFICIENT, _NECESSARY, _ARTIFICIAL = 0.2, 0.8, 0.25
_STEP_SHARE = 0.998  # of the longest step that converges
_IDLE_STEP = 0.3  # of an entry without mass, against one with
# A restart moves the primal weight this share of the way to the balance, geometrically, and by at most that factor.
_REWEIGHTING, _MOST_REWEIGHTING = 0.7, 10
_LIGHTEST, _HEAVIEST = 2.0**-20, 2.0**60  # primal weights that keep every step finite in float32


class _Iterates(NamedTuple):
    """By position of the entries and then the rows, with a zero at the end for padding to read."""

    offset: np.ndarray  # an entry's reduced cost, or a row's disagreement, at the start
    step: np.ndarray
    low: np.ndarray  # of entries only: minus the mass at the start
    anchor: np.ndarray
    state: np.ndarray
    reflected: np.ndarray
    image: np.ndarray


class _Consensus(NamedTuple):
    """For the projection. By position of the labels, and the last two of the variables."""

    inertia: np.ndarray  # one over the sum of its rows' steps
    marginal: np.ndarray
    box: np.ndarray  # how far its rows' multipliers may move
    pull: np.ndarray  # the sum of its rows' multipliers, times its inertia
    share: np.ndarray  # one over the sum of its labels' inertias
    level: np.ndarray  # what each of its labels' multipliers must add up to


@dataclass
class Pace:
    """What carries over from one LP to the next."""

    weight: float = 1.0  # the balance between primal and dual steps
    steps: int = 0


class Halpern:
    """The iterates of one LP."""

    def __init__(self, lp: Restriction, marginals: np.ndarray, box: np.ndarray, mobility: np.ndarray) -> None:
        """Start from the entries' masses and the graph's flat `marginals`.

        A variable's multipliers stay within its `box`, and a term's primal steps are in proportion to its `mobility`.
        """
        self._lp, (self._layout, self._places) = lp, layout_of(lp)
        places, mass, n_rows = self._places, lp.entries.mass, len(lp.label_of)
        scale = np.where(mass > 0, 1.0, _IDLE_STEP) * mobility[lp.entries.term]
        scale /= np.average(scale, weights=mass)
        self._row_step = 1 / np.bincount(lp.rows, scale[lp.columns], n_rows)
        self._inertia = 1 / np.bincount(lp.label_of, self._row_step)
        self._split, size = places.entries.size, places.entries.size + places.rows.size
        self._iterates = iterates = _Iterates(*(aligned_zeros(size + 1, np.float32) for _ in _Iterates._fields))
        entries, rows = places.entries.position, self._split + places.rows.position
        iterates.offset[entries], iterates.low[entries] = lp.costs, -mass
        iterates.offset[rows] = self._row_sums(mass) - marginals[lp.labels][lp.label_of]
        iterates.step[entries], iterates.step[rows] = _STEP_SHARE * scale / lp.arity, self._row_step
        sizes = 4 * [places.labels.size + 1] + 2 * [places.variables.size + 1]
        self._consensus = _Consensus(*(aligned_zeros(size, np.float32) for size in sizes))
        self._consensus.inertia[places.labels.position] = self._inertia
        self._consensus.box[places.labels.position] = box[lp.variables][lp.variable_of]
        self._consensus.share[places.variables.position] = 1 / np.bincount(lp.variable_of, self._inertia)
        self._age, self._first_residual, self._last_residual = 0, math.inf, math.inf

    def solution(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the labels' marginals, the entries' masses, and how far the rows' multipliers have moved."""
        lp, image, entries = self._lp, self._iterates.image, self._places.entries.position
        change = image[entries]
        mass = np.maximum(lp.entries.mass + change, 0.0) * (change > self._iterates.low[entries])
        marginals = np.bincount(lp.label_of, self._row_sums(mass) * self._row_step) * self._inertia
        return marginals, mass, image[self._split + self._places.rows.position].astype(float)

    def advance(self, steps: int, pace: Pace, threads: int, executor: Executor) -> bool:
        """Take some steps, and return whether the method then restarted."""
        if self._age == 0:
            self._first_residual = self._last_residual = self._steps(1, pace, 1, executor)
        residual = self._steps(steps, pace, threads, executor)
        turned, self._last_residual = residual > self._last_residual, residual
        if (
            residual > (_NECESSARY if turned else _SUFFICIENT) * self._first_residual
            and self._age < _ARTIFICIAL * pace.steps
        ):
            return False
        iterates = self._iterates
        primal, dual = self._distances(iterates.anchor)
        if primal > 0 and dual > 0:
            factor = (math.sqrt(dual / primal) / pace.weight) ** _REWEIGHTING
            factor = min(max(factor, 1 / _MOST_REWEIGHTING), _MOST_REWEIGHTING)
            pace.weight = min(max(pace.weight * factor, _LIGHTEST), _HEAVIEST)
        iterates.anchor[:] = iterates.state[:] = iterates.image
        self._age = 0
        return True

    def _row_sums(self, mass: np.ndarray) -> np.ndarray:
        return np.bincount(self._lp.rows, mass[self._lp.columns], len(self._lp.label_of))

    def _distances(self, other: np.ndarray) -> tuple[float, float]:
        """Return the entries' and the rows' squared distances from the latest image, in the steps' metric."""
        vectors, split = (self._iterates.image, other, self._iterates.step), self._split
        return _squared_distance(*vectors, 0, split), _squared_distance(*vectors, split, len(other))

    def _steps(self, steps: int, pace: Pace, threads: int, executor: Executor) -> float:
        n_parts = self._layout.part_start.shape[1] - 1
        board, threads = np.zeros((2 * steps, n_parts + 1), np.int64), min(threads, n_parts)
        arguments = self._layout, self._iterates, self._consensus, (pace.weight, self._age), board
        run_together(lambda number: _iterate(*arguments, number * n_parts // threads), threads, executor)
        self._age, pace.steps = self._age + steps, pace.steps + steps
        primal, dual = self._distances(self._iterates.reflected)
        return math.sqrt(primal * pace.weight + dual / pace.weight)


@kernel(allocates=False)
def _squared_distance(one: np.ndarray, other: np.ndarray, step: np.ndarray, first: int, end: int) -> float:
    total = 0.0
    for item in range(first, end):
        apart, scale = np.float64(peek(one, item) - peek(other, item)), peek(step, item)
        total = add_in_any_order(total, apart * apart / (scale if scale > 0 else np.inf))
    return total


@kernel(allocates=False)
def _iterate(
    layout: Layout,
    iterates: _Iterates,
    consensus: _Consensus,
    pace: tuple[float, int],
    board: np.ndarray,
    own_part: int,
) -> None:
    """Run a half-step for each row of the board, claiming its parts from this thread's own onwards."""
    (weight, age), n_parts = pace, board.shape[1] - 1
    for half in range(len(board)):
        claims, is_last, pull = board[half], half + 2 >= len(board), 1 / (age + half // 2 + 2)
        for turn in range(n_parts):
            part = (own_part + turn) % n_parts
            if take_ticket(claims, part):
                continue
            if half % 2:
                _move_rows(layout, iterates, consensus, part, weight)
                _project_rows(layout, iterates, consensus, part, weight, pull, is_last)
            else:
                _move_entries(layout, iterates, part, weight, pull, is_last)
            take_ticket(claims, n_parts)
        wait_for(claims, n_parts, n_parts)


@kernel(allocates=False, inline=True)
def _move_entries(layout: Layout, iterates: _Iterates, part: int, weight: float, pull: float, is_last: bool) -> None:
    offset, step, low, anchor, state, reflected, image = iterates
    zero, length, towards = splat(0.0, state, LANES), splat(1 / weight, state, LANES), splat(pull, state, LANES)
    for block in range(layout.part_start[0, part], layout.part_start[0, part + 1]):
        line = block * WIDTH
        slope, old = load(offset, line, LANES) - add_lines(zero, state, layout.sums, block), load(state, line, LANES)
        new = maximum(old - length * load(step, line, LANES) * slope, load(low, line, LANES))
        mirrored = new + new - old
        store(reflected, line, mirrored)
        store(state, line, mirrored + towards * (load(anchor, line, LANES) - mirrored))
        if is_last:
            store(image, line, new)


@kernel(allocates=False, inline=True)
def _move_rows(layout: Layout, iterates: _Iterates, consensus: _Consensus, part: int, weight: float) -> None:
    """Step against the last marginals, into `image`. The projection corrects those, exactly unless the box binds."""
    offset, step, _, _, state, reflected, image = iterates
    zero, length = splat(0.0, state, LANES), splat(weight, state, LANES)
    for labels in range(layout.part_start[1, part], layout.part_start[1, part + 1]):
        first, total = labels * WIDTH, zero
        marginal, box = load(consensus.marginal, first, LANES), load(consensus.box, first, LANES)
        for block in range(peek(layout.row_start, labels), peek(layout.row_start, labels + 1)):
            line = block * WIDTH
            surplus = add_lines(load(offset, line, LANES) - marginal, reflected, layout.sums, block)
            new = load(state, line, LANES) - length * load(step, line, LANES) * surplus
            new = minimum(maximum(new, zero - box), box)
            store(image, line, new)
            total = total + new
        store(consensus.pull, first, total * load(consensus.inertia, first, LANES))


@kernel(allocates=False, inline=True)
def _project_rows(
    layout: Layout, iterates: _Iterates, consensus: _Consensus, part: int, weight: float, pull: float, is_last: bool
) -> None:
    _, step, _, anchor, state, reflected, image = iterates
    zero, length, towards = splat(0.0, state, LANES), splat(1 / weight, state, LANES), splat(pull, state, LANES)
    for block in range(layout.part_start[2, part], layout.part_start[2, part + 1]):
        total = add_lines(zero, consensus.pull, layout.labels, block)
        store(consensus.level, block * WIDTH, total * load(consensus.share, block * WIDTH, LANES))
    for labels in range(layout.part_start[1, part], layout.part_start[1, part + 1]):
        first = labels * WIDTH
        level = gather(consensus.level, layout.variable, first, LANES)
        change = level * load(consensus.inertia, first, LANES) - load(consensus.pull, first, LANES)
        store(consensus.marginal, first, load(consensus.marginal, first, LANES) + length * change)
        for block in range(peek(layout.row_start, labels), peek(layout.row_start, labels + 1)):
            line = block * WIDTH
            new = load(image, line, LANES) + load(step, line, LANES) * change
            mirrored = new + new - load(state, line, LANES)
            store(state, line, mirrored + towards * (load(anchor, line, LANES) - mirrored))
            if is_last:
                store(reflected, line, mirrored)
                store(image, line, new)
