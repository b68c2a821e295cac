"""Each stage alone, against brute force."""

import itertools
import math

import numpy as np
import pytest

import polymrf as pm
from polymrf.budget import Budget
from polymrf.solvers.core.traits import enumeration_work
from polymrf.solvers.core.units import summable_tables
from polymrf.solvers.dual.cluster_pursuit import pursue_clusters
from polymrf.solvers.exact.best_first import Frontier
from polymrf.solvers.exact.branch_and_bound import branch_and_bound
from polymrf.solvers.exact.diving import ROOT, Diver
from polymrf.solvers.exact.russian_dolls import Dolls
from polymrf.solvers.methods import method_named
from polymrf.solvers.primal.fusion import crossed, fused
from polymrf.solvers.primal.landscape import landscape_of
from polymrf.solvers.primal.moves import improve_labelling
from polymrf.solvers.primal.subtrees import improve_forest
from tests.random_models import triangle
from tests.solvers.conformance import (
    PARITY,
    case_and_optimum,
    check_result,
    frustrated,
    knotted,
    model_of,
    run_stage,
    searching,
)

STAGES = branch_and_bound, improve_labelling, pursue_clusters


def tighten_then_search(run):
    pursue_clusters(run)
    branch_and_bound(run)


@pytest.mark.parametrize("stage", [*STAGES, tighten_then_search])
def test_claims_hold_on_awkward_models(stage):
    for seed in range(400):
        case, optimum = case_and_optimum(seed)
        result = run_stage(stage, case.model)
        try:
            check_result(result, case, optimum, 1e-8)
            assert stage in (improve_labelling, pursue_clusters) or result.status != "unproved"
            assert stage is not improve_labelling or (result.energy < np.inf) == (optimum < np.inf)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}: {result}") from error


@pytest.mark.parametrize("stage", [branch_and_bound, tighten_then_search, improve_labelling])
def test_the_optimum_is_found_where_branching_is_needed(stage):
    for seed in range(60):
        model, energy = knotted(seed)
        result = run_stage(stage, model)
        assert result.energy == pytest.approx(energy.min(), abs=1e-6), seed
        assert result.bound <= energy.min() + 1e-12
        assert stage is improve_labelling or result.status != "unproved"


def test_dolls_try_every_label_when_the_best_changes_on_the_way():
    for seed in range(300):
        rng = np.random.default_rng(seed)
        model = model_of(
            [6] * 4, *((pair, rng.integers(99, size=(6, 6))) for pair in itertools.combinations(range(4), 2))
        )
        dolls = Dolls(summable_tables(searching(model)))
        dolls.advance(10**9)
        assert model.graph.floor + dolls.bound * dolls.costs.unit == pm.solve(model).energy, seed


def test_dolls_interrupted_dives_and_the_frontier_each_reach_the_optimum():
    for seed in range(60):
        model, energy = knotted(2 * seed)
        if model.graph.floor == np.inf:
            continue
        costs = summable_tables(searching(model))
        optimum = costs.top if energy.min() == np.inf else (energy.min() - model.graph.floor) / costs.unit
        dolls, frontier = Dolls(costs), Frontier(searching(model), costs)
        frontier.slack = 0
        while dolls.left:
            assert dolls.bound <= optimum
            dolls.advance(50)
        while frontier.bound < frontier.cutoff:
            assert frontier.bound <= optimum
            frontier.work(0, Budget(0))
        diver, nodes, cutoff = Diver(costs), [(0, ROOT)], costs.top
        while nodes:
            assert min(cutoff, *(bound for bound, _ in nodes)) <= optimum
            nodes += diver.dive(nodes.pop(0)[1], cutoff, 0, 0, None).open_nodes
            cutoff = diver.cutoff
        assert dolls.bound == frontier.bound == cutoff == optimum, seed
        assert optimum == costs.top or energy[tuple(dolls.labels)] == energy[tuple(frontier.labels)] == energy.min()


def test_two_layers_are_enumerated():
    rng, model = np.random.default_rng(0), pm.Model()
    model.add_variables(72, labels=2)
    tables = rng.normal(size=(12, 60, 2, 2))
    model.add_pairwise(list(itertools.product(range(12), range(12, 72))), tables.reshape(-1, 2, 2))
    layers = itertools.product(range(2), repeat=12)
    optimum = min(tables[np.arange(12), :, list(small)].sum(axis=0).min(axis=1).sum() for small in layers)
    result = run_stage(branch_and_bound, model)
    assert (result.status, result.energy) == ("optimal", pytest.approx(optimum))
    assert enumeration_work(model.graph) < 1e6 and enumeration_work(frustrated().graph) == math.inf


def ring(n):
    return model_of([2] * n, *(([v, (v + 1) % n], np.eye(2)) for v in range(n)))


@pytest.mark.parametrize(
    "model",
    [
        triangle(),
        ring(5),
        ring(31),
        model_of([2] * 4, ([0, 1, 2], PARITY[[0, 0]]), ([1, 2, 3], 1 - PARITY[..., [0, 0]])),
    ],
    ids=["triplet", "cycle", "long cycle", "overlap"],
)
def test_clusters_close_gaps_that_the_local_relaxation_leaves(model):
    assert pm.relax(model).bound == pytest.approx(0, abs=1e-6)
    result = run_stage(pursue_clusters, model)
    assert (result.status, result.bound) == ("optimal", 1)


def test_the_reparametrised_costs_keep_every_better_labelling_and_its_cost():
    checked = 0
    for seed in range(40):
        model, energy = knotted(seed)
        graph, run, ranked = model.graph, searching(model, max_iterations=2), np.argsort(energy, axis=None)[:20]
        if energy.flat[ranked[-1]] == np.inf:
            continue
        run.offer_labels(np.array(np.unravel_index(ranked[-1], energy.shape)))
        run.offer_labels = lambda labels: False  # so that the cutoff stays at a poor labelling's cost
        pursue_clusters(run)
        for labels in np.transpose(np.unravel_index(ranked, energy.shape)):
            if energy[tuple(labels)] < energy.flat[ranked[-1]] - 1e-6:
                costs, _, decode = run.best.tightened
                survivors = [decode(np.minimum(rank, costs.n_labels - 1)) for rank in range(3)]
                renumbered = np.argmax(np.array(survivors) == labels, axis=0)
                assert decode(renumbered).tolist() == labels.tolist()
                entries = np.add.reduceat(renumbered[costs.scope] * costs.stride, costs.scope_start[:-1])
                total = costs.constant + costs.cost[costs.cost_start[:-1] + entries].sum()
                assert total * costs.unit == pytest.approx(graph.evaluate(labels)[1], abs=1e-9)
                checked += 1
    assert checked > 200


def test_no_move_makes_a_labelling_worse():
    for seed in range(60):
        model, energy = knotted(seed)
        if energy.max() < np.inf:
            rng, land = np.random.default_rng(seed), landscape_of(model.graph, np.inf)
            labels, proposal = rng.integers(energy.shape, size=(2, 10))
            assert energy[tuple(crossed(land, labels, proposal))] <= min(energy[tuple(labels)], energy[tuple(proposal)])
            if not model.graph.n_factors:
                assert energy[tuple(fused(land, labels, proposal, Budget()))] <= energy[tuple(labels)]
            improve_forest(land, proposal := labels.copy(), rng.permutation(10), np.ones(10, bool))
            assert energy[tuple(proposal)] <= energy[tuple(labels)]


def test_one_expansion_solves_a_binary_image_and_one_forest_a_chain():
    rng = np.random.default_rng(0)
    for edges, labels in (pm.grid_edges(np.arange(144).reshape(12, 12)), 2), (np.arange(143)[:, None] + [0, 1], 5):
        model = pm.Model()
        model.set_unary(model.add_variables(144, labels), rng.random((144, labels)))
        model.add_pairwise(edges, pm.Potts(0.3))
        land, found = landscape_of(model.graph, np.inf), np.zeros(144, np.int64)
        if labels == 2:
            found = fused(land, found, found + 1, Budget())
        else:
            improve_forest(land, found, np.arange(144), np.ones(144, bool))
        assert model.energy(found) == pytest.approx(pm.relax(model, method="highs").bound)


@pytest.mark.parametrize("stage", STAGES)
def test_a_share_of_the_time_ends_the_stage_but_not_the_run(stage):
    run_stage(stage, knotted(1)[0])  # compiles
    model = frustrated(120)
    run = searching(model)
    stage(run.turn(0.3))
    assert run.elapsed < 5 and not run.should_stop() and run.gap > 0


@pytest.mark.parametrize("stage", [branch_and_bound, pursue_clusters])
@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1, 1e7), (1e200, 0), (1e-200, 0)])
def test_verdicts_do_not_depend_on_the_scale(stage, scale, shift):
    result = run_stage(stage, triangle(disagree=shift, agree=scale + shift))
    assert (result.status, result.energy) == ("optimal", scale + 3 * shift)


@pytest.mark.parametrize("stage", [branch_and_bound, tighten_then_search])
def test_whole_costs_just_below_the_limit_of_floats_are_counted_exactly(stage):
    result = run_stage(stage, triangle(agree=9e15))
    assert (result.status, result.bound) == ("optimal", 9e15)


@pytest.mark.parametrize(("agree", "dives"), [(1.0, False), (np.inf, True)])
def test_short_runs_on_soft_binary_graphs_do_not_pay_for_dives(agree, dives, monkeypatch):
    started = []
    monkeypatch.setattr(Diver, "dive", lambda *_: started.append(True) or (None, []))
    run_stage(improve_labelling, model_of([2] * 7, *(([v, (v + 1) % 7], np.diag([agree] * 2)) for v in range(7))))
    assert bool(started) == dives


def test_clusters_are_not_set_up_where_that_would_overrun_the_limit():
    model = pm.Model()
    x = model.add_variables(90_000)
    model.add_factors(x[:-3, None] + np.arange(4), np.random.default_rng(0).random((2, 2, 2, 2)))
    model.graph.extremes  # noqa: B018 (worked out before the clock starts)
    starts = [method_named("clusters").can_start(searching(model, time_limit=limit)) for limit in (1, 100)]
    assert starts == [False, True]
