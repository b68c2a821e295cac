"""Names on a drawing of a graph."""

from typing import Any


def write_name(ax: Any, name: Any, point: Any, gap: float, **style: Any) -> None:
    """Write a name `gap` points above a point, as plain text that stays legible across lines."""
    backing = {"facecolor": "white", "edgecolor": "none", "alpha": 0.75, "pad": 0.5}
    place = {"xytext": (0, gap), "textcoords": "offset points", "ha": "center", "va": "bottom"}
    ax.annotate(str(name), point, parse_math=False, bbox=backing, zorder=5, **place, **style)
