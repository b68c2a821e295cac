"""Branch and bound on the local polytope, by HiGHS."""

import numpy as np

from polymrf.model import FactorGraph
from polymrf.polyhedra.highs import Session
from polymrf.relaxations.local import local_program
from polymrf.relaxations.program import padded_rows
from polymrf.solvers.cutting import affords
from polymrf.solvers.explicit import measure_excess
from polymrf.solvers.tracker import Tracker

# HiGHS prunes with absolute tolerances near 1e-6, so the best excess is scaled to this size and the
# bound is lowered by as much as those tolerances can hide.
_SCALED_EXCESS = 2.0**17
_HIDDEN = 1e-5
# HiGHS looks at the clock too seldom while it presolves and sets up the root.
_SECONDS_A_NONZERO = 1e-5


def search_mip(graph: FactorGraph, tracker: Tracker) -> None:
    """Search until the gap closes. A much better labelling than the scale allowed for starts the search again."""
    arity = np.diff(graph.scopes[1])
    if not affords(tracker, float(np.diff(graph.entry_start) @ arity), _SECONDS_A_NONZERO):
        return
    program = measure_excess(graph, local_program(graph, integer=True))
    excess = program.c
    while not tracker.should_stop():
        known = tracker.excess
        unit = 2.0 ** np.ceil(np.log2(known if known < np.inf else excess.max(initial=0.0) or 1.0)) / _SCALED_EXCESS
        program.upper[excess > known] = 0.0  # no better labelling uses an entry that costs more than the best in all
        program.c = np.where(program.upper > 0, excess, 0.0) / unit
        start = None if tracker.labels is None else _indicators(graph, tracker.labels)
        found = Session(program).solve(tracker, start)
        if found.x is not None and graph.n_variables:
            tracker.offer_labels(padded_rows(found.x, graph.n_labels).argmax(axis=1))
        if found.bound < np.inf or tracker.labels is None:
            tracker.offer_bound(min((found.bound - _HIDDEN) * unit, tracker.excess), "mip", source="search")
        tracker.record()
        if tracker.excess >= min(known, unit * _SCALED_EXCESS) / 4:
            break


def _indicators(graph: FactorGraph, labels: np.ndarray) -> np.ndarray:
    """The variables' part of a labelling's point; HiGHS fills in the rest."""
    point = np.zeros(len(graph.unary))
    point[graph.label_start[:-1] + labels] = 1.0
    return point
