"""Constraints as blocks: their oracles against enumeration, and the bound against the explicit LP."""

import itertools

import numpy as np
import pytest
from scipy.spatial import Delaunay
from scipy.spatial.distance import cdist

import polymrf as pm
from polymrf.solvers.frank_wolfe import Assignment, Cardinality, relax_with_terms
from polymrf.solvers.frank_wolfe.constraint_oracles import cheapest
from tests.solvers.frank_wolfe.running import run

SIZES = [4, 2, 3, 4, 3]
LABELLINGS = np.array(list(itertools.product(*map(range, SIZES))))
KINDS = {
    "count": lambda rng, model, x: model.add_constraint(x, rng.integers(0, 2, (5, 4)), *np.sort(rng.integers(0, 6, 2))),
    "knapsack": lambda rng, model, x: model.add_constraint(x, rng.integers(-9, 9, (5, 4)), 3, rng.integers(3, 9)),
    "distinct": lambda rng, model, x: model.require_distinct(x, values=rng.integers(-1, 5, (5, 4))),
    "reals": lambda rng, model, x: model.add_constraint(x, rng.normal(size=(5, 4)), -0.5, rng.random()),
}


def matching(n, seed, noise):
    """Neighbouring points should keep their distance."""
    rng, model = np.random.default_rng(seed), pm.Model()
    points, truth = rng.random((n, 2)), rng.permutation(n)
    targets = (points + noise * rng.normal(size=(n, 2)))[truth.argsort()]
    edges = np.unique(np.sort(Delaunay(points).simplices[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)), axis=0)
    x = model.add_variables(n, labels=n)
    model.add_pairwise(edges, np.abs(cdist(points, points)[tuple(edges.T)][:, None, None] - cdist(targets, targets)))
    return model, x, truth


@pytest.mark.parametrize("kind", KINDS)
def test_oracles_match_enumeration(kind):
    for seed in range(30):
        rng, model = np.random.default_rng(seed), pm.Model()
        KINDS[kind](rng, model, model.add_variables(5, SIZES))
        constraint = model.constraints[0]
        prices = np.where(rng.random(constraint.start[-1]) < seed / 80, np.inf, rng.normal(size=constraint.start[-1]))
        least = min((prices[constraint.taken(x)].sum() for x in LABELLINGS if constraint.holds(x)), default=np.inf)
        answer = cheapest(constraint, prices)
        found = np.inf if answer is None else prices[constraint.start[:-1] + answer[0]].sum() + answer[1]
        assert found <= least if kind == "reals" else found == pytest.approx(least)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("kind", KINDS)
def test_every_entry_point_honours_the_models_constraints(kind, seed, tmp_path):
    rng, model = np.random.default_rng(seed), pm.Model()
    x = model.add_variables(5, SIZES)
    for pair in [0, 1], [1, 2], [0, 2], [2, 3]:  # the last variable is in no term
        model.add_factor(pair, rng.normal(size=[SIZES[variable] for variable in pair]))
    for each in kind, list(KINDS)[seed % 4]:
        KINDS[each](rng, model, x)
    least, value = min(map(model.energy, LABELLINGS)), pm.relax(model, method="highs").bound
    certified = pm.relax(model, method="frank-wolfe")
    for result in relax_with_terms(model, []), run(model)[0], certified:
        assert value - 2e-5 <= result.bound <= least
        assert result.labels is None or model.energy(result.labels) == result.energy
        assert result.status == "unproved" or result.energy == least
    pm.save_certificate(model, certified, tmp_path / "bound")
    assert pm.verify_certificate(model, tmp_path / "bound")


def test_an_assignment_reaches_a_fractional_lp_value():
    model, x, _ = matching(12, seed=3, noise=0.1)
    result, free = relax_with_terms(model, [Assignment(x)], max_iterations=64), pm.relax(model, method="highs").bound
    model.require_distinct(x)
    exact = pm.relax(model, method="highs")
    assert exact.status == "unproved" and exact.bound > 1.05 * free
    assert exact.bound * (1 - 1e-4) <= result.bound <= exact.bound + 1e-7


def test_a_matching_of_fifty_points_is_proved():
    model, x, truth = matching(50, seed=0, noise=0.012)
    result = relax_with_terms(model, [Assignment(x)], max_iterations=40)
    assert result.status == "optimal" and len(set(result.labels)) == 50
    assert result.energy * (1 - 1e-6) <= result.bound <= result.energy <= model.energy(truth)


def test_a_count_on_many_variables_converges_in_few_iterations():
    rng, model = np.random.default_rng(0), pm.Model()
    x = model.add_variables((30, 30))
    model.add_unary(x, rng.random((30, 30, 2)))
    model.add_pairwise(pm.grid_edges(x), pm.Potts(0.2))
    result = relax_with_terms(model, [Cardinality(x, at_most=150)], max_iterations=20)
    model.add_constraint(x, [0, 1], upper=150)
    value = pm.relax(model, method="highs").bound
    assert (result.bound, result.relaxation_value) == pytest.approx((value, value), rel=1e-6)
