"""Closing brackets one at a time, by solving the model with a variable clamped to a label.

A labelling that beats the label's upper bound has no label whose lower bound is above that, so those are forbidden too.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from polymrf.budget import WORK_A_SECOND
from polymrf.evidence import Argument
from polymrf.kernels.sums import accurate_sum
from polymrf.model import FactorGraph
from polymrf.rounding import lowered
from polymrf.solvers.core.best import Best
from polymrf.solvers.core.call import Call
from polymrf.solvers.core.run import Run
from polymrf.solvers.marginals.brackets import Brackets
from polymrf.solvers.marginals.clock import Clock
from polymrf.solvers.marginals.sweeps import message_work
from polymrf.solvers.schedule import solve_graph
from polymrf.solvers.solve import solve_model

_SOLVING_WORK, _MESSAGES_A_SOLVE = 3e4, 20  # the least that a solve takes
_FIRST_TURN, _TURN_GROWTH, _TRIAL = 0.5, 8, 1.0  # seconds for one label, then as a factor; and before giving up
_PAST_THE_LIMIT = 1 + 1e-9  # so that a bound is past it once its rounding is taken off

#: Returns a mask of the labels that are still of interest, and the excess beyond which no bound is.
Wanted = Callable[[], tuple[np.ndarray, float]]


def least_seconds(graph: FactorGraph) -> float:
    return (_SOLVING_WORK + _MESSAGES_A_SOLVE * (message_work(graph) + len(graph.unary))) / WORK_A_SECOND


def solve_optimum(brackets: Brackets, clock: Clock, seconds: float) -> None:
    best = brackets.best
    if not best.proved:
        found = _solve(brackets, clock, seconds, None, best.labels, lambda _: False)
        if found.labels is not None:
            best.offer_labels(found.labels)
        is_complete = found.proved and found.labels is not None
        best.offer_bound(
            found.bound._replace(evidence=Argument.COMPLETE_SEARCH if is_complete else Argument.OPEN_SEARCH)
        )
        brackets.take_best()


def clamp_each(brackets: Brackets, clock: Clock, wanted: Wanted, least_share: float, any_will_do: bool) -> None:
    """Go through the wanted labels, cheapest first, with more time for each in every round.

    Give up if the time left would do for less than `least_share` of them. If `any_will_do`, a label needs only one
    labelling that is below the limit.
    """
    seconds, started, done = _FIRST_TURN, clock.elapsed, 0
    while True:
        is_wanted, limit = wanted()
        labels, before, cut_short = np.flatnonzero(is_wanted), brackets.best.excess, False
        for number, label in enumerate(labels[brackets.lower[labels].argsort(kind="stable")]):
            spent = clock.elapsed - started
            if clock.exhausted() or (
                spent > _TRIAL and least_share * (len(labels) - number) * spent > done * clock.remaining
            ):
                return
            if not (any_will_do and brackets.upper[label] < limit):
                _clamp(brackets, clock, seconds, label, limit, any_will_do)
                done, cut_short = done + 1, cut_short or clock.elapsed - started - spent > seconds / 2
        if not (cut_short or brackets.best.excess < before):
            return
        seconds *= _TURN_GROWTH


def _clamp(brackets: Brackets, clock: Clock, seconds: float, label: int, limit: float, any_will_do: bool) -> None:
    graph, best, lower = brackets.graph, brackets.best, brackets.lower[: brackets.count]
    variable = graph.label_start.searchsorted(label, "right") - 1
    first, end = graph.label_start[variable : variable + 2]
    is_out = lower > min(brackets.upper[label], limit)
    is_out[first:end] = False
    beyond = lower.min(initial=np.inf, where=is_out)  # holds for every labelling that this leaves out
    is_out[first:end] = np.arange(first, end) != label
    added = np.append(np.where(is_out, np.inf, 0.0), np.zeros(len(graph.unary) - brackets.count))
    least = np.minimum.reduceat(graph.unary + added, graph.label_start[:-1])
    offset, bound, is_proved = accurate_sum(least - graph.extremes.least[: graph.n_variables]), math.inf, True
    if offset < math.inf:

        def is_decided(run: Run) -> bool:
            return offset + run.bound > limit * _PAST_THE_LIMIT or (any_will_do and offset + run.excess < limit)

        start = None if best.labels is None else np.where(np.arange(len(least)) == variable, label - first, best.labels)
        found = _solve(brackets, clock, seconds, added, start, is_decided)
        bound, is_proved = lowered(offset + found.bound.value, 6, graph.integral), found.proved
        if found.labels is not None:
            best.offer_labels(found.labels, value := graph.evaluate(found.labels))
            brackets.note_labels(found.labels, value[1])
    lower[label] = max(lower[label], min(bound, beyond))
    brackets.settled[label] = is_proved and (bound <= beyond or brackets.upper[label] <= beyond)
    clock.record()


def _solve(
    brackets: Brackets,
    clock: Clock,
    seconds: float,
    added: np.ndarray | None,
    start: np.ndarray | None,
    until: Callable[[Run], bool],
) -> Best:
    """Solve the model with these unary costs `added`."""
    graph, model, call = brackets.graph, brackets.required, None
    if model is None:
        best = Best(graph if added is None else replace(graph, unary=graph.unary + added), brackets.best.goal)
    else:
        model = model.copy()
        model.cutoff = math.inf
        if added is not None:
            model.add_tables(np.ones(model.n_variables, int), np.arange(model.n_variables), added[: brackets.count])
        call = Call(model, searching=True)
        best = call.run.best
    whole = clock.run(best, seconds)
    whole.warm_start = brackets.best.local_duals
    if start is not None and not best.proved:
        whole.offer_labels(start)
    run = whole.turn(until=until)
    if call is not None:
        call.run = run
        solve_model(call)
    elif not run.should_stop():
        solve_graph(run)
    return best
