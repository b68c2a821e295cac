"""Where each variable's costs and each term's messages lie, in the order that a sweep visits them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polymrf.arrays import require_memory, starts_of
from polymrf.errors import TooLargeError
from polymrf.kernels.buckets import bucket_order
from polymrf.kernels.lanes import Lanes
from polymrf.model import FactorGraph
from polymrf.solvers.trws.schedule import Schedule, schedule_of

_TINY = 300


class Arcs(NamedTuple):
    """Position p's edges to earlier variables are ``edge[start[2p]:start[2p + 1]]``; those to later ones follow."""

    edge: np.ndarray
    start: np.ndarray
    first_edge: np.ndarray  # edges are numbered by the position of their first variable


class Spans(NamedTuple):
    """Offsets and padded sizes. They are left out where every variable fits in one vector."""

    unary: np.ndarray  # by position
    message: np.ndarray  # by edge, with room for either end
    end_size: np.ndarray  # (m, 2)


class Slots(NamedTuple):
    """Places in higher-order scopes. Position p has ``slot[start[p]:start[p + 1]]``."""

    slot: np.ndarray
    start: np.ndarray
    factor: np.ndarray  # by slot
    n_labels: np.ndarray  # by slot
    message: np.ndarray  # by slot
    position: np.ndarray  # by slot
    scope_start: np.ndarray  # by factor


@dataclass(frozen=True, eq=False)
class Layout:
    schedule: Schedule
    lanes: Lanes
    pair: np.ndarray  # the graph's number for each edge
    earlier: np.ndarray  # the position of each edge's first variable
    chains: np.ndarray  # by position: into how many shares the belief is split
    arcs: Arcs
    spans: Spans
    slots: Slots | None
    n_message_entries: int
    widest: int

    @property
    def needed_spans(self) -> Spans | None:
        return self.spans if self.slots is not None or self.widest > len(self.lanes) else None


def is_general(graph: FactorGraph) -> bool:
    """Whether to use the one sweep that takes every model, as a tiny one is not worth compiling its own."""
    return graph.n_factors > 0 or graph.n_variables + graph.n_pairs < _TINY


def layout_of(graph: FactorGraph) -> Layout:
    n, schedule = graph.n_variables, schedule_of(graph)
    if 2 * graph.n_pairs >= 2**32:
        raise TooLargeError(f"TRW-S takes fewer than 2^31 edges, and the model has {graph.n_pairs:,}.")
    general = is_general(graph)
    width = 4 if graph.n_labels.max() <= 4 and not general else 8
    size = (graph.n_labels[schedule.variable] + (width - 1)) & -width
    ends = schedule.position[graph.pairs.ends]
    pair, first_edge = bucket_order(ends[:, 0], n)
    ends = ends.take(pair, axis=0)
    keys = 2 * ends
    keys[:, 0] += 1
    sides, arc_start = bucket_order(keys.ravel(), 2 * n)
    behind, ahead = np.diff(arc_start).reshape(n, 2).T
    end_size = size.astype(np.uint32)[ends]
    spans = Spans(starts_of(size), starts_of(np.maximum(end_size[:, 0], end_size[:, 1])), end_size)
    slots, n_entries = None, int(spans.message[-1])
    if general:
        scope, scope_start = graph.factors.scope, graph.factors.start
        position = schedule.position[scope]
        message, factor = (
            n_entries + starts_of(size[position]),
            np.repeat(np.arange(graph.n_factors), graph.factors.arity),
        )
        slots = Slots(*bucket_order(position, n), factor, graph.n_labels[scope], message, position, scope_start)
        n_entries, member = int(message[-1]), np.diff(slots.start)
        behind = behind + member - np.bincount(position[scope_start[:-1]], minlength=n)
        ahead = ahead + member - np.bincount(position[scope_start[1:] - 1], minlength=n)
    require_memory(4 * (2 * n_entries + spans.unary[-1]), "Message passing")
    chains = np.maximum(np.maximum(behind, ahead), 1)
    arcs = Arcs((sides >> 1).astype(np.uint32), arc_start.astype(np.uint32), first_edge.astype(np.uint32))
    return Layout(
        schedule, (0,) * width, pair, ends[:, 0].copy(), chains, arcs, spans, slots, n_entries, int(size.max())
    )
