import _thread
import math
from fractions import Fraction

import numpy as np
import pytest

import polymrf as pm
from polymrf.budget import Budget
from polymrf.solvers.exact.elimination import exact_min_marginals
from polymrf.solvers.marginals import chains, relaxing, stages, sweeps
from tests.random_models import random_case
from tests.random_requirements import all_energies, required_model
from tests.solvers.marginals.truth import check_brackets, min_marginals_of, strip


def check_awkward_models(seeds, closed, **options):
    """Costs run from 1e-9 to 1e15. Only what merging them rounds off is excused."""
    for seed in seeds:
        case = random_case(seed, **{"max_variables": 6, "max_arity": 4, "scaled": True} | options)
        truth = min_marginals_of(np.reshape(np.array([*map(case.energy, case.labellings())], object), case.n_labels))
        table, scopes = pm.min_marginals(case.model), [frozenset(scope) for scope, _ in case.terms]
        merged = [costs for scope, (_, costs) in zip(scopes, case.terms, strict=True) if scopes.count(scope) > 1]
        slack = Fraction(1e-15 * sum(np.abs(costs).max(initial=0, where=costs < np.inf) for costs in merged))
        assert (table.lower <= truth + slack).all() and (table.upper >= truth - slack).all(), seed
        assert table.exact or not closed, seed
        if table.exact:
            rounding = float(slack) + 1e-12 * case.magnitude()
            for side in table.lower, table.upper:
                np.testing.assert_allclose(side, truth.astype(float), rtol=1e-11, atol=rounding, err_msg=seed)


def check_required_models(seeds, closed):
    for seed in seeds:
        model = required_model(seed, connected=seed % 3 == 0)
        energies = all_energies(model)
        if seed % 2 and energies.min() < np.inf:
            model.cutoff = np.median(energies[energies < np.inf]) + 0.01
            energies[energies >= model.cutoff] = np.inf
        table = pm.min_marginals(model)
        check_brackets(table, min_marginals_of(energies), closed=closed)
        assert table.energy == (np.inf if table.labels is None else model.energy(table.labels))
        assert not closed or table.energy == pytest.approx(energies.min())


def test_elimination_agrees_with_enumeration():
    check_awkward_models(range(150), closed=True)
    check_required_models(range(100), closed=True)


def test_the_relaxations_brackets_hold(no_search):
    check_awkward_models(range(150), closed=False)
    check_required_models(range(100), closed=False)


def test_clamping_agrees_with_enumeration(wide):
    check_awkward_models(range(80), closed=True)
    check_required_models(range(30), closed=True)


@pytest.mark.parametrize("seed", range(12))
def test_brackets_hold_on_grids(seed, no_search, monkeypatch):
    monkeypatch.setattr(sweeps, "_BATCH_WORK", 50)  # so that threads share the chains
    monkeypatch.setattr(chains, "_LINKINGS", [] if seed % 5 == 4 else [(1 + seed % 2, 0)])
    kinds = {"diagonal": seed % 3 == 0, "whole": seed % 2, "attractive": seed % 4 < 3, "forbidden": 0.1 * (seed > 7)}
    model, truth = strip(seed, depth=1 + (seed % 3 == 1), **kinds)
    check_brackets(pm.min_marginals(model), truth, 0 if kinds["whole"] else 1e-12)


@pytest.mark.parametrize("seed", range(4))
def test_clamping_closes_a_grid(seed, wide):
    model, truth = strip(seed, columns=8, whole=seed % 2, forbidden=0.1 * (seed > 1))
    check_brackets(pm.min_marginals(model, math.inf), truth, closed=True)


@pytest.mark.parametrize("linkings", [[], [(1, 0)], [(2, 0)]])
def test_chains_that_cross_twice_count_once(linkings, no_search, monkeypatch):
    """Steps of 1 and 3 along one row make a helix, whose chains meet again and again."""
    monkeypatch.setattr(chains, "_LINKINGS", linkings)
    for seed in range(20):
        rng, model = np.random.default_rng(seed), pm.Model()
        model.add_unary(model.add_variables(10), rng.random((10, 2)) + np.array([0, 0.5]))
        edges = np.array([(v, v + step) for step in (1, 3, 4)[: 2 + seed % 2] for v in range(10 - step)])
        model.add_pairwise(edges, pm.Potts(3 * rng.random(len(edges))))
        check_brackets(pm.min_marginals(model), min_marginals_of(all_energies(model)))


def test_a_chain_that_two_others_meet_at_one_variable_counts_once(no_search, monkeypatch):
    """The chains are 0-1-2-3, 0-3 and 0-5, and the last one's cost reaches variable 3 along both of the others."""
    monkeypatch.setattr(chains, "_LINKINGS", [(1, 0)])
    for seed in range(20):
        rng, model = np.random.default_rng(seed), pm.Model()
        model.add_unary(model.add_variables(6, 3), rng.random((6, 3)) + np.arange(3))
        model.add_pairwise([[0, 1], [1, 2], [2, 3], [0, 3], [0, 5], [4, 5]], pm.Potts(9))
        truth = exact_min_marginals(model.graph, Budget())[0].reshape(6, 3) + model.graph.floor
        check_brackets(pm.min_marginals(model), truth)


@pytest.mark.parametrize("seed", range(16))
def test_flows_are_exact_on_binary_submodular_grids(seed, no_search, monkeypatch):
    monkeypatch.setattr(stages, "_relax", None)
    kinds = {"diagonal": seed % 3 == 0, "whole": seed % 2, "forbidden": 0.1 * (seed > 7)}
    model, truth = strip(seed, rows=6, columns=25, labels=2, attractive=True, **kinds)
    check_brackets(pm.min_marginals(model), truth, 0 if kinds["whole"] else 1e-11, closed=True)


def test_flows_hold_on_awkward_costs(no_search, monkeypatch):
    monkeypatch.setattr(stages, "_FEW_ENTRIES", 0)
    check_awkward_models(range(300), closed=False, max_labels=2, max_arity=2)


def test_a_penalty_that_coarsens_the_flow_does_not_pass_for_exact(no_search):
    model, _ = strip(0, rows=6, columns=25, labels=2, attractive=True)
    model.add_pairwise([[0, 1]], pm.Potts(1e9))
    table = pm.min_marginals(model)
    assert not table.exact and 1e-6 < np.max(table.upper - table.lower) < 0.1


def image(side, labels):
    rng, model = np.random.default_rng(0), pm.Model()
    x, bands = model.add_variables((side, side), labels), np.add.outer(*[np.arange(side)] * 2) * labels // (2 * side)
    model.add_unary(x, np.minimum(abs(np.arange(labels) - bands[..., None]), 2) + 2 * rng.random((side, side, labels)))
    model.add_pairwise(pm.grid_edges(x), pm.TruncatedLinear(0.7, 2))
    return model


@pytest.mark.parametrize("labels", [2, 6])
def test_an_images_brackets_are_narrow_and_hold_clamped_solves(labels):
    model = image(130, labels)
    table, rng = pm.min_marginals(model), np.random.default_rng(0)
    assert table.exact == (labels == 2) and table.stopped_by == ("converged" if labels == 2 else "stalled")
    assert np.median((table.upper - table.lower)[table.upper > table.energy + 1e-3]) < 0.1
    assert np.mean(table.confidence > 0) > 0.97
    for variable in np.append(rng.integers(130**2, size=3), table.confidence.argsort()[:3]):
        label = np.argsort(table.lower[variable])[1]
        model.set_evidence({variable: label})
        result = pm.solve(model)
        assert table.lower[variable, label] <= result.energy and result.bound <= table.upper[variable, label]


def test_a_large_models_labelling_is_polished(no_search, monkeypatch):
    monkeypatch.setattr(relaxing, "_POLISHING_SHARE", 100)
    model, rng = image(75, 3), np.random.default_rng(0)
    for first in range(0, 5000, 500):  # frustrated cliques, which the relaxation rounds badly
        model.add_pairwise(first + np.transpose(np.triu_indices(5, 1)), 6 * rng.random((10, 3, 3)))
    optimum = pm.solve(model).energy
    assert pm.min_marginals(model).energy - optimum < (pm.relax(model).energy - optimum) / 2


def test_a_constraints_multiplier_raises_the_lower_bounds(no_search):
    model = image(30, 3)
    free = pm.solve(model)
    model.add_constraint(np.arange(900), [0, 1, 0], upper=np.sum(free.labels == 1) - 60)
    table = pm.min_marginals(model)
    assert table.lower.min() > free.energy + 1 and np.mean(table.confidence > 0) > 0.5
    for variable in table.confidence.argsort()[[0, 450]]:
        model.set_evidence({variable: (label := table.lower[variable].argsort()[1])})
        assert table.lower[variable, label] <= pm.solve(model, 0.2).energy


def test_single_changes_that_keep_the_requirements_give_upper_bounds(no_search):
    model = pm.Model()
    x = model.add_variables(6)
    model.add_unary(x, np.c_[np.zeros(6), [-1, -2, -3, 4, 5, 6]])
    model.require_connected(x, pm.grid_edges(x))
    model.add_constraint(x, [0, 1], lower=2)
    assert pm.min_marginals(model).upper[np.arange(5), [0, 0, 0, 1, 1]].tolist() == [-5, np.inf, -3, -2, np.inf]


def test_brackets_hold_at_every_stop(wide):
    model, truth = strip(1)
    for last in 1, 3, 30:
        table = pm.min_marginals(model, callback=lambda row, last=last: row.iteration >= last)
        assert table.stopped_by == "callback"
        check_brackets(table, truth)
    for limit in 0, 0.002, 0.02:
        check_brackets(pm.min_marginals(model, limit, progress=True), truth)
    table = pm.min_marginals(model, callback=lambda row: row.iteration == 5 and _thread.interrupt_main())
    assert table.stopped_by == "interrupt"
    check_brackets(table, truth)


def test_a_cutoff_forbids_the_total_that_meets_it():
    model = pm.Model()
    model.add_unary(model.add_variables(2, [3, 3]), [[0, 1, 2], [0, 1, 5]])
    model.cutoff = 2
    table = pm.min_marginals(model)
    assert table.exact and table.lower.tolist() == table.upper.tolist() == [[0, 1, np.inf]] * 2
    model.cutoff = 0
    table = pm.min_marginals(model)
    assert table.exact and table.labels is None and np.isinf(table.lower).all() and not table.confidence.any()


def test_empty_models_and_bad_arguments():
    assert pm.min_marginals(pm.Model()).lower.shape == pm.possible_labels(pm.Model()).shape == (0, 0)
    for call in (
        lambda: pm.min_marginals("model.uai"),
        lambda: pm.min_marginals(pm.Model(), -1),
        lambda: pm.min_marginals(pm.Model(), threads=0),
        lambda: pm.possible_labels(pm.Model(), -1),
        lambda: pm.possible_labels(pm.Model(), math.nan),
        lambda: pm.possible_labels(pm.Model(), "1"),
    ):
        with pytest.raises(pm.InputError):
            call()
