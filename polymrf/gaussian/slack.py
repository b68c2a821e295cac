"""Bound tightening on a forest whose box is far wider than any optimum needs, as big-M bounds make it.

The dynamic programme compares energies at the ends of the box, where rounding would exceed the penalties. If the
gradient at t is nowhere negative, ``E(minimum(x, t)) <= E(x)`` by submodularity, so t may be the top of the box.
"""

import numpy as np

from polymrf.budget import Budget
from polymrf.gaussian.allowances import TRUSTED_PIVOT
from polymrf.gaussian.factor import empty_factor, release_all, solved
from polymrf.gaussian.graph import components
from polymrf.gaussian.problem import FAR, Problem, diagonal, in_energy_units


def take_in_slack(forest: Problem, budget: Budget) -> None:
    """Shrink the box in place, by one linear solve for each side."""
    if forest.stiffness.any():  # a robust problem's energies level off far from the data
        return
    own = diagonal(forest)
    far = FAR * typical_push(own, forest.linear)
    if in_energy_units(np.maximum(forest.high, -forest.low), own).max() > far:
        order = components(forest.graph, np.ones(forest.size, bool))[0][::-1].copy()  # leaves first leave no fill
        ordered = forest.restricted(order, forest.low)
        forest.high[order], forest.low[order] = _top(ordered, far, budget), -_top(ordered.mirrored(), far, budget)


def typical_push(own: np.ndarray, linear: np.ndarray) -> float:
    """The median distance, in energy units, that the variables with a linear term would move alone."""
    pushed = (own > 0) & (linear != 0)
    return float(np.median(np.abs(linear[pushed]) / np.sqrt(own[pushed]))) if pushed.any() else 0.0


def _top(problem: Problem, far: float, budget: Budget) -> np.ndarray:
    # Clipping x to a point at which no variable is pushed upward raises no energy. Tops below `far` stay.
    own = diagonal(problem)
    loose = in_energy_units(problem.high, own) > far
    least = np.maximum(problem.low, problem.floor[np.arange(problem.size), problem.high_state]).clip(0)
    push = (-problem.linear).clip(0) + own * least + problem.graph.pulls(problem.high.clip(0) * ~loose)
    factor = empty_factor(problem.graph, own, budget)
    doubtful = release_all(factor, problem.graph, loose, np.zeros(problem.size), budget) <= TRUSTED_PIVOT * own
    trusted = loose & (solved(factor, doubtful * 1.0) == 0)
    return np.where(trusted, np.minimum(problem.high, 2 * solved(factor, push)), problem.high)  # 2 covers rounding
