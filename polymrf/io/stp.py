"""Maximum-weight connected subgraph problems in the DIMACS and SteinLib STP format."""

import re

import numpy as np

from polymrf.errors import FormatError
from polymrf.files import PathLike, read_text
from polymrf.io.limits import MOST_VARIABLES, require_at_most
from polymrf.io.numbers import Numbers
from polymrf.io.scanning import scan
from polymrf.model import Model

_IGNORED_SECTIONS = "comment", "comments", "coordinates"
# What follows each keyword.
_FIELDS = {
    "nodes": ("count",),
    "edges": ("count",),
    "terminals": ("count",),
    "e": ("node", "node"),
    "t": ("node", "weight"),
}


class _Lines(Numbers):
    """The numbers on all the lines that start with one keyword."""

    def __init__(self, path: PathLike, lines: list[int], words: list[str], width: int) -> None:
        self.lines, self.words, self.width = lines, words, width
        super().__init__(path, scan(" ".join(words).encode())[0])
        self.places = np.arange(len(self.values)).reshape(-1, width)

    def where(self, place: int) -> str:
        return f"{self.source}, line {self.lines[place // self.width]}"

    def word(self, place: int) -> str:
        return self.words[place][:60]


def read_stp(path: PathLike) -> Model:
    """Read a graph whose node v + 1 is variable v. Label 1 costs minus the node's weight, and must be connected."""
    found = _keyword_lines(path)
    if len(found["nodes"].lines) != 1:
        raise FormatError(f"{path} needs one line 'Nodes <count>', and has {len(found['nodes'].lines)}.")
    n, edges, terminals = found["nodes"].count("a number of nodes"), found["e"], found["t"]
    require_at_most(MOST_VARIABLES, n, "nodes", path)
    for keyword, listed in ("edges", edges), ("terminals", terminals):
        if found[keyword].lines and (count := found[keyword].count(f"a number of {keyword}")) != len(listed.lines):
            raise FormatError(f"{found[keyword].where(0)}: {count:,} {keyword} declared, {len(listed.lines):,} listed.")
    ends = edges.whole(edges.places.ravel(), 1, n, f"a node from 1 to {n}").reshape(-1, 2) - 1
    nodes = terminals.whole(terminals.places[:, 0], 1, n, f"a node from 1 to {n}") - 1
    terminals.require(terminals.places[:, 0], np.bincount(nodes)[nodes] == 1, "a node that has only one weight")
    weights = terminals.values[terminals.places[:, 1]]
    terminals.require(terminals.places[:, 1], np.isfinite(weights), "a finite weight, with a point for decimals")
    model = Model()
    model.require_connected(model.add_variables(n), ends)
    model.add_unary(nodes, np.column_stack([np.zeros(len(nodes)), 0.0 - weights]))
    return model


def _keyword_lines(path: PathLike) -> dict[str, _Lines]:
    # Flat lists, since a list kept for each line would keep the garbage collector busy.
    lines: dict[str, list[int]] = {keyword: [] for keyword in _FIELDS}
    found: dict[str, list[str]] = {keyword: [] for keyword in _FIELDS}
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
        elif keyword not in _FIELDS:
            raise FormatError(f"{path}, line {number}: {line[:60]!r} is no part of a connected subgraph problem.")
        elif len(words) != len(_FIELDS[keyword]):
            advice = " Steiner tree problems, with edge costs, are not read." if keyword in ("e", "t") else ""
            shape = " ".join([keyword.capitalize(), *(f"<{field}>" for field in _FIELDS[keyword])])
            raise FormatError(f"{path}, line {number}: expected {shape!r}, found {line[:60]!r}.{advice}")
        else:
            lines[keyword].append(number)
            found[keyword] += words
    if section is not None or not (found["t"] or found["terminals"]):
        raise FormatError(f"{path} ends early; expected the sections Graph and Terminals, each closed by END.")
    return {keyword: _Lines(path, lines[keyword], found[keyword], len(_FIELDS[keyword])) for keyword in _FIELDS}
