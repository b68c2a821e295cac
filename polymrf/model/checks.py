"""Checks on the variables, scopes and labels that users pass to a model."""

import numpy as np
from numpy.typing import ArrayLike

from polymrf.arrays import first_entry, integer_array, run_products
from polymrf.errors import InputError
from polymrf.model.terms import Factors


def variable_array(variables: ArrayLike, n_variables: int, name: str) -> np.ndarray:
    """Return `variables` as int64 numbers of existing variables."""
    numbers = integer_array(variables, name)
    if np.asarray(variables).dtype == bool:
        raise InputError(f"{name} must hold variable numbers, not a mask; pass x[mask].")
    if numbers.size and (numbers.min() < 0 or numbers.max() >= n_variables):
        unknown = (numbers < 0) | (numbers >= n_variables)
        raise InputError(
            f"{first_entry(name, unknown)} names variable {numbers[unknown][0]}, "
            f"but the model has {n_variables} variables, numbered from 0."
        )
    return numbers


def check_labels(variables: np.ndarray, labels: np.ndarray, n_labels: np.ndarray, subject: str) -> None:
    wrong = (labels < 0) | (labels >= n_labels[variables])
    if wrong.any():
        variable, label = variables[wrong][0], labels[wrong][0]
        raise InputError(
            f"{subject} gives variable {variable} label {label}, but it has labels 0 to {n_labels[variable] - 1}."
        )


def check_scopes(factors: Factors, n_variables: int, name: str) -> None:
    """Refuse a scope that holds a variable twice."""
    arity = factors.arity
    if (arity == 2).all():
        repeats = np.flatnonzero(factors.scope[::2] == factors.scope[1::2])
    else:
        keys = np.sort(np.repeat(np.arange(len(arity)), arity) * n_variables + factors.scope)
        repeats = keys[1:][keys[1:] == keys[:-1]] // max(n_variables, 1)
    if len(repeats):
        scope = tuple(factors.scope[factors.start[repeats[0]] : factors.start[repeats[0] + 1]].tolist())
        where = f"{name}[{repeats[0]}]" if len(arity) > 1 else name
        raise InputError(f"{where} is {scope}, which holds the same variable twice.")


def check_table_sizes(factors: Factors, n_labels: np.ndarray, n_costs: int) -> np.ndarray:
    """Return each table's size, having checked that its users agree on its shape and that the costs fit."""
    numbers, first_user = np.unique(factors.table, return_index=True)
    if not np.array_equal(numbers, np.arange(len(numbers))):
        raise InputError("table_numbers must count from 0 and use every table.")
    if len(numbers) < len(factors.table):
        twins = factors.subset(first_user[factors.table])
        if not (
            np.array_equal(twins.start, factors.start) and (n_labels[twins.scope] == n_labels[factors.scope]).all()
        ):
            raise InputError("Factors that share a table must have the same label counts along their scopes.")
    sizes = run_products(n_labels[factors.scope], factors.arity)[first_user]
    if sizes.sum() != n_costs:
        raise InputError(f"The scopes need {sizes.sum():.0f} costs, but {n_costs} were given.")
    return sizes.astype(np.int64)
