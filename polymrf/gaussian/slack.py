"""Boxes far wider than any optimum needs, as big-M bounds make them: spotting, shrinking and paying for them.

The solvers compare energies at the ends of the box, which would drown the penalties.
"""

import numpy as np

from polymrf.gaussian.factor import empty_factor, release_all, solved
from polymrf.gaussian.graph import components
from polymrf.gaussian.problem import ABOVE, BELOW, FAR, ROUNDING, Problem, diagonal, force_noise, gradient, lone_sizes

TRUSTED_PIVOT = 1e-12  # relative to the diagonal; a smaller one may be a singular matrix's


def take_in_slack(forest: Problem) -> float:
    """Shrink the box in place, by one linear solve for each side.

    Returns what rounding can hide where it stays far wider than the data, as a singular matrix may leave it.
    """
    if forest.stiffness.any():  # a robust problem's energies level off far from the data
        return 0.0
    own = diagonal(forest)
    far = FAR * typical_push(own, forest.linear)
    if in_energy_units(np.maximum(forest.high, -forest.low), own).max() > far:
        order = components(forest.graph, np.ones(forest.size, bool))[0][::-1].copy()  # leaves first leave no fill
        ordered = forest.restricted(order, forest.low)
        forest.high[order], forest.low[order] = _top(ordered, far), -_top(ordered.mirrored(), far)
    return hidden_by_width(forest, FAR**2)


def hidden_by_width(problem: Problem, ratio: float) -> float:
    """What rounding can hide where the box is over `ratio` times wider than any variable's own terms ask for."""
    widths = problem.high - problem.low
    wide = in_energy_units(widths, diagonal(problem))[_is_far(problem, widths, ratio)]
    return ROUNDING * float(wide @ wide)


def hidden_at_far_bounds(problem: Problem, widths: np.ndarray) -> float:
    """What a force too small to tell from rounding at a very distant bound could gain on the way there."""
    far = _is_far(problem, widths, FAR)
    return float(force_noise(problem, widths * far) @ (widths * far))


def left_to_gain(problem: Problem, x: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> float:
    """The most that the nonzeros of `x` could gain by following their forces to bounds that lie very far away.

    Rounding at such a bound can lift x off it along a null vector, and pivoting never goes back.
    """
    slope = gradient(problem, x)
    push, room = (np.abs(slope) - force_noise(problem, x)).clip(0), np.where(slope > 0, x - lower, upper - x)
    far = (x != 0) & _is_far(problem, room, FAR)
    return float(2 * push[far] @ room[far])  # 2 covers the noise


def _is_far(problem: Problem, distances: np.ndarray, ratio: float) -> np.ndarray:
    # Which of these distances, one a variable, are over `ratio` times what any variable's own terms ask for.
    own = diagonal(problem)
    return in_energy_units(distances, own) > ratio * in_energy_units(_wanted_sizes(problem), own).max(initial=0)


def _wanted_sizes(problem: Problem) -> np.ndarray:
    # How far from zero each variable's own terms or bounds take it. Where every row's diagonal dominates, the
    # edges cancel nothing and are left out, so that stiff smoothing does not make the data's range look wide.
    sizes = np.maximum(lone_sizes(problem), np.maximum(problem.floor[:, ABOVE], -problem.ceiling[:, BELOW]))
    if (problem.curvature < 0).any():
        return sizes
    return np.maximum(sizes, np.abs(problem.linear) / np.where(problem.curvature > 0, problem.curvature, np.inf))


def in_energy_units(x: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Rescale each variable to a diagonal entry of 1, so that variables in different units can be compared."""
    return x * np.sqrt(own.clip(0))


def typical_push(own: np.ndarray, linear: np.ndarray) -> float:
    """The median distance, in energy units, that the variables with a linear term would move alone."""
    pushed = (own > 0) & (linear != 0)
    return float(np.median(np.abs(linear[pushed]) / np.sqrt(own[pushed]))) if pushed.any() else 0.0


def _top(problem: Problem, far: float) -> np.ndarray:
    # Clipping x to a point at which no variable is pushed upward raises no energy. Tops below `far` stay.
    own = diagonal(problem)
    loose = in_energy_units(problem.high, own) > far
    least = np.maximum(problem.low, problem.floor[np.arange(problem.size), problem.high_state]).clip(0)
    push = (-problem.linear).clip(0) + own * least + problem.graph.pulls(problem.high.clip(0) * ~loose)
    factor = empty_factor(problem.graph, own)
    doubtful = release_all(factor, problem.graph, loose, np.zeros(problem.size)) <= TRUSTED_PIVOT * own
    trusted = loose & (solved(factor, doubtful * 1.0) == 0)
    return np.where(trusted, np.minimum(problem.high, 2 * solved(factor, push)), problem.high)  # 2 covers rounding
