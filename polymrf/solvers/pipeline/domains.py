"""Removing labels: those that are observed away, unsupported or dominated, and the variables left with one."""

import numpy as np

from polymrf.arrays import starts_of
from polymrf.budget import Budget
from polymrf.kernels import kernel
from polymrf.kernels.sums import EPSILON
from polymrf.model import FactorGraph, Model
from polymrf.solvers.local_search import improved
from polymrf.solvers.pipeline.flat import Axes, Flat, axes_of, flatten
from polymrf.solvers.pipeline.trackers import Reduction, SearchTracker

_MOST_SWEEPS, _MOST_WORK = 12, 1e8


def undominated(graph: FactorGraph, allowed: np.ndarray, labels: np.ndarray | None, budget: Budget) -> np.ndarray:
    """Drop each allowed label that is never better than a rival, whatever the neighbours do (Goldstein's test).

    The rivals are the variable's label in `labels`, and then the others in turn, one a sweep.
    """
    flat, allowed = flatten(graph), allowed.copy()
    axes, rivals = axes_of(flat), np.zeros(graph.n_variables, np.int64) if labels is None else labels
    idle = 0
    flat.costs[: len(allowed)][~allowed] = np.inf
    for sweep in range(int(min(_MOST_SWEEPS, 1 + _MOST_WORK / len(flat.costs)))):
        if idle == 2 or budget.exhausted():
            break
        idle = 0 if _drop_dominated(flat, axes, (rivals + sweep) % graph.n_labels) else idle + 1
    return flat.costs[: len(allowed)] < np.inf


def entries_left(graph: FactorGraph, allowed: np.ndarray) -> float:
    """Count the entries of the terms that keep a choice, given these labels."""
    (variables, start), counts = graph.scopes, np.add.reduceat(allowed, graph.label_start[:-1], dtype=float)
    sizes = np.multiply.reduceat(counts[variables], start[:-1])
    return float(sizes[sizes > 1].sum())


def restricted(tracker: SearchTracker, flat: Flat, allowed: np.ndarray, name: str) -> Reduction:
    """Keep these labels, at least one a variable, and divide whole costs by their common divisor."""
    graph, label_start = tracker.graph, tracker.graph.label_start
    before = starts_of(allowed)
    counts, survivors = np.diff(before[label_start]), np.flatnonzero(allowed)
    free, first = counts > 1, before[label_start[:-1]]
    costs = np.empty(np.multiply.reduceat(counts[flat.variables], flat.scope_start[:-1]).sum())
    _gather(flat, survivors, first, counts, np.zeros(flat.arity.max(), np.int64), costs)
    model, in_scope = Model(), free[flat.variables]
    model.add_variables(int(free.sum()), counts[free])
    arity = np.add.reduceat(in_scope, flat.scope_start[:-1], dtype=np.int64)
    model.add_tables(arity, (np.cumsum(free) - 1)[flat.variables[in_scope]], costs / tracker.divisor)

    def encode(labels: np.ndarray) -> np.ndarray:
        places = label_start[:-1] + labels
        kept = np.where(allowed[places], before[places] - first, 0)[free]
        return kept if allowed[places].all() else improved(model.graph, kept)

    def decode(labels: np.ndarray) -> np.ndarray:
        places = first.copy()
        places[free] += labels
        return survivors[places] - label_start[:-1]

    return Reduction(model, encode, decode, int(np.diff(graph.incidence[1]).max()) + 2, name, tracker.divisor)


@kernel(allocates=False)
def _gather(
    flat: Flat, survivors: np.ndarray, first: np.ndarray, counts: np.ndarray, counter: np.ndarray, out: np.ndarray
) -> None:
    written = 0
    for term in range(len(flat.scope_start) - 1):
        scope, axis = flat.variables[flat.scope_start[term] : flat.scope_start[term + 1]], 0
        while axis >= 0:
            entry = 0
            for place, variable in enumerate(scope):
                label = survivors[first[variable] + counter[place]] - flat.entry_start[variable]
                entry = entry * flat.n_labels[variable] + label
            out[written], written, axis = flat.costs[flat.entry_start[term] + entry], written + 1, len(scope) - 1
            while axis >= 0 and counter[axis] + 1 == counts[scope[axis]]:
                counter[axis], axis = 0, axis - 1
            if axis >= 0:
                counter[axis] += 1


@kernel(allocates=False)
def _drop_dominated(flat: Flat, axes: Axes, rivals: np.ndarray) -> int:
    """Forbid the dominated labels in every table, and count them."""
    costs, dropped = flat.costs, 0
    for variable, width in enumerate(flat.n_labels):
        own, rival = flat.entry_start[variable], rivals[variable]
        rows = range(axes.start[variable], axes.start[variable + 1])
        for _ in range(width):
            rival = rival if costs[own + rival] < np.inf else (rival + 1) % width
        for label in range(width):
            gain = loss = 0.0  # of moving to the rival, at worst
            for row in rows:
                stride, worst = axes.rows[row, 2], np.inf
                if label == rival or gain == np.inf or loss == np.inf:
                    break
                for block in range(axes.rows[row, 0], axes.rows[row, 1], stride * width):
                    for entry in range(block, block + stride):
                        if costs[entry + label * stride] < np.inf:
                            worst = min(worst, costs[entry + label * stride] - costs[entry + rival * stride])
                gain, loss = gain + max(worst, 0.0), loss - min(worst, 0.0)
            if label != rival and loss < np.inf and gain >= loss * (1 + (len(rows) + 2) * EPSILON):
                dropped += costs[own + label] < np.inf
                for row in rows:
                    stride = axes.rows[row, 2]
                    for block in range(axes.rows[row, 0] + label * stride, axes.rows[row, 1], stride * width):
                        for entry in range(block, block + stride):
                            costs[entry] = np.inf
    return dropped
