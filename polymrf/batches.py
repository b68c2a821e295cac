"""Many models at once, where one failure or Ctrl-C loses nothing that is finished."""

import inspect
import multiprocessing
import numbers
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ProcessPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import polymrf
from polymrf.errors import InputError
from polymrf.files import PathLike

if TYPE_CHECKING:  # a worker must be able to take Ctrl-C before it loads anything heavy
    from polymrf.model import Model
    from polymrf.solvers.result import Result
    from polymrf.tightness import TightnessReport

Sources = Iterable["Model | PathLike"]
Task = Callable[[Any], Any]
Outcomes = Iterator[tuple[int, Any]]

_SECONDS_TO_HAND_IN = 3.0


def solve_many(
    models: Sources, executor: Executor | None = None, *, jobs: int = 1, format: str | None = None, **options: Any
) -> "list[Result | Exception]":
    """Solve each model or file, and return the results in the same order.

    Where one fails, its exception stands in its place. Ctrl-C returns what is done, with a
    `concurrent.futures.CancelledError` in each other place.

    Parameters
    ----------
    models : iterable of Model or path
        A file is read by the worker that solves it.
    executor : concurrent.futures.Executor or dask.distributed.Client, optional
        It is left open. Each model gets one thread, unless `threads` says otherwise.
    jobs : int
        With no executor: start this many processes, which share the cores. With 1, work in this process.
    format : str, optional
        As in `read`.
    **options
        Those of `solve`. The time limit is for each model.

    Examples
    --------
    >>> model = polymrf.Model()
    >>> model.add_unary(model.add_variables(1), [[3, 2]])
    >>> solved, missing = solve_many([model, "absent.uai"])
    >>> solved.energy, type(missing).__name__
    (2.0, 'InputError')
    """
    return _many(polymrf.solve, models, executor, jobs, format, options)


def relax_many(
    models: Sources, executor: Executor | None = None, *, jobs: int = 1, format: str | None = None, **options: Any
) -> "list[Result | Exception]":
    """Bound each model or file, as `solve_many` solves them. The options are those of `relax`."""
    return _many(polymrf.relax, models, executor, jobs, format, options)


def check_many(
    models: Sources, executor: Executor | None = None, *, jobs: int = 1, format: str | None = None, **options: Any
) -> "list[TightnessReport | Exception]":
    """Check each model or file, as `solve_many` solves them. The options are those of `check_tightness`."""
    return _many(polymrf.check_tightness, models, executor, jobs, format, options)


def run_each(task: Task, items: list[Any], jobs: int = 1, executor: Executor | None = None) -> Outcomes:
    """Yield each item's place and its answer or exception, as they finish. Ctrl-C ends this early."""
    numbered = dict(enumerate(items))
    with suppress(KeyboardInterrupt):
        if executor is not None:
            yield from _on_executor(task, numbered, executor)
        elif min(jobs, len(items)) > 1:
            yield from _in_processes(task, numbered, jobs)
        else:
            yield from _in_turn(task, numbered)


def threads_for_each(jobs: int, n_items: int) -> int:
    """Return one job's share of the cores."""
    return max((os.cpu_count() or 1) // max(min(jobs, n_items), 1), 1)


def _many(
    solver: Callable[..., Any], models: Any, executor: Any, jobs: int, format: str | None, options: dict[str, Any]
) -> list[Any]:
    if isinstance(models, str | os.PathLike | Mapping) or not isinstance(models, Iterable):
        raise InputError(f"models must be a list of models or file names, not a {type(models).__name__}.")
    if not (isinstance(jobs, numbers.Integral) and jobs >= 1):
        raise InputError(f"jobs must be a whole number of at least 1, not {jobs!r}.")
    if hasattr(executor, "get_executor"):  # Dask; pure tasks would be taken for one if a file was named twice
        executor = executor.get_executor(pure=False)
    if executor is not None and not isinstance(executor, Executor):
        raise InputError(f"executor must be a concurrent.futures.Executor, not {executor!r}. For a count, use jobs.")
    if executor is not None and jobs != 1:
        raise InputError("Give an executor or jobs, not both.")
    signature = inspect.signature(solver)
    signature.bind(None, **options)  # a misspelt option fails once, and at once
    # A worker may have another working folder.
    sources = [os.path.abspath(model) if isinstance(model, str | os.PathLike) else model for model in models]
    if "threads" in signature.parameters and options.get("threads") is None:
        options["threads"] = threads_for_each(jobs, len(sources)) if executor is None else 1
    done = dict(run_each(partial(_read_and_run, solver, format, options), sources, jobs, executor))
    return [done.get(place, CancelledError("Ctrl-C ended the batch.")) for place in range(len(sources))]


def _read_and_run(solver: Callable[..., Any], format: str | None, options: dict[str, Any], source: Any) -> Any:
    return solver(polymrf.read(source, format=format) if isinstance(source, str) else source, **options)


def _attempt(task: Task, item: Any) -> Any:
    try:
        return task(item)
    except Exception as error:
        return error


def _in_turn(task: Task, items: dict[int, Any]) -> Outcomes:
    for place, item in items.items():
        with _noting_signals() as signals:
            outcome = _attempt(task, item)
        yield place, outcome
        if signal.SIGINT in signals:
            return


@contextmanager
def _noting_signals() -> Iterator[bytearray]:
    """List the signals that arrive. A solver takes Ctrl-C itself, and its answer need not show that it did."""
    signals = bytearray()
    if threading.current_thread() is not threading.main_thread():
        yield signals
        return
    reader, writer = socket.socketpair()
    with reader, writer:
        reader.setblocking(False)
        writer.setblocking(False)
        earlier = signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)
        try:
            yield signals
        finally:
            signal.set_wakeup_fd(earlier)
        with suppress(BlockingIOError):
            signals += reader.recv(4096)


def _on_executor(task: Task, items: dict[int, Any], executor: Executor) -> Outcomes:
    waiting: dict[Future[Any], int] = {}
    try:
        for place, item in items.items():
            try:
                waiting[executor.submit(_attempt, task, item)] = place
            except BrokenExecutor as error:
                yield place, error
        yield from _collect(waiting)
    except KeyboardInterrupt:
        # Workers that got the Ctrl-C too are about to return their best so far.
        waiting = {future: place for future, place in waiting.items() if not future.cancel()}
        with suppress(TimeoutError):
            yield from (pair for pair in _collect(waiting, _SECONDS_TO_HAND_IN) if not _is_lost(pair[1]))
        raise
    finally:
        for future in waiting:
            future.cancel()


def _collect(waiting: dict[Future[Any], int], timeout: float | None = None) -> Outcomes:
    for future in as_completed(waiting, timeout):
        outcome = CancelledError() if future.cancelled() else future.exception() or future.result()
        if not isinstance(outcome, KeyboardInterrupt):
            yield waiting.pop(future), outcome


def _is_lost(outcome: Any) -> bool:
    return isinstance(outcome, BrokenExecutor)


def _in_processes(task: Task, items: dict[int, Any], jobs: int) -> Outcomes:
    """A worker that is killed, as for want of memory, breaks its pool. Those that were running then go alone."""
    while items:
        lost = []
        with _pool(min(jobs, len(items))) as pool:
            for place, outcome in _on_executor(partial(_interruptibly, task), items, pool):
                if _is_lost(outcome) and len(items) > 1:
                    lost.append(place)
                else:
                    yield place, outcome
        lost.sort()
        for place in lost[:jobs]:
            yield from _in_processes(task, {place: items[place]}, 1)
        items = {place: items[place] for place in lost[jobs:]}


@contextmanager
def _pool(jobs: int) -> Iterator[Executor]:
    context = multiprocessing.get_context("spawn")  # forking a process that has threads can deadlock
    lifeline, held_end = context.Pipe(duplex=False)
    with lifeline, held_end:
        pool = ProcessPoolExecutor(jobs, context, _start_worker, (lifeline, context.Value("i"), jobs))
        try:
            yield pool
        except BaseException:
            held_end.close()
            raise
        finally:
            pool.shutdown(cancel_futures=True)


def _start_worker(lifeline: Any, n_started: Any, jobs: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with n_started.get_lock():
        number, n_started.value = n_started.value, n_started.value + 1
    if hasattr(os, "sched_setaffinity"):  # which holds for every library's threads
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, cores[number % len(cores) :: jobs])
    threading.Thread(target=_exit_when_closed, args=(lifeline,), daemon=True).start()


def _exit_when_closed(lifeline: Any) -> None:
    """Never outlive the batch, even if its process is killed."""
    with suppress(EOFError, OSError):
        lifeline.recv()
    os._exit(1)


def _interruptibly(task: Task, item: Any) -> Any:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return task(item)
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
