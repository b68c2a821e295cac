"""A model's unary costs and constants, which are summed as they are added."""

import math
import weakref
from typing import Any

import numpy as np

from polymrf.arrays import ranges
from polymrf.kernels import kernel
from polymrf.model.exact_sums import ExactSums, expansion


class UnaryCosts:
    """Solvers read the plain floating-point sums, and certificates the exact ones.

    Variable v's costs are at ``label_start[v]:label_start[v + 1]``. There is spare room at the end, so that adding
    variables one by one takes linear time.
    """

    def __init__(self, values: np.ndarray, constant: float = 0.0) -> None:
        self.sums = ExactSums(values)
        self.constant = constant
        self.constants = expansion([constant])  # their exact sum is that of the constants added
        self._used = len(values)  # every cost from here on is still zero
        self._loan: weakref.ref[np.ndarray] | None = None  # while this view lives, values are copied before a change

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_loan": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _loan=None)

    def __copy__(self) -> "UnaryCosts":
        twin = object.__new__(UnaryCosts)
        vars(twin).update(vars(self), sums=ExactSums(self.sums.values.copy()), _loan=None)
        twin.sums.errors = self.sums.errors.copy()
        return twin

    def reserve(self, size: int) -> None:
        if size > len(self.sums.values):
            self.sums.values, self.sums.errors = grown(self.sums.values, size), grown(self.sums.errors, size)
            self._loan = None

    def add_constants(self, costs: np.ndarray) -> None:
        if len(costs):
            self.constants = expansion([*self.constants, *costs.tolist()])
            self.constant += math.fsum(costs)

    def add(self, label_start: np.ndarray, variables: np.ndarray, costs: np.ndarray) -> None:
        """Add the variables' costs, which are in a row for each, or laid end to end."""
        if not len(variables):
            return
        used, where = self._used, self._prepared(label_start, variables)
        if where is not None and where.start >= used:  # adding to zero is exact
            self.sums.values[where].reshape(costs.shape)[...] += costs
        elif not any(costs.strides[:-1]):  # one row was broadcast, and need not be written out
            self.sums.add(label_start, variables, costs[(0,) * (costs.ndim - 1)].ravel())
        else:
            self.sums.add(label_start, variables, costs.ravel())

    def replace(self, label_start: np.ndarray, variables: np.ndarray, costs: np.ndarray) -> None:
        """Set the costs of variables with the same number of labels: one row for all, or a row for each."""
        self._recall()
        end = _overwrite(self.sums.values, self.sums.errors, label_start, variables, costs.ravel())
        self._used = max(self._used, end)

    def observed(self, label_start: np.ndarray, evidence: dict[int, int], *, round_down: bool = False) -> np.ndarray:
        """Return the costs, with inf where the evidence rules a label out. Later changes leave the result alone."""
        values = self.sums.rounded_down() if round_down else self.sums.values
        unary = (self._loaned() if values is self.sums.values else values)[: label_start[-1]]
        if not evidence:
            return unary
        variables, labels = np.array(list(evidence.items())).T
        starts, restricted = label_start[variables], unary.copy()
        restricted[ranges(starts, label_start[variables + 1] - starts)] = np.inf
        restricted[starts + labels] = unary[starts + labels]
        return restricted

    def _loaned(self) -> np.ndarray:
        """Return a view of the values that every view of it keeps alive. A plain slice would be passed over."""
        if (view := None if self._loan is None else self._loan()) is None:
            view = np.frombuffer(self.sums.values.data)
            self._loan = weakref.ref(view)
        return view

    def _recall(self) -> None:
        """Make the values safe to write to."""
        if self._loan is not None and self._loan() is not None:
            self.sums.values, self._loan = self.sums.values.copy(), None

    def _prepared(self, label_start: np.ndarray, variables: np.ndarray) -> slice | None:
        """Get ready to write these variables' costs, and return where they are if the variables are consecutive."""
        self._recall()
        consecutive = variables[-1] - variables[0] == len(variables) - 1 and (variables[1:] > variables[:-1]).all()
        end = label_start[(variables[-1] if consecutive else variables.max()) + 1]
        self._used = max(self._used, int(end))
        return slice(label_start[variables[0]], end) if consecutive else None


@kernel(allocates=False)
def _overwrite(
    values: np.ndarray, errors: np.ndarray, label_start: np.ndarray, variables: np.ndarray, costs: np.ndarray
) -> int:
    """Write the next `costs`, which repeat if they run out, for each variable. Return where the last entry ends."""
    source = end = 0
    for variable in variables:
        end = max(end, label_start[variable + 1])
        for entry in range(label_start[variable], label_start[variable + 1]):
            values[entry], source = costs[source], source + 1 if source + 1 < len(costs) else 0
            for row in range(len(errors)):
                errors[row, entry] = 0.0
    return end


def grown(array: np.ndarray, size: int) -> np.ndarray:
    """Pad the last axis with zeros to at least this size, and by at least half if at all."""
    length = array.shape[-1]
    if size <= length:
        return array
    larger = np.zeros((*array.shape[:-1], max(size, length * 3 // 2)), array.dtype)
    if array.size:
        larger[..., :length] = array
    return larger
