"""The optimum of a Sherali-Adams level, beyond floating point."""

import math
from collections.abc import Iterable
from fractions import Fraction
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from polymrf.budget import WORK_A_SECOND, Budget
from polymrf.graphs.chordal import elimination_bags
from polymrf.graphs.splitting import long_step
from polymrf.model import Model
from polymrf.polyhedra.rational.reference import find_reference
from polymrf.polyhedra.rational.standard import Bound, ExactProgram, StandardForm, dot
from polymrf.relaxations.program import MarginalProgram
from polymrf.relaxations.sherali_adams import sherali_adams, sherali_adams_size
from polymrf.solvers.lp.local import measure_excess
from polymrf.tightness.structure import is_plain_binary

_NONZEROS_A_TRIPLE = 36  # each of its 8 entries is in three rows, and so are the 12 entries of its pairs
_WORK_IN_RATIONALS = 2000.0  # for each nonzero
_MOST_IN_RATIONALS = 200_000  # nonzeros


def _written_out(model: Model, level: int) -> MarginalProgram | None:
    """Return the smallest known LP with the level's value, unless it is too large."""
    clusters: str | Iterable[ArrayLike] = "all"
    if level == 3 and is_plain_binary(model):
        clusters, nonzeros = "chordal", 0.0
        for bag in elimination_bags(model.graph.n_variables, model.graph.pairs.ends):
            if (nonzeros := nonzeros + _NONZEROS_A_TRIPLE * math.comb(len(bag) - 1, 2)) > _MOST_IN_RATIONALS:
                return None
    else:
        clusters = [] if level == 2 and not model.graph.n_factors else clusters
        nonzeros = sherali_adams_size(model, level, clusters).nonzeros
    return None if nonzeros > _MOST_IN_RATIONALS else sherali_adams(model, level, clusters)


def precise_optimum(model: Model, level: int, budget: Budget) -> tuple[float, np.ndarray] | None:
    """Return the level's least excess, correctly rounded, and a point that has it; None if they cannot be had.

    HiGHS's vertex is improved by iterative refinement in rationals, so huge costs do not blur the others.
    """
    if model.connectivity or model.constraints or model.graph.entry_start[-1] > _MOST_IN_RATIONALS:
        return None
    if (program := _written_out(model, level)) is None:
        return None
    try:
        with long_step(budget, _WORK_IN_RATIONALS * program.A.nnz / WORK_A_SECOND):
            form = StandardForm(_exact(measure_excess(model.graph, program)))
    except TimeoutError:
        budget.stop("time_limit")
        return None
    if (reference := find_reference(form, budget)) is None or reference.status != "optimal":
        return None
    x = form.recover(reference.z)
    return float(dot(form.program.costs, x)), np.array(x, float)


def _exact(program: MarginalProgram) -> ExactProgram:
    """Convert a program of equations with integer coefficients, whose columns' only real limits are zeros."""
    columns, values = program.A.indices.tolist(), program.A.data.astype(int).tolist()
    rows = [dict(zip(columns[a:b], values[a:b], strict=True)) for a, b in pairwise(program.A.indptr.tolist())]
    sides = program.row_lower.astype(int).tolist()
    upper: list[Bound] = [None if limit > 0 else 0 for limit in program.upper]
    return ExactProgram(list(map(Fraction, program.c.tolist())), rows, sides, sides, [0] * program.n_columns, upper)
