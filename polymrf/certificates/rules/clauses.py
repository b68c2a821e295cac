"""Rules for core-guided search: clauses on weighted Booleans, checked by reverse unit propagation.

Every labelling gives each Boolean a value, by that Boolean's meaning. Unless the labelling is set aside, all clauses
then hold, and it costs at least the constant plus the weights of the true Booleans. Literal 2v is Boolean v, and 2v + 1
its negation.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polymrf.certificates.rules.cases import Case
from polymrf.certificates.rules.integers import Integers
from polymrf.certificates.rules.layout import Layout, require, require_below, require_runs, scope_of
from polymrf.certificates.rules.propagation import (
    CONTRADICTED,
    WORK,
    Store,
    add,
    assume_false,
    empty_store,
    forget,
    propagates_conflict,
    retract,
    with_room,
)
from polymrf.kernels import kernel

_ENTRIES_A_BOOLEAN = 4  # what it takes of the meter's memory


class Meanings(NamedTuple):
    """An output of a counter says that at least `threshold` of the Booleans ``inputs[first:end]`` are true."""

    threshold: np.ndarray  # 0 for a Boolean that is no output
    first: np.ndarray
    end: np.ndarray
    follows: np.ndarray  # whether a Boolean implies the one before
    inputs: np.ndarray


@dataclass(eq=False)
class Clauses(Case):
    cost: np.ndarray  # the weights, none of them negative
    constant: int
    limit: int
    n_booleans: int
    n_inputs: int
    meanings: Meanings
    store: Store

    def bound(self) -> int:
        self.meter.spend(self.n_booleans)
        paid = self.cost[: self.n_booleans][self.store.value[: 2 * self.n_booleans : 2] > 0]
        total = self.limit if self.store.registers[CONTRADICTED] else self.constant + sum(paid[paid > 0].tolist())
        return min(total, self.limit)


def clauses(
    case: Integers,
    room: int,
    levels: np.ndarray,
    step_tables: np.ndarray,
    step_costs: np.ndarray,
    tables: np.ndarray,
    sizes: np.ndarray,
    literals: np.ndarray,
) -> Clauses:
    """Start with a Boolean for each label, true if that is not taken, and one for each step: a table costs so much."""
    layout, n = case.layout, len(case.layout.n_labels)
    n_labels, n_booleans = int(layout.start[n]), int(layout.start[n]) + len(step_costs)
    require(
        len(levels) == n and len(step_tables) == len(step_costs) and len(tables) == len(sizes), "A length is wrong."
    )
    require(n_booleans <= room, "There is no room for the Booleans.")
    require_below(np.append(levels, step_costs), case.top + 1, "levels or step costs")
    require_below(np.append(step_tables, tables), layout.n_tables, "tables")
    require_below(literals, 2 * n_booleans, "literals")
    require_runs(sizes, len(literals), "literals")
    case.meter.allocate(_ENTRIES_A_BOOLEAN * room + len(literals) + len(sizes))
    threshold, first, end = np.zeros((3, room), np.int64)
    meanings = Meanings(threshold, first, end, np.zeros(room, np.bool_), np.zeros(0, np.int64))
    follows, weight = np.diff(step_tables, prepend=-1) == 0, np.zeros(room, np.int64)
    below = np.where(follows, np.roll(step_costs, 1), np.append(levels, 0)[np.minimum(step_tables, n)])
    require((np.diff(step_tables) >= 0).all() and (step_costs > below).all(), "The steps do not increase.")
    weight[:n_labels] = np.maximum(np.repeat(levels, layout.n_labels) - case.cost[:n_labels], 0)
    weight[n_labels:n_booleans], meanings.follows[n_labels:n_booleans] = step_costs - below, follows
    store = with_room(empty_store(room), len(sizes), len(literals))
    steps, most_work = (step_tables, step_costs), case.meter.limit - case.meter.spent
    are_implied = _add_implied(layout, case.cost, case.top, *steps, tables, sizes, literals, store, most_work)
    case.meter.spend(_work_done(store))
    require(are_implied, "A clause does not follow from its table.")
    constant = case.constant + sum(levels.tolist()) - sum(weight[:n_labels].tolist())
    return Clauses(layout, case.meter, case.conditions, weight, constant, case.limit, n_booleans, 0, meanings, store)


def count(case: Clauses, starts: np.ndarray, lengths: np.ndarray, size: int, weight: int) -> Clauses:
    """Move a weight from the Booleans of some stretches to new ones, which say that at least 1, 2, ... are true."""
    require(len(starts) == len(lengths) > 0 and size > 0, "A counter needs inputs and outputs.")
    require_below(starts, case.n_booleans, "starts")
    require_below(lengths, case.n_booleans + 1 - starts, "lengths")
    case.meter.allocate(int(lengths.sum()))
    inputs = np.concatenate([np.arange(start, start + length) for start, length in zip(starts, lengths, strict=True)])
    return _with_counter(case, inputs, 1, size, weight)


def clique(case: Clauses, booleans: np.ndarray, weight: int) -> Clauses:
    """At most one of these is false. Move their weights to the constant, but one to a new Boolean: all are true."""
    require_below(booleans, case.n_booleans, "booleans")
    require(len(booleans) > 1, "A clique needs two Booleans.")
    is_clique = _is_clique(case.store, 2 * booleans, case.meter.limit - case.meter.spent)
    case.meter.spend(_work_done(case.store))
    require(is_clique, "Two Booleans of the clique can be false together.")
    case.constant += weight * (len(booleans) - 1)
    return _with_counter(case, booleans, len(booleans), 1, weight)


def learn(case: Clauses, program: np.ndarray) -> Clauses:
    """Add clauses, each given as its size and its literals. The word -1 - k forgets clause k."""
    case.store = with_room(case.store, len(program), len(program))
    case.meter.allocate(len(program))
    fault = _learn(case.store, case.meanings, case.n_booleans, program, case.meter.limit - case.meter.spent)
    case.meter.spend(_work_done(case.store))
    require(fault < 0, f"The clause at word {fault} is malformed, or does not follow.")
    return case


def harden(case: Clauses, cutoff: int, booleans: np.ndarray) -> Clauses:
    """Set aside the labellings that cost `cutoff`, and so make false these Booleans, each of which would cost that."""
    require_below(booleans, case.n_booleans, "booleans")
    case.limit, unpaid = min(case.limit, cutoff), case.store.value[: 2 * case.n_booleans : 2] <= 0
    room = max(case.limit - case.bound(), 0)
    require(room <= 2**61, "The bound is too far below the cutoff.")
    implied = _weights_implied(case.cost[: case.n_booleans] * unpaid, case.meanings.follows, room)
    require((implied[booleans] >= room).all(), "A Boolean weighs too little to be ruled out.")
    case.store = with_room(case.store, len(booleans), len(booleans))
    for literals in 2 * booleans[:, None] + 1:
        add(case.store, literals)
    case.meter.spend(_work_done(case.store))
    return case


def _with_counter(case: Clauses, inputs: np.ndarray, least: int, size: int, weight: int) -> Clauses:
    first, end, meanings = case.n_booleans, case.n_booleans + size, case.meanings
    require(end <= len(case.cost), "There is no room for the Booleans.")
    distinct, times = np.unique(inputs, return_counts=True)
    require(len(inputs) and weight > 0 and (case.cost[distinct] // times >= weight).all(), "An input lacks the weight.")
    case.cost[distinct] -= times * weight
    if (n_inputs := case.n_inputs + len(inputs)) > len(meanings.inputs):
        wider = np.resize(meanings.inputs, case.meter.allocate(2 * n_inputs))
        case.meanings = meanings = meanings._replace(inputs=wider)
    meanings.inputs[case.n_inputs : n_inputs] = inputs
    meanings.first[first:end], meanings.end[first:end] = case.n_inputs, n_inputs
    meanings.follows[first + 1 : end] = True
    meanings.threshold[first:end], case.cost[first:end] = least + np.arange(size), weight
    case.n_booleans, case.n_inputs = end, n_inputs
    return case


def _work_done(store: Store) -> int:
    work, store.registers[WORK] = int(store.registers[WORK]), 0
    return work


@kernel
def _add_implied(
    layout: Layout,
    cost: np.ndarray,
    top: int,
    step_tables: np.ndarray,
    step_costs: np.ndarray,
    tables: np.ndarray,
    sizes: np.ndarray,
    literals: np.ndarray,
    store: Store,
    most_work: float,
) -> bool:
    """Add the clauses, as long as every entry of its table that would make one false is at the top."""
    n_labels, end = layout.start[len(layout.n_labels)], 0
    is_barred, entries = np.zeros(n_labels, np.bool_), np.empty(np.diff(layout.start).max(), np.int64)
    for number, table in enumerate(tables):
        clause, low, high, end = literals[end : end + sizes[number]], 0, top, end + sizes[number]
        for literal in clause:
            step = (literal >> 1) - n_labels
            if step >= 0 and step_tables[step] == table:
                low, high = (max(low, step_costs[step]), high) if literal & 1 else (low, min(high, step_costs[step]))
        entries[0], n_entries, stride = layout.start[table], int(low < high), 1
        for variable in scope_of(layout, table)[::-1]:
            first, last = layout.start[variable], layout.start[variable + 1]
            is_barred[first:last] = False
            for literal in clause:
                if first <= literal >> 1 < last:
                    for label in range(first, last):
                        is_barred[label] |= (label == literal >> 1) == (literal & 1 == 1)
            n_labels_left = 0
            for label in range(first, last):
                n_labels_left += not is_barred[label]
            place = n_labels_left * n_entries
            for label in range(last - 1, first - 1, -1):
                for entry in range(-1 if is_barred[label] else n_entries - 1, -1, -1):
                    place -= 1
                    entries[place] = entries[entry] + (label - first) * stride
            n_entries, stride = n_labels_left * n_entries, stride * (last - first)
            store.registers[WORK] += n_entries + (last - first) * len(clause)
        for entry in entries[:n_entries]:
            if low <= cost[entry] < high:
                return False
        add(store, clause)
        if store.registers[WORK] > most_work:
            return False
    return True


@kernel(allocates=False)
def _is_clique(store: Store, literals: np.ndarray, most_work: float) -> bool:
    for place in range(len(literals) - 1):
        holds = assume_false(store, literals[place : place + 1]) or propagates_conflict(store)
        n_true = 0
        for later in literals[place + 1 :]:
            n_true += store.value[later] > 0
        retract(store)
        store.registers[WORK] += len(literals)
        if not (holds or n_true == len(literals) - 1 - place) or store.registers[WORK] > most_work:
            return False
    return True


@kernel(allocates=False)
def _learn(store: Store, meanings: Meanings, n_booleans: int, program: np.ndarray, most_work: float) -> int:
    """Return the place of the first fault, or -1."""
    place = 0
    while place < len(program):
        size = program[place]
        if size >= len(program) - place or store.registers[WORK] > most_work:
            return place
        if size < 0:
            forget(store, -1 - size)
        else:
            clause = program[place + 1 : place + 1 + size]
            for literal in clause:
                if not 0 <= literal < 2 * n_booleans:
                    return place
            follows = assume_false(store, clause) or (size > 0 and _miscounts(store, meanings, clause[0] >> 1))
            follows = follows or propagates_conflict(store)
            retract(store)
            if not follows:
                return place
            add(store, clause)
        place += 1 + max(size, 0)
    return -1


@kernel(allocates=False)
def _miscounts(store: Store, meanings: Meanings, output: int) -> bool:
    """Whether the values of a counter's inputs, or of the output before, contradict that of this output."""
    inputs, value = meanings.inputs[meanings.first[output] : meanings.end[output]], store.value
    store.registers[WORK] += 2 * len(inputs)
    n_known, is_known, previous = 0, False, -2
    if value[2 * output] > 0:
        for boolean in inputs:
            is_known = value[2 * boolean] < 0 or (is_known and boolean == previous + 1 and meanings.follows[boolean])
            n_known, previous = n_known + is_known, boolean
        is_skipping = meanings.follows[output] and value[2 * output - 2] < 0
        return is_skipping or len(inputs) - n_known < meanings.threshold[output]
    for boolean in inputs[::-1]:
        is_known = value[2 * boolean] > 0 or (is_known and boolean == previous - 1 and meanings.follows[previous])
        n_known, previous = n_known + is_known, boolean
    return 0 < meanings.threshold[output] <= n_known


@kernel
def _weights_implied(weight: np.ndarray, follows: np.ndarray, most: int) -> np.ndarray:
    for boolean in range(1, len(weight)):
        if follows[boolean]:
            weight[boolean] = min(weight[boolean] + weight[boolean - 1], most)
    return weight
