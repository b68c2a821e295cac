"""Drawing a signed graph, with the part that proves a claim about it marked."""

from typing import Any, NamedTuple

import numpy as np

from polymrf.arrays import finite_array
from polymrf.errors import InputError
from polymrf.graphs import Balance, MinorSearch, OddMinor, Pasting, SignedGraph, balance, signed_graph
from polymrf.model import Model
from polymrf.plot.axes import axes_or_new
from polymrf.plot.graph_layout import around, spread_out
from polymrf.plot.names import write_name
from polymrf.tightness import TightnessReport

MOST_NAMED = 40
_CYCLE = "frustrated cycle"
_LOOP_RADIUS = 0.1  # as a share of the drawing's radius
ATTRACTS, REPELS = "#1f6fb4", "#d62728"
_GROUP_COLOURS = "#ffd54f", "#81c784", "#ce93d8", "#80deea", "#ffab91"


class _Marks(NamedTuple):
    groups: dict[str, Any]  # vertices by the legend's name for them
    edges: list[Any]


def draw_signed_graph(graph: Any, witness: Any = None, ax: Any = None, *, positions: Any = None) -> Any:
    """Draw attracting edges solid and repelling ones dashed, and return the matplotlib axes.

    Parameters
    ----------
    graph : Model, networkx graph or SignedGraph
        Past 2,000 vertices it needs `positions`, or a cycle or minor, which is then drawn with its neighbours only.
    witness : optional
        What `check_tightness`, `balance`, `pasting`, `odd_k4_minor` or `odd_k5_minor` returned for it, or some
        vertices. A frustrated cycle or an odd minor is drawn bold; other vertices of a witness are coloured.
    positions : (n, 2) array_like, or a mapping from vertices to points, optional

    Examples
    --------
    >>> from polymrf.graphs import balance, signed_graph
    >>> from polymrf.plot import draw_signed_graph
    >>> from matplotlib.figure import Figure
    >>> triangle = signed_graph([(0, 1), (1, 2), (0, 2)], -1)
    >>> ax = draw_signed_graph(triangle, balance(triangle), Figure().add_subplot())
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['repels', 'frustrated cycle']
    """
    signed = signed_graph(graph)
    keys = list(range(signed.n_vertices)) if signed.names is None else signed.names.tolist()
    names = [graph.names.variables.get(key, key) for key in keys] if isinstance(graph, Model) else keys
    groups, bold = _located(_marks(witness), signed, keys)
    if positions is not None:
        points = given_positions(positions, keys, names)
    else:
        centre = [vertex for group in groups.values() for vertex in group]
        places = around(signed, centre) if bold.any() else spread_out(signed)
        points = np.column_stack([places.real, places.imag])
    ax = axes_or_new(ax, (7, 6))
    _draw_edges(ax, signed, points, bold)
    _draw_vertices(ax, points, names, groups)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, frameon=False)
    if positions is None:
        ax.set_aspect("equal", adjustable="datalim")
    ax.margins(0.08)
    ax.set_axis_off()
    return ax


def _marks(witness: Any) -> _Marks:
    match witness:
        case None:
            return _Marks({}, [])
        case (
            TightnessReport(obstruction=None, decomposition=pieces)
            | MinorSearch(minor=None, pieces=pieces)
            | Pasting(obstacle=None, pieces=pieces)
        ):
            special = [piece.special for piece in pieces] if isinstance(pieces, list) else []
            return _Marks({"special vertex": [vertex for vertex in special if vertex is not None]}, [])
        case TightnessReport(obstruction=inner) | MinorSearch(minor=inner):
            return _marks(inner)
        case Pasting():
            return _Marks({"obstacle": witness.obstacle}, [])
        case Balance(cycle=None):
            return _Marks({"flip to make every edge attract": witness.flips}, [])
        case Balance():
            return _marks(witness.cycle)
        case OddMinor():
            groups = {f"branch set {place}": part for place, part in enumerate(witness.branch_sets, 1)}
            return _Marks(groups, [*witness.trees, *witness.links])
        case list() | tuple() | np.ndarray():
            cycle = list(witness)
            return _Marks({_CYCLE: cycle}, list(zip(cycle, cycle[1:] + cycle[:1], strict=True)))
    raise InputError(f"witness must be a report, an odd minor or a cycle, not a {type(witness).__name__}.")


def _located(marks: _Marks, graph: SignedGraph, keys: list[Any]) -> tuple[dict[str, list[int]], np.ndarray]:
    """Return the groups as vertex numbers, and a mask of the edges to draw bold."""
    number = {key: place for place, key in enumerate(keys)}
    try:
        groups = {name: [number[vertex] for vertex in group] for name, group in marks.groups.items() if len(group)}
        pairs = np.array([(number[u], number[v]) for u, v in marks.edges], np.int64).reshape(-1, 2)
    except KeyError as error:
        raise InputError(f"The witness has the vertex {error.args[0]}, which the graph lacks.") from None
    bold = graph.joins(pairs)
    if _CYCLE in groups and balance(graph.subgraph(bold)):  # vertices that are not a frustrated cycle after all
        return {"given vertex": groups[_CYCLE]}, np.zeros_like(bold)
    return groups, bold


def given_positions(positions: Any, keys: list[Any], names: list[Any]) -> np.ndarray:
    if hasattr(positions, "keys"):
        known = names if all(name in positions for name in names) else keys
        positions = [positions[vertex] for vertex in known if vertex in positions]
    points = finite_array(positions, "positions")
    if points.shape != (len(keys), 2):
        raise InputError(f"positions must give two coordinates for each of the {len(keys):,} vertices.")
    return points


def _draw_edges(ax: Any, graph: SignedGraph, points: np.ndarray, bold: np.ndarray) -> None:
    from matplotlib.collections import LineCollection

    drawn = np.isfinite(points[graph.edges, 0]).all(axis=1)
    for repels, name, colour, dashes in (False, "attracts", ATTRACTS, "-"), (True, "repels", REPELS, "--"):
        label = name
        for marked, width, alpha in (True, 2.6, 1.0), (False, 0.9, 0.3 if bold.any() else 0.8):
            ends = graph.edges[drawn & (graph.negative == repels) & (bold == marked)]
            if len(ends):
                style = {"colors": colour, "linestyles": dashes, "linewidths": width, "alpha": alpha}
                ax.add_collection(LineCollection(_lines(points, ends), label=label, zorder=1 + marked, **style))
                label = ""


def _lines(points: np.ndarray, ends: np.ndarray) -> list[np.ndarray]:
    """Return a segment for each edge, or a small circle beside its vertex for a loop."""
    is_loop = ends[:, 0] == ends[:, 1]
    turn = np.linspace(0, 2 * np.pi, 30)
    radius = _LOOP_RADIUS * (np.nanmax(np.abs(points - np.nanmean(points, axis=0))) or 1)
    circle = radius * np.column_stack([1 - np.cos(turn), np.sin(turn)])
    return [*points[ends[~is_loop]], *(points[ends[is_loop, 0], None] + circle)]


def _draw_vertices(ax: Any, points: np.ndarray, names: list[Any], groups: dict[str, list[int]]) -> None:
    few = len(points) <= MOST_NAMED
    size = 110 if few else np.clip(2000 / np.isfinite(points[:, 0]).sum(), 3, 110)
    ax.scatter(*points.T, s=size, c="white", edgecolors="0.4", linewidths=0.6, zorder=3)
    for (name, group), colour in zip(groups.items(), _GROUP_COLOURS, strict=False):
        ax.scatter(*points[group].T, s=max(size, 45), c=colour, edgecolors="black", label=name, zorder=4)
    marked = [vertex for group in groups.values() for vertex in group]
    for vertex in range(len(points)) if few else marked if len(marked) <= MOST_NAMED else ():
        write_name(ax, names[vertex], points[vertex], 7, fontsize=8)
