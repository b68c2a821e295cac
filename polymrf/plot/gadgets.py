"""Drawing a circuit: each object is a box of three labels, and each allowed pair is a line."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from scipy.optimize import minimize

import gadgets
from gadgets.circuit import ALL
from polymrf.arrays import finite_array
from polymrf.errors import InputError, TooLargeError
from polymrf.plot.axes import axes_or_new

MOST_OBJECTS = 400
_LABEL_GAP, _RADIUS = 0.2, 0.075
_INK, _FILL, _TERMINAL = "#222222", "#f2f2f2", "#c0392b"


def draw_circuit(
    circuit: gadgets.Circuit | gadgets.Gadget,
    ax: Any = None,
    *,
    positions: Any = None,
    marginals: Sequence[Any] | None = None,
    names: Mapping[tuple[int, int], str] | None = None,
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

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> ax = draw_circuit(gadgets.elementary.addition(), Figure().add_subplot())
    >>> [text.get_text() for text in ax.texts]
    ['a', 'b', 'c']
    """
    if isinstance(circuit, gadgets.Gadget):
        names = dict(zip(circuit.terminals, "abcdefghijklmnopqrstuvwxyz", strict=False)) if names is None else names
        circuit = circuit.circuit
    if circuit.n_objects > MOST_OBJECTS:
        raise TooLargeError(f"A drawing holds up to {MOST_OBJECTS} objects, not {circuit.n_objects:,}.")
    centres = _layout(circuit) if positions is None else _by_object(positions, "positions", (circuit.n_objects, 2))
    masses = None if marginals is None else _by_object(marginals, "marginals", (circuit.n_objects, 3))
    ax = axes_or_new(ax, np.minimum(np.ptp(centres, axis=0) + 1.5, 30) if len(centres) else None)
    spots = centres[:, None, :] + np.array([[(label - 1) * _LABEL_GAP, 0] for label in ALL])
    _draw_pairs(ax, circuit, spots)
    _draw_objects(ax, circuit, spots, masses)
    for (u, label), name in (names or {}).items():
        backing = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 0.5}
        ax.text(*(spots[u, label] + (0, 0.16)), name, ha="center", va="bottom", color=_TERMINAL, bbox=backing, zorder=5)
    ax.set_aspect("equal")
    ax.margins(0.08)
    ax.autoscale_view()
    ax.set_axis_off()
    return ax


def _by_object(values: Any, name: str, shape: tuple[int, int]) -> np.ndarray:
    array = finite_array(values, name)
    if array.shape != shape:
        raise InputError(f"{name} must have shape {shape}, not {array.shape}.")
    return array


def _draw_pairs(ax: Any, circuit: gadgets.Circuit, spots: np.ndarray) -> None:
    from matplotlib.collections import LineCollection

    lines = [
        (spots[edge.tail, row], spots[edge.head, column])
        for edge, row, column in product(circuit.edges, ALL, ALL)
        if edge.allows(row, column)
    ]
    ax.add_collection(LineCollection(lines, colors=_INK, linewidths=0.7, zorder=2))


def _draw_objects(ax: Any, circuit: gadgets.Circuit, spots: np.ndarray, masses: np.ndarray | None) -> None:
    from matplotlib.patches import Circle, Rectangle, Wedge

    for u, allowed in enumerate(circuit.allowed):
        ax.add_patch(Rectangle(spots[u, 0] - 0.13, 2 * _LABEL_GAP + 0.26, 0.26, facecolor=_FILL, edgecolor=_INK))
        for label in ALL:
            x, y = spots[u, label]
            ax.add_patch(Circle((x, y), _RADIUS, facecolor="white", edgecolor=_INK, zorder=3))
            if masses is not None and masses[u, label] > 0:
                ax.add_patch(Wedge((x, y), _RADIUS, 90, 90 + 360 * masses[u, label], facecolor=_TERMINAL, zorder=4))
            if label not in allowed:
                for slope in -_RADIUS, _RADIUS:
                    ax.plot([x - _RADIUS, x + _RADIUS], [y - slope, y + slope], color=_INK, linewidth=1, zorder=4)


def _layout(circuit: gadgets.Circuit) -> np.ndarray:
    """Keep joined objects at different heights, as the lines between boxes side by side would overlap."""
    import networkx as nx

    graph, n_objects = gadgets.to_graph(circuit), circuit.n_objects
    depth = np.zeros(n_objects)
    for u in range(n_objects):
        depth[u] = max((depth[v] + 1 for v in graph[u] if v < u), default=0)
    for u in np.flatnonzero(depth == 0).tolist():
        depth[u] = min((depth[v] - 1 for v in graph[u]), default=0)
    # Stress minimisation: distances on the page should follow distances in the graph.
    distance = np.minimum(nx.floyd_warshall_numpy(graph, weight=None), math.sqrt(n_objects) * 2 + 1) * 1.25
    weight = np.divide(1, distance**2, out=np.zeros_like(distance), where=distance > 0)
    tails, heads = np.array([(edge.tail, edge.head) for edge in circuit.edges], int).reshape(-1, 2).T

    def stress(flat: np.ndarray) -> tuple[float, np.ndarray]:
        points = flat.reshape(-1, 2)
        between = points[:, None] - points
        length = np.linalg.norm(between, axis=2) + 1e-9
        crowding = np.maximum(0.95 - length, 0) * (weight > 0)
        pull = (weight * (length - distance) - 4 * crowding) / length
        gradient = 4 * (pull[..., None] * between).sum(axis=1)
        rise = points[tails, 1] - points[heads, 1]
        flatness = np.maximum(0.7 - np.abs(rise), 0)
        np.add.at(gradient[:, 1], np.r_[tails, heads], np.outer([-16, 16], flatness * np.sign(rise)).ravel())
        return (weight * (length - distance) ** 2 + 4 * crowding**2).sum() + 8 * (flatness**2).sum(), gradient.ravel()

    if not n_objects:
        return np.zeros((0, 2))
    rng = np.random.default_rng(0)
    starts = (np.column_stack([rng.normal(size=n_objects), -depth]).ravel() for _ in range(8 if n_objects < 80 else 1))
    return min(
        (minimize(stress, start, jac=True, method="L-BFGS-B") for start in starts), key=lambda fit: fit.fun
    ).x.reshape(-1, 2)
