"""toulbar2's WCSP files, whose functions are tables, given as a default and exceptions, or have a keyword."""

import re
from itertools import chain
from pathlib import Path

import numpy as np

from polymrf.arrays import starts_of
from polymrf.errors import UnsupportedModelError
from polymrf.files import PathLike
from polymrf.io.intensional import Intensional
from polymrf.io.numbers import LARGEST_WHOLE, TextNumbers
from polymrf.io.toulbar2_constraints import Knapsack, as_functions, with_constant_constraints
from polymrf.io.tuples import Listings, written_out
from polymrf.io.wcsp_keywords import take_function
from polymrf.kernels import kernel
from polymrf.kernels.printing import write_lines
from polymrf.model import FactorGraph, Model
from polymrf.model.costs import LARGEST_COST

_JOINED_MARK = re.compile(rb"-1(?<=[0-9]-1)(?= [a-z])")  # some files that toulbar2 wrote have no space before it


def read_wcsp(path: PathLike) -> Model:
    numbers = TextNumbers(path, prepare=lambda text: _JOINED_MARK.sub(b" -1", text))
    numbers.position = 1  # the problem's name
    n_variables = numbers.count("the number of variables, after a one-word name")
    numbers.count("the largest domain size")
    n_functions = numbers.count("the number of cost functions")
    place = numbers.take(1, "the upper bound")
    numbers.require(place, numbers.values[place] >= 0, "the upper bound")
    upper_bound = numbers.values[place[0]]
    intervals = np.flatnonzero(numbers.values[numbers.position : numbers.position + n_variables] < 0)
    if len(intervals):
        where = numbers.where(numbers.position + intervals[0])
        raise UnsupportedModelError(f"{where}: a negative size declares an interval domain, which is not supported.")
    model = numbers.variables(n_variables)
    functions = Intensional(numbers, model)
    heads = _take_functions(functions, n_functions)
    arity = np.abs(numbers.values[heads]).astype(np.int64)
    scopes = numbers.scopes(heads, arity, n_variables)
    costs, _, table = written_out(numbers, _listings(numbers, heads, arity), model.n_labels[scopes], 0.0)
    costs[costs >= min(upper_bound, LARGEST_COST)] = np.inf
    with numbers.locating_repeats(heads, arity):
        model.add_tables(arity, scopes, costs, table)
    functions.add_all(min(upper_bound, LARGEST_COST))
    model._limit_present_costs(float(upper_bound))
    return model


def _take_functions(functions: Intensional, count: int) -> np.ndarray:
    """Hand over the functions that have a keyword, and return the place where each table starts."""
    numbers, n_tables, n_others = functions.numbers, 0, 0
    values, heads = numbers.values, np.empty(min(count, len(numbers.values)), np.int64)
    while True:
        found, place = _walk_functions(values, numbers.position, heads[n_tables : count - n_others])
        numbers.position, n_tables = place, n_tables + found
        if n_tables + n_others == count:
            numbers.finish("the last cost function")
            return heads[:n_tables]
        head = heads[n_tables] if n_tables < len(heads) else place
        if not (numbers.spelling(place) and values[place - 1] == -1 and 0 <= values[head] == place - head - 2):
            expected = f"the arity, scope, default cost, tuple count and tuples of function {n_tables + n_others}"
            raise numbers.unexpected(place, expected)
        take_function(functions, np.arange(head + 1, place - 1))
        n_others += 1


@kernel(allocates=False)
def _walk_functions(values: np.ndarray, position: int, heads: np.ndarray) -> tuple[int, int]:
    """Return how many tables are whole, and the place after them or of the fault."""
    for found in range(len(heads)):
        heads[found] = position
        if position >= len(values) or not abs(values[position]) <= len(values) or values[position] % 1:
            return found, position
        arity = int(abs(values[position]))
        position += arity + 2
        if position >= len(values) or not abs(values[position]) <= len(values) or values[position] % 1:
            return found, position
        position += 1 + max(int(values[position]), 0) * (arity + 1)
        if position > len(values):
            return found, position
    return len(heads), position


def _listings(numbers: TextNumbers, heads: np.ndarray, arity: np.ndarray) -> Listings:
    # A negative arity offers a table for sharing, and a tuple count of -k takes up the k-th offer.
    counts = numbers.values[heads + arity + 2].astype(np.int64)
    owns, offers = counts >= 0, numbers.values[heads] < 0
    known = (-counts <= np.cumsum(offers) - offers) & (owns | ~offers)
    numbers.require(heads + arity + 2, known, "a tuple count, or minus the number of an earlier shared function")
    owner = np.arange(len(heads))
    owner[~owns] = np.flatnonzero(offers)[-counts[~owns] - 1]
    return Listings(heads, arity, owner, heads + arity + 1, heads + arity + 3, counts)


def write_wcsp(model: Model, path: Path) -> None:
    """Write each term less its least cost, since the format has no negative costs, and then the sum of those."""
    graph, lines = with_constant_constraints(model).graph, _constraint_lines(model)
    least, floor = graph.extremes.least, graph.floor
    costs = graph.entries() - np.repeat(np.where(least < np.inf, least, 0), np.diff(graph.entry_start))
    broken = [*costs[costs != np.floor(costs)][:1], *([floor] if floor != np.floor(floor) else [])]
    if broken:
        raise UnsupportedModelError(f"WCSP costs are whole numbers, but the model needs {broken[0]}. Write a .LG file.")
    if floor < 0:
        raise UnsupportedModelError(
            f"WCSP has no negative costs. Call add_constant({-floor:.0f}), or write a .LG file."
        )
    upper_bound = min(graph.extremes.spread.sum() + (floor if floor < np.inf else 0) + 1, np.ceil(model.cutoff))
    if upper_bound >= LARGEST_WHOLE:
        raise UnsupportedModelError("The costs add up to 2^53 or more, where they are not exact. Write a .LG file.")
    n_functions, numbers, line_ends = _functions(graph, np.minimum(costs, upper_bound))
    n_functions += 1 + len(lines)
    header = f"polymrf {graph.n_variables} {graph.n_labels.max(initial=0)} {n_functions} {upper_bound:.0f}\n"
    with open(path, "wb") as file:
        file.write(header.encode())
        write_lines(file, graph.n_labels, np.array([graph.n_variables]))
        file.write(f"0 {min(floor, upper_bound):.0f} 0\n".encode())
        write_lines(file, numbers, line_ends)
        file.write("".join(lines).encode())


def _constraint_lines(model: Model) -> list[str]:
    lines = []
    for function in as_functions(model, lambda variable: range(model.n_labels[variable])):
        if isinstance(function, Knapsack):
            words = ["knapsackv", function.capacity, len(function.items), *chain.from_iterable(function.items)]
        else:
            words = ["alldiff", len(function.excepted), *function.excepted, 0]
        lines.append(" ".join(map(str, [len(function.scope), *function.scope, -1, *words])) + "\n")
    return lines


def _functions(graph: FactorGraph, costs: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
    """Return how many terms have a cost, the numbers that spell those out, and where their lines end."""
    starts, sizes, arity = graph.entry_start[:-1], np.diff(graph.entry_start), np.diff(graph.scopes[1])
    top = np.maximum.reduceat(costs, starts)
    n_top, n_zero = (np.add.reduceat(costs == common, starts) for common in (np.repeat(top, sizes), 0))
    defaults, n_tuples = np.where(n_top > n_zero, top, 0), sizes - np.maximum(n_top, n_zero)
    terms = np.flatnonzero(top)
    widths = np.repeat(arity[terms] + 1, n_tuples[terms] + 1)  # a function has a line for each tuple,
    widths[starts_of(n_tuples[terms] + 1)[:-1]] += 2  # after one that also has its arity and its tuple count
    line_ends = starts_of(widths)
    numbers = np.empty(line_ends[-1])
    _list_functions(terms, graph.n_labels, *graph.scopes, graph.entry_start, costs, defaults, n_tuples, numbers)
    return len(terms), numbers, line_ends


@kernel(allocates=False)
def _list_functions(
    terms: np.ndarray,
    n_labels: np.ndarray,
    variables: np.ndarray,
    scope_start: np.ndarray,
    entry_start: np.ndarray,
    costs: np.ndarray,
    defaults: np.ndarray,
    n_tuples: np.ndarray,
    numbers: np.ndarray,
) -> None:
    place = 0
    for term in terms:
        scope = variables[scope_start[term] : scope_start[term + 1]]
        arity = numbers[place] = len(scope)
        for axis in range(arity):
            numbers[place + 1 + axis] = scope[axis]
        numbers[place + arity + 1], numbers[place + arity + 2] = defaults[term], n_tuples[term]
        place += arity + 3
        for entry in range(entry_start[term], entry_start[term + 1]):
            if costs[entry] != defaults[term]:
                rest = entry - entry_start[term]
                for axis in range(arity - 1, -1, -1):
                    rest, numbers[place + axis] = divmod(rest, n_labels[scope[axis]])
                numbers[place + arity] = costs[entry]
                place += arity + 1
