from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest

import polymrf as pm
from polymrf.io.stp import read_stp
from polymrf.solvers.connected import rooted
from polymrf.solvers.connected.subgraph import max_weight_connected_subgraph
from tests.shared_data import DATA, expected
from tests.solvers.conformance import watching_offers
from tests.solvers.connected.brute import attractive, general, meets, optimum


def assert_solves(model, best):
    result = pm.solve(model)
    assert result.status == ("optimal" if best < np.inf else "infeasible")
    assert result.energy == pytest.approx(best, rel=1e-7, abs=0)
    assert best == np.inf or (result.history.bound <= best + 1e-12 * abs(best)).all()
    assert best == np.inf or all(meets(requirement, result.labels) for requirement in model.connectivity)


def test_attractive_models_match_brute_force():
    for seed in range(120):
        assert_solves(model := attractive(seed), optimum(model))


def test_several_labels_and_requirements_match_brute_force():
    for seed in range(40):
        assert_solves(model := general(seed), optimum(model))


@pytest.mark.parametrize("with_ascent", [True, False])
def test_bounds_hold_without_the_help_of_a_good_labelling(monkeypatch, with_ascent):
    """With the best labelling in hand, a bound that is too high would go unseen."""
    monkeypatch.setattr(rooted.RootedSearch, "_search_labels", lambda *_: None)
    monkeypatch.setattr(rooted.Trees, "grown", lambda self, root, *_: self.completed(root, self.network.prize < 0))
    if not with_ascent:
        monkeypatch.setattr(rooted, "ascend", lambda *args, ascend=rooted.ascend: ascend(*args[:3], 0.0, *args[4:]))
    edges, random = pm.grid_edges(np.arange(16).reshape(4, 4)), np.random.default_rng(0)
    every = (np.arange(2**16)[:, None] >> np.arange(16)) & 1
    piece = np.where(every, np.arange(1, 17), 0)
    for u, v in np.tile(edges, (10, 1)):
        piece[:, u] = np.maximum(piece[:, u], piece[:, v] * every[:, u])
        piece[:, v] = np.maximum(piece[:, v], piece[:, u] * every[:, v])
    every = every[(piece == piece.max(axis=1, keepdims=True) * every).all(axis=1)]
    assert len(every) == 11507  # the 11,506 connected subgraphs of this grid, and the empty set
    for _ in range(60):
        costs, weights = random.uniform(0, 3, 16), random.uniform(0, random.choice([0, 0.5, 1.5]), len(edges))
        costs[random.choice([0, 3, 12, 15, 1, 7, 14, 8], 5)] = -random.uniform(3, 15, 5)
        model = pm.Model()
        model.add_unary(model.add_variables(16), np.outer(costs, [0, 1]))
        model.add_pairwise(edges, pm.Potts(weights))
        model.require_connected(range(16), edges)
        assert_solves(model, (every @ costs + (every[:, edges[:, 0]] != every[:, edges[:, 1]]) @ weights).min())


@pytest.mark.parametrize("scale", [1e-9, 1e12])
def test_scale_changes_no_verdict(scale):
    for seed in range(15):
        assert_solves(attractive(seed, (5, 5), scale), scale * pm.solve(attractive(seed, (5, 5))).energy)


def test_a_connected_answer_and_a_bound_at_every_stop():
    model = attractive(5, (12, 12))
    best = pm.solve(model).energy
    for limit in {"time_limit": 0}, {"callback": lambda row: True}, {"callback": lambda row: row.iteration >= 3}:
        result = pm.solve(model, **limit)
        assert result.bound <= best <= result.energy == model.energy(result.labels) < np.inf


@pytest.mark.parametrize("penalty", [1e6, 1e12])
def test_penalties_hide_no_better_labelling(penalty):
    for seed in range(40):
        model, random = attractive(seed), np.random.default_rng(seed)
        model.add_unary(random.permutation(10)[:4], penalty * np.eye(2)[[0, 1, 0, 1]])
        best = optimum(model)
        with watching_offers(SimpleNamespace(model=model), best):
            result = pm.solve(model)
        assert result.status == ("optimal" if best < np.inf else "infeasible")
        assert result.energy == pytest.approx(best, rel=1e-14)


@pytest.mark.parametrize("kind", ["two", "all", "sets", "roots", "nonempty", "forbidden", "evidence"])
def test_several_requirements_get_a_good_labelling_at_once(kind):
    model, plain = pm.Model(), np.zeros(400, int)
    x = model.add_variables((20, 20), 3)
    edges = pm.grid_edges(x)
    model.add_unary(x, np.random.default_rng(0).random((20, 20, 3)))
    model.add_pairwise(edges, pm.Potts(0.1))
    if kind == "forbidden":
        model.add_pairwise(edges, [[0, 0, 0], [0, 0, np.inf], [0, np.inf, 0]])
    if kind in ("roots", "nonempty", "evidence"):
        plain[:20], plain[-20:] = 1, 2
    if kind == "evidence":
        model.set_evidence({0: 1, 19: 1, 380: 2, 399: 2})
    for label in {"all": [0, 1, 2], "sets": [{1, 2}, 2]}.get(kind, [1, 2]):
        roots = np.flatnonzero(plain == label)[[0, -1]] if kind == "roots" else None
        model.require_connected(x, edges, label, roots=roots, allow_empty=kind != "nonempty")
    for result in pm.solve(model, time_limit=0), pm.relax(model, time_limit=0):
        assert result.energy < model.energy(plain) < np.inf
        assert all(meets(requirement, result.labels) for requirement in model.connectivity)


def test_a_subgraph_search_takes_the_options_of_solve():
    path, rows = nx.path_graph(4), []
    nx.set_node_attributes(path, {0: 3, 1: -1, 2: 4, 3: -2}, "weight")
    assert max_weight_connected_subgraph(path, threads=1, tolerance=0, callback=rows.append).weight == 6
    assert rows


def test_branching_closes_what_the_lp_leaves_open(monkeypatch):
    models = [speckled(seed, 6) for seed in range(6)]
    optima, halves, splits = [pm.solve(model).energy for model in models], rooted.Case.halves, []
    monkeypatch.setattr(rooted.CuttingPlanes, "cut", lambda *_: None)
    monkeypatch.setattr(rooted, "branch_and_cut", lambda *_, **__: 0.0)
    monkeypatch.setattr(rooted.Case, "halves", lambda case: splits.append(case) or halves(case))
    for model, best in zip(models, optima, strict=True):
        assert_solves(model, best)
    assert splits


def test_path_of_five():
    model = pm.Model()
    x = model.add_variables(5)
    model.add_unary(x, np.outer([-3, 0.5, 0.5, 0.5, -4], [0, 1]))
    model.require_connected(x, pm.grid_edges(x))
    assert (pm.solve(model.without_connectivity()).energy, pm.solve(model).energy) == (-7, -5.5)
    assert pm.solve(model).status == "optimal"


def test_networkx_graphs():
    graph = nx.Graph([("a", "b"), ("b", "c"), ("d", "d")])
    nx.set_node_attributes(graph, {"a": -1, "b": -3, "c": -2, "d": -4}, "score")
    assert max_weight_connected_subgraph(graph, "score").nodes == set()
    assert max_weight_connected_subgraph(graph, "score", allow_empty=False).nodes == {"a"}
    assert max_weight_connected_subgraph(graph, "score", roots=["a", "c"]).weight == -6
    assert max_weight_connected_subgraph(graph, "score", roots=["a", "d"]).status == "infeasible"
    assert max_weight_connected_subgraph(nx.Graph()).weight == 0
    with pytest.raises(pm.InputError, match="no attribute 'weight'"):
        max_weight_connected_subgraph(graph)
    with pytest.raises(pm.InputError, match="undirected"):
        max_weight_connected_subgraph(nx.DiGraph())


@pytest.mark.parametrize("row", expected("mwcs/"), ids=lambda row: row["file"])
def test_public_files(row):
    result = pm.solve(read_stp(DATA / row["file"]), time_limit=60)
    assert result.status == "optimal"
    if row["optimum"]:
        assert result.energy == pytest.approx(float(row["optimum"]), abs=1e-3)
    else:
        assert result.energy <= float(row["best_known"])


def speckled(seed, side):
    random, model = np.random.default_rng(seed), pm.Model()
    x = model.add_variables((side, side))
    costs = np.where(random.random(x.size) < 0.12, -random.uniform(4, 12, x.size), random.uniform(0, 1, x.size))
    model.add_unary(x.ravel(), np.outer(costs, [0, 1]))
    model.add_pairwise(pm.grid_edges(x), pm.Potts(0.4))
    model.require_connected(x, pm.grid_edges(x))
    return model


def test_crossing_improves_on_the_grown_trees(monkeypatch):
    branch, model = rooted.RootedSearch._branch, speckled(0, 24)

    def stop_at_the_first_lp(search, case):
        turn = search.run.parent
        return turn.parent.stop("callback") if turn.best.model is model else branch(search, case)

    monkeypatch.setattr(rooted.RootedSearch, "_branch", stop_at_the_first_lp)
    monkeypatch.setattr(rooted, "_WORTH_RELAXING", np.inf)
    crossed = pm.solve(model)
    monkeypatch.setattr(rooted, "_CROSSING_RETRIES", 0)
    assert pm.solve(model).energy > crossed.energy + 0.1
    assert meets(model.connectivity[0], crossed.labels)


def test_large_whole_costs_are_proved_by_the_ascent():
    model = pm.Model()
    x = model.add_variables(5)
    model.add_unary(x, 10**14 * np.outer([-6, 1, 1, 1, -8], [0, 1]))
    model.require_connected(x, pm.grid_edges(x))
    result = pm.solve(model)
    assert (result.status, result.bound, result.stage) == ("optimal", -11e14, "dual ascent")


def test_an_empty_graph_has_no_nonempty_subgraph():
    assert max_weight_connected_subgraph(nx.Graph(), allow_empty=False).status == "infeasible"


def test_weights_and_values_of_the_wrong_kind():
    with pytest.raises(pm.InputError, match="name of a node attribute"):
        max_weight_connected_subgraph(nx.path_graph(2), weight=[1, 2])
    with pytest.raises(pm.InputError, match="dict from nodes"):
        pm.connected_subgraph_cuts(nx.path_graph(2), [1, 0])
