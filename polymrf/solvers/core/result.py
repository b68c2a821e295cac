"""What `solve` and `relax` return."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from polymrf.arrays import padded_rows
from polymrf.errors import InputError
from polymrf.model.checks import variable_array
from polymrf.model.names import Names
from polymrf.solvers.core.point import FractionalPoint, Mixture

HISTORY_ROW = np.dtype([("iteration", np.int64), ("seconds", float), ("bound", float), ("energy", float)])
INTEGRAL_WITHIN = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A labelling, and a bound on how much better any other could be.

    Attributes
    ----------
    status : {"optimal", "infeasible", "unproved"}
        What is proved. Optimal means that no labelling is better, rounding aside, unless a `tolerance` was given.
        Where a short search closed the last of the gap, `bound` stays the one with a certificate.
    energy : float
        The energy of `labels`, recomputed from the model; inf if there are none.
    bound : float
        No labelling has less energy, whenever the solver stopped.
    bound_source : {"dual", "search"}
        A dual bound has a certificate: multipliers, or the proof that ``solve(certify=True)`` logs. A search bound
        has none.
    stopped_by : {"converged", "stalled", "time_limit", "max_iterations", "memory_limit", "interrupt", "callback"}
    stage : str
        The algorithm that gave the bound.
    relaxation_value : float or None
        The cost of `marginals`' feasible point, so the relaxation's optimum lies between `bound` and this.
    seconds, compile_seconds : float
        The call's time by the wall clock, and the part of it that went on compiling kernels.
    labels : ndarray or None
        The best labelling found, flat.
    certificate
        The multipliers or the proof behind a dual bound; None for a search bound.
    persistent : ndarray or None
        From roof duality: the labels that one optimal labelling is proved to have, and -1 elsewhere.
    """

    status: str
    energy: float
    bound: float
    bound_source: str
    stopped_by: str
    stage: str
    relaxation_value: float | None
    seconds: float
    labels: np.ndarray | None
    certificate: Any
    persistent: np.ndarray | None
    _rows: list[tuple[int, float, float, float]]
    _n_labels: np.ndarray
    _point: FractionalPoint | Mixture | None  # None where the feasible point is `labels`
    _names: Names = field(default_factory=Names)  # the model's, which only ever gain entries
    compile_seconds: float = 0.0

    @property
    def gap(self) -> float:
        """``energy - bound``, and 0 for an infeasible model."""
        return 0.0 if self.status == "infeasible" else self.energy - self.bound

    @cached_property
    def history(self) -> np.recarray:
        """One row an iteration, with `iteration`, `seconds`, `bound` and `energy`."""
        return np.array(self._rows, HISTORY_ROW).view(np.recarray)

    @property
    def named_labels(self) -> dict[Hashable, Hashable] | None:
        """The labelling as {variable: label}, by the model's own names where it has any; None if there is none."""
        return None if self.labels is None else self._names.spelled(range(len(self.labels)), self.labels.tolist())

    @cached_property
    def marginals(self) -> np.ndarray | None:
        """Pseudomarginals as (n, most labels), with zeros for labels that a variable lacks; None if unknown."""
        if self._point is not None:
            return padded_rows(self._point.marginals, self._n_labels)
        if self.relaxation_value is None or self.labels is None:
            return None
        return (np.arange(self._n_labels.max(initial=0)) == self.labels[:, None]).astype(float)

    def marginal(self, scope: ArrayLike) -> np.ndarray | None:
        """Return the pseudomarginal of a variable or of a term, with axes as in `scope`; None if unknown.

        Examples
        --------
        >>> import polymrf as pm
        >>> model = pm.Model()
        >>> x = model.add_variables(3)
        >>> model.add_pairwise([[0, 1], [1, 2], [0, 2]], [[1, 0], [0, 1]])
        >>> pm.relax(model).marginal([0, 1]).tolist()
        [[0.0, 0.5], [0.5, 0.0]]
        """
        variables = variable_array(scope, len(self._n_labels), "scope").ravel()
        if len(np.unique(variables)) < len(variables):
            raise InputError(f"scope lists a variable twice: {variables.tolist()}.")
        if self.marginals is None:
            return None
        rows = [self.marginals[variable, : self._n_labels[variable]] for variable in variables]
        if self._point is None or sum(np.count_nonzero(row) > 1 for row in rows) <= 1:
            return reduce(np.multiply.outer, rows, np.ones(()))
        return self._point.table(variables)

    @property
    def fractional(self) -> np.ndarray | None:
        """The numbers of the variables whose pseudomarginals are not 0 or 1; None if unknown."""
        if self._point is None:
            return None if self.relaxation_value is None else np.zeros(0, np.int64)
        return np.flatnonzero(
            padded_rows(self._point.marginals, self._n_labels).max(axis=1, initial=0) < 1 - INTEGRAL_WITHIN
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        if isinstance(point := state["_point"], np.ndarray):  # 0.1.0 pickled only the variables' part
            point = FractionalPoint(point, state["_n_labels"], None)
        vars(self).update(state, _point=point)

    def __repr__(self) -> str:
        values = f"energy {self.energy:.10g}, {self.bound_source} bound {self.bound:.10g}, gap {self.gap:.3g}"
        time = f"{self.seconds:.3g} s" + (f", {self.compile_seconds:.3g} s compiling" if self.compile_seconds else "")
        return f"<Result: {self.status}, {values}; {self.stage}, {self.stopped_by} after {time}>"
