"""Connectivity requirements as rows of an explicit program."""

import numpy as np
from scipy import sparse

from polymrf.model import Model
from polymrf.model.connectivity import Connectivity
from polymrf.relaxations.program import MarginalProgram


def with_connectivity(program: MarginalProgram, model: Model) -> MarginalProgram:
    """Add a compact formulation of each requirement, which is exact where the pseudomarginals are whole."""
    for requirement in model.connectivity:
        _add_flow(program, requirement, model.graph.label_start)
    return program


def _add_flow(program: MarginalProgram, requirement: Connectivity, label_start: np.ndarray) -> None:
    """One source sends a unit to every chosen vertex, and flow enters only chosen vertices."""
    n, arcs = len(requirement.variables), np.concatenate([requirement.edges, requirement.edges[:, ::-1]])
    chosen = program.add_variables(n, np.isin(np.arange(n), requirement.roots), 1, visible=False)
    definition = requirement.indicators(label_start, program.n_columns) - _ones(np.arange(n), chosen, n, program)
    program.add_matrix(definition, 0, 0, np.arange(program.n_columns))
    rooted = len(requirement.roots) > 0
    may_start = np.arange(n) == requirement.roots[0] if rooted else np.ones(n, bool)
    # The source must be whole too, or its shares would feed separate pieces.
    source = program.add_variables(n, 0, may_start, visible=False, integer=program.integer.any() and not rooted)
    flow = program.add_variables(len(arcs), 0, max(n - 1, 0), visible=False)
    entering, leaving = _ones(arcs[:, 1], flow, n, program), _ones(arcs[:, 0], flow, n, program)
    is_chosen, is_source = _ones(np.arange(n), chosen, n, program), _ones(np.arange(n), source, n, program)
    columns, one_source = np.arange(program.n_columns), _ones(np.zeros(n, np.int64), source, 1, program)
    program.add_matrix(one_source, float(not requirement.allow_empty), 1, columns)
    program.add_matrix(is_chosen - is_source, 0, np.inf, columns)
    program.add_matrix(entering - leaving + n * is_source - is_chosen, 0, np.inf, columns)
    program.add_matrix((n - 1) * is_chosen - entering, 0, np.inf, columns)


def _ones(rows: np.ndarray, columns: np.ndarray, n_rows: int, program: MarginalProgram) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(n_rows, program.n_columns))
