"""Checks on the variables, scopes and labels that users pass to a model."""

import numpy as np
from numpy.typing import ArrayLike

from polymrf.arrays import first_entry, integer_array
from polymrf.edges import edge_pairs
from polymrf.errors import InputError
from polymrf.kernels import kernel
from polymrf.model.terms import Factors

_UNKNOWN_TABLE, _UNLIKE_SHAPES = 1, 2
_NEARBY = 16  # places within which a repeat is looked for; longer scopes are sorted first


def variable_array(variables: ArrayLike, n_variables: int, name: str) -> np.ndarray:
    """Return `variables` as int64 numbers of existing variables."""
    numbers = integer_array(variables, name)
    if np.asarray(variables).dtype == bool:
        raise InputError(f"{name} must hold variable numbers, not a mask; pass x[mask].")
    if numbers.size and numbers.view(np.uint64).max() >= n_variables:  # a negative number reads as a huge one
        unknown = (numbers < 0) | (numbers >= n_variables)
        raise InputError(
            f"{first_entry(name, unknown)} names variable {numbers[unknown][0]}, "
            f"but the model has {n_variables} variables, numbered from 0."
        )
    return numbers


def variable_pairs(edges: ArrayLike, n_variables: int) -> np.ndarray:
    """Return `edges` as (m, 2) int64 numbers of existing variables."""
    if isinstance(edges, np.ndarray) and edges.dtype == bool:
        raise InputError("edges must hold variable numbers, not a mask; pass scipy.sparse.csr_array(mask).")
    return variable_array(edge_pairs(edges, n_variables), n_variables, "edges")


def check_labels(variables: np.ndarray, labels: np.ndarray, n_labels: np.ndarray, subject: str) -> None:
    wrong = (labels < 0) | (labels >= n_labels[variables])
    if wrong.any():
        variable, label = variables[wrong][0], labels[wrong][0]
        raise InputError(
            f"{subject} gives variable {variable} label {label}, but it has labels 0 to {n_labels[variable] - 1}."
        )


@kernel(allocates=False)
def first_without(n_labels: np.ndarray, variables: np.ndarray, count: int) -> int:
    """Return the position of the first of these variables that does not have `count` labels; -1 if all do."""
    for position in range(len(variables)):
        if n_labels[np.uint64(variables[position])] != count:
            return position
    return -1


def check_scopes(factors: Factors, name: str) -> None:
    """Refuse a scope that holds a variable twice."""
    variables = factors.scope
    if len(variables) > _NEARBY and np.count_nonzero(factors.arity > _NEARBY):
        variables = variables[np.lexsort((variables, np.repeat(np.arange(len(factors.start) - 1), factors.arity)))]
    faulty = _first_with_repeat(variables, factors.start)
    if faulty >= 0:
        scope = tuple(factors.scope[factors.start[faulty] : factors.start[faulty + 1]].tolist())
        where = f"{name}[{faulty}]" if len(factors.start) > 2 else name
        raise InputError(f"{where} is {scope}, which holds the same variable twice.")


@kernel(allocates=False)
def _first_with_repeat(scope: np.ndarray, start: np.ndarray) -> int:
    for factor in range(len(start) - 1):
        for slot in range(start[factor] + 1, start[factor + 1]):
            for earlier in range(max(start[factor], slot - _NEARBY), slot):
                if scope[earlier] == scope[slot]:
                    return factor
    return -1


def check_table_sizes(factors: Factors, n_labels: np.ndarray, n_costs: int) -> np.ndarray:
    """Return each table's size, having checked that its users agree on its shape and that the costs fit."""
    sizes = np.zeros(len(factors.table) + 1)
    fault = _measure_tables(*factors, n_labels, np.full(len(sizes), -1), sizes)
    n_tables = np.count_nonzero(sizes)
    if fault == _UNKNOWN_TABLE or sizes.argmin() != n_tables:
        raise InputError("table_numbers must count from 0 and use every table.")
    if fault == _UNLIKE_SHAPES:
        raise InputError("Factors that share a table must have the same label counts along their scopes.")
    if sizes.sum() != n_costs:
        raise InputError(f"The scopes need {sizes.sum():.0f} costs, but {n_costs} were given.")
    return sizes[:n_tables].astype(np.int64)


@kernel(allocates=False)
def _measure_tables(
    scope: np.ndarray, start: np.ndarray, table: np.ndarray, n_labels: np.ndarray, user: np.ndarray, sizes: np.ndarray
) -> int:
    """Fill in each table's first user and its size, which is a float so that it cannot wrap. Return any fault."""
    fault = 0
    for factor, number in enumerate(table):
        if not 0 <= number < len(table):
            return _UNKNOWN_TABLE
        if user[number] < 0:
            user[number], sizes[number] = factor, 1.0
            for slot in range(start[factor], start[factor + 1]):
                sizes[number] *= n_labels[scope[slot]]
        elif start[factor + 1] - start[factor] != start[user[number] + 1] - start[user[number]]:
            fault = _UNLIKE_SHAPES
        else:
            for slot in range(start[factor], start[factor + 1]):
                if n_labels[scope[slot]] != n_labels[scope[slot - start[factor] + start[user[number]]]]:
                    fault = _UNLIKE_SHAPES
    return fault
