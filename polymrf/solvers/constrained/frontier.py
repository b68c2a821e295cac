"""Dynamic programming over the variables in a row, where a state is the frontier's labels and the constraints' sums.

The *frontier* is the variables so far that share a term with a later one. No priced and diffused cost is negative, so a
state whose costs reach a *window* leads only to labellings that far above the Lagrangian bound, and is dropped. The
window widens until it holds a labelling that meets the constraints. Loosely coupled parts then cost their sum, and not
their product as in a search. This is a decision diagram with bounding (Bergman, Cire, van Hoeve and Hooker 2016).
"""

from typing import NamedTuple

import numpy as np

from polymrf.arrays import ranges, starts_of
from polymrf.budget import WORK_A_SECOND
from polymrf.evidence.steps import STOP
from polymrf.kernels import kernel
from polymrf.kernels.buckets import bucket_order
from polymrf.model.constraints import Linear
from polymrf.model.cost_tables import CostTables
from polymrf.solvers.core.run import Run
from polymrf.solvers.core.units import cutoff_of, offer_integer_bound
from polymrf.solvers.exact.side_rows import Priced

_MOST_CONSTRAINTS, _WIDEST = 4, 400
_FIRST_WINDOWS = 32  # the first is this many times narrower than the gap
_FAST, _SLOW, _CHEAP_SWEEP = 2.0, 1.25, 300_000  # a window widens slowly once a sweep takes so many steps
_MOST_STATES, _MOST_STEPS = 400_000, 20_000_000  # at one variable, and at all together
_NONE, _STEPS_A_UNIT = 2**62, 8  # of work
_NEAR, _PLACED, _OF_A_NEW_NEIGHBOUR = 1, 2, 0.5
# A state's row holds these, and then its key: each constraint's sum, and the labels in the frontier's slots.
_COST, _CHARGED, _STEP, _KEY = range(4)


class _Plan(NamedTuple):
    order: np.ndarray  # of the variables that have a choice
    slot: np.ndarray  # by variable, in a state's row; -1 if it has no choice
    due: np.ndarray  # the terms, by the position of their last variable
    due_start: np.ndarray
    leaving: np.ndarray  # the variables, by the position after which no term needs them
    leaving_start: np.ndarray
    allowed: np.ndarray
    weights: np.ndarray  # by label: its charge, and then its weight in each constraint
    limits: np.ndarray  # by position: the least and the most that each sum may be there


def takes(run: Run) -> bool:
    constraints = run.best.constraints
    has_small_sums = all(isinstance(each, Linear) and each.weights.dtype != object for each in constraints)
    return has_small_sums and len(constraints) <= _MOST_CONSTRAINTS and not run.certifies


def sweep_frontier(run: Run, priced: Priced, work: float) -> None:
    """Widen the window until the gap closes, or a sweep would take too many states or too much work."""
    tables, base = priced.tables, priced.tables.constant - priced.refund
    reach, bound = _reach(tables, strides := tables.stride), int(run.bound / tables.unit) - base
    spent = 0 if bound < (cutoff_of(run, priced.refunded) - base) // _FIRST_WINDOWS else _CHEAP_SWEEP
    while not run.should_stop() and work > 0:
        gap = cutoff_of(run, priced.refunded) - base
        widening = _FAST if spent < _CHEAP_SWEEP else _SLOW
        window = max(int(widening * bound), gap // _FIRST_WINDOWS) + 1
        window = gap if widening * window > gap and (spent < _CHEAP_SWEEP or window > gap) else window
        if (planned := _planned(run, tables, reach < window, priced.charges)) is None:
            return
        plan, labels, state = planned
        allowance = int(_STEPS_A_UNIT * min(work, WORK_A_SECOND * run.remaining))
        _pull_forward(early := tables._replace(cost=tables.cost.copy()), strides, plan, labels)
        least, dropped, left = _sweep(early, strides, plan, state, window, allowance, labels)
        if left < 0:
            return
        spent = allowance - left
        work -= spent / _STEPS_A_UNIT
        if least < _NONE:
            run.offer_labels(labels)
        # Labels were dropped at the window, and states at `dropped` or beyond.
        bound = min(least + priced.refund, int(reach.min(initial=dropped, where=reach >= window)), tables.top)
        is_complete = base + bound >= cutoff_of(run, priced.refunded)
        offer_integer_bound(run, priced.refunded, base + bound, "frontier", is_complete, STOP)
        run.record()
        if is_complete:
            return


def _planned(
    run: Run, tables: CostTables, allowed: np.ndarray, charges: np.ndarray
) -> tuple[_Plan, np.ndarray, np.ndarray] | None:
    """Return the plan, the labels of the variables that have no choice, and the first state. None if too wide."""
    n, start, first = len(tables.n_labels), tables.label_start, tables.label_start[:-1]
    counts = np.add.reduceat(allowed, first, dtype=np.int64)
    labels = np.maximum(np.maximum.reduceat(np.where(allowed, np.arange(len(allowed)), -1), first) - first, 0)
    free, links = np.flatnonzero(counts != 1), np.flatnonzero((counts != 1)[tables.scope])
    position, term = np.full(n, -1), tables.term
    position[free] = np.arange(len(free))
    order = free[_narrow_order(term[links], position[tables.scope[links]], np.log2(counts[free].clip(1)))]
    if len(order) < len(free):
        return None
    position[order] = np.arange(len(order))
    last, needed = np.maximum.reduceat(position[tables.scope], tables.scope_start[:-1]), position.copy()
    np.maximum.at(needed, tables.scope[links], last[term[links]])
    leaving, leaving_start = bucket_order(needed[order], len(order))
    slot, constraints = np.full(n, -1), run.best.constraints
    width = _assign_slots(order, order[leaving], leaving_start, _KEY + len(constraints), slot)
    if width > _WIDEST:
        return None
    weights, limits = (
        np.zeros((len(allowed), 1 + len(constraints)), np.int64),
        np.zeros((len(order) + 1, len(constraints), 2), np.int64),
    )
    weights[:, 0] = charges
    for number, constraint in enumerate(constraints):
        assert isinstance(constraint, Linear)
        own = weights[:, 1 + number]
        own[ranges(start[constraint.variables], constraint.n_labels)] = constraint.weights
        most = np.maximum.reduceat(own * allowed, first)[order]
        least = np.minimum(np.minimum.reduceat(np.where(allowed, own, _NONE), first)[order], most)
        limits[:-1, number] = -np.cumsum(np.column_stack([most, least])[::-1], axis=0)[::-1]
        limits[:, number] += constraint.lower, constraint.upper
    state, paid = np.zeros(width, np.int64), weights[(first + labels)[counts == 1]].sum(axis=0)
    state[_CHARGED], state[_STEP], state[_KEY : _KEY + len(constraints)] = paid[0], -1, paid[1:]
    due, due_start = bucket_order(last + 1, len(order) + 1)
    return _Plan(order, slot, due, due_start, order[leaving], leaving_start, allowed, weights, limits), labels, state


def _narrow_order(terms: np.ndarray, variables: np.ndarray, bits: np.ndarray) -> np.ndarray:
    """Order the variables, given each link's rising term and its variable, so that the frontier stays small."""
    first = terms.searchsorted(terms)
    sizes = terms.searchsorted(terms, "right") - first
    keys = variables.repeat(sizes) * len(bits) + variables[ranges(first, sizes)]
    one, other = np.divmod(np.unique(keys), max(len(bits), 1))
    degree = np.bincount(one[one != other], minlength=len(bits))
    return _grow(starts_of(degree), other[one != other], bits, degree.argsort())


@kernel
def _grow(start: np.ndarray, neighbours: np.ndarray, bits: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Always take the neighbour that adds least to the frontier, counting a little for those that it brings near.

    Return nothing if that takes too long, as the frontier is then far too wide.
    """
    waiting = start[1:] - start[:-1]  # each variable's neighbours that are still to come
    order, stage = np.empty_like(waiting), np.zeros_like(waiting)
    done = seen = next_seed = steps = 0  # the near variables follow the placed ones in `order`
    while done < len(order):
        while seen == done:
            if not stage[seeds[next_seed]]:
                order[seen], stage[seeds[next_seed]], seen = seeds[next_seed], _NEAR, seen + 1
            next_seed += 1
        best, least, steps = done, np.inf, steps + seen - done
        if steps > _MOST_STEPS:
            return order[:0]
        for place in range(done, seen):
            variable = order[place]
            growth = bits[variable] * (waiting[variable] > 0)
            for other in neighbours[start[variable] : start[variable + 1]]:
                if stage[other] == _PLACED:
                    growth -= bits[other] / waiting[other]
                elif stage[other] != _NEAR:
                    growth += _OF_A_NEW_NEIGHBOUR * bits[other]
            if growth < least:
                best, least = place, growth
        variable = order[best]
        for place in range(best, done, -1):
            order[place] = order[place - 1]
        order[done], stage[variable], done = variable, _PLACED, done + 1
        for other in neighbours[start[variable] : start[variable + 1]]:
            waiting[other] -= 1
            if not stage[other]:
                order[seen], stage[other], seen = other, _NEAR, seen + 1
    return order


@kernel
def _reach(tables: CostTables, strides: np.ndarray) -> np.ndarray:
    """Return the least that a labelling with each label pays in the terms on its variable."""
    reach, least = (
        np.zeros(tables.cost_start[len(tables.n_labels)], np.int64),
        np.empty(tables.n_labels.max(), np.int64),
    )
    for term in range(len(tables.scope_start) - 1):
        for link in range(tables.scope_start[term], tables.scope_start[term + 1]):
            variable, stride = tables.scope[link], strides[link]
            width, first = tables.n_labels[variable], tables.cost_start[variable]
            least[:width] = tables.top
            for block in range(tables.cost_start[term], tables.cost_start[term + 1], stride * width):
                for label in range(width):
                    for entry in range(block + label * stride, block + (label + 1) * stride):
                        least[label] = min(least[label], tables.cost[np.uint64(entry)])
            for label in range(width):
                reach[first + label] = min(reach[first + label] + least[label], tables.top)
    return reach


@kernel
def _assign_slots(order: np.ndarray, leaving: np.ndarray, start: np.ndarray, width: int, slot: np.ndarray) -> int:
    spare, count = np.empty(len(order), np.int64), 0
    for position, variable in enumerate(order):
        if count:
            slot[variable], count = spare[count - 1], count - 1
        else:
            slot[variable], width = width, width + 1
        for gone in leaving[start[position] : start[position + 1]]:
            spare[count], count = slot[gone], count + 1
    return width


@kernel
def _pull_forward(tables: CostTables, strides: np.ndarray, plan: _Plan, labels: np.ndarray) -> None:
    """Move the allowed labels' costs through the pairs to earlier variables, so that dear states are dropped sooner."""
    cost, share = tables.cost, np.empty(tables.n_labels.max(), np.int64)
    for position in range(len(plan.order) - 1, -1, -1):
        variable, terms = plan.order[position], plan.due[plan.due_start[position + 1] : plan.due_start[position + 2]]
        own, n_labels, takers = tables.cost_start[variable], tables.n_labels[variable], 0
        for has_choice in False, True:
            for term in terms:
                if tables.scope_start[term + 1] - tables.scope_start[term] != 2:
                    continue
                is_second = tables.scope[tables.scope_start[term] + 1] == variable
                link, other_link = tables.scope_start[term] + is_second, tables.scope_start[term] + 1 - is_second
                other, first, stride = tables.scope[other_link], tables.cost_start[term], strides[link]
                if not has_choice and plan.slot[other] >= 0:
                    takers += 1
                elif not has_choice:
                    for label in range(n_labels):
                        entry = first + labels[other] * strides[other_link] + label * stride
                        cost[own + label], cost[entry] = min(cost[own + label] + cost[entry], tables.top), 0
                elif plan.slot[other] >= 0:
                    for label in range(n_labels):
                        share[label] = cost[own + label] // takers
                        cost[own + label] -= share[label]
                    takers -= 1
                    for theirs in range(tables.cost_start[other], tables.cost_start[other + 1]):
                        row, least = first + (theirs - tables.cost_start[other]) * strides[other_link], tables.top
                        for label in range(n_labels * plan.allowed[theirs]):
                            cost[row + label * stride] += share[label]
                            least = min(least, cost[row + label * stride]) if plan.allowed[own + label] else least
                        for label in range(n_labels * plan.allowed[theirs]):
                            cost[row + label * stride] -= least
                        cost[theirs] = min(cost[theirs] + least, tables.top)


@kernel
def _sweep(
    tables: CostTables, strides: np.ndarray, plan: _Plan, first: np.ndarray, window: int, work: int, labels: np.ndarray
) -> tuple[int, int, int]:
    """Return the least cost less charges, the least cost of a dropped state, and the work left, or -1 if it ran out."""
    width, n_sums, dropped = len(first), plan.limits.shape[1], _NONE
    room = min(_MOST_STATES, _MOST_STEPS // width)
    states, fresh = np.empty((room + 1, width), np.int64), np.empty((room + 1, width), np.int64)
    steps, slots = np.empty((_MOST_STEPS, 2), np.int32), np.empty(4 * room + 4, np.int32)
    costs, count, n_steps = np.empty(tables.n_labels.max(), np.int64), 1, 0
    for column in range(width):
        states[0, column] = first[column]
    for term in plan.due[: plan.due_start[1]]:
        entry = _entry(tables, strides, plan.slot, labels, first, term, -1)[0]
        states[0, _COST] = min(states[0, _COST] + tables.cost[entry], tables.top)
    for position, variable in enumerate(plan.order):
        terms = plan.due[plan.due_start[position + 1] : plan.due_start[position + 2]]
        own, n_labels, found, mask = tables.cost_start[variable], tables.n_labels[variable], 0, 1
        while mask < 2 * min(count * n_labels, room):
            mask = 2 * mask + 1
        slots[: mask + 1] = -1
        work -= count * len(terms) * (n_labels + 4)
        for parent in range(count):
            old = states[parent]
            costs[:n_labels] = old[_COST]
            for term in terms:
                entry, stride = _entry(tables, strides, plan.slot, labels, old, term, variable)
                for label in range(n_labels):
                    costs[label] = min(costs[label] + tables.cost[np.uint64(entry + label * stride)], _NONE)
            for label in range(n_labels):
                if costs[label] >= window or not plan.allowed[own + label]:
                    dropped = min(dropped, costs[label]) if plan.allowed[own + label] else dropped
                    continue
                new, fits = fresh[found], True
                for column in range(width):
                    new[column] = old[column]
                new[_COST], new[_CHARGED] = costs[label], old[_CHARGED] + plan.weights[own + label, 0]
                for number in range(n_sums):
                    total = new[_KEY + number] = old[_KEY + number] + plan.weights[own + label, 1 + number]
                    fits &= plan.limits[position + 1, number, 0] <= total <= plan.limits[position + 1, number, 1]
                new[plan.slot[variable]], work = label, work - 2 * width
                for gone in plan.leaving[plan.leaving_start[position] : plan.leaving_start[position + 1]]:
                    new[plan.slot[gone]] = 0
                place = _place_of(fresh, found, slots, mask) if fits else -1
                if place >= 0:
                    fresh[place, _STEP], found = n_steps + place, max(found, place + 1)
                    if found >= room or n_steps + found >= _MOST_STEPS:
                        return _NONE, 0, -1
                    steps[n_steps + place, 0], steps[n_steps + place, 1] = old[_STEP], label
        if work < 0:
            return _NONE, 0, -1
        states, fresh, count, n_steps = fresh, states, found, n_steps + found
    least, step = _NONE, -1
    for state in states[:count]:
        fits = True
        for number in range(n_sums):
            fits &= plan.limits[-1, number, 0] <= state[_KEY + number] <= plan.limits[-1, number, 1]
        if fits and state[_COST] - state[_CHARGED] < least:
            least, step = state[_COST] - state[_CHARGED], state[_STEP]
    for position in range(len(plan.order) - 1, -1, -1):
        if step >= 0:
            labels[plan.order[position]] = steps[step, 1]
            step = int(steps[step, 0])
    return least, dropped, work


@kernel(allocates=False, inline=True)
def _entry(
    tables: CostTables,
    strides: np.ndarray,
    slot: np.ndarray,
    labels: np.ndarray,
    state: np.ndarray,
    term: int,
    variable: int,
) -> tuple[int, int]:
    """Return the term's entry in this state for the variable's first label, and the step to the next."""
    entry, stride = tables.cost_start[term], 0
    for link in range(tables.scope_start[term], tables.scope_start[term + 1]):
        other = tables.scope[link]
        if other == variable:
            stride = strides[link]
        else:
            entry += strides[link] * (labels[other] if slot[other] < 0 else state[slot[other]])
    return entry, stride


@kernel(allocates=False, inline=True)
def _place_of(states: np.ndarray, last: int, slots: np.ndarray, mask: int) -> int:
    """File the last state by its key, and return its place. If that key's state is no dearer, return -1."""
    new, key = states[last], np.uint64(0)
    for column in range(_KEY, len(new)):
        key = (key + np.uint64(new[column])) * np.uint64(0x9E3779B97F4A7C15)
    at = np.int64(key >> np.uint64(32)) & mask
    while slots[at] >= 0:
        old, column = states[slots[at]], _KEY
        while column < len(new) and old[column] == new[column]:
            column += 1
        if column == len(new):
            if new[_COST] - new[_CHARGED] >= old[_COST] - old[_CHARGED]:
                return -1
            old[_COST], old[_CHARGED] = new[_COST], new[_CHARGED]
            return slots[at]
        at = (at + 1) & mask
    slots[at] = last
    return last
