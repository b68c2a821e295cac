"""The steps that repeat the cuts from linear and all-different constraints."""

from typing import Any

import numpy as np

from polymrf.evidence.steps import Steps, step


def is_constraint_row(reason: Any) -> bool:
    from polymrf.relaxations.constraint_rows import Reason  # it loads scipy, which small jobs do without

    return isinstance(reason, Reason)


def row_steps(reasons: list[Any], multipliers: np.ndarray) -> Steps:
    """Return a step for each constraint. The rows have upper limits, so their multipliers are negative."""
    numbers, rows, factors, scales = map(np.array, list(zip(*reasons, strict=True))[1:])
    order = numbers.argsort(kind="stable")
    runs = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
    return [step("rows", numbers[run[0]], rows[run], factors[run], -multipliers[run] * scales[run]) for run in runs]


def cover_steps(reasons: list[Any], multipliers: np.ndarray) -> Steps:
    return [step(*reason, -multiplier) for reason, multiplier in zip(reasons, multipliers, strict=True)]
