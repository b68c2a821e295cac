"""What `log_partition` returns."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from polymrf.arrays import padded_rows
from polymrf.errors import InputError
from polymrf.model import FactorGraph
from polymrf.model.checks import variable_array
from polymrf.model.names import Names
from polymrf.solvers.sums.bracket import HISTORY_ROW, Marginals
from polymrf.solvers.sums.passing import Passing


@dataclass(frozen=True, eq=False, repr=False)
class Sums:
    """A bracket on ln Z, where Z is the sum over labellings of exp(-energy), and marginal probabilities.

    Attributes
    ----------
    lower, upper : float
        ``lower <= ln Z <= upper``, rounding included, whenever the solver stopped. Both are -inf if Z is proved 0.
    estimate : float
        The best guess, within the bracket.
    exact : bool
        Whether the bracket has closed, rounding aside. The marginals are then exact, and otherwise have no guarantee.
    stopped_by : {"converged", "stalled", "time_limit", "max_iterations", "interrupt", "callback"}
    lower_stage, upper_stage : str
        The algorithms that gave the bounds.
    """

    lower: float
    upper: float
    estimate: float
    exact: bool
    stopped_by: str
    lower_stage: str
    upper_stage: str
    seconds: float
    _rows: list[tuple[int, float, float, float]]
    _n_labels: np.ndarray
    _names: Names
    _graph: FactorGraph  # may have more variables, after the model's own
    _marginals: Marginals | None
    _passing: Passing | None  # for a warm start
    _with_term: Callable[[np.ndarray], Sums] | None  # sums again, with a costless table on these variables

    @property
    def gap(self) -> float:
        """``upper - lower``, and 0 if Z is proved 0."""
        return 0.0 if self.upper == -np.inf else self.upper - self.lower

    @cached_property
    def history(self) -> np.recarray:
        """One row an iteration, with `iteration`, `seconds`, `lower` and `upper`."""
        return np.array(self._rows, HISTORY_ROW).view(np.recarray)

    @cached_property
    def marginals(self) -> np.ndarray | None:
        """Probabilities as (n, most labels), with zeros for labels that a variable lacks; None if Z is proved 0."""
        return None if self._marginals is None else padded_rows(self._marginals.of_variables(), self._n_labels)

    @property
    def named_marginals(self) -> dict[Hashable, dict[Hashable, float]] | None:
        """The marginals as {variable: {label: probability}}, by the model's own names where it has any."""
        if self.marginals is None:
            return None
        named: dict[Hashable, dict[Hashable, float]] = {}
        for variable, count in enumerate(self._n_labels.tolist()):
            for label, chance in enumerate(self.marginals[variable, :count].tolist()):
                ((name, label_name),) = self._names.spelled([variable], [label]).items()
                named.setdefault(name, {})[label_name] = chance
        return named

    def marginal(self, scope: ArrayLike) -> np.ndarray | None:
        """Return the joint probabilities of a term's variables, with axes as in `scope`; None if Z is proved 0.

        An (m, arity) array of scopes with the same label counts gives m tables. An exact result also takes variables
        that share no term, and then sums again.

        Examples
        --------
        >>> import numpy as np, polymrf as pm
        >>> model = pm.Model()
        >>> model.add_factor(model.add_variables(2), -np.log([[1, 2], [3, 4]]))
        >>> pm.log_partition(model).marginal([1, 0]).round(3).tolist()
        [[0.1, 0.3], [0.2, 0.4]]
        """
        given = variable_array(scope, len(self._n_labels), "scope")
        if given.ndim > 2:
            raise InputError(f"scope must be a list of variables, or (m, arity) of them, not of shape {given.shape}.")
        scopes = np.atleast_2d(given)
        shapes, ordered = self._n_labels[scopes], np.sort(scopes, axis=1)
        if (repeats := (ordered[:, 1:] == ordered[:, :-1]).any(axis=1)).any():
            raise InputError(f"scope lists a variable twice: {scopes[repeats][0].tolist()}.")
        if (shapes != shapes[:1]).any():
            raise InputError("Scopes that are asked for together must have the same label counts.")
        if self._marginals is None or self.marginals is None:
            return None
        tables = np.ones((len(scopes), *(shapes[0] if len(scopes) else (0,) * scopes.shape[1])))
        is_left = np.full(len(scopes), scopes.shape[1] > 1)
        if scopes.shape[1] == 1:
            tables = self.marginals[scopes[:, 0], : tables.shape[1]]
        elif scopes.shape[1] == 2:
            is_left = self._fill_pairs(self._marginals, scopes, tables)
        for row in np.flatnonzero(is_left):
            tables[row] = self._table(self._marginals, scopes[row])
        return tables if given.ndim == 2 else tables[0]

    def _fill_pairs(self, marginals: Marginals, edges: np.ndarray, tables: np.ndarray) -> np.ndarray:
        """Write the tables of the edges that are pairwise terms, and mark the others."""
        n, keys = self._graph.n_variables, self._pair_keys
        wanted = edges.min(axis=1) * n + edges.max(axis=1)
        pair = keys.searchsorted(wanted)
        is_term, is_reversed = keys[pair] == wanted, edges[:, 0] > edges[:, 1]
        for chosen, view in (is_term & ~is_reversed, tables), (is_term & is_reversed, tables.swapaxes(1, 2)):
            if chosen.any():
                view[chosen] = marginals.of_terms(n + pair[chosen], view.shape[1:])
        return ~is_term

    @cached_property
    def _pair_keys(self) -> np.ndarray:
        n = self._graph.n_variables
        return np.append(self._graph.pairs.ends @ [n, 1], n * n)

    def _table(self, marginals: Marginals, wanted: np.ndarray) -> np.ndarray | None:
        graph, (variables, start), (incident, first) = self._graph, self._graph.scopes, self._graph.incidence
        for term in graph.n_variables + incident[first[wanted[0]] : first[wanted[0] + 1]]:
            scope = variables[start[term] : start[term + 1]]
            if set(wanted.tolist()) <= set(scope.tolist()):
                table = marginals.of_terms(np.array([term]), tuple(graph.n_labels[scope]))[0]
                return np.einsum(table, range(len(scope)), scope.searchsorted(wanted).tolist())
        if self._with_term is None:
            raise InputError(
                f"No term holds all of variables {wanted.tolist()}. Add a table of zeros on them, and sum again."
            )
        if not (again := self._with_term(wanted)).exact:
            raise InputError(f"No term holds all of variables {wanted.tolist()}, and with one the sum was not exact.")
        return again.marginal(wanted)

    def __repr__(self) -> str:
        value = f"= {self.estimate:.10g}" if self.exact else f"in [{self.lower:.10g}, {self.upper:.10g}]"
        stages = " and ".join(dict.fromkeys([self.lower_stage, self.upper_stage]))
        return f"<Sums: ln Z {value}; {stages}, {self.stopped_by} after {self.seconds:.3g} s>"
