"""The part of a problem that some labels leave open, with the multipliers of its level-1 relaxation.

A *star* is a variable that has two labels or more left, with its links to the other stars. Its labels are kept in
blocks of eight, so that one vector holds a number for each. A *row* is a label at the other end of one of its links,
and a *column* is a value that rows of two links or more have.
"""

from typing import NamedTuple

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.hints import peek
from polymrf.kernels.sums import carried_add, carried_total
from polymrf.solvers.matching.problem import BACK, BASE, OTHER, STRIDE, Problem, link_cost
from polymrf.solvers.matching.vectors import WIDTH

# The columns of `Stars.places`: a star's variable and number of labels, then where its parts of the arrays start.
VARIABLE, SIZE, SLOT, LINK, ROW, COLUMN, MOVED, CHARGED, COST = range(9)
# The columns of `Stars.links`, after OTHER and BACK: the first row, and the problem's link.
FIRST_ROW, ORIGIN = 2, 3


class Stars(NamedTuple):
    places: np.ndarray  # with one more row for the totals
    links: np.ndarray
    label: np.ndarray  # the problem's, in each slot of the blocks. A star's last one fills its spare slots
    value: np.ndarray  # by slot
    own: np.ndarray  # by slot, with what the pairs to fixed variables cost
    column: np.ndarray  # of each row, times the width. Each star's column 0 stands for none, and is never charged
    column_value: np.ndarray
    moved: np.ndarray  # from the pair to the label: by star, block, link and lane
    charged: np.ndarray  # the multiplier of a column's row times a label: by star, block, column and lane
    price: np.ndarray  # the multiplier of each value's row, and last a zero for the exempt


@kernel(allocates=False)
def propagate(problem: Problem, live: np.ndarray, taken: int, left: np.ndarray) -> bool:
    """Take a label, unless it is -1, and let no variable keep a value that another has as its last.

    Count the labels `left` to each variable, and say whether each has one.
    """
    left[:] = 0
    for label, variable in enumerate(problem.owner):
        live[label] &= taken < 0 or label == taken or variable != problem.owner[taken]
        left[variable] += live[label]
    changed = True
    while changed:
        changed = False
        for label, variable in enumerate(problem.owner):
            if live[label] and left[variable] == 1 and problem.value[label] >= 0:
                value = problem.value[label]
                for rival in problem.takers[problem.taker_start[value] : problem.taker_start[value + 1]]:
                    if live[rival] and rival != label:
                        live[rival], changed = False, True
                        left[problem.owner[rival]] -= 1
    for count in left:  # noqa: SIM110
        if not count:
            return False
    return True


@kernel
def stars_of(
    problem: Problem, live: np.ndarray, left: np.ndarray, top: float, most_entries: int, most_charges: int
) -> tuple[Stars, np.ndarray, float]:
    """Return the stars with no multipliers, their rows' costs, and what the fixed variables cost. All stop at `top`.

    Beyond `most_entries`, no costs are written out. Nor are there columns, if they could need over `most_charges`.
    """
    n, n_values, start = len(left), len(problem.taker_start) - 1, problem.label_start
    # A free variable's star, or a fixed one's label; each link's new number; and by value, a link and a column.
    place, renumbered = np.zeros(n, np.int64), np.zeros(len(problem.links), np.int64)
    seen, places = np.zeros((2, n_values + 1), np.int64), np.zeros((n + 1, 9), np.int64)
    count = entries = 0
    for variable in range(n):
        if left[variable] == 1:
            for candidate in range(start[variable], start[variable + 1]):
                place[variable] += candidate * live[candidate]
            continue
        here, after, width = places[count], places[count + 1], -(-left[variable] // WIDTH) * WIDTH
        here[VARIABLE], here[SIZE], place[variable], count = variable, left[variable], count, count + 1
        after[SLOT], after[LINK], after[ROW] = here[SLOT] + width, here[LINK], here[ROW]
        for link in range(problem.link_start[variable], problem.link_start[variable + 1]):
            if left[problem.links[link, OTHER]] > 1:
                renumbered[link] = after[LINK]
                after[LINK] += 1
                after[ROW] += left[problem.links[link, OTHER]]
        after[MOVED] = here[MOVED] + width * (after[LINK] - here[LINK])
        after[COST] = entries = here[COST] + width * (after[ROW] - here[ROW])
    totals, is_written = places[count], entries <= most_entries
    links, label = np.zeros((totals[LINK], 4), np.int64), np.zeros(totals[SLOT], np.int64)
    value, own = np.zeros(totals[SLOT], np.int64), np.zeros(totals[SLOT])
    column, column_value = np.zeros(totals[ROW], np.int64), np.zeros(totals[ROW] // 2 + count, np.int64)
    constant = lost = 0.0
    for variable in range(n):
        first, end = problem.link_start[variable], problem.link_start[variable + 1]
        if left[variable] == 1:
            constant, lost = carried_add(constant, lost, problem.own[place[variable]])
            for link in range(first, end):
                other = problem.links[link, OTHER]
                if other < variable and left[other] == 1:
                    paid = link_cost(problem, link, place[variable], place[other])
                    constant, lost = carried_add(constant, lost, paid)
            continue
        star = place[variable]
        slots, row, slot = range(places[star, SLOT], places[star + 1, SLOT]), places[star, ROW], places[star, SLOT]
        for candidate in range(start[variable], start[variable + 1]):
            if live[candidate]:
                label[slot], slot = candidate, slot + 1
        label[slot : places[star + 1, SLOT]] = label[slot - 1]
        for slot in slots:
            paid, paid_lost = problem.own[label[slot]], 0.0
            for link in range(first, end):
                other = problem.links[link, OTHER]
                if left[other] == 1:
                    paid, paid_lost = carried_add(paid, paid_lost, link_cost(problem, link, label[slot], place[other]))
            value[slot], own[slot] = problem.value[label[slot]], min(carried_total(paid, paid_lost), top)
        for link in range(first, end):
            other, back, new = problem.links[link, OTHER], problem.links[link, BACK], renumbered[link]
            if left[other] > 1:
                links[new, OTHER], links[new, BACK] = place[other], renumbered[back]
                links[new, FIRST_ROW], links[new, ORIGIN], row = row, link, row + left[other]
    places = places[: count + 1]
    has_columns = is_written or charges_needed(places, n_values) <= most_charges
    _number_columns(places, links, value, has_columns, seen[0], seen[1], column, column_value)
    multipliers = np.zeros(totals[MOVED]), np.zeros(totals[CHARGED]), np.zeros(n_values + 1)
    stars = Stars(places, links, label, value, own, column, column_value, *multipliers)
    cost = np.empty(entries * is_written)
    for star in range(count * is_written):
        height = (places[star + 1, ROW] - places[star, ROW]) * WIDTH
        for block in range((places[star + 1, SLOT] - places[star, SLOT]) // WIDTH):
            write_block(problem, stars, star, block, top, cost[places[star, COST] + block * height :])
    return stars, cost, min(carried_total(constant, lost), top)


@kernel(allocates=False)
def charges_needed(places: np.ndarray, n_values: int) -> int:
    """Return at least the number of multipliers that columns would have."""
    total = 0
    for star in range(len(places) - 1):
        width, rows = places[star + 1, SLOT] - places[star, SLOT], places[star + 1, ROW] - places[star, ROW]
        total += width * min(rows // 2, n_values)
    return total


@kernel(allocates=False, inline=True)
def _number_columns(
    places: np.ndarray,
    links: np.ndarray,
    value: np.ndarray,
    has_columns: bool,
    last_link: np.ndarray,
    number: np.ndarray,
    column: np.ndarray,
    column_value: np.ndarray,
) -> None:
    """`last_link` and `number` are zeros for each value, and one more for the exempt. They count from 1."""
    for star in range(len(places) - 1):
        first, end, start, count = places[star, LINK], places[star + 1, LINK], places[star, COLUMN], 1
        for numbering in range(2 * has_columns):
            for link in range(first, end):
                other = places[links[link, OTHER]]
                for rank in range(other[SIZE]):
                    taken = value[other[SLOT] + rank]
                    if numbering:
                        column[links[link, FIRST_ROW] + rank] = max(number[taken] - start, 0) * WIDTH
                    elif taken >= 0 and first < last_link[taken] <= link and number[taken] <= start:
                        number[taken], column_value[start + count], count = start + count, taken, count + 1
                    last_link[taken] = link + 1
        places[star + 1, COLUMN] = start + count
        places[star + 1, CHARGED] = places[star, CHARGED] + count * (places[star + 1, SLOT] - places[star, SLOT])


@kernel(allocates=False)
def write_block(problem: Problem, stars: Stars, star: int, block: int, top: float, cost: np.ndarray) -> None:
    """Write each row's costs with a block of labels. Two labels of one value cost `top`."""
    places, slot, at = stars.places, stars.places[star, SLOT] + block * WIDTH, np.uint64(0)
    for link in range(places[star, LINK], places[star + 1, LINK]):
        other, back = places[stars.links[link, OTHER]], problem.links[stars.links[link, ORIGIN], BACK]
        weight, least = problem.scales[back, 0], problem.scales[back, 1]
        for there in range(other[SLOT], other[SLOT] + other[SIZE]):
            row = problem.links[back, BASE] + stars.label[there] * problem.links[back, STRIDE]
            taken = stars.value[there] if stars.value[there] >= 0 else -2
            for lane in range(WIDTH):
                entry = min(weight * peek(problem.pool, row + peek(stars.label, slot + lane)) - least, top)
                cost[at + np.uint64(lane)] = top if peek(stars.value, slot + lane) == taken else entry
            at += np.uint64(WIDTH)


@kernel
def inherit(stars: Stars, source: Stars) -> None:
    """Copy the multipliers of stars that had all these labels."""
    new, old, before = stars.places, source.places, 0
    old_column, old_link = np.zeros(len(stars.price), np.int64), np.zeros(len(stars.links), np.int64)
    for value, price in enumerate(source.price):
        stars.price[value] = price
    for star in range(len(new) - 1):
        while old[before, VARIABLE] < new[star, VARIABLE]:
            before += 1
        degree, old_degree = new[star + 1, LINK] - new[star, LINK], old[before + 1, LINK] - old[before, LINK]
        height, old_height = new[star + 1, COLUMN] - new[star, COLUMN], old[before + 1, COLUMN] - old[before, COLUMN]
        for column in range(1, old_height):
            old_column[source.column_value[old[before, COLUMN] + column]] = column
        found = rank = 0
        for link in range(degree):
            while source.links[old[before, LINK] + found, ORIGIN] < stars.links[new[star, LINK] + link, ORIGIN]:
                found += 1
            old_link[link] = found
        for slot in range(new[star + 1, SLOT] - new[star, SLOT]):
            while source.label[old[before, SLOT] + rank] < stars.label[new[star, SLOT] + slot]:
                rank += 1
            to, start = lane_start(new[star, MOVED], slot, degree), lane_start(old[before, MOVED], rank, old_degree)
            for link in range(degree):
                stars.moved[to + link * WIDTH] = peek(source.moved, start + old_link[link] * WIDTH)
            to, start = lane_start(new[star, CHARGED], slot, height), lane_start(old[before, CHARGED], rank, old_height)
            for column in range(1, height):
                was = old_column[stars.column_value[new[star, COLUMN] + column]]
                stars.charged[to + column * WIDTH] = peek(source.charged, start + was * WIDTH)


@kernel(allocates=False, inline=True)
def lane_start(start: int, rank: int, height: int) -> int:
    """Return where a star's label of this rank has its first number, in blocks of `height` vectors from `start`."""
    return start + (rank & -WIDTH) * height + (rank & (WIDTH - 1))
