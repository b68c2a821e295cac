"""One chunk of the grid as a model of its own.

Where a face cuts the edge from u to v, each of the two blocks gets a *port*: a copy of u. In v's block it takes u's
place on that edge. In u's block a Potts edge ties it to u. Any labelling of the grid, with each port labelled as its u,
has the sum of the blocks' energies. Ports come first in the order, so TRW-S leaves its messages to them in plain view.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from polymrf.model import Model, Potts, grid_edges
from polymrf.solvers.core.best import Best, Goal
from polymrf.solvers.core.run import Run
from polymrf.solvers.dual.trws.fixed_point import fine_scale, scale_for, units_lost
from polymrf.solvers.dual.trws.layout import is_general
from polymrf.solvers.dual.trws.passing import MessagePassing

Index = tuple[int, ...]
#: An axis, and -1 or 1 for the neighbour before or after.
Side = tuple[int, int]

# Bytes that a built block takes for each label of a variable, and for each edge.
_LABEL_BYTES, _EDGE_BYTES = 12, 160


class Range(NamedTuple):
    """What all blocks must agree on."""

    reach: float  # the most by which two multipliers of a port differ, and the weight that ties a port
    excess: float | None = None  # of some labelling of the grid, which asks for the fine scale that suits it


class Engine(NamedTuple):
    passing: MessagePassing  # only ever forked
    range: Range
    ports: dict[Side, np.ndarray]  # numbered from 0, in the order of the sides
    layers: dict[Side, np.ndarray]  # the variable next to each port
    blur: float  # the most that rounding the costs takes off the bound


@dataclass(eq=False)
class Block:
    """The costs of a chunk. Its engine is a cache, which is neither spilled nor sent."""

    unary: np.ndarray
    cost: Any
    weights: np.ndarray | None  # by variable and axis, for the edge to the variable before
    sides: list[Side]  # that have a neighbour, with those after the block first
    _engine: Engine | None = None

    def engine(self, range_: Range) -> Engine | None:
        """Return message passing on this block, or None if it has no labelling of finite energy."""
        engine = self._engine
        if engine is None or engine.range != range_:
            engine = self._engine = None  # frees the memory before more is needed
            engine = self._engine = _build(self, range_)
        return engine

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_engine": None}

    def __sizeof__(self) -> int:
        """Dask asks once, to decide when to spill, so the engine counts before it is built."""
        edges = math.prod(self.unary.shape[:-1]) * (self.unary.ndim - 1)
        return self.unary.nbytes + _LABEL_BYTES * self.unary.size + _EDGE_BYTES * edges


def _build(block: Block, range_: Range) -> Engine | None:
    *shape, n_labels = block.unary.shape
    model, size = Model(), math.prod(shape)
    ports = {side: model.add_variables(size // shape[side[0]], n_labels) for side in block.sides}
    first, grid = model.n_variables, model.add_variables(tuple(shape), n_labels)
    layers = {(axis, step): grid.take(0 if step < 0 else -1, axis).ravel() for axis, step in block.sides}
    joins = {side: np.column_stack([ports[side], layers[side]]) for side in block.sides}
    model.add_unary(grid, block.unary)
    if ties := [edges for (_, step), edges in joins.items() if step > 0]:
        model.add_pairwise(np.concatenate(ties), Potts(range_.reach))
    cut, inner, cost = {axis: edges for (axis, step), edges in joins.items() if step < 0}, grid_edges(grid), block.cost
    edges = np.concatenate([*cut.values(), inner])
    if block.weights is not None:
        strides = np.cumprod([1, *shape[:0:-1]])[::-1]  # of axes with equal strides, only the first has edges
        inner_axes = np.searchsorted(-strides, inner[:, 0] - inner[:, 1])
        axes = np.concatenate([*(np.full(len(ends), axis) for axis, ends in cut.items()), inner_axes])
        cost = replace(cost, weight=block.weights.reshape(size, -1)[edges[:, 1] - first, axes])
    model.add_pairwise(edges, cost)

    graph = model.graph
    if (allowed := graph.supported) is None:
        return None
    dearest = replace(graph, unary=graph.unary.copy())  # the scale must hold any multipliers
    dearest.unary[: first * n_labels : n_labels] = range_.reach
    if range_.excess is not None or is_general(graph) or graph.extremes.forbids[graph.n_variables :].any():
        scale = fine_scale(dearest, math.inf if range_.excess is None else range_.excess)
    else:
        scale = scale_for(dearest, np.int32, math.inf)
    passing = MessagePassing(graph, allowed, Run(Best(graph, Goal(searching=False))))
    passing.restart(scale, None)
    return Engine(passing, range_, ports, layers, units_lost(graph) * scale.unit)
