"""What the solvers return, and how a gap becomes a verdict."""

import time
from dataclasses import dataclass

import numpy as np

from polymrf.arrays import real_array
from polymrf.errors import InputError

TOLERANCE = 1e-8


@dataclass(frozen=True, eq=False)
class Solution:
    """The best point found, and what is proved about it.

    Attributes
    ----------
    x : ndarray
        Shaped as the data, with exact zeros. NaN if the problem is infeasible.
    support : ndarray of bool
        Where the penalty is paid: the nonzeros of a sparse model, the dropped observations of a robust one.
    objective : float
        Recomputed from `x`.
    bound : float
        A lower bound on the least objective, valid at every stop.
    status : str
        ``"optimal"``, ``"infeasible"`` or ``"unproved"``.
    """

    x: np.ndarray
    support: np.ndarray
    objective: float
    bound: float
    status: str

    @property
    def gap(self) -> float:
        """``objective - bound``; 0 for an infeasible problem."""
        return 0.0 if self.status == "infeasible" else self.objective - self.bound


def verdict(gap: float, allowed: float) -> str:
    return "optimal" if gap <= allowed else "unproved"


def deadline_after(time_limit: float | None) -> float:
    """The reading of ``time.monotonic`` at which to stop."""
    if time_limit is None:
        return np.inf
    seconds = real_array(time_limit, "time_limit")
    if seconds.ndim or seconds < 0:
        raise InputError(f"time_limit must be a number of seconds, 0 or more, but is {time_limit}.")
    return time.monotonic() + float(seconds)
