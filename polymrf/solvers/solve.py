"""Finding the best labelling, with a proof where there is time for one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from polymrf.model import Model
from polymrf.solvers.core.call import Call
from polymrf.solvers.core.result import Result
from polymrf.solvers.primal.local_search import cheapest_labels
from polymrf.solvers.schedule import solve_graph


def solve(
    model: Model,
    time_limit: float | None = None,
    *,
    tolerance: float | None = None,
    threads: int | None = None,
    callback: Callable[[Any], Any] | None = None,
    progress: bool = False,
    warm_start: Result | ArrayLike | None = None,
    certify: bool = False,
) -> Result:
    """Find a labelling of least energy, and prove it if time allows. The other options are those of `relax`.

    Parameters
    ----------
    tolerance : float, optional
        A gap, relative to the excess over the sum of each term's least cost, that is to count as optimal. By
        default, optimal means that no labelling is better, rounding aside.
    certify : bool
        Log the proof of the bound, presolve and search included, so that `save_certificate` can save it.

    Examples
    --------
    >>> import polymrf as pm
    >>> model = pm.Model()
    >>> x = model.add_variables(3)
    >>> model.add_pairwise([[0, 1], [1, 2], [0, 2]], [[1, 0], [0, 1]])
    >>> result = pm.solve(model)
    >>> result.bound, result.energy, result.status
    (1.0, 1.0, 'optimal')
    """
    options: dict[str, Any] = {"time_limit": time_limit, "threads": threads, "callback": callback, "progress": progress}
    with Call(model, searching=True, tolerance=tolerance, warm_start=warm_start, certify=certify, **options) as call:
        with call.cut_short(cheapest_labels):
            solve_model(call)
        return call.result()


def solve_model(call: Call) -> None:
    """Do the work of `solve`, and leave the findings with the call's run."""
    model = call.model
    call.ignores_connectivity = False
    if model.connectivity and model.constraints:
        from polymrf.solvers.constrained.connected import solve_connected_constrained

        solve_connected_constrained(call.run, model)
    elif model.connectivity:
        from polymrf.solvers.connected import solve_connected

        solve_connected(call.run, model)
    elif model.constraints:
        from polymrf.solvers.constrained.stages import solve_constrained

        solve_constrained(call.run)
    elif not call.run.should_stop():
        solve_graph(call.run)
