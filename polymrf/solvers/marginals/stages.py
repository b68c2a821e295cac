"""The order in which brackets are narrowed, and every threshold that chooses among the ways."""

import math

import numpy as np

from polymrf.budget import WORK_A_SECOND
from polymrf.errors import TooLargeError
from polymrf.model import FactorGraph, Model
from polymrf.model.automata import deterministic_form
from polymrf.model.subgraphs import piece_of
from polymrf.rounding import EXACT_BELOW, sum_error
from polymrf.solvers.core.best import Best
from polymrf.solvers.core.run import Run
from polymrf.solvers.exact.elimination import eliminate_all, exact_min_marginals
from polymrf.solvers.flow.min_marginals import cut_min_marginals
from polymrf.solvers.marginals.brackets import Brackets
from polymrf.solvers.marginals.chains import chains_of
from polymrf.solvers.marginals.clamping import Wanted, clamp_each, least_seconds, solve_optimum
from polymrf.solvers.marginals.clock import Clock
from polymrf.solvers.marginals.relaxing import bracket_by_relaxation, bracketing_seconds, has_gap, move_from_best
from polymrf.solvers.marginals.sweeps import message_work

# Without a time limit, a call has these seconds to search, and as long as so many messages a term take for the rest.
_SEARCH_SECONDS, _DEFAULT_MESSAGES = 10.0, 500
# Clamping is worth while if the time can close this share of the brackets: without a time limit, and with one.
_LEAST_SHARE, _LEAST_SHARE_ON_REQUEST = 1 / 3, 1 / 100
_GAP_SECONDS = 2.0  # for the optimum of a small graph, if it is not
_QUICK_WORK, _MOST_WORK, _ELIMINATION_PASSES = 1e6, 1e9, 4
_ORDERING_WORK = 50  # for each term
_WORTH_A_SAMPLE, _SAMPLED = 5000, 16  # variables, of which one in so many
_MOST_IN_AUTOMATA, _STEP_WORK, _AUTOMATA_WORK = 20_000, 1e4, 1e8  # variables; work by their square, and at most
_FEW_ENTRIES = 1000  # that need no flow


def clock_for(root: Run, time_limit: float | None) -> Clock:
    if time_limit is not None:
        return Clock(root, time_limit, math.inf)
    return Clock(root, _SEARCH_SECONDS + _DEFAULT_MESSAGES * message_work(root.graph) / WORK_A_SECOND, _SEARCH_SECONDS)


def bracket_directly(brackets: Brackets, clock: Clock, window: float = math.inf) -> None:
    """Close the brackets by elimination or by flows, or else narrow them by the local relaxation.

    Those beyond a `window` above the optimum need only be shown to be so.
    """
    graph, best = brackets.graph, brackets.best
    if graph.supported is None:
        clock.run(best).offer_infeasible()
    elif not graph.n_variables:
        best.offer_labels(np.zeros(0, np.int64))
    else:
        brackets.lower[~graph.supported] = np.inf
        is_cut = _is_binary(brackets) and graph.entry_start[-1] > _FEW_ENTRIES and _cut(brackets, clock, window)
        if not (is_cut or _eliminate(brackets, clock)):
            _relax(brackets, clock)
    brackets.take_best()
    clock.record()


def search(brackets: Brackets, clock: Clock, wanted: Wanted, any_will_do: bool = False) -> None:
    """Solve the model, and then each wanted label, unless that is hopeless."""
    clock, least_share = clock.for_search(), _LEAST_SHARE_ON_REQUEST if clock.root.has_time_limit else _LEAST_SHARE
    best, graph = brackets.best, brackets.graph
    if least_share * np.count_nonzero(wanted()[0]) * least_seconds(graph) <= clock.remaining:
        find_optimum(brackets, clock, clock.remaining / 2)
        clamp_each(brackets, clock, wanted, least_share, any_will_do)
        brackets.offer_bound("min-marginals", False)
        brackets.take_best()
    elif has_gap(best) and (clock.root.has_time_limit or best.labels is None):  # the gap widens every bracket
        find_optimum(brackets, clock, clock.remaining)
    elif has_gap(best) and graph.n_variables < _WORTH_A_SAMPLE:
        find_optimum(brackets, clock, _GAP_SECONDS)


def find_optimum(brackets: Brackets, clock: Clock, seconds: float) -> None:
    best, before, graph = brackets.best, brackets.best.excess, brackets.graph
    seconds = min(seconds, clock.remaining - bracketing_seconds(graph))
    if best.proved or clock.exhausted() or seconds <= 0:
        return
    solve_optimum(brackets, clock, seconds)
    if best.excess < before:
        move_from_best(brackets, clock, chains_of(graph))


def _is_binary(brackets: Brackets) -> bool:
    return brackets.required is None and brackets.graph.beyond_binary_pairwise() is None


def _cut(brackets: Brackets, clock: Clock, window: float) -> bool:
    run = clock.run(brackets.best, max(clock.remaining - 2 * bracketing_seconds(brackets.graph), clock.remaining / 2))
    if (found := cut_min_marginals(run, window)) is None:
        return False
    lower, upper, is_done = found
    brackets.take(lower, upper, is_done and window == math.inf)
    return is_done or brackets.is_closed()


def _eliminate(brackets: Brackets, clock: Clock) -> bool:
    graph, best = brackets.graph, brackets.best
    work = min(_MOST_WORK, max(clock.remaining * WORK_A_SECOND / _ELIMINATION_PASSES, _QUICK_WORK))
    if not clock.affords(_ORDERING_WORK * graph.n_terms) or _starts_wide(graph, clock, work):
        return False
    if (form := graph if brackets.required is None else _with_automata(brackets.required, clock)) is None:
        return False
    if form.floor == math.inf:
        clock.run(best).offer_infeasible()
        return True
    if (found := exact_min_marginals(form, clock, work)) is None:
        return False
    # The automata only forbid, which can raise a term's least cost.
    if form is not graph and (offset := math.fsum(np.append(form.extremes.least, -graph.extremes.least))):
        is_exact = graph.integral and offset + form.totals.spread < EXACT_BELOW
        error = 0.0 if is_exact else sum_error(4, 1.0)
        found = (found[0] + offset) * (1 - error), (found[1] + offset) * (1 + error)
    brackets.take(*found, True)
    eliminate_all(run := clock.run(Best(form, best.goal)), work)
    if run.labels is not None:
        best.offer_labels(run.labels[: graph.n_variables])
    brackets.offer_bound("elimination", run.proved)
    return True


def _with_automata(model: Model, clock: Clock) -> FactorGraph | None:
    """Return a graph whose tables hold the requirements, on further variables, unless it is too large."""
    if model.n_variables > _MOST_IN_AUTOMATA or not clock.affords(
        min(_STEP_WORK * model.n_variables**2, _AUTOMATA_WORK)
    ):
        return None
    try:
        form = deterministic_form(model, potentials=False, connectivity=True)
    except TooLargeError:
        return None
    form.cutoff = math.inf
    return form.graph


def _starts_wide(graph: FactorGraph, clock: Clock, work: float) -> bool:
    """Try the first few variables of a large graph, as finding an order for all can take as long as a relaxation."""
    if graph.n_variables < _WORTH_A_SAMPLE or graph.n_factors:
        return False
    sample = piece_of(graph, np.arange(graph.n_variables) < graph.n_variables // _SAMPLED).graph
    return exact_min_marginals(sample, clock, 2 * work / _SAMPLED) is None


def _relax(brackets: Brackets, clock: Clock) -> None:
    graph = brackets.graph
    seconds = max(clock.remaining - bracketing_seconds(graph), clock.remaining / 2)
    if len(graph.unary) * least_seconds(graph) * _LEAST_SHARE < clock.remaining or brackets.required is not None:
        seconds = min(seconds, clock.remaining / 3)  # as a search may follow
    bracket_by_relaxation(brackets, clock, seconds)
