import itertools

import numpy as np
import pytest
from scipy.special import logsumexp

import polymrf as pm
from polymrf.budget import Budget
from polymrf.model.cost_tables import float_tables
from polymrf.model.min_fill import elimination_order
from polymrf.solvers.exact.buckets import backward, buckets_for, forward, with_room
from polymrf.solvers.exact.elimination import exact_min_marginals
from tests.random_models import random_case


def dense_case(seed, n_labels):
    """A model whose tables take several blocks, and all its energies."""
    rng, model, energies = np.random.default_rng(seed), pm.Model(), np.zeros(n_labels)
    model.add_variables(len(n_labels), n_labels)
    pairs = [pair for pair in itertools.combinations(range(len(n_labels)), 2) if rng.random() < 0.8]
    for scope in [*pairs, (0, 2, 3), (1,)]:
        table = rng.normal(size=np.take(n_labels, scope))
        table[rng.random(table.shape) < 0.02] = np.inf
        model.add_factor(scope, table)
        energies += np.expand_dims(table, tuple(set(range(len(n_labels))) - set(scope)))
    return model, energies


def by_label(reduce, values):
    return np.concatenate(
        [reduce(np.moveaxis(values, v, 0).reshape(k, -1), axis=1) for v, k in enumerate(values.shape)]
    )


@pytest.mark.parametrize("n_labels", [[2] * 16, [3, 2, 5, 1, 4, 3, 2, 3, 7, 2], [40, 3, 30, 25]])
def test_both_passes_at_both_temperatures(n_labels):
    model, energies = dense_case(len(n_labels), n_labels)
    graph, n = model.graph, len(n_labels)
    for side in exact_min_marginals(graph, Budget()):
        assert graph.floor + side == pytest.approx(by_label(np.min, energies), abs=1e-10)

    tables, taken = float_tables(graph), np.empty(n)
    buckets = buckets_for(tables, elimination_order(graph, Budget(), 26, 1e7, 1e9), np.ones(n))
    costs, log_z = with_room(tables, buckets), logsumexp(-energies)
    beliefs = np.empty(len(costs))
    assert forward(buckets, costs, taken, Budget())
    assert backward(buckets, costs, beliefs, np.zeros(n), Budget())
    free_energy = graph.floor + taken.sum() + costs[buckets.place[buckets.left]].sum()
    assert np.log(n_labels).sum() - free_energy == pytest.approx(log_z, abs=1e-11)
    assert beliefs[: sum(n_labels)] == pytest.approx(by_label(np.sum, np.exp(-energies - log_z)), abs=1e-12)


@pytest.mark.parametrize("seed", range(60))
def test_min_marginals_of_awkward_models(seed):
    case = random_case(seed)
    graph = case.model.graph
    if graph.floor < np.inf:
        excess = np.reshape([graph.evaluate(np.array(labels))[1] for labels in case.labellings()], case.n_labels)
        (lower, upper), truth = exact_min_marginals(graph, Budget()), by_label(np.min, excess)
        assert (lower <= truth).all()
        assert (truth <= upper).all()
        assert lower == pytest.approx(upper, rel=1e-12)


def test_a_wide_model_is_declined():
    assert exact_min_marginals(dense_case(0, [2] * 12)[0].graph, Budget(), most_work=100) is None
