"""The two questions about tightness, each answered with a witness."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from polymrf.budget import Budget, TimeLimit, check_count
from polymrf.errors import InputError
from polymrf.graphs import OddMinor, Piece, signed_graph
from polymrf.model import Model
from polymrf.model.arguments import require_model
from polymrf.solvers.core.result import Result
from polymrf.tightness.counterexamples import counterexample
from polymrf.tightness.structure import (
    Finding,
    hides_coupling,
    is_plain_binary,
    judge_shape,
    judge_signs,
    judge_suspension,
    why_stopped,
)
from polymrf.tightness.values import Comparison

_Fields = dict[str, Any]  # some attributes of a report


@dataclass(frozen=True, eq=False)
class TightnessReport:
    """Whether a level of the Sherali-Adams hierarchy is exact.

    Attributes
    ----------
    tight : bool or None
        Whether this model's relaxation has the least energy as its optimum; None if neither is proved.
    reason : str
        The grounds for `tight`, or why it is None.
    gap, gap_at_most : float
        The least energy exceeds the relaxation's optimum by between these. They meet once both are solved.
    decomposition : list of Piece, ndarray or None
        What a reason from structure rests on: the pieces, or an elimination order.
    relaxation : Result or None
        With the fractional point as its `marginals`; None where structure made solving needless.
    energy, labels
        The best labelling found, if anything was solved.
    always_tight : bool or None
        Whether every model with these edge signs is tight. None after a time limit or Ctrl-C, and unless the model
        is binary, pairwise, finite and unconstrained.
    always_reason : str
    obstruction : ndarray, OddMinor or None
        If not always tight: a frustrated cycle's variables in order at level 2, and an odd K4 at level 3.
    counterexample : Model or None
        If not always tight: the same variables and signs, with a gap above 1/2.
    counterexample_gap : float or None
        That gap, as solved for; None if time ran out first.
    """

    level: int
    tight: bool | None = None
    reason: str = "time limit"
    gap: float = 0.0
    gap_at_most: float = np.inf
    always_tight: bool | None = None
    always_reason: str = "asked only of binary, pairwise, finite and unconstrained models"
    counterexample_gap: float | None = None
    energy: float | None = field(default=None, repr=False)
    labels: np.ndarray | None = field(default=None, repr=False)
    decomposition: list[Piece] | np.ndarray | None = field(default=None, repr=False)
    relaxation: Result | None = field(default=None, repr=False)
    obstruction: np.ndarray | OddMinor | None = field(default=None, repr=False)
    counterexample: Model | None = field(default=None, repr=False)


def check_tightness(
    model: Model, level: int = 3, time_limit: float | None = None, *, threads: int | None = None
) -> TightnessReport:
    """Decide whether a relaxation is exact for this model, and whether it is for every model with its edge signs.

    Tight means equal optimal values, rounding aside, even where a fractional point is optimal too.

    Parameters
    ----------
    level : {2, 3}
        Of the Sherali-Adams hierarchy. For a pairwise model, level 2 is the local polytope.
    time_limit : float, optional
        Seconds for both questions together. After that or Ctrl-C, what is not yet proved is None.
    threads : int, optional
        At most this many; by default every core.

    Examples
    --------
    >>> import polymrf as pm
    >>> triangle = pm.Model()
    >>> x = triangle.add_variables(3)
    >>> triangle.add_pairwise([[0, 1], [1, 2], [0, 2]], [[1, 0], [0, 1]])
    >>> report = pm.check_tightness(triangle, level=2)
    >>> report.tight, report.gap, report.always_reason
    (False, 1.0, 'frustrated cycle')
    >>> pm.check_tightness(triangle).reason
    'almost balanced'
    """
    require_model(model)
    if np.ndim(level) or level not in (2, 3):
        raise InputError(f"level must be 2 or 3, not {level!r}.")
    check_count(threads, "threads")
    with TimeLimit(time_limit) as budget:
        report = TightnessReport(int(level))
        if is_plain_binary(model):
            found, answers = _judge_binary(model, report.level, budget, threads)
            report = replace(report, **answers)
            if found is not None and hides_coupling(model.graph):
                found = judge_shape(model.graph, report.level, budget)
        else:
            found = None if model.connectivity or model.constraints else judge_shape(model.graph, report.level, budget)
        if found is not None:
            return replace(report, tight=True, reason=found.reason, decomposition=found.witness, gap_at_most=0.0)
        if budget.exhausted():
            return replace(report, reason=why_stopped(budget))
        return replace(report, **_by_solving(Comparison(model, report.level, budget, threads)))


def _judge_binary(model: Model, level: int, budget: Budget, threads: int | None) -> tuple[Finding | None, _Fields]:
    """Return a reason from the signs that this model is tight, if any, and the answer for all models with them."""
    graph = signed_graph(model)
    signs = judge_signs(graph, level, budget)
    found = signs if signs.verdict else None
    if not _allows_every_labelling(model):
        return found, {}
    fields: _Fields = {"always_tight": signs.verdict, "always_reason": signs.reason}
    if signs.verdict is False:
        whole, part = counterexample(model, graph, signs.witness)
        comparison = Comparison(part, level, budget, threads)
        gap = comparison.gap[0] if comparison.decide() is False else None
        fields |= {"obstruction": signs.witness, "counterexample": whole, "counterexample_gap": gap}
    if found is None and level == 3 and not budget.exhausted():
        found = judge_suspension(model, budget)
    return found, fields


def _allows_every_labelling(model: Model) -> bool:
    """Whether every variable is the user's own and has two labels, and no cost is infinite."""
    graph = model.graph
    has_two_labels = len(graph.unary) == 2 * model.n_variables == 2 * graph.n_variables
    return has_two_labels and graph.floor < np.inf and not graph.extremes.forbids.any()


def _by_solving(comparison: Comparison) -> _Fields:
    tight, best, model = comparison.decide(), comparison.best, comparison.model
    if tight is None:
        reason = _why_undecided(comparison)
    elif comparison.is_infeasible or comparison.lower == np.inf:
        reason = "the relaxation is infeasible too" if tight else "only the relaxation is feasible"
    else:
        reason = "a labelling meets the bound" if tight else "a fractional point beats every labelling"
    gap, at_most = (0.0, 0.0) if tight else comparison.gap
    fields = {"tight": tight, "reason": reason, "gap": gap, "gap_at_most": at_most, "relaxation": comparison.relaxed}
    if best.labels is None or best.energy >= model.cutoff:
        return fields | {"energy": np.inf}
    return fields | {"energy": best.energy, "labels": best.labels[: model.n_variables]}


def _why_undecided(comparison: Comparison) -> str:
    budget, stopped_by = comparison.budget, comparison.relaxed.stopped_by
    if not budget.exhausted() and stopped_by in ("time_limit", "memory_limit"):  # its next LP would break that limit
        budget.stop(stopped_by)
    if budget.exhausted():
        return why_stopped(budget)
    if comparison.is_near:
        return "the gap, if any, is too small for floating point beside the costs"
    return "the relaxation stalled short of its optimum"
