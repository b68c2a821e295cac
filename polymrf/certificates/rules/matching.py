"""The rule for matchings: an all-different constraint's rows, their products with labels, and reduced-cost fixing."""

from typing import NamedTuple

import numpy as np

from polymrf.arrays import starts_of
from polymrf.certificates.rules.cases import Derivation, Excess, Terms, excess_at
from polymrf.certificates.rules.layout import Layout, require, require_below, require_runs
from polymrf.certificates.rules.rounding import add_down, add_down_at, sum_down
from polymrf.kernels import kernel
from polymrf.model.constraints import EXEMPT, Distinct


class _Charges(NamedTuple):
    """Variable v's labels are ``labels[start[v]:start[v + 1]]``. A product's key is its variable and its value."""

    labels: np.ndarray
    start: np.ndarray
    value: np.ndarray  # of each of those labels
    n_values: int
    keys: np.ndarray  # increasing, and then one above all
    key_start: np.ndarray  # where each key's multipliers start
    charged: np.ndarray
    moved: np.ndarray


def match(
    case: Terms,
    number: int,
    unit: float,
    moved: np.ndarray,
    variables: np.ndarray,
    values: np.ndarray,
    charged: np.ndarray,
    prices: np.ndarray,
    dropped: np.ndarray,
) -> Derivation:
    """Charge a copy of the costs, pass the pairs' costs to the labels, and go on without the dropped labels.

    At most one variable has a given value, so if a label is taken, at most one of its variable's neighbours has it.
    """
    layout, constraints, n = case.layout, case.conditions.constraints, len(case.layout.n_labels)
    distinct = constraints[number] if 0 <= number < len(constraints) else None
    require(isinstance(distinct, Distinct), "The case has no all-different constraint of that number.")
    assert isinstance(distinct, Distinct)
    owner, value = np.arange(n).repeat(layout.n_labels), np.full(len(case.excess.own), EXEMPT)
    value[distinct.columns(layout.label_start)] = distinct.ranks
    n_values, live = int(value.max(initial=EXEMPT)) + 1, _live(case, owner, value)
    labels, counts = np.flatnonzero(live), np.bincount(owner[live], minlength=n)
    require_below(dropped, len(live), "dropped")
    kept = live.copy()
    kept[dropped] = False
    if not counts.all():
        yield case
        return np.inf

    pairs = np.flatnonzero(layout.arity == 2)
    ends = layout.scope[layout.scope_start[pairs, None] + [0, 1]]
    require(np.diff(np.sort(ends @ [n, 1])).all(), "Two tables are on one pair.")
    n_amounts = counts[ends[(counts[ends] > 1).all(axis=1)]].sum()
    require(len(moved) in (0, n_amounts), "The length of moved is wrong.")
    require(len(variables) == len(values) and len(prices) == n_values, "The length of values or prices is wrong.")
    require_below(variables, n, "variables")
    require_below(values, n_values, "values")
    require_runs(counts[variables], len(charged), "charged")
    moved, charged = unit * moved if len(moved) else np.zeros(n_amounts), unit * charged
    require(np.isfinite(moved).all() and np.isfinite(charged).all(), "A multiplier is not finite.")
    require((charged >= 0).all() and (prices >= 0).all(), "A multiplier is negative.")
    case.meter.spend(len(live) + len(charged) + 2 * counts[ends].prod(axis=1).sum(dtype=float))

    keys, part = variables * n_values + values, case.excess.own[labels]
    order, start, first = keys.argsort(), starts_of(counts), starts_of(counts[variables])[:-1]
    products = np.append(keys[order], n * n_values), first[order], charged
    _pass_on(layout, case.excess, pairs, _Charges(labels, start, value[labels], n_values, *products, moved), part)
    add_down_at(part, np.arange(len(charged)) + (start[variables] - first).repeat(counts[variables]), -charged)
    add_down_at(part, np.arange(len(part)), np.append(prices, 0.0)[value[labels]])
    least = np.minimum.reduceat(part, start[:-1])
    bound = sum_down(least, -prices)
    if abs(bound) < np.inf:
        add_down_at(part, np.arange(len(part)), -least.repeat(counts))
        if_dropped = sum_down(bound, part.min(initial=np.inf, where=~kept[labels]))
    else:
        if_dropped = bound
    return max(bound, min(if_dropped, (yield case.without(~kept))))


def _live(case: Terms, owner: np.ndarray, value: np.ndarray) -> np.ndarray:
    """Return the labels that a labelling of finite cost may take, as far as single labels show."""
    live, marked = case.excess.own < np.inf, case.conditions.one_of
    if marked is not None and len(among := np.unique(owner[marked])) == 1:
        live &= marked | (owner != among[0])
    while True:
        case.meter.spend(len(live))
        is_last = live & (np.bincount(owner, live)[owner] == 1)
        claims = np.bincount(value[is_last] + 1, minlength=value.max(initial=EXEMPT) + 2)[value + 1] - is_last
        if not (lost := live & (value != EXEMPT) & (claims > 0)).any():
            return live
        live &= ~lost


@kernel
def _pass_on(layout: Layout, excess: Excess, pairs: np.ndarray, charges: _Charges, part: np.ndarray) -> None:
    """Add to each label's part its amounts, and its share of each charged pair's least entry with it."""
    start, value, labels, used = charges.start, charges.value, charges.labels, 0
    # By label: the amount moved, the least entry, and where the other end's multipliers for its value start.
    amount, least, theirs = np.empty(len(part)), np.empty(len(part)), np.empty(len(part), np.int64)
    for table in pairs:
        u, v = layout.scope[layout.scope_start[table]], layout.scope[layout.scope_start[table] + 1]
        is_free = start[u + 1] - start[u] > 1 and start[v + 1] - start[v] > 1
        for here, there in (u, v), (v, u):
            for a in range(start[here], start[here + 1]):
                key, low, high = there * charges.n_values + value[a], 0, len(charges.keys) - 1
                while low < high:
                    middle = (low + high) // 2
                    low, high = (middle + 1, high) if charges.keys[middle] < key else (low, middle)
                theirs[a] = charges.key_start[low] if value[a] != EXEMPT and charges.keys[low] == key else -1
                amount[a], least[a], used = charges.moved[used] if is_free else 0.0, np.inf, used + is_free
        for a in range(start[u], start[u + 1]):
            row = (labels[a] - layout.start[u]) * layout.n_labels[v] - layout.start[v]
            for b in range(start[v], start[v + 1]):
                if value[a] == value[b] != EXEMPT:
                    continue
                cost = excess_at(layout, excess, table, row + labels[b])
                if theirs[a] >= 0:
                    cost = add_down(cost, charges.charged[theirs[a] + b - start[v]])
                if theirs[b] >= 0:
                    cost = add_down(cost, charges.charged[theirs[b] + a - start[u]])
                cost = add_down(add_down(cost, -amount[a]), -amount[b])
                least[a], least[b] = min(least[a], cost), min(least[b], cost)
        for here in u, v:
            takes_all = here == (u if start[u + 1] - start[u] > 1 else v)
            for a in range(start[here], start[here + 1]):
                half = least[a] / 2
                half = least[a] - half if half + half > least[a] else half  # the smallest floats can round up
                share = half if is_free else least[a] if takes_all else 0.0
                part[a] = add_down(add_down(part[a], amount[a]), share)
