"""Branch and cut with cycle inequalities (Barahona and Mahjoub 1986), for pairwise costs."""

import numpy as np

from polymrf.relaxations.constraint_rows import constraint_separators
from polymrf.relaxations.cycles import violated_cycles
from polymrf.solvers.core.run import Run
from polymrf.solvers.lp.branch_and_cut import branch_and_cut
from polymrf.solvers.lp.cutting_planes import CuttingPlanes, Round, affords, local_nonzeros
from polymrf.solvers.lp.formulations import CutForm, TableForm
from polymrf.solvers.lp.tightening import run_rounds
from polymrf.solvers.primal.conditional_rounding import conditionally_rounded
from polymrf.solvers.primal.repair import rounding_offer


def search_with_cycles(run: Run) -> None:
    """Add cycle inequalities while they help, which keeps a certificate, and then branch."""
    graph, constraints = run.graph, run.best.constraints
    if not affords(run, local_nonzeros(graph)):
        return
    form = CutForm(graph, may_use_symmetry=not constraints) if CutForm.takes(graph) else TableForm(graph)
    loop = CuttingPlanes(form, [*constraint_separators(constraints, graph, covers=True), violated_cycles])
    run_rounds(loop, run, final=False)
    if run.should_stop():
        return
    columns = np.arange(graph.n_variables if isinstance(form, CutForm) else len(graph.unary))
    if isinstance(form, CutForm) and form.symmetric:
        # The cycles alone describe the cuts, so the search fixes edges.
        columns = graph.n_variables + np.arange(graph.n_pairs)

    offer = rounding_offer(run)

    def round_point(last: Round) -> None:
        assert last.point is not None
        offer(conditionally_rounded(graph, last.point.x))
        if constraints:  # a whole point's own labelling, which rounding may have moved out of them
            run.offer_labels(last.point.marginals.argmax(axis=1))

    branch_and_cut(loop, run, columns, round_point)
