"""The pairwise costs that users name, and how each is checked and stored."""

from __future__ import annotations  # keeps the signatures in help() short

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from polymrf.arrays import broadcast, first_entry, real_array, starts_of
from polymrf.errors import InputError
from polymrf.kernels import kernel
from polymrf.kernels.hints import unchecked
from polymrf.model.blocks import table_block
from polymrf.model.checks import check_scopes
from polymrf.model.costs import LARGEST_COST, cost_array
from polymrf.model.kinds import Linear, Quadratic, ScaledProfile, ScaledTable
from polymrf.model.terms import Factors, Pairs, Tables

# The number of each distinct table that structured pairs use, by its shape and bytes.
SharedTables = dict[tuple[tuple[int, ...], bytes], int]


class StructuredCost(ABC):
    """A pairwise cost that is stored without a table for each edge."""

    @abstractmethod
    def _stored(self, n_labels: np.ndarray, ends: np.ndarray, shared: SharedTables) -> Pairs:
        """Return the pairs, lower variable first. Add any tables to `shared`, once nothing can fail."""


@dataclass(frozen=True, eq=False)
class Potts(StructuredCost):
    """The cost ``weight * (a != b)``; `weight` is a number or one per edge, of either sign.

    Examples
    --------
    >>> import polymrf as pm
    >>> model = pm.Model()
    >>> model.add_pairwise([model.add_variables(2, labels=5)], pm.Potts(2))
    >>> model.energy([0, 0]), model.energy([0, 4])
    (0.0, 2.0)
    """

    weight: ArrayLike = 1.0
    cap: ClassVar[float] = 1.0

    def _stored(self, n_labels: np.ndarray, ends: np.ndarray, shared: SharedTables) -> Pairs:
        return _truncated_pairs(n_labels, ends, Linear, self.weight, self.cap)


@dataclass(frozen=True, eq=False)
class TruncatedLinear(StructuredCost):
    """The cost ``weight * min(abs(a - b), cap)``; `weight` and `cap` are numbers or one per edge.

    Examples
    --------
    >>> import polymrf as pm
    >>> model = pm.Model()
    >>> model.add_pairwise([model.add_variables(2, labels=5)], pm.TruncatedLinear(2, cap=3))
    >>> model.energy([0, 2]), model.energy([0, 4])
    (4.0, 6.0)
    """

    weight: ArrayLike = 1.0
    cap: ArrayLike = np.inf

    def _stored(self, n_labels: np.ndarray, ends: np.ndarray, shared: SharedTables) -> Pairs:
        return _truncated_pairs(n_labels, ends, Linear, self.weight, self.cap)


@dataclass(frozen=True, eq=False)
class TruncatedQuadratic(StructuredCost):
    """The cost ``weight * min((a - b)**2, cap)``; `weight` and `cap` are numbers or one per edge.

    Examples
    --------
    >>> import polymrf as pm
    >>> model = pm.Model()
    >>> model.add_pairwise([model.add_variables(2, labels=5)], pm.TruncatedQuadratic(2, cap=5))
    >>> model.energy([0, 2]), model.energy([0, 4])
    (8.0, 10.0)
    """

    weight: ArrayLike = 1.0
    cap: ArrayLike = np.inf

    def _stored(self, n_labels: np.ndarray, ends: np.ndarray, shared: SharedTables) -> Pairs:
        return _truncated_pairs(n_labels, ends, Quadratic, self.weight, self.cap)


@dataclass(frozen=True, eq=False)
class Scaled(StructuredCost):
    """The cost ``weight * table[a, b]``, with one (K, L) table for all edges. Its rows are the first variable's.

    `weight` is a number or one per edge, of either sign. An infinite entry forbids, even at weight 0. An infinite
    weight forbids the positive entries, and leaves the zeros free. A product of -inf is refused.

    Examples
    --------
    >>> import polymrf as pm
    >>> model = pm.Model()
    >>> x = model.add_variables(3, labels=3)
    >>> huber = [[0, 0.5, 1.5], [0.5, 0, 0.5], [1.5, 0.5, 0]]
    >>> model.add_pairwise([[0, 1], [1, 2]], pm.Scaled(huber, weight=[2, 10]))
    >>> model.energy([0, 2, 1])
    8.0
    """

    table: ArrayLike
    weight: ArrayLike = 1.0

    def _stored(self, n_labels: np.ndarray, ends: np.ndarray, shared: SharedTables) -> Pairs:
        table, count = cost_array(self.table, "table"), len(ends)
        if table.ndim != 2 or not table.size:
            raise InputError(f"Scaled takes one table of shape (K, L), not {table.shape}.")
        table_block(n_labels, ends, table, "edges")  # for its checks
        weight = broadcast(cost_array(self.weight, "weight"), (count,), "weight")
        _check_products(table, weight)
        kind, cap, table = ScaledTable.number, 1, table + 0.0  # so that -0.0 and 0.0 make the same table
        if (profile := _profile_of(table)) is not None:
            kind, cap, table = ScaledProfile.number, len(profile) - 1, profile
        # Signs and infinities move into variants of the table, so that weights are finite and not negative.
        only_forbids = (weight == 0) & np.isinf(table).any()
        variants = table, 0.0 - table, np.where(table == np.inf, np.inf, 0.0), np.where(table > 0, np.inf, 0.0)
        variant = 2 * np.select([weight < 0, only_forbids, weight == np.inf], [1, 2, 3]) + (ends[:, 0] > ends[:, 1])
        numbers = np.zeros(2 * len(variants), np.int64)
        for used in np.flatnonzero(np.bincount(variant)):
            values = variants[used // 2].T if used % 2 else variants[used // 2]
            numbers[used] = shared.setdefault((values.shape, values.tobytes()), len(shared))
        weight = np.where(only_forbids | (weight == np.inf), 1.0, np.abs(weight))
        ends = np.column_stack([np.minimum(*ends.T), np.maximum(*ends.T)])
        return Pairs(ends, np.full(count, kind, np.uint8), weight, np.full(count, float(cap)), numbers[variant])


def shared_block(shared: SharedTables) -> tuple[Factors, Tables]:
    """Return the shared tables as a block with no factors."""
    tables = [np.frombuffer(values) for _, values in shared]
    no_factors = Factors(np.zeros(0, np.int64), np.zeros(1, np.int64), np.zeros(0, np.int64))
    return no_factors, Tables(np.concatenate(tables), starts_of(np.array([len(table) for table in tables])))


def pairwise_tables(cost: Any) -> np.ndarray:
    """Return a cost that is not a `StructuredCost` as an array."""
    try:
        return cost_array(cost, "cost")
    except InputError:
        if hasattr(cost, "__array__") or (isinstance(cost, Sequence) and not isinstance(cost, str)):
            raise
    known = ", ".join(f"{kind.__name__}(...)" for kind in StructuredCost.__subclasses__())
    given = (
        f"the class {cost.__name__} itself" if isinstance(cost, type) else f"an object of type {type(cost).__name__}"
    )
    raise InputError(f"cost must be a table of numbers or one of {known}, not {given}.")


def _check_products(table: np.ndarray, weight: np.ndarray) -> None:
    largest = np.abs(table).max(initial=0.0, where=table < np.inf)
    with np.errstate(over="ignore"):
        too_large = np.abs(np.where(weight < np.inf, weight, 0.0)) * largest > LARGEST_COST
    for wrong, fault in (
        ((weight < 0) & (table.max() == np.inf), "times an infinite entry of the table is -inf"),
        (
            (weight == np.inf) & (table.min() < 0),
            "times a negative entry of the table is -inf",
        ),
        (too_large, f"makes a cost larger than {LARGEST_COST}"),
    ):
        if wrong.any():
            raise InputError(f"{first_entry('weight', wrong)} {fault}.")


def _profile_of(table: np.ndarray) -> np.ndarray | None:
    """Return the entries by |a - b|, up to where they level off, or None if the table depends on more."""
    profile, shorter = (table[0], table[:, 0]) if table.shape[1] >= table.shape[0] else (table[:, 0], table[0])
    if (table[1:, 1:] != table[:-1, :-1]).any() or (shorter != profile[: len(shorter)]).any():
        return None
    return profile[: np.flatnonzero(profile != profile[-1]).max(initial=-1) + 2]


def _truncated_pairs(
    n_labels: np.ndarray, ends: np.ndarray, kind: type[Linear], weight: ArrayLike, cap: ArrayLike
) -> Pairs:
    """Put the lower variable first, and lower each cap to its edge's largest distance."""
    count = len(ends)
    weight, cap = cost_array(weight, "weight"), real_array(cap, "cap")
    if cap.size and cap.min() < 0:
        raise InputError(f"{first_entry('cap', cap < 0)} is negative.")
    kinds, table = np.full(count, kind.number, np.uint8), np.full(count, -1)
    pairs = Pairs(np.empty((count, 2), np.int64), kinds, np.empty(count), np.empty(count), table)
    pairs.weight[:], pairs.cap[:] = broadcast(weight, (count,), "weight"), broadcast(cap, (count,), "cap")
    has_loop = _copy_in_order(np.require(ends, requirements=["C", "W"]), pairs.ends)
    # A cap of 1 stays, unless both variables have one label. Reading all the counts is quick beside many edges.
    if not has_loop and cap.ndim == 0 and cap == 1 and len(n_labels) <= 4 * count and n_labels.min(initial=2) > 1:
        return pairs
    faulty = _normalise_pairs(n_labels, kind.power == 2, pairs.ends, pairs.weight, pairs.cap)
    if faulty >= 0:
        check_scopes(Factors(ends.ravel(), np.arange(0, 2 * count + 1, 2), table), "edges")
        raise InputError(f"weight[{faulty}] makes a cost larger than {LARGEST_COST}.")
    return pairs


@kernel(allocates=False)
def _copy_in_order(given: np.ndarray, out: np.ndarray) -> bool:
    """Copy edges with the lower variable first, and say whether any is a loop."""
    source, ends, has_loop = unchecked(given, 0), unchecked(out, 0), False
    for edge in range(len(given)):
        u, v = source[2 * edge], source[2 * edge + 1]
        ends[2 * edge], ends[2 * edge + 1], has_loop = min(u, v), max(u, v), has_loop | (u == v)
    return has_loop


@kernel(allocates=False)
def _normalise_pairs(n_labels: np.ndarray, squared: bool, ends: np.ndarray, weight: np.ndarray, cap: np.ndarray) -> int:
    """Work in place, and return the first edge that is a loop or whose cost is too large; -1 if none is."""
    for edge in range(len(ends)):
        low, high = ends[edge, 0], ends[edge, 1]
        farthest = max(n_labels[low], n_labels[high]) - 1.0
        cap[edge] = min(cap[edge], farthest * farthest if squared else farthest)
        if cap[edge] == 0:
            weight[edge], cap[edge] = 0.0, 1.0
        if low == high or (weight[edge] < np.inf and abs(weight[edge]) * cap[edge] > LARGEST_COST):
            return edge
    return -1
