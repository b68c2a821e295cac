"""Rough powers and logarithms to base 2 of eight floats at once. They only steer multipliers; no bound rests on them.

A float's bits, read as an integer, are nearly its logarithm (Schraudolph 1999). A parabola corrects that to 1%.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core.cgutils import int32_t, pack_array, unpack_tuple
from numba.extending import intrinsic

from polymrf.kernels.lanes import combine, floor, repeat, shuffle

WIDTH = 8
LANES = (0,) * WIDTH
_SINGLES, _BITS = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(int32_t, WIDTH)
_BIAS, _ONE, _BULGE = np.finfo(np.float32).maxexp - 1, 2 ** np.finfo(np.float32).nmant, 0.3431


def _all(builder: Any, number: float) -> ir.Value:
    return repeat(builder, ir.Constant(ir.DoubleType(), number), WIDTH)


def _bulge(builder: Any, part: ir.Value) -> ir.Value:
    """Return about ``log2(1 + f) - f`` for the fractional part f."""
    fraction = builder.fsub(part, floor(builder, part))
    return builder.fmul(builder.fmul(fraction, _all(builder, _BULGE)), builder.fsub(_all(builder, 1.0), fraction))


@intrinsic
def exp2(_: Any, vector: Any) -> Any:
    """Powers below 2^-100 count as that, and none may pass 2^100."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        part = combine(builder, ">", unpack_tuple(builder, arguments[0])[0], _all(builder, -100.0))
        biased = builder.fsub(builder.fadd(part, _all(builder, _BIAS)), _bulge(builder, part))
        bits = builder.fptosi(builder.fmul(biased, _all(builder, _ONE)), _BITS)
        return pack_array(builder, [builder.fpext(builder.bitcast(bits, _SINGLES), part.type)])

    return vector(vector), generate


@intrinsic
def log2(_: Any, vector: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        part = unpack_tuple(builder, arguments[0])[0]
        bits = builder.sitofp(builder.bitcast(builder.fptrunc(part, _SINGLES), _BITS), part.type)
        rough = builder.fsub(builder.fmul(bits, _all(builder, 1 / _ONE)), _all(builder, _BIAS))
        return pack_array(builder, [builder.fadd(rough, _bulge(builder, rough))])

    return vector(vector), generate


@intrinsic
def reciprocal(_: Any, vector: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return pack_array(builder, [builder.fdiv(_all(builder, 1.0), unpack_tuple(builder, arguments[0])[0])])

    return vector(vector), generate


@intrinsic
def transposed(_: Any, rows: Any) -> Any:
    """Return the columns of a tuple of eight vectors."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        parts = [unpack_tuple(builder, row)[0] for row in unpack_tuple(builder, arguments[0])]
        for bit in 1, 2, 4:  # exchange this bit of the row's number with that of the lane's
            parts = [
                shuffle(
                    builder,
                    parts[row & ~bit],
                    parts[row | bit],
                    [(lane & ~bit | row & bit) + WIDTH * bool(lane & bit) for lane in range(WIDTH)],
                )
                for row in range(WIDTH)
            ]
        return context.make_tuple(builder, rows, [pack_array(builder, [part]) for part in parts])

    return rows(rows), generate
