"""Inputs of about n variables, for any n. They differ from the yardstick's in graph, costs and label count."""

import math

import numpy as np
from scipy import ndimage, sparse

import polymrf as pm


def scene(n, labels):
    """Smooth heights from 0 to `labels` - 1, with noise."""
    rng, side = np.random.default_rng(1), math.isqrt(n)
    heights = ndimage.gaussian_filter(rng.normal(size=(side, side)), 5, mode="wrap")
    return (labels - 1) * (0.5 + heights / (4 * heights.std())).clip(0, 1) + 0.4 * rng.normal(size=(side, side))


def picture(n, labels=6, diagonal=True):
    heights, model = scene(n, labels), pm.Model()
    x = model.add_variables(heights.shape, labels)
    model.add_unary(x, (heights[..., None] - np.arange(labels)) ** 2)
    model.add_pairwise(pm.grid_edges(x, diagonal=diagonal), pm.TruncatedQuadratic(0.08, cap=5))
    return model


def ladder(n, labels=2):
    """Random tables on a strip three variables wide, whose edges come in no order."""
    rng, model = np.random.default_rng(2), pm.Model()
    edges = rng.permutation(pm.grid_edges(model.add_variables((n // 3, 3), labels)))[:, ::-1]
    model.add_pairwise(edges, rng.integers(0, 100, (len(edges), labels, labels)))
    return model


def clauses(n):
    """Random tables on triples of nearby binary variables."""
    rng, model = np.random.default_rng(3), pm.Model()
    x = model.add_variables(n)
    model.add_factors(np.stack([x[:-4], x[1:-3], x[4:]], axis=1), rng.random((n - 4, 2, 2, 2)))
    return model


def with_potentials(n):
    model, side = picture(n, 3, diagonal=False), math.isqrt(n)
    x, (rows, columns) = np.arange(side**2).reshape(side, side), np.indices((side, side)) // 7
    model.add_robust_potts(x, max_cost=2, truncation=10, segments=rows * side + columns)
    model.add_label_costs(x, [5, 5, 5])
    return model


def connected(n):
    model, side = picture(n, 2, diagonal=False), math.isqrt(n)
    x = np.arange(side**2).reshape(side, side)
    model.require_connected(x, pm.grid_edges(x))
    return model


def covering_lp(n):
    rng = np.random.default_rng(4)
    matrix = sparse.diags_array(rng.integers(1, 9, (3, n)).astype(float), offsets=[0, 1, 2], shape=(n, n + 2))
    return pm.LinearProgram(matrix, row_lower=rng.integers(1, 9, n), lower=0, c=rng.integers(1, 9, n + 2))
