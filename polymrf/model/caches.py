"""What a model keeps of its graph, so that a change redoes only the work that it spoils."""

import copy
from dataclasses import dataclass, field

import numpy as np

from polymrf.kernels.sums import CHUNK_BITS
from polymrf.model.graph import FactorGraph
from polymrf.model.ledger import Ledger
from polymrf.model.merging import PairOrder
from polymrf.model.terms import Factors, Pairs, Tables


@dataclass(eq=False, slots=True)
class GraphCache:
    """Results may still hold the graph, so it is released before any change, and never changed itself."""

    graph: FactorGraph | None = None
    merged: tuple[Pairs, Factors, Tables] | None = None
    #: Kept only once pairwise costs have been replaced, as it takes memory.
    pair_order: PairOrder | None = None
    #: An earlier graph's ledger, and the chunks of variables whose unary costs are all that has changed since.
    ledger: Ledger | None = None
    changed: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))

    def keep(self, graph: FactorGraph) -> FactorGraph:
        if self.ledger is not None:
            graph.inherit(self.ledger, self.changed)
        self.graph = graph
        return graph

    def release(self) -> None:
        """Keep the merged terms alone."""
        self.graph = self.ledger = None

    def release_terms(self) -> None:
        self.graph = self.ledger = self.merged = None

    def release_unaries(self, variables: np.ndarray, has_switches: bool) -> None:
        """Get ready for a change to these variables' unary costs."""
        if self.graph is not None and not has_switches:
            self.ledger = self.graph.known_ledger
            self.changed = np.zeros(0 if self.ledger is None else len(self.ledger.stamps), bool)
        if self.ledger is not None:
            self.changed[variables >> CHUNK_BITS] = True
        self.graph = None

    def for_copy(self, has_switches: bool) -> "GraphCache":
        """Return all that a copy of the model can share."""
        twin = GraphCache(self.graph, self.merged, copy.copy(self.pair_order), self.ledger, self.changed.copy())
        twin.release_unaries(np.zeros(0, np.int64), has_switches)
        return twin
