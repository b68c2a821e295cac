"""The multicut LP, as a formulation for the cutting-plane loop. A column is 1 if its edge is unsatisfied."""

import numpy as np
from scipy import sparse

from polymrf.budget import Budget
from polymrf.polyhedra import LinearProgram
from polymrf.relaxations.cuts import Cuts, Point
from polymrf.solvers.core.run import Run
from polymrf.solvers.lp.cutting_planes import CuttingPlanes, Round
from polymrf.solvers.lp.formulations import Batch
from polymrf.solvers.multicut.cycles import violated_cycles
from polymrf.solvers.multicut.rows import Rows
from polymrf.solvers.multicut.wheels import hubs_and_rims, odd_sums, odd_wheels, stars

_LEAST_CYCLES_A_ROUND, _CYCLES_A_VERTEX = 1000, 0.15
_FEW_CYCLES = 0.08  # of the LP's rows; then stronger inequalities join in
_HALVES_AT_ONCE, _LONGEST_HALF = 150, 300
_IDLE_ROUNDS = 6
# With many rows and few pivots to come, setting up steepest-edge weights costs more than they save.
_MANY_ROWS, _NARROW_GAP, _DEVEX = 15_000, 0.05, 1
_LARGEST_COST = 2.0**16  # at least, so that HiGHS's tolerances hide no more than rounding does


class EdgeForm:
    """It holds its `loop`, which starts from a packing's cycles, with the edges that they `filled` for a basis."""

    rounding = 0.0

    def __init__(self, run: Run, rows: Rows, packed: Cuts, filled: np.ndarray) -> None:
        self.graph, self.network, self.made = run.graph, rows.network, rows
        # No better clustering pays a larger cost than this, so such costs need not trouble HiGHS.
        self.excess = np.minimum(np.abs(self.network.weights), 2 * run.excess)
        self.program = LinearProgram(sparse.csr_array((0, self.network.m)), lower=0.0, upper=1.0, c=self.excess)
        loop = self.loop = CuttingPlanes(self, [])
        loop.idle_rounds, loop.sharpens, loop.session.smallest_top = _IDLE_ROUNDS, True, _LARGEST_COST
        loop.add(packed)
        loop.session.set_basis(filled)
        if packed.n_rows > _MANY_ROWS and run.gap < _NARROW_GAP * run.excess:
            loop.session.highs.setOptionValue("simplex_dual_edge_weight_strategy", _DEVEX)
        #: What the last round's multipliers leave of each weight.
        self.spare = self.excess

    def note(self, last: Round) -> None:
        assert last.duals is not None
        self.spare = np.maximum(self.excess - last.duals @ self.program.A, 0.0)

    def priced(self, last: Round) -> tuple[Cuts, np.ndarray]:
        cuts, duals = self.loop.priced_cuts(last)
        return cuts, -duals

    def cut_values(self, z: np.ndarray) -> np.ndarray:
        return np.where(self.network.weights > 0, z, 1 - z)

    def point(self, values: np.ndarray, budget: Budget) -> Point:
        return Point(self.graph, values, budget)

    def own_cuts(self, point: Point) -> list[Cuts]:
        """Return violated cycles; if they are few, also stars and odd wheels; if those are, also zero-half cuts."""
        network, made, z, budget = self.network, self.made, point.tables, point.budget
        x, most = self.cut_values(z), max(_LEAST_CYCLES_A_ROUND, int(_CYCLES_A_VERTEX * network.n))
        found = [made.cycles(violated_cycles(network, x, self.spare, most, budget))]
        few = _FEW_CYCLES * self.program.n_rows
        if found[0].n_rows <= few and not budget.exhausted():
            spokes, start, triangles = hubs_and_rims(network, x)
            cycles, sums = odd_wheels(spokes, triangles, x, budget)
            found += made.stars(*stars(spokes, start, triangles, x)), made.halves(made.cycles(cycles), sums, z)
            if sum(cuts.n_rows for cuts in found) <= few:
                found.append(self._halves(z, budget))
        return found

    def rows(self, cuts: Batch) -> Cuts:
        assert isinstance(cuts, Cuts)
        return cuts

    def entries_at_one(self, column: int) -> np.ndarray:
        return np.array([column])

    def _halves(self, z: np.ndarray, budget: Budget) -> Cuts:
        held = self.loop.cuts()
        halves = self.made.halves(held, odd_sums(held, z, _HALVES_AT_ONCE, budget), z)
        return halves.subset(np.flatnonzero(abs(halves.A).sum(axis=1) <= _LONGEST_HALF))
