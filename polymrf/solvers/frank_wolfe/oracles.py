"""Min-oracles. Each leaves its labelling in the members' `label`, and returns that labelling's own cost."""

from typing import Any

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.convolution import min_convolve, source_start
from polymrf.kernels.forms import SCALED_ROWS, TILES
from polymrf.kernels.lanes import load, store
from polymrf.solvers.frank_wolfe.state import FORBIDDEN, IN_FACE, WHOLE, State, edge_cost, multiplier, multipliers

# Less mass than this on a label is what rounding left behind.
_NO_MASS = 1e-13


@kernel(allocates=False)
def tree_oracle(state: State, first: int, end: int, whole: bool) -> float:
    """Dynamic programming (Viterbi): pass messages up to the root, and read the labels on the way down.

    Unless `whole`, this is an in-face oracle: only `unsettled` nodes may leave their label, and
    the cost that is returned covers only the edges above those.
    """
    costs, nodes, point, atoms, scratch, lanes = state
    members, belief, base, width, reads = atoms.members, scratch.belief, nodes[first].start, len(lanes), 0
    for number in range(first, end):
        node = nodes[number]
        for label in range(0, node.size * (whole or members[number].unsettled), width):
            store(belief, node.start - base + label, multipliers(point, node, label, lanes)[1])
    for number in range(end - 1, first, -1):
        node, member = nodes[number], members[number]
        parent = nodes[node.parent]
        if whole or (member.unsettled and members[node.parent].unsettled):
            _send_up(state, node, parent, base)
            reads += node.n_labels * (parent.n_labels if costs.edges[node.edge].form in (TILES, SCALED_ROWS) else 1)
        elif members[node.parent].unsettled:
            for above in range(parent.n_labels):
                belief[parent.start - base + above] += edge_cost(state, costs.scaled, node, member.label, above)
            reads += parent.n_labels
    total = 0.0
    for number in range(first, end):
        node, above, best, paid = nodes[number], members[nodes[number].parent].label, np.inf, 0.0
        for label in range(node.n_labels * (whole or members[number].unsettled)):
            value, reads = belief[node.start - base + label], reads + 1
            if value < best:
                cost = edge_cost(state, costs.scaled, node, label, above)
                if value + cost < best:
                    best, paid, members[number].label = value + cost, cost, label
        total += paid
    scratch.work_done[WHOLE if whole else IN_FACE] += reads
    return total


@kernel(allocates=False, inline=True)
def _send_up(state: State, node: Any, parent: Any, base: int) -> None:
    """Add a node's message to its parent's belief, and note what the edge then moves to its first variable."""
    pool, scaled, scratch, lanes = state.costs.pool, state.costs.scaled, state.scratch, state.lanes
    belief, work, links, own, width = scratch.belief, scratch.work, scratch.links, node.start - base, len(lanes)
    edge, size, other = state.costs.edges[node.edge], np.int64(node.size), np.int64(parent.size)
    for label in range(0, size, width):
        store(work, source_start(work) + label, load(belief, own + label, lanes))
    lowest = min_convolve(edge, pool, scaled, node.second, work, size, links, node.link, other, FORBIDDEN, lanes)
    for label in range(0, other, width):
        above = parent.start - base + label
        store(belief, above, load(belief, above, lanes) + load(links, node.link + label, lanes))
    for label in range(0, 0 if node.second else size, width):
        store(links, node.link + label, lowest - load(belief, own + label, lanes))


@kernel(allocates=False, inline=True)
def mark_unsettled(state: State, first: int, end: int, afresh: bool) -> bool:
    """Mark a tree's nodes whose variable's copies do not all have one label, and return whether any is marked."""
    nodes, point, atoms, some = state.nodes, state.point, state.atoms, False
    for number in range(first, end):
        node, member = nodes[number], atoms.members[number]
        member.label = atoms.labels[number, 0]
        torn = node.share * point.total[node.shared + member.label] < 1 - _NO_MASS
        member.unsettled = torn or (member.unsettled and not afresh)
        some |= member.unsettled
    return some


@kernel(allocates=False)
def table_oracle(state: State, table: np.ndarray, first: int, end: int) -> float:
    """Try every entry of a higher-order table, whose nodes are those from `first` to `end`."""
    nodes, members, point, scratch = state.nodes[first:end], state.atoms.members[first:end], state.point, state.scratch
    links, labels, last = scratch.links, scratch.counters[0], len(nodes) - 1
    for axis, node in enumerate(nodes):
        labels[axis] = 0
        for label in range(node.n_labels):
            links[node.link + label] = -multiplier(point, node, label)
    # `before[axis]` sums the earlier axes afresh, as taking a forbidden label's multiplier back would lose the rest.
    before, row, axis, best, choice = scratch.belief, 0, 0, np.inf, 0
    before[0] = 0.0
    while axis >= 0:
        for later in range(axis, last):
            before[later + 1] = before[later] - links[nodes[later].link + labels[later]]
        for label in range(nodes[last].n_labels):
            value = table[row + label] + before[last] - links[nodes[last].link + label]
            if value < best:
                best, choice = value, row + label
        row, axis = row + nodes[last].n_labels, last - 1
        while axis >= 0 and labels[axis] + 1 == nodes[axis].n_labels:
            labels[axis] = 0
            axis -= 1
        labels[axis] += 1
    scratch.work_done[WHOLE] += row
    cost = table[choice]
    for axis in range(last, -1, -1):
        choice, members[axis].label = divmod(choice, nodes[axis].n_labels)
    return cost


@kernel(allocates=False, inline=True)
def face_oracle(state: State, piece: np.ndarray, first: int) -> float:
    """Minimise over one child of the tree that starts at node `first`, using only the labels that have mass."""
    costs, nodes, point, atoms, scratch, _ = state
    belief, support, members, used, reads = scratch.belief, scratch.support, atoms.members, 0, 0
    begin, finish = scratch.counters[0], scratch.counters[1]
    for number in piece:
        node, fixed, free = nodes[number], atoms.labels[number, 0], members[number].free
        begin[number - first] = used
        for label in range(0 if free else fixed, node.n_labels if free else fixed + 1):
            if point.mass[node.start + label] > _NO_MASS:
                support[used], belief[used] = label, multiplier(point, node, label)
                used += 1
        finish[number - first] = used
    for number in piece[:0:-1]:
        node = nodes[number]
        for above in range(begin[node.parent - first], finish[node.parent - first]):
            best = np.inf
            for own in range(begin[number - first], finish[number - first]):
                cost = edge_cost(state, costs.scaled, node, support[own], support[above])
                best = min(best, belief[own] + cost)
                reads += 1
            belief[above] += best
    total = 0.0
    for number in piece:
        node, best, paid = nodes[number], np.inf, 0.0
        given = atoms.labels[node.parent, 0] if number == piece[0] else members[node.parent].label
        for own in range(begin[number - first], finish[number - first]):
            cost = edge_cost(state, costs.scaled, node, support[own], given)
            if belief[own] + cost < best:
                best, paid, members[number].label = belief[own] + cost, cost, support[own]
        total += paid
    scratch.work_done[IN_FACE] += reads + used
    return total
