"""Turning text into correctly rounded numbers, with no Python object for each."""

import math
import re

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.decimals import SMALLEST_NORMAL, nearest_float, powers_of_ten

_DECIMAL = re.compile(rb"[+-]?(\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?", re.IGNORECASE)
_SPACE, _TAB, _NEWLINE, _RETURN, _HASH, _PLUS, _MINUS, _POINT, _ZERO, _E, _I, _N, _F = b" \t\n\r#+-.0einf"
_LOWER_CASE = 32  # the bit that makes a letter small
_LEFT_OVER_AT_ONCE = 1024
_COUNTED_FROM = 2**20  # bytes; in a shorter text, it is quicker to leave room for the most words that fit


def scan(content: bytes) -> tuple[np.ndarray, dict[int, bytes]]:
    """Return the value of each word, and by place the spelling of each number beyond the normal floats.

    The value is NaN for a word that is no number, or would overflow or vanish. A word that starts with
    ``#`` opens a comment, which runs to the end of the line.

    >>> values, extreme = scan(b"MARKOV 2 # two\\n-inf 6.8e-005 1e-500")
    >>> values.tolist(), extreme
    ([nan, 2.0, -inf, 6.8e-05, nan], {4: b'1e-500'})
    """
    text = np.frombuffer(content, np.uint8)
    most_words = len(text) // 2 + 1 if len(text) < _COUNTED_FROM else _count_words(text)
    values, left_over = np.empty(most_words), np.empty((_LEFT_OVER_AT_ONCE, 3), np.int64)
    offset, count, extreme = 0, 0, {}
    while offset < len(text):
        offset, count, n_left_over = _scan(text, offset, powers_of_ten(), values, count, left_over)
        for place, start, end in left_over[:n_left_over].tolist():
            word = content[start:end]
            if word.lower() in (b"infinity", b"+infinity", b"-infinity"):
                values[place] = float(word)
            elif is_decimal(word):
                value = float(word)
                values[place] = value if 0 < abs(value) < math.inf else math.nan  # the kernel has read true zeros
                if not SMALLEST_NORMAL <= abs(value) < math.inf:
                    extreme[place] = word
    return values[:count], extreme


def word_spans(content: bytes, places: np.ndarray) -> np.ndarray:
    """Return where each of these words of `scan` starts and ends. The places must increase.

    >>> word_spans(b"a # note\\n 12 bc", np.array([0, 2])).tolist()
    [[0, 1], [13, 15]]
    """
    spans = np.zeros((len(places), 2), np.int64)
    _find_words(np.frombuffer(content, np.uint8), places, spans)
    return spans


def line_heads(content: bytes) -> np.ndarray:
    """Return the place of each word of `scan` that is the first on its line, and then the number of words.

    >>> line_heads(b"a b # c\\n\\n d").tolist()
    [0, 2, 3]
    """
    heads = np.empty(len(content) // 2 + 2, np.int64)
    return heads[: _find_heads(np.frombuffer(content, np.uint8), heads)].copy()


def commented(content: bytes, initials: bytes) -> bytes:
    """Make a comment of each line whose first word starts with one of these characters.

    >>> commented(b"c one\\n2 c", b"c")
    b'# one\\n2 c'
    """
    if not any(initial in content for initial in initials):
        return content
    text = np.frombuffer(content, np.uint8).copy()
    _comment_out(text, np.isin(np.arange(256), list(initials)))
    return text.tobytes()


def is_decimal(word: bytes) -> bool:
    return _DECIMAL.fullmatch(word) is not None


@kernel(allocates=False, inline=True)
def _is_space(byte: int) -> bool:
    return (byte == _SPACE) | ((byte >= _TAB) & (byte <= _RETURN))


@kernel(allocates=False, inline=True)
def _byte(text: np.ndarray, offset: int) -> int:
    """Return the byte at this offset, and a space past the end."""
    return np.int64(text[np.uint64(offset)]) if offset < len(text) else _SPACE  # type: ignore[return-value]


@kernel(allocates=False)
def _count_words(text: np.ndarray) -> int:
    """Return at least the number of words."""
    count, following = 1, text[1:]
    for offset in range(len(following)):
        count += _is_space(text[offset]) > _is_space(following[offset])
    return count


@kernel(allocates=False)
def _comment_out(text: np.ndarray, opens: np.ndarray) -> None:
    at_start = True
    for offset in range(len(text)):
        byte = text[offset]
        if at_start and opens[byte]:
            text[offset] = _HASH
        at_start = (byte == _NEWLINE) | (byte == _RETURN) | (at_start & _is_space(byte))


@kernel(allocates=False)
def _find_heads(text: np.ndarray, heads: np.ndarray) -> int:
    n_words, n_lines, was_space, at_start, in_comment = 0, 0, True, True, False
    for byte in text:
        is_space, is_break = _is_space(byte), (byte == _NEWLINE) | (byte == _RETURN)
        in_comment = (in_comment | (was_space & (byte == _HASH))) > is_break
        is_word = was_space > (is_space | in_comment)
        heads[np.uint64(n_lines)] = n_words  # overwritten unless a line starts here, which saves a branch
        n_words, n_lines = n_words + is_word, n_lines + (is_word & at_start)
        was_space, at_start = is_space, is_break | (at_start > is_word)
    heads[n_lines] = n_words
    return n_lines + 1


@kernel(allocates=False)
def _find_words(text: np.ndarray, places: np.ndarray, spans: np.ndarray) -> None:
    offset, place, found = 0, 0, 0
    while found < len(places) and offset < len(text):
        start = offset
        if text[np.uint64(offset)] == _HASH:
            while offset < len(text) and text[offset] != _NEWLINE and text[offset] != _RETURN:
                offset += 1
            continue
        while not _is_space(_byte(text, offset)):
            offset += 1
        if offset > start and place == places[found]:
            spans[found, 0], spans[found, 1], found = start, offset, found + 1
        place, offset = place + (offset > start), offset + 1


@kernel(allocates=False)
def _scan(
    text: np.ndarray, offset: int, powers: np.ndarray, values: np.ndarray, count: int, left_over: np.ndarray
) -> tuple[int, int, int]:
    """Fill `values`, and list the place, start and end of each word that Python must convert, until that is full."""
    n_left_over = 0
    while offset < len(text) and n_left_over < len(left_over):
        first = _byte(text, offset)
        if _is_space(first):
            offset += 1
        elif first == _HASH:
            while offset < len(text) and text[offset] != _NEWLINE and text[offset] != _RETURN:
                offset += 1
        else:
            value, end = _magnitude(text, offset + (first in (_MINUS, _PLUS)), powers)
            if np.isnan(value) or not _is_space(_byte(text, end)):
                may_be_number = value == np.inf or _is_space(_byte(text, end))
                while not _is_space(_byte(text, end)):
                    end += 1
                left_over[n_left_over, 0], left_over[n_left_over, 1], left_over[n_left_over, 2] = count, offset, end
                value, n_left_over = np.nan, n_left_over + may_be_number
            values[count] = -value if first == _MINUS else value
            count, offset = count + 1, end + 1
    return offset, count, n_left_over


@kernel(allocates=False, inline=True)
def _magnitude(text: np.ndarray, start: int, powers: np.ndarray) -> tuple[float, int]:
    """Return the unsigned number at `start`, or NaN if in doubt, and where it ends."""
    head, tail, tail_unit = 0, 0.0, 1.0  # the first 18 digits, and the rest as a fraction
    offset, exponent, points = start, 0, 0
    while True:
        byte = _byte(text, offset)
        if _ZERO <= byte <= _ZERO + 9:
            if head < 10**17:
                head, exponent = 10 * head + (byte - _ZERO), exponent - points
            else:
                tail_unit *= 0.1
                tail, exponent = tail + tail_unit * (byte - _ZERO), exponent + 1 - points
        elif byte == _POINT and points == 0:
            points = 1
        else:
            break
        offset += 1
    if offset == start + points:
        spelled = byte | _LOWER_CASE, _byte(text, offset + 1) | _LOWER_CASE, _byte(text, offset + 2) | _LOWER_CASE
        return (np.inf, offset + 3) if points == 0 and spelled == (_I, _N, _F) else (np.nan, offset)
    if byte | _LOWER_CASE == _E:
        sign, written = _byte(text, offset + 1), 0
        offset = first_digit = offset + 1 + (sign in (_MINUS, _PLUS))
        while _ZERO <= _byte(text, offset) <= _ZERO + 9 and written < 10**17:
            written, offset = 10 * written + (_byte(text, offset) - _ZERO), offset + 1
        if offset == first_digit:
            return np.nan, offset
        exponent += -written if sign == _MINUS else written
    return nearest_float(head, tail, exponent, powers), offset
