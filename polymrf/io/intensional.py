"""The meanings of toulbar2's arithmetic and global functions, which WCSP and CFN files spell differently."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from polymrf.errors import UnsupportedModelError
from polymrf.io.limits import MOST_ENTRIES, require_at_most
from polymrf.io.linear_rows import Summands, linear_rows
from polymrf.io.numbers import LARGEST_WHOLE, TextNumbers
from polymrf.model import Model

ONE = -1  # the place of a label or weight that is 1 without being written


def _soft(excess: np.ndarray, most: float) -> np.ndarray:
    return np.where(excess <= most, np.maximum(excess, 0), np.inf)


def _special_disjunction(x: np.ndarray, y: np.ndarray, *parameters: float) -> np.ndarray:
    x_length, y_length, x_last, y_last, x_cost, y_cost = parameters
    overlap = (x < x_last) & (y < y_last) & (x < y + y_length) & (y < x + x_length)
    dropped = np.where(x == x_last, x_cost, 0) + np.where(y == y_last, y_cost, 0)
    return np.where(overlap | (x > x_last) | (y > y_last), np.inf, dropped)


# Each function's number of parameters, how many of those at the end are costs, and its table.
ARITHMETIC: dict[str, tuple[int, int, Callable[..., np.ndarray]]] = {
    ">=": (2, 0, lambda x, y, offset, most: _soft(y + offset - x, most)),
    ">": (2, 0, lambda x, y, offset, most: _soft(y + offset + 1 - x, most)),
    "<=": (2, 0, lambda x, y, offset, most: _soft(x - offset - y, most)),
    "<": (2, 0, lambda x, y, offset, most: _soft(x - offset + 1 - y, most)),
    "=": (2, 0, lambda x, y, offset, most: _soft(abs(y + offset - x), most)),
    "disj": (3, 1, lambda x, y, dx, dy, cost: np.where((x >= y + dy) | (y >= x + dx), 0.0, cost)),
    "sdisj": (6, 2, _special_disjunction),
}
# What a violation of each all-different function counts: variables to change, equal pairs, or something else.
ALL_DIFFERENT = {
    "salldiff": {"var": "variables", "dec": "pairs", "decbi": "pairs"},
    "salldiffdp": {"var": "variables"},
    "salldiffkp": {"hard": "other"},
    "walldiff": {"lin": "variables", "hard": "other", "quad": "other"},
}


class _Row(NamedTuple):
    """A knapsack or a clique, as places in the file. A clique has no weights, and is an upper limit."""

    scope: np.ndarray
    variables: np.ndarray
    labels: np.ndarray
    weights: np.ndarray | None
    limit: int


class Intensional:
    """Gathers the functions as they are parsed, and adds them once it is known which costs forbid."""

    def __init__(self, numbers: TextNumbers, model: Model) -> None:
        self.numbers, self.model = numbers, model
        self._rows: list[_Row] = []
        self._arithmetic: dict[tuple[str, tuple[int, ...], tuple[float, ...]], list[np.ndarray]] = {}
        self._soft: list[tuple[int, np.ndarray, str, float]] = []

    def refuse(self, keyword: int, variant: str = "") -> UnsupportedModelError:
        """Name the function whose keyword is at this place."""
        cause = f" {variant}." if variant else ". Knapsack, clique, all-different and arithmetic functions are."
        where, name = self.numbers.where(keyword), self.numbers.word(keyword)
        return UnsupportedModelError(f"{where}: the cost function {name!r} is not supported{cause}")

    def moved_costs(self, keyword: int) -> UnsupportedModelError:
        return self.refuse(keyword, "with the delta costs that preprocessing leaves. Save the original problem")

    def variables(self, scope: np.ndarray) -> np.ndarray:
        last = self.model.n_variables - 1
        return self.numbers.whole(scope, 0, last, f"a variable from 0 to {last}")

    def knapsack(
        self, scope: np.ndarray, variables: np.ndarray, labels: np.ndarray, weights: np.ndarray, least: int
    ) -> None:
        self._rows.append(_Row(scope, variables, labels, weights, least))

    def at_most_one(self, scope: np.ndarray, variables: np.ndarray, labels: np.ndarray) -> None:
        self._rows.append(_Row(scope, variables, labels, None, ONE))

    def arithmetic(self, keyword: int, scope: np.ndarray, parameters: np.ndarray) -> None:
        name, values = self.numbers.spelling(keyword), self.numbers.values[parameters]
        count, n_costs, _ = ARITHMETIC[name]
        if len(scope) != 2 or len(parameters) != count:
            raise self.refuse(keyword, f"unless it has 2 variables and {count} parameters")
        self.numbers.whole(parameters[: count - n_costs], -LARGEST_WHOLE, 2**63, "a whole number")
        self.numbers.require(parameters[count - n_costs :], values[count - n_costs :] >= 0, "a cost of 0 or more")
        ends = self.variables(scope)
        if ends[0] == ends[1]:
            raise self.numbers.repeat(keyword)
        self._arithmetic.setdefault((name, tuple(self.model.n_labels[ends]), tuple(values)), []).append(ends)

    def all_different(self, keyword: int, scope: np.ndarray, metric: int, cost: int) -> None:
        metrics = ALL_DIFFERENT[self.numbers.spelling(keyword)]
        if (counted := metrics.get(self.numbers.spelling(metric))) is None:
            raise self.numbers.unexpected(metric, " or ".join(map(repr, metrics)))
        if not self.numbers.values[cost] >= 0:
            raise self.numbers.unexpected(cost, "a cost of 0 or more")
        self._soft.append((keyword, self.variables(scope), counted, float(self.numbers.values[cost])))

    def add_all(self, forbidding: float) -> None:
        """Add the functions to the model. A cost of `forbidding` or more cannot be afforded."""
        n_entries = sum(float(rows) * columns for _, (rows, columns), _ in self._arithmetic)
        require_at_most(MOST_ENTRIES, n_entries, "table entries", self.numbers.source)
        for (name, (rows, columns), parameters), edges in self._arithmetic.items():
            table = ARITHMETIC[name][2](np.arange(rows)[:, None], np.arange(columns), *parameters)
            self.model.add_pairwise(np.array(edges), np.where(table < forbidding, table, np.inf))
        for keyword, variables, counted, cost in self._soft:
            if cost >= forbidding:
                self.model.require_distinct(variables)
            elif cost > 0 and len(variables) > 1:
                self._add_soft(keyword, variables, counted, cost)
        if self._rows:
            self._add_rows()

    def _add_soft(self, keyword: int, variables: np.ndarray, counted: str, cost: float) -> None:
        sizes = self.model.n_labels[variables]
        if counted == "other":
            raise self.refuse(keyword, "with this metric, unless its cost forbids")
        if counted == "pairs" or len(variables) == 2:
            shapes = np.unique(sizes).tolist()
            require_at_most(MOST_ENTRIES, sum(shapes) ** 2 + len(sizes) ** 2, "table entries", self.numbers.source)
            ends = np.column_stack(np.triu_indices(len(variables), 1))
            for shape in np.unique(sizes[ends], axis=0):
                self.model.add_pairwise(variables[ends[(sizes[ends] == shape).all(axis=1)]], cost * np.eye(*shape))
        elif (sizes == sizes[0]).all():  # of the variables that have one label, all but one must change
            self.model.add_constant(cost * len(variables))
            self.model.add_label_costs(variables, -cost)
        else:
            raise self.refuse(keyword, "with this metric on domains of several sizes, unless its cost forbids")

    def _add_rows(self) -> None:
        numbers, model, index = self.numbers, self.model, np.arange(len(self._rows))
        scopes, variable_places, label_places, weight_places, limits = zip(*self._rows, strict=True)
        rows, places = index.repeat(list(map(len, label_places))), np.concatenate(variable_places)
        variables, members = self.variables(places), self.variables(np.concatenate(scopes))
        members += index.repeat(list(map(len, scopes))) * model.n_variables
        numbers.require(places, np.isin(rows * model.n_variables + variables, members), "a variable of the scope")
        places, sizes = np.concatenate(label_places), model.n_labels[variables]
        labels, written = np.ones_like(places), places != ONE
        labels[written] = numbers.whole(places[written], 0, sizes[written] - 1, "a value in the variable's domain")

        is_clique = np.array(limits) == ONE
        given = [places for places in weight_places if places is not None]
        exact = numbers.exact(np.concatenate([np.array(limits)[~is_clique], *given]), "a capacity or a weight")
        weights, capacities = np.ones(len(rows), exact.dtype), np.ones(len(index), exact.dtype)
        capacities[~is_clique], weights[~is_clique[rows]] = np.split(exact, [len(given)])
        counted = np.flatnonzero(is_clique[rows])  # a value that a clique lists twice counts once
        keys = (np.cumsum(model.n_labels)[variables] - labels + rows * model.n_labels.sum())[counted]
        weights[np.delete(counted, np.unique(keys, return_index=True)[1])] = 0
        summands = Summands(*(column[labels < sizes] for column in (rows, variables, labels, weights)))
        model.constraints += linear_rows(model.n_labels, summands, capacities, ~is_clique, is_clique).constraints(index)
