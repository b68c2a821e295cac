"""What tightening leaves behind: equivalent costs on the labels that can still matter."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polymrf.arrays import ranges, starts_of
from polymrf.model import FactorGraph
from polymrf.model.terms import Factors, Tables, table_pairs
from polymrf.solvers.depth_first.whole import WholeCosts


@dataclass(frozen=True, eq=False)
class Tightened:
    """Every labelling whose rounded excess is below `cutoff` units uses only `allowed` labels, and keeps its cost.

    Labellings at or above the cutoff stay there, so the lesser of the cutoff and any bound on `costs` is a bound.
    """

    costs: WholeCosts
    cutoff: int
    allowed: np.ndarray  # laid out as the source's `unary`
    source_start: np.ndarray  # the source's `label_start`

    def decode(self, labels: np.ndarray) -> np.ndarray:
        """Return the source's labels for these."""
        return np.flatnonzero(self.allowed)[self.costs.label_start[:-1] + labels] - self.source_start[:-1]

    @cached_property
    def graph(self) -> FactorGraph:
        """The costs as a graph, whose energy is the source's excess. Its unary costs are reduced costs."""
        costs, n = self.costs, len(self.costs.n_labels)
        values = np.where(costs.cost < costs.top, costs.cost * costs.unit, np.inf)
        pairs, factors = np.flatnonzero(costs.arity == 2), np.flatnonzero(costs.arity > 2)
        ends = costs.scope[costs.scope_start[pairs, None] + [0, 1]]
        order, arity, split = np.lexsort(ends.T[::-1]), costs.arity[factors], costs.label_start[-1]
        return FactorGraph(
            *(costs.n_labels, costs.label_start, values[:split], table_pairs(ends[order], pairs[order] - n)),
            Factors(costs.scope[ranges(costs.scope_start[factors], arity)], starts_of(arity), factors - n),
            Tables(values[split:], costs.cost_start[n:] - split),
            costs.constant * costs.unit,
        )
