"""Seeded models with constraints, and their optima by enumeration that does not read the model."""

import itertools
import math
from fractions import Fraction

import numpy as np

import polymrf as pm

WEIGHTS = {
    "counts": lambda rng, shape: rng.integers(0, 2, shape),
    "whole": lambda rng, shape: rng.integers(-4, 9, shape),
    "tenths": lambda rng, shape: rng.integers(-3, 9, shape) / 10,
    "real": lambda rng, shape: rng.normal(size=shape),
    "far apart": lambda rng, shape: rng.integers(0, 3, shape) * 10.0 ** rng.choice([-20, 0, 0, 20], shape),
}


def constrained(seed, n=7, most=3):
    """Return a model, all its labellings and their energies. Limits often fall on a sum, or a last digit beside it."""
    rng, model = np.random.default_rng(seed), pm.Model()
    sizes = rng.integers(1 if seed % 7 == 0 else 2, most + 1, n)
    model.add_variables(n, sizes)
    every = np.array(list(itertools.product(*map(range, sizes))))
    energies = np.zeros(len(every))
    scopes = [[v] for v in range(n)] + [rng.permutation(n)[:2] for _ in range(rng.integers(0, 2 * n))]
    for scope in scopes + [rng.permutation(n)[:3]] * (seed % 5 == 0):
        table = rng.integers(-5, 9, sizes[scope]).astype(float) if seed % 2 else rng.normal(size=sizes[scope])
        table[rng.random(table.shape) < 0.04 * (seed % 3 == 0)] = np.inf
        model.add_factor(scope, table)
        energies += table[tuple(every[:, scope].T)]
    for _ in range(rng.choice([1, 1, 2, 3])):
        if rng.random() < 0.25:
            scope, exempt = rng.permutation(n)[: rng.integers(2, n + 1)], rng.choice([None, 0, 0])
            model.require_distinct(scope, exempt)
            ordered = np.sort(every[:, scope], axis=1)
            energies[((np.diff(ordered) == 0) & (ordered[:, 1:] != exempt)).any(axis=1)] = np.inf
            continue
        scope = rng.permutation(n)[: rng.choice([n, n, n - 1, 3])]
        weights = WEIGHTS[rng.choice(list(WEIGHTS))](rng, (len(scope), sizes[scope].max()))
        exact = np.array([[Fraction(str(weight)) for weight in row] for row in weights])
        scale = math.lcm(*(weight.denominator for weight in exact.ravel()))
        sums = np.vectorize(int, [object])(exact * scale)[np.arange(len(scope)), every[:, scope]].sum(axis=1)
        low, high = sorted(float(Fraction(int(total), scale)) for total in rng.choice(sums, 2))
        low, high = [(-np.inf, low), (high, np.inf), (low, high), (low, low)][rng.integers(4)]
        model.add_constraint(scope, weights, low, high)
        low, high = (limit if np.isinf(limit) else Fraction(str(limit)) * scale for limit in (low, high))
        energies[(sums < low) | (sums > high)] = np.inf
    return model, every, energies


def strip(seed, length=None):
    """Return a model past the shortcuts for tiny ones, and its optimum by dynamic programming over columns and sums.

    Even seeds give binary images with a flat region, which one multiplier flips whole. Odd ones are frustrated.
    """
    rng, model, is_image = np.random.default_rng(seed), pm.Model(), seed % 2 == 0
    height, labels, length = (4, 2, length or 70) if is_image else (2, 4, length or 40)
    x, size = model.add_variables((length, height), labels), 8 if seed % 3 == 0 else 1
    unary = rng.normal(size=(length, height, labels))
    tables = rng.normal(size=(2, length, height, labels, labels))
    if is_image:
        unary = 0.1 * unary + np.sin(np.arange(length) / 6)[:, None, None].clip(-0.5, 0.5) * [1, 0]
        tables = np.abs(tables[..., :1, :1]) * (1 - np.eye(2))
    unary, tables = (np.rint(8 * costs) if size > 1 else costs for costs in (unary, tables))
    model.add_unary(x, unary)
    for table, ends in (tables[0, :, 1:], [x[:, :-1], x[:, 1:]]), (tables[1, 1:], [x[:-1], x[1:]]):
        model.add_pairwise(np.stack(ends, axis=-1).reshape(-1, 2), table.reshape(-1, labels, labels))
    weights = np.broadcast_to(np.arange(labels) > 0, unary.shape) * (
        rng.integers(1, 4, unary.shape) if seed % 4 > 1 else 1
    )
    upper = int(weights.max(axis=-1).sum() * rng.uniform(0.1, 0.45))
    lower = upper - rng.choice([0, upper])
    model.add_constraint(x, weights, lower, upper)

    states, rows = np.array(list(itertools.product(range(labels), repeat=height))), np.arange(height)
    best = np.where(np.arange(upper + 1) == 0, 0.0, np.inf)[None]
    for column in range(length):
        across = tables[1, column][rows, states[:, None], states].sum(axis=-1) if column else np.zeros((1, len(states)))
        own = unary[column][rows, states].sum(axis=1) + tables[0, column][rows[1:], states[:, :-1], states[:, 1:]].sum(
            axis=1
        )
        before = (best[:, None] + across[..., None]).min(axis=0) + own[:, None]
        used = np.arange(upper + 1) - weights[column][rows, states].sum(axis=1)[:, None]
        best = np.where(used >= 0, np.take_along_axis(before, used.clip(0), axis=1), np.inf)
    return model, best[:, lower:].min()
