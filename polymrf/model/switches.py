"""Switch variables: the pairwise form of higher-order potentials, and the way back from it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polymrf.arrays import starts_of
from polymrf.kernels import kernel
from polymrf.model.graph import FactorGraph
from polymrf.model.terms import Factors, Tables


class Switches(NamedTuple):
    """Extra variables whose least cost, given the model's labels, is the value of some potentials.

    Switches count from 0. A spoke joins (variable, switch). A link joins (switch, later switch), and no switch
    starts two, so the links form a forest. The last column of both is the number of the edge's table.
    """

    n_states: np.ndarray
    unary: np.ndarray
    spokes: np.ndarray
    tables: Tables
    links: np.ndarray = np.zeros((0, 3), np.int64)

    def block(self, n_variables: int) -> tuple[Factors, Tables]:
        """Return the edges as factors, with the switches numbered after `n_variables` others."""
        edges = np.concatenate(
            [self.spokes + np.array([0, n_variables, 0]), self.links + np.array([n_variables, n_variables, 0])]
        )
        return Factors(edges[:, :2].ravel(), 2 * np.arange(len(edges) + 1), edges[:, 2].copy()), self.tables


def edge_rows(first: np.ndarray | int, second: np.ndarray | int, table: np.ndarray | int) -> np.ndarray:
    """Broadcast the columns of spokes or links against each other."""
    return np.stack(np.broadcast_arrays(first, second, table), axis=-1).reshape(-1, 3)


def pooled(tables: Sequence[np.ndarray] | np.ndarray) -> Tables:
    sizes = np.array([table.size for table in tables], np.int64)
    return Tables(np.concatenate([np.zeros(0), *(table.ravel() for table in tables)]), starts_of(sizes))


def forbidding(allowed: np.ndarray) -> np.ndarray:
    return np.where(allowed, 0.0, np.inf)


def joined(parts: Sequence[Switches]) -> Switches:
    """Number the parts' switches and tables one after another."""
    first = starts_of(np.array([len(part.n_states) for part in parts]))
    table = starts_of(np.array([len(part.tables.start) - 1 for part in parts]))
    sizes = np.concatenate([np.diff(part.tables.start) for part in parts])
    return Switches(
        np.concatenate([part.n_states for part in parts]),
        np.concatenate([part.unary for part in parts]),
        np.concatenate([part.spokes + np.array([0, first[at], table[at]]) for at, part in enumerate(parts)]),
        Tables(np.concatenate([part.tables.values for part in parts]), starts_of(sizes)),
        np.concatenate([part.links + np.array([first[at], first[at], table[at]]) for at, part in enumerate(parts)]),
    )


def with_witnesses(star: Switches, scope: np.ndarray, demands: list[tuple[np.ndarray, int, np.ndarray]]) -> Switches:
    """For each (labels, switch, states), allow those states only if some variable takes one of those labels.

    Both are masks. Each demand gets a chain along the scope, whose states say that the variable which
    bears witness is yet to come, is here, or has passed.
    """
    if not demands:
        return star
    length, steps = len(scope), np.arange(len(scope))
    advance = forbidding(np.array([[1, 1, 0], [0, 0, 1], [0, 0, 1]]))
    unary = np.zeros(3 * length)
    unary[2] = np.inf
    chains = []
    for labels, _, states in demands:
        witness = forbidding(labels[:, None] | (np.arange(3) != 1))
        verdict = forbidding((np.arange(3) != 0)[:, None] == states)
        tables, links = pooled([witness, advance, verdict]), edge_rows(steps[:-1], steps[1:], 1)
        chains.append(Switches(np.full(length, 3), unary, edge_rows(scope, steps, 0), tables, links))
    whole, chain = joined([*chains, star]), np.arange(len(chains))
    asking = length * len(chains) + np.array([switch for _, switch, _ in demands])
    verdicts = edge_rows(length * (chain + 1) - 1, asking, 3 * chain + 2)
    return whole._replace(links=np.concatenate([whole.links, verdicts]))


def with_best_switches(graph: FactorGraph, labels: np.ndarray) -> np.ndarray:
    """Extend labels of the graph's leading variables by the cheapest states of its switches."""
    extended = np.append(labels, np.zeros(graph.n_variables - len(labels), np.int64))
    start = graph.label_start - graph.label_start[len(labels)]
    costs = graph.unary[graph.label_start[len(labels)] :].copy()
    _choose_states(len(labels), start, graph.pairs.ends, graph.pairs.table, graph.tables, costs, extended)
    return extended


@kernel(allocates=False)
def _choose_states(
    n_own: int,
    start: np.ndarray,
    ends: np.ndarray,
    table: np.ndarray,
    tables: Tables,
    costs: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Dynamic programming on the forest. Edges are sorted by their lower end, so children come first."""
    for edge in range(len(ends)):
        low, high = ends[edge, 0], ends[edge, 1]
        if high >= n_own:
            width, first = start[high + 1] - start[high], tables.start[table[edge]]
            for state in range(width):
                if low < n_own:
                    cost = tables.values[first + labels[low] * width + state]
                else:
                    cost = np.inf
                    for own in range(start[low + 1] - start[low]):
                        cost = min(cost, costs[start[low] + own] + tables.values[first + own * width + state])
                costs[start[high] + state] += cost
    edge = len(ends) - 1
    for switch in range(len(labels) - 1, n_own - 1, -1):
        linked, least = edge >= 0 and ends[edge, 0] == switch, np.inf
        for state in range(start[switch + 1] - start[switch]):
            cost = costs[start[switch] + state]
            if linked:
                parent = ends[edge, 1]
                width = start[parent + 1] - start[parent]
                cost += tables.values[tables.start[table[edge]] + state * width + labels[parent]]
            if cost < least:
                labels[switch], least = state, cost
        if linked:
            edge -= 1
