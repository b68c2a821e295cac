"""Compiled building blocks, and the one decorator that compiles them."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(function: Callable[..., Any] | None = None, *, allocates: bool = True, inline: bool = False) -> Any:
    """Compile a function with numba, cached on disk and free of the GIL.

    Fast-math stays off, because infinity means a forbidden label. A kernel that creates no array can
    say ``allocates=False`` to drop reference counting, which otherwise costs tens of nanoseconds a call.
    ``inline=True`` merges a small helper into its callers.
    """
    compile_ = numba.njit(cache=True, nogil=True, error_model="numpy", forceinline=inline, _nrt=allocates)
    return compile_ if function is None else compile_(function)
