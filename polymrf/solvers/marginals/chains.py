"""Covering the pairs with long simple paths. On an image they are the rows and the columns.

A *layer* is a set of chains that share no variable. An *arc* is twice a pair's number, plus 1 if it is walked from its
second variable.
"""

from typing import NamedTuple

import numpy as np

from polymrf.arrays import ranges, starts_of
from polymrf.kernels import kernel
from polymrf.kernels.buckets import bucket_order
from polymrf.model import FactorGraph

LAST_LAYER = 62  # takes all chains that are left over, and so is no true layer
# By what factor consecutive steps of a monotonic chain may differ, and the share of the pairs that must then follow
# another. The first suits a whole grid, and the second one with a mask or with further terms.
_LINKINGS = (1, 0.9), (2, 0.6)
_MOST_TRIED = 16  # arcs, for one step of a walk


class Chains(NamedTuple):
    """Chain c has ``arcs[start[c]:start[c + 1]]``, each of which starts where the one before ends."""

    arcs: np.ndarray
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
        return Chains(self.arcs[ranges(self.start[chains], sizes)], starts_of(sizes), np.array([0, len(chains)]))


def chains_of(graph: FactorGraph) -> Chains:
    """Take monotonic chains (Kolmogorov 2006) if the variables' order makes those long, and otherwise walk."""
    ends, n, m = np.ascontiguousarray(graph.pairs.ends), graph.n_variables, graph.n_pairs
    arriving, arcs, start = bucket_order(ends[:, 1], n), np.empty(m, np.int64), np.zeros(m + 1, np.int64)
    for stretch, least_linked in _LINKINGS:
        following, is_first = np.full(m, -1), np.ones(m, bool)
        _link(ends, *arriving, stretch, following, is_first)
        if m - (count := np.count_nonzero(is_first)) >= least_linked * m:
            _list(following, np.flatnonzero(is_first), arcs, start)
            break
    else:
        (leaving, first), stamps = bucket_order(ends.ravel(), n), np.full((2, n), -1)
        count = _walk(ends.ravel(), leaving, first, first[:-1].copy(), np.zeros(m, bool), stamps, arcs, start)
    layer, chains = np.empty(count, np.int64), Chains(arcs, start[: count + 1], start[:0])
    _colour(ends, chains, np.zeros(n, np.int64), layer)
    order, layer_start = bucket_order(layer, layer.max(initial=-1) + 1)
    return chains.subset(order)._replace(layer_start=np.unique(layer_start))


@kernel(allocates=False)
def _link(
    ends: np.ndarray, arriving: np.ndarray, start: np.ndarray, stretch: int, following: np.ndarray, is_first: np.ndarray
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
            turns = max(behind, ahead) > stretch * min(behind, ahead)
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
def _list(following: np.ndarray, first: np.ndarray, arcs: np.ndarray, start: np.ndarray) -> None:
    place = 0
    for chain, pair in enumerate(first):
        while pair >= 0:
            arcs[place], pair, place = 2 * pair, following[pair], place + 1
        start[chain + 1] = place


@kernel(allocates=False)
def _walk(
    tails: np.ndarray,
    leaving: np.ndarray,
    first: np.ndarray,
    unused: np.ndarray,
    is_used: np.ndarray,
    stamps: np.ndarray,
    arcs: np.ndarray,
    start: np.ndarray,
) -> int:
    """Grow each chain at one end and then at the other, away from its earlier variables if it can. Count the chains."""
    (visited, passed), count, end = (stamps[0], stamps[1]), 0, 0
    for seed in range(len(is_used)):
        if is_used[seed]:
            continue
        arcs[end], is_used[seed], end = 2 * seed, True, end + 1
        visited[tails[2 * seed]] = visited[tails[2 * seed + 1]] = count
        for is_second in False, True:
            while True:
                here, chosen = tails[arcs[end - 1] ^ 1], -1
                while unused[here] < first[here + 1] and is_used[leaving[unused[here]] >> 1]:
                    unused[here] += 1
                for arc in leaving[unused[here] : min(unused[here] + _MOST_TRIED, first[here + 1])]:
                    if not is_used[arc >> 1] and visited[tails[arc ^ 1]] != count:
                        chosen = arc if chosen < 0 or passed[tails[arc ^ 1]] != count else chosen
                for arc in leaving[first[here] : min(first[here] + _MOST_TRIED, first[here + 1])]:
                    passed[tails[arc ^ 1]] = count
                if chosen < 0:
                    break
                arcs[end], is_used[chosen >> 1], visited[tails[chosen ^ 1]], end = chosen, True, count, end + 1
            for place in range(0 if is_second else (end - start[count] + 1) // 2):
                low, high = start[count] + place, end - 1 - place
                arcs[low], arcs[high] = arcs[high] ^ 1, arcs[low] ^ 1
        count += 1
        start[count] = end
    return count


@kernel(allocates=False)
def _colour(ends: np.ndarray, chains: Chains, taken: np.ndarray, layer: np.ndarray) -> None:
    """Give each chain the first layer that is free at all its variables. Layer 0 is for rows."""
    for chain in range(len(layer)):
        arcs = chains.arcs[chains.start[chain] : chains.start[chain + 1]]
        used, layer[chain] = int(ends[arcs[0] >> 1, 1] - ends[arcs[0] >> 1, 0] > 1), 0
        for arc in arcs:
            used |= taken[ends[arc >> 1, 0]] | taken[ends[arc >> 1, 1]]
        while used >> layer[chain] & 1 and layer[chain] < LAST_LAYER:
            layer[chain] += 1
        for arc in arcs:
            taken[ends[arc >> 1, 0]] |= 1 << layer[chain]
            taken[ends[arc >> 1, 1]] |= 1 << layer[chain]


@kernel(allocates=False)
def _number(ends: np.ndarray, chains: Chains, low: int, high: int, number: np.ndarray) -> None:
    for chain in range(low, high):
        for arc in chains.arcs[chains.start[chain] : chains.start[chain + 1]]:
            number[ends[arc >> 1, 0]] = number[ends[arc >> 1, 1]] = chain
