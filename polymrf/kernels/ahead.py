"""Compiling every kernel before it is called, in several processes."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from itertools import groupby

from polymrf.errors import InputError, SolverError
from polymrf.kernels import cache, compiler
from polymrf.kernels.signatures import call_in, listed
from polymrf.machine import usable_cores, usable_memory

_WORKER_BYTES = 600 * 2**20
_LARGEST_BATCH = 6
_MOST_JOBS = 61  # which is Windows's limit


def missing(family: str) -> list[str]:
    """Return the lines of the list of signatures for which the cache has no code."""
    calls = ((line, *call_in(line)) for line in listed())
    return [line for line, kernel, given in calls if not cache.read(cache.file_name(kernel.py_func, given, family))]


def compile_each(lines: list[str], family: str, jobs: int | None = None) -> Iterator[int]:
    """Compile and save these kernels, yielding how many more are done."""
    # The kernels of one module share callees, which a process compiles only once.
    modules = [list(group) for _, group in groupby(lines, lambda line: line.partition(":")[0])]
    batches = [each[at : at + _LARGEST_BATCH] for each in modules for at in range(0, len(each), _LARGEST_BATCH)]
    jobs = jobs or max(min(usable_cores(), usable_memory() // _WORKER_BYTES), 1)
    pool = ProcessPoolExecutor(min(jobs, _MOST_JOBS), multiprocessing.get_context("spawn"), _start_worker, (family,))
    try:
        for batch in as_completed([pool.submit(_compile, batch) for batch in batches]):
            yield batch.result()
    except BrokenProcessPool:
        raise SolverError("A process was killed, perhaps for lack of memory. Try fewer --jobs.") from None
    except OSError as error:
        folder = cache.folders()[-1]
        raise InputError(f"Cannot write in {folder}: {error.strerror}. NUMBA_CACHE_DIR chooses another.") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(family: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it at once, and only the parent reports that
    threading.Thread(target=_end_with_parent, daemon=True).start()
    compiler.compile_for(family)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _compile(lines: list[str]) -> int:
    for kernel, arguments in map(call_in, lines):
        kernel.build(arguments)
    return len(lines)
