"""Finding the best Lagrange multipliers, by Kelley's cutting planes (1960) within a moving box.

Each point x of the relaxation caps the Lagrangian bound at ``excess(x) + y @ (W x - b)``. The next y is the highest
point under all caps. That LP's duals mix the points into one that meets the rows (Dantzig and Wolfe 1960).
"""

from collections.abc import Iterator
from typing import NamedTuple

import highspy
import numpy as np

from polymrf.evidence import Evidence
from polymrf.model import FactorGraph, Model
from polymrf.model.constraint_sets import RowSet
from polymrf.polyhedra.highs import run as run_highs
from polymrf.solvers.constrained.pricing import Priced, priced, priced_run
from polymrf.solvers.core.best import FEASIBLE_WITHIN, Best, Goal
from polymrf.solvers.core.point import FractionalPoint, Mixture
from polymrf.solvers.core.reduction import Stage
from polymrf.solvers.core.run import Run
from polymrf.solvers.primal.repair import offer_repaired, typical_difference, typical_weights

_GROWTH, _SHRINKING = 4.0, 0.7  # of the box, after a step to its side that gained, and after one that did not
_FIRST_STEP, _LEAST_STEP, _LARGEST_STEP = 0.5, 1e-3, 1e12  # the LP cannot tell larger multipliers apart
_FINEST = 1e-9
FEW_ROWS = 12  # beyond which an explicit LP finds the multipliers sooner


class Trial(NamedTuple):
    """What a method found at some multipliers."""

    pricing: Priced
    found: Best

    @property
    def bound(self) -> float:
        return self.pricing.lift(self.found.bound.value)


def best_trial(
    run: Run,
    rows: RowSet,
    method: Stage,
    *,
    persists: bool = True,
    impatience: float = 0.0,
    mixes: bool = False,
    connected: Model | None = None,
) -> Trial:
    """Bound the run at multipliers of 0, and if it `persists` at better ones until the caps promise no more.

    The last labellings on either side of the rows are then repaired. If it `mixes`, the run is offered points, too.
    With a `connected` model, the method searches for labellings that meet its requirements.
    """
    graph, master = run.graph, Master(run, rows)
    best, nearest = None, dict[bool, np.ndarray]()
    for trial in trials(
        run, master, method, np.zeros(len(rows.limits)), run.warm_start, impatience=impatience, connected=connected
    ):
        best = trial if best is None or trial.bound >= best.bound else best
        if (labels := trial.found.labels) is not None:
            nearest[all(constraint.holds(labels) for constraint in run.best.constraints)] = labels
        if mixes and (mixed := master.mixture()):
            run.best.keep_point(*mixed)
        if not persists:
            break
    assert best is not None
    for labels in nearest.values() or [np.zeros(graph.n_variables, np.int64)]:
        if not run.best.nearly_proved:
            offer_repaired(run, rows, best.pricing.multipliers, labels)
    return best


def trials(
    run: Run,
    master: "Master",
    method: Stage,
    multipliers: np.ndarray | None,
    start: Evidence | None,
    *,
    impatience: float = 0.0,
    forbidden: np.ndarray | None = None,
    connected: Model | None = None,
) -> Iterator[Trial]:
    """Try these multipliers, and then each that the master proposes. With `forbidden` labels, no bound is passed up."""
    goal = Goal(searching=connected is not None, precision=master.precision / 4, certifying=run.certifies)
    while multipliers is not None:
        pricing = priced(run.graph, master.rows, multipliers, forbidden)
        child = priced_run(run, pricing, goal, passes_bounds=forbidden is None, connected=connected)
        child.warm_start, child.impatience = start, impatience
        if not child.best.finished:
            method(child)
        trial, start = Trial(pricing, child.best), child.best.local_duals or start
        column = None if run.should_stop() else _column(run.graph, trial)
        multipliers = None if column is None else master.next_after(multipliers, *column)
        yield trial
        multipliers = None if run.should_stop() else multipliers


def _column(graph: FactorGraph, trial: Trial) -> tuple[FractionalPoint | np.ndarray, float, np.ndarray] | None:
    """Return the cheaper of the point and the labelling, its excess without the prices, and its overuse of the rows."""
    pricing, found = trial
    if found.point is not None and found.point_excess < found.excess:
        assert isinstance(found.point, FractionalPoint)
        overuse = pricing.rows.overuse(found.point.marginals)
        excess = found.point_excess + pricing.offset - pricing.refund - pricing.multipliers @ overuse
        return found.point, float(excess), overuse
    if found.labels is None:
        return None
    labels = found.labels.astype(np.min_scalar_type(graph.n_labels.max(initial=0)))
    return labels, graph.evaluate(found.labels)[1], pricing.rows.overuse_by(found.labels, graph.label_start)


class Master:
    """Maximises t over the box, where t is below every cap. Its units are a typical cost and each row's mean weight."""

    def __init__(self, run: Run, rows: RowSet) -> None:
        self.graph, self.rows, self.precision = run.graph, rows, max(run.precision, _FINEST)
        self.cost, self.weight = typical_difference(run.graph), typical_weights(rows)
        self._columns = np.arange(len(rows.limits) + 1, dtype=np.int32)
        self._highs, self._budget = highspy.Highs(), run
        self._highs.silent()
        for name, value in ("presolve", "off"), ("threads", 1), ("primal_feasibility_tolerance", 1e-10):
            self._highs.setOptionValue(name, value)
        self.restart(np.zeros(len(rows.limits)), _FIRST_STEP)

    def restart(self, multipliers: np.ndarray, radius: float) -> None:
        """Forget every cap, and put the box here."""
        self._points: list[FractionalPoint | np.ndarray] = []
        self._caps = np.zeros((0, len(self._columns)))  # each point's excess, and its overuse of each row
        self._centre, self._radius = multipliers * self.weight / self.cost, radius
        self._is_held, self._shares = False, np.zeros(0)
        self._highs.clearModel()
        self._highs.addVars(len(self._columns), *np.full((2, len(self._columns)), [[-np.inf], [np.inf]]))
        self._highs.changeColCost(0, -1.0)

    def next_after(
        self, tried: np.ndarray, point: FractionalPoint | np.ndarray, excess: float, overuse: np.ndarray
    ) -> np.ndarray | None:
        """Add the cap that was found at some multipliers. Return the next to try, if any promise more."""
        cap, tried = np.append(excess / self.cost, overuse / self.weight), tried * self.weight / self.cost
        highs, caps = self._highs, np.vstack([self._caps, cap])
        self._points, self._caps = [*self._points, point], caps
        # A method may miss the least labelling, so a later cap can lower the centre's value too.
        old, value = ((caps[:, 0] + caps[:, 1:] @ where).min() for where in (self._centre, tried))
        if self._is_held:
            self._radius = _GROWTH * self._radius if value > old else max(_SHRINKING * self._radius, _LEAST_STEP)
        self._centre = tried if value > old else self._centre
        highs.addRow(-np.inf, cap[0], len(cap), self._columns, np.append(1.0, -cap[1:]))
        lower, upper = np.maximum(self._centre - self._radius, 0.0), self._centre + self._radius
        highs.changeColsBounds(len(lower), self._columns[1:], lower, upper)
        run_highs(highs, self._budget)
        if highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            self._shares = np.zeros(0)
            return None
        solution = highs.getSolution()
        top, moved = solution.col_value[0], np.maximum(solution.col_value[1:], 0.0)
        self._shares, slope = np.abs(solution.row_dual), -np.array(solution.col_dual[1:])
        self._is_held = bool(((slope > _FINEST) | ((slope < -_FINEST) & (lower > 0))).any())
        enough = 0.0 if self._is_held else self.precision / 2 * abs(top)
        is_flat = top - max(old, value) <= enough or (abs(moved - tried) <= 1e-13 * tried).all()
        return None if is_flat or self._radius > _LARGEST_STEP else moved * self.cost / self.weight

    def mixture(self) -> tuple[Mixture, float] | None:
        """Return a point that meets the rows, with its excess, if the last LP gave one."""
        if not len(used := np.flatnonzero(self._shares)):
            return None
        shares = self._shares[used] / self._shares.sum()
        mixed = shares @ self._caps[used]
        if mixed[1:].max(initial=0.0) > FEASIBLE_WITHIN:
            return None
        return Mixture(self.graph.n_labels, shares, [self._points[at] for at in used]), max(mixed[0] * self.cost, 0.0)
