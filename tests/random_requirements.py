"""Seeded small models with potentials, constraints and connectivity requirements, and all their energies."""

import itertools

import numpy as np

import polymrf as pm


def add_potential(model, rng):
    n, width = model.n_variables, model.n_labels[0]
    scope, kind = rng.permutation(n)[: rng.integers(1, n + 1)], rng.integers(4)

    def prices(count):
        return np.where(rng.random(count) < 0.15, np.inf, rng.integers(-4, 5, count) / 2)

    if kind == 0:
        patterns = np.unique(rng.integers(width, size=(4, len(scope))), axis=0)
        model.add_patterns(scope, patterns, prices(len(patterns)), default=prices(1)[0])
    elif kind == 1:
        segments = rng.integers(2, size=len(scope))
        model.add_robust_potts(scope, prices(1)[0] + 3, rng.choice([1, 2, 2.5]), rng.random(width), segments=segments)
    elif kind == 2:
        model.add_label_costs(scope, prices(width))
    else:
        costs = prices(2**width)
        model.add_cooccurrence(scope, lambda used: costs[sum(1 << label for label in used)])


def add_constraint(model, rng):
    n, width = model.n_variables, model.n_labels[0]
    scope = rng.permutation(n)[: rng.integers(n + 1)]
    if rng.random() < 0.3:
        values = rng.integers(-1, rng.choice([4, 30]), (len(scope), width))
        model.require_distinct(scope, values=values if len(scope) else None)
    else:
        lower = rng.integers(-4, 2) / 10
        model.add_constraint(scope, rng.integers(-3, 4, (len(scope), width)) / 10, lower, lower + rng.integers(9) / 10)


def required_model(seed, connected=False):
    """A loopy model with ties and forbidden entries, and perhaps evidence."""
    rng, model = np.random.default_rng(seed), pm.Model()
    n, width = rng.integers(2, 6), rng.integers(2, 4)
    model.add_unary(model.add_variables(n, width), rng.integers(-2, 3, (n, width)))
    edges = np.array(list(itertools.combinations(range(n), 2)))
    tables = rng.integers(3, size=(len(edges), width, width))
    model.add_pairwise(edges, np.where(rng.random(tables.shape) < 0.03, np.inf, tables))
    for _ in range(rng.integers(3)):
        add_potential(model, rng)
    for _ in range(rng.integers(3)):
        add_constraint(model, rng)
    if connected:
        roots = [0] if rng.random() < 0.3 else None
        model.require_connected(range(n), edges[rng.random(len(edges)) < 0.5], roots=roots, allow_empty=seed % 3 > 0)
    if rng.random() < 0.3:
        model.set_evidence({int(rng.integers(n)): int(rng.integers(width))})
    return model


def all_energies(model):
    """The energies, with an axis for each variable."""
    return np.reshape([model.energy(labels) for labels in np.ndindex(*model.n_labels)], model.n_labels)
