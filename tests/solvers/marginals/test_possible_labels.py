import math
from fractions import Fraction

import numpy as np
import pytest

import polymrf as pm
from polymrf.solvers.marginals import persistency, relaxing
from tests.random_models import random_case
from tests.random_requirements import all_energies, required_model
from tests.solvers.marginals.test_min_marginals import image
from tests.solvers.marginals.truth import min_marginals_of, strip


def check(model, truth, within, slack=1e-9, **options):
    possible, limit = pm.possible_labels(model, within, **options), truth.min() + within
    assert possible.dtype == bool and possible[(truth <= limit) & (truth < np.inf)].all()
    return not possible[(truth > limit + slack) | (truth == np.inf)].any()


@pytest.mark.parametrize("is_wide", [False, True])
def test_agreement_with_enumeration(is_wide, request):
    if is_wide:
        request.getfixturevalue("wide")
    for seed in range(60):
        model = required_model(seed, connected=seed % 4 == 0)
        model = model.without_constraints() if seed % 4 == 1 else model
        if seed % 5 == 0 and (optimum := all_energies(model).min()) < np.inf:
            model.cutoff = optimum + 1.01
        assert check(model, min_marginals_of(all_energies(model)), [0, 1, 2.5, math.inf][seed // 4 % 4]), seed
    for seed in range(100):
        case = random_case(seed, max_variables=6, max_arity=4, scaled=True)
        truth = min_marginals_of(np.reshape(np.array([*map(case.energy, case.labellings())], object), case.n_labels))
        size = sum(np.abs(table).max(initial=0, where=table < np.inf) for _, table in case.terms)
        assert check(case.model, truth, seed % 2, Fraction(1e-13 * size)), seed


@pytest.mark.parametrize("seed", range(8))
def test_grids_are_narrowed_to_the_end(seed, wide, monkeypatch):
    monkeypatch.setattr(persistency, "_WORTH_SPLITTING", 100 * (seed % 3))
    model, truth = strip(seed, whole=seed % 2, attractive=seed % 4 < 2, forbidden=0.1 * (seed > 3))
    truth = np.where(truth < truth.min() + 1e-11, truth.min(), truth)
    for within in 0, 1:
        assert check(model, truth, within)
        check(model, truth, within, time_limit=0.001)


def test_ties_in_decimals_stay():
    model = pm.Model()
    x = model.add_variables(2)
    model.add_unary(x, [[0.1, 0.3], [0.2, 0]])
    model.add_pairwise([x], pm.Potts(5))
    assert pm.possible_labels(model).all()


def test_dead_ends_go_where_no_bound_helps_and_ties_stay(wide, monkeypatch):
    """A frustrated triangle leaves a gap of 100. Label 2 is label 0 at a cost of 1 more, and label 3 ties with it."""
    monkeypatch.setattr(persistency, "search", lambda *_, **__: None)
    monkeypatch.setattr(persistency, "find_optimum", lambda *_: None)
    monkeypatch.setattr(relaxing, "try_moves", lambda *_: None)
    model, side = pm.Model(), np.array([0, 1, 0, 0])
    model.add_unary(model.add_variables(3, 4), [0, 0, 1, 0])
    model.add_pairwise([[0, 1], [1, 2], [0, 2]], 100 * (side == side[:, None]))
    assert pm.possible_labels(model, 0.5).tolist() == [[True, True, False, True]] * 3
    assert pm.possible_labels(model, 1).all()


def test_an_image_keeps_no_more_than_its_brackets_allow():
    model = image(100, 6)
    table = pm.min_marginals(model)
    assert (pm.possible_labels(model).argmax(axis=1) == pm.solve(model).labels).all()
    possible = pm.possible_labels(model, within=0.5)
    assert not possible[table.lower > table.energy + 0.5].any() and possible[table.upper <= table.bound + 0.5].all()
    assert possible.sum() < (table.lower <= table.energy + 0.5).sum()
