"""A text cut into lines and fields, with no Python object for each. A *place* is a field's number in the text."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from polymrf.arrays import starts_of
from polymrf.kernels import kernel

_TAB, _NEWLINE, _RETURN, _SPACE = b"\t\n\r "
_RADIX, _MIXER = np.uint64(65599), np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Words:
    encoding: str
    codes: np.ndarray  # one for each character
    spans: np.ndarray  # where each field starts and ends

    def words(self, places: np.ndarray) -> list[str]:
        return self.joined(places)[:-1].split("\n") if len(places) else []

    def joined(self, places: np.ndarray) -> str:
        """Return these fields, each on a line of its own."""
        return str(_join(self.codes, self.spans, places).data, self.encoding)


@dataclass(frozen=True)
class Fields(Words):
    r"""The fields of a text, line by line.

    >>> fields = split_fields("a bc\n\n a")
    >>> fields.counts.tolist(), fields.on_line(0), Names(fields, np.arange(3)).numbers.tolist()
    ([2, 0, 1], ['a', 'bc'], [0, 1, 0])
    """

    text: str
    line_starts: np.ndarray  # each line's offset, and then the text's length
    firsts: np.ndarray  # each line's first place, and then the number of fields

    @cached_property
    def counts(self) -> np.ndarray:
        return self.firsts[1:] - self.firsts[:-1]

    def line(self, index: int) -> str:
        return self.text[self.line_starts[index] : self.line_starts[index + 1]]

    def on_line(self, index: int) -> list[str]:
        return [self.text[start:end] for start, end in self.spans[self.firsts[index] : self.firsts[index + 1]].tolist()]

    def line_number(self, place: int) -> int:
        """Return the line of this field, counting from 1."""
        return int(self.firsts.searchsorted(place, "right"))

    def word(self, place: int) -> str:
        return self.text[slice(*self.spans[place])]

    def merged(self, places: np.ndarray, lines: np.ndarray, groups: np.ndarray) -> "Fields":
        """Keep only these fields, which are on these lines, and make one field of each run of equal `groups`."""
        opens, closes = np.diff(groups, prepend=-1) != 0, np.diff(groups, append=-1) != 0
        spans = np.column_stack([self.spans[places[opens], 0], self.spans[places[closes], 1]])
        return replace(self, spans=spans, firsts=starts_of(np.bincount(lines[opens], minlength=len(self.firsts) - 1)))


def split_fields(text: str) -> Fields:
    """Cut a text as `str.splitlines` and then `str.split` would."""
    encoding, width = ("ascii", np.uint8) if text.isascii() else ("utf-32-le", np.uint32)
    codes = np.frombuffer(text.encode(encoding), width)
    most_fields, most_lines = _count(codes)
    edges, (line_starts, firsts) = np.empty(2 * most_fields + 1, np.int64), np.empty((2, most_lines + 1), np.int64)
    n_fields, n_lines = _cut(codes, edges, line_starts, firsts)
    spans = edges[: 2 * n_fields].reshape(-1, 2)
    return Fields(encoding, codes, spans, text, line_starts[: n_lines + 1], firsts[: n_lines + 1])


class Names:
    """The distinct words among some fields, numbered in order of appearance.

    `numbers` has the number of each field that was given, and `places` the first place of each name.
    """

    def __init__(self, fields: Words, places: np.ndarray) -> None:
        self.fields, self.places = fields, np.empty(len(places), np.int64)
        self.slots = np.zeros(2 << len(places).bit_length(), np.int32)
        self.numbers = self._look_up(places, add=True)
        self.places = self.places[: self.numbers.max(initial=-1) + 1]

    def __len__(self) -> int:
        return len(self.places)

    def words(self) -> list[str]:
        return self.fields.words(self.places)

    def find(self, places: np.ndarray) -> np.ndarray:
        """Return the number of each of these fields, or -1 if that name is not given earlier in the text."""
        return self._look_up(places, add=False)

    def _look_up(self, places: np.ndarray, add: bool) -> np.ndarray:
        numbers = np.empty(len(places), np.int64)
        _look_up(self.fields.codes, self.fields.spans, places, self.slots, self.places, add, numbers)
        return numbers


@kernel(allocates=False, inline=True)
def _is_break(code: int) -> bool:
    return _NEWLINE <= code <= _RETURN or 0x1C <= code <= 0x1E or code in (0x85, 0x2028, 0x2029)


@kernel(allocates=False, inline=True)
def _is_blank(code: int) -> bool:
    return (
        _is_break(code) or 0x2000 <= code <= 0x200A or code in (_TAB, 0x1F, 0x20, 0xA0, 0x1680, 0x202F, 0x205F, 0x3000)
    )


@kernel(allocates=False)
def _count(codes: np.ndarray) -> tuple[int, int]:
    """Return at least the numbers of fields and of lines."""
    n_runs, n_special, following = 1, 1, codes[1:]
    for offset in range(len(following)):
        n_runs += (codes[offset] == _SPACE) & (following[offset] != _SPACE)
        n_special += (codes[offset] < _SPACE) | (codes[offset] >= 0x80)
    return n_runs + n_special, n_special


@kernel(allocates=False)
def _cut(codes: np.ndarray, edges: np.ndarray, line_starts: np.ndarray, firsts: np.ndarray) -> tuple[int, int]:
    """List the offsets where blanks end or begin, and the lines. Return the numbers of fields and of lines."""
    n_edges, n_lines, was_blank = 0, 0, True
    line_starts[0] = firsts[0] = 0
    for offset in range(len(codes)):
        code = codes[offset]
        blank = code == _SPACE
        if not _SPACE <= code < 0x80:
            blank = _is_blank(code)
            if _is_break(code) and offset + 1 < len(codes) and (code != _RETURN or codes[offset + 1] != _NEWLINE):
                n_lines += 1
                line_starts[n_lines], firsts[n_lines] = offset + 1, (n_edges + 1) // 2
        edges[np.uint64(n_edges)] = offset  # overwritten unless it is an edge, which saves a branch
        n_edges, was_blank = n_edges + (blank != was_blank), blank
    n_fields, n_lines = (n_edges + 1) // 2, n_lines + (len(codes) > 0)
    edges[n_edges], line_starts[n_lines], firsts[n_lines] = len(codes), len(codes), n_fields
    return n_fields, n_lines


@kernel
def _join(codes: np.ndarray, spans: np.ndarray, places: np.ndarray) -> np.ndarray:
    size = len(places)
    for place in places:
        size += spans[place, 1] - spans[place, 0]
    joined, size = np.empty(size, codes.dtype), 0
    for place in places:
        for offset in range(spans[place, 0], spans[place, 1]):
            joined[np.uint64(size)], size = codes[np.uint64(offset)], size + 1
        joined[size], size = _NEWLINE, size + 1
    return joined


@kernel(allocates=False)
def _look_up(
    codes: np.ndarray,
    spans: np.ndarray,
    places: np.ndarray,
    slots: np.ndarray,
    known: np.ndarray,
    add: bool,
    numbers: np.ndarray,
) -> None:
    """Probe a hash table. A slot holds 0, or one more than the number of a name whose place is in `known`."""
    n_known, mask = 0, len(slots) - 1
    for item, place in enumerate(places):  # hashing first lets the probes' cache misses overlap
        numbers[item] = _hash(codes, spans[place, 0], spans[place, 1]) & mask
    for item, place in enumerate(places):
        slot = numbers[item]
        while slots[slot] and not _alike(codes, spans, place, known[slots[slot] - 1]):
            slot = (slot + 1) & mask
        number = slots[slot] - 1
        if add and number < 0:
            number, n_known = n_known, n_known + 1
            known[number], slots[slot] = place, n_known
        numbers[item] = number if number >= 0 and known[number] <= place else -1


@kernel(allocates=False, inline=True)
def _hash(codes: np.ndarray, start: int, end: int) -> int:
    total = np.uint64(0)
    for offset in range(start, end):
        total = total * _RADIX + np.uint64(codes[np.uint64(offset)])
    return np.int64(total * _MIXER >> np.uint64(32))  # type: ignore[return-value]


@kernel(allocates=False, inline=True)
def _alike(codes: np.ndarray, spans: np.ndarray, place: int, other: int) -> bool:
    start, end, shift = spans[place, 0], spans[place, 1], spans[other, 0] - spans[place, 0]
    if end + shift != spans[other, 1]:
        return False
    while start < end and codes[np.uint64(start)] == codes[np.uint64(start + shift)]:
        start += 1
    return start == end
