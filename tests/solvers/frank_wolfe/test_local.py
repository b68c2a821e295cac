"""Frank-Wolfe on a model's own terms, against HiGHS and brute force."""

import numpy as np
import pytest

import polymrf as pm
from polymrf.solvers.frank_wolfe.blocks import LARGEST_TREE
from tests.shared_data import DATA, expected
from tests.solvers.conformance import case_and_optimum, check_result, frustrated, frustrated_grid
from tests.solvers.frank_wolfe.running import blocks_for, run

both_ways = pytest.mark.parametrize("in_face", [True, False])


def grid(cost, side=6, labels=5, seed=0):
    rng, model = np.random.default_rng(seed), pm.Model()
    x = model.add_variables((side, side), labels)
    model.add_unary(x, rng.normal(size=(side, side, labels)))
    edges = pm.grid_edges(x)
    model.add_pairwise(edges, cost(rng, len(edges), labels))
    return model


COSTS = {
    "tables": lambda rng, m, k: rng.normal(size=(m, k, k)),
    "forbidding": lambda rng, m, k: np.where(rng.random((m, k, k)) < 0.3, np.inf, rng.normal(size=(m, k, k))),
    "potts": lambda rng, m, k: pm.Potts(2 * rng.normal(size=m)),
    "linear": lambda rng, m, k: pm.TruncatedLinear(rng.normal(size=m), 2.5),
    "quadratic": lambda rng, m, k: pm.TruncatedQuadratic(rng.normal(size=m) / 20, np.inf),
}


def assert_closes(result, model):
    value = pm.local_polytope(model).solve().objective
    slack = 1e-6 * (value - model.graph.floor)
    assert result.stopped_by == "converged"
    assert value - slack <= result.bound <= value + slack / 100
    assert value - slack / 100 <= result.relaxation_value <= value + slack


def test_awkward_models_reach_the_local_optimum_without_in_face_directions():
    for seed in range(100):
        case, optimum = case_and_optimum(seed)
        value, (result, _) = pm.local_polytope(case.model).solve().objective, run(case.model, in_face=False)
        check_result(result, case, optimum, 1e-6)
        if value == np.inf:
            assert result.status == "infeasible", seed
        else:
            slack = 1e-6 * (value - case.model.graph.floor) + 1e-14 * (case.magnitude() + abs(value))
            assert (result.bound, result.relaxation_value) == pytest.approx((value, value), rel=0, abs=slack), seed


@both_ways
@pytest.mark.parametrize("labels", [3, 13])
@pytest.mark.parametrize("cost", COSTS.values(), ids=COSTS)
def test_every_kind_of_cost_closes_the_bracket(cost, labels, in_face):
    model = grid(cost, labels=labels, side=5)
    assert_closes(run(model, in_face)[0], model)


def test_infeasibility_that_arc_consistency_misses():
    # Exactly one variable is 1, and yet so is at least one of each pair.
    model = pm.Model()
    model.add_variables(3)
    model.add_factor([0, 1, 2], np.where(np.indices((2, 2, 2)).sum(axis=0) == 1, 1.0, np.inf))
    model.add_pairwise([[0, 1], [1, 2]], [[np.inf, 0], [0, 0.5]])
    model.add_pairwise([[0, 2]], [[np.inf, 0], [0, 0]])
    assert pm.local_polytope(model).solve().objective == np.inf
    assert run(model)[0].status == "infeasible"


def test_momentum_does_not_run_away_on_a_dense_model():
    model = frustrated_grid(11, side=5)
    model.add_pairwise([[0, 24], [3, 20]], 1e5 * np.eye(12))
    assert run(model, max_iterations=10)[0].bound == pytest.approx(pm.relax(model).bound, rel=2e-3)


def test_rounding_in_the_bound_does_not_shrink_the_step_until_the_copies_stop_agreeing():
    # Ties leave a large optimal face to drift over, and with no labelling known the scale stays coarse.
    rng, model = np.random.default_rng(30), pm.Model()
    edges = pm.grid_edges(model.add_variables((8, 8), 5))
    shape = len(edges), 5, 5
    model.add_pairwise(edges, np.where(rng.random(shape) < 0.5, np.inf, np.pi * (rng.random(shape) < 0.3)))
    assert_closes(run(model, tolerance=1e-9, max_iterations=150)[0], model)


def test_trees_cover_each_pair_once():
    model = frustrated(40)
    graph, (nodes, start, n_trees) = model.graph, blocks_for(model)
    below = np.flatnonzero(nodes["parent"] >= 0)
    joined = np.sort(np.column_stack([nodes["variable"][below], nodes["variable"][nodes["parent"][below]]]))
    assert sorted(joined.tolist()) == graph.pairs.ends.tolist()
    assert (nodes["parent"][below] < below).all() and len(nodes) - len(below) == n_trees
    assert np.diff(start).max() <= LARGEST_TREE


def test_limits_change_no_iteration():
    model = grid(COSTS["tables"])
    whole = run(model)[0]
    assert len(whole.history) > 4
    assert run(model, max_iterations=4)[0].bound == whole.history.bound[3]


def test_a_warm_start_keeps_its_bound_and_still_converges():
    model = grid(COSTS["tables"])
    stalled = pm.relax(model, method="trws")
    result = run(model, warm_start=stalled)[0]
    assert_closes(result, model)
    assert result.bound > stalled.bound + 1e-3
    assert run(model, warm_start=result, max_iterations=1)[0].bound > run(model, max_iterations=1)[0].bound


def test_in_face_directions_save_calls_to_whole_oracles():
    rng, model = np.random.default_rng(0), pm.Model()
    x = model.add_variables((40, 40), 6)
    truth = np.indices(x.shape).sum(axis=0) // 14
    model.add_unary(x, abs(truth[..., None] + 1.5 * rng.normal(size=(40, 40, 1)) - np.arange(6)))
    model.add_pairwise(pm.grid_edges(x), pm.TruncatedLinear(0.7, 2))
    (plain, plain_work), (result, work) = run(model, False), run(model, True)
    assert result.bound == pytest.approx(plain.bound, rel=2e-6)
    assert plain_work.in_face == 0 < work.in_face and work.whole < plain_work.whole / 1.5


SMALL_FILES = ("pedigree9", "linkage_21", "Promedas_70", "water", "CSP_12", "sat-grid")


@pytest.mark.parametrize(
    "row",
    [row for row in expected("uai/") if any(name in row["file"] for name in SMALL_FILES)],
    ids=lambda row: row["file"],
)
def test_published_files(row):
    model = pm.read(DATA / row["file"], evidence=DATA / row["evidence"] if row["evidence"] else None)
    result, value = run(model)[0], float(row["local_lp"])
    assert result.bound == pytest.approx(value, rel=1e-6, abs=2e-6)
    assert value == np.inf or result.relaxation_value == pytest.approx(value, rel=1e-6, abs=2e-6)
