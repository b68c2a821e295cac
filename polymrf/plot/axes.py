"""Getting axes, with matplotlib imported on first use."""

from typing import Any

from polymrf.io.extras import optional


def require_matplotlib() -> None:
    optional("matplotlib", "Plotting")


def axes_or_new(ax: Any, figsize: Any = None) -> Any:
    if ax is not None:
        return ax
    require_matplotlib()
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=figsize, layout="constrained")[1]
