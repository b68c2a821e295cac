"""Listing by branch and bound: the search keeps every leaf, and its cutoff is the cost of the last one wanted."""

from collections.abc import Callable
from functools import partial

import numpy as np

from polymrf.kernels.threads import run_together
from polymrf.model.cost_tables import CostTables
from polymrf.solvers.core.run import Run
from polymrf.solvers.exact.best_first import Frontier, slice_of_time
from polymrf.solvers.exact.diving import Diver, Node
from polymrf.solvers.ranking.lists import Listing, Wanted
from polymrf.solvers.ranking.rows import Rows

_FEWEST_A_DIVE, _LABELS_A_DIVE = 16, 2**16
_REFINEMENT = 4  # how many times finer a unit must be to repay starting again


class Leaves(Frontier):
    """Every wanted labelling is among the leaves, or lies below an open node."""

    def __init__(
        self,
        run: Run,
        costs: CostTables,
        wanted: Wanted,
        decode: Callable[[np.ndarray], np.ndarray] = np.asarray,
        prices: np.ndarray | None = None,
    ) -> None:
        super().__init__(run, costs, (), decode, prices)
        self.cutoff = self._first_cutoff = int(min(wanted.ceiling / costs.unit, costs.top - 1)) + 1
        self._wanted, self._count, n = wanted, 0, len(costs.n_labels)
        self._leaves = [np.zeros((0, n + 1), np.int64)]
        self._batch = max(min(wanted.size // 2, _LABELS_A_DIVE // n), _FEWEST_A_DIVE)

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
        """Whether the list is full and so cheap that a much finer rounding is to be had."""
        graph = self._run.graph
        is_exact = self.costs.unit <= 1 and graph.integral
        return not is_exact and _REFINEMENT * (self.cutoff + graph.n_terms) < self._first_cutoff

    def listing(self) -> Listing:
        leaves, unit = self._best(), self.costs.unit
        labels = leaves[:, :-1]
        if self._decode is not np.asarray:
            labels = np.array([self._decode(row) for row in labels], np.int64).reshape(-1, self._run.graph.n_variables)
        is_complete = self.bound >= self.cutoff
        rest = self._wanted.ceiling if is_complete and len(leaves) < self._wanted.size else max(self.bound, 0) * unit
        return Listing(Rows.of(labels), leaves[:, -1] * unit, rest, is_complete)

    def _dive(self, diver: Diver, decisions: np.ndarray, work: int) -> list[Node]:
        leaves, opened = diver.list_leaves(decisions, self.cutoff, work, self._batch)
        with self._lock:
            self._leaves.append(leaves)
            self._count += len(leaves)
            if len(leaves) and self._count >= self._wanted.size + self._wanted.size // 8 * (self._count > 4096):
                self._leaves, self._count = [self._best()], self._wanted.size
                self.cutoff = min(self.cutoff, max(int(self._leaves[0][-1, -1]) - self.slack, 0))
        return opened

    def _best(self) -> np.ndarray:
        leaves = np.concatenate(self._leaves)
        return leaves[leaves[:, -1].argsort(kind="stable")[: self._wanted.size]]
