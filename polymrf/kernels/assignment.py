"""Linear assignment by shortest augmenting paths (Jonker and Volgenant 1987), on lists of candidates.

Row i takes one of its entries ``start[i]:start[i + 1]``. No two rows take the same column, but a negative column is
exempt from that. For any prices that are not negative, no assignment costs less than the sum over the rows of their
least ``cost + price[column]``, less the sum of all prices. The prices found here make that an equality.
"""

from typing import Any

import numpy as np

from polymrf.kernels import kernel

_UNSEEN, _SCANNED = -1, -2  # in place of a position in the heap


def assignment(
    start: np.ndarray, column: np.ndarray, cost: np.ndarray, n_columns: int
) -> tuple[np.ndarray | None, np.ndarray]:
    """Return the entry that each row takes in a cheapest assignment, and the columns' prices. inf forbids an entry.

    If there is none, return None, and prices of 1 on too few columns for the rows that have no others (Hall).

    >>> assignment(np.array([0, 2, 4]), np.array([0, 1, 0, -1]), np.array([0.0, 5.0, 0.0, 3.0]), 2)
    (array([0, 3]), array([3., 0.]))
    """
    chosen, price = np.empty(len(start) - 1, np.int64), np.empty(n_columns)
    return chosen if assign(start, column, cost, np.inf, chosen, price) else None, price


@kernel
def assign(
    start: np.ndarray, column: np.ndarray, cost: np.ndarray, forbidden: Any, chosen: np.ndarray, price: np.ndarray
) -> bool:
    """Fill in `chosen` and `price` as `assignment` returns them, and say whether there is an assignment.

    Costs of `forbidden` or more are never taken. They may be integers, if sums along a path stay below that.
    Time is O(rows * entries * log(columns)) at worst, and nearly linear where few rows want the same column.
    """
    marks, distance = np.full((6, len(price)), _UNSEEN), np.empty_like(price)
    holder, place, via, source, heap, seen = marks[0], marks[1], marks[2], marks[3], marks[4], marks[5]
    price[:] = 0
    for first in range(len(chosen)):
        # Dijkstra's method over the held columns. A path ends at a free column or an exempt entry.
        row, offset, shortest, last_row, last_entry, size, n_seen = first, 0, forbidden, -1, -1, 0, 0
        while True:
            for entry in range(start[row], start[row + 1]):
                to, length = column[entry], cost[entry] + offset
                if length >= shortest or cost[entry] >= forbidden:
                    continue
                if to < 0 or holder[to] < 0:
                    shortest, last_row, last_entry = length, row, entry
                    continue
                length += price[to]
                if length < shortest and (place[to] == _UNSEEN or (place[to] >= 0 and length < distance[to])):
                    if place[to] == _UNSEEN:
                        place[to], seen[n_seen], size, n_seen = size, to, size + 1, n_seen + 1
                    distance[to], via[to], source[to] = length, entry, row
                    _sift_up(heap, place, distance, to)
            if not size or distance[heap[0]] >= shortest:
                break
            nearest, size = heap[0], size - 1
            _sift_down(heap, place, distance, heap[size], size)
            place[nearest], row = _SCANNED, holder[nearest]
            offset = distance[nearest] - (cost[chosen[row]] + price[nearest])
        if last_row < 0:
            for to in range(len(price)):
                price[to] = place[to] == _SCANNED
            return False
        for to in seen[:n_seen]:
            if place[to] == _SCANNED:
                price[to] += max(shortest - distance[to], 0)  # rounding could make it negative
            place[to] = _UNSEEN
        while True:
            left = column[chosen[last_row]] if last_row != first else -1
            chosen[last_row] = last_entry
            if column[last_entry] >= 0:
                holder[column[last_entry]] = last_row
            if left < 0:
                break
            last_row, last_entry = source[left], via[left]
    return True


@kernel(allocates=False, inline=True)
def _sift_up(heap: np.ndarray, place: np.ndarray, key: np.ndarray, item: int) -> None:
    at = place[item]
    while at and key[item] < key[heap[(at - 1) >> 1]]:
        heap[at] = heap[(at - 1) >> 1]
        place[heap[at]], at = at, (at - 1) >> 1
    heap[at], place[item] = item, at


@kernel(allocates=False, inline=True)
def _sift_down(heap: np.ndarray, place: np.ndarray, key: np.ndarray, item: int, size: int) -> None:
    at, child = 0, 1
    while child < size:
        child += child + 1 < size and key[heap[child + 1]] < key[heap[child]]
        if key[item] <= key[heap[child]]:
            break
        heap[at] = heap[child]
        place[heap[at]], at, child = at, child, 2 * child + 1
    heap[at], place[item] = item, at
