"""Branch and cut (Padberg and Rinaldi 1991), best first, with one cutting-plane loop shared among all nodes.

The leaves cover every labelling, so the least of their bounds is a bound.
"""

import heapq
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from polymrf.evidence import Argument
from polymrf.evidence.steps import Branching, Steps
from polymrf.solvers.core.result import INTEGRAL_WITHIN
from polymrf.solvers.core.run import Run
from polymrf.solvers.lp.cutting_planes import CuttingPlanes, Round

_ROOT_PATIENCE, _NODE_PATIENCE = 8, 2  # rounds of cuts that may gain little before a node branches

Fixings = tuple[tuple[int, float], ...]


class SearchLog(NamedTuple):
    """The search fills `tree` with the `leaf` of each node's best round, and offers the `proof` that holds it."""

    tree: Branching
    proof: Steps
    leaf: Callable[[Round], Steps]


def branch_and_cut(
    loop: CuttingPlanes,
    run: Run,
    columns: np.ndarray,
    heuristic: Callable[[Round], object],
    *,
    weights: np.ndarray | float = 1.0,
    elsewhere: float = math.inf,
    log: SearchLog | None = None,
    enough: float = math.inf,
    learns: bool = False,
) -> float:
    """Search until the LP's labellings cannot beat the run's, or it says stop. Return a bound on their excess.

    Parameters
    ----------
    columns : ndarray
        Columns of the formulation that are 0 or 1 in a labelling, and determine it: the variables' entries
        in a `TableForm`, or the first n in a `CutForm` that does not use symmetry.
    heuristic : callable
        Gets each round that has a point, and offers labellings to the run. It must offer a whole feasible
        point's own labelling, or a better one.
    weights : ndarray
        The search branches on the column whose weight times its distance from a whole number is greatest.
    elsewhere : float
        A bound on the labellings that the LP leaves out, if it stands for only a part of the problem.
    log : SearchLog, optional
        For a run that certifies, if the formulation is not on the graph's own tables.
    enough : float
        The search also ends once it has proved this bound.
    learns : bool
        Whether pseudocosts take the place of that distance.
    """
    if run.certifies and log is None:
        log = SearchLog(tree := Branching(), (loop.opening, tree), loop.steps)
    search = _Search(loop, run, columns, heuristic, weights, elsewhere, log, learns)
    while search.waiting and search.bound() < enough and not run.should_stop():
        search.expand()
    search.restrict(())
    return search.bound()


class _Move(NamedTuple):
    """A branch takes the column at `place` this `distance` to 0 or 1, its `side`."""

    place: int
    side: int
    distance: float


class _Pseudocosts:
    """The mean gain in the bound for each unit that a branch has moved a column, down and up."""

    def __init__(self, size: int) -> None:
        self.gains, self.counts = np.zeros((2, 2, size))

    def note(self, move: _Move, gain: float) -> None:
        if move.distance > INTEGRAL_WITHIN:
            self.gains[move.side, move.place] += max(gain, 0.0) / move.distance
            self.counts[move.side, move.place] += 1

    def scores(self, values: np.ndarray) -> np.ndarray:
        """The product of both sides' expected gains. A column not yet tried is taken for an average one."""
        gains = self.gains / (self.gains.max() or 1.0)
        usual = gains.sum(axis=1, keepdims=True) / np.maximum(self.counts.sum(axis=1, keepdims=True), 1)
        means = np.where(self.counts > 0, gains / np.maximum(self.counts, 1), usual)
        return np.prod(means + 1e-6, axis=0) * values * (1 - values)


class _Search:
    def __init__(
        self,
        loop: CuttingPlanes,
        run: Run,
        columns: np.ndarray,
        heuristic: Callable[[Round], object],
        weights: np.ndarray | float,
        elsewhere: float,
        log: SearchLog | None,
        learns: bool,
    ) -> None:
        self.loop, self.run, self.columns, self.heuristic = loop, run, columns, heuristic
        self.weights, self.elsewhere = weights, elsewhere
        self.pseudocosts = _Pseudocosts(len(columns)) if learns else None
        self.limits = loop.form.program.lower[columns], loop.form.program.upper[columns]
        self.waiting: list[tuple[float, int, Fixings, int, _Move | None]] = [(0.0, 0, (), 0, None)]
        self.log, self.tree = log, log.tree if log else None
        self.closed = math.inf  # the least bound of a finished leaf
        self.clock = itertools.count(-1, -1)  # of equal bounds, the newest goes first

    def bound(self) -> float:
        return min(self.closed, self.waiting[0][0]) if self.waiting else self.closed

    def expand(self) -> None:
        bound, _, fixings, node, move = heapq.heappop(self.waiting)
        values = None
        if not self.run.best.closes(bound):
            self.restrict(fixings)
            before = bound
            bound, values = self._cut(node, bound, _NODE_PATIENCE if fixings else _ROOT_PATIENCE)
            if self.pseudocosts and move and (gain := min(bound, self.run.excess) - before) < math.inf:
                self.pseudocosts.note(move, gain)
        if values is None or (place := self._branching_place(values)) is None:
            self.closed = min(self.closed, bound)
        else:
            nodes = self.tree.split(node, self.loop.form.entries_at_one(self.columns[place])) if self.tree else (0, 0)
            children = list(zip(self._children(place), nodes, (0, 1), strict=True))
            for child, node, side in children if values[place] >= 0.5 else children[::-1]:  # the nearer goes first
                move = _Move(place, side, abs(side - values[place]))
                heapq.heappush(self.waiting, (bound, next(self.clock), fixings + child, node, move))
        self._offer(math.inf)

    def restrict(self, fixings: Fixings) -> None:
        lower, upper = (limit.copy() for limit in self.limits)
        for place, value in fixings:
            lower[place] = upper[place] = value
        self.loop.set_limits(self.columns, lower, upper)

    def _cut(self, node: int, bound: float, patience: int) -> tuple[float, np.ndarray | None]:
        """Tighten one node. Return its bound, and its columns' values unless it is not to be split."""
        reached = bound

        def use(last: Round) -> bool:
            nonlocal reached
            if self.log and last.bound > reached:
                self.log.tree.proofs[node] = self.log.leaf(last)
            reached = max(reached, last.bound)
            if last.point is not None:
                self.heuristic(last)
            self._offer(reached)
            return self.run.best.closes(reached)

        def is_fractional(last: Round) -> bool:
            return last.values is not None and bool(_distances(last.values[self.columns]).any())

        last = self.loop.cut(self.run, use, patience, is_fractional)
        if self.run.best.closes(reached) or self.run.should_stop():
            return reached, None
        # If HiGHS gave up, any open column will do, as the children's LPs are smaller.
        program = self.loop.form.program
        values = (program.lower + np.minimum(program.upper, 1.0)) / 2 if last.values is None else last.values
        return reached, values[self.columns]

    def _offer(self, current: float) -> None:
        self.run.offer_bound(
            min(self.bound(), current, self.elsewhere),
            "branch and cut",
            Argument.SEARCH,
            self.log.proof if self.log else None,
        )

    def _branching_place(self, values: np.ndarray) -> int | None:
        distances = _distances(values)
        if distances.any():
            scores = self.pseudocosts.scores(values) * (distances > 0) if self.pseudocosts else distances
            return int(np.argmax(scores * self.weights))
        # Rounding kept a whole point's bound below its cost. Fixing what is still free removes that error.
        program = self.loop.form.program
        free = (program.lower < program.upper)[self.columns] & (values > 0.5)
        free = [place for place in np.flatnonzero(free) if len(self._rivals(int(place)))]
        return int(free[0]) if free else None

    def _children(self, place: int) -> list[Fixings]:
        """Return the fixings that set a column to 0, and to 1. Within a table, 1 means that the others are 0."""
        rivals = self._rivals(place)
        return [((place, 0.0),), tuple((int(rival), 0.0) for rival in rivals) or ((place, 1.0),)]

    def _rivals(self, place: int) -> np.ndarray:
        """Return the places of the other entries still allowed in this column's table, if it is in one."""
        program, column = self.loop.form.program, self.columns[place]
        if column >= program.simplex_start[-1]:
            return np.zeros(0, np.int64)
        table = np.searchsorted(program.simplex_start, column, side="right")
        within = (self.columns >= program.simplex_start[table - 1]) & (self.columns < program.simplex_start[table])
        return np.flatnonzero(within & (self.columns != column) & (program.upper[self.columns] > 0))


def _distances(values: np.ndarray) -> np.ndarray:
    distances = np.minimum(values, 1 - values)
    return np.where(distances > INTEGRAL_WITHIN, distances, 0.0)
