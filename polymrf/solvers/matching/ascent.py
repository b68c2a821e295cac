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
from polymrf.solvers.matching.problem import OTHER, Problem, link_cost
from polymrf.solvers.matching.stars import (
    CHARGED,
    COLUMN,
    COST,
    LINK,
    MOVED,
    ORIGIN,
    ROW,
    SIZE,
    SLOT,
    Stars,
    write_block,
)
from polymrf.solvers.matching.updates import charge_columns, extrapolate, read_least, read_rows, reprice, share_out
from polymrf.solvers.matching.vectors import LANES, WIDTH

# The cells of `Ascent.state`.
BOUND, HEAT, ROUNDS, DOUBT, GRID, CONSTANT, TOP, PAID, WORK, _STEP, _HIGHEST, _GAIN, _SWEPT = range(13)
# Why `ascend` returns.
PAUSED, RISING, STALLED, SHRINKS, CLOSED = range(5)

_SWEEPS, _PLAIN_SWEEPS = 4, 2  # in a round, which ends with a bound. Plain ones have no columns or soft minima
_HEAT, _LEAST_DOUBT = 0.5, 0.02  # the first is times the gap for each term in doubt
_HALVING_ROUNDS, _FASTEST_COOLING = 6.0, 0.5
_INERTIA = 0.55  # times the mean number of links
_MOMENTUM = 0.87
_SHRINK_BY = 0.4
_FADING = 0.4  # momentum makes the bound wobble, so a round's gain counts for this much in the next
_COLDEST = 2.0**-52  # times the bound
_GRID_BITS = 6
# An entry takes four roundings, on numbers that are at most twice the sizes counted here, and sums are compensated.
_ROUNDINGS = 8


class Ascent(NamedTuple):
    state: np.ndarray
    cost: np.ndarray  # the rows of every block, if they are written out
    part: np.ndarray  # by slot. After a round, a bound on the labellings that take it
    chosen: np.ndarray  # after a round, each star's slot in the cheapest assignment
    price: np.ndarray  # and the prices that prove the bound, with a last zero
    before: np.ndarray  # the multipliers of a sweep ago


def ascent_on(stars: Stars, cost: np.ndarray, constant: float, top: float, resumed: tuple[float, ...]) -> Ascent:
    """Start from the bound, the heat, the count of rounds and the share of terms in doubt of an earlier ascent."""
    state = np.array([*resumed, 0.0, constant, top, np.inf, 0.0, 0.0, -np.inf, 0.0, 0.0])
    before = np.zeros(len(stars.moved) + len(stars.charged) + len(stars.price))
    chosen = np.empty(len(stars.places) - 1, np.int64)
    return Ascent(state, cost, np.empty(len(stars.own)), chosen, np.zeros(len(stars.price)), before)


@kernel
def ascend(problem: Problem, stars: Stars, ascent: Ascent, cutoff: float, patience: float, work: int) -> int:
    """Go on for about this much work, or until the bound reaches the cutoff or many labels' bounds do.

    It has stalled if `patience` rounds like the last would not get there. Unless it has PAUSED, a round has just ended.
    It also returns once its assignment costs less than the cutoff.
    """
    places, state, n = stars.places, ascent.state, len(stars.places) - 1
    is_smooth = len(ascent.cost) > 0 or places[n, COLUMN] > n
    most_rows, most_least, most_columns = 0, 0, len(stars.price)
    for star in range(n):
        most_rows = max(most_rows, places[star + 1, ROW] - places[star, ROW])
        most_least = max(most_least, places[star + 1, MOVED] - places[star, MOVED])
        most_columns = max(most_columns, (places[star + 1, COLUMN] - places[star, COLUMN]) * WIDTH)
    rows = np.empty((most_rows + WIDTH) * WIDTH if is_smooth else len(problem.own))
    least, sums, one_block = np.empty(most_least), np.empty(most_columns), np.empty(len(rows) * is_smooth)
    inertia, step = max(_INERTIA * places[n, LINK] / n, _INERTIA), int(state[_STEP])
    sweeps, limit, n_terms = _SWEEPS if is_smooth else _PLAIN_SWEEPS, state[WORK] + work, n + places[n, LINK] / 2
    while state[WORK] < limit:
        if not step:
            _set_heat(state, (cutoff - state[BOUND]) / n_terms)
        sweep, star, step = step // n, step % n, step + 1
        if not star and sweep < sweeps:
            momentum, first = _MOMENTUM * (state[_SWEPT] > 1), len(stars.moved)
            extrapolate(stars.moved, ascent.before, momentum, -np.inf)
            extrapolate(stars.charged, ascent.before[first:], momentum, 0.0)
            extrapolate(stars.price, ascent.before[first + len(stars.charged) :], momentum, 0.0)
            state[_SWEPT] += 1
        height, degree = places[star + 1, ROW] - places[star, ROW], places[star + 1, LINK] - places[star, LINK]
        if not is_smooth:
            read_least(problem, stars, star, state[TOP], rows, least)
        for block in range((places[star + 1, SLOT] - places[star, SLOT]) // WIDTH):
            lows = least[block * degree * WIDTH :]
            state[WORK] += (height if is_smooth else height / 4) * WIDTH + 20 * WIDTH
            if is_smooth:
                cost = ascent.cost[places[star, COST] + block * height * WIDTH :]
                if not len(ascent.cost):
                    cost = one_block
                    write_block(problem, stars, star, block, state[TOP], cost)
                read_rows(stars, star, block, cost, rows, lows)
            if sweep == sweeps:
                _gather_parts(stars, star, block, lows, ascent.part)
                continue
            if is_smooth:
                charge_columns(stars, star, block, rows, lows, sums, state[HEAT], state[GRID])
            share_out(stars, star, block, lows, ascent.part, inertia, state[GRID])
        if star == n - 1 and sweep < sweeps:
            doubt = reprice(stars, ascent.part, state[HEAT] * inertia, sums[: len(stars.price)])
            state[DOUBT] += (doubt / n_terms - state[DOUBT]) / _SWEEPS
        elif star == n - 1:
            step = state[_STEP] = 0
            bound, doomed = _assignment_bound(stars, ascent, cutoff)
            gain = max(bound - state[_HIGHEST], _FADING * state[_GAIN])
            state[_GAIN] = gain if gain < np.inf else 0.0
            state[_HIGHEST], state[BOUND], state[ROUNDS] = max(bound, state[_HIGHEST]), bound, state[ROUNDS] + 1
            if bound >= cutoff:
                return CLOSED
            state[PAID] = _cost_of_assignment(problem, stars, ascent)
            if doomed > _SHRINK_BY:
                return SHRINKS
            if gain * patience < min(cutoff, state[PAID]) - bound or gain <= 0:
                return STALLED
            if state[PAID] < cutoff or state[WORK] + (sweeps + 1) * places[n, COST] > limit:
                return RISING
    state[_STEP] = step
    return PAUSED


@kernel(allocates=False, inline=True)
def _set_heat(state: np.ndarray, gap_a_term: float) -> None:
    heat = _HEAT * gap_a_term / max(state[DOUBT], _LEAST_DOUBT) / (1 + state[ROUNDS] / _HALVING_ROUNDS)
    state[HEAT] = max(heat, _FASTEST_COOLING * state[HEAT], _COLDEST * state[BOUND], 1e-300)
    state[GRID] = math.ldexp(1.0, int(math.log2(state[HEAT])) - _GRID_BITS)


@kernel(allocates=False, inline=True)
def _cost_of_assignment(problem: Problem, stars: Stars, ascent: Ascent) -> float:
    chosen, total = ascent.chosen, ascent.state[CONSTANT]
    for star in range(len(chosen) if chosen[0] >= 0 else 0):
        total += stars.own[chosen[star]]
        for link in stars.links[stars.places[star, LINK] : stars.places[star + 1, LINK]]:
            if link[OTHER] < star:
                total += link_cost(problem, link[ORIGIN], stars.label[chosen[star]], stars.label[chosen[link[OTHER]]])
    return total if chosen[0] >= 0 else np.inf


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
