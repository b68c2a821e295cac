"""What a term says to one of its variables: a soft minimum for sum-product, or an expected cost for mean field.

Both are linear in the other variables' probabilities, with a *gain* for each entry: ``exp(-cost / weight)``, or the
cost itself. So a pair whose cost depends on the labels' distance, and levels off at radius r, takes O(labels * r) time.
"""

from typing import NamedTuple

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.exponentials import cost_of, weight_of
from polymrf.kernels.hints import add_in_any_order
from polymrf.kernels.pairwise import pair_cost
from polymrf.model import FactorGraph
from polymrf.model.kinds import KINDS
from polymrf.model.terms import GraphCosts
from polymrf.solvers.exact.cells import least_of
from polymrf.solvers.sums.network import Network

#: An expected cost from here on counts as infinite. Any probability that is not 0 takes an infinite cost past it.
UNBEARABLE = 1e250
_INFINITE_GAIN = 1e300
_SURE_SUM = 1e-280  # beside this, all that underflow can lose is far less than a rounding
_FEW_LABELS = 32  # up to which a structured cost's sums that underflow are done again in logarithms
_EXCESS_RADIUS, _GAINS_RADIUS = 7, 8


class Scratch(NamedTuple):
    field: np.ndarray  # the first three are the sweep's, though only mean field needs `owed`
    owed: np.ndarray
    fresh: np.ndarray
    source: np.ndarray
    chances: np.ndarray
    excess: np.ndarray
    gains: np.ndarray
    made_from: np.ndarray  # the parameters of those two, and then their radii
    by_distance: np.ndarray  # by kind of pair


def scratch_for(graph: FactorGraph) -> Scratch:
    widest, largest = graph.n_labels.max(initial=1), np.diff(graph.tables.start).max(initial=0)
    field, owed, fresh, source, chances = np.empty((5, widest))
    excess, gains = np.empty((2, max(widest, largest)))
    by_distance = np.array([KINDS[kind].by_distance for kind in range(len(KINDS))])
    return Scratch(field, owed, fresh, source, chances, excess, gains, np.full(_GAINS_RADIUS + 1, np.nan), by_distance)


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


@kernel(allocates=False, inline=True)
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
    source, chances = scratch.source[:count], scratch.chances[:count]
    _share(costs, net, link ^ 1, weight, beliefs, messages, source)
    lowest, coldness = (least_of(source), 1 / weight) if weight > 0 else (0.0, 1.0)
    for label in range(count):
        chances[label] = weight_of((source[label] - lowest) * coldness)
    is_table = not scratch.by_distance[kind]
    rows, columns = (count, len(out)) if is_second else (len(out), count)
    _prepare_gains(costs, term, weight, rows * columns if is_table else max(rows, columns), scratch)
    if is_table:
        _multiply(chances, scratch.gains, is_second, out)
    else:
        _convolve(chances, scratch.gains, int(scratch.made_from[_GAINS_RADIUS]), out)
    underflows = False
    for label in range(len(out) if weight > 0 else 0):
        underflows |= out[label] < _SURE_SUM
        out[label] = lowest + weight * cost_of(out[label] + _SURE_SUM * (out[label] < _SURE_SUM))
    if underflows and not is_table and count > _FEW_LABELS:
        radius, spread = int(scratch.made_from[_EXCESS_RADIUS]), weight * np.log(count + 1)
        _raise_to_minima(source, scratch.excess, radius, lowest, spread, scratch.owed[: len(out)], out)
    elif underflows:
        for label in range(len(out)):
            if out[label] - lowest > 600 * weight:
                for other in range(count):
                    a, b = (other, label) if is_second else (label, other)
                    chances[other] = source[other] + scratch.excess[a * columns + b if is_table else abs(a - b)]
                out[label] = _soft_minimum(chances, weight)


@kernel(allocates=False, inline=True)
def _prepare_gains(costs: GraphCosts, pair: int, weight: float, size: int, scratch: Scratch) -> None:
    """Write out a pair's table as one long row, or its costs by distance, unless the last pair had the same."""
    pairs, known, is_known = costs.pairs, scratch.made_from, True
    kind, scale, cap, least = (
        pairs.kind[pair],
        pairs.weight[pair],
        pairs.cap[pair],
        costs.least[len(costs.n_labels) + pair],
    )
    key = float(kind), float(pairs.table[pair]), float(size), scale, cap, least, weight
    for item in range(len(key)):
        is_known, known[item] = is_known and known[item] == key[item], key[item]
    if not is_known:
        start, excess, gains = costs.tables.start[pairs.table[pair]], scratch.excess[:size], scratch.gains[:size]
        for entry in range(size):
            excess[entry] = pair_cost(kind, scale, cap, costs.tables.values, start, size, 0, entry) - least
        for entry in range(size):
            gains[entry] = weight_of(excess[entry] * (1 / weight)) if weight > 0 else min(excess[entry], _INFINITE_GAIN)
        known[_EXCESS_RADIUS], known[_GAINS_RADIUS] = _radius(excess), _radius(gains)


@kernel(allocates=False, inline=True)
def _radius(values: np.ndarray) -> int:
    """Return the last place that differs from the very last, or 0."""
    radius = len(values) - 1
    while radius > 0 and values[radius] == values[len(values) - 1]:
        radius -= 1
    return radius


@kernel(allocates=False)
def _raise_to_minima(
    source: np.ndarray,
    excess: np.ndarray,
    radius: int,
    lowest: float,
    spread: float,
    least: np.ndarray,
    out: np.ndarray,
) -> None:
    """A soft minimum is at most `spread` below the minimum, which is near enough for a label so unlikely."""
    for label in range(len(out)):
        least[label] = lowest + excess[max(len(source), len(out)) - 1]
    for shift in range(-radius, radius + 1):
        target, given, cost = least[max(shift, 0) :], source[max(-shift, 0) :], excess[abs(shift)]
        for label in range(min(len(target), len(given))):
            target[label] = given[label] + cost if given[label] + cost < target[label] else target[label]
    for label in range(len(out)):
        out[label] = max(out[label], least[label] - spread)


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
    scratch.made_from[0], joint[0] = np.nan, 0.0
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
    least, values = costs.least[len(costs.n_labels) + term], scratch.excess[:size]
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
