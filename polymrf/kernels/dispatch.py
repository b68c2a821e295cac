"""Finding the machine code for a call: in this process, in the cache, or else by compiling it."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache as once
from functools import cached_property
from typing import Any

from numba.core import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from polymrf.budget import Watch
from polymrf.kernels import cache, compiler
from polymrf.kernels.signatures import generalised
from polymrf.processors import usable_families


class _Callee(CPUDispatcher):
    """A function as kernels see it."""

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        # numba would compile a copy for each constant that is passed. LLVM makes use of those anyway.
        return super().get_call_template(tuple(map(types.unliteral, arguments)), keywords)


def callee_of(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    """Return the type by which kernels call the function."""
    callee = _Callee(function, {}, options | {"no_cpython_wrapper": True}, compiler.PartCompiler)
    callee._type.keeps_alive = callee  # numba's own reference is weak
    return callee._type


class Kernel(CPUDispatcher):
    """A function as Python sees it. numba calls `compile` when it first meets some argument types."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function, {}, options | {"nogil": True}, compiler.WholeCompiler)
        self._options, self._aliases = options, set[tuple[Any, ...]]()

    @cached_property
    def _numba_type_(self) -> Any:
        return callee_of(self.py_func, self._options)

    def __reduce__(self) -> str:
        return self.__qualname__  # by name, as a plain function is pickled

    @global_compiler_lock
    def compile(self, given: tuple[Any, ...]) -> Any:
        arguments = tuple(map(generalised, given))
        if arguments not in self.overloads and not self._load(arguments):
            with Watch.current().compiling(), suppress(OSError):  # such as a full disk; the kernel runs all the same
                _announce()
                self.build(arguments)
        entry_point = self.overloads[arguments].entry_point
        if given != arguments and given not in self._aliases:
            self._aliases.add(given)
            self._insert([kind._code for kind in given], entry_point, False)
        return entry_point

    def build(self, arguments: tuple[Any, ...]) -> None:
        """Compile the kernel and save it."""
        with compiler.without_garbage_collection():
            super().compile(arguments)
        name = cache.file_name(self.py_func, arguments, compiler.codegen().family)
        cache.write(name, compiler.dumped(self.overloads[arguments]))

    def _load(self, arguments: tuple[Any, ...]) -> bool:
        for family in usable_families():
            if (saved := cache.read(cache.file_name(self.py_func, arguments, family))) is not None:
                self.add_overload(compiler.loaded(saved, self.targetctx))
                return True
        return False


@once
def _announce() -> None:
    logging.getLogger("polymrf").warning(
        "Compiling for this machine. Later runs reuse the result, and `polymrf compile` does all of it ahead."
    )
