"""The min-fill heuristic (Kjærulff 1990) for an elimination order, among the variables whose table stays small."""

from typing import NamedTuple

import numpy as np

from polymrf.budget import Budget
from polymrf.kernels import kernel
from polymrf.kernels.paths import heap_pop, heap_push
from polymrf.model.cost_tables import CostTables
from polymrf.model.graph import FactorGraph

_MOST_FILL = 2_000_000
_EFFORT_BETWEEN_POLLS = 2_000_000


class Order(NamedTuple):
    """Step i eliminates `variable[i]`, and leaves a table on ``bags[bag_start[i]:bag_start[i + 1]]``."""

    variable: np.ndarray
    bags: np.ndarray
    bag_start: np.ndarray
    table_start: np.ndarray


def elimination_order(
    graph: FactorGraph | CostTables, budget: Budget, most_neighbours: int, largest_step: float, most_work: float
) -> Order:
    """Go on until every variable left has too many neighbours or too large a step, or work or time is used up."""
    variables, start = graph.scopes if isinstance(graph, FactorGraph) else (graph.scope, graph.scope_start)
    n = len(graph.n_labels)
    room = _count_edges(start) + min(n * most_neighbours, _MOST_FILL) + most_neighbours**2 + 1
    order, bags, starts = np.empty(n, np.int64), np.empty(room, np.int64), np.zeros((2, n + 1), np.int64)
    # The graph with its fill: a hash table of the edges, and each variable's list of arcs.
    known, arcs = np.zeros(2 << room.bit_length(), np.int64), np.zeros((2 * room + 1, 2), np.int64)
    nodes, score = np.zeros((n, 3), np.int64), np.empty(n)
    heap = np.empty(n + room), np.empty(n + room, np.int64)
    limits, state = (most_neighbours, float(largest_step), float(most_work)), (known, arcs, nodes, score, *heap)
    steps, size, work = 0, 0, 0.0
    while size >= 0 and not (steps and budget.exhausted()):
        steps, size, work = _order(
            graph.n_labels, variables, start, *limits, *state, order, bags, starts, steps, size, work
        )
    return Order(order[:steps], bags[: starts[0, steps]], starts[0, : steps + 1], starts[1, : steps + 1])


# The columns of `nodes`. Arcs are rows (head, next) in linked lists, and row 0 counts them.
_FIRST, _DEGREE, _GONE = range(3)


@kernel(allocates=False)
def _count_edges(scope_start: np.ndarray) -> int:
    count = 0
    for term in range(len(scope_start) - 1):
        arity = scope_start[term + 1] - scope_start[term]
        count += arity * (arity - 1) // 2
    return count


@kernel(allocates=False)
def _order(
    n_labels: np.ndarray,
    variables: np.ndarray,
    scope_start: np.ndarray,
    most_neighbours: int,
    largest_step: float,
    most_work: float,
    known: np.ndarray,
    arcs: np.ndarray,
    nodes: np.ndarray,
    score: np.ndarray,
    keys: np.ndarray,
    queued: np.ndarray,
    order: np.ndarray,
    bags: np.ndarray,
    starts: np.ndarray,
    steps: int,
    size: int,
    work: float,
) -> tuple[int, int, float]:
    """Take steps until it is time to look at the clock. Return their count, the heap's size or -1 if done, and work."""
    n, effort = len(n_labels), 0
    for term in range(n, 0 if steps else len(scope_start) - 1):
        _join(variables[scope_start[term] : scope_start[term + 1]], known, arcs, nodes)
    changed = bags[starts[0, steps - 1] : starts[0, steps]] if steps else variables[:n]
    while effort < _EFFORT_BETWEEN_POLLS:
        for variable in changed:
            score[variable] = np.inf
            if nodes[variable, _DEGREE] <= most_neighbours:
                score[variable] = _score(variable, n_labels, largest_step, known, arcs, nodes)
            if score[variable] < np.inf:
                size = heap_push(keys, queued, size, score[variable], variable)
        chosen = -1
        while size and chosen < 0:
            key, variable = keys[0], heap_pop(keys, queued, size)
            size -= 1
            chosen = variable if key == score[variable] else -1
        if chosen < 0 or arcs[0, 0] + most_neighbours**2 >= len(arcs):
            return steps, -1, work
        first = end = starts[0, steps]
        arc, entries = nodes[chosen, _FIRST], 1
        while arc:  # scoring has unlinked the neighbours that are gone
            other, place = arcs[arc, 0], end
            while place > first and bags[place - 1] > other:
                bags[place], place = bags[place - 1], place - 1
            bags[place], end, arc, entries = other, end + 1, arcs[arc, 1], entries * n_labels[other]
            nodes[other, _DEGREE] -= 1
        if work + entries * n_labels[chosen] > most_work:
            return steps, -1, work
        order[steps], score[chosen], nodes[chosen, _GONE], changed = chosen, np.inf, 1, bags[first:end]
        steps, work = steps + 1, work + entries * n_labels[chosen]
        starts[0, steps], starts[1, steps] = end, starts[1, steps - 1] + entries
        _join(changed, known, arcs, nodes)
        effort += (len(changed) + 2) ** 3
    return steps, size, work


@kernel(allocates=False)
def _slot(known: np.ndarray, key: int) -> int:
    """Find where an edge's key is, or belongs, in the open hash table."""
    slot = (key * 0x5851F42D4C957F2D >> 31) & (len(known) - 1)
    while known[slot] != 0 and known[slot] != key:
        slot = (slot + 1) & (len(known) - 1)
    return slot


@kernel(allocates=False)
def _join(clique: np.ndarray, known: np.ndarray, arcs: np.ndarray, nodes: np.ndarray) -> None:
    for u in clique:
        for v in clique:
            slot = _slot(known, u * len(nodes) + v) if u < v else -1
            if slot >= 0 and known[slot] == 0:
                known[slot] = u * len(nodes) + v
                for tail, head in (u, v), (v, u):
                    arc = arcs[0, 0] = arcs[0, 0] + 1
                    arcs[arc, 0], arcs[arc, 1], nodes[tail, _FIRST] = head, nodes[tail, _FIRST], arc
                    nodes[tail, _DEGREE] += 1


@kernel(allocates=False)
def _score(
    variable: int, n_labels: np.ndarray, largest_step: float, known: np.ndarray, arcs: np.ndarray, nodes: np.ndarray
) -> float:
    """Return the edges that eliminating the variable adds, with the step's size to break ties; inf if too large."""
    arc, kept, entries, fill = nodes[variable, _FIRST], 0, float(n_labels[variable]), 0
    while arc:
        u, following = arcs[arc, 0], arcs[arc, 1]
        if not nodes[u, _GONE]:
            arcs[arc, 1], kept, entries = kept, arc, entries * n_labels[u]
            earlier = arcs[arc, 1]
            while earlier:
                v, earlier = arcs[earlier, 0], arcs[earlier, 1]
                fill += known[_slot(known, min(u, v) * len(nodes) + max(u, v))] == 0
        arc = following
    nodes[variable, _FIRST] = kept
    return fill + np.log(entries) / 8 if entries <= largest_step else np.inf
