"""Inner loops that the compiler can turn into vector instructions."""

from typing import Any

import numpy as np
from numba.core import types
from numba.extending import intrinsic

from polymrf.kernels import kernel


@intrinsic
def add_product(_: Any, total: Any, left: Any, right: Any) -> Any:
    """``total + left * right``, with leave to reorder the sum, without which a loop waits for every addition."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        product = builder.fmul(arguments[1], arguments[2], flags=("contract",))
        return builder.fadd(arguments[0], product, flags=("contract", "reassoc"))

    return types.float64(types.float64, types.float64, types.float64), generate


@intrinsic
def product_error(_: Any, left: Any, right: Any) -> Any:
    """What rounding takes from ``left * right``, exactly."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.fma(*arguments, builder.fneg(builder.fmul(*arguments)))

    return types.float64(types.float64, types.float64), generate


@kernel(allocates=False, inline=True)
def dot(first: np.ndarray, second: np.ndarray) -> float:
    """Inner product over the length of `first`."""
    total = 0.0
    for index in range(first.size):
        total = add_product(total, first[index], second[index])
    return total


@kernel(allocates=False, inline=True)
def subtract(target: np.ndarray, multiple: float, vector: np.ndarray) -> None:
    """``target -= multiple * vector``, over the length of `vector`."""
    for index in range(vector.size):
        target[index] = add_product(target[index], -multiple, vector[index])


@kernel(allocates=False, inline=True)
def subtract_four(target: np.ndarray, multiples: np.ndarray, vectors: tuple) -> None:
    """``target -= multiples[:4] @ vectors``, in one pass over four vectors of one length."""
    first, second, third, fourth = -multiples[0], -multiples[1], -multiples[2], -multiples[3]
    for index in range(vectors[0].size):
        half = add_product(add_product(target[index], first, vectors[0][index]), second, vectors[1][index])
        target[index] = add_product(add_product(half, third, vectors[2][index]), fourth, vectors[3][index])


@kernel(allocates=False, inline=True)
def subtract_four_dots(target: np.ndarray, vectors: tuple, shared: np.ndarray) -> None:
    """``target[:4] -= vectors @ shared``, in one pass over four vectors of one length."""
    first = second = third = fourth = 0.0
    for index in range(vectors[0].size):
        first = add_product(first, vectors[0][index], shared[index])
        second = add_product(second, vectors[1][index], shared[index])
        third = add_product(third, vectors[2][index], shared[index])
        fourth = add_product(fourth, vectors[3][index], shared[index])
    for place, total in enumerate((first, second, third, fourth)):
        target[place] -= total
