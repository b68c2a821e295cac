"""Short vectors of numbers for kernels, which LLVM maps to whatever instructions the processor has.

A vector's width is part of its type. Kernels take it from `lanes`, a tuple of that length. Loads and stores
do not check their index. Vectors of one type can be added, subtracted and multiplied.
"""

import math
import operator
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Lanes = tuple[int, ...]
# A wider vector is held as several parts of this width, because LLVM handles one of 24 lanes an entry at a time.
_PART_WIDTH = 8
CACHE_LINE = 64
WIDEST_BOWL = 7
_lane = ir.IntType(32)


def aligned_zeros(size: int, dtype: Any) -> np.ndarray:
    """Return zeros that start on a cache line, so that no vector straddles two, and share none with others."""
    itemsize = np.dtype(dtype).itemsize
    block = np.zeros(size + 2 * CACHE_LINE // itemsize, dtype)
    skip = -block.__array_interface__["data"][0] % CACHE_LINE // itemsize
    return block[skip : skip + size]


class Vector(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        self.part_width, self.n_parts = min(width, _PART_WIDTH), math.ceil(width / _PART_WIDTH)
        super().__init__(f"Vector({dtype}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        part = ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.part_width)
        super().__init__(manager, vector, ir.ArrayType(part, vector.n_parts))


_parts, _joined = cgutils.unpack_tuple, cgutils.pack_array


def _is_whole(part: ir.Value) -> bool:
    return isinstance(part.type.element, ir.IntType)


def _combine(builder: Any, name: str, left: ir.Value, right: ir.Value) -> ir.Value:
    """Apply "add", "sub" or "mul" to two parts, or choose by "<" or ">"."""
    if name in "<>":
        compare = builder.icmp_signed if _is_whole(left) else builder.fcmp_ordered
        return builder.select(compare(name, left, right), left, right)
    return getattr(builder, name if _is_whole(left) else f"f{name}")(left, right)


def _lanewise(name: str) -> Callable[..., ir.Value]:
    return lambda _, builder, __, pair: _joined(
        builder, list(map(partial(_combine, builder, name), _parts(builder, pair[0]), _parts(builder, pair[1])))
    )


def _shuffle(builder: Any, left: ir.Value, right: ir.Value, picks: list[int]) -> ir.Value:
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(_lane, len(picks)), picks))


def _repeat(builder: Any, scalar: ir.Value, width: int) -> ir.Value:
    blank = ir.Constant(ir.VectorType(scalar.type, width), ir.Undefined)
    return _shuffle(builder, builder.insert_element(blank, scalar, _lane(0)), blank, [0] * width)


def _entry(context: Any, builder: Any, signature: Any, arguments: Any) -> ir.Value:
    """Point at the first argument's entry that the second numbers."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    if signature.args[0].layout == "C":
        return builder.gep(array.data, [index])
    return cgutils.get_item_pointer(context, builder, signature.args[0], array, [index])


def _addresses(context: Any, builder: Any, signature: Any, arguments: Any, width: int, count: int) -> list[ir.Value]:
    """Point at `count` parts of this width, from that entry on."""
    assert signature.args[0].layout == "C"
    part = ir.VectorType(context.get_value_type(signature.args[0].dtype), width)
    first = builder.bitcast(_entry(context, builder, signature, arguments), part.as_pointer())
    return [builder.gep(first, [_lane(number)]) for number in range(count)]


for _symbol in operator.add, operator.sub, operator.mul:
    type_callable(_symbol)(lambda _: lambda left, right: left if isinstance(left, Vector) and left == right else None)
    lower_builtin(_symbol, Vector, Vector)(_lanewise(_symbol.__name__))


@intrinsic
def load(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    vector = Vector(array.dtype, lanes.count)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        places = _addresses(context, builder, signature, arguments, vector.part_width, vector.n_parts)
        return _joined(builder, [builder.load(place, align=1) for place in places])

    return vector(array, start, lanes), generate


@intrinsic
def store(_: Any, array: Any, start: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        places = _addresses(context, builder, signature, arguments, vector.part_width, vector.n_parts)
        for part, place in zip(_parts(builder, arguments[2]), places, strict=True):
            builder.store(part, place, align=1)

    return (types.none(array, start, vector), generate) if array.dtype == vector.dtype else None


@intrinsic
def splat(_: Any, value: Any, like: Any, lanes: Any) -> Any:
    """`value` in every lane, as the number type of the array `like`."""
    vector = Vector(like.dtype, lanes.count)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        part = _repeat(builder, context.cast(builder, arguments[0], value, like.dtype), vector.part_width)
        return _joined(builder, [part] * vector.n_parts)

    return vector(value, like, lanes), generate


@intrinsic
def first_lane(_: Any, vector: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.extract_element(_parts(builder, arguments[0])[0], _lane(0))

    return vector.dtype(vector), generate


@intrinsic
def minimum(_: Any, left: Any, right: Any) -> Any:
    return left(left, left), _lanewise("<")


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    return left(left, left), _lanewise(">")


@intrinsic
def least(_: Any, vector: Any) -> Any:
    """The least lane, in every lane."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        lesser, width = partial(_combine, builder, "<"), vector.part_width
        value = reduce(lesser, _parts(builder, arguments[0]))
        for bit in range(width.bit_length() - 1):
            value = lesser(value, _shuffle(builder, value, value, [lane ^ (1 << bit) for lane in range(width)]))
        return _joined(builder, [value] * vector.n_parts)

    return vector(vector), generate


@intrinsic
def lower_cones(_: Any, vector: Any, slope: Any, radius: Any) -> Any:
    """In each lane, the least of any lane plus `slope` times its distance. Lanes beyond `radius` may be left out."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        rise = _repeat(builder, context.cast(builder, arguments[1], slope, vector.dtype), vector.part_width)
        result = cgutils.alloca_once_value(builder, arguments[0])
        # Steps of 1, 2, 4 ... lanes add up to any distance.
        for bit in range((vector.width - 1).bit_length()):
            with builder.if_then(builder.icmp_signed(">=", arguments[2], arguments[2].type(2**bit))):
                builder.store(_lowered(builder, builder.load(result), builder.load(result), 2**bit, rise), result)
            rise = _combine(builder, "add", rise, rise)
        return builder.load(result)

    return vector(vector, slope, radius), generate


@intrinsic
def lower_bowls(_: Any, vector: Any, slope: Any, radius: Any) -> Any:
    """The same for `slope` times the squared distance. `radius` is at most `WIDEST_BOWL`."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        unit = _repeat(builder, context.cast(builder, arguments[1], slope, vector.dtype), vector.part_width)
        result, rise, growth = cgutils.alloca_once_value(builder, arguments[0]), unit, unit
        with ExitStack() as nested:
            for distance in range(1, min(vector.width - 1, WIDEST_BOWL) + 1):
                nested.enter_context(
                    builder.if_then(builder.icmp_signed(">=", arguments[2], arguments[2].type(distance)))
                )
                builder.store(_lowered(builder, builder.load(result), arguments[0], distance, rise), result)
                growth = _combine(builder, "add", growth, _combine(builder, "add", unit, unit))
                rise = _combine(builder, "add", rise, growth)
        return builder.load(result)

    return vector(vector, slope, radius), generate


def _lowered(builder: Any, vector: ir.Value, source: ir.Value, distance: int, rise: ir.Value) -> ir.Value:
    """Lower each lane of `vector` to `rise` plus the lanes of `source` at this distance from it."""
    parts, sources = _parts(builder, vector), _parts(builder, source)
    for number, part in enumerate(parts):
        first = number * rise.type.count
        sides = [side for at in (first - distance, first + distance) if (side := _window(builder, sources, at))]
        if sides:
            nearest = reduce(partial(_combine, builder, "<"), sides)
            parts[number] = _combine(builder, "<", part, _combine(builder, "add", nearest, rise))
    return _joined(builder, parts)


def _window(builder: Any, parts: list[ir.Value], first: int) -> ir.Value | None:
    """Return one part's worth of lanes from `first` on, or None if none exists. The end lanes stand in for the rest."""
    width = parts[0].type.count
    if not -width < first < width * len(parts):
        return None
    lanes = [min(max(lane, 0), width * len(parts) - 1) for lane in range(first, first + width)]
    left, right = lanes[0] // width, lanes[-1] // width
    return _shuffle(builder, parts[left], parts[right], [lane - left * width for lane in lanes])


@intrinsic
def whole_part(_: Any, vector: Any, fraction: Any) -> Any:
    """The lanes times `fraction`, as whole numbers: rounded down if nonnegative. int32 is multiplied in float32."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        real = types.float32 if vector.dtype == types.int32 else vector.dtype
        factor = _repeat(builder, context.cast(builder, arguments[1], fraction, real), vector.part_width)

        def scaled(part: ir.Value) -> ir.Value:
            if _is_whole(part):
                return builder.fptosi(builder.fmul(builder.sitofp(part, factor.type), factor), part.type)
            name = f"llvm.floor.v{vector.part_width}f{real.bitwidth}"
            floor = cgutils.get_or_insert_function(builder.module, ir.FunctionType(part.type, [part.type]), name)
            return builder.call(floor, [builder.fmul(part, factor)])

        return _joined(builder, list(map(scaled, _parts(builder, arguments[0]))))

    return vector(vector, fraction), generate


@intrinsic
def row_minima(_: Any, array: Any, start: Any, vector: Any) -> Any:
    """Add a vector of one part to each row of the square tile at `start`, and return each row's least entry."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        width, [part] = vector.width, _parts(builder, arguments[2])
        tile = _addresses(context, builder, signature, arguments, width, width)
        rows = [_combine(builder, "add", builder.load(row, align=1), part) for row in tile]
        # Each round folds two rows into one vector, which keeps half as many candidates for each.
        for bit in range(width.bit_length() - 1):
            kept = [lane + width if lane >> bit & 1 else lane for lane in range(width)]
            crossed = [pick ^ (1 << bit) for pick in kept]
            rows = [
                _combine(builder, "<", _shuffle(builder, *pair, kept), _shuffle(builder, *pair, crossed))
                for pair in zip(rows[::2], rows[1::2], strict=True)
            ]
        return _joined(builder, rows)

    return vector(array, start, vector), generate


@intrinsic
def peek(_: Any, array: Any, index: Any) -> Any:
    """``array[index]`` without the test for a negative index, which costs as much as the load."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_entry(context, builder, signature, arguments), align=1)

    return array.dtype(array, index), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring an entry into the cache. An index out of range is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place = builder.bitcast(_entry(context, builder, signature, arguments), cgutils.voidptr_t)
        shape = ir.FunctionType(ir.VoidType(), [place.type, _lane, _lane, _lane])
        for_reading, keep_near, as_data = _lane(0), _lane(3), _lane(1)
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(function, [place, for_reading, keep_near, as_data])

    return types.none(array, index), generate


@intrinsic
def gather(_: Any, array: Any, indices: Any, start: Any, lanes: Any) -> Any:
    """The entries of `array` at the unsigned ``indices[start:]``, as a vector of one part."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, places = (context.make_array(signature.args[i])(context, builder, arguments[i]).data for i in (0, 1))
        part = ir.Constant(ir.VectorType(context.get_value_type(array.dtype), lanes.count), ir.Undefined)
        for lane in range(lanes.count):
            place = builder.load(builder.gep(builder.gep(places, [arguments[2]]), [_lane(lane)]))
            value = builder.load(builder.gep(values, [builder.zext(place, cgutils.intp_t)]))
            part = builder.insert_element(part, value, _lane(lane))
        return _joined(builder, [part])

    return Vector(array.dtype, lanes.count)(array, indices, types.intp, lanes), generate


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
