"""Bounds and labellings from a binary problem for each requirement."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import ndimage

import polymrf as pm
from polymrf.solvers.connected import general as search
from tests.solvers.conformance import check_certificate, watching_offers
from tests.solvers.connected.brute import general, meets, optimum


@pytest.fixture
def without_lp(monkeypatch):
    monkeypatch.setattr(search, "_WORTH_PASSING_MESSAGES", 0)
    monkeypatch.setattr(search, "branch_and_cut", lambda _, run, *__: run.stop("time_limit"))


def scattered(seed, shape=(2, 4), scale=1.0):
    """Three labels with Potts or arbitrary pairs, a pair that is no edge, and at times ties, roots and penalties."""
    random, model = np.random.default_rng(seed), pm.Model()
    x = model.add_variables(shape, 3)
    edges, x = pm.grid_edges(x), x.ravel()
    costs = 4 * random.random((len(x), 3)) + 1e12 * (random.random((len(x), 3)) < 0.1 * (seed % 5 == 0))
    model.add_unary(x, scale * (costs.round() if seed % 3 == 0 else costs))
    model.add_pairwise(edges, pm.Potts(scale * 0.25) if seed % 2 else scale * random.random((len(edges), 3, 3)))
    model.add_factor(x[[0, -1]], scale * random.random((3, 3)))
    for label in [[1], [1, 2], [0, 1, 2], [{1, 2}, 2]][seed % 4]:
        model.require_connected(x, edges, label, roots=[3] if label == 2 and seed % 7 == 0 else None)
    return model


@pytest.mark.parametrize("scale", [1.0, 1e-9, 1e12])
def test_bounds_are_below_the_optimum_by_enumeration(without_lp, scale):
    models, stages = [scattered(seed, (2, 3), scale) for seed in range(30)], []
    for model in models + [general(seed) for seed in range(20 * (scale == 1))]:
        with watching_offers(SimpleNamespace(model=model), best := optimum(model)):
            result = pm.solve(model)
        assert result.bound <= best + 1e-13 * abs(best) or best == np.inf
        assert result.labels is None or all(meets(each, result.labels) for each in model.connectivity)
        stages.append(result.stage)
    assert stages.count("projection") > 5


def test_bounds_are_below_what_branch_and_cut_proves(request):
    models = [scattered(seed, (4, 4)) for seed in (1, 4, 7, 9)]
    optima = [pm.solve(model).energy for model in models]
    request.getfixturevalue("without_lp")
    for model, best in zip(models, optima, strict=True):
        with watching_offers(SimpleNamespace(model=model), best):
            assert pm.solve(model).bound <= best * (1 + 1e-13)
        check_certificate(model, pm.solve(model, certify=True), best * (1 + 1e-13))


@pytest.mark.parametrize("connected", [[2], [0, 2]])
def test_an_image_gets_a_smaller_gap(without_lp, monkeypatch, connected):
    picture, model = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=(20, 20)), 1.5), pm.Model()
    x = model.add_variables(picture.shape, 3)
    model.add_unary(x, abs(picture[..., None] - np.quantile(picture, [0.17, 0.5, 0.83])))
    model.add_pairwise(pm.grid_edges(x), pm.Potts(0.02))
    for label in connected:
        model.require_connected(x, pm.grid_edges(x), label)
    result = pm.solve(model)
    monkeypatch.setattr(search, "offer_projections", lambda *_: None)
    assert result.gap < 0.6 * pm.solve(model).gap
    assert all(meets(each, result.labels) for each in model.connectivity)
