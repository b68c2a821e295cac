"""Sequential message passing between regions, done in place on their tables.

Every table stays nonnegative, so the constant is always a bound, and an entry that fills the gap between it and the
cutoff is in no labelling of interest. Such an entry is set to `top` for good. Nothing else changes any total.
"""

from typing import NamedTuple

import numpy as np

from polymrf.arrays import starts_of
from polymrf.evidence.steps import Step, step
from polymrf.kernels import kernel
from polymrf.kernels.buckets import bucket_order
from polymrf.model.cost_tables import CostTables

FORWARD, BACKWARD, EVEN = range(3)  # the last leaves each region a share of every belief, for judging clusters
_PARENT, _WIDTH, _ROWS, _STEP = range(4)


class Plan(NamedTuple):
    """The regions that take part, in order; the i-th has links ``link_start[i]`` to ``link_start[i + 1]``."""

    order: np.ndarray
    link_start: np.ndarray
    links: np.ndarray  # the parent, the width of its rows, where they start in `rows`, and the child's step along one
    rows: np.ndarray  # the child's entry at the start of each of the parent's rows
    takes: np.ndarray  # (mode, link)
    gives: np.ndarray
    fraction: np.ndarray  # (mode, place in the order), of the belief that each link is given
    scratch: np.ndarray


class Sweeps:
    """Passes messages along `links` from parents to children. `step` repeats all its sweeps for the checker."""

    def __init__(self, costs: CostTables, links: np.ndarray) -> None:
        self.costs, self._plan = costs, _plan_of(costs, links)
        self._modes: list[int] = []
        self._cutoffs: list[int] = []

    @property
    def step(self) -> Step:
        plan = self._plan
        links = np.diff(plan.link_start), plan.links[:, _PARENT].copy(), plan.takes + np.int8(2) * plan.gives
        return step("sweep", plan.order, *links, plan.fraction, self._modes, self._cutoffs)

    def run(self, mode: int, bound: int, cutoff: int) -> int:
        """Sweep once, and return the new bound."""
        self._modes.append(mode)
        self._cutoffs.append(cutoff)
        return _sweep(self._plan, self.costs.cost, self.costs.cost_start, mode, bound, cutoff, self.costs.top)


def _plan_of(costs: CostTables, links: np.ndarray) -> Plan:
    n, sizes, parent = len(costs.n_labels), np.diff(costs.cost_start), links[:, 0]
    is_child = np.arange(len(sizes)) < n
    is_child[links[:, 1]] = True
    order = np.flatnonzero(is_child)
    order = order[np.argsort((np.add.reduceat(costs.scope, costs.scope_start[:-1]) / costs.arity)[order], stable=True)]
    place = np.zeros(len(sizes), np.int64)
    place[order] = np.arange(len(order))
    by_child, link_start = bucket_order(place[links[:, 1]], len(order))
    parent, child = links[by_child].T
    first, last = np.full(len(sizes), len(order)), np.full(len(sizes), -1)
    np.minimum.at(first, parent, place[child])
    np.maximum.at(last, parent, place[child])
    behind, ahead, every = first[parent] < place[child], last[parent] > place[child], np.ones(len(child), bool)
    takes = np.stack([behind | is_child[parent], ahead | is_child[parent], every])
    chains = np.maximum(*(np.bincount(place[child], side, len(order)) for side in (behind, ahead)))
    chains = np.maximum(chains + (order >= n), 1)
    # A little low, so that the shares never exceed the whole.
    fraction = (1 - 2.0**-50) / np.stack([chains, chains, np.diff(link_start) + 1])

    tail, child_tail = (costs.scope[costs.scope_start[region + 1] - 1] for region in (parent, child))
    row_start = starts_of(sizes[parent] // costs.n_labels[tail])
    rows = np.zeros(row_start[-1], np.int64)
    _map_rows(costs, costs.stride, links[by_child], row_start, rows)
    table = np.stack([parent, costs.n_labels[tail], row_start[:-1], tail == child_tail], axis=1)
    scratch = np.empty(((np.diff(link_start) + 1) * sizes[order]).max(), np.int64)
    return Plan(order, link_start, table, rows, takes, np.stack([ahead, behind, every]), fraction, scratch)


@kernel(allocates=False)
def _map_rows(
    tables: CostTables, stride: np.ndarray, links: np.ndarray, row_start: np.ndarray, rows: np.ndarray
) -> None:
    n_labels, scope, scope_start = tables.n_labels, tables.scope, tables.scope_start
    for link in range(len(links)):
        parent, child, own, filled = links[link, 0], links[link, 1], rows[row_start[link] :], 1
        for axis in range(scope_start[parent + 1] - 2, scope_start[parent] - 1, -1):
            step = 0
            for inner in range(scope_start[child], scope_start[child + 1]):
                step += stride[inner] * (scope[inner] == scope[axis])
            for row in range(filled, filled * n_labels[scope[axis]]):
                own[row] = own[row - filled] + step
            filled *= n_labels[scope[axis]]


@kernel(allocates=False, inline=True)
def _minimise(table: np.ndarray, rows: np.ndarray, width: int, step: int, minima: np.ndarray) -> None:
    for row in range(len(table) // width):
        entries, out = table[row * width :], minima[rows[row] :]
        if step:
            for label in range(np.uint64(width)):
                out[label] = min(out[label], entries[label])
        else:
            least = out[0]
            for label in range(np.uint64(width)):
                least = min(least, entries[label])
            out[0] = least


@kernel(allocates=False, inline=True)
def _add(table: np.ndarray, rows: np.ndarray, width: int, step: int, change: np.ndarray, top: int) -> None:
    for row in range(len(table) // width):
        entries, amounts = table[row * width :], change[rows[row] :]
        if step:
            for label in range(np.uint64(width)):
                entries[label] = min(entries[label] + amounts[label], top) if entries[label] < top else top
        else:
            amount = amounts[0]
            for label in range(np.uint64(width)):
                entries[label] = min(entries[label] + amount, top) if entries[label] < top else top


@kernel(allocates=False)
def _sweep(plan: Plan, cost: np.ndarray, start: np.ndarray, mode: int, bound: int, cutoff: int, top: int) -> int:
    """Let each region in turn take its parents' minima and hand shares back. Return the new bound."""
    for turn in range(len(plan.order)):
        place = len(plan.order) - 1 - turn if mode == BACKWARD else turn
        own = cost[start[plan.order[place]] : start[plan.order[place] + 1]]
        first, end, size = plan.link_start[place], plan.link_start[place + 1], len(own)
        for link in range(first, end):
            parent, minima = plan.links[link, _PARENT], plan.scratch[(link - first + 1) * size :]
            for entry in range(size):
                minima[entry] = top * plan.takes[mode, link]
            if plan.takes[mode, link]:
                table, rows = cost[start[parent] : start[parent + 1]], plan.rows[plan.links[link, _ROWS] :]
                _minimise(table, rows, plan.links[link, _WIDTH], plan.links[link, _STEP], minima)
                for entry in range(size):
                    own[entry] = min(own[entry] + minima[entry], top)
        least, share = top, plan.scratch
        for entry in range(size):
            least = min(least, own[entry])
        bound += least
        if bound >= cutoff:
            return cutoff
        for entry in range(size):
            own[entry] = own[entry] - least if own[entry] - least < cutoff - bound else top
            share[entry] = np.int64(own[entry] * plan.fraction[mode, place])
        for link in range(first, end):
            parent, change = plan.links[link, _PARENT], plan.scratch[(link - first + 1) * size :]
            for entry in range(size):
                given = share[entry] * plan.gives[mode, link]
                change[entry] = given - change[entry] if own[entry] < top else top
                own[entry] -= given if own[entry] < top else 0
            table, rows = cost[start[parent] : start[parent + 1]], plan.rows[plan.links[link, _ROWS] :]
            _add(table, rows, plan.links[link, _WIDTH], plan.links[link, _STEP], change, top)
    return bound


def greedy_labels(costs: CostTables) -> np.ndarray:
    """Label the variables in order, each at least cost given the earlier ones. Best after a backward sweep."""
    labels = np.zeros(len(costs.n_labels), np.int64)
    _label_in_order(costs, costs.stride, costs.term, *costs.incidence, labels)
    return labels


@kernel(allocates=False)
def _label_in_order(
    tables: CostTables, stride: np.ndarray, term: np.ndarray, links: np.ndarray, first: np.ndarray, labels: np.ndarray
) -> None:
    scope, scope_start, cost, start = tables.scope, tables.scope_start, tables.cost, tables.cost_start
    for variable in range(len(labels)):
        cheapest = np.inf
        for label in range(start[variable + 1] - start[variable]):
            total = float(cost[start[variable] + label])
            for link in links[first[variable] : first[variable + 1]]:
                block = start[term[link]] + label * stride[link]
                for earlier in range(scope_start[term[link]], link):
                    block += labels[scope[earlier]] * stride[earlier]
                least = cost[block]
                for entry in range(block + 1, block + stride[link]):
                    least = min(least, cost[entry])
                total += least
            if total < cheapest:
                cheapest, labels[variable] = total, label
