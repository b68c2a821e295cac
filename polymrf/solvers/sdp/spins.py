"""A pairwise graph as a quadratic form in spins, which are 1 or -1: a maximum cut (Hammer 1965).

Each variable's first usable label is its *reference*. Every other has a spin, which agrees with spin 0 if it is taken.
"""

import math
from typing import NamedTuple

import numpy as np

from polymrf.arrays import require_memory
from polymrf.evidence.steps import CONSISTENT, WRITE, Deferred, Steps, step
from polymrf.kernels import kernel
from polymrf.model import FactorGraph
from polymrf.model.cost_tables import CostTables, float_tables
from polymrf.rounding import sum_error
from polymrf.solvers.core.run import Run
from polymrf.solvers.core.units import ceiling_of

_WORTH_CAPPING, _LOPSIDED = 4, 2
_BYTES_A_COUPLING = 48  # with the copies that a node works on
_SMALLEST = 2.0**-1000  # of units
_UNDERFLOW = 2.0**-1022  # below this, rounding is not relative


class SpinForm(NamedTuple):
    """No labelling's excess is below ``unit * (offset + s @ couplings @ s)``, for its spins s."""

    graph: FactorGraph
    labels: np.ndarray  # of spins 1, 2, ..., numbered as in `unary`
    references: np.ndarray  # by variable, likewise
    couplings: np.ndarray
    offset: float
    unit: float
    size: float  # the sum of the couplings' sizes
    steps: Steps

    def decode(self, spins: np.ndarray) -> np.ndarray:
        labels, taken = self.references.copy(), self.labels[spins[1:] == spins[0]]
        labels[self.graph.label_start.searchsorted(taken, side="right") - 1] = taken
        return labels - self.graph.label_start[:-1]

    def value(self, excess: float) -> float:
        """Return a value of the form whose bound on the excess is at least this, and only just."""
        value = excess / self.unit - self.offset
        return value + sum_error(8, abs(self.offset) + abs(value)) + 2 * _UNDERFLOW / self.unit

    def excess(self, value: float) -> float:
        """Turn a bound on the form into one on the excess."""
        return float(self.unit * (self.offset + value - sum_error(2, abs(self.offset) + abs(value))) - _UNDERFLOW)


def is_binary(graph: FactorGraph) -> bool:
    """Whether no variable has more than two usable labels."""
    usable = np.add.reduceat(graph.supported, graph.label_start[:-1], dtype=int) if graph.supported is not None else 0
    return bool(np.max(usable) <= 2)


def is_swamped(form: SpinForm, run: Run) -> bool:
    """Whether a better labelling now allows a much lower cap on the penalties, beside which other costs are lost."""
    return form.unit > _WORTH_CAPPING * max(ceiling_of(run), _SMALLEST)


def is_lopsided(form: SpinForm) -> bool:
    """Whether the couplings to spin 0 dwarf all others together. With random signs the two are about equal."""
    return bool(np.linalg.norm(form.couplings[0]) > _LOPSIDED * np.linalg.norm(form.couplings[1:, 1:]))


def capped_tables(run: Run) -> CostTables:
    """Write the excess out with a finite cost for what is forbidden. A search also lowers its needless penalties."""
    tables, ceiling = float_tables(run.graph), ceiling_of(run)
    if not run.best.goal.searching:
        ceiling = max(ceiling, run.graph.extremes.spread.max())
    np.minimum(tables.cost, ceiling, out=tables.cost)
    return tables._replace(unit=math.ldexp(1.0, math.frexp(max(tables.cost.max(), _SMALLEST))[1] - 1))


def spin_form(graph: FactorGraph, tables: CostTables, rivalry: np.ndarray | None = None) -> SpinForm:
    """Convert tables that are nowhere above the excess, on a graph in which every variable has a usable label.

    Two spins of one variable never both agree with spin 0, so `rivalry` may put any cost on that, in the tables' unit.
    """
    assert graph.supported is not None
    usable = np.flatnonzero(graph.supported)
    references = usable[usable.searchsorted(graph.label_start[:-1])]
    labels, spin = np.setdiff1d(usable, references), np.zeros(len(graph.unary), np.int64)
    n = len(labels) + 1
    require_memory(_BYTES_A_COUPLING * n * n, f"The semidefinite relaxation of {n:,} spins")
    spin[labels], costs = np.arange(1, n), np.zeros((n, n)) if rivalry is None else np.tril(rivalry, -1)
    own, moved = tables.cost[: len(spin)] / tables.unit, np.zeros(graph.n_labels[graph.pairs.ends].sum())
    magnitude = _separate(tables, references, spin, costs, own, moved)
    costs[1:, 0] = own[labels] - own[references[graph.label_start.searchsorted(labels, side="right") - 1]]
    couplings = (costs + costs.T) / 8
    couplings[0] = couplings[:, 0] = couplings[0] + couplings.sum(axis=0)
    couplings[0, 0], size = 0.0, float(np.abs(costs).sum())
    offset = math.fsum([*own[references], *(costs.sum(axis=1) + costs[:, 0]) / 4])
    offset -= sum_error(2 * n + 2 * graph.n_variables + 8, magnitude + size)
    steps = _Opening(graph, labels, tables.unit, costs, moved)
    return SpinForm(graph, labels, references, couplings, offset, tables.unit, float(np.abs(couplings).sum()), steps)


class _Opening(Deferred):
    def __init__(self, graph: FactorGraph, labels: np.ndarray, unit: float, costs: np.ndarray, moved: np.ndarray):
        self._graph, self._labels, self._unit, self._costs, self._moved = graph, labels, unit, costs, moved

    def steps(self) -> Steps:
        graph, unit = self._graph, self._unit
        parents = (graph.n_variables + np.arange(graph.n_pairs)).repeat(2)
        costs = self._costs[np.tri(len(self._costs), k=-1, dtype=bool)] * unit / unit  # so that the product is exact
        moves = step("move", parents, graph.pairs.ends, self._moved * unit)
        return CONSISTENT, WRITE, moves, step("spins", self._labels, unit, costs)


@kernel(allocates=False)
def _separate(
    tables: CostTables, references: np.ndarray, spin: np.ndarray, costs: np.ndarray, own: np.ndarray, moved: np.ndarray
) -> float:
    """Move each pair's row and column of references to the labels, and the rest below the diagonal of `costs`."""
    n, start, place, magnitude = len(references), tables.cost_start, 0, own.sum()
    for term in range(n, len(start) - 1):
        u, v = tables.scope[2 * term - n], tables.scope[2 * term - n + 1]
        height, width, table = tables.n_labels[u], tables.n_labels[v], tables.cost[start[term] :]
        row, column = (references[u] - start[u]) * width, references[v] - start[v]
        for b in range(width):
            moved[place + height + b] = (table[row + b] - table[row + column]) / tables.unit
            own[start[v] + b] += moved[place + height + b]
            magnitude += abs(moved[place + height + b])
        for a in range(height):
            moved[place + a] = table[a * width + column] / tables.unit
            own[start[u] + a] += moved[place + a]
            magnitude += abs(moved[place + a])
            for b in range(width if spin[start[u] + a] else 0):
                left = table[a * width + b] / tables.unit - moved[place + a] - moved[place + height + b]
                costs[spin[start[v] + b], spin[start[u] + a]] = left if spin[start[v] + b] else 0.0
        place += height + width
    return magnitude
