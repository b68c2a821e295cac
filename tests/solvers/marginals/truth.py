"""Min-marginals by enumeration, and by dynamic programming over the columns of a narrow grid."""

import itertools

import numpy as np

import polymrf as pm


def min_marginals_of(energies):
    """Take an array with an axis for each variable, of floats or fractions."""
    table = np.full((energies.ndim, max(energies.shape)), np.inf, energies.dtype)
    for axis, count in enumerate(energies.shape):
        table[axis, :count] = np.moveaxis(energies, axis, 0).reshape(count, -1).min(axis=1)
    return table


def strip(seed, rows=4, columns=12, labels=3, diagonal=False, whole=False, attractive=False, forbidden=0.0, depth=1):
    """Return a grid of mixed kinds of cost, and its min-marginals. Each column's variables are consecutive."""
    rng, model = np.random.default_rng(seed), pm.Model()

    def draw(*shape):
        return rng.integers(4, size=shape).astype(float) if whole else 3 * rng.random(shape)

    x, unary = model.add_variables((columns, rows), labels), draw(columns, rows, labels)
    unary[..., 1:][rng.random((columns, rows, labels - 1)) < forbidden] = np.inf
    model.add_unary(x, unary)
    states = np.array(list(itertools.product(range(labels), repeat=rows)))
    inside = unary[:, np.arange(rows), states].sum(axis=2)
    between, distance = np.zeros((columns - 1, len(states), len(states))), np.abs(np.c_[:labels] - np.r_[:labels])
    for u, v in pm.grid_edges(x.reshape(columns, depth, -1), diagonal=diagonal):
        u, v, weight = min(u, v), max(u, v), draw(1)[0] - (0 if attractive else 1)
        if rng.random() < 0.5:
            model.add_pairwise([[u, v]], pm.TruncatedLinear(weight, 2))
            table = weight * np.minimum(distance, 2)
        else:
            table = draw(labels, labels) * (distance > 0 if attractive else 1) + draw(labels, 1)
            table[(distance > 0) & (rng.random(table.shape) < forbidden)] = np.inf
            model.add_pairwise([[u, v]], table)
        if u // rows == v // rows:
            inside[u // rows] += table[states[:, u % rows], states[:, v % rows]]
        else:
            between[u // rows] += table[states[:, u % rows, None], states[:, v % rows]]
    before, after = np.zeros((2, *inside.shape))
    for step in range(columns - 1):
        before[step + 1] = ((before[step] + inside[step])[:, None] + between[step]).min(axis=0)
        after[-2 - step] = (after[-1 - step] + inside[-1 - step] + between[-1 - step]).min(axis=1)
    by_state = (before + inside + after).reshape(columns, *[labels] * rows)
    return model, np.concatenate([min_marginals_of(column) for column in by_state])


def check_brackets(table, truth, slack=1e-12, closed=False):
    """`slack` is for the rounding in `truth`."""
    assert table.lower.shape == table.upper.shape == truth.shape
    assert (table.lower <= truth + slack).all() and (table.upper >= truth - slack).all()
    assert table.bound <= truth.min() + slack and table.energy >= truth.min() - slack
    assert table.exact or not closed
    if table.exact:
        np.testing.assert_allclose(table.lower, truth.astype(float), rtol=1e-9, atol=1e4 * float(slack))
        np.testing.assert_allclose(table.upper, truth.astype(float), rtol=1e-9, atol=1e4 * float(slack))
