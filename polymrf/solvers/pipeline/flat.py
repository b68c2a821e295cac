"""Every term as a scope and a table of excess costs: the form that the reductions read and write."""

from typing import NamedTuple

import numpy as np

from polymrf.arrays import ranges
from polymrf.kernels.buckets import bucket_order
from polymrf.model import FactorGraph, Model
from polymrf.solvers.whole import excess_entries, scope_strides


class Flat(NamedTuple):
    """Term t is on ``variables[scope_start[t]:scope_start[t + 1]]``. The first terms are the variables' own."""

    n_labels: np.ndarray
    variables: np.ndarray
    scope_start: np.ndarray
    entry_start: np.ndarray
    costs: np.ndarray

    @property
    def arity(self) -> np.ndarray:
        return self.scope_start[1:] - self.scope_start[:-1]

    @property
    def sizes(self) -> np.ndarray:
        return self.entry_start[1:] - self.entry_start[:-1]

    def model_of(self, terms: np.ndarray, kept: np.ndarray) -> Model:
        """Return the sum of these terms, which lie within the `kept` variables, given in increasing order."""
        arity, model = self.arity[terms], Model()
        model.add_variables(len(kept), self.n_labels[kept])
        scopes = np.searchsorted(kept, self.variables[ranges(self.scope_start[terms], arity)])
        model.add_tables(arity, scopes, self.costs[ranges(self.entry_start[terms], self.sizes[terms])])
        return model


class Axes(NamedTuple):
    """Variable v's axes are rows ``start[v]:start[v + 1]``, its own term's first."""

    rows: np.ndarray  # where the table starts and ends, and the distance between the variable's labels
    start: np.ndarray


def flatten(graph: FactorGraph) -> Flat:
    """Write out a graph whose floor is finite."""
    return Flat(graph.n_labels, *graph.scopes, graph.entry_start, excess_entries(graph))


def strides_of(flat: Flat) -> np.ndarray:
    """Return, for each place in `variables`, the distance in the table between consecutive labels."""
    return scope_strides(flat.n_labels, flat.variables, flat.scope_start)


def axes_of(flat: Flat) -> Axes:
    order, start = bucket_order(flat.variables, len(flat.n_labels))
    term = np.repeat(np.arange(len(flat.arity)), flat.arity)[order]
    return Axes(np.column_stack([flat.entry_start[term], flat.entry_start[term + 1], strides_of(flat)[order]]), start)


def entries_at(flat: Flat, labels: np.ndarray) -> np.ndarray:
    """Return the place in `costs` of each term's cost under `labels`."""
    return flat.entry_start[:-1] + np.add.reduceat(strides_of(flat) * labels[flat.variables], flat.scope_start[:-1])
