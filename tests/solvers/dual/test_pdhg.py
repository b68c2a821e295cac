import numpy as np
import pytest

import polymrf as pm
from polymrf.solvers.dual.pdhg.halpern import Halpern
from tests.solvers.conformance import frustrated_grid


@pytest.mark.parametrize("seed", range(12))
def test_the_bracket_holds_the_explicit_optimum(seed):
    model = frustrated_grid(seed)
    value, result = pm.local_polytope(model).solve().objective, pm.relax(model, method="pdhg", tolerance=1e-7)
    assert result.stopped_by == "converged" and len(result.fractional) > 0
    assert result.bound <= value + 1e-9 and value - 1e-7 <= result.relaxation_value <= result.bound + 1e-4


def test_huge_costs_do_not_hide_the_small_ones():
    model = frustrated_grid(0)
    model.add_pairwise([[0, 35], [3, 20]], 1e15 * np.eye(3))
    value = pm.local_polytope(model).solve().objective
    result = pm.relax(model, method="pdhg")
    assert (result.bound, result.relaxation_value) == pytest.approx((value, value), abs=1e-3)


def test_an_lp_that_arc_consistency_cannot_refute_is_found_infeasible():
    # Label 0 of each variable needs at least 1/2 of the mass, and so do labels 1 and 2.
    model = pm.Model()
    hub, *spokes = model.add_variables(7, labels=3)
    for label, (first, second) in enumerate(np.reshape(spokes, (3, 2))):
        is_label, is_zero = np.arange(3) == label, np.arange(3) == 0
        model.add_factor([hub, first], np.where(is_label[:, None] == is_zero, 0, np.inf))
        model.add_factor([hub, second], np.where(is_label[:, None] == is_zero, 0, np.inf))
        model.add_factor([first, second], np.where(is_zero[:, None] != is_zero, 0, np.inf))
    assert pm.local_polytope(model).solve().status == "infeasible"
    assert pm.relax(model, method="pdhg").status == "infeasible"


def test_a_glass_closes_in_few_steps_on_a_shrinking_lp(monkeypatch):
    rng, model, work, advance = np.random.default_rng(0), pm.Model(), [], Halpern.advance
    x = model.add_variables((30, 30), 5)
    model.add_unary(x, rng.uniform(-0.5, 0.5, (30, 30, 5)))
    edges = pm.grid_edges(x)
    model.add_pairwise(edges, pm.Potts(rng.normal(size=len(edges))))

    def counted(self, steps, *others):
        work.append(steps * len(self._lp.costs))
        return advance(self, steps, *others)

    monkeypatch.setattr(Halpern, "advance", counted)
    assert pm.relax(model).stopped_by == "converged"
    assert 0 < sum(work) < 250 * 25 * len(edges)  # in steps on the whole LP


@pytest.mark.parametrize("scale", [1e-20, 1.0, 1e20])
def test_float32_steps_reach_a_point_that_is_feasible_far_beyond_their_precision(scale):
    # Terms of three sizes, a hub, forbidden entries and a variable in no term, so that blocks of lines are uneven.
    rng, model, unscaled = np.random.default_rng(1), pm.Model(), pm.Model()
    scopes = [*pm.grid_edges(np.arange(36).reshape(6, 6)), *([0, v] for v in range(8, 36, 2))]
    scopes += [[v, v + 1, v + 6, v + 7][: 3 + v % 2] for v in range(0, 28, 5)]
    unary, tables = rng.normal(size=(37, 4)), [rng.normal(size=(4,) * len(scope)) for scope in scopes]
    for each, factor in (model, scale), (unscaled, 1.0):
        each.add_unary(each.add_variables(37, 4), factor * unary)
        for scope, table in zip(scopes, tables, strict=True):
            each.add_factor(scope, np.where(table > 1.2, np.inf, factor * table))
    value, result = pm.local_polytope(unscaled).solve().objective, pm.relax(model, method="pdhg", tolerance=1e-8)
    assert result.stopped_by == "converged" and len(result.fractional) > 0
    assert (
        value - 1e-5 <= result.bound / scale <= value + 1e-9 <= result.relaxation_value / scale + 1e-8 <= value + 1e-5
    )
    for scope, table in zip(scopes, tables, strict=True):
        mass = result.marginal(scope)
        assert mass.min() >= 0 and mass[table > 1.2].sum() <= 1e-9
        for axis, variable in enumerate(scope):
            summed = np.moveaxis(mass, axis, 0).reshape(4, -1).sum(axis=1)
            assert summed == pytest.approx(result.marginals[variable], rel=0, abs=1e-9)


def test_threads_do_not_change_the_answer():
    model = frustrated_grid(0, side=40)
    one, two = (pm.relax(model, method="pdhg", max_iterations=3, threads=threads) for threads in (1, 2))
    assert (one.bound, one.relaxation_value) == (two.bound, two.relaxation_value)


def test_a_restriction_too_large_for_memory_ends_the_run_with_its_bound(monkeypatch):
    model = frustrated_grid(2)
    optimum = pm.relax(model, method="highs").relaxation_value
    monkeypatch.setattr("polymrf.solvers.dual.pdhg.restriction._BYTES_AN_ENTRY", 1e15)
    result = pm.relax(model, method="pdhg")
    assert result.stopped_by == "memory_limit"
    assert model.graph.floor < result.bound == result.history.bound[-1] <= optimum


def test_rounded_slopes_at_a_hub_do_not_stall_the_bound():
    rng, model, n, labels = np.random.default_rng(0), pm.Model(), 200, 40
    x = model.add_variables(n, labels)
    model.add_unary(x, np.where(rng.random((n, labels)) < 0.3, np.inf, 0.1 * rng.normal(size=(n, labels))))
    quadratic, dense = np.array_split(np.column_stack([np.zeros(n - 1, int), x[1:]]), 2)
    model.add_pairwise(quadratic, pm.TruncatedQuadratic(-rng.random(len(quadratic)), cap=1000))
    tables = rng.normal(size=(len(dense), labels, labels))
    model.add_pairwise(dense, np.where(tables > 1.6, np.inf, tables))
    assert pm.relax(model, method="pdhg").status == "optimal"  # a tree, so the LP is tight
