"""The semidefinite bounds against brute force, cvxpy and the certificate checker."""

from functools import partial

import numpy as np
import pytest

import polymrf as pm
from polymrf.evidence import Argument
from polymrf.solvers import sdp
from polymrf.solvers.core.call import Call
from polymrf.solvers.methods import method_named
from polymrf.solvers.sdp import tree
from tests.random_models import triangle
from tests.solvers.conformance import check_certificate, check_result, frustrated, run_stage, watching_offers
from tests.solvers.sdp.dense import dense_case, max_cut, two_layers


@pytest.mark.parametrize("relaxation", ["sdp", "basic-sdp"])
@pytest.mark.parametrize("binary", [True, False], ids=["binary", "labels"])
def test_relaxations_hold(relaxation, binary, seeds=range(40)):
    for seed in seeds:
        case, optimum = dense_case(seed, binary, most=10)
        with watching_offers(case, optimum):
            result = pm.relax(case.model, relaxation, max_iterations=3 + seed % 5)
        check_result(result, case, optimum, 1e-6)
        assert check_certificate(case.model, result, optimum), seed


@pytest.mark.parametrize("weak", [False, True], ids=["as it is", "with a weak bound and little memory"])
def test_the_search_agrees_with_brute_force(weak, monkeypatch, seeds=range(60)):
    if weak:  # so that the trees are deep, and rounding does not find the optimum for them
        monkeypatch.setattr(sdp.nodes, "separated", lambda cliques, *_: cliques)
        monkeypatch.setattr(sdp.nodes, "rounded", lambda _, __, n, *___: np.ones(n, np.int8))
        monkeypatch.setattr(tree, "_MOST_BYTES", 10_000)
    for seed in seeds:
        case, optimum = dense_case(seed, most=9 if weak else 13)
        with watching_offers(case, optimum):
            result = run_stage(sdp.search_semidefinite, case.model, certify=True, threads=1 + seed % 2)
        check_result(result, case, optimum)
        assert result.status != "unproved" and check_certificate(case.model, result, optimum), seed


@pytest.mark.parametrize("seed", range(4))
def test_mid_sized_searches_hold_at_every_stop(seed):
    case, optimum = two_layers(seed)
    for stop in 1, 7, None:
        with watching_offers(case, optimum):
            result = run_stage(sdp.search_semidefinite, case.model, certify=True, max_iterations=stop)
        check_certificate(case.model, result, optimum)
    assert (result.status, result.energy) == ("optimal", optimum)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_tree_that_pauses_often_loses_no_node(threads, monkeypatch):
    grow, pauses = tree.Tree.grow, []
    monkeypatch.setattr(tree.Tree, "grow", lambda self, _: pauses.append(grow(self, 0.002)))
    monkeypatch.setattr(sdp, "_search_exactly", lambda *_: None)
    monkeypatch.setattr(tree, "_MOST_BYTES", 10_000)
    model = max_cut(64, 1)
    result = run_stage(sdp.search_semidefinite, model, certify=True, threads=threads)
    assert len(pauses) > 1 and result.status == "optimal"
    assert check_certificate(model, result).proved_bound == result.energy


def test_penalties_that_the_vectors_cannot_see_past_are_left_to_exact_search():
    rng, model, edges = np.random.default_rng(0), pm.Model(), np.transpose(np.triu_indices(40, 1))
    costs = rng.integers(0, 99, len(edges))
    model.add_unary(model.add_variables(40), np.tile([0, -5e9], (40, 1)))  # with the pairs', this asks for three ones
    model.add_pairwise(edges, (2e9 + costs)[:, None, None] * [[0, 0], [0, 1]])
    pairs = np.full((40, 40), np.inf)
    pairs[tuple(edges.T)] = costs
    result = run_stage(sdp.search_semidefinite, model, certify=True, time_limit=60)
    assert (result.status, result.energy) == ("optimal", (pairs[:, :, None] + pairs[:, None] + pairs).min() - 9e9)
    check_certificate(model, result)


def test_a_tree_gives_way_when_another_bound_overtakes_it(monkeypatch):
    grow = tree.Tree.grow

    def overtaken(self, _):
        grow(self, 0.0)
        self._run.parent.offer_bound(self._run.excess - 1, "another", Argument.OPEN_SEARCH)

    monkeypatch.setattr(tree.Tree, "grow", overtaken)
    result = run_stage(sdp.search_semidefinite, max_cut(100, 1), time_limit=60)
    assert (result.stage, result.stopped_by) == ("another", "stalled")


def test_a_search_logs_nothing_unless_it_certifies(monkeypatch):
    monkeypatch.setattr(tree.Branching, "split", None)
    assert run_stage(sdp.search_semidefinite, max_cut(64, 1)).stage == "semidefinite search"


def test_the_way_down_to_the_best_labelling_is_not_bounded_again(monkeypatch):
    tightened, sizes = tree.Tree._tightened, []
    monkeypatch.setattr(tree.Tree, "_tightened", lambda *given: (sizes.append(given[1].n), tightened(*given))[1])
    model = max_cut(40, 0, 1.0, np.random.default_rng(0).normal(0.0, 1.0, 999))
    result = run_stage(sdp.search_semidefinite, model, certify=True, threads=1)
    assert result.status == "optimal" and len(sizes) < 1.5 * max(sizes)
    assert check_certificate(model, result).proved_bound == pytest.approx(result.energy, rel=1e-10)


def test_cycles_go_first_on_a_nearly_submodular_graph(monkeypatch):
    rng, model, turns = np.random.default_rng(0), pm.Model(), []
    model.add_unary(model.add_variables(400), rng.normal(0, 2.5, (400, 1)) * [0, 1])
    edges = np.argwhere(np.triu(rng.random((400, 400)) < 0.05, 1))
    model.add_pairwise(edges, pm.Potts(rng.random(len(edges)) - 0.15))
    monkeypatch.setattr("polymrf.solvers.dual.cluster_pursuit.pursue_clusters", lambda _: turns.append("cycles"))
    monkeypatch.setattr(sdp, "_search", lambda _: turns.append("vectors"))

    def stage(run):
        for name in "trws", "moves":
            method_named(name)(run.turn(impatience=0.01))
        if method_named("semidefinite").can_start(run):
            sdp.search_semidefinite(run)

    for each in model, max_cut(40, 0):
        run_stage(stage, each)
    assert turns == ["cycles", "vectors", "vectors"]
    model.add_variables(100)  # too many to branch on
    run_stage(stage, model)
    assert len(turns) == 3


def test_independent_sets_are_left_to_bit_sets():
    rng, model = np.random.default_rng(0), pm.Model()
    model.add_unary(model.add_variables(60), np.tile([0, -1], (60, 1)))
    model.add_pairwise(np.argwhere(np.triu(rng.random((60, 60)) < 0.3, 1)), [[0, 0], [0, 2]])
    for each, certify, is_taken in (model, False, False), (model, True, True), (max_cut(60, 0), False, True):
        with Call(each, searching=True, certify=certify) as call:
            assert method_named("semidefinite").can_start(call.run) == is_taken


def test_a_matrix_that_there_is_no_time_for_is_not_built(monkeypatch):
    monkeypatch.setattr(sdp, "capped_tables", None)
    model = pm.Model()
    model.add_pairwise(model.add_variables((1600, 3))[:, [0, 1, 1, 2, 0, 2]].reshape(-1, 2), pm.Potts(-1))
    result = pm.relax(model, "sdp", time_limit=0.5)
    assert result.stopped_by == "time_limit" and result.labels is not None


def test_more_threads_than_cores_share_one_tree(monkeypatch):
    monkeypatch.setattr("polymrf.solvers.core.call.usable_cores", lambda: 8)
    model = max_cut(64, 1)
    alone, together = (run_stage(sdp.search_semidefinite, model, certify=True, threads=count) for count in (1, 5))
    assert (alone.status, alone.stage) == ("optimal", "semidefinite search") == (together.status, together.stage)
    assert alone.energy == together.energy == check_certificate(model, together).proved_bound


def test_an_error_in_one_thread_ends_the_others(monkeypatch):
    expand, calls = tree.Tree._expand, iter(range(3))
    monkeypatch.setattr(tree.Tree, "_expand", lambda *given: (next(calls), expand(*given))[1])
    with pytest.raises(StopIteration):
        run_stage(sdp.search_semidefinite, max_cut(80, 1), threads=2)


def test_threads_do_not_change_a_large_bound(monkeypatch):
    monkeypatch.setattr("polymrf.solvers.core.call.usable_cores", lambda: 8)
    relax = partial(pm.relax, model := max_cut(600, 0, 0.02), "sdp", max_iterations=3)
    results = [relax(threads=count) for count in (1, 3)]
    assert results[0].bound == results[1].bound > 1.1 * results[0].energy
    check_certificate(model, results[1])


@pytest.mark.parametrize("seed", range(3))
def test_the_basic_relaxation_has_the_value_that_cvxpy_finds(seed):
    import cvxpy

    rng, model, n = np.random.default_rng(seed), pm.Model(), 18
    couplings = np.triu(rng.normal(size=(n + 1, n + 1)), 1)
    couplings[0] *= seed > 0
    edges = np.transpose(np.triu_indices(n, 1))
    model.add_unary(model.add_variables(n), couplings[0, 1:, None] * [-1, 1])
    model.add_pairwise(edges, couplings[1:, 1:][tuple(edges.T)][:, None, None] * [[1, -1], [-1, 1]])
    products = cvxpy.Variable((n + 1, n + 1), PSD=True)
    objective = cvxpy.Minimize(cvxpy.sum(cvxpy.multiply(couplings, products)))
    value = cvxpy.Problem(objective, [cvxpy.diag(products) == 1]).solve(solver="CLARABEL")
    result = pm.relax(model, "basic-sdp")
    assert (result.bound, result.relaxation_value) == pytest.approx((value, value), rel=1e-5)
    assert seed == 0 or result.marginals[:, 1] == pytest.approx((1 + products.value[0, 1:]) / 2, abs=0.01)
    assert pm.relax(model, "sdp").bound > value + 0.9 * (pm.solve(model).energy - value)


def test_known_values():
    assert pm.relax(triangle(agree=0.5), "basic-sdp").bound == pytest.approx(3 / 8, rel=1e-5)
    assert pm.relax(triangle(agree=0.5), "sdp").bound == pytest.approx(0.5, rel=1e-3)
    assert pm.relax(triangle(agree=np.inf), "sdp").status == "infeasible"


def test_pentagonal_inequalities_prove_what_triangles_do_not():
    clique = max_cut(5, 0, 1.0, [0.5])
    assert pm.relax(clique, "cycles").bound < pm.relax(clique, "basic-sdp").bound < -3.1
    assert pm.relax(clique, "sdp").bound == pytest.approx(-3, rel=1e-3)


def test_many_labels_get_a_far_better_bound_than_the_local_one():
    model = frustrated(30)
    local, basic, full = (pm.relax(model, name, max_iterations=9) for name in ("local", "basic-sdp", "sdp"))
    assert local.bound < basic.bound < full.bound and full.gap < local.gap / 5
    check_certificate(model, full)


def test_evidence_does_not_weaken_the_bound():
    observed, whole = frustrated(12), frustrated(12)
    observed.set_evidence(dict.fromkeys(range(0, 12, 2), 1))
    result = pm.relax(observed, "sdp")
    assert result.gap < 0.01 * (result.energy - observed.graph.floor) and result.bound > pm.relax(whole, "sdp").bound
    check_certificate(observed, result, pm.solve(observed).energy)


def test_the_smallest_costs_and_the_empty_model():
    tiny, plain = (pm.relax(max_cut(12, 0, 1.0, [scale, 2 * scale]), "basic-sdp") for scale in (2.0**-996, 1.0))
    assert tiny.bound * 2.0**996 == pytest.approx(plain.bound, rel=1e-5)
    assert pm.relax(pm.Model(), "sdp").status == "optimal"


def test_solve_finds_a_dense_core_inside_a_larger_model():
    model = max_cut(56, 0, 0.8, [-1, 1])
    core = pm.solve(model)
    chain = np.append(0, model.add_variables(3000))
    model.add_pairwise(np.column_stack([chain[:-1], chain[1:]]), pm.Potts(1))
    whole = pm.solve(model, 60, certify=True)
    assert (whole.status, whole.energy) == ("optimal", core.energy) and whole.stage.startswith("semidefinite")
    check_certificate(model, whole)


def test_what_the_relaxation_cannot_hold_is_refused():
    constrained, higher, large = triangle(), triangle(), pm.Model()
    constrained.add_constraint([0, 1, 2], [0, 1], upper=1)
    higher.add_factor([0, 1, 2], np.arange(8).reshape(2, 2, 2) % 3)
    large.add_pairwise(pm.grid_edges(large.add_variables((80, 80))), pm.Potts(-1))
    for model, cause in (constrained, "no constraints"), (higher, r"factor on \(0, 1, 2\)"), (large, "at most 5,000"):
        with pytest.raises(pm.UnsupportedModelError, match=cause):
            pm.relax(model, "sdp")
    for options in {"method": "highs"}, {"separators": [lambda point: []]}:
        with pytest.raises(pm.InputError, match="not linear"):
            pm.relax(triangle(), "sdp", **options)
