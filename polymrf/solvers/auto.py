"""The quickest route to the local polytope's optimum."""

from polymrf.model import FactorGraph
from polymrf.solvers.explicit import solve_local_lp
from polymrf.solvers.tracker import Tracker
from polymrf.solvers.trws import trws

_LARGEST_EXPLICIT_LP = 5_000_000


def relax_local(graph: FactorGraph, tracker: Tracker) -> None:
    """Pass messages, which settles most tight models; then solve the LP, if it is small enough to write out."""
    explicit = graph.entry_start[-1] <= _LARGEST_EXPLICIT_LP
    trws(graph, tracker, impatience=0.01 if explicit else 0.0)
    if explicit and not tracker.should_stop():
        solve_local_lp(graph, tracker)
