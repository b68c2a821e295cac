"""A labelling's energy and a flow's bound, added up by chunks of nodes so that only those that changed are redone.

Moving each edge's flow into its ends' costs changes no energy, so the sum of every term's least cost is then a bound.
Both sums are taken from the costs and the flow as they stand. Neither trusts the residuals, nor an earlier total.
"""

from typing import NamedTuple

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.hints import keep_rolled
from polymrf.kernels.pairwise import pair_cost
from polymrf.kernels.search_trees import CARRIES, CHANGED, SIDE, Network, mark_change
from polymrf.kernels.sums import CHUNK, carried_add, carried_total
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
    zero, one = tally.unary[node, 0], tally.unary[node, 1]
    least = zero if zero < one else one
    if len(capacities.offset):
        return zero - least + capacities.offset[node, 0], one - least + capacities.offset[node, 1]
    return zero - least, one - least


@kernel(allocates=False, inline=True)
def inflow(network: Network, node: int) -> tuple[float, float]:
    """Return the net flow into a node, which its label 1 pays, and the sum of those flows' sizes."""
    net = through = 0.0
    for arc in range(network.first[node], network.first[node + np.uint32(1)]):
        keep_rolled()
        slot = network.arcs[arc, 1]
        amount = network.flow[slot >> np.uint32(1)]
        net, through = net + (amount if slot & np.uint32(1) else -amount), through + abs(amount)
    return net, through


@kernel(allocates=False)
def relabel(network: Network, tally: Tally, low: int, high: int) -> None:
    """Follow the sides in the chunks that changed. Free nodes join the source, so ties never depend on the flow."""
    for chunk in range(low, high):
        if network.marks[chunk] & CHANGED:
            for node in range(np.uint32(chunk * CHUNK), np.uint32(min((chunk + 1) * CHUNK, len(tally.labels)))):
                if tally.labels[node] != network.nodes[node, SIDE] & 1:
                    tally.labels[node] ^= 1
                    for arc in range(network.first[node], network.first[node + 1]):
                        mark_change(network.marks, network.arcs[arc, 0] >> 1)  # that chunk may hold the edge


@kernel(allocates=False)
def recount(network: Network, capacities: Capacities, tally: Tally, low: int, high: int) -> None:
    """Add up the changed chunks from `low` up to `high`, less any edges beyond those, and clear their marks."""
    for chunk in range(low, high):
        if network.marks[chunk] & CHANGED:
            network.marks[chunk] &= CARRIES
            tally.rows[chunk] = 0.0
            _count_nodes(network, capacities, tally, chunk)
            _count_edges(network, capacities, tally, chunk, high * CHUNK)


@kernel(allocates=False, inline=True)
def _count_nodes(network: Network, capacities: Capacities, tally: Tally, chunk: int) -> None:
    nodes = range(np.uint32(chunk * CHUNK), np.uint32(min((chunk + 1) * CHUNK, len(tally.labels))))
    energy = energy_lost = excess = excess_lost = bound = bound_lost = size = 0.0
    for node in nodes:
        cost, other = (
            tally.unary[node, np.uint8(tally.labels[node])],
            tally.unary[node, np.uint8(1 - tally.labels[node])],
        )
        energy, energy_lost = carried_add(energy, energy_lost, cost)
        if cost > other:
            excess, excess_lost = carried_add(excess, excess_lost, cost - other)
    largest = 0
    if network.marks[chunk] & CARRIES or len(capacities.offset):  # or else every node's least cost is zero
        for node in nodes:
            (zero, one), (net, through) = node_costs(capacities, tally, node), inflow(network, np.uint32(node))
            least, degree = min(zero, one + net), np.int64(network.first[node + 1] - network.first[node])
            bound, bound_lost = carried_add(bound, bound_lost, least)
            size, largest = size + (degree + 1) * (abs(least) + through), max(largest, degree)
    row = tally.rows[chunk]
    row[_ENERGY], row[_ENERGY + 1], row[_EXCESS], row[_EXCESS + 1] = energy, energy_lost, excess, excess_lost
    row[_BOUND], row[_BOUND + 1], row[_ERROR], row[_DEGREE] = bound, bound_lost, sum_error(1, size), largest


@kernel(allocates=False, inline=True)
def _count_edges(network: Network, capacities: Capacities, tally: Tally, chunk: int, limit: int) -> None:
    pairs, tables, row, labels = capacities.pairs, capacities.tables, tally.rows[chunk], tally.labels
    edges = range(np.uint32(capacities.edge_start[chunk]), np.uint32(capacities.edge_start[chunk + 1]))
    for edge in edges:
        u, v = np.uint32(pairs.ends[edge, 0]), np.uint32(pairs.ends[edge, 1])
        if v >= limit:
            continue
        if len(capacities.least):
            kind, start = pairs.kind[edge], tables.start[pairs.table[edge]]
            a, b = np.int64(labels[u]), np.int64(labels[v])
            cost = pair_cost(kind, pairs.weight[edge], pairs.cap[edge], tables.values, start, 2, a, b)
            _add(row, _ENERGY, cost)
            _add(row, _EXCESS, cost - capacities.least[edge])
        elif labels[u] != labels[v]:
            _add(row, _ENERGY, pairs.weight[edge])
            _add(row, _EXCESS, pairs.weight[edge])
    if network.marks[chunk] & CARRIES:
        for edge in edges:
            amount = network.flow[edge]
            if amount > capacities.forward[edge] or -amount > capacities.backward[edge]:  # by rounding
                least = min(capacities.forward[edge] - amount, capacities.backward[edge] + amount)
                _add(row, _BOUND, least)
                row[_ERROR] += sum_error(2, -least)


@kernel(allocates=False, inline=True)
def _add(row: np.ndarray, column: int, value: float) -> None:
    row[column], row[column + 1] = carried_add(row[column], row[column + 1], value)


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
