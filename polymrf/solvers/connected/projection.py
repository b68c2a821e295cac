"""Bounds and labellings for large pairwise models, from a binary problem for each requirement.

A requirement's *projection* gives each term its least cost for each way to choose its variables or not, lowered until
the rooted search takes it. No labelling pays less than its projection. So the costs less the projection are still not
negative, the next requirement is projected from those, and the projections' bounds add up.
With two labels left for each variable the projection is a move instead, which connects one set and keeps the others.

Costs are rounded down to multiples of a unit, so that all this arithmetic is exact.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polymrf.budget import Budget
from polymrf.evidence import Argument, LocalDuals
from polymrf.model import FactorGraph, Model
from polymrf.model.connectivity import Connectivity, pieces
from polymrf.rounding import lowered
from polymrf.solvers.connected.repair import repaired
from polymrf.solvers.connected.rooted import search_rooted
from polymrf.solvers.core.best import Best
from polymrf.solvers.core.run import Run

_MOST_ENTRIES, _WORK_AN_ENTRY = 20_000_000, 30.0
_HEADROOM = 64  # the sums at a variable stay below this many ceilings for each of its terms
_MOVE_ITERATIONS, _BOUND_ITERATIONS = 4, 150
_LABELLING_SHARE, _MOVE_SHARE, _BOUND_SHARE = 0.6, 0.15, 0.9  # of the time left
_MOST_PASSES, _WORTH_A_PASS = 10, 0.01  # the latter is a share of the gap
_ANCHORED = 0.15  # the chance that a skeleton reaches a deepest point, for each step of its depth


class _Costs(NamedTuple):
    """Tables by label, or by whether a variable is chosen. Only `unary` has infinite entries."""

    unary: np.ndarray
    ends: np.ndarray
    pairs: np.ndarray


def offer_projections(run: Run, requirements: Sequence[Connectivity]) -> None:
    """Improve the run's labelling, and then its bound unless it certifies. Both start from the local relaxation's."""
    graph, free, duals = run.graph, run.best.disconnected[1], run.best.bound.evidence
    size = (graph.n_pairs + graph.n_variables) * int(graph.n_labels.max()) ** 2
    if graph.n_factors or free is None or not 0 < run.excess < math.inf or size > _MOST_ENTRIES:
        return
    if not run.affords(_WORK_AN_ENTRY * size):
        return
    turn = run.turn(until=lambda turn: not turn.affords(_WORK_AN_ENTRY * size))  # a projection cannot be interrupted
    unit = math.ulp(_HEADROOM * run.excess * (1 + np.bincount(graph.pairs.ends.ravel(), minlength=1).max()))
    costs = _written_out(graph, ceiling := run.excess, unit)
    # The requirement that is furthest from being met has the most to gain from going first.
    order = [each for each in requirements if len(each.variables)]
    order.sort(key=lambda each: -len(np.unique(pieces(each.edges, chosen := each.chosen(free))[chosen])))
    _offer_moves(turn.turn(_LABELLING_SHARE * run.remaining), costs, order, free)
    if not (run.certifies or turn.should_stop()) and isinstance(duals, LocalDuals) and duals.fits(graph):
        _offer_bound(turn, _reparametrised(costs, duals, ceiling, unit), order, unit)


def _written_out(graph: FactorGraph, ceiling: float, unit: float) -> _Costs:
    """Return the excess of each entry, at most `ceiling` unless a label is forbidden, in whole units."""
    entries, start, n, ends = graph.excess_entries(), graph.entry_start, graph.n_variables, graph.pairs.ends
    exists = np.arange(graph.n_labels.max()) < graph.n_labels[:, None]
    rounded = np.floor(np.minimum(entries, ceiling) / unit) * unit
    unary, pairs = np.full(exists.shape, np.inf), np.zeros((len(ends), exists.shape[1], exists.shape[1]))
    unary[exists] = np.where(graph.unary < np.inf, rounded[: start[n]], np.inf)
    pairs[exists[ends[:, 0], :, None] & exists[ends[:, 1], None, :]] = rounded[start[n] :]
    return _Costs(unary, ends, pairs)


def _reparametrised(costs: _Costs, duals: LocalDuals, ceiling: float, unit: float) -> _Costs:
    """Move the messages from the pairs to their variables. No pair is then negative where its labels are allowed."""
    unary, ends, pairs = costs.unary.copy(), costs.ends, costs.pairs.copy()
    allowed = costs.unary < np.inf
    places = np.minimum(duals.start[0::2, None] + np.arange(unary.shape[1]), len(duals.values) - 1)
    moved = np.floor(np.nan_to_num(duals.unit * duals.values[places]).clip(-ceiling, ceiling) / unit) * unit
    pairs -= moved[:, :, None]
    np.add.at(unary, ends[:, 0], moved)
    left = pairs.min(axis=1, where=allowed[ends[:, 0], :, None], initial=np.inf)
    np.add.at(unary, ends[:, 1], left)
    return _Costs(unary, ends, pairs - left[:, None, :])


def _offer_bound(run: Run, costs: _Costs, order: Sequence[Connectivity], unit: float) -> None:
    least = costs.unary.min(axis=1)
    (unary, ends, pairs), bound = costs._replace(unary=costs.unary - least[:, None]), math.fsum(least)
    degree = np.bincount(ends.ravel(), minlength=len(unary)).clip(1)
    for count, requirement in enumerate(order):
        if run.should_stop() or bound < 0:  # the sum of parts of either sign would need a larger allowance
            return
        member = _members(requirement, unary.shape)
        # What a label costs beyond the cheapest on its side would be lost, so it goes to raise the pairs' least costs.
        spare = np.subtract(
            unary, _sided(_least(unary, member), member), where=unary < np.inf, out=np.zeros_like(unary)
        )
        share = np.floor(np.minimum(spare, run.excess) / degree[:, None] / unit) * unit
        unary, pairs = unary - degree[:, None] * share, pairs + share[ends[:, 0], :, None] + share[ends[:, 1], None, :]
        binary = _projected(_Costs(unary, ends, pairs), requirement, member)
        seconds = _BOUND_SHARE * run.remaining / (len(order) - count)
        found = _searched(run, binary, requirement, None, seconds, _BOUND_ITERATIONS)
        if found.bound < math.inf:
            bound += found.graph.floor + math.floor(found.bound / unit) * unit
            run.offer_bound(lowered(bound, 2 * len(order) + 4), "projection", Argument.OPEN_SEARCH)
        unary = unary - np.where(unary < np.inf, _sided(binary.unary, member), 0.0)
        sides = member[ends].astype(np.int64)
        pairs = pairs - binary.pairs[np.arange(len(ends))[:, None, None], sides[:, 0, :, None], sides[:, 1, None, :]]


def _offer_moves(run: Run, costs: _Costs, order: list[Connectivity], free: np.ndarray) -> None:
    """Connect the sets in turn, and then choose each anew while that gains.

    In an image, a set that has a hole or meets the rim twice cuts the others apart. So the first keeps off the rim, and
    each may cut into the others as long as it spares their skeletons.
    """
    random, seconds, shape = np.random.default_rng(0), _MOVE_SHARE * run.remaining / len(order), costs.unary.shape

    def moved(requirement: Connectivity, labels: np.ndarray, barred: np.ndarray) -> np.ndarray:
        allowed = costs._replace(unary=np.where(barred, np.inf, costs.unary))
        return labels if run.should_stop() else _moved(run, allowed, requirement, labels, seconds)

    def sparing(others: Sequence[Connectivity], labels: np.ndarray) -> np.ndarray:
        barred = np.zeros(shape, np.bool_)
        for other in order:
            kept = other.variables[_skeleton(other, labels, random) if other in others else other.roots]
            barred[kept] |= ~_members(other, shape)[kept]
        return barred

    def settle(turns: Sequence[Connectivity], labels: np.ndarray) -> None:
        """Mend each set after the first, and leave the earlier ones as they are."""
        barred = np.zeros(shape, np.bool_)
        for earlier, requirement in itertools.pairwise(turns):
            member = _members(earlier, shape)
            barred |= member != member[np.arange(len(labels)), labels][:, None]
            labels = moved(requirement, labels, barred)
        if not (run.exhausted() or all(each.holds(labels) for each in order)):
            labels = repaired(run.graph, turns, labels)
        run.offer_labels(labels)

    for turns in [order, order[::-1]][: len(order)]:
        labels = free
        for count, requirement in enumerate(turns):
            barred = sparing(turns[:count], labels)
            if requirement is not turns[-1]:
                rim = requirement.variables[np.setdiff1d(np.flatnonzero(_rim(requirement)), requirement.roots)]
                barred[rim] |= _members(requirement, shape)[rim]
            labels = moved(requirement, labels, barred)
        settle(turns[::-1], labels)
    for _ in range(_MOST_PASSES):
        before = run.excess
        for requirement in order:
            if run.labels is not None and not run.should_stop():
                others = [other for other in order if other is not requirement]
                settle([requirement, *others], moved(requirement, run.labels, sparing(others, run.labels)))
        if run.excess >= before - _WORTH_A_PASS * run.gap:
            return


def _rim(requirement: Connectivity) -> np.ndarray:
    degree = np.bincount(requirement.edges.ravel(), minlength=len(requirement.variables))
    return degree < np.median(degree)


def _skeleton(requirement: Connectivity, labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Return the vertices of a thin tree that joins a set's roots and some of its deepest points, far from its edge."""
    from scipy.sparse import csgraph, csr_array

    chosen, edges, n = requirement.chosen(labels), requirement.edges, len(requirement.variables)
    if not chosen.any():
        return requirement.roots
    links, outside = csr_array((np.ones(len(edges)), edges.T), (n, n)), np.flatnonzero(~chosen | _rim(requirement))
    depth = csgraph.dijkstra(links, False, outside, min_only=True).clip(0.5, n) if len(outside) else np.ones(n)
    inner = edges[chosen[edges].all(axis=1)]
    lengths = csr_array((random.uniform(1, 2, len(inner)) / depth[inner].prod(axis=1), inner.T), (n, n))
    parent = csgraph.dijkstra(lengths, False, np.argmax(depth * chosen), True)[1]
    is_deepest = chosen & (depth >= 1)
    is_deepest[np.append(*(edges[depth[edges[:, end]] < depth[edges[:, 1 - end]], end] for end in (0, 1)))] = False
    front = np.append(np.flatnonzero(is_deepest & (random.random(n) < _ANCHORED * depth)), requirement.roots)
    on_tree = np.zeros(n, np.bool_)
    while len(front):
        on_tree[front] = True
        front = np.unique(parent[front])
        front = front[(front >= 0) & ~on_tree[front.clip(0)]]
    return np.flatnonzero(on_tree)


def _moved(run: Run, costs: _Costs, requirement: Connectivity, labels: np.ndarray, seconds: float) -> np.ndarray:
    """Choose a requirement's set anew, among the labels of finite cost."""
    unary, variables = costs.unary, np.arange(len(labels))
    member = _members(requirement, unary.shape)
    # Each variable has its own label on one side, and its cheapest on the other.
    liked = np.where((np.arange(unary.shape[1]) == labels[:, None]) & (unary < np.inf), -np.inf, unary)
    options = np.column_stack([np.where(member == side, liked, np.inf).argmin(axis=1) for side in (False, True)])
    is_option = np.take_along_axis(options, member.astype(np.int64), axis=1) == np.arange(unary.shape[1])
    binary = _projected(costs._replace(unary=np.where(is_option, unary, np.inf)), requirement, member)
    found = _searched(run, binary, requirement, member[variables, labels].astype(np.int64), seconds, _MOVE_ITERATIONS)
    return labels if found.labels is None else options[variables, found.labels]


def _members(requirement: Connectivity, shape: tuple[int, ...]) -> np.ndarray:
    return np.isin(np.arange(shape[0]), requirement.variables)[:, None] & np.isin(range(shape[1]), requirement.labels)


def _least(unary: np.ndarray, member: np.ndarray) -> np.ndarray:
    return np.column_stack([unary.min(axis=1, where=member == side, initial=np.inf) for side in (False, True)])


def _sided(binary: np.ndarray, member: np.ndarray) -> np.ndarray:
    return np.where(member, binary[:, 1:], binary[:, :1])


def _projected(costs: _Costs, requirement: Connectivity, member: np.ndarray) -> _Costs:
    """Return binary costs that are nowhere higher, and that attract only along the requirement's edges."""
    unary, ends, n = _least(costs.unary, member), costs.ends, len(member)
    pairs, on_side = np.empty((len(ends), 2, 2)), [(member == side) & (costs.unary < np.inf) for side in (False, True)]
    for one, other in np.ndindex(2, 2):
        taken = on_side[one][ends[:, 0], :, None] & on_side[other][ends[:, 1], None, :]
        pairs[:, one, other] = costs.pairs.min(axis=(1, 2), where=taken, initial=np.inf)
    for way in pairs, pairs.swapaxes(1, 2):  # a side that is never taken copies the other
        never = (way == np.inf).all(axis=2)
        way[never] = way[:, ::-1][never]
    pairs[pairs == np.inf] = 0.0
    twist = pairs[:, 0, 1] + pairs[:, 1, 0] - pairs[:, 0, 0] - pairs[:, 1, 1]
    is_edge = np.isin(ends.astype(np.int64) @ [n, 1], requirement.variables[requirement.edges] @ [n, 1])
    for surplus, entries in (-twist, [(1, 1), (0, 0)]), (np.where(is_edge, 0.0, twist), [(0, 1), (1, 0)]):
        for one, other in entries:
            cut = np.minimum(surplus.clip(0.0), pairs[:, one, other])
            pairs[:, one, other], surplus = pairs[:, one, other] - cut, surplus - cut
    return _Costs(unary, ends, pairs)


def _searched(
    run: Run, binary: _Costs, requirement: Connectivity, start: np.ndarray | None, seconds: float, iterations: int
) -> Run:
    """Run the rooted search on a projection. It may choose nothing, which only relaxes the requirement."""
    model, variables = Model(), requirement.variables
    everything = model.add_variables(len(binary.unary))
    model.add_unary(everything, binary.unary)
    model.add_pairwise(binary.ends, binary.pairs)
    edges, roots = variables[requirement.edges], variables[requirement.roots]
    model.connectivity = (Connectivity(everything, edges, np.array([1]), roots, not len(roots)),)
    best = Best(model.graph, run.best.goal._replace(certifying=False), model)
    inner = Run(best, seconds, run.threads, Budget(parent=run))
    inner.max_iterations = iterations
    if model.graph.floor == math.inf:
        inner.offer_infeasible()
        return inner
    if start is not None:
        inner.offer_labels(start)
    search_rooted(inner, model.connectivity[0])
    return inner
