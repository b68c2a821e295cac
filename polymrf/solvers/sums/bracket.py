"""What the methods for sums share: the tightest bounds so far, the best guesses, the clock and the callback."""

import math
from collections.abc import Callable
from enum import IntEnum
from typing import Any, Protocol

import numpy as np

from polymrf.budget import Budget, TimeLimit
from polymrf.errors import SolverError
from polymrf.kernels.sums import accurate_sum
from polymrf.model import FactorGraph, Model
from polymrf.rounding import sum_error

HISTORY_ROW = np.dtype([("iteration", np.int64), ("seconds", float), ("lower", float), ("upper", float)])
# A merged cost, a cost less its least, the floor's sum, the sum with the floor, and a few to spare for callers.
_ROUNDINGS = 8


class Marginals(Protocol):
    def of_variables(self) -> np.ndarray:
        """Return the probabilities, laid out as the graph's unary costs."""

    def of_terms(self, terms: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Return the tables of terms that have this shape, counting the variables' own first."""


class TableMarginals:
    """Probabilities laid out as the graph's entries."""

    def __init__(self, graph: FactorGraph, entries: np.ndarray) -> None:
        self._entries, self._start, self._n_unary = entries, graph.entry_start, len(graph.unary)

    def of_variables(self) -> np.ndarray:
        return self._entries[: self._n_unary]

    def of_terms(self, terms: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        return self._entries[self._start[terms, None] + np.arange(math.prod(shape))].reshape(-1, *shape)


class UnaryMarginals:
    """What the variables' own costs say, for a run that stopped before it knew more."""

    def __init__(self, graph: FactorGraph) -> None:
        self._graph = graph

    def of_variables(self) -> np.ndarray:
        graph = self._graph
        weights = np.exp(graph.extremes.least[: graph.n_variables].repeat(graph.n_labels) - graph.unary)
        return weights / np.add.reduceat(weights, graph.label_start[:-1]).repeat(graph.n_labels)

    def of_terms(self, terms: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        (scope, start), chances, tables = self._graph.scopes, self.of_variables(), np.ones(len(terms))
        for axis, count in enumerate(shape):
            own = chances[self._graph.label_start[scope[start[terms] + axis], None] + np.arange(count)]
            tables = np.einsum("t...,ta->t...a", tables, own)
        return tables


class Trust(IntEnum):
    """A guess replaces one of the same rank or a lower."""

    NONE = 0
    BOUND = 1
    BETHE = 2
    SAMPLED = 3
    EXACT = 4


class Bracket(Budget):
    """Methods offer bounds on the logarithm of the sum of exp(-excess), which no constant in the costs changes.

    The `model` has nothing but its graph.
    """

    def __init__(
        self, model: Model, within: TimeLimit, callback: Callable[[Any], Any] | None = None, bar: Any = None
    ) -> None:
        super().__init__(None, within)
        graph = self.graph = model.graph
        self.model, self._within, self._callback, self._bar = model, within, callback, bar
        #: Switch variables are minimised over. Summing over them gives more, which keeps upper bounds valid.
        self.has_switches = graph.n_variables > model.n_variables
        log_count = accurate_sum(np.log(graph.n_labels))
        #: At least the logarithm of the number of labellings, which bounds every entropy.
        self.most = log_count + sum_error(4, log_count)
        self.lower, self.upper = -math.inf, self.most
        self.lower_stage = self.upper_stage = "floor"
        self.marginals: Marginals | None = None
        self.estimate, self.trust = math.nan, Trust.NONE
        self.rows: list[tuple[int, float, float, float]] = []
        self.max_iterations, self.tolerance = math.inf, 0.0

    @property
    def gap(self) -> float:
        return 0.0 if self.upper == -math.inf else self.upper - self.lower

    def should_stop(self) -> bool:
        return self.trust == Trust.EXACT or self.gap <= self.tolerance or self.exhausted()

    def offer_lower(self, value: float, stage: str) -> None:
        if value > self.lower:
            self.lower, self.lower_stage = value, stage
            self._check()

    def offer_upper(self, value: float, stage: str) -> None:
        if value < self.upper:
            self.upper, self.upper_stage = value, stage
            self._check()

    def offer_guess(self, estimate: float, marginals: Marginals | None, trust: Trust) -> None:
        if trust >= self.trust:
            self.estimate, self.marginals, self.trust = estimate, marginals, trust

    def offer_exact(self, lower: float, value: float, upper: float, marginals: Marginals | None, stage: str) -> None:
        self.offer_lower(lower, stage)
        self.offer_upper(upper, stage)
        self.offer_guess(value, marginals, Trust.EXACT)
        self.lower_stage = self.upper_stage = stage
        self.record()

    def offer_infeasible(self, stage: str) -> None:
        self.offer_exact(-math.inf, -math.inf, -math.inf, None, stage)

    def limits(self) -> tuple[float, float]:
        """Return the bracket on ln Z itself."""
        if self.upper == -math.inf:
            return -math.inf, -math.inf
        floor = self.graph.floor
        return self.lower - floor - self._blur(self.lower), self.upper - floor + self._blur(self.upper)

    def record(self) -> None:
        """End an iteration: add a row to the history, and tell the progress bar and the callback."""
        row = len(self.rows) + 1, self._within.seconds, *self.limits()
        self.rows.append(row)
        if self._bar is not None:
            self._bar.set_postfix_str(f"ln Z in [{row[2]:.10g}, {row[3]:.10g}]", refresh=False)
            self._bar.update()
        try:
            if self._callback is not None and self._callback(np.rec.array([row], HISTORY_ROW)[0]):
                self.stop("callback")
        except KeyboardInterrupt:
            self.stop("interrupt")
        if len(self.rows) >= self.max_iterations:
            self.stop("max_iterations")

    def _blur(self, value: float) -> float:
        # Scaling the excess by 1 ± e moves the value by at most e times its distance from `most`.
        return sum_error(_ROUNDINGS, self.graph.totals.magnitude + abs(value) + self.most)

    def _check(self) -> None:
        if self.lower > self.upper + (self._blur(self.upper) if self.upper > -math.inf else 0.0):
            raise SolverError(
                f"The lower bound from {self.lower_stage}, {self.lower}, is above the upper bound from "
                f"{self.upper_stage}, {self.upper}. This is a bug in polymrf."
            )
