"""What several constraints say together: their rows, the labels that they leave, and their form on fewer labels."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polymrf.arrays import ranges, starts_of
from polymrf.kernels.buckets import bucket_order
from polymrf.model.constraints import EXEMPT, Constraint, Distinct, Linear, Rows


class RowSet(NamedTuple):
    """The constraints' `Rows` that a labelling could break. Row r is row ``place[r]`` of constraint ``owner[r]``."""

    start: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    limits: np.ndarray
    owner: np.ndarray
    place: np.ndarray

    @property
    def row(self) -> np.ndarray:
        """Each entry's."""
        return np.repeat(np.arange(len(self.limits)), self.start[1:] - self.start[:-1])

    def overuse(self, x: np.ndarray) -> np.ndarray:
        """Return each row's left side less its limit, given the labels' flat pseudomarginals."""
        return np.bincount(self.row, self.weights * x[self.labels], len(self.limits)) - self.limits

    def overuse_by(self, labels: np.ndarray, label_start: np.ndarray) -> np.ndarray:
        taken = np.zeros(label_start[-1])
        taken[label_start[:-1] + labels] = 1.0
        return self.overuse(taken)


def row_set(constraints: Sequence[Constraint], label_start: np.ndarray) -> RowSet:
    none = np.zeros(0, np.int64)
    parts = [constraint.rows(label_start) for constraint in constraints] or [Rows(np.zeros(1, np.int64), *[none] * 3)]
    sizes = np.concatenate([part.start[1:] - part.start[:-1] for part in parts])
    labels, weights, limits = (np.concatenate([part[field] for part in parts]) for field in (1, 2, 3))
    counts = np.array([len(part.limits) for part in parts])
    owner = np.repeat(np.arange(len(parts)), counts)
    place = np.arange(len(owner)) - starts_of(counts)[owner]
    kept = np.bincount(np.repeat(np.arange(len(sizes)), sizes), weights, len(sizes)) > limits
    entries = kept.repeat(sizes)
    return RowSet(starts_of(sizes[kept]), labels[entries], weights[entries], limits[kept], owner[kept], place[kept])


def propagated(constraints: Sequence[Constraint], label_start: np.ndarray, allowed: np.ndarray) -> list[int]:
    """Unmark labels until each one left meets each constraint with some of the others (bounds consistency).

    Return the constraints that unmarked any, in order. If no labelling is left, so is no label of some variable.
    """
    scopes = [constraint.variables for constraint in constraints]
    links, start = bucket_order(np.concatenate([np.zeros(0, np.int64), *scopes]), len(label_start) - 1)
    owners = np.repeat(np.arange(len(scopes)), list(map(len, scopes)))[links]
    used, waiting, is_waiting = list[int](), deque(range(len(scopes))), np.ones(len(scopes), bool)
    while waiting:
        constraint = constraints[number := waiting.popleft()]
        columns, is_waiting[number] = constraint.columns(label_start), False
        if (left := _supported(constraint, allowed[columns])) is None:
            allowed[:] = False
            return [*used, number]
        if (lost := left != allowed[columns]).any():
            used.append(number)
            allowed[columns] = left
            changed = constraint.variables[np.logical_or.reduceat(lost, constraint.start[:-1])]
            woken = np.unique(owners[ranges(start[changed], start[changed + 1] - start[changed])])
            waiting.extend(woken[~is_waiting[woken]].tolist())
            is_waiting[woken] = True
    return used


def restricted_constraints(
    constraints: Sequence[Constraint], label_start: np.ndarray, allowed: np.ndarray
) -> list[Constraint]:
    """Renumber them for the graph of these labels, without the variables left with one. Propagate first."""
    counts = np.add.reduceat(allowed, label_start[:-1], dtype=np.int64)
    place, new = np.cumsum(counts > 1) - 1, list[Constraint]()
    for old in constraints:
        stays, sizes = allowed[old.columns(label_start)], counts[old.variables]
        if isinstance(old, Linear):
            new.append(Linear.normalised(place[old.variables], sizes, old.weights[stays], old.lower, old.upper))
        else:
            free = sizes > 1
            values = old.values[stays][free.repeat(sizes)]
            new.append(Distinct(place[old.variables[free]], starts_of(sizes[free]), values))
    return new


def _supported(constraint: Constraint, left: np.ndarray) -> np.ndarray | None:
    first, sizes = constraint.start[:-1], constraint.n_labels
    if isinstance(constraint, Distinct):
        ranks = constraint.ranks
        is_forced = left & (np.add.reduceat(left, first) == 1).repeat(sizes) & (ranks != EXEMPT)
        takers = np.bincount(ranks[is_forced], minlength=ranks.max(initial=0) + 2)  # `EXEMPT` reads the last, a 0
        left = left & (takers[ranks] == is_forced)
    else:
        for weights, limit in constraint.sides:
            lightest = np.minimum.reduceat(np.where(left, weights, weights.max(initial=0)), first)
            if (room := limit - lightest.sum()) < 0:
                return None
            left = left & (weights - lightest.repeat(sizes) <= room)
    return left if np.logical_or.reduceat(left, first).all() else None
