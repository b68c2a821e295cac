"""Shrinking a forest's box where it is far wider than any optimum needs, as big-M bounds make it.

The dynamic programme compares energies at the ends of the box, which would drown the penalties.
"""

import numpy as np

from polymrf.gaussian.factor import empty_factor, release_all, solved
from polymrf.gaussian.graph import components
from polymrf.gaussian.problem import FAR, ROUNDING, Problem, diagonal, lone_sizes

TRUSTED_PIVOT = 1e-12  # relative to the diagonal; a smaller one may be a singular matrix's


def take_in_slack(forest: Problem) -> float:
    """Shrink the box in place, by one linear solve for each side.

    Returns what rounding can hide where it stays far wider than the data, as a singular matrix may leave it.
    """
    if forest.stiffness.any():  # a robust problem's energies level off far from the data
        return 0.0
    sizes = lone_sizes(forest)
    far = FAR * np.median(sizes)
    if max(forest.high.max(), -forest.low.min()) > far:
        order = components(forest.graph, np.ones(forest.size, bool))[0][::-1].copy()  # leaves first leave no fill
        ordered = forest.restricted(order, forest.low)
        forest.high[order], forest.low[order] = _top(ordered, far), -_top(ordered.mirrored(), far)
    widths = forest.high - forest.low
    wide = widths > FAR**2 * sizes.max()
    return ROUNDING * float(diagonal(forest)[wide] @ widths[wide] ** 2)


def _top(problem: Problem, far: float) -> np.ndarray:
    # Clipping x to a point at which no variable is pushed upward raises no energy. Tops below `far` stay.
    own, loose = diagonal(problem), problem.high > far
    least = np.maximum(problem.low, problem.floor[np.arange(problem.size), problem.high_state]).clip(0)
    push = (-problem.linear).clip(0) + own * least + problem.graph.pulls(problem.high.clip(0) * ~loose)
    factor = empty_factor(problem.graph, own)
    doubtful = release_all(factor, problem.graph, loose, np.zeros(problem.size)) <= TRUSTED_PIVOT * own
    trusted = loose & (solved(factor, doubtful * 1.0) == 0)
    return np.where(trusted, np.minimum(problem.high, 2 * solved(factor, push)), problem.high)  # 2 covers rounding
