"""Models and checks that the tests of every method share."""

import itertools
import tempfile
from contextlib import contextmanager
from fractions import Fraction
from functools import cache
from unittest.mock import patch

import numpy as np
import pytest

import polymrf as pm
from polymrf.solvers.core.best import Best
from polymrf.solvers.core.call import Call
from tests.random_models import Case, random_case, structured_table


@cache
def case_and_optimum(seed):
    case = random_case(seed, max_arity=2 + seed % 3)
    return case, case.optimum()


def check_result(result, case, optimum, gap=1e-8):
    """A proved labelling must be optimal, though the bound with a certificate may be this much of the excess lower."""
    rounding = 1e-14 * (case.magnitude() + abs(optimum if optimum < np.inf else 0))
    assert result.bound <= optimum and all(bound <= optimum for bound in result.history.bound.tolist())
    assert (result.status == "infeasible") == (result.bound == np.inf) and result.gap >= 0
    if result.labels is None:
        assert result.energy == np.inf and result.status != "optimal"
    else:
        assert result.energy == case.model.energy(result.labels) < np.inf
    if result.status == "optimal":
        excess = result.energy - case.model.graph.floor
        assert case.energy(result.labels) - optimum <= rounding + 1e-15 * excess
        assert result.gap <= gap * excess + rounding
    if result.relaxation_value is not None:
        assert result.bound <= result.relaxation_value
        assert result.marginals.sum(axis=1) == pytest.approx(1)


def check_certificate(model, result, optimum=np.inf):
    """The checker must confirm the bound, to within the rounding of the costs, and never pass the exact optimum."""
    with tempfile.TemporaryDirectory() as folder:
        pm.save_certificate(model, result, f"{folder}/proof.cert")
        verdict = pm.verify_certificate(model, f"{folder}/proof.cert")
    assert verdict.holds and verdict.bound <= verdict.proved_bound <= optimum
    if verdict.bound != result.bound:
        size = model.graph.totals.magnitude + min(result.energy - model.graph.floor, model.graph.totals.spread)
        assert 0 < result.bound - verdict.bound <= 1e-12 * size
    return verdict


def model_of(n_labels, *factors):
    model = pm.Model()
    model.add_variables(len(n_labels), n_labels)
    for scope, table in factors:
        model.add_factor(scope, table)
    return model


PARITY = np.indices((2, 2, 2)).sum(axis=0) % 2


def frustrated(n=60):
    rng, model = np.random.default_rng(0), pm.Model()
    edges = np.array(list(itertools.combinations(model.add_variables(n, labels=3), 2)))
    model.add_pairwise(edges, rng.normal(size=(len(edges), 3, 3)))
    return model


def frustrated_grid(seed, side=6):
    """A model whose local LP is not tight, with every kind of term."""
    rng, model = np.random.default_rng(seed), pm.Model()
    labels = [3, 6, 12][seed % 3]
    x = model.add_variables((side, side), labels)
    model.add_unary(x, 0.3 * rng.normal(size=(side, side, labels)))
    potts, linear, quadratic, dense = np.array_split(rng.permutation(pm.grid_edges(x, diagonal=True)), 4)
    model.add_pairwise(potts, pm.Potts(rng.normal(size=len(potts))))
    model.add_pairwise(linear, pm.TruncatedLinear(rng.normal(size=len(linear)), cap=2))
    model.add_pairwise(quadratic, pm.TruncatedQuadratic(rng.random(len(quadratic)), cap=5))
    tables = rng.normal(size=(len(dense), labels, labels))
    model.add_pairwise(dense, np.where(tables > (1.0 if seed % 2 else 9), np.inf, tables))
    if seed % 4 > 1:
        model.add_factors(x[:, :3], rng.normal(size=(side, labels, labels, labels)))
    return model


def searching(model, **options):
    """A run as `solve` starts it."""
    return Call(model, searching=True, **options).run


def run_stage(stage, model, **options):
    with Call(model, searching=True, **options) as call:
        if not call.run.should_stop():
            stage(call.run)
        return call.result()


def banded(seed, n=300, labels=6):
    """A model past the shortcuts for tiny ones, and its exact optimum. A term spans at most three variables."""
    rng, model = np.random.default_rng(seed), pm.Model()
    x, case = model.add_variables(n, labels), Case(model, [labels] * n, [])
    penalty, forbidden = [0, 0, 1e6, 1e12][seed % 4], 0.03 * (seed % 3 == 0)

    def draw(*shape):
        costs = 1.0 * rng.integers(-9, 10, shape) if seed % 5 == 0 else rng.normal(size=shape)
        return np.where(rng.random(shape) < forbidden, np.inf, costs + penalty * (rng.random(shape) < 0.5))

    for scopes in x[:, None], x[:-1, None] + [0, 1], x[:-2, None] + [0, 2], x[: -2 * (seed % 2) : 7, None] + [0, 1, 2]:
        tables = draw(len(scopes), *[labels] * scopes.shape[1])
        if scopes.shape[1] == 2 and seed % 7 < 2 and scopes[0, 1] == 1:
            weights = rng.normal(size=len(scopes))
            model.add_pairwise(scopes, pm.TruncatedLinear(weights, 2))
            tables = [structured_table(pm.TruncatedLinear(weight, 2), (labels, labels)) for weight in weights]
        else:
            model.add_factors(scopes, tables)
        case.terms += zip(scopes, tables, strict=True)
    return case, _banded_optimum(case)


def _banded_optimum(case):
    """Dynamic programming on Python's integers, with a huge one for infinity."""
    k, one, huge, windows = case.n_labels[0], 2**200, 2**400, [0] * len(case.n_labels)
    exact = np.frompyfunc(lambda cost: huge if cost == np.inf else int(Fraction(cost) * one), 1, 1)
    for scope, table in case.terms:
        windows[scope[-1]] = windows[scope[-1]] + exact(table).reshape(
            [k if scope[-1] - b in scope else 1 for b in (2, 1, 0)]
        )
    best = np.zeros((k, k), object)
    for window in windows:
        best = (best[:, :, None] + window).min(axis=0)
    return Fraction(best.min(), one) if best.min() < huge // 2 else np.inf


@contextmanager
def watching_offers(case, optimum):
    """Hold every bound that is offered on the model's graph against the exact optimum, before any clamping."""
    offer, offers = Best.offer_bound, []

    def watched(best, bound):
        if best.graph is case.model.graph:
            offers.append(bound)
            assert best.graph.bound_from_excess(bound.value) <= optimum, bound
        offer(best, bound)

    with patch.object(Best, "offer_bound", watched):
        yield offers


def knotted(seed, most_terms=45):
    """A model that needs branching, and the energy of every labelling."""
    rng = np.random.default_rng(seed)
    n_labels = rng.integers(2, 4, 10)
    energy, factors, forbidden = np.zeros(n_labels), [], rng.choice([0, 0, 0.05, 0.12])
    for _ in range(rng.integers(15, most_terms)):
        scope = np.sort(rng.permutation(10)[: min(rng.choice([1, 2, 2, 2, 3, 4]), 2 + seed % 3)])
        table = rng.normal(size=n_labels[scope]) if seed % 2 else rng.integers(0, 4, n_labels[scope])
        factors.append((scope, np.where(rng.random(table.shape) < forbidden, np.inf, table)))
        energy += factors[-1][1].reshape([n_labels[v] if v in scope else 1 for v in range(10)])
    return model_of(n_labels, *factors), energy
