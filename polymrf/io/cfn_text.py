"""The words and brackets of a CFN file, which is JSON with optional quotes, commas, colons and tags."""

import json
from collections.abc import Hashable, Sequence

import numpy as np

from polymrf.errors import FormatError
from polymrf.files import PathLike
from polymrf.io.numbers import TextNumbers
from polymrf.kernels import kernel

_NEWLINE, _RETURN, _SPACE, _QUOTE, _HASH, _COMMA, _COLON, _BACKSLASH, _LEFT, _RIGHT = b'\n\r "#,:\\{}'
_SQUARE = 32  # the bit that tells a brace from a square bracket


class CfnText(TextNumbers):
    """Both kinds of bracket read as braces. A *group* is what lies between two that match."""

    def __init__(self, path: PathLike) -> None:
        super().__init__(path, prepare=_spaced)
        self.word_numbers, self.spellings = self.vocabulary
        self._codes = {spelling: code for code, spelling in enumerate(self.spellings)}
        self.opens, self.closes = (self.word_numbers == self.code(brace) for brace in "{}")
        self.require(np.zeros(1, np.int64), self.opens[:1], "the bracket that opens the problem")
        self.brackets = np.flatnonzero(self.opens | self.closes)
        depth = np.cumsum(np.where(self.opens[self.brackets], 1, -1))
        if depth.min() > 0:
            raise self.unexpected(len(self.values), "a closing bracket")
        self.position = self.brackets[np.argmax(depth == 0)] + 1
        self.finish("the bracket that closes the problem")
        self.levels = depth + self.closes[self.brackets]  # which two matching brackets share
        pairs = self.brackets[self.levels.argsort(kind="stable")]
        self.closing = np.zeros(len(self.values), np.int64)
        self.closing[pairs[::2]] = pairs[1::2]
        self.position, self.tagged = 1, int(not self.opens[1])
        self.variable_of = np.full(len(self.spellings), np.nan)  # by word, once the variables are read
        self.label_names: dict[int, Sequence[Hashable]] = {}

    def number_variables(self, places: np.ndarray) -> None:
        """Give the names at these places their variables as values."""
        named = places[self.word_numbers[places] >= 0]
        self.values[named] = self.variable_of[self.word_numbers[named]]

    def code(self, spelling: str) -> int:
        return self._codes.get(spelling, len(self._codes))

    def names(self) -> list[str]:
        """Return the spellings, without JSON's escapes."""
        try:
            return [json.loads(f'"{text}"') if "\\" in text else text for text in self.spellings]
        except ValueError:
            return self.spellings

    def field(self, tag: str) -> int:
        """Step over the tag, if the file has tags, and return the place of its value."""
        if self.tagged and self.spelling(self.position) != tag:
            raise self.unexpected(self.position, f"the field {tag!r}, since the order of fields is fixed")
        self.position += self.tagged
        return self.position

    def single(self, tag: str) -> int:
        """Take a field that is one word, and return its place."""
        if self.opens[place := self.field(tag)] or self.closes[place]:
            raise self.unexpected(place, f"the value of {tag!r}")
        self.position += 1
        return place

    def enter(self, tag: str) -> int:
        """Step into a field that is a group, and return the place of its closing bracket."""
        if not self.opens[place := self.field(tag)]:
            raise self.unexpected(place, f"the bracket that opens {tag!r}")
        self.position += 1
        return int(self.closing[place])

    def leave(self, end: int) -> None:
        if self.position != end:
            raise self.unexpected(self.position, "a closing bracket")
        self.position += 1

    def group(self, tag: str) -> np.ndarray:
        """Take a field that is a group, and return the places inside it."""
        end = self.enter(tag)
        places, self.position = np.arange(self.position, end), end + 1
        return places

    def inner_groups(self, start: int) -> np.ndarray:
        """Return where each group opens that lies directly in the one that opens at `start`."""
        first, last = self.brackets.searchsorted([start, self.closing[start]])
        return self.brackets[first:last][self.levels[first:last] == self.levels[first] + 1][::2]


def _spaced(content: bytes) -> bytes:
    text = np.frombuffer(content, np.uint8)
    spaced = np.empty(3 * len(text), np.uint8)
    length, depth, fault = _space_out(text, spaced)
    if fault >= 0:
        raise FormatError(
            f"line {len(content[: fault + 1].splitlines())}: a quoted name or number cannot be empty, start with #, or "
            "hold a space, a comma or a bracket."
        )
    # toulbar2 does without the last bracket, and its tutorials omit it.
    return spaced[:length].tobytes() + b" }" * (depth == 1)


@kernel(allocates=False)
def _space_out(text: np.ndarray, spaced: np.ndarray) -> tuple[int, int, int]:
    """Blank out quotes, commas and colons, and set brackets apart.

    Return the length, how many brackets are left open, and a fault's offset or -1.
    """
    length, depth, quoted, in_comment, previous = 0, 0, False, False, _SPACE
    for offset in range(len(text)):
        byte = text[offset]
        is_bracket = (byte | _SQUARE) == _LEFT or (byte | _SQUARE) == _RIGHT
        if in_comment:
            in_comment = byte != _NEWLINE and byte != _RETURN
        elif byte <= _COMMA or byte == _COLON or is_bracket:
            if quoted and (byte <= _SPACE or byte == _COMMA or is_bracket):
                return length, depth, offset
            if quoted and previous == _SPACE and text[offset - 1] == _QUOTE and byte in (_QUOTE, _HASH):
                return length, depth, offset
            in_comment = byte == _HASH and previous <= _SPACE
            if is_bracket:
                spaced[length], spaced[length + 1], length = _SPACE, byte | _SQUARE, length + 2
                byte, depth = _SPACE, depth + (1 if (byte | _SQUARE) == _LEFT else -1)
            elif byte == _QUOTE and previous != _BACKSLASH:
                byte, quoted = _SPACE, not quoted
            elif byte == _COMMA or (byte == _COLON and (not quoted or text[min(offset + 1, len(text) - 1)] == _QUOTE)):
                byte = _SPACE
        spaced[np.uint64(length)], length, previous = byte, length + 1, byte
    return length, depth, -1
