"""The local polytope, and the marginal polytope that it relaxes."""

import itertools

import numpy as np

from polymrf.errors import TooLargeError
from polymrf.model import FactorGraph, Model
from polymrf.model.arguments import require_model
from polymrf.polyhedra.polytope import MOST_COLUMNS, Polytope
from polymrf.relaxations.connected_rows import with_connectivity
from polymrf.relaxations.constraint_rows import with_constraints
from polymrf.relaxations.program import MarginalProgram, marginal_program

MOST_LABELLINGS = 4096


def local_polytope(model: Model, integer: bool = False) -> MarginalProgram:
    """Write out the LP in which each term's pseudomarginal agrees with those of its single variables.

    Time and memory are linear in the number of table entries, structured costs included. Higher-order
    potentials appear as switch variables; `compact_lp` is smaller for those. Each connectivity requirement
    appears as a flow, in further columns and rows, and each constraint as rows.

    Parameters
    ----------
    integer : bool
        Require the variables' pseudomarginals to be 0 or 1, which makes the program exact.

    Examples
    --------
    >>> from polymrf import Model, local_polytope
    >>> model = Model()
    >>> x = model.add_variables(3)
    >>> model.add_pairwise([[0, 1], [1, 2], [0, 2]], [[1, 0], [0, 1]])
    >>> solution = local_polytope(model).solve()
    >>> solution.objective, solution.marginal(0).tolist()
    (0.0, [0.5, 0.5])
    """
    require_model(model)
    return with_connectivity(with_constraints(local_program(model.graph, integer).named_after(model), model), model)


def marginal_polytope(model: Model) -> Polytope:
    """Return the exact convex hull of a small model's feasible labellings, in the columns of `local_polytope`.

    Examples
    --------
    >>> from polymrf import Model, marginal_polytope
    >>> model = Model()
    >>> x = model.add_variables(3)
    >>> model.add_pairwise([[0, 1], [1, 2], [0, 2]], [[1, 0], [0, 1]])
    >>> polytope = marginal_polytope(model)
    >>> len(polytope.vertices), polytope.dimension, len(polytope.facets)
    (8, 6, 16)
    """
    require_model(model)
    graph = model.graph
    if graph.entry_start[-1] > MOST_COLUMNS or np.log2(graph.n_labels).sum() > np.log2(MOST_LABELLINGS):
        raise TooLargeError(
            f"An exact marginal polytope has at most {MOST_LABELLINGS:,} labellings and {MOST_COLUMNS} table entries."
        )
    labellings = np.array(list(itertools.product(*map(range, graph.n_labels))), np.int64)
    (variables, start), points = graph.scopes, np.zeros((len(labellings), graph.entry_start[-1]), int)
    for term, scope in enumerate(variables[begin:end] for begin, end in itertools.pairwise(start)):
        entries = np.ravel_multi_index(tuple(labellings[:, scope].T), tuple(graph.n_labels[scope]))
        points[np.arange(len(points)), graph.entry_start[term] + entries] = 1
    feasible = ~points[:, graph.entries() == np.inf].any(axis=1) & (graph.constant < np.inf)
    feasible &= np.array([model.is_connected(labels) and model.meets_constraints(labels) for labels in labellings])
    return Polytope(points[feasible].tolist(), n_coordinates=points.shape[1], extreme=True)


def local_program(graph: FactorGraph, integer: bool = False) -> MarginalProgram:
    return marginal_program(graph, *graph.scopes, local_links(graph), integer)


def local_links(graph: FactorGraph) -> np.ndarray:
    """Return (term, variable) for each variable of each term that has several."""
    (variables, start), n = graph.scopes, graph.n_variables
    return np.stack([np.repeat(np.arange(n, len(start) - 1), np.diff(start[n:])), variables[n:]], axis=1)
