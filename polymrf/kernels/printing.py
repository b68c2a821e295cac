"""Turning numbers into short text that reads back exactly, with no Python object for each.

`repr` and numpy's writers are several times slower. orjson is quicker on fractions, but slower on integers, which it
ends in ".0", and it can write neither infinities nor words between the numbers. The `printing` benchmark compares them.
"""

import math
from typing import BinaryIO

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.decimals import nearest_float, powers_of_ten, whole_part

_NEWLINE, _MINUS, _POINT, _ZERO, _E, _I, _N, _F = b"\n-.0einf"
_LONGEST_WORD = 32  # bytes
_WRITTEN_AT_ONCE = 2**16
_MOST_DECIMALS = 20  # a number that needs more is written with an exponent
NUMBER = -1  # the token that stands for the next value


def with_lengths(items: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Put each run's length in front of it. Return the numbers, and where each run now starts.

    >>> with_lengths(np.array([7, 8, 9]), np.array([0, 2, 3]))
    (array([2, 7, 8, 1, 9]), array([0, 3, 5]))
    """
    return np.insert(items, starts[:-1], np.diff(starts)), starts + np.arange(len(starts))


def write_lines(file: BinaryIO, values: np.ndarray, line_ends: np.ndarray, separator: str = " ") -> None:
    """Write numbers, with a line break before each place in `line_ends`.

    >>> import io
    >>> write_lines(file := io.BytesIO(), np.array([2, -0.1, 1 / 3, 6.8e-50, -np.inf]), np.array([2, 5]))
    >>> file.getvalue()
    b'2 -0.1\\n0.3333333333333333 6.8e-50 -inf\\n'
    """
    endings = np.full(len(values) + 1, ord(separator), np.uint8)
    endings[line_ends] = _NEWLINE
    text = np.empty(_LONGEST_WORD * min(len(values), _WRITTEN_AT_ONCE), np.uint8)
    for start in range(0, len(values), _WRITTEN_AT_ONCE):
        part = values[start : start + _WRITTEN_AT_ONCE].astype(float)
        file.write(text[: _print(part, endings[start + 1 :], powers_of_ten(), text)].data)


class Vocabulary:
    """ASCII words, for writing text that is given as an array of their numbers.

    >>> import io
    >>> Vocabulary(["x=", ";"]).write(file := io.BytesIO(), np.array([0, NUMBER, 1, 1]), np.array([0.1]))
    >>> file.getvalue()
    b'x=0.1;;'
    """

    def __init__(self, words: list[str]) -> None:
        self.letters = np.frombuffer("\0".join(words).encode("ascii") + b"\0", np.uint8)
        self.starts = np.append(0, np.flatnonzero(self.letters == 0) + 1)
        self.text = np.empty(max(_LONGEST_WORD, np.diff(self.starts).max()) * _WRITTEN_AT_ONCE, np.uint8)

    def write(self, file: BinaryIO, tokens: np.ndarray, values: np.ndarray) -> None:
        """Write each token's word, and the next of the values for each `NUMBER`."""
        tokens, values = np.ascontiguousarray(tokens, np.int32).ravel(), np.ascontiguousarray(values, float)
        for start in range(0, len(tokens), _WRITTEN_AT_ONCE):
            part = tokens[start : start + _WRITTEN_AT_ONCE]
            length, n_used = _spell(part, self.letters, self.starts, values, powers_of_ten(), self.text)
            file.write(self.text[:length].data)
            values = values[n_used:]


@kernel(allocates=False)
def _spell(
    tokens: np.ndarray,
    letters: np.ndarray,
    starts: np.ndarray,
    values: np.ndarray,
    powers: np.ndarray,
    text: np.ndarray,
) -> tuple[int, int]:
    """Fill `text`, and return its length and how many values it took."""
    end, n_used = 0, 0
    for token in tokens:
        if token == NUMBER:
            end, n_used = _put_number(values[n_used], powers, text, end), n_used + 1
        else:
            for offset in range(starts[token], starts[token + 1] - 1):
                text[np.uint64(end)], end = letters[np.uint64(offset)], end + 1
    return end, n_used


@kernel(allocates=False)
def _print(values: np.ndarray, endings: np.ndarray, powers: np.ndarray, text: np.ndarray) -> int:
    """Fill `text` with each value and its ending, and return its length."""
    end = 0
    for place in range(len(values)):
        end = _put_number(values[place], powers, text, end)
        text[end], end = endings[place], end + 1
    return end


@kernel(allocates=False, inline=True)
def _put_number(value: float, powers: np.ndarray, text: np.ndarray, start: int) -> int:
    size = abs(value)
    if value < 0:
        text[start], start = _MINUS, start + 1
    if size < 2**53 and size == int(size):
        return _put_digits(int(size), 0, text, start)
    if size == np.inf:
        text[start], text[start + 1], text[start + 2] = _I, _N, _F
        return start + 3
    digits, exponent = _as_decimal(size, powers)
    return _put_decimal(digits, exponent, text, start)


@kernel(allocates=False, inline=True)
def _as_decimal(size: float, powers: np.ndarray) -> tuple[int, int]:
    """Return digits and a power of ten whose product rounds to `size`, with fewer digits where those do."""
    exponent = math.floor(math.log10(size) - 1e-9) - 17  # leaves 18 digits, or 19 that start with 1
    scaled = whole_part(size, -exponent, powers)
    for dropped, unit in (3, 1000), (2, 100), (1, 10):
        digits, power = (scaled + unit // 2) // unit, exponent + dropped
        if dropped == 1 or nearest_float(digits, 0.0, power, powers) == size:  # 17 digits always do
            break
    while digits % 10 == 0:
        digits, power = digits // 10, power + 1
    return digits, power


@kernel(allocates=False, inline=True)
def _put_decimal(digits: int, exponent: int, text: np.ndarray, start: int) -> int:
    if -_MOST_DECIMALS <= exponent <= 0:
        return _put_digits(digits, -exponent, text, start)
    decimals = _count_digits(digits) - 1
    end, exponent = _put_digits(digits, decimals, text, start), exponent + decimals
    text[end], text[end + 1] = _E, _MINUS
    return _put_digits(abs(exponent), 0, text, end + 1 + (exponent < 0))


@kernel(allocates=False)
def _put_digits(digits: int, decimals: int, text: np.ndarray, start: int) -> int:
    """Write digits / 10**decimals at `start`, and return where it ends."""
    point = start + max(_count_digits(digits) - decimals, 1)
    end, rest = point + decimals + (decimals > 0), np.uint64(digits)  # unsigned division is quicker
    for offset in range(end - 1, start - 1, -1):
        if offset == point:
            text[offset] = _POINT
        else:
            text[offset], rest = _ZERO + rest % np.uint64(10), rest // np.uint64(10)
    return end


@kernel(allocates=False, inline=True)
def _count_digits(digits: int) -> int:
    """Count the digits of a number below 10**18."""
    count, limit = 1, 10
    while digits >= limit:
        count, limit = count + 1, 10 * limit
    return count
