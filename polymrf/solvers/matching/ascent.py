"""The level-1 reformulation-linearisation bound (Adams and Johnson 1994), by dual ascent (Hahn and Grant 1998).

No value is taken twice, so if label p is taken, at most one of its neighbours has the value v. With a multiplier
``charged[p, v] >= 0`` on that, and any amounts `moved`, no labelling costs less than it does under

    pair(p, q) + charged[p, value[q]] + charged[q, value[p]] - moved[p] - moved[q]     for each pair, and
    own[p] + (moved[p], over p's pairs) - (charged[p, v], over the values)             for each label.

Each such pair cost is at least the mean of its row's and its column's least. That leaves a linear assignment problem,
whose prices give the bound.
"""

import math
from typing import NamedTuple

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.assignment import assign
from polymrf.kernels.lanes import load, maximum, splat, store
from polymrf.kernels.sums import carried_add
from polymrf.rounding import sum_error
from polymrf.solvers.matching.problem import Problem
from polymrf.solvers.matching.stars import CHARGED, COLUMN, COST, LINK, MOVED, ROW, SIZE, SLOT, Stars, write_block
from polymrf.solvers.matching.updates import balance, read_rows, reprice
from polymrf.solvers.matching.vectors import LANES, WIDTH

# The cells of `Ascent.state`.
BOUND, HEAT, ROUNDS, GRID, CONSTANT, TOP, _STEP, _HIGHEST = range(8)
# Why `ascend` returns.
PAUSED, RISING, STALLED, SHRINKS, CLOSED = range(5)

_SWEEPS = 4  # in a round, which ends with a bound
_HEAT, _HALVING_ROUNDS, _COOLING = 0.8, 4.0, 0.6  # the first is times the gap for each term
_COLDEST = 2.0**-52  # times the bound
_INERTIA = 0.6  # times the mean number of links
_SHRINK_BY = 0.3
_GRID_BITS = 6
# An entry takes four roundings, on numbers that are at most twice the sizes counted here, and sums are compensated.
_ROUNDINGS = 8


class Ascent(NamedTuple):
    state: np.ndarray
    cost: np.ndarray  # the rows of every block, if they are written out
    part: np.ndarray  # by slot. After a round, a bound on the labellings that take it
    chosen: np.ndarray  # after a round, each star's slot in the cheapest assignment
    price: np.ndarray  # and the prices that prove the bound, with a last zero


def ascent_on(stars: Stars, cost: np.ndarray, constant: float, top: float, resumed: tuple[float, ...]) -> Ascent:
    """Start from the bound, the heat and the count of rounds of an earlier ascent."""
    state = np.array([*resumed, 0.0, constant, top, 0.0, -np.inf])
    return Ascent(state, cost, np.empty(len(stars.own)), np.empty(len(stars.places) - 1, np.int64), stars.price.copy())


@kernel
def ascend(problem: Problem, stars: Stars, ascent: Ascent, cutoff: float, patience: float, work: int) -> int:
    """Go on for about this much work, or until the bound reaches the cutoff or many labels' bounds do.

    It has stalled if `patience` rounds like the last would not get there. Unless it has PAUSED, a round has just ended.
    """
    places, state, n = stars.places, ascent.state, len(stars.places) - 1
    most_rows = most_links = most_columns = 0
    for star in range(n):
        most_rows = max(most_rows, places[star + 1, ROW] - places[star, ROW])
        most_links = max(most_links, places[star + 1, LINK] - places[star, LINK])
        most_columns = max(most_columns, places[star + 1, COLUMN] - places[star, COLUMN])
    rows, written = np.empty((most_rows + WIDTH) * WIDTH), np.empty(most_rows * WIDTH)
    least, sums = np.empty(most_links * WIDTH), np.empty(max(most_columns * WIDTH, len(stars.price)))
    inertia, step = max(_INERTIA * places[n, LINK] / n, _INERTIA), int(state[_STEP])
    # A sweep is long where the costs are not written out, so each one then gets its bound.
    sweeps = _SWEEPS if len(ascent.cost) else 1
    while work > 0:
        if not step:
            heat = _HEAT * (cutoff - state[BOUND]) / (n + places[n, LINK] / 2) / (1 + state[ROUNDS] / _HALVING_ROUNDS)
            state[HEAT] = max(heat, _COOLING * state[HEAT], _COLDEST * state[BOUND], 1e-300)
            state[GRID] = math.ldexp(1.0, int(math.log2(state[HEAT])) - _GRID_BITS)
        sweep, star = step // n, step % n
        height, step = (places[star + 1, ROW] - places[star, ROW]) * WIDTH, step + 1
        for block in range((places[star + 1, SLOT] - places[star, SLOT]) // WIDTH):
            cost, work = ascent.cost[places[star, COST] + block * height :], work - height - 20 * WIDTH
            if not len(ascent.cost):
                cost = written
                write_block(problem, stars, star, block, state[TOP], cost)
            read_rows(stars, star, block, cost, rows, least)
            if sweep < sweeps:
                balance(stars, star, block, rows, least, sums, ascent.part, state[HEAT], inertia, state[GRID])
            else:
                _gather_parts(stars, star, block, least, ascent.part)
        if star == n - 1 and sweep < sweeps:
            reprice(stars, ascent.part, state[HEAT] * inertia, sums[: len(stars.price)])
        elif star == n - 1:
            step = state[_STEP] = 0
            bound, doomed = _assignment_bound(stars, ascent, cutoff)
            gain, state[_HIGHEST], state[BOUND] = bound - state[_HIGHEST], max(bound, state[_HIGHEST]), bound
            state[ROUNDS] += 1
            if bound >= cutoff:
                return CLOSED
            if doomed > _SHRINK_BY:
                return SHRINKS
            if gain * patience < cutoff - bound:
                return STALLED
            if work < (sweeps + 1) * places[n, COST]:
                return RISING
    state[_STEP] = step
    return PAUSED


@kernel(allocates=False, inline=True)
def _gather_parts(stars: Stars, star: int, block: int, least: np.ndarray, part: np.ndarray) -> None:
    """Give each label its reduced cost and half of each pair's least with it, less what rounding can have added."""
    places, slot = stars.places, stars.places[star, SLOT] + block * WIDTH
    degree, height = places[star + 1, LINK] - places[star, LINK], places[star + 1, COLUMN] - places[star, COLUMN]
    zero, half = splat(0.0, part, LANES), splat(0.5, part, LANES)
    total = size = load(stars.own, slot, LANES)
    lost = zero
    for at in range(0, height * WIDTH, WIDTH):
        charge = load(stars.charged, places[star, CHARGED] + block * WIDTH * height + at, LANES)
        (total, lost), size = carried_add(total, lost, zero - charge), size + charge
    for at in range(0, degree * WIDTH, WIDTH):
        moved, low = load(stars.moved, places[star, MOVED] + block * WIDTH * degree + at, LANES), load(least, at, LANES)
        total, lost = carried_add(total, lost, (low + moved) * half)
        size = size + maximum(moved, zero - moved) + maximum(low, zero - low) * half
    store(part, slot, total + (lost - size * splat(sum_error(_ROUNDINGS, 1.0), part, LANES)))


@kernel
def _assignment_bound(stars: Stars, ascent: Ascent, cutoff: float) -> tuple[float, float]:
    """Turn the labels' parts into their bounds. Return the least, and the share of labels that reach the cutoff."""
    places, part, price, n = stars.places, ascent.part, ascent.price, len(stars.places) - 1
    start, penalty, count = np.empty(n + 1, np.int64), ascent.state[TOP], 0
    for star in range(n):
        start[star], start[star + 1], count = places[star, SLOT], places[star + 1, SLOT], count + places[star, SIZE]
        for slot in range(start[star], start[star + 1]):
            penalty += 2 * max(-part[slot], 0.0)
            part[slot] = part[slot] if slot < start[star] + places[star, SIZE] else np.inf
    if not assign(start, stars.value, part, np.inf, ascent.chosen, price[:-1]):
        ascent.chosen[0] = -1
        for value in range(len(price)):
            price[value] *= penalty
    total = size = ascent.state[CONSTANT]
    lost, doomed = 0.0, 0
    for paid in price:
        (total, lost), size = carried_add(total, lost, -paid), size + paid
    for star in range(n):
        low = np.inf
        for slot in range(start[star], start[star + 1]):
            part[slot] += price[stars.value[slot]]
            low = min(low, part[slot])
        (total, lost), size = carried_add(total, lost, low), size + abs(low)
        for slot in range(start[star], start[star + 1]):
            part[slot] -= low
    bound = total + lost - sum_error(_ROUNDINGS / 2, size)
    for slot in range(len(part)):
        part[slot] = bound + part[slot] * (1 - sum_error(_ROUNDINGS / 2, 1.0))
        doomed += cutoff <= part[slot] < np.inf
    return bound, doomed / count
