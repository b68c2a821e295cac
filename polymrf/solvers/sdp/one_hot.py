"""The semidefinite relaxation of a pairwise graph with many labels, by low-rank coordinate descent.

Each label has a vector u with ``u @ u = u @ e`` for a fixed unit vector e, and an inner product stands for the chance
that both labels are taken. As in LR-BCD (Durante, Katsirelos and Schiex 2022), the mixing method moves these under
one-hot rows. Here a row says that a variable's vectors add up to e, and has an augmented Lagrangian.

Further multipliers may put any cost on two labels of one variable, whose product is 0, and may lower a pair's costs,
since no product is negative. That makes it the doubly nonnegative relaxation.
"""

import math
from typing import NamedTuple

import numpy as np

from polymrf.arrays import ranges, require_memory
from polymrf.evidence.steps import step
from polymrf.kernels import kernel
from polymrf.model.cost_tables import CostTables
from polymrf.solvers.core.run import Run
from polymrf.solvers.primal.local_search import cheapest_labels, improved
from polymrf.solvers.sdp.algebra import gram, padded_zeros
from polymrf.solvers.sdp.bounds import add_to_diagonal, is_definite, least_shift, safety
from polymrf.solvers.sdp.mixing import Mixing, random_vectors, sweep
from polymrf.solvers.sdp.root import Proved
from polymrf.solvers.sdp.spins import spin_form

_BYTES_A_PRODUCT = 100
_MOST_PROVED_LATE = 1000  # labels; more would take too long once time is up
_ITERATIONS, _FIRST_SWEEPS, _POLISHING_SWEEPS, _MOMENTUM = 30, 20, 100, 0.35
# In proportion to a variable's field: the multipliers' steps, and the penalty on its row.
_RIVALS_STEP, _PAIRS_STEP, _PENALTY = 0.3, 1.4, 1.5
_LEAD, _PRICES_STEP = 4.0, 0.3  # the first in steps, and the second in penalties
_WEAK, _STIFFENING = 0.4, 1.3


class _Costs(NamedTuple):
    """Symmetric matrices by usable label, with half of a pair's cost on either side."""

    lowered: np.ndarray
    seen: np.ndarray  # by the sweeps: extrapolated, and with the penalties
    ceilings: np.ndarray
    rates: np.ndarray


class OneHot:
    """A `Relaxation`. It holds the unit vectors 2u - e, where e is the first axis."""

    def __init__(self, run: Run, tables: CostTables, with_inequalities: bool) -> None:
        self.run, graph = run, run.graph
        assert graph.supported is not None
        self.graph, self.tables, self.usable = graph, tables, np.flatnonzero(graph.supported)
        self.start, n = self.usable.searchsorted(graph.label_start), len(self.usable)
        require_memory(_BYTES_A_PRODUCT * n * n, f"The semidefinite relaxation of {n:,} labels")
        self.counts, self.own = np.diff(self.start), tables.cost[self.usable] / tables.unit
        self.owner = np.arange(graph.n_variables).repeat(self.counts)
        self.shares, self.rng, self._shift = 1 / self.counts[self.owner], np.random.default_rng(0), 0.0
        self.entries, self.rows, self.columns = self._between_free(*self._pair_entries())
        self.rivals = np.nonzero(self.owner[:, None] == self.owner)
        self.costs, scales = self._first_costs(with_inequalities)
        self.penalties, self._summed, self._rounds = _PENALTY * scales, np.zeros_like(self.costs.lowered), 0
        self.mixing = Mixing.of(self.costs.seen, random_vectors(n, self.rng))
        self.prices = np.zeros((graph.n_variables, self.mixing.vectors.shape[1]), np.float32)
        self.prices[:, 0] = -self._means(self.costs.lowered[:n, :n] @ self.shares + self.own / 2)[self.start[:-1]]
        self.costs.seen[:] = self.costs.lowered
        self._descend(self.mixing, self.prices, _FIRST_SWEEPS)

    def _pair_entries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the places in the tables of the pairs' entries on usable labels, and those labels' rows."""
        graph, (u, v) = self.graph, self.graph.pairs.ends.T
        sizes = self.counts[u] * self.counts[v]
        pair = np.arange(len(u)).repeat(sizes)
        a, b = np.divmod(ranges(np.zeros_like(sizes), sizes), self.counts[v][pair])
        rows, columns = self.start[u][pair] + a, self.start[v][pair] + b
        label = self.usable - graph.label_start[self.owner]
        entries = graph.entry_start[graph.n_variables + pair] + label[rows] * graph.n_labels[v][pair] + label[columns]
        return entries, rows, columns

    def _between_free(self, entries: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, ...]:
        """Make an entry with a fixed label the other label's own cost, as no field holds a fixed one's vector at e."""
        is_fixed = self.counts[self.owner] == 1
        moves = is_fixed[rows] | is_fixed[columns]
        others = np.where(is_fixed[rows[moves]], columns[moves], rows[moves])
        np.add.at(self.own, others, self.tables.cost[entries[moves]] / self.tables.unit)
        return entries[~moves], rows[~moves], columns[~moves]

    def _first_costs(self, with_inequalities: bool) -> tuple[_Costs, np.ndarray]:
        """Also return the size of each variable's field, by which its steps go."""
        n, graph = len(self.usable), self.graph
        costs = _Costs(*(padded_zeros(n, n) for _ in _Costs._fields))
        degree = np.sqrt(np.bincount(graph.pairs.ends.ravel(), minlength=graph.n_variables) + 2.0)[self.owner]
        for first, second in (self.rows, self.columns), (self.columns, self.rows):
            costs.lowered[first, second] = self.tables.cost[self.entries] / self.tables.unit / 2
            costs.rates[first, second] = with_inequalities * _PAIRS_STEP / degree[first] / degree[second]
        costs.ceilings[:] = costs.lowered
        costs.ceilings[self.rivals], costs.rates[self.rivals] = np.inf, _RIVALS_STEP
        np.fill_diagonal(costs.rates, 0.0)
        linear = costs.lowered[:n, :n] @ self.shares + self.own / 2
        squares = np.square(self._centred(self._centred(costs.lowered[:n, :n]).T)).sum(axis=1)
        scales = np.sqrt(self._means(squares + self.shares * self._centred(linear) ** 2))
        scales = np.maximum(scales, 1e-3 * scales.mean() + 1e-12)
        costs.rates[:n, :n] *= np.sqrt(np.outer(scales, scales))
        return costs, scales[self.start[:-1]].astype(np.float32)

    def _means(self, rows: np.ndarray) -> np.ndarray:
        """Give each label the mean of its variable's rows."""
        return (np.add.reduceat(rows, self.start[:-1]).T / self.counts).T[self.owner]

    def _centred(self, rows: np.ndarray) -> np.ndarray:
        return rows - self._means(rows)

    def _products(self) -> np.ndarray:
        vectors = self.mixing.vectors / 2
        vectors[: len(self.usable), 0] += 0.5
        return gram(vectors, len(self.usable))

    def _descend(self, mixing: Mixing, prices: np.ndarray, sweeps: int) -> None:
        """Sweep with the augmented Lagrangian of the one-hot rows. This puts its penalties into the costs `seen`."""
        (costs, vectors, fields, _), n, penalties = mixing, len(self.usable), self.penalties
        costs[self.rivals] += penalties[self.owner[self.rivals[0]]]
        along_e = costs[:n].sum(axis=1) + self.own - 2 * penalties[self.owner]
        for done in range(sweeps):
            if done and self.run.exhausted():
                return
            fields[:n] = 2 * prices[self.owner]
            fields[:n, 0] += along_e
            sweep(mixing, 1, _MOMENTUM, self.run)
            residuals = np.add.reduceat(vectors[:n], self.start[:-1]) / 2
            residuals[:, 0] += self.counts / 2 - 1
            prices += _PRICES_STEP * penalties[:, None] * residuals

    def advance(self) -> float:
        n = len(self.usable)
        for _ in range(_ITERATIONS):
            _lower(self.costs, products := self._products(), n)
            self._descend(self.mixing, self.prices, 1)
            if self.run.exhausted():
                break
        # A label whose field has nearly vanished needs a higher penalty to stay in place.
        is_weak = np.minimum.reduceat(self.mixing.pulls, self.start[:-1]) < _WEAK * self.penalties
        self.penalties[is_weak & (self.counts > 1)] *= _STIFFENING
        self._summed += self.costs.lowered
        self._rounds += 1
        value = np.einsum("ij,ij->", self.costs.lowered, products, dtype=float) + self.own @ products.diagonal()[:n]
        return float(value) * self.tables.unit

    def prove(self, least: float, within: float) -> Proved:
        """The matrix need be semidefinite only where the rows hold: on e, and the vectors less their means."""
        n, unit = len(self.usable), self.tables.unit
        settled = Mixing.of(self.costs.seen, self.mixing.vectors[:n])
        # The multipliers circle their optimum, so their mean since the last proof is the better.
        self.costs.seen[:] = lowered = self._summed / self._rounds
        self._summed[:], self._rounds = 0.0, 0
        self._descend(settled, self.prices.copy(), _POLISHING_SWEEPS)
        if n > _MOST_PROVED_LATE and self.run.exhausted():
            return Proved()
        costs, diagonal = lowered[:n, :n].astype(float), settled.pulls - self.penalties[self.owner].astype(float)
        add_to_diagonal(costs, diagonal)
        own, matrix, radii = self.own - diagonal, padded_zeros(n + 1, n + 1, float), 1 - 1 / self.counts
        linear, centred = self._centred(costs @ self.shares + own / 2), self._centred(settled.vectors[:n] / 2)
        matrix[:n, :n], matrix[n, :n], matrix[:n, n] = self._centred(self._centred(costs).T), linear, linear
        # The centred vectors of a variable have a known sum of squares, which takes one more multiplier.
        along = (matrix[:n, :n] @ centred * centred).sum(axis=1) + linear * centred[:, 0]
        pulls, anchor = -np.bincount(self.owner, along) / np.maximum(radii, 0.5), -linear @ centred[:, 0]
        add_to_diagonal(matrix, np.append(pulls[self.owner], anchor))
        matrix[self.rivals] += np.abs(matrix).max()  # a variable's mean is known to be 0
        value, trace = self.shares @ (costs @ self.shares + own) - anchor - pulls @ radii, 1 + radii.sum()
        shift = least_shift(matrix, n + 1, self._shift, (value - least / unit) / trace, within / unit / trace, self.run)
        if shift == math.inf:
            return Proved()
        self._shift = shift
        add_to_diagonal(costs, (pulls + shift)[self.owner])
        return self._in_spins(costs, value - shift * trace)

    def _in_spins(self, costs: np.ndarray, value: float) -> Proved:
        """Write the same sum of squares in spins, as the checker takes it. The bound rests on this step alone."""
        tables, lowered = self.tables._replace(cost=self.tables.cost.copy()), 2 * costs[self.rows, self.columns]
        tables.cost[self.entries] = np.minimum(tables.cost[self.entries], tables.unit * lowered)
        rest = np.setdiff1d(np.arange(len(costs)), self.start[:-1])
        owner, first = self.owner[rest], self.start[self.owner[rest]]
        within = costs[np.ix_(rest, rest)] - costs[rest, first][:, None] - costs[first, rest] + costs[first, first]
        form = spin_form(self.graph, tables, np.pad(2 * within * (owner[:, None] == owner), (1, 0)))
        n, diagonal = len(rest) + 1, np.append(form.offset - value - within.trace() / 4, within.diagonal() / 4)
        matrix, spare = padded_zeros(n, n, float), safety(n, 0, form.size + np.abs(diagonal).sum())
        matrix[:n, :n] = form.couplings
        add_to_diagonal(matrix, diagonal := diagonal + spare / n)
        if not is_definite(matrix, n, 0.0, self.run):
            return Proved()
        closing = step("semidefinite", diagonal + spare / n, (), (), ())
        return Proved(form.excess(-math.fsum(diagonal) - 2 * spare), form.steps, closing)

    def labelling(self) -> np.ndarray:
        """Give each variable the label that lies farthest along e, tilted at random."""
        vectors, scores = self.mixing.vectors[: len(self.usable)], np.full(len(self.graph.unary), np.inf)
        direction = self.rng.normal(0.0, self.rng.random(), vectors.shape[1:])
        direction[0] = 1.0
        scores[self.usable] = -vectors @ direction
        return improved(self.graph, cheapest_labels(scores, self.graph.label_start))

    def point(self) -> None:
        return None


@kernel(allocates=False)
def _lower(costs: _Costs, products: np.ndarray, n: int) -> None:
    """Take a projected step of ascent."""
    for row in range(n):
        lowered, seen, ceilings, rates = costs.lowered[row], costs.seen[row], costs.ceilings[row], costs.rates[row]
        for column in range(np.uint64(n)):
            change = rates[column] * products[row, column]
            seen[column] = min(lowered[column] + np.float32(_LEAD) * change, ceilings[column])
            lowered[column] = min(lowered[column] + change, ceilings[column])
