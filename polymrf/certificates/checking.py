"""What a certificate proves about a model."""

import math
import numbers
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from polymrf.certificates import version1
from polymrf.certificates.container import MOST_BYTES, Claims, Reader, Record
from polymrf.certificates.rules.cases import Case, Conditions, Formulas, Meter, bound_in_parts
from polymrf.certificates.rules.derivation import derived_bound
from polymrf.certificates.rules.layout import Refuted, laid_out, require
from polymrf.certificates.rules.rounding import sum_down
from polymrf.certificates.statement import Statement, exact_energy, statement_of
from polymrf.errors import FormatError, InputError, TooLargeError
from polymrf.files import PathLike, reading
from polymrf.model import Model
from polymrf.model.arguments import require_model
from polymrf.model.multicut import MulticutProblem, as_multicut

MOST_WORK = 1e12


@dataclass(frozen=True, eq=False)
class Verdict:
    """The outcome of a check. It is true if the certificate holds.

    Attributes
    ----------
    reason : str or None
        Why it does not hold. The other fields then claim nothing.
    bound : float
        The certificate's claim: no labelling has less energy. It is inf for an infeasible model.
        For a file of version 1 it is lowered to `proved_bound`, if that is less.
    proved_bound : float
        What the derivation proves, which may be more.
    labels, energy
        The certificate's labelling and its recomputed energy; None and inf if it has none.
    """

    holds: bool
    reason: str | None = None
    bound: float = -math.inf
    proved_bound: float = -math.inf
    energy: float = math.inf
    labels: np.ndarray | None = field(default=None, repr=False)

    @property
    def gap(self) -> float:
        """``energy - bound``, and 0 for an infeasible model."""
        return 0.0 if self.bound == math.inf else self.energy - self.bound

    def __bool__(self) -> bool:
        return self.holds


def verify_certificate(model: Any, path: PathLike, *, max_work: float = MOST_WORK) -> Verdict:
    """Recheck a saved bound and labelling, with every rounding counted against the bound and no tolerance.

    A changed file, or one for another model, gives a false `Verdict`. A file that is no certificate raises
    `FormatError`. One that needs more than `max_work` steps, each about the reading of one cost, raises
    `TooLargeError`. See `save_certificate` for an example, and for what `model` is for a multicut.
    """
    if (problem := as_multicut(model)) is None:
        require_model(model)
    if not (isinstance(max_work, numbers.Real) and max_work >= 0):
        raise InputError(f"max_work must be a number that is not negative, not {max_work!r}.")
    with reading(path) as file:
        reader = Reader(file, path)
        try:
            try:
                verdict = _verdict(problem or model, reader, path, Meter(float(max_work)))
            except (Refuted, FormatError):
                reader.finish()  # a changed byte can show as anything, and the checksum names the cause
                raise
            if extra := reader.finish():
                raise FormatError(f"{path} has a bad header: its lengths are out by {abs(extra)} bytes.")
        except Refuted as reason:
            return Verdict(False, str(reason))
    return verdict


def is_for_multicut(path: PathLike) -> bool:
    """Tell from its header what a certificate is about. A file that is none is left for the check to refuse."""
    if os.path.isfile(path):  # a pipe can be read only once
        with suppress(InputError, ValueError, AttributeError, RecursionError), reading(path) as file:
            return bool(Reader(file, path).line().get("problem") == "multicut")
    return False


def _verdict(model: Model | MulticutProblem, reader: Reader, path: PathLike, meter: Meter) -> Verdict:
    steps: Iterable[Record]
    try:
        claims = Claims.of(header := reader.line())
        if isinstance(model, MulticutProblem):
            require(header.get("problem") == "multicut", "The certificate is for a model, not for a multicut.")
            _require_within_limits(header, path, meter)
            steps = reader.records(header["bytes"])
            _, (labels,) = next(steps)
        elif header.get("problem") == "multicut":
            raise Refuted("The certificate is for a multicut. Check it against the graph, not against a model.")
        elif reader.version == 1:
            statement, (labels, steps) = version1.merged_statement(model), version1.read_steps(reader, header, model)
        else:
            _require_within_limits(header, path, meter)
            steps = reader.records(header["bytes"])
            _, (labels, parts) = next(steps)
            statement = statement_of(model, parts.tobytes().decode().split())
    except KeyError as error:
        raise FormatError(f"{path} has a header with a missing field or an unknown kind: {error}.") from None
    except InputError:
        raise
    except (ValueError, TypeError, OverflowError, RecursionError, StopIteration) as error:
        raise FormatError(f"{path} has a bad header: {error}.") from None
    if isinstance(model, MulticutProblem):
        return _multicut_verdict(model, claims, labels, steps, meter)
    require(claims.model == statement.fingerprint, "The certificate is for another model, or for other evidence.")
    present = claims.energy != math.inf or len(labels) > 0
    labels = labels.astype(np.int64) if labels.dtype.kind != "f" else labels
    evaluate = version1.merged_energy if reader.version == 1 else exact_energy
    energy = feasible_energy(model, labels, evaluate) if present else math.inf
    require(energy == claims.energy, f"The labelling has energy {energy!r}, not {claims.energy!r}.")
    proved = proved_bound(statement, steps, meter)
    require(proved >= claims.bound, f"The steps prove a bound of {proved!r}, not {claims.bound!r}.")
    if reader.version == 1:  # its claims are about rounded sums, so the same steps must show what holds of the terms
        proved = proved_bound(statement_of(model), [("arrange", _listed_terms(statement)), *steps], meter)
        energy = feasible_energy(model, labels, exact_energy) if present else math.inf
    return Verdict(True, None, min(claims.bound, proved), proved, energy, labels if present else None)


def _multicut_verdict(
    problem: MulticutProblem, claims: Claims, labels: np.ndarray, steps: Iterable[Record], meter: Meter
) -> Verdict:
    from polymrf.certificates import multicut

    require(claims.model == multicut.fingerprint(problem), "The certificate is for another graph, or order of edges.")
    energy = feasible_energy(problem, labels, MulticutProblem.energy)
    require(energy == claims.energy, f"The labelling has energy {energy!r}, not {claims.energy!r}.")
    proved = multicut.proved_bound(problem, steps, meter)
    require(proved >= claims.bound, f"The steps prove a bound of {proved!r}, not {claims.bound!r}.")
    return Verdict(True, None, claims.bound, proved, energy, labels.astype(np.int64))


def _require_within_limits(header: dict[str, Any], path: PathLike, meter: Meter) -> None:
    """Refuse at once by what the file says of itself. The limits hold while it is read, too."""
    if header["bytes"] > MOST_BYTES:
        raise TooLargeError(f"{path} has {header['bytes']:,} bytes; the limit is {MOST_BYTES:,}.")
    if header["work"] > meter.limit:
        raise TooLargeError(f"Checking {path} takes {header['work']:.3g} steps, and max_work is {meter.limit:.3g}.")


def feasible_energy(model: Any, labels: np.ndarray, evaluate: Callable[[Any, np.ndarray], float]) -> float:
    try:
        energy = evaluate(model, labels)
    except InputError as error:
        raise Refuted(str(error)) from None
    require(energy < math.inf, "The labelling is forbidden.")
    return energy


def proved_bound(statement: Statement, steps: Iterable[Record], meter: Meter) -> float:
    """Return a lower bound on the energy; inf if no labelling is feasible."""
    pairs, factors = statement.pairs, statement.factors
    formulas = Formulas(pairs.kind, pairs.weight, pairs.cap, pairs.table, *statement.tables).with_tables(factors.table)
    layout = laid_out(statement.n_labels.copy(), *_listed_terms(statement))
    case = Case(layout, meter, Conditions(statement.requirements, None, statement.constraints))
    with np.errstate(over="ignore", invalid="ignore"):  # a file's amounts may be of any size
        parts = derived_bound(bound_in_parts(case, statement.unary, formulas), iter(steps))
    is_cut_off = math.inf not in statement.cutoff and sum_down(parts, statement.constants, -statement.cutoff) >= 0
    return math.inf if is_cut_off else sum_down(parts, statement.constants)


def _listed_terms(statement: Statement) -> tuple[np.ndarray, np.ndarray]:
    pairs, factors = statement.pairs, statement.factors
    return np.append(np.full(len(pairs.kind), 2), factors.arity), np.append(pairs.ends, factors.scope)
