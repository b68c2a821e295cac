"""Forest cuts from curves, and the bounds of relax and cut."""

from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest

import polymrf as pm
from polymrf.budget import Budget
from polymrf.model.connectivity import simple_edges
from polymrf.solvers.connected import rooted
from polymrf.solvers.connected.curves import Curves
from polymrf.solvers.connected.forest_cuts import ForestCuts
from polymrf.solvers.connected.network import Network
from tests.certificates.test_connectivity import above, assert_certified
from tests.solvers.conformance import check_certificate, watching_offers
from tests.solvers.connected.brute import attractive, connected_sets, optimum
from tests.solvers.connected.test_solving import assert_solves, speckled


def trees_of(network, root):
    """Return the columns' values for each connected set with the root, and a breadth-first tree in it."""
    graph, points = nx.empty_graph(network.size), []
    graph.add_edges_from(network.edges.tolist())
    for nodes in connected_sets(graph):
        if root in nodes:
            chosen, parent = np.isin(np.arange(network.size), list(nodes)), np.full(network.size, -1)
            for child, before in nx.bfs_predecessors(graph.subgraph(nodes), root):
                parent[child] = before
            tree, leaving = parent[network.head] == network.tail, chosen[network.tail] & ~chosen[network.head]
            points.append(np.concatenate([tree, leaving, chosen]))
    return np.array(points, float)


@pytest.mark.parametrize("seed", range(4))
def test_every_connected_set_meets_every_cut(seed):
    """A wheel has a ring of vertices around its hub, and the grids have bridges and several faces."""
    random = np.random.default_rng(seed)
    edges = np.array(nx.wheel_graph(8).edges) if seed == 0 else pm.grid_edges(np.arange(12).reshape(3, 4))
    edges = np.append(edges, [(3, 8), (8, 9), (9, 4)], axis=0) if seed == 0 else edges[random.random(17) < 0.85]
    n, m = edges.max() + 1, 2 * len(edges)
    prize = np.isin(np.arange(n), [0, 6, n - 1]).astype(float)
    network, root = Network(0.0, 1 - prize, prize, simple_edges(edges, n), np.ones(m), np.arange(n)), n - 1
    curves, kept = Curves.of(network, root, usable := network.head != root), np.arange(n) != 2
    part = network.within(kept)
    points, part_points, count = trees_of(network, root), trees_of(part, root - 1), 0
    for _ in range(40):
        values = random.random(2 * m + n) * np.repeat(random.random(3) ** 3, [m, m, n])
        values[2 * m :][prize > 0] = 1.0
        rows = curves.violated(values, np.full(len(values), 1e-3), 1e-6, Budget())
        assert (rows @ values < 0).all()
        assert (rows @ points.T >= 0).all()
        assert (ForestCuts(network, usable, rows).within(part, part.head != root - 1).rows @ part_points.T >= 0).all()
        count += rows.shape[0]
    assert count > 40


@pytest.fixture
def relaxed(monkeypatch):
    """Send every case to relax and cut, with a poor labelling and no bound from the ascent. Lists the rounds."""
    rounds, advance = [], rooted.RelaxAndCut.advance
    monkeypatch.setattr(rooted, "_WORTH_RELAXING", 0)
    monkeypatch.setattr(rooted.RootedSearch, "_search_labels", lambda *_: None)
    monkeypatch.setattr(rooted.Trees, "grown", lambda self, root, *_: self.completed(root, self.network.prize < 0))
    monkeypatch.setattr(rooted, "ascend", lambda *args, ascend=rooted.ascend: ascend(*args[:3], 0.0, *args[4:]))
    monkeypatch.setattr(rooted.RelaxAndCut, "advance", lambda *args: rounds.append(advance(*args)))
    return rounds


@pytest.mark.parametrize("scale", [1.0, 1e-9, 1e13])
def test_relax_and_cut_matches_brute_force_and_the_checker(relaxed, scale):
    for seed in range(1, 40 if scale == 1 else 15):
        model = attractive(seed, scale=scale)
        assert_solves(model, best := optimum(model))
        assert_certified(model, best)
    assert relaxed


def test_penalties_hide_no_better_labelling(relaxed):
    for seed in range(1, 20):
        model = attractive(seed)
        model.add_unary(np.random.default_rng(seed).permutation(10)[:4], 1e12 * np.eye(2)[[0, 1, 0, 1]])
        with watching_offers(SimpleNamespace(model=model), best := optimum(model)):
            assert pm.solve(model).energy == pytest.approx(best, rel=1e-14)
    assert relaxed


def test_graphs_that_are_not_planar(relaxed):
    edges = pm.grid_edges(np.arange(36).reshape(6, 6), diagonal=True)
    for seed in range(3):
        model = speckled(seed, 6).without_connectivity()
        model.add_pairwise(edges, pm.Potts(0.1))
        model.require_connected(range(36), edges)
        assert_certified(model, pm.solve(model).energy)
    assert relaxed


def test_larger_models_are_certified_at_every_stop(monkeypatch):
    monkeypatch.setattr(rooted, "_WORTH_RELAXING", 20)
    stages = set()
    for model in speckled(0, 10), speckled(1, 10):
        assert_certified(model, best := pm.solve(model).energy)
        for rounds in 6, 12:
            result = pm.solve(model, certify=True, callback=lambda row, rounds=rounds: row.iteration >= rounds)
            check_certificate(model, result, above(best))
            stages.add(result.stage)
    assert "forest cuts" in stages


def test_huge_couplings_do_not_weaken_a_certificate():
    for seed in range(1, 20):
        model, edges = attractive(seed), attractive(seed).connectivity[0].edges
        model.add_pairwise(edges[::4], pm.Potts(1e12))
        assert_certified(model, optimum(model))
