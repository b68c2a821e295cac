"""Checks on a user's matrix: symmetry, signs, definiteness, and a finite box that holds an optimum."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from polymrf.arrays import starts_of
from polymrf.errors import InputError, UnsupportedModelError
from polymrf.gaussian.factor import Factor, empty_factor, release_all, solved
from polymrf.gaussian.graph import Graph, components
from polymrf.gaussian.inputs import largest_value, require_moderate
from polymrf.gaussian.pattern import elimination_order
from polymrf.gaussian.problem import FAR, ROUNDING
from polymrf.gaussian.slack import in_energy_units, typical_push
from polymrf.graphs.frustration import balance
from polymrf.graphs.signed import SignedGraph
from polymrf.kernels import kernel
from polymrf.kernels.sums import EPSILON

ASYMMETRY = 1e-10  # relative to the diagonal; more than this is not rounding
CLEAR_DOMINANCE = 1e-3  # share of the diagonal that the rest of its row must leave over


def split_matrix(matrix: Any) -> tuple[Graph, np.ndarray]:
    """Return the negated entries off the diagonal, which may have either sign, and the diagonal."""
    diagonal, size = np.array(matrix.diagonal()), matrix.shape[0]
    unequal = matrix != matrix.T
    if unequal.nnz if issparse(matrix) else unequal.any():
        matrix = _symmetrised(matrix, *unequal.nonzero())
    if not issparse(matrix):
        return Graph(*_off_diagonal(np.require(matrix, requirements=["C", "W"]))), diagonal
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


@kernel
def _off_diagonal(matrix: np.ndarray) -> tuple:
    size, room = len(matrix), 0
    for row in range(size):
        for column in range(size):
            room += matrix[row, column] != 0
    starts, columns, weights = np.zeros(size + 1, np.int64), np.empty(room, np.int64), np.empty(room)
    count = 0
    for row in range(size):
        for column in range(size):
            if matrix[row, column] != 0 and column != row:
                columns[count], weights[count] = column, -matrix[row, column]
                count += 1
        starts[row + 1] = count
    return starts, columns[:count], weights[:count]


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


def require_semidefinite(graph: Graph, diagonal: np.ndarray) -> None:
    """Refuse an indefinite ``diag(diagonal) - weights``."""
    if (graph.degrees() <= diagonal * (1 + ROUNDING)).all():
        return
    order = elimination_order(graph)
    # Rounding acts as a small change of every entry, which can move a late pivot by far more than its own noise.
    raised = diagonal[order] * (1 + _noise(len(order)))
    negative = ~(_factorised(graph.reordered(order), raised, np.ones(len(order), bool))[1] >= 0)
    if negative.any():
        raise UnsupportedModelError(
            f"Q must be positive semidefinite, but is indefinite: x'Qx is negative along a direction that "
            f"moves variable {order[negative][0]}."
        )


def snug_top(
    graph: Graph, diagonal: np.ndarray, linear: np.ndarray, upper: np.ndarray, least: np.ndarray
) -> np.ndarray:
    """`finite_top`, lowered to what it would be without any big-M bounds, whose energies drown the penalties."""
    top = finite_top(graph, diagonal, linear, upper, least)
    reach = np.isfinite(upper) * in_energy_units(top.clip(0), diagonal)
    far = FAR * typical_push(diagonal, linear)
    while (loose := reach > far).any():
        try:
            return np.minimum(top, finite_top(graph, diagonal, linear, np.where(loose, np.inf, upper), least))
        except InputError:  # the problem is unbounded without them, so keep the nearer ones
            far = FAR * reach[loose].min()
    return top


def finite_top(
    graph: Graph, diagonal: np.ndarray, linear: np.ndarray, upper: np.ndarray, least: np.ndarray
) -> np.ndarray:
    """Replace infinite upper bounds by finite ones, at least `least`, that cut off no better solution.

    A point at which no variable is pushed upward will do: clipping to it raises no submodular energy.
    A bound too large to compute with counts as infinite.
    """
    with np.errstate(over="ignore", invalid="ignore"):  # whatever overflows is refused just below
        top = _replace_huge(graph, diagonal, linear, upper, least)
    require_moderate(top, diagonal, "The range of x that Q, b and the bounds allow")
    return top


def _replace_huge(
    graph: Graph, diagonal: np.ndarray, linear: np.ndarray, upper: np.ndarray, least: np.ndarray
) -> np.ndarray:
    unlimited = upper > largest_value(diagonal)
    if not unlimited.any():
        return upper
    pull = graph.pulls(np.where(unlimited, 0, np.maximum(upper, 0))) - linear
    excess = (diagonal - graph.pulls(unlimited))[unlimited]
    if (excess > CLEAR_DOMINANCE * diagonal[unlimited]).all():  # the diagonal dominates, so a constant will do
        return np.where(unlimited, max((pull[unlimited] / excess).max(), least[unlimited].max()), upper)
    order, top = elimination_order(graph), upper.copy()
    ordered = graph.reordered(order)
    top[order] = _unpushed_point(ordered, diagonal[order], pull[order], unlimited[order], least[order], order)
    return np.where(unlimited, top, upper)


def _unpushed_point(
    graph: Graph, diagonal: np.ndarray, pull: np.ndarray, free: np.ndarray, least: np.ndarray, names: np.ndarray
) -> np.ndarray:
    factor, pivots = _factorised(graph, diagonal, free)
    # A singular component has one zero pivot. Holding that variable still leaves a regular system.
    grounded = free & (pivots <= _noise(len(free)) * np.abs(diagonal))
    if grounded.any():
        factor = _factorised(graph, diagonal, free & ~grounded)[0]
    order, starts, _ = components(graph, free)
    part = np.zeros(len(free), np.int64)
    part[order] = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    singular = free & np.isin(part, part[grounded])
    rising = grounded + solved(factor, np.where(singular, graph.pulls(grounded), diagonal))
    gains, noise = np.bincount(part, rising * pull), np.bincount(part, rising * np.abs(pull)) * _noise(len(free))
    endless = grounded & (gains > noise)[part]
    if endless.any():
        raise InputError(
            f"The problem is unbounded: Q is singular along a direction that moves variable {names[endless][0]}, "
            "b'x falls along it, and no bound stops it."
        )
    top, steps = solved(factor, pull), np.zeros(len(free))
    np.maximum.at(steps, part[free], (least - top)[free] / rising[free])
    return np.maximum(top + steps[part] * rising, least)


def _factorised(graph: Graph, diagonal: np.ndarray, free: np.ndarray) -> tuple[Factor, np.ndarray]:
    factor = empty_factor(graph, diagonal)
    return factor, release_all(factor, graph, free, np.zeros(len(free)))


def _noise(size: int) -> float:
    # The relative error that factorising a matrix of this size can leave in a pivot.
    return ROUNDING + 4 * size * EPSILON
