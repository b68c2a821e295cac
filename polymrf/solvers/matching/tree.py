"""Branch and bound on the level-1 bound, with reduced-cost fixing.

A node has a child for each label of one variable or, where every value must be used, of one value. It picks the set
whose labels' bounds leave the least of its gap (Anstreicher and others 2002). Children inherit its multipliers.
"""

import heapq
import itertools
import math
import threading
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field

import numpy as np

from polymrf.evidence import Argument
from polymrf.evidence.steps import STOP, Steps
from polymrf.kernels import kernel
from polymrf.rounding import lowered
from polymrf.solvers.core.run import Run
from polymrf.solvers.matching.ascent import (
    BOUND,
    CLOSED,
    GRID,
    HEAT,
    PAUSED,
    RISING,
    ROUNDS,
    SHRINKS,
    Ascent,
    ascend,
    ascent_on,
)
from polymrf.solvers.matching.problem import Problem
from polymrf.solvers.matching.proofs import Cases, match_step, price_step
from polymrf.solvers.matching.stars import SIZE, SLOT, Stars, inherit, propagate, stars_of

MOST_ENTRIES = 2**24  # that a node writes out
SLICE = 2_000_000  # entries between looks at the clock
TOP_ABOVE = 2.0**10  # times the cutoff, which is what a forbidden entry costs
_PATIENCE, _ROOT_PATIENCE = 7.0, 30.0
_REHEAT = 1.3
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


@dataclass(order=True, slots=True)
class Node:
    """The labellings within `live` that take `label`, if that is not -1."""

    bound: float  # as the steps logged above it prove
    guess: float  # a higher bound, which they do not
    order: int
    live: np.ndarray = field(compare=False)
    label: int = field(compare=False, default=-1)
    source: Stars | None = field(compare=False, default=None)
    heat: float = field(compare=False, default=0.0)
    rounds: float = field(compare=False, default=0.0)
    is_root: bool = field(compare=False, default=False)  # or is what fixing has left of it
    held: int = field(compare=False, default=0)  # bytes
    proof: list[Steps] = field(compare=False, default_factory=lambda: [STOP])


class Tree:
    """Every labelling that is better than the run's lies in an open node. Threads share it, each with a `search`."""

    def __init__(self, run: Run, problem: Problem, number: int) -> None:
        self.run, self.problem, self.number = run, problem, number
        self.first_cutoff, self.n_branchings = cutoff_of(run), 0
        #: The labels of the latest assignment at the root or in a dive, for local search to take away.
        self.suggestion: np.ndarray | None = None
        root = Node(0.0, run.bound, 0, problem.own < np.inf, is_root=True)
        self._proof, self._heap, self._order = root.proof, [root], itertools.count(1)
        self._stacks: list[list[Node]] = []  # each thread's, with the node that it works on last
        self._lock, self._least_closed, self._held = threading.Lock(), math.inf, 0

    @property
    def is_over(self) -> bool:
        with self._lock:
            return not (self._heap or any(self._stacks))

    def report(self) -> None:
        """Offer the bound, while no thread searches."""
        bounds = [node.bound for nodes in (self._heap[:1], *self._stacks) for node in nodes]
        bound = min([self._least_closed, self.run.excess, *bounds])
        if bound > self.run.bound or not bounds:
            evidence = Argument.SEARCH if bounds else Argument.COMPLETE_SEARCH
            self.run.offer_bound(bound, "matching", evidence, self._proof)

    def search(self) -> Iterator[bool]:
        """Work in short steps, and say after each whether there was anything to do."""
        stack: list[Node] = []
        self._stacks.append(stack)
        for count in itertools.count():
            with self._lock:
                stack += [heapq.heappop(self._heap)] if self._heap else []
            dives = count % _DIVE_EVERY == 0 or self.run.labels is None
            if not stack:
                yield False
            while stack:
                children = yield from self._expand(stack[-1], dives)
                with self._lock:
                    self._held += sum(child.held for child in children) - stack.pop().held
                    kept = len(children) if self._held > _MOST_BYTES else int(dives or len(children) == 1)
                    stack += reversed(children[:kept])
                    for child in children[kept:]:
                        heapq.heappush(self._heap, child)
                yield True

    def _expand(self, node: Node, suggests: bool) -> Generator[bool, None, list[Node]]:
        """Bound the node, and return its children, best first."""
        run, problem, live = self.run, self.problem, node.live.copy()
        if node.bound >= (cutoff := cutoff_of(run)):
            return self._closed(node.bound)
        left = np.empty(run.graph.n_variables, np.int64)
        is_possible = propagate(problem, live, node.label, left)
        if not is_possible or np.count_nonzero(live) == len(left):
            node.proof[:] = price_step(self.number, np.zeros(problem.n_values)), STOP
            return self._closed(self._leaf(live) if is_possible else math.inf)
        stars, cost, constant = stars_of(problem, live, left, top := TOP_ABOVE * cutoff, MOST_ENTRIES)
        if node.source is not None:
            inherit(stars, node.source)
        ascent = ascent_on(stars, cost, constant, top, (min(node.guess, cutoff), node.heat, node.rounds))
        patience = _ROOT_PATIENCE if node.is_root else _PATIENCE
        while (status := ascend(problem, stars, ascent, cutoff, patience, SLICE)) in (PAUSED, RISING):
            if status == RISING:
                self._note(node, stars, ascent, live, suggests, None)
            yield True
            cutoff = cutoff_of(run)
        dropped, branches, guesses, least_dropped = _outcome(stars, ascent, cutoff if status != CLOSED else np.inf)
        proof = self._note(node, stars, ascent, live, suggests and status != CLOSED, dropped)
        if status == CLOSED:
            return self._closed(node.bound)
        self._closed(least_dropped)
        live[dropped] = False
        source = stars if self._held < 2 * _MOST_BYTES else node.source
        held = live.nbytes + sum(array.nbytes for array in stars) * (source is stars)
        bound, heat, rounds = ascent.state[[BOUND, HEAT, ROUNDS]].tolist()
        if status == SHRINKS:
            order = next(self._order)
            return [Node(node.bound, bound, order, live, -1, source, heat, rounds, node.is_root, held, proof)]
        self.n_branchings += 1
        held = held // len(branches) + _BYTES_A_NODE
        children = [
            Node(node.bound, guess, next(self._order), live, label, source, heat * _REHEAT, held=held)
            for label, guess in zip(branches.tolist(), guesses.tolist(), strict=True)
        ]
        if run.certifies:
            proof[:] = [self._cases(stars, live, branches, children, top)]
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
        if suggests and ascent.chosen[0] >= 0:
            labels = np.empty(len(self.problem.label_start) - 1, np.int64)
            for taken in np.flatnonzero(live), stars.label[ascent.chosen]:
                labels[self.problem.owner[taken]] = taken
            self.suggestion = labels
            self.run.offer_labels(labels - self.problem.label_start[:-1])
        return rest

    def _cases(self, stars: Stars, live: np.ndarray, labels: np.ndarray, children: list[Node], top: float) -> Cases:
        problem, proofs = self.problem, list[Steps](child.proof for child in children)
        if np.array_equal(labels, np.flatnonzero(live & (problem.owner == problem.owner[labels[0]]))):
            return Cases(len(live), labels[:-1], proofs)
        price = np.zeros(problem.n_values)  # if no variable takes the children's value, too few are left
        price[stars.value], price[problem.value[labels[0]]] = top, 0.0
        return Cases(len(live), labels, [*proofs, (price_step(self.number, price), STOP)])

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


@kernel
def _outcome(stars: Stars, ascent: Ascent, cutoff: float) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Return the labels whose bounds reach the cutoff, those to branch on, their bounds, and the least of the first."""
    places, n, part, value = stars.places, len(stars.places) - 1, ascent.part, stars.value
    # What the children would leave of the gap, for each star and each value; and the values that stars have.
    scores, used = np.zeros(n + len(stars.price)), np.zeros(len(stars.price))
    dropped, count, least = np.empty(len(part), np.int64), 0, np.inf
    for star in range(n if cutoff < np.inf else 0):
        for slot in range(places[star, SLOT], places[star, SLOT] + places[star, SIZE]):
            used[value[slot]] = 1 if value[slot] >= 0 else np.inf
            if part[slot] >= cutoff:
                dropped[count], count, least = stars.label[slot], count + 1, min(least, part[slot])
            else:
                left = ((cutoff - part[slot]) / (cutoff - ascent.state[BOUND])) ** 2 + 1e-9
                scores[star] += left
                scores[n + value[slot] if value[slot] >= 0 else -1] += left
    n_values = 0.0
    for is_used in used:
        n_values += is_used
    best = 0
    for choice in range(len(scores) if n_values == n else n):
        best = choice if 0 < scores[choice] < scores[best] else best
    branches, guesses, size = np.empty(len(part), np.int64), np.empty(len(part)), 0
    for star in range(n if cutoff < np.inf else 0):
        for slot in range(places[star, SLOT], places[star, SLOT] + places[star, SIZE]):
            if part[slot] < cutoff and (star == best if best < n else value[slot] == best - n):
                branches[size], guesses[size], size = stars.label[slot], part[slot], size + 1
    return dropped[:count].copy(), branches[:size].copy(), guesses[:size], least
