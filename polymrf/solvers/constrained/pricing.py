"""Lagrangian relaxation of the constraints' rows, which leaves a plain graph for any method.

For multipliers y >= 0, a labelling that meets the rows W x <= b has ``excess(x) >= excess(x) + y @ (W x - b)``. The
right side is the excess of a graph with other unary costs, plus a constant.
"""

import math
from typing import NamedTuple

import numpy as np

from polymrf.evidence import Argument, Bound, DerivedDuals, steps_for
from polymrf.evidence.steps import Step, joined, step
from polymrf.model import FactorGraph, Model
from polymrf.model.constraint_sets import RowSet
from polymrf.rounding import lowered, sum_error
from polymrf.solvers.core.best import Best, Goal
from polymrf.solvers.core.run import Run


class Priced(NamedTuple):
    """Where the rows hold, the source's excess is at least ``graph``'s, plus `offset`, less `refund`."""

    graph: FactorGraph
    rows: RowSet
    multipliers: np.ndarray
    offset: float
    refund: float
    roundings: int

    @property
    def step(self) -> Step:
        used = self.multipliers > 0
        return step("price", self.rows.owner[used], self.rows.place[used], self.multipliers[used])

    def lift(self, bound: float) -> float:
        """Turn a bound on the priced excess into one on the source's."""
        if not self.roundings:
            return bound
        return lowered(self.offset + bound, self.roundings) - self.refund - sum_error(3, abs(self.refund))

    def window(self, excess: float) -> float:
        """Return at least the priced excess of any labelling that meets the rows and has at most this excess."""
        return excess + self.refund - self.offset + sum_error(2 * self.roundings, excess + abs(self.refund))


def priced(graph: FactorGraph, rows: RowSet, multipliers: np.ndarray, forbidden: np.ndarray | None = None) -> Priced:
    """Price the rows, for the labellings that take none of the `forbidden` labels."""
    if forbidden is None and not multipliers.any():
        return Priced(graph, rows, multipliers, 0.0, 0.0, 0)
    n, charges = graph.n_variables, multipliers[rows.row] * rows.weights
    own = graph.unary - graph.extremes.least[:n].repeat(graph.n_labels)
    if forbidden is not None:
        own[forbidden] = np.inf
    target = graph.with_unary(own + np.bincount(rows.labels, charges, len(own)))
    # A cost less its least, a product, the sum of a label's charges, and the four of a reduction.
    roundings = int(np.bincount(rows.labels).max(initial=0)) + 6
    offset, refund = math.fsum(target.extremes.least[:n].data), math.fsum(multipliers * rows.limits)
    return Priced(target, rows, multipliers, offset, refund, roundings)


def priced_run(
    run: Run,
    pricing: Priced,
    goal: Goal,
    seconds: float | None = None,
    passes_bounds: bool = True,
    connected: Model | None = None,
) -> Run:
    """Return a child on the priced graph, whose bounds and feasible labellings are passed up as they are found."""
    child = Run(found := Best(pricing.graph, goal, connected), seconds, run.threads, run)

    def pass_labels() -> None:
        assert found.labels is not None
        run.offer_labels(found.labels)

    def pass_bound(_: Bound) -> None:
        bound = found.bound
        if (value := pricing.lift(bound.value)) <= (run.best.dual if bound.is_dual else run.best.bound).value:
            return
        steps = joined(pricing.step, steps_for(pricing.graph, bound))
        run.offer_bound(
            value,
            bound.stage,
            DerivedDuals(steps) if bound.is_dual else Argument.OPEN_SEARCH,
            None if bound.is_dual else steps,
        )

    child.on_labels = pass_labels
    if passes_bounds:
        child.on_bound = pass_bound
        pass_bound(found.bound)
    return child
