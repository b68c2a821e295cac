import networkx as nx
import numpy as np
import pytest

import polymrf as pm
from polymrf.solvers.methods import method_named
from tests.solvers.conformance import run_stage


def independent_set(seed, n, penalty=np.inf):
    """Either label may be the gainful one. Return the model and the weight that the best set misses."""
    rng, model, scale = np.random.default_rng(seed), pm.Model(), [1, 1, 0.1][seed % 3]
    weights, gainful = rng.integers(1, [2, 50, 50][seed % 3], n), rng.integers(2, size=n)
    graph = nx.gnp_random_graph(n, 0.4, seed=seed)
    model.add_unary(model.add_variables(n), scale * weights[:, None] * (np.arange(2) != gainful[:, None]))
    edges, tables = np.array(graph.edges), np.zeros((graph.size(), 2, 2))
    tables[np.arange(len(edges)), *gainful[edges].T] = penalty
    model.add_pairwise(edges, tables)
    nx.set_node_attributes(graph := nx.complement(graph), dict(enumerate(weights.tolist())), "weight")
    return model, scale * (weights.sum() - nx.max_weight_clique(graph)[1])


@pytest.mark.parametrize("seed", range(9))
def test_the_search_agrees_with_networkx(seed):
    model, optimum = independent_set(seed, [12, 64, 70][seed // 3], [np.inf, 50][seed % 2])
    result = run_stage(method_named("independent sets"), model)
    assert result.status == "optimal" and result.bound <= optimum + 1e-9
    assert result.energy == pytest.approx(optimum)


def test_a_penalty_that_may_be_worth_paying_is_left_to_others():
    result = run_stage(method_named("independent sets"), independent_set(1, 12, penalty=3)[0])
    assert (result.status, result.labels) == ("unproved", None)
