"""Bounding a model by one relaxation."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from numpy.typing import ArrayLike

from polymrf.errors import InputError, UnsupportedModelError
from polymrf.model import Model
from polymrf.relaxations.cuts import Separator, checked
from polymrf.solvers import relax_schedule, schedule
from polymrf.solvers.core.call import Call
from polymrf.solvers.core.result import Result
from polymrf.solvers.methods import LEVELS, Role, method_named, relaxation_named
from polymrf.solvers.primal.local_search import cheapest_labels

_CUTTING_METHODS = "auto", "highs"


def relax(
    model: Model,
    relaxation: str | int = "local",
    method: str = "auto",
    *,
    time_limit: float | None = None,
    tolerance: float | None = None,
    max_iterations: int | None = None,
    threads: int | None = None,
    callback: Callable[[Any], Any] | None = None,
    progress: bool = False,
    warm_start: Result | ArrayLike | None = None,
    separators: Iterable[Separator] = (),
) -> Result:
    """Bound the least energy from below by a relaxation, and round it to a labelling.

    Parameters
    ----------
    relaxation : "local", "cycles", "sdp", "basic-sdp" or int
        The local polytope, the same with all cycle inequalities, or a Sherali-Adams level. For dense pairwise
        models, the semidefinite relaxation with inequalities, or without.
    method : {"auto", "highs", "trws", "pdhg", "frank-wolfe", "roof"}
        "trws" is the quickest to a good bound, but may stall below the relaxation's optimum. Tighter
        relaxations and separators take "auto" or "highs", and an iteration is then one round of cuts. On a
        large model, "auto" runs TRW-S first.
        Those two add cuts for connectivity requirements. The others' bounds ignore them, as `stage` then says.
    time_limit : float, optional
        Seconds. The bound is valid whenever the solver stops, Ctrl-C included.
    tolerance : float, optional
        The gap at which to stop, relative to the excess over the sum of each term's least cost. If given, a
        labelling within it counts as optimal, and 0 turns off every early stop but a closed gap. By default the
        relaxation is solved to 1e-6, and a labelling that near its bound is then proved optimal or left unproved.
    max_iterations : int, optional
    threads : int, optional
        At most this many; by default every core. The bound does not depend on it.
    callback : callable, optional
        Called with each new row of the history. It stops the solver by returning True.
    progress : bool
        Show a progress bar.
    warm_start : Result or array_like, optional
        An earlier result for the same variables, or a labelling.
    separators : list of callable
        Each takes a `polymrf.relaxations.cuts.Point`, and returns or yields rows made by ``point.cut``,
        which every labelling of finite energy must satisfy. The violated ones join the relaxation.

    Examples
    --------
    >>> import polymrf as pm
    >>> model = pm.Model()
    >>> x = model.add_variables(3)
    >>> model.add_pairwise([[0, 1], [1, 2], [0, 2]], [[1, 0], [0, 1]])
    >>> result = pm.relax(model)
    >>> result.bound, result.energy, result.status
    (0.0, 1.0, 'unproved')
    >>> pm.relax(model, "cycles").status
    'optimal'
    """
    options: dict[str, Any] = {"time_limit": time_limit, "max_iterations": max_iterations, "callback": callback}
    options |= {"tolerance": tolerance, "threads": threads, "progress": progress, "warm_start": warm_start}
    with Call(model, searching=False, **options) as call:
        with call.cut_short(cheapest_labels):
            solve_relaxation(call, relaxation, method, _checked_separators(separators))
        return call.result()


def solve_relaxation(call: Call, relaxation: str | int, method: str, separators: list[Separator]) -> None:
    """Do the work of `relax`, and leave the findings with the call's run."""
    run, model, local, row = call.run, call.model, method_named(method, Role.RELAX), relaxation_named(relaxation)
    if (relaxation != "local" or separators) and method not in _CUTTING_METHODS:
        raise InputError(f"method={method!r} solves only the local relaxation, without separators. Use 'auto'.")
    if not row.is_linear and (separators or method != "auto"):
        raise InputError(f"The relaxation {relaxation!r} is not linear, so it takes no separators and no method.")
    if run.best.finished:
        return
    if lacking := local.refusal(run):
        raise UnsupportedModelError(f"method={method!r} needs {lacking}. Use method='auto' for this model.")
    if lacking := row.refusal(run):
        raise UnsupportedModelError(f"The relaxation {relaxation!r} needs {lacking}.")
    has_own_separators, search = bool(separators), schedule.prove
    if model.connectivity and method in _CUTTING_METHODS:
        from polymrf.relaxations.connected import connectivity_separators

        separators, call.ignores_connectivity = [*connectivity_separators(model), *separators], False
    level = [int(relaxation)] if row is LEVELS else []
    if model.constraints:
        from polymrf.solvers.constrained.relaxing import cut_with_rows, price_rows
        from polymrf.solvers.constrained.stages import solve_constrained as search

        price_rows(run, method, is_final=not separators and relaxation in ("local", 1))
        if method in _CUTTING_METHODS:  # users' separators count on the columns of the model's own terms
            cut_with_rows(
                run, method, lambda *given: row(*given, *level), separators, level >= [2], not has_own_separators
            )
    # A pairwise model's second level, like any model's first, has the local polytope's value.
    elif separators or not (relaxation in ("local", 1) or (relaxation == 2 and not run.graph.n_factors)):
        if method == "auto" and row.is_linear:
            relax_schedule.pass_messages_first(run)
        row(run, separators, *level)
    else:
        local(run)
    if model.connectivity:
        from polymrf.solvers.connected.repair import offer_repairs

        offer_repairs(run, model)
    relax_schedule.finish(run, search)


def _checked_separators(separators: Any) -> list[Separator]:
    given = list(separators) if isinstance(separators, Iterable) else [] if separators is None else [separators]
    if not all(map(callable, given)):
        raise InputError(f"separators must be a list of functions, not {separators!r}.")
    return [checked(separator) for separator in given]
