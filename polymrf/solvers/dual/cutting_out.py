"""Cutting a region out of a pairwise graph, by dual decomposition.

A pair that is *cut* gives way to costs on its two ends, whose sum is nowhere above the pair's own. The least energies
of the pieces then add up to a bound, and their labellings meet it if they pay each cut pair no more than that sum.
"""

from typing import NamedTuple

import numpy as np

from polymrf.arrays import ranges, starts_of
from polymrf.evidence.steps import CONSISTENT, Steps, step
from polymrf.kernels import kernel
from polymrf.kernels.sums import accurate_sum
from polymrf.model import FactorGraph
from polymrf.model.subgraphs import Piece, piece_of
from polymrf.model.terms import GraphCosts, cost_under
from polymrf.rounding import sum_error
from polymrf.solvers.dual.prices import Moved, convolve, labels_of, lowest, own_excess

_COLLAR = 4  # rings round a region, whose slack holds its border in place
_HANDED_ON = 0.9  # of that slack; the rest keeps a variable's own label decided


def distances(graph: FactorGraph, sources: np.ndarray, most: int) -> np.ndarray:
    """Return how many pairs each variable is from a mask, or ``most + 1`` if that is more."""
    distance = np.where(sources, 0, most + 1).astype(np.int32)
    _search_breadth_first(graph.pairs.ends, *graph.incidence, most, distance, np.empty(len(distance), np.int64))
    return distance


class Cut(NamedTuple):
    """What the `pairs` between a region and the rest give to their first ends and to their second, by label."""

    source: FactorGraph
    pairs: np.ndarray
    first: Moved
    second: np.ndarray
    second_start: np.ndarray
    unary: np.ndarray  # the source's excess, with those added
    offset: float  # the sum of each variable's least, with rounding counted against it
    roundings: float  # the most that one of those sums goes through

    def bound(self, excess: float) -> float:
        """Turn a bound on the pieces' excesses together into one on the source's."""
        return self.offset + excess - sum_error(4, abs(self.offset)) - sum_error(self.roundings + 4, excess)

    def untrue_ends(self, labels: np.ndarray) -> np.ndarray:
        """Return the ends of the pairs for which a labelling pays more than the ends were given."""
        more = np.empty(len(self.pairs), np.bool_)
        _mark_untrue(self.source.costs, self.pairs, self.first, self.second, self.second_start, labels, more)
        return self.source.pairs.ends[self.pairs[more]].ravel()

    def piece(self, inside: np.ndarray) -> Piece:
        """Return the region or the rest."""
        return piece_of(self.source, inside, self.unary)

    @property
    def steps(self) -> Steps:
        n_labels = self.source.n_labels[self.source.pairs.ends[self.pairs, 0]]
        return CONSISTENT, step("detach", self.pairs, self.first.values[ranges(self.first.start, n_labels)])


def hold_border(graph: FactorGraph, moved: Moved, region: np.ndarray, part: np.ndarray) -> None:
    """Let the variables round a `part` of the region hand their slack inwards, which lowers no bound.

    This changes the multipliers, which must be `spliced` ones.
    """
    distance = distances(graph, part, _COLLAR)
    collar = np.flatnonzero((distance <= _COLLAR) & ~region)
    collar, scratch = collar[np.argsort(-distance[collar], stable=True)], np.empty((3, graph.n_labels.max()))
    _funnel(graph.costs, *graph.incidence, moved, graph.supported, distance, collar, *scratch)


def cut_out(graph: FactorGraph, moved: Moved, region: np.ndarray) -> Cut:
    """Cut the pairs round a region, by `spliced` multipliers."""
    ends, unary, least = graph.pairs.ends, np.empty(len(graph.unary)), np.empty(graph.n_variables)
    pairs = np.flatnonzero(region[ends[:, 0]] != region[ends[:, 1]])
    start, scratch = starts_of(graph.n_labels[ends[pairs, 1]]), np.empty((2, graph.n_labels.max()))
    first, second = moved.of_pairs(pairs), np.empty(start[-1])
    sizes, most = _cut(graph.costs, graph.supported, graph.incidence[1], pairs, first, second, unary, least, *scratch)
    return Cut(graph, pairs, first, second, start, unary, accurate_sum(least) - sum_error(1, sizes), most)


def spliced(graph: FactorGraph, moved: Moved, *changes: tuple[np.ndarray, Moved]) -> Moved:
    """Return new multipliers, as floats with a unit of 1, in which each change gives some pairs others."""
    start = starts_of(graph.n_labels[graph.pairs.ends[:, 0]])
    values = np.empty(start[-1])
    for pairs, source in (np.arange(graph.n_pairs), moved), *changes:
        _copy(source, pairs, start, values)
    return Moved(values, start[:-1], 1.0)


@kernel(allocates=False)
def _copy(source: Moved, pairs: np.ndarray, start: np.ndarray, values: np.ndarray) -> None:
    for number, pair in enumerate(pairs):
        given, out = source.values[source.start[number] :], values[start[pair] : start[pair + 1]]
        for label in range(np.uint64(len(out))):
            out[label] = given[label] * source.unit


@kernel(allocates=False)
def _search_breadth_first(
    ends: np.ndarray, incident: np.ndarray, start: np.ndarray, most: int, distance: np.ndarray, queue: np.ndarray
) -> None:
    head = tail = 0
    for variable in range(len(distance)):
        queue[tail] = variable
        tail += distance[variable] == 0 and tail + 1 < len(queue)
    while head < tail and distance[queue[head]] < most:
        variable, head = queue[head], head + 1
        for pair in incident[start[variable] : start[variable + 1]]:
            other = ends[pair, 0] + ends[pair, 1] - variable
            if distance[other] > most:
                distance[other], queue[tail], tail = distance[variable] + 1, other, tail + 1


@kernel(allocates=False, inline=True)
def _pass_across(
    costs: GraphCosts,
    pair: int,
    backwards: bool,
    taken: np.ndarray,
    allowed: np.ndarray,
    source: np.ndarray,
    out: np.ndarray,
) -> int:
    """Find what a pair has left for one end, once the other's allowed labels have `taken` this much."""
    usable = labels_of(costs, costs.pairs.ends[pair, int(backwards)], allowed)
    for label in range(np.uint64(len(usable))):
        source[label] = -taken[label] if usable[label] else np.inf
    return convolve(costs, pair, backwards, source, out)


@kernel(allocates=False)
def _funnel(
    costs: GraphCosts,
    incident: np.ndarray,
    start: np.ndarray,
    moved: Moved,
    allowed: np.ndarray,
    distance: np.ndarray,
    collar: np.ndarray,
    slack: np.ndarray,
    source: np.ndarray,
    out: np.ndarray,
) -> None:
    """Let each variable in turn take its pairs' least costs, and share them among the pairs that lead inwards."""
    ends = costs.pairs.ends
    for variable in collar:
        usable, pairs, n_inwards = (
            labels_of(costs, variable, allowed),
            incident[start[variable] : start[variable + 1]],
            0,
        )
        for label in range(len(usable)):
            slack[label] = costs.unary[costs.label_start[variable] + label] if usable[label] else np.inf
        for pair in pairs:
            values = moved.values[moved.start[pair] :]
            _pass_across(costs, pair, False, values, allowed, source, out)
            if ends[pair, 0] == variable:
                _pass_across(costs, pair, True, out, allowed, source, out)
                for label in range(len(usable)):
                    values[label] = out[label] if usable[label] else 0.0
            for label in range(len(usable)):
                slack[label] += out[label]
            n_inwards += distance[ends[pair, 0] + ends[pair, 1] - variable] < distance[variable]
        best = slack[: len(usable)].argmin()
        for pair in pairs:
            other, values = ends[pair, 0] + ends[pair, 1] - variable, moved.values[moved.start[pair] :]
            if distance[other] >= distance[variable]:
                continue
            if other < variable:
                _pass_across(costs, pair, False, values, allowed, source, out)
            kept = out if other < variable else values
            level = kept[best]
            for label in range(len(usable)):
                amount = kept[label] - level - _HANDED_ON / n_inwards * (slack[label] - slack[best])
                kept[label] = amount if usable[label] else 0.0
            if other < variable:
                _pass_across(costs, pair, True, out, allowed, source, out)
                for label, is_usable in enumerate(labels_of(costs, other, allowed)):
                    values[label] = out[label] if is_usable else 0.0


@kernel(allocates=False)
def _cut(
    costs: GraphCosts,
    allowed: np.ndarray,
    start: np.ndarray,
    pairs: np.ndarray,
    first: Moved,
    second: np.ndarray,
    unary: np.ndarray,
    least: np.ndarray,
    source: np.ndarray,
    out: np.ndarray,
) -> tuple[float, float]:
    """Return the sizes of the multipliers and least costs, times their roundings, and the most roundings of any cost.

    `least` counts each variable's at first.
    """
    own_excess(costs, allowed, unary)
    least[:], filled, sizes, most = 0.0, 0, 0.0, 0.0
    for number, pair in enumerate(pairs):
        u, v, largest = costs.pairs.ends[pair, 0], costs.pairs.ends[pair, 1], 0.0
        given, at_u, at_v = first.values[first.start[number] :], labels_of(costs, u, unary), labels_of(costs, v, unary)
        for label in range(len(at_u)):
            if at_u[label] < np.inf:
                at_u[label], largest = at_u[label] + given[label], max(largest, abs(given[label]))
        roundings = _pass_across(costs, pair, False, given, allowed, source, out)
        for label in range(len(at_v)):
            second[filled], at_v[label], filled = out[label], at_v[label] + out[label], filled + 1
        sizes += (roundings + start[u + 1] - start[u] + start[v + 1] - start[v]) * 2 * largest
        least[u], least[v] = least[u] + 1, max(least[v], roundings) + 1
    for variable in range(len(least)):
        count, least[variable] = least[variable], lowest(labels_of(costs, variable, unary))
        sizes, most = sizes + count * abs(least[variable]), max(most, count)
    return sizes, most


@kernel(allocates=False)
def _mark_untrue(
    costs: GraphCosts,
    pairs: np.ndarray,
    first: Moved,
    second: np.ndarray,
    second_start: np.ndarray,
    labels: np.ndarray,
    more: np.ndarray,
) -> None:
    for number, pair in enumerate(pairs):
        term, u, v = len(labels) + pair, costs.pairs.ends[pair, 0], costs.pairs.ends[pair, 1]
        cost, given = cost_under(costs, term, labels) - costs.least[term], first.values[first.start[number] + labels[u]]
        taken = second[second_start[number] + labels[v]]
        more[number] = cost - given - taken > sum_error(costs.n_labels[v], abs(given) + abs(taken))
