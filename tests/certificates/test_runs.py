"""Certificates of whole runs: stopped, threaded, large, pickled, and for the same terms in another order."""

import pickle

import numpy as np
import pytest

import polymrf as pm
from polymrf.solvers import schedule
from tests.solvers.conformance import banded, case_and_optimum, check_certificate, frustrated, frustrated_grid, model_of


def test_awkward_models_are_certified():
    for seed in range(300):
        case, optimum = case_and_optimum(seed)
        result = pm.solve(case.model, certify=True)
        verdict = check_certificate(case.model, result, optimum)
        assert result.bound_source == "dual" and (verdict.bound == np.inf) == (optimum == np.inf), seed


@pytest.mark.parametrize("threads", [1, 2])
def test_a_stopped_run_has_a_certificate_for_its_bound(threads, monkeypatch):
    monkeypatch.setattr("polymrf.solvers.exact.elimination._MOST_NEIGHBOURS", 3)
    stages = set()
    for model in frustrated(25), *map(frustrated_grid, range(4)):
        for iterations in 1, 15, 30, 60:
            result = pm.solve(
                model, 0.4, threads=threads, certify=True, callback=lambda row, n=iterations: row.iteration >= n
            )
            check_certificate(model, pickle.loads(pickle.dumps(result)))
            stages |= {result.stage} if result.status == "unproved" else set()
    assert len(stages) > 1


def test_a_full_log_ends_the_run_with_what_it_has_proved(monkeypatch):
    for name, size in ("core.units._LARGEST_LOG", 1000), ("exact.diving._LOG_SIZE", 100):
        monkeypatch.setattr(f"polymrf.solvers.{name}", size)
        result = pm.solve(model := frustrated(40), certify=True)
        assert (result.status, result.stopped_by) == ("unproved", "memory_limit")
        check_certificate(model, result)


def test_without_certify_a_search_says_that_it_cannot_be_saved(tmp_path):
    result = pm.solve(model := frustrated(10))
    assert (result.bound_source, result.certificate) == ("search", None)
    with pytest.raises(pm.UnsupportedModelError, match="certify=True"):
        pm.save_certificate(model, result, tmp_path / "none.cert")


@pytest.mark.parametrize("seed", range(6))
def test_the_same_terms_in_another_order_verify(seed, tmp_path):
    rng, (case, optimum) = np.random.default_rng(seed), banded(seed, 40, 3)
    terms = case.terms + [(scope, 0.0 * rng.normal(size=np.shape(table))) for scope, table in case.terms[::5]]
    terms += [(scope, sign * np.full(np.shape(table), 0.1)) for scope, table in case.terms[::3] for sign in (1, -1)]
    model = model_of(case.n_labels, *terms)
    pm.save_certificate(model, pm.solve(model, certify=True), tmp_path / "proof.cert")
    first = pm.verify_certificate(model, tmp_path / "proof.cert")
    shuffled = [(terms[at][0][::-1], np.transpose(terms[at][1])) for at in rng.permutation(len(terms))]
    second = pm.verify_certificate(model_of(case.n_labels, *shuffled), tmp_path / "proof.cert")
    assert second.holds and (second.proved_bound, second.energy) == (first.proved_bound, first.energy)
    assert second.proved_bound <= optimum


def test_potentials_in_another_order_verify(tmp_path):
    def built(order):
        model = frustrated(9)
        calls = [
            lambda: model.add_robust_potts([0, 1, 2, 3], 2.5, 2),
            lambda: model.add_label_costs([3, 4, 5], [0.3, 1.1, 0.2]),
            lambda: model.add_patterns([6, 7, 8], [[0, 1, 2]], [-3.1], 0),
        ]
        for place in order:
            calls[place]()
        return model

    pm.save_certificate(built([0, 1, 2]), pm.solve(built([0, 1, 2]), certify=True), tmp_path / "proof.cert")
    assert pm.verify_certificate(built([2, 0, 1]), tmp_path / "proof.cert").gap < 1e-10
    assert "another model" in pm.verify_certificate(built([2, 0]), tmp_path / "proof.cert").reason


@pytest.mark.parametrize("cost", [pm.TruncatedLinear(0.3, 9), pm.Potts(7), pm.TruncatedQuadratic(2, 50)], ids=repr)
@pytest.mark.parametrize("shape", [(1, 300), (14, 14)])
def test_structured_costs_are_checked_with_no_table_written_out(cost, shape, monkeypatch):
    rng, model = np.random.default_rng(0), pm.Model()
    x = model.add_variables(shape, 100)
    model.add_unary(x, 2 * rng.integers(400, size=(*shape, 100)))
    model.add_pairwise(pm.grid_edges(x), cost)
    monkeypatch.setattr(schedule, "_FEW_ENTRIES", 10**5)
    monkeypatch.setattr("polymrf.certificates.rules.cases.MOST_ENTRIES", 10**5)
    result = pm.solve(model, certify=True)
    assert result.status == "optimal" and check_certificate(model, result).gap < 1e-8


@pytest.mark.parametrize("scope", [[0], [0, 1], []])
def test_a_penalty_that_was_added_and_taken_back(scope, tmp_path):
    for seed in range(6):
        rng, model = np.random.default_rng(seed), frustrated(8)
        model.add_factor(scope, rng.random([3] * len(scope)))
        for penalty in 1e12, -1e12:
            model.add_factor(scope, np.full([3] * len(scope), penalty))
        pm.save_certificate(model, result := pm.solve(model, certify=True), tmp_path / "proof.cert")
        verdict = pm.verify_certificate(model, tmp_path / "proof.cert")
        assert verdict.holds and verdict.bound == pytest.approx(result.bound, abs=1e-3)


def test_a_cutoff_that_only_the_rounded_sum_reaches(tmp_path):
    model = model_of([1], ([0], [100]), ([], -1e-15))
    model.cutoff = 100
    pm.save_certificate(model, result := pm.solve(model, certify=True), tmp_path / "proof.cert")
    assert result.status == "infeasible"
    assert pm.verify_certificate(model, tmp_path / "proof.cert").bound == np.nextafter(100, 0)


def test_a_cutoff_that_only_the_exact_sum_reaches(tmp_path):
    model = model_of([1], ([0], [1e17]), ([0], [2]), ([0], [-1e17]))
    model.cutoff = 1
    pm.save_certificate(model, result := pm.solve(model, certify=True), tmp_path / "proof.cert")
    verdict = pm.verify_certificate(model, tmp_path / "proof.cert")
    assert (result.energy, verdict.holds, verdict.labels, verdict.proved_bound) == (0, True, None, np.inf)


@pytest.mark.parametrize("reason", [None, "mine", (), ("connected",), ("connected", 0, 1, [2]), ("pooled", 0)])
def test_a_users_cut_is_refused_whatever_its_reason(reason, tmp_path):
    model = model_of([2, 2, 2], *((pair, np.eye(2)) for pair in ([0, 1], [0, 2], [1, 2])))
    agreeing = [6, 9, 10, 13, 14, 17]
    result = pm.relax(model, separators=[lambda point: point.cut(agreeing, [1] * 6, lower=1, reason=reason)])
    with pytest.raises(pm.UnsupportedModelError, match="user's separator"):
        pm.save_certificate(model, result, tmp_path / "none.cert")


def test_costs_too_small_for_relative_rounding(tmp_path):
    rng, model = np.random.default_rng(1), pm.Model()
    model.add_variables(30)
    edges = np.argwhere(np.triu(rng.random((30, 30)) < 0.7, 1))
    model.add_pairwise(edges, 1e-320 * rng.normal(size=(len(edges), 2, 2)))
    pm.save_certificate(model, pm.solve(model, 0.5, certify=True), tmp_path / "proof.cert")
    assert pm.verify_certificate(model, tmp_path / "proof.cert").holds
