"""Frank-Wolfe on a model's own terms, whose Lagrangian relaxation is the local polytope."""

from concurrent.futures import Executor, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from polymrf.model import FactorGraph
from polymrf.solvers.duals import LocalDuals
from polymrf.solvers.frank_wolfe.blocks import blocks_of
from polymrf.solvers.frank_wolfe.pacing import CEILING_FACTOR, MOST_RAISES, Pace, lowers_costs, typical_cost
from polymrf.solvers.frank_wolfe.primal import marginals_of, term_masses
from polymrf.solvers.frank_wolfe.proximal import Proximal
from polymrf.solvers.local_search import rounded
from polymrf.solvers.repair import offer_repaired
from polymrf.solvers.tracker import Tracker
from polymrf.solvers.trws import start_passing
from polymrf.solvers.trws.fixed_point import fine_grid, grid_for


class Work(NamedTuple):
    """How many costs were read by oracles on whole blocks, by in-face oracles, and from cached atoms."""

    whole: int = 0
    in_face: int = 0
    cached: int = 0


def frank_wolfe(graph: FactorGraph, tracker: Tracker, in_face: bool = True) -> Work:
    """Close the bracket on the local LP's optimum. An iteration is up to 24 proximal steps and one exact bound."""
    start = tracker.certificate or tracker.warm_certificate
    warm, passing = isinstance(start, LocalDuals) and start.fits(graph), start_passing(graph, tracker, fine=True)
    if passing is None:
        return Work()
    blocks, work, raises = blocks_of(graph, passing.layout, []), np.zeros(3, np.int64), 0
    with ThreadPoolExecutor(tracker.threads) as executor:
        while True:
            solver = Proximal(passing, blocks, typical_cost(graph, passing.grid.ceiling), in_face, warm)
            pace, grid = Pace(solver, tracker), None
            while grid is None:
                pace.iterate()
                _offer(solver, tracker, executor)
                tracker.record()
                finer = fine_grid(graph, min(tracker.excess, tracker.point_excess))
                if tracker.should_stop():
                    break
                if not raises and finer.unit < passing.grid.unit / 16:
                    grid = finer
                elif pace.stalled():
                    # The optimum for the lowered costs may rest on one of them.
                    if raises < MOST_RAISES and lowers_costs(graph, passing.grid.ceiling):
                        grid, raises = grid_for(graph, np.float64, CEILING_FACTOR * passing.grid.ceiling), raises + 1
                    elif tracker.may_stall:
                        break
            work += solver.work_done
            if grid is None:
                return Work(*work.tolist())
            passing.restart(grid, passing.duals)
            warm = True


def _offer(solver: Proximal, tracker: Tracker, executor: Executor) -> None:
    """Give the tracker a bound, labellings and a feasible point."""
    passing, graph = solver.passing, solver.passing.graph
    passing.adopt(solver.duals())
    bound = passing.iterate(1, passing.useful_threads(tracker.threads), executor)[0]
    tracker.offer_bound(bound, "frank-wolfe", passing.duals)
    tracker.offer_labels(passing.labels())
    if not tracker.proved:
        marginals = marginals_of(solver)
        offer_repaired(graph, tracker, marginals, *term_masses(solver))
        if tracker.should_stop() or tracker.iterations % 16 == 15:
            tracker.offer_labels(rounded(graph, marginals))
