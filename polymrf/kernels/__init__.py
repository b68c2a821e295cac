"""Compiled building blocks, and the one decorator that compiles them."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core import event
from numba.extending import register_jitable

from polymrf.budget import Watch
from polymrf.kernels.cache import KernelCache


def kernel(function: Callable[..., Any] | None = None, *, allocates: bool = True, inline: bool = False) -> Any:
    """Compile a function with numba, cached on disk and free of the GIL.

    Fast-math stays off, because infinity means a forbidden label. A kernel that creates no array can
    say ``allocates=False`` to drop reference counting, which otherwise costs tens of nanoseconds a call.
    ``inline=True`` is for a helper of other kernels: it is merged into them, and stays plain Python elsewhere.
    """
    options = {"error_model": "numpy", "_nrt": allocates, "no_cfunc_wrapper": True}

    def compiled(function: Callable[..., Any]) -> Any:
        if inline:
            return register_jitable(forceinline=True, **options)(function)
        dispatcher = numba.njit(function, nogil=True, **options)
        with suppress(RuntimeError):  # neither the package nor the user's cache folder is writable
            dispatcher._cache = KernelCache(function)
        return dispatcher

    return compiled if function is None else compiled(function)


def view(function: Callable[..., Any]) -> Any:
    """Make a helper that returns a slice part of its callers. Without reference counting, no call could return one."""
    return numba.njit(function, inline="always")


class _Compiling(event.Listener):
    """Stops the clock of time limits while a kernel compiles, and says once why the run looks hung."""

    announced = False

    def on_start(self, started: Any) -> None:
        if _is_ours(started):
            Watch.current().pause()
            if not self.announced:
                self.announced = True
                logging.getLogger("polymrf").info("Compiling for this machine. Later runs will reuse the result.")

    def on_end(self, ended: Any) -> None:
        if _is_ours(ended):
            Watch.current().resume()


def _is_ours(compilation: Any) -> bool:
    return str(compilation.data["dispatcher"].__module__).startswith("polymrf.")


event.register("numba:compile", _Compiling())
