from itertools import pairwise

import networkx as nx
import numpy as np
import pytest

import polymrf as pm
from polymrf import graphs
from tests.graphs.oracles import as_graph, as_model, is_balanced


def multigraphs(count):
    """With loops, parallel edges and several components."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        n, share = int(rng.integers(1, 10)), rng.choice([0.1, 0.5])
        edges = rng.integers(n, size=(rng.integers(2 * n), 2)).tolist()
        yield n, [(u, v, int(rng.random() < share)) for u, v in edges if u != v or rng.random() < 0.2]


def test_balance_gives_working_flips_or_a_frustrated_cycle():
    for n, rows in multigraphs(500):
        answer = graphs.balance(as_graph(n, rows))
        assert answer.balanced == is_balanced(rows)
        if answer:
            assert all(negative == (u in answer.flips) ^ (v in answer.flips) for u, v, negative in rows)
        else:
            cycle = answer.cycle.tolist()
            steps = set(map(frozenset, pairwise([*cycle, cycle[0]])))
            on_cycle = [row for row in rows if frozenset(row[:2]) in steps]
            assert len(set(cycle)) == len(cycle) and {frozenset(row[:2]) for row in on_cycle} == steps
            assert not is_balanced(on_cycle)


def test_special_vertices_match_deleting_each_vertex():
    for n, rows in multigraphs(500):
        expected = [v for v in range(n) if is_balanced([row for row in rows if v not in row[:2]])]
        assert graphs.special_vertices(as_graph(n, rows)).tolist() == expected


def test_almost_attractive_names_its_vertices_or_the_edges_against_them():
    for n, rows in multigraphs(300):
        answer = graphs.almost_attractive(as_graph(n, rows))
        negative = [[u, v] for u, v, sign in rows if sign]
        assert answer.vertices.tolist() == [v for v in range(n) if all(v in edge for edge in negative)]
        if not answer:
            edges = answer.edges.tolist()
            assert len(edges) <= 3 and all(edge in negative for edge in edges)
            assert not set.intersection(*map(set, edges))


def test_blocks_match_networkx():
    for n, rows in multigraphs(300):
        expected = nx.biconnected_components(nx.Graph([(u, v) for u, v, _ in rows if u != v]))
        found, seen = graphs.blocks(as_graph(n, rows)), set()
        assert sorted(sorted(block.tolist()) for block in found) == sorted(map(sorted, expected))
        for block in found:
            assert seen.isdisjoint(block[1:])
            seen.update(block)


def test_a_cycle_of_a_million_edges_needs_no_recursion():
    n = 10**6
    weights = np.ones(n)
    weights[5] = -1
    ring = graphs.signed_graph(np.column_stack([np.arange(n), (np.arange(n) + 1) % n]), weights)
    assert len(graphs.balance(ring).cycle) == len(graphs.special_vertices(ring)) == n
    assert graphs.balance(ring.without(9)).balanced


def test_networkx_graphs_are_answered_in_their_own_names():
    graph = nx.DiGraph([("a", (1, 2), {"sign": -1, "weight": 3}), ((1, 2), 7), (7, "a", {"weight": 0.5}), (7, "z")])
    assert set(graphs.balance(graph).cycle) == set(graphs.special_vertices(graph)) == {"a", (1, 2), 7}
    assert graphs.balance(graphs.signed_graph(graph).without((1, 2))).balanced
    assert graphs.balance(nx.Graph()).balanced and graphs.blocks(nx.Graph()) == []


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-200, 0), (1e100, 0), (1, 1e15)])
def test_signs_survive_scaling_and_shifting(scale, shift):
    model = pm.Model()
    model.add_variables(3)
    model.add_pairwise([(0, 1), (1, 2)], np.array([np.eye(2), 1 - np.eye(2)]) * scale + shift)
    assert graphs.signed_graph(model).negative.tolist() == [True, False]


def test_separable_tables_are_no_edges_and_forbidden_entries_have_signs():
    model = pm.Model()
    model.add_variables(6)
    inf = np.inf
    tables = [np.add.outer([0.1, 0.7], [0.2, 0.3]), [[inf, inf], [0, 1]], [[inf, 5], [5, 0]], [[9, inf], [0, 9]]]
    model.add_pairwise([(0, 1), (1, 2), (2, 3), (3, 4)], tables)
    graph = graphs.signed_graph(model)
    assert graph.edges.tolist() == [[2, 3], [3, 4]] and graph.negative.tolist() == [True, False]


def test_suspension_takes_the_sign_of_theta_plus_half_the_weights():
    theta, weights = np.array([-1.5, -0.5, 0.75]), np.array([2.0, -1.0])
    model = pm.Model()
    model.add_unary(model.add_variables(3), np.outer(-theta, [0, 1]))
    model.add_pairwise([(0, 1), (1, 2)], -weights[:, None, None] * np.array([[0, 0], [0, 1]]))
    graph = graphs.suspension(model)
    assert graph.edges.tolist() == [[0, 1], [1, 2], [0, 3], [2, 3]]
    assert graph.negative.tolist() == [False, True, False, True]


def test_bad_input_is_named():
    model = as_model(2, [(0, 1, 0)])
    model.add_variables(1, labels=3)
    with pytest.raises(pm.UnsupportedModelError, match="variable 2 has 3 labels"):
        graphs.balance(model)
    with pytest.raises(pm.InputError, match=r"signed_graph\(edges, weights\)"):
        graphs.balance([(0, 1)])
    with pytest.raises(pm.InputError, match="True and False"):
        graphs.signed_graph([(0, 1)], [True])
    with pytest.raises(pm.InputError, match="no vertex 5"):
        graphs.signed_graph([(0, 1)], 1).without(5)
