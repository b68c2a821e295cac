"""The fields `type` and `params` of an arithmetic or global function in a CFN file."""

from collections.abc import Hashable, Sequence

import numpy as np

from polymrf.arrays import ranges
from polymrf.io.cfn_text import CfnText
from polymrf.io.intensional import ALL_DIFFERENT, ARITHMETIC, ONE, Intensional
from polymrf.io.numbers import LARGEST_WHOLE
from polymrf.io.toulbar2_constraints import excepted_names
from polymrf.model.constraints import EXEMPT

_HARD = ("alldiff", "clique", "knapsack", "knapsackv")


def take_function(text: CfnText, functions: Intensional, scope: np.ndarray, maximize: bool) -> None:
    """Read from the field `type` on. `scope` has the places of the variables."""
    keyword = text.single("type")
    name = text.spelling(keyword)
    if name not in (*_HARD, *ARITHMETIC, *ALL_DIFFERENT):
        raise functions.refuse(keyword)
    if name in ARITHMETIC:
        if maximize:
            raise functions.refuse(keyword, "in a maximisation")
        functions.arithmetic(keyword, scope, text.group("params"))
        return
    end = text.enter("params")
    if name in ALL_DIFFERENT:
        metric, cost = text.single("metric"), text.single("cost")
        if maximize and not np.isinf(text.values[cost]):
            raise functions.refuse(keyword, "in a maximisation, unless its cost is inf")
        functions.all_different(keyword, scope, metric, cost)
    elif name == "alldiff":
        excepted = text.group("exceptedvalues") if text.position < end else scope[:0]
        _require_distinct_names(text, functions, scope, text.whole(excepted, 0, LARGEST_WHOLE, "a value's number"))
    elif name == "clique":
        if text.values[text.single("rhs")] != 1:
            raise functions.refuse(keyword, "with a limit other than 1")
        heads, counts = _lists(text, "values")
        if len(heads) != len(scope):
            raise text.unexpected(text.position - 1, "one list of values for each variable")
        functions.at_most_one(scope, scope.repeat(counts), ranges(heads + 1, counts))
    elif name == "knapsack":
        capacity, weights = text.single("capacity"), text.group("weights")
        if len(weights) != len(scope):
            raise text.unexpected(text.position - 1, "one weight for each variable")
        functions.knapsack(scope, scope, np.full(len(scope), ONE), weights, capacity)
    else:
        capacity, (heads, counts) = text.single("capacity"), _lists(text, "weightedvalues")
        text.require(heads, counts == 3, "a variable, a value and a weight")
        text.number_variables(heads + 1)
        functions.knapsack(scope, heads + 1, heads + 2, heads + 3, capacity)
    if name in ("alldiff", "knapsackv") and text.position < end:
        moved = len(text.group("deltacosts"))
        if moved or any(text.position < end and text.values[text.single(tag)] for tag in ("lb", "assigneddeltas")):
            raise functions.moved_costs(keyword)
    text.leave(end)


def _lists(text: CfnText, tag: str) -> tuple[np.ndarray, np.ndarray]:
    """Take a field that is a list of lists. Return where each opens, and its length."""
    places = text.group(tag)
    heads = places[text.opens[places]]
    counts = text.closing[heads] - heads - 1
    if counts.sum() + 2 * len(heads) != len(places):
        raise text.unexpected(places[0], f"a list of lists as {tag!r}")
    return heads, counts


def unnamed_labels(count: int) -> list[str]:
    """Return what toulbar2 calls the values of a domain that is given by its size."""
    return [f"v{label}" for label in range(count)]


def _require_distinct_names(text: CfnText, functions: Intensional, scope: np.ndarray, excepted: np.ndarray) -> None:
    """Unlike the other all-different functions, `alldiff` compares the values' names."""
    model, variables = functions.model, functions.variables(scope)
    sizes = model.n_labels[variables]
    unnamed = unnamed_labels(sizes.max(initial=0))
    names: list[Sequence[Hashable]] = [
        text.label_names.get(variable, unnamed[:size]) for variable, size in zip(variables.tolist(), sizes, strict=True)
    ]
    meant = excepted_names(names)
    numbers = {meant[label]: EXEMPT for label in excepted.tolist() if label < len(meant)}
    values, n_exempt = np.full((len(names), len(meant)), EXEMPT), len(numbers)
    for row, own in zip(values, names, strict=True):
        row[: len(own)] = [numbers.setdefault(name, len(numbers) - n_exempt) for name in own]
    model.require_distinct(variables, values=values)
