"""Products and Cholesky factors of small dense matrices, by tiles of four rows.

A node of the search takes thousands of these, each of a few microseconds and on its own thread. That is less than BLAS
takes to share one out. Matrices are row-major, with both sides padded to a multiple of `PAD`.
"""

import math
from typing import Any

import numpy as np
from numba.core import types
from numba.extending import intrinsic

from polymrf.kernels import kernel
from polymrf.kernels.compiler import codegen
from polymrf.kernels.hints import peek
from polymrf.kernels.lanes import aligned_zeros, load, multiply_add, splat, store

TILE, PAD = 4, 32


@intrinsic
def tile_lanes(_: Any, like: Any) -> Any:
    """As many lanes as let a tile's sums fit in the registers of the processors that the code is for."""
    bits = 1024 if codegen().family == "x86-64-v4" else 512
    lanes = types.UniTuple(types.int64, bits // like.dtype.bitwidth)
    return lanes(like), lambda context, *_: context.get_constant_null(lanes)


def padded_zeros(rows: int, columns: int, dtype: Any = np.float32) -> np.ndarray:
    rows, columns = rows + -rows % PAD, columns + -columns % PAD
    return aligned_zeros(rows * columns, dtype).reshape(rows, columns)


@kernel(allocates=False, inline=True)
def zero_tile(like: np.ndarray, lanes: Any) -> Any:
    zero = splat(0.0, like, lanes)
    return zero, zero, zero, zero


@kernel(allocates=False, inline=True)
def add_products(
    tile: Any, left: np.ndarray, row: int, right: np.ndarray, column: int, first: int, last: int, lanes: Any
) -> Any:
    """Return ``tile + left[row : row + TILE, first:last] @ right[first:last, column : column + len(lanes)]``."""
    (a, b, c, d), width = tile, left.shape[1]
    for inner in range(first, last):
        vector, at = load(right, inner * right.shape[1] + column, lanes), row * width + inner
        a = multiply_add(splat(peek(left, at), right, lanes), vector, a)
        b = multiply_add(splat(peek(left, at + width), right, lanes), vector, b)
        c = multiply_add(splat(peek(left, at + 2 * width), right, lanes), vector, c)
        d = multiply_add(splat(peek(left, at + 3 * width), right, lanes), vector, d)
    return a, b, c, d


@kernel(allocates=False, inline=True)
def load_tile(matrix: np.ndarray, row: int, column: int, lanes: Any) -> Any:
    width = matrix.shape[1]
    at = row * width + column
    upper = load(matrix, at, lanes), load(matrix, at + width, lanes)
    return upper[0], upper[1], load(matrix, at + 2 * width, lanes), load(matrix, at + 3 * width, lanes)


@kernel(allocates=False, inline=True)
def store_tile(matrix: np.ndarray, row: int, column: int, tile: Any) -> None:
    width = matrix.shape[1]
    store(matrix, row * width + column, tile[0])
    store(matrix, (row + 1) * width + column, tile[1])
    store(matrix, (row + 2) * width + column, tile[2])
    store(matrix, (row + 3) * width + column, tile[3])


@kernel(allocates=False)
def multiply(left: np.ndarray, right: np.ndarray, rows: int, inner: int, out: np.ndarray) -> None:
    """Fill the first rows of `out` with ``left[:, :inner] @ right[:inner]``, in float32."""
    lanes = tile_lanes(out)
    for row in range(0, rows, TILE):
        for column in range(0, right.shape[1], len(lanes)):
            tile = add_products(zero_tile(out, lanes), left, row, right, column, 0, inner, lanes)
            store_tile(out, row, column, tile)


def gram(vectors: np.ndarray, n: int) -> np.ndarray:
    """Return the inner products of the first n vectors, padded with zeros."""
    out = padded_zeros(n, n)
    multiply(vectors, vectors.T.copy(), n, vectors.shape[1], out)
    return out


@kernel
def factorise(matrix: np.ndarray, n: int, first: int, last: int) -> bool:
    """Turn these rows of a symmetric matrix into those of its upper Cholesky factor, as the earlier ones have been.

    Return whether every pivot was positive. Entries below the diagonal are overwritten.
    """
    columns, lanes = np.empty((TILE, n)), tile_lanes(matrix)
    step = len(lanes)
    for top in range(first, last, TILE):
        for earlier in range(top):
            for row in range(TILE):
                columns[row, earlier] = -matrix[earlier, top + row]
        for column in range(top - top % step, n, step):
            tile = add_products(load_tile(matrix, top, column, lanes), columns, 0, matrix, column, 0, top, lanes)
            store_tile(matrix, top, column, tile)
        for row in range(top, min(top + TILE, n)):
            if not matrix[row, row] > 0:
                return False
            scale = splat(1 / math.sqrt(matrix[row, row]), matrix, lanes)
            for column in range(top - top % step, n, step):
                part = load(matrix, row * matrix.shape[1] + column, lanes) * scale
                store(matrix, row * matrix.shape[1] + column, part)
                for later in range(row + 1, top + TILE):
                    at, factor = later * matrix.shape[1] + column, splat(-matrix[row, later], matrix, lanes)
                    store(matrix, at, multiply_add(factor, part, load(matrix, at, lanes)))
    return True
