"""The local LP's optimum, by primal-dual hybrid gradient (Chambolle and Pock 2011) with column generation.

A round restricts the LP to what lies within a margin of the current multipliers, and lets them move by about
that margin, so nothing left out can go far wrong. TRW-S then turns the multipliers into an exact bound,
and the primal iterate is repaired into a feasible point: ``bound <= optimum <= point's cost`` however poor the
steps were. Each variable has its own margin, which follows how far the multipliers near it moved.
"""

import math

import numpy as np

from polymrf.errors import TooLargeError
from polymrf.solvers.core.progress import Progress
from polymrf.solvers.core.run import Run
from polymrf.solvers.dual.feasible_points import Entries, by_variable, offer_repaired, terms_of
from polymrf.solvers.dual.pdhg.halpern import Halpern, Pace
from polymrf.solvers.dual.pdhg.pricing import Multipliers
from polymrf.solvers.dual.pdhg.restriction import Restriction, restrict
from polymrf.solvers.dual.rescaling import FirstOrder, typical_cost
from polymrf.solvers.dual.trws import start_passing
from polymrf.solvers.dual.trws.passing import MessagePassing

# In margins: how much slack an active label may have, how far a multiplier may move, and the first primal weight.
_LABEL_MARGIN, _BOX, _FIRST_WEIGHT = 0.6, 1.2, 3.0
_FIRST_MARGIN, _WIDEST_FIRST_MARGIN = 0.6, 0.18  # times the root of a variable's gap, and at most, in typical costs
_FINEST_MARGIN, _COARSE_MARGIN = 512.0, 1e6  # in the scale's units
# Margins narrow by this factor while the LP has this many times more entries than have mass.
_NARROWING, _WORTH_NARROWING = 8, 1.3
# A margin is at least this many times the last move beside it, or that many times a move that the box cut short.
_WIDENING, _WIDENING_IF_CUT, _NEARLY_CUT = 1.7, 4.0, 0.99
_NARROWEST = 1 / 32  # of the widest margin, so that a few rounds can widen any other that far
# A term's mobility is this power of its marginals' moves over its multipliers', each plus that share of their mean.
_MOBILITY_POWER, _LEAST_MOVE = 0.7, 0.6
_IDLE_IF_WIDENED = 0.25  # a round that widens the margin is still searching, and counts as only partly idle
_STEPS_BETWEEN_CHECKS, _NONZEROS_BETWEEN_CHECKS, _FEWEST_STEPS = (4, 64), 5e7, 150
_WARM_UP_ITERATIONS = 50
# Rounds grow longer, so by the second count without progress the method has taken ten times the steps in vain.
_IDLE_ROUNDS_WHEN_STUCK, _MOST_IDLE_ROUNDS = 3, 12


def pdhg(run: Run, most_steps: float = math.inf) -> None:
    """Close the bracket on the local LP's optimum. An iteration is a round, of up to thousands of steps."""
    if (passing := start_passing(run, fine=True)) is not None:
        try:
            _Rounds(passing, run, most_steps).solve()
        except TooLargeError:
            run.stop("memory_limit")
            run.record()


class _Rounds(FirstOrder):
    """Costs and multipliers are in the scale's units."""

    def __init__(self, passing: MessagePassing, run: Run, most_steps: float) -> None:
        super().__init__(passing, run)
        self._most_steps, self._pace, self._terms = most_steps, Pace(), terms_of(self.graph)

    def start(self) -> None:
        graph, run = self.graph, self.run
        self.certify(1 if run.best.local_duals else _WARM_UP_ITERATIONS, "pdhg")
        if run.should_stop():
            return
        self.marginals = np.zeros(len(graph.unary))
        self.entries = Entries(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))
        self._duals = Multipliers(self.passing)
        self._slack = self._duals.price(self.marginals > 0, sweeps=1)
        # The gap for each variable says roughly how far the multipliers still have to go.
        gap, typical = run.gap / graph.n_variables, typical_cost(self.passing)
        margin = typical * min(_FIRST_MARGIN * math.sqrt(gap / typical), _WIDEST_FIRST_MARGIN)
        margin = max(margin / self.passing.scale.unit, _FINEST_MARGIN)
        self._margins, self._mobility = np.full(graph.n_variables, margin), np.ones(graph.n_pairs + graph.n_factors)
        self._pace.weight, self._progress = _FIRST_WEIGHT * margin, Progress()
        self._progress.note(run.bound, -run.best.point_excess)

    def iterate(self) -> None:
        graph, run = self.graph, self.run
        if run.should_stop():
            return
        bracket, lowest = (run.bound, -run.best.point_excess), by_variable(graph, np.minimum, self._slack)
        reach = np.maximum(lowest, 0) + np.repeat(_LABEL_MARGIN * self._margins, graph.n_labels)
        active = (self._slack <= reach) | (self.marginals > 0)
        if run.labels is not None and not len(self.entries.term):  # the cheapest labels may be forbidden together
            active[graph.label_start[:-1] + run.labels] = True
        self._normalise(fallback=self._slack == lowest)
        lp = restrict(self._duals, active, self.marginals, self.entries, self._by_term(np.maximum, self._margins))
        moved = self._step(lp) if len(lp.labels) and not run.exhausted() else np.zeros(graph.n_variables)
        self.passing.poll()
        self._normalise(fallback=self._slack == lowest)
        offer_repaired(run, self.marginals, self.entries)
        self._slack = self._duals.price(self.marginals > 0, sweeps=2)
        self.passing.adopt(self._duals.duals)
        self.certify(2, "pdhg")
        widens = (_WIDENING * moved > self._margins).any() and bracket == (run.bound, -run.best.point_excess)
        self._progress.note(run.bound, -run.best.point_excess, steps=_IDLE_IF_WIDENED if widens else 1.0)
        self._follow(moved, narrows=len(lp.entries.term) >= _WORTH_NARROWING * len(self.entries.term))
        self.is_stuck = self._progress.stalled(_IDLE_ROUNDS_WHEN_STUCK, 0.0, 0.0)
        self.has_stalled = self._progress.stalled(_MOST_IDLE_ROUNDS, 0.0, 0.0)
        self.is_spent = self._pace.steps >= self._most_steps
        # A structured cost's rounded slope errs by a unit for each step of distance, so this starts well above a unit.
        self.feels_rounding = self._margins.max() < _COARSE_MARGIN

    def _step(self, lp: Restriction) -> np.ndarray:
        """Run PDHG until a restart, and return how far each variable's multipliers moved."""
        solver, pace = Halpern(lp, self.marginals, _BOX * self._margins, self._mobility), self._pace
        steps = int(np.clip(_NONZEROS_BETWEEN_CHECKS // len(lp.rows), *_STEPS_BETWEEN_CHECKS))
        enough = pace.steps + _FEWEST_STEPS
        while not self.run.exhausted():
            if solver.advance(steps, pace, self.run.threads, self.executor) and pace.steps >= enough:
                break
        (marginals, mass, move), (shifted, moved) = solver.solution(), np.zeros((2, self.graph.n_variables))
        owner, held = lp.variables[lp.variable_of], np.flatnonzero(mass)
        np.add.at(shifted, owner, np.abs(marginals - self.marginals[lp.labels]))
        np.maximum.at(moved, owner[lp.label_of], np.abs(move))
        self.marginals[lp.labels] = marginals
        self.entries = Entries(lp.entries.term[held], lp.entries.entry[held], mass[held])
        self._duals.values[lp.multiplier] += move
        # The primal weight balances the two sides' moves over the whole LP. This does so for each term.
        self._mobility = (self._against_mean(shifted) / self._against_mean(moved)) ** _MOBILITY_POWER
        return moved

    def _follow(self, moved: np.ndarray, narrows: bool) -> None:
        """Fit each margin to the moves, and to the negative slacks, of its variable and that one's neighbours."""
        terms, lacking = self._terms, -np.minimum.reduceat(self._slack, self.graph.label_start[:-1])
        wanted = moved * np.where(moved >= _NEARLY_CUT * _BOX * self._margins, _WIDENING_IF_CUT, _WIDENING)
        needed = self._by_term(np.maximum, np.maximum(wanted, lacking))
        self._margins /= _NARROWING if narrows else 1
        np.maximum.at(self._margins, terms.links, np.repeat(needed, np.diff(terms.link_start)))
        self._margins = np.maximum(self._margins, max(_NARROWEST * needed.max(), _FINEST_MARGIN))

    def _by_term(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        return operation.reduceat(values[self._terms.links], self._terms.link_start[:-1])

    def _against_mean(self, moves: np.ndarray) -> np.ndarray:
        totals = self._by_term(np.add, moves)
        return _LEAST_MOVE + totals / (totals.mean() or 1.0)

    def _normalise(self, fallback: np.ndarray) -> None:
        """Make each variable's marginals sum to one, over the `fallback` labels if it has no mass."""
        self.marginals += fallback & (by_variable(self.graph, np.add, self.marginals) == 0)
        self.marginals /= by_variable(self.graph, np.add, self.marginals)
