"""In-face directions (Kolmogorov 2023): splitting a tree into children, and moving its atoms to them."""

import numpy as np

from polymrf.kernels import kernel
from polymrf.solvers.frank_wolfe.state import CACHED, Atoms, Scratch, State, edge_cost, list_piece

# Less weight than this is what rounding left behind.
_SLIVER = 1e-14
# Room that a child needs beyond its face's dimension: one more corner, the oracle's answer, and one to spare.
_EXTRA_ATOMS = 3


@kernel(allocates=False)
def regroup(state: State, first: int, end: int) -> bool:
    """Cut a tree below each node where all atoms and the oracle's answer agree, keeping every edge's marginal.

    A child gets new atoms if its nodes change, or if it has far more than its face's dimension. Return False,
    with nothing changed, if some child may need more room.
    """
    nodes, atoms, scratch = state.nodes, state.atoms, state.scratch
    members, plan, room = atoms.members, scratch.plan, atoms.labels.shape[1]
    for number in range(first, end):
        own, parent, member = plan[number - first], nodes[number].parent, members[number]
        own.head, own.stale = plan[parent - first].head if parent >= 0 and plan[parent - first].free else number, False
        own.free, own.dimension = member.label != atoms.labels[number, 0], 0
        # Most nodes are a child by themselves, with one atom, and stay so.
        if own.free or own.head != number or member.head != number or member.count > 1 or member.next >= 0:
            own.free |= _tally(nodes, number, first, atoms, scratch)
        if own.head != number:
            plan[own.head - first].dimension += own.dimension
        if own.head != member.head:
            plan[own.head - first].stale = plan[plan[member.head - first].head - first].stale = True
    for own in plan[: end - first]:
        if own.dimension + _EXTRA_ATOMS > room:
            return False
    for number in range(end - 1, first - 1, -1):
        own, member = plan[number - first], members[number]
        own.stale |= member.count >= min(room, 2 * (own.dimension + 2))
        member.head, member.free, member.next = own.head, own.free, -1
    for number in range(end - 1, first, -1):
        head = members[number].head
        if head != number:
            members[number].next, members[head].next = members[head].next, number
    for head in range(first, end):
        if members[head].head == head and plan[head - first].stale:
            piece = scratch.piece[: list_piece(members, head, scratch.piece)]
            _peel(nodes, piece, first, atoms, scratch)
            for atom in range(members[head].count):
                atoms.costs[head, atom] = piece_cost(state, piece, atom)
            scratch.work_done[CACHED] += len(piece) * members[head].count
    return True


@kernel(allocates=False, inline=True)
def _tally(nodes: np.ndarray, number: int, first: int, atoms: Atoms, scratch: Scratch) -> bool:
    """List the label pairs that have mass on the edge above a node, and return whether its own label varies."""
    head, parent, own = atoms.members[number].head, nodes[number].parent, scratch.plan[number - first]
    pairs, varies = scratch.pairs[number - first], False
    own.n_pairs = 0
    for atom in range(atoms.members[head].count):
        label, above = atoms.labels[number, atom], atoms.labels[parent, 0 if head == number else atom] * (parent >= 0)
        item, repeats = 0, False
        while item < own.n_pairs and (pairs[item].label != label or pairs[item].above != above):
            repeats |= pairs[item].above == above
            item += 1
        if item == own.n_pairs:
            pairs[item].label, pairs[item].above, pairs[item].mass = label, above, 0.0
            own.n_pairs += 1
            own.dimension += repeats
        pairs[item].mass += atoms.weights[head, atom]
        varies |= label != pairs[0].label
    return varies


@kernel(allocates=False, inline=True)
def _peel(nodes: np.ndarray, piece: np.ndarray, first: int, atoms: Atoms, scratch: Scratch) -> None:
    """Decompose a child's edge marginals greedily into atoms. Each empties a label pair, so there are few."""
    head, count, left = piece[0], 0, 1.0
    while left > _SLIVER and count + 1 < atoms.labels.shape[1]:
        amount = left
        for number in piece:
            own, pairs, heaviest = scratch.plan[number - first], scratch.pairs[number - first], 0.0
            for item in range(own.n_pairs):
                fits = number == head or pairs[item].above == atoms.labels[nodes[number].parent, count]
                if fits and pairs[item].mass > heaviest:
                    own.chosen, heaviest, atoms.labels[number, count] = item, pairs[item].mass, pairs[item].label
            amount = min(amount, heaviest)
        if amount <= _SLIVER:
            break
        for number in piece:
            scratch.pairs[number - first, scratch.plan[number - first].chosen].mass -= amount
        atoms.weights[head, count], left = amount, left - amount
        count += 1
    atoms.weights[head, 0] += left
    atoms.members[head].count = count


@kernel(allocates=False, inline=True)
def piece_cost(state: State, piece: np.ndarray, atom: int) -> float:
    """The cost of the edges above a child's nodes, under one atom or, for -1, the oracle's answer."""
    atoms, total = state.atoms, 0.0
    for number in piece:
        node = state.nodes[number]
        if atom < 0:
            label, above = atoms.members[number].label, atoms.members[node.parent].label
        else:
            label, above = atoms.labels[number, atom], atoms.labels[node.parent, 0 if number == piece[0] else atom]
        total += edge_cost(state, state.costs.scaled, node, label, above)
    return total
