"""`k_best` against enumeration, by each of its ways."""

import _thread
import itertools
import math

import numpy as np
import pytest

import polymrf as pm
from polymrf.solvers.core.units import integer_tables
from polymrf.solvers.ranking.findings import evaluated
from polymrf.solvers.ranking.leaves import Leaves
from polymrf.solvers.ranking.lists import Wanted
from polymrf.solvers.ranking.nearby import changes, fewest_within
from tests.random_models import random_case
from tests.random_requirements import all_energies, required_model
from tests.solvers.conformance import frustrated, knotted, searching

SOLVE_FIRST = {"plan._TINY_ENTRIES": -1, "plan._SMALL_ENTRIES": -1}
NO_ELIMINATION = {"stages.list_by_elimination": lambda *_: None, "stages.list_around_core": lambda *_: None}
WAYS = {
    "default": {},
    "probing": {"plan._TINY_ENTRIES": -1},
    "probing after messages": {"plan._TINY_ENTRIES": -1, "plan._WORTH_MESSAGES": 0},
    "shrinking": {**SOLVE_FIRST, "stages._QUICK_WORK": 30, "stages._QUICK_WORK_AN_ENTRY": 0},
    "branching": {**SOLVE_FIRST, "plan._CHANGES_A_BIT": 0, **NO_ELIMINATION},
    "tightening": {
        **SOLVE_FIRST,
        **NO_ELIMINATION,
        "stages._TURNS": ((0, 1), (0, 1), (math.inf, 0)),
    },
    "core": {
        **SOLVE_FIRST,
        "stages.list_by_elimination": lambda *_: None,
        "deviations._HIGHER_ORDER_LIMITS": (3, 64, 1e8),
    },
    "widening": {**SOLVE_FIRST, "plan._CHANGES_A_BIT": 0, "plan._FEW_VARIABLES": 0},
    "bonuses": {**SOLVE_FIRST, "plan._MANY_VARIABLES": 0},
    "automata": {"plan._FIRST_DRAW": 1, "plan._FEW_REFUSED": 0, "plan._REFUSED_FOR_EACH": 0},
    "partition": {
        "plan._FIRST_DRAW": 1,
        "plan._FEW_REFUSED": 0,
        "plan._REFUSED_FOR_EACH": 0,
        "plan._AUTOMATON_WORK": 0,
        "partition._WORTH_NARROWING": 1,
    },
}


def take(way, monkeypatch):
    for name, value in WAYS[way].items():
        monkeypatch.setattr(f"polymrf.solvers.ranking.{name}", value)


def check_rows(ranking, model):
    assert ranking.labels.shape == (len(ranking), model.n_variables)
    assert ranking.energies[:200].tolist() == [model.energy(row) for row in ranking.labels[:200]]
    assert len({row.tobytes() for row in ranking.labels}) == len(ranking)
    assert (np.diff(ranking.energies) >= 0).all() and (ranking.energies < np.inf).all()


def check(model, energies, k, within=None, **options):
    """The list is right whichever way rounding puts the labellings at the window's end."""
    ranking, ordered = pm.k_best(model, k, within, **options), np.sort(energies[energies < np.inf])
    check_rows(ranking, model)
    assert ranking.status == ("optimal" if len(ordered) else "infeasible") and ranking.n_proved == len(ranking)
    others = energies.copy()
    others[tuple(ranking.labels.T)] = np.inf
    assert ranking.bound <= others.min() and ranking.optimum_bound <= energies.min()
    if len(ordered):
        size = model.graph.totals.magnitude + np.abs(ordered)
        error, end = 1e-14 * size, ordered[0] + (math.inf if within is None else within)
        assert len(ordered[ordered <= end][:k]) <= len(ranking) <= len(ordered[ordered <= end + error][:k])
        assert (np.abs(ranking.energies - ordered[: len(ranking)]) <= error[: len(ranking)]).all()
        assert ranking.bound >= ranking.energies[-1] - 1000 * error[len(ranking) - 1]


def questions(energies, seed):
    ordered, rng = np.sort(energies[energies < np.inf]), np.random.default_rng(seed)
    window = float(rng.choice(ordered[:40]) - ordered[0]) if len(ordered) else 1.0
    return [(int(rng.integers(1, 40)), None), (None, window), (5, window / 2)]


@pytest.mark.parametrize(
    "way", ["default", "probing", "probing after messages", "shrinking", "core", "branching", "widening", "bonuses"]
)
def test_awkward_models(way, monkeypatch, seeds=range(25)):
    take(way, monkeypatch)
    for seed in seeds:
        model = random_case(seed, scaled=True).model
        if seed % 5 == 0:
            model.cutoff = float(np.median(all_energies(model)))
        energies = all_energies(model)
        for k, within in questions(energies, seed):
            check(model, energies, k, within)


@pytest.mark.parametrize(
    "way", ["default", "probing", "probing after messages", "shrinking", "core", "branching", "tightening", "bonuses"]
)
def test_models_that_need_branching(way, monkeypatch, seeds=range(6)):
    take(way, monkeypatch)
    for seed in seeds:
        model, energies = knotted(seed)
        for k, within in questions(energies, seed):
            check(model, energies + 1e-15 * (seed % 2), k, within)


@pytest.mark.parametrize("way", ["default", "branching", "widening", "bonuses", "automata", "partition"])
def test_potentials_and_requirements(way, monkeypatch, seeds=range(12)):
    take(way, monkeypatch)
    for seed in seeds:
        model = required_model(seed, connected=seed % 3 == 0)
        model = model.without_constraints() if way == "partition" else model  # whose many solves take long
        model.add_factor([], [0, 100.1, -7][seed // 3 % 3])
        energies = all_energies(model)
        for k, within in questions(energies, seed):
            check(model, energies, k, within)


def planted_copies(count, side):
    """Independent dense models, and the energies of each, whose sums are the whole's."""
    rng, model, tables = np.random.default_rng(count), pm.Model(), []
    for _ in range(count):
        x, energy = model.add_variables(side, 3), np.zeros((3,) * side)
        for u, v in itertools.combinations(range(side), 2):
            model.add_pairwise([[x[u], x[v]]], table := rng.normal(size=(3, 3)))
            energy += table.reshape([3 if axis in (u, v) else 1 for axis in range(side)])
        tables.append(np.sort(energy, axis=None)[:300])
    return model, tables


def test_wide_components_are_listed_apart():
    model, tables = planted_copies(4, 12)
    expected = np.zeros(1)
    for energies in tables:
        expected = np.sort(np.add.outer(expected, energies), axis=None)[:300]
    for k, within, size in (300, None, 300), (None, expected[200] - expected[0] + 1e-9, 201):
        check_rows(ranking := pm.k_best(model, k, within), model)
        assert ranking.status == "optimal" and ranking.energies == pytest.approx(expected[:size], abs=1e-9)


def strip(seed, length=1500):
    """A grid two variables high, and its 60 least energies by dynamic programming on its columns."""
    rng, model = np.random.default_rng(seed), pm.Model()
    x, unary = model.add_variables((length, 2), 3), rng.normal(size=(length, 2, 3))
    model.add_unary(x, unary)
    model.add_pairwise(np.concatenate([x, np.stack([x[:-1], x[1:]], -1).reshape(-1, 2)]), pm.Potts(0.7))
    top, bottom = np.divmod(np.arange(9), 3)
    own = unary[:, 0, top] + unary[:, 1, bottom] + 0.7 * (top != bottom)
    step = 0.7 * (top[:, None] != top) + 0.7 * (bottom[:, None] != bottom)
    least = own[0][:, None]
    for costs in own[1:]:
        least = costs[:, None] + np.sort((step[:, :, None] + least).reshape(9, -1))[:, :60]
    return model, np.sort(least, axis=None)[:60]


@pytest.mark.parametrize("way", ["default", "shrinking", "bonuses"])
def test_a_long_strip(way, monkeypatch):
    take(way, monkeypatch)
    model, expected = strip(0)
    check_rows(ranking := pm.k_best(model, 60), model)
    assert ranking.status == "optimal" and ranking.energies == pytest.approx(expected, abs=1e-9)


def test_a_budget_on_many_variables():
    """Exactly 20 of 200 take label 1, so the best are the cheapest 20 and their few exchanges."""
    model, costs = pm.Model(), np.sort(np.random.default_rng(0).random(200))
    model.add_unary(x := model.add_variables(200), np.outer(costs, [0, 1]))
    model.add_constraint(x, [0, 1], 20, 20)
    least = [np.zeros(1)] + [np.zeros(0)] * 20
    for cost in costs:
        least[1:] = [np.sort(np.append(own, fewer + cost))[:50] for fewer, own in itertools.pairwise(least)]
    check_rows(ranking := pm.k_best(model, 50), model)
    assert ranking.status == "optimal" and ranking.energies == pytest.approx(least[20], abs=1e-12)


@pytest.mark.parametrize("way", ["default", "probing", "branching"])
def test_small_differences_survive_huge_penalties(way, monkeypatch):
    take(way, monkeypatch)
    rng, model = np.random.default_rng(0), pm.Model()
    model.add_variables(7, 3)
    tables = 1e-6 * rng.random((21, 3, 3)) + 1e14 * (rng.random((21, 3, 3)) < 0.05)
    model.add_pairwise(list(itertools.combinations(range(7), 2)), tables)
    assert pm.k_best(model, 50).energies.tolist() == np.sort(all_energies(model), axis=None)[:50].tolist()


@pytest.mark.parametrize("time_limit", [None, 60])
def test_diverse_labellings(time_limit, seeds=range(10)):
    for seed in seeds:
        model = required_model(seed, connected=seed % 4 == 0)
        energies, distance, within = all_energies(model), 2 + seed % 3, [None, 3][seed % 2]
        ranking = pm.k_best(model, 4, within, distance, time_limit=time_limit)
        check_rows(ranking, model)
        end, labels = energies.min() + (within or math.inf), np.indices(energies.shape)
        for row, energy in zip(ranking.labels, ranking.energies, strict=True):
            assert energy == pytest.approx(energies.min()) == energies[tuple(row)] and energy <= end + 1e-9
            energies[(np.moveaxis(labels, 0, -1) != row).sum(axis=-1) < distance] = np.inf
        assert ranking.status == ("optimal" if len(ranking) else "infeasible") and ranking.bound <= energies.min()
        assert len(ranking) == 4 or energies.min() > end or energies.min() == np.inf


@pytest.mark.parametrize("way", ["probing", "branching", "core", "widening", "bonuses", "partition"])
def test_a_stopped_run_bounds_the_rest(way, monkeypatch, seeds=range(4)):
    take(way, monkeypatch)
    monkeypatch.setattr("polymrf.solvers.exact.best_first._SHORTEST_DIVE", 1)
    monkeypatch.setattr("polymrf.solvers.exact.best_first.SLICE_WORK", 0)
    for seed, calls in itertools.product(seeds, [0, 1, 3, 8]):
        model, energies = knotted(seed)
        if way == "partition":
            energies = all_energies(model := required_model(seed, connected=True))
        count = itertools.count()
        ranking = pm.k_best(model, 30, callback=lambda _, count=count, calls=calls: next(count) >= calls)
        check_rows(ranking, model)
        assert ranking.stopped_by == ("callback" if ranking.status == "unproved" else "converged")
        proved = ranking.energies[: ranking.n_proved]
        assert proved == pytest.approx(np.sort(energies, axis=None)[: len(proved)])
        assert ranking.optimum_bound <= energies.min() + 1e-14
        energies[tuple(ranking.labels.T)] = np.inf
        assert ranking.bound <= energies.min() + 1e-14


@pytest.mark.parametrize("distance", [1, 5])
def test_a_hard_model_is_listed_in_time_or_until_ctrl_c(distance):
    model = frustrated()
    ranking = pm.k_best(model, 5, distance=distance, time_limit=0.5)
    check_rows(ranking, model)
    assert (ranking.status, ranking.stopped_by, ranking.n_proved) == ("unproved", "time_limit", 0) and len(ranking) > 1
    assert pm.k_best(model, distance=distance, callback=lambda _: _thread.interrupt_main()).stopped_by == "interrupt"


@pytest.mark.parametrize("n", [100, 21_000])
def test_a_list_that_cannot_fit_is_refused(n, monkeypatch):
    monkeypatch.setattr("polymrf.arrays.usable_memory", lambda: 2**27)
    model = pm.Model()
    model.add_unary(model.add_variables(n), np.random.default_rng(0).random((n, 2)))
    for k, within in (None, 5), (10**12, None):
        with pytest.raises(pm.TooLargeError, match="smaller k or a narrower window"):
            pm.k_best(model, k, within)


def test_a_hopeless_list_is_refused_before_it_fills_the_memory():
    model = pm.Model()
    model.add_pairwise(pm.grid_edges(model.add_variables(200)), pm.Potts(0.01))
    with pytest.raises(pm.TooLargeError, match=r"A list of (\d+,){5}"):
        pm.k_best(model, None, 1)


def test_the_count_that_refuses_a_list_is_never_too_high():
    counts = []
    for seed in range(60):
        case = random_case(seed, max_variables=6)
        energies = {labels: case.energy(labels) for labels in case.labellings()}
        if energies[centre := min(energies, key=energies.get)] < math.inf:
            graph, labels = case.model.graph, np.array(centre)
            counts.append(fewest_within(graph, labels, changes(graph, labels), 2.5))
            assert counts[-1] <= sum(energy - energies[centre] <= 2.5 for energy in energies.values())
    assert max(counts) > 4


def test_ties_with_the_cutoff_take_no_room():
    model = pm.Model()
    model.add_pairwise([[0, other] for other in model.add_variables(80)[1:]], [[0, np.inf], [0, 0]])
    model.add_unary(0, [0, 1])
    model.cutoff = 1  # which 2^79 labellings reach
    assert pm.k_best(model, None, math.inf).labels.tolist() == [[0] * 80]


def test_rows_just_above_the_bound_are_not_proved_beside_penalties(monkeypatch):
    model = pm.Model()
    model.add_unary(model.add_variables(3), [[0, 0.25], [0, 0.5], [0, 1]])
    model.add_pairwise([[0, 1], [1, 2], [0, 2]], 1e12 * np.eye(2))
    stopped = evaluated(model.graph, [np.array([1, 0, 0]), np.array([0, 0, 1])], rest=1e12 + 0.5)
    monkeypatch.setattr("polymrf.solvers.ranking.api.best_labellings", lambda *_: stopped)
    assert pm.k_best(model, 3).n_proved == 1  # as [0, 1, 0] is missing


def test_edge_cases_and_names():
    model = pm.Model()
    assert (pm.k_best(model).labels.shape, pm.k_best(model).bound) == ((1, 0), math.inf)
    x = model.add_variables(2, names=["a", "b"], label_names=["no", "yes"])
    model.add_unary(x, [[0.1, 0.3], [0.2, 0.4]])  # the two changes differ in their last bit
    assert len(pm.k_best(model, None, 0.2)) == 3 and len(pm.k_best(model, 10**30)) == 4
    assert pm.k_best(model, distance=2).named_labels == [{"a": "no", "b": "no"}, {"a": "yes", "b": "yes"}]
    assert len(pm.k_best(model, distance=3)) == 1 and "optimal, 4 labellings" in repr(pm.k_best(model))


@pytest.mark.parametrize(
    "options", [{"k": 0}, {"k": 1.5}, {"k": None}, {"within": -1}, {"within": math.nan}, {"distance": 0}]
)
def test_bad_options_are_named(options):
    with pytest.raises(pm.InputError, match=next(iter(options))):
        pm.k_best(pm.Model(), **options)


def test_leaves_that_are_dropped_stay_above_the_bound():
    """A long list is cut only now and then, so it can hold more leaves than are wanted."""
    model = pm.Model()
    model.add_unary(model.add_variables(11), np.outer(2 ** np.arange(11), [0, 1]))  # energies 0 to 2047
    run = searching(model)
    (leaves := Leaves(run, integer_tables(run), Wanted(2000, math.inf, math.inf, 11))).run_to(math.inf)
    assert leaves.listing().excess.tolist() == list(range(2000)) and 1998 < leaves.listing().rest <= 2000
