"""A flow on a binary pairwise graph, as multipliers of the local polytope."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from polymrf.arrays import ranges
from polymrf.evidence.local_duals import LocalDuals
from polymrf.model import FactorGraph
from polymrf.model.terms import Pairs


class Patch(NamedTuple):
    """New flows on runs of edges."""

    starts: np.ndarray
    sizes: np.ndarray
    values: np.ndarray


class Flow(NamedTuple):
    """A flow that never changes. A later one shares its arrays, and has one more patch."""

    base: np.ndarray
    patches: tuple[Patch, ...] = ()
    patched: int = 0  # the number of their values

    def written_out(self) -> np.ndarray:
        flow = self.base.copy()
        for starts, sizes, values in self.patches:
            flow[ranges(starts, sizes)] = values
        return flow


def duals_of_flow(n_labels: np.ndarray, pairs: Pairs, moved: np.ndarray, flow: np.ndarray, bound: float) -> LocalDuals:
    """Complete, in place, the (m, 2) costs that a posiform `moved` from each pair to its first variable."""
    moved[:, 1] -= flow
    # Any cost that outweighs the flows keeps a row's label from being the cheapest. A larger one would round them off.
    enough = 4 * (np.abs(flow).sum() + bound)
    if moved.max(initial=0.0) > enough:
        moved[moved > enough if enough else moved == np.inf] = enough
    start = np.arange(2 * len(flow))
    start[1::2] = -1
    return LocalDuals(n_labels, pairs.ends.ravel(), start, moved.ravel())


class FlowDuals(LocalDuals):
    """Multipliers that are written out only if they are read, which takes far longer than a warm start does.

    `cut` is the solver's residual network, from which a warm start goes on. A pickle holds only the multipliers.
    """

    cut: Any = None
    _pairs: Pairs | None = None
    _write: Callable[[], LocalDuals]

    @classmethod
    def of(cls, graph: FactorGraph, moved: np.ndarray | None, flow: Flow, bound: float, cut: Any) -> "FlowDuals":
        """`moved` is as for `duals_of_flow`, or None for zeros. The graph's unary costs are not kept."""
        duals, n_labels, pairs = object.__new__(cls), graph.n_labels, graph.pairs

        def write() -> LocalDuals:
            own = np.zeros((len(flow.base), 2)) if moved is None else moved.copy()
            return duals_of_flow(n_labels, pairs, own, flow.written_out(), bound)

        vars(duals).update(n_labels=n_labels, variables=pairs.ends.ravel(), cut=cut, _pairs=pairs, _write=write)
        return duals

    def is_for(self, graph: FactorGraph) -> bool:
        """Whether `graph` is known to differ from this flow's in no more than its unary costs and constant."""
        return graph.pairs is self._pairs and graph.n_variables == len(self.n_labels) and graph.ledger is not None

    def __getattr__(self, name: str) -> np.ndarray:
        if name not in ("start", "values"):
            raise AttributeError(name)
        written = self._write()
        self.start, self.values = written.start, written.values
        return getattr(written, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return LocalDuals, (self.n_labels, self.variables, self.start, self.values, self.unit)
