"""Constraints and higher-order potentials as tables, by way of layered automata.

An automaton reads the labels of a scope in turn. Its state after each becomes a variable, and a table ties that to the
label and the state before. Merging the states that have the same future gives a reduced decision diagram (Bryant
1986). Unlike a switch, a state is a function of the labels, so labellings can be counted, summed and ranked.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from polymrf.arrays import starts_of
from polymrf.errors import TooLargeError
from polymrf.kernels.buckets import bucket_order
from polymrf.model.connectivity import Connectivity
from polymrf.model.constraints import EXEMPT, Distinct, Linear
from polymrf.model.label_sets import Cooccurrence, LabelCosts
from polymrf.model.model import Model
from polymrf.model.potentials import Patterns, RobustPotts

MOST_ENTRIES = 2 * 10**7
_MOST_MOVES, _MOVES_A_LAYER = 6 * 10**5, 10  # under a second of Python; a layer's upkeep counts as moves
_FEW_VALUES = 10  # up to which the set of used values is one state
_DEAD = -1


class _Automaton(NamedTuple):
    """``move(place, state, label)`` is the next state, or None to forbid. `cost` prices the last state."""

    scope: np.ndarray
    start: Any
    move: Callable[[int, Any, int], Any]
    cost: Callable[[Any], float] = lambda _: 0.0
    effort: int = 1  # of a move, beside the simplest


def deterministic_form(
    model: Model, *, potentials: bool = True, connectivity: bool = False, most_entries: float = MOST_ENTRIES
) -> Model:
    """Return an equivalent model with no constraints and, unless `potentials` is false, no higher-order potentials.

    New variables come after the model's own and are functions of them, so the labellings of finite energy correspond
    one to one. The cut-off stays, and so do connectivity requirements unless `connectivity` is true.

    Raises
    ------
    TooLargeError
        If the automata have about half a million transitions, or their tables more than `most_entries` entries.

    Examples
    --------
    >>> model = Model()
    >>> model.add_constraint(model.add_variables(3), [0, 1], upper=1)
    >>> deterministic_form(model).n_labels.tolist()
    [2, 2, 2, 2, 2]
    """
    form, parts = model.without_constraints(), list[Any](model.constraints)
    if potentials and model._potentials:
        form.cutoff = model.cutoff
        parts += form._take_potentials()
    if connectivity:
        parts, form.connectivity = [*parts, *model.connectivity], ()
    if parts:
        tables = _Tables(form, most_entries)
        for part in parts:
            for automaton in _AUTOMATA[type(part)](part):
                tables.add(automaton)
        if tables.n_states:
            form.add_variables(len(tables.n_states), tables.n_states)
        if tables.scopes:
            costs = np.concatenate([_table(*layer) for layer in tables.layers])
            form.add_tables([len(scope) for scope in tables.scopes], [v for s in tables.scopes for v in s], costs)
    return form


class _Tables:
    """The state variables and layers of all automata so far, and what is left of the limits."""

    def __init__(self, model: Model, most_entries: float) -> None:
        self.n_labels, self.entries_left, self.moves_left = model.n_labels, most_entries, _MOST_MOVES
        self.label_start, self.unary = starts_of(model.n_labels), model.graph.unary
        self.n_states: list[int] = []
        self.scopes: list[list[int]] = []
        self.layers: list[tuple[list[tuple[int, ...]], list[float], bool]] = []

    def add(self, automaton: _Automaton) -> None:
        layers, costs = _reduced(*self._unrolled(automaton))
        if not layers or not layers[0]:
            self.scopes.append([])
            self.layers.append(([(0,)], costs if costs and not layers else [math.inf], True))
            return
        before: list[int] = []
        for place, (variable, rows) in enumerate(zip(automaton.scope.tolist(), layers, strict=True)):
            is_last = place == len(layers) - 1
            width = 1 if is_last else len(layers[place + 1])
            after = [len(self.n_labels) + len(self.n_states)] if width > 1 else []
            self.n_states += [width] * len(after)
            self.entries_left -= len(rows) * len(rows[0]) * width
            self._check_limits()
            self.scopes.append([*before, variable, *after])
            self.layers.append((rows, costs if is_last else [0.0] * width, is_last))
            before = after

    def _unrolled(self, automaton: _Automaton) -> tuple[list[list[list[int]]], list[float]]:
        """Return each layer's successors, by state and label, and the last states' costs."""
        self.moves_left -= _MOVES_A_LAYER * len(automaton.scope)
        states, layers, move = {automaton.start: 0}, [], automaton.move
        for place, variable in enumerate(automaton.scope.tolist()):
            self.moves_left -= len(states) * int(self.n_labels[variable]) * automaton.effort
            self._check_limits()
            allowed = (self.unary[self.label_start[variable] : self.label_start[variable + 1]] < math.inf).tolist()
            reached = ([move(place, state, a) if ok else None for a, ok in enumerate(allowed)] for state in states)
            states = {}
            layers.append([[_DEAD if s is None else states.setdefault(s, len(states)) for s in row] for row in reached])
        return layers, [automaton.cost(state) for state in states]

    def _check_limits(self) -> None:
        if min(self.moves_left, self.entries_left) < 0:
            raise TooLargeError(
                "The model's constraints, potentials or connectivity requirements have too many states to be written "
                "as tables. Fewer variables in each, or smaller whole weights, need fewer."
            )


def _reduced(layers: list[list[list[int]]], costs: list[float]) -> tuple[list[list[tuple[int, ...]]], list[float]]:
    """Merge the states that have the same future, and drop those that have none."""
    prices: dict[float, int] = {}
    number = [_DEAD if cost == math.inf else prices.setdefault(cost, len(prices)) for cost in costs]
    merged = []
    for rows in reversed(layers):
        number.append(_DEAD)  # at the index _DEAD
        futures: dict[tuple[int, ...], int] = {}
        renamed = [tuple([number[state] for state in row]) for row in rows]
        number = [_DEAD if max(row) == _DEAD else futures.setdefault(row, len(futures)) for row in renamed]
        merged.append(list(futures))
    return merged[::-1], list(prices)


def _table(rows: list[tuple[int, ...]], costs: list[float], is_last: bool) -> np.ndarray:
    """Write out a layer, by state, label and, unless it is the last, the next state."""
    following = np.array(rows).ravel()
    if is_last:
        return np.array([*costs, math.inf])[following]
    return np.where(following[:, None] == np.arange(len(costs)), 0.0, math.inf).ravel()


def _partial_sums(row: Linear) -> Iterator[_Automaton]:
    weights, start = row.weights.tolist(), row.start.tolist()
    most = row.most.tolist() if len(row.variables) else []
    to_come = list(accumulate(reversed(most), initial=0))[-2::-1]

    def move(place: int, total: int, label: int) -> int | None:
        total += weights[start[place] + label]
        if total > row.upper or total + to_come[place] < row.lower:
            return None
        return row.lower if total >= row.lower and total + to_come[place] <= row.upper else total  # sure to hold

    yield _Automaton(row.variables, 0, move, lambda total: 0.0 if row.lower <= total <= row.upper else math.inf)


def _used_values(distinct: Distinct) -> Iterator[_Automaton]:
    """One automaton on the set of used values if they are few, and else one for each value."""
    ranks, owner = distinct.ranks, np.arange(len(distinct.variables)).repeat(distinct.n_labels)
    count, values = int(ranks.max(initial=EXEMPT)) + 1, ranks.tolist()

    def among(places: np.ndarray, low: int, high: int) -> _Automaton:
        first = distinct.start[places].tolist()

        def move(place: int, used: int, label: int) -> int | None:
            value = values[first[place] + label]
            bit = 1 << (value - low) if low <= value < high else 0
            return None if used & bit else used | bit

        return _Automaton(distinct.variables[places], 0, move)

    if count <= _FEW_VALUES:
        yield among(np.arange(len(distinct.variables)), 0, count)
        return
    order, start = bucket_order(ranks + 1, count + 1)
    for value in range(count):
        if len(places := np.unique(owner[order[start[value + 1] : start[value + 2]]])) > 1:
            yield among(places, value, value + 1)


def _prefixes(potential: Patterns) -> Iterator[_Automaton]:
    """A state is the first pattern that starts with the labels read, or -1."""
    tree: dict[tuple[int, int, int], int] = {}
    for number, pattern in enumerate(potential.patterns.tolist()):
        state = 0
        for place, label in enumerate(pattern):
            state = tree.setdefault((place, state, label), number)
    costs = [*potential.costs.tolist(), potential.default]
    for scope in potential.scopes:
        yield _Automaton(scope, 0, lambda *key: tree.get(key, -1), costs.__getitem__)


def _disagreements(potential: RobustPotts) -> Iterator[_Automaton]:
    order, start = bucket_order(potential.segment, len(potential.max_cost))
    for segment, top in enumerate(potential.max_cost.tolist()):
        scope = potential.variables[order[start[segment] : start[segment + 1]]]
        yield _robust_segment(scope, top, potential.min_costs[segment].tolist(), potential.slopes[segment].tolist())


def _robust_segment(scope: np.ndarray, top: float, bottoms: list[float], slopes: list[float]) -> _Automaton:
    """A state counts, for each label, the variables that lack it, until that costs as much as `top`."""

    def price(label: int, count: int) -> float:
        if count and slopes[label] == math.inf:
            return top
        return min(top, float(Fraction(bottoms[label]) + (count and count * Fraction(slopes[label]))))

    labels = range(len(slopes))
    caps = [bisect_left(range(len(scope)), top, key=partial(price, k)) for k in labels]
    return _Automaton(
        scope,
        (0,) * len(caps),
        lambda _, counts, label: tuple([min(counts[k] + (k != label), caps[k]) for k in labels]),
        lambda counts: min(price(k, counts[k]) for k in labels),
        1 + len(caps) // 2,
    )


def _used_groups(potential: LabelCosts) -> Iterator[_Automaton]:
    def for_group(members: list[bool], cost: float) -> _Automaton:
        return _Automaton(potential.scope, False, lambda _, used, a: used or members[a], (0.0, cost).__getitem__)

    return map(for_group, potential.groups.tolist(), potential.costs.tolist())


def _used_labels(potential: Cooccurrence) -> Iterator[_Automaton]:
    """A state is two bit sets: the potential's own states that still fit, and the required labels in use."""
    by_cost, watched = potential.costs.argsort(), _bits(potential.required.any(axis=0))
    allowing, requiring = (
        [_bits(column) for column in mask[by_cost].T] for mask in (potential.allowed, potential.required)
    )

    def cost(state: tuple[int, int]) -> float:
        fitting, used = state
        for label, states in enumerate(requiring):
            fitting &= -1 if used >> label & 1 else ~states
        return float(potential.costs[by_cost[(fitting & -fitting).bit_length() - 1]]) if fitting else math.inf

    def move(_: int, state: tuple[int, int], label: int) -> tuple[int, int]:
        return state[0] & allowing[label], state[1] | watched & 1 << label

    yield _Automaton(potential.scope, (-1, 0), move, cost, 1 + len(by_cost) // 2**10)


def _bits(mask: Any) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def _frontiers(requirement: Connectivity) -> Iterator[_Automaton]:
    """A state is whether a piece has been finished, and the unfinished ones, each as its neighbours yet to be read."""
    later: list[set[int]] = [set() for _ in requirement.variables]
    for low, high in requirement.edges.tolist():
        later[low].add(high)
    labels, roots = set(requirement.labels.tolist()), set(requirement.roots.tolist())

    def move(vertex: int, state: tuple[bool, tuple[frozenset[int], ...]], label: int) -> Any:
        finished, pieces = state
        touching = [piece - {vertex} for piece in pieces if vertex in piece]
        if (finished and label in labels) or (vertex in roots and label not in labels):
            return None
        left = [piece for piece in pieces if vertex not in piece]
        left += [frozenset(later[vertex]).union(*touching)] if label in labels else touching
        if all(left):
            return finished, tuple(sorted(left, key=sorted))
        return (True, ()) if len(left) == 1 else None

    yield _Automaton(
        requirement.variables,
        (False, ()),
        move,
        lambda state: 0.0 if state[0] or requirement.allow_empty else math.inf,
        effort=8,
    )


_AUTOMATA: dict[type, Callable[[Any], Iterable[_Automaton]]] = {
    Linear: _partial_sums,
    Distinct: _used_values,
    Patterns: _prefixes,
    RobustPotts: _disagreements,
    LabelCosts: _used_groups,
    Cooccurrence: _used_labels,
    Connectivity: _frontiers,
}
