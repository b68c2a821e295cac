"""Bounding a model by one relaxation."""

import importlib
from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from polymrf.errors import InputError
from polymrf.model import Model
from polymrf.solvers.result import Result
from polymrf.solvers.tracker import Tracker

# Each is imported when chosen, so that a run loads only the libraries it needs.
_LOCAL_METHODS = {
    "auto": ("explicit", "solve_local_lp"),
    "highs": ("explicit", "solve_local_lp"),
    "trws": ("trws", "trws"),
    "roof": ("roof", "roof_duality"),
}


def relax(
    model: Model,
    relaxation: str | int = "local",
    method: str = "auto",
    *,
    time_limit: float | None = None,
    tolerance: float = 1e-6,
    max_iterations: int | None = None,
    threads: int | None = None,
    callback: Callable[[Any], Any] | None = None,
    progress: bool = False,
    warm_start: Result | ArrayLike | None = None,
) -> Result:
    """Bound the least energy from below by a relaxation, and round it to a labelling.

    Parameters
    ----------
    relaxation : "local", "cycles" or int
        The local polytope, the same with all cycle inequalities, or a Sherali-Adams level.
    method : {"auto", "highs", "trws", "roof"}
        "trws" is the quickest to a good bound, but may stall below the relaxation's optimum.
    time_limit : float, optional
        Seconds. The bound is valid whenever the solver stops, Ctrl-C included.
    tolerance : float
        The gap at which to stop, relative to the excess over the sum of each term's least cost.
        0 turns off every early stop but a closed gap.
    max_iterations : int, optional
    threads : int, optional
        At most this many; by default every core. The answer does not depend on it.
    callback : callable, optional
        Called with each new row of the history. It stops the solver by returning True.
    progress : bool
        Show a progress bar.
    warm_start : Result or array_like, optional
        An earlier result for the same variables, or a labelling.

    Examples
    --------
    >>> model = Model()
    >>> x = model.add_variables(3)
    >>> model.add_pairwise([[0, 1], [1, 2], [0, 2]], [[1, 0], [0, 1]])
    >>> result = relax(model)
    >>> result.bound, result.energy, result.status
    (0.0, 1.0, 'unproved')
    """
    if method not in _LOCAL_METHODS:
        raise InputError(f"method must be one of {', '.join(map(repr, _LOCAL_METHODS))}, not {method!r}.")
    if relaxation != "local":
        raise InputError(f"relaxation must be 'local', not {relaxation!r}.")
    options = {"time_limit": time_limit, "max_iterations": max_iterations, "threads": threads, "callback": callback}
    with Tracker(model, tolerance=tolerance, progress=progress, warm_start=warm_start, **options) as tracker:
        if not tracker.finished:
            module, function = _LOCAL_METHODS[method]
            getattr(importlib.import_module(f"polymrf.solvers.{module}"), function)(tracker.graph, tracker)
        return tracker.result()
