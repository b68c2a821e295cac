"""The public calls."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from polymrf.errors import InputError
from polymrf.model import Model
from polymrf.solvers.core.call import Call
from polymrf.solvers.marginals.brackets import Brackets
from polymrf.solvers.marginals.persistency import labels_within
from polymrf.solvers.marginals.stages import bracket_directly, clock_for, search
from polymrf.solvers.marginals.table import MinMarginals, as_rows, table_of


def min_marginals(
    model: Model,
    time_limit: float | None = None,
    *,
    threads: int | None = None,
    callback: Callable[[Any], Any] | None = None,
    progress: bool = False,
) -> MinMarginals:
    """Bracket, for each variable and label, the least energy of a labelling that gives the variable that label.

    The brackets close on narrow models by variable elimination, and on binary submodular ones by reusing a maximum
    flow. On others they come from the local relaxation, and are then closed one by one if time allows. The other
    options are those of `relax`.

    Parameters
    ----------
    time_limit : float, optional
        Seconds. The brackets are valid whenever the solver stops, Ctrl-C included. By default it searches for at
        most 10 s, and ``math.inf`` goes on until all are closed.

    Examples
    --------
    >>> import polymrf as pm
    >>> model = pm.Model()
    >>> model.add_unary(model.add_variables(2), [[0, 3], [2, 0]])
    >>> model.add_pairwise([[0, 1]], pm.Potts(1))
    >>> table = pm.min_marginals(model)
    >>> table.lower.tolist(), table.exact
    ([[1.0, 3.0], [2.0, 1.0]], True)
    """
    with Call(
        model, searching=True, time_limit=time_limit, threads=threads, callback=callback, progress=progress
    ) as call:
        brackets, clock = Brackets(call.run.best), clock_for(call.run, time_limit)
        bracket_directly(brackets, clock)
        if not (clock.exhausted() or brackets.is_closed()):
            search(brackets, clock, lambda: (brackets.open(), brackets.ceiling))
        call.run.exhausted()
        return table_of(brackets, call.result(), model.cutoff, call.run.stopped_by)


def possible_labels(
    model: Model,
    within: float = 0.0,
    *,
    time_limit: float | None = None,
    threads: int | None = None,
    callback: Callable[[Any], Any] | None = None,
    progress: bool = False,
) -> np.ndarray:
    """Return an (n, most labels) mask that is False only where no labelling `within` of the optimum has the label.

    Ties stay. Labels are ruled out by the lower bounds of `min_marginals`, and then by dead-end elimination and the
    same bounds on what is left. A call that stops early rules out fewer. The options are those of `min_marginals`.

    Examples
    --------
    >>> import polymrf as pm
    >>> model = pm.Model()
    >>> model.add_unary(model.add_variables(2), [[0, 3], [2, 0]])
    >>> model.add_pairwise([[0, 1]], pm.Potts(1))
    >>> pm.possible_labels(model, within=1).tolist()
    [[True, False], [True, True]]
    """
    if isinstance(within, bool) or not (isinstance(within, numbers.Real) and float(within) >= 0):
        raise InputError(f"within must be a number of at least 0, not {within!r}.")
    with Call(
        model, searching=True, time_limit=time_limit, threads=threads, callback=callback, progress=progress
    ) as call:
        return as_rows(
            labels_within(call.run.best, clock_for(call.run, time_limit), float(within)), model.n_labels, False
        )
