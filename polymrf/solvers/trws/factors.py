"""Messages between higher-order tables and their variables, as in SRMP (Kolmogorov 2015)."""

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.lanes import peek
from polymrf.solvers.trws.fixed_point import Costs
from polymrf.solvers.trws.layout import Slots

_ABOVE_ALL = 2**62


@kernel(allocates=False, inline=True)
def ends_scope(slots: Slots, slot: int, backward: bool) -> bool:
    """Whether a pass in this direction reaches the slot last of its scope."""
    factor = slots.factor[slot]
    return slot == (slots.scope_start[factor] if backward else slots.scope_start[factor + 1] - 1)


@kernel(allocates=False)
def pull_factors(
    costs: Costs, slots: Slots, messages: np.ndarray, position: int, backward: bool, counter: np.ndarray
) -> int:
    """Refresh the messages from the terms that this pass has already touched."""
    gain = 0
    for slot in slots.slot[slots.start[position] : slots.start[position + 1]]:
        if not ends_scope(slots, slot, not backward):
            factor = slots.factor[slot]
            table = costs.pool[costs.factor_table[factor] :]
            out = messages[slots.message[slot] : slots.message[slot + 1]]
            lowest = min_marginal(table, slots, messages, slots.scope_start[factor], slot, counter, out)
            gain += lowest if ends_scope(slots, slot, backward) else 0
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
        best[label] = _ABOVE_ALL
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
