"""Observations on a graph: checking them, and posing the sparse and robust models."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from polymrf.arrays import finite_array, real_array
from polymrf.budget import Budget
from polymrf.errors import InputError
from polymrf.gaussian.allowances import (
    ROUNDING,
    TOLERANCE,
    denoising_bound,
    loss_noise,
    window_noise,
)
from polymrf.gaussian.engine import solve
from polymrf.gaussian.graph import Graph, components
from polymrf.gaussian.inputs import each, empty_ranges, nonnegative_weights, require_moderate, weighted_edges
from polymrf.gaussian.levels import flat_point, savings
from polymrf.gaussian.matrices import gain_left, is_too_stiff
from polymrf.gaussian.persistency import local_minimum, separable_gap
from polymrf.gaussian.problem import ABOVE, BELOW, HELD, TINY, Problem, gradient, indicator_problem
from polymrf.gaussian.solution import Solution, verdict

WIDENING = 1.5  # of the window's margin, each time that it proves too narrow
TAIL = 5  # one observation in so many, at each end, lies outside the bulk of the data
MEDIAN_SQUARED_NORMAL = 0.454936423


@dataclass(frozen=True, eq=False)
class Signal:
    """Observations on a graph, checked and flattened. The graph's weights are twice `smooth`."""

    shape: tuple[int, ...]
    observed: np.ndarray
    graph: Graph
    fit: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    @classmethod
    def checked(
        cls, a: ArrayLike, edges: Any, fit: ArrayLike, smooth: ArrayLike, lower: ArrayLike, upper: ArrayLike
    ) -> "Signal":
        if np.ma.is_masked(a):
            raise InputError("a has masked entries. Fill them with any number and give them a fit of 0.")
        observed = finite_array(a, "a")
        shape = observed.shape
        pairs, factors = weighted_edges(edges, shape)
        weights = 2 * factors * nonnegative_weights(smooth, (len(pairs),), "smooth")
        graph = Graph.from_edges(observed.size, pairs[:, 0], pairs[:, 1], weights)
        low, high = (each(real_array(bound, name), shape, name) for bound, name in ((lower, "lower"), (upper, "upper")))
        fits = nonnegative_weights(fit, shape, "fit")
        all_weights = np.append(fits, weights)
        require_moderate(observed, all_weights, "a")
        require_moderate(np.clip(0, low, high)[~empty_ranges(low, high)], all_weights, "The x that the bounds ask for")
        return cls(shape, observed.ravel(), graph, fits, low, high)

    def misfits(self, x: np.ndarray) -> np.ndarray:
        return self.fit * (x - self.observed) ** 2

    def loss(self, x: np.ndarray, kept: np.ndarray | bool = True) -> float:
        """The objective without penalties."""
        return float(self.misfits(x).sum(where=kept)) + self.graph.energy(x)

    def least_visible_loss(self, x: np.ndarray) -> float:
        """The loss that rounding errors in `x` could cause by themselves."""
        return loss_noise(self.graph, self.fit, self.observed, x)

    def ceiling_loss(self, x: np.ndarray | float) -> float:
        """The loss of the feasible point nearest to `x`, which bounds the least loss from above."""
        return np.inf if self._infeasible() else self.loss(np.clip(x, self.lower, self.upper))

    def noise_variance(self) -> float | None:
        """Estimate the noise where `fit` is 1 from differences along edges, by their median so as to ignore jumps."""
        first, second = self.graph.owners(), self.graph.neighbours
        seen = (self.fit[first] > 0) & (self.fit[second] > 0)
        if not seen.any():
            return None
        first, second = first[seen], second[seen]
        squares = (self.observed[first] - self.observed[second]) ** 2 / (1 / self.fit[first] + 1 / self.fit[second])
        return float(np.median(squares) / MEDIAN_SQUARED_NORMAL or squares.mean())

    def sparse(self, penalty: ArrayLike, budget: Budget) -> Solution:
        penalties = nonnegative_weights(penalty, self.shape, "penalty")
        if self._infeasible():
            return self._no_solution()
        values = self.observed[self.fit > 0]
        low, high = self._box(self._hull(values.min(initial=0), values.max(initial=0)))
        charged = (penalties > 0) & (low <= 0) & (high >= 0)
        curvature = 2 * self.fit
        problem = indicator_problem(self.graph, curvature, -curvature * self.observed, penalties, low, high, charged)
        whole, is_stiff = problem.copy_box(), is_too_stiff(self.graph, curvature, budget)
        x, gap = solve(problem, budget)
        objective, zeros = self.loss(x) + penalties[x != 0].sum(), np.zeros(len(x))
        # The fit's force is taken from the difference, in which a heavy fit cancels no digits.
        forces = curvature * (self.observed - x) - gradient(problem._replace(curvature=zeros, linear=zeros), x)
        movable = ((x != 0) | ~charged) & ((self.lower < x) | (forces > 0)) & ((x < self.upper) | (forces < 0))
        # With weights far apart in size, the solvers may have stopped short. Convexity can always be trusted.
        left = np.inf if is_stiff else gain_left(self.graph, curvature, forces * movable, movable, budget)
        gap = max(gap, left if left <= TOLERANCE * objective else separable_gap(whole, x))
        return self._solution(x, x != 0, objective, gap, 0.0)

    def robust(self, penalty: ArrayLike, budget: Budget) -> Solution:
        """Solve with the far outliers clipped to a window round the other observations, since they slow the search.

        Clipping x and the data alike raises no term, which makes that a relaxation. It is exact if every clipped
        observation is dropped; if not, the window widens.
        """
        penalties = nonnegative_weights(penalty, self.shape, "penalty")
        if self._infeasible():
            return self._no_solution()
        counts = (self.fit > 0) & (penalties > 0)
        centre, core, margins = self._first_window(penalties, counts)
        while True:
            window = self._hull(*(core + np.array([-1, 1]) * margins))
            problem = self._robust_problem(penalties, counts, window, centre)
            clipped = counts & np.array([self.observed < window[0], self.observed > window[1]])
            if clipped.any() and not budget.exhausted() and (wanted := _narrow_sides(problem, clipped, budget)).any():
                margins[wanted] *= WIDENING
                continue
            step, gap = solve(problem, budget)
            wanted = _kept_sides(problem, step, clipped)
            if not wanted.any() or budget.exhausted():
                break
            margins[wanted] *= WIDENING**2
        return self._robust_solution(problem, step, gap, centre, exact=not wanted.any())

    def _robust_solution(self, problem: Problem, step: np.ndarray, gap: float, centre: float, exact: bool) -> Solution:
        # `step` is from `centre`. If the clipped problem is `exact`, only rounding can make the true objective higher.
        penalties = problem.cost[:, ABOVE]
        x = np.where(step == self.observed - centre, self.observed, step + centre).clip(self.lower, self.upper)
        misfits = self.misfits(x)
        objective = np.minimum(misfits, penalties).sum() + self.graph.energy(x)
        relaxed = np.minimum(self.fit * (step - problem.anchor) ** 2, penalties).sum() + self.graph.energy(step)
        excess = max(objective - relaxed, 0.0)
        rounding = window_noise(problem, self.fit, objective) + (excess if exact else 0.0)
        return self._solution(x, misfits > penalties, objective, gap + excess, rounding)

    def _first_window(self, penalties: np.ndarray, counts: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        # The median, the range of the bulk of the data, and how far beyond it a lone observation is dropped.
        values = np.sort(self.observed[counts]) if counts.any() else np.zeros(1)
        centre, tail = values[len(values) // 2], len(values) // TAIL
        if not counts.any() or not components(self.graph, np.ones(counts.size, bool))[2].any():
            return centre, values[[0, -1]], np.zeros(2)
        ties = self.graph.degrees()[counts] / 2
        reaches = penalties[counts] * (1 / self.fit[counts] + 1 / np.where(ties > 0, ties, np.inf))
        margin = max(WIDENING * np.sqrt(reaches.mean()), ROUNDING * np.abs(values[[tail, -1 - tail]]).max(), TINY)
        return centre, values[[tail, -1 - tail]], np.full(2, margin)

    def _robust_problem(
        self, penalties: np.ndarray, counts: np.ndarray, window: tuple[float, float], centre: float
    ) -> Problem:
        # The model is the same about any origin, and rounds least about the median.
        anchor = self.observed.clip(*window)
        values = anchor[counts] if counts.any() else np.array(window)
        low, high = (side - centre for side in self._box(self._hull(values.min(), values.max())))
        zeros, walls = np.zeros(len(low)), (np.column_stack([side] * 3) for side in (low, high))
        box = low, high, np.where(counts, BELOW, HELD), np.where(counts, ABOVE, HELD)
        cost = np.outer(penalties, [1.0, 0.0, 1.0])
        return Problem._make((self.graph, zeros, zeros, anchor - centre, 2 * self.fit * counts, *walls, cost, *box))

    def _infeasible(self) -> bool:
        return bool(empty_ranges(self.lower, self.upper).any())

    def _hull(self, least: float, most: float) -> tuple[float, float]:
        # Widen a range until clipping x to it breaks no bound.
        return min(least, self.upper.min(initial=np.inf)), max(most, self.lower.max(initial=-np.inf))

    def _box(self, hull: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
        # Clipping x to the range of the data raises no term.
        return np.maximum(self.lower, hull[0]), np.minimum(self.upper, hull[1])

    def _no_solution(self) -> Solution:
        return Solution(np.full(self.shape, np.nan), np.zeros(self.shape, bool), np.inf, np.inf, "infeasible")

    def _solution(self, x: np.ndarray, support: np.ndarray, objective: float, gap: float, rounding: float) -> Solution:
        objective, blur = float(objective), self.least_visible_loss(x)
        bound = denoising_bound(objective, gap, blur)
        status = verdict(min(gap, objective), TOLERANCE * objective + rounding + blur)
        return Solution(x.reshape(self.shape) + 0.0, support.reshape(self.shape), objective, bound, status)


def _narrow_sides(problem: Problem, clipped: np.ndarray, budget: Budget) -> np.ndarray:
    # The sides of the window where a guess keeps clipped observations, or is worse than keeping them alone.
    guess = max(local_minimum(problem, budget), flat_point(problem), key=lambda x: savings(problem, x))
    piles = clipped @ problem.cost[:, ABOVE]
    return _kept_sides(problem, guess, clipped) | ((piles > 0) & (piles > savings(problem, guess)))


def _kept_sides(problem: Problem, x: np.ndarray, clipped: np.ndarray) -> np.ndarray:
    # For each side of the window, whether x keeps an observation that was clipped there.
    return (clipped & (problem.stiffness * (x - problem.anchor) ** 2 / 2 < problem.cost[:, ABOVE])).any(axis=1)
