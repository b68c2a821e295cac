"""Signed graphs as lists of edges: a row is an edge, which costs its absolute weight when unsatisfied."""

import io
import re
from collections.abc import Hashable
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from polymrf.errors import FormatError, UnsupportedModelError
from polymrf.files import PathLike, read_text
from polymrf.io.binary import add_signed_edges, cut_form
from polymrf.io.scanning import scan
from polymrf.io.signed_layout import BLANKS, OPENING, Layout, cell_values, find_layout, split_rows
from polymrf.io.vertex_names import as_cell, distinct_names, doubtful_name, number_vertices
from polymrf.kernels.printing import write_lines
from polymrf.model import Model
from polymrf.model.costs import LARGEST_COST

_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_PLAIN_VERTEX, _PLAIN_WEIGHT = r"(?:0|[1-9][0-9]{0,14}+)", r"[-+]?[0-9]++(?:\.[0-9]++)?(?:e[+-]?[0-9]{1,2})?"
_TIME = re.compile(r"[0-9]{9,}(?:\.[0-9]*)?|[0-9]{4}-[0-9]{2}-[0-9]{2}.*")
_SIGN = re.compile(r"[-+−][0-9.]*")

_Edges = tuple[list[Hashable], np.ndarray, np.ndarray]  # the vertices' names, the edges' ends and their weights


def read_signed(path: PathLike) -> Model:
    names, edges, weights = signed_edges(read_text(path), path)
    model = Model()
    model.add_variables(len(names), names=names)
    add_signed_edges(model, edges, weights)
    return model


def signed_edges(text: str, path: PathLike) -> _Edges:
    layout = find_layout(text, path)
    names, edges, weights = _plain_edges(text, layout) or _edges(text, layout, path)
    if not names:
        raise FormatError(f"{path} has a header, but no edges below it.")
    if layout.unheaded and (doubt := _doubtful_columns(layout.unheaded, layout.delimiter, names, weights)):
        raise FormatError(f"{path}: {doubt}. Name the columns in a header row, as source, target and weight.")
    return names, edges.reshape(-1, 2), weights


def _doubtful_columns(first: list[str], delimiter: str, names: list[Hashable], weights: np.ndarray) -> str | None:
    """Say why a file with no header may not begin each row with two vertices and a weight."""
    signed, width = weights.min() < 0, len(first)
    suspects = names[:1] if isinstance(names[0], int) else names  # numbers are in increasing order
    sign = next(filter(_SIGN.fullmatch, map(str, suspects)), None)
    if sign and not signed:
        return f"{sign!r} looks like a sign, but is in a column of vertices, and the third column has none negative"
    if delimiter == BLANKS and not any(map(str.isdecimal, first[:2])) and _are_numbers(names[2:]):
        return f"{' '.join(first)[:60]!r} could be a title or an edge, since the other vertices are numbers"
    unexplained, square = width > 3 and not _TIME.fullmatch(first[3]), len(weights) == width
    if (sign and (square or unexplained)) or (square and unexplained and width > 4):
        return "this looks like an adjacency matrix, but each row must be one edge"
    if unexplained:
        if not signed:
            return f"it is unclear which of the {width} columns holds the weights"
        if delimiter == "," and re.fullmatch("[0-9]{1,3}", first[3]):
            return f"'{first[2]},{first[3]}' could be two columns, or one weight with a comma"
    return None


def _are_numbers(names: list[Hashable]) -> bool:
    """Whether there are names, all of them numbers that had to be kept as text."""
    return bool(names) and all(isinstance(name, str) and name.isdecimal() for name in names)


def _plain_edges(text: str, layout: Layout) -> _Edges | None:
    """Give what `_edges` would, at array speed, if every row is plain numbers, as programs write them."""
    if layout.delimiter not in ",\t " or layout.columns != [0, 1, 2] or layout.width > 8 or layout.konect == "bip":
        return None
    header = islice(io.StringIO(text[:OPENING], newline=""), layout.last_header_line)
    body = text[sum(map(len, header)) :]
    between, after = (r"[ \t]++", r"[ \t]*+") if layout.delimiter == BLANKS else (layout.delimiter, "")
    row = between.join([_PLAIN_VERTEX] * 2 + [_PLAIN_WEIGHT] * (layout.width - 2)) + after
    if not re.fullmatch(rf"(?:{row}(?:\r?\n|\Z))++", body):
        return None
    rows = scan(body.replace(",", " ").encode())[0].reshape(-1, layout.width)
    names, edges = np.unique(rows[:, :2].astype(np.int64), return_inverse=True)
    return (names.tolist(), edges, rows[:, 2]) if (np.abs(rows[:, 2]) <= LARGEST_COST).all() else None


def _edges(text: str, layout: Layout, path: PathLike) -> _Edges:
    ends: list[str] = []
    lines, cells = [], []
    delimiter, columns, width, last_header_line, _, konect = layout
    for line, row in split_rows(text, delimiter, path):
        if line <= last_header_line or (delimiter == BLANKS and row[0].startswith(("#", "%"))):
            continue
        if any(row[width:]) and not konect:  # there, only some rows may have a time
            raise FormatError(
                f"{path}, line {line}: the row has more than {width} cells. "
                f"Put quotes around a name or number that holds {delimiter!r}."
            )
        source, target, weight = [row[column] if column < len(row) else "" for column in columns]
        if not (source and target and weight):
            if row[0].startswith(("#", "%")):
                continue
            raise FormatError(f"{path}, line {line}: expected a source, a target and a weight, and one is missing.")
        lines.append(line)
        ends += source, target
        cells.append(weight)
    if konect == "bip":  # each side counts its vertices from 1
        ends = [f"{side}{end}" for side, end in zip(cycle(["left", "right"]), ends)]
    if doubt := doubtful_name(ends):
        raise FormatError(f"{path}, line {lines[ends.index(doubt[0]) // 2]}: {doubt[0][:60]!r} {doubt[1]}")
    return *number_vertices(ends), _weights(cells, lines, delimiter, path)


def _weights(cells: list[str], lines: list[int], delimiter: str, path: PathLike) -> np.ndarray:
    """Read one decimal mark throughout: the one that some cell settles, or else the delimiter's usual one."""
    marked = [cell for cell in cells if "," in cell or "." in cell]
    settled = next((cell for cell in marked if not _MAYBE_THOUSANDS.fullmatch(cell)), None)
    comma = delimiter == ";" if settled is None else "," in settled
    weights = cell_values([cell.replace(".", "?").replace(",", ".") for cell in cells] if comma else cells)
    unusable = ~(np.abs(weights) <= LARGEST_COST)
    if unusable.any():
        row = int(np.argmax(unusable))
        mark = f"a decimal {'comma' if comma else 'point'} and no thousands separator"
        raise FormatError(
            f"{path}, line {lines[row]}: expected a finite weight with {mark}, found {cells[row][:60]!r}."
        )
    return weights


def write_tsv(model: Model, path: Path) -> None:
    write_csv(model, path, "\t")


def write_csv(model: Model, path: Path, delimiter: str = ",") -> None:
    graph = model.graph
    form = cut_form(graph, "A signed graph", signed=True)
    if not graph.n_variables:
        raise UnsupportedModelError("A signed graph needs a vertex, and the model has no variables.")
    if form.offset < 0:
        raise UnsupportedModelError(
            f"A signed graph cannot hold the constant {form.offset:.17g}. Cancel it with add_constant, or write .LG."
        )
    # A loop of weight 0 keeps a lone vertex, and a negative loop is never satisfied.
    lone = np.flatnonzero(np.bincount(form.edges.ravel(), minlength=graph.n_variables) == 0)
    loops = [np.column_stack([lone, lone, np.zeros(len(lone))]), *([[[0, 0, -form.offset]]] if form.offset else [])]
    rows = np.concatenate([np.column_stack([form.edges, form.weights]), *loops])
    with open(path, "wb") as file:
        file.write(delimiter.join(["source", "target", "weight\n"]).encode())
        if model.names.variables:
            file.write(_named_rows(_cells(model, delimiter), rows, delimiter).encode())
        else:
            write_lines(file, rows.ravel(), np.arange(0, rows.size + 1, 3), delimiter)


def _cells(model: Model, delimiter: str) -> list[str]:
    """Spell the variables' names so that they read back."""
    names = [as_cell(name) for name in distinct_names(model)]
    if "" in names or len(number_vertices(names)[0]) < len(names):
        raise UnsupportedModelError("As text, two variables have the same name, or one has a blank name.")
    if doubt := doubtful_name(names):
        raise UnsupportedModelError(f"The name {doubt[0]!r} {doubt[1]}")
    special = {delimiter, '"', "\r", "\n"}
    return [name if special.isdisjoint(name) else '"' + name.replace('"', '""') + '"' for name in names]


def _named_rows(cells: list[str], rows: np.ndarray, delimiter: str) -> str:
    weights = io.BytesIO()
    write_lines(weights, rows[:, 2], np.arange(len(rows) + 1))
    words = np.empty(rows.shape, object)
    words[:, :2] = np.array([cell + delimiter for cell in cells], object)[rows[:, :2].astype(np.int64)]
    words[:, 2] = weights.getvalue().decode().splitlines(keepends=True)
    return "".join(words.ravel().tolist())
