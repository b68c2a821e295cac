"""A constraint's exact part in a proximal step: projecting its marginals onto its rows.

Frank-Wolfe adds one labelling a step to a block's mixture. A constraint on many variables needs hundreds of them at
once, and without those its multipliers wander and its minimum stays far below the bound. But its polytope has few
rows, so the step's quadratic program can be solved through their prices. Its solution is
``mass = give * max(0, pull - level - charge)``, where each variable's level makes its masses add up to 1.
"""

import numpy as np

from polymrf.arrays import starts_of
from polymrf.kernels import kernel
from polymrf.model.constraints import EXEMPT, Constraint, Distinct
from polymrf.solvers.frank_wolfe.constraint_oracles import dense_rows, row_count

_MOST_SWEEPS = 100
_ROW_NOISE = 1e-15  # for each variable, against the largest weight


class Projection:
    """`give` is, for each place, the inverse of the step's curvature."""

    def __init__(self, constraint: Constraint, give: np.ndarray) -> None:
        self.start, self.give, self.mass = constraint.start, give, np.zeros(len(give))
        self.constraint, self.violation = constraint, 0.0  # the rows' squared error
        self._rows, self._columns = {}, None
        if isinstance(constraint, Distinct):
            order = constraint.ranks.argsort(kind="stable")[np.count_nonzero(constraint.ranks == EXEMPT) :]
            self._columns = order, starts_of(np.bincount(constraint.ranks[order]))
        else:
            self._rows = dense_rows(constraint)
        self.prices = np.zeros(row_count(constraint))  # which start the next call

    def project(self, pull: np.ndarray, step: float, accuracy: float) -> None:
        """Set `mass`. A pull of -inf forbids. An all-different constraint may keep a `violation` up to `accuracy`."""
        charge, before = np.zeros(len(pull)), self.prices / step
        if self._columns is not None:
            order, column_start = self._columns
            charge[order] = before.repeat(np.diff(column_start))
            self.violation = _balance(pull, self.give, self.start, order, column_start, accuracy, charge, self.mass)
            self.prices = step * charge[order[column_start[:-1]]]
            self.mass.clip(0, out=self.mass)
            return
        self._fill(pull, charge)
        self.violation, self.prices[:] = 0.0, 0.0
        for row, (weights, limit) in self._rows.items():  # the two sides cannot both be broken
            unit = weights.max()
            if (weights * self.mass).sum() > (loose := limit + _ROW_NOISE * len(self.start) * unit):
                price = self._price_row(pull, weights / unit, loose / unit, before[row] * unit)
                self.prices[row] = step * price / unit
                break

    def _fill(self, pull: np.ndarray, charge: np.ndarray) -> None:
        _fill_simplices(pull, self.give, self.start, charge, self.mass)
        self.mass.clip(0, out=self.mass)

    def _price_row(self, pull: np.ndarray, weights: np.ndarray, limit: float, guess: float) -> float:
        from scipy.optimize import brentq

        def overuse(price: float) -> float:
            self._fill(pull, price * weights)
            return float((weights * self.mass).sum() - limit)  # a dot product would wake the BLAS threads

        low, high, stride = max(guess - 0.5, 0.0), guess + 0.5, 1.0
        while low > 0 and overuse(low) <= 0:
            low, high, stride = max(low - stride, 0.0), low, 4 * stride
        while (excess := overuse(high)) > 0 and stride < 2.0**120:
            low, high, stride = high, high + stride, 4 * stride
        price = high if excess > 0 else brentq(overuse, low, high, xtol=1e-15, disp=False)
        self.violation = max(overuse(price), 0.0) ** 2
        return float(price)


@kernel(allocates=False, inline=True)
def _level(values: np.ndarray, give: np.ndarray, first: int, end: int) -> float:
    """Return the t at which ``give * max(0, values - t)`` adds up to 1, by Newton's method (Michelot 1986)."""
    level = -np.inf
    for place in range(first, end):
        level = max(level, values[place] - 1 / give[place])
    while True:
        total, slope = 0.0, 0.0
        for place in range(first, end):
            if values[place] > level:
                total, slope = total + give[place] * (values[place] - level), slope + give[place]
        if total <= 1 or level + (total - 1) / slope <= level:
            return level
        level += (total - 1) / slope


@kernel(allocates=False)
def _fill_simplices(
    pull: np.ndarray, give: np.ndarray, start: np.ndarray, charge: np.ndarray, mass: np.ndarray
) -> None:
    """Find each variable's level. Leave the masses, before those below zero are raised to it."""
    for variable in range(len(start) - 1):
        first, end, top = start[variable], start[variable + 1], -np.inf
        for place in range(first, end):
            top = max(top, pull[place] - charge[place])
        for place in range(first, end):  # near zero, so that large multipliers do not round the masses' sum
            mass[place] = pull[place] - charge[place] - top
        level = _level(mass, give, first, end)
        for place in range(first, end):
            mass[place] = give[place] * (mass[place] - level)


@kernel
def _balance(
    pull: np.ndarray,
    give: np.ndarray,
    start: np.ndarray,
    order: np.ndarray,
    column_start: np.ndarray,
    accuracy: float,
    charge: np.ndarray,
    mass: np.ndarray,
) -> float:
    """Alternate between the variables' levels and the values' prices, as Sinkhorn's scaling does.

    Return the squared amounts by which values are overused, or have a price and are not used up.
    """
    wanted, column_give, error = np.empty(len(order)), np.empty(len(order)), 0.0
    for _ in range(_MOST_SWEEPS):
        _fill_simplices(pull, give, start, charge, mass)
        error = 0.0
        for column in range(len(column_start) - 1):
            first, end, used = column_start[column], column_start[column + 1], 0.0
            for item in range(first, end):
                column_give[item], used = give[order[item]], used + max(mass[order[item]], 0.0)
                wanted[item] = mass[order[item]] / column_give[item]
            price = charge[order[first]]
            if price > 0 or used > 1:
                error += (used - 1) ** 2
                price = max(price + _level(wanted, column_give, first, end), 0.0)
                for item in range(first, end):
                    charge[order[item]] = price
        if error <= accuracy:
            break
    return error
