"""Cycle inequalities over partitions of each variable's labels, and their separation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from polymrf.arrays import ranges, starts_of
from polymrf.budget import Budget
from polymrf.graphs.chordal import subsets
from polymrf.kernels import kernel
from polymrf.kernels.paths import odd_cycles
from polymrf.model import FactorGraph
from polymrf.relaxations.cuts import Point
from polymrf.relaxations.family import scopes_by_size

IN_SUPPORT = 1e-11
#: Every partition is tried for a variable whose pseudomarginal is spread over at most this many labels.
MOST_LABELS_SPLIT_EVERY_WAY = 5
_LABELS_SPLIT_AT_FIRST = 3  # a cheaper search, which mostly finds enough


@dataclass(frozen=True, eq=False, repr=False)
class Cycles:
    """Closed walks, each of which is one inequality. Walk c has the steps from `start[c]` to `start[c + 1]`.

    Step i splits the labels of `variable[i]` in two by ``side[side_start[i]:side_start[i + 1]]``, and goes on to
    the next step's variable through `term[i]`, whose scope has both. Let d be the mass of that term's entries
    that put the two variables on different sides. A labelling changes sides an even number of times, and
    `crosses` marks an odd number of steps. So 1 - d summed over those, plus d over the others, is at least 1.
    """

    start: np.ndarray
    variable: np.ndarray
    term: np.ndarray
    crosses: np.ndarray
    side_start: np.ndarray
    side: np.ndarray

    def __len__(self) -> int:
        return len(self.start) - 1

    @property
    def signs(self) -> np.ndarray:
        """The coefficient of each step's d."""
        return 1.0 - 2.0 * self.crosses

    @property
    def lower(self) -> np.ndarray:
        """The least value of each walk's signed sum of d."""
        return 1.0 - np.diff(starts_of(self.crosses)[self.start])

    @property
    def following(self) -> np.ndarray:
        """The step after each."""
        following = np.arange(1, len(self.term) + 1)
        following[self.start[1:] - 1] = self.start[:-1]
        return following

    @classmethod
    def joined(cls, parts: Sequence["Cycles"]) -> "Cycles":
        def join(columns: list[np.ndarray], dtype: type = np.int64) -> np.ndarray:
            return np.concatenate([np.zeros(0, dtype), *columns])

        return cls(
            starts_of(join([np.diff(part.start) for part in parts])),
            join([part.variable for part in parts]),
            join([part.term for part in parts]),
            join([part.crosses for part in parts], bool),
            starts_of(join([np.diff(part.side_start) for part in parts])),
            join([part.side for part in parts], bool),
        )

    def fit(self, graph: FactorGraph) -> bool:
        """Whether these are walks through this graph's terms, with a side for each label."""
        variables, start = graph.scopes
        if self.term.max(initial=-1) >= len(start) - 1:
            return False
        arity = np.diff(start)[self.term]
        members = variables[ranges(start[self.term], arity)]
        ends = self.variable, self.variable[self.following]
        within = all((members == np.repeat(end, arity)).sum() == len(end) for end in ends)
        return within and np.array_equal(np.diff(self.side_start), graph.n_labels[self.variable])

    def subset(self, which: np.ndarray) -> "Cycles":
        sizes = np.diff(self.start)[which]
        steps = ranges(self.start[which], sizes)
        widths = self.side_start[steps + 1] - self.side_start[steps]
        walk = self.variable[steps], self.term[steps], self.crosses[steps]
        return Cycles(starts_of(sizes), *walk, starts_of(widths), self.side[ranges(self.side_start[steps], widths)])

    def matrix(self, graph: FactorGraph) -> sparse.csr_array:
        """Return the signed sums of d as rows over the local polytope's columns."""
        ends = np.column_stack([self.variable, self.variable[self.following]])
        sizes, strides = np.diff(graph.entry_start)[self.term], _strides(graph, self.term, ends)
        step, entry = np.repeat(np.arange(len(sizes)), sizes), ranges(np.zeros_like(sizes), sizes)
        here, there = (
            self.side[first[step] + entry // strides[step, end] % graph.n_labels[ends[:, end]][step]]
            for end, first in enumerate([self.side_start, self.side_start[self.following]])
        )
        step, entry = step[here != there], entry[here != there]
        row = np.repeat(np.arange(len(self)), np.diff(self.start))[step]
        places = row, graph.entry_start[self.term[step]] + entry
        return sparse.csr_array((self.signs[step], places), shape=(len(self), graph.entry_start[-1]))


def violated_cycles(point: Point) -> list[Cycles]:
    """Separate cycle inequalities. A higher-order term is an edge between each two of its variables."""
    graph = point.graph
    if graph.n_factors == 0 and (graph.n_labels == 2).all():
        tables = point.x[len(graph.unary) :].reshape(-1, 4)
        found = odd_cycles(graph.n_variables, graph.pairs.ends, tables[:, 1] + tables[:, 2], point.budget)
        sides = 2 * np.arange(len(found.edge) + 1), np.tile([False, True], len(found.edge))
        return [Cycles(found.start, found.vertex, graph.n_variables + found.edge, found.crosses, *sides)]
    for most_labels in _LABELS_SPLIT_AT_FIRST, MOST_LABELS_SPLIT_EVERY_WAY:
        cycles = _partition_cycles(graph, point.x, most_labels, point.budget)
        if len(cycles) or support_sizes(graph, point.x).max(initial=0) <= most_labels:
            break
    return [cycles]


def support_sizes(graph: FactorGraph, x: np.ndarray) -> np.ndarray:
    """Count each variable's labels that have any mass."""
    return np.diff(starts_of(x[: len(graph.unary)] > IN_SUPPORT)[graph.label_start])


def _partition_cycles(graph: FactorGraph, x: np.ndarray, most_labels: int, budget: Budget) -> Cycles:
    """Search the graph with a node for each partition. Within the local polytope, only labels with mass matter."""
    counts, side = _partitions(graph, x, most_labels)
    first, owner = starts_of(counts), np.repeat(np.arange(graph.n_variables), counts)
    side_start = starts_of(graph.n_labels[owner])
    term, ends = _term_edges(graph)
    joins = counts[ends].prod(axis=1)
    term, ends, joins = term[joins > 0], ends[joins > 0], joins[joins > 0]
    differ = np.zeros(joins.sum())
    layout = graph.entry_start, graph.n_labels, term, ends, _strides(graph, term, ends)
    _disagreements(x, *layout, first, side_start, side, differ)
    edge, place = np.repeat(np.arange(len(term)), joins), ranges(np.zeros_like(joins), joins)
    nodes = first[ends[edge]] + np.column_stack(np.divmod(place, counts[ends[edge, 1]]))
    found = odd_cycles(len(owner), nodes, differ, budget)
    widths = graph.n_labels[owner[found.vertex]]
    sides = starts_of(widths), side[ranges(side_start[found.vertex], widths)]
    return Cycles(found.start, owner[found.vertex], term[edge[found.edge]], found.crosses, *sides)


def _partitions(graph: FactorGraph, x: np.ndarray, most_labels: int) -> tuple[np.ndarray, np.ndarray]:
    """Return how many partitions each variable has, and all their sides end to end."""
    support = support_sizes(graph, x)
    patterns = {size: _patterns(size, most_labels) for size in np.unique(support[support > 1]).tolist()}
    counts = np.zeros(graph.n_variables, np.int64)
    for size, pattern in patterns.items():
        counts[support == size] = len(pattern)
    start = starts_of(counts * graph.n_labels)
    side, owner = np.zeros(start[-1], bool), np.repeat(np.arange(graph.n_variables), graph.n_labels)
    held = np.flatnonzero(x[: len(graph.unary)] > IN_SUPPORT)
    for size, pattern in patterns.items():
        variables = np.flatnonzero(support == size)[:, None, None]
        labels = held[support[owner[held]] == size].reshape(-1, 1, size) - graph.label_start[variables]
        side[start[variables] + np.arange(len(pattern))[:, None] * graph.n_labels[variables] + labels] = pattern
    return counts, side


def _patterns(size: int, most_labels: int) -> np.ndarray:
    """Split this many labels in every way; or if that is too many, each from the rest and low from high."""
    if size > most_labels:
        return np.concatenate([np.eye(size, dtype=bool), np.tri(size, dtype=bool)[1:-2]])
    pattern = np.arange(1, 2 ** (size - 1))[:, None] >> np.arange(size) & 1 == 1
    return pattern ^ (2 * pattern.sum(axis=1, keepdims=True) > size)  # the smaller side makes the sparser row


def _term_edges(graph: FactorGraph) -> tuple[np.ndarray, np.ndarray]:
    terms, ends = [np.zeros(0, np.int64)], [np.zeros((0, 2), np.int64)]
    for scopes, numbers in scopes_by_size(*graph.scopes):
        if scopes.shape[1] > 1:
            ends.append(subsets(scopes, 2))
            terms.append(np.repeat(numbers, len(ends[-1]) // len(numbers)))
    return np.concatenate(terms), np.concatenate(ends)


def _strides(graph: FactorGraph, term: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return how far apart in each term's table the consecutive labels of these of its variables are."""
    variables, start = graph.scopes
    arity = start[term + 1] - start[term]
    members = variables[ranges(start[term], arity)][:, None]
    later = np.where(members > np.repeat(ends, arity, axis=0), graph.n_labels[members], 1)
    return np.multiply.reduceat(later, starts_of(arity)[:-1], axis=0)


@kernel(allocates=False)
def _disagreements(
    x: np.ndarray,
    entry_start: np.ndarray,
    n_labels: np.ndarray,
    term: np.ndarray,
    ends: np.ndarray,
    strides: np.ndarray,
    first: np.ndarray,
    side_start: np.ndarray,
    side: np.ndarray,
    differ: np.ndarray,
) -> None:
    """For each edge and each two partitions of its ends, sum the entries that fall on different sides."""
    written = 0
    for edge in range(len(term)):
        u, v, start = ends[edge, 0], ends[edge, 1], entry_start[term[edge]]
        for entry in range(entry_start[term[edge] + 1] - start):
            if x[start + entry] > 0:
                a, b, place = entry // strides[edge, 0] % n_labels[u], entry // strides[edge, 1] % n_labels[v], written
                for here in range(first[u], first[u + 1]):
                    for there in range(first[v], first[v + 1]):
                        differ[place] += x[start + entry] * (side[side_start[here] + a] != side[side_start[there] + b])
                        place += 1
        written += (first[u + 1] - first[u]) * (first[v + 1] - first[v])
