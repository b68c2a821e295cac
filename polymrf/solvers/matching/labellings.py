"""The search for good matchings, which gives its time to the kinds of move that have paid."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from polymrf.kernels.assignment import assignment
from polymrf.solvers.core.run import Run
from polymrf.solvers.matching.moves import (
    COST,
    WORK,
    Walk,
    ball,
    best_seed,
    descend,
    empty_walk,
    go_to,
    grow,
    regrow,
    tabu_search,
)
from polymrf.solvers.matching.problem import Problem
from polymrf.solvers.primal.fusion import fused
from polymrf.solvers.primal.landscape import Landscape, landscape_of

_LEAST_WORK, _MOST_WORK = 3e5, 1e7  # in a step
_DESCENT_WORK = 1e8
_TABU_VARIABLES, _SEED_VARIABLES = 64, 12
_FORGETTING = 0.9


class Labeller:
    """One thread's search. `labels` are its best, numbered through all variables; they may pay penalties."""

    def __init__(self, run: Run, problem: Problem, start: np.ndarray, seed: int) -> None:
        self.run, self.problem, self.labels, self._rng = run, problem, start, np.random.default_rng(seed)
        self._all, self._seen, self._wanderer = np.arange(len(start)), math.inf, start
        self._moves: list[Callable[[], None]] = [self._propose, self._regrow_few, self._tabu, self._regrow_many]
        self._spent, self._gains = np.zeros(len(self._moves)), np.zeros(len(self._moves))
        self._effort = _LEAST_WORK
        #: All its work, and how much of that went before its last gain.
        self.work = self.work_to_gain = 0.0
        self._reset()

    def step(self, suggestion: np.ndarray | None = None) -> None:
        """Improve on a suggested matching and fuse it with the best, or else make one kind of move for a moment."""
        run, before = self.run, self.work
        if run.labels is not None and run.excess < self._seen:
            self._seen, self.labels = run.excess, run.labels + self.problem.label_start[:-1]
            self._cost = self._go_to(self.labels)
        if run.excess < self._excess_at_reset / 16:
            self._reset()
        cost, self._walk.totals[WORK] = self._cost, 0.0
        move = int(np.argmin(self._spent / (1 + 4 * self._gains)))
        if suggestion is None:
            self._moves[move]()
        else:
            self._go_to(suggestion)
            self._polish_and_fuse()
        self.work += self._walk.totals[WORK] + _LEAST_WORK / 4
        self._effort = min(max(self.work / 16, _LEAST_WORK), _MOST_WORK)
        if suggestion is None:
            self._spent *= _FORGETTING
            self._spent[move] += self.work - before
            self._gains[move] = _FORGETTING * self._gains[move] + (self._cost < cost)
        if self._cost < cost or self._seen == math.inf:
            self.work_to_gain = self.work if self._cost < cost else self.work_to_gain
            if run.offer_labels(self.labels - self.problem.label_start[:-1]):
                self._seen = run.excess

    def _reset(self) -> None:
        """Choose a penalty that no labelling of interest pays, and that drowns the other costs as little as can be."""
        run, self._excess_at_reset = self.run, self.run.excess
        self._penalty = 1.01 * min(run.excess, run.graph.totals.spread) or 1.0
        self._walk: Walk = empty_walk(self.problem, self._penalty, int(self._rng.integers(2**62)))
        self._blank, self._cost = self._walk.field.copy(), self._go_to(self.labels)
        vars(self).pop("_landscape", None)

    @cached_property
    def _landscape(self) -> Landscape:
        return landscape_of(self.run.graph, self.run.excess)

    def _go_to(self, labels: np.ndarray) -> float:
        go_to(self.problem, self._walk, self._all, labels)
        return float(self._walk.totals[COST])

    def _keep_if_better(self) -> None:
        cost = float(self._walk.totals[COST])
        if cost <= self._cost + 1e-12 * self._penalty:  # a tie is a step across a plateau
            self.labels = self._walk.chosen.copy()
            self._cost = cost if cost < self._cost - 1e-12 * self._penalty else self._cost

    def _regrow(self, smallest: int, largest: int) -> None:
        self._go_to(self.labels)
        regrow(self.problem, self._walk, min(smallest, len(self._all)), min(largest, len(self._all)), self._effort)
        self._keep_if_better()

    def _regrow_few(self) -> None:
        self._regrow(3, 24)

    def _regrow_many(self) -> None:
        self._regrow(max(len(self._all) // 8, 16), len(self._all))

    def _tabu(self) -> None:
        """On few variables one walk goes on from step to step. On many, each step starts from the best in a region."""
        is_whole, variables, best = len(self._all) <= _TABU_VARIABLES, self._all, self.labels.copy()
        self._go_to(self._wanderer if is_whole else self.labels)
        if not is_whole:
            variables = np.empty(self._rng.integers(8, _TABU_VARIABLES), np.int64)
            ball(self.problem, self._walk, variables, len(variables), 0.1)
        self._cost = tabu_search(self.problem, self._walk, variables, best, self._cost, self._effort)
        self.labels, self._wanderer = best, self._walk.chosen.copy()

    def _propose(self) -> None:
        """Grow a new matching from the best of many seeds."""
        problem, walk = self.problem, self._walk
        walk.chosen[:], walk.holder[:], walk.field[:], walk.totals[COST] = -1, -1, self._blank, 0.0
        best_seed(problem, walk, min(len(self._all), _SEED_VARIABLES), self._effort)
        if not grow(problem, walk, self._rng.permutation(self._all), np.inf, self._rng.random()):
            chosen, _ = assignment(problem.label_start, problem.value, walk.field, problem.n_values)
            self._go_to(self.labels if chosen is None else chosen)
        self._polish_and_fuse()

    def _polish_and_fuse(self) -> None:
        """Fusion moves for graph matching (Hutschenreiter and others 2021): each variable picks one of two labels."""
        problem, walk, first = self.problem, self._walk, self.problem.label_start[:-1]
        descend(problem, walk, self._all.copy(), len(self._all), _DESCENT_WORK)
        old, new = self.labels, walk.chosen.copy()
        self._keep_if_better()
        better, worse = self.labels, new if self.labels is old else old
        if len(self._all) <= _TABU_VARIABLES / 2 or np.array_equal(better, worse):
            return
        holder = np.full(problem.n_values + 1, -1)
        holder[problem.value[better]], holder[-1] = self._all, -1
        displaced = holder[problem.value[worse]]
        movers = np.flatnonzero((displaced >= 0) & (displaced != self._all))
        implied = np.column_stack([movers, displaced[movers]])
        labels = fused(self._landscape, better - first, worse - first, self.run, implied) + first
        walk.totals[WORK] += 100 * len(problem.links)
        if not np.array_equal(labels, better):
            self._go_to(labels)
            descend(problem, walk, self._all.copy(), len(self._all), _DESCENT_WORK)
            self._keep_if_better()
