"""The local polytope."""

import numpy as np

from polymrf.model import FactorGraph, Model
from polymrf.relaxations.program import MarginalProgram, marginal_program


def local_polytope(model: Model, integer: bool = False) -> MarginalProgram:
    """Write out the LP in which each term's pseudomarginal agrees with those of its single variables.

    Time and memory are linear in the number of table entries, structured costs included.

    Parameters
    ----------
    integer : bool
        Require the variables' pseudomarginals to be 0 or 1, which makes the program exact.

    Examples
    --------
    >>> model = Model()
    >>> x = model.add_variables(3)
    >>> model.add_pairwise([[0, 1], [1, 2], [0, 2]], [[1, 0], [0, 1]])
    >>> solution = local_polytope(model).solve()
    >>> solution.objective, solution.marginal(0).tolist()
    (0.0, [0.5, 0.5])
    """
    program = local_program(model.graph, integer)
    program.names = model.names
    return program


def local_program(graph: FactorGraph, integer: bool = False) -> MarginalProgram:
    return marginal_program(graph, *graph.scopes, local_links(graph), integer)


def local_links(graph: FactorGraph) -> np.ndarray:
    """Return (term, variable) for each variable of each term that has several."""
    (variables, start), n = graph.scopes, graph.n_variables
    return np.stack([np.repeat(np.arange(n, len(start) - 1), np.diff(start[n:])), variables[n:]], axis=1)
