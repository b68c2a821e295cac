"""A portfolio: two searches on one graph, which share their findings and take turns if threads are short."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar
from typing import NamedTuple

from polymrf.solvers.core.reduction import Stage
from polymrf.solvers.core.run import Run
from polymrf.solvers.core.seats import Seats

_SHORTEST_TURN, _LONGEST_TURN, _TURNS = 0.01, 0.1, 16  # seconds; between these, a turn is this share of the race so far
_FAIR_START, _REST, _POLL = 0.25, 4, 0.002  # seconds, turns, and seconds
# The searches that the present code works for. Their workers poll too, but start with none, and have no seat to give.
_RUNNERS = ContextVar[tuple["_Runner", ...]]("runners", default=())


class Trial(NamedTuple):
    """When a rival starts. A quick solve is over before the `delay`, and pays for neither the test nor a thread."""

    delay: float
    suits: Callable[[Run], bool]


class _Runner:
    """One search's thread. Whenever the search polls its `run`, it may have to hand its seat on."""

    def __init__(self, race: Run, seats: Seats, may_rest: bool, on_poll: Callable[[], None] = lambda: None) -> None:
        self.run = race.turn(until=self._poll)
        self.run.seats, self.run.rivalries = seats, race.rivalries + (self.run,) * may_rest
        self._seats, self._on_poll, self._due = seats, on_poll, _SHORTEST_TURN

    def start(self, stage: Stage) -> None:
        token = _RUNNERS.set((*_RUNNERS.get(), self))
        try:
            stage(self.run)
        finally:
            _RUNNERS.reset(token)
            self.run.until, self.run.rivalries = None, ()  # so that no cycle holds the graph

    def _poll(self, run: Run) -> bool:
        # A thread has one seat however many races it is in. Whoever takes that might wait for the lock.
        if run.elapsed >= self._due and (runners := _RUNNERS.get())[-1:] == (self,) and not run.holds_lock:
            self._due = math.inf
            for runner in runners:
                runner._on_poll()
            turn = min(max(run.elapsed / _TURNS, _SHORTEST_TURN), _LONGEST_TURN)
            self._seats.leave()
            self._rest(run.elapsed + _REST * turn)
            self._seats.take()
            self._due = run.elapsed + turn
        return False

    def _rest(self, until: float) -> None:
        """A search whose bound is behind its rival's sits out most turns, as long as another can use them."""
        run = self.run
        if any(each.elapsed > _FAIR_START and each.is_behind for each in run.rivalries):
            while run.elapsed < until and self._seats.are_wanted and not run.should_stop():
                time.sleep(_POLL)


def race(run: Run, main: Stage, rival: Stage, trial: Trial | None = None) -> None:
    """Run `main` here and `rival` on another thread, until both return or the run stops. Only `main` may have to rest.

    A rival on `trial` may have to rest too, and it ends when `main` does.
    """
    seats, running = run.seats or Seats(run.threads), list[Future[None]]()
    aside, is_waiting = _Runner(run, seats, trial is not None), True

    def run_rival() -> None:
        seats.take()
        try:
            aside.run.threads = 1
            aside.start(rival)
        except BaseException:
            run.stop("interrupt")
            raise
        finally:
            seats.leave()

    def start_rival() -> None:
        nonlocal is_waiting
        if is_waiting and (trial is None or aside.run.elapsed >= trial.delay):
            is_waiting = False
            if trial is None or trial.suits(run):
                running.append(executor.submit(run_rival))

    with run.executor() as executor:
        try:
            if trial is None:
                start_rival()
            _Runner(run, seats, True, start_rival).start(main)
        except BaseException:
            aside.run.stop("interrupt")
            raise
        finally:
            if trial is not None:
                aside.run.stop("stalled")
            seats.leave()
            try:
                for each in running:
                    each.result()
            finally:
                aside.run.stop("interrupt")
                aside.run.until, aside.run.rivalries = None, ()
        seats.take()
