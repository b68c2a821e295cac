"""Branch and bound that splits ordered labels, against brute force and the checker."""

import numpy as np
import pytest

import polymrf as pm
from polymrf.solvers.core.units import integer_tables
from polymrf.solvers.exact.best_first import Frontier, slice_of_time
from polymrf.solvers.exact.splitting import label_contrasts
from tests.certificates.forging import proof_of, proved_by
from tests.solvers.conformance import check_certificate, frustrated, model_of, run_stage, searching


@pytest.fixture(autouse=True)
def also_on_small_graphs(monkeypatch):
    monkeypatch.setattr("polymrf.solvers.exact.splitting._SPARSE_DEGREE", 0)


def frequencies(seed, n=6):
    """Each pair pays if its labels are too near. Return the model and its least energy."""
    rng = np.random.default_rng(seed)
    n_labels = np.append(rng.integers(10, 13, n - 1), rng.integers(2, 12))
    energy, factors = np.zeros(n_labels), []
    for u, v in zip(*np.triu_indices(n, 1), strict=True):
        apart = np.abs(np.subtract.outer(np.arange(n_labels[u]), np.arange(n_labels[v])))
        table = np.where(apart < rng.integers(3, 7), rng.integers(1, 99) / [1, 64][seed % 2], 0.0)
        factors.append(([u, v], np.where((apart == 0) & (seed % 3 == 0), np.inf, table)))
        energy += factors[-1][1].reshape([count if w in (u, v) else 1 for w, count in enumerate(n_labels)])
    return model_of(n_labels, *factors), energy.min()


def best_first(run):
    frontier = Frontier(run, integer_tables(run))
    while frontier.report() > 0:
        frontier.work(0, slice_of_time())


@pytest.mark.parametrize("seed", range(6))
def test_splits_lose_no_labelling(seed):
    model, optimum = frequencies(seed)
    result = run_stage(best_first, model, certify=True, warm_start=pm.relax(model, method="trws"))
    assert (result.status, result.energy) == ("optimal", optimum)
    check_certificate(model, result, optimum)
    steps = list(proof_of(model, result))
    program = np.concatenate([arguments[0] for rule, arguments in steps if rule == "dive"])
    assert (program < 0).any() or seed % 3 == 0  # forbidden entries can make the costs rough
    model.add_pairwise([[0, 1]], -50 * (np.indices(model.n_labels[:2]).sum(axis=0) == 3))
    assert proved_by(model, steps) <= pm.solve(model).energy


def test_only_smooth_costs_count_as_ordered():
    rough = frustrated(4)
    rough.add_pairwise([rough.add_variables(2, 20)], np.random.default_rng(0).random((20, 20)))
    assert (label_contrasts(integer_tables(searching(rough))) == -1).all()
    assert (label_contrasts(integer_tables(searching(frequencies(1)[0])))[:10] >= 0).all()
