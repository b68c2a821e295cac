"""The local LP of an image or a volume, solved only where message passing leaves it undecided.

The region's multipliers take their place among the whole graph's, which are then priced afresh. Its point, with the
labelling outside it, is a point of the whole. So the bracket holds however the region was chosen.
"""

import numpy as np

from polymrf.arrays import ranges
from polymrf.model.subgraphs import Piece
from polymrf.solvers.core.point import Entries, FractionalPoint
from polymrf.solvers.core.reduction import Stage
from polymrf.solvers.core.result import INTEGRAL_WITHIN
from polymrf.solvers.core.run import Run
from polymrf.solvers.dual.feasible_points import offer_repaired
from polymrf.solvers.dual.undecided import Undecided

_REGIONS_SHARE = 0.25  # of the gap that the precision allows


def relax_regions(run: Run, narrow: Stage, then: Stage) -> None:
    """Run both stages on the undecided region, and widen that until the bracket closes or its border is settled.

    The second stage waits until the first has found a labelling that fits.
    """
    if run.labels is None or run.best.local_duals is None:
        return
    undecided, doubtful = Undecided(run.graph, run.best.local_duals, run.labels), None
    while not run.should_stop() and undecided.grow(doubtful):
        piece = undecided.cut.piece(undecided.region)
        undecided.start(part := run.subproblem(piece.graph), piece)
        precision = _REGIONS_SHARE * run.precision * run.bound / part.excess if part.excess else 0.0
        part.best.aim_for(run.best.goal._replace(tolerance=0.0, precision=min(precision, 0.01)))
        for stage in narrow, then:
            if not part.should_stop() and (stage is narrow or undecided.fits):
                stage(part)
                undecided.absorb(part, piece)
        undecided.offer_labels(run)
        if run.stopped_by == "max_iterations":  # the bound must be the one that a longer run has in this row
            return
        undecided.offer_multipliers(run)
        point = part.best.point if part.best.point_excess < part.excess else None
        doubtful = _offer_point(run, undecided, piece, point) if isinstance(point, FractionalPoint) else None
        if run.stopped_by is None:
            run.record()


def _offer_point(run: Run, undecided: Undecided, piece: Piece, point: FractionalPoint) -> np.ndarray:
    """Return a mask of the variables on the border where the point is not the labelling."""
    graph, marginals = run.graph, np.zeros(len(run.graph.unary))
    chosen = graph.label_start[:-1] + undecided.labels
    marginals[chosen] = 1.0
    marginals[ranges(graph.label_start[piece.variables], piece.graph.n_labels)] = point.marginals
    assert point.terms is not None
    term, entry, mass = point.terms[0]
    offer_repaired(run, marginals, Entries(piece.pairs[term], entry, mass))
    on_border = np.zeros(graph.n_variables, bool)
    on_border[graph.pairs.ends[undecided.cut.pairs]] = True
    return on_border & (marginals[chosen] < 1 - INTEGRAL_WITHIN)
