"""Finding the delimiter and the columns of a list of signed edges."""

import csv
import io
import math
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from polymrf.errors import FormatError, InputError
from polymrf.files import PathLike
from polymrf.io.scanning import scan

BLANKS = " "  # as a delimiter, any run of spaces and tabs
OPENING = 2**16  # characters in which to look for the header

_HEADINGS = (
    ("source", "from", "src", "u", "i", "node1", "fromnodeid", "id1", "vertex1", "sourceid"),
    ("target", "to", "dst", "v", "j", "node2", "tonodeid", "id2", "vertex2", "targetid"),
    ("weight", "sign", "w", "value", "rating"),
)
_DELIMITERS = "|\t;," + BLANKS  # those that a cell is least likely to hold come first
_MOST_TITLE_ROWS = 50
_BARE_SIGNS = {"+": "1", "-": "-1"}
_ONE_WORD = re.compile(r"[^\s#]+")
_KONECT = re.compile(r"\s*%\s*(sym|asym|bip)[ \t]+(\w+)")

_Rows = list[tuple[int, list[str]]]


class Layout(NamedTuple):
    delimiter: str
    columns: list[int]  # of the source, the target and the weight
    width: int
    last_header_line: int
    unheaded: list[str] | None = None  # the first row, if nothing says what its columns mean
    konect: str = ""  # the kind of network, if the file is KONECT's: sym, asym or bip


def split_rows(text: str, delimiter: str, path: PathLike) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and trimmed cells of each row that is not blank."""
    text = text.replace("\t", " ") if delimiter == BLANKS else text
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield reader.line_num, cells
    except csv.Error as error:
        raise FormatError(f"{path}, line {reader.line_num}: {error}. Is a quote left open?") from None


def cell_values(cells: list[str]) -> np.ndarray:
    """Return one number for each cell, or NaN."""
    words = (_BARE_SIGNS.get(cell, cell) for cell in (cell.replace("−", "-") for cell in cells))
    return scan(" ".join(word if _ONE_WORD.fullmatch(word) else "?" for word in words).encode())[0]


def find_layout(text: str, path: PathLike) -> Layout:
    """Find the header below any title; failing that, a first row that is plainly an edge."""
    if text.startswith("%%MatrixMarket"):
        raise FormatError(f"{path} is a Matrix Market file. Read it with scipy.io.mmread, and see adjacency_edges.")
    if text.startswith("MULTICUT") and text[8:9].isspace() and not re.search("[A-DF-Za-df-z]", text[8:OPENING]):
        raise InputError(f"{path} holds a multicut, which is no model. See the command cluster, or read_multicut.")
    opening = text[:OPENING]
    marks = [mark for mark in _DELIMITERS if mark in opening or mark == BLANKS]
    openings = {mark: list(islice(split_rows(opening, mark, path), _MOST_TITLE_ROWS)) for mark in marks}
    firsts = {mark: first for mark, rows in openings.items() if (first := _first_row(rows, mark))}
    if konect := _KONECT.match(text):
        if konect[2] == "dynamic":
            raise FormatError(f"{path}, line 1: in a dynamic network, 1 and -1 add and remove edges, and are no signs.")
    elif headers := [found for mark in marks[:-1] if (found := _header(openings[mark], mark, path))]:
        return min(headers, key=lambda layout: layout.last_header_line)
    elif header := _header(openings[BLANKS], BLANKS, path):
        return header
    for mark, (line, row) in firsts.items():
        if mark == "\t" and any(re.fullmatch(r"\d+ +[+-]?\d+", cell) for cell in row[:2]):
            continue  # spaces and tabs are mixed
        if len(row) >= 3 and _is_number(row[2]):
            return Layout(mark, [0, 1, 2], len(row), line - 1, None if konect else row, konect[1] if konect else "")
        named = [column for column, heading in enumerate(_headings(row)) if heading in _HEADINGS[2]]
        if len(row) == 3 and len(named) == 1 and not any(map(_is_number, row)):  # the other two must be the ends
            return Layout(mark, [*sorted({0, 1, 2} - {*named}), *named], 3, line)
    raise _no_layout(firsts, path)


def _first_row(rows: _Rows, delimiter: str) -> tuple[int, list[str]] | None:
    """Return the first row that is no comment, without empty cells at its end."""
    for line, row in rows:
        if not _is_comment(row, delimiter):
            return line, row[: max(column for column, cell in enumerate(row) if cell) + 1]
    return None


def _is_comment(row: list[str], delimiter: str) -> bool:
    """A row that starts with a mark, unless it is an edge from a name such as #tag; or a spreadsheet's ``sep=``."""
    is_edge = delimiter != BLANKS and len(row) >= 3 and row[0][1:2].isalpha() and _is_number(row[2])
    return row[0].startswith("sep=") or (row[0].startswith(("#", "%")) and not is_edge)


def _header(rows: _Rows, delimiter: str, path: PathLike) -> Layout | None:
    for place, (line, row) in enumerate(rows):
        headings = _headings(row)
        if delimiter == BLANKS:  # where a comment's mark is a cell of its own
            headings = list(filter(None, headings))
        found = [next((name for name in names if name in headings), "") for names in _HEADINGS]
        if not all(found):
            continue
        columns = [headings.index(name) for name in found]
        if delimiter == BLANKS and max(columns) > 2:
            below = _first_row(rows[place + 1 :], delimiter)
            if below is None or len(below[1]) != len(headings):
                continue  # a sentence that happens to hold these words
        if max(map(headings.count, found)) > 1 or {"weight", "sign"} <= set(headings):
            raise FormatError(f"{path}, line {line}: keep one column each for source, target and weight or sign.")
        return Layout(delimiter, columns, len(headings), line)
    return None


def _headings(row: list[str]) -> list[str]:
    return [re.sub(r"[\s_#%]", "", cell).lower() for cell in row]


def _is_number(cell: str) -> bool:
    return math.isfinite(cell_values([cell.replace(",", ".")])[0])


def _no_layout(firsts: dict[str, tuple[int, list[str]]], path: PathLike) -> FormatError:
    if not firsts:
        return FormatError(f"{path} holds no edges.")
    delimiter = max(firsts, key=lambda mark: (mark != BLANKS and len(firsts[mark][1]) > 1, len(firsts[mark][1])))
    line, row = firsts[delimiter]
    if len(row) == 2 and all(map(_is_number, row)):
        return FormatError(
            f"{path}, line {line}: two numbers make no signed edge. Add a column of weights, or, if these are the "
            "counts that open a max-cut or QUBO list, give the format maxcut or qubo."
        )
    return FormatError(
        f"{path}, line {line}: {delimiter.join(row)[:60]!r} is no signed edge, so the file needs a header row with the "
        "columns source, target and weight."
    )
