"""Solving the cycle and Sherali-Adams relaxations, and any with users' cuts, by cutting planes."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from polymrf.errors import InputError
from polymrf.model import FactorGraph
from polymrf.relaxations.clusters import violated_clusters
from polymrf.relaxations.cuts import Cuts, Separator
from polymrf.relaxations.cycles import violated_cycles
from polymrf.solvers.conditional_rounding import conditionally_rounded
from polymrf.solvers.cutting import CuttingPlanes, Round
from polymrf.solvers.explicit import FEASIBLE_WITHIN
from polymrf.solvers.formulations import CutForm, TableForm
from polymrf.solvers.tracker import Tracker


def tighten(graph: FactorGraph, tracker: Tracker, relaxation: str | int, separators: Sequence[Separator] = ()) -> None:
    """Solve "local", "cycles" or a level, with any further separators, recording an iteration for each LP."""
    level = min(relaxation, graph.n_variables) if isinstance(relaxation, int) else 1
    # Level 3 of a binary pairwise model is its cycle relaxation.
    compact = CutForm.takes(graph)
    cycles_suffice = level == 3 and graph.n_factors == 0 and graph.n_labels.max() <= 2
    with_cycles = relaxation == "cycles" or cycles_suffice or (compact and level > 3)
    chosen = [violated_cycles, *separators] if with_cycles else list(separators)
    earlier = None
    if compact:
        earlier = CuttingPlanes(CutForm(graph, may_use_symmetry=not separators), chosen)
        run_rounds(earlier, tracker, final=level <= 3)
        if tracker.should_stop():
            return
    # Tables take over for the higher levels, and where rounding kept the compact form's bracket open.
    form = TableForm(graph, 1 if cycles_suffice else level)
    if level >= 3 and not cycles_suffice:
        chosen = [partial(violated_clusters, form.family), *chosen]
    loop = CuttingPlanes(form, chosen)
    if earlier is not None:
        loop.add(earlier.cycles())
        loop.add(earlier.cuts())
    run_rounds(loop, tracker)


def run_rounds(loop: CuttingPlanes, tracker: Tracker, final: bool = True) -> None:
    """Cut until the tracker is content or nothing is violated. `final` says that this is the relaxation asked for."""
    graph, stage = loop.form.graph, "cuts"
    tracker.offer_bound(0.0, stage, loop.certificate(Round(0.0, None)))
    going = not tracker.should_stop()
    while going:
        last = loop.solve(tracker)
        if last.point is not None:
            tracker.offer_labels(conditionally_rounded(graph, last.point.x))
        if tracker.labels is not None:
            _require_satisfied(graph, loop.cuts(), tracker.labels)
        if last.bound > tracker.excess_bound:
            tracker.offer_bound(last.bound, stage, loop.certificate(last))
        tracker.record()
        if last.point is None or tracker.should_stop():
            return
        violation = loop.form.program.violation(last.values)
        going = loop.tighten(last)
        if final and loop.feasible and violation <= FEASIBLE_WITHIN:
            tracker.offer_point(np.clip(last.point.x[: len(graph.unary)], 0.0, 1.0), max(last.excess, 0.0))


def _require_satisfied(graph: FactorGraph, cuts: Cuts, labels: np.ndarray) -> None:
    """Refuse rows that cut off a known labelling, since the bound would then be no bound."""
    if not cuts.n_rows:
        return
    variables, start = graph.scopes
    entries = np.zeros(len(start) - 1, np.int64)
    for axis in range(np.diff(start).max()):
        terms = np.flatnonzero(np.diff(start) > axis)
        members = variables[start[terms] + axis]
        entries[terms] = entries[terms] * graph.n_labels[members] + labels[members]
    used = cuts.A[:, graph.entry_start[:-1] + entries]
    value, slack = used.sum(axis=1), 1e-9 * abs(cuts.A).sum(axis=1)
    broken = np.flatnonzero((value < cuts.row_lower - slack) | (value > cuts.row_upper + slack))
    if len(broken):
        row = broken[0]
        raise InputError(
            f"A separator's cut is not valid: it requires a value from {cuts.row_lower[row]} to "
            f"{cuts.row_upper[row]}, and a labelling of finite energy gives {value[row]}."
        )
