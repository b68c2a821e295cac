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


def network_of(graph: FactorGraph) -> Network:
    """Visit the variables by number if each but the first then has an earlier neighbour, and else breadth first."""
    n = graph.n_variables
    scope, start = graph.scopes[0][n:], graph.scopes[1][n:] - n
    term, message_start = np.arange(len(start) - 1).repeat(np.diff(start)), starts_of(graph.n_labels[scope])
    require_memory(8 * message_start[-1], "Passing messages")
    links, link_start = bucket_order(scope, n)
    order, position, rank = np.arange(n), np.arange(n), np.full(len(scope), MIDDLE, np.uint8)
    if np.count_nonzero(np.bincount(np.delete(scope, start[:-1]), minlength=n) == 0) > 1:
        _breadth_first(scope, start, term, links, link_start, order, position)
    for side, extreme in (FIRST, np.minimum), (LAST, np.maximum):
        rank[position[scope] == extreme.reduceat(position[scope], start[:-1])[term]] = side
    n_earlier = np.where(rank == FIRST, 1, np.bincount(scope[rank != FIRST], minlength=n)[scope])
    weight = np.floor(1 / _WEIGHT_UNIT / np.maximum.reduceat(n_earlier, start[:-1])) * _WEIGHT_UNIT
    return Network(scope, start, term, rank, message_start, links, link_start, order, weight)


@kernel(allocates=False)
def _breadth_first(
    scope: np.ndarray,
    start: np.ndarray,
    term: np.ndarray,
    links: np.ndarray,
    link_start: np.ndarray,
    order: np.ndarray,
    position: np.ndarray,
) -> None:
    for variable in range(len(position)):
        position[variable] = -1
    count = root = 0
    for head in range(len(order)):
        if head == count:
            while position[root] >= 0:
                root += 1
            order[count], position[root], count = root, count, count + 1
        for link in links[link_start[order[head]] : link_start[order[head] + 1]]:
            for other in scope[start[term[link]] : start[term[link] + 1]]:
                if position[other] < 0:
                    order[count], position[other], count = other, count, count + 1
