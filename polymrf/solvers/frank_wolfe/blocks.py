"""Cutting a model into blocks that each have a min-oracle: trees of pairs, higher-order tables and users' terms."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from polymrf.arrays import starts_of
from polymrf.kernels import kernel
from polymrf.kernels.buckets import bucket_order
from polymrf.model.constraints import Distinct
from polymrf.solvers.dual.trws.passing import MessagePassing
from polymrf.solvers.frank_wolfe.attached import Attached

LARGEST_TREE = 32
# Past this many edges a variable, optima tend to be fractional throughout, and big trees need too many atoms.
_CROWDED, _LARGEST_CROWDED_TREE = 5, 8
_LARGEST_MATCHING_TREE = 4  # an all-different constraint spreads the mass over more labels still
# A forest takes few of a hub's edges, so peeling them all together would take quadratic time.
_EDGES_IN_A_BATCH = 128

# A node is one block's copy of a variable. In a tree it comes after its parent.
NODE = np.dtype(
    [
        ("start", np.int64),  # of its labels, in arrays with a copy for each block
        ("shared", np.int64),  # of its labels, in arrays with one copy
        ("link", np.int64),  # where the multipliers of its edge, or of its link to a table, go
        ("share", np.float64),  # one over the variable's number of copies
        ("variable", np.int64),
        ("size", np.int32),  # the number of labels, padded to whole vectors
        ("n_labels", np.int32),
        ("parent", np.int32),  # or -1
        ("edge", np.int32),  # to the parent, among the packed costs
        ("block", np.int32),
        ("second", np.bool_),  # whether it is that edge's second variable
    ],
    align=True,
)


class Blocks(NamedTuple):
    """Block b has ``nodes[start[b]:start[b + 1]]``. Trees come first, then tables, then users' terms."""

    nodes: np.ndarray
    start: np.ndarray
    n_trees: int


def blocks_of(passing: MessagePassing, terms: Sequence[Attached]) -> Blocks:
    """Cover the pairs by trees; on a grid these are runs of rows and columns.

    A constraint never holds a variable's only copy, where the proximal step would have no curvature.
    """
    graph, layout = passing.graph, passing.layout
    n, ends = graph.n_variables, graph.pairs.ends[layout.pair]
    others = np.concatenate([graph.factors.scope, *(term.scope for term in terms)])
    holders = [term.scope for term in terms if term.constraint is None]
    alone = np.flatnonzero(np.bincount(np.concatenate([ends.ravel(), graph.factors.scope, *holders]), minlength=n) == 0)
    largest = LARGEST_TREE if len(ends) <= _CROWDED * n else _LARGEST_CROWDED_TREE
    if any(isinstance(term.constraint, Distinct) and 2 * len(term.scope) > n for term in terms):
        largest = _LARGEST_MATCHING_TREE
    variable, parent, edge, tree_sizes = _rooted(n, ends, _tree_numbers(n, ends, largest, passing.poll))
    passing.poll()
    variables = np.concatenate([variable, alone, others])
    sizes = np.r_[tree_sizes, np.ones(len(alone)), graph.factors.arity, [len(term.scope) for term in terms]].astype(int)

    nodes, position = np.zeros(len(variables), NODE), layout.schedule.position[variables]
    nodes["variable"], nodes["n_labels"], nodes["parent"] = variables, graph.n_labels[variables], -1
    nodes["shared"], nodes["size"] = layout.spans.unary[position], np.diff(layout.spans.unary)[position]
    nodes["start"], nodes["share"] = starts_of(nodes["size"])[:-1], 1 / np.bincount(variables)[variables]
    nodes["block"], below = np.repeat(np.arange(len(sizes)), sizes), np.flatnonzero(parent >= 0)
    nodes["parent"][below], nodes["edge"][below] = parent[below], edge[below]
    nodes["second"][below] = ends[edge[below], 1] == variable[below]
    nodes["link"][below] = layout.spans.message[edge[below]]
    if layout.links is not None:
        nodes["link"][len(variable) + len(alone) :][layout.graph_link] = layout.links.message[:-1]
    return Blocks(nodes, starts_of(sizes), len(tree_sizes) + len(alone))


def _tree_numbers(n: int, ends: np.ndarray, largest: int, poll: Callable[[], None]) -> np.ndarray:
    tree = np.empty(len(ends), np.int64)
    sides, first = bucket_order(ends.ravel(), n)
    rank = np.empty(ends.shape, np.int64)  # of each edge among its variable's
    rank.ravel()[sides] = np.arange(ends.size) - np.repeat(first[:-1], np.diff(first))
    batch = rank.max(axis=1) // _EDGES_IN_A_BATCH
    order, sets, forest = np.lexsort((ends[:, 0], ends[:, 1] - ends[:, 0], batch)), np.empty((n, 2), int), 0
    for waiting in np.split(order, starts_of(np.bincount(batch))[1:-1]):
        poll()
        forest = _peel_forests(ends, waiting, largest, forest, sets, tree)
    return tree


@kernel(allocates=False)
def _peel_forests(
    ends: np.ndarray, waiting: np.ndarray, largest: int, forest: int, sets: np.ndarray, tree: np.ndarray
) -> int:
    """Take greedy forests, numbered from `forest`, until no edge waits, and return the next number."""
    count = len(waiting)  # `sets` is a union-find structure: each variable's leader and size
    while count:
        for edge in waiting[:count]:
            for variable in ends[edge]:
                sets[variable, 0], sets[variable, 1] = variable, 1
        for edge in waiting[:count]:
            one, other = _leader(sets, ends[edge, 0]), _leader(sets, ends[edge, 1])
            small, big = (other, one) if sets[one, 1] > sets[other, 1] else (one, other)
            tree[edge] = small != big and sets[small, 1] + sets[big, 1] <= largest
            if tree[edge]:
                sets[small, 0] = big
                sets[big, 1] += sets[small, 1]
        left = 0
        for edge in waiting[:count]:
            if tree[edge]:
                tree[edge] = forest * len(sets) + _leader(sets, ends[edge, 0])
            else:
                waiting[left] = edge
                left += 1
        count, forest = left, forest + 1
    return forest


@kernel(allocates=False, inline=True)
def _leader(sets: np.ndarray, variable: int) -> int:
    while sets[variable, 0] != variable:
        variable = sets[variable, 0]
    return variable


def _rooted(n: int, ends: np.ndarray, tree: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return each node's variable, parent and edge, tree by tree, and the trees' sizes."""
    from scipy.sparse.csgraph import breadth_first_order

    numbers, tree = np.unique(tree, return_inverse=True)
    keys, copies = np.unique((tree[:, None] * n + ends).ravel(), return_inverse=True)
    copies, top, sizes = copies.reshape(-1, 2), len(keys), np.bincount(keys // n, minlength=len(numbers))
    # One search from an extra node, joined to each tree's first, roots them all.
    arcs = np.concatenate([copies, np.column_stack([np.full(len(sizes), top), starts_of(sizes)[:-1]])])
    adjacency = sparse.csr_array((np.ones(len(arcs)), arcs.T), shape=(top + 1, top + 1))
    order, above = breadth_first_order(adjacency, top, directed=False)
    order = order[1:][np.argsort(keys[order[1:]] // n, kind="stable")]
    node_of, edge = np.full(top + 1, -1), np.zeros(top, np.int64)
    node_of[order] = np.arange(top)
    edge[np.where(above[copies[:, 0]] == copies[:, 1], copies[:, 0], copies[:, 1])] = np.arange(len(ends))
    return keys[order] % n, node_of[above[order]], edge[order], sizes
