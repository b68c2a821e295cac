"""Every method on the same awkward models, against exact brute force."""

import _thread
import signal
from functools import cache, partial

import numpy as np
import pytest

import polymrf as pm
from polymrf.solvers import schedule
from polymrf.solvers.methods import RELAXATIONS, Role, methods_for
from tests.random_models import triangle
from tests.solvers.conformance import (
    PARITY,
    banded,
    case_and_optimum,
    check_certificate,
    check_result,
    frustrated,
    frustrated_grid,
    model_of,
    run_stage,
    watching_offers,
)

LOCAL = {row.name: partial(pm.relax, method=row.name) for row in methods_for(Role.RELAX) if row.refuses is None}
EXACT_LOCAL = {name: solver for name, solver in LOCAL.items() if name != "trws"}
SOLVERS = LOCAL | {"solve": pm.solve}
every_solver = pytest.mark.parametrize("solver", SOLVERS.values(), ids=SOLVERS)
SEEDS = [*range(400), 992, 2466]  # in the last two, fractions add up to whole numbers by rounding


@every_solver
def test_claims_hold(solver):
    for seed in SEEDS:
        case, optimum = case_and_optimum(seed)
        with watching_offers(case, optimum):
            result = solver(case.model)
        try:
            check_result(result, case, optimum, 1e-8 if solver is pm.solve else 1e-6)
            assert solver is not pm.solve or result.status != "unproved"
        except AssertionError as error:
            raise AssertionError(f"seed {seed}: {result}") from error


MID_SIZED = (
    {name: partial(solver, max_iterations=10) for name, solver in LOCAL.items()}
    | {row.name: partial(pm.relax, relaxation=row.name, max_iterations=2) for row in RELAXATIONS if row.is_linear}
    | {"solve": pm.solve, "certify": partial(pm.solve, certify=True)}
)
mid_sized = cache(banded)


@pytest.mark.parametrize("solver", MID_SIZED.values(), ids=MID_SIZED)
def test_every_raw_bound_holds_on_mid_sized_models(solver):
    for seed in range(8):
        case, optimum = mid_sized(seed)
        with watching_offers(case, optimum) as offers:
            result = solver(case.model)
        check_result(result, case, optimum, 1e-6)
        assert offers and (solver is not pm.solve or result.status == "optimal"), seed
        assert solver is pm.solve or check_certificate(case.model, result, optimum), seed


STAGES = methods_for(Role.BOUND | Role.PRIMAL | Role.LINEAR_SEARCH | Role.TIGHTENING | Role.SEARCH)


@pytest.mark.parametrize("method", [*STAGES, None], ids=lambda method: method.name if method else "schedule")
def test_every_raw_bound_of_the_later_stages_holds(method, monkeypatch):
    def stage(run):
        return schedule.solve_graph(run) if method is None else method.refusal(run) or method(run)

    monkeypatch.setattr("polymrf.solvers.exact.elimination._MOST_NEIGHBOURS", 0)
    for seed in range(12):
        case, optimum = mid_sized(seed, 30, 4)
        logs = method is None or method.name != "mip"
        with watching_offers(case, optimum):
            result = run_stage(stage, case.model, time_limit=0.3 if method else None, certify=logs)
        check_result(result, case, optimum)
        assert not logs or check_certificate(case.model, result, optimum), seed
        assert method or result.status != "unproved", seed


@pytest.mark.parametrize("solver", EXACT_LOCAL.values(), ids=EXACT_LOCAL)
def test_exact_methods_reach_the_local_optimum(solver):
    for seed in SEEDS:
        case, _ = case_and_optimum(seed)
        value, result = pm.local_polytope(case.model).solve().objective, solver(case.model)
        if value == np.inf:
            assert result.status == "infeasible", seed
        else:
            slack = 1e-6 * (value - case.model.graph.floor) + 1e-14 * (case.magnitude() + abs(value))
            assert (result.bound, result.relaxation_value) == pytest.approx((value, value), rel=0, abs=slack), seed


@every_solver
@pytest.mark.parametrize(
    ("model", "labels", "energy"),
    [
        (model_of([]), [], 0),
        (model_of([2, 2, 2], ([0, 1, 2], PARITY), ([2, 0, 1], 1 - PARITY)), None, 1),
        (model_of([1, 2, 3], ([0], [5]), ([1], [0, 1]), ([2], [4, 2, 3]), ([0, 1], [[0, 0]])), [0, 0, 1], 7),
        (model_of([2, 3], ([1, 0], [[5, 4], [3, 2], [0, 1]])), [0, 2], 0),
        (model_of([2, 2], ([0, 1], [[0, 1], [3, 2]]), ([1, 0], [[4, 0], [0, 0]])), [0, 1], 1),
        (model_of([2], ([0], [0.4, 0.1])), [1], 0.1),
        (model_of([2, 2], ([0], [0, 1e6]), ([1], [0.5, 0]), ([0, 1], [[0, 0.01], [0.01, 0]])), [0, 1], 0.01),
        *(
            (
                model_of(
                    [2] * 3,
                    ([0], [0, big]),
                    ([1], [0, -1]),
                    ([2], [0, -1]),
                    ([1, 2], [[0, 0], [0, 1.5]]),
                    ([0, 1], [[0, 0], [0, 1]]),
                ),
                None,
                -1,
            )
            for big in (1e15, 1e18)
        ),
    ],
)
def test_small_cases_that_other_tools_get_wrong(solver, model, labels, energy):
    result = solver(model)
    assert (result.status, result.energy) == ("optimal", energy)
    assert energy - 2e-6 <= result.bound <= energy
    assert labels is None or result.labels.tolist() == labels


@every_solver
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-9, 0), (1, 1e7), (1e200, 0), (1e-200, 0)])
def test_the_triangle_gets_the_same_verdicts_at_any_scale(solver, scale, shift):
    result = solver(triangle(disagree=shift, agree=scale + shift))
    assert result.energy == scale + 3 * shift
    assert result.status == ("optimal" if solver is pm.solve else "unproved")
    assert solver is pm.solve or result.bound == 3 * shift


@every_solver
def test_the_hard_triangle_is_infeasible_only_beyond_the_local_polytope(solver):
    result = solver(triangle(agree=np.inf))
    assert (result.labels, result.energy) == (None, np.inf)
    assert (result.status, result.bound, result.gap) == (
        ("infeasible", np.inf, 0) if solver is pm.solve else ("unproved", 0, np.inf)
    )


@every_solver
def test_stopping_at_once_claims_nothing_false(solver):
    result = solver(triangle(), time_limit=0)
    assert result.bound <= 1 and (result.status == "unproved" or result.gap == 0)


@every_solver
def test_warm_start_after_changing_a_unary(solver):
    model = model_of([2, 2], ([0], [0, 3]), ([1], [2, 0]))
    model.add_pairwise([[0, 1]], pm.Potts(1))
    first = solver(model)
    model.set_unary(1, [0.5, 0])
    second = solver(model, warm_start=first)
    assert (first.labels.tolist(), first.energy, second.labels.tolist(), second.energy) == ([0, 1], 1, [0, 0], 0.5)
    assert second.status == "optimal"


@every_solver
def test_ctrl_c_returns_the_best_so_far(solver):
    result = solver(frustrated(), tolerance=0, callback=lambda row: _thread.interrupt_main())
    assert result.stopped_by in ("interrupt", "converged") and len(result.history) == 1
    assert result.bound < result.energy < np.inf
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_time_limit_ends_the_search_with_a_labelling():
    result = pm.solve(frustrated(), time_limit=1)
    assert (result.status, result.stopped_by) == ("unproved", "time_limit") and result.energy < np.inf


@pytest.mark.parametrize(
    "option",
    [
        {"method": "x"},
        {"relaxation": "x"},
        {"time_limit": -1},
        {"tolerance": np.nan},
        {"threads": 0},
        {"max_iterations": 1.5},
        {"warm_start": [0]},
        {"callback": 3},
    ],
)
def test_a_bad_option_is_named(option):
    with pytest.raises(pm.InputError, match=next(iter(option))):
        pm.relax(triangle(), **option)


def test_a_callback_may_not_change_the_model():
    model = frustrated(n=8)
    with pytest.raises(pm.InputError, match="changed the model"):
        pm.relax(model, callback=lambda row: model.add_robust_potts([0, 1, 2], 1.0))


def binary_glass():
    rng, model = np.random.default_rng(1), pm.Model()
    x = model.add_variables((5, 5))
    model.add_unary(x, rng.normal(size=(5, 5, 2)) * (x[..., None] < 10) * 4)
    model.add_pairwise(pm.grid_edges(x, diagonal=True), pm.Potts(rng.normal(size=72)))
    return model


@pytest.mark.parametrize(
    ("model", "options"),
    [
        *((frustrated_grid(6, 4), {"method": name}) for name in EXACT_LOCAL),
        (binary_glass(), {"method": "roof"}),
        (frustrated(9), {"separators": [lambda point: []]}),
    ],
)
def test_the_terms_pseudomarginals_agree_with_the_variables_and_cost_the_value(model, options):
    result, graph = pm.relax(model, **options), model.graph
    scopes, tables = (
        np.split(graph.scopes[0], graph.scopes[1][1:-1]),
        np.split(graph.entries(), graph.entry_start[1:-1]),
    )
    value = 0.0
    for scope, table in zip(scopes, tables, strict=True):
        marginal = result.marginal(scope)
        assert (result.marginal(scope[::-1]) == marginal.T).all() and marginal.min() >= 0
        assert marginal.reshape(len(marginal), -1).sum(axis=1) == pytest.approx(result.marginal(scope[0]), abs=1e-8)
        value += marginal.ravel() @ table
    assert len(result.fractional) > 2 and value == pytest.approx(result.relaxation_value)


def test_a_marginal_is_refused_where_it_is_not_determined():
    model = triangle()
    model.add_pairwise(model.add_variables(3)[[[0, 1], [1, 2], [0, 2]]], np.eye(2))
    with pytest.raises(pm.InputError, match=r"no term on the variables \(0, 3\)"):
        pm.relax(model).marginal([0, 3])
    with pytest.raises(pm.InputError, match="twice"):
        pm.relax(model).marginal([0, 0])
    best = pm.solve(model)
    assert best.marginal([0, 3])[best.labels[0], best.labels[3]] == 1
