"""Connectivity with any costs: branch and cut on the local polytope (Nowozin and Lampert, CVPR 2009)."""

import numpy as np

from polymrf.evidence import Argument
from polymrf.evidence.connected_rows import KINDS
from polymrf.evidence.steps import STOP, WRITE, step
from polymrf.model import Model
from polymrf.relaxations.connected import connectivity_separators
from polymrf.relaxations.constraint_rows import constraint_separators
from polymrf.relaxations.cycles import violated_cycles
from polymrf.solvers.connected.projection import offer_projections
from polymrf.solvers.connected.repair import offer_repairs, repaired
from polymrf.solvers.core.run import Run
from polymrf.solvers.dual.trws import trws
from polymrf.solvers.lp.branch_and_cut import branch_and_cut
from polymrf.solvers.lp.cutting_planes import CuttingPlanes, Round, affords, local_nonzeros
from polymrf.solvers.lp.formulations import TableForm
from polymrf.solvers.primal.conditional_rounding import conditionally_rounded

_WORTH_PASSING_MESSAGES = 10_000  # table entries
_IMPATIENCE = 0.01


def search_connected(run: Run, model: Model) -> None:
    """Solve any model with connectivity requirements, given time."""
    for number, requirement in enumerate(model.connectivity):
        if not (len(requirement.variables) or requirement.allow_empty):
            nonempty = step("connected", number, [1.0], [KINDS["nonempty"]], [0], ())
            return run.offer_bound(np.inf, "connectivity", Argument.SEARCH, (WRITE, step("ray"), nonempty, STOP, STOP))
    graph = run.graph
    offer_repairs(run, model)
    if graph.entry_start[-1] > _WORTH_PASSING_MESSAGES and not run.should_stop():
        trws(run.turn(run.remaining / 2, impatience=_IMPATIENCE))  # a bound and a labelling, long before the first LP
        offer_repairs(run, model)
        if not run.should_stop():
            offer_projections(run, model.connectivity)
    if run.should_stop() or not affords(run, local_nonzeros(graph)):
        return

    def heuristic(last: Round) -> None:
        assert last.point is not None
        run.offer_labels(last.point.marginals.argmax(axis=1))
        run.offer_labels(repaired(graph, model.connectivity, conditionally_rounded(graph, last.point.x)))

    rows = constraint_separators(model.constraints, graph, covers=True)
    loop = CuttingPlanes(TableForm(graph), [*rows, *connectivity_separators(model), violated_cycles])
    branch_and_cut(loop, run, np.arange(len(graph.unary)), heuristic)
