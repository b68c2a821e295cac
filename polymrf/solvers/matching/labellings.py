"""The search for good matchings, which gives its time to the kinds of move that have paid."""

import math

import numpy as np

from polymrf.kernels.assignment import assignment
from polymrf.solvers.core.run import Run
from polymrf.solvers.matching.fusion import fused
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

_LEAST_WORK, _MOST_WORK, _WORK_A_STEP = 1.5e5, 5e6, 5e4
_FULL_EFFORT_FROM = 50  # variables. On fewer, the first steps are shorter, as the proof may take only a few as long
_DESCENT_WORK = 1e8
_FEW = 64  # variables. On so few, a walk that goes uphill everywhere at once still finds better labellings
_FORGETTING, _REWARD = 0.9, 4
_TIE = 1e-12  # times the penalty


class Labeller:
    """One thread's search. `labels` are its best, numbered through all variables; they may pay penalties."""

    def __init__(self, run: Run, problem: Problem, start: np.ndarray, seed: int) -> None:
        self.run, self.problem, self.labels, self._rng = run, problem, start, np.random.default_rng(seed)
        self._all, self._seen, self._is_small = np.arange(len(start)), math.inf, len(start) <= _FEW
        self._walked: dict[str, np.ndarray] = {}  # where each walk that goes on from step to step has got to
        self._moves = [Labeller._regrow_many, Labeller._regrow_few, Labeller._propose, Labeller._tabu]
        if not self._is_small:  # the first goes first
            self._moves[0], self._moves[2] = self._moves[2], self._moves[0]
        self._shares = np.array([0.7, 2, 0.3, 3] if self._is_small else [1, 1, 1, 0.25])
        self._spent, self._gains = np.zeros((2, len(self._moves)))
        self._effort = _LEAST_WORK * min(len(start) / _FULL_EFFORT_FROM, 1.0)
        #: All its work, and how much of that went before its last gain.
        self.work = self.work_to_gain = 0.0
        self._reset()

    def step(self, suggestion: np.ndarray | None = None) -> None:
        """Improve on a suggested matching and fuse it with the best, or else make one kind of move for a moment."""
        run, first = self.run, self.problem.label_start[:-1]
        with run.lock:
            excess, labels = run.excess, run.labels
        if labels is not None and excess < self._seen:
            self._seen, self.labels = excess, labels + first
            self._cost = self._go_to(self.labels)
        if 0 < 16 * excess < self._penalty:
            self._reset()
        cost, totals = self._cost, self._walk.totals
        if suggestion is None:
            move = int(np.argmin(self._spent / (self._shares + _REWARD * self._gains)))
            self._moves[move](self)
            self._spent *= _FORGETTING
            self._spent[move] += totals[WORK] + _WORK_A_STEP
            self._gains[move] = _FORGETTING * self._gains[move] + (self._cost < cost)
        else:
            self._go_to(suggestion)
            self._polish_and_fuse()
        self.work, totals[WORK] = self.work + totals[WORK] + _WORK_A_STEP, 0.0
        self._effort = min(max(self.work / 16, self._effort), _MOST_WORK)
        if self._cost < cost:
            self.work_to_gain = self.work
            if run.offer_labels(self.labels - first):
                self._seen = run.excess

    def _reset(self) -> None:
        """Choose a penalty that no labelling of interest pays, and that drowns the other costs as little as can be."""
        self._penalty = 1.01 * min(self.run.excess, self.run.graph.totals.spread) or 1.0
        self._walk: Walk = empty_walk(self.problem, self._penalty, int(self._rng.integers(2**62)))
        self._blank = self._walk.field.copy()
        self._cost = self._go_to(self.labels)

    def _go_to(self, labels: np.ndarray) -> float:
        go_to(self.problem, self._walk, self._all, labels)
        return float(self._walk.totals[COST])

    def _keep(self, labels: np.ndarray, cost: float) -> None:
        """Keep labels that are no worse, since a tie is a step across a plateau."""
        if cost <= self._cost + _TIE * self._penalty:
            self.labels = labels.copy()
            self._cost = cost if cost < self._cost - _TIE * self._penalty else self._cost

    def _regrow(self, smallest: int, largest: int, heat: float) -> None:
        self._go_to(self._walked.get("annealing", self.labels) if heat else self.labels)
        sizes, best = (min(size, len(self._all)) for size in (smallest, largest)), self.labels.copy()
        self._keep(best, regrow(self.problem, self._walk, *sizes, heat, best, self._cost, self._effort))
        if heat:
            self._walked["annealing"] = self._walk.chosen.copy()

    def _regrow_few(self) -> None:
        self._regrow(4, 28, self._is_small * 2 ** self._rng.uniform(-2.5, 0.7) * max(self._cost, 0.0) / len(self._all))

    def _regrow_many(self) -> None:
        self._regrow(max(len(self._all) // 8, 16), len(self._all), 0.0)

    def _tabu(self) -> None:
        """On many variables, start from the best labels, and move only those in a region."""
        variables, best = self._all, self.labels.copy()
        self._go_to(self._walked.get("tabu", best) if self._is_small else best)
        if not self._is_small:
            variables = np.empty(self._rng.integers(8, _FEW), np.int64)
            ball(self.problem, self._walk, variables, len(variables), 0.1)
        self._keep(best, tabu_search(self.problem, self._walk, variables, best, self._cost, self._effort))
        self._walked["tabu"] = self._walk.chosen.copy()

    def _propose(self) -> None:
        """Grow a new matching from the best of many seeds."""
        problem, walk = self.problem, self._walk
        walk.chosen[:], walk.holder[:], walk.field[:], walk.totals[COST] = -1, -1, self._blank, 0.0
        best_seed(problem, walk, min(len(self._all), int(self._rng.integers(8, 32))), self._effort)
        if not grow(problem, walk, self._rng.permutation(self._all), np.inf, self._rng.random()):
            chosen, _ = assignment(problem.label_start, problem.value, walk.field, problem.n_values)
            self._go_to(self.labels if chosen is None else chosen)
        self._polish_and_fuse()

    def _polish_and_fuse(self) -> None:
        old, new = self.labels, self._polished()
        better, worse = (old, new) if self.labels is old else (new, old)
        if 2 * len(self._all) > _FEW and (better != worse).any():
            self._walk.totals[WORK] += 50 * len(self.problem.links)
            if ((labels := fused(self.problem, better, worse, self._penalty, self.run)) != better).any():
                self._go_to(labels)
                self._polished()

    def _polished(self) -> np.ndarray:
        descend(self.problem, self._walk, self._all.copy(), len(self._all), _DESCENT_WORK)
        self._keep(self._walk.chosen, float(self._walk.totals[COST]))
        return self._walk.chosen.copy()
