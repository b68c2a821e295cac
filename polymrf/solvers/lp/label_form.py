"""An LP in which a term that only forbids has no columns, but rows on its variables' labels."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from polymrf.arrays import starts_of
from polymrf.budget import Budget
from polymrf.certificates.rules.inequalities import CLIQUE, HALF
from polymrf.evidence.steps import Deferred, Steps, step
from polymrf.kernels.paths import VIOLATED_BY
from polymrf.model import FactorGraph
from polymrf.relaxations.conflicts import conflict_graph, nogoods, violated_cliques
from polymrf.relaxations.cuts import Cuts, Point
from polymrf.relaxations.zero_half import odd_sums
from polymrf.solvers.lp.formulations import Batch, soft_program

_ROWS_A_ROUND, _LABELS_A_ROW = 200, 4  # a round adds the first, or a row for so many labels if that is more
_HALVES_A_ROUND, _MOST_HALVES = 100, 50_000  # every round scans them all, and the proof lists them
_LONGEST_HALF, _LARGEST_LIMIT = 50, 1000  # denser cuts slow the LP by more than they gain


class Links(NamedTuple):
    """What a certificate reads of a `TableFamily`."""

    variables: np.ndarray
    scope_start: np.ndarray
    links: np.ndarray


class RowPool(Deferred):
    """Rows ``matrix @ x <= limits`` on the labels, and the step `inequalities` that derives those ever cited."""

    def __init__(self, forbidden: np.ndarray, matrix: sparse.csr_array, limits: np.ndarray, kinds: np.ndarray) -> None:
        self.forbidden, self.matrix, self.limits, self.kinds = forbidden, matrix, limits, kinds
        self._known: set[tuple[float, bytes, bytes]] = set()
        self._numbers: dict[int, int] = {}
        self._derivations: list[tuple[int, np.ndarray]] = []

    def add(self, rows: sparse.csr_array, limits: np.ndarray, sums: sparse.csr_array | None = None) -> None:
        """Keep the rows that are new. They are cliques, or else halves of these `sums` of the pool's rows."""
        rows.sort_indices()
        labels, coefficients, fresh = rows.indices.astype(np.int32), rows.data.astype(np.int16), list[int]()
        for row, limit in enumerate(limits.tolist()):
            part = slice(rows.indptr[row], rows.indptr[row + 1])
            if (key := (limit, labels[part].tobytes(), coefficients[part].tobytes())) not in self._known:
                self._known.add(key)
                if sums is not None:
                    parents = [self.cite(parent) for parent in _columns(sums, row).tolist()]
                    self._derive(len(self.limits) + len(fresh), HALF, np.array(parents))
                fresh.append(row)
        if fresh:
            self.matrix = sparse.vstack([self.matrix, rows[fresh]], format="csr")
            self.limits = np.append(self.limits, limits[fresh])
            self.kinds = np.append(self.kinds, np.full(len(fresh), CLIQUE if sums is None else HALF))

    def cite(self, row: int) -> int:
        """Return the row's number in the proof."""
        if row not in self._numbers:
            self._derive(row, self.kinds[row], _columns(self.matrix, row).copy())
        return self._numbers[row]

    def steps(self) -> Steps:
        kinds, items = [kind for kind, _ in self._derivations], [items for _, items in self._derivations]
        return step(
            "inequalities", self.forbidden, kinds, list(map(len, items)), np.concatenate(items) if items else ()
        )

    def _derive(self, row: int, kind: int, items: np.ndarray) -> None:
        self._numbers[row] = len(self._derivations)
        self._derivations.append((kind, items))


class LabelForm:
    """The labels' columns, and then those of the soft tables. All rows for the other terms come as cuts."""

    rounding = 0.0

    def __init__(self, graph: FactorGraph, excess: np.ndarray, forbidden: np.ndarray) -> None:
        self.graph, n, size = graph, graph.n_variables, len(graph.unary)
        self.program, is_soft = soft_program(graph, excess, forbidden)
        self.excess, links = self.program.c.copy(), self.program.links
        self.family = Links(*graph.scopes, np.column_stack([np.flatnonzero(is_soft)[links[:, 0]], links[:, 1]]))
        self.variable = np.repeat(np.arange(n), graph.n_labels)
        self.conflicts = conflict_graph(graph, forbidden)
        self.nogoods = rows, limits, terms = nogoods(graph, size + np.flatnonzero(forbidden[size:]))
        wide = np.flatnonzero(limits > 1)  # cliques cover the pairs
        self.pool = RowPool(forbidden, rows[wide], limits[wide], terms[wide])
        self._add_cliques(np.arange(size), graph.label_start.copy())  # the LP has these, but sums need them

    def point(self, values: np.ndarray, budget: Budget) -> Point:
        return Point(self.graph, values, budget)

    def own_cuts(self, point: Point) -> list[Batch]:
        """Return the pool's deepest cuts, after adding cliques to it and, once few rows are violated, halves."""
        x, pool = point.x[: len(self.variable)], self.pool
        if cliques := violated_cliques(self.conflicts, self.variable, x, VIOLATED_BY):
            self._add_cliques(np.concatenate(cliques), starts_of(np.array(list(map(len, cliques)))))
        if len(self._violated(x)) < _HALVES_A_ROUND and np.count_nonzero(pool.kinds == HALF) < _MOST_HALVES:
            self._add_halves(x)
        rows = self._violated(x)
        matrix = pool.matrix[rows]
        depth = (matrix @ x - pool.limits[rows]) / np.sqrt(matrix.power(2).sum(axis=1))
        deepest = np.argsort(-depth, kind="stable")[: max(_ROWS_A_ROUND, len(x) // _LABELS_A_ROW)]
        rows, matrix = rows[deepest], matrix[deepest]
        matrix.resize(len(rows), len(self.excess))
        return [Cuts(matrix, -np.inf, pool.limits[rows], reasons=[("pooled", pool.cite(row)) for row in rows.tolist()])]

    def rows(self, cuts: Batch) -> Cuts:
        assert isinstance(cuts, Cuts)
        return cuts

    def entries_at_one(self, column: int) -> np.ndarray:
        return np.array([column])

    def moved(self, own_duals: np.ndarray, charged: np.ndarray, costless: bool) -> np.ndarray:
        return own_duals[self.graph.n_variables :]

    def _violated(self, x: np.ndarray) -> np.ndarray:
        return np.flatnonzero(self.pool.matrix @ x > self.pool.limits + VIOLATED_BY)

    def _add_cliques(self, labels: np.ndarray, start: np.ndarray) -> None:
        rows = sparse.csr_array((np.ones(len(labels)), labels, start), shape=(len(start) - 1, len(self.variable)))
        self.pool.add(rows, np.ones(rows.shape[0]))

    def _add_halves(self, x: np.ndarray) -> None:
        pool = self.pool
        sums = odd_sums(pool.matrix, pool.limits, x, _HALVES_A_ROUND)
        rows, limits = sums @ pool.matrix, sums @ pool.limits // 2
        rows.data //= 2
        rows.eliminate_zeros()
        kept = np.flatnonzero((np.diff(rows.indptr) <= _LONGEST_HALF) & (limits < _LARGEST_LIMIT))
        pool.add(rows[kept], limits[kept], sums[kept])


def _columns(matrix: sparse.csr_array, row: int) -> np.ndarray:
    return matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]
