"""Bracketing by the local relaxation. Constraints come in by Lagrange multipliers, and connectivity is left out."""

import math

import numpy as np

from polymrf.budget import WORK_A_SECOND, Budget
from polymrf.model import FactorGraph
from polymrf.model.constraint_sets import row_set
from polymrf.rounding import sum_error
from polymrf.solvers.constrained.multipliers import FEW_ROWS, best_trial
from polymrf.solvers.core.best import Best
from polymrf.solvers.dual.trws import trws
from polymrf.solvers.marginals.brackets import Brackets
from polymrf.solvers.marginals.chains import Chains, chains_of
from polymrf.solvers.marginals.clock import Clock
from polymrf.solvers.marginals.lower_bounds import dual_lower_bounds
from polymrf.solvers.marginals.sweeps import Sweeper, message_work
from polymrf.solvers.marginals.upper_bounds import try_moves
from polymrf.solvers.presolve.restriction import restricted
from polymrf.solvers.relax_schedule import relax_local
from polymrf.solvers.schedule import solve_graph

_PRECISION, _ROUGHEST, _IMPATIENCE = 1e-6, 1e-3, 1e-3
_BRACKETING_MESSAGES = 12  # for each term
# Variables from which polishing is quicker than a search; the labels that it frees, for each; its share of the time.
_WORTH_POLISHING, _FREED, _POLISHING_SHARE = 5000, 0.1, 0.25
_SAMPLE_STEP = 53  # a prime, so that the sample has labels of every number
_GRACE = 0.25  # seconds for reading brackets off the multipliers, once the call should have ended


def bracket_by_relaxation(brackets: Brackets, clock: Clock, seconds: float) -> None:
    """Solve the relaxation for at most so long, and then read the brackets off it."""
    best, goal, chains = brackets.best, brackets.best.goal, chains_of(brackets.graph)
    best.aim_for(goal._replace(searching=False, precision=_precision(best, clock)))
    started = clock.elapsed
    (_price_constraints if best.constraints else _relax)(brackets, clock, seconds, chains)
    best.aim_for(goal)
    if brackets.required is None and best.graph.n_variables >= _WORTH_POLISHING and has_gap(best):
        _polish(brackets, clock, _POLISHING_SHARE * (clock.elapsed - started))
    move_from_best(brackets, clock, chains)


def move_from_best(brackets: Brackets, clock: Clock, chains: Chains) -> None:
    if (best := brackets.best).labels is not None:
        try_moves(brackets, _sweeper(best, clock), chains, best.labels, best.excess)


def has_gap(best: Best) -> bool:
    return best.bound.value < (1 - _PRECISION) * best.excess


def bracketing_seconds(graph: FactorGraph) -> float:
    return _BRACKETING_MESSAGES * message_work(graph) / WORK_A_SECOND


def _relax(brackets: Brackets, clock: Clock, seconds: float, chains: Chains) -> None:
    best = brackets.best
    run = clock.run(best if brackets.required is None else Best(best.graph, best.goal), seconds)
    if not run.should_stop():
        relax_local(run)
    if run.best is not best:
        best.offer_bound(run.best.bound)
        if run.labels is not None:
            best.offer_labels(run.labels)
    if best.bound.value < math.inf:
        dual_lower_bounds(_sweeper(best, clock), chains, run.best.local_duals, brackets.lower)


def _price_constraints(brackets: Brackets, clock: Clock, seconds: float, chains: Chains) -> None:
    """A label's min-marginal on the priced graph lifts as a bound on the optimum does."""
    run = clock.run(brackets.best, seconds)
    rows = row_set(run.best.constraints, run.graph.label_start)
    if (rows.limits < 0).any():
        return run.offer_infeasible("propagation")
    pricing, found = best_trial(run, rows, trws, persists=len(rows.limits) <= FEW_ROWS, impatience=_IMPATIENCE)
    if run.bound < math.inf:
        lower = np.zeros(len(brackets.lower))
        dual_lower_bounds(_sweeper(found, clock), chains, found.local_duals, lower)
        if pricing.roundings:
            lower = (pricing.offset + lower) * (1 - sum_error(pricing.roundings + 2, 1.0))
            lower -= pricing.refund + sum_error(4, abs(pricing.refund))
        np.maximum(brackets.lower, np.ceil(lower) if run.graph.integral else lower, out=brackets.lower)


def _polish(brackets: Brackets, clock: Clock, seconds: float) -> None:
    """Search among the best labelling's labels and those with the lowest bounds, as its gap widens every bracket."""
    graph, best = brackets.graph, brackets.best
    if best.labels is None or clock.exhausted():
        return
    sample = np.sort(brackets.lower[::_SAMPLE_STEP])
    allowed = brackets.lower < min(
        sample[min(int((1 + _FREED) * graph.n_variables / _SAMPLE_STEP), len(sample) - 1)], best.excess
    )
    allowed[graph.label_start[:-1] + best.labels] = True
    if (reduction := restricted(graph, allowed, "polishing", most_entries=len(allowed))) is None:
        return
    run = clock.run(Best(reduction.target, best.goal), seconds)
    run.offer_labels(reduction.encode(best.labels))
    if not run.should_stop():
        solve_graph(run)
    if run.labels is not None:
        best.offer_labels(reduction.decode(run.labels))


def _precision(best: Best, clock: Clock) -> float:
    """A part of the model needs no smaller gap than the whole."""
    is_part = 0 < best.excess < clock.root.excess < math.inf
    return min(_PRECISION * clock.root.excess / best.excess, _ROUGHEST) if is_part else _PRECISION


def _sweeper(best: Best, clock: Clock) -> Sweeper:
    is_late = clock.exhausted() or clock.remaining < _GRACE
    return Sweeper(clock.run(best), Budget(_GRACE) if is_late else clock)
