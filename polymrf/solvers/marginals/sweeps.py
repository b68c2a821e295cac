"""Running the kernels that send messages, in batches between looks at the clock, and counting their roundings."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from polymrf.budget import Budget
from polymrf.kernels.threads import run_together
from polymrf.model import FactorGraph
from polymrf.model.kinds import by_pair
from polymrf.solvers.core.run import Run
from polymrf.solvers.marginals.chains import LAST_LAYER, Chains
from polymrf.solvers.marginals.messages import Shifts, pass_along, scratch_for

_BATCH_WORK, _PAIR_WORK = 1e6, 4


def message_work(graph: FactorGraph) -> float:
    """Return about what it takes to send one message through every term."""
    widest = float(graph.n_labels.max(initial=0))
    tabled = by_pair(graph.pairs, lambda kind, _: not kind.by_distance, bool)
    sizes = graph.n_labels[graph.pairs.ends[tabled]]
    entries = float(sizes[:, 0] @ sizes[:, 1] + np.diff(graph.tables.start)[graph.factors.table] @ graph.factors.arity)
    return entries / 4 + (graph.n_pairs - len(sizes)) * widest / 2 + _PAIR_WORK * graph.n_pairs


class Sweeper:
    """Calls a kernel on batches of pairs or of chains, until a budget runs out."""

    def __init__(self, run: Run, budget: Budget) -> None:
        self.run, self.budget, self._work = run, budget, message_work(run.graph)
        self._size = max(int(run.graph.n_pairs * _BATCH_WORK / max(self._work, 1)), 1)

    def by_pairs(self, job: Callable[[int, int], object]) -> bool:
        """Call ``job(low, high)`` for all the pairs in order, and say whether that was done in time."""
        count = self.run.graph.n_pairs
        for low in range(0, count, self._size):
            if self._work >= _BATCH_WORK and self.budget.exhausted():
                return False
            job(low, min(low + self._size, count))
        return True

    def _by_chains(self, chains: Chains, layers: range, job: Callable[[int, int], object]) -> bool:
        """The same for these layers' chains, on threads."""
        if self._work < _BATCH_WORK:
            job(chains.layer_start[layers.start], chains.layer_start[layers.stop])
            return True

        def work(_: int) -> None:
            while not self.budget.exhausted() and (batch := next(batches, None)):
                job(*batch)

        with self.run.executor() as executor:
            for layer in layers:
                low, high = chains.layer_start[layer : layer + 2]
                cuts = np.unique(
                    chains.start.searchsorted(np.arange(chains.start[low], chains.start[high], self._size))
                )
                batches = iter(list(pairwise([*cuts, high])))
                is_true_layer = layer + 1 < chains.n_layers or layer < LAST_LAYER - 1
                run_together(work, self.run.threads if is_true_layer else 1, executor)
                if next(batches, None):
                    return False
        return True

    def pass_messages(self, chains: Chains, layers: range, shifts: Shifts, own: np.ndarray, out: np.ndarray) -> bool:
        """Add to `out` the least that the rest of each chain costs given each label, if variables cost `own`."""
        costs, widest = self.run.graph.costs, self.run.graph.n_labels.max()

        def job(low: int, high: int) -> None:
            pass_along(costs, chains.arcs, chains.start[low : high + 1], shifts, own, out, *scratch_for(widest))

        return self._by_chains(chains, layers, job)


def chain_roundings(graph: FactorGraph, chains: Chains) -> int:
    """Return the most roundings of a cost on its way through a variable's sum and along a chain."""
    longest, busiest = int(np.diff(chains.start).max(initial=0)), int(degrees(graph).max(initial=0))
    return (longest + 1) * step_roundings(graph) + busiest


def step_roundings(graph: FactorGraph) -> int:
    """The same for one message."""
    return int(graph.n_labels.max() + 2 * graph.factors.arity.max(initial=0)) + 10


def degrees(graph: FactorGraph) -> np.ndarray:
    n = graph.n_variables
    return np.bincount(graph.pairs.ends.ravel(), minlength=n) + np.bincount(graph.factors.scope, minlength=n)
