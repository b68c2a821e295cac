"""Finding the clusters whose tables a point lacks to be feasible at a Sherali-Adams level.

Variables with whole pseudomarginals extend to any table, and so do parts of the model that meet in one
variable. So only the blocks of the graph on the fractional variables are searched. A block whose chordal
completion has cliques within the level needs only those cliques, by the junction tree theorem; any other
needs all its subsets. Likelier and cheaper candidates come first.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from polymrf.arrays import ranges, starts_of
from polymrf.graphs import SignedGraph, blocks
from polymrf.graphs.chordal import cliques, elimination_bags, subsets
from polymrf.kernels.buckets import bucket_order
from polymrf.polyhedra import LinearProgram
from polymrf.polyhedra.highs import Session
from polymrf.relaxations.cuts import Point
from polymrf.relaxations.cycles import IN_SUPPORT, Cycles, support_sizes, violated_cycles
from polymrf.relaxations.family import TableFamily, stacked, term_pairs

_MISSING_MASS = 1e-8
_ENTRIES_AT_ONCE = 20_000
_SUBSETS_AT_ONCE = 20_000
_FEWEST_NEW_COLUMNS = 5_000


@dataclass(frozen=True, eq=False)
class Clusters:
    """Sets of variables to be given tables: the increasing rows of `scopes`."""

    scopes: np.ndarray


def violated_clusters(family: TableFamily, point: Point) -> list[Clusters]:
    """Return clusters to add; none only if the point's terms extend to the whole level, or the budget ran out."""
    search = _Search(family, point)
    for stage in search.nearby, search.chordal, search.everywhere:
        found, room = [], search.room
        for scopes in stage():
            columns = np.cumsum(point.graph.n_labels[scopes].prod(axis=1, dtype=float))
            if len(scopes):
                found.append(Clusters(scopes[: 1 + np.searchsorted(columns, room)]))
                room -= columns[-1]
            if room <= 0 or point.budget.exhausted():
                return found
        if found:
            return found
    return []


class _Search:
    """Each stage yields matrices of clusters that are violated, or that cannot be tested yet."""

    def __init__(self, family: TableFamily, point: Point) -> None:
        graph = point.graph
        self.family, self.point = family, point
        self.room = max(len(point.tables) / 2, _FEWEST_NEW_COLUMNS)
        self.support = support_sizes(graph, point.x)
        self.held = np.flatnonzero(point.x[: len(graph.unary)] > IN_SUPPORT)
        self.column_start = starts_of(family.table_sizes(graph.n_labels))
        self.edges = self._fractional(term_pairs(graph))
        self.wide_blocks: list[list[int]] = []

    def nearby(self) -> Iterator[np.ndarray]:
        """Triangles of the pairs that have tables, and triangulations of violated cycles."""
        pairs = self._fractional(self.family.of_size(2)[0])
        yield from self._violated(self._unknown(cliques(self.point.graph.n_variables, pairs, 3)))
        yield self._unknown(_triangulated(violated_cycles(self.point)[0]))

    def chordal(self) -> Iterator[np.ndarray]:
        """The cliques of each block's chordal completion: whole where they fit the level, else their triangles."""
        candidates: list[list[int]] = []
        for members, edges in _blocks(self.point.graph.n_variables, self.edges):
            widest = 0
            for bag in elimination_bags(len(members), edges):
                head, *others = members[bag].tolist()
                widest = max(widest, len(bag))
                if len(bag) > self.family.level:
                    candidates += (sorted([head, *pair]) for pair in itertools.combinations(others, 2))
                elif len(bag) > 2:
                    candidates.append(sorted([head, *others]))
                if len(candidates) > _SUBSETS_AT_ONCE or self.point.budget.exhausted():
                    yield from self._violated_or_untestable(candidates)
                    candidates = []
            if widest > self.family.level:
                self.wide_blocks.append(members.tolist())
        yield from self._violated_or_untestable(candidates)

    def everywhere(self) -> Iterator[np.ndarray]:
        """Every subset of the wide blocks. Those below the level get tables, so that the rest can be tested."""
        for size in self.family.level - 1, self.family.level:
            stream = itertools.chain.from_iterable(itertools.combinations(block, size) for block in self.wide_blocks)
            testable = True
            while chunk := list(itertools.islice(stream, _SUBSETS_AT_ONCE)):
                scopes = self._unknown(np.array(chunk))
                yield scopes[:0]  # lets the caller look at the clock
                if size == self.family.level:
                    yield from self._violated(scopes)
                elif len(scopes):
                    testable = False
                    yield scopes
            if not testable:
                return

    def _fractional(self, pairs: np.ndarray) -> np.ndarray:
        return pairs[(self.support[pairs] > 1).all(axis=1)]

    def _unknown(self, scopes: np.ndarray) -> np.ndarray:
        return scopes[self.family.find(scopes) < 0]

    def _faces(self, scopes: np.ndarray) -> np.ndarray:
        """Return the tables on each scope less one variable, from the last variable to the first."""
        return self.family.find(subsets(scopes, scopes.shape[1] - 1)).reshape(scopes.shape)

    def _violated_or_untestable(self, candidates: list[list[int]]) -> Iterator[np.ndarray]:
        yield np.zeros((0, 3), np.int64)  # lets the caller look at the clock
        for scopes in map(self._unknown, stacked(candidates)):
            testable = (self._faces(scopes) >= 0).all(axis=1)
            yield from self._violated(scopes[testable])
            yield scopes[~testable]

    def _violated(self, scopes: np.ndarray) -> Iterator[np.ndarray]:
        """Yield, worst first, the scopes on which no table agrees with the tables of all their faces."""
        faces, chunk = self._faces(scopes), np.cumsum(self.support[scopes].prod(axis=1)) // _ENTRIES_AT_ONCE
        for rows in np.split(np.arange(len(scopes)), np.flatnonzero(np.diff(chunk)) + 1):
            missing = 1 - self._largest_masses(scopes[rows], faces[rows])
            yield scopes[rows[np.argsort(-missing, kind="stable")[: (missing > _MISSING_MASS).sum()]]]

    def _largest_masses(self, scopes: np.ndarray, faces: np.ndarray) -> np.ndarray:
        """Pack as much mass into a table on each scope as stays within its faces' tables, all in one LP."""
        tables = self.point.tables
        owner, columns = self._entries(scopes, faces)
        possible = (tables[columns] > IN_SUPPORT).all(axis=1)
        owner, columns = owner[possible], columns[possible]
        keys, rows = np.unique(owner[:, None] * len(tables) + columns, return_inverse=True)
        layout = np.ones(rows.size), rows.ravel(), scopes.shape[1] * np.arange(len(owner) + 1)
        matrix = sparse.csc_array(layout, shape=(len(keys), len(owner)))
        packing = LinearProgram(matrix, row_upper=tables[keys % len(tables)], lower=0, upper=1, c=-1)
        masses = Session(packing, primal_feasibility_tolerance=1e-10).solve(self.point.budget).x
        return np.zeros(len(scopes)) if masses is None else np.bincount(owner, masses, len(scopes))

    def _entries(self, scopes: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """List each scope's combinations of labels with mass: whose each is, and its column in every face."""
        graph, size, first_held = self.point.graph, scopes.shape[1], starts_of(self.support)
        owner, entry = np.arange(len(scopes)), np.zeros(scopes.shape, np.int64)
        for axis in range(size):
            counts = self.support[scopes[owner, axis]]
            places = self.held[ranges(first_held[scopes[owner, axis]], counts)]
            owner, entry = np.repeat(owner, counts), np.repeat(entry, counts, axis=0)
            variable, within = scopes[owner, axis, None], np.arange(size) != size - 1 - axis
            labels = places[:, None] - graph.label_start[variable]
            entry[:, within] = entry[:, within] * graph.n_labels[variable] + labels
        return owner, self.column_start[faces[owner]] + entry


def _blocks(n_vertices: int, edges: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the increasing vertices of each block that has a cycle, and its edges as places among those."""
    found = blocks(SignedGraph(n_vertices, edges, np.zeros(len(edges), bool)))
    # A block's first vertex is its only one in earlier blocks, so an edge is in the later of its ends' homes.
    home = np.full(n_vertices, -1)
    for number, block in enumerate(found):
        home[block[1:]] = number
    order, start = bucket_order(home[edges].max(axis=1), len(found))
    for number, block in enumerate(found):
        if len(block) > 2:
            members = np.sort(block)
            yield members, np.searchsorted(members, edges[order[start[number] : start[number + 1]]])


def _triangulated(cycles: Cycles) -> np.ndarray:
    """Fan each walk out into triangles from its lowest variable."""
    hubs = np.repeat(np.minimum.reduceat(cycles.variable, cycles.start[:-1]), np.diff(cycles.start))
    triangles = np.sort(np.column_stack([hubs, cycles.variable, cycles.variable[cycles.following]]), axis=1)
    return triangles[(np.diff(triangles, axis=1) > 0).all(axis=1)]
