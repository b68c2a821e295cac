"""`k_best` against enumeration, by each of its ways."""

import math

import numpy as np
import pytest

import polymrf as pm
from tests.random_models import random_case
from tests.random_requirements import all_energies, required_model
from tests.solvers.conformance import knotted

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
    assert ranking.bound <= others.min()
    if len(ordered):
        size = model.graph.totals.magnitude + np.abs(ordered)
        error, end = 1e-14 * size, ordered[0] + (math.inf if within is None else within)
        assert len(ordered[ordered <= end][:k]) <= len(ranking) <= len(ordered[ordered <= end + error][:k])
        assert (np.abs(ranking.energies - ordered[: len(ranking)]) <= error[: len(ranking)]).all()
        assert ranking.bound >= ranking.energies[-1] - 100 * error[len(ranking) - 1]


def questions(energies, seed):
    ordered, rng = np.sort(energies[energies < np.inf]), np.random.default_rng(seed)
    window = float(rng.choice(ordered[:40]) - ordered[0]) if len(ordered) else 1.0
    return [(int(rng.integers(1, 40)), None), (None, window), (5, window / 2)]


@pytest.mark.parametrize(
    "way", ["default", "probing", "probing after messages", "shrinking", "core", "branching", "widening", "bonuses"]
)
def test_awkward_models(way, monkeypatch, seeds=range(60)):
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
def test_models_that_need_branching(way, monkeypatch, seeds=range(12)):
    take(way, monkeypatch)
    for seed in seeds:
        model, energies = knotted(seed)
        for k, within in questions(energies, seed):
            check(model, energies + 1e-15 * (seed % 2), k, within)


@pytest.mark.parametrize("way", ["default", "branching", "widening", "bonuses", "automata", "partition"])
def test_potentials_and_requirements(way, monkeypatch, seeds=range(24)):
    take(way, monkeypatch)
    for seed in seeds:
        model = required_model(seed, connected=seed % 3 == 0)
        energies = all_energies(model)
        for k, within in questions(energies, seed):
            check(model, energies, k, within)
