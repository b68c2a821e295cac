"""numba's compiler, made to optimise each piece of code once, and for a whole family of processors.

Left to itself, numba optimises every function three times and makes machine code of it, and then does so again in
each of its callers. Here a callee only becomes LLVM's intermediate code, and the kernel that Python calls is optimised
as a whole. All of this rests on numba's private interfaces.
"""

import gc
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace
from typing import Any

from llvmlite.binding import Linkage
from numba.core import serialize, typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary, JITCPUCodegen
from numba.core.compiler import Compiler, CompileResult
from numba.core.runtime import rtsys

from polymrf.processors import usable_families

# They serve `with` blocks, loops over mixed tuples, and reports.
_UNUSED_PASSES = (
    untyped_passes.WithLifting,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.LiteralUnroll,
    untyped_passes.LiteralPropagationSubPipelinePass,
    typed_passes.AnnotateTypes,
)
# They serve comprehensions and arithmetic on whole arrays.
_PASSES_THAT_ALLOCATE = untyped_passes.InlineClosureLikes, typed_passes.NopythonRewrites
_WRAPPER, _RUNTIME = "_ZN7cpython", "NRT_"  # how those functions' names start


class _Whole(JITCodeLibrary):
    """A kernel with all its callees. Only the wrapper that Python calls is visible, so unused arguments can go."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        module = self._final_module
        for function in module.functions:
            if not (function.is_declaration or function.name.startswith((_WRAPPER, _RUNTIME))):
                function.linkage = Linkage.internal
        if any(function.name.startswith(_RUNTIME) for function in module.functions):
            # Needless reference counts are pruned at the end of this round, and they would block the next.
            passes, builder = self._codegen._module_pass_manager(opt=1, loop_vectorize=False, cost="cheap")
            passes.run(module, builder)
        passes, builder = self._codegen._module_pass_manager(opt=3)
        passes.run(module, builder)

    def _get_module_for_linking(self) -> Any:
        """Nothing links to it, so an empty module is saved and loaded in its place."""
        return self._codegen._llvm_module

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return self._codegen._engine.get_function_address(name)


class _Part(_Whole):
    """A callee, which has no machine code of its own."""

    codegen = SimpleNamespace(set_env=lambda *_: None)
    _get_module_for_linking = JITCodeLibrary._get_module_for_linking

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class _Codegen(JITCPUCodegen):
    _library_class = _Whole
    wanted: str | None = None

    def __init__(self) -> None:
        self.family = self.wanted or usable_families()[0]
        super().__init__("polymrf")

    def _get_host_cpu_name(self) -> str:
        return self.family

    def _get_host_cpu_features(self) -> str:
        return ""


codegen = cache(_Codegen)


def compile_for(family: str) -> None:
    """Choose the processors, in a process that has used no kernel and will run none."""
    _Codegen.wanted = family


class WholeCompiler(Compiler):
    library_class = _Whole

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library_class(codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        unused = _UNUSED_PASSES + (() if self.state.flags.nrt else _PASSES_THAT_ALLOCATE)
        pipeline.passes = [(kind, purpose) for kind, purpose in pipeline.passes if kind not in unused]
        pipeline.finalize()
        return [pipeline]


class PartCompiler(WholeCompiler):
    library_class = _Part


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    """Compiling makes millions of objects that live until it ends."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def dumped(compiled: CompileResult) -> bytes:
    return serialize.dumps(compiled._reduce())


def loaded(saved: bytes, context: Any) -> CompileResult:
    """numba's own cache would first import every part of its compiler, which takes longer than a small job does."""
    rtsys.initialize(context)
    return CompileResult._rebuild(context.subtarget(_internal_codegen=codegen()), *pickle.loads(saved))
