"""The ways in which a pairwise cost is stored: one class for each, which the rest of the library asks.

Methods take all of a graph's `pairs`, and `which` of them are of this kind. A merged graph has finite weights, so
only the tables in its pool can forbid.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from polymrf.kernels import forms, kernel, pairwise
from polymrf.kernels.sums import all_whole
from polymrf.model.terms import Pairs, Tables

Which = slice | np.ndarray


class Limits(NamedTuple):
    """One entry for each table, or for each term."""

    least: np.ndarray
    most: np.ndarray  # the largest finite entry, if there is one
    forbids: np.ndarray


class Kind(ABC):
    number: int  # in `Pairs.kind`, and in `pair_cost`
    form: int  # in which message passing holds it
    weighted: bool  # whether `weight` multiplies the cost, so that equal caps and tables merge by adding weights
    by_distance: bool  # whether the cost depends on |a - b| alone

    @abstractmethod
    def fill_limits(self, pairs: Pairs, which: Which, tables: Limits, out: Limits) -> None:
        """Write these pairs' limits to `out`, just as `pair_cost` rounds them, given those of the pool's `tables`."""

    @abstractmethod
    def steps(self, pairs: Pairs, which: Which, table_step: np.ndarray) -> list[np.ndarray]:
        """Return numbers of which any two of a pair's costs differ by a sum of whole multiples.

        `table_step` is such a number for each table. If the pool is whole, and these are for steps of 1, so are
        the costs.
        """

    def is_submodular(self, pairs: Pairs, which: Which, n_labels: np.ndarray) -> bool | None:
        """Whether the parameters show all these costs to be submodular; None if the entries must decide."""
        return None


class Table(Kind):
    """``table[a, b]``."""

    number, form, weighted, by_distance = pairwise.TABLE, forms.TILES, False, False

    def fill_limits(self, pairs: Pairs, which: Which, tables: Limits, out: Limits) -> None:
        numbers = pairs.table[which]
        for given, column in zip(tables, out, strict=True):
            given.take(numbers, 0, column, "clip")  # the default mode would make a copy

    def steps(self, pairs: Pairs, which: Which, table_step: np.ndarray) -> list[np.ndarray]:
        return [table_step[pairs.table[which]]]


class Profile(Table):
    """``table[|a - b|]``, for sums of different costs by distance on one edge."""

    number, form, weighted, by_distance = pairwise.PROFILE, forms.LISTED, False, True


class Linear(Kind):
    """``weight * min(|a - b|, cap)``, where the cap is positive and at most the largest distance, unless that is 0."""

    number, form, weighted, by_distance = pairwise.LINEAR, forms.RAMP, True, True
    power = 1

    def fill_limits(self, pairs: Pairs, which: Which, tables: Limits, out: Limits) -> None:
        farthest = np.multiply(pairs.weight[which], pairs.cap[which], out=out.most)
        np.minimum(farthest, 0.0, out=out.least)
        np.maximum(farthest, 0.0, out=out.most)
        out.forbids.fill(False)

    def steps(self, pairs: Pairs, which: Which, table_step: np.ndarray) -> list[np.ndarray]:
        return [pairs.weight[which], pairs.weight[which] * pairs.cap[which]]

    def is_submodular(self, pairs: Pairs, which: Which, n_labels: np.ndarray) -> bool:
        weight, farthest = pairs.weight[which], n_labels[pairs.ends[which]].max(axis=1) - 1
        return bool(((weight == 0) | ((weight > 0) & (pairs.cap[which] >= farthest**self.power))).all())


class Quadratic(Linear):
    """``weight * min((a - b)**2, cap)``, likewise."""

    number, form, weighted, by_distance = pairwise.QUADRATIC, forms.BOWL, True, True
    power = 2


class ScaledTable(Table):
    """``weight * table[a, b]``. The weight is never negative, and is positive if the table forbids."""

    number, form, weighted, by_distance = pairwise.SCALED_TABLE, forms.SCALED_ROWS, True, False

    def fill_limits(self, pairs: Pairs, which: Which, tables: Limits, out: Limits) -> None:
        super().fill_limits(pairs, which, tables, out)
        out.least[:] *= pairs.weight[which]
        out.most[:] *= pairs.weight[which]

    def steps(self, pairs: Pairs, which: Which, table_step: np.ndarray) -> list[np.ndarray]:
        return [pairs.weight[which] * table_step[pairs.table[which]]]


class ScaledProfile(ScaledTable):
    """``weight * table[min(|a - b|, cap)]``, likewise."""

    number, form, weighted, by_distance = pairwise.SCALED_PROFILE, forms.SCALED_BAND, True, True


KINDS = {kind.number: kind for kind in (Table(), Linear(), Quadratic(), Profile(), ScaledTable(), ScaledProfile())}


def kinds_of(pairs: Pairs) -> list[tuple[Kind, Which]]:
    """Return each kind that occurs, with the pairs that have it."""
    if not len(pairs.kind):
        return []
    if (only := KINDS.get(_only_value(pairs.kind))) is not None:
        return [(only, slice(None))]
    found = {number: which for number in range(int(pairs.kind.max()) + 1) if (which := pairs.kind == number).any()}
    if unknown := found.keys() - KINDS.keys():
        raise NotImplementedError(f"Kind {min(unknown)} of pairwise cost has no class in polymrf.model.kinds.")
    return [(KINDS[number], which) for number, which in found.items()]


@kernel(allocates=False)
def _only_value(values: np.ndarray) -> int:
    """Return the value that all entries have, or -1."""
    are_alike = True
    for item in range(len(values)):
        are_alike &= values[item] == values[0]
    return values[0] if are_alike else -1


def by_pair(pairs: Pairs, ask: Callable[[Kind, Which], ArrayLike], dtype: type) -> np.ndarray:
    """Return each pair's answer to a question for its kind."""
    answers: np.ndarray = np.empty(len(pairs.kind), dtype)
    for kind, which in kinds_of(pairs):
        answers[which] = ask(kind, which)
    return answers


def has_whole_pairs(pairs: Pairs, tables: Tables) -> bool:
    """Whether the pool and the pairs' costs are all whole numbers."""
    if not all_whole(tables.values):
        return False
    for kind, which in kinds_of(pairs):
        if kind.weighted and not all(map(all_whole, kind.steps(pairs, which, np.ones(len(tables.start))))):
            return False
    return True


def multiplied_tables(pairs: Pairs, tables: Tables) -> np.ndarray:
    """Mark the tables whose entries are no costs until a weight multiplies them."""
    marks = np.zeros(len(tables.start) - 1, bool)
    for kind, which in kinds_of(pairs):
        if kind.weighted:
            numbers = pairs.table[which]
            marks[numbers[numbers >= 0]] = True
    return marks
