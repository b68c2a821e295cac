import csv
import itertools
from unittest.mock import patch

import networkx as nx
import numpy as np
import pytest
from click.testing import CliRunner
from scipy import sparse

import polymrf as pm
from polymrf.cli import main
from polymrf.model.subdivision import subgraph_model
from polymrf.solvers.connected.steiner import branching, case, search
from tests.shared_data import DATA

CHALLENGES = DATA.with_name("challenges")
PRIZES = """33D32945 STP File, STP Format Version 1.0
SECTION Graph
Nodes 4
Edges 4
E 1 2 1.5
E 2 3 1
E 3 4 9
E 3 1 4
END
SECTION Terminals
Terminals 3
TP 1 5
TP 3 4
TP 4 6
END
EOF
"""


def random_graph(seed):
    """A small multigraph with loops, ties, either sign, and sometimes a huge weight or an odd scale."""
    random = np.random.default_rng(seed)
    n, scale = int(random.integers(1, 9)), random.choice([1, 1, 0.1, 1e-9, 1e12])

    def draw(low, high):
        value = random.integers(low, high + 1) if seed % 2 else random.uniform(low, high)
        return float(value * scale * (1e6 if random.random() < 0.02 else 1))

    graph, low, high = nx.MultiGraph(), random.choice([-4, 0]), random.choice([0, 0, 3])
    graph.add_nodes_from((node, {"weight": draw(low, 7 if seed % 7 else 0)}) for node in range(n))
    for u, v in random.integers(n, size=(random.integers(3 * n), 2)).tolist():
        graph.add_edge(u, v, gain=draw(-5, high))
    return graph, random.permutation(n)[: random.choice([0, 0, 1, 3])].tolist(), bool(seed % 3)


def brute_force(graph, roots, allow_empty):
    """A set of nodes takes a maximum spanning tree, and every other edge of positive weight."""
    best, edges = 0.0 if allow_empty and not roots else -np.inf, sorted(graph.edges(data="gain"), key=lambda e: -e[2])
    for size in range(1, len(graph) + 1):
        for nodes in filter(set(roots).issubset, itertools.combinations(graph, size)):
            piece, total = {node: node for node in nodes}, sum(graph.nodes[node]["weight"] for node in nodes)
            for u, v, gain in edges:
                if u in piece and v in piece and (gain > 0 or piece[u] != piece[v]):
                    piece, total = (
                        {node: piece[u] if at == piece[v] else at for node, at in piece.items()},
                        total + gain,
                    )
            best = max(best, total) if len(set(piece.values())) == 1 else best
    return best


def assert_finds_the_best(seed):
    graph, roots, allow_empty = random_graph(seed)
    found = pm.max_weight_connected_subgraph(graph, edge_weight="gain", roots=roots, allow_empty=allow_empty)
    best = brute_force(graph, roots, allow_empty)
    assert found.status == ("optimal" if best > -np.inf else "infeasible"), seed
    if best > -np.inf:
        weights = [graph.nodes[node]["weight"] for node in found.nodes] + [graph.edges[e]["gain"] for e in found.edges]
        rounding = 1e-13 * sum(map(abs, [*dict(graph.nodes(data="weight")).values(), *weights]))
        assert found.weight == pytest.approx(best, abs=rounding) == sum(weights), seed
        assert (-found.result.history.bound >= best - rounding).all(), seed
        taken = nx.MultiGraph(found.edges)
        taken.add_nodes_from(found.nodes)
        assert set(taken) == found.nodes >= set(roots), seed
        assert nx.is_connected(taken) if found.nodes else allow_empty, seed


def test_small_graphs_match_brute_force():
    for seed in range(200):
        assert_finds_the_best(seed)


def random_problem(seed, n):
    """Node costs, edges, their costs and roots, on a graph with too few leaves and chains to reduce at once."""
    random = np.random.default_rng(seed)
    ends, costs = np.array(nx.random_regular_graph(int(random.integers(3, 6)), n, seed=seed).edges), np.zeros((n, 2))
    costs[:, 0] = random.uniform(0, random.choice([3, 6, 20]), n) * (random.random(n) < random.choice([0.25, 0.5]))
    costs[:, 1], lengths = random.uniform(0, random.choice([0, 2]), n), random.uniform(1, 2 + seed % 3, len(ends))
    if seed % 2:
        costs, lengths = costs.round(), lengths.round()
    return costs, ends, lengths, np.arange(random.choice([0, 0, 1, 2]))


def flow_optimum(costs, ends, lengths, roots):
    """An extra source feeds one node, and a unit of flow goes along chosen arcs to each chosen node."""
    from scipy.optimize import LinearConstraint, milp

    n, arcs = (
        len(costs),
        np.vstack([ends, ends[:, ::-1], np.column_stack([[len(costs)] * len(costs), range(len(costs))])]),
    )
    m, eye = len(arcs), sparse.eye_array
    leave, enter = (sparse.coo_array((np.ones(m), (end, range(m))), shape=(n + 1, m)).tocsr() for end in arcs.T)
    blocks = [[-eye(n), enter[:n], None], [-eye(n), None, (enter - leave)[:n]], [None, -n * eye(m), eye(m)]]
    rows = sparse.block_array([*blocks, [None, leave[[n]], None]])
    limits = np.r_[np.zeros(2 * n), np.full(m + 1, -np.inf)], np.r_[np.zeros(2 * n + m), 1]
    objective = np.r_[costs[:, 1] - costs[:, 0], lengths, lengths, np.zeros(n + m)]
    bounds = np.isin(np.arange(n + 2 * m), roots), np.r_[np.ones(n + m), np.full(m, n)]
    whole, exact = np.arange(n + 2 * m) < n + m, {"mip_rel_gap": 0}
    found = milp(
        objective, integrality=whole, bounds=bounds, constraints=LinearConstraint(rows, *limits), options=exact
    )
    return found.fun + costs[:, 0].sum()


def test_larger_graphs_match_a_flow_formulation():
    for seed in range(6):
        problem = random_problem(seed, 20)
        result = pm.solve(subgraph_model(*problem))
        assert (result.status, result.energy) == ("optimal", pytest.approx(flow_optimum(*problem), abs=1e-5))


def assert_agrees_with_a_certificate(seed, n, path):
    model = subgraph_model(*random_problem(seed, n))
    result, certified = pm.solve(model), pm.solve(model, certify=True)
    pm.save_certificate(model, certified, path)
    assert result.status == "optimal", seed
    assert result.energy == pytest.approx(pm.verify_certificate(model, path).bound, abs=1e-6), seed


def hinder(monkeypatch):
    """With the best tree in hand, a bound that is too high or a wrong reduction would go unseen."""
    keep = branching.Brancher._keep
    monkeypatch.setattr(branching.Brancher, "search_within", lambda *_: None)
    monkeypatch.setattr(branching.Brancher, "_keep", lambda *args: len(args[1].graph.cost) > 3 or keep(*args))


def lean_on_the_lp(monkeypatch):
    for name in "_PATIENCE", "_CASES_ALONE", "_BRANCHING_SHARE":
        monkeypatch.setattr(search, name, 0)
    monkeypatch.setattr(branching, "_IDLE_ROUNDS", 1)


def leave_little_memory(monkeypatch):
    hinder(monkeypatch)
    monkeypatch.setattr(case, "_MOST_ARCS", 3000)


@pytest.mark.parametrize("change", [lambda _: None, hinder, lean_on_the_lp, leave_little_memory])
def test_the_search_agrees_with_certificates(tmp_path, monkeypatch, change):
    change(monkeypatch)
    for seed in range(25):
        assert_agrees_with_a_certificate(seed, 40, tmp_path / "tree.cert")


def test_certificates_hold_with_weights_of_either_sign(tmp_path):
    for seed in range(10):
        costs, ends, lengths, roots = random_problem(seed, 16)
        model = subgraph_model(costs[:, [1, 1]] * [0, 1], ends, lengths - 1.5, roots)
        pm.save_certificate(model, result := pm.solve(model, certify=True), tmp_path / "graph.cert")
        assert pm.verify_certificate(model, tmp_path / "graph.cert").bound == pytest.approx(result.energy, abs=1e-9)


def test_a_few_positive_edges_between_free_nodes_are_contracted(tmp_path):
    for seed in range(10):
        costs, ends, lengths, roots = random_problem(seed, 30)
        lengths[::7] *= -1
        model = subgraph_model(costs * [1, 0], ends, lengths, roots)
        pm.save_certificate(model, pm.solve(model, certify=True), tmp_path / "graph.cert")
        bound = pm.verify_certificate(model, tmp_path / "graph.cert").bound
        with patch("polymrf.solvers.connected.search_rooted", side_effect=AssertionError):
            assert pm.solve(model).energy == pytest.approx(bound, abs=1e-9)


def test_a_stopped_search_gives_a_subgraph_and_a_bound():
    graph = nx.hypercube_graph(8)
    nx.set_node_attributes(graph, {node: 3.0 * (sum(node) % 2) for node in graph}, "weight")
    nx.set_edge_attributes(graph, -1.0, "gain")
    for options in {"time_limit": 0}, {"time_limit": 0.2}, {"callback": lambda row: row.iteration > 3}:
        found = pm.max_weight_connected_subgraph(graph, edge_weight="gain", **options)
        assert found.status == "unproved"
        assert found.bound > found.weight == sum(graph.nodes[n]["weight"] for n in found.nodes) - len(found.edges) > 0


def test_matrices_missing_weights_and_edges_without_weights():
    matrix = sparse.csr_array([[0, -1, -9], [-1, 0, -2], [-9, -2, 0]])
    values = pm.adjacency_edges(matrix)[1]
    found = pm.max_weight_connected_subgraph(matrix, None, edge_weight=values, roots=[0, 2])
    assert (found.weight, found.edges) == (-3, [(0, 1), (1, 2)])
    assert pm.max_weight_connected_subgraph(matrix, [1, -1, 1]).edges == [(0, 2)]
    with pytest.raises(pm.InputError, match="each of the 3 edges"):
        pm.max_weight_connected_subgraph(matrix, None, edge_weight=[1, 2])
    with pytest.raises(pm.InputError, match=r"Edge \(0, 1\) has no attribute 'gain'"):
        pm.max_weight_connected_subgraph(nx.path_graph(2), None, edge_weight="gain")
    with pytest.raises(pm.InputError, match="edges' 'gain'"):
        pm.max_weight_connected_subgraph(nx.Graph([(0, 1, {"gain": np.nan})]), None, edge_weight="gain")


@pytest.mark.parametrize(
    ("old", "new", "energy", "labels"),
    [
        ("", "", 8.5, [1, 1, 1, 0, 1, 1, 0, 0]),
        ("Terminals 3", "Terminals 3\nRootP 4", 9, [0, 0, 0, 1, 0, 0, 0, 0]),
        ("Terminals 3", "Terminals 4\nRootP 4", 9, [0, 0, 0, 1, 0, 0, 0, 0]),
        ("TP 1 5\nTP 3 4\nTP 4 6", "T 1\nT 3\nT 4", 11.5, [1, 1, 1, 1, 1, 1, 1, 0]),
        ("TP 1 5\nTP 3 4\nTP 4 6", "T 1 -2\nT 3 -1\nT 4 -10", -3.5, [1, 1, 1, 0, 1, 1, 0, 1]),
    ],
)
def test_each_kind_of_file(tmp_path, old, new, energy, labels):
    (file := tmp_path / "graph.stp").write_text(PRIZES.replace(old, new))
    result = pm.solve(pm.read(file))
    assert (result.status, result.energy, result.labels.tolist()) == ("optimal", energy, labels)
    assert f"energy {energy} " in " ".join(CliRunner().invoke(main, ["solve", str(file)]).output.split())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1.5", "1,5", "line 5: expected a finite cost"),
        ("TP 3 4", "T 3 4", r"line 13: .* weight \(T\) and a prize \(TP\)"),
        ("TP 3 4", "TP 1 4", "only one prize"),
        ("TP 3 4", "TP 3", "expected 'TP <node> <prize>'"),
        ("E 2 3 1", "E 2 3", "line 6: .* an edge with a number and an edge without"),
        ("TP 4 6", "TP 4 6\nRootP 5", "a node from 1 to 4"),
        ("3\nTP 1 5\nTP 3 4\nTP 4 6", "0", "weights or costs"),
    ],
)
def test_bad_files(tmp_path, old, new, message):
    (tmp_path / "graph.stp").write_text(PRIZES.replace(old, new))
    with pytest.raises(pm.InputError, match=message):
        pm.read(tmp_path / "graph.stp")


@pytest.mark.skipif(not (CHALLENGES / "trees").is_dir(), reason="../shared/challenges is absent")
def test_public_files():
    with open(CHALLENGES / "expected.tsv", newline="") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["file"].startswith("trees/")]
    for row in rows:
        if not row["file"].startswith(("trees/handsi", "trees/handsd05")):  # more of the same, and slow to read
            result = pm.solve(pm.read(CHALLENGES / row["file"]), time_limit=60)
            assert result.status == "optimal", row
            assert result.energy <= float(row["best_known"] or "inf"), row
            assert not row["optimum"] or result.energy == pytest.approx(float(row["optimum"]), abs=1e-6), row
