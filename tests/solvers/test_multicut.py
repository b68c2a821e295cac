import itertools
import math
import signal
from fractions import Fraction
from functools import cache

import networkx as nx
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import sparse

import polymrf as pm
from polymrf.solvers.multicut import relaxation, search
from tests.shared_data import DATA

CHALLENGES = DATA.parent / "challenges" / "multicut"
TRIANGLE = [[0, 1], [1, 2], [0, 2]], [3, 1, -2]


@cache
def partitions(n):
    rows = [[]]
    for _ in range(n):
        rows = [[*row, label] for row in rows for label in range(max(row, default=-1) + 2)]
    return np.array(rows, int).reshape(len(rows), n)


def exact_optimum(n, edges, weights):
    cuts = partitions(n)[:, edges[:, 0]] != partitions(n)[:, edges[:, 1]]
    rough = cuts @ weights
    near = np.unique(cuts[rough <= rough.min() + 1e-13 * np.abs(weights).sum()], axis=0)
    return min(sum(map(Fraction, weights[cut].tolist()), Fraction()) for cut in near)


def small_graph(seed):
    """Loops and parallel edges, with ties, penalties, and tiny and huge scales."""
    rng = np.random.default_rng(seed)
    n = int(rng.integers(2, 9))
    edges = rng.integers(n, size=(rng.integers(1, 6 * n), 2))
    signs, real = rng.choice([-1.0, 1.0], len(edges)), rng.normal(size=len(edges))
    penalties = np.where(rng.random(len(edges)) < 0.1, 1e12 * signs, real)
    kinds = signs, real, 0.1 * np.round(3 * real), np.round(5 * real), 1e-200 * real, 1e200 * real, penalties
    return n, edges, kinds[seed % len(kinds)]


def dense_graph(n, seed, whole=True):
    rng, edges = np.random.default_rng(seed), np.column_stack(np.triu_indices(n, 1))
    return edges, rng.choice([-1.0, 1.0], len(edges)) * (1 if whole else rng.uniform(0.8, 1.2, len(edges)))


def side_by_side(graphs):
    starts = np.cumsum([0, *(edges.max() + 1 for edges, _ in graphs)])
    edges = np.vstack([edges + start for (edges, _), start in zip(graphs, starts, strict=False)])
    return edges, np.concatenate([weights for _, weights in graphs])


def verified(graph, found, folder):
    pm.save_certificate(graph, found, folder / "cut.cert")
    verdict = pm.verify_certificate(graph, folder / "cut.cert")
    assert verdict.holds and verdict.energy == pytest.approx(found.energy, rel=1e-15)
    return verdict


def check_against_brute_force(n, edges, weights, folder):
    optimum, found = exact_optimum(n, edges, weights), pm.multicut(edges, weights, n_vertices=n, certify=True)
    rounding = 1e-14 * np.abs(weights).sum()
    assert found.status == "optimal"
    assert found.energy == pytest.approx(float(optimum), abs=rounding, rel=0)
    assert all(bound <= max(optimum, found.energy) for bound in found.history.bound.tolist())
    assert optimum - Fraction(10 * rounding) <= verified(found.problem, found, folder).proved_bound <= optimum
    return found


@pytest.mark.parametrize("seed", range(7))
def test_brute_force_agrees(seed, tmp_path):
    for other in range(seed, 210, 7):
        check_against_brute_force(*small_graph(other), tmp_path)


@pytest.fixture
def cycles_only(monkeypatch):
    monkeypatch.setattr(relaxation, "_FEW_CYCLES", -1)


@pytest.fixture
def poor_clusterings(monkeypatch):
    """A wrong bound can hide behind a good clustering."""
    monkeypatch.setattr(search, "greedy_contraction", lambda network, budget: np.arange(network.n))
    monkeypatch.setattr(search, "exchanged", lambda network, labels, *_: (labels, None))
    for name in "kernighan_lin", "multilevel", "fused":
        monkeypatch.setattr(search, name, lambda network, labels, *_: labels)


def test_the_lp_alone_finds_the_optimum(poor_clusterings, tmp_path):
    for seed in range(28):
        check_against_brute_force(*small_graph(seed), tmp_path)
    for seed in range(10):
        check_against_brute_force(8, *dense_graph(8, seed, seed % 2), tmp_path)


def test_branching_agrees_with_brute_force(cycles_only, poor_clusterings, tmp_path):
    stages = {check_against_brute_force(8, *dense_graph(8, seed, seed % 2), tmp_path).stage for seed in range(10)}
    assert "branch and cut" in stages


@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize("batch", [60, 5000])
def test_components_are_bounded_apart(whole, batch, cycles_only, monkeypatch, tmp_path):
    monkeypatch.setattr(search, "_EDGES_A_BATCH", batch)
    graphs = [dense_graph(8, seed, whole) for seed in range(8)]
    optimum, graph = sum(exact_optimum(8, *each) for each in graphs), side_by_side(graphs)
    found = pm.multicut(*graph, certify=True)
    assert found.status == "optimal" and found.energy == pytest.approx(float(optimum), rel=1e-14)
    assert optimum - 1e-11 <= verified(graph, found, tmp_path).proved_bound <= optimum


def test_ties_among_fractions_are_proved_as_whole_numbers_are():
    for seed in range(195, 201):
        edges, weights = dense_graph(11, seed)
        found = pm.multicut(edges, 0.2 * weights)
        assert found.status == "optimal" and found.energy == pytest.approx(0.2 * pm.multicut(edges, weights).energy)


@pytest.mark.parametrize("rim", [3, 5, 7])
def test_an_odd_wheel_needs_no_branching(rim):
    spokes, ring = [(rim, v) for v in range(rim)], [(v, (v + 1) % rim) for v in range(rim)]
    found = pm.multicut(spokes + ring, [1.5] * rim + [-1.5] * rim)
    assert (found.status, found.stage, found.energy) == ("optimal", "cutting planes", -1.5 * (rim // 2))


@pytest.mark.parametrize("seed", range(3))
def test_the_integer_program_agrees_on_a_grid(seed, tmp_path):
    edges = pm.grid_edges(np.arange(25).reshape(5, 5))
    graph = edges, np.random.default_rng(seed).normal(size=len(edges))
    found = pm.multicut(*graph, certify=True)
    assert pm.multicut_lp(*graph, integer=True).solve().objective == pytest.approx(found.energy)
    assert verified(graph, found, tmp_path).gap < 1e-12


@pytest.mark.parametrize("seed", range(4))
def test_the_exported_lp_bounds_and_the_integer_one_is_exact(seed, tmp_path):
    n, edges, weights = small_graph(seed + 7)
    optimum = float(exact_optimum(n, edges, weights))
    pm.multicut_lp(edges, weights).write(tmp_path / "cut.mps")
    assert weights[weights < 0].sum() - 1e-9 <= pm.read_lp(tmp_path / "cut.mps").solve().objective <= optimum + 1e-9
    assert pm.multicut_lp(edges, weights, time_limit=0, integer=True).solve().objective == pytest.approx(optimum)


def test_every_stop_has_a_clustering_and_a_proved_bound(tmp_path):
    graph = side_by_side([dense_graph(13, seed) for seed in range(2)])
    full = pm.multicut(*graph)
    for steps in range(1, len(full.history), 2):
        found = pm.multicut(*graph, certify=True, callback=lambda row, steps=steps: row.iteration >= steps)
        assert found.stopped_by == "callback" or found.status == "optimal"
        assert found.bound <= verified(graph, found, tmp_path).proved_bound <= full.energy <= found.energy


def test_time_limits_and_ctrl_c(tmp_path):
    graph = dense_graph(70, 0, whole=False)
    for limit in 0, 0.2:
        found = pm.multicut(*graph, time_limit=limit, certify=True)
        assert (found.status, found.stopped_by) == ("unproved", "time_limit")
        assert verified(graph, found, tmp_path).gap > 0
    stopped = pm.multicut(*graph, callback=lambda row: row.iteration == 1 and signal.raise_signal(signal.SIGINT))
    assert stopped.stopped_by == "interrupt" and stopped.energy == stopped.problem.energy(stopped.labels)
    assert pm.multicut(*graph, time_limit=0, warm_start=found).energy <= found.energy
    assert pm.multicut(*graph, tolerance=0.9, time_limit=10).status == "optimal"


def test_graphs_in_every_form(tmp_path):
    graph = nx.MultiDiGraph([("a", "b", {"w": 1}), ("b", "a", {"w": 2}), ("b", "c", {"w": 1}), ("a", "c", {"w": -2})])
    graph.add_node("alone")
    found = pm.multicut(graph, "w", certify=True)
    assert (found.clusters, found.energy, found.gap) == ([{"a", "b"}, {"c"}, {"alone"}], -1, 0)
    assert found.named_labels == {"a": 0, "b": 0, "c": 1, "alone": 2}
    assert verified((graph, "w"), found, tmp_path).bound == -1
    matrix = sparse.csr_array([[0, 3, -2], [3, 0, 1], [-2, 1, 0]])
    assert pm.multicut(matrix).labels.tolist() == pm.multicut(*TRIANGLE).labels.tolist() == [0, 0, 1]
    for n in 0, 3:
        empty = pm.multicut([], [], n_vertices=n, certify=True)
        assert (empty.status, empty.labels.tolist(), empty.energy) == ("optimal", list(range(n)), 0)
        assert verified(empty.problem, empty, tmp_path).bound == 0


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        (([[0, 1]],), {}, "weights must be given"),
        (([[0, 1]], [1, 2]), {}, "shape"),
        (([[0, -1]], [1]), {}, r"edges\[0, 1\] is -1"),
        (([[0, 5]], [1]), {"n_vertices": 3}, "from 0 to 2"),
        (([[0, 1]], [math.nan]), {}, "NaN"),
        (([[0, 1]], [math.inf]), {}, "finite"),
        (([[0, 10**12]], [1]), {}, "vertices"),
        ((nx.path_graph(3),), {}, "needs a number as its 'weight'"),
        ((nx.path_graph(3), [1, 2]), {}, "its own vertices and weights"),
        ((pm.Model(),), {}, "read_multicut"),
        (TRIANGLE, {"warm_start": [0]}, "warm_start"),
        (TRIANGLE, {"time_limit": -1}, "time_limit"),
    ],
)
def test_bad_input_is_named(arguments, options, cause):
    with pytest.raises((pm.InputError, pm.TooLargeError), match=cause):
        pm.multicut(*arguments, **options)


@pytest.mark.parametrize(
    ("kind", "resolution"), list(itertools.product([nx.Graph, nx.DiGraph, nx.MultiGraph], [1, 0.7]))
)
def test_modularity_agrees_with_networkx(kind, resolution):
    rng, graph = np.random.default_rng(1), kind()
    graph.add_weighted_edges_from((u, v, rng.choice([1, 2, 3 * resolution])) for u, v in rng.integers(6, size=(12, 2)))
    nodes = np.array(graph)
    splits = ([set(nodes[row == label]) for label in set(row)] for row in partitions(len(nodes)))
    best = max(nx.community.modularity(graph, split, resolution=resolution) for split in splits)
    found = pm.max_modularity(graph, resolution=resolution)
    assert found.status == "optimal" and found.modularity <= found.bound == pytest.approx(best, abs=1e-12)
    assert nx.community.modularity(graph, found.communities, resolution=resolution) == pytest.approx(best, abs=1e-14)
    assert pm.max_modularity(graph, resolution=resolution, time_limit=0).bound >= best


def test_modularity_refuses_what_has_none():
    for graph in nx.empty_graph(3), nx.Graph([(0, 1, {"weight": -1})]):
        with pytest.raises(pm.InputError, match="not negative, and an edge"):
            pm.max_modularity(graph)


def test_the_plot_marks_what_is_unsatisfied():
    found = pm.multicut([[0, 1], [1, 2], [0, 2], [3, 4], [4, 5], [3, 5]], [3, 1, -2, 3, 3, -1])
    ax = pm.plot.draw_clusters(found, Figure().add_subplot())
    drawn = {lines.get_label(): len(lines.get_segments()) for lines in ax.collections[:-1]}
    assert drawn == {"attracts": 3, "attracts, but is cut": 1, "repels, but is not cut": 1}
    assert len(np.unique(ax.collections[-1].get_offsets(), axis=0)) == 6


@pytest.mark.skipif(not CHALLENGES.is_dir(), reason="../shared/challenges is absent")
@pytest.mark.parametrize(
    ("path", "optimum"),
    [
        (CHALLENGES / "dolphins.txt", -26723),
        (CHALLENGES / "CREMI-C-test.txt.xz", -661420.780095),
        (DATA / "signed" / "yeast.csv", 36),
    ],
)
def test_published_optima(path, optimum, tmp_path):
    problem = pm.io.read_multicut(path)
    found = pm.multicut(problem, certify=True)
    assert found.status == "optimal"
    assert verified(problem, found, tmp_path).bound == pytest.approx(optimum, abs=1e-6)
