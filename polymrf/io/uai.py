"""The UAI competition's files: models as potentials or their logarithms, evidence, and results."""

import decimal
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from polymrf.arrays import integer_array, run_products, starts_of
from polymrf.errors import FormatError, InputError
from polymrf.files import PathLike, replacing
from polymrf.io.numbers import LARGEST_WHOLE, TextNumbers, with_lengths, write_lines
from polymrf.io.potentials import potentials_of
from polymrf.model import Model
from polymrf.model.costs import LARGEST_COST


def read_uai(path: PathLike, logarithms: bool = False) -> Model:
    numbers = TextNumbers(path)
    if numbers.word(0).upper() not in ("MARKOV", "BAYES"):
        raise numbers.unexpected(0, "MARKOV or BAYES")
    numbers.position = 1
    model = numbers.variables(numbers.count("the number of variables"))
    n_factors = numbers.count("the number of factors")
    heads, arity = numbers.lists(n_factors, f"{n_factors:,} scopes, each a length and its variables")
    scopes = numbers.scopes(heads, arity, model.n_variables)
    costs = _take_costs(numbers, run_products(model.n_labels[scopes], arity), logarithms)
    numbers.finish("the last table")
    with numbers.locating_repeats(heads, arity):
        model.add_tables(arity, scopes, costs)
    return model


def _take_costs(numbers: TextNumbers, sizes: np.ndarray, logarithms: bool) -> np.ndarray:
    first, values = numbers.position, numbers.values
    starts = first + starts_of(np.minimum(sizes, len(values)).astype(np.int64) + 1)
    heads = starts[:-1][starts[:-1] < len(values)]
    wrong = np.flatnonzero(values[heads] != sizes[: len(heads)])
    if len(wrong):
        raise numbers.unexpected(heads[wrong[0]], f"{sizes[wrong[0]]:.15g}, the size of table {wrong[0]} (from 0)")
    if starts[-1] > len(values):
        raise numbers.unexpected(len(values), f"the rest of table {np.argmax(starts > len(values)) - 1} (from 0)")
    numbers.position = starts[-1]
    section = values[first : starts[-1]]
    extreme = {} if logarithms else _extreme_logarithms(numbers, first)
    values[list(extreme)] = 1.0
    if logarithms:
        valid, expected = (np.abs(section) <= LARGEST_COST) | (section == -np.inf), "a log-potential or -inf"
    else:
        valid, expected = (section >= 0) & (section < np.inf), "a finite potential of 0 or more (logarithms go in .LG)"
    if not valid.all():
        raise numbers.unexpected(first + int(np.argmin(valid)), expected)
    if not logarithms:
        with np.errstate(divide="ignore"):
            np.log(section, out=section)
        values[list(extreme)] = list(extreme.values())
    valid[heads - first] = False
    entries = section[valid]
    return np.subtract(0.0, entries, out=entries)


def _extreme_logarithms(numbers: TextNumbers, first: int) -> dict[int, float]:
    """Take logarithms from the text where a potential, such as 1e-525, is beyond the normal floats."""
    context = decimal.Context(prec=20, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX, traps=[])
    logarithms = {
        place: context.ln(context.create_decimal(word.decode()))
        for place, word in numbers.extreme.items()
        if first <= place < numbers.position
    }
    return {place: float(logarithm) for place, logarithm in logarithms.items() if logarithm.is_finite()}


def write_uai(model: Model, path: Path, logarithms: bool = False) -> None:
    graph = model.graph
    (variables, scope_start), costs, entry_start = graph.scopes, graph.entries(), graph.entry_start
    if graph.constant:  # as a factor on no variables
        scope_start, entry_start = np.append(scope_start, scope_start[-1]), np.append(entry_start, entry_start[-1] + 1)
        costs = np.append(costs, graph.constant)
    entries = -costs if logarithms else potentials_of(costs, graph, "Write a .LG file, which holds logarithms.")
    with open(path, "w", newline="") as file:
        file.write(f"MARKOV\n{graph.n_variables}\n")
        write_lines(file, graph.n_labels, np.array([graph.n_variables]))
        file.write(f"{len(scope_start) - 1}\n")
        write_lines(file, *with_lengths(variables, scope_start))
        file.write("\n")
        tables, starts = with_lengths(entries, entry_start)
        write_lines(file, tables, np.concatenate([starts, starts[:-1] + 1]))


def read_evidence(path: PathLike, n_labels: np.ndarray) -> dict[int, int]:
    """Read ``k variable label ...``, with or without a sample count of 1 in front."""
    numbers = TextNumbers(path)
    count, length = numbers.count("the number of observed variables"), len(numbers.values)
    if count == 0:  # real files leave stale observations after a 0
        return {}
    if length != 1 + 2 * count:
        if count == 1:
            count = numbers.count("the number of observed variables")
        elif _holds_samples(numbers.values[1:], count):
            raise FormatError(f"{path} holds {count} samples of evidence, and a model takes one. Split the file.")
    places = numbers.take(2 * count, f"{count:,} pairs of a variable and its label")
    numbers.finish(f"{count:,} pairs of a variable and its label")
    variables = numbers.whole(places[::2], 0, len(n_labels) - 1, f"a variable from 0 to {len(n_labels) - 1}")
    labels = numbers.whole(places[1::2], 0, n_labels[variables] - 1, "one of the variable's labels, counted from 0")
    observed: dict[int, int] = {}
    for place, variable, label in zip(places[::2], variables.tolist(), labels.tolist(), strict=True):
        if observed.setdefault(variable, label) != label:
            raise FormatError(f"{numbers.where(place)}: variable {variable} is given two different labels.")
    return observed


def _holds_samples(values: np.ndarray, n_samples: int) -> bool:
    position = 0
    for _ in range(n_samples):
        if position >= len(values) or not 0 <= values[position] < len(values):
            return False
        position += 1 + 2 * int(values[position])
    return position == len(values)


def write_result(labels: ArrayLike | None, path: PathLike) -> None:
    """Write a labelling, such as a result's `labels`, as a UAI result file. None writes the header alone.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "model.uai.MPE"
    >>> write_result([0, 2, 1], path)
    >>> path.read_text()
    'MPE\\n3 0 2 1\\n'
    """
    flat = np.zeros(0, np.int64) if labels is None else integer_array(labels, "labels").ravel()
    if (flat < 0).any():
        raise InputError(f"Cannot write {path}: labels count from 0, and one is {flat.min()}.")
    with replacing(path) as scratch, open(scratch, "w", newline="") as file:
        file.write("MPE\n")
        if labels is not None:
            write_lines(file, *with_lengths(flat, np.array([0, len(flat)])))


def read_result(path: PathLike) -> np.ndarray:
    """Read the labelling in a UAI result file; the last one, if a solver wrote several as it improved.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "model.uai.MPE"
    >>> _ = path.write_text("MPE\\n1\\n2 1 1\\n-BEGIN-\\n1\\n2 0 1\\n")
    >>> read_result(path)
    array([0, 1])
    """
    numbers = TextNumbers(path)
    if numbers.word(0).upper() not in ("MPE", "MAP"):
        raise numbers.unexpected(0, "MPE or MAP")
    if len(numbers.values) == 1:
        raise FormatError(f"{path} holds no labelling: its solver found none.")
    last_word = np.flatnonzero(np.isnan(numbers.values))[-1]
    if last_word and numbers.word(last_word).upper() != "-BEGIN-":
        raise numbers.unexpected(last_word, "a label")
    numbers.position = last_word + 1
    count = numbers.count("the number of variables")
    if count == 1 and len(numbers.values) - numbers.position > 1:  # that was a sample count
        count = numbers.count("the number of variables")
    labels = numbers.whole(numbers.take(count, f"{count:,} labels"), 0, LARGEST_WHOLE, "a label, counted from 0")
    numbers.finish(f"{count:,} labels")
    return labels
