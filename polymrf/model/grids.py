"""Neighbourhoods of images and volumes."""

from __future__ import annotations

import itertools

import numpy as np
from numpy.typing import ArrayLike

from polymrf.arrays import integer_array
from polymrf.errors import InputError
from polymrf.kernels import kernel
from polymrf.kernels.hints import keep_rolled, peek


def grid_edges(variables: ArrayLike, diagonal: bool = False) -> np.ndarray:
    """Pair each entry of an array of any dimension with its neighbours, once.

    Parameters
    ----------
    variables : array_like of int
        Variable numbers, as `Model.add_variables` returns them. A shape is refused.
    diagonal : bool
        Also join entries that touch only at a corner or an edge: 8 neighbours in an image, 26 in a volume.

    Returns
    -------
    (m, 2) ndarray
        Ordered by the first entry's position in the array.

    Examples
    --------
    >>> import polymrf as pm
    >>> x = pm.Model().add_variables((2, 2))
    >>> pm.grid_edges(x).tolist()
    [[0, 1], [0, 2], [1, 3], [2, 3]]
    """
    if _looks_like_shape(variables):
        raise InputError(
            f"grid_edges takes an array of variables, and {variables!r} looks like a shape. Pass what add_variables "
            "returned, or np.arange(n).reshape(shape). For a chain of these very variables, pass a numpy array."
        )
    grid = integer_array(variables, "variables").squeeze()
    if diagonal:
        steps = [step for step in itertools.product((-1, 0, 1), repeat=grid.ndim) if step > (0,) * grid.ndim]
    else:
        steps = [tuple(row) for row in np.eye(grid.ndim, dtype=int)[::-1]]
    if grid.size <= 1:
        return np.zeros((0, 2), np.int64)
    moves, shape = np.array(steps, np.int64), np.array(grid.shape)
    edges = np.empty(((shape - np.abs(moves)).prod(axis=1).sum(), 2), np.int64)
    _list_edges(np.require(grid.ravel(), requirements="W"), shape, moves, edges.reshape(-1))
    return edges


@kernel
def _list_edges(grid: np.ndarray, shape: np.ndarray, moves: np.ndarray, ends: np.ndarray) -> None:
    """Go along the last axis a line at a time. Only a line's first and last entries lack some of its moves."""
    width, place = shape[-1], np.uint64(0)
    offsets, along = np.empty(len(moves), np.int64), np.empty(len(moves), np.int64)
    for line in range(len(grid) // width):
        count = 0
        for move in range(len(moves)):
            rest, stride, offset, inside = line, width, moves[move, -1], True
            for axis in range(len(shape) - 2, -1, -1):
                inside &= 0 <= rest % shape[axis] + moves[move, axis] < shape[axis]
                rest, stride, offset = rest // shape[axis], stride * shape[axis], offset + stride * moves[move, axis]
            offsets[count], along[count] = offset, moves[move, -1]
            count += inside
        for column in range(width):
            here, is_inner = line * width + column, 0 < column < width - 1
            variable = peek(grid, here)
            for move in range(count):
                keep_rolled()
                if is_inner or 0 <= column + along[move] < width:
                    ends[place], ends[place + np.uint64(1)] = variable, peek(grid, here + offsets[move])
                    place += np.uint64(2)


def _looks_like_shape(given: object) -> bool:
    """Whether this is a count, or a tuple or short list of counts. Unpacked variables are numpy's integers."""
    if isinstance(given, list):
        return 0 < len(given) <= 3 and all(isinstance(side, int) and side > 0 for side in given)
    sides = given if isinstance(given, tuple) else (given,)
    counts = (int, np.integer) if 2 <= len(sides) <= 3 else int
    return bool(sides) and all(isinstance(side, counts) and side > 0 for side in sides)
