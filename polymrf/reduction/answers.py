"""What comes back from a reduced model."""

from dataclasses import dataclass, field

import numpy as np

from gadgets.exact import Exact


@dataclass(frozen=True, eq=False)
class Decoded:
    """The original LP's answer, read from a floating-point solution of the reduced model.

    Attributes
    ----------
    status : {"optimal", "infeasible", "unbounded", "unproved"}
    objective : float
        Infinite if the LP is infeasible or unbounded. If unproved, the value at `x`, or NaN without one.
    x : ndarray or None
        The optimum, or a feasible point of an unbounded LP.
    ray : ndarray or None
        For an unbounded LP, a feasible direction in which the objective improves.
    farkas : ndarray or None
        For an infeasible LP, the multipliers of its rows that prove it.
    reason : str or None
        Why the status is unproved.
    """

    status: str
    objective: float
    x: np.ndarray | None = None
    ray: np.ndarray | None = field(default=None, repr=False)
    farkas: np.ndarray | None = field(default=None, repr=False)
    reason: str | None = None


@dataclass(frozen=True, eq=False)
class Verification:
    """What rational arithmetic proves about the original LP through the reduced model. True unless unproved.

    Attributes
    ----------
    status : {"optimal", "infeasible", "unbounded", "unproved"}
    objective, bound : Fraction or None
        The value of the lifted point, and the bound from the lifted multipliers, in the LP's own units.
    x, y : list of Fraction or None
        The point and the rows' multipliers that were lifted.
    reason : str or None
        Why the status is unproved.
    """

    status: str
    objective: Exact | None = None
    bound: Exact | None = None
    x: list[Exact] | None = field(default=None, repr=False)
    y: list[Exact] | None = field(default=None, repr=False)
    reason: str | None = None

    def __bool__(self) -> bool:
        return self.status != "unproved"
