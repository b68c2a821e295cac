"""Linear and all-different constraints on labels, in exact integers."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from polymrf.arrays import broadcast, finite_array, integer_array, ranges, real_array, starts_of
from polymrf.errors import InputError, UnsupportedModelError
from polymrf.model.checks import variable_array

EXEMPT = -1  # the value of a label that any number of variables may take
_ROW_BITS = 52  # so that every sum along a row is a float
TAME_BITS = 20  # smaller weights are kept as they are
_FEW_DIGITS, _SURE_DIGITS = 6, 1e15  # no two decimals of 15 digits round to one float


class Rows(NamedTuple):
    """Inequalities: row r's `weights`, over those of its `labels` that are taken, add up to at most ``limits[r]``.

    All are int64 below 2^53, and the weights are positive. Row r has entries ``start[r]:start[r + 1]``.
    """

    start: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    limits: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Scoped:
    """The labels of ``variables[i]`` have places ``start[i]:start[i + 1]`` in a constraint's arrays."""

    variables: np.ndarray  # increasing
    start: np.ndarray

    def taken(self, labels: np.ndarray) -> np.ndarray:
        """Return the places that a labelling of the whole model takes."""
        return self.start[:-1] + labels[self.variables]

    def columns(self, label_start: np.ndarray) -> np.ndarray:
        """Return each place's number among all of the model's labels."""
        return ranges(label_start[self.variables], self.n_labels)

    @cached_property
    def n_labels(self) -> np.ndarray:
        return self.start[1:] - self.start[:-1]


@dataclass(frozen=True, eq=False, repr=False)
class Linear(Scoped):
    """``lower <= the sum of the taken weights <= upper``, in integers. No weight is negative.

    The weights are int64 if every sum is below 2^52, and otherwise Python's integers.
    """

    weights: np.ndarray
    lower: int
    upper: int

    @classmethod
    def checked(cls, n_labels: np.ndarray, variables: ArrayLike, weights: ArrayLike, lower: Any, upper: Any) -> Linear:
        scope, _, given = _by_label(n_labels, variables, _numbers(weights, "weights", finite_array), "weights")
        low, high = (_limit(limit, name) for limit, name in ((lower, "lower"), (upper, "upper")))
        if low > high:
            raise InputError(f"lower is {lower}, which is above upper, {upper}.")
        whole, scale = _whole_multiples(given)
        plain = cls.normalised(
            scope, n_labels[scope], whole, *(x if isinstance(x, float) else x * scale for x in (low, high))
        )
        return plain._in_lowest_terms().tamed()

    @classmethod
    def normalised(cls, variables: np.ndarray, sizes: np.ndarray, whole: np.ndarray, lower: Any, upper: Any) -> Linear:
        """Take each variable's least weight out, and drop those left with none."""
        first = starts_of(sizes)[:-1]
        least = np.minimum.reduceat(whole, first)
        whole, floor = whole - least.repeat(sizes), int(least.sum())
        most = np.maximum.reduceat(whole, first)
        total, matters = int(most.sum()), most > 0
        whole = whole[matters.repeat(sizes)].astype(object if total >> _ROW_BITS else np.int64)
        # Limits out of reach become the nearest that say the same, which keeps them as small as the weights.
        low = math.ceil(min(max(lower, floor), floor + total + 1)) - floor
        high = math.floor(min(max(upper, floor - 1), floor + total)) - floor
        return cls(variables[matters], starts_of(sizes[matters]), whole, low, high)

    def _in_lowest_terms(self) -> Linear:
        if (divisor := int(np.gcd.reduce(self.weights))) <= 1:
            return self
        weights, lower, upper = self.weights // divisor, -(-self.lower // divisor), self.upper // divisor
        return self.normalised(self.variables, self.n_labels, weights, lower, upper)

    def tamed(self) -> Linear:
        """Shrink the weights that decide the matter alone, as they would drown the others in a solver's floats."""
        if not self.weights.max(initial=0) >> TAME_BITS:
            return self
        tamed = self
        for _ in range(2):  # the second time from the other side, on what each weight lacks of the largest
            total, lower, upper = int(tamed.most.sum()), tamed.lower, tamed.upper
            enough = min(lower if upper == total else (max(upper, 0) + 1) << (TAME_BITS // 2), total)
            weights = np.minimum(tamed.weights, enough)
            clipped = self.normalised(tamed.variables, tamed.n_labels, weights, lower, upper)
            (lacking, most), total = clipped.sides[1], int(clipped.most.sum())
            tamed = self.normalised(clipped.variables, clipped.n_labels, lacking, total - clipped.upper, most)
        return tamed._in_lowest_terms()

    def holds(self, labels: np.ndarray) -> bool:
        return bool(self.lower <= self.weights[self.taken(labels)].sum() <= self.upper)

    @property
    def can_break(self) -> bool:
        return self.lower > 0 or self.upper < self.most.sum()

    @cached_property
    def most(self) -> np.ndarray:
        """Each variable's largest weight."""
        return np.maximum.reduceat(self.weights, self.start[:-1])

    @cached_property
    def sides(self) -> list[tuple[np.ndarray, int]]:
        """The upper limit and the lower, each as weights and their largest sum. The second counts what is lacking."""
        lacking = self.most.repeat(self.n_labels) - self.weights
        return [(self.weights, self.upper), (lacking, int(self.most.sum()) - self.lower)]

    def rows(self, label_start: np.ndarray) -> Rows:
        """Return a row for each of the `sides`, which is empty if its limit cannot be passed.

        Weights of more than 52 bits lose their last ones, and so does the limit, which leaves the row valid.
        """
        total, columns = int(self.most.sum()), self.columns(label_start)
        shift, labels, weights, limits = max(total.bit_length() - _ROW_BITS, 0), [], [], []
        for side, limit in self.sides:
            side = (side >> shift).astype(np.int64) if limit < total else np.zeros(0, np.int64)
            used = side.nonzero()[0]
            labels.append(columns[used])
            weights.append(side[used])
            limits.append(max(limit >> shift, -1) if limit < total else 0)
        start = np.array([0, len(labels[0]), len(labels[0]) + len(labels[1])])
        return Rows(start, np.concatenate(labels), np.concatenate(weights), np.array(limits))

    def __repr__(self) -> str:
        return f"<Linear constraint on {len(self.variables):,} variables>"


@dataclass(frozen=True, eq=False, repr=False)
class Distinct(Scoped):
    """No two variables take labels with the same value, unless that is `EXEMPT`."""

    values: np.ndarray

    @classmethod
    def checked(
        cls, n_labels: np.ndarray, variables: ArrayLike, except_label: Any, values: ArrayLike | None
    ) -> Distinct:
        if values is None:
            values = np.arange(n_labels[variable_array(variables, len(n_labels), "variables")].max(initial=0))
        scope, start, named = _by_label(n_labels, variables, integer_array(values, "values"), "values")
        if named.min(initial=0) < EXEMPT:
            raise InputError(f"values holds {named.min()}. A value counts from 0, or is -1 to exempt its label.")
        if except_label is not None:
            exempt, most = integer_array(except_label, "except_label").ravel(), n_labels[scope].max(initial=0)
            if len(scope) and not ((exempt >= 0) & (exempt < most)).all():
                raise InputError(f"except_label must be among these variables' labels, 0 to {most - 1}, not {exempt}.")
            named[np.isin(ranges(np.zeros_like(scope), n_labels[scope]), exempt)] = EXEMPT
        return cls(scope, start, named)

    def holds(self, labels: np.ndarray) -> bool:
        used = np.sort(self.values[self.taken(labels)])
        return not np.any((used[1:] == used[:-1]) & (used[1:] != EXEMPT))

    @property
    def can_break(self) -> bool:
        return len(self.variables) > 1 and np.bincount(self.ranks + 1)[1:].max(initial=0) > 1

    @cached_property
    def ranks(self) -> np.ndarray:
        """The values, renumbered from 0 in increasing order with none missing. `EXEMPT` stays."""
        return np.unique(np.append(self.values, EXEMPT), return_inverse=True)[1][:-1] - 1

    def rows(self, label_start: np.ndarray) -> Rows:
        """Return a row for each rank: at most one of its labels is taken."""
        order = self.ranks.argsort(kind="stable")[np.count_nonzero(self.ranks == EXEMPT) :]
        sizes = np.bincount(self.ranks[order])
        return Rows(starts_of(sizes), self.columns(label_start)[order], np.ones_like(order), np.ones_like(sizes))

    def __repr__(self) -> str:
        return f"<Distinct constraint on {len(self.variables):,} variables>"


Constraint = Linear | Distinct


def refuse_constraints(model: Any, what: str) -> None:
    """Stop `what` from silently losing a model's constraints."""
    if getattr(model, "constraints", ()):
        raise UnsupportedModelError(
            f"{what} cannot keep the model's linear and all-different constraints. To drop them, pass "
            "model.without_constraints(), or --drop-constraints to the command convert."
        )


def _by_label(
    n_labels: np.ndarray, variables: ArrayLike, table: np.ndarray, name: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the variables in order, where each one's labels start, and the table's entries for those labels."""
    listed = variable_array(variables, len(n_labels), "variables")
    order = listed.ravel().argsort(kind="stable")
    scope = listed.ravel()[order]
    if (repeats := scope[1:] == scope[:-1]).any():
        raise InputError(f"variables lists variable {scope[1:][repeats][0]} twice.")
    sizes = n_labels[scope]
    most = int(sizes.max(initial=0))
    if len(scope) and (table.ndim == 0 or table.shape[-1] != most):
        raise InputError(f"{name} must have {most} entries along its last axis, one for each label, not {table.shape}.")
    if not len(scope):
        return scope, starts_of(sizes), np.zeros(0, table.dtype)
    table = broadcast(table, (*listed.shape, most), name).reshape(-1, most)[order]
    return scope, starts_of(sizes), table[np.arange(most) < sizes[:, None]]


def _numbers(values: Any, name: str, check: Any) -> np.ndarray:
    """Check an array, and keep the type that says what its numbers mean. Objects may be decimals or fractions."""
    floats, given = check(values, name), np.asarray(values)
    if given.dtype.kind == "f" and not isinstance(values, np.ndarray | np.generic) and np.any(abs(floats) >= 2**53):
        return np.array(values, object)  # numpy makes floats of a list with a huge integer in it
    return given.astype(np.int64) if given.dtype == bool else given


def _exact(number: Any) -> Fraction:
    """A float means its shortest decimal, which is how it prints."""
    return Fraction(int(number) if isinstance(number, int | np.integer) else str(number))


def _limit(limit: Any, name: str) -> Any:
    number = broadcast(_numbers(limit, name, real_array), (), name)[()]
    return float(number) if number in (-math.inf, math.inf) else _exact(number)


def _whole_multiples(numbers: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the numbers times a scale that makes them integers, and that scale. No sum of them can wrap around."""
    size = float(np.abs(numbers.astype(float)).max(initial=0.0))
    for scale in (10**digits for digits in range(_FEW_DIGITS + 1)):
        if size * scale >= min(_SURE_DIGITS, 2.0**61 / (len(numbers) + 1)) or numbers.dtype.kind == "O":
            break
        if numbers.dtype.kind in "iu":
            return numbers.astype(np.int64), 1
        if numbers.dtype == float and ((whole := np.rint(numbers * scale)) / scale == numbers).all():
            return whole.astype(np.int64), scale
    distinct, which = (numbers, ...) if numbers.dtype == object else np.unique(numbers, return_inverse=True)
    exact = [_exact(number) for number in distinct]
    scale = math.lcm(*{number.denominator for number in exact})
    return np.array([number.numerator * (scale // number.denominator) for number in exact], object)[which], scale
