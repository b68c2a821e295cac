"""Comparing a relaxation's optimum L with the least excess E, where always L <= E.

Tight is shown by a labelling that meets a dual bound, since ``dual <= L <= E <= labelling``. Not tight is shown by a
feasible point below a bound on all labellings, since then ``L <= point < bound <= E``.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from polymrf.budget import Budget
from polymrf.evidence import Argument, Bound, LocalDuals
from polymrf.graphs import special_vertices
from polymrf.model import FactorGraph, Model
from polymrf.model.constraints import Linear
from polymrf.rounding import ROUNDING_GAP, excess_error, lowered, negligible_gap, sum_error
from polymrf.solvers.core.best import FEASIBLE_WITHIN, Best, Goal
from polymrf.solvers.core.call import Call
from polymrf.solvers.core.point import FractionalPoint
from polymrf.solvers.dual.trws.fixed_point import units_lost
from polymrf.solvers.flow.almost_balanced import solve_almost_balanced
from polymrf.solvers.relax import solve_relaxation
from polymrf.solvers.solve import solve_model
from polymrf.tightness.residuals import bound_above_roof
from polymrf.tightness.structure import hides_coupling, is_plain_binary

# The optimum can be far harder than the verdict, so `solve` gets this long, or a few times the relaxation's time.
_SECONDS_FOR_OPTIMUM, _RELAXATIONS_FOR_OPTIMUM = 10.0, 3
_NEAR = 4 * FEASIBLE_WITHIN  # a relative gap that the errors of a point and of a bound could make between them
_IN_FIXED_POINT = "trws", "pdhg"

Fixed = tuple[tuple[int, int], ...]  # variables, each with its one label


def with_labels_fixed(graph: FactorGraph, fixed: Iterable[tuple[int, int]]) -> FactorGraph:
    """Return a copy that forbids every other label of each (variable, label) pair's variable."""
    unary = graph.unary.copy()
    for variable, label in fixed:
        costs = unary[graph.label_start[variable] : graph.label_start[variable + 1]]
        costs[np.arange(len(costs)) != label] = np.inf
    return replace(graph, unary=unary)


def solve_level(
    model: Model,
    level: int,
    budget: Budget,
    threads: int | None = None,
    *,
    method: str | None = None,
    precision: float = FEASIBLE_WITHIN,
    fixed: Fixed = (),
    start: Best | None = None,
) -> Call:
    """Solve a level to this precision, which loosens no proof, and return the finished call."""
    is_local = method == "trws" or (level == 2 and not (model.graph.n_factors or model.constraints))
    method = method or ("roof" if is_local and is_plain_binary(model) else "auto")
    graph = with_labels_fixed(model.graph, fixed) if fixed else None
    labels = None if start is None or start.labels is None else start.labels[: model.n_variables]
    with Call(
        model, searching=False, time_limit=budget.remaining, threads=threads, warm_start=labels, graph=graph
    ) as call:
        call.run.best.aim_for(Goal(searching=False, precision=precision))
        call.run.warm_start = None if start is None else start.local_duals
        solve_relaxation(call, "local" if is_local else level, method, [])
    return call


class Comparison:
    """Brackets on the relaxation's optimum and on the least excess, narrowed until they tell if the two are equal.

    `best` holds the second. The first is from `lower` to `value`, the cost of a point, which may be out by `_error`.
    """

    def __init__(self, model: Model, level: int, budget: Budget, threads: int | None = None) -> None:
        self.model, self.graph, self.level, self.budget, self.threads = model, model.graph, level, budget, threads
        self.best = Best(self.graph, Goal(searching=True), model)
        self.lower, self.value, self._error = 0.0, np.inf, 0.0
        self._lost_in_fixed_point = 0.0
        self._tried: set[str] = set()
        self._keep(solve_level(model, level, budget, threads), is_first=True)

    def decide(self) -> bool | None:
        """Return whether the relaxation is tight, or None if neither is proved."""
        # These wait for a labelling near the bound, which either search may bring.
        refine = self._pass_more_messages, self._solve_by_simplex, self._solve_in_rationals
        for step in self._pass_more_messages, self._seek_optimum, *refine, self._branch, *refine:
            if self._verdict() is True or self.budget.exhausted():
                break
            if self._verdict() is None or step == self._seek_optimum:  # which also measures a gap that is known
                step()
        return self._verdict()

    @property
    def is_infeasible(self) -> bool:
        """Whether it is proved that no labelling is below the model's cut-off."""
        least = self.best.energy if self.best.proved else self.graph.bound_from_excess(self.best.bound.value)
        return bool(least >= self.model.cutoff)

    @property
    def is_near(self) -> bool:
        """Whether the labelling is so near the bound that a point in floating point may not tell them apart."""
        return self.best.excess < np.inf and self.best.excess - self.lower <= _NEAR * self.best.excess

    @property
    def gap(self) -> tuple[float, float]:
        """The least and the most that the least energy can exceed the relaxation's optimum by."""
        best = self.best
        least = np.inf if self.is_infeasible else best.excess if best.proved else best.bound.value
        most = np.inf if best.energy >= self.model.cutoff else best.excess - self.lower
        return float(least - self.value) if self._is_above(_least_excess(best)) else 0.0, float(most)

    def _verdict(self) -> bool | None:
        if self.lower == np.inf or self._meets_bound():
            return True
        return False if self._is_above(_least_excess(self.best)) else None

    def _meets_bound(self) -> bool:
        """Whether only rounding parts the labelling from the relaxation's bound.

        Fixed point loses more than floats do. That much is allowed too, once the labelling is proved optimal.
        """
        excess, gap = self.best.excess, self.best.excess - self.lower
        if not self.is_near or gap <= excess_error(excess):
            return self.is_near
        is_explained = self.best.proved and gap <= self._lost_in_fixed_point
        return gap <= negligible_gap(np.inf if is_explained else excess, self._cost_step())

    def _is_above(self, bound: float) -> bool:
        """Whether a least excess of `bound` or more would leave a gap that is not rounding."""
        if self.value == np.inf or bound == np.inf:
            return self.value < np.inf
        return bound - self.value - self._error > max(excess_error(bound), negligible_gap(bound, self._cost_step()))

    def _cost_step(self) -> float:
        return min(self.graph.cost_step, self.graph.divisor if self.graph.integral else np.inf)

    def _keep(self, call: Call, is_first: bool = False) -> None:
        """Take what a solve of the whole relaxation has found."""
        found, result = call.run.best, call.result()
        self._keep_search(found)
        stage, duals = found.dual.stage, found.dual.evidence
        has_point = found.has_point and not call.ignores_connectivity and found.point_excess < self.value
        if is_first or has_point or (self.value == np.inf and found.dual.value > self.lower):
            self.relaxed = result
        if has_point:
            self.value, self._error = found.point_excess, FEASIBLE_WITHIN * found.point_excess * _leverage(self.model)
            if stage == "roof" and not hides_coupling(self.graph):  # its point is exact, and only summed in floats
                self._error = sum_error(2 * self.graph.n_terms + 4, self.value)
        if found.dual.value >= self.lower:
            self.lower, self._stage = found.dual.value, stage
            if stage in _IN_FIXED_POINT and isinstance(duals, LocalDuals):
                self.best.local_duals = duals
                if duals.values.dtype != np.int32:
                    self._lost_in_fixed_point = units_lost(self.graph) * duals.unit
        if result.status == "infeasible":  # perhaps by the model's cut-off
            self.lower = np.inf

    def _keep_search(self, found: Best) -> None:
        if found.labels is not None:
            self.best.offer_labels(found.labels)
        evidence = Argument.COMPLETE_SEARCH if found.proved else Argument.SEARCH
        self.best.offer_bound(Bound(_least_excess(found), found.bound.stage, evidence))

    def _first_try(self, method: str) -> bool:
        is_first, self._tried = method not in self._tried, self._tried | {method}
        return is_first

    def _pass_more_messages(self) -> None:
        """Let TRW-S close a tiny gap as far as its fixed point allows."""
        if self.is_near and self._stage in _IN_FIXED_POINT and not self.model.constraints and self._first_try("trws"):
            given = self.model, self.level, self.budget, self.threads
            self._keep(solve_level(*given, method="trws", precision=ROUNDING_GAP, start=self.best))

    def _solve_by_simplex(self) -> None:
        """Go to a vertex, where the first solve stopped at its precision or a first-order method stalled."""
        from polymrf.solvers.lp.cutting_planes import local_nonzeros, obstacle

        has_stalled = self.relaxed.stopped_by == "stalled" and self._stage != "cuts"
        if (self.is_near or has_stalled) and self._stage != "highs" and self._first_try("highs"):
            if limit := obstacle(self.budget, local_nonzeros(self.graph)):
                self.budget.stop(limit)
            else:
                self._keep(solve_level(self.model, self.level, self.budget, self.threads, method="highs", precision=0))

    def _solve_in_rationals(self) -> None:
        """Find the relaxation's optimum to 30 digits, where floating point leaves it too near the labelling."""
        from polymrf.tightness.explicit import precise_optimum

        if not (self.is_near and self._first_try("rationals")):
            return
        if self.level == 3 and (found := precise_optimum(self.model, 2, self.budget)):  # far smaller, and often enough
            self.lower = max(self.lower, found[0])
        if not self._meets_bound() and (found := precise_optimum(self.model, self.level, self.budget)):
            self.lower = self.value = found[0]
            self._error, self._stage = 0.0, "highs"
            if not self._meets_bound():
                point = FractionalPoint.of(self.graph, found[1])
                self.relaxed = replace(self.relaxed, relaxation_value=self.graph.floor + self.value, _point=point)

    def _seek_optimum(self) -> None:
        """Spend a while on the least energy."""
        model, best, budget = self.model, self.best, self.budget
        if self.level == 2 and is_plain_binary(model) and not best.proved:
            best.offer_bound(Bound(bound_above_roof(self.graph, budget), "roof", Argument.SEARCH))
        if best.proved or budget.exhausted():
            return
        if is_plain_binary(model) and len(special_vertices(model)):
            result = solve_almost_balanced(model, budget.remaining)
            if result.status == "optimal" and result.labels is not None:
                best.offer_labels(model.labelling(result.labels))
                best.offer_bound(Bound(0.0, result.stage, Argument.COMPLETE_SEARCH))
                return
        seconds = min(max(_SECONDS_FOR_OPTIMUM, _RELAXATIONS_FOR_OPTIMUM * self.relaxed.seconds), budget.remaining / 2)
        labels = None if best.labels is None else best.labels[: model.n_variables]
        with Call(model, searching=True, time_limit=seconds, threads=self.threads, warm_start=labels) as call:
            solve_model(call)
        self._keep_search(call.run.best)

    def _branch(self) -> None:
        """Look for a labelling on the relaxation's optimal face, by depth-first branch and bound.

        A branch is dropped once its bound passes the relaxation's optimum, which is far sooner than it would pass
        the least energy. If all are dropped, the least of their bounds holds for every labelling.
        """
        graph, least = self.graph, np.inf
        if self.best.proved or not (pending := self._children(self.relaxed.marginals, ())):
            return
        while pending:
            if self._meets_bound() or self.budget.exhausted():
                return
            fixed = pending.pop()
            call = solve_level(self.model, self.level, self.budget, self.threads, fixed=fixed)
            found = call.run.best
            if found.labels is not None:
                self.best.offer_labels(found.labels)
            paid = sum(graph.unary[graph.label_start[v] + label] - graph.extremes.least[v] for v, label in fixed)
            bound = lowered(paid + _least_excess(found), len(fixed) + 2)
            if found.proved or self._is_above(bound):
                least = min(least, bound)
            elif children := self._children(call.result().marginals, fixed):
                pending += children
            else:
                return
        self.best.offer_bound(Bound(least, "branching", Argument.SEARCH))

    def _children(self, marginals: np.ndarray | None, fixed: Fixed) -> list[Fixed]:
        """Fix the most fractional variable to each label, the likeliest last."""
        if marginals is None or marginals.max(axis=1).min() >= 1 - FEASIBLE_WITHIN:
            return []
        variable = int(marginals.max(axis=1).argmin())
        labels = np.argsort(marginals[variable, : self.model.n_labels[variable]])
        return [(*fixed, (variable, label)) for label in labels.tolist()]


def _leverage(model: Model) -> float:
    """Return how much more a point can gain by a residual in a row of very unequal weights than in an ordinary one."""
    used = [each.weights[each.weights > 0] for each in model.constraints if isinstance(each, Linear)]
    ratio = max((weights.max() // weights.min() for weights in used if len(weights)), default=1)
    return max(float(ratio), 1.0) if ratio < 1 / FEASIBLE_WITHIN else 1 / FEASIBLE_WITHIN


def _least_excess(best: Best) -> float:
    """Return a bound on every labelling's excess, which a proof brings to within rounding of the best one's."""
    if not best.proved or best.labels is None:
        return best.bound.value
    slack = 0.0 if best.counts_units else max(excess_error(best.excess), best.accepted_gap)
    return max(best.bound.value, best.excess - slack)
