import networkx as nx
import numpy as np
from scipy.spatial import Delaunay

from polymrf.graphs.planarity import planar_embedding


def test_verdicts_match_networkx_and_embeddings_meet_eulers_formula():
    random, verdicts = np.random.default_rng(0), []
    for _ in range(300):
        graph = nx.empty_graph(n := int(random.integers(4, 50)))
        for triangle in Delaunay(random.random((n, 2))).simplices.tolist():
            nx.add_cycle(graph, triangle)
        share = 0.7 * random.random()
        graph.remove_edges_from([edge for edge in graph.edges if random.random() < share])
        graph.add_edges_from(random.choice(n, 2, replace=False).tolist() for _ in range(random.integers(3)))
        edges = random.permutation(np.array(graph.edges, int).reshape(-1, 2))
        embedding = planar_embedding(n, edges)
        verdicts.append(embedding is not None)
        assert verdicts[-1] == nx.is_planar(graph)
        if embedding is not None:
            graph.remove_nodes_from(list(nx.isolates(graph)))
            assert (edges.ravel()[embedding.following] == edges.ravel()).all()
            assert len(graph) - len(edges) + len(set(embedding.face)) == 2 * nx.number_connected_components(graph)
    assert 50 < sum(verdicts) < 250
