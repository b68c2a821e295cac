"""Solving the undecided regions by themselves, on strips that are narrow enough for dynamic programming."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

import polymrf as pm
from polymrf.solvers import relax_schedule, schedule
from polymrf.solvers.dual import undecided
from polymrf.solvers.dual.cutting_out import cut_out, hold_border, spliced
from polymrf.solvers.dual.prices import Moved, priced, shortfalls
from polymrf.solvers.exact.elimination import eliminate_all
from tests.random_models import random_case
from tests.solvers.conformance import check_certificate, run_stage, watching_offers


def strip(seed, length=250):
    """Mostly smooth, with a few frustrated stretches. The seed picks the kind of cost, and how awkward it is."""
    rng, model, k = np.random.default_rng(seed), pm.Model(), [4, 5, 12][seed % 3]
    x, scale = model.add_variables((length, 3), k), 10 if seed % 2 else 1

    def draw(*shape):
        return np.rint(scale * rng.normal(size=shape)) if seed % 2 else rng.normal(size=shape)

    unary, edges = draw(length, 3, k), pm.grid_edges(x, diagonal=True)
    unary[..., 1:][rng.random((length, 3, k - 1)) < 0.05 * (seed % 4 > 1)] = [np.inf, 1e9][seed % 8 > 3]
    model.add_unary(x, unary)
    is_knotted = edges[:, 0] % 240 < 18
    weight, table = rng.integers(0, 5, (~is_knotted).sum()) * scale / 10, rng.integers(3, size=(k, k))
    costs = (
        pm.Potts(weight),
        pm.TruncatedLinear(weight, 10),
        pm.TruncatedQuadratic(weight, 5),
        pm.Scaled(table, weight),
        table,
    )
    model.add_pairwise(edges[~is_knotted], costs[seed % 5])
    knots = 2 * draw(is_knotted.sum(), k, k)
    knots[:, 1:][rng.random(knots[:, 1:].shape) < 0.03 * (seed % 7 < 2)] = np.inf
    model.add_pairwise(edges[is_knotted], knots)
    return model


@cache
def strip_and_optimum(seed):
    model = strip(seed)
    return model, run_stage(eliminate_all, model).energy


@pytest.fixture(autouse=True)
def small_regions(monkeypatch):
    for name, value in {
        "_WORTH_REGIONS": 0,
        "_MOST_GROWTH": 0,
        "_TINY_ENTRIES": 0,
    }.items():
        monkeypatch.setattr(schedule, name, value)
    monkeypatch.setattr(relax_schedule, "_FEWEST_IN_RELAXED_REGIONS", 400)
    monkeypatch.setattr(undecided, "_RINGS", 1)


def test_strips_are_solved_and_certified():
    stages = []
    for seed in range(20):
        model, optimum = strip_and_optimum(seed)
        with watching_offers(SimpleNamespace(model=model), optimum + 1e-10):
            result = pm.solve(model, certify=True, threads=1 + seed % 2)
        assert result.status == "optimal" and result.energy == pytest.approx(optimum, abs=1e-10), seed
        assert check_certificate(model, result, optimum + 1e-10).gap < 1e-8, seed
        stages.append(result.stage)
    assert stages.count("regions") > 10


def test_a_run_stopped_among_the_regions_has_a_certificate():
    for seed in range(6):
        model, optimum = strip_and_optimum(seed)
        rows = len(pm.solve(model, threads=1).history)
        for share in 0.5, 0.9:
            result = pm.solve(
                model, certify=True, threads=1, callback=lambda row, last=share * rows: row.iteration > last
            )
            check_certificate(model, result, optimum + 1e-10)
            assert result.energy == model.energy(result.labels)


def test_the_local_relaxation_is_bracketed():
    for seed in range(5):
        model = strip(seed, 140)
        value, result = pm.relax(model, method="highs").relaxation_value, pm.relax(model)
        slack = 2e-6 * (value - model.graph.floor)
        assert value - slack <= result.bound <= value + 1e-7 and abs(result.relaxation_value - value) <= slack, seed
        assert result.marginals.sum(axis=1) == pytest.approx(1)
        check_certificate(model, result)


def test_any_multipliers_and_any_cut_give_a_bound():
    checked = 0
    for seed in range(200):
        rng, case = np.random.default_rng(seed), random_case(seed, max_arity=2)
        graph = case.model.graph
        if graph.n_factors or not graph.n_pairs or graph.n_variables > len(case.n_labels) or graph.supported is None:
            continue
        start = np.cumsum([0, *graph.n_labels[graph.pairs.ends[:, 0]]])
        moved = spliced(graph, Moved(rng.normal(size=start[-1]), start[:-1], 10.0 ** rng.integers(-3, 9)))
        region, before, optimum = rng.random(graph.n_variables) < 0.4, priced(graph, moved), case.optimum()
        assert graph.bound_from_excess(max(before.bound, 0)) <= optimum, seed
        labels = pm.solve(case.model).labels
        if labels is not None:
            gaps, size = (
                shortfalls(graph, moved, before, labels),
                1e-9 * (np.abs(moved.values).sum() + graph.totals.spread),
            )
            assert gaps.min() >= -size and gaps.sum() == pytest.approx(
                graph.evaluate(labels)[1] - before.bound, abs=size
            )
            hold_border(graph, moved, region, region)
            assert priced(graph, moved).bound >= before.bound - size, seed
            cut = cut_out(graph, moved, region)
            pieces = [cut.piece(inside).graph for inside in (region, ~region)]
            paid = sum(
                piece.evaluate(labels[inside])[1] for piece, inside in zip(pieces, (region, ~region), strict=True)
            )
            assert cut.offset + paid <= graph.evaluate(labels)[1] * (1 + 1e-14) + 1e-15 * paid, seed
            checked += 1
    assert checked > 50


@pytest.mark.parametrize("weight", [0.3, -0.3])
@pytest.mark.parametrize("cap", [0.5, 1, 2.5, 4, 11, np.inf])
def test_prices_by_distance_are_those_of_the_table(weight, cap):
    rng, distance = np.random.default_rng(0), np.abs(np.subtract(*np.indices((14, 14))))
    wavy = pm.Scaled(np.cos(np.minimum(distance, cap)), abs(weight))
    linear, quadratic = pm.TruncatedLinear(weight, cap), pm.TruncatedQuadratic(weight, cap)
    for shape, costs in ((14, 12), [linear]), ((9, 14), [quadratic]), ((14, 14), [wavy]), ((5, 9), [linear, quadratic]):
        model, values = pm.Model(), 3 * rng.normal(size=shape[0])
        model.add_variables(2, shape)
        model.add_unary(1, rng.normal(size=shape[1]))
        for cost in costs:
            model.add_pairwise([[0, 1]], cost)
        entries, prices = model.graph.excess_entries(), priced(model.graph, Moved(values, np.zeros(1, int), 1.0))
        second = entries[shape[0] : sum(shape)] + (entries[sum(shape) :].reshape(shape) - values[:, None]).min(axis=0)
        assert (prices.least[1], prices.margin[1]) == pytest.approx((second.min(), np.diff(np.sort(second))[0]))


def test_a_graph_too_large_to_write_out_uses_all_its_time(monkeypatch):
    monkeypatch.setattr(schedule, "_MOST_ENTRIES", 1000)
    rng, model = np.random.default_rng(0), pm.Model()
    edges = pm.grid_edges(model.add_variables((16, 16), 4), diagonal=True)
    model.add_pairwise(edges, pm.TruncatedLinear(rng.normal(size=len(edges)), 2))
    result = pm.solve(model, 1.5)
    assert (result.status, result.stopped_by) == ("unproved", "time_limit")
    assert len(set(result.history.energy)) > 3


def test_regions_too_large_to_write_out_end_without_a_time_limit(monkeypatch):
    def without_moves(role, *arguments, each=schedule._each, **options):
        if role is not schedule.Role.PRIMAL:
            each(role, *arguments, **options)

    monkeypatch.setattr(schedule, "_MOST_ENTRIES", 1000)
    monkeypatch.setattr(schedule, "_each", without_moves)
    result = pm.solve(strip(1), threads=1, callback=lambda row: row.seconds > 20)
    assert (result.status, result.stopped_by) == ("unproved", "stalled")


def test_a_cut_allows_for_the_rounding_of_a_penalty_that_must_be_paid():
    model, leaves = pm.Model(), np.arange(2, 1002)
    model.add_variables(1002)
    model.add_unary(0, [0, 1e15])
    model.add_pairwise(np.stack([0 * leaves, leaves], axis=1), pm.Potts(1))
    for first_row, piece_excess in (np.inf, 0), (0, 1e15):
        variant = model.copy()
        variant.add_factor([0, 1], [[first_row] * 2, [0, 0]])
        graph = variant.graph
        moved = Moved(np.full(2 * graph.n_pairs, 0.07), 2 * np.arange(graph.n_pairs), 1.0)  # every sum rounds up
        cut = cut_out(graph, moved, np.arange(1002) == 0)
        paid = cut.unary[1] - cut.unary[:2].min()
        assert paid == pytest.approx(piece_excess) and cut.bound(paid) <= 1e15


def test_a_stop_among_the_regions_adds_no_row():
    model = strip(0, 140)
    for solver in pm.solve, pm.relax:
        history = solver(model, threads=1).history
        for last in len(history) * np.array([2, 3]) // 5:
            stopped = solver(model, threads=1, callback=lambda row, last=last: row.iteration >= last)
            assert (stopped.stopped_by, len(stopped.history)) == ("callback", last)
    limited = pm.relax(model, threads=1, max_iterations=last)
    assert (len(limited.history), limited.bound) == (last, history.bound[last - 1])
