"""Signed graphs as lists of (u, v, negative), and brute-force answers that share no code with the library."""

from functools import cache
from itertools import combinations, product

import networkx as nx
import numpy as np

import polymrf as pm
from polymrf.graphs import SignedGraph


def as_graph(n, rows):
    table = np.array(rows, np.int64).reshape(-1, 3)
    return SignedGraph(n, table[:, :2].copy(), table[:, 2] == 1)


def as_model(n, rows, weights=1.0):
    model, graph = pm.Model(), as_graph(n, rows)
    model.add_variables(n)
    model.add_pairwise(graph.edges, pm.Potts(np.where(graph.negative, -1.0, 1.0) * weights))
    return model


def random_rows(rng, n, m, negative=0.5):
    """Parallel edges included."""
    return [(*rng.permutation(n)[:2].tolist(), int(rng.random() < negative)) for _ in range(m)]


def small_signed_graphs():
    """Every signed graph on up to 6 vertices, up to flipping; isomorphic signings of one graph are not merged."""
    for graph in nx.graph_atlas_g()[1:209]:
        forest = list(nx.minimum_spanning_edges(graph, data=False))
        rest = [edge for edge in graph.edges if edge not in forest and edge[::-1] not in forest]
        for signs in product((0, 1), repeat=len(rest)):
            yield len(graph), [(*edge, 0) for edge in forest] + [(*e, s) for e, s in zip(rest, signs, strict=True)]


def is_balanced(rows):
    """No vertex meets its own negation in the double cover."""
    cover = nx.utils.UnionFind()
    for (u, v, negative), side in product(rows, (0, 1)):
        cover.union((u, side), (v, side ^ negative))
    return all(cover[u, 0] != cover[u, 1] for u, _, _ in rows)


def has_odd_minor(rows, size):
    return _has_odd_minor(frozenset((min(u, v), max(u, v), s) for u, v, s in rows if u != v), size)


@cache
def _has_odd_minor(edges, size):
    vertices = sorted({vertex for edge in edges for vertex in edge[:2]})
    if len(vertices) < size or len(edges) < size * (size - 1) // 2:
        return False
    pairs = list(combinations(range(size), 2))
    for chosen, flips in product(combinations(vertices, size), product((0, 1), repeat=size - 1)):
        flips = (0, *flips)
        if all((chosen[i], chosen[j], 1 ^ flips[i] ^ flips[j]) in edges for i, j in pairs):
            return True
    return any(
        has_odd_minor([(u if a == v else a, u if b == v else b, s ^ (flip & (v in (a, b)))) for a, b, s in edges], size)
        for u, v, flip in edges
    )


def assert_odd_minor(rows, minor, size):
    flips = set(minor.flips.tolist())
    after = {(frozenset((u, v)), negative ^ (u in flips) ^ (v in flips)) for u, v, negative in rows}
    branch = {vertex: number for number, part in enumerate(minor.branch_sets) for vertex in part.tolist()}
    assert len(minor.branch_sets) == size and len(branch) == sum(map(len, minor.branch_sets))
    assert all((frozenset(edge), 0) in after for edge in minor.trees.tolist())
    assert all((frozenset(edge), 1) in after for edge in minor.links.tolist())
    assert sorted(tuple(sorted(map(branch.get, link))) for link in minor.links.tolist()) == list(
        combinations(range(size), 2)
    )
    forest = nx.Graph(minor.trees.tolist())
    forest.add_nodes_from(branch)
    assert nx.is_forest(forest)
    assert set(map(frozenset, nx.connected_components(forest))) == {frozenset(p.tolist()) for p in minor.branch_sets}


def pasted_rows(rng, n_pieces, size):
    """Almost balanced pieces on `size` vertices, pasted at any vertex or on an edge with a special vertex of each."""
    n, rows, seams = 0, [], []
    for _ in range(n_pieces):
        shared = list(rng.permutation(seams[rng.integers(len(seams))])) if seams else []
        shared = [rng.integers(n)] if seams and rng.random() < 0.3 else shared
        vertices = [*map(int, shared), *range(n, n + size - len(shared))]
        n += size - len(shared)
        special, flips = vertices[0], dict(zip(vertices, rng.integers(2, size=size).tolist(), strict=True))
        for u, v in combinations(vertices, 2):
            if u == special:
                seams.append((u, v))
            if (u == special or rng.random() < 0.8) and not (u in shared and v in shared):
                rows.append((u, v, int(rng.integers(2)) if u == special else flips[u] ^ flips[v]))
        if len(shared) == 2:
            seams.remove(tuple(vertices[:2]))
    return n, rows
