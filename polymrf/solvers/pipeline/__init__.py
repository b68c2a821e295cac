"""The anytime pipeline behind `solve`: presolve, bound, shrink, and search what is left.

A model imports and compiles only what it reaches: `elimination`, then `stages`, then `search` with HiGHS.
"""

from polymrf.model import FactorGraph
from polymrf.solvers.pipeline.elimination import eliminate_all
from polymrf.solvers.pipeline.trackers import SearchTracker

_TINY_ENTRIES, _TINY_WORK = 20_000, 1e6


def run_pipeline(graph: FactorGraph, tracker: SearchTracker, certify: bool = False) -> None:
    """Start with the stages that leave a certificate, unless the model is tiny and none is asked for."""
    if graph.entry_start[-1] <= _TINY_ENTRIES and not certify:
        eliminate_all(graph, tracker, _TINY_WORK)
    if not tracker.should_stop():
        from polymrf.solvers.pipeline.stages import bound_and_prove

        bound_and_prove(graph, tracker, certify)
