"""Branch and bound on the local polytope, by HiGHS."""

import numpy as np

from polymrf.evidence import Argument
from polymrf.model import FactorGraph
from polymrf.model.constraint_sets import row_set
from polymrf.polyhedra import LinearProgram
from polymrf.polyhedra.highs import Session
from polymrf.relaxations.conflicts import nogoods
from polymrf.relaxations.constraint_rows import add_coarse_rows, cover_cuts
from polymrf.relaxations.cuts import Cuts
from polymrf.rounding import negligible_gap
from polymrf.solvers.core.run import Run
from polymrf.solvers.core.traits import penalty_level
from polymrf.solvers.lp.cutting_planes import affords, affords_writing
from polymrf.solvers.lp.formulations import soft_program
from polymrf.solvers.primal.local_search import cheapest_labels

# HiGHS prunes with absolute tolerances near 1e-6. So the best excess is scaled up until they amount to rounding, and
# the bound is lowered by as much as they can hide. A `Session` leaves costs up to the second size as they are.
_SCALED_EXCESS, _LARGEST_COST = 2.0**26, 2.0**24
_HIDDEN = 2e-6
_OBJECTIVE_NOISE = 1e-9  # relative; HiGHS's objective is that of a point which is only nearly integral
# HiGHS looks at the clock too seldom while it presolves and sets up the root.
_WORK_TO_START = 2000.0  # for each nonzero, and one for each two in a constraint's row
# Nor can it be stopped then, if a rival ends the matter. So it gets a short time to start, and more at each attempt.
_FIRST_START, _PATIENCE = 0.25, 2.0  # seconds, and a multiple of the time so far


def search_mip(run: Run) -> None:
    """Search until the gap closes. A much better labelling than the scale allowed for starts the search again.

    Costs far above all others are first taken for constraints, which proves a bound of at most the least of them.
    """
    graph = run.graph
    if not affords_writing(run):
        return
    excess = graph.excess_entries()
    penalty, rows, covers = penalty_level(excess), row_set(run.best.constraints, graph.label_start), list[Cuts]()
    while not run.should_stop():
        known, hopeful = run.excess, run.bound < penalty < run.excess
        forbidden = excess >= penalty if hopeful else (excess > known) | (excess == np.inf)
        program = _program(graph, excess, forbidden)
        add_coarse_rows(program, rows, len(graph.unary))
        for cover in covers:
            program.add_matrix(cover.A, cover.row_lower, cover.row_upper, np.arange(len(graph.unary)))
        if not affords(run, program.A.nnz + (np.diff(rows.start) ** 2.0).sum() / _WORK_TO_START, _WORK_TO_START):
            return
        top, size = program.c.max(initial=0.0) or 1.0, 0.0 if hopeful or known == np.inf else known
        unit = 2.0 ** np.ceil(np.log2(max(size / _SCALED_EXCESS, top / _LARGEST_COST)))
        program.c = program.c / unit
        start = None if run.labels is None or hopeful else _indicators(graph, run.labels)
        session, attempt = Session(program, threads=run.threads), run.turn()
        session.seconds_to_start = _FIRST_START + _PATIENCE * run.elapsed
        found = session.solve(attempt, start)
        n_covers = len(covers)
        if found.x is not None:
            run.offer_labels(labels := cheapest_labels(-found.x, graph.label_start))
            covers += cover_cuts(run.best.constraints, graph.label_start, _indicators(graph, labels))
        bound = min(found.bound * unit, penalty if hopeful else np.inf)
        if bound <= run.excess * (1 + _OBJECTIVE_NOISE):  # or else a known labelling refutes HiGHS
            bound = max(min(bound, run.excess) - _HIDDEN * unit, 0.0)
            is_complete = found.status == "optimal" and run.excess - bound <= negligible_gap(
                run.excess, graph.cost_step
            )
            run.offer_bound(bound, "mip", Argument.COMPLETE_SEARCH if is_complete else Argument.OPEN_SEARCH)
        run.record()
        # Either the labelling met only the coarse rows, or HiGHS needs longer to start.
        if len(covers) > n_covers or attempt.stopped_by == "time_limit":
            continue
        if hopeful:
            penalty = np.inf
        elif run.excess >= known / 2:
            break


def _program(graph: FactorGraph, excess: np.ndarray, forbidden: np.ndarray) -> LinearProgram:
    """Write the excess out, without the forbidden entries.

    A term that only forbids gets no columns, but rows on its variables' labels, which HiGHS merges into cliques.
    """
    program, is_soft = soft_program(graph, excess, forbidden, integer=True)
    rows, limits, _ = nogoods(graph, np.flatnonzero(forbidden & np.repeat(~is_soft, np.diff(graph.entry_start))))
    program.add_matrix(rows, -np.inf, limits, np.arange(len(graph.unary)))
    return program


def _indicators(graph: FactorGraph, labels: np.ndarray) -> np.ndarray:
    """The variables' part of a labelling's point; HiGHS fills in the rest."""
    point = np.zeros(len(graph.unary))
    point[graph.label_start[:-1] + labels] = 1.0
    return point
