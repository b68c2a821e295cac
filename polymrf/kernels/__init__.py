"""Compiled building blocks, and the one decorator that compiles them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba

from polymrf.kernels.cache import note_source
from polymrf.kernels.dispatch import Kernel, callee_of


def kernel(function: Callable[..., Any] | None = None, *, allocates: bool = True, inline: bool = False) -> Any:
    """Compile a function with numba, cached on disk and free of the GIL.

    Fast-math stays off, because infinity means a forbidden label. A kernel that creates no array can
    say ``allocates=False`` to drop reference counting, which otherwise costs tens of nanoseconds a call.
    ``inline=True`` is for a helper of other kernels: it is merged into them, and stays plain Python elsewhere.
    """
    if function is None:
        return partial(kernel, allocates=allocates, inline=inline)
    note_source(function)
    options = {"nopython": True, "error_model": "numpy", "_nrt": allocates, "no_cfunc_wrapper": True}
    options["forceinline"] = inline  # said either way, or a function takes it from its first caller
    if not inline:
        return Kernel(function, options)
    function._numba_type_ = callee_of(function, options)  # type: ignore[attr-defined]
    return function


def view(function: Callable[..., Any]) -> Any:
    """Make a helper that returns a slice part of its callers. Without reference counting, no call could return one."""
    return numba.njit(function, inline="always")
