"""Solving models with connectivity requirements."""

from polymrf.model import Model
from polymrf.solvers.connected.general import search_connected
from polymrf.solvers.connected.rooted import search_rooted
from polymrf.solvers.connected.steiner.search import search_steiner
from polymrf.solvers.core.run import Run


def solve_connected(run: Run, model: Model) -> None:
    """Search for the best connected labelling, as a prize-collecting Steiner tree where the costs allow it."""
    requirement, *more = model.connectivity
    if not (more or run.proved):
        search_steiner(run, requirement)
    if not (more or run.proved or (run.labels is not None and run.exhausted())):
        search_rooted(run, requirement)
    has_set = run.labels is not None and requirement.chosen(run.labels).any()
    if not run.proved and not (has_set and run.exhausted()):
        search_connected(run, model)
