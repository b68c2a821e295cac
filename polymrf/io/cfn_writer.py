"""Writing CFN files, as JSON that toulbar2 reads."""

import io
import json
import math
import re
from collections.abc import Hashable, Iterable, Iterator
from decimal import ROUND_CEILING, Decimal
from pathlib import Path

import numpy as np

from polymrf.arrays import starts_of
from polymrf.errors import UnsupportedModelError
from polymrf.io.cfn_keywords import unnamed_labels
from polymrf.io.numbers import LARGEST_WHOLE
from polymrf.io.toulbar2_constraints import Knapsack, as_functions, with_constant_constraints
from polymrf.kernels.printing import write_lines
from polymrf.model import FactorGraph, Model

_NOT_IN_NAMES = re.compile(r'[\s\x00-\x1f/#\[\]{}:,"\\\ud800-\udfff]')
_NEEDS_PREFIX = re.compile(r"$|[0-9+\-.]|inf$", re.IGNORECASE)
_WITH_EXPONENT = re.compile(r"(?<![0-9.])[0-9.]+e-[0-9]+")
_DIGITS = 16  # toulbar2 scales costs to 64-bit integers


def write_cfn(model: Model, path: Path) -> None:
    model = with_constant_constraints(model)
    graph, costs = model.graph, model.graph.entries()
    names = _legal(model.names.variables.get(variable, variable) for variable in range(graph.n_variables))
    labels = {}
    for block, given in model.names.labels:
        labels.update(dict.fromkeys(block, _legal(given)))
    domains = [labels.get(variable, count) for variable, count in enumerate(graph.n_labels.tolist())]
    is_named = bool(model.names.variables)
    spelled = [f'"{name}"' for name in names] if is_named else list(map(str, range(graph.n_variables)))
    problem = {"name": "polymrf", "mustbe": f"<{_bound(graph, costs, model.cutoff):f}"}
    variables = json.dumps(dict(zip(names, domains, strict=True)) if is_named else domains, ensure_ascii=False)
    with open(path, "w", encoding="utf-8", newline="\n") as file:
        file.write(f'{{"problem": {json.dumps(problem)},\n"variables": {variables},\n"functions": {{\n')
        constant = _listed(np.array([graph.constant]), np.array([1]))[0]
        file.write(f'"constant": {{"scope": [], "costs": [{constant}]}}')
        for number, (scope, body) in enumerate([*_tables(graph, costs), *_constraints(model, labels)]):
            file.write(f',\n"f{number}": {{"scope": [{", ".join([spelled[variable] for variable in scope])}], {body}}}')
        file.write("\n}}\n")


def _legal(names: Iterable[Hashable]) -> list[str]:
    """Spell the names as the format allows, and keep them distinct. Those that it allows stay as they are.

    >>> _legal([7, "New York", "v7"])
    ['v7_0', 'New_York', 'v7']
    """
    given = list(names)
    texts = [_NOT_IN_NAMES.sub("_", str(name)) for name in given]
    texts = ["v" + text if _NEEDS_PREFIX.match(text) else text for text in texts]
    taken = {text for text, name in zip(texts, given, strict=True) if text == name}
    for place, name in enumerate(given):
        if texts[place] != name:
            while texts[place] in taken:
                texts[place] += f"_{place}"
            taken.add(texts[place])
    return texts


def _bound(graph: FactorGraph, costs: np.ndarray, cutoff: float) -> Decimal:
    """Return the least forbidden total, with as many decimals as the costs have or toulbar2 can hold."""
    least = np.append(graph.extremes.least, graph.constant)
    least, spread = least[least < np.inf], graph.extremes.spread.sum()
    size = np.abs(least).sum() + spread + 1
    if size >= LARGEST_WHOLE:
        raise UnsupportedModelError("The costs add up to 2^53 or more, which the format cannot hold. Write a .LG file.")
    digits, uneven = 0, np.append(costs, graph.constant)
    while len(uneven := uneven[uneven.round(digits) != uneven]) and digits + 1 <= _DIGITS - math.log10(size):
        digits += 1
    above_all = math.ceil(least.sum() + spread + 1e-12 * size * (digits > 0)) + 1
    bound = min(float(above_all), max(cutoff, math.floor(least.sum()) - 1.0))
    return Decimal(repr(bound)).quantize(Decimal(1).scaleb(-digits), ROUND_CEILING) + 0


def _listed(costs: np.ndarray, ends: np.ndarray) -> list[str]:
    """Spell runs of costs as the insides of JSON arrays. The format has no exponents."""
    write_lines(buffer := io.BytesIO(), costs, ends, ",")
    text = buffer.getvalue().decode().replace("inf", '"inf"')
    if "e" in text:
        text = _WITH_EXPONENT.sub(lambda match: f"{Decimal(match[0]):f}", text)
    return text.splitlines()


def _tables(graph: FactorGraph, costs: np.ndarray) -> Iterator[tuple[list[int], str]]:
    sizes, (variables, start) = np.diff(graph.entry_start), graph.scopes
    used = np.logical_or.reduceat(costs != 0, graph.entry_start[:-1])
    lines, listed = _listed(costs[used.repeat(sizes)], starts_of(sizes[used])[1:]), variables.tolist()
    for first, end, line in zip(start[:-1][used].tolist(), start[1:][used].tolist(), lines, strict=True):
        yield listed[first:end], f'"costs": [{line}]'


def _constraints(model: Model, labels: dict[int, list[str]]) -> Iterator[tuple[list[int], str]]:
    for function in as_functions(
        model, lambda variable: labels.get(variable) or unnamed_labels(model.n_labels[variable])
    ):
        if isinstance(function, Knapsack):
            given = {"capacity": function.capacity, "weightedvalues": function.items}
            kind, parameters = "knapsackv", given | {"deltacosts": [], "lb": 0, "assigneddeltas": 0}
        else:
            kind, parameters = "alldiff", {"exceptedvalues": function.excepted, "deltacosts": []}
        yield function.scope, f'"type": "{kind}", "params": {json.dumps(parameters)}'
