"""The directed cut formulation (Ljubić and others, "An algorithmic framework for the exact solution of the
prize-collecting Steiner tree problem", 2006): ``x(arcs into W) >= y[t]`` if W holds the terminal t and not the root.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from polymrf.budget import Budget
from polymrf.polyhedra import LinearProgram
from polymrf.polyhedra.duality import dual_bound
from polymrf.relaxations.connected import WORTH_CUTTING, separate_pair
from polymrf.relaxations.cuts import Cuts
from polymrf.rounding import sum_error
from polymrf.solvers.connected.curves import Curves
from polymrf.solvers.connected.forest_cuts import ForestCuts
from polymrf.solvers.connected.local_rows import LocalRows, Preferred
from polymrf.solvers.connected.network import Network
from polymrf.solvers.connected.proofs import CUT, NEW_SET, CaseLog, Multipliers
from polymrf.solvers.lp.cutting_planes import CuttingPlanes, Round, usable_duals

_UNUSED = 1e-7
_CREEP = 1e-5  # extra capacity that makes a cut with few arcs the cheapest
_CURVE_CREEP, _CURVE_VIOLATED = 1e-3, 1e-4
_MOST_CREEPING = 20_000  # arcs


class Values(NamedTuple):
    x: np.ndarray
    budget: Budget


class ArcForm:
    """Columns: vertices chosen, usable arcs in the tree, and coupled edges whose first end alone is chosen.

    The tree has terminals for leaves. A bound holds for the trees whose excess is at most `best`. With a `log`,
    it assumes only what the checker knows. A row's reason is its kind, and its arc or a function that lists its items.
    """

    def __init__(
        self,
        network: Network,
        root: int,
        usable: np.ndarray,
        best: float,
        log: CaseLog | None = None,
        preferred: Preferred | None = None,
    ) -> None:
        self.network, self.root, self.arcs = network, root, np.flatnonzero(usable)
        self.tail, self.head = network.tail[self.arcs], network.head[self.arcs]
        self.log = log
        self.terminals = network.terminals_but(root)
        n, n_arcs, n_usable, coupled = network.size, len(usable), len(self.arcs), np.flatnonzero(network.coupled[::2])
        # Each of these matrices reads some quantities off the LP's columns.
        columns = sparse.eye_array(n + n_usable + len(coupled), format="csr")
        chosen, tree, first_alone = columns[:n], columns[n : n + n_usable], columns[n + n_usable :]
        second_alone = first_alone - chosen[network.edges[coupled, 0]] + chosen[network.edges[coupled, 1]]
        paid = _gather(2 * coupled, n_arcs) @ first_alone + _gather(2 * coupled + 1, n_arcs) @ second_alone
        self.entering = _gather(self.head, n) @ tree
        #: From the columns that cuts are stated in, as in `Ascent.rows`, to the LP's.
        self.lift = sparse.vstack([_gather(self.arcs, n_arcs) @ tree, paid, chosen], format="csr")

        ceiling = 2 * (best - network.base)  # no such tree pays this much, so larger costs need not trouble HiGHS
        forced = (network.prize >= (np.inf if log else ceiling)) | (np.arange(n) == root)
        prize, cost = np.where(forced, 0.0, np.minimum(network.prize, ceiling)), np.minimum(network.cost, ceiling)
        boundary, lower = np.minimum(network.boundary, ceiling), np.append(forced, np.zeros(n_usable + len(coupled)))
        self._coupled, self._against = coupled, boundary[2 * coupled + 1]
        self.excess, offset = boundary @ paid + (cost - prize) @ chosen, math.fsum([network.base, *prize])
        self.program = LinearProgram(second_alone, 0.0, np.inf, lower, 1.0, self.excess, offset)
        # Sums up to `best` are exact. The offset is rounded once here, and once when it is added to a bound.
        size = boundary @ abs(paid) + (cost + prize) @ chosen
        self.rounding = float(sum_error(paid.count_nonzero(axis=0), size)[size > best].sum() + sum_error(2, offset))
        self._add_degree_rows(chosen, leaving=_gather(self.tail, n) @ tree)
        self._usable, self._local = usable, LocalRows(network, root, usable, preferred or Preferred())
        self.curves: Curves | None = None  #: set this to separate forest cuts too

    def _add_degree_rows(self, chosen: sparse.csr_array, leaving: sparse.csr_array) -> None:
        """The tree enters only chosen vertices, and goes on from each that has no prize."""
        network = self.network
        # Without couplings there is no reason to choose a vertex off the tree.
        on_tree = (network.prize > 0) | (np.bincount(network.tail, network.coupled, network.size) == 0)
        if self.log and self.log.coupled:
            on_tree = network.prize > 0
        others = np.flatnonzero(np.arange(network.size) != self.root)
        self.program.add_matrix((chosen - self.entering)[others], 0.0, np.where(on_tree[others], 0.0, np.inf))
        passing = np.flatnonzero((network.prize == 0) & (np.diff(self.entering.indptr) > 0))
        self.program.add_matrix((leaving - self.entering)[passing], 0.0)
        self._passing, self._n_own_rows = passing, self.program.n_rows

    def point(self, values: np.ndarray, budget: Budget) -> Values:
        return Values(values, budget)

    def rows(self, cuts: Cuts) -> Cuts:
        return cuts

    def reduced_costs(self, duals: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the bound from these multipliers, and what each of the network's arcs adds to it if used."""
        program, n = self.program, self.network.size
        duals = usable_duals(program, duals)
        # Allow for the roundings of each reduced cost, and of summing two for each arc of a path.
        error = sum_error(program.n_rows + 2 * n + 4, abs(program.c) + abs(duals) @ abs(program.A))
        extra = np.where(program.lower == 0, np.maximum(program.c - duals @ program.A - error, 0.0), 0.0)
        reduced = np.full(len(self.network.tail), np.inf)
        reduced[self.arcs] = extra[n : n + len(self.arcs)] + extra[self.head]
        return dual_bound(program, program.c, duals) + program.offset - self.rounding, reduced

    def entries_at_one(self, column: int) -> np.ndarray:
        assert self.log is not None
        return 2 * self.log.numbering.vertices[[column]] + 1

    def multipliers(self, loop: CuttingPlanes, last: Round) -> Callable[[], Multipliers]:
        """Return a function that states the last round's multipliers, however the LP has changed by then."""
        duals = np.zeros(self.program.n_rows) if last.duals is None else usable_duals(self.program, last.duals)
        own, on_cuts, reasons = duals[: self._n_own_rows], duals[self._n_own_rows :], loop.cuts().reasons or ()
        rows = [(*reasons[row], on_cuts[row]) for row in np.flatnonzero(on_cuts).tolist()]
        passing = own[len(own) - len(self._passing) :]
        rows += [("passing", self._passing[row], passing[row]) for row in np.flatnonzero(passing)]
        # The first rows' multipliers are what the arcs against the edges keep of their costs.
        spare = (0.0 if last.bound == np.inf else self._against) - own[: len(self._coupled)]
        return partial(_multipliers, self.network, rows, self._coupled, spare)

    def forest_rows(self, rows: sparse.csr_array) -> Cuts:
        cuts = ForestCuts(self.network, self._usable, rows)
        return self.lifted(rows, [partial(cuts.items, row) for row in range(rows.shape[0])])

    def lifted(self, rows: sparse.csr_array, items: list[Callable[[], np.ndarray]]) -> Cuts:
        return self._nonnegative(rows @ self.lift, "cut", items)

    def _nonnegative(self, matrix: sparse.csr_array, kind: str, details: Any) -> Cuts:
        matrix.eliminate_zeros()
        return Cuts(matrix, 0.0, reasons=[(kind, detail) for detail in details] if self.log else None)

    def own_cuts(self, point: Values) -> list[Cuts]:
        values = self.lift @ point.x
        local = {
            "onward": self._local.two_cycles(values, WORTH_CUTTING),
            "paired": self._local.pairs(values, WORTH_CUTTING),
        }
        found = [self._nonnegative(rows @ self.lift, kind, arcs) for kind, (rows, arcs) in local.items()]
        found.append(self._directed_cuts(values, point.budget))
        if self.curves:
            creep = np.full(len(values), _CURVE_CREEP / math.sqrt(self.network.size))
            found.append(self.forest_rows(self.curves.violated(values.clip(0.0), creep, _CURVE_VIOLATED, point.budget)))
        return found

    def _directed_cuts(self, values: np.ndarray, budget: Budget) -> Cuts:
        """Separate the directed cut inequalities, by a maximum flow to each terminal."""
        n, m = self.network.size, len(self.network.tail)
        ends, capacity, chosen = np.column_stack([self.tail, self.head]), values[self.arcs], values[2 * m :]
        support, covered, rows = (ends[capacity > _UNUSED], capacity[capacity > _UNUSED]), np.zeros(n, np.bool_), []
        items: list[Callable[[], np.ndarray]] = []
        for terminal in self.terminals[np.argsort(-chosen[self.terminals], kind="stable")]:
            if chosen[terminal] <= WORTH_CUTTING or covered[terminal] or budget.exhausted():
                continue
            value, _, inside = separate_pair(n, *support, self.root, terminal)
            if value < chosen[terminal] - WORTH_CUTTING:
                covered, sides = covered | inside, [inside]
                if len(ends) <= _MOST_CREEPING:
                    sparsest = separate_pair(n, ends, capacity + _CREEP, self.root, terminal)[2]
                    sides += [sparsest] * (not np.array_equal(sparsest, inside))
                rows += [np.append(self.arcs[side[self.head] & ~side[self.tail]], 2 * m + terminal) for side in sides]
                items += [partial(_items, terminal, np.flatnonzero(side)) for side in sides if self.log]
        columns = np.concatenate([np.zeros(0, np.int64), *rows])
        layout = np.where(columns < m, 1.0, -1.0), columns, np.cumsum([0, *map(len, rows)])
        return self.lifted(sparse.csr_array(layout, shape=(len(rows), len(values))), items)


def _items(terminal: int, side: np.ndarray) -> np.ndarray:
    return np.concatenate([[NEW_SET, terminal], side, [CUT]])


def _multipliers(network: Network, rows: list[Any], coupled: np.ndarray, spare: np.ndarray) -> Multipliers:
    """Sort the rows by kind. What the cuts leave of the `spare` costs flows against the coupled edges."""
    by_kind = [[row for row in rows if row[0] == kind] for kind in ("cut", "passing", "onward", "paired")]
    values, cuts = np.array([row[2] for kind in by_kind for row in kind]), [row[1]() for row in by_kind[0]]
    items, amounts = np.concatenate([coupled[:0], *cuts]), np.repeat(values[: len(cuts)], list(map(len, cuts)))
    in_forest, flow = items >= 2 * network.size, np.zeros(len(network.edges))
    charged = np.bincount(items[in_forest] - 2 * network.size, amounts[in_forest], len(network.tail))
    flow[coupled] = charged[2 * coupled + 1] - spare
    passing, onward, paired = (np.array([row[1] for row in kind], np.int64) for kind in by_kind[1:])
    return Multipliers(values, items, passing, onward, paired, flow)


def _gather(rows: np.ndarray, n_rows: int) -> sparse.csr_array:
    """Return the matrix that adds row i of another into row ``rows[i]``."""
    return sparse.csr_array((np.ones(len(rows)), (rows, np.arange(len(rows)))), shape=(n_rows, len(rows)))
