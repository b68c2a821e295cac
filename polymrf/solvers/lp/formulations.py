"""Two LPs for the local polytope, to which the cutting-plane loop adds rows. Both minimise the excess."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from polymrf.arrays import starts_of
from polymrf.budget import Budget
from polymrf.kernels.paths import VIOLATED_BY
from polymrf.kernels.sums import accurate_sum
from polymrf.model import FactorGraph
from polymrf.polyhedra import LinearProgram
from polymrf.polyhedra.highs import Session
from polymrf.relaxations.agreement import agreement_rows
from polymrf.relaxations.cuts import Cuts, Point
from polymrf.relaxations.cycles import Cycles
from polymrf.relaxations.family import TableFamily
from polymrf.relaxations.local import local_program
from polymrf.relaxations.program import MarginalProgram, marginal_program
from polymrf.rounding import sum_error
from polymrf.solvers.core.traits import only_forbids
from polymrf.solvers.lp.local import measure_excess

_NOISE = 1e-12
_LARGEST_EXACT_COEFFICIENT = 2**20  # sums of whole numbers below this are exact
# An edge's entries 00, 01, 10 and 11, up to a constant, from the chances of 1 at each end and that the ends differ.
_ENTRY_FROM_CHANCES = ((-0.5, -0.5, -0.5), (-0.5, 0.5, 0.5), (0.5, -0.5, 0.5), (0.5, 0.5, -0.5))


@dataclass(frozen=True, eq=False)
class EntryLimits:
    """Rows that keep these entries of the local polytope nonnegative, or at zero where they are forbidden."""

    entries: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["EntryLimits"]) -> "EntryLimits":
        return cls(np.concatenate([np.zeros(0, np.int64), *(part.entries for part in parts)]))

    def subset(self, rows: np.ndarray) -> "EntryLimits":
        return EntryLimits(self.entries[rows])


Batch = Cuts | Cycles | EntryLimits


class TableForm:
    """A column for each entry of each table of a `TableFamily`. It takes any model, and costs of any size."""

    rounding = 0.0

    def __init__(self, graph: FactorGraph, family: TableFamily | None = None) -> None:
        self.graph, self.family = graph, family or TableFamily(graph, 1)
        layout = self.family.variables, self.family.scope_start, self.family.links
        self.program: LinearProgram = measure_excess(graph, marginal_program(graph, *layout))
        self.excess = self.program.c[: graph.entry_start[-1]].copy()

    def point(self, values: np.ndarray, budget: Budget) -> Point:
        return Point(self.graph, _denoised(values), budget)

    def own_cuts(self, point: Point) -> list[Batch]:
        return []

    def rows(self, cuts: Batch) -> Cuts:
        assert not isinstance(cuts, EntryLimits)  # they are this form's column limits
        return cuts if isinstance(cuts, Cuts) else Cuts(cuts.matrix(self.graph), cuts.lower)

    def entries_at_one(self, column: int) -> np.ndarray:
        """Return the entries of one table, of which a labelling pays one just if this column is 1."""
        return np.array([column])

    def add_clusters(self, session: Session, clusters: list[np.ndarray]) -> None:
        family, n_labels = self.family, self.graph.n_labels
        n_tables, n_links = family.n_tables, len(family.links)
        family.add(clusters)
        sizes, links = family.table_sizes(n_labels), family.links[n_links:]
        session.add_simplices(sizes[n_tables:])
        matrix = agreement_rows(n_labels, family.variables, family.scope_start, starts_of(sizes), links)
        session.add_rows(matrix, *np.zeros((2, matrix.shape[0])))

    def moved(self, own_duals: np.ndarray, charged: np.ndarray, costless: bool) -> np.ndarray:
        """Return the multipliers of the family's links, given those of the rows that are not cuts."""
        return own_duals[self.graph.n_variables :]


class CutForm:
    """For binary pairwise models: the chance that each variable is 1, then that each edge's ends differ.

    It has a third of the columns and starts with no rows, as even the local polytope's come as cuts. Its
    costs are sums of the model's, so a huge one can drown the others in rounding.
    """

    def __init__(self, graph: FactorGraph, may_use_symmetry: bool = True) -> None:
        self.graph, n = graph, graph.n_variables
        entries = graph.entries()
        self.forbidden = entries == np.inf
        least = np.repeat(graph.extremes.least, np.diff(graph.entry_start))
        self.excess = np.where(self.forbidden, 0.0, entries - least)
        self._lift, self._shift = _lift(graph)
        costs, magnitude = self.excess @ self._lift, self.excess @ abs(self._lift)
        terms_summed = np.bincount(self._lift.indices, minlength=len(costs))
        #: What rounding the costs can add to a bound.
        self.rounding = float(sum_error(terms_summed + 3, magnitude).sum())
        lower, upper = np.zeros(len(costs)), np.ones(len(costs))
        lower[:n], upper[:n] = self.forbidden[: 2 * n : 2], ~self.forbidden[1 : 2 * n : 2]
        #: If flipping every label changes no energy, the variables stay at 1/2 and need no rows at all.
        self.symmetric = may_use_symmetry and not self.forbidden.any() and not costs[:n].any()
        if self.symmetric:
            lower[:n] = upper[:n] = 0.5
        offset = accurate_sum(self.excess * self._shift)
        self.program = LinearProgram(
            sparse.csr_array((0, len(costs))), lower=lower, upper=upper, c=costs, offset=offset
        )

    @staticmethod
    def takes(graph: FactorGraph) -> bool:
        return graph.n_factors == 0 and bool((graph.n_labels == 2).all())

    @cached_property
    def family(self) -> TableFamily:
        return TableFamily(self.graph, 1)

    def point(self, values: np.ndarray, budget: Budget) -> Point:
        x = _denoised(self._lift @ values + self._shift)
        return Point(self.graph, x, budget, not self._broken(x).any())

    def own_cuts(self, point: Point) -> list[Batch]:
        return [] if point.consistent else [EntryLimits(np.flatnonzero(self._broken(point.x)))]

    def rows(self, cuts: Batch) -> Cuts:
        if isinstance(cuts, Cycles):  # a term's number is also that of its column
            layout = cuts.signs, cuts.term.copy(), cuts.start.copy()
            return Cuts(sparse.csr_array(layout, shape=(len(cuts), self.program.n_columns)), cuts.lower)
        if isinstance(cuts, EntryLimits):
            limit = -self._shift[cuts.entries]
            return Cuts(self._lift[cuts.entries], limit, np.where(self.forbidden[cuts.entries], limit, np.inf))
        matrix, constant = cuts.A @ self._lift, cuts.A @ self._shift
        # Sums of whole coefficients are exact. Other rows are widened by what rounding and dropping can lose.
        sizes, fractions = abs(cuts.A), cuts.A.copy()
        fractions.data = np.where(sizes.data < _LARGEST_EXACT_COEFFICIENT, sizes.data % 1, 1.0)
        tiny = matrix.copy()  # what cancellation leaves, and HiGHS would refuse
        tiny.data *= np.abs(tiny.data) < 4 * _NOISE
        loss = sum_error(4 * np.diff(sizes.indptr), sizes.sum(axis=1)) * (fractions.sum(axis=1) > 0)
        loss += abs(tiny).sum(axis=1)
        return Cuts(matrix - tiny, cuts.row_lower - constant - loss, cuts.row_upper - constant + loss)

    def moved(self, own_duals: np.ndarray, charged: np.ndarray, costless: bool) -> np.ndarray:
        """Move to each variable the part of its edges' costs, less the cuts' `charged`, that is linear in it."""
        tables = ((0.0 if costless else self.excess) - charged)[len(self.graph.unary) :].reshape(-1, 4)
        moved = np.zeros(tables.shape)
        moved[:, 1::2] = tables @ np.array(_ENTRY_FROM_CHANCES)[:, :2]
        return moved.ravel()

    def entries_at_one(self, column: int) -> np.ndarray:
        return self.graph.entry_start[column] + np.array([1] if column < self.graph.n_variables else [1, 2])

    def _broken(self, x: np.ndarray) -> np.ndarray:
        return (x < -VIOLATED_BY) | (self.forbidden & (x > VIOLATED_BY))


def soft_program(
    graph: FactorGraph, excess: np.ndarray, forbidden: np.ndarray, integer: bool = False
) -> tuple[MarginalProgram, np.ndarray]:
    """Write the excess of the terms that do more than forbid, without the forbidden entries. Also mark those terms."""
    n, m, is_soft = graph.n_variables, graph.n_pairs, ~only_forbids(graph, excess, forbidden)
    soft = replace(graph, pairs=graph.pairs.subset(is_soft[n : n + m]), factors=graph.factors.subset(is_soft[n + m :]))
    program, written = local_program(soft, integer), np.repeat(is_soft, np.diff(graph.entry_start))
    program.upper[forbidden[written]] = 0.0
    program.c, program.offset = np.where(forbidden, 0.0, excess)[written], 0.0
    return program, is_soft


def _lift(graph: FactorGraph) -> tuple[sparse.csr_array, np.ndarray]:
    """Return the matrix and the shift that take `CutForm`'s columns to the local polytope's."""
    n, m = graph.n_variables, graph.n_pairs
    edge_columns = np.tile(np.column_stack([graph.pairs.ends, n + np.arange(m)]), 4)
    values = np.concatenate([np.tile([-1.0, 1.0], n), np.tile(np.ravel(_ENTRY_FROM_CHANCES), m)])
    columns = np.concatenate([np.repeat(np.arange(n), 2), edge_columns.ravel()])
    start = starts_of(np.repeat([1, 3], [2 * n, 4 * m]))
    shift = np.concatenate([np.tile([1.0, 0.0], n), np.tile([1.0, 0.0, 0.0, 0.0], m)])
    return sparse.csr_array((values, columns, start), shape=(len(shift), n + m)), shift


def _denoised(values: np.ndarray) -> np.ndarray:
    return np.where(np.abs(values) < _NOISE, 0.0, values)
