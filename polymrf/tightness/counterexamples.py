"""Costs with given edge signs on which a relaxation is far from tight."""

from copy import deepcopy

import numpy as np

from polymrf.graphs import OddMinor, SignedGraph
from polymrf.model import Model

_TREE_WEIGHT = 4.0  # the whole optimum of the odd K4, so that splitting a branch set never pays
_CHORDS_IN_ALL = 1 / 8
_HOLDING_COST = 2.0  # of label 1, whose edges can save a variable at most 1 in all
_DISAGREE = 1 - np.eye(2)


def counterexample(model: Model, graph: SignedGraph, obstruction: OddMinor | np.ndarray) -> tuple[Model, Model]:
    """Put costs on a frustrated cycle or an odd K4. Return the whole model, and the part on the obstruction alone.

    Unit costs give the cycle optimum 1 and local bound 0. They give the K4, with a field that repels each corner as
    a fifth vertex would, optimum 4 and level-3 bound 10/3. Chords cost too little to close either gap. Every other
    variable is held at label 0, where its edges cost nothing, so the two models have the same optimum and bound.
    """
    n, edges = graph.n_vertices, graph.edges
    unary, weights = np.zeros((n, 2)), np.zeros(len(edges))
    if isinstance(obstruction, OddMinor):
        inside = np.concatenate(obstruction.branch_sets)
        corners = np.array([part[0] for part in obstruction.branch_sets])
        unary[corners, np.isin(corners, obstruction.flips).astype(int)] = 1.0
        weights[graph.joins(obstruction.links)] = 1.0
        weights[graph.joins(obstruction.trees)] = _TREE_WEIGHT
    else:
        inside = obstruction
        weights[graph.joins(np.column_stack([inside, np.roll(inside, 1)]))] = 1.0
    place = np.full(n, -1)
    place[inside] = np.arange(len(inside))
    within = (place[edges] >= 0).all(axis=1)
    chords = within & (weights == 0)
    weights[chords] = _CHORDS_IN_ALL / max(chords.sum(), 1)
    tables = weights[:, None, None] * np.where(graph.negative[:, None, None], 1 - _DISAGREE, _DISAGREE)
    degree = np.bincount(edges.ravel(), minlength=n)
    tables[~within, 1, 1] = np.where(graph.negative[~within], 1, -1) / degree[edges[~within]].max(axis=1, initial=1)
    unary[place < 0, 1] = _HOLDING_COST
    whole = _binary_model(unary, edges, tables)
    whole.names = deepcopy(model.names)
    return whole, _binary_model(unary[inside], place[edges[within]], tables[within])


def _binary_model(unary: np.ndarray, edges: np.ndarray, tables: np.ndarray) -> Model:
    model = Model()
    model.add_unary(model.add_variables(len(unary)), unary)
    model.add_pairwise(edges, tables)
    return model
