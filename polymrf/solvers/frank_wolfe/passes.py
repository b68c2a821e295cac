"""Block-coordinate Frank-Wolfe (Lacoste-Julien et al. 2013), and the move from one proximal centre to the next."""

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.atomics import observe
from polymrf.kernels.lanes import Lanes, first_lane, load, splat, store, total
from polymrf.solvers.frank_wolfe.blocks import Blocks
from polymrf.solvers.frank_wolfe.children import piece_cost, regroup
from polymrf.solvers.frank_wolfe.mixtures import descend
from polymrf.solvers.frank_wolfe.oracles import face_oracle, mark_unsettled, table_oracle, tree_oracle
from polymrf.solvers.frank_wolfe.state import CACHED, IN_FACE, Atoms, Point, State, list_piece, multipliers

# Cheap passes end after this many, at this multiple of the oracles' work, or at this share of the gap at stake.
_CHEAP_PASSES, _CHEAP_BUDGET, _CHEAP_GOAL = 3, 4, 1 / 30


@kernel(allocates=False)
def oracle_pass(
    state: State, blocks: Blocks, resume: int, in_face: bool, whole: bool, answers: np.ndarray
) -> tuple[int, float]:
    """Call the oracles of the model's blocks from `resume` on. Return the first that needs more room, and the gap.

    Given `answers`, only note there the cost of each oracle's answer, so that all see the same multipliers.
    """
    costs, nodes, point, atoms, scratch, _ = state
    members, gap, n_blocks = atoms.members, 0.0, blocks.n_trees + len(costs.factor_table)
    for block in range(resume, n_blocks):
        if observe(costs.halt, 0):
            break
        first, end = blocks.start[block], blocks.start[block + 1]
        if block < blocks.n_trees:
            if in_face and not (mark_unsettled(state, first, end, whole) or whole):
                continue
            cost = tree_oracle(state, first, end, whole)
        else:
            cost = table_oracle(state, costs.pool[costs.factor_table[block - blocks.n_trees] :], first, end)
        if len(answers):
            answers[block] = cost
        elif in_face and block < blocks.n_trees:
            if not regroup(state, first, end):
                return block, gap
            for head in range(first, end):
                if members[head].head == head and members[head].free:
                    piece = scratch.piece[: list_piece(members, head, scratch.piece)]
                    gap += descend(nodes, piece, piece_cost(state, piece, np.int64(-1)), point, atoms, scratch)
        elif members[first].count == atoms.labels.shape[1]:
            return block, gap
        else:
            piece = scratch.piece[: list_piece(members, first, scratch.piece)]
            gap += descend(nodes, piece, cost, point, atoms, scratch)
    return -1, gap


@kernel(allocates=False)
def cheap_passes(state: State, blocks: Blocks, in_face: bool, mixed: np.ndarray, at_stake: float, reads: int) -> None:
    """Revisit the pieces whose heads are `mixed`, with their in-face oracles or their cached atoms alone."""
    costs, nodes, point, atoms, scratch = state[:5]
    done, room = scratch.work_done, atoms.labels.shape[1]
    budget = done[IN_FACE] + done[CACHED] + _CHEAP_BUDGET * reads
    for _ in range(_CHEAP_PASSES):
        gap = 0.0
        for head in mixed:
            count, cost, block = atoms.members[head].count, np.inf, nodes[head].block
            if count > 1 and not observe(costs.halt, 0):
                piece = scratch.piece[: list_piece(atoms.members, head, scratch.piece)]
                if in_face and block < blocks.n_trees and count < room and len(piece) > 2:
                    cost = face_oracle(state, piece, blocks.start[block])
                gap += descend(nodes, piece, cost, point, atoms, scratch)
        if gap <= _CHEAP_GOAL * at_stake or done[IN_FACE] + done[CACHED] > budget:
            break


@kernel(allocates=False)
def disagreement(nodes: np.ndarray, point: Point, previous: np.ndarray, lanes: Lanes) -> tuple[float, float]:
    """Return the squared distance of the copies from their mean, and its product with the multipliers' last move."""
    squares = along = splat(0.0, previous, lanes)
    for node in nodes:
        for label in range(0, node.size, len(lanes)):
            apart, answer = multipliers(point, node, label, lanes)
            squares = squares + apart * apart
            along = along + apart * (answer - load(previous, node.start + label, lanes))
    return first_lane(total(squares)), first_lane(total(along))


@kernel(allocates=False)
def extrapolate(nodes: np.ndarray, point: Point, previous: np.ndarray, momentum: float, lanes: Lanes) -> None:
    """Put the centre past the proximal step's answer, which becomes `previous`."""
    share = splat(momentum, previous, lanes)
    for node in nodes:
        for label in range(0, node.size, len(lanes)):
            own, answer = node.start + label, multipliers(point, node, label, lanes)[1]
            store(point.centre, own, answer + share * (answer - load(previous, own, lanes)))
            store(previous, own, answer)


@kernel(allocates=False)
def recount(nodes: np.ndarray, point: Point, atoms: Atoms) -> None:
    """Add the atoms up into masses afresh, which clears the drift of many small steps."""
    point.mass[:] = point.total[:] = 0.0
    for number, node in enumerate(nodes):
        head = atoms.members[number].head
        for atom in range(atoms.members[head].count):
            point.mass[node.start + atoms.labels[number, atom]] += atoms.weights[head, atom]
            point.total[node.shared + atoms.labels[number, atom]] += atoms.weights[head, atom]
