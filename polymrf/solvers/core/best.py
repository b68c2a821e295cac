"""The best labelling, bound and fractional point so far, and the one test of a closed gap."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from polymrf.errors import SolverError
from polymrf.evidence import Argument, Bound, LocalDuals, steps_for
from polymrf.evidence.steps import Steps
from polymrf.model import FactorGraph, Model
from polymrf.model.constraints import Constraint
from polymrf.model.cost_tables import CostTables
from polymrf.rounding import (
    EXACT_BELOW,
    ROUNDING_GAP,
    excess_error,
    negligible_gap,
    overshoots,
    step_to_neglect,
    summing_error,
)
from polymrf.solvers.core.point import Entries, FractionalPoint, Mixture

FEASIBLE_WITHIN = 1e-9  # the residual that a point of a relaxation may have
_INFEASIBLE_ABOVE = 1 + 1e-6  # times the sum of all spreads, which is rounded


class Goal(NamedTuple):
    """What a run is for. Both gaps are relative to the excess."""

    searching: bool  # for the best labelling, and not for a relaxation's optimum
    tolerance: float = 0.0  # the gap that the user accepts as optimal
    precision: float = 0.0  # to which a relaxation is solved
    certifying: bool = False  # whether a search logs the proofs of its bounds


class Best:
    """What is known of one graph, in terms of its *excess*: the energy above its floor, which no constant changes.

    With a `model`, labellings get their best switch states, and must meet its connectivity requirements.
    They must meet the `constraints`, too, which a method that knows nothing of them must not be shown.
    """

    def __init__(self, graph: FactorGraph, goal: Goal, model: Model | None = None) -> None:
        self.graph, self.goal, self.model = graph, goal, model
        self.constraints: Sequence[Constraint] = () if model is None else tuple(model.constraints)
        self.labels: np.ndarray | None = None
        self.energy = self.excess = math.inf
        #: The highest bound, and the highest that does not rest on a search.
        self.bound = self.dual = Bound(0.0 if graph.floor < math.inf else math.inf, "floor", Argument.CONSISTENCY)
        #: The latest multipliers of the local polytope, and the bound that they are known to give.
        self.local_duals: LocalDuals | None = None
        self.local_bound = -math.inf
        #: From cluster pursuit: integer tables that hold every labelling better than the best, the steps that lead
        #: to them, and the way back.
        self.tightened: tuple[CostTables, Steps, Callable[[np.ndarray], np.ndarray]] | None = None
        self.point: FractionalPoint | Mixture | None = None
        self.point_excess = math.inf
        self.persistent: np.ndarray | None = None
        #: The least excess and the labels of a labelling that was refused as disconnected.
        self.disconnected: tuple[float, np.ndarray | None] = math.inf, None
        self.primal_runs = 0
        #: Whether no exact search can take over from the LPs, as is also so with connectivity requirements.
        self.only_lps = False
        #: Whether a better labelling may have been lost on its way here. A complete search then proves only its bound.
        self.may_lack_labels = False
        self._searched_through, self._last_word = False, self.bound.value  # the highest bound of no open search
        #: Whether the labelling is optimal or the model infeasible; whether that holds to the goal's precision; and
        #: whether the goal is met, which for a relaxation a closed bracket on its optimum also does.
        self.proved = self.nearly_proved = self.finished = graph.floor == math.inf

    def offer_labels(self, labels: np.ndarray, value: tuple[float, float] | None = None) -> bool:
        """Keep a copy of these int64 labels if they are the best yet.

        A method that has added up the graph's own costs may give their `value`, as `FactorGraph.evaluate` would. It
        then gives the array away.
        """
        model = self.model
        if model is not None and model.n_variables < self.graph.n_variables:
            labels, value = model.lifted(labels[: model.n_variables]), None
        energy, excess = value or self.graph.evaluate(labels)
        if (excess, energy) >= (self.excess, self.energy):  # beside large penalties, the energy can be the finer
            return False
        if not all(constraint.holds(labels) for constraint in self.constraints):
            return False
        if model is not None and not model.is_connected(labels):
            if excess < self.disconnected[0]:
                self.disconnected = excess, labels.copy()
            return False
        self.labels, self.energy, self.excess = labels if value else labels.copy(), energy, excess
        self._check(self.bound)
        self._judge()
        return True

    def offer_bound(self, bound: Bound) -> None:
        """Keep the bound if it is the best yet. For a search on integer costs it is rounded up."""
        self._check(bound)
        if isinstance(bound.evidence, LocalDuals):
            self.local_duals, self.local_bound = bound.evidence, bound.value
        if bound.value > self.graph.totals.spread * _INFEASIBLE_ABOVE:
            bound = bound._replace(value=math.inf)
        elif self.goal.searching and bound.value > 0 and bound.value % 1 and self.graph.integral:
            bound = bound._replace(value=float(math.ceil(bound.value)))
        first_multipliers = bound.value == self.dual.value and self.dual.evidence is Argument.CONSISTENCY
        if bound.is_dual and (bound.value > self.dual.value or first_multipliers):
            self.dual = bound
        if bound.value > self.bound.value or (bound is self.dual and bound.value == self.bound.value):
            self.bound = bound
        if bound.evidence is not Argument.OPEN_SEARCH:
            self._last_word = max(self._last_word, bound.value)
        if bound.evidence is Argument.COMPLETE_SEARCH and self.labels is not None and not self.may_lack_labels:
            self._searched_through = True
        self._judge()

    def offer_point(self, x: np.ndarray, excess: float, entries: Entries | None = None) -> None:
        """Keep a feasible point of the relaxation, given as for `FractionalPoint.of`, if it is the best yet."""
        if excess < self.point_excess:
            self.keep_point(FractionalPoint.of(self.graph, x, entries), excess)

    def keep_point(self, point: FractionalPoint | Mixture, excess: float) -> None:
        if excess < self.point_excess:
            self.point, self.point_excess = point, excess
            self._judge()

    @property
    def steps(self) -> Steps | None:
        """The proof of `bound`, if one is wanted."""
        return steps_for(self.graph, self.bound) if self.goal.certifying else None

    @property
    def counts_units(self) -> bool:
        """Whether the costs are integers, and small enough for the labelling's excess to be exact."""
        return self.excess < EXACT_BELOW and self.graph.integral

    @property
    def accepted_gap(self) -> float:
        """The gap that counts as closed on costs that are not integers: the user's tolerance, or else rounding."""
        return max(self.goal.tolerance * self.excess, self._rounding_gap(self.graph.cost_step))

    def _rounding_gap(self, cost_step: float) -> float:
        rounding = negligible_gap(self.excess, cost_step)
        if not (
            self.only_lps or (self.model is not None and self.model.connectivity)
        ):  # an exact search can ask for more
            rounding = min(rounding, summing_error(self.graph.n_terms, self.excess))
        return rounding

    def closes(self, bound: float, exact: bool = False) -> bool:
        """Whether no labelling whose excess is at least `bound` is better than the best one, rounding aside.

        If the bound is `exact`, only the rounding of that labelling's own excess is set aside.
        """
        if bound == math.inf or self.labels is None:
            return bound == math.inf
        gap, searching, tolerance = self.excess - bound, self.goal.searching, self.goal.tolerance
        if self.counts_units:  # for a relaxation, "optimal" also says that the labelling meets its bound
            return gap < 1 and (searching or self._is_near(bound, self.excess))
        if gap > max(tolerance, ROUNDING_GAP) * self.excess:
            return False
        return gap <= max(excess_error(self.excess), tolerance * self.excess) or (
            not exact and gap <= self._rounding_gap(math.inf) and self.graph.has_cost_step(step_to_neglect(gap))
        )

    def aim_for(self, goal: Goal) -> None:
        self.goal = goal
        self._judge()

    def _judge(self) -> None:
        """Update the verdicts, which methods poll far more often than they change."""
        bound, is_open = self.bound.value, self._last_word < self.bound.value
        is_settled = self._searched_through and not self.counts_units
        self.proved = is_settled or self.closes(bound, exact=is_open) or (is_open and self.closes(self._last_word))
        self.nearly_proved = self.proved or (self._is_near(bound, self.excess) and not self.counts_units)
        self.finished = self.proved if self.goal.searching else self.nearly_proved or self._is_bracketed()

    def _is_bracketed(self) -> bool:
        if self.point is None:
            return False
        # Where the value is much nearer zero than the excess is, users expect its digits too.
        size = min(self.point_excess, max(abs(self.graph.floor + self.point_excess), self.point_excess / 16))
        return self.point_excess - self.bound.value <= max(self.goal.precision * size, ROUNDING_GAP * self.point_excess)

    @property
    def has_point(self) -> bool:
        """Whether there is a point, other than one that costs less than the bound and so is of a looser relaxation."""
        return self.point is not None and self._is_near(self.point_excess, self.dual.value)

    def _is_near(self, lower: float, upper: float) -> bool:
        return upper < math.inf and upper - lower <= max(self.goal.precision, ROUNDING_GAP) * upper

    def _check(self, bound: Bound) -> None:
        if overshoots(bound.value, self.excess):
            floor = self.graph.floor
            raise SolverError(
                f"The bound {floor + bound.value!r} from {bound.stage} is above the energy {self.energy!r} of a "
                "labelling. Unless a separator's cut is invalid or a term's minimize is inexact, this is a bug in "
                "polymrf."
            )
