"""The parameters that follow the keyword of an arithmetic or global function in a WCSP file."""

import numpy as np

from polymrf.arrays import ranges
from polymrf.io.intensional import ALL_DIFFERENT, ARITHMETIC, ONE, Intensional
from polymrf.io.numbers import LARGEST_WHOLE


def take_function(functions: Intensional, scope: np.ndarray) -> None:
    """Read from the keyword on. `scope` has the places of the variables."""
    numbers, keyword = functions.numbers, functions.numbers.position
    name, numbers.position = numbers.spelling(keyword), keyword + 1
    expected = f"the parameters of {name!r}"
    if name in ARITHMETIC:
        functions.arithmetic(keyword, scope, numbers.take(ARITHMETIC[name][0], expected))
    elif name in ALL_DIFFERENT:
        functions.all_different(keyword, scope, *numbers.take(2, expected))
    elif name == "alldiff":
        _take_alldiff(functions, keyword, scope, expected)
    elif name == "clique":
        if numbers.count(expected) != 1:
            raise functions.refuse(keyword, "with a limit other than 1")
        heads, counts = numbers.lists(len(scope), expected)
        functions.at_most_one(scope, scope.repeat(counts), ranges(heads + 1, counts))
    elif name in ("knapsack", "knapsackc"):
        places = numbers.take(len(scope) + 1, expected)
        functions.knapsack(scope, scope, np.full(len(scope), ONE), places[1:], keyword + 1)
        for _ in range(numbers.count(expected) if name == "knapsackc" else 0):
            pairs = numbers.take(2 * numbers.count(expected), expected)
            functions.at_most_one(scope, pairs[::2], pairs[1::2])
    elif name in ("knapsackp", "knapsackv"):
        numbers.take(1, expected)
        if name == "knapsackp":
            heads, counts = numbers.lists(len(scope), expected, width=2)
            labels, variables = ranges(heads + 1, 2 * counts)[::2], scope.repeat(counts)
        else:
            variables = numbers.take(3 * numbers.count(expected), expected)[::3]
            labels = variables + 1
        functions.knapsack(scope, variables, labels, labels + 1, keyword + 1)
        _skip_delta_costs(functions, keyword, 3)
    else:
        raise functions.refuse(keyword)


def _take_alldiff(functions: Intensional, keyword: int, scope: np.ndarray, expected: str) -> None:
    numbers, variables = functions.numbers, functions.variables(scope)
    count = numbers.count(expected) if numbers.line_end(keyword) > numbers.position else 0
    excepted = numbers.whole(numbers.take(count, expected), 0, LARGEST_WHOLE, "a value")
    _skip_delta_costs(functions, keyword, 1)
    functions.model.require_distinct(variables, excepted[excepted < functions.model.n_labels[variables].max(initial=0)])


def _skip_delta_costs(functions: Intensional, keyword: int, count: int) -> None:
    """The rest of the line may say, with this many zeros, that no cost has been moved into the constraint."""
    numbers = functions.numbers
    if (end := numbers.line_end(numbers.position - 1)) > numbers.position:
        if end - numbers.position < count or numbers.values[numbers.position : numbers.position + count].any():
            raise functions.moved_costs(keyword)
        numbers.position += count
