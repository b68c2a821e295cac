"""Sparse and robust denoising on a graph."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from polymrf.budget import TimeLimit
from polymrf.gaussian.signals import Signal
from polymrf.gaussian.solution import Solution


def sparse(
    a: ArrayLike,
    edges: Any = None,
    penalty: ArrayLike = 0.5,
    fit: ArrayLike = 1.0,
    smooth: ArrayLike = 1.0,
    *,
    lower: ArrayLike = -np.inf,
    upper: ArrayLike = np.inf,
    time_limit: float | None = None,
) -> Solution:
    """Minimise ``sum fit (x - a)^2 + sum smooth (xi - xj)^2 + sum penalty [x != 0]`` exactly.

    Parameters
    ----------
    a : array_like
        Observations, of any shape.
    edges : (m, 2) array_like or networkx.Graph, optional
        Pairs of positions in ``a.ravel()``; by default the grid of `a`. A graph whose nodes are 0 to n - 1,
        or the index tuples of `a`, is matched by label, and any other in the order of its nodes.
        Its ``weight`` attributes multiply `smooth`.
    penalty, fit : float or array_like
        Nonnegative, for all variables or for each. A `fit` of 0 marks a missing observation.
    smooth : float or (m,) array_like
        Nonnegative, for all edges or for each.
    lower, upper : float or array_like
        Bounds that always hold. Where they exclude zero, the penalty is paid.
    time_limit : float, optional
        Seconds; None means no limit. The limit and Ctrl-C return the best point so far, with a valid bound.

    Returns
    -------
    Solution

    Examples
    --------
    >>> import polymrf as pm
    >>> result = pm.gaussian.sparse([0.1, -0.2, 3.0, 3.0, 0.1], penalty=1.0, smooth=0.25)
    >>> result.x.round(2).tolist(), result.status
    ([0.0, 0.0, 2.4, 2.4, 0.0], 'optimal')
    """
    with TimeLimit(time_limit) as budget:
        return Signal.checked(a, edges, fit, smooth, lower, upper).sparse(penalty, budget)


def robust(
    a: ArrayLike,
    edges: Any = None,
    penalty: ArrayLike = 0.5,
    fit: ArrayLike = 1.0,
    smooth: ArrayLike = 1.0,
    *,
    lower: ArrayLike = -np.inf,
    upper: ArrayLike = np.inf,
    time_limit: float | None = None,
) -> Solution:
    """Minimise ``sum min(fit (x - a)^2, penalty) + sum smooth (xi - xj)^2`` exactly.

    An observation is dropped, at the price `penalty`, where fitting it would cost more.
    The arguments are those of `sparse`.

    Returns
    -------
    Solution
        Its `support` marks the dropped observations.

    Examples
    --------
    >>> import polymrf as pm
    >>> result = pm.gaussian.robust([1.0, 1.0, 9.0, 1.0, 1.0])
    >>> result.x.tolist(), result.support.nonzero()[0].tolist(), result.objective
    ([1.0, 1.0, 1.0, 1.0, 1.0], [2], 0.5)
    """
    with TimeLimit(time_limit) as budget:
        return Signal.checked(a, edges, fit, smooth, lower, upper).robust(penalty, budget)
