"""Connected subgraph and Steiner tree problems in the DIMACS and SteinLib STP format."""

import itertools
import re

import numpy as np

from polymrf.errors import FormatError
from polymrf.files import PathLike, read_text
from polymrf.io.limits import MOST_VARIABLES, require_at_most
from polymrf.io.numbers import Numbers
from polymrf.io.scanning import line_heads, scan, word_spans
from polymrf.model import Model
from polymrf.model.subdivision import subgraph_model

_IGNORED_SECTIONS = "comment", "comments", "coordinates"
_LOWER_CASE = 32  # the bit that makes a letter small
# The lines that are read. Each is known by its keyword and its number of fields.
_SHAPES = (
    "Nodes <count>",
    "Edges <count>",
    "Terminals <count>",
    "E <node> <node>",
    "E <node> <node> <number>",
    "T <node> <weight>",
    "T <node>",
    "TP <node> <prize>",
    "Root <node>",
    "RootP <node>",
)
_KINDS = {(shape.split()[0].lower(), shape.count("<")): shape for shape in _SHAPES}


class _Lines(Numbers):
    """The numbers on all the lines of one shape, which start with the text's words number `heads`."""

    def __init__(self, path: PathLike, text: bytes, values: np.ndarray, heads: np.ndarray, width: int) -> None:
        self.text, self.words = text, (heads[:, None] + np.arange(1, width + 1)).ravel()
        super().__init__(path, values[self.words])
        self.places = np.arange(len(self.values)).reshape(-1, width)

    def __len__(self) -> int:
        return len(self.places)

    def line(self, place: int) -> int:
        return 1 + self.text.count(b"\n", 0, word_spans(self.text, self.words[[place]])[0, 0])

    def where(self, place: int) -> str:
        return f"{self.source}, line {self.line(place)}"

    def word(self, place: int) -> str:
        return self.text[slice(*word_spans(self.text, self.words[[place]])[0])].decode()[:60]

    def nodes(self, n: int, columns: int = 1) -> np.ndarray:
        return self.whole(self.places[:, :columns].ravel(), 1, n, f"a node from 1 to {n}") - 1

    def amounts(self, name: str) -> np.ndarray:
        """Return the last number of each line."""
        values = self.values[self.places[:, -1]]
        self.require(self.places[:, -1], np.isfinite(values), f"a finite {name}, with a point for decimals")
        return values


def read_stp(path: PathLike) -> Model:
    """Read a graph of n nodes, in which label 1 must be connected. Node v + 1 is variable v.

    If edges have numbers, then variable n + e is the edge listed after e others. Where nodes have weights, those
    numbers are weights too, and the energy is minus their sum. Otherwise it is the edges' costs plus the prizes missed.
    """
    size, n_edges, n_terminals, plain, valued, weighted, required, prized, *rooted = _lines_by_shape(path)
    if len(size) != 1:
        raise FormatError(f"{path} needs one line 'Nodes <count>', and has {len(size)}.")
    n = size.count("a number of nodes")
    require_at_most(MOST_VARIABLES, n + len(valued), "nodes and edges" if valued else "nodes", path)
    _refuse_both(plain, valued, "an edge with a number and an edge without")
    _refuse_both(weighted, prized, "a node's weight (T) and a prize (TP)")
    _refuse_both(weighted, required, "a node with a weight and a node without")
    _refuse_both(plain, required, "an edge without a cost and a node without a weight")
    _refuse_both(plain, prized, "an edge without a cost and a prize (TP)")
    edges, terminals = valued if valued else plain, weighted if weighted else prized
    _check_count(n_edges, "edges", len(edges))
    _check_count(n_terminals, "terminals", len(terminals) + len(required), sum(map(len, rooted)))
    roots = np.concatenate([lines.nodes(n) for lines in (required, *rooted)])
    if valued and not (terminals or len(roots)):
        raise FormatError(f"{path} has no line T, TP or RootP to tell whether its edges have weights or costs.")
    name, nodes, costs = "weight" if weighted else "prize", terminals.nodes(n), np.zeros((n, 2))
    terminals.require(terminals.places[:, 0], np.bincount(nodes)[nodes] == 1, f"a node that has only one {name}")
    if weighted:
        costs[nodes, 1], edge_costs = 0.0 - weighted.amounts(name), 0.0 - valued.amounts("weight")
    else:
        costs[nodes, 0], edge_costs = prized.amounts(name), valued.amounts("cost")
    return subgraph_model(costs, edges.nodes(n, 2).reshape(-1, 2), edge_costs if valued else None, roots)


def _refuse_both(one: _Lines, other: _Lines, what: str) -> None:
    if one and other:
        rarer, usual = sorted([one, other], key=len)
        raise FormatError(f"{rarer.where(0)}: with line {usual.line(0)}, the file has {what}.")


def _check_count(declared: _Lines, name: str, listed: int, optional: int = 0) -> None:
    """Files differ on whether a root counts as a terminal."""
    if declared and (count := declared.count(f"a number of {name}")) not in (listed, listed + optional):
        raise FormatError(f"{declared.where(0)}: {count:,} {name} declared, {listed:,} listed.")


def _lines_by_shape(path: PathLike) -> list[_Lines]:
    """Edges and terminals are recognised in bulk, and only the other lines one by one."""
    plain = re.sub("#.*", "", "\n".join(read_text(path).splitlines()))
    text = (plain if plain.isascii() else re.sub(r"[^\S\n]", " ", plain)).encode() + b"\n"
    heads, letters = line_heads(text), np.frombuffer(text, np.uint8) | _LOWER_CASE
    (starts, ends), widths = word_spans(text, heads[:-1]).T, np.diff(heads) - 1
    kinds, initials = np.full(len(widths), -1), letters[starts]
    for kind, (keyword, width) in enumerate(_KINDS):
        if len(keyword) <= 2:
            rows = np.flatnonzero((initials == ord(keyword[0])) & (widths == width) & (ends - starts == len(keyword)))
            kinds[rows[letters[ends[rows] - 1] == ord(keyword[-1])]] = kind
    others, section = np.flatnonzero(kinds < 0).tolist(), None

    def line_of(row: int) -> str:
        return text[starts[row] : text.index(b"\n", starts[row])].decode()

    def error(row: int, message: str) -> FormatError:
        number = 1 + text.count(b"\n", 0, starts[row])
        return FormatError(f"{path}, line {number}: {message.format(repr(line_of(row)[:60]))}.")

    for row, following in itertools.pairwise([*others, len(kinds)]):
        keyword, *words = line_of(row).lower().split() or [""]
        if keyword == "section":
            section = " ".join(words)
        elif keyword == "eof" and row + 1 < len(kinds):
            raise error(row + 1, "expected nothing after EOF, found {}")
        elif keyword in ("end", "eof"):
            section = None
        elif keyword in ("", "33d32945") or section in _IGNORED_SECTIONS:
            pass
        elif (keyword, len(words)) in _KINDS and len(words) == widths[row]:
            kinds[row] = list(_KINDS).index((keyword, len(words)))
        elif shapes := [repr(shape) for kind, shape in _KINDS.items() if kind[0] == keyword]:
            raise error(row, f"expected {' or '.join(shapes)}, found {{}}")
        else:
            raise error(row, "{} is no part of a connected subgraph problem")
        if section in _IGNORED_SECTIONS:
            kinds[row:following] = -1
    values = scan(text)[0]
    found = [_Lines(path, text, values, heads[:-1][kinds == kind], width) for kind, (_, width) in enumerate(_KINDS)]
    has_terminals = any(lines for lines, (keyword, _) in zip(found, _KINDS, strict=True) if keyword[0] in "tr")
    if section is not None or not has_terminals:
        raise FormatError(f"{path} ends early; expected the sections Graph and Terminals, each closed by END.")
    return found
