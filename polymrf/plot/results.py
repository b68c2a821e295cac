"""Drawing what `solve`, `relax` and `min_marginals` return."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from polymrf.arrays import integer_array
from polymrf.errors import InputError
from polymrf.plot.axes import axes_or_new
from polymrf.solvers.core.result import Result

if TYPE_CHECKING:
    from polymrf.solvers.marginals import MinMarginals

_MOST_MARKED = 40
_MOST_TICKS, _MOST_TIME_TICKS = 10, 5
_MOST_COLOURS = 256
_FRACTIONAL = "#d62728"
_SHOWN_IN_FULL = 95  # percent of the margins, so that a few huge ones do not darken the rest


def draw_history(result: Result, ax: Any = None, *, against: str = "seconds", label: str | None = None) -> Any:
    """Draw the best energy and the lower bound as they close in, and return the matplotlib axes.

    Parameters
    ----------
    against : {"seconds", "iteration"}
    label : str, optional
        Names this run in the legend and gives both its curves one colour, to compare runs on the same axes.

    Examples
    --------
    >>> from polymrf.plot import draw_history
    >>> import polymrf as pm
    >>> from matplotlib.figure import Figure
    >>> model = pm.Model()
    >>> model.add_unary(model.add_variables(1), [[3, 2]])
    >>> [line.get_label() for line in draw_history(pm.solve(model), Figure().add_subplot()).lines]
    ['energy', 'lower bound']
    """
    _require_result(result)
    if against not in ("seconds", "iteration"):
        raise InputError(f"against must be 'seconds' or 'iteration', not {against!r}.")
    ax, history, colour = axes_or_new(ax), result.history, None
    times = np.append(history[against], result.seconds if against == "seconds" else len(history))
    marker = "o" if len(history) <= _MOST_MARKED else None
    for field, name, style in ("energy", "energy", "-"), ("bound", "lower bound", "--"):
        values = np.append(history[field], getattr(result, field))
        known = np.isfinite(values)
        name = (f"{label}: {name}" if label else name) + ("" if known.any() else " (none finite)")
        (line,) = ax.step(times[known], values[known], style, where="post", marker=marker, ms=3, c=colour, label=name)
        colour = line.get_color() if label else None
    ax.set(xlabel=against, ylabel="energy", title="" if label else _summary(result))
    ax.update_datalim([(0, 0)], updatey=False)
    ax.locator_params(axis="x", nbins=_MOST_TIME_TICKS, integer=against == "iteration")
    ax.legend()
    return ax


def draw_labelling(labels: Result | ArrayLike, grid: ArrayLike | None = None, ax: Any = None, **style: Any) -> Any:
    """Draw a labelling as an image with a colour bar, and return the matplotlib axes.

    Parameters
    ----------
    labels : Result or array_like of int
    grid : (rows, columns) array_like of int, or a shape
        The variables to show, as `Model.add_variables` returned them; a slice of a volume will do.
        Not needed if `labels` is an image already.
    **style
        For ``imshow``, such as `cmap`.

    Examples
    --------
    >>> from polymrf.plot import draw_labelling
    >>> from matplotlib.figure import Figure
    >>> draw_labelling([0, 1, 1, 2], (2, 2), Figure().add_subplot()).images[0].get_array().tolist()
    [[0, 1], [1, 2]]
    """
    given = labels.labels if isinstance(labels, Result) else labels
    if given is None:
        raise InputError("The result has no feasible labelling to draw.")
    values = integer_array(given, "labels")
    image = _on_grid(values, grid)
    ax, least, most = axes_or_new(ax), min(int(values.min()), 0), max(int(values.max()), 1)
    from matplotlib import colormaps
    from matplotlib.ticker import MaxNLocator

    colours = colormaps["viridis"].resampled(min(most - least + 1, _MOST_COLOURS))
    limits = {} if "norm" in style else {"vmin": least - 0.5, "vmax": most + 0.5}
    defaults = {"cmap": colours, "interpolation": "nearest"} | limits
    ticks = MaxNLocator(_MOST_TICKS, integer=True)
    ax.figure.colorbar(ax.imshow(image, **defaults | style), ax=ax, label="label", ticks=ticks, shrink=0.8)
    ax.set(xticks=[], yticks=[])
    return ax


def draw_fractional(result: Result, grid: ArrayLike, ax: Any = None) -> Any:
    """Mark in red where a relaxation is fractional, over its likeliest labels in grey; return the matplotlib axes.

    `grid` is as in `draw_labelling`.
    """
    _require_result(result)
    if result.marginals is None:
        raise InputError("The result has no pseudomarginals. Run relax to the end, with method 'auto' or 'highs'.")
    fractional = np.zeros(len(result.marginals), bool)
    fractional[result.fractional] = True
    marked, ax = _on_grid(fractional, grid), axes_or_new(ax)
    from matplotlib.colors import LinearSegmentedColormap

    greys = LinearSegmentedColormap.from_list("labels", ["0.55", "0.95"]).with_extremes(bad=_FRACTIONAL)
    likeliest = np.ma.array(_on_grid(result.marginals.argmax(axis=1), grid), mask=marked)
    ax.imshow(likeliest, cmap=greys, vmin=0, vmax=max(result.marginals.shape[1] - 1, 1), interpolation="nearest")
    ax.set(xticks=[], yticks=[], title=f"{marked.sum():,} of {marked.size:,} fractional (red)")
    return ax


def draw_confidence(table: MinMarginals, grid: ArrayLike, ax: Any = None, *, proved: bool = True) -> Any:
    """Draw how much more each variable's next best label costs, and return the matplotlib axes.

    `table` comes from `polymrf.min_marginals`, and `grid` is as in `draw_labelling`. Red marks a margin of 0.

    Parameters
    ----------
    proved : bool
        Show `table.confidence`, which the true margin is at least. Otherwise show the margin over the best other
        labelling found, which it is at most, and which says more where the model's gap is wide.

    Examples
    --------
    >>> from polymrf.plot import draw_confidence
    >>> import polymrf as pm
    >>> from matplotlib.figure import Figure
    >>> model = pm.Model()
    >>> x = model.add_variables((1, 2))
    >>> model.add_unary(x, [[[0, 3], [2, 0]]])
    >>> draw_confidence(pm.min_marginals(model), x, Figure().add_subplot()).images[0].get_array().tolist()
    [[3.0, 2.0]]
    """
    from polymrf.solvers.marginals import MinMarginals

    if not isinstance(table, MinMarginals):
        raise InputError(f"table must come from polymrf.min_marginals, not be a {type(table).__name__}.")
    if table.labels is None:
        raise InputError("The table has no feasible labelling whose confidence could be drawn.")
    margin, ax = _on_grid(table.confidence if proved else table.margins(table.upper), grid), axes_or_new(ax)
    from matplotlib import colormaps

    shown = margin[(margin > 0) & (margin < np.inf)]
    most = float(np.percentile(shown, _SHOWN_IN_FULL)) if len(shown) else 1.0
    image = np.ma.array(np.where(margin < np.inf, margin, 2 * most), mask=margin == 0)
    colours = colormaps["viridis"].with_extremes(bad=_FRACTIONAL)
    drawn = ax.imshow(image, cmap=colours, vmin=0, vmax=most, interpolation="nearest")
    side = "" if table.exact else ", at least" if proved else ", at most"
    ax.figure.colorbar(drawn, ax=ax, label=f"extra cost of another label{side}", extend="max", shrink=0.8)
    ax.set(xticks=[], yticks=[], title=f"{np.sum(margin == 0):,} of {margin.size:,} with no margin (red)")
    return ax


def _require_result(result: Any) -> None:
    if not isinstance(result, Result):
        raise InputError(f"result must come from polymrf.solve or polymrf.relax, not be a {type(result).__name__}.")


def _summary(result: Result) -> str:
    if result.status == "infeasible":
        return result.status
    return f"{result.status}: energy {result.energy:.8g}, bound {result.bound:.8g}"


def _on_grid(values: np.ndarray, grid: ArrayLike | None) -> np.ndarray:
    variables = np.arange(values.size).reshape(values.shape) if grid is None else integer_array(grid, "grid")
    if grid is not None and variables.shape == (2,):
        if variables.min() < 1 or variables.prod() != values.size:
            raise InputError(
                f"A grid of shape ({variables[0]}, {variables[1]}) does not hold {values.size:,} variables."
            )
        variables = np.arange(values.size).reshape(variables)
    if variables.ndim != 2 or not variables.size:
        raise InputError("grid must be a two-dimensional array of variables, or a shape (rows, columns).")
    if variables.min() < 0 or variables.max() >= values.size:
        raise InputError(f"grid must hold variables from 0 to {values.size - 1}.")
    return values.ravel()[variables]
