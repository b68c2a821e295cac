"""Rules for a quadratic form in spins: writing the costs as one, branching, and the semidefinite bound."""

from dataclasses import dataclass, replace

import numpy as np

from polymrf.arrays import starts_of
from polymrf.certificates.rules.cases import Case, Conditions, Derivation, Tables
from polymrf.certificates.rules.layout import Layout, require, require_below, require_runs
from polymrf.certificates.rules.rounding import add_down, sum_down
from polymrf.kernels import kernel

_EPSILON, _LARGEST = 2.0**-52, 2.0**200
_UNDERFLOW = 2.0**-400  # more than all that gradual underflow can add to a factorisation of numbers below `_LARGEST`


@dataclass(eq=False)
class Spins(Case):
    """The sum over p > q of ``cost[p, q] * s[p] * s[q]``, where s[p] is ``sign[p]`` times its `leader`'s free spin."""

    cost: np.ndarray
    leader: np.ndarray
    sign: np.ndarray

    def merged(self) -> tuple[np.ndarray, np.ndarray, float]:
        """Return each spin's row, the symmetric matrix of the form on the leaders, and the most that it is out by."""
        leaders, row = np.unique(self.leader, return_inverse=True)
        self.meter.spend(self.cost.size)
        half = np.zeros((len(leaders), len(leaders)))
        size = _merge(self.cost, row, self.sign, half)
        return row, half + half.T, (2 * len(row) + 2) * _EPSILON * size

    def bound(self) -> float:
        _, matrix, error = self.merged()
        diagonal = matrix.diagonal().copy()
        np.fill_diagonal(matrix, 0.0)
        return sum_down(diagonal, -np.abs(matrix).ravel(), -error)


def spins(case: Tables, labels: np.ndarray, unit: float, costs: np.ndarray) -> Derivation:
    """Split off `unit` times a quadratic form in these labels' indicators. Each table pays the least that it has left.

    An indicator is ``(1 + s[0] * s[p]) / 2`` for spins s, which the subcase lets have either sign.
    """
    layout, size = case.layout, len(labels) + 1
    require_below(labels, layout.label_start[-1], "labels")
    require((np.diff(labels) > 0).all(), "The labels do not increase.")
    require(len(costs) == size * (size - 1) // 2, "The length of costs is wrong.")
    require(np.frexp(unit)[0] == 0.5, "The unit is not a power of two.")
    require(np.abs(costs).max(initial=0.0) < _LARGEST, "A cost is too large.")
    case.meter.spend(len(case.cost))
    form = np.zeros(case.meter.allocate(size * size)).reshape(size, size)
    form[np.tri(size, k=-1, dtype=bool)] = costs
    with np.errstate(over="ignore", under="ignore"):
        unpaid = form * unit
    require(np.array_equal(unpaid / unit, form), "A cost times the unit is not exact.")
    _subtract(layout, np.append(-1, labels), 1 + np.searchsorted(labels, layout.label_start), unpaid, case.cost)
    remainder = np.minimum.reduceat(case.cost, layout.start[:-1]), *case.constants, -unpaid[unpaid > 0]
    form[:, 0] *= 2
    form /= 4
    constant = sum_down(form[form != 0], -2 * (size + 2) * _EPSILON * np.abs(form).sum(), -_UNDERFLOW)
    form[1:, 0] += form[1:, 1:].sum(axis=0) + form[1:, 1:].sum(axis=1)
    bound = sum_down(constant, (yield Spins(layout, case.meter, Conditions(), form, np.arange(size), np.ones(size))))
    return sum_down(*remainder, np.nextafter(unit * bound, -np.inf))


def merge(case: Spins, pair: np.ndarray, first_agree: bool) -> Derivation:
    """Bound the spins in which these two agree, and those in which they differ."""
    require(len(pair) == 2, "A merge takes two spins.")
    require_below(pair, len(case.sign), "pair")
    (kept, lost), relative = case.leader[pair], case.sign[pair].prod()
    require(kept != lost, "The spins are already merged.")
    case.meter.spend(len(case.sign))
    follows, bound = case.leader == lost, np.inf
    for turn in (relative, -relative) if first_agree else (-relative, relative):
        leader, sign = np.where(follows, kept, case.leader), np.where(follows, turn * case.sign, case.sign)
        bound = min(bound, (yield replace(case, leader=leader, sign=sign)))
    return bound


def semidefinite(
    case: Spins, diagonal: np.ndarray, multipliers: np.ndarray, sizes: np.ndarray, members: np.ndarray
) -> float:
    """Charge that an odd number of spins have a sum whose square is at least 1, and add multiples of s[p]^2 = 1.

    Call the form's matrix A. If Cholesky's method ends on it in floats, then A + E is semidefinite for some E with
    ``|E[p, q]| <= g * sqrt(A[p, p] * A[q, q])``, where g is about (n + 1) times the unit roundoff, whatever the order
    of the sums (Higham, Accuracy and Stability of Numerical Algorithms, section 10.1). So the form is at least
    -g times the square of the sum of those roots.
    """
    require(len(diagonal) == len(case.sign) and len(multipliers) == len(sizes), "An argument's length is wrong.")
    require_runs(sizes, len(members), "members")
    require_below(members, 2 * len(case.sign), "members")
    require((sizes % 2).all() and (multipliers >= 0).all(), "A size is even, or a multiplier is negative.")
    (row, matrix, error), squares = case.merged(), np.square(sizes, dtype=float)
    n, charged = len(matrix), multipliers @ squares + np.abs(diagonal).sum()
    require(charged < _LARGEST, "A multiplier is too large.")
    case.meter.spend(squares.sum() + n**3 / 64)
    added = np.diag(np.bincount(row, diagonal, n))
    _charge(added, multipliers, starts_of(sizes), row[members >> 1], case.sign[members >> 1] * (1 - 2 * (members & 1)))
    matrix += added
    error += _EPSILON * ((squares.sum() + len(row)) * charged + np.abs(matrix).sum())
    try:
        factor = np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return -np.inf
    if not np.isfinite(factor).all():
        return -np.inf
    error += (n + 2) * _EPSILON * np.sqrt(matrix.diagonal()).sum() ** 2 + _UNDERFLOW
    return sum_down(multipliers, -diagonal, -error)


@kernel(allocates=False)
def _subtract(layout: Layout, labels: np.ndarray, first: np.ndarray, form: np.ndarray, cost: np.ndarray) -> None:
    """Take each cost out of the form, and off the entry with just its labels. Two labels of one variable have none."""
    for table in range(len(layout.start) - 1):
        link, arity = layout.scope_start[table], layout.scope_start[table + 1] - layout.scope_start[table]
        if not 1 <= arity <= 2:
            continue
        u, v = layout.scope[link], layout.scope[link + arity - 1]
        for p in range(first[v], first[v + 1]):
            entry = layout.start[table] + labels[p] - layout.start[v]
            if arity == 1:
                cost[entry] = add_down(cost[entry], -form[p, 0])
                form[p, 0] = 0.0
            for q in range(first[u], min(p, first[u + 1])):
                if arity == 2:
                    at = entry + (labels[q] - layout.start[u]) * layout.n_labels[v]
                    cost[at] = add_down(cost[at], -form[p, q])
                form[p, q] = 0.0


@kernel
def _merge(form: np.ndarray, row: np.ndarray, sign: np.ndarray, half: np.ndarray) -> float:
    """Add up half of each coupling by rows, so that none goes through over 2n sums. Return the sum of their sizes."""
    sums, size = np.empty(len(half)), 0.0
    for p in range(len(form)):
        sums[:] = 0.0
        for q in range(p):
            sums[row[q]] += sign[q] * form[p, q]
            size += abs(form[p, q])
        for column in range(len(half)):
            half[row[p], column] += sign[p] * sums[column] / 2
    return size + _UNDERFLOW


@kernel(allocates=False)
def _charge(matrix: np.ndarray, multipliers: np.ndarray, start: np.ndarray, row: np.ndarray, sign: np.ndarray) -> None:
    for clique, multiplier in enumerate(multipliers):
        for one in range(start[clique], start[clique + 1]):
            for other in range(start[clique], start[clique + 1]):
                matrix[row[one], row[other]] -= sign[one] * sign[other] * multiplier
