"""Covering the pairs with monotonic chains (Kolmogorov 2006), and passing messages along each to both of its ends.

On an image the chains are the rows and the columns. A *layer* is a set of chains that share no variable.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from polymrf.arrays import ranges, starts_of
from polymrf.budget import Budget
from polymrf.kernels import kernel
from polymrf.kernels.buckets import bucket_order
from polymrf.kernels.threads import run_together
from polymrf.model import FactorGraph
from polymrf.model.kinds import by_pair
from polymrf.solvers.core.run import Run
from polymrf.solvers.marginals.messages import Shifts, pass_along, scratch_for

_LAST_LAYER = 62  # takes all chains that are left over, and so is no true layer
_BATCH_WORK, _PAIR_WORK = 1e6, 16


class Chains(NamedTuple):
    """Chain c has ``pairs[start[c]:start[c + 1]]``, each of which starts where the one before ends."""

    pairs: np.ndarray
    start: np.ndarray
    layer_start: np.ndarray  # by chain

    @property
    def n_layers(self) -> int:
        return len(self.layer_start) - 1

    def numbers(self, graph: FactorGraph, layer: int) -> np.ndarray:
        """Return each variable's chain in this layer, or -1."""
        number, (low, high) = np.full(graph.n_variables, -1), self.layer_start[layer : layer + 2]
        _number(graph.pairs.ends, self, low, high, number)
        return number

    def subset(self, chains: np.ndarray) -> "Chains":
        """Return one layer of these chains."""
        sizes = np.diff(self.start)[chains]
        return Chains(self.pairs[ranges(self.start[chains], sizes)], starts_of(sizes), np.array([0, len(chains)]))


def chains_of(graph: FactorGraph) -> Chains:
    ends, n, m = graph.pairs.ends, graph.n_variables, graph.n_pairs
    following, is_first = np.full(m, -1), np.ones(m, bool)
    _link(ends, *bucket_order(ends[:, 1], n), following, is_first)
    first = np.flatnonzero(is_first)
    layer = np.empty(len(first), np.int64)
    _colour(ends, following, first, np.zeros(n, np.int64), layer)
    order, layer_start = bucket_order(layer, layer.max(initial=-1) + 1)
    chains = Chains(np.empty(m, np.int64), np.zeros(len(first) + 1, np.int64), np.unique(layer_start))
    _list(following, first[order], chains)
    return chains


def message_work(graph: FactorGraph) -> float:
    """Return about what it takes to send one message through every term."""
    widest = float(graph.n_labels.max(initial=0))
    tabled = by_pair(graph.pairs, lambda kind, _: not kind.by_distance, bool)
    sizes = graph.n_labels[graph.pairs.ends[tabled]]
    entries = float(sizes[:, 0] @ sizes[:, 1] + np.diff(graph.tables.start)[graph.factors.table] @ graph.factors.arity)
    return entries / 4 + (graph.n_pairs - len(sizes)) * widest / 2 + _PAIR_WORK * graph.n_pairs / 4


class Sweeper:
    """Calls a kernel on batches of pairs or of chains, until a budget runs out."""

    def __init__(self, run: Run, budget: Budget) -> None:
        self.run, self.budget, self._work = run, budget, message_work(run.graph)
        self._size = max(int(run.graph.n_pairs * _BATCH_WORK / max(self._work, 1)), 1)

    def by_pairs(self, job: Callable[[int, int], object]) -> bool:
        """Call ``job(low, high)`` for all the pairs in order, and say whether that was done in time."""
        count = self.run.graph.n_pairs
        for low in range(0, count, self._size):
            if self._work >= _BATCH_WORK and self.budget.exhausted():
                return False
            job(low, min(low + self._size, count))
        return True

    def _by_chains(self, chains: Chains, layers: range, job: Callable[[int, int], object]) -> bool:
        """The same for these layers' chains, on threads."""
        if self._work < _BATCH_WORK:
            job(chains.layer_start[layers.start], chains.layer_start[layers.stop])
            return True

        def work(_: int) -> None:
            while not self.budget.exhausted() and (batch := next(batches, None)):
                job(*batch)

        with self.run.executor() as executor:
            for layer in layers:
                low, high = chains.layer_start[layer : layer + 2]
                cuts = np.unique(
                    chains.start.searchsorted(np.arange(chains.start[low], chains.start[high], self._size))
                )
                batches = iter(list(pairwise([*cuts, high])))
                is_true_layer = layer + 1 < chains.n_layers or layer < _LAST_LAYER - 1
                run_together(work, self.run.threads if is_true_layer else 1, executor)
                if next(batches, None):
                    return False
        return True

    def pass_messages(self, chains: Chains, layers: range, shifts: Shifts, own: np.ndarray, out: np.ndarray) -> bool:
        """Add to `out` the least that the rest of each chain costs given each label, if variables cost `own`."""
        costs, widest = self.run.graph.costs, self.run.graph.n_labels.max()

        def job(low: int, high: int) -> None:
            pass_along(costs, chains.pairs, chains.start[low : high + 1], shifts, own, out, *scratch_for(widest))

        return self._by_chains(chains, layers, job)


def chain_roundings(graph: FactorGraph, chains: Chains) -> int:
    """Return the most roundings of a cost on its way through a variable's sum and along a chain."""
    longest, busiest = int(np.diff(chains.start).max(initial=0)), int(degrees(graph).max(initial=0))
    return (longest + 1) * step_roundings(graph) + busiest


def step_roundings(graph: FactorGraph) -> int:
    """The same for one message."""
    return int(graph.n_labels.max() + 2 * graph.factors.arity.max(initial=0)) + 10


def degrees(graph: FactorGraph) -> np.ndarray:
    n = graph.n_variables
    return np.bincount(graph.pairs.ends.ravel(), minlength=n) + np.bincount(graph.factors.scope, minlength=n)


@kernel(allocates=False)
def _link(
    ends: np.ndarray, arriving: np.ndarray, start: np.ndarray, following: np.ndarray, is_first: np.ndarray
) -> None:
    """At each variable, match the pairs that end there with those that start, by the length of their steps."""
    end = 0
    for variable in range(len(start) - 1):
        pair, place = end, start[variable + 1] - 1
        while end < len(ends) and ends[end, 0] == variable:
            end += 1
        while pair < end and place >= start[variable]:
            behind, ahead = variable - ends[arriving[place], 0], ends[pair, 1] - variable
            surplus = (end - pair) - (place + 1 - start[variable])
            turns = (behind == 1) != (ahead == 1)  # from a row into a column
            if ahead < behind and (turns or (surplus > 0 and ends[pair + 1, 1] - variable - behind < behind - ahead)):
                pair += 1
            elif behind < ahead and (
                turns or (surplus < 0 and variable - ends[arriving[place - 1], 0] - ahead < ahead - behind)
            ):
                place -= 1
            else:
                following[arriving[place]], is_first[pair] = pair, False
                pair, place = pair + 1, place - 1


@kernel(allocates=False)
def _colour(ends: np.ndarray, following: np.ndarray, first: np.ndarray, taken: np.ndarray, layer: np.ndarray) -> None:
    """Give each chain the first layer that is free at all its variables. Layer 0 is for rows."""
    for chain, head in enumerate(first):
        pair, used = head, taken[ends[head, 0]] | (ends[head, 1] - ends[head, 0] > 1)
        while pair >= 0:
            pair, used = following[pair], used | taken[ends[pair, 1]]
        layer[chain] = 0
        while used >> layer[chain] & 1 and layer[chain] < _LAST_LAYER:
            layer[chain] += 1
        pair = head
        taken[ends[head, 0]] |= 1 << layer[chain]
        while pair >= 0:
            taken[ends[pair, 1]] |= 1 << layer[chain]
            pair = following[pair]


@kernel(allocates=False)
def _list(following: np.ndarray, first: np.ndarray, chains: Chains) -> None:
    place = 0
    for chain, pair in enumerate(first):
        while pair >= 0:
            chains.pairs[place], pair, place = pair, following[pair], place + 1
        chains.start[chain + 1] = place


@kernel(allocates=False)
def _number(ends: np.ndarray, chains: Chains, low: int, high: int, number: np.ndarray) -> None:
    for chain in range(low, high):
        for pair in chains.pairs[chains.start[chain] : chains.start[chain + 1]]:
            number[ends[pair, 0]] = number[ends[pair, 1]] = chain
