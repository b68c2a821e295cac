"""Exponentials and logarithms that vectorise, and whose error does not depend on the platform's library.

Both reduce the argument by a power of two (Cody and Waite 1980), and sum a series whose remainder is below half a
rounding. Counting every operation, each is within `ROUNDINGS` times EPSILON of the true value, relatively.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from polymrf.kernels import kernel

ROUNDINGS = 8
#: From this cost on, `weight_of` gives 0 for what is below 1e-304.
NEGLIGIBLE_COST = 700.0

_LOG2_E = 1 / math.log(2)
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first has 32 bits, so its multiples are exact
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the last bits
_ROUNDER_BITS, _ROOT_HALF_BITS = np.array([_ROUNDER, math.sqrt(0.5)]).view(np.int64).tolist()
_FRACTION_BITS, _BIAS = 52, 1023
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(21, 0, -2))


@intrinsic
def _polynomial(_: Any, coefficients: Any, x: Any) -> Any:
    """Horner's rule, highest power first, with fused operations where the processor has them."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        shape = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * 3)
        multiply_add = cgutils.get_or_insert_function(builder.module, shape, "llvm.fmuladd.f64")
        value, *rest = cgutils.unpack_tuple(builder, arguments[0])
        for coefficient in rest:
            value = builder.call(multiply_add, [value, arguments[1], coefficient])
        return value

    return types.float64(coefficients, types.float64), generate


@intrinsic
def _recast(_: Any, number: Any) -> Any:
    """The bits of a float as an integer, or the reverse."""
    other = types.int64 if number == types.float64 else types.float64
    return other(number), lambda context, builder, _, given: builder.bitcast(given[0], context.get_value_type(other))


@kernel(allocates=False, inline=True)
def weight_of(cost: float) -> float:
    """Return exp(-cost), for a cost that is not negative. NaN, as from inf - inf, gives 0."""
    small = cost if cost < NEGLIGIBLE_COST else NEGLIGIBLE_COST
    rounded = _ROUNDER - small * _LOG2_E
    power = rounded - _ROUNDER
    series = _polynomial(_EXP_SERIES, (-small - power * _LN2_HIGH) - power * _LN2_LOW)
    scale = _recast((_recast(rounded) + _BIAS) << _FRACTION_BITS)
    return series * (scale if cost < NEGLIGIBLE_COST else 0.0)


@kernel(allocates=False, inline=True)
def cost_of(weight: float) -> float:
    """Return -ln(weight), for a finite weight that is not subnormal. 0 gives about 709."""
    exponent = (_recast(weight) - _ROOT_HALF_BITS) >> _FRACTION_BITS
    near_one = _recast(_recast(weight) - (exponent << _FRACTION_BITS))
    power, ratio = _recast(_ROUNDER_BITS + exponent) - _ROUNDER, (near_one - 1) / (near_one + 1)
    return -(power * _LN2_HIGH + (power * _LN2_LOW + ratio * _polynomial(_ATANH_SERIES, ratio * ratio)))
