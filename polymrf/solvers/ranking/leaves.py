"""Listing by branch and bound: the search keeps every leaf, and its cutoff is the cost of the last one wanted."""

from functools import partial

import numpy as np

from polymrf.kernels.threads import run_together
from polymrf.model.cost_tables import CostTables
from polymrf.solvers.core.run import Run
from polymrf.solvers.exact.best_first import Frontier, slice_of_time
from polymrf.solvers.exact.diving import Diver, Node
from polymrf.solvers.ranking.lists import Listing, Wanted
from polymrf.solvers.ranking.rows import Rows

_FEWEST_A_DIVE, _LABELS_A_DIVE, _QUICKLY_SORTED = 160, 2**16, 1024
_LEAST_WORK = 100_000  # of a dive. Most of the tree must be visited in any order, and each return to the root costs
_REFINEMENT = 4  # how many times finer a unit must be to repay starting again


class Leaves(Frontier):
    """Every wanted labelling is among the leaves, or lies below an open node."""

    def __init__(
        self,
        run: Run,
        costs: CostTables,
        wanted: Wanted,
        prices: np.ndarray | None = None,
    ) -> None:
        super().__init__(run, costs, (), prices=prices)
        self.cutoff = self._first_cutoff = self._units_above(wanted.ceiling)
        self._wanted, self._count, n = wanted, 0, len(costs.n_labels)
        self._leaves = [np.zeros((0, n + 1), np.int64)]
        self._batch, self._largest_batch = (
            _FEWEST_A_DIVE,
            max(min(wanted.size // 2, _LABELS_A_DIVE // n), _FEWEST_A_DIVE),
        )
        self._loss = 0 if costs.unit <= 1 and run.graph.integral else run.graph.n_terms  # units, by rounding

    def run_to(self, most_spent: float) -> None:
        """Search until the list is complete, the run stops, this much work is spent or the units are too coarse."""
        run = self._run
        with run.executor() as executor:
            while self.bound < self.cutoff and self.spent < most_spent and not (self.too_coarse or run.exhausted()):
                threads = run.threads if self.spent else 1
                run_together(partial(self.work, timer=slice_of_time(), most_spent=most_spent), threads, executor)
                self._wanted.require_room(self._count)
                run.record()

    @property
    def too_coarse(self) -> bool:
        """Whether the cutoff has fallen so far that a much finer rounding is to be had."""
        return self._loss > 0 and _REFINEMENT * (self.cutoff + self._loss) < self._first_cutoff

    def listing(self) -> Listing:
        leaves, unit = self._best(), self.costs.unit
        is_complete = self.bound >= self.cutoff
        rest = self._wanted.ceiling if is_complete else min(max(self.bound, 0) * unit, self._wanted.ceiling)
        if len(leaves) == self._wanted.size:  # leaves beyond these may have been found, and dropped
            rest = min(rest, max(int(leaves[-1, -1]) - self.slack, 0) * unit)
        return Listing(Rows.of(leaves[:, :-1]), leaves[:, -1] * unit, rest, is_complete)

    def _dive(self, diver: Diver, decisions: np.ndarray, work: int) -> list[Node]:
        leaves, opened = diver.list_leaves(decisions, self.cutoff, max(work, _LEAST_WORK), self._batch)
        if len(leaves):
            with self._lock:
                self._keep(leaves)
        return opened

    def _keep(self, leaves: np.ndarray) -> None:
        self._leaves.append(leaves)
        self._count += len(leaves)
        self._wanted = self._wanted.given(self._run.graph, float(leaves[:, -1].min() + self._loss) * self.costs.unit)
        if (cutoff := self._units_above(self._wanted.ceiling)) < self.cutoff:
            self.cutoff, self._batch = cutoff, _FEWEST_A_DIVE
        elif len(leaves) == self._batch:
            self._batch = min(2 * self._batch, self._largest_batch)
        if self._count >= (size := self._wanted.size) + size // 8 * (size > _QUICKLY_SORTED):
            self._leaves = [best := self._best()]
            if (count := len(best)) == size:
                self.cutoff = min(self.cutoff, max(int(best[-1, -1]) - self.slack, 0))
            self._count = count

    def _units_above(self, excess: float) -> int:
        return int(min(excess / self.costs.unit, self.costs.top - 1)) + 1

    def _best(self) -> np.ndarray:
        leaves = np.concatenate(self._leaves)
        order, end = leaves[:, -1].argsort(kind="stable"), self._units_above(self._wanted.ceiling)
        return leaves[order[: min(self._wanted.size, np.count_nonzero(leaves[:, -1] < end))]]
