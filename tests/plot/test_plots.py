import io
import sys
from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

import polymrf as pm
from polymrf import graphs, plot
from tests.random_models import triangle


@pytest.fixture
def ax():
    figure = Figure(figsize=(3, 3))
    yield figure.add_subplot()
    figure.savefig(io.BytesIO(), dpi=30)  # some faults show only when drawn


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def bold_edges(ax):
    """With vertex v placed at (v, v * v)."""
    lines = [part for part in ax.collections if isinstance(part, LineCollection) and part.get_linewidth()[0] > 2]
    return {frozenset(segment[:, 0].astype(int).tolist()) for part in lines for segment in part.get_segments()}


def test_history_ends_at_the_answer(ax):
    result = pm.relax(triangle(), "cycles")
    energy, bound = plot.draw_history(result, ax).lines
    assert bound.get_ydata().tolist() == [*result.history.bound, result.bound]
    assert energy.get_xydata()[-1].tolist() == [result.seconds, 1]


def test_confidence_marks_ties_and_shows_forced_labels_as_the_surest(ax):
    model = pm.Model()
    x = model.add_variables((2, 2))
    model.add_unary(x, [[[0, 0], [0, 2]], [[2, 0], [0, np.inf]]])
    table = pm.min_marginals(model)
    for proved in True, False:
        image = plot.draw_confidence(table, x, ax, proved=proved).images[-1]
        assert image.get_array().tolist() == [[None, 2], [2, 4]] and image.get_clim() == (0, 2)
    assert ax.get_title().startswith("1 of 4")
    model.cutoff = 0
    for wrong in pm.solve(model), pm.min_marginals(model):
        with pytest.raises(pm.InputError):
            plot.draw_confidence(wrong, x, ax)


def test_history_says_when_nothing_is_feasible(ax):
    plot.draw_history(pm.solve(triangle(agree=np.inf)), ax, against="iteration")
    assert legend(ax)[0] == "energy (none finite)" and ax.get_title() == "infeasible"


def test_open_labels_get_their_own_colour(ax):
    image = plot.draw_labelling([[-1, 0, 1]], ax=ax).images[0]
    assert len(np.unique(image.to_rgba(image.get_array())[0], axis=0)) == 3


def test_grids_follow_the_variables(ax):
    model = triangle()
    model.add_unary(model.add_variables(3, labels=3), 1 - np.eye(3))
    result, grid = pm.relax(model, method="highs"), np.array([[5, 4, 3], [0, 1, 2]])
    assert plot.draw_labelling(result, grid, ax).images[0].get_array()[0].tolist() == [2, 1, 0]
    assert plot.draw_fractional(result, (2, 3), ax).images[1].get_array().tolist() == [[None] * 3, [0, 1, 2]]
    assert ax.get_title().startswith("3 of 6")


@pytest.mark.parametrize("level", [2, 3])
def test_only_the_witness_is_bold(ax, level):
    model, k4 = pm.Model(), list(combinations(range(4), 2))
    model.add_variables(5, names=["a", "$\\b$", "c", "d", "e"])
    model.add_pairwise([*k4, (3, 4)], pm.Potts(-1))
    report = pm.check_tightness(model, level)
    plot.draw_signed_graph(model, report, ax, positions=[(v, v * v) for v in range(5)])
    assert bold_edges(ax) == set(map(frozenset, k4 if level == 3 else combinations(report.obstruction.tolist(), 2)))
    assert [text.get_text() for text in ax.texts] == ["a", "$\\b$", "c", "d", "e"]


def test_a_large_graph_is_drawn_around_its_witness(ax):
    graph = graphs.signed_graph([(0, 2), *((v, v + 1) for v in range(5000))], -1)
    plot.draw_signed_graph(graph, graphs.balance(graph), ax)
    assert sum(len(part.get_segments()) for part in ax.collections if isinstance(part, LineCollection)) == 4


def test_networkx_nodes_and_flips(ax):
    graph = nx.Graph([((0, 0), "b", {"sign": -1}), ("b", "c", {"sign": 1})])
    plot.draw_signed_graph(graph, graphs.balance(graph), ax)
    assert legend(ax) == ["attracts", "repels", "flip to make every edge attract"]


def test_the_path_steps_at_its_breakpoints(ax):
    path = pm.gaussian.sparse_path([0.1, 2.0, 3.0, -0.2])
    steps, chosen = plot.draw_path(path, ax).lines
    assert chosen.get_xdata()[0] == path.penalty("bic")
    assert all(path.at(penalty * 1.0001).support.sum() == size for penalty, size in steps.get_xydata())


@pytest.mark.parametrize(
    ("draw", "cause"),
    [
        (lambda ax: plot.draw_history(triangle(), ax), "not be a Model"),
        (lambda ax: plot.draw_labelling([0, 1, 1], ax=ax), "two-dimensional"),
        (lambda ax: plot.draw_labelling([0, 1, 1], (2, 2), ax), "does not hold 3"),
        (lambda ax: plot.draw_labelling([0, 1, 1], [[0, 3]], ax), "from 0 to 2"),
        (lambda ax: plot.draw_labelling(pm.solve(triangle(agree=np.inf)), (1, 3), ax), "no feasible"),
        (lambda ax: plot.draw_fractional(pm.relax(triangle(), time_limit=0), (1, 3), ax), "no pseudomarginals"),
        (lambda ax: plot.draw_signed_graph(triangle(), [0, 1, 9], ax), "vertex 9"),
        (lambda ax: plot.draw_signed_graph(graphs.signed_graph([(0, 5000)], 1), ax=ax), "up to 2,000"),
    ],
)
def test_misuse_is_named(ax, draw, cause):
    with pytest.raises(pm.InputError, match=cause):
        draw(ax)


def test_a_missing_matplotlib_gives_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        plot.draw_labelling([[0, 1]])
