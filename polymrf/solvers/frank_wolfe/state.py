"""The arrays that the kernels share. Costs are in units of the fixed-point scale."""

from typing import Any, NamedTuple

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.convolution import cost_at_distance
from polymrf.kernels.forms import SCALED_ROWS, TILES
from polymrf.kernels.hints import peek
from polymrf.kernels.lanes import Lanes, load, splat
from polymrf.kernels.scaled import ScaledTables, scaled_cost
from polymrf.solvers.dual.trws.fixed_point import Costs

# The multiplier of a forbidden or padding label. The scale keeps all costs below 2^44.
FORBIDDEN = 2.0**70

# What `Scratch.work_done` counts: costs read by whole oracles, by in-face oracles, and from cached atoms.
WHOLE, IN_FACE, CACHED = range(3)

# A piece is a block, or a child: what is left of a tree once it is cut below every node that has one label.
MEMBER = np.dtype(
    [
        ("head", np.int32),  # the first node of its piece
        ("next", np.int32),  # in its piece, or -1
        ("count", np.int32),  # at a head: how many atoms the piece has
        ("label", np.int32),  # the latest oracle's answer
        ("unsettled", np.bool_),  # whether its variable has been fractional since the last whole oracles
        ("free", np.bool_),  # whether its piece may change its label
    ],
    align=True,
)

# A node's piece once its tree is regrouped, and a label pair that has mass on the edge above it.
PLAN = np.dtype(
    [(name, np.int32) for name in ("head", "n_pairs", "chosen", "dimension")]
    + [("free", np.bool_), ("stale", np.bool_)],
    align=True,
)
PAIR = np.dtype([("label", np.int32), ("above", np.int32), ("mass", np.float64)], align=True)


class Point(NamedTuple):
    """A point of the proximal step's dual. Its gradient is ``centre + step * (mass - share * total)``."""

    centre: np.ndarray
    mass: np.ndarray
    total: np.ndarray  # of the copies' masses
    step: float  # the proximal step's length


class Atoms(NamedTuple):
    """Each piece's mixture of labellings: atom a gives a node ``labels[node, a]``."""

    members: np.ndarray
    labels: np.ndarray
    weights: np.ndarray  # [head, a]
    costs: np.ndarray  # [head, a]


class Scratch(NamedTuple):
    belief: np.ndarray  # by label of a tree's nodes, or by node of a table
    support: np.ndarray  # likewise
    work: np.ndarray  # for a convolution
    links: np.ndarray  # multipliers as `LocalDuals` has them, left by the whole oracles
    piece: np.ndarray  # the nodes of one piece
    counters: np.ndarray  # (2, nodes of a block)
    plan: np.ndarray  # of PLAN, by node of a tree
    pairs: np.ndarray  # of PAIR, [node of a tree, pair]
    scores: np.ndarray  # by atom
    work_done: np.ndarray


class State(NamedTuple):
    costs: Costs
    nodes: np.ndarray
    point: Point
    atoms: Atoms
    scratch: Scratch
    lanes: Lanes


@kernel(allocates=False, inline=True)
def multiplier(point: Point, node: Any, label: int) -> float:
    apart = peek(point.mass, node.start + label) - node.share * peek(point.total, node.shared + label)
    return peek(point.centre, node.start + label) + point.step * apart


@kernel(allocates=False, inline=True)
def multipliers(point: Point, node: Any, first: int, lanes: Lanes) -> tuple[Any, Any]:
    """For a vector of labels, return how far the node's masses are from the copies' mean, and its multipliers."""
    mean = splat(node.share, point.mass, lanes) * load(point.total, node.shared + first, lanes)
    apart = load(point.mass, node.start + first, lanes) - mean
    return apart, load(point.centre, node.start + first, lanes) + splat(point.step, point.mass, lanes) * apart


@kernel(allocates=False, inline=True)
def edge_cost(state: State, scaled: ScaledTables | None, node: Any, label: int, above: int) -> float:
    """The cost between a node with `label` and its parent with the label `above`. A root has none."""
    if node.parent < 0:
        return 0.0
    edge, pool, width = state.costs.edges[node.edge], state.costs.pool, len(state.lanes)
    row, column, size = (above, label, node.size) if node.second else (label, above, state.nodes[node.parent].size)
    if scaled is not None and edge.form >= SCALED_ROWS:
        return scaled_cost(edge, scaled, row, column, size)
    if edge.form != TILES:
        return cost_at_distance(edge, pool, abs(label - above), width)
    tile = edge.table * width + (row & -width) * size + (column & -width) * width
    return peek(pool, tile + (row & (width - 1)) * width + (column & (width - 1)))


@kernel(allocates=False, inline=True)
def list_piece(members: np.ndarray, head: int, piece: np.ndarray) -> int:
    """Write a piece's nodes to `piece`, parents first, and return how many there are."""
    size, node = 0, np.int64(head)
    while node >= 0:
        piece[size], node = node, members[node].next
        size += 1
    return size
