"""The bound from multipliers between terms and single variables, with structured costs left unexpanded."""

import numpy as np

from polymrf.certificates.container import Refuted
from polymrf.certificates.rounding import add_down
from polymrf.kernels import kernel
from polymrf.kernels.pairwise import LINEAR, PROFILE, QUADRATIC, TABLE, pair_cost
from polymrf.model import FactorGraph
from polymrf.model.terms import Factors, Pairs, Tables


def possible_labels(graph: FactorGraph) -> np.ndarray:
    """Return a mask over `graph.unary` of the labels that survive arc consistency."""
    possible, n = graph.unary < np.inf, graph.n_variables
    pending = graph.extremes.forbids[n:].copy()
    if pending.any():
        terms = graph.n_labels, graph.label_start, graph.pairs, graph.factors, graph.tables
        _prune(*terms, *graph.incidence, pending, possible)
    return possible


def local_parts(graph: FactorGraph, possible: np.ndarray, moved: np.ndarray) -> np.ndarray:
    """Return numbers whose sum is at most any labelling's energy less the constant and each term's least cost."""
    n, least = graph.n_variables, graph.extremes.least
    expected = graph.n_labels[graph.pairs.ends[:, 0]].sum() + graph.n_labels[graph.factors.scope].sum()
    if len(moved) != expected:
        raise Refuted(f"There are {len(moved):,} multipliers, and the model needs {expected:,}.")
    beliefs, rest = np.where(possible, graph.unary, np.inf), np.empty(graph.n_factors)
    _reparametrise(
        graph.n_labels, graph.label_start, graph.pairs, graph.factors, graph.tables, least, moved, beliefs, rest
    )
    return np.append(np.minimum.reduceat(beliefs, graph.label_start[:n]), rest)


@kernel
def _prune(
    n_labels: np.ndarray,
    label_start: np.ndarray,
    pairs: Pairs,
    factors: Factors,
    tables: Tables,
    incident: np.ndarray,
    incident_start: np.ndarray,
    pending: np.ndarray,
    possible: np.ndarray,
) -> None:
    hard, seen, queue = pending.copy(), np.zeros(len(possible), np.bool_), [0]
    queue.pop()
    for term in range(len(hard)):
        if hard[term]:
            queue.append(term)
    while queue:
        term = queue.pop()
        factor, pending[term] = term - len(pairs.table), False
        scope = pairs.ends[term] if factor < 0 else factors.scope[factors.start[factor] : factors.start[factor + 1]]
        first, size = tables.start[pairs.table[term] if factor < 0 else factors.table[factor]], 1
        for variable in scope:
            size *= n_labels[variable]
        for entry in range(size):
            if factor < 0:
                width, kind, weight, cap = n_labels[scope[1]], pairs.kind[term], pairs.weight[term], pairs.cap[term]
                usable = (
                    pair_cost(kind, weight, cap, tables.values, first, width, entry // width, entry % width) < np.inf
                )
            else:
                usable = tables.values[first + entry] < np.inf
            for marking in range(2):
                rest = entry
                for variable in scope[: len(scope) * usable][::-1]:
                    label = label_start[variable] + rest % n_labels[variable]
                    usable, rest = usable and possible[label], rest // n_labels[variable]
                    seen[label] |= marking == 1
        for variable in scope:
            lost = False
            for label in range(label_start[variable], label_start[variable + 1]):
                lost |= possible[label] and not seen[label]
                possible[label], seen[label] = seen[label], False
            for other in incident[incident_start[variable] : incident_start[variable + 1] * lost]:
                if hard[other] and not pending[other] and other != term:
                    pending[other] = True
                    queue.append(other)


@kernel
def _reparametrise(
    n_labels: np.ndarray,
    label_start: np.ndarray,
    pairs: Pairs,
    factors: Factors,
    tables: Tables,
    least: np.ndarray,
    moved: np.ndarray,
    beliefs: np.ndarray,
    rest: np.ndarray,
) -> None:
    """Add to the variables' `beliefs` what each term moves, and leave each higher-order term's minimum in `rest`."""
    n, m, place, widest = len(n_labels), len(pairs.table), 0, 1
    for variable in range(n):
        widest = max(widest, n_labels[variable])
        for label in range(label_start[variable], label_start[variable + 1]):
            beliefs[label] = add_down(beliefs[label], -least[variable])
    source, out = np.empty(widest), np.empty(widest)
    for pair in range(m):
        u, v = pairs.ends[pair, 0], pairs.ends[pair, 1]
        size = max(n_labels[u], n_labels[v])
        for label in range(size):
            source[label] = np.inf
            if label < n_labels[u] and beliefs[label_start[u] + label] < np.inf:
                source[label] = -moved[place + label]
                beliefs[label_start[u] + label] = add_down(beliefs[label_start[u] + label], moved[place + label])
        place += n_labels[u]
        kind, weight, cap, floor = pairs.kind[pair], pairs.weight[pair], pairs.cap[pair], least[n + pair]
        table = tables.values[tables.start[pairs.table[pair]] :]
        if kind == TABLE:
            _through_table(source[: n_labels[u]], table, floor, out[: n_labels[v]])
        else:
            _through_distances(source[:size], kind, weight, cap, table, floor, out[:size])
        for label in range(n_labels[v]):
            beliefs[label_start[v] + label] = add_down(beliefs[label_start[v] + label], out[label])
    for factor in range(len(rest)):
        scope = factors.scope[factors.start[factor] : factors.start[factor + 1]]
        for variable in scope:
            for label in range(label_start[variable], label_start[variable + 1]):
                beliefs[label] = add_down(beliefs[label], moved[place])
                place += 1
        number, rest[factor] = factors.table[factor], np.inf
        for entry, cost in enumerate(tables.values[tables.start[number] : tables.start[number + 1]]):
            value, first, digits = add_down(cost, -least[n + m + factor]), place, entry
            for variable in scope[::-1]:
                first, label, digits = (
                    first - n_labels[variable],
                    digits % n_labels[variable],
                    digits // n_labels[variable],
                )
                value = (
                    add_down(value, -moved[first + label])
                    if beliefs[label_start[variable] + label] < np.inf
                    else np.inf
                )
            rest[factor] = min(rest[factor], value)


@kernel(allocates=False)
def _through_table(source: np.ndarray, table: np.ndarray, floor: float, out: np.ndarray) -> None:
    for label in range(len(out)):
        out[label] = np.inf
    for row in range(len(source)):
        costs = table[row * len(out) :]
        for label in range(len(out)):
            out[label] = min(out[label], add_down(add_down(costs[label], -floor), source[row]))


@kernel(allocates=False)
def _through_distances(
    source: np.ndarray, kind: int, weight: float, cap: float, profile: np.ndarray, floor: float, out: np.ndarray
) -> None:
    """Set ``out[b]`` to at most the least of ``source[a] + cost(|a - b|) - floor``."""
    size, radius = len(source), len(source) - 1
    if kind == LINEAR and 0 <= weight < np.inf and cap > 1:
        # The model rounds weight * distance, unless the weight is so short that the product is exact.
        slope, radius = weight if np.float32(weight) == weight else weight * (1 - 2.0**-51), int(np.ceil(cap)) - 1
        running = np.inf
        for label in range(size):
            out[label] = running = min(source[label], add_down(running, slope))
        for label in range(size - 2, -1, -1):
            out[label] = running = min(out[label], add_down(running, slope))
        for label in range(size):
            out[label] = add_down(out[label], -floor)
    else:
        if kind != PROFILE:
            radius = min(radius, int(np.sqrt(cap)) if kind == QUADRATIC else int(np.ceil(cap)) - 1)
        for distance in range(radius + 1):
            cost = add_down(pair_cost(kind, weight, cap, profile, 0, size, 0, distance), -floor)
            for label in range(size - distance):
                far = add_down(source[label + distance], cost)
                out[label] = min(out[label], far) if distance else far
            for label in range(size - distance if distance else 0):
                out[label + distance] = min(out[label + distance], add_down(source[label], cost))
    # Past the radius the cost is constant.
    left, right, cost = np.inf, np.inf, add_down(weight * cap, -floor)
    for near in range(size - radius - 1):
        left, right, far = min(left, source[near]), min(right, source[size - 1 - near]), near + radius + 1
        out[far] = min(out[far], add_down(left, cost))
        out[size - 1 - far] = min(out[size - 1 - far], add_down(right, cost))
