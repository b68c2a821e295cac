"""Drawing a circuit: each object is a box of three labels, and each allowed pair is a line."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise, product
from string import ascii_lowercase
from typing import Any

import numpy as np

import gadgets
from gadgets.edges import ALL
from polymrf.arrays import finite_array
from polymrf.errors import InputError, TooLargeError
from polymrf.plot.axes import axes_or_new
from polymrf.plot.names import write_name

MOST_OBJECTS = 400
# Lengths, in units of the least distance between two boxes' centres.
_LABEL_GAP, _RADIUS, _PADDING, _EDGE_LENGTH, _LEAST_RISE = 0.2, 0.075, 0.13, 1.25, 0.8
_MARGIN, _MOST_INCHES = 1.5, 30
_POINTS_FOR_FULL_INK = 50  # where a unit of length gets fewer, lines thin out so that they do not merge
_MOST_OBJECTS_FOR_RESTARTS, _RESTARTS, _LAYOUT_STEPS = 80, 8, 300
_CROWDING_WEIGHT, _FLATNESS_WEIGHT = 4, 8
_INK, _FILL, _TERMINAL = "#222222", "#f2f2f2", "#c0392b"
# For each kind of gadget: the mark on it, and its colour.
_STYLES = {
    "variable": ("v{}", "#f0e442"),
    "one": ("1", "#bbbbbb"),
    "zero": ("0", "#bbbbbb"),
    "COPY": ("=", "#e69f00"),
    "ADDITION": ("+", "#56b4e9"),
    "EQUALITY": ("a=b", "#d98880"),
    "POWERS": ("×2", "#cc79a7"),
    "NEGPOWERS": ("÷2", "#5fc9a8"),
    "crossing": ("><", "#b0a0e0"),
}
_HALO, _HALO_OPACITY, _MARK_POINTS = 0.42, 0.3, 12


def draw_circuit(
    circuit: gadgets.Circuit | gadgets.Gadget,
    ax: Any = None,
    *,
    positions: Any = None,
    marginals: Sequence[Any] | None = None,
    names: Mapping[tuple[int, int], str] | None = None,
    by_gadget: bool | None = None,
) -> Any:
    """Draw a gadget or a circuit of up to 400 objects, and return the matplotlib axes.

    Labels 0, 1 and 2 run from left to right, and a forbidden label is crossed out.

    Parameters
    ----------
    positions : (n, 2) array_like, optional
        The boxes' centres, which should be at least 1 apart. By default joined objects are placed near each other.
    marginals : (n, 3) array_like, optional
        Pseudomarginals, shown by how much of each label's circle is filled.
    names : mapping, optional
        Text for some (object, label) pairs. A gadget's terminals are named a, b, c, ... by default.
    by_gadget : bool, optional
        Whether to shade and mark each gadget, with a legend. By default this is done for a circuit, but not for a
        single `Gadget`.

    Examples
    --------
    >>> import gadgets
    >>> from polymrf.plot import draw_circuit
    >>> from matplotlib.figure import Figure
    >>> ax = draw_circuit(gadgets.elementary.addition(), Figure().add_subplot())
    >>> [text.get_text() for text in ax.texts]
    ['a', 'b', 'c']
    """
    terminals: list[tuple[int, int]] = []
    by_gadget = not isinstance(circuit, gadgets.Gadget) if by_gadget is None else by_gadget
    if isinstance(circuit, gadgets.Gadget):
        circuit, terminals = circuit
    names = dict(zip(terminals, ascii_lowercase, strict=False)) if names is None else names
    _check(circuit, names)
    if positions is None:
        centres = _layout(circuit, [u for u, _ in terminals])
    else:
        centres = _by_object(positions, "positions", (circuit.n_objects, 2))
    masses = None if marginals is None else _by_object(marginals, "marginals", (circuit.n_objects, len(ALL)))
    extent = _MARGIN + (np.ptp(centres, axis=0) if len(centres) else np.zeros(2))
    ax = axes_or_new(ax, extent * min(1, _MOST_INCHES / extent.max()))
    points_a_unit = min(ax.bbox.size / extent) * 72 / ax.figure.dpi
    line_width = min(1, points_a_unit / _POINTS_FOR_FULL_INK)
    spots = centres[:, None, :] + np.array([[(label - 1) * _LABEL_GAP, 0] for label in ALL])
    _draw_pairs(ax, circuit, spots, line_width)
    _draw_objects(ax, circuit, spots, masses, line_width)
    if by_gadget:
        _draw_gadgets(ax, circuit, centres, min(1, 2 * line_width))
    for (u, label), name in names.items():
        write_name(ax, name, spots[u, label] + (0, _PADDING), 2, color=_TERMINAL)
    ax.set_aspect("equal")
    ax.margins(0.08)
    ax.autoscale_view()
    ax.set_axis_off()
    return ax


def _check(circuit: Any, names: Mapping[tuple[int, int], str]) -> None:
    if not isinstance(circuit, gadgets.Circuit):
        raise InputError(f"circuit must be a Circuit or a Gadget, not a {type(circuit).__name__}.")
    if circuit.n_objects > MOST_OBJECTS:
        raise TooLargeError(f"A drawing holds up to {MOST_OBJECTS} objects, not {circuit.n_objects:,}.")
    if unknown := set(names) - set(product(range(circuit.n_objects), ALL)):
        raise InputError(f"names has the key {unknown.pop()!r}, which is no (object, label) pair of the circuit.")


def _by_object(values: Any, name: str, shape: tuple[int, int]) -> np.ndarray:
    array = finite_array(values, name)
    if array.shape != shape:
        raise InputError(f"{name} must have shape {shape}, not {array.shape}.")
    return array


def _draw_pairs(ax: Any, circuit: gadgets.Circuit, spots: np.ndarray, line_width: float) -> None:
    from matplotlib.collections import LineCollection

    lines = [
        (spots[edge.tail, row], spots[edge.head, column])
        for edge, row, column in product(circuit.edges, ALL, ALL)
        if edge.allows(row, column)
    ]
    ax.add_collection(LineCollection(lines, colors=_INK, linewidths=0.7 * line_width, zorder=2))


def _draw_objects(
    ax: Any, circuit: gadgets.Circuit, spots: np.ndarray, masses: np.ndarray | None, line_width: float
) -> None:
    from matplotlib.collections import PatchCollection
    from matplotlib.patches import Circle, Rectangle, Wedge

    boxes = [Rectangle(first - _PADDING, 2 * (_LABEL_GAP + _PADDING), 2 * _PADDING) for first in spots[:, 0]]
    circles = [Circle(spot, _RADIUS) for spot in spots.reshape(-1, 2)]
    ink: dict[str, Any] = {"edgecolor": _INK, "linewidth": line_width}
    ax.add_collection(PatchCollection(boxes, facecolor=_FILL, zorder=1, **ink))
    ax.add_collection(PatchCollection(circles, facecolor="white", zorder=3, **ink))
    if masses is not None:
        filled = zip(spots[masses > 0], masses[masses > 0], strict=True)
        wedges = [Wedge(spot, _RADIUS, 90, 90 + 360 * mass) for spot, mass in filled]
        ax.add_collection(PatchCollection(wedges, facecolor=_TERMINAL, edgecolor="none", zorder=4))
    for u, label in product(range(circuit.n_objects), ALL):
        if label not in circuit.allowed[u]:
            x, y = spots[u, label]
            for rise in -_RADIUS, _RADIUS:
                ax.plot([x - _RADIUS, x + _RADIUS], [y - rise, y + rise], color=_INK, linewidth=line_width, zorder=4)


def _draw_gadgets(ax: Any, circuit: gadgets.Circuit, centres: np.ndarray, text_scale: float) -> None:
    """Shade each gadget's objects as one shape, and mark it just below its lowest box."""
    from matplotlib.patches import Patch, Polygon
    from scipy.spatial import ConvexHull

    turns = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    ring, legend = _HALO * np.column_stack([np.cos(turns), 0.7 * np.sin(turns)]), {}
    for (kind, first), (_, end) in pairwise([*circuit.parts, ("", circuit.n_objects)]):
        mark, colour = _STYLES.get(kind, (kind, _FILL))
        shade: dict[str, Any] = {"facecolor": colour, "edgecolor": colour, "alpha": _HALO_OPACITY, "zorder": 0}
        legend[kind] = Patch(label=f"{mark.format('')}  {kind}", **shade)
        for members in np.arange(first, end).reshape((-1, 1) if kind == "variable" else (1, -1)):
            outline = (centres[members, None] + ring).reshape(-1, 2)
            ax.add_patch(Polygon(outline[ConvexHull(outline).vertices], **shade))
            lowest = centres[members[centres[members, 1].argmin()]] - (0, _PADDING)
            size = _MARK_POINTS * text_scale
            write_name(ax, mark.format(members[0]), lowest, -size - 2, fontsize=size, fontweight="bold")
    if legend:
        ax.legend(handles=list(legend.values()), loc="upper center", bbox_to_anchor=(0.5, 0.02), ncols=4, frameon=False)


def _layout(circuit: gadgets.Circuit, terminals: list[int]) -> np.ndarray:
    """Place the boxes so that distances on the page follow those in the graph, with the inputs at the top."""
    import networkx as nx
    from scipy.optimize import minimize

    graph, n_objects = gadgets.to_graph(circuit), circuit.n_objects
    if not n_objects:
        return np.zeros((0, 2))
    hops = nx.floyd_warshall_numpy(graph, weight=None)
    for u, v in pairwise(terminals):  # drawn a little closer, the terminals come out in order around the gadget
        hops[u, v] = hops[v, u] = min(hops[u, v], 1 + hops[u, v] / 2)
    # With a cap on distances, a long chain curls up and separate parts stay on the page.
    wanted = np.minimum(hops, 2 * math.sqrt(n_objects) + 1) * _EDGE_LENGTH
    ends = np.array(graph.edges, int).reshape(-1, 2)
    rng, heights, fits = np.random.default_rng(0), -_depths(graph), []
    for _ in range(_RESTARTS if n_objects < _MOST_OBJECTS_FOR_RESTARTS else 1):
        start = np.concatenate([rng.normal(size=n_objects), heights])
        fits.append(minimize(_stress, start, (wanted, ends), "L-BFGS-B", jac=True, options={"maxiter": _LAYOUT_STEPS}))
    return min(fits, key=lambda fit: fit.fun).x.reshape(2, -1).T


def _depths(graph: Any) -> np.ndarray:
    """Put each object a step below the earlier ones that it is joined to, and an input just above its first use."""
    depth = np.zeros(len(graph))
    for u in graph:
        depth[u] = max((depth[v] + 1 for v in graph[u] if v < u), default=0)
    for u in np.flatnonzero(depth == 0).tolist():
        depth[u] = min((depth[v] - 1 for v in graph[u]), default=0)
    return depth


def _stress(coordinates: np.ndarray, wanted: np.ndarray, ends: np.ndarray) -> tuple[float, np.ndarray]:
    """Return how bad a layout is, and the gradient. `coordinates` has every x, then every y."""
    x, y = coordinates.reshape(2, -1)
    across, up = x[:, None] - x, y[:, None] - y
    length = np.sqrt(across**2 + up**2) + 1e-9
    weight = np.divide(1, wanted**2, out=np.zeros_like(wanted), where=wanted > 0)
    stretch, crowding = length - wanted, np.maximum(1 - length, 0) * (wanted > 0)
    pull = 4 * (weight * stretch - _CROWDING_WEIGHT * crowding) / length  # each pair is counted from both sides
    gradient = np.array([(pull * across).sum(axis=1), (pull * up).sum(axis=1)])
    # The lines between two boxes side by side would lie on top of each other.
    rise = y[ends[:, 0]] - y[ends[:, 1]]
    flatness = np.maximum(_LEAST_RISE - np.abs(rise), 0)
    np.add.at(gradient[1], ends, np.outer(2 * _FLATNESS_WEIGHT * flatness * np.sign(rise), [-1, 1]))
    value = (weight * stretch**2 + _CROWDING_WEIGHT * crowding**2).sum() + _FLATNESS_WEIGHT * (flatness**2).sum()
    return value, gradient.ravel()
