"""Checks on a user's matrix: symmetry, signs, definiteness, and a finite box that holds an optimum."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from polymrf.arrays import starts_of
from polymrf.budget import Budget
from polymrf.errors import InputError, TooLargeError, UnsupportedModelError
from polymrf.gaussian.allowances import ROUNDING, pivot_noise
from polymrf.gaussian.factor import Factor, empty_factor, release_all, solved
from polymrf.gaussian.graph import Graph, components, residual
from polymrf.gaussian.inputs import largest_value, require_moderate
from polymrf.gaussian.ordering import elimination_order
from polymrf.gaussian.problem import FAR, in_energy_units
from polymrf.gaussian.slack import typical_push
from polymrf.gaussian.stopping import Stopped
from polymrf.graphs.frustration import balance
from polymrf.graphs.signed import SignedGraph

ASYMMETRY = 1e-10  # relative to the diagonal; more than this is not rounding
UNBALANCED = 2  # ratio of the rest of a row to its diagonal
UNLIKE = 1e6  # ratio of weights
REFINEMENTS = 2  # of a solve that the box rests on
CLEAR_DOMINANCE = 1e-3  # share of the diagonal that the rest of its row must leave over


def split_matrix(matrix: Any) -> tuple[Graph, np.ndarray]:
    """Return the negated entries off the diagonal, which may have either sign, and the diagonal."""
    diagonal, size = np.array(matrix.diagonal()), matrix.shape[0]
    unequal = matrix != matrix.T
    if unequal.nnz if issparse(matrix) else unequal.any():
        matrix = _symmetrised(matrix, *unequal.nonzero())
    if not issparse(matrix):
        return Graph.from_matrix(matrix), diagonal
    rows, columns = np.repeat(np.arange(size), np.diff(matrix.indptr)), matrix.indices.astype(np.int64)
    kept = (rows != columns) & (matrix.data != 0)
    return Graph(starts_of(np.bincount(rows[kept], minlength=size)), columns[kept], -matrix.data[kept]), diagonal


def _symmetrised(matrix: Any, rows: np.ndarray, columns: np.ndarray) -> Any:
    # The listed entries differ from their mirror images, which only rounding may excuse.
    scale = np.sqrt(np.abs(matrix.diagonal()))
    broken = np.abs(matrix[rows, columns] - matrix[columns, rows]) > ASYMMETRY * scale[rows] * scale[columns]
    if broken.any():
        row, column = rows[broken][0], columns[broken][0]
        raise InputError(
            f"Q must be symmetric, but Q[{row}, {column}] is {matrix[row, column]} "
            f"and Q[{column}, {row}] is {matrix[column, row]}."
        )
    return (matrix + matrix.T) / 2


def balancing_signs(graph: Graph) -> np.ndarray:
    """Signs for the variables that make every weight positive."""
    size, opposed = graph.size, graph.weights < 0
    if not opposed.any():
        return np.ones(size)
    ends = np.column_stack([graph.owners(), graph.neighbours])
    once = ends[:, 0] < ends[:, 1]
    found = balance(SignedGraph(size, ends[once], opposed[once]))
    if found.cycle is not None:
        raise UnsupportedModelError(
            f"Q has an odd number of positive entries off the diagonal along the cycle of variables {found.cycle}, "
            "so no change of the variables' signs removes them. The problem is then not submodular, "
            "and NP-hard in general."
        )
    signs = np.ones(size)
    signs[found.flips] = -1.0
    return signs


def balancing_units(graph: Graph, diagonal: np.ndarray) -> np.ndarray | None:
    """Powers of two that bring the diagonal near 1; None unless they bring the matrix much nearer to dominance.

    Between variables in different units, edge terms and curvatures are far larger than their sum, which loses digits.
    """
    own = np.where(diagonal > 0, diagonal, np.inf)
    excess = (graph.degrees() / own).max(initial=0)
    if excess <= UNBALANCED:
        return None
    units = np.ldexp(1.0, -(np.frexp(diagonal)[1] // 2))
    return units if UNBALANCED * (graph.pulls(units) / (own * units)).max() < excess else None


def require_semidefinite(graph: Graph, diagonal: np.ndarray, budget: Budget) -> None:
    """Refuse an indefinite ``diag(diagonal) - weights``."""
    if (graph.degrees() <= diagonal * (1 + ROUNDING)).all():
        return
    order = elimination_order(graph, budget)
    # Rounding acts as a small change of every entry, which can move a late pivot by far more than its own noise.
    raised = diagonal[order] * (1 + pivot_noise(len(order)))
    negative = ~(_factorised(graph.reordered(order), raised, np.ones(len(order), bool), budget)[1] >= 0)
    if negative.any():
        raise UnsupportedModelError(
            f"Q must be positive semidefinite, but is indefinite: x'Qx is negative along a direction that "
            f"moves variable {order[negative][0]}."
        )


def is_too_stiff(graph: Graph, curvature: np.ndarray, budget: Budget) -> bool:
    """Whether edges drown some curvature, so that a pivot is mere rounding. Only graphs with cycles are factorised."""
    diagonal, everything = curvature + graph.degrees(), np.ones(len(curvature), bool)
    if not ((curvature > 0) & (curvature < ROUNDING * diagonal)).any() or not components(graph, everything)[2].any():
        return False
    return _cautious_factor(graph, diagonal, everything, budget) is None


def gain_left(graph: Graph, curvature: np.ndarray, forces: np.ndarray, free: np.ndarray, budget: Budget) -> float:
    """Bound what the `free` variables can gain from these forces on them, which is ``forces @ inv(Q) @ forces / 2``.

    Return 0 where the weights are so alike that the solvers' own steps are accurate.
    """
    heaviest, fits = max(graph.weights.max(initial=0), curvature.max(initial=0)), curvature[curvature > 0]
    lightest = fits.min(initial=np.inf if len(fits) == graph.size else graph.weights.min(initial=np.inf))
    if not forces.any() or heaviest < UNLIKE * lightest:
        return 0.0
    if (found := _cautious_factor(graph, curvature + graph.degrees(), free, budget)) is None:
        return np.inf
    factor, order = found
    return float(forces[order] @ solved(factor, forces[order])) / 2


def _cautious_factor(
    graph: Graph, diagonal: np.ndarray, free: np.ndarray, budget: Budget
) -> tuple[Factor, np.ndarray] | None:
    """Factorise with the diagonal lowered by its rounding, which can only raise the inverse. Also return the order.

    Return None if a pivot is then negative, or if time or memory runs out.
    """
    try:
        order = elimination_order(graph, budget)
        factor, pivots = _factorised(graph.reordered(order), diagonal[order] * (1 - ROUNDING), free[order], budget)
    except (Stopped, TooLargeError):
        return None
    return (factor, order) if (pivots >= 0).all() else None


def snug_top(
    graph: Graph, diagonal: np.ndarray, linear: np.ndarray, upper: np.ndarray, least: np.ndarray, budget: Budget
) -> tuple[np.ndarray, float]:
    """`finite_top`, computed as if big-M bounds were absent: at those, rounding would exceed the penalties.

    Also returns how much better a point between this top and those bounds can be.
    """
    top = finite_top(graph, diagonal, linear, upper, least, budget)
    reach = np.isfinite(upper) * in_energy_units(top.clip(0), diagonal)
    far = FAR * typical_push(diagonal, linear)
    while (loose := reach > far).any():
        try:
            snug, slack = _replace(graph, diagonal, linear, upper, loose, least, budget)
            return np.minimum(top, snug), slack
        except InputError:  # the problem is unbounded without them, so keep the nearer ones
            far = FAR * reach[loose].min()
    return top, 0.0


def finite_top(
    graph: Graph, diagonal: np.ndarray, linear: np.ndarray, upper: np.ndarray, least: np.ndarray, budget: Budget
) -> np.ndarray:
    """Replace infinite upper bounds by finite ones, at least `least`, that cut off no better solution.

    Any t at which the gradient is nowhere negative will do, since submodularity gives ``E(minimum(x, t)) <= E(x)``.
    A bound too large to compute with counts as infinite.
    """
    return _replace(graph, diagonal, linear, upper, np.zeros(len(upper), bool), least, budget)[0]


@np.errstate(over="ignore", invalid="ignore")  # whatever overflows is refused at the end
def _replace(
    graph: Graph,
    diagonal: np.ndarray,
    linear: np.ndarray,
    upper: np.ndarray,
    loose: np.ndarray,
    least: np.ndarray,
    budget: Budget,
) -> tuple[np.ndarray, float]:
    huge = upper > largest_value(diagonal)
    free, top, slack = huge | loose, upper, 0.0
    if free.any():
        pull = graph.pulls(np.where(free, 0, np.maximum(upper, 0))) - linear
        excess = (diagonal - graph.pulls(free))[free]
        if (excess > CLEAR_DOMINANCE * diagonal[free]).all():  # the diagonal dominates, so a constant will do
            top = np.where(free, max((pull[free] / excess).max(), least[free].max()), upper)
        else:
            order, top = elimination_order(graph, budget), upper.copy()
            data = diagonal[order], pull[order], free[order], least[order], np.where(huge, np.inf, upper)[order]
            top[order], slack = _unpushed_point(graph.reordered(order), *data, order, budget)
            top = np.where(free, top, upper)
    require_moderate(top, diagonal, "The range of x that Q, b and the bounds allow")
    return top, slack


def _unpushed_point(
    graph: Graph,
    diagonal: np.ndarray,
    pull: np.ndarray,
    free: np.ndarray,
    least: np.ndarray,
    most: np.ndarray,
    names: np.ndarray,
    budget: Budget,
) -> tuple[np.ndarray, float]:
    factor, pivots = _factorised(graph, diagonal, free, budget)
    # A singular component has one zero pivot. Holding that variable still leaves a regular system.
    grounded = free & (pivots <= pivot_noise(len(free)) * np.abs(diagonal))
    if grounded.any():
        factor = _factorised(graph, diagonal, free & ~grounded, budget)[0]
    order, starts, _ = components(graph, free)
    part = np.zeros(len(free), np.int64)
    part[order] = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    singular = free & np.isin(part, part[grounded])
    rising = grounded + solved(factor, np.where(singular, graph.pulls(grounded), diagonal))
    gains, noise = np.bincount(part, rising * pull), np.bincount(part, rising * np.abs(pull)) * pivot_noise(len(free))
    endless = grounded & (gains > noise)[part]
    if endless.any():
        raise InputError(
            f"The problem is unbounded: Q is singular along a direction that moves variable {names[endless][0]}, "
            "b'x falls along it, and no bound stops it."
        )
    top, steps = solved(factor, pull), np.zeros(len(free))
    for _ in range(REFINEMENTS):
        top += solved(factor, residual(graph, diagonal, top, pull))
    np.maximum.at(steps, part[free], (least - top)[free] / rising[free])
    forces, resistance = residual(graph, diagonal, top, pull), -residual(graph, diagonal, rising, 0 * pull) * free
    flat = free & np.isin(part, part[free & (resistance <= diagonal / 2)])
    room = np.full(len(gains), np.inf)
    np.minimum.at(room, part[flat], (most - top)[flat] / rising[flat])
    slack = _gain_beyond(factor, part, rising, forces * flat, resistance, np.where(room < np.inf, room, 0).clip(0))
    return np.maximum(top + steps[part] * rising, least), slack


def _gain_beyond(
    factor: Factor, part: np.ndarray, rising: np.ndarray, forces: np.ndarray, resistance: np.ndarray, room: np.ndarray
) -> float:
    """What the components gain by going on along `rising`, for the `room` that each has before a finite bound.

    Where the `resistance` ``Q @ rising`` is mere rounding, even a slope that passed for noise gains something. It is
    measured from the `forces` left at the top, which are tiny and so cancel least.
    """
    noise, stray = pivot_noise(len(part)), np.abs(resistance)
    slopes = np.bincount(part, rising * (forces - noise * np.abs(forces))).clip(0)
    # What curvature is left, once the error of `rising` is taken off, may end the gain sooner.
    bends = np.bincount(part, rising * (resistance - noise * stray) - 2 * stray * solved(factor, stray))
    distances = np.minimum(room, np.divide(slopes, bends, out=room.copy(), where=bends > 0))
    return float(2 * slopes @ distances)  # 2 covers the error of `rising`


def _factorised(graph: Graph, diagonal: np.ndarray, free: np.ndarray, budget: Budget) -> tuple[Factor, np.ndarray]:
    factor = empty_factor(graph, diagonal, budget)
    return factor, release_all(factor, graph, free, np.zeros(len(free)), budget)
