"""Each stage forced on alone, against exact brute force."""

import itertools
from functools import cache

import numpy as np
import pytest

import polymrf as pm
from polymrf.solvers import schedule
from polymrf.solvers.core.reduction import solve_reduced
from polymrf.solvers.core.units import integer_tables
from polymrf.solvers.dual.trws import trws
from polymrf.solvers.exact.elimination import eliminate_all
from polymrf.solvers.exact.probing import Probe
from polymrf.solvers.lp.conflict_search import search_with_conflicts
from polymrf.solvers.lp.cycle_search import search_with_cycles
from polymrf.solvers.lp.mip import search_mip
from polymrf.solvers.methods import Role, method_named, methods_for
from polymrf.solvers.presolve.combilp import combilp
from polymrf.solvers.presolve.components import solve_components
from polymrf.solvers.presolve.diffusion import diffused, without_dear_labels
from polymrf.solvers.presolve.substitution import substituted
from tests.random_models import random_case
from tests.solvers.conformance import check_certificate, check_result, run_stage, searching, watching_offers


def reduced_by(reduce, *arguments):
    def stage(run):
        if reduction := reduce(run, *arguments):
            solve_reduced(run, reduction, eliminate_all)
        elif not run.should_stop():
            eliminate_all(run)

    return stage


def after_messages(stage):
    def both(run):
        turn = run.turn()
        turn.max_iterations = 2
        trws(turn)
        if not run.should_stop():
            stage(run)

    return both


def shrunk(run):
    return (found := diffused(run)) and without_dear_labels(run.graph, *found, 0.0)


def probed(run):
    if found := diffused(run):
        probe = Probe(run, *found) if run.labels is not None else Probe(run, integer_tables(run))
        probe.glance()
        probe.persist()


def confined(run):
    if found := diffused(run):
        combilp(run, *found, eliminate_all, largest_share=1.0)


STAGES = {method.name: reduced_by(method, 0.0) for method in methods_for(Role.REDUCTION)} | {
    "elimination": eliminate_all,
    "trees": reduced_by(method_named("trees"), 0.0, np.inf),
    "components": lambda run: solve_components(run, eliminate_all) or eliminate_all(run),
    "reduced costs": after_messages(reduced_by(method_named("reduced costs"), 0.0, 1e9, np.inf)),
    "diffusion": reduced_by(shrunk),
    "diffusion of messages": after_messages(reduced_by(shrunk)),
    "confinement": confined,
    "confinement of messages": after_messages(confined),
    "probe": probed,
    "probe of messages": after_messages(probed),
    "cores": method_named("cores"),
    "mip": search_mip,
    "conflicts": search_with_conflicts,
    "cycles": search_with_cycles,
    "search": schedule.search,
    "all": schedule.solve_graph,
}
# Costs 24 orders of magnitude apart are beyond these stages alone, which may then leave a gap.
INEXACT = {"confinement", "confinement of messages", "conflicts", "cycles", "mip", "probe", "probe of messages"}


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
        with watching_offers(case, optimum):
            result = run_stage(STAGES[name], case.model, warm_start=start, certify=name != "mip")
        try:
            check_result(result, case, optimum, 1e-8)
            assert name == "mip" or check_certificate(case.model, result, optimum)
        except (AssertionError, pm.InputError) as error:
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
    exact = run_stage(eliminate_all, model)
    result = run_stage(schedule.prove, model, threads=1 + seed % 2, certify=seed % 5 > 0)
    assert seed % 5 == 0 or check_certificate(model, result, exact.energy + 1e-12), seed
    assert result.status == exact.status != "unproved", seed
    assert result.energy == pytest.approx(exact.energy, abs=1e-6), seed
    assert (result.history.bound <= exact.energy).all(), seed


def test_nested_reductions_agree_with_dynamic_programming(monkeypatch):
    monkeypatch.setattr(schedule, "_MODEST_WORK", 0)
    for seed in range(24):
        check_nested(seed)


@pytest.mark.parametrize("stage", ["mip", "conflicts"])
@pytest.mark.parametrize("n_colours", [2, 3])
def test_penalties_are_taken_for_constraints_only_where_they_can_be_met(n_colours, stage):
    rng, model = np.random.default_rng(0), pm.Model()
    x = model.add_variables(9, n_colours)
    model.add_unary(x, rng.random((9, n_colours)))
    model.add_pairwise(np.column_stack([x, np.roll(x, 1)]), 100 * np.eye(n_colours))
    exact, result = run_stage(eliminate_all, model), run_stage(STAGES[stage], model, certify=stage != "mip")
    assert stage == "mip" or check_certificate(model, result, exact.energy + 1e-12)
    assert (exact.energy > 100) == (n_colours == 2)
    assert result.status == "optimal" and result.energy == pytest.approx(exact.energy)


@pytest.mark.parametrize("seed", range(12))
def test_followers_are_merged_without_changing_the_optimum(seed):
    rng, model = np.random.default_rng(seed), pm.Model()
    sizes = rng.integers(2, 5, 10)
    order = rng.permutation(model.add_variables(10, sizes))
    links = {tuple(sorted(pair, key=lambda v: sizes[v])) for pair in order.reshape(5, 2)}
    for u, v in itertools.permutations(range(10), 2):
        table = rng.integers(0, 9, (sizes[u], sizes[v])) * (rng.random() < 0.3)
        if (u, v) in links:
            partners = rng.integers(sizes[v], size=(sizes[u], 1))
            table = np.where(np.arange(sizes[v]) == partners, table, 10**4 if seed % 2 else np.inf)
        model.add_pairwise([[u, v]], table)
    exact = run_stage(eliminate_all, model)
    reduction = substituted(searching(model, warm_start=exact.labels), 0.0)
    eliminate_all(merged := searching(model).subproblem(reduction.target))
    labels = reduction.decode(merged.labels)
    assert reduction.target.n_variables == 5 and (reduction.encode(labels) == merged.labels).all()
    assert model.energy(labels) == exact.energy == merged.excess + reduction.offset + model.graph.floor


def test_reduced_costs_keep_the_bound_of_messages_where_labels_are_forbidden():
    rng, model = np.random.default_rng(0), pm.Model()
    x = model.add_variables((12, 12), 4)
    model.add_unary(x, np.where(np.arange(4) == rng.integers(4, size=(12, 12, 1)), np.inf, rng.random((12, 12, 4))))
    model.add_pairwise(pm.grid_edges(x), rng.random((264, 4, 4)))
    trws(run := searching(model))
    before, (tables, _) = run.bound, diffused(run)
    assert tables.constant * tables.unit >= before * (1 - 1e-6)


@pytest.mark.parametrize("threads", [1, 2])
def test_the_probe_goes_on_to_a_proof_on_a_small_dense_model(threads):
    rng, model, edges = np.random.default_rng(threads), pm.Model(), list(itertools.combinations(range(15), 2))
    model.add_variables(15, 3)
    model.add_pairwise(edges, rng.integers(0, 9, (len(edges), 3, 3)))
    run = searching(model, threads=threads)
    Probe(run, integer_tables(run)).persist()
    assert run.proved and run.best.energy == run_stage(eliminate_all, model).energy
