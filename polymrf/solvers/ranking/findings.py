"""A model's labellings with their own energies: taken from a graph's list, merged and cut at the window."""

import math
from typing import NamedTuple

import numpy as np

from polymrf.model import FactorGraph, Model
from polymrf.rounding import EXACT_BELOW, sum_error
from polymrf.solvers.ranking.lists import blur
from polymrf.solvers.ranking.rows import Rows


class Findings(NamedTuple):
    """Distinct labellings of a model's graph, best first, each with its best switch states.

    No other labelling of the model has an excess below `rest`. If they are `complete`, none that is wanted is missing.
    """

    rows: Rows
    energy: np.ndarray
    excess: np.ndarray
    rest: float
    complete: bool

    def chosen(self, which: np.ndarray | slice) -> "Findings":
        return Findings(self.rows.chosen(which), self.energy[which], self.excess[which], self.rest, self.complete)

    def sorted(self) -> "Findings":
        return self.chosen(np.lexsort((self.excess, self.energy)))


def evaluated(graph: FactorGraph, rows: Rows | list[np.ndarray], rest: float = 0.0, complete: bool = False) -> Findings:
    """Sort the rows by their own energies, whatever order a search's rounding gave them."""
    if isinstance(rows, list):
        rows = Rows.of(np.array(rows, np.int64).reshape(len(rows), graph.n_variables))
    energy, excess, is_sorted = rows.values(graph)
    found = Findings(rows, energy, excess, rest, complete)
    return found if is_sorted else found.sorted()


def accepted(model: Model, rows: Rows) -> Rows:
    """Keep the rows that are connected, and one of those that differ only in their switches, with its best ones."""
    if (n := model.n_variables) < len(rows.base) and len(rows.labels):
        rows = rows.chosen(rows.distinct(n))
        variables = np.union1d(rows.variables, np.arange(n, len(rows.base)))
        labels = [model.lifted(rows.row(number)[:n])[variables] for number in range(len(rows.labels))]
        rows = Rows(rows.base, variables, np.array(labels))
    if model.connectivity:
        rows = rows.chosen(np.array([model.is_connected(rows.row(at)) for at in range(len(rows.labels))], bool))
    return rows


def merged(found: Findings, more: Findings) -> Findings:
    """Add more labellings, which change no verdict."""
    if not len(more.energy):
        return found
    rows, energy = found.rows.joined(more.rows), np.append(found.energy, more.energy)
    joint = found._replace(rows=rows, energy=energy, excess=np.append(found.excess, more.excess))
    return joint.chosen(rows.distinct(len(rows.base))).sorted()


def window_end(graph: FactorGraph, least: float, window: float) -> float:
    """Return the largest excess in the window. The last digit of a cost does not put a labelling outside."""
    end, size = least + window, max(graph.totals.magnitude - abs(graph.constant), 0.0)
    return end if end == math.inf or (end < EXACT_BELOW and graph.integral) else end + sum_error(2, size + end)


def cutoff_excess(model: Model) -> float:
    """Return at least the excess of every labelling whose energy is below the model's cut-off."""
    graph, cutoff = model.graph, model.cutoff
    if cutoff == math.inf:
        return cutoff
    size = abs(cutoff) + graph.totals.magnitude
    if size < EXACT_BELOW / 2 and graph.integral and graph.whole_constants and graph.constant % 1 == 0:
        return math.ceil(cutoff) - 1 - graph.floor  # which leaves out the ties with the cut-off
    end = cutoff - graph.floor + sum_error(4, size)
    return end + blur(graph, abs(end))
