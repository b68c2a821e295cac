"""A graph's terms as message passing visits them, and the weights of tree-reweighted sum-product."""

from typing import NamedTuple

import numpy as np

from polymrf.arrays import require_memory, starts_of
from polymrf.kernels import kernel
from polymrf.kernels.buckets import bucket_order
from polymrf.model import FactorGraph

FIRST, MIDDLE, LAST = range(3)
_WEIGHT_UNIT = 2.0**-30  # so that weights add up exactly


class Network(NamedTuple):
    """A *link* is a place in `scope`, which holds the pairs' and then the factors' variables.

    Variables are visited in `order`, and a link's `rank` says where its variable comes among its term's. Each variable
    shares a weight of 1 among the terms in which it is not first, and a term's `weight` is the least that it gets.
    """

    scope: np.ndarray
    scope_start: np.ndarray
    term: np.ndarray  # by link, as are the next two
    rank: np.ndarray
    message_start: np.ndarray
    links: np.ndarray  # by variable
    link_start: np.ndarray
    order: np.ndarray
    weight: np.ndarray

    def fits(self, graph: FactorGraph) -> bool:
        (scope, start), n = graph.scopes, graph.n_variables
        is_alike = n == len(self.order) and np.array_equal(start[n:] - n, self.scope_start)
        sizes = np.diff(self.message_start)
        return is_alike and np.array_equal(scope[n:], self.scope) and np.array_equal(graph.n_labels[self.scope], sizes)


def network_of(graph: FactorGraph, allowed: np.ndarray) -> Network:
    """Visit the variables by number if each but the first then has an earlier neighbour, and else breadth first.

    Those with one allowed label come last, and can give every term a whole weight.
    """
    n, is_free = graph.n_variables, np.add.reduceat(allowed, graph.label_start[:-1], dtype=np.int64) > 1
    scope, start = graph.scopes[0][n:], graph.scopes[1][n:] - n
    term, message_start = np.arange(len(start) - 1).repeat(np.diff(start)), starts_of(graph.n_labels[scope])
    require_memory(8 * message_start[-1], "Passing messages")
    links, link_start = bucket_order(scope, n)
    order, rank = np.append(np.flatnonzero(is_free), np.flatnonzero(~is_free)), np.empty(len(scope), np.uint8)
    position, n_earlier = np.empty(n, np.int64), np.empty(n, np.int64)
    _rank_links(scope, start, order, position, rank, n_earlier)
    if np.count_nonzero(is_free & (n_earlier == 0)) > 1:
        _breadth_first(scope, start, term, links, link_start, order[: is_free.sum()], ~is_free)
        _rank_links(scope, start, order, position, rank, n_earlier)
    shares = np.where(rank == FIRST, 1, np.where(is_free, n_earlier, 1)[scope])
    weight = np.floor(1 / _WEIGHT_UNIT / np.maximum.reduceat(shares, start[:-1])) * _WEIGHT_UNIT
    return Network(scope, start, term, rank, message_start, links, link_start, order, weight)


@kernel(allocates=False)
def _rank_links(
    scope: np.ndarray, start: np.ndarray, order: np.ndarray, position: np.ndarray, rank: np.ndarray, count: np.ndarray
) -> None:
    """Fill in the ranks, and `count` the terms in which each variable is not first."""
    for place in range(len(order)):
        position[order[place]], count[place] = place, 0
    for term in range(len(start) - 1):
        first = last = start[term]
        for link in range(start[term], start[term + 1]):
            rank[link], count[scope[link]] = MIDDLE, count[scope[link]] + 1
            first = link if position[scope[link]] < position[scope[first]] else first
            last = link if position[scope[link]] > position[scope[last]] else last
        rank[first], rank[last], count[scope[first]] = FIRST, LAST, count[scope[first]] - 1


@kernel(allocates=False)
def _breadth_first(
    scope: np.ndarray,
    start: np.ndarray,
    term: np.ndarray,
    links: np.ndarray,
    link_start: np.ndarray,
    order: np.ndarray,
    is_seen: np.ndarray,
) -> None:
    count = root = 0
    for head in range(len(order)):
        if head == count:
            while is_seen[root]:
                root += 1
            order[count], is_seen[root], count = root, True, count + 1
        for link in links[link_start[order[head]] : link_start[order[head] + 1]]:
            for other in scope[start[term[link]] : start[term[link] + 1]]:
                if not is_seen[other]:
                    order[count], is_seen[other], count = other, True, count + 1
