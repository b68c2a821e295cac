"""Sums by enumeration and by transfer matrices, which share nothing with the library's."""

from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
from scipy.special import logsumexp, softmax

import polymrf as pm


def precise_log_z(energies):
    """From exact energies, to 60 digits."""
    finite = [Fraction(energy) for energy in energies if energy < np.inf]
    if not finite:
        return -np.inf
    with localcontext(prec=60):
        least = min(finite)
        rises = [energy - least for energy in finite if energy - least < 200]
        return Fraction(sum((Decimal(-rise.numerator) / rise.denominator).exp() for rise in rises).ln()) - least


def assert_matches(sums, energies, scopes=()):
    """Check an exact result against all the energies."""
    log_z = logsumexp(-energies)
    assert sums.exact
    if log_z == -np.inf:
        assert sums.lower == sums.estimate == sums.upper == -np.inf
        assert sums.marginals is None
        return
    assert log_z - 1e-9 < sums.lower <= log_z <= sums.upper < log_z + 1e-9
    for scope in [*np.arange(energies.ndim)[:, None].tolist(), *scopes]:
        truth = np.einsum(softmax(-energies), range(energies.ndim), list(scope))
        np.testing.assert_allclose(sums.marginal(scope), truth, atol=1e-11)


def grid(seed, shape, n_labels, cost=None, scale=1.0, forbidden=0.0):
    """A grid model and its ln Z. `cost` is a function of the weights, and its table at weight 1."""
    rng, model = np.random.default_rng(seed), pm.Model()
    x, unary = model.add_variables(shape, n_labels), scale * rng.normal(size=(*shape, n_labels))
    edges = np.sort(pm.grid_edges(x), axis=1)
    model.add_unary(x, unary)
    if cost is None:
        tables = scale * rng.normal(size=(len(edges), n_labels, n_labels))
        tables[:, 1:][rng.random(tables[:, 1:].shape) < forbidden] = np.inf
        model.add_pairwise(edges, tables)
    else:
        weights = scale * rng.choice([-0.5, 0.5, 0.5, 1], len(edges))
        model.add_pairwise(edges, cost[0](weights))
        tables = weights[:, None, None] * cost[1]
    table, width = dict(zip(map(tuple, edges.tolist()), tables, strict=True)), shape[1]
    logs, free = np.full((n_labels,) * width, -np.inf), np.zeros((n_labels, n_labels))
    logs.flat[0] = 0.0  # an axis for each of the last `width` variables
    for v in range(x.size):
        logs = logsumexp(np.moveaxis(logs, 0, -1)[..., None] - table.get((v - width, v), free), axis=-2)
        logs = logs - unary.reshape(-1, n_labels)[v] - (table[v - 1, v] if v % width else 0)
    return model, logsumexp(logs)
