"""Branch and bound with dual ascent and reductions at every node, as in Leitner, Ljubić, Luipersbeck and Sinnl, "A dual
ascent-based branch-and-bound framework for the prize-collecting Steiner tree and related problems" (2018).

Trees come from the arcs that the ascent saturates, and from brief searches of the same kind on a few of the edges.
"""

from collections.abc import Callable

import numpy as np

from polymrf.budget import Budget
from polymrf.solvers.connected.network import WORTH_REPEATING
from polymrf.solvers.connected.steiner.bounds import Bounds, arc_bounds, bounds_of, directed
from polymrf.solvers.connected.steiner.case import Case, Frontier
from polymrf.solvers.connected.steiner.heuristics import Tree, directed_from, regrown, tree_along
from polymrf.solvers.connected.steiner.reductions import drop_long_edges

_IDLE_ROUNDS = 4  # in a row that may fail to shrink a case before it is split; each ascent is in another order
_BRIEF_CASES = 3
_RIVALS = 4
# Ranges of random factors on the lengths of a tree that is grown again: into each vertex, and along a rival's guide.
_JITTER, _GUIDE_FACTOR = (0.7, 1.3), (0.2, 1.3)


class Brancher:
    """Seeks trees below `cutoff`. `on_tree` is given each, in the first graph's elements, and may lower it further."""

    def __init__(
        self, cutoff: float, budget: Budget, random: np.random.Generator, on_tree: Callable[[Tree], object]
    ) -> None:
        self.cutoff, self.budget, self.random, self.on_tree = cutoff, budget, random, on_tree
        self.ceiling = cutoff

    def is_open(self, bound: float) -> bool:
        return bound < self.cutoff and not self.budget.exhausted()

    def grow(self, case: Case) -> None:
        """Offer a tree of shortest paths, which needs no ascent."""
        if case.bound < self.cutoff:
            _, arc_cost, prize, _ = directed(case.graph, root := int(case.graph.prize.argmax()), False)
            self._keep(case, tree_along(case.graph, root, arc_cost, prize > 0))

    def step(self, frontier: Frontier) -> None:
        """Work on the next case, and split it unless that closes it."""
        self.split(self.shrunk(frontier.pop()), frontier)

    def split(self, case: Case, frontier: Frontier, merit: np.ndarray | None = None) -> None:
        if case.bound < self.cutoff:
            frontier.add(*[case] if self.budget.exhausted() else case.halves(self.cutoff, merit))

    def shrunk(self, case: Case) -> Case:
        idle = 0
        while idle < _IDLE_ROUNDS and self.is_open(case.bound):
            size, case = case.size, self.tightened(case)
            idle = 0 if case.size < WORTH_REPEATING * size else idle + 1
        return case

    def tightened(self, case: Case, thorough: bool = False) -> Case:
        """One round of a bound, a tree, and reductions.

        If it is `thorough`, it tries another root, searches the edges of no reduced cost, and tests distances.
        """
        bounds = self._bounds(case, thorough)
        if not self.is_open(case.bound):
            return case
        graph, root = case.graph, int(bounds.roots[bounds.least.argmin()])
        tree = tree_along(graph, root, np.where(bounds.reduced == 0, bounds.arc_cost, np.inf), bounds.terminal)
        if case.guide is not None:
            tree = min(tree, self._regrown(case, root, bounds, 0.0), key=lambda tree: tree.excess)
        self._keep(case, tree)
        if not self.is_open(case.bound):
            return case
        through = arc_bounds(graph, bounds, self.cutoff)
        if thorough:
            by_edge = np.minimum(through[::2], through[1::2])
            kept = (by_edge <= bounds.least.min()) | tree.elements[len(graph.cost) :]
            if 2 * np.count_nonzero(kept) < np.count_nonzero(by_edge < self.cutoff):
                self.search_within(case, kept, tree)
        return self.without(case, bounds, through >= self.cutoff, thorough)

    def without(self, case: Case, bounds: Bounds, useless: np.ndarray, by_distance: bool) -> Case:
        """Drop the arcs that these bounds show to be useless, require the vertices that they call for, and reduce."""
        graph, root = case.graph, bounds.roots[0]
        length, prize = np.where(useless[::2] & useless[1::2], np.inf, graph.length), graph.prize.copy()
        if bounds.least[1:].min(initial=np.inf) >= self.cutoff:
            prize[bounds.least[0] + bounds.unspent >= self.cutoff] = prize[root] = np.inf
        if by_distance:
            drop_long_edges(graph, length)
        return case.changed(
            self.cutoff, prize=prize, length=length, barred=useless if root == case.root else graph.barred
        )

    def recombine(self, case: Case) -> None:
        """Grow rivals of the case's guide with random lengths, and search among the vertices that any of them has."""
        bounds = self._bounds(case, True)
        if case.guide is None or not self.is_open(case.bound):
            return
        graph, root = case.graph, int(bounds.roots[case.guide[bounds.roots].argmax()])
        best = self._regrown(case, root, bounds, 0.0)
        kept = best.elements.copy()
        for factor in self.random.uniform(*_GUIDE_FACTOR, _RIVALS):
            if not self.budget.exhausted():
                rival = self._regrown(case, root, bounds, factor)
                best, kept = rival if rival.excess <= best.excess else best, kept | rival.elements
        self.search_within(case, kept[graph.tail[::2]] & kept[graph.tail[1::2]], best)

    def search_within(self, case: Case, kept: np.ndarray, known: Tree) -> None:
        """Search briefly among these edges for a tree that beats the known one, and keep the better."""
        found = [known]
        # The cutoff may not pass the first one, for which sums are known to be exact.
        brief = Brancher(min(known.excess, self.ceiling), self.budget, self.random, found.append)
        length = np.where(kept, case.graph.length, np.inf)
        frontier = Frontier(Case(case.graph, case.bound, (), known.elements).changed(brief.cutoff, length=length))
        for _ in range(_BRIEF_CASES):
            if brief.is_open(frontier.bound):
                brief.step(frontier)
        self._keep(case, found[-1])

    def _bounds(self, case: Case, explores: bool) -> Bounds:
        """Run the ascent from the case's root, or from any required vertex if it `explores`, and raise its bound."""
        graph, root = case.graph, case.root
        if root < 0 or explores:
            required = (graph.prize == np.inf).nonzero()[0]
            root = int(required[self.random.integers(len(required))] if len(required) else graph.prize.argmax())
        guide = None if case.guide is None else directed_from(graph, case.guide, root)
        bounds = bounds_of(graph, root, root == case.root, self.cutoff, self.budget, guide, self.random)
        if graph.prize[root] == np.inf and (root == case.root or bounds.least[0] > case.root_bound):
            if root != case.root:
                case.graph = graph._replace(barred=np.zeros_like(graph.barred))
            case.root, case.root_bound = root, bounds.least[0]
        case.bound = max(case.bound, float(bounds.least.min()))
        return bounds

    def _regrown(self, case: Case, root: int, bounds: Bounds, factor: float) -> Tree:
        lengths, jitter = bounds.arc_cost + bounds.reduced, self.random.uniform(*_JITTER, len(case.graph.cost))
        return regrown(case.graph, root, lengths, bounds.terminal, jitter, case.guide, factor)

    def _keep(self, case: Case, tree: Tree) -> None:
        case.guide = tree.elements
        if tree.excess < self.cutoff:
            self.cutoff = tree.excess
            self.on_tree(Tree(tree.excess, case.traced_back(tree.elements)))
