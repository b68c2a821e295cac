"""Maximum-weight independent sets in dense graphs, by branch and bound on bit sets (San Segundo et al. 2011).

The model is binary, each variable gains its weight by one label, and a pair only penalises both taking theirs. A set
has at most one vertex of a clique. So if cliques, each with a share, cover every weight, the shares add up to a bound.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from polymrf.evidence.steps import STOP
from polymrf.kernels import kernel
from polymrf.model.cost_tables import CostTables
from polymrf.solvers.core.run import Run
from polymrf.solvers.core.traits import conflicting_pairs
from polymrf.solvers.core.units import cutoff_of, offer_integer_bound, on_ever_finer_units, summable_tables

_SLICE = 3_000_000  # vertices put into cliques
_DEPTH, _NEEDED = range(2)


class _Stack(NamedTuple):
    """By depth: the vertices that may still join, those to branch on with their bounds, and the set so far."""

    free: np.ndarray
    branches: np.ndarray
    bounds: np.ndarray
    pending: np.ndarray  # the branches left; -1 before they are listed
    weight: np.ndarray
    path: np.ndarray


def search_independent_sets(run: Run) -> None:
    """Search a dense binary pairwise graph if it has that form. A run that certifies gets only the labelling."""
    on_ever_finer_units(run, lambda: _search_in_units(run))


def _search_in_units(run: Run) -> None:
    tables, n = summable_tables(run), run.graph.n_variables
    if (found := _conflicts(tables, run.graph.pairs.ends)) is None:
        return
    gainful, weights, conflicts = found
    order = np.lexsort((conflicts.sum(axis=1), -weights))
    words, weights = -(-n // 64), weights[order]
    rows = np.pad(np.vstack([conflicts[order][:, order], np.ones(n, bool)]), [(0, 0), (0, 64 * words - n)])
    bits, total = np.packbits(rows.copy(), axis=1, bitorder="little").view("<u8"), int(weights.sum())
    stack = _Stack(
        np.empty((n + 1, words), np.uint64), *np.empty((2, n + 1, n), np.int64), *np.zeros((3, n + 1), np.int64)
    )
    stack.free[0], stack.pending[0] = bits[n], -1
    state, chosen = np.zeros(2, np.int64), np.zeros(n, np.int64)
    while state[_DEPTH] >= 0 and not run.should_stop():
        state[_NEEDED] = max(state[_NEEDED], total - cutoff_of(run, tables) + 1)
        if (size := _search(bits, weights, stack, state, chosen)) >= 0:
            run.offer_labels(gainful ^ ~np.isin(np.arange(n), order[chosen[:size]]))
    if state[_DEPTH] < 0 and not run.certifies:
        offer_integer_bound(run, tables, total - int(state[_NEEDED]) + 1, "independent sets", True, STOP)
    run.record()


def _conflicts(tables: CostTables, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Return each variable's gainful label, its weight and the matrix of conflicts; None for any other model."""
    n = len(tables.n_labels)
    if (pairs := conflicting_pairs(tables.cost, n, ends)) is None:
        return None
    own, conflicts = tables.cost[: 2 * n].reshape(n, 2), np.zeros((n, n), bool)
    conflicts[tuple(pairs.T)] = True
    return own.argmin(axis=1), own.max(axis=1), conflicts | conflicts.T


@kernel
def _search(conflicts: np.ndarray, weights: np.ndarray, stack: _Stack, state: np.ndarray, chosen: np.ndarray) -> int:
    """Go on for one slice. Return the size of the last set found that has the needed weight, or -1."""
    words, depth, work, size = conflicts.shape[1], state[_DEPTH], 0, -1
    uncovered, open_, left, clique = (
        np.empty(words, np.uint64),
        np.empty(words, np.uint64),
        weights.copy(),
        chosen.copy(),
    )
    one = np.uint64(1)
    while depth >= 0 and work < _SLICE:
        free, weight = stack.free[depth], stack.weight[depth]
        if stack.pending[depth] < 0:
            if weight >= state[_NEEDED]:
                state[_NEEDED], size = weight + 1, depth
                for place in range(depth):
                    chosen[place] = stack.path[place]
            count, bound, first = 0, 0, 0
            for word in range(words):
                bits = uncovered[word] = free[word]
                while bits:
                    vertex, bits = 64 * word + np.int64(trailing_zeros(bits)), bits & (bits - one)
                    left[vertex] = weights[vertex]
            while first < words:
                if not uncovered[first]:
                    first += 1
                    continue
                members, share = 0, 2**62
                for word in range(first, words):
                    open_[word] = uncovered[word]
                for word in range(first, words):
                    while open_[word]:
                        vertex = 64 * word + np.int64(trailing_zeros(open_[word]))
                        clique[members], members, share = vertex, members + 1, min(share, left[vertex])
                        for later in range(word, words):
                            open_[later] &= conflicts[vertex, later]
                bound, work = bound + share, work + members
                for vertex in clique[:members]:
                    left[vertex] -= share
                    if not left[vertex]:
                        uncovered[vertex >> 6] ^= one << np.uint64(vertex & 63)
                        if weight + bound >= state[_NEEDED]:
                            stack.branches[depth, count], stack.bounds[depth, count], count = vertex, bound, count + 1
            stack.pending[depth] = count
        last, work = stack.pending[depth] - 1, work + 1
        if last < 0 or weight + stack.bounds[depth, last] < state[_NEEDED]:
            depth -= 1
            continue
        vertex = stack.path[depth] = stack.branches[depth, last]
        free[vertex >> 6] ^= one << np.uint64(vertex & 63)
        for word in range(words):
            stack.free[depth + 1, word] = free[word] & ~conflicts[vertex, word]
        stack.pending[depth], stack.pending[depth + 1], stack.weight[depth + 1] = last, -1, weight + weights[vertex]
        depth += 1
    state[_DEPTH] = depth
    return size
