"""The steps that repeat a bound from multipliers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from polymrf.arrays import ranges
from polymrf.evidence.connected_rows import connected_steps
from polymrf.evidence.constraint_rows import cover_steps, row_steps
from polymrf.evidence.cut_duals import CutDuals
from polymrf.evidence.local_duals import LocalDuals
from polymrf.evidence.steps import CONSISTENT, STOP, Deferred, Steps, step

#: By the first item of a cut's reason: a function of such reasons and their multipliers that gives their rule's steps.
ROW_STEPS: dict[str, Callable[[list[Any], np.ndarray], Steps]] = {
    "connected": connected_steps,
    "rows": row_steps,
    "cover": cover_steps,
    "pooled": lambda reasons, multipliers: step("charge", np.array([row for _, row in reasons]), -multipliers),
}


@dataclass(frozen=True, eq=False, repr=False)
class LocalSteps(Deferred):
    """Applies the multipliers, removes labels in the given rounds, and leaves the case that remains open."""

    duals: LocalDuals
    n_pairs: int
    removed_in: np.ndarray | None = None

    def steps(self) -> Steps:
        duals = self.duals
        # A pair's second variable gets all that is left, which is never worse than what the solver gave it.
        kept = np.delete(np.arange(len(duals.start)), np.s_[1 : 2 * self.n_pairs : 2])
        moved = duals.values[ranges(duals.start[kept], duals.n_labels[duals.variables[kept]])]
        return CONSISTENT, step("local", moved, float(duals.unit), () if self.removed_in is None else self.removed_in)


@dataclass(frozen=True, eq=False, repr=False)
class CutSteps(Deferred):
    """Closes a case whose `n_terms` tables are written out. No row may come from a user's separator."""

    duals: CutDuals
    n_terms: int

    def steps(self) -> Steps:
        duals, cycles, clusters = self.duals, self.duals.cycles, self.duals.scope_start[self.n_terms :]
        steps: list[Steps] = []
        if len(clusters) > 1:
            steps.append(step("extend", np.diff(clusters), duals.variables[clusters[0] :]))
        steps.append(step("move", *duals.links.T, duals.moved))
        if len(cycles):
            walks = np.diff(cycles.start), cycles.variable, cycles.term, cycles.crosses, cycles.side
            steps.append(step("cycles", duals.cycle_multipliers, *walks))
        steps += [*_row_steps(duals), STOP]
        return (step("ray"), steps, STOP) if duals.proves_infeasible else steps


def _row_steps(duals: CutDuals) -> list[Steps]:
    kinds = [reason[0] for reason in duals.cut_reasons]
    rows = {kind: [row for row, other in enumerate(kinds) if other == kind] for kind in ROW_STEPS if kind in kinds}
    return [
        ROW_STEPS[kind]([duals.cut_reasons[row] for row in chosen], duals.cut_multipliers[chosen])
        for kind, chosen in rows.items()
    ]
