"""Branch and bound on the level-1 bound, with reduced-cost fixing. Children inherit their parent's multipliers."""

import heapq
import itertools
import math
import threading
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from polymrf.evidence import Argument
from polymrf.evidence.steps import STOP, Steps
from polymrf.rounding import lowered
from polymrf.solvers.core.run import Run
from polymrf.solvers.matching.ascent import (
    BOUND,
    CLOSED,
    DOUBT,
    GRID,
    PAID,
    PAUSED,
    RISING,
    SHRINKS,
    TOP,
    WORK,
    Ascent,
    ascend,
    ascent_on,
)
from polymrf.solvers.matching.branching import branches_of, dear_labels
from polymrf.solvers.matching.problem import Problem
from polymrf.solvers.matching.proofs import Cases, match_step, price_step
from polymrf.solvers.matching.stars import COST, Stars, charges_needed, inherit, propagate, stars_of
from polymrf.solvers.matching.symmetry import symmetries, twins

# A node writes out so many entries: at once, and when plain message passing has stalled.
_FEW_ENTRIES, MOST_ENTRIES = 2**18, 2**24
MOST_CHARGES = 2**23  # multipliers of the products, beyond which there are none
SLICE = 2_000_000  # entries between looks at the clock
_WORK_A_NODE = 40_000.0
_PATIENCE, _ROOT_PATIENCE, _PRELUDE_PATIENCE = 16.0, 60.0, 5.0
_DIVE_EVERY = 8
_MOST_BYTES = 2**28  # that open nodes hold before the search goes depth first
_BYTES_A_NODE = 500
_CHECKERS_MARGIN = 2.0**-10


def cutoff_of(run: Run) -> float:
    """Return the least bound that proves the run's labelling, or that there is none."""
    if run.labels is None:
        return 2 * run.graph.totals.spread or 1.0
    if run.best.counts_units:
        return min(max(run.excess - 1 + _CHECKERS_MARGIN, math.nextafter(run.excess - 1, math.inf)), run.excess)
    return run.excess - 0.75 * run.best.accepted_gap


def top_for(cutoff: float) -> float:
    """Return what a forbidden entry costs. Sums of it must not overflow."""
    return min(1024 * cutoff, 1e303)


@dataclass(slots=True)
class Node:
    """The labellings within `live` that take `label`, if that is not -1."""

    bound: float  # as the steps logged above it prove
    guess: float  # a higher bound, which they do not
    live: np.ndarray
    label: int = -1
    source: Stars | None = None  # of its first multipliers
    course: tuple[float, ...] = (0.0, 0.0, 1.0)  # the heat, the rounds and the doubt that its ascent starts from
    group: np.ndarray | None = None  # the symmetries that keep the labels taken on the way here; None at the root
    has_stalled: bool = False  # or one above it has; until then, large tables get a prelude of plain passes
    held: int = 0  # bytes
    proof: list[Steps] = field(default_factory=lambda: [STOP])

    def __lt__(self, other: "Node") -> bool:
        return (self.bound, self.guess) < (other.bound, other.guess)


class Tree:
    """Every labelling that is better than the run's lies in an open node. Threads share it, each with a `search`."""

    def __init__(self, run: Run, problem: Problem, number: int) -> None:
        self.run, self.problem, self.number = run, problem, number
        self.first_cutoff, self.has_branched, self._root_bound = cutoff_of(run), False, 0.0
        #: The labels of the latest assignment at the root or in a dive, for local search to take away.
        self.suggestion: np.ndarray | None = None
        root = Node(0.0, run.bound, problem.own < np.inf)
        self._proof, self._heap, self._no_twins = root.proof, [root], np.zeros((2, len(problem.own)), bool)
        self._slice = SLICE // 8  # at first, so that the search soon hears of better labellings
        self._stacks: list[list[Node]] = []  # each thread's, with the node that it works on last
        self._lock, self._least_closed, self._held = threading.Lock(), math.inf, 0

    @property
    def is_over(self) -> bool:
        with self._lock:
            return not (self._heap or any(self._stacks))

    @property
    def is_far_from_done(self) -> bool:
        return self.has_branched and 2 * self.run.gap > self.run.excess - self._root_bound

    def report(self) -> None:
        """Offer the bound, while no thread searches."""
        bounds = [node.bound for nodes in (self._heap[:1], *self._stacks) for node in nodes]
        bound = min([self._least_closed, self.run.excess, *bounds])
        if bound > self.run.bound or not bounds:
            evidence = Argument.SEARCH if bounds else Argument.COMPLETE_SEARCH
            self.run.offer_bound(bound, "matching", evidence, self._proof)

    def search(self) -> Iterator[float]:
        """Work in short steps, and yield the work of each, which is 0 if there was nothing to do."""
        stack: list[Node] = []
        self._stacks.append(stack)
        for count in itertools.count():
            with self._lock:
                stack += [heapq.heappop(self._heap)] if self._heap else []
            dives = count % _DIVE_EVERY == 0 or self.run.labels is None
            if not stack:
                yield 0.0
            while stack:
                children = yield from self._expand(stack[-1], dives)
                with self._lock:
                    self._held += sum(child.held for child in children) - stack.pop().held
                    kept = len(children) if self._held > _MOST_BYTES else int(dives or len(children) == 1)
                    stack += reversed(children[:kept])
                    for child in children[kept:]:
                        heapq.heappush(self._heap, child)
                yield _WORK_A_NODE

    def _expand(self, node: Node, suggests: bool) -> Generator[float, None, list[Node]]:
        """Bound the node, and return its children, best first."""
        run, problem, live = self.run, self.problem, node.live.copy()
        if (known := node.bound if run.certifies else max(node.bound, node.guess)) >= (cutoff := cutoff_of(run)):
            return self._closed(known)
        left = np.empty(run.graph.n_variables, np.int64)
        is_possible = propagate(problem, live, node.label, left)
        if not is_possible or np.count_nonzero(live) == len(left):
            node.proof[:] = price_step(self.number, np.zeros(problem.n_values)), STOP
            return self._closed(self._leaf(live) if is_possible else math.inf)
        limits = (MOST_ENTRIES, MOST_CHARGES) if node.has_stalled else (min(_FEW_ENTRIES, MOST_ENTRIES), -1)
        stars, cost, constant = stars_of(problem, live, left, top := top_for(cutoff), *limits)
        if node.source is not None:
            inherit(stars, node.source)
        ascent = ascent_on(stars, cost, constant, top, (min(node.guess, cutoff), *node.course))
        is_prelude = not node.has_stalled and stars.places[-1, COST] > limits[0]
        is_prelude = is_prelude and charges_needed(stars.places, problem.n_values) <= MOST_CHARGES
        patience = _PRELUDE_PATIENCE if is_prelude else _ROOT_PATIENCE if node.group is None else _PATIENCE
        ascent.state[WORK] = 2 * len(cost)
        while (status := ascend(problem, stars, ascent, cutoff, patience, self._slice)) in (PAUSED, RISING):
            if status == RISING:
                self._note(node, stars, ascent, live, suggests, None)
            work, ascent.state[WORK], self._slice = ascent.state[WORK], 0.0, min(self._slice * 5 // 4, SLICE)
            yield work
            cutoff = cutoff_of(run)
        dropped, least_dropped = dear_labels(stars, ascent, cutoff) if status != CLOSED else (left[:0], math.inf)
        proof = self._note(node, stars, ascent, live, suggests, dropped)
        yield ascent.state[WORK]
        if node.bound >= min(cutoff, cutoff_of(run)):
            return self._closed(node.bound)
        self._closed(least_dropped)
        live[dropped] = False
        source = stars if self._held < 2 * _MOST_BYTES else node.source
        held = live.nbytes + sum(array.nbytes for array in stars) * (source is stars)
        bound, heat, rounds, doubt = ascent.state[: DOUBT + 1].tolist()
        rest = replace(node, guess=bound, live=live, label=-1, source=source, held=held, proof=proof)
        if status == SHRINKS:
            rest.course = heat, rounds, doubt
            return [rest]
        rest.course, rest.has_stalled = (0.0, 0.0, doubt), True
        return [rest] if is_prelude else self._branch(rest, stars, ascent, cutoff)

    def _branch(self, node: Node, stars: Stars, ascent: Ascent, cutoff: float) -> list[Node]:
        problem, group, self.has_branched = self.problem, node.group, True
        if group is None:  # the checker knows nothing of symmetries
            self._root_bound = node.bound
            group = np.zeros((0, len(node.live)), int) if self.run.certifies else symmetries(self.run.graph, problem)
        skipped = twins(problem, group, node.live) if len(group) else self._no_twins
        labels, bounds, by_value = branches_of(stars, ascent, cutoff, skipped)
        held, children = node.held // len(labels) + _BYTES_A_NODE, []
        for label, guess in zip(labels.tolist(), bounds.tolist(), strict=True):
            kept = group[group[:, label] == label] if len(group) else group
            children.append(Node(node.bound, guess, node.live, label, node.source, node.course, kept, True, held))
        if self.run.certifies:
            proofs: list[Steps] = [child.proof for child in children]
            if by_value:  # if no variable takes the children's value, too few values are left
                price = np.zeros(problem.n_values)
                price[stars.value], price[problem.value[labels[0]]] = ascent.state[TOP], 0.0
                proofs.append((price_step(self.number, price), STOP))
            node.proof[:] = [Cases(len(node.live), labels[: len(proofs) - 1], proofs)]
        return sorted(children)

    def _note(
        self, node: Node, stars: Stars, ascent: Ascent, live: np.ndarray, suggests: bool, dropped: np.ndarray | None
    ) -> list[Steps]:
        """Keep what a round has shown, and return the place for the proof of what is left.

        The last round has `dropped` labels. It always gets a step, which makes the checker take the node's label.
        """
        rest: list[Steps] = [STOP]
        bound, grid, certifies = float(ascent.state[BOUND]), ascent.state[GRID], self.run.certifies
        if certifies and (bound > node.bound or dropped is not None):
            step = match_step(self.number, stars, grid, ascent.price[:-1], () if dropped is None else dropped)
            # A step that has proved more stays, and this one follows it.
            node.proof[:] = (step, rest) if bound > node.bound else (*node.proof[:-1], step, rest)
        node.bound = max(node.bound, bound)
        is_better = ascent.state[PAID] < self.run.excess
        if (suggests or is_better) and bound < cutoff_of(self.run) and ascent.chosen[0] >= 0:
            labels = np.empty(len(self.problem.label_start) - 1, np.int64)
            for taken in np.flatnonzero(live), stars.label[ascent.chosen]:
                labels[self.problem.owner[taken]] = taken
            self.suggestion = labels
            if is_better:
                self.run.offer_labels(labels - self.problem.label_start[:-1])
        return rest

    def _leaf(self, live: np.ndarray) -> float:
        """Offer the one labelling that is left, and return a bound on its excess."""
        graph, labels = self.run.graph, np.flatnonzero(live) - self.problem.label_start[:-1]
        value = graph.evaluate(labels)
        self.run.offer_labels(labels, value)
        return lowered(value[1], 2, graph.integral)

    def _closed(self, bound: float) -> list[Node]:
        with self._lock:
            self._least_closed = min(self._least_closed, bound)
        return []
