"""Finding the best labelling, with a proof where there is time for one."""

from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from polymrf.model import Model
from polymrf.solvers.auto import relax_local
from polymrf.solvers.mip import search_mip
from polymrf.solvers.result import Result
from polymrf.solvers.tracker import Tracker


def solve(
    model: Model,
    time_limit: float | None = None,
    *,
    tolerance: float = 1e-8,
    threads: int | None = None,
    callback: Callable[[Any], Any] | None = None,
    progress: bool = False,
    warm_start: Result | ArrayLike | None = None,
) -> Result:
    """Find a labelling of least energy, and prove it if time allows. The options are those of `relax`.

    Examples
    --------
    >>> model = Model()
    >>> x = model.add_variables(3)
    >>> model.add_pairwise([[0, 1], [1, 2], [0, 2]], [[1, 0], [0, 1]])
    >>> result = solve(model)
    >>> result.bound, result.energy, result.status
    (1.0, 1.0, 'optimal')
    """
    options = {"time_limit": time_limit, "threads": threads, "callback": callback, "progress": progress}
    with Tracker(model, tolerance=tolerance, searching=True, warm_start=warm_start, **options) as tracker:
        for stage in relax_local, search_mip:
            if not tracker.should_stop():
                stage(tracker.graph, tracker)
        return tracker.result()
