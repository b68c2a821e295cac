"""The best order of elimination so far, which more work can improve."""

import math

import numpy as np

from polymrf.arrays import starts_of
from polymrf.budget import Budget
from polymrf.model.cost_tables import CostTables
from polymrf.model.min_fill import elimination_order
from polymrf.solvers.sums.annealing import ContractionTree
from polymrf.solvers.sums.plans import Plan, plan_for

_MOST_NEIGHBOURS, _FEW_NEIGHBOURS = 40, 14  # for min-fill, whose steps take the cube of that
_MOST_ANNEALED = 4096, 40_000  # variables and terms left by the cheap steps; each has a bit for each
_MANY_VARIABLES = 20_000
_CHEAP_CELLS = 32
_WORTH_A_SWEEP, _WIDEST_SWEEP = 1e8, 2.0**28  # cells
_MOST_SWEPT_TERMS = 100  # of a variable


class Ordering:
    """Eliminating in `sequence` visits `work` cells. That is inf if they are too many to count."""

    def __init__(self, tables: CostTables, budget: Budget) -> None:
        n, self._tables, self._rng = len(tables.n_labels), tables, np.random.default_rng(0)
        greedy = elimination_order(
            tables, budget, _FEW_NEIGHBOURS if n > _MANY_VARIABLES else _MOST_NEIGHBOURS, 1e15, 1e18
        )
        self.sequence = self._greedy = np.append(greedy.variable, np.delete(np.arange(n), greedy.variable))
        cells = np.diff(greedy.table_start).astype(float) * tables.n_labels[greedy.variable]
        self.work = float(cells.sum()) if len(cells) == n else math.inf
        self._n_cheap = int(np.argmax(np.append(cells, np.inf) > _CHEAP_CELLS))
        self.n_idle = 0  # how many calls of `improve` in a row have gained little
        self._tree: ContractionTree | None = None
        self._can_improve = self._is_small(greedy.variable[: self._n_cheap])
        if self.work > max(_WORTH_A_SWEEP, _CHEAP_CELLS * len(tables.cost)) and budget.affords(100 * len(tables.scope)):
            self._try_a_sweep()

    def _is_small(self, cheap: np.ndarray) -> bool:
        is_left = np.ones(len(self.sequence), bool)
        is_left[cheap] = False
        n_links = np.count_nonzero(is_left[self._tables.scope[len(is_left) :]])
        return 2 < len(is_left) - len(cheap) <= _MOST_ANNEALED[0] and int(n_links) <= 2 * _MOST_ANNEALED[1]

    def _try_a_sweep(self) -> None:
        """Follow the numbering, as along a strip of a grid. An automaton's state goes before the next label."""
        tables = self._tables
        arity, reach = tables.arity[tables.arity > 0], np.zeros(len(self.sequence), np.int64)
        lowest = tables.scope[starts_of(arity)[:-1]]  # scopes are sorted
        np.maximum.at(reach, tables.scope[len(reach) :], lowest.repeat(arity)[len(reach) :])
        reach[lowest[len(reach) :]] = lowest[len(reach) :]
        if np.bincount(tables.scope).max() < _MOST_SWEPT_TERMS:
            plan = plan_for(tables, np.lexsort((-np.arange(len(reach)), reach)), _WIDEST_SWEEP)
            if len(plan.variable) == len(reach):
                self._offer(plan)

    def improve(self, work: float, budget: Budget) -> None:
        before = self.work
        if self._can_improve:
            if self._tree is None:
                self._tree = ContractionTree(self._tables, plan_for(self._tables, self._greedy), self._n_cheap)
            self._tree.anneal(work, self._rng, budget)
            self._offer(plan_for(self._tables, self._tree.sequence()))
        self.n_idle = 0 if self.work < 0.8 * before else self.n_idle + 1

    def candidates(self) -> list[np.ndarray]:
        """The narrowest order, the greedy one, and the numbering both ways, which may follow a network's arrows."""
        numbers = np.arange(len(self.sequence))
        return [self.sequence, self._greedy, numbers, numbers[::-1].copy()]

    def try_sequence(self, sequence: np.ndarray) -> None:
        if self._can_improve:
            self._offer(plan_for(self._tables, sequence))

    def _offer(self, plan: Plan) -> None:
        if plan.work <= self.work:
            self.sequence, self.work = plan.variable, plan.work
