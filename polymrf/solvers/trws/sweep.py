"""The forward and backward passes of TRW-S (Kolmogorov 2006), and of SRMP (2015) on higher-order terms.

An edge keeps one message, to the end that the current pass has yet to visit. A higher-order term keeps one
for each of its variables. A pass ends with a reparametrisation whose bound is the sum of what was subtracted
to keep beliefs and messages small. That holds from any messages, so an iteration may start ahead of the last
one's, in the direction that they have been moving.
"""

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.atomics import publish, take_ticket, wait_for
from polymrf.kernels.convolution import min_convolve
from polymrf.kernels.lanes import (
    Lanes,
    first_lane,
    keep_rolled,
    least,
    load,
    maximum,
    minimum,
    peek,
    splat,
    store,
    whole_part,
)
from polymrf.solvers.trws.fixed_point import FORBIDDEN_SPANS, Costs
from polymrf.solvers.trws.layout import Arcs, Slots, Spans

# Each strip of each pass has a cache line of the board to itself, after one for the ticket counter.
BOARD_ROW, BOARD_GAIN = 8, 1
_STRIP_DONE = 2**62


def work_size(widest: int) -> int:
    """The belief, then the source of a convolution with the room around it that `min_convolve` needs."""
    return 5 * widest + 32


@kernel(allocates=False)
def sweep(
    costs: Costs,
    arcs: Arcs,
    spans: Spans | None,
    slots: Slots | None,
    messages: np.ndarray,
    last: np.ndarray,
    momentum: float,
    level: np.ndarray,
    strip_size: int,
    block_size: int,
    board: np.ndarray,
    work: np.ndarray,
    counter: np.ndarray,
    lanes: Lanes,
) -> None:
    """Claim strips and run them, forward and then backward. Any number of threads may do so at once.

    The iteration starts from ``last + momentum * (last - messages)``, and ends in `messages`.
    """
    n = len(level)
    n_strips = -(-n // strip_size)
    while True:
        ticket = take_ticket(board, 0)
        if ticket >= 2 * n_strips:
            return
        backward, rank = ticket >= n_strips, ticket % n_strips
        first = (n_strips - 1 - rank if backward else rank) * strip_size
        count, row = min(strip_size, n - first), (ticket + 1) * BOARD_ROW
        origin, step = (first + count - 1, -1) if backward else (first, 1)
        # A strip's mark m says that it and all strips before it have finished every level before m.
        seen = _STRIP_DONE if ticket == 0 else wait_for(board, row - BOARD_ROW, _STRIP_DONE) if rank == 0 else 0
        gain = 0
        for done in range(0, count, block_size):
            start, stop = origin + step * done, origin + step * min(done + block_size, count)
            mark = n + step * level[stop - step]
            if seen < mark:
                seen = wait_for(board, row - BOARD_ROW, mark)
            position = start
            while position != stop:
                if not backward:
                    _extrapolate(arcs, spans, slots, messages, last, momentum, position, lanes)
                gain += _visit(costs, arcs, spans, slots, messages, position, backward, work, counter, lanes)
                position += step
            publish(board, row, mark)
        if seen < _STRIP_DONE:
            wait_for(board, row - BOARD_ROW, _STRIP_DONE)
        board[row + BOARD_GAIN] = gain
        publish(board, row, _STRIP_DONE)


@kernel(allocates=False, inline=True)
def _extrapolate(
    arcs: Arcs,
    spans: Spans | None,
    slots: Slots | None,
    messages: np.ndarray,
    last: np.ndarray,
    momentum: float,
    position: int,
    lanes: Lanes,
) -> None:
    """Start the messages of the terms whose first variable this is. Those of its edges lie together."""
    first, end = peek(arcs.first_edge, position), peek(arcs.first_edge, position + 1)
    _step_ahead(
        messages, last, momentum, message_start(spans, first, len(lanes)), message_start(spans, end, len(lanes)), lanes
    )
    if slots is not None:
        for slot in slots.slot[slots.start[position] : slots.start[position + 1]]:
            if _ends_scope(slots, slot, True):
                _step_ahead(
                    messages,
                    last,
                    momentum,
                    slots.message[slot],
                    slots.message[slots.scope_start[slots.factor[slot] + 1]],
                    lanes,
                )


@kernel(allocates=False, inline=True)
def _step_ahead(messages: np.ndarray, last: np.ndarray, momentum: float, start: int, end: int, lanes: Lanes) -> None:
    for entry in range(start, end, len(lanes)):
        keep_rolled()
        latest = load(last, entry, lanes)
        store(messages, entry, latest + whole_part(latest - load(messages, entry, lanes), momentum))


@kernel(allocates=False, inline=True)
def _visit(
    costs: Costs,
    arcs: Arcs,
    spans: Spans | None,
    slots: Slots | None,
    messages: np.ndarray,
    position: int,
    backward: bool,
    work: np.ndarray,
    counter: np.ndarray,
    lanes: Lanes,
) -> int:
    """Collect a variable's belief, pass shares of it to the terms ahead, and return the gain in the bound."""
    width, gain = len(lanes), 0
    unary, size = unary_span(spans, position, width)
    first, middle = peek(arcs.start, 2 * position), peek(arcs.start, 2 * position + 1)
    end = peek(arcs.start, 2 * position + 2)
    never = splat(FORBIDDEN_SPANS * costs.span, work, lanes)
    if slots is not None:
        gain += _pull_factors(costs, slots, messages, position, backward, counter)

    lowest = never
    for label in range(0, size, width):
        belief = load(costs.unary, unary + label, lanes)
        for arc in range(first, end):
            keep_rolled()
            belief = belief + load(messages, message_start(spans, peek(arcs.edge, arc), width) + label, lanes)
        if slots is not None:
            for item in range(slots.start[position], slots.start[position + 1]):
                belief = belief + load(messages, slots.message[slots.slot[item]] + label, lanes)
        store(work, label, belief)
        lowest = minimum(lowest, belief)
    lowest = least(lowest)
    gain += int(first_lane(lowest))
    for label in range(0, size, width):
        keep_rolled()
        excess = load(work, label, lanes) - lowest
        # A forbidden label has cost to spare for everyone, and only its excess passes the span.
        spare = excess - splat(costs.span, work, lanes)
        store(work, label, maximum(whole_part(excess, peek(costs.fraction, position)), spare))

    source = (len(work) - 32) // 5 * 2 + 16
    for arc in range(first if backward else middle, middle if backward else end):
        edge = peek(arcs.edge, arc)
        message, lowest = message_start(spans, edge, width), never
        for label in range(0, size, width):
            keep_rolled()
            offered = load(work, label, lanes) - load(messages, message + label, lanes)
            store(work, source + label, offered)
            lowest = minimum(lowest, offered)
        lowest = least(lowest)
        gain += int(first_lane(lowest))
        other = width if spans is None else np.int64(spans.end_size[edge, 0 if backward else 1])
        min_convolve(
            costs.edges[edge], costs.pool, backward, work, source, size, lowest, messages, message, other, never, lanes
        )
    if slots is not None:
        for item in range(slots.start[position], slots.start[position + 1]):
            slot = slots.slot[item]
            if not _ends_scope(slots, slot, backward):
                for label in range(0, size, width):
                    message = slots.message[slot] + label
                    store(messages, message, load(messages, message, lanes) - load(work, label, lanes))
    return gain


@kernel(allocates=False, inline=True)
def unary_span(spans: Spans | None, position: int, width: int) -> tuple[int, int]:
    if spans is None:
        return position * width, width
    start = peek(spans.unary, position)
    return start, peek(spans.unary, position + 1) - start


@kernel(allocates=False, inline=True)
def message_start(spans: Spans | None, edge: int, width: int) -> int:
    return edge * width if spans is None else peek(spans.message, edge)


@kernel(allocates=False, inline=True)
def _ends_scope(slots: Slots, slot: int, backward: bool) -> bool:
    factor = slots.factor[slot]
    return slot == (slots.scope_start[factor] if backward else slots.scope_start[factor + 1] - 1)


@kernel(allocates=False)
def _pull_factors(
    costs: Costs, slots: Slots, messages: np.ndarray, position: int, backward: bool, counter: np.ndarray
) -> int:
    """Refresh the messages from the terms that this pass has already touched."""
    gain = 0
    for slot in slots.slot[slots.start[position] : slots.start[position + 1]]:
        if not _ends_scope(slots, slot, not backward):
            factor = slots.factor[slot]
            table, out = (
                costs.pool[costs.factor_table[factor] :],
                messages[slots.message[slot] : slots.message[slot + 1]],
            )
            lowest = min_marginal(table, slots, messages, slots.scope_start[factor], slot, counter, out)
            gain += lowest if _ends_scope(slots, slot, backward) else 0
    return gain


@kernel(allocates=False)
def min_marginal(
    table: np.ndarray, slots: Slots, messages: np.ndarray, first: int, target: int, counter: np.ndarray, out: np.ndarray
) -> int:
    """Minimise a table over the slots from `first` on, less their messages, for each label at `target`.

    Write the minima less the least of them to `out`, and return that least. `counter` is int64 scratch for
    one entry a slot and one a label.
    """
    last = slots.scope_start[slots.factor[target] + 1] - 1
    labels, best = counter[: last - first], counter[last - first :][: slots.n_labels[target]]
    row_size, inner, moved = slots.n_labels[last], slots.message[last], 0
    for label in range(len(best)):
        best[label] = _STRIP_DONE
    for slot in range(first, last):
        labels[slot - first] = 0
        moved += int(messages[slots.message[slot]]) if slot != target else 0
    row, slot = 0, first
    while slot >= first:
        if target == last:
            for label in range(row_size):
                best[label] = min(best[label], np.int64(peek(table, row + label)) - moved)
        else:
            cheapest = peek(table, row) - peek(messages, inner)
            for label in range(1, row_size):
                cheapest = min(cheapest, peek(table, row + label) - peek(messages, inner + label))
            best[labels[target - first]] = min(best[labels[target - first]], np.int64(cheapest) - moved)
        row, slot = row + row_size, last - 1
        while slot >= first:
            old = labels[slot - first]
            labels[slot - first] = new = old + 1 if old + 1 < slots.n_labels[slot] else 0
            if slot != target:
                start = slots.message[slot]
                moved += int(peek(messages, start + new) - peek(messages, start + old))
            if new:
                break
            slot -= 1
    lowest = best[0]
    for value in best:
        lowest = min(lowest, value)
    for label in range(len(out)):
        out[label] = best[label] - lowest if label < len(best) else 0
    return lowest
