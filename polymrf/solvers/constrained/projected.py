"""Frank-Wolfe on a model with constraints. It finds the rows' multipliers as it goes, and they price the graph."""

import numpy as np

from polymrf.evidence import LocalDuals
from polymrf.model.constraint_sets import RowSet
from polymrf.solvers.constrained.multipliers import best_trial
from polymrf.solvers.constrained.pricing import priced, priced_run
from polymrf.solvers.core.best import Goal
from polymrf.solvers.core.run import Run
from polymrf.solvers.dual.trws import start_passing
from polymrf.solvers.frank_wolfe import frank_wolfe
from polymrf.solvers.primal.repair import offer_repaired


def frank_wolfe_with_rows(run: Run, rows: RowSet) -> None:
    """After each iteration, one of TRW-S on the priced graph gives an exact bound with a certificate."""

    def certify(multipliers: np.ndarray, duals: LocalDuals) -> None:
        child = priced_run(run, priced(run.graph, rows, multipliers), Goal(False, certifying=run.certifies))
        child.warm_start = duals
        if (passing := start_passing(child, fine=True)) is not None:
            with child.executor() as executor:
                child.offer_bound(passing.iterate(1, executor), "frank-wolfe", passing.duals)
            child.offer_labels(passing.labels())
        if child.labels is not None and not run.best.nearly_proved:
            offer_repaired(run, rows, multipliers, child.labels)

    if not len(rows.limits) or not frank_wolfe(run, certify=certify).whole:
        best_trial(run, rows, frank_wolfe, mixes=True)
