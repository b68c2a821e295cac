"""Each stage forced on alone, against exact brute force."""

from functools import cache, partial

import numpy as np
import pytest

import polymrf as pm
from polymrf.solvers.mip import search_mip
from polymrf.solvers.pipeline import run_pipeline, stages
from polymrf.solvers.pipeline.elimination import eliminate_all
from polymrf.solvers.pipeline.search import search, search_with_cycles
from polymrf.solvers.pipeline.shrinking import balance, confine
from polymrf.solvers.pipeline.trackers import SearchTracker, Turn
from polymrf.solvers.trws import trws
from tests.random_models import random_case
from tests.test_conformance import check_result


def reduced_by(reduction, **options):
    def stage(graph, tracker):
        if not reduction(graph, tracker, eliminate_all, **options):
            eliminate_all(graph, tracker)

    return stage


def after_messages(stage):
    def both(graph, tracker):
        turn = Turn(tracker)
        turn.max_iterations = 2
        trws(graph, turn)
        if not tracker.should_stop():
            stage(graph, tracker)

    return both


def confined(graph, tracker):
    if (balanced := balance(graph, tracker)) is None:
        tracker.offer_bound(np.inf, "reduced costs", source="search")
    else:
        confine(balanced, tracker, eliminate_all, largest_share=1.0)


STAGES = {
    "elimination": eliminate_all,
    "labels": reduced_by(stages.drop_labels, share=0.0),
    "variables": reduced_by(stages.drop_variables, share=0.0),
    "components": reduced_by(stages.split),
    "reduced costs": reduced_by(stages.shrink, share=0.0),
    "reduced costs of messages": after_messages(reduced_by(stages.shrink, share=0.0)),
    "confinement": confined,
    "confinement of messages": after_messages(confined),
    "mip": search_mip,
    "cycles": search_with_cycles,
    "search": search,
    "certify": partial(run_pipeline, certify=True),
}
# Costs 24 orders of magnitude apart are beyond these stages alone, which may then leave a gap.
INEXACT = {"confinement", "confinement of messages", "cycles", "mip"}


def run_stage(stage, model, **options):
    with SearchTracker(model, tolerance=1e-8, **options) as tracker:
        if not tracker.should_stop():
            stage(tracker.graph, tracker)
        return tracker.result()


@cache
def case_and_optimum(seed):
    case = random_case(seed, max_variables=6, max_arity=2 + seed % 3)
    return case, case.optimum()


def check_stage(name, seeds):
    """Return how many of the models were left unproved."""
    unproved = 0
    for seed in seeds:
        case, optimum = case_and_optimum(seed)
        start = np.random.default_rng(seed).integers(case.n_labels) if seed % 2 else None
        result = run_stage(STAGES[name], case.model, warm_start=start)
        try:
            check_result(result, case, optimum, 1e-8)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}: {result}") from error
        unproved += result.status == "unproved"
    return unproved


@pytest.mark.parametrize("name", STAGES)
def test_a_stage_alone_proves_only_what_is_true(name):
    assert check_stage(name, range(150)) <= (15 if name in INEXACT else 0)


def sparse_model(seed, n=40):
    """Too large for brute force, and with enough structure for reductions to nest."""
    rng, model = np.random.default_rng(seed), pm.Model()
    k, whole = rng.integers(2, 5), seed % 3 == 0
    x = model.add_variables(n, k)

    def draw(*shape):
        costs = 6.0 * rng.integers(0, 5, shape) if whole else rng.normal(size=shape)
        return np.where(rng.random(shape) < 0.03 * (seed % 2), np.inf, costs)

    model.add_unary(x, draw(n, k) * rng.choice([1, 3]))
    for arity, count in (2, 2 * n), (3, n // 4 * (seed % 4 == 1)):
        scopes = np.array([rng.choice(n // 2, arity, replace=False) + n // 2 * (i % 2) for i in range(count)], int)
        model.add_factors(scopes.reshape(count, arity), draw(count, *[k] * arity))
    return model


def check_nested(seed):
    model = sparse_model(seed)
    exact, result = run_stage(eliminate_all, model), run_stage(stages.prove, model, threads=1 + seed % 2)
    assert result.status == exact.status != "unproved", seed
    assert result.energy == pytest.approx(exact.energy, abs=1e-6), seed
    assert (result.history.bound <= exact.energy).all(), seed


def test_nested_reductions_agree_with_dynamic_programming(monkeypatch):
    monkeypatch.setattr(stages, "_QUICK_WORK", 0)
    for seed in range(24):
        check_nested(seed)


@pytest.mark.parametrize("n_colours", [2, 3])
def test_the_mip_takes_penalties_for_constraints_only_where_they_can_be_met(n_colours):
    rng, model = np.random.default_rng(0), pm.Model()
    x = model.add_variables(9, n_colours)
    model.add_unary(x, rng.random((9, n_colours)))
    model.add_pairwise(np.column_stack([x, np.roll(x, 1)]), 100 * np.eye(n_colours))
    exact, result = run_stage(eliminate_all, model), run_stage(search_mip, model)
    assert (exact.energy > 100) == (n_colours == 2)
    assert result.status == "optimal" and result.energy == pytest.approx(exact.energy)
