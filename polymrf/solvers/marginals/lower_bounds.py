"""Lower bounds on min-marginals from multipliers of the local polytope, at O(labels) an edge for structured costs.

The multipliers write the excess as a bound B, plus a nonnegative *price* for each label, plus what is left of each
term, which is not negative either. Every variable shares its prices equally among the chains and higher-order terms
that it is in. So a labelling with ``x[i] = a`` costs at least B plus the min-marginals of those through i, as in
tree-reweighted message passing (Wainwright, Jaakkola and Willsky 2005).

That drops all the chains that miss i. But one that crosses a chain through i costs at least its own min-marginal at
the crossing, which can be added to that variable's prices. It is counted once if it crosses that chain nowhere else,
and is shared among the layers that it can cross. On a stereo model, this makes margins about four times larger.
"""

import math
from itertools import combinations

import numpy as np

from polymrf.arrays import ranges, require_memory, starts_of
from polymrf.evidence import LocalDuals
from polymrf.kernels import kernel
from polymrf.kernels.hints import unchecked
from polymrf.kernels.sums import accurate_sum
from polymrf.model import FactorGraph
from polymrf.model.connectivity import pieces
from polymrf.model.terms import GraphCosts
from polymrf.rounding import sum_error
from polymrf.solvers.dual.prices import Moved, labels_of, lowest, own_excess
from polymrf.solvers.marginals.chains import Chains
from polymrf.solvers.marginals.messages import Shifts, move_multipliers, scratch_for
from polymrf.solvers.marginals.sweeps import Sweeper, chain_roundings, degrees, step_roundings

_MOST_CROSSED = 4  # layers; of more, only the first two cross


def dual_lower_bounds(sweep: Sweeper, chains: Chains, duals: LocalDuals | None, out: np.ndarray) -> None:
    """Raise `out` to bounds on the least excess with each label. Arc consistency must leave every variable one."""
    graph = sweep.run.graph
    assert graph.supported is not None
    n, size, duals = graph.n_variables, len(graph.unary), _finite(graph, duals)
    crossed = 0 if chains.n_layers < 2 else chains.n_layers if chains.n_layers <= _MOST_CROSSED else 2
    rest_start = starts_of(graph.n_labels[graph.pairs.ends[:, 1]])
    require_memory(8 * (rest_start[-1] + (crossed + 4) * size), "Bracketing the min-marginals")
    shifts = Shifts(
        Moved(np.ascontiguousarray(duals.values), duals.start[: 2 * graph.n_pairs : 2].copy(), float(duals.unit)),
        np.empty(rest_start[-1]),
        rest_start,
    )
    prices, sizes, barred = np.empty(size), np.zeros(n), np.zeros(n, bool)
    barred[graph.label_start.searchsorted(np.flatnonzero(~graph.supported), "right") - 1] = True
    _start_prices(graph.costs, graph.supported, prices)
    arrays = shifts, barred, prices, sizes, *scratch_for(graph.n_labels.max())
    if not sweep.by_pairs(lambda low, high: move_multipliers(graph.costs, low, high, *arrays)):
        return
    factors = _Factors(graph, duals) if graph.n_factors else None
    bound = 0.0 if factors is None else factors.move(prices, sizes)

    degree, shares, least = degrees(graph), np.empty(size), np.empty(n)
    _share(graph.costs, np.maximum(degree - _passed_through(graph, chains), 1), prices, least, shares)
    error = sum_error(1, (degree + 2 * step_roundings(graph)) @ (2 * sizes + np.abs(least)))
    if factors is not None:
        factors.pass_messages(shares, prices)
    sweep.pass_messages(chains, range(crossed, chains.n_layers), shifts, shares, prices)
    if crossed:
        own = np.zeros((crossed, size))
        for layer in range(crossed):
            sweep.pass_messages(chains, range(layer, layer + 1), shifts, shares, own[layer])
        _cross(graph.costs, _crossings(graph, chains, crossed), shares, own, np.empty((crossed, graph.n_labels.max())))
        for layer in range(crossed):
            sweep.pass_messages(chains, range(layer, layer + 1), shifts, own[layer], prices)
    if math.isfinite(bound := bound + accurate_sum(least) - error):
        kept = 1 - sum_error(2 * chain_roundings(graph, chains), 1.0)
        _raise(prices, kept, bound - sum_error(4, abs(bound)), graph.integral, out)


def _finite(graph: FactorGraph, duals: LocalDuals | None) -> LocalDuals:
    """Any multipliers give a bound, so zeros stand in for those that are missing."""
    if duals is None or (duals.values.dtype.kind == "f" and not np.isfinite(duals.values.sum())):
        links = 2 * graph.n_pairs + len(graph.factors.scope)
        zeros = np.zeros(graph.n_labels.max(), np.int32)
        return LocalDuals(graph.n_labels, graph.scopes[0][graph.n_variables :], np.zeros(links, np.int64), zeros)
    return duals


def _passed_through(graph: FactorGraph, chains: Chains) -> np.ndarray:
    """Count the chains that have two pairs at each variable."""
    inner = np.delete(chains.arcs, chains.start[:-1])
    return np.bincount(graph.pairs.ends.ravel()[inner], minlength=graph.n_variables)


def _crossings(graph: FactorGraph, chains: Chains, count: int) -> np.ndarray:
    """By layer and variable: the share of its chain's min-marginal that each of the other layers may take there."""
    numbers = np.array([chains.numbers(graph, layer) for layer in range(count)])
    share = (numbers >= 0) / (count - 1)
    for first, second in combinations(numbers, 2):
        share[:, _meet_again(first, second)] = 0.0
    for layer in range(count if count == 3 else 0):  # in a volume, a chain meets the plane of the other two just once
        others = np.delete(
            chains.arcs[: chains.start[chains.layer_start[3]]],
            slice(*chains.start[chains.layer_start[layer : layer + 2]]),
        )
        planes = pieces(graph.pairs.ends.take(others >> 1, axis=0), np.ones(graph.n_variables, bool))
        share[layer, (share[layer] > 0) & ~_meet_again(numbers[layer], planes)] = 1.0
    return share


def _meet_again(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Mark the variables that have the same two numbers as another, neither of them -1."""
    keys = np.where((first >= 0) & (second >= 0), first * (second.max() + 1) + second, -1)
    ordered = np.sort(keys)
    return np.isin(keys, ordered[1:][(ordered[1:] == ordered[:-1]) & (ordered[1:] >= 0)])


class _Factors:
    """The higher-order terms, less their multipliers."""

    def __init__(self, graph: FactorGraph, duals: LocalDuals) -> None:
        scope, self._graph = graph.factors.scope, graph
        self._labels = ranges(graph.label_start[scope], graph.n_labels[scope])
        self._start = starts_of(graph.n_labels[scope])
        self._moved = duals.values[ranges(duals.start[2 * graph.n_pairs :], graph.n_labels[scope])] * float(duals.unit)

    def move(self, prices: np.ndarray, sizes: np.ndarray) -> float:
        """Add the multipliers to the prices, and return at most the sum of the least that each term has left."""
        graph, is_out = self._graph, prices[self._labels] == np.inf
        self._moved[is_out] = 0.0
        prices += np.bincount(self._labels, self._moved, len(prices))
        sizes += np.bincount(graph.factors.scope, np.maximum.reduceat(abs(self._moved), self._start[:-1]), len(sizes))
        left = self._min_marginals(np.where(is_out, np.inf, -self._moved))
        self._least = np.minimum.reduceat(left, self._start[graph.factors.start[:-1]])
        return accurate_sum(self._least) - float(sum_error(2 * step_roundings(graph), np.abs(self._least).sum()))

    def pass_messages(self, shares: np.ndarray, out: np.ndarray) -> None:
        factors, own = self._graph.factors, shares[self._labels]
        totals = self._min_marginals(own - self._moved) - self._least.repeat(np.diff(self._start[factors.start]))
        out += np.bincount(self._labels, totals - np.where(own < np.inf, own, 0.0), len(out))

    def _min_marginals(self, added: np.ndarray) -> np.ndarray:
        out = np.full(len(added), np.inf)
        counter = np.zeros(self._graph.factors.arity.max(), np.int64)
        _minimise_tables(self._graph.costs, self._start, added, counter, out)
        return out


@kernel(allocates=False)
def _start_prices(costs: GraphCosts, allowed: np.ndarray, prices: np.ndarray) -> None:
    own_excess(costs, allowed, prices)


@kernel(allocates=False)
def _share(costs: GraphCosts, count: np.ndarray, prices: np.ndarray, least: np.ndarray, shares: np.ndarray) -> None:
    for variable in range(len(least)):
        own, share, part = labels_of(costs, variable, prices), labels_of(costs, variable, shares), 1 / count[variable]
        least[variable] = floor = lowest(own)
        for label in range(np.uint64(len(own))):
            own[label] -= floor
            share[label] = own[label] * part


@kernel(allocates=False)
def _cross(costs: GraphCosts, weights: np.ndarray, shares: np.ndarray, own: np.ndarray, given: np.ndarray) -> None:
    """Replace each layer's messages by the costs that its variables have in the second round."""
    for variable in range(len(costs.n_labels)):
        first, count = costs.label_start[variable], np.uint64(costs.n_labels[variable])
        share = unchecked(shares, first)
        for layer in range(len(own)):
            weight, costs_in, offer = weights[layer, variable], unchecked(own[layer], first), unchecked(given[layer], 0)
            for label in range(count):
                offer[label] = weight * (share[label] + costs_in[label]) if weight else 0.0
                costs_in[label] = share[label]
        for layer in range(len(own)):
            for other in range(len(own)):
                costs_in, offer = unchecked(own[layer], first), unchecked(given[other], 0)
                for label in range(count * np.uint64(other != layer)):
                    costs_in[label] += offer[label]


@kernel(allocates=False)
def _minimise_tables(
    costs: GraphCosts, start: np.ndarray, added: np.ndarray, counter: np.ndarray, out: np.ndarray
) -> None:
    """Lower `out` to the min-marginals of each factor's excess plus what is `added`. Both are by link and label."""
    factors, first_term = costs.factors, len(costs.least) - len(costs.factors.table)
    for factor, table in enumerate(factors.table):
        links = start[factors.start[factor] : factors.start[factor + 1] + 1]
        for cost in costs.tables.values[costs.tables.start[table] : costs.tables.start[table + 1]]:
            total = cost - costs.least[first_term + factor]
            for axis in range(len(links) - 1):
                total += added[links[axis] + counter[axis]]
            for axis in range(len(links) - 1):
                out[links[axis] + counter[axis]] = min(out[links[axis] + counter[axis]], total)
            for axis in range(len(links) - 2, -1, -1):
                counter[axis] = counter[axis] + 1 if links[axis] + counter[axis] + 1 < links[axis + 1] else 0
                if counter[axis]:
                    break


@kernel(allocates=False)
def _raise(margins: np.ndarray, kept: float, bound: float, is_whole: bool, out: np.ndarray) -> None:
    for label in range(len(out)):
        value = bound + kept * margins[label]
        out[label] = max(out[label], np.ceil(value) if is_whole else value)
