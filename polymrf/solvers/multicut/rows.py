"""Valid rows ``a z <= limit`` in whole numbers, where z is 1 on the unsatisfied edges, and their derivations."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from polymrf.arrays import ranges, starts_of
from polymrf.evidence.steps import Deferred, Steps, step
from polymrf.relaxations.cuts import Cuts
from polymrf.solvers.multicut.cycles import Runs
from polymrf.solvers.multicut.network import Network

CYCLE, STAR, HALF = range(3)  # as the checker numbers them
_NONE = np.zeros(0, np.int64)


class Rows:
    """Makes `Cuts`. If it `logs`, a row's reason is the number of its derivation."""

    def __init__(self, network: Network, logs: bool) -> None:
        self.network, self.logs, self.count = network, logs, 0
        self._log: list[tuple[np.ndarray, ...]] = [(_NONE, _NONE, _NONE)]

    def cycles(self, found: Runs) -> Cuts:
        signs = np.full(len(found.items), -1.0)
        signs[found.start[:-1]] = 1.0
        return self._noted(*self._from_cut_edges(found, signs, 0.0), CYCLE, found)

    def stars(self, found: Runs, n_spokes: np.ndarray) -> Cuts:
        """Each run has the edges from a hub to k vertices, and then all among those: cut, the first pay for the rest.

        With j spokes whole, j (j - 1) / 2 of the others are whole too, which is at least j - 1.
        """
        sizes = found.sizes
        is_spoke = np.arange(len(found.items)) < np.repeat(found.start[:-1] + n_spokes, sizes)
        return self._noted(*self._from_cut_edges(found, 1.0 - 2 * is_spoke, sizes - 2.0 * n_spokes + 1), STAR, found)

    def halves(self, rows: Cuts, sums: sparse.csr_array, z: np.ndarray) -> Cuts:
        """Halve sums of rows, and round. An odd coefficient goes up, by adding z <= 1, where `z` is nearer to that."""
        matrix = sums @ rows.A
        raised = matrix.copy()
        raised.data = 1.0 * ((matrix.data % 2 == 1) & (z[matrix.indices] > 0.5))
        matrix.data = (matrix.data + raised.data) // 2
        limits = (sums @ rows.row_upper + raised.sum(axis=1)) // 2
        matrix.eliminate_zeros()
        raised.eliminate_zeros()
        items = sparse.hstack([sums, raised], format="csr")
        names = np.append((self.logs and rows.reasons) or np.zeros(rows.n_rows), -1 - np.arange(self.network.m)).astype(
            np.int64
        )
        return self._noted(matrix, limits, HALF, Runs(items.indptr, names[items.indices]))

    def derivations(self, wanted: np.ndarray) -> tuple[Steps, np.ndarray]:
        """Return the step that derives these rows and those that they rest on, and each row's number in it."""
        kinds, sizes, items = (np.concatenate(column) for column in zip(*self._log, strict=True))
        start, is_needed = starts_of(sizes), np.zeros(self.count, bool)
        while len(wanted):
            is_needed[wanted] = True
            halves = wanted[kinds[wanted] == HALF]
            cited = items[ranges(start[halves], sizes[halves])]
            wanted = np.unique(cited[cited >= 0])
            wanted = wanted[~is_needed[wanted]]
        number, kinds, sizes = np.cumsum(is_needed) - 1, kinds[is_needed], sizes[is_needed]
        items = items[ranges(start[:-1][is_needed], sizes)]
        cites = np.repeat(kinds == HALF, sizes) & (items >= 0)
        items[cites] = number[items[cites]]
        return step("derive", kinds, sizes, items), number

    def _from_cut_edges(
        self, found: Runs, signs: np.ndarray, limits: np.ndarray | float
    ) -> tuple[sparse.csr_array, np.ndarray]:
        repels, shape = self.network.weights[found.items] < 0, (found.n_runs, self.network.m)
        matrix = sparse.csr_array((np.where(repels, -signs, signs), found.items.copy(), found.start.copy()), shape)
        return matrix, limits - np.add.reduceat(signs * repels, found.start[:-1])

    def _noted(self, matrix: sparse.csr_array, limits: np.ndarray, kind: int, items: Runs) -> Cuts:
        if not self.logs:
            return Cuts(matrix, -np.inf, limits)
        self._log.append((np.full(items.n_runs, kind), items.sizes, items.items))
        self.count += items.n_runs
        return Cuts(matrix, -np.inf, limits, reasons=range(self.count - items.n_runs, self.count))


class Charge(Deferred):
    """Multiples of some rows, which close a case but for any `groups` of vertices that have proofs of their own."""

    def __init__(self, cuts: Cuts, multipliers: np.ndarray, groups: np.ndarray = _NONE) -> None:
        self.reasons, self.multipliers, self.groups = cuts.reasons or (), multipliers, groups
        self.number = _NONE  # of each logged row, in the step that derives them

    @property
    def rows(self) -> np.ndarray:
        return np.array(self.reasons, np.int64)

    def steps(self) -> Steps:
        return step("charge", self.number[self.rows], self.multipliers, self.groups)


class Derived(Deferred):
    """The rows that some charges need, and then the proof that holds those charges."""

    def __init__(self, rows: Rows, charges: Sequence[Steps], proof: Steps) -> None:
        self.rows, self.charges, self.proof = rows, charges, proof

    def steps(self) -> Steps:
        charges = [charge for charge in self.charges if isinstance(charge, Charge)]
        derive, number = self.rows.derivations(np.concatenate([_NONE, *(charge.rows for charge in charges)]))
        for charge in charges:
            charge.number = number
        return derive, self.proof
