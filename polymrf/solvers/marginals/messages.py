"""Min-sum messages along chains in floating point, a vector of labels at a time where the cost allows."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.cgutils import pack_array
from numba.extending import intrinsic

from polymrf.kernels import kernel
from polymrf.kernels.hints import keep_rolled, peek
from polymrf.kernels.lanes import Vector, first_lane, least, load, maximum, minimum, part_addresses, splat, store
from polymrf.kernels.pairwise import LINEAR, QUADRATIC
from polymrf.model.terms import GraphCosts
from polymrf.solvers.dual.prices import Moved, convolve

_WIDTH, _WIDEST_BAND = 4, 12  # the latter is a radius, and a number of whole vectors
_LANES = (0,) * _WIDTH
_GROUP = 128  # chains


class Shifts(NamedTuple):
    """What each pair has moved to its first variable, and ``rest[rest_start[pair]:]`` to its second."""

    moved: Moved
    rest: np.ndarray
    rest_start: np.ndarray


NO_SHIFTS = Shifts(Moved(np.zeros(0, np.int32), np.zeros(0, np.int64), 1.0), np.zeros(0), np.zeros(0, np.int64))


def scratch_for(n_labels: int) -> tuple[np.ndarray, np.ndarray]:
    """Return room for a source, which starts after a margin that stays infinite, and for a group's messages."""
    return np.full(n_labels + 2 * (_WIDEST_BAND + _WIDTH), np.inf), np.zeros((_GROUP, n_labels + _WIDTH))


@kernel(allocates=False)
def pass_along(
    costs: GraphCosts,
    arcs: np.ndarray,
    start: np.ndarray,
    shifts: Shifts,
    own: np.ndarray,
    out: np.ndarray,
    source: np.ndarray,
    messages: np.ndarray,
) -> None:
    """Add to `out` the messages in both directions of the chains ``arcs[start[c]:start[c + 1]]``."""
    (values, moved_start, unit), rest, ends = shifts.moved, shifts.rest, costs.pairs.ends
    group = _group_size(ends, arcs, start)
    for turn in range(2 * -(-(len(start) - 1) // group)):
        backwards, bounds = turn & 1, start[(turn >> 1) * group :][: group + 1]
        messages[:group] = 0.0
        for step in range(_longest(bounds)):
            for chain in range(np.uint64(len(bounds) - 1)):
                first, end, message = bounds[chain], bounds[chain + np.uint64(1)], messages[chain]
                if first + step >= end:
                    continue
                place = end - 1 - step if backwards else first + step
                pair, side = np.uint64(peek(arcs, place) >> 1), (peek(arcs, place) & 1) ^ backwards
                sent, n_sent = _span(costs, ends[pair, side])
                received, n_received = _span(costs, ends[pair, 1 - side])
                _add(source, _WIDEST_BAND, own, sent, message, 0, 1.0, n_sent)
                if len(rest) and side:
                    _add(source, _WIDEST_BAND, source, _WIDEST_BAND, rest, peek(shifts.rest_start, pair), -1.0, n_sent)
                elif len(rest):
                    _add(source, _WIDEST_BAND, source, _WIDEST_BAND, values, moved_start[pair], -unit, n_sent)
                _send(costs, pair, side, source, n_sent, message, n_received)
                if len(rest) and side:
                    _add(message, 0, message, 0, values, moved_start[pair], -unit, n_received)
                elif len(rest):
                    _add(message, 0, message, 0, rest, peek(shifts.rest_start, pair), -1.0, n_received)
                _add(out, received, out, received, message, 0, 1.0, n_received)


@kernel(allocates=False, inline=True)
def _group_size(ends: np.ndarray, arcs: np.ndarray, start: np.ndarray) -> int:
    """Columns go many at a time, which reads memory in runs. A row does so by itself."""
    is_row = start[0] == start[-1] or ends[arcs[start[0]] >> 1, 1] - ends[arcs[start[0]] >> 1, 0] == 1
    return 1 if is_row else _GROUP


@kernel(allocates=False, inline=True)
def _longest(start: np.ndarray) -> int:
    longest = 0
    for chain in range(len(start) - 1):
        longest = max(longest, start[chain + 1] - start[chain])
    return longest


@kernel(allocates=False)
def move_multipliers(
    costs: GraphCosts,
    low: int,
    high: int,
    shifts: Shifts,
    barred: np.ndarray,
    prices: np.ndarray,
    sizes: np.ndarray,
    source: np.ndarray,
    messages: np.ndarray,
) -> None:
    """Add these pairs' multipliers to the prices, and fill in and add the rest. `sizes` gets the largest of each.

    The variables marked in `barred` have labels of infinite price, whose multipliers mean nothing.
    """
    (values, moved_start, unit), rest, message = shifts.moved, shifts.rest, messages[0]
    for pair in range(np.uint64(low), np.uint64(high)):
        u, v = costs.pairs.ends[pair, 0], costs.pairs.ends[pair, 1]
        (first, n_first), (second, n_second) = _span(costs, u), _span(costs, v)
        for label in range(0, n_first, _WIDTH):
            keep_rolled()
            store(message, label, splat(0.0, message, _LANES))
        _add(message, 0, message, 0, values, moved_start[pair], unit, n_first)
        _add(prices, first, prices, first, message, 0, 1.0, n_first)
        _add(source, _WIDEST_BAND, message, 0, message, 0, -2.0, n_first)
        for label in range(n_first if barred[u] else 0):
            if prices[first + label] == np.inf:
                source[_WIDEST_BAND + label], message[label] = np.inf, 0.0
        sizes[u] += _largest(message, n_first)
        _send(costs, pair, 0, source, n_first, message, n_second)
        for label in range(n_second if barred[v] else 0):
            message[label] = message[label] if prices[second + label] < np.inf else 0.0
        _add(rest, shifts.rest_start[pair], message, 0, message, 0, 0.0, n_second)
        _add(prices, second, prices, second, message, 0, 1.0, n_second)
        sizes[v] += _largest(message, n_second)


@kernel(allocates=False, inline=True)
def _span(costs: GraphCosts, variable: int) -> tuple[int, int]:
    first = peek(costs.label_start, variable)
    return first, peek(costs.label_start, variable + 1) - first


@intrinsic
def _load_floats(_: Any, array: Any, start: Any) -> Any:
    """Load a vector, and convert it if it holds integers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        part = builder.load(part_addresses(context, builder, signature, arguments, _WIDTH, 1)[0], align=1)
        is_whole = isinstance(array.dtype, types.Integer)
        return pack_array(builder, [builder.sitofp(part, ir.VectorType(ir.DoubleType(), _WIDTH)) if is_whole else part])

    return Vector(types.float64, _WIDTH)(array, start), generate


@kernel(allocates=False, inline=True)
def _add(
    out: np.ndarray,
    target: int,
    left: np.ndarray,
    first: int,
    right: np.ndarray,
    second: int,
    factor: float,
    count: int,
) -> None:
    """Set ``out[target:] = left[first:] + factor * right[second:]``, and touch nothing past `count` entries."""
    whole, scale = count & -_WIDTH, splat(factor, out, _LANES)
    for label in range(0, whole, _WIDTH):
        keep_rolled()
        store(out, target + label, load(left, first + label, _LANES) + scale * _load_floats(right, second + label))
    for label in range(whole, count):
        keep_rolled()
        out[np.uint64(target + label)] = peek(left, first + label) + factor * peek(right, second + label)


@kernel(allocates=False, inline=True)
def _largest(message: np.ndarray, count: int) -> float:
    """Return the largest size of the first `count` entries."""
    zero = largest = splat(0.0, message, _LANES)
    store(message, count, zero)
    for label in range(0, count, _WIDTH):
        keep_rolled()
        largest = maximum(largest, maximum(load(message, label, _LANES), zero - load(message, label, _LANES)))
    return -first_lane(least(zero - largest))


@kernel(allocates=False, inline=True)
def _send(
    costs: GraphCosts, pair: int, side: int, source: np.ndarray, n_sent: int, message: np.ndarray, n_received: int
) -> None:
    """As `convolve`. A cost that rises with the distance and soon levels off needs only a band, and its ceiling."""
    kind, weight, cap = costs.pairs.kind[pair], costs.pairs.weight[pair], costs.pairs.cap[pair]
    is_banded = (kind == LINEAR and cap <= _WIDEST_BAND) or (kind == QUADRATIC and cap <= _WIDEST_BAND**2)
    if not (is_banded and weight >= 0):
        _convolve(costs, np.int64(pair), side == 1, source[_WIDEST_BAND:], message)
        return
    lowest = splat(np.inf, source, _LANES)
    for label in range(n_sent, max(n_sent, n_received) + int(min(cap, _WIDEST_BAND)) + _WIDTH - 1, _WIDTH):
        keep_rolled()
        store(source, _WIDEST_BAND + label, lowest)
    for label in range(0, n_sent, _WIDTH):
        keep_rolled()
        lowest = minimum(lowest, load(source, _WIDEST_BAND + label, _LANES))
    ceiling = least(lowest) + splat(weight * cap, source, _LANES)
    for label in range(_WIDEST_BAND, _WIDEST_BAND + n_received, _WIDTH):
        best, distance, rise = minimum(ceiling, load(source, label, _LANES)), 1, 1
        while rise < cap:
            keep_rolled()
            nearest = minimum(load(source, label - distance, _LANES), load(source, label + distance, _LANES))
            best, distance = minimum(best, nearest + splat(weight * rise, source, _LANES)), distance + 1
            rise = distance * distance if kind == QUADRATIC else distance
        store(message, label - _WIDEST_BAND, best)


@kernel(allocates=False)
def _convolve(costs: GraphCosts, pair: int, backwards: bool, source: np.ndarray, out: np.ndarray) -> None:
    convolve(costs, pair, backwards, source, out)
