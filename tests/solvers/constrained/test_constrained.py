"""Every way to solve, relax or export a model with constraints, against enumeration and dynamic programming."""

import itertools
from unittest.mock import patch

import numpy as np
import pytest

import polymrf as pm
from polymrf.solvers.constrained import frontier, stages
from polymrf.solvers.core.best import Best
from polymrf.solvers.methods import method_named
from tests.solvers.conformance import run_stage
from tests.solvers.constrained.brute import constrained, strip


@pytest.fixture
def untabulated(monkeypatch):
    """Keep even tiny constraints as rows."""
    for name in "_SMALL_TABLE", "_SMALL_TOGETHER", "_FEW_DISTINCT":
        monkeypatch.setattr(stages, name, 0)


def assert_solved(result, optimum):
    assert result.status == ("optimal" if optimum < np.inf else "infeasible")
    assert result.energy == pytest.approx(optimum) and result.bound <= optimum + 1e-11


def assert_certified(model, result, path):
    pm.save_certificate(model, result, path / "proof.cert")
    verdict = pm.verify_certificate(model, path / "proof.cert")
    assert verdict.holds and verdict.bound == pytest.approx(result.bound)


def test_energies_agree_with_exact_sums():
    for seed in range(40):
        model, every, energies = constrained(seed, n=4)
        assert [model.energy(labels) for labels in every] == pytest.approx(energies), seed


@pytest.mark.parametrize("as_rows", [False, True])
def test_solve_agrees_with_enumeration_and_proves_it(as_rows, request, tmp_path):
    if as_rows:
        request.getfixturevalue("untabulated")
    optima = []
    for seed in [*range(50), 540, 718]:  # the last two are infeasible by a last digit
        model, _, energies = constrained(seed)
        optima.append(energies.min())
        assert_solved(pm.solve(model), optima[-1])
        assert_solved(result := pm.solve(model, certify=True), optima[-1])
        assert_certified(model, result, tmp_path)
    assert 5 < np.isinf(optima).sum() < 25


@pytest.mark.parametrize("name", ["mip", "conflicts", "branch and bound"])
def test_each_search_alone_agrees_with_enumeration(name):
    for seed in range(40):
        model, _, energies = constrained(seed)
        assert_solved(run_stage(method_named(name), model, certify=name == "conflicts"), energies.min())


@pytest.mark.parametrize(
    ("relaxation", "method"),
    [
        *itertools.product(["local"], ["auto", "trws", "pdhg", "frank-wolfe"]),
        ("cycles", "auto"),
        (2, "auto"),
        (3, "highs"),
    ],
)
def test_a_relaxation_has_its_programs_value_and_a_certificate(relaxation, method, tmp_path):
    for seed in range(14):
        model, _, energies = constrained(seed, n=6)
        result = pm.relax(model, relaxation, method)
        assert result.bound <= energies.min() + 1e-11 and result.energy >= energies.min() - 1e-11, seed
        assert_certified(model, result, tmp_path)
        if relaxation != "cycles" and method != "trws" and energies.min() < np.inf:
            program = pm.local_polytope(model) if relaxation == "local" else pm.sherali_adams(model, relaxation)
            assert result.bound == pytest.approx(program.solve().objective, abs=1e-4), seed


@pytest.mark.parametrize(
    "export", [pm.local_polytope, pm.compact_lp, lambda m, integer: pm.sherali_adams(m, 2, integer=integer)]
)
def test_an_integer_export_is_exact(export):
    rng, model = np.random.default_rng(0), pm.Model()
    x = model.add_variables(5, 4)
    model.add_pairwise([[0, 1], [1, 2], [3, 4], [0, 4]], rng.normal(size=(4, 4, 4)))
    model.add_constraint(x, [0.1, 0.2, 0, 0.7], 0.9, 1.1)
    model.require_distinct(x[1:], except_label=2)
    optimum = min(map(model.energy, itertools.product(range(4), repeat=5)))
    assert export(model, integer=True).solve().objective == pytest.approx(optimum)
    assert optimum > pm.solve(model.without_constraints()).energy


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("sweeps", [True, False])
def test_no_bound_on_a_mid_sized_model_passes_the_optimum(seed, sweeps, monkeypatch):
    model, optimum = strip(seed, None if sweeps or seed % 2 == 0 else 14)
    monkeypatch.setattr(frontier, "takes", frontier.takes if sweeps else lambda run: False)
    offer, offers = Best.offer_bound, []

    def watched(best, bound):
        if best.graph is model.graph:
            offers.append(best.graph.bound_from_excess(bound.value))
        offer(best, bound)

    with patch.object(Best, "offer_bound", watched):
        assert_solved(pm.solve(model, threads=1 + seed // 6), optimum)
    assert max(offers) <= optimum + 1e-10


@pytest.mark.parametrize("seed", [0, 1, 2, 3])
def test_a_mid_sized_model_is_certified(seed, tmp_path):
    model, optimum = strip(seed, 20 if seed % 2 else 66)
    assert_solved(result := pm.solve(model, certify=True), optimum)
    assert_certified(model, result, tmp_path)


@pytest.mark.parametrize(("seed", "method"), [(2, "auto"), (2, "roof"), (4, "trws"), (1, "auto"), (3, "pdhg")])
def test_multipliers_reach_the_lp_and_mix_a_point_that_meets_the_row(seed, method, tmp_path):
    model, optimum = strip(seed, 330 if seed % 2 == 0 else 50)
    result, (constraint,) = pm.relax(model, method=method), model.constraints
    assert result.bound == pytest.approx(pm.local_polytope(model).solve().objective, rel=1e-5)
    assert result.bound <= optimum + 1e-9 and result.relaxation_value == pytest.approx(result.bound, rel=1e-5)
    used = result.marginals.ravel()[constraint.columns(model.graph.label_start)] @ constraint.weights
    assert constraint.lower - 1e-6 <= used <= constraint.upper + 1e-6
    assert result.marginal([1, 0]).sum(axis=0) == pytest.approx(result.marginals[0], abs=1e-6)
    assert_certified(model, result, tmp_path)


@pytest.mark.parametrize("seed", range(6))
def test_constraints_hold_beside_connectivity_potentials_and_evidence(seed, tmp_path):
    rng, model = np.random.default_rng(seed), pm.Model()
    x = model.add_variables((3, 3))
    model.add_unary(x, rng.normal(size=(3, 3, 2)))
    model.add_robust_potts(x[0], 1.0, 2)
    model.add_constraint(x, [0, 1], 3, 4)
    model.set_evidence({4: seed % 2})
    if seed < 4:
        model.require_connected(x, pm.grid_edges(x))
    optimum = min(map(model.energy, itertools.product(range(2), repeat=9)))
    for result in pm.solve(model, certify=True), pm.relax(model), pm.relax(model, 2):
        assert result.bound <= optimum + 1e-9 <= result.energy + 2e-9
        assert_certified(model, result, tmp_path)
    assert_solved(pm.solve(model), optimum)


def test_a_stopped_run_has_a_labelling_and_a_bound():
    model, optimum = strip(4)
    for stop_at in 1, 3:
        result = pm.solve(model, callback=lambda row, last=stop_at: row.iteration >= last)
        assert result.bound <= optimum <= result.energy + 1e-9 == pytest.approx(model.energy(result.labels))
        assert result.stopped_by == "callback"


def test_tightness_is_that_of_the_relaxation_with_the_rows():
    model = pm.Model()
    x = model.add_variables(4)
    model.add_unary(x, [[0, -2], [0, -3], [0, -3], [0, -3]])
    model.add_pairwise([[0, 1], [1, 2], [2, 3]], pm.Potts(5))
    assert pm.check_tightness(model, level=2).tight
    model.add_constraint(x, [0, 1], upper=2)
    report = pm.check_tightness(model, level=2)
    assert report.gap == pytest.approx(pm.solve(model).energy - pm.sherali_adams(model, 2).solve().objective, abs=1e-6)
    assert len(pm.marginal_polytope(model).vertices) == 11
    with pytest.raises(pm.UnsupportedModelError, match="constraints"):
        pm.tightness.conditioned_curve(model, 0, 0.5)


@pytest.mark.parametrize("n", [0, 3])
@pytest.mark.parametrize("lower", [0, 1])
def test_a_constraint_on_nothing_holds_or_fails_whole(n, lower, tmp_path):
    model = pm.Model()
    model.add_constraint(model.add_variables(n), [0, 0], lower=lower)
    for result in pm.solve(model, certify=True), pm.relax(model), pm.relax(model, method="trws"):
        assert_solved(result, np.inf if lower else 0.0)
        assert_certified(model, result, tmp_path)
