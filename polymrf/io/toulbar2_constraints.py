"""A model's constraints as toulbar2's `knapsackv` and `alldiff` functions, for the WCSP and CFN writers."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from polymrf.arrays import ranges
from polymrf.errors import UnsupportedModelError
from polymrf.model import Model
from polymrf.model.constraints import EXEMPT, Distinct, Linear

_LARGEST_SUM = 2**62


class Knapsack(NamedTuple):
    """The weights of the (variable, label, weight) `items` that are taken add up to at least `capacity`."""

    scope: list[int]
    capacity: int
    items: list[tuple[int, int, int]]


class AllDifferent(NamedTuple):
    """No name is taken twice, unless the first variable that has one of the `excepted` labels calls it so."""

    scope: list[int]
    excepted: list[int]


def as_functions(model: Model, label_names: Callable[[int], Sequence[Hashable]]) -> Iterator[Knapsack | AllDifferent]:
    """`label_names` gives what each label of a variable is called in the file."""
    for constraint in model.constraints:
        owners = constraint.variables.repeat(constraint.n_labels)
        labels = ranges(np.zeros_like(constraint.variables), constraint.n_labels)
        if isinstance(constraint, Linear):
            total, used = int(constraint.most.sum()), np.flatnonzero(constraint.weights)
            if total >= _LARGEST_SUM:
                raise UnsupportedModelError("A constraint's weights need over 62 bits as whole numbers. Round them.")
            for sign, limit, binds in (
                (1, constraint.lower, constraint.lower > 0),
                (-1, constraint.upper, constraint.upper < total),
            ):
                if binds and len(used):
                    yield _knapsack(owners[used], labels[used], sign * constraint.weights[used], sign * limit)
        elif len(constraint.variables) > 1:
            names = [label_names(variable) for variable in constraint.variables.tolist()]
            if (excepted := _excepted(constraint, names)) is not None:
                yield AllDifferent(constraint.variables.tolist(), excepted)
                continue
            order = constraint.ranks.argsort(kind="stable")
            for start, end in pairwise(constraint.ranks[order].searchsorted(np.arange(constraint.ranks.max() + 2))):
                if owners[(used := order[start:end])[0]] != owners[used[-1]]:
                    yield _knapsack(owners[used], labels[used], np.full(len(used), -1), -1)


def with_constant_constraints(model: Model) -> Model:
    """A constraint that no label affects has no scope to be written on. If it fails, an infinite constant says so."""
    if all(len(constraint.variables) or constraint.holds(constraint.variables) for constraint in model.constraints):
        return model
    model = model.copy()
    model.add_constant(np.inf)
    return model


def _knapsack(variables: np.ndarray, labels: np.ndarray, weights: np.ndarray, capacity: int) -> Knapsack:
    items = list(zip(variables.tolist(), labels.tolist(), weights.tolist(), strict=True))
    return Knapsack(list(dict.fromkeys(variables.tolist())), capacity, items)


def excepted_names(names: Sequence[Sequence[Hashable]]) -> list[Hashable]:
    """Return the name that each label stands for, in a list of exceptions for variables with these labels' names."""
    meant: list[Hashable] = []
    for own in names:
        meant += own[len(meant) :]
    return meant


def _excepted(constraint: Distinct, names: list[Sequence[Hashable]]) -> list[int] | None:
    """Return the exceptions with which distinct names mean the same as the constraint, or None if there are none."""
    pairs = set(zip((name for own in names for name in own), constraint.values.tolist(), strict=True))
    exempt = {name for name, value in pairs if value == EXEMPT}
    values, meant = {value for _, value in pairs} - {EXEMPT}, excepted_names(names)
    if len(dict(pairs)) == len(pairs) == len(values) + len(exempt) and exempt <= set(meant):
        return sorted(meant.index(name) for name in exempt)
    return None
