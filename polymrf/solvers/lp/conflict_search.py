"""Branch and cut with clique and zero-half cuts, which logs the proof that HiGHS's search does not."""

import math
from collections.abc import Sequence

import numpy as np

from polymrf.evidence.multipliers import CutSteps
from polymrf.evidence.steps import Steps
from polymrf.kernels import kernel
from polymrf.model.constraints import Constraint
from polymrf.relaxations.constraint_rows import constraint_separators
from polymrf.rounding import lowered
from polymrf.solvers.core.run import Run
from polymrf.solvers.core.traits import penalty_level
from polymrf.solvers.lp.branch_and_cut import branch_and_cut
from polymrf.solvers.lp.cutting_planes import CuttingPlanes, Round, affords, affords_writing
from polymrf.solvers.lp.label_form import LabelForm
from polymrf.solvers.primal.local_search import improved
from polymrf.solvers.primal.repair import rounding_offer


def search_with_conflicts(run: Run) -> None:
    """Search until the gap closes, with every entry forbidden that costs as much as the best labelling.

    Costs far above all others are first taken for constraints, which proves a bound of at most the least of them.
    """
    if not affords_writing(run):
        return
    excess = run.graph.excess_entries()
    if run.bound < (penalty := penalty_level(excess)) < run.excess:
        _search(run, excess, excess >= penalty)
    if not run.should_stop():
        _search(run, excess, excess >= run.excess)


class _Loop(CuttingPlanes):
    def __init__(self, form: LabelForm, constraints: Sequence[Constraint]) -> None:
        super().__init__(form, constraint_separators(constraints, form.graph, covers=True))
        self.opening = form.pool

    def steps(self, last: Round) -> Steps:
        """Keep only the rows' numbers and multipliers, as the pool has the rest."""
        return CutSteps(self.certificate(last), self.form.graph.n_terms).steps()


def _search(run: Run, excess: np.ndarray, forbidden: np.ndarray) -> None:
    graph, form = run.graph, LabelForm(run.graph, excess, forbidden)
    if not affords(run, form.program.A.nnz):
        return
    size, by_label = len(graph.unary), form.nogoods.rows.tocsc()
    nogoods = by_label.indptr.astype(np.int64), by_label.indices.astype(np.int64)
    is_harmless = (np.diff(by_label.indptr) == 0) & (not run.best.constraints)

    offer = rounding_offer(run)

    def round_point(last: Round) -> None:
        assert last.values is not None
        x, taken = last.values[:size].round(6), np.full(graph.n_variables, -1)
        # A label that conflicts with nothing can always be taken, so it waits for the others that are in use.
        order = np.lexsort((excess[:size], -x, is_harmless & (x < 1), x == 0))
        _take_greedily(order[~forbidden[order]], form.variable, *nogoods, form.nogoods.limits.copy(), taken)
        labels = np.maximum(taken - graph.label_start[:-1], 0)
        offer(labels if run.best.constraints else improved(graph, labels, run))

    least = lowered(excess.min(initial=math.inf, where=forbidden), 1, graph.integral)
    branch_and_cut(
        _Loop(form, run.best.constraints), run, np.arange(size), round_point, elsewhere=least, enough=least, learns=True
    )


@kernel(allocates=False)
def _take_greedily(
    order: np.ndarray, variable: np.ndarray, start: np.ndarray, rows: np.ndarray, room: np.ndarray, taken: np.ndarray
) -> None:
    """Give each variable its first label in the `order` for which all its nogoods have room, if there is one."""
    for label in order:
        if taken[variable[label]] >= 0:
            continue
        fits = True
        for row in rows[start[label] : start[label + 1]]:
            fits &= room[row] > 0
        if fits:
            taken[variable[label]] = label
            for row in rows[start[label] : start[label + 1]]:
                room[row] -= 1
