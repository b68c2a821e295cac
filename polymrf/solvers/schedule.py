"""The order in which methods run in `solve`, and every threshold that chooses among them.

Sizes are in table entries, and work in the units of `polymrf.budget`. A reduction makes a smaller graph, which goes
back to `prove`, so the stages feed each other.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from polymrf.budget import WORK_A_SECOND
from polymrf.evidence import Argument
from polymrf.evidence.steps import Steps, joined, step
from polymrf.model import FactorGraph
from polymrf.model.cost_tables import CostTables
from polymrf.solvers.core.race import Trial, race
from polymrf.solvers.core.reduction import Stage, solve_reduced
from polymrf.solvers.core.run import Run
from polymrf.solvers.core.traits import enumeration_work, mostly_forbids, suits_cuts
from polymrf.solvers.core.units import integer_tables
from polymrf.solvers.methods import Role, method_named, methods_for
from polymrf.solvers.primal.local_search import cheapest_labels, improved

# Variable elimination is tried at once on a tiny model, before the reductions if it is quick, after them if it is
# modest, and in the search if it fits the time.
_TINY_ENTRIES, _TINY_WORK = 20_000, 1e6
_QUICK_WORK, _QUICK_WORK_AN_ENTRY, _MODEST_WORK, _MOST_WORK = 5e6, 10, 3e7, 2e9
_QUICK_WORK_A_VARIABLE = 5e3  # so that a narrow model takes linear time at any length

# The reductions write every table out, so a large model must be mostly tables already.
_FEW_ENTRIES, _MOST_ENTRIES, _MOST_GROWTH = 1e7, 6e7, 4
_USUAL_STEPS = 20  # that write the tables out before the search
_WORTHWHILE = 0.1  # the share that a reduction must remove
_WORTH_PEELING = 2e6  # entries; below this TRW-S goes first, and may leave a certificate
_NEARLY_CLOSED, _NARROW, _WIDEST_NARROW = 1e-5, 3, 0.25  # gaps, relative to the excess; the second to one variable's
_FIXING_WORK_A_LABEL = 30  # and for each link; more means that most labels tie
_MOST_PROBED_ENTRIES, _MOST_PROBED_VARIABLES = 500_000, 3000
_MOST_GLANCED_ENTRIES, _FEW_VARIABLES, _FEW_IF_NARROW = 100_000, 130, 200
_WORTH_REGIONS, _FEWEST_IN_REGIONS, _SPARSE_PAIRS = 200_000, 200, 16  # entries, variables, and pairs for each
_MOST_BRANCHED_SPINS, _QUICK_ENUMERATION = 400, 2e8
_WORTH_COMBILP, _LARGEST_REGION = 100_000, 0.5  # entries, and their share

# A bound that only prepares the next stage stops when a window of steps closes less than this share of the gap.
_BEFORE_PRESOLVE, BEFORE_MORE = 0.01, 0.001
_BEFORE_PRUNING, _MANY_LABELS = 0.3, 8  # with so many labels a variable, most are likely to go
GAINS_BEFORE_REGIONS = 3e-4, 2e-5, 1e-6  # or this share of the bound, in each attempt at the regions
_WORTH_MOVES, _REGION_WORK_A_LABEL = 1e-3, 100  # a gap, relative to the excess; and the work of those moves
_BRIEF_WORK, _BRIEF_WORK_AN_ENTRY, _MOVING_WORK_AN_ENTRY = 3e5, 20, 1000  # for moves before and in the search
_TIGHTENING_WORK, _FIRST_LP_WORK = 6e9, 3e8

# Shares of the time that is left.
_BRIEF_SHARE, _MOVING_SHARE, _SMALL_SHARE, _TRIAL_SHARE = 1 / 20, 1 / 15, 1 / 6, 1 / 5
_FAIR_SHARE, _HALF, _LARGE_SHARE = 1 / 3, 1 / 2, 0.7


def solve_graph(run: Run) -> None:
    """Start with a bound from multipliers, which can be saved with no log, unless the model is tiny."""
    graph = run.graph
    may_be_forest = graph.n_pairs < graph.n_variables and not graph.n_factors and graph.entry_start[-1] <= _MOST_WORK
    if may_be_forest and call("forest", run):
        return
    suits_flow = graph.ledger is not None and (
        graph.n_pairs >= graph.n_variables or graph.entry_start[-1] <= _WORTH_PEELING
    )
    if suits_flow and call("max-flow", run) and (run.proved or (run.should_stop() and run.labels is not None)):
        return
    is_tiny = graph.entry_start[-1] <= _TINY_ENTRIES
    if is_tiny:
        method_named("elimination")(run, _TINY_WORK)
        if not run.proved:  # so that even the shortest time limit leaves a labelling
            run.offer_labels(improved(graph, cheapest_labels(graph.unary, graph.label_start)))
        if run.should_stop():
            return
    if _peel_trees(run) and (run.proved or run.labels is not None):
        return
    if has_regions(run):
        _solve_regions(run)
    elif not (is_tiny and graph.n_factors):  # messages through factors are slow, and reductions remove most of those
        _bound(run)
    round_up(run)
    if not run.best.nearly_proved and can_write_out(run) and not run.affords(_USUAL_STEPS * _writing_work(graph)):
        _each(Role.PRIMAL, run, _FAIR_SHARE * run.remaining)  # as the reductions may take it all
    if not run.should_stop():
        cores = method_named("cores")  # clauses do best on the tables as they were written, before any reduction
        race(run, prove, cores.__call__, Trial(cores.work(graph) / WORK_A_SECOND, cores.can_start))


def has_regions(run: Run) -> bool:
    """Whether the graph is like an image: large, sparse, and with costs that are much smaller than their tables."""
    graph, entries = run.graph, run.graph.entry_start[-1]
    is_sparse = not graph.n_factors and _FEWEST_IN_REGIONS <= graph.n_variables >= graph.n_pairs / _SPARSE_PAIRS
    return (
        is_sparse
        and entries >= _WORTH_REGIONS
        and entries > min(_MOST_GROWTH * len(graph.tables.values), _MOST_ENTRIES)
    )


def _solve_regions(run: Run) -> None:
    """Pass messages until the undecided regions are small enough to be solved by themselves."""
    from polymrf.solvers.presolve.regions import Stages

    for least_gain in GAINS_BEFORE_REGIONS:
        if run.labels is None or not run.should_stop():
            method_named("messages for regions")(
                run.turn(_LARGE_SHARE * run.remaining, until=_is_nearly_proved), least_gain
            )
        stages, has_other_ways = Stages(_narrow_region, solve_graph, prove), can_write_out(run)
        persists = least_gain == GAINS_BEFORE_REGIONS[-1] and not has_other_ways
        if run.best.nearly_proved or (call("regions", run, stages, persists) and has_other_ways):
            return


def pass_messages_in_region(run: Run) -> None:
    method_named("messages for regions")(run.turn(until=_is_nearly_proved), GAINS_BEFORE_REGIONS[1])


def _narrow_region(run: Run) -> None:
    """Moves matter only where messages leave a real gap."""
    pass_messages_in_region(run)
    if run.gap > _WORTH_MOVES * run.excess:
        _each(Role.PRIMAL, run, _seconds(run, _HALF, _REGION_WORK_A_LABEL * len(run.graph.unary)), _BEFORE_PRESOLVE)


def prove(run: Run) -> None:
    """Hand the graph to the first reduction that is worth it, which comes back here; else search."""
    if run.should_stop() or _fix_labels(run) or _peel_trees(run):
        return
    for stage in _eliminate_quickly, _reduce, _split, _narrow_gap, _shrink:
        if run.should_stop() or (can_write_out(run) and stage(run)):
            return
    round_up(run)
    if not can_write_out(run):
        _narrow_in_place(run)
    if can_search(run):
        return search(run)
    while run.has_time_limit and not run.should_stop():
        _narrow_in_place(run)


def _fix_labels(run: Run) -> bool:
    """Drop labels by their reduced costs with no table written out, if the gap is narrow or no other stage can run."""
    graph = run.graph
    if not _is_narrow(run) and can_write_out(run):
        return False
    work = _FIXING_WORK_A_LABEL * len(graph.unary) * (1 + graph.n_pairs / max(graph.n_variables, 1)) + _QUICK_WORK
    if reduction := call("reduced costs", run, _WORTHWHILE, work, _room(graph)):
        solve_reduced(run, reduction, prove)
    return bool(reduction) or run.proved


def _is_narrow(run: Run) -> bool:
    """Whether the gap is so small that reduced costs should settle most variables."""
    return run.gap <= max(_NEARLY_CLOSED, min(_NARROW / run.graph.n_variables, _WIDEST_NARROW)) * run.excess < math.inf


def _peel_trees(run: Run) -> bool:
    """Messages cross a large tree slowly, and its tables may not fit. With many labels they are still the quicker."""
    graph = run.graph
    is_worthwhile = _WORTH_PEELING < graph.entry_start[-1] <= _MOST_WORK and graph.n_pairs < 1.5 * graph.n_variables
    if reduction := call("trees", run, _WORTHWHILE, _room(graph)) if is_worthwhile else None:
        solve_reduced(run, reduction, solve_graph)
    return bool(reduction)


def _eliminate_quickly(run: Run) -> bool:
    call("elimination", run.turn(_SMALL_SHARE * run.remaining), _quick_work(run.graph))
    return run.proved


def _reduce(run: Run) -> bool:
    for method in methods_for(Role.REDUCTION):
        if method.can_start(run) and (reduction := method(run, _WORTHWHILE)):
            solve_reduced(run, reduction, prove)
            return True
    return False


def _split(run: Run) -> bool:
    return bool(call("components", run, prove))


def _narrow_gap(run: Run) -> bool:
    """Work from both sides, since all shrinking depends on the gap."""
    if run.best.local_duals is None:
        _bound(run)
    work = _BRIEF_WORK + _BRIEF_WORK_AN_ENTRY * run.graph.entry_start[-1]
    if not run.best.nearly_proved:
        _glance(run)
        _each(Role.PRIMAL, run, _seconds(run, _BRIEF_SHARE, work), _BEFORE_PRESOLVE)
    return False


def _glance(run: Run) -> None:
    """On few variables, a short branch and bound often ends sooner than moves and further reductions would."""
    graph = run.graph
    is_few = graph.n_variables <= (_FEW_IF_NARROW if _is_narrow(run) else _FEW_VARIABLES)
    if not is_few or graph.entry_start[-1] > _MOST_GLANCED_ENTRIES or suits_cuts(graph):
        return
    if (diffused := call("diffusion", run)) and not run.should_stop():
        method_named("probe")(run.turn(), *diffused).glance()


def _shrink(run: Run) -> bool:
    """Drop the labels that diffusion rules out; or else probe, and search where the bound is undecided."""
    from polymrf.solvers.presolve.diffusion import without_dear_labels

    graph, diffused = run.graph, call("diffusion", run)
    if diffused is None or run.should_stop():
        return False
    tables, steps = diffused
    if reduction := without_dear_labels(graph, tables, steps, _WORTHWHILE):
        solve_reduced(run, reduction, prove)
        return True
    _try_modest_efforts(run, tables, steps)
    # Moving costs about would hide constraints from the search that makes the most of them.
    if graph.entry_start[-1] >= _WORTH_COMBILP and not run.should_stop() and not mostly_forbids(graph, run.excess):
        call("combilp", run.turn(_LARGE_SHARE * run.remaining), tables, steps, prove, _LARGEST_REGION)
    return False


def _try_modest_efforts(run: Run, diffused: CostTables, steps: Steps) -> None:
    """Branch briefly and eliminate, cheapest first."""
    graph, probe = run.graph, None
    is_small = graph.entry_start[-1] <= _MOST_PROBED_ENTRIES and graph.n_variables <= _MOST_PROBED_VARIABLES
    if is_small and not suits_cuts(graph):
        # Spread-out costs slow propagation down, which pays only if they carry most of the bound.
        start = (diffused, steps) if diffused.constant * diffused.unit >= run.excess / 2 else (integer_tables(run),)
        probe = method_named("probe")(run.turn(_HALF * run.remaining), *start)
        probe.glance()
    if _quick_work(graph) < _MODEST_WORK / 2:
        call("elimination", run, _MODEST_WORK)
    if _SPARSE_PAIRS / 2 * graph.n_variables < graph.n_pairs and graph.n_variables <= _MOST_BRANCHED_SPINS:
        _branch_on_spins(run)
    if probe is not None and enumeration_work(graph) > _MOST_WORK and not method_named("splitting").can_start(run):
        probe.persist()


def _branch_on_spins(run: Run) -> None:
    if enumeration_work(run.graph) > _QUICK_ENUMERATION:
        call("semidefinite", run.turn())


def _narrow_in_place(run: Run) -> None:
    """Share the time between moves and messages, on a graph that is too large to write out."""
    setting_up = max(method.work(run.graph) for method in methods_for(Role.PRIMAL))
    _each(Role.PRIMAL, run, _HALF * run.remaining if run.affords(4 * setting_up) else None)
    _each(Role.BOUND, run, until=_is_nearly_proved)
    round_up(run)
    if not (run.should_stop() or _fix_labels(run) or run.affords(setting_up)):
        run.stop("time_limit")


def search(run: Run, combinatorial: Stage | None = None) -> None:
    """Run both kinds of search, which share their findings, until either ends the matter."""
    if not run.should_stop():
        race(run, search_linearly, combinatorial or search_combinatorially)


def search_linearly(run: Run) -> None:
    """All but the last of these searches is on trial: it ends if, after a fair start, another has the better bound.

    The search that stands in for the MIP has had a fair start, too, if it is slow to solve its first LP.
    """
    *first, last = methods_for(Role.LINEAR_SEARCH)
    fair_start = math.inf if suits_cuts(run.graph) else _TRIAL_SHARE * run.remaining

    def has_lost(first_round: float, turn: Run) -> bool:
        return turn.elapsed > (fair_start if turn.iterations else min(fair_start, first_round)) and turn.is_behind

    for method in first:
        if method.can_start(run):
            first_round = _FIRST_LP_WORK / WORK_A_SECOND if method.name == "conflicts" else math.inf
            method(turn := run.turn(until=partial(has_lost, first_round)))
            if turn.stopped_by is not None:  # too slow or too large, so this core does more good on labellings
                _each(Role.PRIMAL, run)
    call(last.name, run.turn())
    _each(Role.PRIMAL, run)


def search_combinatorially(run: Run) -> None:
    """Enumerate or eliminate if that fits the time. Otherwise tighten the dual, and branch on its costs."""
    graph, affordable = run.graph, min(run.remaining * WORK_A_SECOND, _MOST_WORK)
    moving = _seconds(run, _MOVING_SHARE, _MOVING_WORK_AN_ENTRY * graph.entry_start[-1])
    call("independent sets", run.turn(_seconds(run, _HALF, _TIGHTENING_WORK)))
    if enumeration_work(graph) > _MOST_WORK:
        if graph.n_factors:
            call("elimination", run, affordable)
        _each(Role.PRIMAL, run, moving)
        _branch_on_spins(run)
        call("splitting", run)  # tightening would spread the costs out, and hide their order
        _each(Role.TIGHTENING, run, _seconds(run, _FAIR_SHARE, _TIGHTENING_WORK))
        _each(Role.PRIMAL, run, moving)
        if not graph.n_factors:  # cycles have had their chance to be quicker
            call("elimination", run, affordable)
    _each(Role.SEARCH, run)
    _each(Role.PRIMAL, run)


def _bound(run: Run) -> None:
    """Be patient where no other stage can raise the bound. The first round gives a labelling, so it always runs."""
    share, impatience = (_SMALL_SHARE, _BEFORE_PRESOLVE) if can_write_out(run) else (_LARGE_SHARE, BEFORE_MORE)
    if can_write_out(run) and len(run.graph.unary) >= _MANY_LABELS * run.graph.n_variables and not has_regions(run):
        impatience = _BEFORE_PRUNING
    for method in methods_for(Role.BOUND):
        if (run.labels is None and not run.proved and method.refusal(run) is None) or method.can_start(run):
            method(run.turn(share * run.remaining, impatience=impatience, until=_is_nearly_proved))


def round_up(run: Run) -> None:
    """Raise the bound to a multiple of the costs' common divisor if that makes a proof."""
    if run.best.counts_units and not run.proved and run.gap < run.graph.divisor:
        steps = joined(step("whole", run.graph.divisor, False), run.best.steps)
        run.offer_bound(run.excess, run.best.bound.stage, Argument.COMPLETE_SEARCH, steps)


def call(name: str, run: Run, *arguments: object) -> Any:
    method = method_named(name)
    return method(run, *arguments) if method.can_start(run) else None


def _each(
    role: Role,
    run: Run,
    seconds: float | None = None,
    impatience: float = 0.0,
    until: Callable[[Run], bool] | None = None,
) -> None:
    """Give every method of a role a turn."""
    for method in methods_for(role):
        if method.can_start(run):
            method(run.turn(seconds, impatience=impatience, until=until))


def _is_nearly_proved(run: Run) -> bool:
    return run.best.nearly_proved


def _seconds(run: Run, share: float, most_work: float) -> float:
    return min(share * run.remaining, float(most_work) / WORK_A_SECOND)


def _quick_work(graph: FactorGraph) -> float:
    by_entries = min(_QUICK_WORK + _QUICK_WORK_AN_ENTRY * float(graph.entry_start[-1]), _MODEST_WORK)
    return max(by_entries, _QUICK_WORK_A_VARIABLE * graph.n_variables)


def _room(graph: FactorGraph) -> float:
    return min(max(_FEW_ENTRIES, _MOST_GROWTH * len(graph.tables.values)), _MOST_ENTRIES)


def _writing_work(graph: FactorGraph) -> float:
    return method_named("elimination").work(graph)


def can_search(run: Run) -> bool:
    """Nothing else is left to try, so the tables may take more room than for a reduction."""
    graph = run.graph
    return can_write_out(run) or (
        graph.entry_start[-1] <= _MOST_ENTRIES and run.affords(_USUAL_STEPS * _writing_work(graph))
    )


def can_write_out(run: Run) -> bool:
    return run.graph.entry_start[-1] <= _room(run.graph) and run.affords(_writing_work(run.graph))
