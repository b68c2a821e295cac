"""A relaxation's optimum as a function of one variable's pseudomarginal."""

import numpy as np
from numpy.typing import ArrayLike

from polymrf.arrays import finite_array, first_entry
from polymrf.budget import Budget
from polymrf.errors import InputError, UnsupportedModelError
from polymrf.graphs import balance, signed_graph
from polymrf.model import Model
from polymrf.model.arguments import require_model
from polymrf.model.checks import variable_array
from polymrf.relaxations.sherali_adams import sherali_adams
from polymrf.tightness.values import is_plain_binary, solve_level, with_labels_fixed


def conditioned_curve(model: Model, variable: int, y: ArrayLike, level: int = 3) -> np.ndarray:
    """Return F(y), the relaxation's least energy where a binary `variable` has label 1 with probability y.

    F is convex and piecewise linear, and inf where y is infeasible. At level 3 and a special vertex it is the line
    between the two conditioned optima (Weller, Rowland and Sontag 2016), which two maximum flows give. Otherwise
    each y is one LP.

    Examples
    --------
    >>> triangle = Model()
    >>> x = triangle.add_variables(3)
    >>> triangle.add_pairwise([[0, 1], [1, 2], [0, 2]], [[1, 0], [0, 1]])
    >>> conditioned_curve(triangle, 0, [0, 0.25, 0.5], level=2).round(9)
    array([1. , 0.5, 0. ])
    >>> conditioned_curve(triangle, 0, [0, 0.25, 0.5])
    array([1., 1., 1.])
    """
    require_model(model)
    shares, number = finite_array(y, "y"), variable_array(variable, model.n_variables, "variable")
    if (outside := (shares < 0) | (shares > 1)).any():
        raise InputError(f"{first_entry('y', outside)} is {shares[outside][0]}, and must be between 0 and 1.")
    if number.ndim or model.n_labels[number] != 2:
        raise UnsupportedModelError(f"The curve needs one variable with 2 labels, which {variable} is not.")
    binary = is_plain_binary(model)
    if level == 3 and binary and balance(signed_graph(model).without(int(number))):
        zero, one = (_least_energy_given(model, int(number), label) for label in (0, 1))
        return (1 - shares) * np.where(shares < 1, zero, 0.0) + shares * np.where(shares > 0, one, 0.0)
    program, values = sherali_adams(model, level, clusters="chordal" if level == 3 and binary else "all"), []
    column = program.columns(number)[1]
    for share in shares.ravel():
        program.lower[column] = share
        program.lower[column - 1] = 1 - share
        values.append(program.solve().objective)
    return np.reshape(values, shares.shape)


def _least_energy_given(model: Model, variable: int, label: int) -> float:
    return solve_level(with_labels_fixed(model, [(variable, label)]), 2, Budget()).energy
