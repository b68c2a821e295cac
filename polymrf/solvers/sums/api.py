"""The public call for sums."""

from __future__ import annotations

import math
import numbers
import sys
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np

from polymrf.arrays import require_memory
from polymrf.budget import TimeLimit
from polymrf.errors import InputError, TooLargeError
from polymrf.machine import usable_cores, usable_memory
from polymrf.model import FactorGraph, Model
from polymrf.model.arguments import require_model
from polymrf.model.automata import deterministic_form
from polymrf.solvers.core.call import check_options
from polymrf.solvers.sums.bracket import Bracket, Trust, UnaryMarginals
from polymrf.solvers.sums.cutoff import needs_no_more
from polymrf.solvers.sums.passing import Passing, started, tree_reweighted
from polymrf.solvers.sums.result import Sums
from polymrf.solvers.sums.schedule import Schedule

METHODS = "auto", "trw"
_TOLERANCE, _MOST_ITERATIONS = 1e-6, 1000  # of "trw"
_MOST_MEMORY, _SHARE_OF_MEMORY = 2.0**31, 0.25


def log_partition(
    model: Model,
    time_limit: float | None = None,
    *,
    method: str = "auto",
    tolerance: float | None = None,
    max_iterations: int | None = None,
    memory_limit: float | None = None,
    threads: int | None = None,
    callback: Callable[[Any], Any] | None = None,
    progress: bool = False,
    warm_start: Sums | None = None,
) -> Sums:
    """Bracket ln Z, the logarithm of the sum over labellings of exp(-energy), and find marginal probabilities.

    Parameters
    ----------
    time_limit : float, optional
        In seconds. Without one, a sum is exact if that takes up to a minute or two, and is otherwise bracketed.
    method : {"auto", "trw"}
        "trw" gives just the tree-reweighted upper bound. That is convex in the costs, and its gradient is minus the
        marginals, which suits learning.
    tolerance : float, optional
        For "trw", stop once an iteration changes no marginal by more than this; by default 1e-6. For "auto", stop once
        the bracket is this narrow.
    max_iterations : int, optional
        Stop after this many rows of the history. For "trw", 1,000 by default.
    memory_limit : float, optional
        Bytes for the tables that elimination makes; by default a quarter of the machine's, and at most 2 GiB.
    threads, progress
        As for `solve`.
    callback : callable, optional
        Gets each row of the history, and stops the run by returning true.
    warm_start : Sums, optional
        A result for a model with the same terms, whose messages are a start.

    Raises
    ------
    TooLargeError, UnsupportedModelError
        If the constraints, connectivity requirements or cut-off are too large to sum over.

    Examples
    --------
    >>> import polymrf as pm
    >>> model = pm.Model()
    >>> x = model.add_variables(3)
    >>> model.add_pairwise([[0, 1], [1, 2], [0, 2]], pm.Potts(1))
    >>> model.add_unary(x[0], [0, 2])
    >>> sums = pm.log_partition(model)
    >>> sums.exact, round(sums.estimate, 4), sums.marginals[1].round(3).tolist()
    (True, 0.4677, [0.734, 0.266])
    """
    require_model(model)
    check_options(None, max_iterations, threads, callback)
    if tolerance is not None and not (isinstance(tolerance, numbers.Real) and 0 <= tolerance < math.inf):
        raise InputError(f"tolerance must be None, or finite and at least 0, not {tolerance!r}.")
    if method not in METHODS:
        raise InputError(f"method must be {' or '.join(map(repr, METHODS))}, not {method!r}.")
    if memory_limit is not None and not (isinstance(memory_limit, numbers.Real) and memory_limit > 0):
        raise InputError(f"memory_limit must be None or a positive number of bytes, not {memory_limit!r}.")
    if not isinstance(warm_start, Sums | None):
        raise InputError(f"warm_start must be a result of log_partition, not {type(warm_start).__name__}.")
    threads = min(threads or sys.maxsize, usable_cores())
    memory = min(memory_limit or _MOST_MEMORY, usable_memory() * (1 if memory_limit else _SHARE_OF_MEMORY))
    with TimeLimit(time_limit) as budget, _bar(progress) as bar:
        form = _summable(model)
        bracket, passing = Bracket(form, budget, callback and partial(_called, callback, model, model.graph), bar), None
        bracket.max_iterations = max_iterations or (_MOST_ITERATIONS if method == "trw" else math.inf)
        if (allowed := form.graph.supported) is None:
            bracket.offer_infeasible("arc consistency")
        elif form.n_variables == 0 and model.cutoff == math.inf:
            bracket.offer_exact(0.0, 0.0, 0.0, UnaryMarginals(form.graph), "floor")
        elif model.cutoff == math.inf or not needs_no_more(bracket, model, threads):
            passing = _resumed(form, allowed, warm_start)
            if method == "trw":
                passing = passing or started(form.graph, allowed)
                if tree_reweighted(bracket, passing, bracket, _TOLERANCE if tolerance is None else tolerance, 0.0):
                    bracket.stop("converged")
            else:
                bracket.tolerance, schedule = tolerance or 0.0, Schedule(bracket, model, allowed, threads, memory)
                schedule.run(passing)
                passing = schedule.passing
        return _result(
            model, bracket, passing, budget.seconds, partial(log_partition, threads=threads, memory_limit=memory)
        )


def _called(callback: Callable[[Any], Any], model: Model, graph: FactorGraph, row: Any) -> Any:
    answer = callback(row)
    if model.graph is not graph:
        raise InputError("The callback changed the model. Stop the solver first, and then use warm_start.")
    return answer


def _bar(progress: bool) -> Any:
    if not progress:
        return nullcontext()
    from tqdm.auto import tqdm

    return tqdm(leave=False)


def _summable(model: Model) -> Model:
    """Return a model with only a graph. Potentials with too many states keep their switches."""
    if not (
        model.constraints
        or model.connectivity
        or model.cutoff < math.inf
        or model.graph.n_variables > model.n_variables
    ):
        return model
    try:
        form = deterministic_form(model, connectivity=True)
    except TooLargeError:
        if model.graph.n_variables == model.n_variables:
            raise
        form = deterministic_form(model, potentials=False, connectivity=True)
    form.cutoff = math.inf
    return form


def _resumed(form: Model, allowed: np.ndarray, earlier: Sums | None) -> Passing | None:
    if earlier is None or earlier._passing is None:
        return None
    net, state = earlier._passing.net, earlier._passing.state
    if not net.fits(form.graph):
        raise InputError("warm_start does not fit this model: its variables or its terms' scopes differ.")
    return started(form.graph, allowed, state.messages, net if np.array_equal(allowed, state.allowed) else None)


def _result(
    model: Model, bracket: Bracket, passing: Passing | None, seconds: float, again: Callable[..., Sums]
) -> Sums:
    (lower, upper), graph, exact = bracket.limits(), bracket.graph, bracket.trust == Trust.EXACT
    estimate = upper if bracket.trust == Trust.NONE else bracket.estimate - graph.floor
    if (bracket.trust <= Trust.BOUND or estimate > upper) and lower > -math.inf:
        estimate = lower / 2 + upper / 2
    is_done = exact or bracket.gap <= bracket.tolerance
    return Sums(
        lower=lower,
        upper=upper,
        estimate=min(max(estimate, lower), upper),
        exact=exact,
        stopped_by="converged" if is_done else (bracket.exhausted() and bracket.stopped_by) or "stalled",
        lower_stage=bracket.lower_stage,
        upper_stage=bracket.upper_stage,
        seconds=seconds,
        _rows=bracket.rows,
        _n_labels=model.n_labels,
        _names=model.names,
        _graph=graph,
        _marginals=None if upper == -math.inf else bracket.marginals or UnaryMarginals(graph),
        _passing=passing,
        _with_term=partial(_with_term, again, model.copy()) if exact else None,
    )


def _with_term(again: Callable[..., Sums], model: Model, scope: np.ndarray) -> Sums:
    require_memory(64 * math.prod(model.n_labels[scope].tolist()), f"A table on {len(scope)} variables")
    wider = model.copy()
    wider.add_factor(scope, np.zeros(model.n_labels[scope]))
    wider.cutoff = model.cutoff
    return again(wider)
