"""Building the smaller graphs that reductions lead to. Pairs that a reduction leaves alone keep their structure."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from polymrf.arrays import ranges, require_memory, starts_of
from polymrf.kernels import kernel
from polymrf.kernels.pairwise import TABLE, pair_cost
from polymrf.kernels.sums import accurate_sum, carried_add, carried_total
from polymrf.model.cost_tables import CostTables, float_tables, table_starts
from polymrf.model.graph import FactorGraph
from polymrf.model.merging import merge_terms
from polymrf.model.terms import Factors, GraphCosts, Pairs, Tables, cost_under

FIXED, ABSENT = -1, -2  # places of the variables that the target lacks


class Relabelling(NamedTuple):
    """Variable v has the label ``readings[first[v] + a]`` when the target's variable `place[v]` has label a.

    A `FIXED` variable reads a as 0. Terms on an `ABSENT` one are left out. Only the two ends of a pair may share
    a place.
    """

    place: np.ndarray
    first: np.ndarray
    readings: np.ndarray
    n_labels: np.ndarray  # of the target

    def decode(self, labels: np.ndarray) -> np.ndarray:
        return self.readings[self.first + np.append(labels, [0, 0])[self.place]]


def relabelled(
    graph: FactorGraph, how: Relabelling, intact: np.ndarray, divisor: int = 1, most_entries: float = np.inf
) -> tuple[FactorGraph, float] | None:
    """Return the target and its offset, with costs divided; or None if that means writing out too many entries.

    `intact` marks the variables that keep their labels and their neighbours. Only the new tables are written.
    """
    kept = structured_pairs(graph, intact & (divisor == 1))
    (scope, scope_start), n = graph.scopes, graph.n_variables
    skipped = np.zeros(graph.n_terms, np.bool_)
    skipped[n : n + graph.n_pairs] = kept
    new_scope, new_start = np.empty_like(scope), np.zeros_like(scope_start)
    count = _place_scopes(scope, scope_start, how.place, skipped, new_scope, new_start)
    new_scope, new_start = new_scope[: new_start[count]], new_start[: count + 1]
    start = table_starts(how.n_labels, new_scope, new_start)
    if start[-1] > most_entries:
        return None
    require_memory(8 * start[-1], "A reduced model")
    tables = CostTables(how.n_labels, new_scope, new_start, np.empty(start[-1]), start)
    scratch = np.zeros(n, np.int64), np.zeros(len(how.n_labels) + 1, np.int64)
    constant = _write_tables(graph.costs, scope, scope_start, how, skipped, *scratch, tables)
    if divisor > 1:
        tables.cost[:] /= divisor
    return assembled(tables, constant / divisor, *_renumbered(graph, kept, how.place))


def induced(graph: FactorGraph, inside: np.ndarray, most_entries: float = np.inf) -> FactorGraph | None:
    """Return the terms within these variables, with the same excess, unless too many entries must be written out."""
    place = np.where(inside, np.cumsum(inside) - 1, ABSENT)
    how = Relabelling(place, np.zeros_like(place), np.arange(graph.n_labels.max()), graph.n_labels[inside])
    built = relabelled(graph, how, inside, most_entries=most_entries)
    return built and built[0]


class Piece(NamedTuple):
    """Some increasing `variables` of a pairwise graph and the `pairs` among them, as a graph with no table written."""

    graph: FactorGraph
    variables: np.ndarray
    pairs: np.ndarray

    def piece(self, inside: np.ndarray) -> "Piece":
        """Return a piece of this one, in the numbers of the whole."""
        graph, variables, pairs = piece_of(self.graph, inside)
        return Piece(graph, self.variables[variables], self.pairs[pairs])


def piece_of(graph: FactorGraph, inside: np.ndarray, unary: np.ndarray | None = None) -> Piece:
    """Take the marked variables, with their own costs or these others."""
    ends, n_labels = graph.pairs.ends, graph.n_labels[inside]
    pairs = np.flatnonzero(inside[ends[:, 0]] & inside[ends[:, 1]])
    kept, pool = _renumbered(graph, pairs, np.cumsum(inside) - 1)
    own = (graph.unary if unary is None else unary)[np.repeat(inside, graph.n_labels)]
    piece = FactorGraph(n_labels, starts_of(n_labels), own, kept, graph.factors, pool, 0.0, graph.whole_summands)
    return Piece(piece, np.flatnonzero(inside), pairs)


def subtables(
    tables: CostTables, terms: np.ndarray, variables: np.ndarray, source: FactorGraph | None = None
) -> tuple[FactorGraph, float]:
    """Return the graph of these terms, which lie within these increasing variables, and its offset.

    If the first tables are those of `source`, its pairs keep their structure where no later table touches them.
    """
    place = np.full(len(tables.n_labels), ABSENT)
    place[variables] = np.arange(len(variables))
    structured: tuple[Pairs, Tables] | tuple[()] = ()
    if source is not None:
        intact, later = place >= 0, terms[terms >= source.n_terms]
        intact[tables.scope[ranges(tables.scope_start[later], tables.arity[later])]] = False
        kept = structured_pairs(source, intact)
        terms = np.setdiff1d(terms, source.n_variables + np.flatnonzero(kept), assume_unique=True)
        structured = _renumbered(source, kept, place)
    arity, sizes = tables.arity[terms], tables.sizes[terms]
    constant = accurate_sum(tables.cost[tables.cost_start[terms[arity == 0]]])
    terms, sizes, arity = terms[arity > 0], sizes[arity > 0], arity[arity > 0]
    scope = place[tables.scope[ranges(tables.scope_start[terms], arity)]]
    cost = tables.cost[ranges(tables.cost_start[terms], sizes)]
    chosen = CostTables(tables.n_labels[variables], scope, starts_of(arity), cost, starts_of(sizes))
    return assembled(chosen, constant, *structured)


def assembled(
    tables: CostTables, constant: float, pairs: Pairs | None = None, pool: Tables | None = None
) -> tuple[FactorGraph, float]:
    """Merge nonnegative tables, in any order, and add pairs that share a scope with none of them.

    Return the graph, and an offset: the tables' sum with `constant` and the pairs' excess, less the graph's excess.
    """
    n_labels, label_start, arity, sizes = tables.n_labels, starts_of(tables.n_labels), tables.arity, tables.sizes
    own = arity == 1
    where = ranges(label_start[tables.scope[tables.scope_start[:-1][own]]], sizes[own])
    unary = np.bincount(where, tables.cost[ranges(tables.cost_start[:-1][own], sizes[own])], label_start[-1])
    factors = Factors(tables.scope, tables.scope_start, np.cumsum(~own) - 1).subset(~own)
    blocks = [(factors, Tables(tables.cost[np.repeat(~own, sizes)], starts_of(sizes[~own])))]
    structured = []
    if pairs is not None and pool is not None and len(pairs.kind):  # their pool goes first, so their numbers hold
        structured, blocks = [pairs], [(factors.subset(np.zeros(0, np.int64)), pool), *blocks]
    graph = FactorGraph(n_labels, label_start, unary.astype(float), *merge_terms(n_labels, structured, blocks), 0.0)
    least = graph.extremes.least.copy()
    least[len(n_labels) : len(n_labels) + graph.n_pairs][graph.pairs.kind != TABLE] = 0.0
    return graph, accurate_sum(np.append(least, constant))


def with_tables(
    graph: FactorGraph, arity: np.ndarray, scope: np.ndarray, costs: np.ndarray
) -> tuple[FactorGraph, float]:
    """Write out the graph's excess with these further nonnegative tables. Also return the offset."""
    old = float_tables(graph)
    scope, scope_start = np.append(old.scope, scope), starts_of(np.append(old.arity, arity))
    start = table_starts(graph.n_labels, scope, scope_start)
    target, offset = assembled(CostTables(graph.n_labels, scope, scope_start, np.append(old.cost, costs), start), 0.0)
    return replace(target, whole_summands=graph.whole_summands), offset


def structured_pairs(graph: FactorGraph, intact: np.ndarray) -> np.ndarray:
    """Mark the pairs that are no tables, and whose ends are both `intact`."""
    return (graph.pairs.kind != TABLE) & intact[graph.pairs.ends[:, 0]] & intact[graph.pairs.ends[:, 1]]


def _renumbered(graph: FactorGraph, kept: np.ndarray, place: np.ndarray) -> tuple[Pairs, Tables]:
    """Return these pairs in the target's numbers, with a pool of only the tables that they use."""
    pairs = graph.pairs.subset(kept)
    used = np.flatnonzero(np.bincount(pairs.table + 1)[1:])
    pool = Tables(graph.tables.gathered(used), starts_of(np.diff(graph.tables.start)[used]))
    table = np.where(pairs.table < 0, -1, used.searchsorted(pairs.table)) if len(used) else pairs.table
    return pairs._replace(ends=place[pairs.ends], table=table), pool


@kernel(allocates=False)
def _place_scopes(
    scope: np.ndarray,
    scope_start: np.ndarray,
    place: np.ndarray,
    skipped: np.ndarray,
    new_scope: np.ndarray,
    new_start: np.ndarray,
) -> int:
    """Write and count the scopes of the terms that keep a variable, and skip those on an absent one."""
    count = 0
    for term in range(len(skipped)):
        end = first = new_start[count]
        for link in range(scope_start[term], scope_start[term + 1]):
            target = place[scope[link]]
            skipped[term] |= target == ABSENT
            if target >= 0 and (end == first or target != new_scope[end - 1]):
                new_scope[end], end = target, end + 1
        if end > first and not skipped[term]:
            count += 1
            new_start[count] = end
    return count


@kernel(allocates=False)
def _write_tables(
    costs: GraphCosts,
    scope: np.ndarray,
    scope_start: np.ndarray,
    how: Relabelling,
    skipped: np.ndarray,
    labels: np.ndarray,
    counter: np.ndarray,
    out: CostTables,
) -> float:
    """Fill the new tables, and return the excess of the terms whose variables are all fixed."""
    table, constant, lost = 0, 0.0, 0.0
    for term in range(len(skipped)):
        if skipped[term]:
            continue
        is_pair = 0 <= term - len(labels) < len(costs.pairs.kind)
        if is_pair and 0 <= how.place[scope[scope_start[term]]] < how.place[scope[scope_start[term] + 1]]:
            _write_pair(costs, term, how, out.cost[out.cost_start[table] : out.cost_start[table + 1]])
            table += 1
            continue
        is_fixed = True
        for link in range(scope_start[term], scope_start[term + 1]):
            is_fixed &= how.place[scope[link]] == FIXED
        for entry in range(1 if is_fixed else out.cost_start[table + 1] - out.cost_start[table]):
            for link in range(scope_start[term], scope_start[term + 1]):
                labels[scope[link]] = how.readings[how.first[scope[link]] + counter[how.place[scope[link]]]]
            excess = cost_under(costs, term, labels) - costs.least[term]
            if is_fixed:
                constant, lost = carried_add(constant, lost, excess)
                break
            out.cost[out.cost_start[table] + entry] = excess
            for link in range(out.scope_start[table + 1] - 1, out.scope_start[table] - 1, -1):
                target = out.scope[link]
                counter[target] = counter[target] + 1 if counter[target] + 1 < how.n_labels[target] else 0
                if counter[target]:
                    break
        table += not is_fixed
    return carried_total(constant, lost)


@kernel(allocates=False, inline=True)
def _write_pair(costs: GraphCosts, term: int, how: Relabelling, out: np.ndarray) -> None:
    """Most entries are in pairs that stay pairs, and need no counter."""
    pairs, pair, least, entry = costs.pairs, term - len(costs.n_labels), costs.least[term], 0
    u, v = pairs.ends[pair, 0], pairs.ends[pair, 1]
    kind, weight, cap = pairs.kind[pair], pairs.weight[pair], pairs.cap[pair]
    start, width = costs.tables.start[pairs.table[pair]], costs.n_labels[v]
    columns = how.readings[how.first[v] : how.first[v] + how.n_labels[how.place[v]]]
    for a in how.readings[how.first[u] : how.first[u] + how.n_labels[how.place[u]]]:
        for b in columns:
            out[entry], entry = pair_cost(kind, weight, cap, costs.tables.values, start, width, a, b) - least, entry + 1
