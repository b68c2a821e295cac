"""Branch and bound under linear and all-different constraints, against brute force."""

import itertools

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

import polymrf as pm
from polymrf.model.constraint_sets import row_set
from polymrf.solvers.exact.branch_and_bound import branch_and_bound
from polymrf.solvers.exact.side_rows import priced
from polymrf.solvers.presolve.diffusion import diffused_with_prices
from tests.solvers.conformance import knotted, run_stage


def constrain(model, energy, seed):
    """Add a few constraints, and return the energies with inf where one is broken."""
    rng, labels = np.random.default_rng(seed), np.indices(energy.shape, sparse=True)
    for _ in range(rng.integers(1, 4)):
        scope, kind = rng.permutation(energy.ndim)[: rng.integers(2, energy.ndim + 1)], rng.integers(5)
        if kind == 0:
            scope, free = scope[:3], [None, 0][rng.integers(2)]
            model.require_distinct(scope, except_label=free)
            for u, v in itertools.combinations(scope, 2):
                energy = np.where((labels[u] == labels[v]) & (labels[u] != free), np.inf, energy)
            continue
        shape = len(scope), model.n_labels[scope].max()
        weights = rng.integers(*[(0, 2), (-5, 6), (0, 10**9), (0, 3)][kind - 1], shape)
        if kind == 4:  # too many bits for the rows, and the last ones decide
            weights = weights * 2**56 + rng.integers(3, size=shape)
        used = sum(row[labels[v]] for v, row in zip(scope, weights, strict=True))
        low, high = np.sort(rng.choice(used.ravel(), 2)).tolist()
        low, high = [(-np.inf, low), (high, np.inf), (low, high), (low, low)][rng.integers(4)]
        model.add_constraint(scope, weights, low, high)
        energy = np.where((low <= used) & (used <= high), energy, np.inf)
    return energy


def any_multipliers(run):
    rows = row_set(run.best.constraints, run.graph.label_start)
    return np.random.default_rng(0).random(len(rows.limits)) / np.maximum(rows.limits, 1)


def from_prices(run):
    branch_and_bound(run, priced(run, any_multipliers(run)))


def from_absurd_prices(run):
    branch_and_bound(run, priced(run, 1e30 * any_multipliers(run)))


def from_diffused_prices(run):
    branch_and_bound(run, diffused_with_prices(run, any_multipliers(run), None))


@pytest.mark.parametrize("stage", [branch_and_bound, from_prices, from_absurd_prices, from_diffused_prices])
def test_the_constrained_optimum_is_proved(stage):
    for seed in range(100):
        model, energy = knotted(seed)
        energy = constrain(model, energy, seed)
        result = run_stage(stage, model)
        assert result.status == ("optimal" if energy.min() < np.inf else "infeasible"), seed
        assert result.energy == pytest.approx(energy.min(), abs=1e-9), seed
        assert result.labels is None or energy[tuple(result.labels)] < np.inf


def test_prices_settle_an_assignment_and_a_knapsack_that_pruning_alone_would_not():
    rng, matching, knapsack = np.random.default_rng(1), pm.Model(), pm.Model()
    costs, values, weights = rng.random((25, 25)), rng.integers(1, 100, 150), rng.integers(1, 100, 150)
    matching.add_unary(x := matching.add_variables(25, 25), costs)
    matching.require_distinct(x)
    knapsack.add_unary(x := knapsack.add_variables(150), np.outer(values, [0, -1]))
    knapsack.add_constraint(x, np.outer(weights, [0, 1]), upper=2000)
    most = np.zeros(2001)
    for value, weight in zip(values, weights, strict=True):
        most[weight:] = np.maximum(most[weight:], most[:-weight] + value)
    for model, optimum in (matching, costs[linear_sum_assignment(costs)].sum()), (knapsack, -most[-1]):
        result = run_stage(branch_and_bound, model, time_limit=20)
        assert (result.status, result.energy) == ("optimal", pytest.approx(optimum))


def test_a_certified_run_is_refused():
    model, energy = knotted(1)
    constrain(model, energy, 1)
    with pytest.raises(pm.UnsupportedModelError, match="constraints"):
        run_stage(branch_and_bound, model, certify=True)
