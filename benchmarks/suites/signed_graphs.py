"""Signed-graph analysis: growth up to a million edges, networkx beside it, and the real networks."""

import networkx as nx
import numpy as np

import polymrf as pm
from benchmarks.harness import SHARED, report, timed
from polymrf import graphs


def almost_balanced(m):
    """Random edges that flips would make positive, but for those at vertex 0."""
    rng, n = np.random.default_rng(0), m // 4
    edges, spins = rng.integers(n, size=(m, 2)), rng.choice([-1, 1], n)
    edges[: m // 100, 0] = 0
    edges = edges[edges[:, 0] != edges[:, 1]]
    return edges, np.where((edges == 0).any(axis=1), rng.choice([-1, 1], len(edges)), spins[edges].prod(axis=1))


def networkx_balance(edges, signs):
    """A signed graph is balanced if it is bipartite once each positive edge is subdivided."""
    graph = nx.Graph(edges[signs < 0].tolist())
    for middle, (u, v) in enumerate(edges[signs > 0].tolist(), edges.max() + 1):
        graph.add_edges_from([(u, middle), (middle, v)])
    return nx.is_bipartite(graph)


def growth(sizes):
    graphs.special_vertices(graphs.signed_graph(*almost_balanced(1000)))  # compiles
    graphs.balance(graphs.signed_graph(*almost_balanced(1000)))
    for m in sizes:
        arrays = almost_balanced(m)
        balance, _ = timed(lambda arrays=arrays: graphs.balance(graphs.signed_graph(*arrays)))
        special, found = timed(lambda arrays=arrays: graphs.special_vertices(graphs.signed_graph(*arrays)))
        peer, balanced = timed(lambda arrays=arrays: networkx_balance(*arrays), budget=2.0)
        assert found.tolist() == [0] and not balanced
        yield {
            "edges": m,
            "balance (s)": balance,
            "special vertices (s)": special,
            "networkx, balance (s)": peer,
            "ratio": peer / balance,
        }


def networks():
    for path in sorted((SHARED / "data" / "signed").glob("*.csv")):
        model = pm.read(path)
        seconds, answer = timed(lambda model=model: pm.check_tightness(model), repeats=2, budget=20.0)
        yield {
            "network": path.stem,
            "edges": model.graph.n_pairs,
            "odd-K4 search (s)": timed(lambda model=model: graphs.odd_k4_minor(model))[0],
            "check_tightness (s)": seconds,
            "tight": answer.tight,
            "always tight": answer.always_tight,
        }


def run(sizes=(10**4, 10**5, 10**6)):
    report("Balance and special vertices, from edge arrays", growth(sizes))
    report("Tightness of level 3 on signed networks", networks())
