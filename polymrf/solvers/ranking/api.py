"""The call `k_best`, and what it returns."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from polymrf.budget import check_count
from polymrf.errors import InputError
from polymrf.model import Model
from polymrf.model.names import Names
from polymrf.rounding import ROUNDING_GAP, negligible_gap
from polymrf.solvers.core.call import Call
from polymrf.solvers.ranking.diverse import diverse
from polymrf.solvers.ranking.findings import Findings, cutoff_excess, evaluated, window_end
from polymrf.solvers.ranking.lists import ALL, Wanted, blur
from polymrf.solvers.ranking.plan import best_labellings


@dataclass(frozen=True, eq=False, repr=False)
class Ranking:
    """Labellings, best first, and a bound on those that are not listed.

    Attributes
    ----------
    labels : (m, n) ndarray
    energies : (m,) ndarray
        As `Model.energy` gives them.
    status : {"optimal", "infeasible", "unproved"}
        Optimal means that this is the list that was asked for, rounding and the choice among ties aside.
    bound : float
        No labelling that is at least `distance` from all the listed ones has less energy, whenever the search stopped.
    optimum_bound : float
        No labelling at all has less energy.
    n_proved : int
        How many of the first rows are proved to be in their places.
    stopped_by : {"converged", "stalled", "time_limit", "memory_limit", "interrupt", "callback"}
    """

    labels: np.ndarray
    energies: np.ndarray
    status: str
    bound: float
    optimum_bound: float
    n_proved: int
    stopped_by: str
    seconds: float
    _names: Names = field(default_factory=Names)

    def __len__(self) -> int:
        return len(self.energies)

    @property
    def named_labels(self) -> list[dict[Hashable, Hashable]]:
        """Each labelling as {variable: label}, by the model's own names where it has any."""
        return [self._names.spelled(range(len(row)), row) for row in self.labels.tolist()]

    def __repr__(self) -> str:
        span = f" from {self.energies[0]:.10g} to {self.energies[-1]:.10g}" if len(self) else ""
        ending = f"bound {self.bound:.10g}; {self.stopped_by} after {self.seconds:.3g} s"
        return f"<Ranking: {self.status}, {len(self):,} labellings{span}, {ending}>"


def k_best(
    model: Model,
    k: int | None = 10,
    within: float | None = None,
    distance: int = 1,
    *,
    time_limit: float | None = None,
    threads: int | None = None,
    callback: Callable[[Any], Any] | None = None,
    progress: bool = False,
) -> Ranking:
    """List the best labellings in order, and prove the list if time allows. The other options are those of `solve`.

    Parameters
    ----------
    k : int or None
        The most to list. None lists all that are `within` of the optimum.
    within : float, optional
        List only those whose energy is at most this far above the optimum.
    distance : int
        Each is the best labelling that differs from every earlier one in at least this many variables.

    Raises
    ------
    TooLargeError
        If the list cannot fit in memory.

    Examples
    --------
    >>> import polymrf as pm
    >>> model = pm.Model()
    >>> model.add_unary(model.add_variables(3), [[0, 1], [0, 2], [0, 4]])
    >>> ranking = pm.k_best(model, 3)
    >>> ranking.labels.tolist(), ranking.energies.tolist()
    ([[0, 0, 0], [1, 0, 0], [0, 1, 0]], [0.0, 1.0, 2.0])
    >>> len(pm.k_best(model, None, within=4))
    5
    """
    _check(k, within, distance)
    options: dict[str, Any] = {"time_limit": time_limit, "threads": threads, "callback": callback, "progress": progress}
    with Call(model, searching=True, **options) as call:
        clock, graph, window = call.run, model.graph, math.inf if within is None else float(within)
        size, n_proved = min(int(k or ALL), ALL), None
        wanted = Wanted(size, cutoff_excess(model), window_end(graph, 0.0, window), graph.n_variables)
        if graph.floor == math.inf or graph.n_variables == 0:
            has_one = graph.floor < math.inf and model.energy([]) < math.inf
            found = evaluated(graph, [np.zeros(0, np.int64)] * has_one, math.inf, True)
        elif distance > 1:
            found, n_proved = diverse(clock, model, wanted, window, int(distance))
        else:
            found = best_labellings(clock, model, wanted)
        if callback is not None and len(found.energy) and not clock.exhausted():
            clock.best.energy = float(found.energy[0])
            clock.record()
        return _ranking(call, found, size, window, n_proved)


def _check(k: Any, within: Any, distance: Any) -> None:
    check_count(k, "k")
    if not (isinstance(distance, numbers.Integral) and int(distance) >= 1):
        raise InputError(f"distance must be a whole number of at least 1, not {distance!r}.")
    if within is not None and not (isinstance(within, numbers.Real) and float(within) >= 0):
        raise InputError(f"within must be None or at least 0, not {within!r}.")
    if k is None and within is None:
        raise InputError("k=None needs a window. Give `within`, which may be inf to list every feasible labelling.")


def _ranking(call: Call, found: Findings, most: int, window: float, n_proved: int | None) -> Ranking:
    """Cut the findings at their count, the window and the model's cut-off. Only diverse ones bring `n_proved`."""
    clock, model = call.run, call.model
    graph, rest, excess, least = model.graph, found.rest, found.excess, clock.best.bound.value
    end = window_end(graph, float(excess[0]), window) if len(excess) else math.inf
    size = min(most, int(found.energy.searchsorted(model.cutoff)))
    if size and end < math.inf and excess[:size].max() > end:
        size = int((excess > end).argmax())
    if found.complete and n_proved is None:
        rest = float(excess[size - 1]) if size == most else end
    if size < len(excess):  # what lies near a diverse labelling that is cut is unlisted, too
        rest = min(rest, float(excess[size:].min())) if found.complete or n_proved is None else least
    if found.complete:
        n_proved = size
    elif n_proved is None:
        rounding = 0.0 if graph.integral or not size else negligible_gap(rest, graph.cost_step)
        n_proved = int(np.count_nonzero(excess[:size] <= rest + rounding))
    is_infeasible = found.complete and not size
    bound = math.inf if is_infeasible else _energy_bound(model, rest)
    optimum_bound = bound if not size else _energy_bound(model, float(excess[0]) if n_proved else least)
    return Ranking(
        labels=found.rows.chosen(slice(size)).written(model.n_variables),
        energies=found.energy[:size],
        status="infeasible" if is_infeasible else "optimal" if found.complete else "unproved",
        bound=bound,
        optimum_bound=optimum_bound,
        n_proved=min(n_proved, size),
        stopped_by="converged" if found.complete else (clock.exhausted() and clock.stopped_by) or "stalled",
        seconds=call.budget.seconds,
        _names=model.names,
    )


def _energy_bound(model: Model, excess: float) -> float:
    """Allow for the rounding of a list, and for what a solve puts down to rounding."""
    loss = blur(model.graph, excess)
    bound = model.graph.bound_from_excess(excess - (loss and max(loss, ROUNDING_GAP * excess)))
    return math.inf if bound >= model.cutoff else bound
