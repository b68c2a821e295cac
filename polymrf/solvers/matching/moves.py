"""Moves that never give two variables one value: greedy growth, descent by swaps, and robust tabu search.

They share a *field*, each label's cost given the others' labels, so that a move's change in cost is a few look-ups.
Pair costs stop at a penalty, which lets a walk cross what is forbidden.
"""

from typing import NamedTuple

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.hints import unchecked
from polymrf.solvers.matching.problem import BASE, OTHER, STRIDE, Problem, link_cost

COST, PENALTY, WORK, CLOCK = range(4)  # the cells of `Walk.totals`
_MULTIPLIER, _INCREMENT = 6364136223846793005, 1442695040888963407  # Knuth's linear congruential generator
_NOISE = 1e-11  # times the penalty: a gain that the field's drift could explain
_FRONTIER = 64  # of the variables that wait to be grown, the oldest so many compete
_WON_BACK = 0.25  # of a region's cost, by the descent after it has grown
_TENURE, _HORIZON = 7, 6  # in moves: times the number of variables, and times its square
_NEVER = -(2**40)


class Walk(NamedTuple):
    """A labelling, in which a variable may have -1 for no label yet."""

    chosen: np.ndarray
    holder: np.ndarray  # of each value, and last a -1 for the exempt
    field: np.ndarray
    totals: np.ndarray
    random: np.ndarray
    refuge: np.ndarray  # each variable's cheapest exempt label, or -1
    tabu_until: np.ndarray  # by label
    offered: np.ndarray  # scratch, by variable: its label with the value that another would give up, or -1
    link_to: np.ndarray  # scratch, by variable: that other's link to it, or -1
    is_listed: np.ndarray  # scratch, by variable


def empty_walk(problem: Problem, penalty: float, seed: int) -> Walk:
    n = len(problem.label_start) - 1
    chosen, refuge, offered, link_to = np.full((4, n), -1)
    exempt = np.flatnonzero((problem.value < 0) & (problem.own < np.inf))
    exempt = exempt[np.argsort(-problem.own[exempt], kind="stable")]
    refuge[problem.owner[exempt]] = exempt
    field = np.where(problem.own < np.inf, np.minimum(problem.own, penalty), np.inf)
    state = chosen, np.full(problem.n_values + 1, -1), field, np.array([0.0, penalty, 0.0, 0.0]), np.array([seed])
    return Walk(*state, refuge, np.zeros(len(field), np.int64), offered, link_to, np.zeros(n, np.int64))


@kernel(allocates=False, inline=True)
def _uniform(walk: Walk) -> float:
    walk.random[0] = walk.random[0] * _MULTIPLIER + _INCREMENT
    return ((walk.random[0] >> 32) & (2**31 - 1)) / 2**31


@kernel(allocates=False)
def _toggle(problem: Problem, walk: Walk, label: int) -> None:
    """Take a label away from its variable, or give it to one that has none."""
    variable, penalty, work = problem.owner[label], walk.totals[PENALTY], 0
    sign = -1.0 if walk.chosen[variable] == label else 1.0
    walk.chosen[variable], walk.holder[problem.value[label]] = (label, variable) if sign > 0 else (-1, -1)
    walk.holder[-1] = -1
    walk.totals[COST] += sign * walk.field[label]
    for link in range(problem.link_start[variable], problem.link_start[variable + 1]):
        first, end = (
            problem.label_start[problem.links[link, OTHER]],
            problem.label_start[problem.links[link, OTHER] + 1],
        )
        row = unchecked(problem.pool, problem.links[link, BASE] + label * problem.links[link, STRIDE] + first)
        field, weight, least = unchecked(walk.field, first), problem.scales[link, 0], problem.scales[link, 1]
        for rank in range(end - first):
            field[rank] += sign * min(weight * row[rank] - least, penalty)
        work += end - first + 16
    walk.totals[WORK] += work


@kernel(allocates=False)
def go_to(problem: Problem, walk: Walk, variables: np.ndarray, labels: np.ndarray) -> None:
    """Give each of these variables its entry of `labels`."""
    for variable in variables:
        if walk.chosen[variable] >= 0 and walk.chosen[variable] != labels[variable]:
            _toggle(problem, walk, walk.chosen[variable])
    for variable in variables:
        if walk.chosen[variable] != labels[variable]:
            _toggle(problem, walk, labels[variable])


@kernel(allocates=False)
def _best_move(
    problem: Problem, walk: Walk, variable: int, first_partner: int, now: int, aspiration: float, horizon: int
) -> tuple[float, int, int]:
    """Return the change in cost of the variable's best move, its new label, and that of the one it displaces or -1.

    A move is tabu if all its labels are so `now`, unless its change is below `aspiration`. One to a label that has been
    allowed since before the `horizon` comes before all others.
    """
    field, chosen, old, penalty = walk.field, walk.chosen, walk.chosen[variable], walk.totals[PENALTY]
    given, links = problem.value[old], range(problem.link_start[variable], problem.link_start[variable + 1])
    takers = problem.takers[problem.taker_start[max(given, 0)] : problem.taker_start[given + 1]]
    for label in takers:
        walk.offered[problem.owner[label]] = label
    for link in links:
        walk.link_to[problem.links[link, OTHER]] = link
    best, best_label, best_other = np.inf, -1, -1
    for label in range(problem.label_start[variable], problem.label_start[variable + 1]):
        partner, gain = walk.holder[problem.value[label]], field[label] - field[old]
        is_alone = partner < 0 or partner == variable
        for option in range(0 if label == old or gain == np.inf else 1 if is_alone else 2):
            change, other, until = gain, -1, walk.tabu_until[label]
            if not is_alone:
                other = walk.refuge[partner] if option else walk.offered[partner] if partner >= first_partner else -1
                if other < 0:
                    continue
                link, left = walk.link_to[partner], chosen[partner]
                change, until = change + (field[other] - field[left]), min(until, walk.tabu_until[other])
                if link >= 0:  # the field has each new label beside the other's old one
                    change += min(link_cost(problem, link, label, other), penalty)
                    change -= min(link_cost(problem, link, label, left), penalty)
                    change += min(link_cost(problem, link, old, left), penalty)
                    change -= min(link_cost(problem, link, old, other), penalty)
            if until < horizon:
                change -= 4 * penalty
            if change < best and (until <= now or change < aspiration):
                best, best_label, best_other = change, label, other
    for label in takers:
        walk.offered[problem.owner[label]] = -1
    for link in links:
        walk.link_to[problem.links[link, OTHER]] = -1
    walk.totals[WORK] += 4 * (problem.label_start[variable + 1] - problem.label_start[variable] + len(links))
    return best, best_label, best_other


@kernel(allocates=False)
def _make_move(problem: Problem, walk: Walk, label: int, other: int) -> None:
    _toggle(problem, walk, walk.chosen[problem.owner[label]])
    if other >= 0:
        _toggle(problem, walk, walk.chosen[problem.owner[other]])
        _toggle(problem, walk, other)
    _toggle(problem, walk, label)


@kernel(allocates=False)
def descend(problem: Problem, walk: Walk, listed: np.ndarray, count: int, work: float) -> int:
    """Move the first `count` variables while that pays. List the others that moves touch, and return the new count."""
    awake, limit, tiny, moves = walk.is_listed, walk.totals[WORK] + work, _NOISE * walk.totals[PENALTY], 1
    for variable in listed[:count]:
        awake[variable] = 2  # and 1 for one that is listed and has no move
    while moves and walk.totals[WORK] < limit:
        moves = place = 0
        while place < count and walk.totals[WORK] < limit:
            variable, place = listed[place], place + 1
            if awake[variable] == 1:
                continue
            awake[variable] = 1
            change, label, other = _best_move(problem, walk, variable, np.int64(0), -np.int64(_NEVER), 0.0, np.int64(0))
            if change < -tiny:
                _make_move(problem, walk, label, other)
                moves += 1
                for moved in variable, problem.owner[other if other >= 0 else label]:
                    for link in range(problem.link_start[moved] - 1, problem.link_start[moved + 1]):
                        near = problem.links[link, OTHER] if link >= problem.link_start[moved] else moved
                        if not awake[near]:
                            listed[count], count = near, count + 1
                        awake[near] = 2
    for variable in listed[:count]:
        awake[variable] = 0
    return count


@kernel(allocates=False)
def tabu_search(
    problem: Problem, walk: Walk, variables: np.ndarray, best: np.ndarray, cost: float, work: float
) -> float:
    """Make the best move of these variables that is not tabu, again and again (Taillard 1991).

    Write into `best` any labelling that costs less than `cost`, and return what that then costs.
    """
    size, is_whole, limit = len(variables), len(variables) == len(best), walk.totals[WORK] + work
    while walk.totals[WORK] < limit:
        walk.totals[CLOCK] += 1
        now, aspiration = np.int64(walk.totals[CLOCK]), cost - walk.totals[COST] - _NOISE * walk.totals[PENALTY]
        least, label, other, horizon = (
            np.inf,
            np.int64(-1),
            np.int64(-1),
            now - _HORIZON * size * size if is_whole else 0,
        )
        for variable in variables:
            move = _best_move(problem, walk, variable, variable * is_whole, now, aspiration, horizon)
            if move[0] < least:
                least, label, other = move
        if label < 0:
            continue
        for new in label, other if other >= 0 else label:
            walk.tabu_until[walk.chosen[problem.owner[new]]] = now + 2 + int(_TENURE * size * _uniform(walk) ** 2)
            walk.tabu_until[new] = now
        _make_move(problem, walk, label, other)
        if walk.totals[COST] < cost - _NOISE * walk.totals[PENALTY]:
            cost = _keep(walk, best)
    return cost


@kernel(allocates=False)
def _favourite(problem: Problem, walk: Walk, variable: int) -> tuple[int, float]:
    """Return the variable's cheapest label whose value is free, or -1, and how much more the next one costs."""
    first, size = problem.label_start[variable], problem.label_start[variable + 1] - problem.label_start[variable]
    field, value = unchecked(walk.field, first), unchecked(problem.value, first)
    best, low, second, turn = -1, np.inf, np.inf, int(_uniform(walk) * size)
    for start, end in (turn, size), (0 * turn, turn):  # from a random place on, to break ties
        for rank in range(start, end):
            if field[rank] < second and walk.holder[value[rank]] < 0:
                best, low, second = (first + rank, field[rank], low) if field[rank] < low else (best, low, field[rank])
    walk.totals[WORK] += size + 16
    return best, second - low if best >= 0 else np.inf


@kernel
def grow(problem: Problem, walk: Walk, variables: np.ndarray, ceiling: float, noise: float) -> bool:
    """Label those of these variables that have no label, outwards from the labelled ones, and the surest first.

    Give up at a cost of `ceiling`. Return whether all have found a label.
    """
    queue, regret, is_queued = np.empty(len(variables), np.int64), np.empty(len(walk.chosen)), walk.is_listed
    head = tail = unreached = 0
    for variable in variables:
        is_queued[variable] = -1  # for one that may yet be
        for link in range(problem.link_start[variable], problem.link_start[variable + 1]):
            if walk.chosen[variable] < 0 <= walk.chosen[problem.links[link, OTHER]]:
                queue[tail], is_queued[variable], regret[variable], tail = variable, 1, -1.0, tail + 1
                break
    is_complete = True
    while walk.totals[COST] < ceiling:
        while head == tail and unreached < len(variables):
            variable, unreached = variables[unreached], unreached + 1
            if walk.chosen[variable] < 0 and is_queued[variable] < 0:
                queue[tail], is_queued[variable], regret[variable], tail = variable, 1, -1.0, tail + 1
        if head == tail:
            break
        surest = head
        for place in range(head, min(tail, head + _FRONTIER)):
            if regret[queue[place]] < 0:
                regret[queue[place]] = _favourite(problem, walk, queue[place])[1] * (1 + noise * _uniform(walk))
            surest = place if regret[queue[place]] > regret[queue[surest]] else surest
        variable = queue[surest]
        queue[surest], queue[head], head = queue[head], variable, head + 1
        label = _favourite(problem, walk, variable)[0]
        is_complete &= label >= 0
        if label >= 0:
            _toggle(problem, walk, label)
            for link in range(problem.link_start[variable], problem.link_start[variable + 1]):
                near = problem.links[link, OTHER]
                regret[near] = -1.0
                if walk.chosen[near] < 0 and is_queued[near] < 0:
                    queue[tail], is_queued[near], tail = near, 1, tail + 1
    for variable in variables:
        is_queued[variable] = 0
    return is_complete and walk.totals[COST] < ceiling


@kernel(allocates=False)
def ball(problem: Problem, walk: Walk, listed: np.ndarray, size: int, jumps: float) -> None:
    """List so many variables, breadth first from a costly one. With chance `jumps`, go on from another instead."""
    count = done = 0
    while count < size:
        if done == count or _uniform(walk) < jumps:
            centre, highest = 0, -np.inf
            for _ in range(1 + int(8 * _uniform(walk) ** 2)):
                variable = int(_uniform(walk) * len(walk.chosen))
                while walk.is_listed[variable]:
                    variable = (variable + 1) % len(walk.chosen)
                paid = walk.field[walk.chosen[variable]] if walk.chosen[variable] >= 0 else 0.0
                centre, highest = (variable, paid) if paid > highest else (centre, highest)
            listed[count], walk.is_listed[centre], count = centre, 1, count + 1
            continue
        first, degree = (
            problem.link_start[listed[done]],
            problem.link_start[listed[done] + 1] - problem.link_start[listed[done]],
        )
        turn, done = int(_uniform(walk) * degree), done + 1
        for rank in range(degree):
            near = problem.links[first + (rank + turn) % degree, OTHER]
            if count < size and not walk.is_listed[near]:
                listed[count], walk.is_listed[near], count = near, 1, count + 1
    for variable in listed[:count]:
        walk.is_listed[variable] = 0


@kernel(allocates=False)
def _sow(problem: Problem, walk: Walk, variable: int) -> None:
    """Give a variable that has no label the cheapest of a few random ones."""
    first, size = problem.label_start[variable], problem.label_start[variable + 1] - problem.label_start[variable]
    best, low = -1, np.inf
    for _ in range(int(size ** _uniform(walk))):
        label = first + int(_uniform(walk) * size)
        if walk.field[label] < low and walk.holder[problem.value[label]] < 0:
            best, low = label, walk.field[label]
    if best >= 0:
        _toggle(problem, walk, best)


@kernel
def regrow(
    problem: Problem, walk: Walk, smallest: int, largest: int, heat: float, best: np.ndarray, cost: float, work: float
) -> float:
    """Ruin and recreate (Schrimpf and others 2000): clear a region, grow it anew, and keep that as annealing would.

    Write into `best` any labelling that costs less than `cost`, or without `heat` the last one. Return its cost.
    """
    before, listed, limit = walk.chosen.copy(), np.empty(len(best), np.int64), walk.totals[WORK] + work
    tiny = _NOISE * walk.totals[PENALTY]
    while walk.totals[WORK] < limit:
        paid, size = walk.totals[COST], int(smallest * ((largest + 1) / smallest) ** _uniform(walk))
        allowed = paid + tiny / 16 - heat * np.log(1 - _uniform(walk))
        ball(problem, walk, listed, size, 0.5 * _uniform(walk) ** 4)
        for variable in listed[:size]:
            _toggle(problem, walk, before[variable])
        ceiling = allowed + _WON_BACK * (paid - walk.totals[COST])
        if _uniform(walk) < 0.5:
            _sow(problem, walk, listed[0])
        is_complete = grow(problem, walk, listed[:size], ceiling, _uniform(walk))
        if is_complete:
            size = descend(problem, walk, listed, size, work)
        if not is_complete or walk.totals[COST] > allowed:
            go_to(problem, walk, listed[:size], before)
            walk.totals[COST] = paid
        for variable in listed[:size]:
            before[variable] = walk.chosen[variable]
        if heat and walk.totals[COST] < cost - tiny:
            cost = _keep(walk, best)
        walk.totals[WORK] += 100
    return cost if heat else min(cost, _keep(walk, best))


@kernel(allocates=False, inline=True)
def _keep(walk: Walk, best: np.ndarray) -> float:
    for variable, label in enumerate(walk.chosen):
        best[variable] = label
    return walk.totals[COST]


@kernel
def best_seed(problem: Problem, walk: Walk, size: int, work: float) -> None:
    """On a walk with no labels, grow one region of this size from many random seeds, and keep the cheapest."""
    listed, best = np.empty(len(walk.chosen), np.int64), walk.chosen.copy()
    ball(problem, walk, listed, size, 0.0)
    region, cost, limit, none = listed[:size], np.inf, walk.totals[WORK] + work, best.copy()
    while walk.totals[WORK] < limit:
        _sow(problem, walk, region[0])
        if grow(problem, walk, region, cost, _uniform(walk)):
            cost = walk.totals[COST]
            for variable in region:
                best[variable] = walk.chosen[variable]
        go_to(problem, walk, region, none)
        walk.totals[COST], walk.totals[WORK] = 0.0, walk.totals[WORK] + 100
    go_to(problem, walk, region, best)
