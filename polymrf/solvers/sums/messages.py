"""What a term says to one of its variables: a soft minimum for sum-product, or an expected cost for mean field.

Both are linear in the other variables' probabilities, with a *gain* for each entry: ``exp(-cost / weight)``, or the
cost itself. So a pair whose cost depends on the labels' distance, and levels off at radius r, takes O(labels * r) time.
"""

from typing import NamedTuple

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.exponentials import cost_of, weight_of
from polymrf.kernels.hints import add_in_any_order
from polymrf.kernels.pairwise import SCALED_TABLE, TABLE, pair_cost
from polymrf.model import FactorGraph
from polymrf.model.terms import GraphCosts
from polymrf.solvers.sums.network import Network

#: An expected cost from here on counts as infinite. Any probability that is not 0 takes an infinite cost past it.
UNBEARABLE = 1e250
_INFINITE_GAIN = 1e300
_SURE_SUM = 1e-280  # beside this, all that underflow can lose is far less than a rounding
_FEW_LABELS = 32  # up to which a structured cost's sums that underflow are done again in logarithms


class Scratch(NamedTuple):
    field: np.ndarray  # the first three are the sweep's
    owed: np.ndarray
    fresh: np.ndarray
    source: np.ndarray
    chances: np.ndarray
    gains: np.ndarray
    gains_of: np.ndarray  # what they were made from, and their radius


def scratch_for(graph: FactorGraph) -> Scratch:
    widest, largest = graph.n_labels.max(initial=1), np.diff(graph.tables.start).max(initial=0)
    field, owed, fresh, source, chances = np.empty((5, widest))
    return Scratch(field, owed, fresh, source, chances, np.empty(max(widest, 2 * largest)), np.full(9, np.nan))


@kernel(allocates=False, inline=True)
def least_of(values: np.ndarray) -> float:
    least = np.inf
    for value in values:
        least = value if value < least else least
    return least


@kernel(allocates=False, inline=True)
def _share(
    costs: GraphCosts,
    net: Network,
    link: int,
    weight: float,
    beliefs: np.ndarray,
    messages: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write what a variable gives a term: its share of the belief less the term's message, or else the belief."""
    belief = beliefs[costs.label_start[net.scope[link]] :]
    if weight > 0:
        message = messages[net.message_start[link] :]
        for label in range(len(out)):
            out[label] = weight * belief[label] - message[label]
    else:
        for label in range(len(out)):
            out[label] = belief[label]


@kernel(allocates=False)
def send(
    costs: GraphCosts,
    net: Network,
    link: int,
    weight: float,
    beliefs: np.ndarray,
    messages: np.ndarray,
    scratch: Scratch,
    out: np.ndarray,
) -> None:
    """Write at most the soft minimum at temperature `weight`, rounding aside; or if that is 0, the expected cost."""
    term = net.term[link]
    if term >= len(costs.pairs.kind):
        _from_factor(costs, net, link, weight, beliefs, messages, scratch, out)
        return
    count, kind, is_second = costs.n_labels[net.scope[link ^ 1]], costs.pairs.kind[term], link & 1 == 1
    source, chances, gains = scratch.source[:count], scratch.chances[:count], scratch.gains
    _share(costs, net, link ^ 1, weight, beliefs, messages, source)
    lowest, coldness = (least_of(source), 1 / weight) if weight > 0 else (0.0, 1.0)
    for label in range(count):
        chances[label] = weight_of((source[label] - lowest) * coldness)
    is_table = kind in (TABLE, SCALED_TABLE)
    rows, columns = (count, len(out)) if is_second else (len(out), count)
    radius = _prepare_gains(
        costs, term, weight, rows if is_table else 1, columns if is_table else max(rows, columns), scratch
    )
    if is_table:
        _multiply(chances, gains, is_second, out)
    else:
        _convolve(chances, gains, radius, out)
    if weight == 0:
        return
    underflows = False
    for label in range(len(out)):
        underflows |= out[label] < _SURE_SUM
        out[label] = lowest + weight * cost_of(out[label] + _SURE_SUM * (out[label] < _SURE_SUM))
    for label in range(len(out) if underflows and (is_table or count <= _FEW_LABELS) else 0):
        if out[label] - lowest > 600 * weight:
            for other in range(count):
                a, b = (other, label) if is_second else (label, other)
                chances[other] = source[other] + _pair_excess(costs, term, columns, a, b)
            out[label] = _soft_minimum(chances, weight)


@kernel(allocates=False, inline=True)
def _pair_excess(costs: GraphCosts, pair: int, columns: int, a: int, b: int) -> float:
    pairs, start = costs.pairs, costs.tables.start[costs.pairs.table[pair]]
    cost = pair_cost(pairs.kind[pair], pairs.weight[pair], pairs.cap[pair], costs.tables.values, start, columns, a, b)
    return cost - costs.least[len(costs.n_labels) + pair]


@kernel(allocates=False, inline=True)
def _prepare_gains(costs: GraphCosts, pair: int, weight: float, rows: int, columns: int, scratch: Scratch) -> int:
    """Write the gains, unless the last pair had the same. Return the last place that differs from the very last."""
    pairs, known, gains, is_known = costs.pairs, scratch.gains_of, scratch.gains[: rows * columns], True
    shape = float(pairs.kind[pair]), float(pairs.table[pair]), float(rows), float(columns)
    key = shape + (pairs.weight[pair], pairs.cap[pair], costs.least[len(costs.n_labels) + pair], weight)  # noqa: RUF005
    for item in range(len(key)):
        is_known, known[item] = is_known and known[item] == key[item], key[item]
    if not is_known:
        for a in range(rows):
            for b in range(columns):
                gains[a * columns + b] = min(_pair_excess(costs, pair, columns, a, b), _INFINITE_GAIN)
        for entry in range(len(gains) if weight > 0 else 0):
            gains[entry] = weight_of(gains[entry] * (1 / weight))
        radius = len(gains) - 1
        while radius > 0 and gains[radius] == gains[len(gains) - 1]:
            radius -= 1
        known[len(key)] = radius
    return int(known[len(key)])


@kernel(allocates=False)
def _multiply(chances: np.ndarray, gains: np.ndarray, by_rows: bool, out: np.ndarray) -> None:
    for label in range(len(out)):
        row, total = gains[label * len(chances) :], 0.0
        for other in range(0 if by_rows else len(chances)):
            total = add_in_any_order(total, chances[other] * row[other])
        out[label] = total
    for other in range(len(chances) if by_rows else 0):
        row, chance = gains[other * len(out) :], chances[other]
        for label in range(len(out)):
            out[label] += chance * row[label]


@kernel(allocates=False)
def _convolve(chances: np.ndarray, gains: np.ndarray, radius: int, out: np.ndarray) -> None:
    """Labels past the radius are summed from either end, as subtracting the near ones from the total could cancel."""
    count, size = len(chances), max(len(chances), len(out))
    far, before, after = gains[size - 1], 0.0, 0.0
    for label in range(len(out)):
        before += chances[label - radius - 1] if 0 <= label - radius - 1 < count else 0.0
        out[label] = far * before
    for label in range(count - radius - 2, -1, -1):
        after += chances[label + radius + 1]
        if label < len(out):
            out[label] += far * after
    for shift in range(-radius, radius + 1):
        target, source, gain = out[max(shift, 0) :], chances[max(-shift, 0) :], gains[abs(shift)]
        for label in range(min(len(target), len(source))):
            target[label] += gain * source[label]


@kernel(allocates=False)
def _soft_minimum(values: np.ndarray, weight: float) -> float:
    least, total = least_of(values), 0.0
    for item in range(len(values)):
        total = add_in_any_order(total, weight_of((values[item] - least) * (1 / weight)))
    return least + weight * cost_of(total)


@kernel(allocates=False, inline=True)
def _from_factor(
    costs: GraphCosts,
    net: Network,
    link: int,
    weight: float,
    beliefs: np.ndarray,
    messages: np.ndarray,
    scratch: Scratch,
    out: np.ndarray,
) -> None:
    term, joint, size, inner = net.term[link], scratch.gains, 1, 1
    scratch.gains_of[0], joint[0] = np.nan, 0.0
    for other in range(net.scope_start[term + 1] - 1, net.scope_start[term] - 1, -1):
        if other == link:
            inner = size
            continue
        source = scratch.source[: costs.n_labels[net.scope[other]]]
        _share(costs, net, other, weight, beliefs, messages, source)
        for label in range(len(source) - 1, -1, -1):
            for entry in range(size):
                joint[label * size + entry] = joint[entry] + source[label]
        size *= len(source)
    table = costs.tables.values[costs.tables.start[costs.factors.table[term - len(costs.pairs.kind)]] :]
    least, values = costs.least[len(costs.n_labels) + term], joint[size : 2 * size]
    for label in range(len(out)):
        expected = 0.0
        for first in range(0, size, inner):
            for entry in range(first, first + inner):
                excess = table[first * (len(out) - 1) + label * inner + entry] - least
                if weight > 0:
                    values[entry] = joint[entry] + excess
                elif joint[entry] < np.inf:
                    expected += excess if excess >= UNBEARABLE else excess * weight_of(joint[entry])
        out[label] = _soft_minimum(values, weight) if weight > 0 else expected
