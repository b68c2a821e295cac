"""Compiled building blocks, and the one decorator that compiles them."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core import event

from polymrf.kernels.cache import KernelCache


def kernel(function: Callable[..., Any] | None = None, *, allocates: bool = True, inline: bool = False) -> Any:
    """Compile a function with numba, cached on disk and free of the GIL.

    Fast-math stays off, because infinity means a forbidden label. A kernel that creates no array can
    say ``allocates=False`` to drop reference counting, which otherwise costs tens of nanoseconds a call.
    ``inline=True`` merges a small helper into its callers.
    """

    def compiled(function: Callable[..., Any]) -> Any:
        dispatcher = numba.njit(function, nogil=True, error_model="numpy", forceinline=inline, _nrt=allocates)
        with suppress(RuntimeError):  # neither the package nor the user's cache folder is writable
            dispatcher._cache = KernelCache(function)
        return dispatcher

    return compiled if function is None else compiled(function)


class _Announcer(event.Listener):
    """Logs once that a solver is being compiled, which takes long enough to look like a hang."""

    announced = False

    def on_start(self, started: Any) -> None:
        if not self.announced and started.data["dispatcher"].__module__.startswith("polymrf.solvers"):
            self.announced = True
            logging.getLogger("polymrf").info("Compiling solvers for this machine. Later runs will reuse them.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
