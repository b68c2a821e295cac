"""Connected subgraph and Steiner tree problems in the DIMACS and SteinLib STP format."""

import re

import numpy as np

from polymrf.errors import FormatError
from polymrf.files import PathLike, read_text
from polymrf.io.limits import MOST_VARIABLES, require_at_most
from polymrf.io.numbers import Numbers
from polymrf.io.scanning import scan
from polymrf.model import Model
from polymrf.model.subdivision import subgraph_model

_IGNORED_SECTIONS = "comment", "comments", "coordinates"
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
    """The numbers on all the lines of one shape."""

    def __init__(self, path: PathLike, lines: list[int], words: list[str], width: int) -> None:
        self.lines, self.words, self.width = lines, words, width
        super().__init__(path, scan(" ".join(words).encode())[0])
        self.places = np.arange(len(self.values)).reshape(-1, width)

    def where(self, place: int) -> str:
        return f"{self.source}, line {self.lines[place // self.width]}"

    def word(self, place: int) -> str:
        return self.words[place][:60]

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
    if len(size.lines) != 1:
        raise FormatError(f"{path} needs one line 'Nodes <count>', and has {len(size.lines)}.")
    n = size.count("a number of nodes")
    require_at_most(MOST_VARIABLES, n + len(valued.lines), "nodes and edges" if valued.lines else "nodes", path)
    _refuse_both(plain, valued, "an edge with a number and an edge without")
    _refuse_both(weighted, prized, "a node's weight (T) and a prize (TP)")
    _refuse_both(weighted, required, "a node with a weight and a node without")
    _refuse_both(plain, required, "an edge without a cost and a node without a weight")
    _refuse_both(plain, prized, "an edge without a cost and a prize (TP)")
    edges, terminals = valued if valued.lines else plain, weighted if weighted.lines else prized
    _check_count(n_edges, "edges", len(edges.lines))
    _check_count(n_terminals, "terminals", len(terminals.lines + required.lines), sum(len(r.lines) for r in rooted))
    roots = np.concatenate([lines.nodes(n) for lines in (required, *rooted)])
    if valued.lines and not (terminals.lines or len(roots)):
        raise FormatError(f"{path} has no line T, TP or RootP to tell whether its edges have weights or costs.")
    name, nodes, costs = "weight" if weighted.lines else "prize", terminals.nodes(n), np.zeros((n, 2))
    terminals.require(terminals.places[:, 0], np.bincount(nodes)[nodes] == 1, f"a node that has only one {name}")
    if weighted.lines:
        costs[nodes, 1], edge_costs = 0.0 - weighted.amounts(name), 0.0 - valued.amounts("weight")
    else:
        costs[nodes, 0], edge_costs = prized.amounts(name), valued.amounts("cost")
    return subgraph_model(costs, edges.nodes(n, 2).reshape(-1, 2), edge_costs if valued.lines else None, roots)


def _refuse_both(one: _Lines, other: _Lines, what: str) -> None:
    if one.lines and other.lines:
        rarer, usual = sorted([one, other], key=lambda found: len(found.lines))
        raise FormatError(f"{rarer.where(0)}: with line {usual.lines[0]}, the file has {what}.")


def _check_count(declared: _Lines, name: str, listed: int, optional: int = 0) -> None:
    """Files differ on whether a root counts as a terminal."""
    if declared.lines and (count := declared.count(f"a number of {name}")) not in (listed, listed + optional):
        raise FormatError(f"{declared.where(0)}: {count:,} {name} declared, {listed:,} listed.")


def _lines_by_shape(path: PathLike) -> list[_Lines]:
    # Flat lists, since a list kept for each line would keep the garbage collector busy.
    found: dict[tuple[str, int], tuple[list[int], list[str]]] = {kind: ([], []) for kind in _KINDS}
    section, ended = None, False
    for number, line in enumerate(re.sub("#.*", "", "\n".join(read_text(path).splitlines())).split("\n"), 1):
        keyword, *words = line.split() or [""]
        keyword = keyword.lower()
        if ended and keyword:
            raise FormatError(f"{path}, line {number}: expected nothing after EOF, found {line[:60]!r}.")
        if keyword == "section":
            section = " ".join(words).lower()
        elif keyword in ("end", "eof"):
            section, ended = None, keyword == "eof"
        elif not keyword or keyword == "33d32945" or section in _IGNORED_SECTIONS:
            continue
        elif same := found.get((keyword, len(words))):
            same[0].append(number)
            same[1].extend(words)
        elif shapes := [repr(shape) for kind, shape in _KINDS.items() if kind[0] == keyword]:
            raise FormatError(f"{path}, line {number}: expected {' or '.join(shapes)}, found {line[:60]!r}.")
        else:
            raise FormatError(f"{path}, line {number}: {line[:60]!r} is no part of a connected subgraph problem.")
    if section is not None or not any(lines for (keyword, _), (lines, _) in found.items() if keyword[0] in "tr"):
        raise FormatError(f"{path} ends early; expected the sections Graph and Terminals, each closed by END.")
    return [_Lines(path, lines, words, width) for (_, width), (lines, words) in found.items()]
