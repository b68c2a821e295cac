"""Core-guided search with clause learning, for models that are mostly constraints.

The algorithm is OLL (Morgado, Dodaro and Marques-Silva 2014). It assumes that no weight is paid, and a refutation
gives a *core*: Booleans of which one is true. That raises the bound, and a counter lets the rest be paid later.
Heavy weights go first (Ansótegui and others 2012), and disjoint cores are counted together (Berg and Järvisalo 2017).
"""

import math
from contextlib import suppress

import numpy as np

from polymrf.evidence.steps import STOP
from polymrf.model.cost_tables import CostTables
from polymrf.solvers.core.run import Run
from polymrf.solvers.core.units import (
    cutoff_of,
    integer_tables,
    log_is_too_long,
    offer_integer_bound,
    on_ever_finer_units,
    rounding_step,
    too_coarse,
)
from polymrf.solvers.cores import objective
from polymrf.solvers.cores.encoding import Encoding, encoded
from polymrf.solvers.cores.formula import CONFLICTS, PHASE
from polymrf.solvers.cores.learning import FULL, REFUTED, SATISFIED, UNDECIDED, core, satisfy

_SLICE_WORK = 1_000_000
_MINIMISING_CONFLICTS, _EXHAUSTING_CONFLICTS = 100, 1000
_STRATUM = 1.01  # weights within this factor are assumed together


def search_cores(run: Run) -> None:
    """Search until the proof is done, time is up, or the clauses fill their room."""

    def search() -> None:
        if encoding := encoded(costs := integer_tables(run), run.should_stop):
            _Search(run, costs, encoding).climb()

    with suppress(objective.Full):
        on_ever_finer_units(run, search)
    run.record()


class _Search:
    """A search on one rounding of the costs."""

    def __init__(self, run: Run, costs: CostTables, encoding: Encoding) -> None:
        self._run, self._costs = run, costs
        self._objective = objective.Objective(costs, encoding, run.certifies)
        self._formula, self._cutoff = self._objective.formula, self._costs.top
        self._steps = rounding_step(run, self._costs), self._objective.steps, STOP

    def climb(self) -> None:
        goal, taken = self._objective, list[tuple[list[objective.Run], int]]()
        goal.collect_cliques(self._run.should_stop)
        stratum = math.inf
        while self._is_open():
            weight = goal.weight[: goal.count]
            is_heavy = weight >= stratum
            assumed = np.flatnonzero(is_heavy & ~(goal.follows[: goal.count] & np.roll(is_heavy, 1)))
            goal.define(assumed.tolist())
            status = self._satisfy(assumed)
            if status == REFUTED:
                if len(found := self._minimised(core(self._formula))) > 1:
                    taken.append(goal.take(found))
            elif status == SATISFIED and taken:
                while taken and not self._run.should_stop():
                    self._exhaust(goal.counter(*taken.pop(0), self._cutoff))
            elif status == SATISFIED:
                if not (lighter := weight.max(initial=0, where=~is_heavy)):
                    self._is_open()  # which ends the proof, unless a counter was cut short
                    return
                stratum = min(lighter, math.ceil(lighter / _STRATUM))

    def _is_open(self) -> bool:
        """Take up the run's labelling, offer it the bound, and say whether to go on."""
        run, goal = self._run, self._objective
        self._cutoff = min(self._cutoff, cutoff_of(run, self._costs))
        goal.settle(self._cutoff)
        goal.log()
        bound, is_complete = min(max(goal.bound, 0), self._cutoff), goal.bound >= self._cutoff
        if is_complete or bound * self._costs.unit > run.bound:
            offer_integer_bound(run, self._costs, bound, "cores", is_complete, self._steps)
            run.record()
        return not (is_complete or run.should_stop() or too_coarse(run, self._costs))

    def _satisfy(self, assumed: np.ndarray, most_conflicts: int = 2**60) -> int:
        formula, status, goal = self._formula, UNDECIDED, self._objective
        last = formula.registers[CONFLICTS] + most_conflicts
        while status == UNDECIDED and formula.registers[CONFLICTS] < last and not self._run.should_stop():
            status = satisfy(formula, assumed, last - formula.registers[CONFLICTS], _SLICE_WORK)
            goal.log()
            if status == FULL or log_is_too_long(goal.logged):
                raise objective.Full
        if status == SATISFIED:
            value, phase = formula.value[goal.takes], formula.booleans[goal.takes >> 1, PHASE]
            is_taken = np.where(value != 0, value > 0, phase != goal.takes & 1)
            self._run.offer_labels(np.flatnonzero(is_taken) - self._costs.label_start[:-1])
        return status

    def _minimised(self, left: np.ndarray) -> np.ndarray:
        """Drop from a core, lightest first, each Boolean without which a brief search still refutes it."""
        left, needed = left[np.argsort(-self._objective.weight[left], stable=True)], left[:0]
        while len(left) and len(left) + len(needed) > 1 and not self._run.should_stop():
            if self._satisfy(np.concatenate([needed, left[:-1]]), _MINIMISING_CONFLICTS) == REFUTED:
                smaller = core(self._formula)
                left, needed = left[np.isin(left, smaller)], needed[np.isin(needed, smaller)]
            else:
                left, needed = left[:-1], np.append(needed, left[-1])
        return np.concatenate([needed, left])

    def _exhaust(self, outputs: range) -> None:
        """Prove as many of a counter's outputs as a brief search can."""
        for output in outputs:
            self._objective.define([output])
            if self._satisfy(np.array([output]), _EXHAUSTING_CONFLICTS) != REFUTED:
                return
