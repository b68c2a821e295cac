"""A relaxation's optimum as a function of one variable's pseudomarginal."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from polymrf.arrays import finite_array, first_entry
from polymrf.budget import Budget, TimeLimit
from polymrf.errors import InputError, UnsupportedModelError
from polymrf.graphs import balance, signed_graph
from polymrf.model import Model
from polymrf.model.arguments import require_model
from polymrf.model.checks import variable_array
from polymrf.model.constraints import refuse_constraints
from polymrf.relaxations.family import is_level
from polymrf.solvers.core.best import FEASIBLE_WITHIN, Best, Goal
from polymrf.solvers.core.run import Run
from polymrf.solvers.methods import relaxation_named
from polymrf.tightness.structure import is_plain_binary
from polymrf.tightness.values import solve_level


def conditioned_curve(
    model: Model, variable: int, y: ArrayLike, level: int = 3, *, time_limit: float | None = None
) -> np.ndarray:
    """Return F(y), the relaxation's least energy where a binary `variable` has label 1 with probability y.

    F is convex and piecewise linear, and inf where y is infeasible. At level 3 and a special vertex it is the line
    between the two conditioned optima (Weller, Rowland and Sontag 2016), which two maximum flows give. Otherwise
    each y is one LP, solved by cutting planes.

    Parameters
    ----------
    y : float or array_like
        From 0 to 1. The answer has its shape.
    level : int
        Of the Sherali-Adams hierarchy, from 1.
    time_limit : float, optional
        Seconds for all values together. Those not solved by then, or before Ctrl-C, are NaN.

    Examples
    --------
    >>> import polymrf as pm
    >>> triangle = pm.Model()
    >>> x = triangle.add_variables(3)
    >>> triangle.add_pairwise([[0, 1], [1, 2], [0, 2]], [[1, 0], [0, 1]])
    >>> pm.tightness.conditioned_curve(triangle, 0, [0, 0.25, 0.5], level=2).round(9)
    array([1. , 0.5, 0. ])
    >>> pm.tightness.conditioned_curve(triangle, 0, [0, 0.25, 0.5])
    array([1., 1., 1.])
    """
    require_model(model)
    refuse_constraints(model, "The conditioned curve")
    shares, number = finite_array(y, "y"), variable_array(variable, model.n_variables, "variable")
    if (outside := (shares < 0) | (shares > 1)).any():
        raise InputError(f"{first_entry('y', outside)} is {shares[outside][0]}, and must be between 0 and 1.")
    if number.ndim or model.n_labels[number] != 2:
        raise UnsupportedModelError(f"The curve needs one variable with 2 labels, which {variable} is not.")
    if not is_level(level):
        raise InputError(f"level must be a whole number of at least 1, not {level!r}.")
    with TimeLimit(time_limit) as budget:
        if level == 3 and is_plain_binary(model) and balance(signed_graph(model).without(int(number))):
            zero, one = (_least_energy_given(model, int(number), label, budget) for label in (0, 1))
            return (1 - shares) * np.where(shares < 1, zero, 0.0) + shares * np.where(shares > 0, one, 0.0)
        values = [_value_at(model, int(number), share, int(level), budget) for share in shares.ravel()]
    return np.reshape(values, shares.shape)


def _least_energy_given(model: Model, variable: int, label: int, budget: Budget) -> float:
    result = solve_level(model, 2, budget, fixed=((variable, label),)).result()
    return result.energy if result.stopped_by == "converged" else np.nan


class _PointsOnly(Best):
    """Keeps no labelling, since none has a fractional pseudomarginal."""

    def offer_labels(self, labels: np.ndarray, value: tuple[float, float] | None = None) -> bool:
        return False


def _value_at(model: Model, variable: int, share: float, level: int, budget: Budget) -> float:
    """Solve the level by cutting planes, of which the first holds the variable's pseudomarginal."""
    from scipy import sparse

    from polymrf.relaxations.connected import connectivity_separators
    from polymrf.relaxations.cuts import Cuts

    if budget.exhausted():
        return np.nan
    graph, best = model.graph, _PointsOnly(model.graph, Goal(searching=False, precision=FEASIBLE_WITHIN))
    row = sparse.csr_array(([1.0], [graph.label_start[variable] + 1], [0, 1]), shape=(1, graph.entry_start[-1]))
    held = Cuts(row, np.array([share]), np.array([share]))
    relaxation_named(level)(Run(best, within=budget), [lambda _: [held], *connectivity_separators(model)], level)
    if best.bound.value == np.inf:
        return np.inf
    return graph.floor + best.point_excess if best.has_point else np.nan
