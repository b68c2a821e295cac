"""Stopping a kernel in the middle, at the time limit or on Ctrl-C.

Python runs no signal handler while the main thread is in a kernel. So a kernel that may be long runs on a thread of
its own and polls a flag, which the calling thread sets. What a stopped kernel leaves behind is thrown away.
"""

from typing import Any

import numpy as np

from polymrf.budget import Budget
from polymrf.kernels import kernel
from polymrf.kernels.atomics import observe

BRIEF = 2e8  # entries read at worst: about a tenth of a second, and usually far less
_SECONDS_BETWEEN_CHECKS = 0.01


class Stopped(Exception):
    """The budget ran out before a step was done."""


def run_stoppably(function: Any, *arguments: Any, work: float, budget: Budget) -> Any:
    """Return ``function(*arguments, flag)``, or raise `Stopped`. `work` is about the most entries that it reads.

    Once ``is_set(flag)``, the kernel must return soon, and if that is so from the start it must change nothing.
    """
    flag = np.zeros(1, np.int64)
    if work <= BRIEF:
        return function(*arguments, flag)
    from concurrent.futures import ThreadPoolExecutor, wait

    if not function.overloads:
        function(*arguments, flag + 1)  # compile here, where Ctrl-C can reach
    with ThreadPoolExecutor(1) as thread:
        try:
            running = thread.submit(lambda: function(*arguments, flag))
            while not budget.exhausted():
                if wait([running], _SECONDS_BETWEEN_CHECKS).done:
                    return running.result()
            raise Stopped
        finally:
            flag[0] = 1


def require_time(budget: Budget) -> None:
    """Raise `Stopped` if the budget has run out."""
    if budget.exhausted():
        raise Stopped


@kernel(allocates=False, inline=True)
def is_set(flag: np.ndarray) -> bool:
    return observe(flag, 0) != 0
