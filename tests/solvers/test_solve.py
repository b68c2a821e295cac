"""What users see of `solve`: exactness, certificates, stages and limits."""

import itertools
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import polymrf as pm
from polymrf.budget import Budget
from polymrf.certificates import save_certificate, verify_certificate
from polymrf.evidence import Argument
from polymrf.model.min_fill import elimination_order
from polymrf.solvers import schedule
from polymrf.solvers.exact.elimination import eliminate_all
from tests.random_models import triangle
from tests.shared_data import DATA, expected, needs_data
from tests.solvers.conformance import searching


def spin_glass(shape, seed=0):
    rng, model = np.random.default_rng(seed), pm.Model()
    x = model.add_variables(shape)
    model.add_unary(x, rng.normal(size=(*shape, 2)) / 4)
    edges = pm.grid_edges(x)
    model.add_pairwise(edges, pm.Potts(rng.normal(size=len(edges))))
    return model


def test_huge_whole_costs_are_solved_to_the_unit():
    rng, edges = np.random.default_rng(0), np.array(list(itertools.combinations(range(4), 2)))
    for _ in range(50):
        tables, model = rng.integers(0, 2, (6, 2, 2)) * 10**15 + rng.integers(0, 4, (6, 2, 2)), pm.Model()
        model.add_variables(4)
        model.add_pairwise(edges, tables)
        least = min(
            sum(int(table[x[u], x[v]]) for table, (u, v) in zip(tables, edges, strict=True))
            for x in itertools.product(range(2), repeat=4)
        )
        result = pm.solve(model)
        assert (result.status, result.stage in ("elimination", "floor")) == ("optimal", True)
        assert result.energy == result.bound == least


@pytest.mark.parametrize(("bound", "proved"), [(0.5, True), (0.0, False)])
def test_a_bound_rounds_up_to_the_common_divisor(bound, proved):
    run = searching(triangle(disagree=7, agree=1007))
    run.offer_labels(np.array([0, 1, 0]))
    run.offer_bound(bound, "trws", Argument.CONSISTENCY)
    schedule.round_up(run)
    assert run.proved == proved and run.best.bound.is_dual != proved


@pytest.mark.parametrize("model", [triangle(), spin_glass((8, 8))])
def test_certify_leaves_a_certificate_for_the_users_model(model, tmp_path):
    result = pm.solve(model, certify=True)
    assert (result.status, result.bound_source) == ("optimal", "dual")
    save_certificate(model, result, tmp_path / "proof")
    assert verify_certificate(model, tmp_path / "proof").holds
    assert pm.solve(model).energy == pytest.approx(result.energy)


def test_a_search_bound_has_no_certificate():
    result = pm.solve(triangle())
    assert (result.stage, result.bound_source, result.certificate) == ("elimination", "search", None)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_grid_beyond_dynamic_programming_is_proved(threads):
    model = spin_glass((30, 30))
    result = pm.solve(model, threads=threads)
    assert result.status == "optimal" and result.energy == model.energy(result.labels)
    assert result.energy >= pm.relax(model, method="trws").bound


def test_switch_variables_stay_hidden():
    rng, model = np.random.default_rng(0), pm.Model()
    x = model.add_variables(6, labels=3)
    model.add_unary(x, rng.random((6, 3)))
    model.add_label_costs(x, [0.7, 0.4, 0.9])
    result = pm.solve(model)
    assert result.status == "optimal" and len(result.labels) == 6
    assert result.energy == pytest.approx(min(map(model.energy, itertools.product(range(3), repeat=6))))


def test_a_callbacks_error_reaches_the_caller():
    def fail_late(row):
        if row.seconds > 0.5:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        pm.solve(spin_glass((12, 12, 12)), callback=fail_late)


@needs_data
@pytest.mark.parametrize("name", ["csp/CSP_12", "dbn/DBN_11", "pedigree/Pedigree_11", "sidechain/pdb1kwh"])
def test_public_models_reach_their_known_optima(name):
    (row,) = expected(f"uai/{name}.")
    result = pm.solve(pm.read(DATA / row["file"], DATA / row["evidence"] if row["evidence"] else None))
    assert result.status == "optimal" and result.energy == pytest.approx(float(row["optimum"]), abs=1e-3)


def test_a_gap_below_one_is_no_proof_unless_costs_are_whole():
    run = searching(triangle(agree=0.25))
    run.offer_labels(np.array([0, 0, 0]))
    schedule.round_up(run)
    assert not run.proved and run.bound <= 0.25


@pytest.mark.parametrize(
    ("unary", "cost", "divisor"),
    [
        ([np.inf, 7, 19], pm.Potts(-18), 6),
        ([5, 5, 5], [[1, 9, np.inf], [5, 5, 13], [1, 1, 1]], 4),
        ([0, 6, 12], pm.Potts(0), 6),
        ([0, 6, 13], pm.Potts(6), 1),
        ([0, 0.5, 1], pm.Potts(6), 1),
        ([0, 2.0**60, 2.0**61], pm.Potts(8), 1),
        ([3, 3, 3], pm.Potts(0), 1),
    ],
)
def test_the_divisor_is_that_of_the_differences_within_terms(unary, cost, divisor):
    model = pm.Model()
    model.add_unary(model.add_variables(2, 3), [unary, unary])
    model.add_pairwise([[0, 1]], cost)
    assert model.graph.divisor == divisor


def test_ordering_looks_at_the_clock_and_carries_on_where_it_paused():
    rng, model, length = np.random.default_rng(0), pm.Model(), 3000
    x, fields = model.add_variables((length, 6)), rng.normal(size=(length, 6, 2))
    model.add_unary(x, fields)
    model.add_pairwise(pm.grid_edges(x), pm.Potts(-0.7))
    assert 0 < len(elimination_order(model.graph, Budget(0), 26, 1e7, 1e9).variable) < x.size

    rows = np.array(list(itertools.product(range(2), repeat=6)))
    within, between = -0.7 * (rows[:, 1:] != rows[:, :-1]).sum(axis=1), -0.7 * (rows[:, None] != rows).sum(axis=2)
    costs = fields[:, np.arange(6), rows].sum(axis=2) + within
    best = costs[0]
    for row in costs[1:]:
        best = row + (best + between).min(axis=1)
    run = searching(model)
    eliminate_all(run)
    assert run.proved and run.best.energy == pytest.approx(best.min(), abs=1e-6)


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_during_the_search_returns_the_best_so_far_and_leaves_no_thread(threads):
    def interrupt_late(row):
        if row.seconds > 1 and not sent:
            sent.append(row)
            signal.raise_signal(signal.SIGINT)

    model, sent, before = spin_glass((12, 12, 12)), [], threading.active_count()
    result = pm.solve(model, threads=threads, callback=interrupt_late)
    assert (result.status, result.stopped_by) == ("unproved", "interrupt")
    assert sent[0].bound <= result.bound < result.energy == model.energy(result.labels) <= sent[0].energy
    assert (np.diff(result.history.bound) >= 0).all() and threading.active_count() == before


def test_a_tiny_model_does_not_import_the_later_stages():
    script = """
import sys, polymrf as pm
model = pm.Model()
model.add_variables(3)
model.add_pairwise([[0, 1], [1, 2], [0, 2]], [[1, 0], [0, 1]])
assert pm.solve(model).stage == "elimination"
print(*sys.modules)
"""
    imported = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {f"polymrf.solvers.{name}" for name in ("dual", "primal.moves", "lp", "presolve")}.intersection(imported)


def test_elimination_pauses_within_a_large_table():
    rng, model, n = np.random.default_rng(0), pm.Model(), 23
    model.add_variables(n)
    side, edges = rng.integers(2, size=n), np.array(list(itertools.combinations(range(n), 2)))
    tables = rng.integers(1, 9, (len(edges), 2, 2))
    tables[np.arange(len(edges)), *side[edges].T] = 0
    model.add_pairwise(edges, tables)
    run = searching(model)
    eliminate_all(run)
    assert run.proved and (run.labels == side).all()
    hurried = searching(model, time_limit=0)
    eliminate_all(hurried)
    assert hurried.labels is None
