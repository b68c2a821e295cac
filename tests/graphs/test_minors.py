from itertools import combinations, pairwise, product

import networkx as nx
import numpy as np
import pytest

from polymrf import graphs, grid_edges
from polymrf.graphs import cuts
from tests.graphs.oracles import as_graph, assert_odd_minor, has_odd_minor, is_balanced, pasted_rows, random_rows

SEARCHES = {4: graphs.odd_k4_minor, 5: graphs.odd_k5_minor}


def decide(n, rows, size=4):
    search = SEARCHES[size](as_graph(n, rows))
    if search.found:
        assert_odd_minor(rows, search.minor, size)
    return search


def disguised(rng, n, rows, rounds):
    """Replace edges by paths and by balanced K4s, and shuffle and flip the vertices, which changes no verdict."""
    rows = list(rows)
    for _ in range(rounds):
        u, v, negative = rows.pop(rng.integers(len(rows)))
        rows += [(u, n, negative), (n, v, 0)]
        if rng.random() < 0.5:
            rows += [(u, n + 1, negative), (n + 1, v, 0), (n, n + 1, 0)]
        n += 2
    name, flip = rng.permutation(n).tolist(), rng.integers(2, size=n).tolist()
    return n, [(name[u], name[v], negative ^ flip[u] ^ flip[v]) for u, v, negative in rows]


def grid_with_odd_faces(side, n_faces):
    """A ladder of negative edges from the top border makes the face at its foot odd."""
    x = np.arange(side * side).reshape(side, side)
    columns = range(2, 2 + 3 * n_faces, 3)
    negative = {(x[row, column], x[row, column + 1]) for column in columns for row in range(side // 2)}
    return x.size, [(u, v, int((u, v) in negative)) for u, v in grid_edges(x).tolist()]


@pytest.mark.parametrize(("size", "count", "most_edges"), [(4, 150, 18), (5, 40, 45)])
def test_verdicts_match_brute_force_also_in_disguise(size, count, most_edges):
    rng, verdicts = np.random.default_rng(size), set()
    for _ in range(count):
        n = int(rng.integers(size, 8))
        rows = random_rows(rng, n, rng.integers(most_edges // 2, most_edges), rng.choice([0.1, 0.3, 1.0]))
        expected = has_odd_minor(rows, size)
        assert decide(n, rows, size).found == expected
        assert decide(*disguised(rng, n, rows, 12), size).found == expected
        verdicts.add(expected)
    assert verdicts == {True, False}


def test_every_signing_of_k33():
    for signs in product((0, 1), repeat=4):
        chords = dict(zip(product((1, 2), (4, 5)), signs, strict=True))
        rows = [(u, v, chords.get((u, v), 0)) for u, v in product(range(3), range(3, 6))]
        assert decide(6, rows).found == has_odd_minor(rows, 4)


def test_a_large_grid_is_free_with_two_odd_faces_and_not_with_four():
    assert "planar with two odd faces" in {piece.reason for piece in decide(*grid_with_odd_faces(30, 2)).pieces}
    assert decide(*grid_with_odd_faces(30, 4)).found
    assert decide(*grid_with_odd_faces(30, 4), size=5).found is False


def test_balanced_sides_behind_three_vertices_are_shrunk():
    n, rows = grid_with_odd_faces(10, 2)
    rows += [(u, v, 0) for u, v in combinations([80, 81, 91, *range(n, n + 4)], 2) if v >= n]
    reasons = {piece.reason for piece in decide(n + 4, rows).pieces}
    assert {"balanced", "planar with two odd faces"} <= reasons


def test_a_minor_is_found_through_long_chains_of_frustrated_pieces():
    rng, n, rows = np.random.default_rng(0), 4, []
    for u, v in combinations(range(4), 2):
        for start, end in pairwise([u, *range(n, n + 300, 3), v]):
            a, b = n + 1, n + 2
            rows += [(start, a, int(rng.integers(2))), (start, b, 0), (a, b, 0), (a, end, 0), (b, end, 0)]
            n += 3
    assert decide(n, rows).found


def test_no_end_of_a_pair_cut_is_passed_over():
    rng, n_ends = np.random.default_rng(3), 0
    for _ in range(12):
        graph = nx.convert_node_labels_to_integers(nx.triangular_lattice_graph(12, 24))
        edges = list(graph.edges)
        graph.remove_edges_from(edges[k] for k in rng.choice(len(edges), rng.integers(220), replace=False))
        graph.add_edges_from((-1, v) for v in rng.choice(len(graph), rng.choice([2, 60]), replace=False).tolist())
        graph = nx.convert_node_labels_to_integers(graph.subgraph(max(nx.biconnected_components(graph), key=len)))
        signed = graphs.signed_graph(list(graph.edges), 1)
        ends = {vertex for vertex in graph if len(cuts.cut_vertices(signed, vertex))}
        assert ends <= set(cuts.possible_pair_cut_ends(signed).tolist())
        n_ends += len(ends)
    assert n_ends


@pytest.mark.parametrize("shape", ["ring", "mesh"])
def test_large_sparse_graphs_are_not_searched_from_every_vertex(monkeypatch, shape):
    n, rows = grid_with_odd_faces(50, 2)
    if shape == "ring":
        k4 = [(u, v, int(v == 1)) for u, v in combinations(range(4), 2)]
        n, rows = 2400, [(u + first, (v + first) % 2400, sign) for first in range(0, 2400, 3) for u, v, sign in k4]
    searched = []

    def counting(graph, *removed):
        searched.append(graph.n_vertices)
        return cuts.cut_vertices(graph, *removed)

    monkeypatch.setattr("polymrf.graphs.splitting.cut_vertices", counting)
    assert bool(graphs.pasting(as_graph(n, rows))) == (shape == "ring")
    assert sum(searched) < n * n / 4


def test_a_time_limit_leaves_the_question_open():
    assert graphs.odd_k4_minor(as_graph(*grid_with_odd_faces(30, 2)), time_limit=0).found is None


def test_pasted_graphs_are_decomposed_into_a_tree_of_easy_pieces():
    rng = np.random.default_rng(1)
    for n_pieces, size in [(2, 4), (5, 5), (9, 4), (200, 6)] * 3:
        n, rows = pasted_rows(rng, n_pieces, size)
        assert decide(n, rows).found is False
        covered, earlier = set(), []
        for piece in graphs.pasting(as_graph(n, rows)).pieces:
            vertices = set(piece.vertices)
            shared = vertices & covered
            assert len(shared) <= 2 and (not shared or any(shared <= other for other in earlier))
            inside = [row for row in rows if set(row[:2]) <= vertices - {piece.special}]
            assert len(vertices) <= 3 or is_balanced([row for row in inside if set(row[:2]) != shared])
            covered |= vertices
            earlier.append(vertices)
        assert all(any(set(row[:2]) <= vertices for vertices in earlier) for row in rows)


def test_pasting_on_an_edge_without_a_special_vertex_can_fail():
    rows = [(u, v, int(v < 3 and u == 0)) for u, v in combinations(range(4), 2)]
    assert graphs.pasting(as_graph(4, rows))
    rows += [(1, 4, 0), (2, 4, 1)]
    assert not graphs.pasting(as_graph(5, rows)) and decide(5, rows).found


def test_treewidth_gives_an_order_or_a_k4():
    rng, verdicts = np.random.default_rng(2), set()
    for _ in range(150):
        n = int(rng.integers(2, 12))
        rows = random_rows(rng, n, rng.integers(2 * n + 2))
        answer, graph = graphs.treewidth_two(as_graph(n, rows)), nx.empty_graph(n)
        graph.add_edges_from(row[:2] for row in rows)
        verdicts.add(bool(answer))
        if answer:
            for vertex in answer.order.tolist():
                assert graph.degree[vertex] <= 2
                graph.add_edges_from(list(combinations(graph[vertex], 2)))
                graph.remove_node(vertex)
            assert len(graph) == 0
        else:
            parts = [part.tolist() for part in answer.branch_sets]
            assert all(nx.is_connected(graph.subgraph(part)) for part in parts)
            assert sum(nx.cut_size(graph, a, b) > 0 and not set(a) & set(b) for a, b in combinations(parts, 2)) == 6
    assert verdicts == {True, False}
