"""Running tasks on an executor, or in processes that end with the batch."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ProcessPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from polymrf.batches.running import Outcomes, Task
from polymrf.errors import InputError

_SECONDS_TO_HAND_IN = 3.0
_NO_WORKER = (
    "No worker process could start. Workers import the main script, so it must be a file, "
    'with its work under `if __name__ == "__main__":`.'
)


def on_executor(task: Task, items: dict[int, Any], executor: Executor) -> Outcomes:
    waiting: dict[Future[Any], int] = {}
    try:
        for place, item in items.items():
            try:
                waiting[executor.submit(task, item)] = place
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


def in_processes(task: Task, items: dict[int, Any], jobs: int) -> Outcomes:
    """A worker that is killed, as for want of memory, breaks its pool. Those that were running then go alone."""
    while items:
        lost = []
        with _pool(min(jobs, len(items))) as (pool, n_started):
            for place, outcome in on_executor(partial(_interruptibly, task), items, pool):
                if _is_lost(outcome) and len(items) > 1:
                    lost.append(place)
                else:
                    yield place, outcome
        if not n_started.value:  # trying each item again would fail in the same way
            yield from ((place, InputError(_NO_WORKER)) for place in lost)
            return
        lost.sort()
        for place in lost[:jobs]:
            yield from in_processes(task, {place: items[place]}, 1)
        items = {place: items[place] for place in lost[jobs:]}


@contextmanager
def _pool(jobs: int) -> Iterator[tuple[Executor, Any]]:
    """Yield a pool, and the shared count of the workers that have started."""
    context = multiprocessing.get_context("spawn")  # forking a process that has threads can deadlock
    lifeline, held_end = context.Pipe(duplex=False)
    n_started = context.Value("i")
    with lifeline, held_end:
        pool = ProcessPoolExecutor(jobs, context, _start_worker, (lifeline, n_started, jobs))
        try:
            yield pool, n_started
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
