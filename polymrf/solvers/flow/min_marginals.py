"""The min-marginals of a binary submodular graph, by one flow that is repaired for each variable (Kohli and Torr 2008).

Forcing a node to the other side of the cut lets more flow through, and that is what its other label costs. Capacities
are rounded down to a fixed point first, so no error builds up in the flow however often it is repaired. The least cuts
are then lower bounds, and exceed those by at most all that was rounded off.
"""

import math

import numpy as np

from polymrf.evidence import Argument
from polymrf.graphs.posiform import Posiform, posiform
from polymrf.kernels import kernel
from polymrf.kernels.arcs import signed_arcs
from polymrf.kernels.maxflow import UNLIMITED, push_flow
from polymrf.kernels.search_trees import CLOCK, FREE, Network, Region, plant, reroot, search
from polymrf.kernels.sums import CHUNK_BITS, accurate_sum
from polymrf.kernels.threads import run_together
from polymrf.rounding import EXACT_BELOW, ROUNDING_GAP, negligible_gap, sum_error
from polymrf.solvers.core.run import Run

_CLAMP = 2.0**52  # units; eight times all that a node's edges can carry
_STEPS_A_POLL, _SECONDS_A_POLL, _OLDEST_CLOCK = 10**8, 0.02, 2**30
_WORTH_A_THREAD = 2**13  # nodes
_MERE_ROUNDING = 1e-9  # of the excess. Only infinite pairwise costs make the loss nearly so large


def cut_min_marginals(run: Run, window: float = math.inf) -> tuple[np.ndarray, np.ndarray, bool] | None:
    """Offer a least cut. Return bounds on the least excess with each label, and whether all are as near as is wanted.

    They are wanted to within rounding, but only up to a `window` above the optimum, which can save most of the flow.
    The graph must be binary and pairwise. Return None if it is not submodular, or if no cut is found in time.
    """
    graph, form = run.graph, posiform(run.graph, "Max-flow")
    if form.penalty[form.flips].any() or form.unary.min(axis=1).max() == np.inf:
        return None
    cut = _FixedPoint(form)
    excess, residual, flow = cut.excess.copy(), cut.capacity.copy(), np.zeros(graph.n_pairs)
    sides, flips = np.empty(graph.n_variables, np.int8), np.zeros(graph.n_pairs, bool)
    while not push_flow(excess, form.edges, flips, residual, flow, sides, _STEPS_A_POLL + 100 * len(flow))[1]:
        if run.exhausted():
            return None
    labels = np.where(cut.outweighs, form.unary.argmin(axis=1), sides & 1)
    run.offer_labels(np.minimum(labels, graph.n_labels - 1))

    # NaN marks the nodes that are yet to be clamped. A free node can take either side, and a forbidden label neither.
    extra = np.where((sides == FREE) | (cut.surplus.max(axis=1) == np.inf), 0.0, np.nan)
    force = min(np.ceil((1.01 * window + 4 * cut.loss + _MERE_ROUNDING * run.excess) / cut.unit) + 1, _CLAMP)
    threads = max(min(run.threads, len(extra) // _WORTH_A_THREAD), 1)
    shares = np.array_split(np.flatnonzero(np.isnan(extra)), 4 * threads)[::-1]
    with run.executor() as executor:
        run_together(
            lambda _: _clamp_shares(run, form.edges, excess, residual, labels, force, shares, extra), threads, executor
        )

    is_other = np.arange(2) != labels[:, None]
    values = cut.value(labels) + cut.surplus + cut.unit * is_other * np.nan_to_num(extra)[:, None]
    lower = np.where(values >= cut.forbidden, np.inf, values)
    upper = np.where(is_other & ~(extra < force)[:, None], np.inf, lower + cut.loss)
    if not (graph.integral and cut.unit <= 1 and 4 * graph.totals.spread < EXACT_BELOW):
        error = sum_error(
            np.bincount(form.edges.ravel(), minlength=1).max() + 12, 1.0
        )  # the posiform's, and these sums'
        lower, upper = lower * (1 - error), upper * (1 + error)
    run.offer_bound(float(lower[0].min()), "max-flow", Argument.SEARCH)
    is_fine = _is_mere_rounding(cut.loss, run)
    present = np.arange(2) < graph.n_labels[:, None]
    return lower[present], upper[present], bool(is_fine and not np.isnan(extra).any())


def _is_mere_rounding(loss: float, run: Run) -> bool:
    """Penalties on pairs make the unit coarse, and must not make a wide bracket pass for exact."""
    graph, spread = run.graph, run.graph.extremes.spread
    usual = float(np.median(spread[spread > 0])) if loss > _MERE_ROUNDING * run.excess and spread.any() else 0.0
    is_small = loss <= max(_MERE_ROUNDING * run.excess, ROUNDING_GAP * graph.n_terms * usual)
    return is_small and loss <= negligible_gap(math.inf, graph.cost_step)


class _FixedPoint:
    """A posiform in whole units. A cut that costs `forbidden` or more pays an infinite cost."""

    def __init__(self, form: Posiform) -> None:
        self._edges, self.forbidden = form.edges, math.inf
        penalty, n = form.penalty, len(form.unary)
        if penalty.max(initial=0.0) == np.inf:
            total = sum(part.sum(where=part < np.inf) for part in (form.unary, penalty))
            self.forbidden = 2 * float(total) or 1.0
            penalty = np.minimum(penalty, 2 * self.forbidden)
        reach = np.bincount(form.edges.ravel(), penalty.sum(axis=1).repeat(2), n)
        self.unit = max(2.0 ** math.frexp(8 * reach.max() / _CLAMP)[1], 2.0**-1000) if reach.any() else 2.0**-1000
        least = form.unary.min(axis=1)
        # A node whose cost outweighs its edges keeps its side unless it is clamped itself, and only then pays the rest.
        above = form.unary - least[:, None]
        self.outweighs = above.max(axis=1) > 2 * reach
        kept = np.floor(np.minimum(above, 2 * reach[:, None]) / self.unit)
        self.surplus, self.excess = above - kept * self.unit, kept[:, 1] - kept[:, 0]
        self.capacity, self._floor = np.floor(penalty / self.unit), accurate_sum(least)
        lost = (penalty - self.capacity * self.unit).max(axis=1, initial=0.0)
        self.loss = 2 * float(lost.sum() + self.surplus[~self.outweighs].sum())

    def value(self, labels: np.ndarray) -> float:
        first, second = labels[self._edges.T]
        cut = np.flatnonzero(first != second)
        paid = np.append(np.maximum(self.excess * (2 * labels - 1), 0.0), self.capacity[cut, first[cut]])
        return self._floor + self.unit * accurate_sum(paid)


def _clamp_shares(
    run: Run,
    edges: np.ndarray,
    excess: np.ndarray,
    residual: np.ndarray,
    labels: np.ndarray,
    force: float,
    shares: list[np.ndarray],
    extra: np.ndarray,
) -> None:
    """Take lists of nodes until none is left, and clamp them in a copy of the residual network."""
    n, flips = len(excess), np.zeros(len(edges), bool)
    (first, arcs), marks = signed_arcs(n, edges, flips), np.zeros((n >> CHUNK_BITS) + 1, bool)
    flow, trees, rings = np.zeros(len(edges)), np.empty((n, 8), np.int32), np.empty((2, n + 1), np.uint32)
    network = Network(excess.copy(), first, arcs, residual.flatten(), flow, trees, marks)
    region = Region(0, n, rings[0], rings[1], np.full(3, _OLDEST_CLOCK))
    nodes, count = labels[:0], 16
    while not run.exhausted():
        try:
            nodes = nodes if len(nodes) else shares.pop()
        except IndexError:
            return
        if region.state[CLOCK] >= _OLDEST_CLOCK:
            plant(network, region, edges, flips, 0, True)
            search(network, region, UNLIMITED)
        started = run.elapsed
        _clamp(network, region, labels, force, nodes[:count], extra)
        nodes, count = nodes[count:], 2 * count if run.elapsed - started < _SECONDS_A_POLL else max(count // 2, 1)


@kernel(allocates=False)
def _clamp(
    network: Network, region: Region, labels: np.ndarray, force: float, nodes: np.ndarray, extra: np.ndarray
) -> None:
    """Make each node pay `force` for its label, and write by how much that raises the least cut."""
    for place, node in enumerate(nodes):
        push, held = force * (2 * labels[node] - 1), abs(network.excess[node])
        extra[node] = force
        for turn in range(2 if held < force else 0):
            network.excess[node] += -push if turn else push
            reroot(network, region, nodes[place : place + 1])
            added = search(network, region, np.int64(UNLIMITED))[0]
            extra[node] = extra[node] if turn else held + added
