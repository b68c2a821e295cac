"""Roof duality (Hammer, Hansen and Simeone 1984): the local relaxation of a binary pairwise model, by one maximum flow.

Any flow moves cost between edges and their ends and changes no energy, so the sum of the terms' least costs is a bound.
"""

import math
from typing import NamedTuple

import numpy as np

from polymrf.budget import Budget
from polymrf.evidence.flow_duals import duals_of_flow
from polymrf.graphs.posiform import Posiform, posiform
from polymrf.kernels import kernel
from polymrf.kernels.maxflow import FREE, push_flow
from polymrf.kernels.sums import accurate_sum, all_whole
from polymrf.rounding import sum_error
from polymrf.solvers.core.point import Entries
from polymrf.solvers.core.run import Run
from polymrf.solvers.flow.free_nodes import settle_free_nodes

# The clock is read between rounds of this many steps, plus enough to pay for regrowing the search trees.
_STEPS_A_ROUND, _STEPS_AN_EDGE = 10**8, 100
_FRACTION_BITS = np.finfo(float).nmant


class Roof(NamedTuple):
    """What a flow says about a posiform. `labels` and `sides` are None if it is infeasible or unfinished."""

    bound: float
    flow: np.ndarray
    sides: np.ndarray | None = None  # an optimum of the relaxation, with FREE for one half as seldom as can be
    labels: np.ndarray | None = None


def roof_duality(run: Run) -> None:
    """Solve the local relaxation as one iteration, with a half-integral optimum and persistent labels."""
    graph, moved = run.graph, np.empty((run.graph.n_pairs, 2))
    form = posiform(graph, "Roof duality", moved=moved)
    roof = find_roof(form, run, graph.integral)
    if roof.bound < np.inf:
        run.offer_bound(roof.bound, "roof", duals_of_flow(graph.n_labels, graph.pairs, moved, roof.flow, roof.bound))
    else:
        run.offer_infeasible("roof")
    if roof.sides is not None and roof.labels is not None:
        run.best.persistent = np.where(roof.sides == FREE, -1, roof.labels)
        run.offer_labels(roof.labels)
        if not run.proved:
            marginals = np.empty(len(graph.unary))
            free = np.empty(graph.n_pairs, np.bool_)
            excess = _half_integral_point(form, roof.sides, graph.label_start, marginals, free)
            # An edge between two halves puts them on the two entries that cost it nothing.
            term = np.flatnonzero(free).repeat(2)
            entry = np.tile([0, 3], len(term) // 2) ^ form.flips[term]
            run.best.offer_point(marginals, excess, Entries(term, entry, np.full(len(term), 0.5)))
    run.record()


def find_roof(form: Posiform, budget: Budget, integral: bool = False) -> Roof:
    """Push flow until it is maximal or the budget is spent. `integral` says that all costs are integers."""
    n, m = len(form.unary), len(form.edges)
    flow, excess, sides, residual = np.zeros(m), np.empty(n), np.empty(n, np.int8), form.penalty.copy()
    if not _net_costs(form.unary, excess):
        return Roof(np.inf, flow)
    finished, steps = False, _STEPS_A_ROUND + _STEPS_AN_EDGE * (n + m)
    while not (finished or budget.exhausted()):
        amount, finished = push_flow(excess, form.edges, form.flips, residual, flow, sides, steps)
        if amount == np.inf:
            return Roof(np.inf, flow)
    bound, magnitude, allowance = _dual_value(form, flow)
    spare_bits = _FRACTION_BITS - math.frexp(magnitude)[1]  # nothing was rounded if the flows need no more than these
    if not (integral and spare_bits >= 0 and all_whole(flow * 2.0**spare_bits)):
        bound -= allowance
    if not finished:
        return Roof(max(bound, 0.0), flow)
    labels = settle_free_nodes(form, residual, sides) if FREE in sides else sides
    return Roof(max(bound, 0.0), flow, sides, labels.astype(np.int64))


@kernel(allocates=False)
def _net_costs(unary: np.ndarray, excess: np.ndarray) -> bool:
    """Write how much more each node pays for label 1, and say whether every node has a label that it may take."""
    for node in range(len(excess)):
        if min(unary[node, 0], unary[node, 1]) == np.inf:
            return False
        excess[node] = unary[node, 1] - unary[node, 0]
    return True


@kernel
def _dual_value(form: Posiform, flow: np.ndarray) -> tuple[float, float, float]:
    """Move each edge's flow into its ends' costs, and add up every term's least cost. Any flow gives a bound.

    Also return the size of the numbers involved, and how much rounding can have added, the posiform's own included.
    """
    n = len(form.unary)
    least = np.zeros(n + 1)  # of each node, and then of all edges together
    net, through, degree = np.zeros(n), np.zeros(n), np.zeros(n)  # `net` is what label 1 costs beyond label 0
    on_edges = 0.0
    for edge in range(len(flow)):
        u, v = np.uint32(form.edges[edge, 0]), np.uint32(form.edges[edge, 1])  # unsigned, so not checked for wrapping
        amount, flip = flow[edge], np.float64(form.flips[edge])
        # Across a flip, the second end takes the flow on label 0; that is, on both labels, less on label 1.
        least[v] += amount * flip
        net[u], net[v] = net[u] - amount, net[v] + amount * (1 - 2 * flip)
        through[u], through[v] = through[u] + abs(amount), through[v] + abs(amount)
        degree[u], degree[v] = degree[u] + 1, degree[v] + 1
        on_edges += min(0.0, form.penalty[edge, 0] - amount, form.penalty[edge, 1] + amount)
    least[n], magnitude, error, largest_degree = on_edges, 0.0, 0.0, 0.0
    for node in range(n):
        least[node] += min(form.unary[node, 0], form.unary[node, 1] + net[node])
        size = abs(least[node]) + through[node]
        magnitude += size
        error += sum_error(degree[node] + 1, size)
        largest_degree = max(largest_degree, degree[node])
    bound = accurate_sum(least)
    return bound, magnitude, error + sum_error(largest_degree + 6, abs(bound)) + sum_error(len(flow), abs(least[n]))


@kernel(allocates=False)
def _half_integral_point(
    form: Posiform, sides: np.ndarray, label_start: np.ndarray, marginals: np.ndarray, free: np.ndarray
) -> float:
    """Write the flat marginals and which edges are `free` at both ends. Return the point's least cost."""
    total = 0.0
    for node in range(len(sides)):
        chance = 0.5 if sides[node] == FREE else sides[node]
        marginals[label_start[node + 1] - 1] = chance
        marginals[label_start[node]] = 1 - chance  # second, as a variable may have this label alone
        if sides[node] == FREE:
            total += (form.unary[node, 0] + form.unary[node, 1]) / 2
        else:
            total += form.unary[node, sides[node]]
    for edge in range(len(form.edges)):
        tail, head = sides[form.edges[edge, 0]], sides[form.edges[edge, 1]]
        free[edge] = tail == head == FREE
        # The chance that the first end has label 1, less the chance that the second asks for it.
        difference = (0.5 if tail == FREE else tail) - (0.5 if head == FREE else head ^ form.flips[edge])
        if difference:
            total += abs(difference) * form.penalty[edge, np.int64(difference > 0)]
    return total
