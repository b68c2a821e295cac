"""The table of rules, and the loop that applies a stream of them."""

from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from polymrf.arrays import require_memory
from polymrf.certificates.rules import (
    clauses,
    connectivity,
    constraints,
    dolls,
    elimination,
    inequalities,
    integers,
    local,
    matching,
    reductions,
    search,
    semidefinite,
    tables,
    trees,
)
from polymrf.certificates.rules.cases import MOST_ENTRIES, Case, Derivation, Tables, Terms
from polymrf.certificates.rules.integers import Integers
from polymrf.certificates.rules.layout import Refuted, require
from polymrf.certificates.rules.rounding import sum_down
from polymrf.certificates.rules.search import Search
from polymrf.errors import TooLargeError

_MOST_HELD = 4 * MOST_ENTRIES
_STEPS_A_RULE = 10**4  # and it counts as so many entries while it is open
_HELD_A_LINK = 4  # for the layout, and the formulas of terms
_TYPES = {"i": np.int64, "f": np.float64, "b": np.bool_}


def stop(case: Case) -> float:
    """Add up each table's least cost."""
    if isinstance(case, Search | semidefinite.Spins | clauses.Clauses):
        return case.bound()
    if isinstance(case, Tables):
        case.meter.spend(len(case.cost) + sum(map(len, case.constants)))
        return sum_down(np.minimum.reduceat(case.cost, case.layout.start[:-1]), *case.constants)
    if isinstance(case, Integers):
        marked = case.conditions.one_of
        return case.constant + (
            0 if marked is None else int(case.cost[: len(marked)].min(initial=case.top, where=marked))
        )
    return 0.0


class Rule(NamedTuple):
    """Its function returns a bound, or the case to go on with, or a `Derivation`."""

    function: Callable[..., Any]
    applies_to: type | tuple[type, ...]
    arguments: str  # i, f and b are arrays of integers, finite floats and truth values; capitals are single ones


RULES = {
    "stop": Rule(stop, Case, ""),
    "arrange": Rule(reductions.arrange, Terms, "ii"),
    "consistent": Rule(local.consistent, Terms, ""),
    "local": Rule(local.local, Terms, "fFi"),
    "detach": Rule(local.detach, Terms, "if"),
    "dominate": Rule(reductions.dominate, Terms, "iii"),
    "exclude": Rule(tables.exclude, Terms, "b"),
    "restrict": Rule(reductions.restrict, Terms, "bii"),
    "follow": Rule(reductions.follow, Terms, "iiii"),
    "eliminate": Rule(elimination.eliminate, Terms, "iiiii"),
    "split": Rule(reductions.split, Terms, "bii"),
    "whole": Rule(reductions.whole, Terms, "IB"),
    "write": Rule(tables.write, Terms, ""),
    "ray": Rule(tables.ray, (Terms, Tables), ""),
    "extend": Rule(tables.extend, (Tables, Integers), "ii"),
    "move": Rule(tables.move, Tables, "iif"),
    "cycles": Rule(tables.cycles, Tables, "fiiibb"),
    "branch": Rule(tables.branch, Tables, "iB"),
    "connected": Rule(connectivity.connected, Tables, "Ifiii"),
    "contract": Rule(connectivity.contract, Tables, "IiB"),
    "roots": Rule(trees.roots, Tables, "iii"),
    "tree": Rule(trees.tree, trees.Rooted, "fiiiii"),
    "inequalities": Rule(inequalities.inequalities, Terms, "biii"),
    "charge": Rule(inequalities.charge, inequalities.Inequalities, "if"),
    "price": Rule(constraints.price, Terms, "iif"),
    "rows": Rule(constraints.rows, Tables, "Iiif"),
    "cover": Rule(constraints.cover, Tables, "IIiF"),
    "propagate": Rule(constraints.propagate, Terms, "i"),
    "tabulate": Rule(constraints.tabulate, Terms, "iiib"),
    "match": Rule(matching.match, Terms, "IFfiiffi"),
    "spins": Rule(semidefinite.spins, Tables, "iFf"),
    "merge": Rule(semidefinite.merge, semidefinite.Spins, "iB"),
    "semidefinite": Rule(semidefinite.semidefinite, semidefinite.Spins, "ffii"),
    "integers": Rule(integers.integers, Terms, "FFIi"),
    "shift": Rule(integers.shift, Integers, "iibi"),
    "sweep": Rule(integers.sweep, Integers, "iiiifii"),
    "shrink": Rule(integers.shrink, Integers, ""),
    "reals": Rule(integers.reals, Integers, ""),
    "dolls": Rule(dolls.dolls, Integers, "ii"),
    "search": Rule(search.search, Integers, ""),
    "dive": Rule(search.dive, Search, "i"),
    "clauses": Rule(clauses.clauses, Integers, "Iiiiiii"),
    "count": Rule(clauses.count, clauses.Clauses, "iiII"),
    "clique": Rule(clauses.clique, clauses.Clauses, "iI"),
    "learn": Rule(clauses.learn, clauses.Clauses, "i"),
    "harden": Rule(clauses.harden, clauses.Clauses, "Ii"),
}


class _Open(NamedTuple):
    """A rule that waits for a subcase's bound."""

    derivation: Derivation
    costs: int  # the identities of its arrays, which the next may share
    scope: int
    held: int  # entries, with those of the rules below


def derived_bound(
    root: Generator[Case, float, Any], steps: Iterator[tuple[str, Sequence[Any]]], rules: dict[str, Rule] = RULES
) -> Any:
    """Apply each step to the first case that is still open, and return what the root makes of their bound."""
    waiting = [_Open(root, 0, 0, 0)]
    outcome: Any = None
    while waiting:
        try:
            outcome = waiting[-1].derivation.send(outcome)
        except StopIteration as finished:
            outcome = finished.value
            waiting.pop()
            continue
        while isinstance(outcome, Case):
            case = outcome
            outcome = _applied(rules, case, *next(steps, ("", ())))
        if isinstance(outcome, Generator):
            waiting.append(_opened(outcome, case, waiting[-1]))
            outcome = None
    require(next(steps, None) is None, "There are steps after the derivation's end.")
    return outcome


def _opened(derivation: Derivation, case: Any, below: _Open) -> _Open:
    costs, own = (case.excess.formulas.pool, case.excess.own) if isinstance(case, Terms) else (case.cost, ())
    scope = case.layout.scope
    held = below.held + _STEPS_A_RULE + len(own) + len(costs) * (id(costs) != below.costs)
    held += _HELD_A_LINK * len(scope) * (id(scope) != below.scope)
    if held > _MOST_HELD:
        raise TooLargeError(f"The certificate's open cases have more than {_MOST_HELD:,} entries, which is the limit.")
    require_memory(8 * held, "Holding the certificate's open cases")
    return _Open(derivation, id(costs), id(scope), held)


def _applied(rules: dict[str, Rule], case: Case, name: str, given: Sequence[Any]) -> Any:
    require(name, "The derivation ends with a case still open.")
    if (rule := rules.get(name)) is None or not isinstance(case, rule.applies_to) or len(given) != len(rule.arguments):
        raise Refuted(f"No rule {name!r} takes {len(given)} arguments and applies to {type(case).__name__.lower()}.")
    case.meter.spend(_STEPS_A_RULE + len(case.layout.scope))
    try:
        return rule.function(case, *map(_argument, given, rule.arguments))
    except Refuted as reason:
        raise Refuted(f"In a step {name!r}: {reason}") from None


def _argument(given: Any, letter: str) -> Any:
    """Return a copy in the type that the rule takes."""
    array, wanted = np.ravel(given), _TYPES[letter.lower()]
    require(np.can_cast(array.dtype, wanted) or not len(array), "An argument has the wrong type.")
    array = array.astype(wanted)
    if letter.islower():
        require(letter != "f" or np.isfinite(array).all(), "A multiplier is not finite.")
        return array
    require(len(array) == 1 and array[0] == array[0], "An argument is not one number.")
    return array.item()
