"""The steps that repeat the inequalities of connectivity requirements."""

from typing import Any

import numpy as np

from polymrf.evidence.steps import Steps, step

#: The checker's number for each kind of inequality.
KINDS = {"separator": 0, "indegree": 1, "root": 2, "nonempty": 2}


def is_connected_row(reason: Any) -> bool:
    """Whether a requirement's separator gave this reason. A user's may give anything, the same first item included."""
    from polymrf.relaxations.connected import Inequality  # it loads scipy, which small jobs do without

    return isinstance(reason, tuple) and len(reason) == 4 and isinstance(reason[2], Inequality)


def connected_steps(reasons: list[Any], multipliers: np.ndarray) -> Steps:
    """Return a step for each requirement. The rows have upper limits, so their multipliers are negative."""
    numbers, steps = np.array([reason[1] for reason in reasons]), []
    for number in np.unique(numbers):
        rows = np.flatnonzero(numbers == number)
        kinds, lists = [KINDS[reasons[row][2].kind] for row in rows], [reasons[row][3] for row in rows]
        steps.append(step("connected", number, -multipliers[rows], kinds, list(map(len, lists)), np.concatenate(lists)))
    return steps
