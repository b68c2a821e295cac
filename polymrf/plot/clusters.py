"""Drawing a clustering, with the edges that it leaves unsatisfied."""

from typing import Any

import numpy as np

from polymrf.errors import InputError
from polymrf.plot.axes import axes_or_new
from polymrf.plot.names import write_name
from polymrf.plot.signed import ATTRACTS, MOST_NAMED, REPELS, given_positions
from polymrf.solvers.multicut.api import Clustering

_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))
_MOST_EDGES = 20_000  # of each kind; the heaviest are drawn
_SPACING = 1.5  # between clusters, beside that within one


def draw_clusters(clustering: Any, ax: Any = None, *, positions: Any = None) -> Any:
    """Colour the vertices by cluster, mark the unsatisfied edges, and return the matplotlib axes.

    Parameters
    ----------
    clustering
        What `multicut` or `max_modularity` returned.
    positions : (n, 2) array_like, or a mapping from vertices to points, optional
        By default each cluster is a disc, with the largest in the middle.

    Examples
    --------
    >>> import polymrf as pm
    >>> from matplotlib.figure import Figure
    >>> parts = pm.multicut([[0, 1], [1, 2], [0, 2]], [3, 1, -2])
    >>> ax = pm.plot.draw_clusters(parts, Figure().add_subplot())
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['attracts', 'attracts, but is cut']
    """
    found = getattr(clustering, "result", clustering)
    if not isinstance(found, Clustering):
        raise InputError(f"clustering must come from multicut or max_modularity, not be a {type(clustering).__name__}.")
    problem, labels, cut, names = found.problem, found.labels, found.cut, list(found.named_labels)
    points = _discs(labels) if positions is None else given_positions(positions, names, names)
    ax = axes_or_new(ax, (7, 6))
    from matplotlib import colormaps
    from matplotlib.collections import LineCollection

    attracts, is_signed = problem.weights > 0, found is clustering  # modularity repels wherever there is no edge
    kinds = (
        ("attracts", attracts & ~cut, "0.65", "-"),
        ("attracts, but is cut", attracts & cut, ATTRACTS, "-"),
        ("repels, but is not cut", (problem.weights < 0) & ~cut & is_signed, REPELS, "--"),
    )
    for name, marked, colour, dashes in kinds:
        edges = np.flatnonzero(marked)
        edges = edges[np.argsort(-np.abs(problem.weights[edges]), kind="stable")[:_MOST_EDGES]]
        if len(edges):
            style = {"colors": colour, "linestyles": dashes, "linewidths": np.clip(12 / len(edges) ** 0.5, 0.15, 1.2)}
            ax.add_collection(LineCollection(list(points[problem.edges[edges]]), label=name, zorder=1, **style))
    rank = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]
    size = np.clip(6000 / max(len(labels), 1), 0.5, 110)
    ax.scatter(*points.T, s=size, c=colormaps["tab20"]((2 * rank + rank // 10) % 20), linewidths=0, zorder=2)
    for vertex in range(len(names) if len(names) <= MOST_NAMED else 0):
        write_name(ax, names[vertex], points[vertex], 7, fontsize=8)
    if ax.get_legend_handles_labels()[0]:
        for line in ax.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, frameon=False).get_lines():
            line.set_linewidth(1.2)
    if positions is None:
        ax.set_aspect("equal", adjustable="datalim")
    ax.set_title(f"{found.n_clusters:,} clusters, {found.status}")
    ax.set_axis_off()
    return ax


def _discs(labels: np.ndarray) -> np.ndarray:
    """Fill each cluster's disc like a sunflower, and set the discs in rings by size."""
    sizes, order = np.bincount(labels), np.argsort(labels, kind="stable")
    place = np.argsort(order) - (np.cumsum(sizes) - sizes)[labels]
    centres, radii = np.zeros(len(sizes), complex), np.sqrt(sizes) + _SPACING / 2
    ring, outer, angle = 0.0, 0.0, np.inf
    for cluster in np.argsort(-sizes, kind="stable").tolist():
        radius = radii[cluster]
        width = 2 * np.arcsin(radius / ring) if ring else 2 * np.pi
        if angle + width > 2 * np.pi + 1e-9:
            ring, angle = outer and outer + radius, 0.0
            outer, width = ring + radius, 2 * np.arcsin(radius / ring) if ring else 2 * np.pi
        centres[cluster], angle = ring * np.exp(1j * (angle + width / 2)), angle + width
    points = centres[labels] + np.sqrt(place + 0.5 * (sizes[labels] > 1)) * np.exp(1j * _GOLDEN_ANGLE * place)
    return np.column_stack([points.real, points.imag])
