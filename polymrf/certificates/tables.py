"""The bound from multipliers on clusters and cycle inequalities, evaluated on written-out tables."""

from typing import NamedTuple

import numpy as np

from polymrf.arrays import run_products, starts_of
from polymrf.certificates.container import Refuted
from polymrf.certificates.rounding import add_down
from polymrf.errors import TooLargeError
from polymrf.kernels import kernel
from polymrf.model import FactorGraph

MOST_ENTRIES, MOST_READS = 2**27, 2**32


class _Family(NamedTuple):
    """The graph's terms and then the clusters."""

    n_labels: np.ndarray
    variables: np.ndarray
    scope_start: np.ndarray
    entry_start: np.ndarray


def table_parts(graph: FactorGraph, arrays: dict[str, np.ndarray]) -> np.ndarray:
    """Return numbers whose sum is at most any labelling's energy less the constant and each term's least cost."""
    family = _checked_family(graph, arrays)
    weights, following = _checked_steps(graph, arrays)
    costs, own = np.zeros(family.entry_start[-1]), graph.entry_start[-1]
    costs[:own] = graph.entries()
    _lower(costs, graph.entry_start, graph.extremes.least)
    if not _move(family, arrays["parents"], arrays["children"], arrays["moved"], costs):
        raise Refuted("A link's child has a variable that its parent lacks.")
    variables, crosses = arrays["step_variables"], arrays["step_crosses"] == 1
    sides = starts_of(graph.n_labels[variables]), arrays["sides"]
    if not _charge(
        family, arrays["step_tables"], variables, following, *sides, np.where(crosses, weights, -weights), costs
    ):
        raise Refuted("A cycle steps through a table that lacks one of its variables.")
    minima = np.minimum.reduceat(costs, family.entry_start[:-1])
    return np.concatenate([minima, arrays["cycle_multipliers"], -weights[crosses]])


def _require_below(arrays: dict[str, np.ndarray], limit: int, *names: str) -> None:
    for name in names:
        if len(arrays[name]) and not 0 <= arrays[name].min() <= arrays[name].max() < limit:
            raise Refuted(f"An entry of {name} is not from 0 to {limit - 1}.")


def _require_runs(sizes: np.ndarray, total: int, name: str) -> None:
    if sizes.min(initial=1) < 1 or sizes.sum(dtype=float) != total:
        raise Refuted(f"The {total:,} entries of {name} do not match the sizes that are given for them.")


def _checked_family(graph: FactorGraph, arrays: dict[str, np.ndarray]) -> _Family:
    _require_below(arrays, graph.n_variables, "cluster_variables", "step_variables")
    _require_runs(arrays["cluster_sizes"], len(arrays["cluster_variables"]), "cluster_variables")
    variables = np.append(graph.scopes[0], arrays["cluster_variables"])
    arity = np.append(np.diff(graph.scopes[1]), arrays["cluster_sizes"])
    _require_below(arrays, len(arity), "parents", "children", "step_tables")
    if len(arrays["parents"]) != len(arrays["children"]):
        raise Refuted("There are not as many parents as children.")
    sizes, parents = run_products(graph.n_labels[variables], arity), arrays["parents"]
    if sizes.sum() > MOST_ENTRIES:
        raise TooLargeError(f"The certificate's tables have {sizes.sum():.3g} entries; the limit is {MOST_ENTRIES:,}.")
    steps, children = arrays["step_tables"], arrays["children"]
    reads = (sizes[parents] + arity[parents]) @ arity[children] + (sizes[steps] + arity[steps]).sum()
    if reads > MOST_READS:
        raise TooLargeError(f"Checking the certificate takes {reads:.3g} steps; the limit is {MOST_READS:,}.")
    _require_runs(sizes[children], len(arrays["moved"]), "moved")
    return _Family(graph.n_labels, variables, starts_of(arity), starts_of(sizes.astype(np.int64)))


def _checked_steps(graph: FactorGraph, arrays: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return each step's multiplier, and the step after it."""
    sizes, multipliers = arrays["cycle_sizes"], arrays["cycle_multipliers"]
    for name in "step_variables", "step_tables", "step_crosses":
        _require_runs(sizes, len(arrays[name]), name)
    _require_runs(graph.n_labels[arrays["step_variables"]], len(arrays["sides"]), "sides")
    _require_below(arrays, 2, "step_crosses", "sides")
    start = starts_of(sizes)
    if len(multipliers) != len(sizes) or (multipliers < 0).any():
        raise Refuted("Each cycle needs one multiplier, which is not negative.")
    if (np.diff(starts_of(arrays["step_crosses"].astype(np.int64))[start]) % 2 == 0).any():
        raise Refuted("A cycle has an even number of crossing steps, so its inequality is not valid.")
    following = np.arange(1, start[-1] + 1)
    following[start[1:] - 1] = start[:-1]
    return np.repeat(multipliers, sizes), following


@kernel(allocates=False)
def _lower(costs: np.ndarray, start: np.ndarray, least: np.ndarray) -> None:
    for table in range(len(least)):
        for entry in range(start[table], start[table + 1]):
            costs[entry] = add_down(costs[entry], -least[table])


@kernel(allocates=False)
def _stride(family: _Family, table: int, variable: int) -> int:
    """How far apart a table's entries for successive labels of a variable are; 0 if it lacks the variable."""
    stride = 1
    for member in family.variables[family.scope_start[table] : family.scope_start[table + 1]][::-1]:
        if member == variable:
            return stride
        stride *= family.n_labels[member]
    return 0


@kernel
def _move(family: _Family, parents: np.ndarray, children: np.ndarray, moved: np.ndarray, costs: np.ndarray) -> bool:
    start, place, strides = family.entry_start, 0, np.empty(len(family.variables), np.int64)
    for link, parent in enumerate(parents):
        child = children[link]
        scope = family.variables[family.scope_start[child] : family.scope_start[child + 1]]
        for axis, variable in enumerate(scope):
            strides[axis] = _stride(family, parent, variable)
            if strides[axis] == 0:
                return False
        for entry in range(start[parent + 1] - start[parent]):
            match = 0
            for axis, variable in enumerate(scope):
                match = match * family.n_labels[variable] + entry // strides[axis] % family.n_labels[variable]
            costs[start[parent] + entry] = add_down(costs[start[parent] + entry], -moved[place + match])
        for entry in range(start[child], start[child + 1]):
            costs[entry] = add_down(costs[entry], moved[place])
            place += 1
    return True


@kernel(allocates=False)
def _charge(
    family: _Family,
    tables: np.ndarray,
    variables: np.ndarray,
    following: np.ndarray,
    side_start: np.ndarray,
    sides: np.ndarray,
    amounts: np.ndarray,
    costs: np.ndarray,
) -> bool:
    """Add each step's amount to the entries of its table that put its two variables on different sides."""
    for step, table in enumerate(tables):
        here, there, first = variables[step], variables[following[step]], family.entry_start[table]
        here_stride, there_stride = _stride(family, table, here), _stride(family, table, there)
        if here_stride == 0 or there_stride == 0:
            return False
        for entry in range(family.entry_start[table + 1] - first):
            side = sides[side_start[step] + entry // here_stride % family.n_labels[here]]
            if side != sides[side_start[following[step]] + entry // there_stride % family.n_labels[there]]:
                costs[first + entry] = add_down(costs[first + entry], amounts[step])
    return True
