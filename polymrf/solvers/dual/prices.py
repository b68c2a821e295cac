"""What multipliers say of each label of a pairwise graph, in floats and at O(labels) an edge for structured costs.

Let each pair move its multipliers to its first variable, and the least that it has left to its second. A label's
*price* is what it then costs. No pair is left with a negative cost, so the sum of the least prices is a bound.
"""

from typing import NamedTuple

import numpy as np

from polymrf.evidence import LocalDuals
from polymrf.kernels import kernel, view
from polymrf.kernels.pairwise import LINEAR, PROFILE, QUADRATIC, SCALED_PROFILE, pair_cost
from polymrf.kernels.sums import accurate_sum
from polymrf.model import FactorGraph
from polymrf.model.terms import GraphCosts, cost_under
from polymrf.rounding import sum_error

_WIDEST_BAND = 8  # beyond this radius, a linear cost takes two passes in place of one for each distance


class Moved(NamedTuple):
    """Pair e moves ``unit * values[start[e] + label]`` to its first variable."""

    values: np.ndarray
    start: np.ndarray
    unit: float

    @classmethod
    def of(cls, duals: LocalDuals) -> "Moved":
        return cls(duals.values, duals.start[::2].copy(), float(duals.unit))

    def of_pairs(self, pairs: np.ndarray) -> "Moved":
        return self._replace(start=self.start[pairs])

    def duals(self, graph: FactorGraph) -> LocalDuals:
        start = np.full(2 * len(self.start), -1)
        start[::2] = self.start
        return LocalDuals(graph.n_labels, graph.pairs.ends.ravel(), start, self.values, self.unit)


class Prices(NamedTuple):
    """By variable: its least price, and how far above that the next is."""

    least: np.ndarray
    margin: np.ndarray
    bound: float  # on the excess, with rounding counted against it


def priced(graph: FactorGraph, moved: Moved) -> Prices:
    """Price the labels that survive arc consistency."""
    least, margin, sizes = np.zeros((3, graph.n_variables))
    scratch = np.empty(len(graph.unary)), *np.empty((2, graph.n_labels.max()))
    _price(graph.costs, moved, graph.supported, least, margin, sizes, *scratch)
    return Prices(least, margin, accurate_sum(least) - float(sum_error(1, sizes.sum())))


def shortfalls(graph: FactorGraph, moved: Moved, prices: Prices, labels: np.ndarray) -> np.ndarray:
    """Share a labelling's gap among the variables: what each pays, with its pairs to earlier ones, beyond its least."""
    paid = -prices.least
    _add_paid(graph.costs, moved, labels, paid)
    return paid


@view
def labels_of(costs: GraphCosts, variable: int, flat: np.ndarray) -> np.ndarray:
    return flat[costs.label_start[variable] : costs.label_start[variable + 1]]


@kernel(allocates=False, inline=True)
def lowest(values: np.ndarray) -> float:
    least = np.inf
    for value in values:
        least = min(least, value)
    return least


@kernel(allocates=False, inline=True)
def own_excess(costs: GraphCosts, allowed: np.ndarray, out: np.ndarray) -> None:
    for variable in range(len(costs.n_labels)):
        for label in range(np.uint64(costs.label_start[variable]), np.uint64(costs.label_start[variable + 1])):
            out[label] = costs.unary[label] - costs.least[variable] if allowed[label] else np.inf


@kernel(allocates=False)
def _price(
    costs: GraphCosts,
    moved: Moved,
    allowed: np.ndarray,
    least: np.ndarray,
    margin: np.ndarray,
    sizes: np.ndarray,
    prices: np.ndarray,
    source: np.ndarray,
    out: np.ndarray,
) -> None:
    """`sizes` gets the size of what each least price sums, times the roundings, which `least` counts at first."""
    own_excess(costs, allowed, prices)
    for pair in range(len(moved.start)):
        u, v = costs.pairs.ends[pair, 0], costs.pairs.ends[pair, 1]
        first, second, largest = labels_of(costs, u, prices), labels_of(costs, v, prices), 0.0
        values = moved.values[moved.start[pair] :]
        for label in range(np.uint64(len(first))):
            amount = values[label] * moved.unit if first[label] < np.inf else 0.0
            source[label] = -amount if first[label] < np.inf else np.inf
            first[label], largest = first[label] + amount, max(largest, abs(amount))
        roundings = convolve(costs, pair, False, source, out)
        for label in range(np.uint64(len(second))):
            second[label] += out[label]
        sizes[u], sizes[v] = sizes[u] + largest, sizes[v] + largest
        least[u], least[v] = least[u] + 1, least[v] + roundings
    for variable in range(len(least)):
        best = runner_up = np.inf
        for price in labels_of(costs, variable, prices):
            best, runner_up = min(best, price), min(runner_up, max(best, price))
        # Only the multipliers can be negative, so the summands' sizes exceed their sum by at most twice theirs.
        sizes[variable] = (least[variable] + 3) * (abs(best) + 2 * sizes[variable])
        least[variable], margin[variable] = best, runner_up - best


@kernel(allocates=False, inline=True)
def convolve(costs: GraphCosts, pair: int, backwards: bool, source: np.ndarray, out: np.ndarray) -> int:
    """Set ``out[b]`` to the least of ``source[a]`` plus the pair's excess at (a, b), or at (b, a) if `backwards`.

    Return the most roundings that one of those sums goes through.
    """
    pairs, floor = costs.pairs, costs.least[len(costs.n_labels) + pair]
    kind, weight, cap, start = (
        pairs.kind[pair],
        pairs.weight[pair],
        pairs.cap[pair],
        costs.tables.start[pairs.table[pair]],
    )
    width, pool = costs.n_labels[pairs.ends[pair, 1]], costs.tables.values
    n_sources, n_out = costs.n_labels[pairs.ends[pair, int(backwards)]], costs.n_labels[pairs.ends[pair, 1 - backwards]]
    if kind not in (LINEAR, QUADRATIC, PROFILE, SCALED_PROFILE):
        out[:n_out] = np.inf
        for a in range(n_sources):
            for b in range(n_out if source[a] < np.inf else 0):
                cost = pair_cost(kind, weight, cap, pool, start, width, b if backwards else a, a if backwards else b)
                out[np.uint64(b)] = min(out[np.uint64(b)], cost - floor + source[a])
        return 3
    size = max(n_sources, n_out)
    reach = size if kind == PROFILE else np.floor(np.sqrt(cap)) + 1 if kind == QUADRATIC else np.ceil(cap)
    radius = int(min(max(reach, 1), size)) - 1
    source[n_sources:size] = np.inf
    near, roundings = pair_cost(kind, weight, cap, pool, start, width, 0, 0) - floor, 3
    for label in range(np.uint64(size)):
        out[label] = source[label] + near
    if kind == LINEAR and weight >= 0 and radius > _WIDEST_BAND:
        for label in range(1, size):
            out[label] = min(out[label], out[label - 1] + weight)
        for label in range(size - 2, -1, -1):
            out[label] = min(out[label], out[label + 1] + weight)
        roundings += size
    else:
        for distance in range(1, radius + 1):
            cost = pair_cost(kind, weight, cap, pool, start, width, 0, distance) - floor
            _lower(out, source[distance:size], cost)
            _lower(out[distance:], source[: size - distance], cost)
    # Beyond the radius the cost is constant.
    far, left, right = pair_cost(kind, weight, cap, pool, start, width, 0, size - 1) - floor, np.inf, np.inf
    for label in range(size - radius - 1):
        left, right = min(left, source[np.uint64(label)]), min(right, source[np.uint64(size - 1 - label)])
        onward, back = np.uint64(label + radius + 1), np.uint64(size - 2 - label - radius)
        out[onward] = min(out[onward], left + far)
        out[back] = min(out[back], right + far)
    return roundings


@kernel(allocates=False, inline=True)
def _lower(out: np.ndarray, source: np.ndarray, cost: float) -> None:
    for label in range(np.uint64(len(source))):
        out[label] = min(out[label], source[label] + cost)


@kernel(allocates=False)
def _add_paid(costs: GraphCosts, moved: Moved, labels: np.ndarray, paid: np.ndarray) -> None:
    for variable in range(len(labels)):
        paid[variable] += cost_under(costs, variable, labels) - costs.least[variable]
    for pair in range(len(moved.start)):
        u, v, term = costs.pairs.ends[pair, 0], costs.pairs.ends[pair, 1], len(labels) + pair
        amount = moved.values[moved.start[pair] + labels[u]] * moved.unit
        paid[u] += amount
        paid[v] += cost_under(costs, term, labels) - costs.least[term] - amount
