"""Bounds from the directed cut LP, for the cases whose gap the dual ascent leaves open."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from polymrf.solvers.connected.arcs import ArcForm
from polymrf.solvers.connected.dual_ascent import ascend
from polymrf.solvers.connected.network import Network
from polymrf.solvers.connected.steiner.bounds import Bounds, directed
from polymrf.solvers.connected.steiner.case import Case
from polymrf.solvers.core.progress import Progress
from polymrf.solvers.core.run import Run
from polymrf.solvers.lp.cutting_planes import CuttingPlanes, affords

_LOGGED_NONZEROS, _SEED_NONZEROS = 4_000_000, 400_000  # of the ascent's cuts: kept, and given to the LP
_NONZEROS_AN_ARC = 10.0
_PATIENCE, _TAIL_SHARE = 10, 0.05  # so many rounds must close this share of the gap


def cutting_rounds(case: Case, cutoff: float, unit: float, run: Run) -> Iterator[tuple[Bounds, np.ndarray]]:
    """Yield each round's bounds, in whole units, and how much it takes of each arc. The case must have a root."""
    graph, root, budget = case.graph, case.root, run.turn()  # a refusal to set the LP up stops only this turn
    base, arc_cost, prize, _ = directed(graph, root, True)
    n, usable, taken = len(prize), arc_cost < np.inf, np.zeros(len(arc_cost))
    if base >= cutoff or not affords(budget, _NONZEROS_AN_ARC * usable.sum() + _SEED_NONZEROS):
        return
    network = Network(base, np.zeros(n), prize, graph.tail.reshape(-1, 2), np.zeros(len(usable)), np.arange(n))
    seeds = ascend(network, root, usable, np.inf, budget, _LOGGED_NONZEROS, arc_cost=arc_cost).rows
    form: Any = ArcForm(network, root, usable, cutoff)
    form.excess[n:] = form.program.c[n:] = arc_cost[usable]  # which the network has no place for
    loop, progress = CuttingPlanes(form, []), Progress()
    loop.add(form.lifted(seeds[:: 1 + seeds.nnz // _SEED_NONZEROS], []))
    bounds = Bounds(np.array([root]), np.array([np.inf]), arc_cost, np.zeros(n), prize > 0, arc_cost)
    while (last := loop.solve(budget)).values is not None and last.duals is not None:
        (bound, reduced), taken[usable] = form.reduced_costs(last.duals), last.values[n:].clip(0.0, 1.0)
        least, reduced = (np.floor(costs / unit) * unit for costs in (np.array([max(bound, 0.0)]), reduced))
        yield bounds._replace(least=least, reduced=reduced), taken
        progress.note(bound)
        if progress.stalled(_PATIENCE, _TAIL_SHARE * (cutoff - bound)) or not loop.tighten(last):
            return
    if last.bound == np.inf:
        yield bounds, taken
