"""Ruling out labels by forbidden entries, and cutting tables down to the rest, with the way back for marginals."""

from typing import NamedTuple

import numpy as np

from polymrf.arrays import ranges
from polymrf.budget import Budget
from polymrf.kernels import kernel
from polymrf.model import FactorGraph
from polymrf.model.consistency import propagate
from polymrf.model.cost_tables import CostTables


class Narrowed(NamedTuple):
    """Entry i of `tables` is entry `source[i]` of the whole. Variables and terms keep their numbers."""

    tables: CostTables
    source: np.ndarray

    def widened(self, values: np.ndarray, n_entries: int) -> np.ndarray:
        whole = np.zeros(n_entries)
        whole[self.source] = values[: len(self.source)]
        return whole


def narrowed(tables: CostTables, allowed: np.ndarray) -> Narrowed:
    """Keep these labels, at least one a variable. One that has no other leaves every scope but its own table's."""
    kept = np.flatnonzero(allowed)
    first = kept.searchsorted(tables.label_start)
    n_labels, n = first[1:] - first[:-1], len(tables.n_labels)
    stays = n_labels[tables.scope] > 1
    stays[:n] = True
    source, starts = np.empty(len(tables.cost), np.int64), np.zeros((2, len(tables.cost_start)), np.int64)
    _choose_entries(tables, kept, first, stays, source, starts)
    source = source[: starts[1, -1]]
    return Narrowed(CostTables(n_labels, tables.scope[stays], starts[0], tables.cost[source], starts[1]), source)


@kernel(allocates=False)
def _choose_entries(
    tables: CostTables, kept: np.ndarray, first: np.ndarray, stays: np.ndarray, source: np.ndarray, starts: np.ndarray
) -> None:
    """Write the new scopes' and tables' starts, and the sources of each table one axis at a time, from the last."""
    for term in range(len(tables.cost_start) - 1):
        entries, size, stride, arity = source[starts[1, term] :], 1, 1, 0
        entries[0] = tables.cost_start[term]
        for link in range(tables.scope_start[term + 1] - 1, tables.scope_start[term] - 1, -1):
            variable = tables.scope[link]
            count = first[variable + 1] - first[variable] if stays[link] else 1
            for label in range(count - 1, -1, -1):
                offset = stride * (kept[first[variable] + label] - tables.cost_start[variable])
                for entry in range(size):
                    entries[label * size + entry] = entries[entry] + offset
            size, stride, arity = size * count, stride * tables.n_labels[variable], arity + stays[link]
        starts[0, term + 1], starts[1, term + 1] = starts[0, term] + arity, starts[1, term] + size


def with_labels(
    graph: FactorGraph, allowed: np.ndarray, variables: np.ndarray, labels: np.ndarray
) -> np.ndarray | None:
    """Return the labels that survive arc consistency once these are fixed, or None if some variable loses all."""
    kept, chosen = allowed.copy(), graph.label_start[variables] + labels
    kept[ranges(graph.label_start[variables], graph.n_labels[variables])] = False
    kept[chosen] = True
    return kept if allowed[chosen].all() and _propagated(graph, kept) else None


def singleton_consistent(graph: FactorGraph, allowed: np.ndarray, budget: Budget) -> np.ndarray | None:
    """Drop the labels that arc consistency refutes when they are tried (Debruyne and Bessière 1997), in one round."""
    allowed, start, owner = allowed.copy(), graph.label_start, np.arange(graph.n_variables).repeat(graph.n_labels)
    passed = np.zeros_like(allowed)
    for label in np.flatnonzero(allowed):
        if allowed[label] and not passed[label] and not budget.exhausted():
            variable = owner[label : label + 1]
            if (kept := with_labels(graph, allowed, variable, label - start[variable])) is not None:
                passed |= kept & (np.add.reduceat(kept, start[:-1], dtype=np.int64) == 1)[owner]
                continue
            allowed[label] = False
            if not _propagated(graph, allowed):
                return None
    return allowed


def _propagated(graph: FactorGraph, allowed: np.ndarray) -> bool:
    hard = graph.extremes.forbids[graph.n_variables :]
    return not hard.any() or propagate(graph.costs, *graph.scopes, *graph.incidence, hard, allowed)
