"""A pairwise graph with one all-different constraint, laid out so that every cost is read along a row."""

from typing import NamedTuple

import numpy as np

from polymrf.arrays import require_memory, starts_of
from polymrf.kernels import kernel
from polymrf.kernels.buckets import bucket_order
from polymrf.kernels.hints import peek
from polymrf.kernels.pairwise import SCALED_TABLE, TABLE, pair_cost
from polymrf.model import FactorGraph
from polymrf.model.constraints import EXEMPT, Distinct
from polymrf.model.terms import Pairs, Tables

# The columns of `Problem.links`.
OTHER, BACK, BASE, STRIDE = range(4)


class Problem(NamedTuple):
    """The excess, with labels numbered through all variables. A *link* is a pair as one of its variables sees it.

    With label p here and q at the other end, link k costs ``weight * pool[base + p * stride + q] - least``.
    """

    label_start: np.ndarray
    own: np.ndarray
    value: np.ndarray  # of each label: below `n_values`, or EXEMPT
    owner: np.ndarray  # of each label
    takers: np.ndarray  # the labels of each value, end to end
    taker_start: np.ndarray
    link_start: np.ndarray  # each variable's links, in the order of their other ends
    links: np.ndarray  # the other end, its link back, the base and the stride
    scales: np.ndarray  # the weight and the least cost
    pool: np.ndarray

    @property
    def n_values(self) -> int:
        return len(self.taker_start) - 1


def problem_of(graph: FactorGraph, distinct: Distinct) -> Problem:
    n, pairs, sizes = graph.n_variables, graph.pairs, graph.n_labels
    value, owner = np.full(len(graph.unary), EXEMPT), np.arange(n).repeat(sizes)
    value[distinct.columns(graph.label_start)] = distinct.ranks
    takers, taker_start = bucket_order(value + 1, value.max(initial=EXEMPT) + 2)
    order, link_start = bucket_order(pairs.ends.ravel(), n)
    links, scales = np.empty((len(order), 4), np.int64), np.empty((len(order), 2))
    place = np.empty_like(order)
    place[order] = np.arange(len(order))

    # A table is kept beside its transpose. A cost by distance is one row, which moves along by one for each label.
    shapes, is_table = sizes[pairs.ends], (pairs.kind == TABLE) | (pairs.kind == SCALED_TABLE)
    keys = np.where(is_table, pairs.table * (sizes.max(initial=0) + 1) + shapes[:, 1], -1 - np.arange(len(shapes)))
    _, firsts, group = np.unique(keys, return_index=True, return_inverse=True)
    start = starts_of(2 * np.where(is_table, shapes.prod(axis=1), shapes.sum(axis=1))[firsts])
    require_memory(8 * start[-1], "Matching on these tables")
    pool, least = np.empty(start[-1]), graph.extremes.least
    _lay_out(graph.label_start.copy(), pairs, graph.tables, place, firsts[group], start[group], links, scales, pool)
    scales[:, 1] = least[n + (order >> 1)]
    by_label = graph.unary - least[owner], value, owner, takers, taker_start[1:]
    return Problem(graph.label_start.copy(), *by_label, link_start, links, scales, pool)


@kernel(allocates=False, inline=True)
def link_cost(problem: Problem, link: int, here: int, there: int) -> float:
    entry = problem.links[link, BASE] + here * problem.links[link, STRIDE] + there
    return problem.scales[link, 0] * peek(problem.pool, entry) - problem.scales[link, 1]


@kernel(allocates=False)
def _lay_out(
    label_start: np.ndarray,
    pairs: Pairs,
    tables: Tables,
    place: np.ndarray,
    first_alike: np.ndarray,
    pool_start: np.ndarray,
    links: np.ndarray,
    scales: np.ndarray,
    pool: np.ndarray,
) -> None:
    for end, link in enumerate(place):
        pair, side = end >> 1, end & 1
        here, there = pairs.ends[pair, side], pairs.ends[pair, 1 - side]
        height, width = label_start[here + 1] - label_start[here], label_start[there + 1] - label_start[there]
        kind, weight, source = pairs.kind[pair], pairs.weight[pair], tables.start[pairs.table[pair]]
        if kind in (TABLE, SCALED_TABLE):
            base, stride = pool_start[pair] + side * height * width, width
            down, across = (1, height) if side else (width, 1)
            for a in range(height if first_alike[pair] == pair else 0):
                for b in range(width):
                    pool[base + a * width + b] = peek(tables.values, source + a * down + b * across)
        else:
            base, stride = pool_start[pair] + side * (height + width) + height - 1, -1
            for step in range(1 - height, width):
                pool[base + step] = pair_cost(kind, weight, pairs.cap[pair], tables.values, source, 0, 0, step)
        links[link, OTHER], links[link, BACK], links[link, STRIDE] = there, place[end ^ 1], stride
        links[link, BASE] = base - label_start[here] * stride - label_start[there]
        scales[link, 0] = weight if kind == SCALED_TABLE else 1.0
