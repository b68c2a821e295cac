"""Drawing a signed graph, with the part that proves a claim about it marked."""

from typing import Any, NamedTuple

import numpy as np

from polymrf.arrays import finite_array
from polymrf.errors import InputError, TooLargeError
from polymrf.graphs import Balance, MinorSearch, OddMinor, SignedGraph, signed_graph
from polymrf.model import Model
from polymrf.plot.axes import axes_or_new
from polymrf.tightness import TightnessReport

MOST_VERTICES = 2000
_MOST_NAMED, _MOST_PLACED_BY_DISTANCE = 40, 300
_ATTRACTS, _REPELS = "#1f6fb4", "#d62728"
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
        What `check_tightness`, `balance`, `odd_k4_minor` or `odd_k5_minor` returned for it, or a cycle's
        vertices in order. A frustrated cycle or an odd minor is drawn bold; flips and special vertices are coloured.
    positions : (n, 2) array_like, or a mapping from vertices to points, optional

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from polymrf.graphs import balance
    >>> triangle = signed_graph([(0, 1), (1, 2), (0, 2)], -1)
    >>> ax = draw_signed_graph(triangle, balance(triangle), Figure().add_subplot())
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['repels', 'frustrated cycle']
    """
    signed = signed_graph(graph)
    keys = list(range(signed.n_vertices)) if signed.names is None else signed.names.tolist()
    names = [graph.names.variables.get(key, key) for key in keys] if isinstance(graph, Model) else keys
    marks, number = _marks(witness), {key: place for place, key in enumerate(keys)}
    try:
        groups = {name: [number[vertex] for vertex in group] for name, group in marks.groups.items() if len(group)}
        bold_pairs = {frozenset((number[u], number[v])) for u, v in marks.edges}
    except KeyError as error:
        raise InputError(f"The witness has the vertex {error.args[0]}, which the graph lacks.") from None
    if positions is not None:
        points = _given(positions, keys, names)
    elif bold_pairs:
        signed, points = _around(signed, [vertex for group in groups.values() for vertex in group])
    else:
        points = _layout(signed)
    ax = axes_or_new(ax, (7, 6))
    _draw_edges(ax, signed, points, np.array([frozenset(edge) in bold_pairs for edge in signed.edges.tolist()], bool))
    _draw_vertices(ax, points, names, groups)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, frameon=False)
    ax.margins(0.08)
    ax.set_axis_off()
    return ax


def _marks(witness: Any) -> _Marks:
    match witness:
        case None:
            return _Marks({}, [])
        case TightnessReport(obstruction=None, decomposition=pieces) | MinorSearch(minor=None, pieces=pieces):
            special = [piece.special for piece in pieces] if isinstance(pieces, list) else []
            return _Marks({"special vertex": [vertex for vertex in special if vertex is not None]}, [])
        case TightnessReport(obstruction=inner) | MinorSearch(minor=inner):
            return _marks(inner)
        case Balance(cycle=None):
            return _Marks({"flip to make every edge attract": witness.flips}, [])
        case Balance():
            return _marks(witness.cycle)
        case OddMinor():
            groups = {f"branch set {place}": part for place, part in enumerate(witness.branch_sets, 1)}
            return _Marks(groups, [*witness.trees, *witness.links])
        case list() | tuple() | np.ndarray():
            cycle = list(witness)
            return _Marks({"frustrated cycle": cycle}, list(zip(cycle, cycle[1:] + cycle[:1], strict=True)))
    raise InputError(f"witness must be a report, an odd minor or a cycle, not a {type(witness).__name__}.")


def _layout(graph: SignedGraph) -> np.ndarray:
    if graph.n_vertices > MOST_VERTICES:
        raise TooLargeError(f"A drawing places up to {MOST_VERTICES:,} vertices, not {graph.n_vertices:,}.")
    import networkx as nx

    plain = nx.empty_graph(graph.n_vertices)
    plain.add_edges_from(graph.edges.tolist())
    by_distance = 2 < len(plain) <= _MOST_PLACED_BY_DISTANCE and nx.is_connected(plain)
    places = nx.kamada_kawai_layout(plain) if by_distance else nx.spring_layout(plain, seed=0)
    return np.array([places[vertex] for vertex in plain]).reshape(-1, 2)


def _around(graph: SignedGraph, centre: list[int]) -> tuple[SignedGraph, np.ndarray]:
    """Put these vertices on a circle, where no edge among them hides another, and the rest outside it."""
    shown = np.arange(graph.n_vertices)
    if graph.n_vertices > MOST_VERTICES:
        graph = graph.subgraph(np.isin(graph.edges[:, 0], centre) | np.isin(graph.edges[:, 1], centre))
        shown = np.unique(graph.edges)
    places = np.full(graph.n_vertices, np.nan, complex)  # NaN is not drawn
    places[shown] = _layout(SignedGraph(len(shown), np.searchsorted(shown, graph.edges), graph.negative)) @ [1, 1j]
    others = np.setdiff1d(shown, centre)
    offsets = places[others] - places[centre].mean()
    outward = np.argsort(np.argsort(np.abs(offsets))) / max(len(others), 1)
    places[others] = np.exp(1j * np.angle(offsets)) * (1.4 + outward)
    places[centre] = np.exp(2j * np.pi * np.arange(len(centre)) / len(centre))
    return graph, np.column_stack([places.real, places.imag])


def _given(positions: Any, keys: list[Any], names: list[Any]) -> np.ndarray:
    if hasattr(positions, "keys"):
        known = names if all(name in positions for name in names) else keys
        positions = [positions[vertex] for vertex in known if vertex in positions]
    points = finite_array(positions, "positions")
    if points.shape != (len(keys), 2):
        raise InputError(f"positions must give two coordinates for each of the {len(keys):,} vertices.")
    return points


def _draw_edges(ax: Any, graph: SignedGraph, points: np.ndarray, bold: np.ndarray) -> None:
    from matplotlib.collections import LineCollection

    for repels, name, colour, dashes in (False, "attracts", _ATTRACTS, "-"), (True, "repels", _REPELS, "--"):
        label = name
        for marked, width, alpha in (True, 2.6, 1.0), (False, 0.9, 0.3 if bold.any() else 0.8):
            ends = graph.edges[(graph.negative == repels) & (bold == marked)]
            if len(ends):
                style = {"colors": colour, "linestyles": dashes, "linewidths": width, "alpha": alpha}
                ax.add_collection(LineCollection(list(points[ends]), label=label, zorder=1 + marked, **style))
                label = ""


def _draw_vertices(ax: Any, points: np.ndarray, names: list[Any], groups: dict[str, list[int]]) -> None:
    few = len(points) <= _MOST_NAMED
    size = 110 if few else max(2000 / np.isfinite(points[:, 0]).sum(), 3)
    ax.scatter(*points.T, s=size, c="white", edgecolors="0.4", linewidths=0.6, zorder=3)
    for (name, group), colour in zip(groups.items(), _GROUP_COLOURS, strict=False):
        ax.scatter(*points[group].T, s=max(size, 45), c=colour, edgecolors="black", label=name, zorder=4)
    marked = [vertex for group in groups.values() for vertex in group]
    backing = {"facecolor": "white", "edgecolor": "none", "alpha": 0.7, "pad": 0.5}
    for vertex in range(len(points)) if few else marked if len(marked) <= _MOST_NAMED else ():
        place = {"xytext": (0, 7), "textcoords": "offset points", "ha": "center", "va": "bottom"}
        ax.annotate(str(names[vertex]), points[vertex], fontsize=8, parse_math=False, bbox=backing, zorder=5, **place)
