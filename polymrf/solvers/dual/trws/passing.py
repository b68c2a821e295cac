"""The state of message passing on one graph."""

import sys
from collections.abc import Callable
from concurrent.futures import Executor, wait
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from polymrf.budget import Budget
from polymrf.evidence import LocalDuals
from polymrf.evidence.local_duals import link_variables
from polymrf.kernels import kernel
from polymrf.kernels.convolution import convolution_work
from polymrf.kernels.lanes import aligned_zeros
from polymrf.model import FactorGraph
from polymrf.solvers.core.run import Run
from polymrf.solvers.dual.feasible_points import Terms, terms_of
from polymrf.solvers.dual.trws.fixed_point import FORBIDDEN_SPANS, Scale, round_costs, term_reach
from polymrf.solvers.dual.trws.layout import Layout
from polymrf.solvers.dual.trws.rounding import round_messages
from polymrf.solvers.dual.trws.sweep import FETCHED_BLOCK, Scratch, Strips, empty_board, sweep

# Threads pay only with this many variables to a level, and this many numbers to a pass.
_PARALLEL_LEVEL, _PARALLEL_PASS = 16, 500_000
_SCATTERED_WORK = 3  # times that of a number which is read in order
# Momentum needs a second copy of the messages. On the fine scale, which only polishes, it is not worth more than this.
_LARGEST_FINE_COPY = 2**28
_LARGEST_BLOCK = 64
# Up to this many labels fit in registers, which repays compiling a sweep for that count from this many variables on.
_WIDEST_IN_REGISTERS, _WORTH_OWN_SWEEP = 64, 2_000
# In additions: an edge's overhead; passes that are halted between steps, within one, and after any variable.
_EDGE_WORK, _POLLED_PASS, _LONG_PASS, _LONG_VISIT = 64, 3e6, 1e8, 1e6
_LOOK, _GRACE = 0.02, 0.1  # seconds between looks at the clock, and for ending an iteration once time is up


class HaltedError(Exception):
    """The user's time ran out, or Ctrl-C came, in the middle of a long iteration."""


class State(NamedTuple):
    """All that iterations change: the messages, and their momentum."""

    messages: np.ndarray
    spare: np.ndarray | None = None
    age: int = 0
    overshot: bool = False


class MessagePassing:
    """Messages on a `Scale`, which `restart` must set before anything else."""

    duals: LocalDuals
    _grace: Budget | None = None

    def __init__(self, graph: FactorGraph, allowed: np.ndarray, run: Run) -> None:
        self.graph, self.layout, self.allowed = graph, Layout(graph), allowed
        while run.parent is not None:  # the end of a mere turn is no reason to waste a pass
            run = run.parent
        self.link_start, self._root = self.layout.link_start(), run
        self._table_sizes = np.diff(graph.tables.start)[graph.factors.table]

    def restart(self, scale: Scale, start: LocalDuals | None) -> None:
        """Round the costs to this scale, and take the messages from `start`."""
        for name in "costs", "_sweep_form":  # frees the memory before more is needed
            vars(self).pop(name, None)
        self.scale = scale
        self.adopt(start)
        pruned = self.graph.extremes.forbids[self.graph.n_variables :].any()
        self.costs = round_costs(self.graph, self.layout, self.allowed if pruned else None, scale)
        self._scratch, edges, widest = [self.new_scratch()], self.costs.edges, float(self.layout.widest)
        has_tables = len(self.costs.pool) or self.costs.scaled is not None
        tries = len(edges) * widest if has_tables else edges["radius"].sum(where=edges["slope"] < 0)  # for each label
        self._work = (tries + len(edges)) * widest + _EDGE_WORK * len(edges) + self._table_sizes.sum()
        self._has_long_visits = self._work > _LONG_VISIT * self.graph.n_variables

    def poll(self) -> None:
        """Raise `HaltedError` if passes are long, and the whole call should have ended a moment ago."""
        if self._work > _POLLED_PASS and self._root.exhausted():
            self._grace = self._grace or Budget(_GRACE)
            if self._grace.exhausted():
                raise HaltedError

    def call(self, function: Callable[..., Any], *arguments: Any, work: float = 0.0) -> Any:
        """Call a kernel that watches `costs.halt`. A long one gets a thread, as only this one can see Ctrl-C."""
        self._work = max(self._work, work)  # of the longest kind of pass so far
        if self._work <= _LONG_PASS:
            return function(*arguments)
        with self._root.executor() as executor:
            running = executor.submit(function, *arguments)
            try:
                while not wait([running], _LOOK).done:
                    self.poll()
            finally:
                self.costs.halt[0] = not running.done()
        return running.result()

    def adopt(self, start: LocalDuals | None) -> None:
        """Take the messages from any multipliers. The next iteration's bound is at least theirs, to within a unit."""
        graph, scale, n = self.graph, self.scale, self.graph.n_variables
        # New arrays, because the old ones may be the evidence for the best bound so far.
        self._spare: np.ndarray | None = None
        self._bound, self._age, self.overshot = -np.inf, 0, False
        messages = aligned_zeros(self.layout.n_message_entries, scale.number)
        self.duals = LocalDuals(graph.n_labels, link_variables(graph), self.link_start, messages, scale.unit)
        if start is not None:
            reach = np.floor(term_reach(graph, scale.ceiling)[n:] / scale.unit)
            per_unit = min(start.unit / scale.unit, sys.float_info.max)  # infinity would turn a zero into NaN
            given, own = (start.values, start.start, per_unit), (messages, self.link_start, float(scale.span))
            _adopt(given, own, terms_of(graph), self.allowed, reach)

    @property
    def state(self) -> State:
        return State(self.duals.values, self._spare, self._age, self.overshot)

    def fork(self, state: State, variables: np.ndarray, extra: np.ndarray) -> "MessagePassing":
        """Return a copy that goes on from a `state` on this scale, where `variables` pay ``extra[:, label]`` more.

        It shares the layout and the rounded terms with this one, which must not have iterated. The `variables` are
        distinct, and `extra` is not negative. The scale must leave room for it, and infinity must spare a label.
        """
        twin, layout, scale, forbidden = copy(self), self.layout, self.scale, FORBIDDEN_SPANS * self.scale.span
        unary, position = _aligned_copy(self.costs.unary), layout.schedule.position[variables]
        first = position * layout.widest if layout.needed_spans is None else layout.spans.unary[position]
        entries = first[:, None] + np.arange(extra.shape[1])
        units = np.where(extra < np.inf, np.floor(np.minimum(extra, scale.ceiling) / scale.unit), forbidden)
        unary[entries] = np.minimum(unary[entries] + units, forbidden)
        twin.costs, twin._scratch = self.costs._replace(unary=unary), [self.new_scratch()]
        twin.duals = replace(self.duals, values=_aligned_copy(state.messages))
        twin._spare = None if state.spare is None else _aligned_copy(state.spare)
        twin._age, twin.overshot = state.age, state.overshot
        return twin

    def useful_threads(self, most: int) -> int:
        level = self.layout.schedule.level
        numbers = self.layout.n_message_entries + len(self.costs.pool) // 4  # a table's entries are quicker
        numbers *= _SCATTERED_WORK if self.layout.arcs.scattered else 1
        return max(min(most, len(level) // (_PARALLEL_LEVEL * (level.max() + 1)), 1 + numbers // _PARALLEL_PASS), 1)

    def iterate(self, threads: int, executor: Executor) -> float:
        """Run a forward and a backward pass, and return the bound on the excess. It never falls.

        Momentum grows while it helps. An iteration that lowers the bound is dropped, and the next is a plain one.
        """
        self.poll()
        last = self.duals.values
        is_worth_copying = last.dtype == np.int32 or last.nbytes <= _LARGEST_FINE_COPY or self._has_long_visits
        if self._age == 1 and self._spare is None and is_worth_copying:
            self._spare = aligned_zeros(len(last), last.dtype)
        messages = last if self._spare is None else self._spare
        momentum = 0.0 if self.overshot or self._spare is None else max(self._age - 1, 0) / (self._age + 1)
        bound = self._sweep(messages, momentum, threads, executor)
        self.overshot = momentum > 0 and bound < self._bound
        if self.overshot:
            self._age //= 2
        else:
            self._bound, self._age, self.duals.values = bound, self._age + 1, messages
            self._spare = None if messages is last else last
        return self._bound

    def labels(self, skipped: int = 0) -> np.ndarray:
        """Round the messages. The first `skipped` pairs, which must be Potts, do not bind their second variables."""
        layout, costs, by_position = self.layout, self.costs, np.empty(self.graph.n_variables, np.int64)
        if skipped:
            costs = costs._replace(edges=costs.edges.view(np.uint8).copy().view(costs.edges.dtype))  # bytes copy fast
            costs.edges["ceiling"][layout.pair < skipped] = 0
        form = costs, layout.arcs, layout.needed_spans, layout.links, layout.lanes
        round_messages(*form, costs.scaled, self._scratch[0], self.duals.values, layout.earlier, by_position)
        return by_position.take(layout.schedule.position)

    def _sweep(self, messages: np.ndarray, momentum: float, threads: int, executor: Executor) -> float:
        (_, _, level, size), last = self.layout.schedule, self.duals.values
        block = FETCHED_BLOCK if self.layout.arcs.scattered else min(size // 16, _LARGEST_BLOCK)
        strips = Strips(level, size, 1 if self._has_long_visits else block)
        iteration = messages, last, momentum, empty_board(strips)
        self._scratch += [self.new_scratch() for _ in range(len(self._scratch), threads)]
        # Nobody waits for these threads: one that comes late finds no strip left, and touches nothing.
        run = partial(sweep, *self._sweep_form, strips)
        for scratch in self._scratch[1:threads]:
            executor.submit(run, scratch, *iteration)
        if messages is last and self._age:  # they are the evidence for a bound, so the sweep must end
            return run(self._scratch[0], *iteration) * self.scale.unit
        try:
            return self.call(run, self._scratch[0], *iteration) * self.scale.unit
        except HaltedError:
            messages[:] = 0  # half a sweep cannot be rounded
            raise

    @cached_property
    def _sweep_form(self) -> tuple[object, ...]:
        """Where there are no tables and label counts are alike, one vector holds all of a variable's labels."""
        layout, n = self.layout, self.graph.n_variables
        fits = len(layout.lanes) < layout.widest <= _WIDEST_IN_REGISTERS and self.scale.number is np.int32
        if fits and n >= _WORTH_OWN_SWEEP and not len(self.costs.pool) and layout.n_unary_entries == n * layout.widest:
            return self.costs._replace(pool=None), layout.arcs, None, None, (0,) * layout.widest
        return self.costs, layout.arcs, layout.needed_spans, layout.links, layout.lanes

    def new_scratch(self) -> Scratch:
        widest, number = self.layout.widest, self.scale.number
        folds = aligned_zeros(self._table_sizes.max(initial=0) + 1, number)
        return Scratch(aligned_zeros(widest, number), convolution_work(widest, number), folds)


def _aligned_copy(values: np.ndarray) -> np.ndarray:
    copied = aligned_zeros(len(values), values.dtype)
    copied[:] = values
    return copied


@kernel(allocates=False)
def _adopt(given: tuple[Any, ...], own: tuple[Any, ...], terms: Terms, allowed: np.ndarray, reach: np.ndarray) -> None:
    """Copy multipliers into the range from 0 to their term's reach, which keeps the passes from overflowing.

    A label more than the reach below the best is never the term's minimum, so raising it that far loses nothing.
    """
    (multipliers, given_start, per_unit), (messages, start, span) = given, own
    for term in range(len(reach)):
        for link in range(terms.link_start[term], terms.link_start[term + 1]):
            if start[link] < 0:
                continue
            usable = allowed[terms.costs.label_start[terms.links[link]] :][: terms.costs.n_labels[terms.links[link]]]
            values, best = multipliers[given_start[link] :], -np.inf
            for label in range(len(usable)):
                best = max(best, values[label]) if usable[label] else best
            # The first variable's multipliers go into its belief as they are; the others' go into the term's minima.
            unusable = 0.0 if link == terms.link_start[term] else (1 - FORBIDDEN_SPANS) * span
            for label in range(len(usable)):
                value = reach[term] + np.floor((values[label] - best) * per_unit)
                value = value if 0 < value <= reach[term] else 0.0  # unlike max, this also stops a NaN
                messages[start[link] + label] = value if usable[label] else unusable
