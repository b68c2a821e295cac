"""Short vectors of numbers for kernels, which LLVM maps to whatever instructions the processor has.

A vector's width is part of its type. Kernels take it from `lanes`, a tuple of that length. Loads and stores
do not check their index. Vectors of one type can be added, subtracted and multiplied.
"""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.cgutils import int32_t, pack_array, unpack_tuple
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from polymrf.kernels.hints import entry_address

Lanes = tuple[int, ...]
# A wider vector is held as several parts of this width, because LLVM handles one of 24 lanes an entry at a time.
_PART_WIDTH = 8
CACHE_LINE = 64


def aligned_zeros(size: int, dtype: Any) -> np.ndarray:
    """Return zeros that start on a cache line, so that no vector straddles two, and share none with others."""
    itemsize = np.dtype(dtype).itemsize
    block = np.zeros(size + 2 * CACHE_LINE // itemsize, dtype)
    skip = -block.__array_interface__["data"][0] % CACHE_LINE // itemsize
    return block[skip : skip + size]


class Vector(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        fills_lines = dtype == types.float32 and width % (2 * _PART_WIDTH) == 0
        self.part_width = 2 * _PART_WIDTH if fills_lines else min(width, _PART_WIDTH)
        self.n_parts = math.ceil(width / self.part_width)
        super().__init__(f"Vector({dtype}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        part = ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.part_width)
        super().__init__(manager, vector, ir.ArrayType(part, vector.n_parts))


def _is_whole(part: ir.Value) -> bool:
    return isinstance(part.type.element, ir.IntType)


def combine(builder: Any, name: str, left: ir.Value, right: ir.Value) -> ir.Value:
    """Apply "add", "sub" or "mul" to two parts, or choose by "<" or ">"."""
    if name in "<>":
        compare = builder.icmp_signed if _is_whole(left) else builder.fcmp_ordered
        return builder.select(compare(name, left, right), left, right)
    return getattr(builder, name if _is_whole(left) else f"f{name}")(left, right)


def _lanewise(name: str) -> Callable[..., ir.Value]:
    def generate(_: Any, builder: Any, __: Any, pair: Any) -> ir.Value:
        lefts, rights = (unpack_tuple(builder, vector) for vector in pair)
        return pack_array(builder, [combine(builder, name, *parts) for parts in zip(lefts, rights, strict=True)])

    return generate


def shuffle(builder: Any, left: ir.Value, right: ir.Value, picks: list[int]) -> ir.Value:
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(int32_t, len(picks)), picks))


def repeat(builder: Any, scalar: ir.Value, width: int) -> ir.Value:
    blank = ir.Constant(ir.VectorType(scalar.type, width), ir.Undefined)
    return shuffle(builder, builder.insert_element(blank, scalar, int32_t(0)), blank, [0] * width)


def floor(builder: Any, part: ir.Value) -> ir.Value:
    """Round a part of float64 lanes down."""
    shape = ir.FunctionType(part.type, [part.type])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, shape, f"llvm.floor.v{part.type.count}f64"), [part]
    )


def part_addresses(
    context: Any, builder: Any, signature: Any, arguments: Any, width: int, count: int
) -> list[ir.Value]:
    """Point at `count` parts of this width, from that entry on."""
    assert signature.args[0].layout == "C"
    part = ir.VectorType(context.get_value_type(signature.args[0].dtype), width)
    first = builder.bitcast(entry_address(context, builder, signature, arguments), part.as_pointer())
    return [builder.gep(first, [int32_t(number)]) for number in range(count)]


for _symbol in operator.add, operator.sub, operator.mul:
    type_callable(_symbol)(lambda _: lambda left, right: left if isinstance(left, Vector) and left == right else None)
    lower_builtin(_symbol, Vector, Vector)(_lanewise(_symbol.__name__))


@intrinsic
def load(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    vector = Vector(array.dtype, lanes.count)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        places = part_addresses(context, builder, signature, arguments, vector.part_width, vector.n_parts)
        return pack_array(builder, [builder.load(place, align=1) for place in places])

    return vector(array, start, lanes), generate


@intrinsic
def store(_: Any, array: Any, start: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        places = part_addresses(context, builder, signature, arguments, vector.part_width, vector.n_parts)
        for part, place in zip(unpack_tuple(builder, arguments[2]), places, strict=True):
            builder.store(part, place, align=1)

    return (types.none(array, start, vector), generate) if array.dtype == vector.dtype else None


@intrinsic
def splat(_: Any, value: Any, like: Any, lanes: Any) -> Any:
    """`value` in every lane, as the number type of the array `like`."""
    vector = Vector(like.dtype, lanes.count)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        part = repeat(builder, context.cast(builder, arguments[0], value, like.dtype), vector.part_width)
        return pack_array(builder, [part] * vector.n_parts)

    return vector(value, like, lanes), generate


@intrinsic
def first_lane(_: Any, vector: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.extract_element(unpack_tuple(builder, arguments[0])[0], int32_t(0))

    return vector.dtype(vector), generate


@intrinsic
def minimum(_: Any, left: Any, right: Any) -> Any:
    return left(left, left), _lanewise("<")


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    return left(left, left), _lanewise(">")


def _across_lanes(name: str, vector: Vector) -> Callable[..., ir.Value]:
    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        fold, width = partial(combine, builder, name), vector.part_width
        value = reduce(fold, unpack_tuple(builder, arguments[0]))
        for bit in range(width.bit_length() - 1):
            value = fold(value, shuffle(builder, value, value, [lane ^ (1 << bit) for lane in range(width)]))
        return pack_array(builder, [value] * vector.n_parts)

    return generate


@intrinsic
def least(_: Any, vector: Any) -> Any:
    """The least lane, in every lane."""
    return vector(vector), _across_lanes("<", vector)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes, in every lane."""
    return vector(vector), _across_lanes("add", vector)


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """``left * right + addend`` for floats, in one instruction where the processor has one."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        parts = zip(*(unpack_tuple(builder, vector) for vector in arguments), strict=True)
        fuse = ("contract",)
        return pack_array(builder, [builder.fadd(builder.fmul(a, b, flags=fuse), c, flags=fuse) for a, b, c in parts])

    return left(left, left, left), generate


@intrinsic
def whole_part(_: Any, vector: Any, fraction: Any) -> Any:
    """The lanes times `fraction`, as whole numbers: rounded down if nonnegative. int32 is multiplied in float32."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        real = types.float32 if vector.dtype == types.int32 else vector.dtype
        factor = repeat(builder, context.cast(builder, arguments[1], fraction, real), vector.part_width)

        def scaled(part: ir.Value) -> ir.Value:
            if _is_whole(part):
                return builder.fptosi(builder.fmul(builder.sitofp(part, factor.type), factor), part.type)
            return floor(builder, builder.fmul(part, factor))

        return pack_array(builder, list(map(scaled, unpack_tuple(builder, arguments[0]))))

    return vector(vector, fraction), generate


@intrinsic
def gather(_: Any, array: Any, indices: Any, start: Any, lanes: Any) -> Any:
    """The entries of `array` at the unsigned ``indices[start:]``, as a vector of one part."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, places = (context.make_array(signature.args[i])(context, builder, arguments[i]).data for i in (0, 1))
        part = ir.Constant(ir.VectorType(context.get_value_type(array.dtype), lanes.count), ir.Undefined)
        for lane in range(lanes.count):
            place = builder.load(builder.gep(builder.gep(places, [arguments[2]]), [int32_t(lane)]))
            value = builder.load(builder.gep(values, [builder.zext(place, cgutils.intp_t)]))
            part = builder.insert_element(part, value, int32_t(lane))
        return pack_array(builder, [part])

    return Vector(array.dtype, lanes.count)(array, indices, types.intp, lanes), generate
