"""MaxSAT files: DIMACS with a line `p cnf` or `p wcnf`, and the newer dialect in which `h` marks a hard clause."""

import numpy as np

from polymrf.arrays import ranges
from polymrf.errors import FormatError
from polymrf.files import PathLike
from polymrf.io.conjunctions import add_conjunctions
from polymrf.io.limits import MOST_VARIABLES, require_at_most
from polymrf.io.numbers import LARGEST_WHOLE, TextNumbers
from polymrf.io.scanning import commented
from polymrf.model import Model


def read_wcnf(path: PathLike, weighted: bool = True) -> Model:
    """The energy is the weight of the clauses that are false. Label 1 is true."""
    numbers = TextNumbers(path, prepare=_without_comments)
    has_header, top = numbers.word(0) == "p", None
    if has_header:
        if numbers.word(1) not in ("cnf", "wcnf"):
            raise numbers.unexpected(1, "'cnf' or 'wcnf'")
        weighted, numbers.position = numbers.word(1) == "wcnf", 2
        n_variables, n_clauses = numbers.count("the number of variables"), numbers.count("the number of clauses")
        require_at_most(MOST_VARIABLES, n_variables, "variables", path)
        if weighted and numbers.line_end(0) > numbers.position:
            top = numbers.take(1, "the weight of a hard clause")
            numbers.require(top, numbers.values[top] >= 1, "the weight of a hard clause")
        heads, ends = _by_zeros(numbers, weighted)
        if len(heads) != n_clauses:
            raise FormatError(f"{path} declares {n_clauses:,} clauses, and has {len(heads):,}.")
    elif not weighted:  # each clause's first literal could pass for a weight
        raise numbers.unexpected(0, "the line 'p cnf variables clauses'")
    else:
        heads, ends = numbers.line_heads[:-1], numbers.line_heads[1:] - 1
        numbers.require(ends, (numbers.values[ends] == 0) & (ends > heads), "a weight or 'h', literals, and then 0")
        n_variables = MOST_VARIABLES
    lengths = ends - heads - weighted
    places, expected = ranges(heads + weighted, lengths), f"a literal from 1 to {n_variables}, or its negative"
    literals = numbers.whole(places, -n_variables, n_variables, expected)
    numbers.require(places, literals != 0, expected)
    model, variables = Model(), np.abs(literals) - 1
    model.add_variables(n_variables if has_header else variables.max(initial=-1) + 1)
    costs = _weights(numbers, heads, top) if weighted else np.ones(len(heads))
    add_conjunctions(model, lengths, 2 * variables + (literals < 0), costs)
    return model


def _without_comments(content: bytes) -> bytes:
    content = commented(content, b"c")
    body, mark, rest = content.rpartition(b"\n%")  # SATLIB's files end with the lines % and 0
    return body if mark and rest.strip() in (b"", b"0") else content


def _by_zeros(numbers: TextNumbers, weighted: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return where each clause starts, and the place of the 0 that ends it."""
    ends = np.append(numbers.position - 1, numbers.position + np.flatnonzero(numbers.values[numbers.position :] == 0))
    if weighted:  # in a run of zeros, every other one is a weight
        index = np.arange(len(ends))
        run_start = np.maximum.accumulate(index * (np.diff(ends, prepend=-2) > 1))
        ends = ends[(index - run_start) % 2 == 0]
    if ends[-1] + 1 < len(numbers.values):
        raise numbers.unexpected(len(numbers.values), "the 0 that ends a clause")
    return ends[:-1] + 1, ends[1:]


def _weights(numbers: TextNumbers, heads: np.ndarray, top: np.ndarray | None) -> np.ndarray:
    weights, expected = numbers.values[heads], "a weight of 0 or more, or 'h'"
    marked = np.isnan(weights)
    numbers.require(heads[marked], numbers.letters(heads[marked]) == ord("h"), expected)
    numbers.require(heads, ~(weights < 0), expected)
    if top is not None:
        hard = weights >= numbers.values[top]
        if LARGEST_WHOLE <= numbers.values[top[0]] < np.inf:  # a smaller weight may have been rounded to it
            close = np.flatnonzero(weights == numbers.values[top])
            exact = numbers.exact(np.append(top, heads[close]), expected)
            hard[close] = exact[1:] >= exact[0]
        marked |= hard
    weights[marked], weights[~marked] = np.inf, numbers.costs(heads[~marked])
    return weights
