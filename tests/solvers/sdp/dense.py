"""Dense pairwise models with awkward costs, and their exact optima."""

import numpy as np

import polymrf as pm
from tests.random_models import Case


def dense_case(seed, binary=True, most=14):
    """Return the case and its optimum. Seeds differ in ties, fields, forbidden entries, penalties and scale."""
    rng, model = np.random.default_rng(seed), pm.Model()
    n = int(rng.integers(1, most + 1)) if binary else int(rng.integers(2, 8))
    n_labels = np.where(rng.random(n) < 0.05, 1, 2 if binary else rng.integers(2, 5, n))
    model.add_variables(n, n_labels)
    case, energy = Case(model, n_labels.tolist(), []), np.zeros(n_labels, np.longdouble)
    scale, forbidden = [1, 1, 1, 0.1, 1e-200, 1e200, 1][seed % 7], [0, 0, 0, 0.03, 0.15][seed % 5]
    penalty, is_cut = 1e12 * (seed % 11 == 3), seed % 3 == 0
    pairs = np.argwhere(np.triu(rng.random((n, n)) < rng.choice([0.5, 1.0]), 1))
    for scope in [*pairs, *([] if is_cut else np.arange(n)[:, None])]:
        shape = tuple(n_labels[scope])
        table = 1.0 * rng.integers(-3, 4, shape) if seed % 2 else rng.normal(size=shape)
        table = table.flat[0] * np.eye(*shape) if is_cut else table
        table = np.where(rng.random(shape) < forbidden, np.inf, scale * (table + penalty * (rng.random(shape) < 0.2)))
        model.add_factor(scope, table)
        case.terms.append((scope, table))
        energy += table.reshape([count if v in scope else 1 for v, count in enumerate(n_labels)])
    if (least := energy.min()) == np.inf:
        return case, np.inf
    # Exact sums decide among the labellings that rounding may have put in the wrong order.
    near = np.argwhere(energy <= least + 1e-17 * len(case.terms) * max(scale * 100, abs(least)))
    return case, min(map(case.energy, near[:200]))


def max_cut(n, seed, density=0.5, weights=(1,)):
    rng, model = np.random.default_rng(seed), pm.Model()
    edges = model.add_variables(n)[np.argwhere(np.triu(rng.random((n, n)) < density, 1))]
    model.add_pairwise(edges, pm.Potts(-rng.choice(weights, len(edges))))
    return model


def two_layers(seed, visible=70, hidden=14):
    """A mid-sized model that needs cuts and branching, and its optimum: given one layer, the other is free."""
    rng, model = np.random.default_rng(seed), pm.Model()
    couplings, field = rng.integers(-9, 10, (hidden, visible)), rng.integers(-9, 10, visible) * (seed % 2)
    x, unit = rng.permutation(model.add_variables(hidden + visible)), [1, 2.0**-10][seed % 4 // 2]
    edges = np.stack(np.broadcast_arrays(x[:hidden, None], x[hidden:]), axis=-1).reshape(-1, 2)
    model.add_pairwise(edges, unit * couplings.reshape(-1, 1, 1) * np.array([[1, -1], [-1, 1]]))
    model.add_unary(x[hidden:], unit * field[:, None] * [1, -1])
    spins = 1 - 2 * (np.arange(2**hidden)[:, None] >> np.arange(hidden) & 1)
    return Case(model, [], []), -unit * np.abs(spins @ couplings + field).sum(axis=1).max()
