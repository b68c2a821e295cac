"""The multicut LP as an explicit program."""

from typing import Any

import numpy as np
from scipy import sparse

from polymrf.arrays import group_rows
from polymrf.model.multicut import MulticutProblem, multicut_problem
from polymrf.polyhedra import LinearProgram
from polymrf.solvers.core.call import Call
from polymrf.solvers.multicut.network import quotient
from polymrf.solvers.multicut.search import Part, edge_model

SECONDS_FOR_CUTS = 20.0


def multicut_lp(
    edges: Any,
    weights: Any = None,
    *,
    n_vertices: int | None = None,
    time_limit: float | None = SECONDS_FOR_CUTS,
    integer: bool = False,
) -> LinearProgram:
    """Return an LP whose column e is 1 if edge e is cut, with the inequalities that bind after `time_limit` seconds.

    The graph is given as to `multicut`, and the LP's optimum is a bound on its energy. With `integer`, further columns
    number the clusters, and the optimum is the least energy.

    Examples
    --------
    >>> import polymrf as pm
    >>> pm.multicut_lp([[0, 1], [1, 2], [0, 2]], [3, 1, -2]).solve().objective
    -1.0
    """
    problem = multicut_problem(edges, weights, n_vertices)
    ends, costs = np.sort(problem.edges, axis=1), problem.weights
    program = LinearProgram(offset=-costs[costs < 0].sum() if problem.signed else 0.0)
    is_loop = ends[:, 0] == ends[:, 1]
    cut = program.add_variables(len(ends), 0.0, 1.0 - is_loop, name="cut", cost=costs, integer=integer)
    firsts, group = group_rows(ends)
    repeats = np.flatnonzero(firsts[group] != cut)
    _add(program, np.column_stack([repeats, firsts[group[repeats]]]), [1, -1], 0.0, 0.0)
    network, n = quotient(ends, costs, np.arange(problem.n_vertices))[0], problem.n_vertices
    columns = firsts[np.searchsorted(ends[firsts] @ [n, 1], network.ends @ [n, 1])]
    with Call(edge_model(network.weights), searching=True, time_limit=time_limit) as call:
        part = Part(call.run, network, lambda labels: None)
        part.cluster()
        part.cut()
    cuts, repels = part.priced[0], 1.0 * (network.weights < 0)
    program.add_matrix(cuts.A * (1 - 2 * repels), -np.inf, cuts.row_upper - cuts.A @ repels, columns)
    if integer:
        _number_clusters(program, problem, firsts[~is_loop[firsts]])
    return program


def _number_clusters(program: LinearProgram, problem: MulticutProblem, edges: np.ndarray) -> None:
    """Make an edge cut just if one end's number is below the other's by 1 or more, and else their numbers equal."""
    n = problem.n_vertices
    ends = program.add_variables(n, 0.0, n - 1.0, name="cluster")[problem.edges[edges]]
    rises, falls = program.add_variables((2, len(edges)), 0.0, 1.0, name="order", integer=True)
    _add(program, np.column_stack([edges, rises, falls]), [1, -1, -1], 0.0, 0.0)
    _add(program, np.column_stack([ends, rises, falls]), [1, -1, 1, -n], -np.inf, 0.0)
    _add(program, np.column_stack([ends, rises, falls]), [-1, 1, -n, 1], -np.inf, 0.0)


def _add(program: LinearProgram, columns: np.ndarray, coefficients: list[int], lower: float, upper: float) -> None:
    count, width = columns.shape
    layout = np.tile(np.array(coefficients, float), count), columns.ravel(), width * np.arange(count + 1)
    matrix = sparse.csr_array(layout, shape=(count, program.n_columns))
    program.add_matrix(matrix, lower, upper, np.arange(program.n_columns))
