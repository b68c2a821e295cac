"""Costs that are paid if all of some literals hold: products of bits, and the negations of clauses."""

import numpy as np

from polymrf.arrays import group_rows, ranges, starts_of
from polymrf.io.linear_rows import Summands, linear_rows
from polymrf.model import Model

LONGEST_TABLE = 6  # variables


def add_conjunctions(model: Model, lengths: np.ndarray, literals: np.ndarray, costs: np.ndarray) -> None:
    """Add each cost where its run of `literals` holds. A literal is ``2 * variable + label``.

    Short runs become tables. A longer one becomes a constraint if its cost is infinite, and otherwise a pattern.

    >>> model = Model()
    >>> _ = model.add_variables(2)
    >>> add_conjunctions(model, np.array([2]), np.array([1, 2]), np.array([5.0]))
    >>> model.energy([1, 0]), model.energy([1, 1])
    (5.0, 0.0)
    """
    lengths, literals, possible = _sorted_sets(lengths, literals, 2 * model.n_variables)
    start, matters = starts_of(lengths), possible & (costs != 0)
    hard = np.flatnonzero(matters & (lengths > LONGEST_TABLE) & (costs == np.inf))
    matters[hard] = False
    for length in np.flatnonzero(np.bincount(lengths[matters])).tolist():
        which = np.flatnonzero(matters & (lengths == length))
        rows = literals[start[which, None] + np.arange(length)]
        (_add_tables if length <= LONGEST_TABLE else _add_patterns)(model, rows, costs[which])
    if len(hard):
        listed, always = literals[ranges(start[hard], lengths[hard])], np.ones(len(hard), bool)
        summands = Summands(np.arange(len(hard)).repeat(lengths[hard]), listed >> 1, listed & 1, np.ones_like(listed))
        sums = linear_rows(model.n_labels, summands, lengths[hard] - 1, ~always, always)
        model.constraints += sums.constraints(np.arange(len(hard)))


def _sorted_sets(lengths: np.ndarray, literals: np.ndarray, base: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sort each run and drop its repeats. Also say which runs give no variable both of its labels."""
    run = np.arange(len(lengths)).repeat(lengths)
    keys = np.sort(run * base + literals, kind="stable")  # which is the quickest on keys that are nearly in order
    possible, same_variable = np.ones(len(lengths), bool), np.flatnonzero(keys[1:] >> 1 == keys[:-1] >> 1)
    if len(same_variable):
        repeats = keys[same_variable] == keys[same_variable + 1]
        possible[run[same_variable[~repeats]]] = False
        keys, run = np.delete(keys, same_variable[repeats]), np.delete(run, same_variable[repeats])
        lengths = np.bincount(run, minlength=len(lengths))
    return lengths, keys - run * base, possible


def _add_tables(model: Model, literals: np.ndarray, costs: np.ndarray) -> None:
    """Conjunctions with the same signs and cost share a table."""
    count, length = literals.shape
    prices, price = np.unique(costs, return_inverse=True)
    entry = (literals & 1) @ (1 << np.arange(length)[::-1])
    kinds, table = np.unique(price << length | entry, return_inverse=True)
    tables = np.zeros((len(kinds), 1 << length))
    tables[np.arange(len(kinds)), kinds & ((1 << length) - 1)] = prices[kinds >> length]
    model.add_tables(np.full(count, length), literals >> 1, tables, table)


def _add_patterns(model: Model, literals: np.ndarray, costs: np.ndarray) -> None:
    """With the zeros first, conjunctions that have as many of them and the same cost share a pattern."""
    literals = np.take_along_axis(literals, (literals & 1).argsort(kind="stable"), axis=1)
    leaders, group = group_rows(np.column_stack([(literals & 1).sum(axis=1), costs]))
    scopes = np.split(literals[group.argsort(kind="stable")] >> 1, np.bincount(group).cumsum()[:-1])
    for leader, sharing in zip(leaders, scopes, strict=True):
        model.add_patterns(sharing, [literals[leader] & 1], costs[leader], default=0)
