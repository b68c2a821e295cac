"""numba's disk cache, made to notice changed callees and to load without the compiler."""

import hashlib
import inspect
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys


class KernelCache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import every part of its compiler, which takes longer than a small job does.
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        # numba watches only the kernel's own file, so after an upgrade it could run an old callee.
        return (*super()._index_key(signature, codegen), _fingerprint(self._py_func))


@cache
def _fingerprint(function: Callable[..., Any]) -> str:
    """Hash the function's file, the constants that it reads, and likewise every kernel and intrinsic that it calls."""
    parts, reached = [], [function]
    for caller in reached:
        parts.append(_file_digest(caller.__code__.co_filename))
        for value in map(caller.__globals__.get, _global_names(caller.__code__)):
            callee = getattr(value, "__wrapped__", value)
            if isinstance(value, int | float | tuple):
                parts.append(repr(value))
            elif inspect.isfunction(callee) and callee not in reached:
                reached.append(callee)
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()


def _global_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


@cache
def _file_digest(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()
