"""Checks on a user's matrix: symmetry, signs, definiteness, and a finite box that holds an optimum."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse
from scipy.sparse.csgraph import connected_components

from polymrf.arrays import starts_of
from polymrf.errors import InputError, UnsupportedModelError
from polymrf.gaussian.factor import Factor, elimination_order, empty_factor, release_all, solved
from polymrf.gaussian.problem import ROUNDING, Graph, components

ASYMMETRY = 1e-10  # relative to the diagonal; more than this is not rounding


def split_matrix(matrix: Any) -> tuple[Graph, np.ndarray]:
    """Return the negated entries off the diagonal, which may have either sign, and the diagonal."""
    diagonal, size = np.array(matrix.diagonal()), matrix.shape[0]
    first, second = (matrix != matrix.T).nonzero()
    if len(first):
        scale = np.sqrt(np.abs(diagonal))
        broken = np.abs(matrix[first, second] - matrix[second, first]) > ASYMMETRY * scale[first] * scale[second]
        if broken.any():
            row, column = first[broken][0], second[broken][0]
            raise InputError(
                f"Q must be symmetric, but Q[{row}, {column}] is {matrix[row, column]} "
                f"and Q[{column}, {row}] is {matrix[column, row]}."
            )
        matrix = (matrix + matrix.T) / 2
    if issparse(matrix):
        rows, columns = np.repeat(np.arange(size), np.diff(matrix.indptr)), matrix.indices.astype(np.int64)
        kept = (rows != columns) & (matrix.data != 0)
        return Graph(starts_of(np.bincount(rows[kept], minlength=size)), columns[kept], -matrix.data[kept]), diagonal
    kept = matrix != 0
    np.fill_diagonal(kept, False)
    columns = np.broadcast_to(np.arange(size), kept.shape)[kept]
    return Graph(starts_of(np.count_nonzero(kept, axis=1)), columns, -matrix[kept]), diagonal


def balancing_signs(graph: Graph) -> np.ndarray:
    """Signs for the variables that make every weight positive."""
    size, opposed = len(graph.starts) - 1, graph.weights < 0
    if not opposed.any():
        return np.ones(size)
    # Each variable appears once with each sign; a path between its two copies is a contradiction.
    owners = graph.owners()
    first = np.concatenate([owners, owners + size])
    second = np.concatenate([graph.neighbours + size * opposed, graph.neighbours + size * ~opposed])
    labels = connected_components(csr_array((np.ones(len(first)), (first, second)), shape=(2 * size,) * 2))[1]
    stuck = opposed & (labels[owners] == labels[owners + size])
    if stuck.any():
        raise UnsupportedModelError(
            f"Q has positive entries off the diagonal, such as Q[{owners[stuck][0]}, {graph.neighbours[stuck][0]}], "
            "that no change of the variables' signs removes: some cycle has an odd number of them. "
            "The problem is then not submodular, and NP-hard in general."
        )
    return np.where(labels[:size] < labels[size:], 1.0, -1.0)


def require_semidefinite(graph: Graph, diagonal: np.ndarray) -> None:
    """Refuse an indefinite ``diag(diagonal) - weights``."""
    if (graph.degrees() <= diagonal * (1 + ROUNDING)).all():
        return
    order = elimination_order(graph)
    pivots = _factorised(graph.reordered(order), diagonal[order], np.ones(len(order), bool))[1]
    negative = ~(pivots >= -_pivot_noise(diagonal[order]))
    if negative.any():
        raise UnsupportedModelError(
            f"Q must be positive semidefinite, but is indefinite: x'Qx is negative along a direction that "
            f"moves variable {order[negative][0]}."
        )


def finite_top(
    graph: Graph, diagonal: np.ndarray, linear: np.ndarray, upper: np.ndarray, least: np.ndarray
) -> np.ndarray:
    """Replace infinite upper bounds by finite ones, at least `least`, that cut off no better solution.

    A point at which no variable is pushed upward will do: clipping to it raises no submodular energy.
    """
    unlimited = np.isinf(upper)
    if not unlimited.any():
        return upper
    pull = graph.matrix() @ np.where(unlimited, 0, np.maximum(upper, 0)) - linear
    excess = (diagonal - graph.matrix() @ unlimited)[unlimited]
    if (excess > 1e-3 * diagonal[unlimited]).all():  # the diagonal dominates, so a constant will do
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
    grounded = free & (pivots <= _pivot_noise(diagonal))
    if grounded.any():
        factor = _factorised(graph, diagonal, free & ~grounded)[0]
    order, starts, _ = components(graph, free)
    part = np.zeros(len(free), np.int64)
    part[order] = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    singular = free & np.isin(part, part[grounded])
    rising = grounded + solved(factor, np.where(singular, graph.matrix() @ grounded, diagonal))
    gains, noise = (
        np.bincount(part, rising * pull),
        np.bincount(part, rising * np.abs(pull)) * _pivot_noise(np.ones(len(free)))[0],
    )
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


def _pivot_noise(diagonal: np.ndarray) -> np.ndarray:
    return (ROUNDING + len(diagonal) * 4 * np.finfo(float).eps) * np.abs(diagonal)
