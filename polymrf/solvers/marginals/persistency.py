"""Persistency with a margin: ruling out the labels that no labelling within a window of the optimum has.

A label goes if its lower bound is beyond the window, or if a rival gains more than the window in every labelling. What
is left holds every labelling in the window, so it can be narrowed by itself. So can each connected part: a labelling
in the window is within it on every part, and there a gap elsewhere does not count.
"""

import math
from collections.abc import Callable
from operator import itemgetter

import numpy as np

from polymrf.model import FactorGraph
from polymrf.model.subgraphs import induced
from polymrf.rounding import EXACT_BELOW, sum_error
from polymrf.solvers.core.best import Best
from polymrf.solvers.marginals.brackets import Brackets
from polymrf.solvers.marginals.clock import Clock
from polymrf.solvers.marginals.stages import bracket_directly, find_optimum, search
from polymrf.solvers.presolve.components import parts_of
from polymrf.solvers.presolve.dead_ends import undominated
from polymrf.solvers.presolve.restriction import entries_left, removes_share, restricted

_WORTHWHILE = 0.1  # the share of the entries that a restriction must remove
_WORTH_SPLITTING = 100  # variables, before any bound is tried
_MOST_ENTRIES, _WRITING_WORK = 3e7, 10  # and for each


def labels_within(best: Best, clock: Clock, window: float, is_solved: bool = False) -> np.ndarray:
    """Mark, flat, the labels that are not ruled out. If it `is_solved`, the labelling is known to be optimal."""
    brackets = Brackets(best)
    margin = _Margin(brackets, window)
    bracket_directly(brackets, clock, margin.window if best.graph.floor < math.inf else window)
    if not (is_solved or brackets.is_closed()):  # whatever the labelling is above the optimum widens the window
        find_optimum(brackets, searching := clock.for_search(), searching.remaining / 2)
    is_solved |= best.proved
    if not (clock.exhausted() or brackets.is_closed() or (is_solved and not margin.undecided()[0].any())):
        # A smaller graph would lose the requirements, and its parts the cut-off.
        is_free = brackets.required is None and (brackets.ceiling == math.inf or margin.limit < brackets.ceiling)
        if is_free and (possible := _shrunk(margin, clock, is_solved)) is not None:
            return possible[: brackets.count]
        search(brackets, clock, margin.undecided, any_will_do=True)
    return margin.possible()[: brackets.count]


class _Margin:
    """A window above the optimum, widened by what rounding can do to a tie."""

    def __init__(self, brackets: Brackets, window: float) -> None:
        self.brackets, self._window = brackets, window
        self._size = float(np.abs(brackets.graph.extremes.least).sum())

    @property
    def window(self) -> float:
        graph = self.brackets.graph
        size = self._size + min(self.brackets.best.excess + self._window, graph.totals.spread)
        is_exact = graph.integral and size < EXACT_BELOW
        return self._window + (0.0 if is_exact else sum_error(8, size))

    @property
    def limit(self) -> float:
        """No labelling in the window has more excess."""
        brackets = self.brackets
        return min(brackets.raised(brackets.best.excess), brackets.upper.min(initial=np.inf)) + self.window

    def widened(self, roundings: int) -> float:
        """Return the window for a graph whose costs are these, after so many roundings and those of a split."""
        size = min(self.limit, self.brackets.graph.totals.spread)
        is_exact = self.brackets.graph.integral and size < EXACT_BELOW
        return self.window + (0.0 if is_exact else sum_error(2 * roundings + 16, size))

    def possible(self) -> np.ndarray:
        return (self.brackets.lower <= self.limit) & (self.brackets.lower < self.brackets.ceiling)

    def undecided(self) -> tuple[np.ndarray, float]:
        """Mark the labels that a clamped solve might rule out, and return the excess that it must pass."""
        brackets, limit = self.brackets, min(self.limit, self.brackets.ceiling)
        is_unknown = self.possible() & ((brackets.upper > limit) | (brackets.upper >= brackets.ceiling))
        return is_unknown[: brackets.count] & ~brackets.settled, limit


def _shrunk(margin: _Margin, clock: Clock, is_solved: bool) -> np.ndarray | None:
    """Go on with a smaller graph, or with several; or return None if there is none."""
    brackets, possible = margin.brackets, margin.possible()
    graph, best = brackets.graph, brackets.best
    if not np.logical_or.reduceat(possible, graph.label_start[:-1]).all():
        return np.zeros_like(possible)
    if not removes_share(graph, possible, _WORTHWHILE):
        if _can_write(clock, graph.entry_start[-1]) and margin.window < math.inf:
            possible = undominated(clock.run(best), possible, max(margin.window, math.ulp(0.0)))[0]
            brackets.lower[~possible] = np.inf
        if not removes_share(graph, possible, _WORTHWHILE):
            kept = _by_parts(best, clock, margin.widened(0), is_solved)
            return None if kept is None else possible & kept
    if not _can_write(clock, min(entries_left(graph, possible), _MOST_ENTRIES)):
        return None
    if (reduction := restricted(graph, possible, "persistency", most_entries=_MOST_ENTRIES)) is None:
        return None
    left = _started(reduction.target, best, reduction.encode)
    window, kept = margin.widened(reduction.roundings), None
    if left.graph.n_variables > _WORTH_SPLITTING:
        kept = _by_parts(left, clock, window, is_solved)
    kept = labels_within(left, clock, window, is_solved) if kept is None else kept
    counts = np.add.reduceat(possible, graph.label_start[:-1], dtype=np.int64)
    possible[possible & (counts > 1).repeat(graph.n_labels)] = kept
    return possible if kept.any() or not len(kept) else np.zeros_like(possible)


def _by_parts(best: Best, clock: Clock, window: float, is_solved: bool) -> np.ndarray | None:
    graph, possible = best.graph, np.ones(len(best.graph.unary), bool)
    if (
        graph.floor == math.inf
        or not (part_of := parts_of(graph)).any()
        or not _can_write(clock, len(graph.tables.values))
    ):
        return None
    for number in range(count := part_of.max() + 1):
        if not clock.exhausted() and (part := induced(graph, inside := part_of == number, _MOST_ENTRIES)):
            share = clock.part(clock.remaining / min(count - number, 2))
            kept = labels_within(_started(part, best, itemgetter(inside)), share, window, is_solved)
            if not kept.any():
                return np.zeros_like(possible)
            possible[inside.repeat(graph.n_labels)] = kept
    return possible


def _started(graph: FactorGraph, source: Best, encode: Callable[[np.ndarray], np.ndarray]) -> Best:
    best = Best(graph, source.goal)
    if source.labels is not None and not best.proved:
        best.offer_labels(encode(source.labels))
    return best


def _can_write(clock: Clock, entries: float) -> bool:
    return entries <= _MOST_ENTRIES and clock.affords(_WRITING_WORK * entries)
