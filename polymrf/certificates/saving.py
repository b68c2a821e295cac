"""Turning a result into a certificate."""

import math
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from polymrf.certificates import container
from polymrf.certificates.checking import feasible_energy, proved_bound
from polymrf.certificates.container import Claims
from polymrf.certificates.rules.cases import Meter
from polymrf.certificates.rules.layout import Refuted, require
from polymrf.certificates.statement import exact_energy, statement_of
from polymrf.certificates.version1 import merged_statement
from polymrf.errors import InputError, UnsupportedModelError
from polymrf.evidence import Argument, Bound, CutDuals, LocalDuals, Proof, Step, whole_proof
from polymrf.evidence.connected_rows import is_connected_row
from polymrf.evidence.constraint_rows import is_constraint_row
from polymrf.files import PathLike
from polymrf.model import FactorGraph, Model
from polymrf.model.arguments import require_model
from polymrf.model.constraints import Linear
from polymrf.model.multicut import MulticutProblem, as_multicut

# How far rounding may put the checker's bound below the solver's, relative to the numbers that were added.
_ROUNDING = 1e-12


def save_certificate(model: Any, result: Any, path: PathLike) -> None:
    """Check a `Result` against its model, and save its labelling, its bound and the proof of that.

    The file claims the result's bound, or the checker's where rounding puts that lower. A name that ends in
    .gz or .xz is compressed. For the result of `multicut`, `model` is its graph, the pair ``(edges, weights)``, or
    ``result.problem``.

    Raises
    ------
    UnsupportedModelError
        If the bound comes from a search that was not run with ``certify=True``, or from a user's separator or term.

    Examples
    --------
    >>> import polymrf as pm, tempfile
    >>> model = pm.Model()
    >>> x = model.add_variables(3)
    >>> model.add_pairwise([[0, 1], [1, 2], [0, 2]], [[1, 0], [0, 1]])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     pm.save_certificate(model, pm.solve(model, certify=True), f"{folder}/triangle.cert")
    ...     verdict = pm.verify_certificate(model, f"{folder}/triangle.cert")
    >>> verdict.holds, verdict.proved_bound, verdict.energy
    (True, 1.0, 1.0)
    """
    if (problem := as_multicut(model)) is None:
        require_model(model)
    if (problem is None) == hasattr(result, "problem"):
        raise InputError("A multicut's result goes with its graph or (edges, weights), and any other with its Model.")
    if not hasattr(result, "bound_source"):
        raise InputError(f"result must come from polymrf.solve or polymrf.relax, not be a {type(result).__name__}.")
    if result.bound_source != "dual":
        raise UnsupportedModelError("The bound comes from a search that kept no proof. Solve with certify=True.")
    if problem is not None:
        return _save_multicut(problem, result, path)
    graph, statement, meter = model.graph, statement_of(model), Meter(math.inf)
    try:
        steps = list(_proof(graph, result))
        seen = math.inf if result.labels is None else feasible_energy(model, result.labels, Model.energy)
        is_close = math.isclose(seen, result.energy, rel_tol=_ROUNDING, abs_tol=_slack(model, ()))
        require(is_close, f"The labelling has energy {seen!r}, not {result.energy!r}.")
        proved = proved_bound(statement, steps, meter)
        is_close = proved >= result.bound or _is_short_by_rounding(model, steps, proved, result.bound)
        require(is_close, f"The steps prove a bound of {proved!r}, not {result.bound!r}.")
    except Refuted as reason:
        raise InputError(f"The result does not fit this model, which may have changed since. {reason}") from None
    # A labelling is left out if only rounding kept it below the cut-off.
    energy = math.inf if result.labels is None else exact_energy(model, result.labels)
    labels, parts = () if energy == math.inf else result.labels, " ".join(statement.parts).encode()
    claims = Claims(statement.fingerprint, min(proved, result.bound), energy)
    container.write(claims, meter.spent, [("labelling", (labels, np.frombuffer(parts, np.int8))), *steps], path)


def _save_multicut(problem: MulticutProblem, result: Any, path: PathLike) -> None:
    from polymrf.certificates import multicut

    if (fingerprint := multicut.fingerprint(problem)) != multicut.fingerprint(result.problem):
        raise InputError("The result is for other vertices, edges or weights. Its own graph is result.problem.")
    steps, meter, energy = list(result.certificate), Meter(math.inf), problem.energy(result.labels)
    try:
        proved = multicut.proved_bound(problem, steps, meter)
        slack = max(_ROUNDING * float(np.abs(problem.weights).sum()), sys.float_info.min)
        require(proved >= result.bound - slack, f"The steps prove a bound of {proved!r}, not {result.bound!r}.")
    except Refuted as reason:
        raise InputError(f"The result does not fit its graph, which may have changed since. {reason}") from None
    claims = Claims(fingerprint, min(proved, result.bound), energy)
    container.write(claims, meter.spent, [("labelling", (result.labels,)), *steps], path, problem="multicut")


def _proof(graph: FactorGraph, result: Any) -> Proof:
    evidence = result.certificate
    if isinstance(evidence, Proof):
        return evidence
    require(not isinstance(evidence, LocalDuals) or evidence.fits(graph), "The multipliers are for other terms.")
    if isinstance(evidence, CutDuals) and sum(map(_is_checkable, evidence.cut_reasons)) < len(evidence.cut_limits):
        raise UnsupportedModelError("The bound rests on a user's separator, whose cuts a certificate cannot check.")
    proof = whole_proof(
        graph, Bound(result.bound, result.stage, Argument.CONSISTENCY if evidence is None else evidence)
    )
    if proof is None:
        raise UnsupportedModelError("The bound rests on a user's min-oracle, which a certificate cannot check.")
    return proof


def _is_checkable(reason: Any) -> bool:
    return is_connected_row(reason) or is_constraint_row(reason)


def _is_short_by_rounding(model: Model, steps: list[Step], proved: float, bound: float) -> bool:
    """Whether the steps reach the bound to within rounding, if need be on the merged costs that the solver saw."""
    enough = min(bound, model.cutoff) - _slack(model, steps)
    if proved >= enough:
        return True
    merged = merged_statement(model)._replace(requirements=model.connectivity, constraints=tuple(model.constraints))
    return proved_bound(merged, steps, Meter(math.inf)) >= enough


def _slack(model: Model, steps: Iterable[Step]) -> float:
    if (graph := model.graph).floor == math.inf:
        return 0.0
    size = np.abs(graph.extremes.least).sum() + graph.extremes.spread.sum() + abs(graph.constant)
    sums = [
        min(each.most.sum(), 2**52) if isinstance(each, Linear) else len(each.variables) for each in model.constraints
    ]
    for rule, arguments in steps:
        if rule in ("price", "rows"):
            size += float(np.sum(arguments[-1])) * max(sums)
        if rule in ("local", "move"):
            moved, unit = arguments[:2] if rule == "local" else (arguments[2], 1.0)
            size += np.abs(moved).sum(dtype=float) * unit
    return max(_ROUNDING * float(size), sys.float_info.min)  # below that, rounding is not relative
