"""The least value of `minimize`'s objective in rational arithmetic, and badly scaled problems to ask it of."""

from fractions import Fraction

import numpy as np

from tests.gaussian.brute import random_bounds, random_edges

rational = np.vectorize(Fraction, otypes=[object])


def exact_value(Q, b, c, x, z):
    x = rational(x)
    return x @ rational(Q) @ x / 2 + rational(b) @ x + rational(c)[z].sum()


def exact_minimum(Q, b, c, lower, upper):
    """Some optimum has each variable at zero, at a bound, or free in a positive definite block: try them all."""
    size, penalties, one = len(b), rational(c), rational(np.append(0.0 * b, 1))

    def least(form, node, paid, rows):
        # `form` is the energy as a matrix on (x, 1). Each row gives a variable by the later ones, and says if z = 1.
        if node == size:
            point = one.copy()
            for earlier, (row, is_on) in reversed(list(enumerate(rows))):
                point[earlier] = row @ point
                if is_on and not float(lower[earlier]) <= point[earlier] <= float(upper[earlier]):
                    return np.inf
            return form[-1, -1] / 2 + paid
        choices = [(0 * one, False)]
        choices += [(Fraction(bound) * one, True) for bound in {lower[node], upper[node]} if np.isfinite(bound)]
        if form[node, node] > 0:
            choices.append((np.where(np.arange(size + 1) > node, -form[node] / form[node, node], 0), True))
        elif not form[node].any():
            choices.append((0 * one, True))
        best = np.inf
        for row, is_on in choices:
            half = form + np.outer(form[:, node], row)
            rest = half + np.outer(row, half[node])
            rest[node] = rest[:, node] = Fraction(0)
            best = min(best, least(rest, node + 1, paid + is_on * penalties[node], [*rows, (row, is_on)]))
        return best

    return least(rational(np.block([[Q, b[:, None]], [b, 0]])), 0, 0, [])


def awkward_problem(seed, largest=4):
    """Stiff or singular, in mixed units, with big-M bounds or none. Powers of two keep Q exactly semidefinite."""
    rng = np.random.default_rng(seed)
    size = int(rng.integers(2, largest + 1))
    edges, weights, spread = random_edges(rng, size), np.zeros((size, size)), rng.choice([1, 8, 20])
    weights[tuple(edges.T)] = rng.integers(1, 8, len(edges)) * 2.0 ** rng.choice([-spread, 0, spread], len(edges))
    flows = (weights > 0) * rng.integers(-8, 9, (size, size)) / 4
    weights += weights.T
    ridge = rng.choice([0, 0, 2.0**-24, 2.0**-10, 1]) * rng.integers(0, 3, size)
    tilt = rng.choice([0, 0, 1e-14, 1e-11, 1e-6, 1, 1]) * rng.normal(size=size)
    units = 2.0 ** (rng.choice([0, 0, 3, 12]) * rng.uniform(-1, 1, size)).round() * rng.choice([-1, 1], size)
    Q = (np.diag(weights.sum(axis=1) + ridge) - weights) * np.outer(units, units)
    b = ((flows - flows.T).sum(axis=1) + tilt) * units
    big = rng.choice([1e1, 1e3, 1e6, 1e9, 1e12, 1e20, np.inf])
    lower, upper = random_bounds(rng, size) if seed % 2 else np.outer([-np.inf, np.inf], np.ones(size))
    return Q, b, rng.choice([0.01, 0.3]) * rng.integers(-1, 6, size), lower.clip(-big), upper.clip(None, big)
