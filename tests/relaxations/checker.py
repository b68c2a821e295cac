"""References that share no code with the solvers: an exact check of a certificate, and a naive level k."""

import itertools
from fractions import Fraction

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

import polymrf as pm


def certified_bound(model, certificate):
    """Evaluate a `CutDuals` as its docstring says, in exact arithmetic."""
    graph, proof = model.graph, certificate
    scopes = [proof.variables[a:b].tolist() for a, b in itertools.pairwise(proof.scope_start)]
    entries = [list(itertools.product(*(range(graph.n_labels[v]) for v in scope))) for scope in scopes]
    places = [(table, entry) for table, listed in enumerate(entries) for entry in listed]
    given = graph.entries().tolist()
    costs = dict.fromkeys(places, Fraction(0))
    forbidden = {place for place, cost in zip(places, given, strict=False) if cost == np.inf}
    total = Fraction(0)
    if not proof.proves_infeasible:
        costs |= {place: Fraction(cost) for place, cost in zip(places, given, strict=False) if cost < np.inf}
        total = Fraction(graph.constant)

    moved = iter(proof.moved.tolist())
    for parent, child in proof.links.tolist():
        amounts = {entry: Fraction(next(moved)) for entry in entries[child]}
        axes = [scopes[parent].index(variable) for variable in scopes[child]]
        for entry, amount in amounts.items():
            costs[child, entry] += amount
        for entry in entries[parent]:
            costs[parent, entry] -= amounts[tuple(entry[axis] for axis in axes)]
    assert next(moved, None) is None

    cycles = proof.cycles
    for multiplier, start, end in zip(proof.cycle_multipliers, cycles.start[:-1], cycles.start[1:], strict=True):
        crossings = int(cycles.crosses[start:end].sum())
        assert multiplier > 0 and crossings % 2 == 1
        total += Fraction(multiplier) * (1 - crossings)
        for step in range(start, end):
            term, ends = cycles.term[step], (step, step + 1 if step + 1 < end else start)
            for entry in entries[term]:
                here, there = (
                    cycles.side[cycles.side_start[i] + entry[scopes[term].index(cycles.variable[i])]] for i in ends
                )
                if here != there:
                    costs[term, entry] -= Fraction(multiplier) * (-1 if cycles.crosses[step] else 1)

    for row, multiplier in enumerate(map(Fraction, proof.cut_multipliers)):
        total += multiplier * Fraction(proof.cut_limits[row])
        for slot in range(proof.cut_start[row], proof.cut_start[row + 1]):
            costs[places[proof.cut_columns[slot]]] -= multiplier * Fraction(proof.cut_coefficients[slot])

    for table, listed in enumerate(entries):
        total += min(costs[table, entry] for entry in listed if (table, entry) not in forbidden)
    if proof.proves_infeasible:
        return np.inf if total > 0 else -np.inf
    return total


def naive_level(case, k):
    """The optimum of level k, straight from its definition."""
    n = len(case.n_labels)
    small = [scope for size in range(1, k + 1) for scope in itertools.combinations(range(n), size)]
    scopes = dict.fromkeys(small + [tuple(sorted(scope)) for scope, _ in case.terms if len(scope)])
    columns = {}
    for scope in scopes:
        for entry in itertools.product(*(range(case.n_labels[v]) for v in scope)):
            columns[scope, entry] = len(columns)
    costs, rows = np.zeros(len(columns)), {}
    for (scope, entry), column in columns.items():
        labels = dict(zip(scope, entry, strict=True))
        costs[column] = sum(table[tuple(labels[v] for v in on)] for on, table in case.terms if set(on) == set(scope))
        rows.setdefault(scope, {})[column] = 1
        for part in small:
            if set(part) < set(scope):
                child = columns[part, tuple(labels[v] for v in part)]
                rows.setdefault((scope, "agrees with", child), {child: -1})[column] = 1
    triples = [(row, *item) for row, items in enumerate(rows.values()) for item in items.items()]
    row, column, value = zip(*triples, strict=True)
    found = linprog(
        np.where(costs < np.inf, costs, 0),
        A_eq=sparse.coo_array((value, (row, column))),
        b_eq=[key in scopes for key in rows],
        bounds=[(0, None if cost < np.inf else 0) for cost in costs],
    )
    constant = sum(float(table) for scope, table in case.terms if not len(scope))
    return np.inf if found.status == 2 else found.fun + constant


def naive_cycles(case):
    """The optimum of a small pairwise model with every cycle and every partition, as distances between partitions.

    No violated closed walk exists exactly when there are potentials below the lengths of all walks.
    """
    local = pm.local_polytope(case.model)
    nodes = [
        (v, np.array([mask >> label & 1 for label in range(count)]))
        for v, count in enumerate(case.n_labels)
        for mask in range(1, 2 ** (count - 1))
    ]
    edges = {tuple(sorted(scope)) for scope, _ in case.terms if len(scope) == 2}
    potential = local.n_columns + np.arange(2 * len(nodes) ** 2).reshape(len(nodes), len(nodes), 2)
    triples, limits = [], []
    for (p, (u, here)), (q, (v, there)) in itertools.permutations(enumerate(nodes), 2):
        if tuple(sorted((u, v))) in edges:
            differing = local.columns([u, v])[here[:, None] != there]
            for source, parity, crosses in itertools.product(range(len(nodes)), (0, 1), (0, 1)):
                row = len(limits)
                triples += [(row, potential[source, q, parity ^ crosses], 1), (row, potential[source, p, parity], -1)]
                triples += [(row, column, 1 if crosses else -1) for column in differing]
                limits.append(crosses)
    bounds = np.array([(0, limit) for limit in local.upper] + [(0, np.inf)] * potential.size)
    bounds[potential[:, :, 0].diagonal(), 1], bounds[potential[:, :, 1].diagonal(), 0] = 0, 1
    row, column, value = zip(*triples, strict=True)
    found = linprog(
        np.append(local.c, np.zeros(potential.size)),
        sparse.coo_array((value, (row, column)), shape=(len(limits), len(bounds))),
        limits,
        sparse.hstack([local.A, sparse.csr_array((local.n_rows, potential.size))]),
        local.row_lower,
        bounds,
    )
    return np.inf if found.status == 2 else found.fun + local.offset
