"""From a model to its list: the optimum, a first list near it, and then one search of what that window leaves."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from polymrf.budget import WORK_A_SECOND
from polymrf.errors import TooLargeError
from polymrf.model import Model
from polymrf.model.automata import deterministic_form
from polymrf.rounding import EXACT_BELOW, excess_error, sum_error
from polymrf.solvers.core.best import Best
from polymrf.solvers.core.run import Run
from polymrf.solvers.dual.trws import trws
from polymrf.solvers.primal.local_search import cheapest_labels, improved
from polymrf.solvers.ranking.deviations import list_by_elimination
from polymrf.solvers.ranking.findings import Findings, accepted, evaluated, merged
from polymrf.solvers.ranking.lists import ALL, Wanted, blur
from polymrf.solvers.ranking.nearby import changes, cheapest_changes, fewest_within
from polymrf.solvers.ranking.partition import partitioned
from polymrf.solvers.ranking.rows import Rows
from polymrf.solvers.ranking.solving import needed_labels, show, solved
from polymrf.solvers.ranking.stages import Part, listed, listed_among, probed

# Before the solver is called, a tiny model gets elimination and a small one a short search.
_TINY_ENTRIES, _TINY_WORK = 5000, 1e5
_LONG_LIST = 2**17  # rows, from which it pays to see first whether all will fit in memory
_SMALL_VARIABLES, _SMALL_ENTRIES, _WORTH_MESSAGES, _IMPATIENCE = 100, 1e6, 50_000, 0.3
_MANY_VARIABLES, _MANY_ENTRIES = 20_000, 1e7  # beyond which the whole solver finds the labels that matter
_CHANGES_A_BIT, _SPARE_DRAWS = (
    6,
    1.5,
)  # for the first list: changes for each bit of its length, and rows for each wanted
_LONGEST_FIRST_LIST, _FIRST_LIST_LABELS, _FIRST_LIST_WORK = 2**18, 2 * 10**9, 2e7
# If the first list is short, a model of more than a few variables is listed in ever wider windows.
_FEW_VARIABLES, _WIDENING, _LEAST_WIDENING = 32, 3.0, 1.3
_AUTOMATON_WORK = 2e8
_FIRST_DRAW, _DRAWING_GROWTH = 256, 4
_FEW_REFUSED, _REFUSED_FOR_EACH = 4000, 30  # rows that a list may lose to connectivity or switches


class _Start(NamedTuple):
    """The proved optimum, and what each other label adds to it by itself."""

    clock: Run
    model: Model
    best: Best
    part: Part
    added: np.ndarray


_Way = Callable[[_Start, np.ndarray | None, Wanted], Findings]  # given the labels that matter, if those are known


def best_labellings(clock: Run, model: Model, wanted: Wanted) -> Findings:
    """Return at least what is wanted, if the clock allows."""
    graph, start = model.graph, None
    if not (model.constraints or _loses_rows(model)):
        if graph.entry_start[-1] <= _TINY_ENTRIES:
            quick = list_by_elimination(graph, clock, wanted._replace(size=min(wanted.size, _LONG_LIST)), _TINY_WORK)
            if quick is not None and 0 < len(quick.excess) < _LONG_LIST:
                return evaluated(graph, quick.rows, quick.rest, quick.complete)
        if graph.n_variables <= _SMALL_VARIABLES and graph.entry_start[-1] <= _SMALL_ENTRIES:
            start = _rough_start(clock)
            if (found := _by_probing(clock, model, start, wanted)) is not None:
                return found
    labels, duals = (None, None) if start is None else (start.labels, start.local_duals)
    best = solved(clock, model, None, labels, duals, ceiling=wanted.ceiling, is_shown=True)
    if best.labels is None or best.excess > wanted.ceiling:
        return evaluated(graph, [], best.bound.value, best.proved or best.bound.value > wanted.ceiling)
    return _around_optimum(clock, model, best, best.labels, wanted.given(graph, best.excess))


def _loses_rows(model: Model) -> bool:
    return bool(model.connectivity) or model.n_variables < model.graph.n_variables


def _rough_start(clock: Run) -> Best:
    graph, run = clock.graph, clock.subproblem(clock.graph)
    run.on_record = partial(show, clock, run.best)
    if graph.entry_start[-1] > _WORTH_MESSAGES:
        trws(run.turn(impatience=_IMPATIENCE))
    else:
        run.offer_labels(improved(graph, cheapest_labels(graph.unary, graph.label_start)))
    show(clock, run.best)
    return run.best


def _by_probing(clock: Run, model: Model, start: Best, wanted: Wanted) -> Findings | None:
    graph = model.graph
    if start.labels is None or start.excess > wanted.ceiling or clock.exhausted():
        return None
    part, wanted = Part(graph, (), start.labels, start.excess, start.local_duals), wanted.given(graph, start.excess)
    if wanted.size < ALL:
        last = _last_excess(_first_list(clock, model, part, wanted, changes(graph, part.centre)), wanted)
        wanted = wanted._replace(ceiling=min(wanted.ceiling, last + blur(graph, last)))
    found = probed(clock, part, wanted)
    return found and evaluated(graph, found.rows, found.rest, True)


def _around_optimum(clock: Run, model: Model, best: Best, labels: np.ndarray, wanted: Wanted) -> Findings:
    graph, alone = model.graph, Rows(labels, np.zeros(0, np.int64), np.zeros((1, 0), np.int64))
    first = Findings(alone, np.array([best.energy]), np.array([best.excess]), best.bound.value, False)
    if wanted.size == 1:
        return first._replace(complete=best.proved)
    spare = best.excess if model.connectivity else best.excess - best.bound.value + blur(graph, best.excess)
    part, added = Part(graph, model.constraints, labels, spare, best.local_duals), changes(graph, labels)
    if wanted.size * graph.n_variables > _LONG_LIST and best.proved and not (model.constraints or _loses_rows(model)):
        wanted.require_room(fewest_within(graph, labels, added, wanted.ceiling - best.excess))
    first = merged(first, _first_list(clock, model, part, wanted, added))
    if not best.proved or clock.exhausted():
        return first
    wanted.require_room(int(np.count_nonzero(first.excess <= wanted.ceiling)))
    last = _last_excess(first, wanted)
    is_exact = graph.integral and last < EXACT_BELOW
    if last <= best.excess + (0 if is_exact else excess_error(best.excess)):
        return first._replace(complete=True)
    # Only what beats the first list is still of interest. The graph's own optimum may be disconnected, and far lower.
    window = math.inf if model.connectivity else wanted.window
    wanted = wanted._replace(ceiling=min(wanted.ceiling, last - is_exact), window=window)
    ways: list[_Way] = [_by_drawing, _by_automata, _by_partition]
    is_blind = last == math.inf and wanted.size < ALL and graph.n_variables > _FEW_VARIABLES
    width, growth = _first_width(added, wanted.size, graph.n_variables) if is_blind else math.inf, _WIDENING
    while True:
        is_last = best.excess + width >= min(wanted.ceiling, graph.totals.spread)
        trial = wanted if is_last else wanted._replace(ceiling=best.excess + width)
        found = _listed_by(ways, _Start(clock, model, best, part, added), trial)
        if found.complete and len(found.excess) >= wanted.size:
            return found
        known, first = len(first.excess), merged(found._replace(rest=max(found.rest, first.rest)), first)
        if is_last or not found.complete:
            return first
        # The count grows about exponentially with the width.
        needed = math.log(_SPARE_DRAWS * wanted.size) / math.log(max(len(found.excess), 1.1))
        growth = min(max(needed, _LEAST_WIDENING), _WIDENING) if len(first.excess) > known else 1.5 * growth
        width, first = width * growth, first._replace(complete=False)


def _first_width(added: np.ndarray, size: int, n_variables: int) -> float:
    """Guess a window that is too narrow to hold so many labellings."""
    sizes = np.abs(added[(added != 0) & (added < np.inf)])
    return float(np.median(sizes)) * size.bit_length() / n_variables if len(sizes) else math.inf


def _listed_by(ways: list[_Way], start: _Start, wanted: Wanted) -> Findings:
    """Narrow the labels down if that needs the whole solver. Then list by the first way that works; drop the others."""
    clock, model, best, part, added = start
    graph, allowed, found = model.graph, None, evaluated(model.graph, [])
    is_large = graph.n_variables > _MANY_VARIABLES or graph.entry_start[-1] > _MANY_ENTRIES
    if (is_large or model.connectivity) and wanted.ceiling < math.inf:
        allowed = added <= wanted.ceiling - best.excess
        if not needed_labels(clock, model, graph, part.centre, allowed, wanted.ceiling - best.excess, part.duals):
            return found
    for way in ways.copy():
        if (latest := way(start, allowed, wanted)).complete:
            return latest
        found = merged(latest._replace(rest=max(latest.rest, found.rest)), found)
        if clock.exhausted():
            break
        ways.remove(way)
    return found


def _last_excess(found: Findings, wanted: Wanted) -> float:
    return float(found.excess[: wanted.size].max()) if len(found.excess) >= wanted.size else math.inf


def _first_list(clock: Run, model: Model, part: Part, wanted: Wanted, added: np.ndarray) -> Findings:
    """Combine the cheapest changes as if they did not interact: briefly, and even if the clock has run out."""
    graph = part.graph
    size = min(wanted.size, _LONGEST_FIRST_LIST, _FIRST_LIST_LABELS // graph.n_variables)
    if wanted.size == ALL or _loses_rows(model) or clock.exhausted():
        size = min(size, max(_FIRST_DRAW, int(_FIRST_LIST_WORK) // graph.n_terms // 16))
    summed, allowed = cheapest_changes(part, added, _CHANGES_A_BIT * size.bit_length())
    brief = Run(Best(summed.graph, clock.best.goal), _FIRST_LIST_WORK / WORK_A_SECOND * (1 + size / 10**4))
    drawn = Wanted(int(_SPARE_DRAWS * size), math.inf, wanted.window, 0)
    rows = listed(brief, summed, drawn, shrinks=False).rows.lifted(graph.label_start, allowed)
    found = evaluated(graph, accepted(model, rows))
    return found.chosen(slice(np.count_nonzero(found.energy < np.inf)))


def _by_drawing(start: _Start, allowed: np.ndarray | None, wanted: Wanted) -> Findings:
    """Draw ever longer lists of the graph until enough are the model's, or too many are not."""
    clock, model, _, part, _ = start
    drawn = wanted._replace(size=min(wanted.size, _FIRST_DRAW)) if _loses_rows(model) else wanted
    while True:
        found = listed(clock, part, drawn) if allowed is None else listed_among(clock, part, allowed.copy(), drawn)
        rows = accepted(model, found.rows)
        is_whole = len(rows.labels) >= wanted.size or len(found.excess) < drawn.size
        if is_whole or not found.complete or drawn.size > _FEW_REFUSED + _REFUSED_FOR_EACH * len(rows.labels):
            return evaluated(part.graph, rows, found.rest, found.complete and is_whole)
        drawn = drawn._replace(size=_DRAWING_GROWTH * drawn.size)


def _by_automata(start: _Start, _: np.ndarray | None, wanted: Wanted) -> Findings:
    """Eliminate in a form whose labellings are the model's one for one, if that is small."""
    model, graph = start.model, start.model.graph
    try:
        form = deterministic_form(model, connectivity=True).graph
    except TooLargeError:
        return evaluated(graph, [])
    ceiling = wanted.ceiling + graph.floor - form.floor
    ceiling += blur(form, wanted.ceiling) + sum_error(
        4, wanted.ceiling + graph.totals.magnitude + form.totals.magnitude
    )
    found = list_by_elimination(form, start.clock, wanted._replace(ceiling=ceiling), _AUTOMATON_WORK)
    if found is None or not found.complete:
        return evaluated(graph, [])
    rows = [model.lifted(row) for row in found.rows.written(model.n_variables)]
    return evaluated(
        graph, rows, wanted.ceiling if len(rows) < wanted.size and wanted.window == math.inf else 0.0, True
    )


def _by_partition(start: _Start, allowed: np.ndarray | None, wanted: Wanted) -> Findings:
    allowed = np.ones(len(start.added), bool) if allowed is None else allowed
    return partitioned(start.clock, start.model, start.part.centre, allowed, wanted)
