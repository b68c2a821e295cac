import copy
import itertools
import math
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import maximum_flow

import polymrf as pm
from polymrf.model import graph as graphs
from polymrf.model.extremes import totals_of
from polymrf.solvers.flow import blocks, graph_cut
from tests.solvers.conformance import check_certificate
from tests.solvers.flow.test_roof import exact_dual_value


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK_NODES", 128)
    monkeypatch.setattr(blocks, "_WORTH_A_THREAD", 128)
    monkeypatch.setattr(blocks, "_MOST_SHUT", 0.5)


def image(seed, shape=(40, 45), smoothing=60, diagonal=False):
    """Return integer unary costs, edges and weights."""
    rng = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(rng.normal(size=shape), 3)
    unary = rng.integers(40, size=(field.size, 2)) + np.outer(np.rint(20 * field / field.std()), [0, 1])
    edges = pm.grid_edges(np.arange(field.size).reshape(shape), diagonal)
    return unary, edges, rng.integers(smoothing, size=len(edges)).astype(float)


def potts(unary, edges, weights, scale=1.0):
    model = pm.Model()
    model.add_unary(model.add_variables(len(unary)), scale * unary)
    model.add_pairwise(edges, pm.Potts(scale * weights))
    return model


def optimum(unary, edges, weights):
    """By scipy's integer max-flow. A cost above 1e6 must not be paid."""
    n, least = len(unary), unary.min(axis=1)
    above = np.minimum(unary - least[:, None], 1e6)
    tails = np.concatenate([edges[:, 0], edges[:, 1], np.full(n, n), np.arange(n)])
    heads = np.concatenate([edges[:, 1], edges[:, 0], np.arange(n), np.full(n, n + 1)])
    capacity = np.concatenate([weights, weights, above[:, 1], above[:, 0]]).astype(np.int32)
    return least.sum() + maximum_flow(coo_array((capacity, (tails, heads)), (n + 2,) * 2).tocsr(), n, n + 1).flow_value


def assert_proved(model, result, expected):
    assert (result.status, result.stage, result.bound_source) == ("optimal", "max-flow", "dual")
    assert result.energy == pytest.approx(expected, rel=1e-13) == model.energy(result.labels)
    assert result.bound <= result.energy and result.bound == pytest.approx(expected, rel=1e-11)


def scribble(rng, n):
    variables = (rng.integers(n) + rng.choice([1, 45]) * np.arange(rng.integers(1, 30))) % n
    if rng.random() < 0.3:
        return variables, rng.integers(-40, 40, size=(len(variables), 2)).astype(float)
    return variables, rng.permutation([0, rng.choice([0, 50, 1e4, 1e15, np.inf])])


@pytest.mark.parametrize("scale", [1.0, 0.1])
@pytest.mark.parametrize(
    ("shape", "smoothing", "diagonal"),
    [
        ((40, 45), 5, False),
        ((40, 45), 400, False),
        ((41, 43), 30, True),
        ((17, 11, 9), 20, False),
        ((750, 2), 900, False),
    ],
)
def test_scribbles_match_scipy(shape, smoothing, diagonal, scale):
    rng, (unary, edges, weights) = np.random.default_rng(1), image(0, shape, smoothing, diagonal)
    model, result = potts(unary, edges, weights, scale), None
    for _ in range(25):
        earlier, result = result, pm.solve(model, warm_start=result)
        assert_proved(model, result, scale * optimum(unary, edges, weights))
        assert earlier is None or result.certificate.cut is earlier.certificate.cut
        variables, costs = scribble(rng, len(unary))
        model.set_unary(variables, scale * costs)
        unary[variables] = costs


def test_small_submodular_tables_match_brute_force(monkeypatch, tmp_path):
    monkeypatch.setattr(graphs, "_WORTH_A_LEDGER", 1)
    rng, statuses = np.random.default_rng(2), set()

    def costs(*shape):
        values = rng.integers(4, size=shape) * rng.choice([1, 0.3]) + 1e15 * (rng.random(shape) < 0.02)
        return np.where(rng.random(shape) < 0.08, np.inf, values)

    for trial in range(120):
        model, n, result = pm.Model(), int(rng.integers(2, 8)), None
        model.add_unary(model.add_variables(n), costs(n, 2))
        for pair in itertools.combinations(range(n), 2):
            if rng.random() < 0.5:
                rows = np.where(rng.random((2, 1)) < 0.03, np.inf, rng.integers(-2, 3, size=(2, 1)))
                model.add_factor(rng.permutation(pair), np.diag(costs(2))[::-1] + rows)
        for _ in range(3):
            result = pm.solve(model, warm_start=result, certify=trial % 2 == 0)
            least = min(map(model.energy, itertools.product((0, 1), repeat=n)))
            statuses.add((result.status, result.stage))
            assert result.status == ("optimal" if least < np.inf else "infeasible")
            assert result.energy == pytest.approx(least, rel=1e-15) and result.bound <= least
            if trial % 4 == 0:
                pm.save_certificate(model, result, tmp_path / "proof")
            model.set_unary(rng.integers(n), costs(2))
    assert ("optimal", "max-flow") in statuses and "infeasible" in dict(statuses)


@pytest.mark.parametrize("certify", [False, True])
def test_tables_constraints_and_evidence_match_highs(certify, tmp_path):
    rng, (unary, edges, weights) = np.random.default_rng(3), image(3, (19, 21))
    model, result = potts(unary, edges, weights, 0.1), None
    tables = rng.random((len(edges), 2, 2)) + 2 * (1 - np.eye(2))
    tables[rng.random(len(edges)) < 0.05, 0, 1] = np.inf
    model.add_pairwise(edges, tables)
    model.add_pairwise(rng.permutation(len(unary))[:20].reshape(-1, 2), pm.Potts(np.inf))
    for _ in range(4):
        result = pm.solve(model, warm_start=result, certify=certify)
        assert_proved(model, result, pm.relax(model, method="highs").energy)
        pm.save_certificate(model, result, tmp_path / "proof")
        model.set_evidence({int(rng.integers(len(unary))): int(rng.integers(2))})
        model.add_unary(rng.integers(len(unary), size=9), rng.normal(0, 9, (9, 2)))


def test_earlier_results_stay_as_they_were(tmp_path):
    rng, (unary, edges, weights) = np.random.default_rng(4), image(4, (20, 30))
    models = [potts(unary, edges, weights, 0.1)]
    results, unaries = [pm.solve(models[0])], [unary]
    labels = [results[0].labels.copy()]
    for _ in range(12):  # a tree of edits, whose warm starts come from any branch
        parent, (variables, costs) = rng.integers(len(models)), scribble(rng, len(unary))
        models.append(models[parent].copy())
        unaries.append(unaries[parent].copy())
        models[-1].set_unary(variables, 0.1 * np.minimum(costs, 1e4))
        unaries[-1][variables] = np.minimum(costs, 1e4)
        results.append(pm.solve(models[-1], warm_start=results[rng.integers(len(results))]))
        labels.append(results[-1].labels.copy())
    for model, result, unary, kept in zip(models, results, unaries, labels, strict=True):
        assert_proved(model, result, 0.1 * optimum(unary, edges, weights))
        assert (result.labels == kept).all()
        assert 0 <= exact_dual_value(model, result.certificate) - result.bound < 1e-8
        pm.save_certificate(model, result, tmp_path / "proof")


def test_warm_starts_from_pickles_other_terms_and_other_threads(tmp_path):
    unary, edges, weights = image(5)
    model = potts(unary, edges, weights)
    first = pm.solve(model)
    for twin in pickle.loads(pickle.dumps(first)), copy.deepcopy(first):
        pm.save_certificate(model, twin, tmp_path / "proof")
        assert_proved(model, pm.solve(pickle.loads(pickle.dumps(model)), warm_start=twin), first.energy)
    assert pm.relax(model, method="trws", warm_start=first).status == "optimal"

    def variant(seed):
        changed, (variables, costs) = unary.copy(), scribble(np.random.default_rng(seed), len(unary))
        other, changed[variables] = model.copy(), costs
        other.set_unary(variables, costs)
        other.add_pairwise(edges, pm.Potts(7)) if seed % 3 == 0 else other.add_constant(0)
        assert_proved(other, pm.solve(other, warm_start=first), optimum(changed, edges, weights + 7 * (seed % 3 == 0)))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(variant, range(12)))
    with pytest.raises(pm.InputError, match="warm_start does not fit"):
        pm.solve(potts(*image(5, (30, 30))), warm_start=first)


def test_labels_do_not_depend_on_threads_or_the_order_of_variables():
    unary, edges, weights = image(6, smoothing=15)
    order = np.random.default_rng(6).permutation(len(unary))
    results = [pm.solve(potts(unary, edges, weights), threads=threads) for threads in (1, 2)]
    shuffled = pm.solve(potts(unary[order], np.argsort(order)[edges], weights))
    assert (results[0].labels == results[1].labels).all() and (shuffled.labels == results[0].labels[order]).all()


@pytest.mark.parametrize("polls", [0, 1, 7, 60])
@pytest.mark.parametrize("warm", [False, True])
def test_ctrl_c_leaves_a_valid_bound_and_a_labelling(monkeypatch, tmp_path, polls, warm):
    unary, edges, weights = image(7, smoothing=400)
    model = potts(unary[::-1], edges, weights)
    start = pm.solve(model) if warm else None
    model.set_unary(np.arange(len(unary)), unary)
    least, count, search = optimum(unary, edges, weights), itertools.count(), blocks.search

    def interrupted(*arguments):
        if next(count) == polls:
            signal.raise_signal(signal.SIGINT)
        return search(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(blocks, "_STEPS_A_POLL", 50)
        patch.setattr(blocks, "search", interrupted)
        result = pm.solve(model, warm_start=start, threads=1)
    assert (result.status, result.stopped_by) == ("unproved", "interrupt")
    assert result.bound <= least <= result.energy == model.energy(result.labels)
    assert start is None or result.energy <= model.energy(start.labels)
    pm.save_certificate(model, result, tmp_path / "proof")
    assert_proved(model, pm.solve(model, warm_start=result), least)
    assert_proved(model, pm.solve(model, warm_start=start), least)


def test_a_spent_time_limit_keeps_the_warm_labels():
    model = potts(*image(8))
    start = pm.solve(model)
    model.set_unary(0, [0, 3])
    result = pm.solve(model, time_limit=0, warm_start=start)
    assert result.stopped_by == "time_limit" and result.energy == model.energy(start.labels)


@pytest.mark.parametrize(("rounds", "patches"), [(1, 1000), (32, 2)])
def test_gathering_and_rewriting_the_flow_change_nothing(monkeypatch, tmp_path, rounds, patches):
    monkeypatch.setattr(blocks, "FIRST_ROUND", rounds)
    monkeypatch.setattr(graph_cut, "_MOST_PATCHES", patches)
    unary, edges, weights = image(9, (400, 4), 5000)
    model, result = potts(unary, edges, weights), None
    for step in range(5):
        result = pm.solve(model, warm_start=result)
        assert_proved(model, result, optimum(unary, edges, weights))
        pm.save_certificate(model, result, tmp_path / "proof")
        unary[300 * step : 300 * step + 200] *= -9
        model.set_unary(np.arange(len(unary)), unary)


def test_infeasible_models_are_proved_so_and_recover():
    unary, edges, weights = image(10, (20, 20))
    model = potts(unary, edges, weights)
    model.add_pairwise([(0, 399), (1, 0)], pm.Potts(np.inf))
    first = pm.solve(model)
    for variables, costs in ([1, 399], [[0, np.inf], [np.inf, 0]]), ([5], [np.inf, np.inf]):
        model.set_unary(variables, costs)
        assert pm.solve(model, warm_start=first).status == pm.solve(model).status == "infeasible"
        model.set_unary(variables, unary[variables])
        assert_proved(model, first := pm.solve(model, warm_start=first), pm.solve(model).energy)


def test_a_repulsive_edge_takes_the_usual_path():
    unary, edges, weights = image(11, (20, 20))
    weights[5] = -3
    result = pm.solve(potts(unary, edges, weights))
    assert result.status == "optimal" and result.stage != "max-flow"


@pytest.mark.parametrize("sign", [1, -1])
def test_the_ledger_follows_changes_as_a_fresh_graph_would(sign):
    rng, (unary, edges, weights) = np.random.default_rng(12), image(12)
    model, held = potts(unary, edges, sign * weights), []
    for step in range(30):
        graph = model.graph
        assert graph.totals == pytest.approx(totals_of(replace(graph).extremes, graph.constant), rel=1e-13)
        assert abs(graph.floor - math.fsum(graph.extremes.least)) <= abs(np.spacing(graph.floor))
        assert graph.integral == (step <= 10)
        assert graph.ledger.least_step(graph.unary) <= graph.cost_step
        held += [(graph.unary[2:], graph.unary[2:].copy())] * (step % 4 == 0)
        del graph
        variables, costs = scribble(rng, len(unary))
        model.set_unary(variables, costs + (step >= 10) * rng.normal() * 1e9)
    assert all((view == values).all() for view, values in held)


@pytest.mark.parametrize("certify", [False, True])
def test_a_penalty_that_must_be_paid_hides_nothing_and_leaves_no_trace(certify):
    unary, edges, weights = image(13, (20, 20))
    model = potts(unary, edges, weights, 0.1)
    model.add_pairwise([(0, 399)], pm.Potts(1e12))
    first = pm.solve(model)
    model.set_unary([0, 399], [[0, 1e13], [1e13, 0]])
    torn = pm.solve(model, warm_start=first, certify=certify)
    apart = unary.copy()
    apart[[0, 399]] = [0, np.inf], [np.inf, 0]
    assert torn.status == "optimal" and torn.energy == pytest.approx(
        1e12 + 0.1 * optimum(apart, edges, weights), abs=1e-3
    )
    model.set_unary([0, 399], 0.1 * unary[[0, 399]])
    assert_proved(model, pm.solve(model, warm_start=first), first.energy)


def test_very_strong_smoothing_is_proved_by_the_flow_alone():
    unary, edges, weights = image(14, (60, 60), 10**6)
    model = potts(unary, edges, weights, 0.1)
    assert_proved(model, pm.solve(model), 0.1 * optimum(unary, edges, weights))


@pytest.mark.parametrize("penalty", [1e9, 1e15])
def test_a_penalty_on_a_row_leaves_the_certificate_tight(penalty):
    unary, edges, weights = image(1, (18, 18), 40)
    model = potts(unary, edges, weights, 0.1)
    model.add_pairwise(edges[::9], [[0, 0], [penalty, penalty]])
    for result in pm.solve(model), pm.relax(model):
        assert check_certificate(model, result).gap < 1e-9
