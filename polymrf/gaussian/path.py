"""Solutions for every value of a uniform penalty, by the method of Eisner and Severance (1976).

Each solution's objective is a line in the penalty, and the least objective is their lower envelope. Solving where two
known lines cross either finds a lower line or proves that none lies between them. The envelope is concave, so the
chords between the bounds at the solved penalties lie below it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from polymrf.budget import Budget, TimeLimit
from polymrf.errors import InputError
from polymrf.gaussian.allowances import ROUNDING, TOLERANCE
from polymrf.gaussian.inputs import nonnegative_number
from polymrf.gaussian.quadratic import Quadratic, all_zero, matrix_and_vector
from polymrf.gaussian.signals import Signal
from polymrf.gaussian.solution import Solution, verdict
from polymrf.gaussian.stopping import Stopped


class _Line(NamedTuple):
    """A solution's objective as a function of the penalty."""

    loss: float
    size: int
    solution: Solution

    def at(self, penalty: float) -> float:
        return self.loss + penalty * self.size

    def meets(self, sparser: _Line) -> float:
        return (sparser.loss - self.loss) / (self.size - sparser.size)


@dataclass(frozen=True, eq=False, repr=False)
class PenaltyPath:
    """The least objective, a concave piecewise linear function of the penalty, with a solution for each piece.

    Attributes
    ----------
    breakpoints : (k - 1,) ndarray
        Increasing. Piece i is the best between ``breakpoints[i - 1]`` and ``breakpoints[i]``.
    x, supports : (k, ...) ndarray
        Each piece's solution, and where it pays the penalty. Supports need not be nested.
    losses : (k,) ndarray
        Each piece's objective without the penalty.
    bounds : (s, 2) ndarray
        The penalties that were solved, in order, each with its lower bound.
    variance : float or None
        The scale of the noise that `select` assumes, if the data give one.
    status : str
        ``"optimal"`` if no piece is missing; otherwise ``"unproved"`` or ``"infeasible"``.
    """

    breakpoints: np.ndarray
    x: np.ndarray
    supports: np.ndarray
    losses: np.ndarray
    bounds: np.ndarray
    variance: float | None
    status: str

    @property
    def sizes(self) -> np.ndarray:
        """How many penalties each piece pays, which is its slope."""
        return self.supports.reshape(len(self.losses), -1).sum(axis=1)

    def __repr__(self) -> str:
        pieces = f"pieces {len(self.losses):,}, support {self.sizes[0]:,} to {self.sizes[-1]:,} of {self.x[0].size:,}"
        span = f", breakpoints {self.breakpoints[0]:.4g} to {self.breakpoints[-1]:.4g}" if len(self.breakpoints) else ""
        return f"<PenaltyPath: {self.status}, {pieces}{span}>"

    def at(self, penalty: float) -> Solution:
        """The solution for one penalty."""
        penalty = nonnegative_number(penalty, "penalty")
        piece = np.searchsorted(self.breakpoints, penalty, side="right")
        loss, paid = float(self.losses[piece]), float(penalty * self.sizes[piece])
        if self.status == "infeasible":
            return Solution(self.x[piece], self.supports[piece], np.inf, np.inf, self.status)
        # The least objective is concave, so chords lie below it, and it is never less steep than the last piece.
        beyond = max(penalty - self.bounds[-1, 0], 0.0) * self.sizes[-1] * (self.status == "optimal")
        bound = min(float(np.interp(penalty, *self.bounds.T) + beyond), loss + paid)
        status = verdict(loss + paid - bound, TOLERANCE * (abs(loss) + paid))
        status = self.status if self.status == "optimal" else status
        return Solution(self.x[piece], self.supports[piece], loss + paid, bound, status)

    def penalty(self, criterion: str = "bic", variance: float | None = None) -> float:
        """The penalty whose solution has the least ``loss / variance + weight * size`` on the path.

        The weight is 2 for ``"aic"`` and log n for ``"bic"``. `variance` is that of the noise where `fit` is 1.
        """
        if criterion not in ("aic", "bic"):
            raise InputError(f"criterion must be 'aic' or 'bic', but is {criterion!r}.")
        scale = self.variance if variance is None else nonnegative_number(variance, "variance")
        if scale is None:
            raise InputError("No edge joins two observations, so the noise cannot be estimated. Pass its variance.")
        return scale * (2.0 if criterion == "aic" else float(np.log(max(self.x[0].size, 1))))

    def select(self, criterion: str = "bic", variance: float | None = None) -> Solution:
        """The solution at the penalty that AIC or BIC chooses; see `penalty`."""
        return self.at(self.penalty(criterion, variance))


def sparse_path(
    a: ArrayLike,
    edges: Any = None,
    fit: ArrayLike = 1.0,
    smooth: ArrayLike = 1.0,
    *,
    lower: ArrayLike = -np.inf,
    upper: ArrayLike = np.inf,
    time_limit: float | None = None,
) -> PenaltyPath:
    """Solve `sparse` for every penalty, by about two solves for each piece.

    The arguments are those of `sparse`, and the time limit is for the whole path.

    Examples
    --------
    >>> import polymrf as pm
    >>> path = pm.gaussian.sparse_path([0.0, 1.0, 3.0], smooth=0.0)
    >>> path.breakpoints.tolist(), path.sizes.tolist()
    ([1.0, 9.0], [2, 1, 0])
    """
    with TimeLimit(time_limit) as budget:
        signal = Signal.checked(a, edges, fit, smooth, lower, upper)
        path = _trace(signal.sparse, lambda found: signal.loss(found.x.ravel()), signal.ceiling_loss(0.0), budget)
        return replace(path, variance=signal.noise_variance())


def robust_path(
    a: ArrayLike,
    edges: Any = None,
    fit: ArrayLike = 1.0,
    smooth: ArrayLike = 1.0,
    *,
    lower: ArrayLike = -np.inf,
    upper: ArrayLike = np.inf,
    time_limit: float | None = None,
) -> PenaltyPath:
    """Solve `robust` for every penalty, by about two solves for each piece.

    The arguments are those of `robust`, and the time limit is for the whole path.

    Examples
    --------
    >>> import polymrf as pm
    >>> pm.gaussian.robust_path([1.0, 1.1, 9.0, 0.9, 1.0, 1.1]).select("bic").support.nonzero()[0].tolist()
    [2]
    """

    def loss(found: Solution) -> float:
        x = found.x.ravel()
        value = signal.loss(x, ~found.support.ravel())
        return 0.0 if value <= signal.least_visible_loss(x) else value  # or a flat x would add a piece near 0

    with TimeLimit(time_limit) as budget:
        signal = Signal.checked(a, edges, fit, smooth, lower, upper)
        path = _trace(signal.robust, loss, signal.ceiling_loss(signal.observed), budget)
        return replace(path, variance=signal.noise_variance())


def minimize_path(
    Q: Any, b: ArrayLike, lower: ArrayLike = -np.inf, upper: ArrayLike = np.inf, *, time_limit: float | None = None
) -> PenaltyPath:
    """Solve `minimize` for every uniform ``c >= 0``. AIC and BIC read the quadratic as a negative log-likelihood.

    The arguments are those of `minimize`, and the time limit is for the whole path.

    Examples
    --------
    >>> import polymrf as pm
    >>> path = pm.gaussian.minimize_path([[2, -1, 0], [-1, 3, -1], [0, -1, 2]], [-4, 4, 2])
    >>> path.breakpoints.round(9).tolist(), [support.nonzero()[0].tolist() for support in path.supports]
    ([1.25, 2.0, 4.0], [[0, 1, 2], [1, 2], [0], []])
    """
    with TimeLimit(time_limit) as budget:
        matrix, linear = matrix_and_vector(Q, b)
        try:
            quadratic = Quadratic.checked(matrix, linear, lower, upper, budget)
        except Stopped:
            path = _trace(lambda *_: all_zero(len(linear)), lambda _: 0.0, 0.0, budget)
        else:
            path = _trace(quadratic.minimize, lambda found: float(quadratic.terms(found.x).sum()), 0.0, budget)
    return replace(path, variance=0.5)


def _trace(
    solve: Callable[[float, Budget], Solution], loss: Callable[[Solution], float], sparsest_loss: float, budget: Budget
) -> PenaltyPath:
    # `sparsest_loss` is the loss of any point that pays as few penalties as possible.
    solved: list[tuple[float, Solution]] = []

    def line_at(penalty: float) -> _Line:
        solution = solve(penalty, budget)
        solved.append((penalty, replace(solution, x=np.zeros(0), support=np.zeros(0))))
        return _Line(loss(solution), int(solution.support.sum()), solution)

    lines = [line_at(0.0)]
    pending = []
    if np.isfinite(lines[0].solution.bound):
        lines.append(line_at(2 * (sparsest_loss - lines[0].solution.bound) or 1.0))
        pending = [(lines[0], lines[1])] if lines[0].size > lines[1].size else []
    while pending and not budget.exhausted():
        denser, sparser = pending.pop(0)
        penalty = max(denser.meets(sparser), 0.0)
        line = line_at(penalty)
        noise = ROUNDING * (abs(denser.loss) + penalty * denser.size)
        if sparser.size < line.size < denser.size and line.at(penalty) < denser.at(penalty) - noise:
            lines.append(line)
            pending += [(denser, line), (line, sparser)]
    pieces = _lower_envelope(lines)
    statuses = {solution.status for _, solution in solved}
    return PenaltyPath(
        np.array([denser.meets(sparser) for denser, sparser in pairwise(pieces)]),
        np.array([piece.solution.x for piece in pieces]),
        np.array([piece.solution.support for piece in pieces]),
        np.array([piece.loss for piece in pieces]),
        np.array(sorted((penalty, solution.bound) for penalty, solution in solved)),
        None,
        "unproved" if pending or len(statuses) > 1 else statuses.pop(),
    )


def _lower_envelope(lines: list[_Line]) -> list[_Line]:
    # The lines that are the least on a range of penalties that is more than a point, densest first.
    pieces: list[_Line] = []
    for line in sorted(lines, key=lambda line: (-line.size, line.loss)):
        if pieces and pieces[-1].size == line.size:
            continue
        while pieces:
            start = pieces[-2].meets(pieces[-1]) if len(pieces) > 1 else 0.0
            if line.at(start) > pieces[-1].at(start) + ROUNDING * (abs(line.loss) + start * line.size):
                break
            pieces.pop()
        pieces.append(line)
    return pieces
