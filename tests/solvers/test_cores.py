"""Core-guided search, against brute force, dynamic programming and HiGHS."""

import numpy as np
import pytest

import polymrf as pm
from polymrf.solvers.core.traits import not_clausal
from polymrf.solvers.core.units import integer_tables
from polymrf.solvers.cores import encoding, objective, search_cores
from polymrf.solvers.lp.mip import search_mip
from tests.solvers.conformance import (
    banded,
    check_certificate,
    check_result,
    frustrated,
    knotted,
    run_stage,
    searching,
    watching_offers,
)


def scheduling(seed, n=None):
    """Each job takes one of a few slots or pays to be dropped, and nearby jobs conflict."""
    rng, model = np.random.default_rng(seed), pm.Model()
    n = n or (60 if seed % 2 else 24)  # fines that all differ split into very many cores
    slots = 1 + seed % 3
    x, fines = model.add_variables(n, slots + 1), np.zeros((n, slots + 1))
    fines[:, -1] = rng.choice([1, 2, 5, 1000], n) if seed % 2 else rng.random(n)
    model.add_unary(x, fines)
    edges = np.array([(u, v) for u in x for v in x[u + 1 : u + 25] if rng.random() < 0.5])
    clashes = np.zeros((len(edges), slots + 1, slots + 1))
    clashes[:, :-1, :-1] = np.where(rng.random((len(edges), slots, slots)) < 0.6, np.inf, 0)
    model.add_pairwise(edges, clashes)
    return model


def parities(seed, n=40):
    """Hard parity checks, and the same few costs for every change along a chain, as in a pedigree."""
    rng, model = np.random.default_rng(seed), pm.Model()
    x = model.add_variables(n)
    odd = np.indices((2, 2, 2)).sum(axis=0) % 2
    scopes = [rng.choice(n, 3, replace=False) for _ in range(n // 2)]
    model.add_factors(scopes, [np.where(odd == rng.integers(2), np.inf, 0) for _ in scopes])
    model.add_pairwise(pm.grid_edges(x), pm.Potts(rng.choice([0.11, 2.3, 2.9], n - 1)))
    return model


def test_brute_force_agrees():
    for seed in range(40):
        model, energy = knotted(seed, 25)
        result = run_stage(search_cores, model, certify=True)
        assert result.status != "unproved" and result.energy == pytest.approx(energy.min()), seed
        assert check_certificate(model, result, energy.min() + 1e-12).bound == pytest.approx(energy.min()), seed


@pytest.mark.parametrize("family", [scheduling, parities])
def test_highs_agrees_on_mid_sized_models(family):
    for seed in range(8):
        result = run_stage(search_cores, model := family(seed), certify=True, time_limit=30)
        expected = run_stage(search_mip, model).energy
        assert result.status != "unproved" and (result.bound, result.energy) == pytest.approx((expected,) * 2), seed
        check_certificate(model, result, expected + 1e-9)


def test_highs_tries_again_when_it_is_slow_to_start(monkeypatch):
    monkeypatch.setattr("polymrf.solvers.lp.mip._FIRST_START", 0.0)
    monkeypatch.setattr("polymrf.solvers.lp.mip._PATIENCE", 0.2)
    for seed in range(3):
        result, expected = (run_stage(stage, scheduling(seed)) for stage in (search_mip, search_cores))
        assert (result.bound, result.energy) == pytest.approx((expected.energy,) * 2), seed


def test_a_stopped_search_offers_only_true_bounds():
    for seed in range(8):
        case, optimum = banded(seed, n=25, labels=3)
        with watching_offers(case, optimum) as offers:
            result = run_stage(search_cores, case.model, certify=True, max_iterations=25)
        check_result(result, case, optimum)
        assert offers and check_certificate(case.model, result, optimum)


@pytest.mark.parametrize(("name", "size"), [("_MOST_OUTPUTS", 2), ("_SPARE_WORDS", 0), ("_BOOLEANS_A_WEIGHT", 0)])
def test_lack_of_room_leaves_a_gap_and_no_false_proof(name, size, monkeypatch):
    optima = [run_stage(search_cores, parities(seed)).energy for seed in range(6)]
    monkeypatch.setattr(objective, name, size)
    monkeypatch.setattr(objective, "_SPARE_BOOLEANS", 100 if name == "_MOST_OUTPUTS" else 10)
    results = [run_stage(search_cores, parities(seed), certify=True) for seed in range(6)]
    assert any(result.status == "unproved" for result in results)
    for seed, (result, optimum) in enumerate(zip(results, optima, strict=True)):
        assert result.status == "unproved" or result.energy == pytest.approx(optimum)
        check_certificate(parities(seed), result, optimum + 1e-9)


def test_a_wide_table_is_encoded_in_slices():
    rng, model, polls = np.random.default_rng(0), pm.Model(), []
    table = rng.choice([np.inf, 1, 2, 3], (2,) * 13, p=[0.99, 0.001, 0.004, 0.005])
    model.add_factor(model.add_variables(13), table)
    costs = integer_tables(searching(model))
    assert encoding.encoded(costs, lambda: polls.append(1)) and len(polls) > 2
    assert encoding.encoded(costs, iter([False, True]).__next__) is None
    result = run_stage(search_cores, model, certify=True)
    assert result.energy == check_certificate(model, result).bound == table.min()


def test_it_is_chosen_for_constraints_and_not_for_soft_costs():
    assert not_clausal(searching(scheduling(0))) is None and not_clausal(searching(frustrated(10))) is not None
