"""Rules that remove labels or move costs to them, with structured costs left unexpanded."""

from dataclasses import replace

import numpy as np

from polymrf.certificates.rules.cases import Derivation, Excess, Terms, as_terms, write_term
from polymrf.certificates.rules.layout import Layout, Links, match, part_of, require, require_below, scope_of
from polymrf.certificates.rules.rounding import add_down, sum_down
from polymrf.kernels import kernel
from polymrf.kernels.pairwise import LINEAR, PROFILE, QUADRATIC, SCALED_PROFILE, pair_cost


def consistent(case: Terms) -> Derivation:
    """Arc consistency: forbid the labels that some term forbids with all that are left of the others."""
    layout, possible = case.layout, case.excess.own < np.inf
    hard = np.append(np.zeros(len(layout.n_labels), bool), case.excess.forbids)
    if hard.any():
        scratch = np.empty(case.meter.allocate(layout.sizes[hard].max()))
        room = case.meter.limit - case.meter.spent
        case.meter.spend(_prune(layout, layout.links(), case.excess, hard, possible, scratch, room))
        del scratch
    bound = yield case.without(~possible)
    return bound if np.logical_or.reduceat(possible, layout.label_start[:-1]).all() else np.inf


def local(case: Terms, moved: np.ndarray, unit: float, removed_in: np.ndarray) -> Derivation:
    """Bound by multipliers on labels, and remove the labels that they show to be dear, in rounds from 1.

    Each term passes what it has left to its last variable. So the excess is a sum of one part for each variable,
    which depends on its label and on earlier ones. Take a labelling whose labels all outlast the round before, and
    its first label that goes in this one. That label pays at least its part in this round, and every other variable
    at least its least part in the round before.
    """
    layout, own, n = case.layout, case.excess.own, len(case.layout.n_labels)
    with np.errstate(all="ignore"):
        moved = moved * unit
    require(np.isfinite(moved).all() and len(removed_in) in (0, len(own)), "The multipliers or the rounds are wrong.")
    require_below(removed_in, 256, "removed_in")
    rest, dearest = np.full(layout.n_tables - n, np.nan), np.inf
    gone, least, bound = own == np.inf, np.zeros(n), 0.0
    for number in range(removed_in.max(initial=0) + 1):
        going = (removed_in == number) & ~gone if number else np.zeros(len(own), bool)
        gone |= going
        parts = _parts(case, moved, gone, rest)
        if number:
            dearest = min(dearest, sum_down(bound, _least_rise(layout, going, parts, least)))
        parts[gone] = np.inf
        least = np.minimum.reduceat(parts, layout.label_start[:-1])
        if (bound := sum_down(least, rest)) == np.inf:
            break
    return min(dearest, max(bound, (yield case.without(gone))))


def detach(case: Terms, terms: np.ndarray, moved: np.ndarray) -> Derivation:
    """Let these terms move and pass on their costs as in `local`, and leave out what they have left."""
    layout, n, own = case.layout, len(case.layout.n_labels), case.excess.own
    require_below(terms, layout.n_tables - n, "terms")
    require((np.diff(terms) > 0).all(), "The terms do not increase.")
    rest, others = np.full(len(terms), np.nan), np.delete(np.arange(layout.n_tables - n), terms)
    parts = _parts(
        replace(case, layout=layout.subset(n + terms), excess=case.excess.subset(terms)), moved, own == np.inf, rest
    )
    kept = case.excess.subset(others)
    return as_terms(replace(case, layout=layout.subset(n + others)), parts, kept.formulas, np.append(rest, -kept.least))


def _parts(case: Terms, moved: np.ndarray, gone: np.ndarray, rest: np.ndarray) -> np.ndarray:
    layout, n, arity, reach = case.layout, len(case.layout.n_labels), case.layout.arity, _reaches(case)
    counts, parts = layout.n_labels[layout.scope], case.excess.own.copy()
    expected = counts[n:].sum() - counts[layout.scope_start[1:][arity == 2] - 1].sum()
    require(len(moved) == expected, f"There are {len(moved):,} multipliers, and the terms need {expected:,}.")
    case.meter.spend(np.where(reach < 0, layout.sizes[n:], (reach + 3) * counts[layout.scope_start[n:-1]]).sum())
    scratch = np.empty(case.meter.allocate(layout.sizes[arity > 2].max(initial=1)))
    _reparametrise(layout, case.excess, reach, moved, gone, parts, rest, scratch)
    return parts


def _reaches(case: Terms) -> np.ndarray:
    """Return the distance beyond which each pair's cost is constant, or -1 if that depends on more than distance."""
    kind, cap, layout = case.excess.formulas.kind, case.excess.formulas.cap, case.layout
    reach = np.full(len(kind), -1.0)
    reach[kind == PROFILE] = np.inf
    reach[kind == LINEAR] = np.ceil(cap[kind == LINEAR]) - 1
    reach[kind == QUADRATIC] = np.floor(np.sqrt(cap[kind == QUADRATIC]))
    reach[kind == SCALED_PROFILE] = np.maximum(cap[kind == SCALED_PROFILE] - 1, 0)
    widest = np.maximum.reduceat(layout.n_labels[layout.scope], layout.scope_start[len(layout.n_labels) : -1])
    return np.minimum(reach, widest - 1).astype(np.int64)


@kernel(allocates=False)
def _least_rise(layout: Layout, going: np.ndarray, parts: np.ndarray, least: np.ndarray) -> float:
    rise = np.inf
    for variable in range(len(least)):
        for label in range(layout.start[variable], layout.start[variable + 1]):
            if going[label]:
                rise = min(rise, add_down(parts[label], -least[variable]))
    return rise


@kernel
def _prune(
    layout: Layout,
    links: Links,
    excess: Excess,
    hard: np.ndarray,
    possible: np.ndarray,
    table: np.ndarray,
    most_work: float,
) -> int:
    """Remove labels that some term does not support, and look again at the terms next to them. Return the work."""
    waiting, supported, label_at = hard.copy(), np.zeros(len(possible), np.bool_), np.empty(len(table), np.int64)
    stack, work = [term for term in range(len(hard)) if hard[term]], 0
    while stack and work <= most_work:
        term = stack.pop()
        scope, size = scope_of(layout, term), layout.start[term + 1] - layout.start[term]
        waiting[term], work = False, work + size * len(scope)
        write_term(layout, excess, term, table)
        for variable in scope:
            match(layout, variable, scope, label_at)
            for entry in range(size):
                table[entry] = table[entry] if possible[layout.start[variable] + label_at[entry]] else np.inf
        for variable in scope:
            match(layout, variable, scope, label_at)
            for entry in range(size):
                supported[layout.start[variable] + label_at[entry]] |= table[entry] < np.inf
            lost = False
            for label in range(layout.start[variable], layout.start[variable + 1]):
                lost |= possible[label] and not supported[label]
                possible[label], supported[label] = supported[label], False
            for place in range(links.variable_start[variable], links.variable_start[variable + 1] if lost else 0):
                other = links.table[links.by_variable[place]]
                if hard[other] and not waiting[other] and other != term:
                    waiting[other] = True
                    stack.append(other)
    return work


@kernel
def _reparametrise(
    layout: Layout,
    excess: Excess,
    reach: np.ndarray,
    moved: np.ndarray,
    gone: np.ndarray,
    parts: np.ndarray,
    rest: np.ndarray,
    table: np.ndarray,
) -> None:
    """Add to the labels' `parts` what each term moves and passes on, given that earlier labels are not `gone`.

    A larger factor keeps back the constant `rest`, which is its least cost in the first round.
    """
    n, place, widest = len(layout.n_labels), 0, 1
    for count in layout.n_labels:
        widest = max(widest, count)
    source, out, label_at = np.empty(widest), np.empty(widest), np.empty(len(table), np.int64)
    for term in range(n, len(layout.start) - 1):
        scope, size = scope_of(layout, term), layout.start[term + 1] - layout.start[term]
        passed = part_of(layout, scope[-1], parts)
        if len(scope) > 2:
            write_term(layout, excess, term, table)
        first = place
        for variable in scope[: 1 if len(scope) == 2 else len(scope)]:
            for label in range(layout.start[variable], layout.start[variable + 1]):
                parts[label], place = add_down(parts[label], moved[place]), place + 1
        if len(scope) == 2:
            _negate(moved[first:place], part_of(layout, scope[0], gone), source)
            _through_pair(layout, excess, term, reach[term - n], source, out)
            rest[term - n] = 0.0
        else:
            end = place
            for variable in scope[::-1]:
                count = layout.n_labels[variable]
                _negate(moved[end - count : end], part_of(layout, variable, gone), source)
                for label in range(count if variable == scope[-1] else 0):  # its labels that go need a part too
                    source[label] = -moved[end - count + label] if passed[label] < np.inf else np.inf
                match(layout, variable, scope, label_at)
                for entry in range(np.uint64(size)):
                    table[entry] = add_down(table[entry], source[np.uint64(label_at[entry])])
                end -= count
            out[: len(passed)] = np.inf
            for entry in range(size):
                out[entry % len(passed)] = min(out[entry % len(passed)], table[entry])
            if np.isnan(rest[term - n]):
                rest[term - n] = out[: len(passed)].min()
            for label in range(len(passed)):
                out[label] = add_down(out[label], -rest[term - n])
        for label in range(len(passed)):
            passed[label] = add_down(passed[label], out[label])


@kernel(allocates=False, inline=True)
def _negate(moved: np.ndarray, gone: np.ndarray, source: np.ndarray) -> None:
    for label in range(len(moved)):
        source[label] = np.inf if gone[label] else -moved[label]


@kernel(allocates=False, inline=True)
def _through_pair(layout: Layout, excess: Excess, term: int, reach: int, source: np.ndarray, out: np.ndarray) -> None:
    """Set ``out[b]`` to at most the least of ``source[a]`` plus the pair's excess at (a, b)."""
    formulas, number, ends = excess.formulas, term - len(layout.n_labels), scope_of(layout, term)
    kind, weight, cap, floor = (
        formulas.kind[number],
        formulas.weight[number],
        formulas.cap[number],
        excess.least[number],
    )
    table = formulas.pool[formulas.pool_start[formulas.table[number]] :]
    height, width = layout.n_labels[ends[0]], layout.n_labels[ends[1]]
    size = max(height, width)
    source[height:size] = np.inf
    out[:size] = np.inf
    if reach < 0:
        for row in range(height):
            for label in range(width if source[row] < np.inf else 0):
                cost = add_down(pair_cost(kind, weight, cap, table, 0, width, row, label), -floor)
                out[np.uint64(label)] = min(out[np.uint64(label)], add_down(cost, source[row]))
        return
    if kind == LINEAR and weight >= 0 and cap > 1:
        # The model rounds weight * distance, unless the weight is so short that the product is exact.
        slope, running = weight if np.float32(weight) == weight else weight * (1 - 2.0**-51), np.inf
        for label in range(size):
            out[label] = running = min(source[label], add_down(running, slope))
        for label in range(size - 2, -1, -1):
            out[label] = running = min(out[label], add_down(running, slope))
        for label in range(size):
            out[label] = add_down(out[label], -floor)
    else:
        for distance in range(reach + 1):
            cost = add_down(pair_cost(kind, weight, cap, table, 0, size, 0, distance), -floor)
            for label in range(size - distance):
                out[label] = min(out[label], add_down(source[label + distance], cost))
            for label in range(size - distance if distance else 0):
                out[label + distance] = min(out[label + distance], add_down(source[label], cost))
    left, right = np.inf, np.inf
    cost = add_down(pair_cost(kind, weight, cap, table, 0, size, 0, size - 1), -floor)  # at any distance past `reach`
    for near in range(size - reach - 1):
        left, right, far = min(left, source[near]), min(right, source[size - 1 - near]), near + reach + 1
        out[far] = min(out[far], add_down(left, cost))
        out[size - 1 - far] = min(out[size - 1 - far], add_down(right, cost))
