"""What a run may spend. Its time limit and Ctrl-C are one flag, which long computations poll."""

# The wrappers in `signal` try to turn each handler into an enum, which takes a twentieth of a tiny solve.
import _signal as signal  # type: ignore[import-not-found]
import logging
import math
import numbers
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

from polymrf.errors import InputError

#: The one machine speed. A unit of work is about one table entry read and written by a kernel.
WORK_A_SECOND = 1e8
_GRACE = 0.3  # seconds by which a step that cannot be interrupted may overrun
PATIENCE = 6.0  # seconds of the wall clock up to which compiling does not end a call that has no answer yet
_ENOUGH_TO_ANSWER = 0.5  # seconds
_LAST_MOMENT, _LAST_SHARE = 1.0, 0.1  # a kernel begun within these seconds and that share of a limit would end after it
_WORTH_TELLING = 0.1  # the share of a spent time limit that went on compiling


def check_count(count: int | None, name: str) -> None:
    if count is not None and not (isinstance(count, numbers.Integral) and count >= 1):
        raise InputError(f"{name} must be None or a whole number of at least 1, not {count!r}.")


class _TooLateToCompile(BaseException):
    """The time is up, and the call has an answer without this kernel."""


class Watch:
    """The time and Ctrl-C, for the calls nested in one thread and for the threads that they start.

    It stands still while one of those compiles a kernel, so that a stage's share of the time goes on its work.
    """

    _of_thread = threading.local()

    def __init__(self) -> None:
        self.interrupted = False
        self.is_too_late: Callable[[], bool] | None = None  # to start compiling
        self.on_compiling: Callable[[bool], object] | None = None  # is told when that starts and ends
        self._reading: tuple[float, float | None] = 0.0, None  # seconds left out, and when the present pause began

    @classmethod
    def current(cls) -> "Watch":
        if not hasattr(cls._of_thread, "watch"):
            cls().make_current()
        return cls._of_thread.watch

    def make_current(self) -> None:
        self._of_thread.watch = self

    @property
    def left_out(self) -> float:
        left_out, paused_at = self._reading
        return left_out if paused_at is None else left_out + time.perf_counter() - paused_at

    def now(self) -> float:
        left_out, paused_at = self._reading
        return (time.perf_counter() if paused_at is None else paused_at) - left_out

    @contextmanager
    def compiling(self) -> Iterator[None]:
        """Stand still. Only one kernel compiles at a time."""
        if self.is_too_late is not None and self.is_too_late():
            raise _TooLateToCompile
        tell = self.on_compiling or bool
        tell(True)
        self._reading = self._reading[0], time.perf_counter()
        try:
            yield
        finally:
            self._reading = time.perf_counter() - self.now(), None
            tell(False)


class Budget:
    """Some seconds of work, which leave out compiling, within those of an optional `parent`.

    Inside ``with``, the first Ctrl-C only ends this budget and those of the calls nested in it or around it, so
    each solver stops at a point where its answer is whole. The second raises KeyboardInterrupt as usual.

    >>> Budget(0).exhausted(), Budget().exhausted(), Budget(parent=Budget(0)).exhausted()
    (True, False, True)
    """

    def __init__(self, time_limit: float | None = None, parent: "Budget | None" = None) -> None:
        if time_limit is not None and not (isinstance(time_limit, numbers.Real) and time_limit >= 0):
            raise InputError(f"time_limit must be None or at least 0 seconds, not {time_limit!r}.")
        self.stopped_by: str | None = None
        self.watch: Watch = Watch.current() if parent is None else parent.watch
        self._parent, self._started = parent, self.watch.now()
        self._deadline: float = math.inf if time_limit is None else self._started + float(time_limit)
        self._limit: TimeLimit | None = None
        if parent is not None:
            self._deadline, self._limit = min(self._deadline, parent._deadline), parent._users_limit()
        self._heeds_interrupts = self._catches_interrupts = False

    @property
    def elapsed(self) -> float:
        return self.watch.now() - self._started

    @property
    def remaining(self) -> float:
        left = max(self._deadline - self.watch.now(), 0.0)
        return left if self._limit is None else min(left, self._limit.remaining)

    def _users_limit(self) -> "TimeLimit | None":
        return self._limit

    def affords(self, work: float) -> bool:
        """Whether this much work, which cannot be interrupted, should fit in the time left."""
        return work <= WORK_A_SECOND * (self.remaining + _GRACE)

    def stop(self, reason: str) -> None:
        """End the work; the first reason given stands."""
        self.stopped_by = self.stopped_by or reason

    def exhausted(self) -> bool:
        if self._parent is not None and self._parent.should_stop():
            self.stop(self._parent.stopped_by or "converged")
        elif self._heeds_interrupts and self.watch.interrupted:
            self.stop("interrupt")
        elif self._is_past_deadline():
            self.stop("time_limit")
        return self.stopped_by is not None

    def _is_past_deadline(self) -> bool:
        return self.watch.now() >= self._deadline

    def should_stop(self) -> bool:
        """Whether the budget is exhausted or, for a run, its goal is met."""
        return self.exhausted()

    def __enter__(self) -> Self:
        self._heeds_interrupts = True
        on_main_thread = threading.current_thread() is threading.main_thread()
        if on_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            self._catches_interrupts = True
            signal.signal(signal.SIGINT, self._interrupt)
        return self

    def __exit__(self, *_: object) -> None:
        if self._catches_interrupts:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            self._catches_interrupts = self.watch.interrupted = False

    def _interrupt(self, *_: object) -> None:
        self.watch.interrupted = True
        self.stop("interrupt")
        signal.signal(signal.SIGINT, signal.default_int_handler)


class TimeLimit(Budget):
    """A user's limit. It goes by the wall clock, so compiling counts against it, unless that would leave no answer."""

    def __init__(self, time_limit: float | None) -> None:
        super().__init__(time_limit)
        self._left_out = self.watch.left_out
        self.has_answer: Callable[[], bool] = lambda: True

    @property
    def compile_seconds(self) -> float:
        return self.watch.left_out - self._left_out

    @property
    def seconds(self) -> float:
        return self.elapsed + self.compile_seconds

    @property
    def remaining(self) -> float:
        return max(self._time_left(self.has_answer), 0.0)

    @property
    def for_the_call(self) -> float:
        """The limit to pass on after reading a file, of which compiling the reader must leave a little."""
        return max(self.remaining, min(self._time_left(lambda: False), _ENOUGH_TO_ANSWER))

    def _time_left(self, has_answer: Callable[[], bool]) -> float:
        left = self._deadline - self.watch.now()
        if not (compiling := self.compile_seconds):
            return left
        return left - compiling if has_answer() else min(left, max(left - compiling, PATIENCE - self.seconds))

    def _users_limit(self) -> "TimeLimit | None":
        return self if self._deadline < math.inf else None

    def _is_past_deadline(self) -> bool:
        return self._time_left(self.has_answer) <= 0

    def _is_ending(self) -> bool:
        return self.remaining <= min(_LAST_MOMENT, _LAST_SHARE * self.seconds)

    @contextmanager
    def cut_short(self, gives_up: Callable[[], bool]) -> Iterator[None]:
        """Leave the block instead of compiling a kernel, once the time is nearly up, if the caller then `gives_up`.

        A kernel that has begun to compile is finished and saved, so even the shortest runs fill the cache in the end.
        """
        if self.watch.is_too_late is not None:  # the hook serves all threads, so it is the outermost call's
            yield
            return
        self.watch.is_too_late = lambda: (self.exhausted() or self._is_ending()) and gives_up()
        try:
            yield
        except _TooLateToCompile:
            pass
        finally:
            self.watch.is_too_late = None

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        if self.compile_seconds and self._is_ending() and self.compile_seconds > _WORTH_TELLING * self.seconds:
            logging.getLogger("polymrf").warning(
                "Compiling took %.1f of these %.1f s, and counts against the time limit. Another run will get further.",
                self.compile_seconds,
                self.seconds,
            )
