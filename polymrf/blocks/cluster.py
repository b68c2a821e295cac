"""Keeping each block's tasks on one worker, and waiting for them in a way that notices a lost worker."""

import asyncio
import multiprocessing
import os
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import wait
from contextlib import suppress
from typing import Any

from polymrf.blocks.block import Index

Futures = dict[Index, Any]
_NAP, _LOOK = 0.01, 0.2  # seconds between looks at a future, and at the workers and the clock
_HANDLERS: dict[int, Any] = {}  # on a worker, what Ctrl-C did before a client's run


class WorkerLostError(Exception):
    """Tasks are waiting for a worker that has gone."""


class OutOfTimeError(Exception):
    """The client has stopped waiting."""


class Cluster:
    """Gives each worker a run of consecutive blocks, so that most neighbours share one. Use it in ``with``.

    Tasks are bound to their worker, or idle ones would steal them, and their blocks with them.
    """

    def __init__(self, client: Any, blocks: Iterable[Index]) -> None:
        self.client, self._blocks = client, list(blocks)
        self.home: dict[Index, str] = {}
        self._threads: dict[str, int] = {}
        self._watched: set[str] = set()  # workers that may hold something, until their loss has been dealt with

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        self._shield(False)

    def share_out(self, should_stop: Callable[[], bool]) -> None:
        """Give every block a home among the present workers, and wait for one if there is none."""
        while not (threads := self._present()):
            if should_stop():
                raise OutOfTimeError
            time.sleep(_LOOK)
        if threads != self._threads:
            self._threads, self._watched = threads, set(threads)
            slots = [worker for worker in sorted(threads) for _ in range(threads[worker])]
            self.home = {index: slots[n * len(slots) // len(self._blocks)] for n, index in enumerate(self._blocks)}
            self._shield(True)

    def by_home(self, blocks: Iterable[Index]) -> dict[str, list[Index]]:
        groups = defaultdict(list)
        for index in blocks:
            groups[self.home[index]].append(index)
        return groups

    def map(
        self, function: Callable[..., Any], arguments: dict[Index, Any], priority: int = 0, **options: Any
    ) -> Futures:
        """Call the function on each block's arguments, at that block's home."""
        futures: Futures = {}
        for worker, blocks in self.by_home(arguments).items():
            columns = zip(*(arguments[index] for index in blocks), strict=True)
            submitted = self.client.map(function, *columns, workers=[worker], pure=False, priority=priority, **options)
            futures.update(zip(blocks, submitted, strict=True))
        return futures

    def gather(self, futures: Futures, on_look: Callable[[], object]) -> list[Any]:
        """Return the results, and meanwhile call `on_look` now and then. The client's own `gather` would block."""
        from distributed import KilledWorker

        async def results() -> list[Any]:
            return await self.client.gather(list(futures.values()), direct=False, asynchronous=True)

        def look() -> None:
            self._present()
            on_look()

        looked = time.monotonic()
        for future in futures.values():
            while not future.done():
                time.sleep(_NAP)
                if time.monotonic() > looked + _LOOK:
                    look()
                    looked = time.monotonic()
        gathering = asyncio.run_coroutine_threadsafe(results(), self.client.loop.asyncio_loop)
        try:
            while not wait([gathering], _LOOK).done:  # a result may be lost even now
                look()
            return gathering.result()
        except KilledWorker:
            raise WorkerLostError from None
        finally:
            gathering.cancel()

    def _present(self) -> dict[str, int]:
        """Return each worker's number of threads, unless one has gone."""
        threads = self.client.nthreads()
        if self._watched - threads.keys():
            raise WorkerLostError
        return threads

    def accept_losses(self) -> None:
        self._watched &= self.client.nthreads().keys()
        self._threads = {}

    def surviving(self, futures: Futures) -> Futures:
        holders = self.client.who_has(list(futures.values())) if futures else {}
        return {index: future for index, future in futures.items() if holders.get(future.key)}

    def unbind(self, futures: Futures) -> None:
        """Let any worker compute these again, and all that led to them, should they be lost after the run."""
        self.client.run_on_scheduler(_unbind, [future.key for future in futures.values()])

    def _shield(self, on: bool) -> None:
        with suppress(OSError):  # a worker may go at any time
            self.client.run(_ignore_interrupts, os.getpid(), on, on_error="ignore")


def _ignore_interrupts(client_process: int, on: bool) -> None:
    """A terminal's Ctrl-C also reaches the workers that the client started, and they hold the answer."""
    parent = multiprocessing.parent_process()
    if parent is not None and parent.pid == client_process and threading.current_thread() is threading.main_thread():
        if on:
            _HANDLERS.setdefault(client_process, signal.signal(signal.SIGINT, signal.SIG_IGN))
        elif client_process in _HANDLERS:
            signal.signal(signal.SIGINT, _HANDLERS.pop(client_process))


def _unbind(keys: list[Any], dask_scheduler: Any) -> None:
    waiting = {dask_scheduler.tasks[key] for key in keys}
    while waiting:
        task = waiting.pop()
        if task.worker_restrictions and not task.loose_restrictions:
            task.loose_restrictions = True
            waiting.update(task.dependencies)
