"""Freeing a few nearby variables and searching them exactly, which crosses hard constraints that single moves cannot."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from polymrf.model import FactorGraph
from polymrf.solvers.depth_first.diving import ROOT, Diver
from polymrf.solvers.depth_first.share import Share
from polymrf.solvers.depth_first.whole import cutoff_of, whole_costs
from polymrf.solvers.tracker import Tracker

_FEWEST, _GROWTH = 4.0, 1.1
_DIVE_WORK, _FIRST_DIVE_WORK = 60_000, 2_000_000


class Neighbourhoods:
    """Their size adapts, so that about half of the searches finish."""

    def __init__(self, graph: FactorGraph, tracker: Tracker, rng: np.random.Generator) -> None:
        self._graph, self._tracker, self._rng, self._size = graph, tracker, rng, 4 * _FEWEST
        costs = self._costs = whole_costs(graph, tracker)
        self._diver = Diver(costs)
        # Each variable's own term has its number, so variables and terms share one numbering.
        links = sparse.csr_array((np.ones(len(costs.scope)), (costs.scope, costs.term)), (len(costs.arity),) * 2)
        self._links = links + links.T

    def search(self, times: int, share: Share) -> None:
        """Offer the tracker what this many dives find. Without a labelling, each is a restart on all variables."""
        tracker = self._tracker
        for _ in range(times):
            if share.over():
                return
            labels, cutoff = tracker.labels, cutoff_of(self._graph, tracker, self._costs)
            if labels is None:
                found, unfinished = self._diver.dive(ROOT, cutoff, cutoff, _FIRST_DIVE_WORK, None)
                if found is not None:
                    self._diver = Diver(self._costs)  # its cutoff fell to nothing, to end the dive
            else:
                found, unfinished = self._diver.dive(self._held(labels), cutoff, 0, _DIVE_WORK, labels)
                self._size = min(max(self._size * _GROWTH ** (-1 if unfinished else 1), _FEWEST), 2 * len(labels))
            if found is not None:
                tracker.offer_labels(found)
            elif labels is None and not unfinished:
                return

    def _held(self, labels: np.ndarray) -> np.ndarray:
        """Return decisions that fix all but some variables near a random one."""
        n, rng = len(labels), self._rng
        near = breadth_first_order(self._links, rng.integers(n), return_predecessors=False)
        near = near[near < n]
        free = near[np.argsort(np.arange(len(near)) * rng.random(len(near)) ** rng.random())[: int(self._size)]]
        held = np.delete(np.arange(n), free)
        return np.stack([held, labels[held], np.ones_like(held)], axis=1)
