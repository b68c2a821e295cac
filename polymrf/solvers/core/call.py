"""A user's call: its options are checked, a run is started on the model, and its findings become a `Result`."""

import math
import numbers
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from polymrf.budget import PATIENCE, TimeLimit, check_count
from polymrf.errors import InputError
from polymrf.evidence import Argument, Bound, FlowDuals, whole_proof
from polymrf.machine import usable_cores
from polymrf.model import FactorGraph, Model
from polymrf.model.arguments import require_model
from polymrf.solvers.core.best import Best, Goal
from polymrf.solvers.core.result import HISTORY_ROW, Result
from polymrf.solvers.core.run import Run

# To which relaxations are solved by default: for their own sake, and on the way to a proof.
_RELAXING_PRECISION, _SEARCHING_PRECISION = 1e-6, 1e-8
# A search that closes a gap below this share of the energy adds so little that the bound with a certificate is kept.
_WORTH_A_CERTIFICATE = 1e-8


def check_options(tolerance: float | None, max_iterations: int | None, threads: int | None, callback: object) -> None:
    check_count(max_iterations, "max_iterations")
    check_count(threads, "threads")
    if callback is not None and not callable(callback):
        raise InputError(f"callback must be callable, not {callback!r}.")
    if tolerance is not None and not (isinstance(tolerance, numbers.Real) and 0 <= tolerance < 1):
        raise InputError(f"tolerance must be None, or at least 0 and below 1, not {tolerance!r}.")


class Call:
    """Holds the `run` on a model's graph, or on a `graph` that stands in for it. Use it in ``with``."""

    def __init__(
        self,
        model: Model,
        *,
        searching: bool,
        tolerance: float | None = None,
        time_limit: float | None = None,
        max_iterations: int | None = None,
        threads: int | None = None,
        callback: Callable[[Any], Any] | None = None,
        progress: bool = False,
        warm_start: Result | ArrayLike | None = None,
        graph: FactorGraph | None = None,
        certify: bool = False,
    ) -> None:
        require_model(model)
        check_options(tolerance, max_iterations, threads, callback)
        budget = TimeLimit(time_limit)  # first, as merging the model's terms takes time too
        best = Best(graph or model.graph, _goal(searching, tolerance, bool(certify)), model)
        budget.has_answer = lambda: best.labels is not None
        run = self.run = Run(best, None, min(threads or sys.maxsize, usable_cores()), budget)
        run.max_iterations, run.on_record = max_iterations or math.inf, self._note_iteration
        run.limited |= max_iterations is not None or callback is not None
        #: Until a method says otherwise, its bound and point know nothing of connectivity requirements.
        self.ignores_connectivity = bool(model.connectivity)
        self.model, self.budget, self._callback = model, budget, callback
        self._rows: list[tuple[int, float, float, float]] = []
        self._bar: Any = None
        if isinstance(warm_start, Result):
            run.warm_start, warm_start = warm_start.certificate, warm_start.labels
        # A flow that goes on soon has better labels, in less time than it takes to evaluate these.
        goes_on = isinstance(run.warm_start, FlowDuals) and run.warm_start.is_for(run.graph)
        self._spare_labels = (
            warm_start if goes_on and searching and not (model.connectivity or model.constraints) else None
        )
        if warm_start is not None and self._spare_labels is None:
            self._start_from(warm_start)
        if progress:
            from tqdm.auto import tqdm

            self._bar = tqdm(total=max_iterations, leave=False)

    def __enter__(self) -> Self:
        self.budget.__enter__()
        if self._bar is not None:
            self.budget.watch.on_compiling = lambda begins: self._bar.set_description("compiling" if begins else None)
        return self

    def __exit__(self, *_: object) -> None:
        self.budget.__exit__()
        self.run.on_record = None  # which breaks a cycle, so that the graph and multipliers are freed at once
        if self._bar is not None:
            self.budget.watch.on_compiling = None
            self._bar.close()

    @contextmanager
    def cut_short(self, guess: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None) -> Iterator[None]:
        """A block for the work, which ends early if the time is up and all that is left is to compile.

        It goes on while there is no labelling, unless it has waited long, and can `guess` one from the unary costs.
        """
        run = self.run

        def gives_up() -> bool:
            if run.labels is None and not (guess and self.budget.seconds >= PATIENCE):
                return False
            if not run.exhausted():  # the reason must be there before the threads that are unwinding give theirs
                run.stop("time_limit")
            run.best.may_lack_labels = True
            return True

        with self.budget.cut_short(gives_up):
            yield
        if guess and run.labels is None and self.budget.compile_seconds and run.exhausted():
            run.offer_labels(guess(run.graph.unary, run.graph.label_start))

    def _start_from(self, labels: ArrayLike) -> None:
        try:
            self.run.offer_labels(self.model.labelling(labels))
        except InputError as error:
            raise InputError(f"warm_start does not fit this model: {error}") from None

    def result(self) -> Result:
        run, best, model = self.run, self.run.best, self.model
        if self._spare_labels is not None and (not best.proved or best.goal.tolerance):
            self._start_from(self._spare_labels)
        shown, proved, labels, energy = self._shown_bound(), best.proved, best.labels, best.energy
        bound, has_point = self._energy_bound(shown), best.has_point and not self.ignores_connectivity
        persistent = None if model.connectivity else best.persistent  # a connected optimum need not keep them
        stopped_by = "converged" if best.finished else (run.exhausted() and run.stopped_by) or "stalled"
        # Methods ignore the model's cut-off, so a labelling beyond it is dropped only here.
        if bound >= model.cutoff or (proved and best.counts_units and energy >= model.cutoff):
            bound, has_point, persistent, stopped_by = math.inf, False, None, "converged"
        if energy >= model.cutoff:
            labels, energy, proved = None, math.inf, bound == math.inf
        point, value = None, None
        if proved and labels is not None and (best.goal.searching or best.excess <= best.point_excess or not has_point):
            value = energy
        elif has_point:
            point, value = best.point, max(best.graph.floor + best.point_excess, bound)
        rows = self._rows.copy()
        if rows:  # the last one includes what came after it
            rows[-1] = (*rows[-1][:2], bound, energy)
        return Result(
            status="unproved" if not proved else "infeasible" if labels is None else "optimal",
            energy=energy,
            bound=bound,
            bound_source="dual" if shown.is_dual or shown.logged is not None else "search",
            stopped_by=stopped_by,
            stage=shown.stage + (", ignoring connectivity" if self.ignores_connectivity else ""),
            relaxation_value=value,
            seconds=self.budget.seconds,
            # The graph may have switch variables after the model's own.
            labels=None if labels is None else labels[: model.n_variables],
            certificate=_certificate(best.graph, shown),
            persistent=None if persistent is None else persistent[: model.n_variables],
            _rows=rows,
            _n_labels=model.n_labels,
            _point=point,
            _names=model.names,
            compile_seconds=self.budget.compile_seconds,
        )

    def _shown_bound(self) -> Bound:
        """Return the relaxation's bound, or for a search the highest unless one with a certificate is as good."""
        best = self.run.best
        if not best.goal.searching:
            return best.dual
        if best.counts_units or best.labels is None or best.bound.logged is not None:
            return best.bound
        is_as_good = best.excess - best.dual.value <= _WORTH_A_CERTIFICATE * min(best.excess, abs(best.energy))
        return best.dual if is_as_good else best.bound

    def _energy_bound(self, bound: Bound) -> float:
        # `Best` has refused any bound that is above the labelling by more than rounding.
        return min(self.run.graph.bound_from_excess(bound.value), self.run.best.energy)

    def _note_iteration(self) -> None:
        """Add a row to the history, and tell the progress bar and the callback."""
        run = self.run
        row = run.iterations, self.budget.seconds, self._energy_bound(self._shown_bound()), run.best.energy
        self._rows.append(row)
        if self._bar is not None:
            self._bar.set_postfix_str(f"bound {row[2]:.10g}, energy {row[3]:.10g}", refresh=False)
            self._bar.update()
        if self._callback is not None:
            graph = self.model.graph
            try:
                if self._callback(np.rec.array([row], HISTORY_ROW)[0]):
                    run.stop("callback")
            except KeyboardInterrupt:
                run.stop("interrupt")
            except BaseException:
                run.stop("callback")  # or a rival search would call it again
                raise
            if self.model.graph is not graph:
                raise InputError("The callback changed the model. Stop the solver first, and then use warm_start.")


def _certificate(graph: FactorGraph, bound: Bound) -> object:
    if bound.logged is not None:
        return whole_proof(graph, bound)
    return None if isinstance(bound.evidence, Argument) else bound.evidence


def _goal(searching: bool, tolerance: float | None, certifying: bool) -> Goal:
    if tolerance is None:
        return Goal(searching, 0.0, _SEARCHING_PRECISION if searching else _RELAXING_PRECISION, certifying)
    return Goal(searching, tolerance, max(tolerance, _SEARCHING_PRECISION) if searching else tolerance, certifying)
