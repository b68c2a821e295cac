"""What a kernel can tell LLVM and the processor, so that a short loop runs faster with the same result."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.cgutils import int32_t
from numba.extending import intrinsic


def entry_address(context: Any, builder: Any, signature: Any, arguments: Any) -> ir.Value:
    """Point at the first argument's entry that the second numbers."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    if signature.args[0].layout == "C":
        return builder.gep(array.data, [index])
    return cgutils.get_item_pointer(context, builder, signature.args[0], array, [index])


@intrinsic
def peek(_: Any, array: Any, index: Any) -> Any:
    """``array[index]`` without the test for a negative index, which costs as much as the load."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(entry_address(context, builder, signature, arguments), align=1)

    return array.dtype(array, index), generate


@intrinsic
def unchecked(_: Any, array: Any, index: Any) -> Any:
    """Point at an entry of a contiguous array, counted flat. Indexing from there needs no strides and tests no sign."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return entry_address(context, builder, signature, arguments)

    return (types.CPointer(array.dtype)(array, index), generate) if array.layout == "C" else None


@intrinsic
def add_in_any_order(_: Any, total: Any, value: Any) -> Any:
    """``total + value``, for a sum whose order does not matter, so that its loop can be vectorised."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.fadd(*arguments, flags=("reassoc",))

    return types.float64(types.float64, types.float64), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring an entry into the cache. An index out of range is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place = builder.bitcast(entry_address(context, builder, signature, arguments), cgutils.voidptr_t)
        shape = ir.FunctionType(ir.VoidType(), [place.type, int32_t, int32_t, int32_t])
        for_reading, keep_near, as_data = int32_t(0), int32_t(3), int32_t(1)
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(function, [place, for_reading, keep_near, as_data])

    return types.none(array, index), generate


@intrinsic
def keep_rolled(_: Any) -> Any:
    """Stop LLVM from unrolling the loop around this call, which only slows a loop of two or three turns."""

    def generate(_: Any, builder: Any, *__: Any) -> None:
        marker = cgutils.get_or_insert_function(builder.module, ir.FunctionType(ir.VoidType(), []), "llvm.sideeffect")
        builder.call(marker, [], attrs=("convergent",))

    return types.none(), generate


@intrinsic
def usually(_: Any, condition: Any) -> Any:
    """`condition`, with the hint that the code which it guards should get the registers."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        shape = ir.FunctionType(cgutils.bool_t, [cgutils.bool_t] * 2)
        expect = cgutils.get_or_insert_function(builder.module, shape, "llvm.expect.i1")
        return builder.call(expect, [arguments[0], cgutils.true_bit])

    return types.boolean(types.boolean), generate
