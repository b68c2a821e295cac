"""Block-coordinate steps on the smoothed dual of the level-1 relaxation, eight labels at a time.

A soft minimum at temperature `heat` stands in for each minimum, so that the ascent has no corner to stall in. The step
on a label's multipliers is then one of Sinkhorn's, on the matrix of its star's links against its columns (Kushinsky and
others 2019). Any multipliers give a bound, so nothing here needs to be exact.
"""

import math

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.hints import peek
from polymrf.kernels.lanes import load, maximum, minimum, splat, store, whole_part
from polymrf.solvers.matching.problem import BACK, OTHER
from polymrf.solvers.matching.stars import CHARGED, COLUMN, FIRST_ROW, LINK, MOVED, ROW, SIZE, SLOT, Stars
from polymrf.solvers.matching.vectors import LANES, WIDTH, exp2, log2, reciprocal, transposed

_OVERRELAXATION = 1.7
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
        for rank in range(0, size, WIDTH):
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
            to = at + rank * WIDTH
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
            to = at + rank * WIDTH
            entry = (
                load(cost, to, LANES) + load(charged, mine + peek(column, row + rank), LANES) + load(rows, to, LANES)
            )
            store(rows, to, entry)
            low = minimum(low, entry)
        store(least, (link - first) * WIDTH, low)


@kernel(allocates=False)
def balance(
    stars: Stars,
    star: int,
    block: int,
    rows: np.ndarray,
    least: np.ndarray,
    sums: np.ndarray,
    part: np.ndarray,
    heat: float,
    inertia: float,
    grid: float,
) -> None:
    """After `read_rows`, charge each column for what the links want of it, and share out each label's total cost.

    Each link gets one share, and the label keeps `inertia` shares as its `part`. Multipliers are multiples of `grid`.
    """
    places, links, column, charged = stars.places, stars.links, stars.column, stars.charged
    first, first_row, slot = places[star, LINK], places[star, ROW], places[star, SLOT] + block * WIDTH
    degree, height = places[star + 1, LINK] - first, places[star + 1, COLUMN] - places[star, COLUMN]
    mine, moved = places[star, CHARGED] + block * WIDTH * height, places[star, MOVED] + block * WIDTH * degree
    zero, hot, cold = splat(0.0, rows, LANES), splat(heat, rows, LANES), splat(1 / heat, rows, LANES)
    stride, spacing = splat(_OVERRELAXATION * heat, rows, LANES), splat(grid, rows, LANES)
    for at in range(0, height * WIDTH, WIDTH):
        store(sums, at, zero)
    for link in range(first, first + degree):
        start, low, total = links[link, FIRST_ROW], load(least, (link - first) * WIDTH, LANES), zero
        end = start + places[links[link, OTHER], SIZE]
        for row in range(start, end):
            chance = exp2((low - load(rows, (row - first_row) * WIDTH, LANES)) * cold)
            store(rows, (row - first_row) * WIDTH, chance)
            total = total + chance
        total = reciprocal(total)
        for row in range(start, end if height > 1 else start):
            at = peek(column, row)
            store(sums, at, load(sums, at, LANES) + load(rows, (row - first_row) * WIDTH, LANES) * total)
    belief = load(stars.own, slot, LANES)
    store(sums, 0, splat(1.0, rows, LANES))
    for at in range(WIDTH, height * WIDTH, WIDTH):
        old, overuse = load(charged, mine + at, LANES), log2(load(sums, at, LANES))
        new = maximum(old + stride * maximum(overuse, splat(-_LONGEST_FALL, rows, LANES)), zero)
        new = whole_part(new, 1 / grid) * spacing
        store(charged, mine + at, new)
        store(sums, at, exp2(minimum((old - new) * cold, splat(2 * _LONGEST_FALL, rows, LANES))))
        belief = belief - new
    for link in range(first, first + degree):
        start, total, at = links[link, FIRST_ROW], zero, (link - first) * WIDTH
        for row in range(start, start + places[links[link, OTHER], SIZE]):
            total = total + load(rows, (row - first_row) * WIDTH, LANES) * load(sums, peek(column, row), LANES)
        soft = load(least, at, LANES) - hot * log2(total)
        store(least, at, soft)
        belief = belief + soft
    for lane in range(WIDTH):
        sums[lane] = stars.price[stars.value[slot + lane]]
    share = (belief + load(sums, 0, LANES)) * splat(1 / (degree + inertia), rows, LANES)
    for at in range(0, degree * WIDTH, WIDTH):
        belief = belief - share
        store(stars.moved, moved + at, whole_part(load(least, at, LANES) - share, 1 / grid) * spacing)
    store(part, slot, belief)


@kernel(allocates=False)
def reprice(stars: Stars, part: np.ndarray, heat: float, demand: np.ndarray) -> None:
    """Take one of Sinkhorn's steps on the values' prices. This uses up the labels' parts."""
    places, value, price = stars.places, stars.value, stars.price
    demand[:] = 2.0**-_LONGEST_FALL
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
    for number in range(len(price) - 1):
        price[number] = max(price[number] + heat * math.log2(demand[number]), 0.0)
