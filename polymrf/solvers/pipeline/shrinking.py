"""Using the local bound to rule out labels and entries, and to confine the search to where it is undecided."""

import math
from typing import NamedTuple

import numpy as np

from polymrf.arrays import ranges, starts_of
from polymrf.kernels import kernel
from polymrf.model import FactorGraph
from polymrf.solvers.local_search import cheapest_labels
from polymrf.solvers.pipeline.flat import Axes, Flat, axes_of, entries_at, flatten, strides_of
from polymrf.solvers.pipeline.trackers import Reduction, SearchTracker, Stage, solve_reduced

_MOST_SWEEPS, _MOST_WORK = 40, 4e7


class Balanced(NamedTuple):
    """Costs whose sum plus `bound` is at most the excess, and infinite only where the best labelling is beaten."""

    flat: Flat
    bound: float


def balance(graph: FactorGraph, tracker: SearchTracker) -> Balanced | None:
    """Spread the reduced costs of the tracker's multipliers evenly, and forbid those that exceed the gap.

    Costs are rounded down to whole units, so that all sums are exact. Return None for an infeasible model.
    """
    flat, n = flatten(graph), graph.n_variables
    axes, costs = axes_of(flat), flat.costs
    cutoff = min(tracker.excess, float(graph.extremes.spread.sum())) * (1 + 1e-12)
    moved, start = np.zeros(0), np.full(len(flat.variables) - n, -1)
    if (duals := tracker.local_duals) is not None:
        sizes = np.where(duals.start >= 0, graph.n_labels[duals.variables], 0)
        moved = np.nan_to_num(duals.values[ranges(duals.start, sizes)] * float(duals.unit), posinf=0.0, neginf=0.0)
        start = np.where(duals.start >= 0, starts_of(sizes)[:-1], -1)
    reach = cutoff + np.abs(moved).max(initial=0.0) * (np.diff(axes.start).max() + flat.arity.max())
    unit = 2.0 ** max(math.frexp(reach)[1] - 50, -1000)
    costs[costs > cutoff] = np.inf
    np.floor(costs / unit, out=costs)
    _move(flat, strides_of(flat), start, np.floor(moved / unit))
    least = np.minimum.reduceat(costs, flat.entry_start[:-1])
    if least.max() == np.inf:
        return None
    costs -= np.repeat(least, flat.sizes)
    ceiling, scratch = float(math.ceil(cutoff / unit)), np.empty((2, graph.n_labels.max()))
    gap = ceiling - math.fsum(least)
    if gap > 2**51:  # multipliers this poor would spoil the exactness
        tracker.local_duals = None
        return balance(graph, tracker)
    for _ in range(int(min(_MOST_SWEEPS, 2 + _MOST_WORK / len(costs)))):
        if gap < 0 or tracker.exhausted():
            break
        gap = _diffuse(flat, axes, gap, scratch[0], scratch[1])
    costs *= unit
    return Balanced(flat, (ceiling - gap) * unit) if gap >= 0 else None


def confine(balanced: Balanced, tracker: SearchTracker, then: Stage, largest_share: float = 0.5) -> None:
    """Solve only the region where the cheapest labels miss some term's least cost, and grow it until none does.

    The region's optimum plus the other terms' least costs is a bound, whatever the region. Give up once it
    holds more than `largest_share` of the entries.
    """
    flat, n = balanced.flat, len(balanced.flat.n_labels)
    least = np.minimum.reduceat(flat.costs, flat.entry_start[:-1])
    if least.max() == np.inf:
        return
    labels = cheapest_labels(flat.costs, flat.entry_start[: n + 1])
    region, inside = np.zeros(n, bool), np.zeros(len(least), bool)
    while not tracker.should_stop():
        missed = (flat.costs[entries_at(flat, labels)] > least) & ~inside
        if not missed.any() and region.any():
            return
        added = np.zeros(n, bool)
        added[flat.variables[np.repeat(missed, flat.arity)]] = True
        added[0] |= not added.any()
        touched = np.logical_or.reduceat(added[flat.variables], flat.scope_start[:-1])
        if flat.sizes[touched].sum() < largest_share / 4 * len(flat.costs):  # a margin saves rounds
            added[flat.variables[np.repeat(touched, flat.arity)]] = True
        region |= added
        inside = np.logical_and.reduceat(region[flat.variables], flat.scope_start[:-1])
        if flat.sizes[inside].sum() > largest_share * len(flat.costs):
            return
        reduction = _region(flat, region.copy(), inside, labels, balanced.bound + math.fsum(least[~inside]))
        part = solve_reduced(reduction, tracker, then)
        if part.labels is None or not part.proved:
            return
        labels = reduction.decode(part.labels)


def _region(flat: Flat, region: np.ndarray, inside: np.ndarray, outside: np.ndarray, constant: float) -> Reduction:
    model = flat.model_of(np.flatnonzero(inside), np.flatnonzero(region))
    model.add_constant(constant)

    def decode(labels: np.ndarray) -> np.ndarray:
        whole = outside.copy()
        whole[region] = labels
        return whole

    return Reduction(model, lambda labels: labels[region], decode, 2, "confinement")


@kernel(allocates=False)
def _move(flat: Flat, strides: np.ndarray, start: np.ndarray, moved: np.ndarray) -> None:
    """Move each link's multipliers from its term to its variable."""
    n, costs = len(flat.n_labels), flat.costs
    for term in range(n, len(flat.scope_start) - 1):
        for place in range(flat.scope_start[term], flat.scope_start[term + 1]):
            variable, stride = flat.variables[place], strides[place]
            width = flat.n_labels[variable]
            for label in range(width if start[place - n] >= 0 else 0):
                amount = moved[start[place - n] + label]
                costs[flat.entry_start[variable] + label] += amount
                for block in range(flat.entry_start[term] + label * stride, flat.entry_start[term + 1], stride * width):
                    for entry in range(block, block + stride):
                        costs[entry] -= amount


@kernel(allocates=False)
def _diffuse(flat: Flat, axes: Axes, gap: float, total: np.ndarray, least: np.ndarray) -> float:
    """Collect each variable's min-marginals, take their minimum off the gap, and share the rest out again."""
    costs = flat.costs
    for variable, width in enumerate(flat.n_labels):
        rows = range(axes.start[variable], axes.start[variable + 1])
        for label in range(width):
            total[label] = 0.0
        for row in rows:
            for label in range(width):
                least[label] = np.inf
            stride = axes.rows[row, 2]
            for block in range(axes.rows[row, 0], axes.rows[row, 1], stride * width):
                for label in range(width):
                    low = least[label]
                    for entry in range(block + label * stride, block + (label + 1) * stride):
                        low = min(low, costs[np.uint64(entry)])
                    least[label] = low
            for label in range(width):
                total[label] += least[label]
                least[label] = -least[label] if least[label] < np.inf else 0.0
            _add(costs, axes.rows[row], least[:width], np.inf)
        lowest = np.inf
        for label in range(width):
            lowest = min(lowest, total[label])
        gap -= lowest
        if gap < 0:
            break
        for label in range(width):
            rest = total[label] - lowest
            least[label] = np.floor(rest / len(rows)) if rest <= gap else np.inf
            total[label] = rest - (len(rows) - 1) * least[label] if rest <= gap else np.inf
        for row in rows:
            _add(costs, axes.rows[row], (total if row == axes.start[variable] else least)[:width], gap)
    return gap


@kernel(allocates=False)
def _add(costs: np.ndarray, axis: np.ndarray, amounts: np.ndarray, ceiling: float) -> None:
    """Add an amount for each label along one axis of a table, and forbid the entries that pass the ceiling."""
    stride = axis[2]
    for block in range(axis[0], axis[1], stride * len(amounts)):
        for label, amount in enumerate(amounts):
            for entry in range(block + label * stride, block + (label + 1) * stride):
                value = costs[np.uint64(entry)] + amount
                costs[np.uint64(entry)] = value if value <= ceiling else np.inf
