"""A binary submodular graph as one minimum cut (Greig, Porteous and Seheult 1989), which a warm start repairs.

New unary costs change only their own nodes' excesses, so the flow and the search trees are kept (Kohli and Torr 2007).
"""

import threading
from dataclasses import replace

import numpy as np

from polymrf.evidence.flow_duals import Flow, FlowDuals, Patch
from polymrf.graphs.posiform import is_submodular, posiform
from polymrf.kernels import kernel
from polymrf.kernels.arcs import MAX_SIZE
from polymrf.kernels.hints import unchecked
from polymrf.kernels.search_trees import CLOCK, Network, Region, mark_change, reroot
from polymrf.kernels.sums import CHUNK
from polymrf.model import FactorGraph
from polymrf.model.ledger import Ledger
from polymrf.solvers.core.run import Run
from polymrf.solvers.flow.blocks import flow_by_blocks, maximise
from polymrf.solvers.flow.tally import COLUMNS, Capacities, Tally, inflow, node_costs, totals, update

_OLDEST_CLOCK = 2**30  # the trees' stamps have 31 bits
_MOST_PATCHES = 1000


class GraphCut:
    """A residual network, shared by a line of results. It follows whichever of them is the next warm start.

    Their bounds and labels do not rest on it, as each has its own `Flow`.
    """

    def __init__(self, graph: FactorGraph, ledger: Ledger) -> None:
        n, m, chunks = graph.n_variables, graph.n_pairs, len(ledger.stamps)
        self.stamps, self.lock = ledger.stamps, threading.Lock()
        self.capacities, self.moved = _capacities(graph, ledger)
        first, arcs, nodes = np.empty(n + 1, np.uint32), np.empty((2 * m, 2), np.uint32), np.empty((n, 8), np.int32)
        self.network = Network(np.empty(n), first, arcs, np.empty(2 * m), np.empty(m), nodes, np.empty(chunks, bool))
        self.tally = Tally(np.empty((n, 2)), np.empty(n, np.int8), np.empty((chunks, COLUMNS)))
        self.flow = Flow(np.empty(m))
        self.region: Region | None = None  # while the flow is maximal, and the trees are whole


def graph_cut(run: Run) -> bool:
    """Offer a minimum cut and the flow that proves it, and say so, if the graph is binary and submodular."""
    graph, start = run.graph, run.warm_start
    if (ledger := graph.ledger) is None:
        return False
    cut = start.cut if isinstance(start, FlowDuals) and start.is_for(graph) else None
    if cut is not None and cut.lock.acquire(blocking=False):
        try:
            if cut.region is not None and cut.region.state[CLOCK] < _OLDEST_CLOCK:
                _go_on(run, cut, ledger)
                _offer(run, cut)
                if run.should_stop():  # or else a penalty that is gone may have left its rounding in the flow
                    return True
        finally:
            cut.lock.release()
    if max(graph.n_variables, graph.n_pairs) > MAX_SIZE or (len(ledger.pairs.least) and not is_submodular(graph)):
        return False
    cut = GraphCut(graph, ledger)
    region = flow_by_blocks(run, cut.network, cut.capacities, cut.tally, cut.flow.base)
    _settle(cut)
    cut.region = region
    _offer(run, cut)
    return True


def _capacities(graph: FactorGraph, ledger: Ledger) -> tuple[Capacities, np.ndarray | None]:
    """Also return the costs that the posiform moved from each pair to its first variable, if any."""
    pairs, least, edge_start = graph.pairs, ledger.pairs.least, np.empty(len(ledger.stamps) + 1, np.int64)
    _find_edge_starts(pairs.ends, edge_start)
    if not len(least):
        return Capacities(pairs, graph.tables, least, np.zeros((0, 2)), pairs.weight, pairs.weight, edge_start), None
    moved = np.empty((graph.n_pairs, 2))
    form = posiform(replace(graph, unary=np.zeros(len(graph.unary))), "Max-flow", moved=moved)
    forward, backward = form.penalty.T.copy()
    return Capacities(pairs, graph.tables, least, form.unary, forward, backward, edge_start), moved


def _go_on(run: Run, cut: GraphCut, ledger: Ledger) -> None:
    region, cut.region = cut.region, None  # an exception must not leave a network that looks whole
    assert region is not None
    network, capacities, tally = cut.network, cut.capacities, cut.tally
    suspects = (ledger.stamps != cut.stamps).nonzero()[0]
    changed = np.empty(CHUNK * len(suspects), np.int64)
    finished = _take_costs(network, capacities, tally, region, run.graph.unary, suspects, changed)
    finished = finished and maximise(run, network, capacities, region)
    _settle(cut)
    cut.stamps, cut.region = ledger.stamps, region if finished else None


def _settle(cut: GraphCut) -> None:
    """Bring the tally and the results' flow up to date with the network."""
    patch = Patch(*_changed_flows(cut.network, cut.capacities.edge_start))
    update(cut.network, cut.capacities, cut.tally)
    base, patches, patched = cut.flow
    if patched + len(patch.values) < len(base) and len(patches) < _MOST_PATCHES:
        cut.flow = Flow(base, (*patches, patch), patched + len(patch.values))
    else:
        cut.flow = Flow(cut.network.flow.copy())


def _offer(run: Run, cut: GraphCut) -> None:
    graph = run.graph
    energy, excess, bound = totals(cut.tally.rows, graph.constant)
    if bound < np.inf:  # arc consistency proves the rest, in a way that certificates can follow
        run.offer_bound(bound, "max-flow", FlowDuals.of(graph, cut.moved, cut.flow, bound, cut))
        labels = np.empty(graph.n_variables, np.int64)
        _widen(cut.tally.labels, labels)
        run.offer_labels(labels, (energy, excess))
    run.record()


@kernel(allocates=False)
def _widen(labels: np.ndarray, out: np.ndarray) -> None:
    """Copy, a few times faster than numpy's `astype`, which would be much of a warm start's time."""
    for node in range(len(labels)):
        out[node] = labels[node]


@kernel(allocates=False)
def _find_edge_starts(ends: np.ndarray, edge_start: np.ndarray) -> None:
    """Search by bisection, all chunks in step so that their cache misses overlap."""
    edge_start[:], step = 0, 1
    while 2 * step <= len(ends):
        step *= 2
    while step:
        for chunk in range(len(edge_start)):
            trial = edge_start[chunk] + step
            if trial <= len(ends):
                edge_start[chunk] += step * (unchecked(ends, 2 * trial)[-2] < chunk * CHUNK)
        step //= 2


@kernel(allocates=False)
def _take_costs(
    network: Network,
    capacities: Capacities,
    tally: Tally,
    region: Region,
    unary: np.ndarray,
    suspects: np.ndarray,
    changed: np.ndarray,
) -> bool:
    """Bring in the costs that differ in the suspected chunks. Say whether every node has a label that it may take."""
    count, feasible = 0, True
    for chunk in suspects:
        for node in range(chunk * CHUNK, min((chunk + 1) * CHUNK, len(tally.labels))):
            if unary[2 * node] != tally.unary[node, 0] or unary[2 * node + 1] != tally.unary[node, 1]:
                tally.unary[node, 0], tally.unary[node, 1] = unary[2 * node], unary[2 * node + 1]
                zero, one = node_costs(capacities, tally, node)
                # From the flow, as a difference of costs would keep the rounding of a penalty that is gone.
                network.excess[node] = one - zero + inflow(network, np.uint32(node))[0]
                mark_change(network.marks, node)
                changed[count], count, feasible = node, count + 1, feasible and min(zero, one) < np.inf
    if feasible:
        reroot(network, region, changed[:count])
    return feasible


@kernel
def _changed_flows(network: Network, edge_start: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the flows in the chunks that are marked, as a `Patch`."""
    chunks, flow = np.flatnonzero(network.marks), unchecked(network.flow, 0)
    starts = edge_start[chunks]
    sizes = edge_start[chunks + 1] - starts
    values, place = np.empty(sizes.sum()), 0
    for run in range(len(chunks)):
        start, out = starts[run], unchecked(values, place)
        for edge in range(sizes[run]):
            out[edge] = flow[start + edge]
        place += sizes[run]
    return starts, sizes, values
