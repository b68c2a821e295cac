"""The order in which methods run in `relax`. Sizes are in table entries, and work in the units of `polymrf.budget`."""

import math
from copy import copy

from polymrf.budget import WORK_A_SECOND
from polymrf.evidence import Argument, CutDuals
from polymrf.solvers.core.reduction import Stage
from polymrf.solvers.core.run import Run
from polymrf.solvers.methods import method_named
from polymrf.solvers.schedule import BEFORE_MORE, GAINS_BEFORE_REGIONS, call, has_regions, pass_messages_in_region

# Below the first size HiGHS is the quickest, and above the second it is no help.
_SMALL_LP, _LARGE_LP, _STEPS_BEFORE_HIGHS = 3_000, 5_000_000, 50_000
_WORTH_MESSAGES_BEFORE_CUTS, _FEWEST_IN_RELAXED_REGIONS = 100_000, 10_000
_BEFORE_PDHG = 0.003  # TRW-S hands over when a window of steps closes less than this share of the gap
_FINISHING_WORK = 1e8


def relax_local(run: Run) -> None:
    """Use max-flow on a binary pairwise model. Otherwise pass messages, which settles most tight models, and go on."""
    call("roof", run)
    if has_regions(run) and run.graph.n_variables >= _FEWEST_IN_RELAXED_REGIONS and run.may_stall:
        call("messages for regions", run.turn(), GAINS_BEFORE_REGIONS[0])
        call("relaxed regions", run, pass_messages_in_region, relax_local)
    if not run.should_stop():
        method_named("trws")(run.turn(impatience=_BEFORE_PDHG))
    columns = run.graph.entry_start[-1]
    # With no labelling in sight the LP may be infeasible or nearly so, which simplex settles and PDHG does not.
    if (columns > _SMALL_LP and run.labels is not None) or columns > _LARGE_LP:
        call("pdhg", run, _STEPS_BEFORE_HIGHS if columns <= _LARGE_LP else math.inf)
    if columns <= _LARGE_LP:
        call("highs", run)


def pass_messages_first(run: Run) -> None:
    """Give a large model TRW-S, which may settle it long before an LP is loaded. Be patient if none can follow."""
    from polymrf.solvers.lp.cutting_planes import local_nonzeros, obstacle

    if run.graph.entry_start[-1] > _WORTH_MESSAGES_BEFORE_CUTS:
        method_named("trws")(run.turn(impatience=0.0 if obstacle(run, local_nonzeros(run.graph)) else BEFORE_MORE))


def finish(run: Run, search: Stage) -> None:
    """Prove a labelling that a relaxation's bound nearly meets, in about as long again as that took."""
    if run.proved or not run.best.nearly_proved or run.stopped_by in ("interrupt", "callback", "max_iterations"):
        return
    if run.best.model is not None and run.best.model.connectivity and isinstance(run.best.bound.evidence, CutDuals):
        return
    # This search leaves the relaxation's bound and history alone, and knows nothing of connectivity.
    best = copy(run.best)
    best.model = None
    best.aim_for(best.goal._replace(searching=True))
    with Run(best, min(max(run.elapsed, _FINISHING_WORK / WORK_A_SECOND), run.remaining), run.threads) as searching:
        search(searching)
    if best.proved and best.labels is not None:
        run.offer_labels(best.labels)
        if run.excess <= best.excess:
            run.offer_bound(best.bound.value, best.bound.stage, Argument.COMPLETE_SEARCH)
