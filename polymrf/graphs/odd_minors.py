"""Odd-K4 and odd-K5 signed minors: a witness, or a decomposition that rules them out.

"No" rests only on the splits of `splitting`, on classes that are closed under minors, and on exhaustive search.
By Gerards' structure theorem (1990), the first two take apart every graph with no odd K4. So a piece that they leave
has the minor, which is found by contracting random edges and keeping each result that still leaves such a piece.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, count, product
from typing import Any

import numpy as np

from polymrf.budget import Budget, TimeLimit
from polymrf.graphs.faces import count_odd_faces, plane_drawing
from polymrf.graphs.frustration import balance, special_vertices
from polymrf.graphs.minor import Minor, Placement
from polymrf.graphs.signed import SignedGraph, signed_graph
from polymrf.graphs.splitting import Piece, Splitter, almost_balanced_piece, check_time
from polymrf.graphs.traversal import breadth_first

# While contracting at random, a missed split only wastes an attempt, so the slow ones are kept for small pieces.
_QUICK_TWO_CUTS, _QUICK_THREE_CUTS = 1000, 24
_ONE_FROM_NO_K4 = "no odd K4 without the special vertex"
_MISSES = 12  # contractions in a row that lose the minor, before an attempt is given up
_FIRST_BALL, _BALL_GROWTH = 16, 4
# An exhaustive search of more than a few vertices tries a random descent at its first steps, and then now and again.
_FEW_VERTICES, _FIRST_DESCENTS, _STEPS_A_DESCENT = 8, 4, 32
# How many vertices of highest degree are tried as the one that meets every odd K4.
_SMALL_PIECE, _TRIES_IF_SMALL, _TRIES_IF_LARGE = 16, 8, 2


@dataclass(frozen=True, eq=False)
class OddMinor:
    """Flip the signs at `flips`, and contract the `trees`, now positive: the `links` are a negative complete graph."""

    branch_sets: list[np.ndarray]
    flips: np.ndarray
    trees: np.ndarray  #: (k, 2) edges that span each branch set
    links: np.ndarray  #: one edge for each pair of branch sets


@dataclass(frozen=True, eq=False)
class MinorSearch:
    """`found` is True with a `minor`, False with `pieces` that rule it out, or None after a time limit or Ctrl-C."""

    found: bool | None
    minor: OddMinor | None = None
    pieces: list[Piece] | None = None


def odd_k4_minor(graph: Any, *, time_limit: float | None = None) -> MinorSearch:
    """Decide whether an all-negative K4 is a signed minor. If not, level 3 is tight for all costs with these signs.

    Examples
    --------
    >>> import polymrf as pm
    >>> wheel = [(0, 1), (1, 2), (2, 3), (3, 4), (4, 0), *((5, rim) for rim in range(5))]
    >>> len(pm.graphs.odd_k4_minor(pm.graphs.signed_graph(wheel, -1)).minor.links)
    6
    >>> pm.graphs.odd_k4_minor(pm.graphs.signed_graph(wheel, [1] * 5 + [-1, 1, 1, -1, 1])).pieces[0].reason
    'almost balanced'
    """
    with TimeLimit(time_limit) as budget:
        return search_for_minor(signed_graph(graph), 4, budget)


def odd_k5_minor(graph: Any, *, time_limit: float | None = None) -> MinorSearch:
    """Decide whether an all-negative K5 is a signed minor, as matters for a model's `suspension`.

    A piece that is not planar, and in which no vertex meets every odd K4, can take exponential time to clear.

    Examples
    --------
    >>> import polymrf as pm
    >>> k5 = [(u, v) for u in range(5) for v in range(u)]
    >>> pm.graphs.odd_k5_minor(pm.graphs.signed_graph(k5, -1)).found
    True
    """
    with TimeLimit(time_limit) as budget:
        return search_for_minor(signed_graph(graph), 5, budget)


def search_for_minor(graph: SignedGraph, size: int, budget: Budget) -> MinorSearch:
    """Decide whether an all-negative complete graph on 4 or 5 vertices is a signed minor."""
    return _Search(size, budget).run(graph)


def nearby_odd_k4(graph: SignedGraph, budget: Budget) -> OddMinor | None:
    """Look for an odd K4 in growing neighbourhoods of a frustrated cycle. None proves nothing."""
    search = _Search(4, budget)
    placement = search.look_nearby(graph)
    return None if placement is None else _trimmed(graph, placement, 4)


def pieces_without_odd_k5(graph: SignedGraph, budget: Budget) -> list[Piece] | None:
    """Rule an odd K5 out by splits and known classes alone. None proves nothing."""
    splitter = _Search(5, budget).splitter()
    return splitter.pieces if next(splitter.cores_of(graph), None) is None else None


class _Search:
    def __init__(self, size: int, budget: Budget) -> None:
        self.size, self.budget = size, budget
        self.random = np.random.default_rng(0)

    def run(self, given: SignedGraph) -> MinorSearch:
        graph = given.unnamed()
        if whole := almost_balanced_piece(graph):
            return MinorSearch(False, pieces=[whole.named(given)])
        pieces: list[Piece] = []
        try:
            placement = self.look_nearby(graph) or self._decide(graph, pieces)
        except TimeoutError:
            return MinorSearch(None)
        if placement is None:
            return MinorSearch(False, pieces=[piece.named(given) for piece in pieces])
        return MinorSearch(True, _trimmed(given, placement, self.size))

    def look_nearby(self, graph: SignedGraph) -> Placement | None:
        """Search growing balls around a frustrated cycle, which is quick and gives small witnesses."""
        forest = breadth_first(graph)
        distance_rank = np.argsort(breadth_first(graph, 0 if forest.balanced else forest.clash[0]).order)
        reach, size = distance_rank[graph.edges].max(axis=1), _FIRST_BALL
        while 2 * size < graph.n_vertices:
            check_time(self.budget)
            ball = graph.subgraph(reach < size)
            for core in () if almost_balanced_piece(ball) else self.splitter().cores_of(ball):
                if placement := self._descend(core):
                    return placement
            size *= _BALL_GROWTH
        return None

    def splitter(self, thorough: bool = False) -> Splitter:
        two_cuts, three_cuts = (np.inf, np.inf) if thorough else (_QUICK_TWO_CUTS, _QUICK_THREE_CUTS)
        if self.size == 4:
            return Splitter(self.budget, self._explain_no_k4, two_cuts, three_cuts)
        return Splitter(self.budget, self._explain_no_k5, two_cuts)

    def _decide(self, graph: SignedGraph, pieces: list[Piece]) -> Placement | None:
        quick, thorough = self.splitter(), self.splitter(thorough=True)
        for rough in quick.cores_of(graph):
            if placement := self._descend(rough) or self._descend(rough):  # two random attempts
                return placement
            for core in thorough.cores(rough):
                if placement := self._exhaust(core):
                    return placement
                pieces.append(Piece(sorted(core.neighbours), "searched exhaustively"))
        pieces[:0] = quick.pieces + thorough.pieces
        return None

    def _descend(self, core: Minor) -> Placement | None:
        """Contract random matchings while some piece stays unexplained."""
        share, misses = 0.5, 0  # the share of the surplus vertices to contract at once
        while len(core) > self.size and misses < _MISSES:
            with self.splitter().copying(core):
                trial, edges = core.copy(), core.edges()
            room = max(1, share * (len(core) - self.size))
            matched: set[int] = set()
            for index in self.random.permutation(len(edges)).tolist():
                u, v, flip = edges[index]
                if u not in matched and v not in matched and len(matched) < 2 * room:
                    check_time(self.budget)
                    trial.contract(v, u, flip)
                    matched |= {u, v}
            smaller = next(self.splitter().cores(trial), None)
            if smaller is None:
                share, misses = share / 2, misses + 1
            else:
                core, share, misses = smaller, min(0.5, share * 1.5), 0
        return self._place_on(core, list(core.neighbours)) if len(core) == self.size else None

    def _exhaust(self, root: Minor) -> Placement | None:
        """Try every sequence of contractions that could matter, and a new random descent now and then."""
        seen: set[frozenset[tuple[int, int, int]]] = set()
        stack = [iter([root])]
        for step in count():
            if not stack:
                break
            core = next(stack[-1], None)
            if core is None:
                stack.pop()
            elif (key := frozenset(core.edges())) not in seen:
                seen.add(key)
                suspects = self._suspects(core)
                placement = self._place_on(core, suspects) if len(suspects) == self.size else None
                is_due = step < _FIRST_DESCENTS or step % _STEPS_A_DESCENT == 0
                if placement is None and len(root) > _FEW_VERTICES and is_due:
                    placement = self._descend(root)
                if placement:
                    return placement
                stack.append(self._contractions(core, suspects))
        return None

    def _suspects(self, core: Minor) -> list[int]:
        """Pick vertices with few edges that cannot all be branch sets alone, unless they are the whole minor.

        One of them is then unused or in a larger branch set, and contracting one of its edges keeps the minor.
        """
        rows = core.neighbours
        by_degree = sorted(rows, key=lambda vertex: len(rows[vertex]))
        if len(rows[by_degree[0]]) < self.size - 1:
            return by_degree[:1]
        apart = ([u, v] for u, v in combinations(by_degree, 2) if v not in rows[u])
        return next(apart, by_degree[: self.size])

    def _contractions(self, core: Minor, suspects: list[int]) -> Iterator[Minor]:
        for u, v, flip in core.edges() if len(core) > self.size else ():
            if u in suspects or v in suspects:
                trial = core.copy()
                trial.contract(v, u, flip)
                yield from self.splitter(thorough=True).cores(trial)

    def _place_on(self, core: Minor, vertices: list[int]) -> Placement | None:
        """Make each vertex a branch set, if some flips leave a negative edge between every two."""
        pairs = [(i, j, core.neighbours[u].get(v, 0)) for (i, u), (j, v) in combinations(enumerate(vertices), 2)]
        for flips in product((0, 1), repeat=self.size):
            if all(signs >> (1 ^ flips[i] ^ flips[j]) & 1 for i, j, signs in pairs):
                return core.lift(dict(zip(vertices, enumerate(flips), strict=True)))
        return None

    def _explain_no_k4(self, piece: Minor) -> Piece | None:
        # An odd K4 has four odd faces, and no minor has more of them than its graph.
        few = count_odd_faces(piece, self.budget) <= 2
        return Piece(sorted(piece.neighbours), "planar with two odd faces") if few else None

    def _explain_no_k5(self, piece: Minor) -> Piece | None:
        with self.splitter().copying(piece):
            rows, graph = piece.neighbours, piece.arrays()
        # If two vertices meet every frustrated cycle, one of them is on this one.
        for vertex in np.asarray(balance(graph).cycle).tolist():
            check_time(self.budget)
            if len(special_vertices(graph.without(vertex))):
                return Piece(sorted(rows), _ONE_FROM_NO_K4, vertex)
        if plane_drawing(piece, self.budget) is not None:
            return Piece(sorted(rows), "planar")
        n_tries = _TRIES_IF_SMALL if len(rows) <= _SMALL_PIECE else _TRIES_IF_LARGE
        for vertex in sorted(rows, key=lambda vertex: -len(rows[vertex]))[:n_tries]:
            rest = piece.copy()
            rest.remove([vertex])
            if next(_Search(4, self.budget).splitter().cores(rest), None) is None:
                return Piece(sorted(rows), _ONE_FROM_NO_K4, vertex)
        return None


def _trimmed(graph: SignedGraph, placement: Placement, size: int) -> OddMinor:
    """Choose a link between every two branch sets, and keep of each only the paths between its links."""
    branch, flipped = np.full(graph.n_vertices, -1), np.zeros(graph.n_vertices, bool)
    branch[list(placement)], flipped[list(placement)] = np.array(list(placement.values())).T
    sets = np.sort(branch[graph.edges], axis=1)
    negative = graph.negative ^ flipped[graph.edges[:, 0]] ^ flipped[graph.edges[:, 1]]
    chosen = [np.flatnonzero(negative & (sets == pair).all(axis=1))[0] for pair in combinations(range(size), 2)]
    links, inner = graph.edges[chosen], graph.subgraph(~negative & (sets[:, 0] == sets[:, 1]) & (sets[:, 0] >= 0))
    members, trees = [], {}
    for number in range(size):
        root, *ends = links[branch[links] == number].tolist()
        parent, kept = breadth_first(inner, root).parent, {root}
        for vertex in ends:
            while vertex not in kept:
                kept.add(vertex)
                trees[vertex] = parent.item(vertex)
                vertex = trees[vertex]
        members.append(np.array(sorted(kept)))
    used, tree_edges = np.concatenate(members), np.array(list(trees.items()), np.int64).reshape(-1, 2)
    flips = np.sort(used[flipped[used]])
    return OddMinor([graph.named(part) for part in members], *map(graph.named, (flips, tree_edges, links)))
