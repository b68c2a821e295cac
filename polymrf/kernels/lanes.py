"""Short vectors of numbers for kernels, which LLVM maps to whatever instructions the processor has.

A vector's width is part of its type. Kernels take it from `lanes`, a tuple of that length. Loads and stores
do not check their index. Vectors of one type can be added, subtracted and multiplied.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Lanes = tuple[int, ...]
_CACHE_LINE = 64


def aligned_zeros(size: int, dtype: Any) -> np.ndarray:
    """Return zeros that start on a cache line, so that no vector straddles two."""
    itemsize = np.dtype(dtype).itemsize
    block = np.zeros(size + _CACHE_LINE // itemsize, dtype)
    skip = -block.__array_interface__["data"][0] % _CACHE_LINE // itemsize
    return block[skip : skip + size]


class Vector(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.width))


def _is_whole(vector: ir.Value) -> bool:
    return isinstance(vector.type.element, ir.IntType)


def _arithmetic(builder: Any, name: str, left: ir.Value, right: ir.Value) -> ir.Value:
    return getattr(builder, name if _is_whole(left) else f"f{name}")(left, right)


def _choose(builder: Any, comparison: str, left: ir.Value, right: ir.Value) -> ir.Value:
    compare = builder.icmp_signed if _is_whole(left) else builder.fcmp_ordered
    return builder.select(compare(comparison, left, right), left, right)


def _shuffle(builder: Any, left: ir.Value, right: ir.Value, picks: list[int]) -> ir.Value:
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(ir.IntType(32), len(picks)), picks))


def _repeat(builder: Any, scalar: ir.Value, width: int) -> ir.Value:
    blank = ir.Constant(ir.VectorType(scalar.type, width), ir.Undefined)
    return _shuffle(builder, builder.insert_element(blank, scalar, ir.IntType(32)(0)), blank, [0] * width)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, width: int) -> ir.Value:
    """Point at the vector that starts at the first argument's entry numbered by the second."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    entry = builder.gep(data, [context.cast(builder, arguments[1], signature.args[1], types.intp)])
    return builder.bitcast(entry, ir.VectorType(context.get_value_type(signature.args[0].dtype), width).as_pointer())


def _define_operator(symbol: Callable[..., Any]) -> None:
    type_callable(symbol)(lambda _: lambda left, right: left if isinstance(left, Vector) and left == right else None)
    lower_builtin(symbol, Vector, Vector)(lambda _, builder, __, pair: _arithmetic(builder, symbol.__name__, *pair))


for _symbol in operator.add, operator.sub, operator.mul:
    _define_operator(_symbol)


@intrinsic
def load(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, lanes.count), align=1)

    return Vector(array.dtype, lanes.count)(array, start, lanes), generate


@intrinsic
def store(_: Any, array: Any, start: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments, vector.width), align=1)

    return (types.none(array, start, vector), generate) if array.dtype == vector.dtype else None


@intrinsic
def splat(_: Any, value: Any, like: Any, lanes: Any) -> Any:
    """`value` in every lane, as the number type of the array `like`."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return _repeat(builder, context.cast(builder, arguments[0], value, like.dtype), lanes.count)

    return Vector(like.dtype, lanes.count)(value, like, lanes), generate


@intrinsic
def first_lane(_: Any, vector: Any) -> Any:
    return vector.dtype(vector), lambda _, builder, __, given: builder.extract_element(given[0], ir.IntType(32)(0))


@intrinsic
def minimum(_: Any, left: Any, right: Any) -> Any:
    return left(left, left), lambda _, builder, __, pair: _choose(builder, "<", *pair)


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    return left(left, left), lambda _, builder, __, pair: _choose(builder, ">", *pair)


@intrinsic
def least(_: Any, vector: Any) -> Any:
    """The least lane, in every lane."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        value = arguments[0]
        for bit in range(vector.width.bit_length() - 1):
            swapped = _shuffle(builder, value, value, [lane ^ (1 << bit) for lane in range(vector.width)])
            value = _choose(builder, "<", value, swapped)
        return value

    return vector(vector), generate


@intrinsic
def whole_part(_: Any, vector: Any, fraction: Any) -> Any:
    """The lanes times `fraction`, as whole numbers: rounded down if nonnegative. int32 is multiplied in float32."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        value, real = arguments[0], types.float32 if vector.dtype == types.int32 else vector.dtype
        factor = _repeat(builder, context.cast(builder, arguments[1], fraction, real), vector.width)
        if _is_whole(value):
            return builder.fptosi(builder.fmul(builder.sitofp(value, factor.type), factor), value.type)
        name = f"llvm.floor.v{vector.width}f{real.bitwidth}"
        floor = cgutils.get_or_insert_function(builder.module, ir.FunctionType(value.type, [value.type]), name)
        return builder.call(floor, [builder.fmul(value, factor)])

    return vector(vector, fraction), generate


@intrinsic
def row_minima(_: Any, array: Any, start: Any, vector: Any) -> Any:
    """Add `vector` to each row of the square tile at `start`, and return each row's least entry."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        width, tile = vector.width, _address(context, builder, signature, arguments, vector.width)
        rows = [builder.load(builder.gep(tile, [ir.IntType(32)(row)]), align=1) for row in range(width)]
        rows = [_arithmetic(builder, "add", row, arguments[2]) for row in rows]
        # Each round folds two rows into one vector, which keeps half as many candidates for each.
        for bit in range(width.bit_length() - 1):
            kept = [lane + width if lane >> bit & 1 else lane for lane in range(width)]
            crossed = [pick ^ (1 << bit) for pick in kept]
            rows = [
                _choose(builder, "<", _shuffle(builder, *pair, kept), _shuffle(builder, *pair, crossed))
                for pair in zip(rows[::2], rows[1::2], strict=True)
            ]
        return rows[0]

    return vector(array, start, vector), generate


@intrinsic
def peek(_: Any, array: Any, index: Any) -> Any:
    """``array[index]`` without the test for a negative index, which costs as much as the load."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        single = builder.load(_address(context, builder, signature, arguments, 1), align=1)
        return builder.extract_element(single, ir.IntType(32)(0))

    return array.dtype(array, index), generate


@intrinsic
def gather(_: Any, array: Any, indices: Any, start: Any, lanes: Any) -> Any:
    """The entries of `array` at the unsigned ``indices[start:]``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, places = (context.make_array(signature.args[i])(context, builder, arguments[i]).data for i in (0, 1))
        vector = ir.Constant(ir.VectorType(context.get_value_type(array.dtype), lanes.count), ir.Undefined)
        for lane in range(lanes.count):
            place = builder.load(builder.gep(builder.gep(places, [arguments[2]]), [ir.IntType(32)(lane)]))
            value = builder.load(builder.gep(values, [builder.zext(place, cgutils.intp_t)]))
            vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
        return vector

    return Vector(array.dtype, lanes.count)(array, indices, types.intp, lanes), generate


@intrinsic
def keep_rolled(_: Any) -> Any:
    """Stop LLVM from unrolling the loop around this call, which only slows a loop of two or three turns."""

    def generate(_: Any, builder: Any, *__: Any) -> None:
        marker = cgutils.get_or_insert_function(builder.module, ir.FunctionType(ir.VoidType(), []), "llvm.sideeffect")
        builder.call(marker, [], attrs=("convergent",))

    return types.none(), generate
