"""The order of work on a model with constraints, and its thresholds."""

import math
from functools import cache, partial

import numpy as np

from polymrf.budget import WORK_A_SECOND
from polymrf.evidence import Argument, FlowDuals
from polymrf.evidence.steps import STOP, Steps, joined, step
from polymrf.model.constraint_sets import row_set
from polymrf.model.constraints import Distinct
from polymrf.solvers import schedule
from polymrf.solvers.constrained import frontier
from polymrf.solvers.constrained.branching import LagrangianTree
from polymrf.solvers.constrained.multipliers import FEW_ROWS, Trial, best_trial
from polymrf.solvers.constrained.pricing import priced_run
from polymrf.solvers.constrained.reductions import narrowed, table_entries, tabulated
from polymrf.solvers.core.reduction import solve_reduced
from polymrf.solvers.core.run import Run
from polymrf.solvers.exact.branch_and_bound import branch_and_bound
from polymrf.solvers.exact.side_rows import Priced
from polymrf.solvers.matching import matching_labels, solve_matching
from polymrf.solvers.methods import method_named
from polymrf.solvers.presolve.diffusion import diffused, diffused_with_prices
from polymrf.solvers.primal.repair import offer_repaired

# A constraint becomes tables if they have so few entries, or if all together have so few that none need remain.
_SMALL_TABLE, _SMALL_TOGETHER, _FEW_DISTINCT = 64, 20_000, 9
_IMPATIENCE, _WORTHWHILE, _ANY = 0.01, 0.1, 1e-12
_ITERATIONS_A_TRIAL, _PRICED_WORK, _MOST_FRONTIER_WORK = 8, 2e8, 1.5e8
_LARGE_SHARE, _MOST = 0.9, 0.7
_SMALL_TREE, _LARGE_TREE, _TREE_TURNS = 40, 1000, 3  # open nodes; and its time, beside another attempt's
# The work of each exact attempt, and the share of the entries that must go after it to start again on the rest.
_ATTEMPTS = (1e6, _MOST), (8e6, 0.5), (5e7, _WORTHWHILE)
_FEWEST_IN_IMAGE, _PAIRS_A_PIXEL = 2000, 4
_MODEST_REFUND = 16  # times the excess; rounding in a larger one could hide a better labelling


def solve_constrained(run: Run) -> None:
    """Find the best labelling that meets the run's constraints."""
    if run.certifies and not (_is_tiny(run) or is_matching(run)):  # with the optimum known, the proof is short
        _prove(run.scout(run.best.goal._replace(certifying=False), run.remaining / 3))
    _prove(run)


def _prove(run: Run) -> None:
    if run.should_stop():
        return
    if not run.best.constraints:
        return schedule.solve_graph(run)
    if is_matching(run) and len(run.best.constraints) == 1:
        return solve_matching(run)
    if _simplify(run) or run.proved:
        return
    if is_matching(run):
        matching_labels(run.turn(run.remaining / 6))
    rows = row_set(run.best.constraints, run.graph.label_start)
    can_search, has_few_rows = schedule.can_search(run), len(rows.limits) <= FEW_ROWS
    method, persists = _bound_roughly if can_search else _bound, has_few_rows or not can_search
    trial = best_trial(run.turn(run.remaining / 2), rows, method, persists=persists, impatience=_IMPATIENCE)
    schedule.round_up(run)
    tree = LagrangianTree(trial, _bound_closely, has_few_rows and _is_image(trial))
    if can_search and not run.should_stop() and _shrink(run, trial, tree):
        return
    if trial.found.excess - trial.found.bound.value > run.gap / 2:
        _solve_priced(run, trial, min(run.remaining / 5, _PRICED_WORK / WORK_A_SECOND) if can_search else math.inf)
    # The tree goes alone, as HiGHS is slow to stop on an image's long rows.
    most_nodes = _LARGE_TREE if can_search else math.inf if run.has_time_limit else _SMALL_TREE
    tree.grow(run.turn(until=lambda _: len(tree.waiting) > most_nodes))
    if can_search:
        schedule.search(run, partial(_search_combinatorially, trial))


def _is_image(trial: Trial) -> bool:
    graph = trial.pricing.graph
    is_sparse = not graph.n_factors and _FEWEST_IN_IMAGE <= graph.n_variables >= graph.n_pairs / _PAIRS_A_PIXEL
    return graph.n_pairs >= graph.n_variables and (is_sparse or isinstance(trial.found.local_duals, FlowDuals))


def is_matching(run: Run) -> bool:
    """Whether the graph is pairwise, and its one all-different constraint is on most of the variables."""
    sizes = [len(each.variables) for each in run.best.constraints if isinstance(each, Distinct)]
    return len(sizes) == 1 and 2 * sizes[0] > run.graph.n_variables and not run.graph.n_factors


def _is_tiny(run: Run) -> bool:
    return sum(map(table_entries, run.best.constraints)) <= _SMALL_TOGETHER and not is_matching(run)


def _simplify(run: Run) -> bool:
    """Propagate, and turn small constraints into tables. Return whether that led to another graph."""
    graph, constraints = run.graph, run.best.constraints
    entries = np.array(list(map(table_entries, constraints)))
    is_few = [isinstance(each, Distinct) and len(each.variables) <= _FEW_DISTINCT for each in constraints]
    chosen = (entries <= _SMALL_TABLE) | (np.array(is_few) & (entries <= _SMALL_TOGETHER) & (not is_matching(run)))
    chosen = (chosen | _is_tiny(run)) & (schedule.can_write_out(run) | (entries == 0))
    allowed = graph.unary < np.inf
    reduction = narrowed(run, allowed, (), _ANY if entries[chosen].any() else _WORTHWHILE)
    if reduction is None and not run.proved:
        chosen &= (entries == 0) | (allowed.all() and graph.n_labels.min(initial=2) > 1)
        reduction = tabulated(graph, constraints, chosen) if chosen.any() else None
    if reduction is not None:
        solve_reduced(run, reduction, _prove)
    return reduction is not None


def _bound(run: Run) -> None:
    if not ((cut := method_named("max-flow")).can_start(run) and cut(run)):
        method_named("trws")(run)


def _bound_roughly(run: Run) -> None:
    """The next trial goes on from these messages, and a search needs only rough multipliers."""
    run.max_iterations = _ITERATIONS_A_TRIAL
    _bound(run)


def _bound_closely(run: Run) -> None:
    run.impatience = _IMPATIENCE
    _bound(run)


def _solve_priced(run: Run, trial: Trial, seconds: float) -> None:
    """Give the priced graph to the whole solver, as its relaxation accounts for much of the gap.

    Go on beyond those seconds only while its labelling is an answer: one that pays for no slack in the rows.
    """
    if run.should_stop():
        return
    pricing, goal = trial.pricing, run.best.goal
    child = priced_run(run, pricing, goal._replace(tolerance=goal.tolerance / 2), _LARGE_SHARE * run.remaining)
    child.warm_start = trial.found.local_duals
    if trial.found.labels is not None:
        child.offer_labels(trial.found.labels)

    @cache
    def is_answer(excess: float) -> bool:
        if (labels := child.labels) is None or not all(each.holds(labels) for each in run.best.constraints):
            return False
        return not pricing.rows.overuse_by(labels, run.graph.label_start)[pricing.multipliers > 0].any()

    schedule.solve_graph(child.turn(until=lambda turn: turn.elapsed > seconds and not is_answer(child.excess)))
    if child.labels is None or run.proved:
        return
    if not is_answer(child.excess):
        offer_repaired(run, pricing.rows, pricing.multipliers, child.labels)
    elif child.proved and pricing.refund <= _MODEST_REFUND * run.excess and not goal.tolerance:
        steps = joined(pricing.step, child.best.steps)
        run.offer_bound(pricing.lift(child.bound), child.best.bound.stage, Argument.COMPLETE_SEARCH, steps)


def _shrink(run: Run, trial: Trial, tree: LagrangianTree) -> bool:
    """Alternate ever longer exact attempts with dropping the labels that the priced costs rule out."""
    if run.certifies:
        return (found := _dear_labels(run, trial)) is not None and _go_on_without(run, *found, _WORTHWHILE)
    start, known = _diffused(run, trial), run.excess
    for work, share in _ATTEMPTS:
        if start is None or run.should_stop():
            break
        # The tree is the quicker while it is small, and starting again would lose it.
        is_first, has_tree = share == _MOST, 0 < len(tree.waiting) < _SMALL_TREE
        if frontier.takes(run) and (is_first or not has_tree):
            frontier.sweep_frontier(run, start, work)
        seconds = min(run.remaining / 6, work / WORK_A_SECOND)
        if has_tree:
            tree.grow(run.turn(_TREE_TURNS * seconds))
        elif not is_first and method_named("branch and bound").can_start(run):
            branch_and_bound(run.turn(seconds), start)
        share = _MOST if has_tree else share
        if run.excess < known and not run.should_stop():
            start, known = _diffused(run, trial), run.excess
        if start and _go_on_without(run, start.tables.cost[: len(run.graph.unary)] < start.tables.top, (), share):
            return True
    return False


def _go_on_without(run: Run, allowed: np.ndarray, steps: Steps, least_share: float) -> bool:
    if reduction := None if run.should_stop() else narrowed(run, allowed, steps, least_share):
        solve_reduced(run, reduction, _prove)
    return bool(reduction)


def _diffused(run: Run, trial: Trial) -> Priced | None:
    return diffused_with_prices(run, trial.pricing.multipliers, trial.found.local_duals)


def _dear_labels(run: Run, trial: Trial) -> tuple[np.ndarray, Steps] | None:
    """Diffuse in the checker's terms: on the priced graph, against the most that a better labelling can cost there."""
    if run.labels is None:
        return None
    pricing = trial.pricing
    child = priced_run(run, pricing, run.best.goal, passes_bounds=False)
    child.best.local_duals, child.best.excess = trial.found.local_duals, pricing.window(run.excess)
    if (found := diffused(child)) is None:
        return None
    tables, steps = found
    allowed = tables.cost[: len(run.graph.unary)] < tables.top
    return allowed, (step("exclude", ~allowed), pricing.step, steps, STOP)


def _search_combinatorially(trial: Trial, run: Run) -> None:
    if method_named("branch and bound").can_start(run) and (start := _diffused(run, trial)) is not None:
        if frontier.takes(run):
            frontier.sweep_frontier(run.turn(run.remaining / 3), start, _MOST_FRONTIER_WORK)
        branch_and_bound(run, start)
