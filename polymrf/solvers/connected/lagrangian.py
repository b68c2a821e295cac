"""The directed cut relaxation with forest cuts, by the augmented Lagrangian method, one row at a time.

With multipliers u on the rows ``A v >= 0``, the point nearest to the last one less a step along the reduced costs is
``clip(last - step * (c - u A), 0, 1)``. Each row in turn gets the multiplier at which that point meets it (Hildreth,
1957). Rows that hold without one are forgotten (Sonthalia and Gilbert, "Project and forget", 2020).
The bound is evaluated from the multipliers, so it holds however far they are from the best.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from polymrf.budget import Budget
from polymrf.kernels import kernel
from polymrf.kernels.sums import accurate_sum
from polymrf.rounding import sum_error
from polymrf.solvers.connected.forest_cuts import ForestCuts
from polymrf.solvers.connected.network import Network
from polymrf.solvers.connected.proofs import Multipliers

FOREST, ONWARD, PAIRED = range(3)  # kinds of cuts; the last two are those of `local_rows`
_NOTE = np.dtype([("kind", np.int8), ("arc", np.int64), ("idle", np.int64)])
_SLACK, _IDLE_ROUNDS = 0.02, 2  # a cut with no multiplier is forgotten once it has held by this much for this long
_OVERSHOT = 0.2  # a row's step is cut back if it leaves this share of the error with the other sign
_LONGEST_REST = 8  # sweeps that may pass over a row that held with no multiplier
_SWEEPS_AN_ORDER = 5
_FITS_THE_CACHE = 30_000  # rows


class Prices(NamedTuple):
    """A tree's excess is at least `bound`, plus what it pays of the reduced costs."""

    bound: float
    arcs: np.ndarray
    boundary: np.ndarray
    multipliers: Callable[[], Multipliers]


class Lagrangian:
    """Columns are as in `forest_cuts`. The first rows tie z to y, x to y, and x out of a vertex to x into it."""

    def __init__(self, network: Network, root: int, usable: np.ndarray, best: float) -> None:
        self.network, self.root, self.usable = network, root, usable
        n, m, arcs = network.size, len(usable), np.flatnonzero(usable)
        columns = sparse.eye_array(2 * m + n, format="csr")
        paid, chosen, ones = columns[m : 2 * m], columns[2 * m :], np.ones(len(arcs))
        entering, leaving = (
            sparse.csr_array((ones, (end[arcs], arcs)), shape=(n, 2 * m + n)) for end in (network.head, network.tail)
        )
        terminals, self.passing = network.terminals_but(root), np.setdiff1d(np.flatnonzero(network.prize == 0), root)
        edges = paid[::2] - paid[1::2] - chosen[network.edges[:, 0]] + chosen[network.edges[:, 1]]
        spare = (chosen - entering)[np.append(terminals, self.passing)]
        self.own = sparse.vstack([edges, spare, (leaving - entering)[self.passing]], format="csr")
        self.n_equations, self.cuts = m // 2 + len(terminals), columns[:0]
        self.notes = np.zeros(0, _NOTE)
        ceiling = 2 * (best - network.base)  # no good tree pays this much
        self.prize = np.where(np.arange(n) == root, np.inf, network.prize).clip(None, ceiling)
        self.costs = np.concatenate([np.zeros(m), network.boundary, network.cost - self.prize]).clip(None, ceiling)
        self.values, self.duals = np.zeros(2 * m + n), np.zeros(self.own.shape[0])
        self.random = np.random.default_rng(0)
        #: Otherwise only the cuts change their order. That suits the cache, but the multipliers may swing for ever.
        self.shuffles_all = self.own.shape[0] < _FITS_THE_CACHE

    def add(self, cuts: sparse.csr_array, kind: int = FOREST, arcs: np.ndarray | int = -1) -> None:
        notes = np.zeros(cuts.shape[0], _NOTE)
        notes["kind"], notes["arc"] = kind, arcs
        self.cuts, self.notes = sparse.vstack([self.cuts, cuts], format="csr"), np.append(self.notes, notes)
        self.duals = np.append(self.duals, np.zeros(len(notes)))

    def forget_idle_cuts(self) -> None:
        own, on_cuts = np.split(self.duals, [self.own.shape[0]])
        self.notes["idle"] = np.where((on_cuts > 0) | (self.cuts @ self.values < _SLACK), 0, self.notes["idle"] + 1)
        kept = np.flatnonzero(self.notes["idle"] < _IDLE_ROUNDS)
        self.cuts, self.notes, self.duals = self.cuts[kept], self.notes[kept], np.append(own, on_cuts[kept])

    def improve(self, sweeps: int, step: float, budget: Budget) -> np.ndarray:
        """Sweep the rows, and return a running mean of the multipliers, which swings less than they do."""
        rows = sparse.vstack([self.own, self.cuts], format="csr")
        target, scaled = self.values - step * (self.costs - self.duals @ rows), step * self.duals
        layout = rows.indptr.astype(np.uint64), rows.indices.astype(np.uint32), rows.data.astype(np.int8)
        order, rests = np.arange(len(scaled)), np.zeros((len(scaled), 2), np.int8)
        mean = scaled.copy()
        for count in range(1, sweeps // _SWEEPS_AN_ORDER + 1):
            if budget.exhausted():
                break
            self.random.shuffle(order[0 if self.shuffles_all else self.own.shape[0] :])
            _sweep(*layout, self.n_equations, order, rests, scaled, target, self.values)
            mean += (scaled - mean) * (2 / (count + 1))
        self.duals = scaled / step
        return mean / step

    def prices(self, duals: np.ndarray) -> Prices:
        """Let each vertex take the cheapest of its ways, and each edge of its own, as the checker's `tree` does."""
        network, n, m = self.network, self.network.size, len(self.usable)
        duals[m // 2 :] = np.maximum(duals[m // 2 :], 0.0)
        duals[m // 2 : m // 2 + n - 1] = 0.0  # the ways keep these rows
        own, on_cuts = np.split(duals, [self.own.shape[0]])
        costs = np.concatenate([np.zeros(m), network.boundary, network.cost])
        size = costs + abs(own) @ abs(self.own) + on_cuts @ abs(self.cuts)
        count = np.bincount(np.append(self.own.indices, self.cuts.indices), minlength=len(costs))
        reduced = costs - own @ self.own - on_cuts @ self.cuts - sum_error(count + 6, size)
        chosen, boundary = reduced[2 * m :], reduced[m : 2 * m]
        entered = np.where(self.usable, reduced[:m] + chosen[network.head], np.inf)
        least = np.where(network.prize > 0, self.prize, np.minimum(chosen, 0.0))
        np.minimum.at(least, network.head, entered)
        least[self.root] = chosen[self.root]
        parts = np.concatenate([[network.base], least, np.minimum(np.minimum(boundary[::2], boundary[1::2]), 0.0)])
        bound = float(accurate_sum(parts) - sum_error(2, abs(parts).sum()))
        extra = (entered - least[network.head]) * (1 - sum_error(n + 2, 1.0))  # to be summed along a path
        cuts, on_passing = ForestCuts(network, self.usable, self.cuts), own[m // 2 + n - 1 :]
        multipliers = partial(_multipliers, cuts, self.notes, on_cuts, self.passing, on_passing, own[: m // 2])
        return Prices(bound, extra, np.maximum(boundary, 0.0), multipliers)


def _multipliers(
    cuts: ForestCuts,
    notes: np.ndarray,
    on_cuts: np.ndarray,
    passing: np.ndarray,
    on_passing: np.ndarray,
    flow: np.ndarray,
) -> Multipliers:
    forests, onward, paired = (np.flatnonzero(on_cuts * (notes["kind"] == kind)) for kind in (FOREST, ONWARD, PAIRED))
    items, order = cuts._replace(rows=cuts.rows[forests]).chained()
    values = np.concatenate([on_cuts[forests[order]], on_passing[on_passing > 0], on_cuts[onward], on_cuts[paired]])
    return Multipliers(values, items, passing[on_passing > 0], notes["arc"][onward], notes["arc"][paired], flow)


@kernel(allocates=False)
def _sweep(
    start: np.ndarray,
    columns: np.ndarray,
    signs: np.ndarray,
    n_equations: int,
    order: np.ndarray,
    rests: np.ndarray,
    duals: np.ndarray,
    target: np.ndarray,
    values: np.ndarray,
) -> None:
    """Take a Newton step on each row's multiplier, and then move the point to the clipped `target`."""
    for _ in range(_SWEEPS_AN_ORDER):
        for row in order:
            if rests[row, 0]:
                rests[row, 0] -= 1
                continue
            before, slope = 0.0, 0
            for entry in range(start[row], start[row + 1]):
                aim = target[columns[entry]]
                value = min(max(aim, 0.0), 1.0)
                before, slope = before + signs[entry] * value, slope + (value == aim)
            change = -before / max(slope, 1)
            change = change if row < n_equations else max(change, -duals[row])
            if change == 0:
                rests[row, 0], rests[row, 1] = rests[row, 1], min(rests[row, 1] + 1, _LONGEST_REST)
                continue
            after, rests[row, 1] = 0.0, 0
            for entry in range(start[row], start[row + 1]):
                target[columns[entry]] = aim = target[columns[entry]] + change * signs[entry]
                after += signs[entry] * min(max(aim, 0.0), 1.0)
            if before * after < 0 and abs(after) > _OVERSHOT * abs(before):
                back = change * after / (before - after)
                for entry in range(start[row], start[row + 1]):
                    target[columns[entry]] += back * signs[entry]
                change += back
            duals[row] += change
        for column in range(len(values)):
            moved = min(max(target[column], 0.0), 1.0) - values[column]
            target[column], values[column] = target[column] + moved, values[column] + moved
