"""Splitting a signed graph at one, two or three vertices, until each piece is plainly free of odd minors.

A side that meets the rest in two vertices acts on it as an edge, of both signs if the side is frustrated. A balanced
side that meets the rest in three vertices acts as one vertex. Neither change makes or loses an odd K4, and the first
makes or loses no odd K5 (Gerards 1990).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np

from polymrf.budget import Budget
from polymrf.graphs.frustration import blocks, special_vertices
from polymrf.graphs.minor import BOTH, NEGATIVE, Minor, in_series
from polymrf.graphs.signed import SignedGraph
from polymrf.graphs.traversal import breadth_first, cuts_through

SMALL = "at most 3 vertices"
BALANCED = "balanced"
ALMOST_BALANCED = "almost balanced"
_NEAR = 20
# Steps that cannot be interrupted, in seconds an edge. One is not begun if it would overrun by more than the grace.
_SECONDS_TO_COPY, _SECONDS_FOR_PLANARITY, _GRACE_SECONDS = 4e-6, 5e-5, 0.3


class Piece(NamedTuple):
    """Part of a graph, with each neighbouring part standing in as an edge or a vertex, and why it is easy."""

    vertices: list[Any]
    reason: str
    special: Any = None  #: the vertex that the reason speaks of
    flips: list[Any] | None = None  #: flips that make an (almost) balanced piece positive, but at `special`

    def named(self, graph: SignedGraph) -> "Piece":
        if graph.names is None:
            return self
        special = None if self.special is None else graph.named(self.special)
        flips = None if self.flips is None else graph.named(self.flips).tolist()
        return Piece(graph.named(self.vertices).tolist(), self.reason, special, flips)


def almost_balanced_piece(graph: SignedGraph) -> Piece | None:
    """Describe the whole graph as one piece, if it is balanced or almost balanced."""
    colour, _, _, clash = breadth_first(*graph.arcs, 0)
    special = None
    if clash[0] >= 0:
        candidates = special_vertices(graph).tolist()
        if not candidates:
            return None
        special = candidates[0]
        colour = breadth_first(*graph.without(special).arcs, 0)[0]
    vertices, flips = (graph.named(numbers).tolist() for numbers in (np.arange(len(colour)), np.flatnonzero(colour)))
    return Piece(vertices, BALANCED if special is None else ALMOST_BALANCED, special, flips)


@dataclass
class Splitter:
    """Splits minors, and keeps the pieces that it has explained. Raises TimeoutError once the budget is spent."""

    budget: Budget
    explain: Callable[[Minor], Piece | None] = lambda _: None  # for pieces that are not almost balanced
    # The search for 2-cuts takes O(nm) time, and for 3-cuts O(n^2 m). Larger pieces are passed on without it.
    two_cut_limit: float = np.inf
    three_cut_limit: float = 0
    pieces: list[Piece] = field(default_factory=list)

    def minor_of(self, graph: SignedGraph) -> Minor:
        self.check_time(_SECONDS_TO_COPY * len(graph.edges))
        return Minor.of(graph)

    def cores_of(self, graph: SignedGraph) -> Iterator[Minor]:
        return self.cores(self.minor_of(graph))

    def cores(self, minor: Minor) -> Iterator[Minor]:
        """Consume `minor`, and yield the pieces that can be neither explained nor split."""
        pending = [minor]
        while pending:
            self.check_time()
            piece = pending.pop()
            self.strip(piece)
            if not piece:
                continue
            graph = piece.arrays()
            easy = almost_balanced_piece(graph)
            if easy is None and len((parts := blocks(graph))[0]) < len(piece):
                pending += [piece.induced(part.tolist()) for part in parts]
            elif easy := easy or self.explain(piece):
                self.pieces.append(easy)
            elif len(piece) <= self.two_cut_limit and (sides := self._split_at_pairs(piece, graph)):
                pending += [piece, *sides]
            elif len(piece) <= self.three_cut_limit and self._shrink_at_triples(piece, graph):
                pending.append(piece)
            else:
                yield piece

    def check_time(self, seconds_needed: float = 0.0) -> None:
        if self.budget.exhausted() or seconds_needed > self.budget.remaining + _GRACE_SECONDS:
            raise TimeoutError

    def strip(self, piece: Minor) -> None:
        """Remove vertices with at most two neighbours while there are any. Each comes first in its own piece."""
        pending = [vertex for vertex, row in piece.neighbours.items() if len(row) <= 2]
        while pending:
            self.check_time()
            vertex = pending.pop()
            if vertex not in piece.neighbours:
                continue
            side = piece.remove([vertex])
            row = side[vertex]
            if len(row) == 2:
                start, end = row
                piece.shortcut(side, start, end, in_series(row[start], row[end]))
            if row:
                self.pieces.append(Piece([vertex, *row], SMALL))
            pending += [other for other in row if len(piece.neighbours[other]) <= 2]

    def _split_at_pairs(self, piece: Minor, graph: SignedGraph) -> list[Minor]:
        """Cut sides off a 2-connected piece, smallest first so that the work on each is its own size."""
        found = []
        for vertex in range(graph.n_vertices):
            self.check_time()
            cuts = cuts_through(*graph.arcs, vertex, -1)
            cuts = cuts[cuts[:, 2] <= cuts[:, 2].min(initial=len(piece)) * 2]
            found += [(size, vertex, other, seed) for other, seed, size in cuts.tolist()]
        names, earlier, sides = sorted(piece.neighbours), piece.copy(), []
        for _, *numbers in sorted(found):
            self.check_time()
            start, end, seed = (names[number] for number in numbers)
            if {start, end, seed} <= piece.neighbours.keys() and (side := piece.cut_off(start, end, seed, earlier)):
                sides.append(side)
        return sides

    def _shrink_at_triples(self, piece: Minor, graph: SignedGraph) -> bool:
        """Shrink balanced sides of a 3-connected piece, and return whether there were any."""
        order = np.random.default_rng(len(piece)).permutation(len(piece)).tolist()
        # The vertices of a cut are often close together, so a large piece gets a pass over near pairs first.
        for near_only, (place, first) in product(
            (True, False) if len(piece) > 4 * _NEAR else (False,), enumerate(order)
        ):
            triples = set()
            for second in breadth_first(*graph.arcs, first)[2][1:_NEAR].tolist() if near_only else order[place + 1 :]:
                self.check_time()
                for third in cuts_through(*graph.arcs, first, second)[:, 0].tolist():
                    triples.add(tuple(graph.named(sorted((first, second, third))).tolist()))
            if sum(self._shrink_sides(piece, triple) for triple in triples if set(triple) <= piece.neighbours.keys()):
                return True
        return False

    def _shrink_sides(self, piece: Minor, triple: tuple[int, ...]) -> bool:
        """Contract each balanced side to a vertex, and drop what repeats the signs of that vertex's paths."""
        seen, patterns, changed = set(triple), set(), False
        for seed in list(piece.neighbours[triple[0]]):
            if seed in seen:
                continue
            colours, balanced = piece.explore(seed, triple)
            seen.update(colours)
            if not balanced or not colours.keys() >= set(triple):
                continue
            inside = [vertex for vertex in colours if vertex not in triple]
            paths = tuple((u, v, 1 << (colours[u] ^ colours[v])) for u, v in combinations(triple, 2))
            repeats = [(u, v, sign) for u, v, sign in paths if piece.neighbours[u].get(v, 0) & sign]
            if paths in patterns or len(inside) > 1 or repeats:
                self.pieces.append(Piece(list(colours), BALANCED, None, [v for v in colours if colours[v]]))
                changed = True
            if paths in patterns:
                piece.remove(inside)
                continue
            patterns.add(paths)
            for vertex in inside[1:]:  # in order of discovery, so each is next to the seed by then
                piece.contract(vertex, seed, colours[vertex])
            for edge in repeats:
                piece.unjoin(*edge)
        return changed


def plane_drawing(piece: Minor, budget: Budget) -> Any:
    """Return a networkx embedding of a piece with at least 3 vertices, or None if it is not planar."""
    import networkx as nx

    n_edges = sum(map(len, piece.neighbours.values())) // 2
    if n_edges > 3 * len(piece) - 6:
        return None
    Splitter(budget).check_time(_SECONDS_FOR_PLANARITY * n_edges)
    return nx.check_planarity(piece.networkx())[1]


def count_odd_faces(piece: Minor, budget: Budget) -> float:
    """Return the fewest odd faces in one plane drawing of a 2-connected piece, if at most 2; otherwise more."""
    rows = piece.neighbours
    doubled = [(u, v) for u, row in rows.items() for v, signs in row.items() if u < v and signs == BOTH]
    if len(doubled) > 2 or (drawing := plane_drawing(piece, budget)) is None:
        return np.inf
    face_of: dict[tuple[int, int], int] = {}
    odd: set[int] = set()
    for face, edge in enumerate(drawing.edges):
        while edge not in face_of:
            face_of[edge] = face
            if rows[edge[0]][edge[1]] == NEGATIVE:
                odd ^= {face}
            edge = drawing.next_face_half_edge(*edge)
    # Two parallel edges bound an odd face, and the negative one can lie on either side.
    counts = []
    for choice in product(*(((u, v), (v, u)) for u, v in doubled)):
        faces = set(odd)
        for edge in choice:
            faces ^= {face_of[edge]}
        counts.append(len(doubled) + len(faces))
    return min(counts)
