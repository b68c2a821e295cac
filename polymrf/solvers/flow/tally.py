"""A labelling's energy and a flow's bound, added up by chunks of nodes so that only those that changed are redone.

Moving each edge's flow into its ends' costs changes no energy, so the sum of every term's least cost is then a bound.
Both sums are taken from the costs and the flow as they stand. Neither trusts the residuals, nor an earlier total.
"""

from typing import NamedTuple

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.arcs import as_int
from polymrf.kernels.hints import add_in_any_order, keep_rolled, unchecked, usually
from polymrf.kernels.pairwise import pair_cost
from polymrf.kernels.search_trees import CARRIES, SIDE, Network, arc_at, mark_change, row
from polymrf.kernels.sums import CHUNK, carried_add, carried_total, split_add
from polymrf.model.terms import Pairs, Tables
from polymrf.rounding import sum_error

# Columns. Each of the first three sums is followed by what it rounded off.
_ENERGY, _EXCESS, _BOUND, _ERROR, _DEGREE, COLUMNS = 0, 2, 4, 6, 7, 8


class Capacities(NamedTuple):
    """The pairs of a submodular graph. For Potts costs, `least` and `offset` are zero and left empty."""

    pairs: Pairs
    tables: Tables
    least: np.ndarray  # of each pair
    offset: np.ndarray  # (n, 2): what the posiform moves from the pairs to each variable
    forward: np.ndarray  # its penalty on labels (0, 1)
    backward: np.ndarray  # and on (1, 0)
    edge_start: np.ndarray  # the first edge that starts in each chunk, and then the number of edges


class Tally(NamedTuple):
    unary: np.ndarray  # (n, 2): the costs that the network's excesses stand for
    labels: np.ndarray  # int8
    rows: np.ndarray  # by chunk


@kernel(allocates=False, inline=True)
def node_costs(capacities: Capacities, tally: Tally, node: int) -> tuple[float, float]:
    """Return a node's costs in the posiform."""
    own, offset = unchecked(tally.unary, 2 * node), unchecked(capacities.offset, 2 * node)
    zero, one = own[0], own[1]
    least = zero if zero < one else one
    if len(capacities.offset):
        return zero - least + offset[0], one - least + offset[1]
    return zero - least, one - least


@kernel(allocates=False, inline=True)
def inflow(network: Network, node: int) -> tuple[float, float]:
    """Return the net flow into a node, which its label 1 pays, and the sum of those flows' sizes.

    The sum is compensated, as under strong smoothing far more passes through a node than it costs.
    """
    net = lost = through = 0.0
    for arc in range(network.first[node], network.first[node + np.uint32(1)]):
        keep_rolled()
        slot = arc_at(network.arcs, arc)[1]
        amount = network.flow[slot >> np.uint32(1)]
        net, lost = carried_add(net, lost, amount * (2 * np.int64(slot & np.uint32(1)) - 1))
        through += abs(amount)
    return net + lost, through


@kernel(allocates=False)
def update(network: Network, capacities: Capacities, tally: Tally) -> None:
    """Follow the sides in the chunks that changed. Free nodes join the source, so ties never depend on the flow."""
    for chunk in range(len(network.marks)):
        if network.marks[chunk]:
            for node in range(np.uint32(chunk * CHUNK), np.uint32(min((chunk + 1) * CHUNK, len(tally.labels)))):
                if tally.labels[node] != row(network.nodes, node)[SIDE] & 1:
                    tally.labels[node] ^= 1
                    for arc in range(network.first[node], network.first[node + 1]):
                        mark_change(network.marks, network.arcs[arc, 0] >> 1)  # that chunk may hold the edge
    recount(network, capacities, tally, np.int64(0), len(network.marks))


@kernel(allocates=False)
def recount(network: Network, capacities: Capacities, tally: Tally, low: int, high: int) -> None:
    """Add up the changed chunks from `low` up to `high`, less any edges beyond those, and clear their marks."""
    for chunk in range(low, high):
        if network.marks[chunk]:
            network.marks[chunk] = False
            tally.rows[chunk] = 0.0
            _count_labels(tally, chunk)
            _count_flows(network, capacities, tally, chunk)
            _count_edges(capacities, tally, chunk, high * CHUNK)


@kernel(allocates=False, inline=True)
def _count_labels(tally: Tally, chunk: int) -> None:
    labels, costs = tally.labels[chunk * CHUNK : (chunk + 1) * CHUNK], unchecked(tally.unary, 2 * CHUNK * chunk)
    size = above = energy = energy_lost = excess = excess_lost = 0.0
    for node in range(len(labels)):
        zero, one = costs[2 * node], costs[2 * node + 1]
        cost = one if labels[node] else zero
        size, above = add_in_any_order(size, abs(cost)), add_in_any_order(above, cost - (zero if zero < one else one))
    for node in range(len(labels)):
        zero, one = costs[2 * node], costs[2 * node + 1]
        cost = one if labels[node] else zero
        energy, energy_lost = split_add(energy, energy_lost, cost, size)
        excess, excess_lost = split_add(excess, excess_lost, cost - (zero if zero < one else one), above)
    sums = tally.rows[chunk]
    sums[_ENERGY], sums[_ENERGY + 1] = energy if size < np.inf else size, energy_lost
    sums[_EXCESS], sums[_EXCESS + 1] = excess, excess_lost


@kernel(allocates=False, inline=True)
def _count_flows(network: Network, capacities: Capacities, tally: Tally, chunk: int) -> None:
    sums, bound, bound_lost, size, largest, flows = tally.rows[chunk], 0.0, 0.0, 0.0, 0, False
    for node in range(chunk * CHUNK, min((chunk + 1) * CHUNK, len(tally.labels))):
        if not usually(row(network.nodes, node)[CARRIES] == len(capacities.offset) == 0):  # then its least cost is 0
            (zero, one), (net, through) = node_costs(capacities, tally, node), inflow(network, np.uint32(node))
            least, degree = min(zero, one + net), as_int(network.first[node + 1] - network.first[node])
            bound, bound_lost = carried_add(bound, bound_lost, least)
            summands = degree if len(capacities.offset) else 0  # that the posiform added to the node's costs
            size += (summands + 2) * (abs(least) + abs(net)) + sum_error(degree * degree, through)
            largest, flows = max(largest, summands), flows or through > 0
    sums[_BOUND], sums[_BOUND + 1], sums[_ERROR], sums[_DEGREE] = bound, bound_lost, sum_error(1, size), largest
    if flows:
        first, last = capacities.edge_start[chunk], capacities.edge_start[chunk + 1]
        flow, forward, backward = (
            network.flow[first:last],
            capacities.forward[first:last],
            capacities.backward[first:last],
        )
        beyond = 0.0  # what rounding has pushed past the capacities
        for edge in range(len(flow)):
            along, against = flow[edge] - forward[edge], -flow[edge] - backward[edge]
            beyond = add_in_any_order(beyond, along if along > 0 else against if against > 0 else 0.0)
        sums[_ERROR] += beyond + sum_error(len(flow) + len(tally.rows), beyond)


@kernel(allocates=False, inline=True)
def _count_edges(capacities: Capacities, tally: Tally, chunk: int, limit: int) -> None:
    pairs, tables, sums, labels = capacities.pairs, capacities.tables, tally.rows[chunk], unchecked(tally.labels, 0)
    ends, edges = unchecked(pairs.ends, 0), range(capacities.edge_start[chunk], capacities.edge_start[chunk + 1])
    if len(capacities.least):
        for edge in edges:
            if ends[2 * edge + 1] < limit:
                kind, start = pairs.kind[edge], tables.start[pairs.table[edge]]
                a, b = np.int64(labels[ends[2 * edge]]), np.int64(labels[ends[2 * edge + 1]])
                cost = pair_cost(kind, pairs.weight[edge], pairs.cap[edge], tables.values, start, 2, a, b)
                _add(sums, _ENERGY, cost)
                _add(sums, _EXCESS, cost - capacities.least[edge])
    else:
        for edge in edges:
            if not usually(ends[2 * edge + 1] >= limit or labels[ends[2 * edge]] == labels[ends[2 * edge + 1]]):
                _add(sums, _ENERGY, pairs.weight[edge])
                _add(sums, _EXCESS, pairs.weight[edge])


@kernel(allocates=False, inline=True)
def _add(sums: np.ndarray, column: int, value: float) -> None:
    sums[column], sums[column + 1] = carried_add(sums[column], sums[column + 1], value)


@kernel(allocates=False)
def totals(rows: np.ndarray, constant: float) -> tuple[float, float, float]:
    """Return the energy, the excess, and the bound on that less all that rounding, the posiform's too, can add."""
    energy, energy_lost, excess, excess_lost, bound, bound_lost, error, degree = (
        constant,
        0.0,
        0.0,
        0.0,
        0.0,
        0.0,
        0.0,
        0.0,
    )
    for chunk in range(len(rows)):
        energy, energy_lost = carried_add(energy, energy_lost + rows[chunk, _ENERGY + 1], rows[chunk, _ENERGY])
        excess, excess_lost = carried_add(excess, excess_lost + rows[chunk, _EXCESS + 1], rows[chunk, _EXCESS])
        bound, bound_lost = carried_add(bound, bound_lost + rows[chunk, _BOUND + 1], rows[chunk, _BOUND])
        error, degree = error + rows[chunk, _ERROR], max(degree, rows[chunk, _DEGREE])
    bound = carried_total(bound, bound_lost)
    bound = max(bound - error - sum_error(degree + 6, abs(bound)), 0.0) if bound < np.inf else bound
    if energy == np.inf:
        return np.inf, np.inf, bound
    return carried_total(energy, energy_lost), carried_total(excess, excess_lost), bound
