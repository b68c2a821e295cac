"""Running one kernel on several threads."""

from collections.abc import Callable
from concurrent.futures import Executor


def run_together(work: Callable[[int], None], threads: int, executor: Executor) -> None:
    """Call ``work(number)`` here and on further threads. The calls claim tasks, so any one can finish them all."""
    helpers = [executor.submit(work, number) for number in range(1, threads)]
    work(0)
    for helper in helpers:
        if not helper.cancel():
            helper.result()
