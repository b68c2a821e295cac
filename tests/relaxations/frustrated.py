"""Seeded models whose relaxations usually have gaps."""

import itertools

import numpy as np

import polymrf as pm
from tests.random_models import Case


def frustrated_case(seed, n, labels=(2,), density=1.0, forbidden=0.0, arities=(), field=0.2):
    """Mostly repulsive couplings with noise, and a factor of each of the `arities`."""
    rng = np.random.default_rng(seed)
    case = Case(pm.Model(), rng.choice(labels, n).tolist(), [])
    case.model.add_variables(n, case.n_labels)
    scopes = [[v] for v in range(n)] + [pair for pair in itertools.combinations(range(n), 2) if rng.random() < density]
    for scope in scopes + [rng.permutation(n)[:arity] for arity in arities]:
        shape = [case.n_labels[v] for v in scope]
        table = rng.normal(size=shape) * (field if len(scope) <= 2 else 1.0)
        if len(scope) == 2:
            table += np.eye(*shape) * rng.choice([1, 1, 1, 1, -1]) * rng.uniform(1, 2)
        table[rng.random(shape) < forbidden * (len(scope) > 1)] = np.inf
        case.model.add_factor(scope, table)
        case.terms.append((scope, table))
    return case


def spin_glass(shape, seed=0, field=0.5):
    rng, model = np.random.default_rng(seed), pm.Model()
    x = model.add_variables(shape)
    model.add_unary(x, field * rng.normal(size=(*shape, 2)))
    edges = pm.grid_edges(x)
    model.add_pairwise(edges, pm.Potts(2 * rng.normal(size=len(edges))))
    return model


def quadratic(fields, couplings):
    """The model that maximises the sum of fields[i] x_i and couplings[i, j] x_i x_j over bits."""
    model = pm.Model()
    model.add_unary(model.add_variables(len(fields)), [[0, -field] for field in fields])
    model.add_pairwise(list(couplings), [[[0, 0], [0, -weight]] for weight in couplings.values()])
    return model
