"""Pseudo-Boolean problems: OPB files, and WBO files, which add soft constraints."""

import re
from typing import NamedTuple

import numpy as np

from polymrf.arrays import ranges, starts_of
from polymrf.errors import FormatError, UnsupportedModelError
from polymrf.files import PathLike
from polymrf.io.conjunctions import LONGEST_TABLE, add_conjunctions
from polymrf.io.limits import MOST_VARIABLES, require_at_most
from polymrf.io.linear_rows import LinearRows, Summands, linear_rows
from polymrf.io.numbers import TextNumbers
from polymrf.io.scanning import commented
from polymrf.model import Model
from polymrf.model.constraints import Linear

_SYMBOLS = (";", "min:", "max:", "soft:", "[", "]", ">=", "=", "<=", "!=")
_END, _MIN, _MAX, _SOFT, _OPEN, _CLOSE, _AT_LEAST, _EQUAL, _AT_MOST, _UNEQUAL, _NUMBER, _LITERAL, _OTHER = range(13)
_LITERAL_WORD = re.compile(r"~?[^\W\d][^\s+\-<>=!:~]*")
_NUMBERED = re.compile(r"(?:x[1-9][0-9]{0,17}\n)*")
_DECLARED = re.compile(rb"\s*#\s*#variable\s*=\s*(\d+)")
_LONGEST_HARD_TABLE = 3  # variables
_TERM = "a coefficient and then its variables, as in '+2 x1 ~x2'"


class _Terms(NamedTuple):
    """For each term: its statement, its coefficient's place and its number of literals. Then all the literals."""

    rows: np.ndarray
    places: np.ndarray
    lengths: np.ndarray
    literals: np.ndarray


def read_opb(path: PathLike) -> Model:
    numbers, model = TextNumbers(path, prepare=_spaced), Model()
    kinds, literals = _classify(numbers, model)
    if kinds[-1] != _END:
        raise numbers.unexpected(len(kinds), "the ';' that ends a statement")
    ends = np.flatnonzero(kinds == _END)
    heads, top = np.append(0, ends[:-1] + 1), np.inf
    if kinds[0] in (_MIN, _MAX):
        terms = _terms(numbers, kinds, literals, heads[:1] + 1, ends[:1], constant=True)
        costs = numbers.values[terms.places]
        numbers.require(terms.places, np.abs(numbers.costs(terms.places)) < np.inf, _TERM)
        add_conjunctions(model, terms.lengths, terms.literals, 0.0 - costs if kinds[0] == _MAX else costs)
    elif kinds[0] == _SOFT:
        given = np.arange(1, ends[0])
        numbers.require(given, (given == 1) & (kinds[given] == _NUMBER), "the least forbidden total, and then ';'")
        top = numbers.values[given].min(initial=np.inf)
    skipped = int(kinds[0] in (_MIN, _MAX, _SOFT))
    _add_constraints(model, numbers, kinds, literals, heads[skipped:], ends[skipped:])
    if top < np.inf:
        model._limit_present_costs(float(top))
    return model


def _spaced(content: bytes) -> bytes:
    """Make a word of each symbol. The first competitions wrote ``+2*x1``."""
    content = commented(content, b"*").replace(b"*", b" ").replace(b";", b" ; ").replace(b":", b": ")
    content = content.replace(b"=", b" = ")
    for sign in b"><!":
        content = content.replace(b"%c =" % sign, b" %c=" % sign) if sign in content else content
    return content.replace(b"[", b" [ ").replace(b"]", b" ] ") if b"soft:" in content else content


def _classify(numbers: TextNumbers, model: Model) -> tuple[np.ndarray, np.ndarray]:
    """Add the variables. Return each word's kind, and the literal that it is, if any."""
    word, spellings = numbers.vocabulary
    symbols = {symbol: kind for kind, symbol in enumerate(_SYMBOLS)}
    kinds = [symbols.get(text, _LITERAL if _LITERAL_WORD.fullmatch(text) else _OTHER) for text in spellings]
    names = list({text.removeprefix("~"): 0 for text, kind in zip(spellings, kinds, strict=True) if kind == _LITERAL})
    if _NUMBERED.fullmatch("\n".join([*names, ""])):
        indices = sorted(int(name[1:]) for name in names)
        if (header := _DECLARED.match(numbers.content)) and (count := int(header[1][:30])) >= max(indices, default=0):
            require_at_most(MOST_VARIABLES, count, "variables", numbers.source)
            indices = list(range(1, count + 1))
        names = [f"x{index}" for index in indices]
    model.add_variables(len(names), names=names)
    literals = [2 * model.names.numbers.get(text.removeprefix("~"), 0) + (text[0] != "~") for text in spellings]
    return np.array([*kinds, _NUMBER], np.int8)[word], np.array([*literals, 0])[word]


def _terms(
    numbers: TextNumbers, kinds: np.ndarray, literals: np.ndarray, starts: np.ndarray, ends: np.ndarray, constant: bool
) -> _Terms:
    """Read the sums that lie between these places. With `constant`, the last term may lack variables."""
    places = ranges(starts, ends - starts)
    is_literal, is_number = kinds[places] == _LITERAL, kinds[places] == _NUMBER
    numbers.require(places, is_literal | is_number, _TERM + ", or the ';' that ends a statement")
    numbers.require(starts, (kinds[starts] == _NUMBER) | (starts == ends), _TERM)
    leads = np.flatnonzero(is_number)
    lengths = np.diff(leads, append=len(places)) - 1
    checked = slice(len(leads) - constant)
    numbers.require(places[leads[checked]] + 1, lengths[checked] > 0, "a variable after each coefficient")
    return _Terms(
        np.arange(len(starts)).repeat(ends - starts)[leads], places[leads], lengths, literals[places[is_literal]]
    )


def _add_constraints(
    model: Model, numbers: TextNumbers, kinds: np.ndarray, literals: np.ndarray, heads: np.ndarray, ends: np.ndarray
) -> None:
    is_soft, costs = kinds[heads] == _OPEN, np.full(len(heads), np.inf)
    starts, relations = heads + 3 * is_soft, kinds[np.maximum(ends - 2, 0)]
    is_whole = (ends - 2 >= starts) & (relations >= _AT_LEAST) & (relations <= _UNEQUAL) & (kinds[ends - 1] == _NUMBER)
    if not is_whole.all():
        raise FormatError(f"{numbers.where(ends[~is_whole][0])}: a constraint ends with >=, = or <=, a number and ';'.")
    soft = heads[is_soft]
    numbers.require(soft + 1, (numbers.values[soft + 1] >= 0) & (kinds[soft + 2] == _CLOSE), "a cost such as [2]")
    costs[is_soft] = numbers.costs(soft + 1)
    terms = _terms(numbers, kinds, literals, starts, ends - 2, constant=False)
    weights, limits = np.split(numbers.exact(np.append(terms.places, ends - 1), _TERM), [len(terms.places)])
    single = _linearised(model, terms)
    summands = Summands(terms.rows, single >> 1, single & 1, weights)
    rows = linear_rows(model.n_labels, summands, limits, relations != _AT_MOST, relations != _AT_LEAST)
    is_unequal = relations == _UNEQUAL
    is_short = rows.arity <= np.where(is_soft | is_unequal, LONGEST_TABLE, _LONGEST_HARD_TABLE)
    if (refused := is_unequal & ~is_short).any():
        where = numbers.where(ends[refused][0])
        raise UnsupportedModelError(f"{where}: != is not supported on more than {LONGEST_TABLE} variables.")
    _add_tables(model, rows, np.flatnonzero(is_short), is_unequal, costs)
    model.constraints += rows.constraints(np.flatnonzero(~is_short & ~is_soft))
    long_soft = np.flatnonzero(~is_short & is_soft)
    for row, constraint in zip(long_soft.tolist(), rows.constraints(long_soft), strict=True):
        _add_soft(model, constraint, costs[row], f"violated:{row + 1}")


def _add_tables(model: Model, rows: LinearRows, chosen: np.ndarray, negated: np.ndarray, costs: np.ndarray) -> None:
    arities = rows.arity[chosen]
    for arity in np.flatnonzero(np.bincount(arities)).tolist():
        which = chosen[arities == arity]
        scopes, holds = rows.truth_tables(which, arity)
        tables = np.where(negated[which] != holds.T, 0.0, costs[which]).T
        model.add_tables(np.full(len(which), arity), scopes, tables)


def _linearised(model: Model, terms: _Terms) -> np.ndarray:
    """Return one literal for each term. Each distinct product gets a new variable, which clauses make equal to it."""
    start = starts_of(terms.lengths)
    single, products = terms.literals[start[:-1]], dict[tuple[int, ...], int]()
    for term in np.flatnonzero(terms.lengths > 1).tolist():
        factors = tuple(sorted(set(terms.literals[start[term] : start[term + 1]].tolist())))
        single[term] = products.setdefault(factors, 2 * (model.n_variables + len(products)) + 1)
    if products:
        names, forbidden = [], []
        for factors, product in products.items():
            names.append(
                "*".join("~" * (1 - factor % 2) + str(model.names.variables[factor // 2]) for factor in factors)
            )
            forbidden += [(*factors, product ^ 1), *((factor ^ 1, product) for factor in factors)]
        model.add_variables(len(names), names=[f"product:{name}" for name in names])
        listed = np.array([literal for conjunction in forbidden for literal in conjunction])
        add_conjunctions(model, np.array(list(map(len, forbidden))), listed, np.full(len(forbidden), np.inf))
    return single


def _add_soft(model: Model, constraint: Linear, cost: float, name: str) -> None:
    """A new variable pays the cost, and in return lifts the limits."""
    excuse = model.add_variables(1, names=[name])
    model.add_unary(excuse, [0, cost])
    scope, weights = np.append(constraint.variables, excuse), constraint.weights.reshape(-1, 2).tolist()
    if constraint.lower > 0:
        model.add_constraint(scope, [*weights, [0, constraint.lower]], lower=constraint.lower)
    if (excess := int(constraint.most.sum()) - constraint.upper) > 0:
        model.add_constraint(scope, [*weights, [0, -excess]], upper=constraint.upper)
