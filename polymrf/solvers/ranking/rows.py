"""Many labellings that agree on most variables, stored by the few on which they may differ."""

from typing import NamedTuple

import numpy as np

from polymrf.arrays import starts_of
from polymrf.kernels import kernel
from polymrf.kernels.sums import carried_add, carried_total
from polymrf.model import FactorGraph
from polymrf.model.terms import GraphCosts, cost_under

_FEW_COSTS = 10**6  # up to which every row is added up from the start


class Rows(NamedTuple):
    """Row r is `base`, but for ``labels[r]`` on `variables`."""

    base: np.ndarray
    variables: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray) -> "Rows":
        return cls(np.zeros(labels.shape[1], np.int64), np.arange(labels.shape[1]), labels)

    def chosen(self, which: np.ndarray | slice) -> "Rows":
        return Rows(self.base, self.variables, self.labels[which])

    def row(self, number: int) -> np.ndarray:
        labels = self.base.copy()
        labels[self.variables] = self.labels[number]
        return labels

    def written(self, width: int) -> np.ndarray:
        """Return the rows in full, as far as this many variables."""
        whole = np.empty((len(self.labels), width), np.int64)
        _write(self.base, self.variables, np.ascontiguousarray(self.labels), whole)
        return whole

    def on(self, variables: np.ndarray) -> np.ndarray:
        """Return the labels of these increasing variables, which include its own."""
        return Rows(self.base[variables], variables.searchsorted(self.variables), self.labels).written(len(variables))

    def lifted(self, label_start: np.ndarray, allowed: np.ndarray, keeps_fixed: bool = False) -> "Rows":
        """Go from the graph of the allowed labels to the whole. It may lack the variables left with one label."""
        counts = np.add.reduceat(allowed, label_start[:-1], dtype=np.int64)
        survivors, first = np.flatnonzero(allowed) - label_start[:-1].repeat(counts), starts_of(counts)[:-1]
        present, base = np.flatnonzero((counts > 1) | keeps_fixed), first.copy()
        base[present] += self.base
        variables = present[self.variables]
        return Rows(survivors[base], variables, survivors[first[variables] + self.labels])

    def joined(self, more: "Rows") -> "Rows":
        differs = self.base != more.base
        differs[self.variables] = differs[more.variables] = True
        variables = np.flatnonzero(differs)
        return Rows(self.base, variables, np.concatenate([self.on(variables), more.on(variables)]))

    def distinct(self, width: int) -> np.ndarray:
        """Return the first place of each row that is new on this many leading variables."""
        labels = self.labels[:, self.variables < width]
        if not labels.size:
            return np.arange(min(len(labels), 1))
        labels = np.ascontiguousarray(labels, np.min_scalar_type(labels.max()))
        return np.sort(np.unique(labels.view(f"V{labels[0].nbytes}"), return_index=True)[1])

    def values(self, graph: FactorGraph) -> tuple[np.ndarray, np.ndarray, bool]:
        """Return the energies and excesses, as `FactorGraph.evaluate` sums them, and whether the rows are in order."""
        terms, n_shared = np.arange(graph.n_terms), 0
        if len(self.labels) * graph.n_terms > _FEW_COSTS:
            (scope, start), varies = graph.scopes, np.zeros(graph.n_variables, bool)
            varies[self.variables] = True
            varies = np.logical_or.reduceat(varies[scope], start[:-1])
            terms, n_shared = varies.argsort(stable=True), graph.n_terms - int(np.count_nonzero(varies))
        labels, out = np.ascontiguousarray(self.labels), np.empty((2, len(self.labels)))
        is_sorted = _add_up(graph.costs, graph.constant, terms, n_shared, self.base.copy(), self.variables, labels, out)
        return out[0], out[1], is_sorted


@kernel(allocates=False)
def _write(base: np.ndarray, variables: np.ndarray, labels: np.ndarray, whole: np.ndarray) -> None:
    for row in range(len(whole)):
        for variable in range(whole.shape[1]):
            whole[row, variable] = base[variable]
        for place, variable in enumerate(variables):
            if variable < whole.shape[1]:
                whole[row, variable] = labels[row, place]


@kernel(allocates=False)
def _add_up(
    costs: GraphCosts,
    constant: float,
    terms: np.ndarray,
    n_shared: int,
    base: np.ndarray,
    variables: np.ndarray,
    labels: np.ndarray,
    out: np.ndarray,
) -> bool:
    """The first terms cost the same in every row, so their compensated sums are carried over."""
    shared, in_order = (constant, 0.0, 0.0, 0.0), True
    for row in range(-1, len(labels)):
        for place in range(len(variables) if row >= 0 else 0):
            base[variables[place]] = labels[row, place]
        energy, energy_lost, excess, excess_lost = shared
        for term in terms[n_shared:] if row >= 0 else terms[:n_shared]:
            cost = cost_under(costs, term, base)
            energy, energy_lost = carried_add(energy, energy_lost, cost)
            excess, excess_lost = carried_add(excess, excess_lost, cost - costs.least[term])
        if row < 0:
            shared = energy, energy_lost, excess, excess_lost
            continue
        out[0, row] = carried_total(energy, energy_lost) if energy < np.inf else np.inf
        out[1, row] = carried_total(excess, excess_lost) if energy < np.inf else np.inf
        if row and out[0, row] <= out[0, row - 1]:
            in_order &= out[0, row] == out[0, row - 1] and out[1, row] >= out[1, row - 1]
    return in_order
