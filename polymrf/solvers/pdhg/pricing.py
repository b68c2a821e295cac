"""Multipliers for every label, and how far each label is from entering the restricted LP."""

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.convolution import min_convolve
from polymrf.kernels.lanes import Lanes, aligned_zeros, first_lane, least, load, minimum, splat, store
from polymrf.solvers.duals import LocalDuals
from polymrf.solvers.trws.fixed_point import FORBIDDEN_SPANS, Costs
from polymrf.solvers.trws.layout import Arcs, Slots, Spans
from polymrf.solvers.trws.passing import MessagePassing
from polymrf.solvers.trws.sweep import min_marginal


class Multipliers:
    """Both ends' multipliers of every term, in the units and order of `passing`, whose messages they start from."""

    def __init__(self, passing: MessagePassing) -> None:
        graph, layout, given = passing.graph, passing.layout, passing.duals
        self._passing, self._second = passing, layout.n_message_entries
        self.values = aligned_zeros(self._second + layout.spans.message[-1], float)
        self.values[: self._second] = given.values
        self.start = given.start.copy()
        self.start[1 : 2 * graph.n_pairs : 2] = self._second + given.start[: 2 * graph.n_pairs : 2]
        self.duals = LocalDuals(given.n_labels, given.variables, self.start, self.values, given.unit)
        self._label_start = graph.label_start[layout.schedule.variable]
        self._n_labels = graph.n_labels[layout.schedule.variable]
        self._sweep(np.zeros(len(graph.unary), bool), backward=False, first=True)

    def price(self, active: np.ndarray, sweeps: int) -> np.ndarray:
        """Choose the inactive labels' multipliers by diffusion, and return every label's slack.

        The slack is what the label would cost, with its best entry in each term, above the variable's active
        labels. A negative slack means that the multipliers cannot be completed without the label.
        """
        for number in range(sweeps):
            slack = self._sweep(active, backward=number % 2 == 0, first=False)
        return slack

    def _sweep(self, active: np.ndarray, backward: bool, first: bool) -> np.ndarray:
        passing, layout, slack = self._passing, self._passing.layout, np.empty(len(active))
        _diffuse(
            *(
                passing.costs,
                layout.arcs,
                layout.spans,
                layout.slots,
                self.values,
                self._second,
                self._label_start,
                self._n_labels,
            ),
            *(
                active,
                backward,
                first,
                slack,
                aligned_zeros(7 * layout.widest + 32, float),
                passing.scratch()[1],
                layout.lanes,
            ),
        )
        return slack


@kernel(allocates=False)
def _diffuse(
    costs: Costs,
    arcs: Arcs,
    spans: Spans,
    slots: Slots | None,
    values: np.ndarray,
    second: int,
    label_start: np.ndarray,
    n_labels: np.ndarray,
    active: np.ndarray,
    backward: bool,
    first: bool,
    slack: np.ndarray,
    work: np.ndarray,
    counter: np.ndarray,
    lanes: Lanes,
) -> None:
    """Visit each variable. In the `first` sweep the pairs' second ends are not known yet."""
    n, width, widest = len(label_start), len(lanes), (len(work) - 32) // 7
    current, best, minima, source = work[:widest], work[widest:], work[2 * widest :], 4 * widest + 16
    never = splat(FORBIDDEN_SPANS * costs.span, work, lanes)
    for rank in range(n):
        position = n - 1 - rank if backward else rank
        size, own = (
            spans.unary[position + 1] - spans.unary[position],
            active[label_start[position] :][: n_labels[position]],
        )
        for label in range(size):
            current[label] = best[label] = costs.unary[spans.unary[position] + label]
        arc_start, middle = np.int64(arcs.start[2 * position]), np.int64(arcs.start[2 * position + 1])
        n_arcs = n_links = arcs.start[2 * position + 2] - arc_start
        if slots is not None:
            n_links += slots.start[position + 1] - slots.start[position]
        for link in range(n_links):
            start, floor = _link_start(arcs, spans, slots, second, position, link), 0.0
            if link >= n_arcs:
                if slots is not None:
                    slot = slots.slot[slots.start[position] + link - n_arcs]
                    table, scope = (
                        costs.pool[costs.factor_table[slots.factor[slot]] :],
                        slots.scope_start[slots.factor[slot]],
                    )
                    floor = min_marginal(table, slots, values, scope, slot, counter, minima[:size])
            elif first and arc_start + link >= middle:
                for label in range(size):
                    minima[label] = values[start + label]
            else:
                edge, is_first = arcs.edge[arc_start + link], arc_start + link >= middle
                other, other_size = (
                    start + (second if is_first else -second),
                    np.int64(spans.end_size[edge, int(is_first)]),
                )
                lowest = never
                for label in range(0, other_size, width):
                    offered = splat(0.0, work, lanes) - load(values, other + label, lanes)
                    store(work, source + label, offered)
                    lowest = minimum(lowest, offered)
                lowest = least(lowest)
                min_convolve(
                    costs.edges[edge],
                    costs.pool,
                    is_first,
                    work,
                    source,
                    other_size,
                    lowest,
                    minima,
                    0,
                    size,
                    never,
                    lanes,
                )
                floor = first_lane(lowest)
            moved = values[start : start + size]
            for label in range(size):
                current[label] += moved[label]
                best[label] += minima[label] + floor
                moved[label] = moved[label] if label < len(own) and own[label] else minima[label] + floor

        level = lowest_best = np.inf
        for label in range(len(own)):
            level, lowest_best = min(level, current[label]) if own[label] else level, min(lowest_best, best[label])
        level = lowest_best if level == np.inf else level
        for label in range(size):
            spare = best[label] - level
            if label < len(own):
                slack[label_start[position] + label] = spare
            # A forbidden label has cost to spare for everyone.
            share = spare if spare > 2 * costs.span else np.floor(spare / max(n_links, 1))
            best[label] = 0.0 if label < len(own) and own[label] else share
        for link in range(n_links):
            start = _link_start(arcs, spans, slots, second, position, link)
            for label in range(0, size, width):
                store(values, start + label, load(values, start + label, lanes) - load(best, label, lanes))


@kernel(allocates=False, inline=True)
def _link_start(arcs: Arcs, spans: Spans, slots: Slots | None, second: int, position: int, link: int) -> int:
    arc = arcs.start[2 * position] + link
    if slots is not None and arc >= arcs.start[2 * position + 2]:
        return slots.message[slots.slot[slots.start[position] + arc - arcs.start[2 * position + 2]]]
    return spans.message[arcs.edge[arc]] + (second if arc < arcs.start[2 * position + 1] else 0)
