"""Checking users' arrays, and index arithmetic on ragged ones."""

import numpy as np
from numpy.typing import ArrayLike

from polymrf.errors import InputError, TooLargeError
from polymrf.machine import usable_memory

_ALWAYS_FITS = 2**27  # less than the libraries take, so a small job need not spend time asking


def real_array(values: ArrayLike, name: str) -> np.ndarray:
    """Return `values` as float64, without a copy where possible. Infinities pass; NaN does not."""
    _refuse_masked(values, name)
    try:
        given = np.asarray(values)
        if given.dtype.kind not in "biufO":
            raise TypeError(f"got {given.dtype} values")
        array = given.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be a rectangular array of real numbers: {error}") from None
    if given.dtype.kind in "fO" and array.size and np.isnan(array.min()):
        raise InputError(f"{first_entry(name, np.isnan(array))} is NaN.")
    return array


def finite_array(values: ArrayLike, name: str) -> np.ndarray:
    """Return `values` as float64, all finite."""
    array = real_array(values, name)
    if np.isinf(array).any():
        raise InputError(f"{first_entry(name, np.isinf(array))} is infinite, and must be finite.")
    return array


def integer_array(values: ArrayLike, name: str) -> np.ndarray:
    """Return `values` as int64. Whole floats pass, as numpy's text readers produce them."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "iu":
        _refuse_masked(values, name)
        return np.asarray(values, np.int64)  # kernels take no subclass, such as a matrix
    if isinstance(values, int | np.integer) and abs(int(values)) <= 2**53:
        return np.array(values, np.int64)
    array = finite_array(values, name)
    broken = (array != np.floor(array)) | (np.abs(array) > 2**53)
    if broken.any():
        raise InputError(f"{first_entry(name, broken)} is {array[broken][0]}, and must be a whole number below 2^53.")
    return array.astype(np.int64)


def _refuse_masked(values: ArrayLike, name: str) -> None:
    if hasattr(values, "mask") and np.ma.is_masked(values):
        raise InputError(f"{name} has masked entries. Give them values with its `filled` method.")


def checked_shape(shape: int | tuple[int, ...]) -> tuple[int, ...]:
    """Return a count or a tuple of counts as a tuple."""
    if type(shape) is int and 0 <= shape <= 2**53:
        return (shape,)
    sides = integer_array(shape, "shape")
    counts = tuple(sides.ravel().tolist())
    if sides.ndim > 1 or min(counts, default=0) < 0:
        raise InputError(f"shape must be a count or a tuple of counts, not {shape!r}.")
    return counts


def broadcast(array: np.ndarray, shape: tuple[int, ...], name: str) -> np.ndarray:
    """Return `array` with this shape, not to be written to."""
    if array.shape == shape:
        return array
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise InputError(f"{name} has shape {array.shape}, which does not fit {shape}.") from None


def first_entry(name: str, where: np.ndarray) -> str:
    """Name the first true entry for an error message.

    >>> first_entry("costs", np.array([[False, True]]))
    'costs[0, 1]'
    """
    index = np.unravel_index(np.argmax(where), where.shape)
    return f"{name}[{', '.join(map(str, index))}]" if index else name


def starts_of(sizes: np.ndarray) -> np.ndarray:
    """Return where each of these runs starts when laid end to end, and the total.

    >>> starts_of(np.array([2, 0, 3]))
    array([0, 2, 2, 5])
    """
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, dtype=np.int64, out=starts[1:])
    return starts


def ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Concatenate ``arange(start, start + size)`` over the pairs.

    >>> ranges(np.array([5, 0]), np.array([2, 3]))
    array([5, 6, 0, 1, 2])
    """
    packed = starts_of(sizes)
    return np.arange(packed[-1]) + (starts - packed[:-1]).repeat(sizes)


def require_memory(n_bytes: float, what: str, advice: str = "") -> None:
    """Refuse a job that needs more memory than the machine, or the container, has."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (limit := usable_memory()):
        needed = f"{what} needs about {n_bytes / 1e9:,.1f} GB of memory"
        raise TooLargeError(f"{needed}, and this process may use {limit / 1e9:,.1f} GB. {advice}".strip())


def run_products(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Multiply each run of `values`, in floating point so that a huge product cannot wrap around.

    >>> run_products(np.array([2, 3, 4]), np.array([2, 0, 1]))
    array([6., 1., 4.])
    """
    with np.errstate(over="ignore"):
        products = np.multiply.reduceat(np.append(values, 1.0), starts_of(sizes))[:-1]
    return np.where(sizes > 0, products, 1.0)


def group_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return one position of each distinct row, in sorted order, and each row's place among those.

    This is ``np.unique(rows, axis=0)``'s index and inverse, many times faster.

    >>> group_rows(np.array([[1, 2], [0, 5], [1, 2]]))
    (array([1, 0]), array([1, 0, 1]))
    """
    order = np.lexsort(rows.T[::-1])
    leads = np.ones(len(rows), bool)
    leads[1:] = (rows[order[1:]] != rows[order[:-1]]).any(axis=1)
    group = np.empty(len(rows), np.int64)
    group[order] = np.cumsum(leads) - 1
    return order[leads], group


def padded_rows(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Lay the leading runs of `values` out as the rows of a matrix, padded with zeros."""
    present = np.arange(sizes.max(initial=0)) < sizes[:, None]
    rows = np.zeros(present.shape)
    rows[present] = values[: sizes.sum()]
    return rows
