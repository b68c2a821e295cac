"""Min-convolutions that stay within vector registers: with a square tile, with a cone and with a parabola."""

from contextlib import ExitStack
from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.core.cgutils import pack_array, unpack_tuple
from numba.extending import intrinsic

from polymrf.kernels.lanes import combine, part_addresses, repeat, shuffle

WIDEST_BOWL = 7


@intrinsic
def row_minima(_: Any, array: Any, start: Any, vector: Any) -> Any:
    """Add a vector of one part to each row of the square tile at `start`, and return each row's least entry."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        width, [part] = vector.width, unpack_tuple(builder, arguments[2])
        tile = part_addresses(context, builder, signature, arguments, width, width)
        rows = [combine(builder, "add", builder.load(row, align=1), part) for row in tile]
        # Each round folds two rows into one vector, which keeps half as many candidates for each.
        for bit in range(width.bit_length() - 1):
            kept = [lane + width if lane >> bit & 1 else lane for lane in range(width)]
            crossed = [pick ^ (1 << bit) for pick in kept]
            rows = [
                combine(builder, "<", shuffle(builder, *pair, kept), shuffle(builder, *pair, crossed))
                for pair in zip(rows[::2], rows[1::2], strict=True)
            ]
        return pack_array(builder, rows)

    return vector(array, start, vector), generate


@intrinsic
def lower_cones(_: Any, vector: Any, slope: Any, radius: Any) -> Any:
    """In each lane, the least of any lane plus `slope` times its distance. Lanes beyond `radius` may be left out."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        rise = repeat(builder, context.cast(builder, arguments[1], slope, vector.dtype), vector.part_width)
        result = cgutils.alloca_once_value(builder, arguments[0])
        # Steps of 1, 2, 4 ... lanes add up to any distance.
        for bit in range((vector.width - 1).bit_length()):
            with builder.if_then(builder.icmp_signed(">=", arguments[2], arguments[2].type(2**bit))):
                builder.store(_lowered(builder, builder.load(result), builder.load(result), 2**bit, rise), result)
            rise = combine(builder, "add", rise, rise)
        return builder.load(result)

    return vector(vector, slope, radius), generate


@intrinsic
def lower_bowls(_: Any, vector: Any, slope: Any, radius: Any) -> Any:
    """The same for `slope` times the squared distance. `radius` is at most `WIDEST_BOWL`."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        unit = repeat(builder, context.cast(builder, arguments[1], slope, vector.dtype), vector.part_width)
        result, rise, growth = cgutils.alloca_once_value(builder, arguments[0]), unit, unit
        with ExitStack() as nested:
            for distance in range(1, min(vector.width - 1, WIDEST_BOWL) + 1):
                nested.enter_context(
                    builder.if_then(builder.icmp_signed(">=", arguments[2], arguments[2].type(distance)))
                )
                builder.store(_lowered(builder, builder.load(result), arguments[0], distance, rise), result)
                growth = combine(builder, "add", growth, combine(builder, "add", unit, unit))
                rise = combine(builder, "add", rise, growth)
        return builder.load(result)

    return vector(vector, slope, radius), generate


def _lowered(builder: Any, vector: ir.Value, source: ir.Value, distance: int, rise: ir.Value) -> ir.Value:
    """Lower each lane of `vector` to `rise` plus the lanes of `source` at this distance from it."""
    parts, sources = unpack_tuple(builder, vector), unpack_tuple(builder, source)
    for number, part in enumerate(parts):
        first = number * rise.type.count
        sides = [side for at in (first - distance, first + distance) if (side := _window(builder, sources, at))]
        if sides:
            nearest = reduce(partial(combine, builder, "<"), sides)
            parts[number] = combine(builder, "<", part, combine(builder, "add", nearest, rise))
    return pack_array(builder, parts)


def _window(builder: Any, parts: list[ir.Value], first: int) -> ir.Value | None:
    """Return one part's worth of lanes from `first` on, or None if none exists. The end lanes stand in for the rest."""
    width = parts[0].type.count
    if not -width < first < width * len(parts):
        return None
    lanes = [min(max(lane, 0), width * len(parts) - 1) for lane in range(first, first + width)]
    left, right = lanes[0] // width, lanes[-1] // width
    return shuffle(builder, parts[left], parts[right], [lane - left * width for lane in lanes])
