import numpy as np
import pytest
from matplotlib.figure import Figure

from polymrf import graphs, grid_edges
from polymrf.plot.graph_layout import spread_out
from polymrf.plot.signed import draw_signed_graph

SQUARE = graphs.signed_graph([(0, 1), (1, 2), (2, 3), (3, 0), (0, 2)], [-1, 1, 1, 1, 1])


def drawn(graph, witness):
    return draw_signed_graph(graph, witness, Figure().add_subplot())


@pytest.mark.parametrize(
    ("witness", "caption"),
    [
        ([0, 1, 2], "frustrated cycle"),
        ([0, 2, 3], "given vertex"),
        ([0, 1, 3], "given vertex"),
        ([0, 1], "given vertex"),
        (graphs.pasting, "special vertex"),
    ],
)
def test_only_a_frustrated_cycle_is_called_one(witness, caption):
    ax = drawn(SQUARE, witness(SQUARE) if callable(witness) else witness)
    assert ax.get_legend().get_texts()[-1].get_text() == caption


def test_a_frustrated_loop_can_be_seen():
    graph = graphs.signed_graph([(0, 0), (0, 1)], [-1, 1])
    ax = drawn(graph, graphs.balance(graph))
    assert np.ptp(ax.collections[1].get_segments()[0], axis=0).min() > 0


def test_components_keep_their_shape_and_their_distance():
    triangles = np.array([(0, 1), (1, 2), (0, 2)]) + 3 * np.arange(6)[:, None, None]
    edges = np.concatenate([triangles.reshape(-1, 2), grid_edges(np.arange(20, 420).reshape(20, 20))])
    points = spread_out(graphs.signed_graph(edges, 1))
    assert np.abs(points[edges[:, 0]] - points[edges[:, 1]]).max() < 2
    assert np.abs(points[:, None] - points)[np.triu_indices(len(points), 1)].min() > 0.5
