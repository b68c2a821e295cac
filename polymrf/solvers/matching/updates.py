"""Block-coordinate steps on the smoothed dual of the level-1 relaxation, eight labels at a time.

A soft minimum at temperature `heat` stands in for each minimum, so that the ascent has no corner to stall in. The step
on a label's multipliers is then one of Sinkhorn's, on the matrix of its star's links against its columns (Kushinsky and
others 2019). Any multipliers give a bound, so only the reading of costs needs care. They are kept on a `grid`, which
makes them small integers in a certificate.
"""

import math

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.hints import keep_rolled, peek, unchecked
from polymrf.kernels.lanes import load, maximum, minimum, splat, store, whole_part
from polymrf.solvers.matching.problem import BACK, BASE, OTHER, STRIDE, Problem
from polymrf.solvers.matching.stars import (
    CHARGED,
    COLUMN,
    FIRST_ROW,
    LINK,
    MOVED,
    ORIGIN,
    ROW,
    SIZE,
    SLOT,
    VARIABLE,
    Stars,
    lane_start,
)
from polymrf.solvers.matching.vectors import LANES, WIDTH, exp2, log2, reciprocal, transposed

_LONGEST_FALL = 8.0  # of a multiplier in one step, in temperatures


@kernel(allocates=False)
def read_rows(stars: Stars, star: int, block: int, cost: np.ndarray, rows: np.ndarray, least: np.ndarray) -> None:
    """Write the rows' reduced costs but for what this star has moved, and each link's least of them.

    `rows` needs room for seven more.
    """
    places, links, column, charged = stars.places, stars.links, stars.column, stars.charged
    first, first_row = places[star, LINK], places[star, ROW]
    mine = places[star, CHARGED] + block * WIDTH * (places[star + 1, COLUMN] - places[star, COLUMN])
    for link in range(first, places[star + 1, LINK]):
        other, back, row = np.uint64(links[link, OTHER]), np.uint64(links[link, BACK]), links[link, FIRST_ROW]
        after, size, at = other + np.uint64(1), places[other, SIZE], (row - first_row) * WIDTH
        theirs, moved = places[other, CHARGED], places[other, MOVED] + (links[link, BACK] - places[other, LINK]) * WIDTH
        my_rows = links[back, FIRST_ROW] + block * WIDTH
        last = links[back, FIRST_ROW] + places[star, SIZE] - 1
        for rank in range(-(-size // WIDTH)):
            keep_rolled()
            given = load(stars.moved, moved, LANES)
            # The other star keeps its multipliers along its own labels, which are the rows here.
            square = transposed((
                load(charged, theirs + peek(column, my_rows), LANES) - given,
                load(charged, theirs + peek(column, min(my_rows + 1, last)), LANES) - given,
                load(charged, theirs + peek(column, min(my_rows + 2, last)), LANES) - given,
                load(charged, theirs + peek(column, min(my_rows + 3, last)), LANES) - given,
                load(charged, theirs + peek(column, min(my_rows + 4, last)), LANES) - given,
                load(charged, theirs + peek(column, min(my_rows + 5, last)), LANES) - given,
                load(charged, theirs + peek(column, min(my_rows + 6, last)), LANES) - given,
                load(charged, theirs + peek(column, min(my_rows + 7, last)), LANES) - given,
            ))  # fmt: skip
            to = at + rank * WIDTH * WIDTH
            store(rows, to, square[0])
            store(rows, to + WIDTH, square[1])
            store(rows, to + 2 * WIDTH, square[2])
            store(rows, to + 3 * WIDTH, square[3])
            store(rows, to + 4 * WIDTH, square[4])
            store(rows, to + 5 * WIDTH, square[5])
            store(rows, to + 6 * WIDTH, square[6])
            store(rows, to + 7 * WIDTH, square[7])
            theirs += WIDTH * (places[after, COLUMN] - places[other, COLUMN])
            moved += WIDTH * (places[after, LINK] - places[other, LINK])
        low = splat(np.inf, rows, LANES)
        for rank in range(size):
            keep_rolled()
            to = at + rank * WIDTH
            entry = (
                load(cost, to, LANES) + load(charged, mine + peek(column, row + rank), LANES) + load(rows, to, LANES)
            )
            store(rows, to, entry)
            low = minimum(low, entry)
        store(least, (link - first) * WIDTH, low)


@kernel(allocates=False)
def read_least(problem: Problem, stars: Stars, star: int, top: float, low: np.ndarray, least: np.ndarray) -> None:
    """Write those least costs for all of a star's blocks, straight from the problem. It must have no columns."""
    places, variable = stars.places, stars.places[star, VARIABLE]
    first, degree = problem.label_start[variable], places[star + 1, LINK] - places[star, LINK]
    size, value, out = problem.label_start[variable + 1] - first, unchecked(problem.value, first), unchecked(low, 0)
    for rank in range(degree):
        link = stars.links[places[star, LINK] + rank]
        other, back = link[OTHER], problem.links[link[ORIGIN], BACK]
        weight, floor, height = (
            problem.scales[back, 0],
            problem.scales[back, 1],
            places[other + 1, LINK] - places[other, LINK],
        )
        low[:size] = top
        for there in range(places[other, SIZE]):
            slot = places[other, SLOT] + there
            row = unchecked(
                problem.pool, problem.links[back, BASE] + stars.label[slot] * problem.links[back, STRIDE] + first
            )
            given = stars.moved[
                lane_start(places[other, MOVED], there, height) + (link[BACK] - places[other, LINK]) * WIDTH
            ]
            taken = stars.value[slot] if stars.value[slot] >= 0 else -2
            for label in range(size):
                entry = (weight * row[label] - floor) - given
                out[label] = entry if (entry < out[label]) & (value[label] != taken) else out[label]
        for slot in range(places[star + 1, SLOT] - places[star, SLOT]):
            least[lane_start(rank * WIDTH, slot, degree)] = low[stars.label[places[star, SLOT] + slot] - first]


@kernel(allocates=False)
def charge_columns(
    stars: Stars, star: int, block: int, rows: np.ndarray, least: np.ndarray, sums: np.ndarray, heat: float, grid: float
) -> None:
    """After `read_rows`, charge each column for what the links want of it, and make each link's least a soft one."""
    places, links, column, charged = stars.places, stars.links, stars.column, stars.charged
    first, end_link, first_row = places[star, LINK], places[star + 1, LINK], places[star, ROW]
    height = places[star + 1, COLUMN] - places[star, COLUMN]
    mine, zero = places[star, CHARGED] + block * WIDTH * height, splat(0.0, rows, LANES)
    hot, cold = splat(heat, rows, LANES), splat(1 / heat, rows, LANES)
    for at in range(height):
        store(sums, at * WIDTH, zero)
    for link in range(first, end_link):
        start, low, total = peek(links, 4 * link + FIRST_ROW), load(least, (link - first) * WIDTH, LANES), zero
        end = start + places[np.uint64(peek(links, 4 * link + OTHER)), SIZE]
        for row in range(start, end):
            keep_rolled()
            chance = exp2((low - load(rows, (row - first_row) * WIDTH, LANES)) * cold)
            store(rows, (row - first_row) * WIDTH, chance)
            total = total + chance
        total = reciprocal(total)
        for row in range(start, end):
            keep_rolled()
            at = peek(column, row)
            store(sums, at, load(sums, at, LANES) + load(rows, (row - first_row) * WIDTH, LANES) * total)
    store(sums, 0, splat(1.0, rows, LANES))
    for at in range(1, height):
        keep_rolled()
        old, overuse = load(charged, mine + at * WIDTH, LANES), log2(load(sums, at * WIDTH, LANES))
        new = maximum(old + hot * maximum(overuse, splat(-_LONGEST_FALL, rows, LANES)), zero)
        store(charged, mine + at * WIDTH, whole_part(new, 1 / grid) * splat(grid, rows, LANES))
        store(sums, at * WIDTH, exp2((old - new) * cold))
    for link in range(first, end_link):
        start, total, at = peek(links, 4 * link + FIRST_ROW), zero, (link - first) * WIDTH
        for row in range(start, start + places[np.uint64(peek(links, 4 * link + OTHER)), SIZE]):
            keep_rolled()
            total = total + load(rows, (row - first_row) * WIDTH, LANES) * load(sums, peek(column, row), LANES)
        store(least, at, load(least, at, LANES) - hot * log2(total))


@kernel(allocates=False)
def share_out(
    stars: Stars, star: int, block: int, least: np.ndarray, part: np.ndarray, inertia: float, grid: float
) -> None:
    """Give each link one share of each label's total cost, and leave `inertia` shares as the label's `part`."""
    places, slot = stars.places, stars.places[star, SLOT] + block * WIDTH
    degree, height = places[star + 1, LINK] - places[star, LINK], places[star + 1, COLUMN] - places[star, COLUMN]
    belief, moved = load(stars.own, slot, LANES), places[star, MOVED] + block * WIDTH * degree
    for at in range(height):
        keep_rolled()
        belief = belief - load(stars.charged, places[star, CHARGED] + (block * height + at) * WIDTH, LANES)
    for at in range(degree):
        keep_rolled()
        belief = belief + load(least, at * WIDTH, LANES)
    for lane in range(slot, slot + WIDTH):
        part[lane] = stars.price[stars.value[lane]]
    share = (belief + load(part, slot, LANES)) * splat(1 / (degree + inertia), part, LANES)
    store(part, slot, belief - share * splat(degree, part, LANES))
    for at in range(degree):
        keep_rolled()
        amount = load(least, at * WIDTH, LANES) - share
        store(stars.moved, moved + at * WIDTH, whole_part(amount, 1 / grid) * splat(grid, part, LANES))


@kernel(allocates=False)
def extrapolate(numbers: np.ndarray, before: np.ndarray, momentum: float, floor: float) -> None:
    """Go on by a share of the last sweep's change (Nesterov 1983)."""
    for at in range(len(numbers)):
        now = numbers[at]
        numbers[at], before[at] = max(now + momentum * (now - before[at]), floor), now


@kernel(allocates=False)
def reprice(stars: Stars, part: np.ndarray, heat: float, demand: np.ndarray) -> float:
    """Take one of Sinkhorn's steps on the values' prices. This uses up the labels' parts.

    Return about how many terms are in doubt, which times the heat is what smoothing costs the bound.
    """
    places, value, price = stars.places, stars.value, stars.price
    demand[:], doubt = 2.0**-_LONGEST_FALL, 0.0
    for star in range(len(places) - 1):
        slots, low, total = range(places[star, SLOT], places[star, SLOT] + places[star, SIZE]), np.inf, 0.0
        for slot in slots:
            part[slot] += price[value[slot]]
            low = min(low, part[slot])
        for slot in range(places[star, SLOT], places[star + 1, SLOT], WIDTH):
            below = minimum(splat(low, part, LANES) - load(part, slot, LANES), splat(0.0, part, LANES))
            store(part, slot, exp2(below * splat(1 / heat, part, LANES)))
        for slot in slots:
            total += part[slot]
        for slot in slots:
            demand[value[slot]] += part[slot] / total
        doubt += (1 - 1 / total) * (1 + (places[star + 1, LINK] - places[star, LINK]) / 2)
    for number in range(len(price) - 1):
        price[number] = max(price[number] + heat * math.log2(demand[number]), 0.0)
    return doubt
