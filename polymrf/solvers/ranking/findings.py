"""A model's labellings with their own energies: taken from a graph's list, merged and cut at the window."""

import math
from typing import NamedTuple

import numpy as np

from polymrf.kernels import kernel
from polymrf.model import FactorGraph, Model
from polymrf.model.graph import evaluate
from polymrf.model.terms import GraphCosts
from polymrf.rounding import EXACT_BELOW, sum_error


class Findings(NamedTuple):
    """Distinct labellings of a model's graph, best first, each with its best switch states.

    No other labelling of the model has an excess below `rest`. If they are `complete`, none that is wanted is missing.
    """

    labels: np.ndarray
    energy: np.ndarray
    excess: np.ndarray
    rest: float = 0.0
    complete: bool = False

    def chosen(self, which: np.ndarray | slice) -> "Findings":
        return Findings(self.labels[which], self.energy[which], self.excess[which], self.rest, self.complete)


def evaluated(graph: FactorGraph, labels: np.ndarray, rest: float = 0.0, complete: bool = False) -> Findings:
    """Add up the rows' costs as `Model.energy` does, and sort by that."""
    labels, (energy, excess) = np.ascontiguousarray(labels), np.empty((2, len(labels)))
    found = Findings(labels, energy, excess, rest, complete)
    return found if _evaluate_rows(graph.costs, graph.constant, labels, energy, excess) else _sorted(found)


def accepted(model: Model, labels: np.ndarray) -> np.ndarray:
    """Keep the rows that are connected, and one of those that differ only in their switches, with its best ones."""
    if (n := model.n_variables) < labels.shape[1] and len(labels):
        labels = np.array([model.lifted(row[:n]) for row in labels[_distinct(labels[:, :n])]])
    if model.connectivity:
        labels = labels[np.array([model.is_connected(row) for row in labels], bool)]
    return labels


def merged(found: Findings, more: Findings) -> Findings:
    """Add more labellings, which change no verdict."""
    labels, energy, excess = (np.concatenate(both) for both in zip(found[:3], more[:3], strict=True))
    joint = found._replace(labels=labels, energy=energy, excess=excess)
    return _sorted(joint.chosen(_distinct(joint.labels))) if len(more.labels) else found


def window_end(graph: FactorGraph, least: float, window: float) -> float:
    """Return the largest excess in the window. The last digit of a cost does not put a labelling outside."""
    end, size = least + window, max(graph.totals.magnitude - abs(graph.constant), 0.0)
    return end if end == math.inf or (end < EXACT_BELOW and graph.integral) else end + sum_error(2, size + end)


def cutoff_excess(model: Model) -> float:
    """Return an excess above that of every labelling whose energy is below the model's cut-off."""
    graph, cutoff = model.graph, model.cutoff
    return cutoff if cutoff == math.inf else cutoff - graph.floor + sum_error(4, abs(cutoff) + graph.totals.magnitude)


def _sorted(found: Findings) -> Findings:
    return found.chosen(np.lexsort((found.excess, found.energy)))


def _distinct(labels: np.ndarray) -> np.ndarray:
    """Return the first place of each distinct row, in order."""
    varying = np.ascontiguousarray(labels[:, (labels != labels[:1]).any(axis=0)])
    if not varying.size:
        return np.arange(min(len(labels), 1))
    return np.sort(np.unique(varying.view(f"V{varying[0].nbytes}"), return_index=True)[1])


@kernel(allocates=False)
def _evaluate_rows(
    costs: GraphCosts, constant: float, labels: np.ndarray, energy: np.ndarray, excess: np.ndarray
) -> bool:
    """Return whether the rows are in order."""
    in_order = True
    for row in range(len(labels)):
        energy[row], excess[row] = evaluate(costs, constant, labels[row])
        if row and energy[row] <= energy[row - 1]:
            in_order &= energy[row] == energy[row - 1] and excess[row] >= excess[row - 1]
    return in_order
