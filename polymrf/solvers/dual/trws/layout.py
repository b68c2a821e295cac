"""Where each variable's costs and each term's messages lie, in the order that a sweep visits them."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from polymrf.arrays import ranges, require_memory, starts_of
from polymrf.errors import TooLargeError
from polymrf.kernels import kernel
from polymrf.kernels.buckets import bucket_order
from polymrf.kernels.hints import peek
from polymrf.kernels.lanes import Lanes
from polymrf.model import FactorGraph
from polymrf.solvers.dual.trws.wavefronts import schedule_of

_TINY = 300
# The processor's own prefetching copes with fewer edges than the first, or with shorter jumps than the second.
_CACHED_EDGES, _LONG_JUMP = 20_000, 256


class Arcs(NamedTuple):
    """Position p's edges to earlier variables are ``edge[start[2p]:start[2p + 1]]``; those to later ones follow."""

    edge: np.ndarray
    start: np.ndarray
    first_edge: np.ndarray  # edges are numbered by the position of their first variable
    scattered: bool  # whether consecutive positions have distant edges


class Spans(NamedTuple):
    """Offsets and padded sizes. They are left out where every variable fits in one vector."""

    unary: np.ndarray  # by position
    message: np.ndarray  # by edge, with room for either end
    end_size: np.ndarray  # (m, 2)


class Links(NamedTuple):
    """The links of higher-order terms. Position p has ``link[start[p]:start[p + 1]]``; the rest is by link."""

    link: np.ndarray
    start: np.ndarray
    factor: np.ndarray  # the graph's number
    n_labels: np.ndarray
    message: np.ndarray
    position: np.ndarray
    first: np.ndarray  # the scope's first link
    end: np.ndarray  # and the one after its last


class Layout:
    """Numbers the edges and links in the order of the sweep, and pads every label count to whole vectors."""

    def __init__(self, graph: FactorGraph) -> None:
        n, m, most_labels = graph.n_variables, graph.n_pairs, int(graph.n_labels.max())
        if 2 * m >= 2**32:
            raise TooLargeError(f"TRW-S takes fewer than 2^31 edges, and the model has {m:,}.")
        self._graph, self.schedule = graph, schedule_of(graph)
        self.lanes: Lanes = (0,) * (4 if most_labels <= 4 and not is_general(graph) else 8)
        self.widest = padded(most_labels, len(self.lanes))
        #: By edge: its number in the graph, and the position of its first variable.
        self.pair, self.earlier = np.empty(m, np.uint32), np.empty(m, np.uint32)
        arcs = np.empty(2 * m, np.uint32), np.zeros(2 * n + 1, np.uint32), np.zeros(n + 1, np.uint32)
        _number_edges(graph.pairs.ends, self.schedule.position, *arcs, self.pair, self.earlier)
        self.arcs = Arcs(*arcs, m > _CACHED_EDGES and _is_scattered(*arcs[:2]))
        factors = graph.factors
        #: The graph's numbers for the factors and for their links, in the order of the sweep.
        self.factor = self.schedule.position[factors.scope[factors.start[:-1]]].argsort(kind="stable")
        self.graph_link = ranges(factors.start[self.factor], factors.arity[self.factor])
        self.links = self._links() if is_general(graph) else None
        self.needed_spans = self.spans if self.links is not None or self.widest > len(self.lanes) else None
        self.n_unary_entries, self.n_message_entries = n * self.widest, m * self.widest
        if self.needed_spans is not None:
            self.n_unary_entries = int(self.spans.unary[-1])
            self.n_message_entries = int((self.links or self.spans).message[-1])
        require_memory(4 * (2 * self.n_message_entries + self.n_unary_entries), "Message passing")

    @cached_property
    def spans(self) -> Spans:
        size = padded(self._graph.n_labels, len(self.lanes)).astype(np.uint32)
        end_size = size[self._graph.pairs.ends].take(self.pair, axis=0)
        message = starts_of(np.maximum(end_size[:, 0], end_size[:, 1]))
        return Spans(starts_of(size[self.schedule.variable]), message, end_size)

    def chains(self) -> np.ndarray:
        """By position: into how many shares the belief is split."""
        start, links = self.arcs.start, self.links
        behind, ahead = start[1::2] - start[:-1:2], start[2::2] - start[1::2]
        if links is not None:
            link, n = np.arange(len(links.link)), len(behind)
            behind = behind + np.bincount(links.position[link > links.first], minlength=n)
            ahead = ahead + np.bincount(links.position[link + 1 < links.end], minlength=n)
        return np.maximum(np.maximum(behind, ahead), 1)

    def link_start(self) -> np.ndarray:
        """Where each link's message lies, as `LocalDuals.start`."""
        m, by_edge = len(self.pair), np.zeros(0, np.int64) if self.needed_spans is None else self.spans.message
        start = np.empty(2 * m + len(self._graph.factors.scope), np.int64)
        _place_links(self.pair, by_edge, len(self.lanes), start)
        if self.links is not None:
            start[2 * m + self.graph_link] = self.links.message[:-1]
        return start

    def _links(self) -> Links:
        graph, scope, arity = (
            self._graph,
            self._graph.factors.scope[self.graph_link],
            self._graph.factors.arity[self.factor],
        )
        position, n_labels, start = self.schedule.position[scope], graph.n_labels[scope], starts_of(arity)
        message = self.spans.message[-1] + starts_of(padded(n_labels, len(self.lanes)))
        factor, first, end = (by_factor.repeat(arity) for by_factor in (self.factor, start[:-1], start[1:]))
        return Links(*bucket_order(position, graph.n_variables), factor, n_labels, message, position, first, end)


def _is_scattered(arc_edge: np.ndarray, arc_start: np.ndarray) -> bool:
    sample = 2 * np.linspace(0, len(arc_start) // 2 - 2, 100).astype(int)
    here, after = (arc_edge.take(arc_start[runs], mode="clip").astype(int) for runs in (sample, sample + 2))
    return bool((np.abs(after - here) > _LONG_JUMP).mean() > 0.3)


@kernel(allocates=False, inline=True)
def padded(count: Any, width: int) -> Any:
    """Round a count, or an array of them, up to whole vectors."""
    return (count + (width - 1)) & -width


def is_general(graph: FactorGraph) -> bool:
    """Whether to use the one sweep that takes every model, as a tiny one is not worth compiling its own."""
    return graph.n_factors > 0 or graph.n_variables + graph.n_pairs < _TINY


@kernel(allocates=False)
def _place_links(pair_of: np.ndarray, by_edge: np.ndarray, width: int, start: np.ndarray) -> None:
    for edge in range(len(pair_of)):
        link = np.uint64(2) * pair_of[edge]
        start[link], start[link + np.uint64(1)] = by_edge[edge] if len(by_edge) else edge * width, -1


@kernel(allocates=False)
def _number_edges(
    ends: np.ndarray,
    position: np.ndarray,
    arc_edge: np.ndarray,
    arc_start: np.ndarray,
    first_edge: np.ndarray,
    pair_of: np.ndarray,
    earlier: np.ndarray,
) -> None:
    """Sort by counting. Each start holds its run's end at first, and moves down as the run is filled."""
    for pair in range(len(ends)):
        first, second = peek(position, ends[pair, 0]), peek(position, ends[pair, 1])
        first_edge[first] += 1
        arc_start[2 * first + 1] += 1
        arc_start[2 * second] += 1
    for counts in first_edge, arc_start:
        total = 0
        for run in range(len(counts)):
            counts[run] = total = total + counts[run]
    for pair in range(len(ends) - 1, -1, -1):
        first, second = peek(position, ends[pair, 0]), peek(position, ends[pair, 1])
        first_edge[first] -= 1
        edge = first_edge[first]
        pair_of[edge], earlier[edge] = pair, first
        for side in 2 * first + 1, 2 * second:
            arc_start[side] -= 1
            arc_edge[arc_start[side]] = edge
