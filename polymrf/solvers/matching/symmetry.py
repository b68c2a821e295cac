"""Symmetries of a quadratic assignment, such as the reflections of a grid of locations."""

import numpy as np

from polymrf.kernels.pairwise import SCALED_TABLE, TABLE
from polymrf.model import FactorGraph
from polymrf.solvers.matching.problem import Problem

_MOST_POINTS, _MOST_MAPS = 64, 1024


def symmetries(graph: FactorGraph, problem: Problem) -> np.ndarray:
    """Return permutations of the labels, other than the identity, that change no labelling's cost or feasibility.

    They permute either the variables or the values. Only small models whose pairs all scale one table get any.
    """
    n, size, pairs = graph.n_variables, int(graph.n_labels[0]), graph.pairs
    none = np.zeros((0, len(problem.own)), np.int64)
    if not graph.n_pairs or max(n, size) > _MOST_POINTS or (graph.n_labels != size).any():
        return none
    value, is_scaled = problem.value.reshape(n, size), pairs.kind == SCALED_TABLE
    is_one_table = (is_scaled | (pairs.kind == TABLE)).all() and (pairs.table == pairs.table[0]).all()
    if not is_one_table or (value != np.arange(size)).any():
        return none
    table, own = graph.tables.gathered(pairs.table[:1]).reshape(size, size), graph.unary.reshape(n, size)
    weight, (first, second) = np.full((n, n), np.inf), pairs.ends.T  # no weight is infinite
    weight[first, second] = np.where(is_scaled, pairs.weight, 1.0)
    if (table == table.T).all():
        weight[second, first] = weight[first, second]
    labels = np.arange(n * size).reshape(n, size)
    by_value = labels[:, automorphisms(table, own.T)].swapaxes(0, 1).reshape(-1, n * size)
    found = np.concatenate([labels[automorphisms(weight, own)].reshape(-1, n * size), by_value])
    return found[(found != labels.ravel()).any(axis=1)]


def automorphisms(matrix: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """Return permutations that keep a square matrix and each point's row of marks: all, unless they are very many.

    >>> automorphisms(np.array([[0, 1, 2], [1, 0, 1], [2, 1, 0]]), np.zeros((3, 1)))
    array([[0, 1, 2],
           [2, 1, 0]])
    """
    traits = np.column_stack([np.sort(matrix, axis=1), matrix.diagonal(), marks])
    is_alike, maps = (traits[:, None] == traits).all(axis=2), np.zeros((1, 0), np.int64)
    if np.count_nonzero(is_alike) == len(matrix):
        return np.arange(len(matrix))[None]
    for point in range(len(matrix)):
        images, known = np.flatnonzero(is_alike[point]), maps[:, :, None]
        fits = (matrix[known, images] == matrix[:point, point, None]) & (known != images)
        fits &= matrix[images, known] == matrix[point, :point, None]
        which, image = (chosen[:_MOST_MAPS] for chosen in fits.all(axis=1).nonzero())
        maps = np.column_stack([maps[which], images[image]])
    return maps


def twins(problem: Problem, group: np.ndarray, live: np.ndarray) -> np.ndarray:
    """Mark the labels that a symmetry maps to an earlier live one: of their variable, and then of their value."""
    is_earlier = live[group] & (group < np.arange(len(live)))
    return np.array([(is_earlier & (kind[group] == kind)).any(axis=0) for kind in (problem.owner, problem.value)])
