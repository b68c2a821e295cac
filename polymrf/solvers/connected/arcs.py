"""The directed formulation of a network: a tree of arcs from a root, with cuts found by maximum flow."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from polymrf.budget import Budget
from polymrf.kernels import kernel
from polymrf.model.connectivity import pieces
from polymrf.polyhedra import LinearProgram
from polymrf.polyhedra.duality import dual_bound
from polymrf.relaxations.connected import WORTH_CUTTING, separate_pair
from polymrf.relaxations.cuts import Cuts
from polymrf.solvers.connected.network import Network

_LEVEL = 1e-7
_CREEP = 1e-5  # extra capacity that makes a cut with few arcs the cheapest
_MOST_CREEPING = 20_000  # arcs


class Values(NamedTuple):
    x: np.ndarray
    budget: Budget


class ArcForm:
    """Columns: vertices chosen, usable arcs in the tree, and coupled edges whose first end alone is chosen.

    The tree has terminals for leaves. Costs above `ceiling` are lowered to it, which keeps bounds valid.
    """

    def __init__(self, network: Network, root: int, usable: np.ndarray, ceiling: float) -> None:
        self.network, self.root, self.arcs = network, root, np.flatnonzero(usable)
        n, m, k = network.size, len(usable), len(self.arcs)
        self.tail, self.head = network.tail[self.arcs], network.head[self.arcs]
        coupled = np.flatnonzero(network.boundary.reshape(-1, 2).any(axis=1))
        unit = sparse.eye_array(n + k + len(coupled), format="csr")
        chosen, tree, alone = unit[:n], unit[n : n + k], unit[n + k :]
        against = alone - chosen[network.edges[coupled, 0]] + chosen[network.edges[coupled, 1]]
        paid = _gather(2 * coupled, m) @ alone + _gather(2 * coupled + 1, m) @ against
        #: From the columns that cuts are stated in, as in `Ascent.rows`, to the LP's.
        self.lift = sparse.vstack([_gather(self.arcs, m) @ tree, paid, chosen], format="csr")
        self.coupled = np.repeat(network.boundary.reshape(-1, 2).any(axis=1), 2)
        self.entering = _gather(self.head, n) @ tree
        self.terminals = np.flatnonzero((network.prize > 0) & (np.arange(n) != root))
        forced = (network.prize >= ceiling) | (np.arange(n) == root)
        prize = np.where(forced, 0.0, network.prize)
        self.excess = (
            np.minimum(network.boundary, ceiling) @ paid + (np.minimum(network.cost, ceiling) - prize) @ chosen
        )
        lower = np.append(forced, np.zeros(k + len(coupled)))
        self.program = LinearProgram(against, 0.0, np.inf, lower, 1.0, self.excess, network.base + prize.sum())
        # Without couplings there is no reason to choose a vertex off the tree.
        on_tree = (network.prize > 0) | (np.bincount(network.tail, self.coupled, n) == 0)
        others = np.flatnonzero(np.arange(n) != root)
        self.program.add_matrix((chosen - self.entering)[others], 0.0, np.where(on_tree[others], 0.0, np.inf))
        passing = np.flatnonzero((network.prize == 0) & (np.diff(self.entering.indptr) > 0))
        self.program.add_matrix((_gather(self.tail, n) @ tree - self.entering)[passing], 0.0)
        self.rounding = 2.0**-48 * self.program.offset

    def point(self, values: np.ndarray, budget: Budget) -> Values:
        return Values(values, budget)

    def rows(self, cuts: Cuts) -> Cuts:
        return cuts

    def reduced_costs(self, duals: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the bound from these multipliers, and what each of the network's arcs adds to it if used."""
        program, n = self.program, self.network.size
        duals = np.where(np.isfinite(np.where(duals > 0, program.row_lower, program.row_upper)), duals, 0.0)
        extra = np.where(program.lower == 0, np.maximum(program.c - duals @ program.A, 0.0), 0.0)
        reduced = np.full(len(self.network.tail), np.inf)
        reduced[self.arcs] = extra[n : n + len(self.arcs)] + extra[self.head]
        return dual_bound(program, program.c, duals) + program.offset - self.rounding, reduced

    def lifted(self, rows: sparse.csr_array) -> Cuts:
        matrix = rows @ self.lift
        matrix.eliminate_zeros()
        return Cuts(matrix, 0.0)

    def own_cuts(self, point: Values) -> list[Cuts]:
        values = self.lift @ point.x
        m = len(self.network.tail)
        tree, chosen = values[:m], values[2 * m :]
        found = self._directed_cuts(tree, chosen, point.budget)
        if self.coupled.any():
            found += self._plateau_cuts(tree, chosen, point.budget)
        distinct = list({columns.tobytes(): columns for columns in found}.values())
        start = np.cumsum([0, *map(len, distinct)])
        signs = np.ones(start[-1])
        signs[start[1:] - 1] = -1.0
        layout = signs, np.concatenate([np.zeros(0, np.int64), *distinct]), start
        return [self._two_cycles(tree), self.lifted(sparse.csr_array(layout, shape=(len(distinct), len(values))))]

    def _two_cycles(self, tree: np.ndarray) -> Cuts:
        """An arc leaves a vertex only if the tree came in by another edge."""
        network, m = self.network, len(tree)
        both, inflow = tree + tree[np.arange(m) ^ 1], np.bincount(network.head, tree, network.size)
        broken = np.flatnonzero((both > inflow[network.tail] + WORTH_CUTTING) & (network.tail != self.root))
        matrix = self.entering[network.tail[broken]] - self.lift[broken] - self.lift[broken ^ 1]
        matrix.eliminate_zeros()
        return Cuts(matrix, 0.0)

    def _directed_cuts(self, tree: np.ndarray, chosen: np.ndarray, budget: Budget) -> list[np.ndarray]:
        """Return each cut's columns, its terminal's last."""
        n, found, ends = self.network.size, [], np.column_stack([self.tail, self.head])
        for terminal, inside in _weak_sides(n, ends, tree[self.arcs], self.root, self.terminals, chosen, budget):
            found.append(np.append(self.arcs[inside[self.head] & ~inside[self.tail]], 2 * len(tree) + terminal))
        return found

    def _plateau_cuts(self, tree: np.ndarray, chosen: np.ndarray, budget: Budget) -> list[np.ndarray]:
        """Stop the LP from spreading a path thinly over a band, whose inside pays for no boundary.

        Vertices of equal value that couplings join are chosen together, so between them they carry only that value.
        """
        network, m = self.network, len(tree)
        level = self.coupled[::2] & (np.abs(chosen[network.edges] @ [1, -1]) < _LEVEL)
        fractional = (chosen > _LEVEL) & (chosen < 1 - _LEVEL) & (network.prize == 0)
        plateau = pieces(network.edges[level], fractional)
        count = plateau.max() + 1
        wide = np.flatnonzero(np.bincount(plateau) > 1)
        if not len(wide):
            return []
        exit_of, height = np.arange(count), np.zeros(count)
        exit_of[wide], height[plateau] = count + np.arange(len(wide)), chosen
        between = np.flatnonzero(plateau[self.tail] != plateau[self.head])
        tails, heads = exit_of[plateau[self.tail[between]]], plateau[self.head[between]]
        ends = np.column_stack([np.append(tails, wide), np.append(heads, exit_of[wide])])
        capacity, found = np.append(tree[self.arcs[between]], height[wide]), []
        terminal_of = dict(zip(plateau[self.terminals], self.terminals, strict=True))
        sizes, targets = count + len(wide), plateau[self.terminals]
        for target, inside in _weak_sides(sizes, ends, capacity, plateau[self.root], targets, height, budget):
            severed = (inside[exit_of] & ~inside[:count])[plateau]
            crossing = inside[heads] & ~inside[tails]
            needed = np.zeros(network.size, np.bool_)
            needed[self.tail[between[inside[heads]]]] = True
            if severed.any():
                forest = _forest(*network.star, network.tail, self.coupled, plateau, needed & severed)
                found.append(np.concatenate([self.arcs[between[crossing]], forest, [2 * m + terminal_of[target]]]))
        return found


def _weak_sides(
    size: int, ends: np.ndarray, capacity: np.ndarray, root: int, targets: np.ndarray, need: np.ndarray, budget: Budget
) -> list[tuple[int, np.ndarray]]:
    """Find masks that hold a target, and that less than it needs can enter from the root."""
    used, found = capacity > _LEVEL, []
    support, covered = (ends[used], capacity[used]), np.zeros(size, np.bool_)
    for target in targets[np.argsort(-need[targets], kind="stable")]:
        if need[target] <= WORTH_CUTTING or covered[target] or budget.exhausted():
            continue
        value, _, near_target = separate_pair(size, *support, root, target)
        if value < need[target] - WORTH_CUTTING:
            found.append((target, near_target))
            covered |= near_target
            if len(ends) <= _MOST_CREEPING:
                found.append((target, separate_pair(size, ends, capacity + _CREEP, root, target)[2]))
    return found


def _gather(rows: np.ndarray, n_rows: int) -> sparse.csr_array:
    """Return the matrix that adds row i of another into row ``rows[i]``."""
    return sparse.csr_array((np.ones(len(rows)), (rows, np.arange(len(rows)))), shape=(n_rows, len(rows)))


@kernel
def _forest(
    first: np.ndarray,
    arcs: np.ndarray,
    heads: np.ndarray,
    tail: np.ndarray,
    coupled: np.ndarray,
    plateau: np.ndarray,
    needed: np.ndarray,
) -> np.ndarray:
    """Return columns that sum to 1 or more if a needed vertex is chosen: a vertex of each plateau, and arcs to it."""
    n, m = len(plateau), len(arcs)
    via, served, queue, columns = (
        np.full(n, -2),
        np.zeros(n, np.bool_),
        np.empty(2 * n + 1, np.int64),
        np.empty(n, np.int64),
    )
    count = 0
    for start in range(n):
        if not needed[start] or via[start] > -2:
            continue
        via[start], served[start], columns[count], count = -1, True, 2 * m + start, count + 1
        low, high, queue[n] = n, n + 1, start
        while low < high:
            vertex, low = queue[low], low + 1
            step = vertex
            while needed[vertex] and not served[step]:
                served[step], columns[count], count, step = True, m + (via[step] ^ 1), count + 1, tail[via[step]]
            for slot in range(first[vertex], first[vertex + 1]):
                other = heads[slot]
                if coupled[arcs[slot]] and plateau[other] == plateau[start] and via[other] == -2:
                    via[other] = arcs[slot]
                    if needed[other]:  # these go first, so that the forest stays among them
                        low, queue[low - 1] = low - 1, other
                    else:
                        queue[high], high = other, high + 1
    return columns[:count]
