"""Finding the best Lagrange multipliers, by Kelley's cutting planes (1960) within a moving box.

Each point x of the relaxation caps the Lagrangian bound at ``excess(x) + y @ (W x - b)``. The next y is the highest
point under all caps. That LP's duals mix the points into one that meets the rows (Dantzig and Wolfe 1960).
"""

from typing import NamedTuple

import highspy
import numpy as np

from polymrf.model import FactorGraph
from polymrf.model.constraint_sets import RowSet
from polymrf.solvers.constrained.pricing import Priced, priced, priced_run
from polymrf.solvers.constrained.repair import offer_repaired, typical_difference
from polymrf.solvers.core.best import FEASIBLE_WITHIN, Best, Goal
from polymrf.solvers.core.point import FractionalPoint, Mixture
from polymrf.solvers.core.reduction import Stage
from polymrf.solvers.core.run import Run

_GROWTH, _SHRINKING = 4.0, 0.7  # of the box, after a step to its side that gained, and after one that did not
_LEAST_STEP, _LARGEST_STEP = 1e-3, 1e12  # the LP cannot tell larger multipliers apart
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
    run: Run, rows: RowSet, method: Stage, *, persists: bool = True, impatience: float = 0.0, mixes: bool = False
) -> Trial:
    """Bound the run at multipliers of 0, and if it `persists` at better ones until the caps promise no more.

    The last labellings on either side of the rows are then repaired. If it `mixes`, the run is offered points, too.
    """
    graph, precision = run.graph, max(run.precision, _FINEST)
    goal = Goal(searching=False, precision=precision / 4, certifying=run.certifies)
    multipliers: np.ndarray | None = np.zeros(len(rows.limits))
    master, best, start, nearest = None, None, run.warm_start, dict[bool, np.ndarray]()
    while multipliers is not None:
        child = priced_run(run, pricing := priced(graph, rows, multipliers), goal)
        child.warm_start, child.impatience = start, impatience
        if not child.best.finished:
            method(child)
        trial, start = Trial(pricing, child.best), child.best.local_duals or start
        best = trial if best is None or trial.bound >= best.bound else best
        if (labels := child.labels) is not None:
            nearest[all(constraint.holds(labels) for constraint in run.best.constraints)] = labels
        if not persists or run.should_stop() or (column := _column(graph, trial)) is None:
            break
        master = master or _Master(graph, rows, precision)
        multipliers = master.next_after(multipliers, *column)
        if mixes and (mixed := master.mixture()):
            run.best.keep_point(*mixed)
        multipliers = None if run.should_stop() else multipliers
    assert best is not None
    for labels in nearest.values() or [np.zeros(graph.n_variables, np.int64)]:
        if not run.best.nearly_proved:
            offer_repaired(run, rows, best.pricing.multipliers, labels)
    return best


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


class _Master:
    """Maximises t over the box, where t is below every cap. Its units are a typical cost and each row's mean weight."""

    def __init__(self, graph: FactorGraph, rows: RowSet, precision: float) -> None:
        count, sizes = len(rows.limits), np.maximum(np.diff(rows.start), 1)
        self.graph, self.precision, self.cost = graph, precision, typical_difference(graph)
        self.weight = np.maximum(np.bincount(rows.row, rows.weights, count) / sizes, 1.0)
        self.points: list[FractionalPoint | np.ndarray] = []
        self.caps: list[np.ndarray] = []  # each point's excess, and its overuse of each row
        self.centre, self.radius = np.zeros(count), 0.5
        self.is_held, self.shares = False, np.zeros(0)
        self.columns = np.arange(count + 1, dtype=np.int32)
        self.highs = highspy.Highs()
        self.highs.silent()
        for name, value in ("presolve", "off"), ("threads", 1), ("primal_feasibility_tolerance", 1e-10):
            self.highs.setOptionValue(name, value)
        self.highs.addVars(count + 1, np.full(count + 1, -np.inf), np.full(count + 1, np.inf))
        self.highs.changeColCost(0, -1.0)

    def next_after(
        self, tried: np.ndarray, point: FractionalPoint | np.ndarray, excess: float, overuse: np.ndarray
    ) -> np.ndarray | None:
        """Add the cap that was found at some multipliers. Return the next to try, if any promise more."""
        cap, tried = np.append(excess / self.cost, overuse / self.weight), tried * self.weight / self.cost
        self.points.append(point)
        self.caps.append(cap)
        # A method may miss the least labelling, so a later cap can lower the centre's value too.
        caps = np.array(self.caps)
        old, value = ((caps[:, 0] + caps[:, 1:] @ where).min() for where in (self.centre, tried))
        if self.is_held:
            self.radius = _GROWTH * self.radius if value > old else max(_SHRINKING * self.radius, _LEAST_STEP)
        self.centre = tried if value > old else self.centre
        self.highs.addRow(-np.inf, cap[0], len(cap), self.columns, np.append(1.0, -cap[1:]))
        lower, upper = np.maximum(self.centre - self.radius, 0.0), self.centre + self.radius
        self.highs.changeColsBounds(len(lower), self.columns[1:], lower, upper)
        self.highs.run()
        if self.highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            self.shares = np.zeros(0)
            return None
        solution = self.highs.getSolution()
        top, moved = solution.col_value[0], np.maximum(solution.col_value[1:], 0.0)
        self.shares, slope = np.abs(solution.row_dual), -np.array(solution.col_dual[1:])
        self.is_held = bool(((slope > _FINEST) | ((slope < -_FINEST) & (lower > 0))).any())
        enough = 0.0 if self.is_held else self.precision / 2 * abs(top)
        is_flat = top - max(old, value) <= enough or np.allclose(moved, tried, 1e-13, 0)
        return None if is_flat or self.radius > _LARGEST_STEP else moved * self.cost / self.weight

    def mixture(self) -> tuple[Mixture, float] | None:
        """Return a point that meets the rows, with its excess, if the last LP gave one."""
        if not len(used := np.flatnonzero(self.shares)):
            return None
        shares = self.shares[used] / self.shares.sum()
        mixed = shares @ np.array(self.caps)[used]
        if mixed[1:].max(initial=0.0) > FEASIBLE_WITHIN:
            return None
        return Mixture(self.graph.n_labels, shares, [self.points[at] for at in used]), max(mixed[0] * self.cost, 0.0)
