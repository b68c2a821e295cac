"""A file as a stream of numbers: taking them in bulk, and saying where a bad one is."""

import codecs
import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from fractions import Fraction
from functools import cached_property

import numpy as np

from polymrf.arrays import ranges
from polymrf.errors import FormatError, InputError
from polymrf.files import PathLike, read_bytes
from polymrf.io.fields import Names, Words
from polymrf.io.limits import MOST_ENTRIES, MOST_VARIABLES, require_at_most
from polymrf.io.scanning import is_decimal, line_heads, scan, word_spans
from polymrf.kernels import kernel
from polymrf.model import Model
from polymrf.model.costs import LARGEST_COST

LARGEST_WHOLE = 2**53


class Numbers:
    """Numbers with a reading position. A *place* is an index into `values`."""

    def __init__(self, source: PathLike, values: np.ndarray) -> None:
        self.source, self.values, self.position = source, values, 0

    def where(self, place: int) -> str:
        return f"{self.source}, entry {place}"

    def word(self, place: int) -> str:
        return f"{self.values[place]:.17g}"

    def unexpected(self, place: int, expected: str) -> FormatError:
        if place >= len(self.values):
            return FormatError(f"{self.where(place)}: the data ends early; expected {expected}.")
        return FormatError(f"{self.where(place)}: expected {expected}, found {self.word(place)!r}.")

    def take(self, count: int, expected: str) -> np.ndarray:
        """Step over `count` numbers, and return their places."""
        if self.position + count > len(self.values):
            raise self.unexpected(len(self.values), expected)
        self.position += count
        return np.arange(self.position - count, self.position)

    def count(self, expected: str) -> int:
        """Take one whole number that is not negative."""
        value = self.values[self.position] if self.position < len(self.values) else -1
        if not 0 <= value <= LARGEST_WHOLE or value % 1:
            raise self.unexpected(self.position, expected)
        self.position += 1
        return int(value)

    def require(self, places: np.ndarray, valid: np.ndarray, expected: str) -> None:
        if not valid.all():
            raise self.unexpected(places[np.argmin(valid)], expected)

    def whole(self, places: np.ndarray, least: int, most: int | np.ndarray, expected: str) -> np.ndarray:
        """Return the numbers at these places, checked to be whole and in range."""
        values = self.values[places]
        self.require(places, (values >= least) & (values <= most) & (values == np.floor(values)), expected)
        return values.astype(np.int64)

    def costs(self, places: np.ndarray) -> np.ndarray:
        """Return the numbers at these places, checked to be finite costs or +inf."""
        values = self.values[places]
        self.require(places, (np.abs(values) <= LARGEST_COST) | (values == np.inf), "a cost")
        return values

    def lists(self, count: int, expected: str, lead: int = 0, width: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Take lists that each give `lead` numbers, a length, and items of `width` numbers.

        Return the lengths' places and values.
        """
        heads = np.empty(min(count, len(self.values)), np.int64)
        found, self.position = _walk_lists(self.values, self.position, lead, width, heads)
        if found < count:
            raise self.unexpected(self.position, expected)
        return heads, self.values[heads].astype(np.int64)

    def scopes(self, heads: np.ndarray, arity: np.ndarray, n_variables: int) -> np.ndarray:
        """Return the variables that follow each of `heads`, end to end."""
        return self.whole(ranges(heads + 1, arity), 0, n_variables - 1, f"a variable from 0 to {n_variables - 1}")

    def repeat(self, place: int) -> FormatError:
        return FormatError(f"{self.where(place)}: this scope holds the same variable twice.")

    @contextmanager
    def locating_repeats(self, heads: np.ndarray, arity: np.ndarray) -> Iterator[None]:
        """If the model refuses a scope that holds a variable twice, say where that scope is."""
        try:
            yield
        except InputError:
            for head, length in zip(heads.tolist(), arity.tolist(), strict=True):
                if len(set(self.values[head + 1 : head + 1 + length].tolist())) < length:
                    raise self.repeat(head) from None
            raise

    def variables(self, count: int) -> Model:
        """Take one label count for each variable, and return a model of these variables."""
        require_at_most(MOST_VARIABLES, count, "variables", self.source)
        expected = f"a positive label count for each of {count:,} variables"
        n_labels = self.whole(self.take(count, expected), 1, LARGEST_WHOLE, expected)
        require_at_most(MOST_ENTRIES, n_labels.sum(dtype=float), "labels in all", self.source)
        model = Model()
        model.add_variables(count, n_labels)
        return model

    def finish(self, last: str) -> None:
        if self.position < len(self.values):
            raise self.unexpected(self.position, f"nothing after {last}")


class TextNumbers(Numbers):
    """The words of a text file, with NaN for those that are not numbers. `prepare` must keep the lines."""

    def __init__(
        self,
        path: PathLike,
        c_comments: bool = False,
        prepare: Callable[[bytes], bytes] = bytes,
        content: bytes | None = None,
    ) -> None:
        self.content = (read_bytes(path) if content is None else content).removeprefix(codecs.BOM_UTF8)
        if b"\0" in self.content:
            raise FormatError(f"{path} is not UTF-8 text. Save it as UTF-8, or name it .gz or .xz if it is compressed.")
        if c_comments and b"c" in self.content:  # as in DIMACS files
            self.content = re.sub(rb"c(?<!\Sc)(?!\S)", b"#", self.content)
        self.content = prepare(self.content)
        values, self.extreme = scan(self.content)
        super().__init__(path, values)
        if not len(self.values):
            raise FormatError(f"{path} is empty.")

    def where(self, place: int) -> str:
        return f"{self.source}, line {len(self.content[: self._span(place)[1]].splitlines())}"

    def word(self, place: int) -> str:
        return self.content[slice(*self._span(place))][:60].decode(errors="replace")

    @cached_property
    def vocabulary(self) -> tuple[np.ndarray, list[str]]:
        """Each word's number among the distinct ones, or -1 if it is a finite number; and those words."""
        places, numbers = np.flatnonzero(~np.isfinite(self.values)), np.full(len(self.values), -1)
        numbers[places], spellings = self._distinct(places)
        return numbers, spellings

    def spelling(self, place: int) -> str:
        """Return a word that is not a number, or else nothing. Unlike `word`, it is quick after the first call."""
        numbers, spellings = self.vocabulary
        return spellings[numbers[place]] if place < len(numbers) and numbers[place] >= 0 else ""

    @cached_property
    def line_heads(self) -> np.ndarray:
        return line_heads(self.content)

    def line_end(self, place: int) -> int:
        """Return the place after the last word of this one's line."""
        return int(self.line_heads[self.line_heads.searchsorted(place, "right")])

    def exact(self, places: np.ndarray, expected: str) -> np.ndarray:
        """Return the numbers as written, times one scale that makes them whole: int64, or else Python's integers."""
        values = self.values[places]
        self.require(places, np.isfinite(values), expected)
        rounded = (np.abs(values) >= LARGEST_WHOLE) | (values != np.floor(values))
        if not rounded.any():
            return values.astype(np.int64)
        ordered, which = np.unique(places[rounded], return_inverse=True)
        numbers, spellings = self._distinct(ordered)
        fractions = [Fraction(Decimal(spelling)) for spelling in spellings]
        scale = math.lcm(*(fraction.denominator for fraction in fractions))
        whole = np.where(rounded, 0, values).astype(np.int64).astype(object) * scale
        whole[rounded] = np.array([int(fraction * scale) for fraction in fractions], object)[numbers[which]]
        return whole

    def _distinct(self, places: np.ndarray) -> tuple[np.ndarray, list[str]]:
        words = Words("utf-8", np.frombuffer(self.content, np.uint8), word_spans(self.content, places))
        names = Names(words, np.arange(len(places)))
        try:
            return names.numbers, names.words()
        except UnicodeDecodeError:
            raise FormatError(f"{self.source} is not UTF-8 text. Save it as UTF-8.") from None

    def letters(self, places: np.ndarray) -> np.ndarray:
        """Return the code of each of these words that is one character long, and 0 for the others."""
        starts, ends = word_spans(self.content, places).T
        return np.frombuffer(self.content, np.uint8)[starts] * (ends - starts == 1)

    def unexpected(self, place: int, expected: str) -> FormatError:
        error = super().unexpected(place, expected)
        if place < len(self.values) and np.isnan(self.values[place]):
            word = self.word(place).encode()
            if is_decimal(word):
                return FormatError(f"{error} That is beyond the range of a float.")
            if is_decimal(word.replace(b",", b"")):
                return FormatError(f"{error} Write decimals with a point, and put spaces between numbers.")
        return error

    def _span(self, place: int) -> tuple[int, int]:
        start, end = word_spans(self.content, np.array([min(place, len(self.values) - 1)]))[0].tolist()
        return start, end


@kernel(allocates=False)
def _walk_lists(values: np.ndarray, position: int, lead: int, width: int, heads: np.ndarray) -> tuple[int, int]:
    """Return how many lists are whole, and the place after them or of the fault."""
    for found in range(len(heads)):
        head = position + lead
        if head >= len(values) or not 0 <= values[head] <= len(values) or values[head] % 1:
            return found, head
        heads[found], position = head, head + 1 + width * int(values[head])
        if position > len(values):
            return found, position
    return len(heads), position
