"""Seeded matching models, and their optima by enumeration in exact arithmetic."""

import itertools
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property

import numpy as np

import polymrf as pm


@dataclass
class Matching:
    model: pm.Model
    values: np.ndarray  # by variable and label; -1 is exempt
    terms: list

    @cached_property
    def optimum(self):
        rows = np.zeros((1, 0), np.int8)
        for variable, count in enumerate(self.model.n_labels):
            rows = np.column_stack([rows.repeat(count, axis=0), np.tile(np.arange(count, dtype=np.int8), len(rows))])
            used = self.values[np.arange(variable + 1), rows]
            rows = rows[(used[:, -1] < 0) | (used[:, :-1] != used[:, -1:]).all(axis=1)]
        energy = sum(table[tuple(rows[:, scope].T)] for scope, table in self.terms)
        if (least := energy.min(initial=np.inf)) == np.inf:
            return np.inf
        near = rows[np.argsort(energy)[:50]][np.sort(energy)[:50] <= least + 1e-12 * abs(least) + 1e-12]
        return min(sum(Fraction(table[tuple(row[scope])]) for scope, table in self.terms) for row in near)

    def with_terms(self, terms):
        model = pm.Model()
        model.require_distinct(model.add_variables(len(self.values), self.model.n_labels), values=self.values)
        for scope, table in terms:
            model.add_factor(scope, table)
        return Matching(model, self.values, terms)


@cache
def matching(seed, n=7):
    """Square or not, with candidate lists, exempt labels, free variables, every kind of cost, penalties and ties."""
    rng, model, shape = np.random.default_rng(seed), pm.Model(), seed % 5
    sizes = [np.full(n, n), np.full(n - 1, n + 3), np.full(n, n - 1), *rng.integers(1 + seed % 2, 6, (2, n + 2))][shape]
    x, most = model.add_variables(len(sizes), sizes), sizes.max()
    values = np.tile(np.arange(most), (len(x), 1))
    if shape == 2:
        values[:, 0] = -1
    if shape > 2:
        values = rng.integers(3 - shape, len(x) + 1, values.shape)
        values[rng.random(len(x)) < 0.1] = -1
    inside = (values >= 0).any(axis=1)
    model.require_distinct(x[inside], values=values[inside, : sizes[inside].max()])
    forbidden, penalty = rng.choice([0, 0, 0.05, 0.3]), rng.choice([0, 0, 0, 0, 1e6, 1e13])
    scale = rng.choice([1, 1, 0.1, 1e-9, 1e100]) if not penalty else 1

    def draw(*shape):
        costs = scale * (rng.integers(-1, 2 + 20 * (seed % 2), shape) if seed % 3 else rng.normal(size=shape))
        return np.where(rng.random(shape) < forbidden, np.inf, costs + penalty * (rng.random(shape) < 0.3))

    terms = [([v], draw(count) if seed % 4 else np.zeros(count)) for v, count in enumerate(sizes)]
    for scope, table in terms:
        model.add_factor(scope, table)
    density, shared = rng.choice([0.3, 1.0, 1.0]), draw(most, most)
    for pair in itertools.combinations(x, 2):
        if rng.random() > density:
            continue
        pair, weight, kind = rng.permutation(pair), rng.choice([-2, -1, 0.5, 1, 4]), rng.integers(4) * (seed % 7 < 3)
        cost = table = draw(*sizes[pair])
        distance = np.abs(np.subtract.outer(*map(np.arange, sizes[pair])))
        if kind == 1:
            cost, table = pm.TruncatedLinear(scale * weight, 2), scale * weight * np.minimum(distance, 2)
        elif kind > 1 and table.shape == shared.shape:
            cost, table = pm.Scaled(shared, abs(weight)), abs(weight) * shared
        model.add_pairwise([pair], cost)
        terms.append((list(pair), table))
    return Matching(model, values, terms)


def quadratic_assignment(seed, n):
    rng, model = np.random.default_rng(seed), pm.Model()
    flow, distance = np.triu(rng.integers(0, 10, (n, n)), 1), rng.integers(0, 10, (n, n)) * 1.0
    model.require_distinct(model.add_variables(n, n))
    model.add_pairwise(np.argwhere(flow), pm.Scaled(distance, flow[flow > 0]))
    terms = [(list(pair), flow[tuple(pair)] * distance) for pair in np.argwhere(flow)]
    return Matching(model, np.tile(np.arange(n), (n, 1)), terms)


def symmetric(seed):
    """Locations, or else facilities, on a grid or round a one-way ring. At times a cost tells some of them apart."""
    rng, model, size = np.random.default_rng(seed), pm.Model(), 8
    places, n = np.arange(size), size - 2 * (seed % 8 == 6)
    regular = np.abs(places // 4 - places[:, None] // 4) + np.abs(places % 4 - places[:, None] % 4)
    regular = (places - places[:, None]) % size if seed % 3 == 0 else regular
    drawn = np.triu(rng.integers(0, 6, (size, size)), 1)
    flow, distance = (np.triu(regular), drawn + drawn.T * (seed % 4 == 1)) if seed % 2 else (drawn, regular)
    flow, own = flow[:n, :n] * (rng.random(n) < 0.8 if seed % 4 == 0 else 1), np.zeros((n, size))
    own[rng.integers(n), rng.integers(size)] = -9 * (seed % 5 == 0)
    model.require_distinct(x := model.add_variables(n, size))
    model.add_unary(x, own)
    model.add_pairwise(np.argwhere(flow), pm.Scaled(distance, flow[flow > 0]))
    terms = [(list(pair), 1.0 * flow[tuple(pair)] * distance) for pair in np.argwhere(flow)]
    return Matching(model, np.tile(places, (n, 1)), terms + [([v], own[v]) for v in x])
