"""Models that have both constraints and connectivity requirements, such as a connected set of limited size."""

from polymrf.budget import WORK_A_SECOND
from polymrf.model import Model
from polymrf.model.constraint_sets import row_set
from polymrf.solvers.connected import solve_connected
from polymrf.solvers.connected.general import search_connected
from polymrf.solvers.constrained.multipliers import FEW_ROWS, best_trial
from polymrf.solvers.core.run import Run

_TRIALS, _WORK_A_TRIAL = 20, 2e8  # the first must fit in the time


def solve_connected_constrained(run: Run, model: Model) -> None:
    """Price the rows around the solver for connectivity, and then branch and cut with both."""
    free, rows = model.without_constraints(), row_set(model.constraints, run.graph.label_start)

    def solve_free(trial: Run) -> None:
        solve_connected(trial.turn(min(run.remaining / _TRIALS, _WORK_A_TRIAL / WORK_A_SECOND)), free)

    if 0 < len(rows.limits) <= FEW_ROWS and not run.should_stop():
        best_trial(run.turn(run.remaining / 2), rows, solve_free, connected=free)
    if not run.proved:
        search_connected(run, model)
