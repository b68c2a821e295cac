"""The one object that every method is given: the best so far, the clock and Ctrl-C."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

from polymrf.budget import Budget
from polymrf.evidence import Argument, Bound, Evidence
from polymrf.evidence.steps import Steps
from polymrf.model import FactorGraph
from polymrf.model.constraints import Constraint
from polymrf.solvers.core.best import Best, Goal
from polymrf.solvers.core.seats import Seats


class Run(Budget):
    """A method reads `graph`, offers labellings and bounds on the excess, and polls `should_stop`.

    Threads may share a run. Its children are turns on the same graph and subproblems on other graphs. They stop
    when it does, and their stopping does not stop it.
    """

    def __init__(
        self, best: Best, seconds: float | None = None, threads: int = 1, within: Budget | None = None
    ) -> None:
        super().__init__(seconds, within)
        self.best, self.graph, self.threads = best, best.graph, threads
        parent = self.parent = within if isinstance(within, Run) else None
        self.lock: threading.RLock = threading.RLock() if parent is None else parent.lock
        #: Whether anything but the method itself will end the run.
        self.limited: bool = self.remaining < math.inf or (parent is not None and parent.limited)
        self.iterations, self.max_iterations = 0, math.inf
        #: A method that only prepares the next may stop once a window of its steps closes less of the gap than this.
        self.impatience = 0.0
        #: An earlier result's multipliers, perhaps for another graph.
        self.warm_start: Evidence | None = None
        self._own_bound = 0.0
        self.on_labels: Callable[[], object] | None = None
        self.on_bound: Callable[[Bound], object] | None = None
        self.on_record: Callable[[], object] | None = None
        self.until: Callable[[Run], bool] | None = None
        #: Within a race: the seats for its threads, and the runs, this one or above it, that rest when they are behind.
        self.seats: Seats | None = None if parent is None else parent.seats
        self.rivalries: tuple[Run, ...] = () if parent is None else parent.rivalries

    @property
    def labels(self) -> np.ndarray | None:
        return self.best.labels

    @property
    def excess(self) -> float:
        return self.best.excess

    @property
    def bound(self) -> float:
        return self.best.bound.value

    @property
    def gap(self) -> float:
        return self.best.excess - self.best.bound.value

    @property
    def precision(self) -> float:
        return self.best.goal.precision

    @property
    def proved(self) -> bool:
        return self.best.proved

    @property
    def certifies(self) -> bool:
        return self.best.goal.certifying

    @property
    def is_behind(self) -> bool:
        """Whether the best bound came through neither this run nor its turns."""
        return self.bound - self._own_bound >= 1 if self.graph.integral else self.bound > self._own_bound

    @property
    def holds_lock(self) -> bool:
        return self.lock._is_owned()  # type: ignore[attr-defined]

    @property
    def has_time_limit(self) -> bool:
        """Whether the whole call has one. A turn that uses up its own time may only be given a longer one."""
        return self.remaining < math.inf if self.parent is None else self.parent.has_time_limit

    @property
    def may_stall(self) -> bool:
        """Whether to give up for lack of progress. A precision of 0 says no, unless nothing else would end the run."""
        return self.precision > 0 or self.impatience > 0 or not self.limited

    def offer_labels(self, labels: np.ndarray, value: tuple[float, float] | None = None) -> bool:
        """Keep a copy of these int64 labels if they are the best yet. See `Best.offer_labels` for their `value`."""
        with self.lock:
            if (better := self.best.offer_labels(labels, value)) and self.on_labels is not None:
                self.on_labels()
            return better

    def offer_bound(self, value: float, stage: str, evidence: Evidence, steps: Steps | None = None) -> None:
        """Keep this lower bound on the excess if it is the best yet. Raise if a known labelling refutes it.

        If the run `certifies`, a bound that has no multipliers needs the `steps` that prove it.
        """
        bound = Bound(value, stage, evidence, steps if self.certifies else None)
        with self.lock:
            self.best.offer_bound(bound)
            run: Run | None = self
            while run is not None and run.best is self.best:
                run._own_bound, run = max(run._own_bound, value), run.parent
            if self.on_bound is not None:
                self.on_bound(bound)

    def record(self) -> None:
        """End an iteration, of this run and of those above it."""
        with self.lock:
            self.iterations += 1
            if self.on_record is not None:
                self.on_record()
            if self.parent is not None and self.parent.stopped_by is None:
                self.parent.record()
            if self.iterations >= self.max_iterations:
                self.stop("max_iterations")

    def stop_all(self, reason: str) -> None:
        """Stop the whole call."""
        self.stop(reason)
        if self.parent is not None:
            self.parent.stop_all(reason)

    def should_stop(self) -> bool:
        return self.best.finished or self.exhausted()

    def exhausted(self) -> bool:
        if self.until is not None and self.until(self):
            self.stop("stalled")
        return super().exhausted()

    def executor(self) -> ThreadPoolExecutor:
        """Return a pool of as many threads as the run can ever use, which keep its time."""
        return ThreadPoolExecutor(self.seats.count if self.seats else self.threads, initializer=self.watch.make_current)

    @contextmanager
    def all_threads(self) -> Iterator[int]:
        """Yield the number of threads for a short slice of work. In a race, those are all that no rival is using."""
        if self.seats is None:
            yield self.threads
        else:
            with self.seats.borrowed() as borrowed:
                yield 1 + borrowed

    def _child(self, best: Best, seconds: float | None, threads: int | None = None) -> "Run":
        child = Run(best, seconds, threads or (self.threads if self.seats is None else 1 + self.seats.free), self)
        if threads:  # the caller shares the threads out
            child.seats = None
        return child

    def turn(
        self,
        seconds: float | None = None,
        *,
        threads: int | None = None,
        impatience: float = 0.0,
        until: Callable[["Run"], bool] | None = None,
    ) -> "Run":
        """Return a child that shares all findings, and ends after `seconds` or once `until` holds."""
        turn = self._child(self.best, seconds, threads)
        turn.on_labels, turn.on_bound, turn.warm_start = self.on_labels, self.on_bound, self.warm_start
        turn.impatience, turn.until = impatience, until
        turn.max_iterations = self.max_iterations - self.iterations
        return turn

    def subproblem(self, graph: FactorGraph, constraints: Sequence[Constraint] = ()) -> "Run":
        """Return a child that searches another graph. Set its `on_labels` and `on_bound` to pass its findings up."""
        goal = self.best.goal._replace(searching=True, tolerance=self.best.goal.tolerance / 2)
        child = self._child(Best(graph, goal), None)
        child.best.constraints = constraints
        if graph.n_variables == 0:
            child.offer_labels(np.zeros(0, np.int64))
        return child

    def scout(self, goal: Goal, seconds: float | None = None, graph: FactorGraph | None = None) -> "Run":
        """Return a child with its own goal and bounds, on a graph with the same energies. It passes up labellings."""
        child = self._child(found := Best(graph or self.graph, goal, self.best.model), seconds)
        found.constraints = self.best.constraints
        if self.labels is not None:
            child.offer_labels(self.labels)
        child.on_labels = lambda: found.labels is None or self.offer_labels(found.labels)
        return child

    def offer_infeasible(self, stage: str = "arc consistency") -> None:
        self.offer_bound(math.inf, stage, Argument.CONSISTENCY)
