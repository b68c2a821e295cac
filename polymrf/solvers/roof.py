"""Roof duality: the local relaxation of a binary pairwise model, by one maximum flow."""

import math
from typing import NamedTuple

import numpy as np

from polymrf.budget import Budget
from polymrf.graphs.posiform import Posiform, posiform
from polymrf.kernels import kernel
from polymrf.kernels.maxflow import FREE, push_flow, signed_arcs
from polymrf.kernels.sums import EPSILON, accurate_sum, all_whole
from polymrf.model import FactorGraph
from polymrf.solvers.duals import LocalDuals
from polymrf.solvers.tracker import Tracker

# The clock is read between rounds of this many steps, plus enough to pay for regrowing the search trees.
_STEPS_A_ROUND, _STEPS_AN_EDGE = 10**8, 100
_ROUNDING_SWEEPS = 4


class Roof(NamedTuple):
    """What a flow says about a posiform. `labels` and `sides` are None if it is infeasible or unfinished."""

    bound: float
    flow: np.ndarray
    sides: np.ndarray | None = None  # an optimum of the relaxation, with FREE for one half as seldom as can be
    labels: np.ndarray | None = None


def roof_duality(graph: FactorGraph, tracker: Tracker) -> None:
    """Solve the local relaxation as one iteration, with a half-integral optimum and persistent labels."""
    moved = np.empty((graph.n_pairs, 2))
    form = posiform(graph, "Roof duality", "Use method='auto' for this model.", moved)
    roof = find_roof(form, tracker, graph.integral)
    tracker.offer_bound(roof.bound, "roof", _duals(graph, moved, roof) if roof.bound < np.inf else None)
    if roof.sides is not None and roof.labels is not None:
        tracker.persistent = np.where(roof.sides == FREE, -1, roof.labels)
        tracker.offer_labels(roof.labels)
        if not tracker.proved:
            marginals = np.take([[1.0, 0.0], [0.0, 1.0], [0.5, 0.5]], roof.sides, axis=0)
            flat = (
                marginals.ravel() if marginals.size == len(graph.unary) else marginals[graph.n_labels[:, None] > [0, 1]]
            )
            tracker.offer_point(flat, _half_integral_cost(form, roof.sides))
    tracker.record()


def find_roof(form: Posiform, budget: Budget, integral: bool = False) -> Roof:
    """Push flow until it is maximal or the budget is spent. `integral` says that all costs are whole numbers."""
    n, m = len(form.unary), len(form.edges)
    flow, sides, residual = np.zeros(m), np.empty(n, np.int8), form.penalty.copy()
    if np.minimum(form.unary[:, 0], form.unary[:, 1]).max(initial=0.0) == np.inf:
        return Roof(np.inf, flow)
    excess, finished = form.unary[:, 1] - form.unary[:, 0], False
    while not (finished or budget.exhausted()):
        steps = _STEPS_A_ROUND + _STEPS_AN_EDGE * (n + m)
        amount, finished = push_flow(excess, form.edges, form.flips, residual, flow, sides, steps)
        if amount == np.inf:
            return Roof(np.inf, flow)
    bound, magnitude, allowance = _dual_value(form, flow)
    spare_bits = 52 - math.frexp(magnitude)[1]  # nothing was rounded if the flows need no more than these
    if not (integral and spare_bits >= 0 and all_whole(flow * 2.0**spare_bits)):
        bound -= allowance
    if not finished:
        return Roof(max(bound, 0.0), flow)
    labels = _settle_free_nodes(form, residual, sides) if FREE in sides else sides
    return Roof(max(bound, 0.0), flow, sides, labels.astype(np.int64))


def _settle_free_nodes(form: Posiform, residual: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Break ties in `sides` wherever an optimum of the relaxation allows, and return a whole labelling."""
    first, arcs = signed_arcs(len(sides), *_among_free(form.edges, form.flips, residual, sides))
    slots = residual.ravel()
    _satisfy_implications(first, arcs, slots, 0.0, sides)
    labels = sides.copy()
    if FREE in labels:
        if residual.max() == np.inf:  # the forbidden entries alone are a 2-SAT problem
            _satisfy_implications(first, arcs, slots, np.finfo(float).max, labels)
        _round_greedily(first, arcs, slots, np.flatnonzero(sides == FREE), labels)
    return labels


def _duals(graph: FactorGraph, moved: np.ndarray, roof: Roof) -> LocalDuals:
    moved[:, 1] -= roof.flow
    if moved.max(initial=0.0) == np.inf:
        # A row is forbidden, and any cost that outweighs the flows keeps its label from being the cheapest.
        moved[moved == np.inf] = 4 * (np.abs(roof.flow).sum() + roof.bound)
    start = np.full(2 * graph.n_pairs, -1)
    start[::2] = np.arange(0, 2 * graph.n_pairs, 2)
    return LocalDuals(graph.n_labels, graph.pairs.ends.ravel(), start, moved.ravel())


@kernel
def _dual_value(form: Posiform, flow: np.ndarray) -> tuple[float, float, float]:
    """Move each edge's flow into its ends' costs, and add up every term's least cost. Any flow gives a bound.

    Also return the size of the numbers involved, and how much rounding can have added, the posiform's own included.
    """
    n = len(form.unary)
    nodes, least = np.zeros((n, 3)), np.zeros(n + 1)  # net cost of label 1, flow through the node, and degree
    for edge in range(len(flow)):
        u, v, amount, flip = form.edges[edge, 0], form.edges[edge, 1], flow[edge], form.flips[edge]
        # Across a flip, the second end takes the flow on label 0; that is, on both labels, less on label 1.
        least[v] += amount * flip
        for node, share in ((u, -amount), (v, amount * (1 - 2 * flip))):
            nodes[node, 0] += share
            nodes[node, 1] += abs(amount)
            nodes[node, 2] += 1
        least[n] += min(0.0, form.penalty[edge, 0] - amount, form.penalty[edge, 1] + amount)
    magnitude, weighted, largest_degree = 0.0, 0.0, 0.0
    for node in range(n):
        least[node] += min(form.unary[node, 0], form.unary[node, 1] + nodes[node, 0])
        size = abs(least[node]) + nodes[node, 1]
        magnitude += size
        weighted += size * (nodes[node, 2] + 1)
        largest_degree = max(largest_degree, nodes[node, 2])
    bound = accurate_sum(least)
    return bound, magnitude, EPSILON * (weighted + (largest_degree + 6) * abs(bound) + len(flow) * abs(least[n]))


@kernel(allocates=False)
def _half_integral_cost(form: Posiform, sides: np.ndarray) -> float:
    """Return the relaxation's cost at a point where each edge pays as little as its ends allow."""
    total = 0.0
    for node in range(len(sides)):
        total += (
            (form.unary[node, 0] + form.unary[node, 1]) / 2 if sides[node] == FREE else form.unary[node, sides[node]]
        )
    for edge in range(len(form.edges)):
        tail, head = sides[form.edges[edge, 0]], sides[form.edges[edge, 1]]
        # The chance that the first end has label 1, less the chance that the second asks for it.
        difference = (0.5 if tail == FREE else tail) - (0.5 if head == FREE else head ^ form.flips[edge])
        if difference:
            total += abs(difference) * form.penalty[edge, np.int64(difference > 0)]
    return total


@kernel
def _among_free(
    edges: np.ndarray, flips: np.ndarray, residual: np.ndarray, sides: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the edges between free nodes, and move their residuals to the front to match."""
    kept_edges, kept_flips, count = np.empty_like(edges), np.empty_like(flips), 0
    for edge in range(len(edges)):
        u, v = edges[edge, 0], edges[edge, 1]
        if sides[u] == FREE and sides[v] == FREE:
            kept_edges[count, 0], kept_edges[count, 1], kept_flips[count] = u, v, flips[edge]
            residual[count, 0], residual[count, 1] = residual[edge, 0], residual[edge, 1]
            count += 1
    return kept_edges[:count], kept_flips[:count]


@kernel
def _satisfy_implications(
    first: np.ndarray, arcs: np.ndarray, slots: np.ndarray, above: float, sides: np.ndarray
) -> None:
    """Label free nodes so that no residual `above` this is paid, but for nodes whose two labels imply each other.

    Tarjan's algorithm finishes a strong component of literals (2 * node + label) after all that it implies.
    """
    size = 2 * len(sides)
    rank, low, cursor = np.zeros(size, np.int64), np.empty(size, np.int64), np.empty(size, np.int64)
    path, waiting = np.empty(size, np.int64), np.empty(size, np.int64)
    clock, n_waiting, n_components = 0, 0, 0
    for root in range(size):
        depth = 0 if sides[root >> 1] == FREE and rank[root] == 0 else -1
        path[0] = root
        while depth >= 0:
            literal = path[depth]
            if rank[literal] == 0:
                clock, waiting[n_waiting], n_waiting = clock + 1, literal, n_waiting + 1
                rank[literal], low[literal], cursor[literal] = clock, clock, first[literal >> 1]
            for arc in range(cursor[literal], np.int64(first[(literal >> 1) + 1])):
                implied = arcs[arc, 0] ^ (literal & 1)
                if slots[arcs[arc, 1] ^ (literal & 1)] > above and sides[implied >> 1] == FREE:
                    if rank[implied] == 0:
                        cursor[literal], depth = arc, depth + 1
                        path[depth] = implied
                        break
                    low[literal] = min(low[literal], low[implied])
            else:
                depth -= 1
                if low[literal] == rank[literal]:
                    # A finished literal keeps its component's number in `low`, above every rank.
                    n_components += 1
                    while low[literal] <= size:
                        n_waiting -= 1
                        low[waiting[n_waiting]] = size + n_components
    for node in range(len(sides)):
        if sides[node] == FREE and low[2 * node] != low[2 * node + 1]:
            sides[node] = low[2 * node + 1] < low[2 * node]


@kernel(allocates=False)
def _round_greedily(
    first: np.ndarray, arcs: np.ndarray, slots: np.ndarray, halves: np.ndarray, labels: np.ndarray
) -> None:
    """Give each of these nodes its cheaper label given its labelled neighbours, a few times over."""
    for _ in range(_ROUNDING_SWEEPS):
        for node in halves:
            zero = one = 0.0
            for arc in range(first[node], first[node + 1]):
                target, slot = np.int64(arcs[arc, 0]), np.int64(arcs[arc, 1])
                other = labels[target >> 1]
                zero += slots[slot] if other == (target & 1) ^ 1 else 0.0
                one += slots[slot ^ 1] if other == target & 1 else 0.0
            labels[node] = one < zero or (one == zero and labels[node] == 1)
