"""From a model to its list: the optimum, a first list near it, and then one search of what that window leaves."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from polymrf.budget import WORK_A_SECOND
from polymrf.errors import TooLargeError
from polymrf.model import Model
from polymrf.model.automata import deterministic_form
from polymrf.rounding import EXACT_BELOW
from polymrf.solvers.core.best import Best
from polymrf.solvers.core.run import Run
from polymrf.solvers.ranking.deviations import list_by_elimination
from polymrf.solvers.ranking.findings import Findings, accepted, evaluated, merged, window_end
from polymrf.solvers.ranking.lists import ALL, Listing, Wanted, blur
from polymrf.solvers.ranking.nearby import changes, with_cheapest
from polymrf.solvers.ranking.rows import Rows
from polymrf.solvers.ranking.solving import needed_labels, partitioned, solved
from polymrf.solvers.ranking.stages import Part, listed, listed_among, quick_work

_TINY_ENTRIES = 50_000  # up to which elimination is tried before anything else
_MANY_VARIABLES, _MANY_ENTRIES = 20_000, 1e7  # beyond which the whole solver finds the labels that matter
_CHANGES_A_BIT = 6  # of the count, that the first list combines
_FIRST_LIST_WORK, _FIRST_LIST_WORK_A_TERM, _AUTOMATON_WORK = 1e7, 100, 2e8
_FEWEST_DRAWN, _DRAWING_GROWTH = 64, 4
_FEW_REFUSED, _REFUSED_FOR_EACH = 4000, 30  # rows that a list may lose to connectivity or switches


def best_labellings(clock: Run, model: Model, wanted: Wanted, window: float) -> Findings:
    """Return at least what is wanted within `window` of the optimum, if the clock allows."""
    graph = model.graph
    is_plain = not (model.constraints or model.connectivity) and graph.n_variables == model.n_variables
    if is_plain and graph.entry_start[-1] <= _TINY_ENTRIES:
        quick = list_by_elimination(graph, clock, wanted, quick_work(graph), window_end(graph, 0.0, window))
        if quick is not None and len(quick.excess):
            return evaluated(graph, quick.rows, quick.rest, quick.complete)
    best = solved(clock, model, ceiling=wanted.ceiling, is_shown=True)
    if best.labels is None or best.excess > wanted.ceiling:
        is_empty = best.proved or best.bound.value > wanted.ceiling
        return evaluated(graph, [], best.bound.value, is_empty)
    alone = Rows(best.labels, np.zeros(0, np.int64), np.zeros((1, 0), np.int64))
    first = Findings(alone, np.array([best.energy]), np.array([best.excess]), best.bound.value, False)
    if wanted.size == 1:
        return first._replace(complete=best.proved)
    wanted = wanted._replace(ceiling=min(wanted.ceiling, window_end(graph, best.excess, window)))
    spare = best.excess if model.connectivity else best.excess - best.bound.value + blur(graph, best.excess)
    part = Part(graph, model.constraints, best.labels, spare, best.local_duals)
    is_large = graph.n_variables > _MANY_VARIABLES or graph.entry_start[-1] > _MANY_ENTRIES
    added = changes(graph, best.labels)
    if wanted.size < ALL or is_large or model.connectivity or not best.proved:
        first = merged(first, _first_list(clock, model, part, wanted, added, best.proved))
    if not best.proved or clock.exhausted():
        return first
    if len(first.excess) >= wanted.size:  # only better ones are still of interest
        last = float(first.excess[: wanted.size].max())
        is_exact = graph.integral and last < EXACT_BELOW
        if last <= best.excess + (0 if is_exact else math.ulp(last)):
            return first._replace(complete=True)
        wanted = wanted._replace(ceiling=min(wanted.ceiling, last - is_exact))
    allowed = None
    if (is_large or model.connectivity) and wanted.ceiling < math.inf:
        allowed = added <= wanted.ceiling - best.excess
        if not needed_labels(clock, model, best, allowed, wanted.ceiling):
            return first
    found = _accepted_list(model, partial(_listed, clock, part, allowed), wanted)
    if not (found.complete or clock.exhausted()):
        first = merged(first, found)
        found = _by_automata(clock, model, wanted) or partitioned(
            clock, model, best, graph.unary < np.inf if allowed is None else allowed, wanted
        )
    return merged(found._replace(rest=max(found.rest, first.rest)), first)


def _listed(clock: Run, part: Part, allowed: np.ndarray | None, wanted: Wanted, shrinks: bool = True) -> Listing:
    if allowed is None:
        return listed(clock, part, wanted)
    return listed_among(clock, part, allowed.copy(), wanted, shrinks)


def _first_list(clock: Run, model: Model, part: Part, wanted: Wanted, added: np.ndarray, is_proved: bool) -> Findings:
    """Combine the cheapest changes, briefly, and even if the clock has run out."""
    graph = part.graph
    allowed = with_cheapest(graph, part.centre, added, _CHANGES_A_BIT * wanted.size.bit_length())
    seconds = (_FIRST_LIST_WORK + _FIRST_LIST_WORK_A_TERM * graph.n_terms) / WORK_A_SECOND
    brief = Run(Best(graph, clock.best.goal), seconds)
    if not is_proved:  # then the window's end is not known, and nor is the length of the list
        wanted = wanted._replace(size=min(wanted.size, 1 + int(_FIRST_LIST_WORK) // graph.n_terms + _FEWEST_DRAWN))
    return _accepted_list(model, partial(_listed, brief, part, allowed, shrinks=False), wanted, persists=False)


def _accepted_list(
    model: Model, lister: Callable[[Wanted], Listing], wanted: Wanted, persists: bool = True
) -> Findings:
    """Draw ever longer lists of the graph until enough are the model's, or too many are not."""
    graph = model.graph
    loses_rows = model.connectivity or model.n_variables < graph.n_variables
    drawn = min(wanted.size, _FEWEST_DRAWN * _DRAWING_GROWTH) if loses_rows else wanted.size
    while True:
        found = lister(wanted._replace(size=drawn))
        rows = accepted(model, found.rows)
        is_whole = len(rows.labels) >= wanted.size or len(found.excess) < drawn
        is_wasteful = drawn > (
            _FEW_REFUSED + _REFUSED_FOR_EACH * len(rows.labels) if persists else 2 * len(rows.labels)
        )
        if is_whole or is_wasteful or not found.complete:
            return evaluated(graph, rows, found.rest, found.complete and is_whole)
        drawn = max(_DRAWING_GROWTH * drawn, _FEWEST_DRAWN)


def _by_automata(clock: Run, model: Model, wanted: Wanted) -> Findings | None:
    """Eliminate in a form whose labellings are the model's one for one, if that is small."""
    try:
        form = deterministic_form(model, connectivity=True).graph
    except TooLargeError:
        return None
    graph = model.graph
    offset, loss = (
        form.floor - graph.floor,
        blur(graph, wanted.ceiling + graph.totals.magnitude + form.totals.magnitude),
    )
    found = list_by_elimination(form, clock, wanted._replace(ceiling=wanted.ceiling - offset + loss), _AUTOMATON_WORK)
    if found is None or not found.complete:
        return None
    labels = [model.lifted(row) for row in found.rows.written(model.n_variables)]
    return evaluated(graph, labels, 0.0, True)
