"""A short branch and bound, which settles easy models before costlier stages are set up."""

from functools import partial

import numpy as np

from polymrf.evidence.steps import Steps
from polymrf.kernels.threads import run_together
from polymrf.model.cost_tables import CostTables
from polymrf.solvers.core.progress import Progress
from polymrf.solvers.core.run import Run
from polymrf.solvers.exact.best_first import Frontier, slice_of_time

# Work is counted as in a dive, whose unit is about three of the usual ones.
_GLANCE, _WHILE_PROMISING, _WHILE_BEST_PLACED = 3e5, 1.5e7, 4e7
_PROMISING = 0.087  # doubling the work must gain this share of the gap that is left
_FEW_BITS = 100  # that it takes to write a labelling down


class Probe:
    """Searches `tables`, which must keep the excess of every labelling that beats the run's."""

    def __init__(self, run: Run, tables: CostTables, steps: Steps | None = None) -> None:
        self._run, self._frontier, self._gap = run, Frontier(run, tables, steps), tables.top

    def glance(self) -> None:
        self._run_to(_GLANCE)

    def persist(self) -> None:
        """Go on while the gap closes steadily, or while nothing else has a better chance."""
        frontier, is_small, progress = self._frontier, np.log2(self._run.graph.n_labels).sum() <= _FEW_BITS, Progress()
        while self._goes_on():
            progress.note(-self._gap)
            most = 0 if progress.stalled(1, _PROMISING * self._gap) else _WHILE_PROMISING
            if frontier.spent >= (_WHILE_BEST_PLACED if is_small or self._run.labels is None else most):
                return
            self._run_to(min(max(2 * frontier.spent, _GLANCE), _WHILE_BEST_PLACED))

    def _goes_on(self) -> bool:
        return self._gap > 0 and not self._run.should_stop()

    def _run_to(self, work: float) -> None:
        frontier, run = self._frontier, self._run
        with run.executor() as executor:
            while frontier.spent < work and self._goes_on():
                with run.all_threads() as threads:
                    dive = partial(frontier.work, timer=slice_of_time(), most_spent=work)
                    run_together(dive, threads if work > _GLANCE else 1, executor)
                self._gap = frontier.report()
        run.record()
