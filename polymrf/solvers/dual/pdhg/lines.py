"""A `Restriction`'s matrix in sliced ELLPACK form: similar lines in blocks, so that a vector of them is summed at once.

A block of labels has its rows in consecutive blocks, lane for lane. Threads share out *parts* of the variables.
"""

from typing import Any, NamedTuple

import numpy as np

from polymrf.arrays import ranges, starts_of
from polymrf.kernels import kernel
from polymrf.kernels.buckets import bucket_order
from polymrf.kernels.hints import keep_rolled, peek
from polymrf.kernels.lanes import gather
from polymrf.solvers.dual.pdhg.restriction import Restriction

LANES = (0,) * 16
WIDTH = len(LANES)
_NONZEROS_IN_A_PART, _MOST_PARTS = 7_000, 16


class Lines(NamedTuple):
    """Block b adds up the vectors of positions in ``indices[start[b]:start[b + 1]]``."""

    start: np.ndarray
    indices: np.ndarray


class Layout(NamedTuple):
    sums: Lines  # each entry's rows, and then each row's entries
    labels: Lines  # each variable's labels
    variable: np.ndarray  # by position of a label, its variable's position
    row_start: np.ndarray  # by block of labels, its first block in `sums`
    part_start: np.ndarray  # each part's first block: of entries, of labels and of variables


class Placed(NamedTuple):
    position: np.ndarray
    size: int  # with the padding


class Places(NamedTuple):
    entries: Placed
    rows: Placed
    labels: Placed
    variables: Placed


def layout_of(lp: Restriction) -> tuple[Layout, Places]:
    """Lay out the LP, in time linear in its nonzeros."""
    # A power of two, so that two or four threads get equal shares.
    n_parts = min(1 << (len(lp.rows) // (2 * _NONZEROS_IN_A_PART)).bit_length(), _MOST_PARTS)
    length, degree, n_choices = np.bincount(lp.rows), np.bincount(lp.label_of), np.bincount(lp.variable_of)
    part = np.arange(len(n_choices)) * n_parts // len(n_choices)
    label_part, first_row = part[lp.variable_of], starts_of(degree)[:-1]
    by_label = _sorted_by(lp.label_of, length.max() - length)
    profile = degree, length[by_label[first_row]], np.add.reduceat(length[by_label], first_row)
    entries, entry_parts = _placed(label_part[lp.label_of[lp.rows[starts_of(lp.arity)[:-1]]]], n_parts, lp.arity)
    labels, label_parts = _placed(label_part, n_parts, *profile)
    variables, variable_parts = _placed(part, n_parts, n_choices)

    row_start, rows = starts_of(_longest(labels, degree)), np.empty(len(length), np.int64)
    first = row_start[labels.position // WIDTH] * WIDTH + labels.position % WIDTH
    rows[by_label] = np.repeat(first - first_row * WIDTH, degree) + np.arange(len(rows)) * WIDTH
    places = Places(entries, Placed(rows, int(row_start[-1]) * WIDTH), labels, variables)

    longest = np.concatenate([_longest(entries, lp.arity), _longest(places.rows, length)])
    ends = entries.position[lp.columns], (entries.size + rows)[lp.rows]
    sums, owner = _lines(longest, len(longest) * WIDTH, ends, ends[::-1]), variables.position[lp.variable_of]
    variable = np.full(labels.size, variables.size, np.uint32)
    variable[labels.position] = owner
    choices = _lines(_longest(variables, n_choices), labels.size, (owner, labels.position))
    part_start = np.array([entry_parts, label_parts, variable_parts])
    return Layout(sums, choices, variable, row_start + entries.size // WIDTH, part_start), places


def _sorted_by(*keys: np.ndarray) -> np.ndarray:
    """Radix sort by small nonnegative keys, of which the first counts most."""
    order = bucket_order(keys[-1], int(keys[-1].max()) + 1)[0]
    for key in keys[-2::-1]:
        order = order[bucket_order(key[order], int(key.max()) + 1)[0]]
    return order


def _placed(part: np.ndarray, n_parts: int, *keys: np.ndarray) -> tuple[Placed, np.ndarray]:
    """Sort lines by part and by the keys. Also return each part's first block."""
    counts, position = np.bincount(part, minlength=n_parts), np.empty(len(part), np.int64)
    start = starts_of(-(-counts // WIDTH))
    position[_sorted_by(part, *keys)] = ranges(start[:-1] * WIDTH, counts)
    return Placed(position, int(start[-1]) * WIDTH), start


def _longest(placed: Placed, lengths: np.ndarray) -> np.ndarray:
    longest = np.zeros(placed.size // WIDTH, np.int64)
    np.maximum.at(longest, placed.position // WIDTH, lengths)
    return longest


def _lines(longest: np.ndarray, padding: int, *nonzeros: tuple[np.ndarray, ...]) -> Lines:
    """Each pair of arrays gives the nonzeros' lines, and the positions that they read."""
    start = starts_of(longest * WIDTH)
    indices, cursor = np.full(start[-1], padding, np.uint32), (start[:-1, None] + np.arange(WIDTH)).ravel()
    for lines, positions in nonzeros:
        _interleave(lines, positions, cursor, indices)
    return Lines(start, indices)


@kernel(allocates=False)
def _interleave(lines: np.ndarray, positions: np.ndarray, cursor: np.ndarray, indices: np.ndarray) -> None:
    for number, line in enumerate(lines):
        indices[cursor[line]] = positions[number]
        cursor[line] += WIDTH


@kernel(allocates=False, inline=True)
def add_lines(total: Any, values: np.ndarray, lines: Lines, block: int) -> Any:
    """Add to a vector the `values` that one block of lines reads."""
    item, end = peek(lines.start, block), peek(lines.start, block + 1)
    while item < end:
        keep_rolled()
        total = total + gather(values, lines.indices, item, LANES)
        item += WIDTH
    return total
