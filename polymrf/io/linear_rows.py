"""Many linear constraints at once, brought to the form that `Model.add_constraint` gives one."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from polymrf.arrays import ranges, require_memory, starts_of
from polymrf.model.constraints import TAME_BITS, Linear

_FLOAT_SUMS, _INTEGER_SUMS = 2**52, 2.0**61


class Summands(NamedTuple):
    """Row ``rows[k]`` gains ``weights[k]`` if ``variables[k]`` has ``labels[k]``. Weights are integers of any size."""

    rows: np.ndarray
    variables: np.ndarray
    labels: np.ndarray
    weights: np.ndarray


class LinearRows(NamedTuple):
    """Row r has the variables ``first[r]:first[r + 1]``, and the k-th of all has the weights from ``start[k]``."""

    first: np.ndarray
    variables: np.ndarray
    start: np.ndarray
    weights: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    total: np.ndarray

    @property
    def arity(self) -> np.ndarray:
        return np.diff(self.first)

    def constraints(self, rows: np.ndarray) -> list[Linear]:
        first, count = self.first[rows], self.arity[rows] + 1
        starts = self.start[ranges(first, count)] - self.start[first].repeat(count)
        columns = first, count, starts_of(count)[:-1], self.start[first], self.start[first + count - 1]
        constraints, is_large = [], self.weights.dtype == object
        for head, length, place, begin, end, lower, upper, total in zip(
            *(column.tolist() for column in (*columns, self.lower[rows], self.upper[rows], self.total[rows])),
            strict=True,
        ):
            weights = self.weights[begin:end]
            if is_large or total >= _FLOAT_SUMS:
                weights = weights.astype(object if total >= _FLOAT_SUMS else np.int64)
            scope = self.variables[head : head + length - 1]
            constraint = Linear(scope, starts[place : place + length], weights, lower, upper)
            constraints.append(constraint.tamed() if total >> TAME_BITS else constraint)
        return constraints

    def truth_tables(self, rows: np.ndarray, arity: int) -> tuple[np.ndarray, np.ndarray]:
        """For rows on this many binary variables, return the scopes, and which labellings of each satisfy it."""
        entries, sums = self.first[rows, None] + np.arange(arity), np.zeros((len(rows), 1), self.weights.dtype)
        for places in self.start[entries].T:
            sums = (sums[:, :, None] + self.weights[places[:, None, None] + np.arange(2)]).reshape(len(rows), -1)
        holds = (sums >= self.lower[rows, None]) & (sums <= self.upper[rows, None])
        return self.variables[entries], holds.reshape(len(rows), *[2] * arity)


def linear_rows(
    n_labels: np.ndarray, summands: Summands, limits: np.ndarray, at_least: np.ndarray, at_most: np.ndarray
) -> LinearRows:
    """Each row's sum must be at least its limit, at most that, or both."""
    count, base = len(limits), max(len(n_labels), 1)
    given = summands.weights, limits
    is_large = any(part.dtype == object or np.abs(part).sum(dtype=float) >= _INTEGER_SUMS for part in given)
    integer = object if is_large else np.int64
    keys, entry = np.unique(summands.rows * base + summands.variables, return_inverse=True)
    row, variables = np.divmod(keys, base)
    sizes = n_labels[variables]
    require_memory(32 * sizes.sum(dtype=float), "Holding the constraints")
    start = starts_of(sizes)
    weights = np.zeros(start[-1], integer)
    np.add.at(weights, start[entry] + summands.labels, summands.weights.astype(integer))
    least = np.minimum.reduceat(weights, start[:-1])
    weights -= least.repeat(sizes)
    most = np.maximum.reduceat(weights, start[:-1])

    floor, total, divisor = np.zeros((3, count), integer)
    np.add.at(floor, row, least)
    np.add.at(total, row, most)
    leads = np.flatnonzero(np.diff(row, prepend=-1))
    divisor[row[leads]] = np.gcd.reduceat(weights, start[leads])
    divisor[divisor == 0] = 1
    if (divisor > 1).any():
        weights //= divisor[row].repeat(sizes)
    total, excess, matters = total // divisor, limits.astype(integer) - floor, most > 0
    lower = np.where(at_least, np.clip(-(-excess // divisor), 0, total + 1), 0)
    upper = np.where(at_most, np.clip(excess // divisor, -1, total), total)
    first, kept = starts_of(np.bincount(row[matters], minlength=count)), weights[matters.repeat(sizes)]
    return LinearRows(first, variables[matters], starts_of(sizes[matters]), kept, lower, upper, total)
