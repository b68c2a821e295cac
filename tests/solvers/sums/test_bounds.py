import signal

import numpy as np
import pytest
from scipy.special import logsumexp

import polymrf as pm
from polymrf.solvers.sums import schedule
from polymrf.solvers.sums.bracket import Bracket
from tests.random_models import random_case
from tests.random_requirements import all_energies, required_model
from tests.solvers.sums.truth import grid, precise_log_z

DISTANCE = np.abs(np.arange(7)[:, None] - np.arange(7))
TABLE = np.random.default_rng(0).normal(size=(7, 7))
COSTS = {
    "tables": None,
    "potts": (pm.Potts, DISTANCE > 0),
    "linear": (lambda weights: pm.TruncatedLinear(weights, 2.5), np.minimum(DISTANCE, 2.5)),
    "quadratic": (lambda weights: pm.TruncatedQuadratic(weights, np.inf), DISTANCE**2),
    "scaled": (lambda weights: pm.Scaled(TABLE, weights), TABLE),
}


@pytest.fixture
def offers(monkeypatch):
    """Forbid exact elimination, and list every bound that is offered, whether or not it is the best."""
    for name, value in {
        "_MOST_EXACT": 0,
        "_BOUNDS_FROM": 0,
        "_FIRST_ROUND": 3e4,
        "_LAST_ROUND": 1e5,
        "_EXACT_A_ROUND": (0, 0, 0),
    }.items():
        monkeypatch.setattr(schedule, name, value)
    monkeypatch.setattr(schedule, "_LEAST_SEARCH", 2e6)
    seen = {"lower": [], "upper": []}
    for rows, original in zip(seen.values(), (Bracket.offer_lower, Bracket.offer_upper), strict=True):

        def offer(bracket, value, stage, rows=rows, original=original):
            rows.append((stage, value - bracket.graph.floor))
            original(bracket, value, stage)

        monkeypatch.setattr(Bracket, original.__name__, offer)
    return seen


@pytest.mark.parametrize(("scale", "forbidden"), [(0.3, 0), (3, 0), (1, 0.2), (230, 0)])
def test_every_bound_holds_on_a_wide_grid(offers, scale, forbidden):
    model, log_z = grid(1, (12, 12), 2, scale=scale, forbidden=forbidden)
    sums = pm.log_partition(model)
    assert {stage for stage, _ in offers["upper"]} == {"tree-reweighted", "least energy", "mini-buckets"}
    assert {stage for stage, _ in offers["lower"]} == {"mean field", "one labelling", "summed labellings"}
    assert max(value for _, value in offers["lower"]) <= log_z <= min(value for _, value in offers["upper"])
    assert not sums.exact
    assert sums.upper_stage == ("mini-buckets" if scale < 100 else "least energy")
    assert sums.estimate == pytest.approx(log_z, abs=0.5 if scale < 100 else sums.gap)


@pytest.mark.parametrize("seed", range(40))
def test_bounds_on_awkward_models_in_exact_arithmetic(offers, seed):
    case = random_case(seed + 100, max_variables=6, scaled=seed % 2)
    sums = pm.log_partition(case.model)
    assert sums.lower <= precise_log_z(map(case.energy, case.labellings())) <= sums.upper


@pytest.mark.parametrize("seed", range(20))
def test_bounds_with_automata(offers, seed):
    model = required_model(seed, connected=seed % 4 == 0)
    log_z, sums = logsumexp(-all_energies(model)), pm.log_partition(model)
    assert sums.lower <= log_z <= sums.upper
    assert (sums.lower > -np.inf) == (log_z > -np.inf)


@pytest.mark.parametrize("seed", range(15))
def test_potentials_with_too_many_states_keep_a_bracket(monkeypatch, seed):
    model = required_model(seed).without_constraints()
    model.add_label_costs(range(model.n_variables), np.arange(model.n_labels[0]) - 0.5)
    monkeypatch.setattr("polymrf.model.automata._MOST_MOVES", 0)
    sums, log_z = pm.log_partition(model), logsumexp(-all_energies(model))
    assert sums.lower <= log_z <= sums.upper
    assert log_z == -np.inf or (sums.lower > -np.inf and not sums.exact)


@pytest.mark.parametrize("scale", [1, 1000])
@pytest.mark.parametrize("name", COSTS)
def test_structured_costs_pass_the_same_messages_as_their_tables(offers, name, scale):
    model, log_z = grid(2, (5, 3), 7, COSTS[name], scale)
    written, graph = pm.Model(), model.graph
    written.add_variables(15, 7)
    written.add_tables(np.diff(graph.scopes[1]), graph.scopes[0], graph.entries())
    ours, theirs = (pm.log_partition(each, method="trw", max_iterations=4) for each in (model, written))
    assert log_z <= ours.upper == pytest.approx(theirs.upper)
    pm.log_partition(model)
    assert max(value for _, value in offers["lower"]) <= log_z


@pytest.mark.parametrize("cost", [pm.TruncatedQuadratic(25, 200), pm.TruncatedLinear(-300, 4), pm.Potts(np.inf)])
def test_steep_costs_on_many_labels(cost):
    model = pm.Model()
    x = model.add_variables(6, labels=50)
    model.add_unary(x, (np.arange(50) - np.array([0, 49, 3, 45, 20, 21])[:, None]) ** 2 * 10)
    model.add_pairwise(pm.grid_edges(x), cost)
    exact, bound = pm.log_partition(model), pm.log_partition(model, method="trw")
    assert exact.lower <= bound.upper < exact.upper + (20 if np.min(cost.weight) > 0 else 2000)


@pytest.mark.parametrize("name", COSTS)
def test_sum_product_is_exact_on_a_chain(name):
    model, log_z = grid(3, (40, 1), 7, COSTS[name])
    sums, edges = pm.log_partition(model, method="trw"), [[4, 5], [9, 8]]
    assert sums.exact
    assert log_z - 1e-7 < sums.lower <= log_z <= sums.upper < log_z + 1e-7
    np.testing.assert_allclose(sums.marginal(edges), pm.log_partition(model).marginal(edges), atol=1e-12)


@pytest.mark.parametrize("scope", [[4], [4, 1], [0, 8, 4]])
def test_the_gradient_of_the_tree_reweighted_bound_is_its_marginals(scope):
    model = grid(4, (3, 3), 3)[0]
    model.add_factor([0, 4, 8], np.arange(27).reshape(3, 3, 3) % 5 / 4)
    sums = pm.log_partition(model, method="trw", tolerance=1e-10)
    change = 1e-5 * np.random.default_rng(0).normal(size=[3] * len(scope))
    model.add_factor(scope, change)
    warm = pm.log_partition(model, method="trw", tolerance=1e-10, warm_start=sums)
    assert warm.upper - sums.upper == pytest.approx(-(change * sums.marginal(scope)).sum(), abs=1e-9)
    assert sums.stopped_by == warm.stopped_by == "converged"
    assert len(warm.history) < 0.7 * len(sums.history)
    model.add_factor([0, 7], np.eye(3))
    with pytest.raises(pm.InputError, match="warm_start"):
        pm.log_partition(model, warm_start=sums)
    with pytest.raises(pm.InputError, match="No term"):
        sums.marginal([0, 7])


def test_bounds_that_meet_are_exact():
    model = pm.Model()
    x = model.add_variables((30, 30), labels=3)
    model.add_unary(x, -np.log([1, 2, 5]))
    model.add_pairwise(pm.grid_edges(x), pm.Potts(0))
    sums = pm.log_partition(model)
    assert sums.exact
    assert sums.lower <= 900 * np.log(8) <= sums.upper
    assert sums.marginal([0, 1]) == pytest.approx(np.outer([1, 2, 5], [1, 2, 5]) / 64)


def test_an_image_gets_a_bracket_without_its_tables(monkeypatch):
    monkeypatch.setattr("polymrf.model.FactorGraph.entries", None)
    monkeypatch.setattr(schedule.Schedule, "_search", lambda *_: None)
    model = pm.Model()
    x = model.add_variables((30, 30), labels=64)
    model.add_unary(x, 5 * np.random.default_rng(0).random((30, 30, 64)))
    model.add_pairwise(pm.grid_edges(x), pm.TruncatedLinear(0.2, 3))
    sums = pm.log_partition(model, memory_limit=1e6)
    assert sums.lower < sums.estimate < sums.upper < sums.lower + 0.05 * x.size


@pytest.mark.parametrize("stop", ["time_limit", "callback", "interrupt"])
def test_a_stopped_run_is_valid(monkeypatch, stop):
    monkeypatch.setattr(schedule, "_BOUNDS_FROM", 1e3)
    model, log_z = grid(5, (12, 10), 2)
    model.add_pairwise(np.arange(100).reshape(2, 50).T, pm.Potts(0))  # which only widens it
    callbacks = {"callback": lambda row: row.iteration == 3, "interrupt": lambda _: signal.raise_signal(signal.SIGINT)}
    sums = pm.log_partition(model, 0 if stop == "time_limit" else None, callback=callbacks.get(stop))
    assert (sums.stopped_by, sums.exact) == (stop, False)
    assert sums.lower <= log_z <= sums.upper < np.inf
    assert sums.marginal([0, 1]).sum() == pytest.approx(1)


def test_a_tolerance_is_a_width_and_may_be_above_1():
    model = pm.Model()
    model.add_pairwise(pm.grid_edges(model.add_variables((30, 30))), pm.Potts(0.5))
    sums = pm.log_partition(model, tolerance=100)
    assert 1 < sums.gap <= 100 and sums.stopped_by == "converged"
    with pytest.raises(pm.InputError, match="tolerance"):
        pm.log_partition(model, tolerance=-1)
