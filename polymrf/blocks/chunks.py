"""From the user's Dask arrays to checked blocks, and from the blocks' labels to a Dask array."""

import math
import uuid
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np

from polymrf.blocks.block import Block, Index, Side
from polymrf.blocks.tasks import Outcome
from polymrf.errors import InputError, UnsupportedModelError
from polymrf.model import Model
from polymrf.model.costs import LARGEST_COST
from polymrf.model.pairwise import StructuredCost, pairwise_tables

_FORBIDDING_REACH = 64  # what stands for an infinite cost across a face, in largest finite spreads


class Spreads(NamedTuple):
    """The largest differences within a block's finite costs."""

    unary: float
    pairwise: float
    forbids: bool  # whether a pairwise cost is infinite


class Grid:
    """The checked arguments, and which blocks are neighbours. Nothing is computed here."""

    def __init__(self, unary: Any, cost: Any) -> None:
        import dask.array as da

        if not isinstance(unary, da.Array):
            raise InputError(f"unary must be a Dask array, not {type(unary).__name__}. Use dask.array.from_array.")
        if unary.ndim < 2 or not all(side > 0 for side in unary.shape):  # an unknown size is NaN
            raise InputError(f"unary must have the shape grid + (labels,), all known and above 0, not {unary.shape}.")
        _check_dtype(unary, "unary")
        self.chunks = tuple(tuple(size for size in sizes if size) for sizes in unary.chunks[:-1])
        self.cost, weights = _split_cost(cost, unary.shape[:-1])
        _pairwise_spread(self.cost, unary.shape[-1])  # for the model's checks
        arrays = [unary] if weights is None else [unary, weights]
        self._arrays = [array.rechunk((*self.chunks, -1)).to_delayed()[..., 0] for array in arrays]
        self._starts = [np.cumsum([0, *sizes]).tolist() for sizes in self.chunks]
        self.neighbours = {index: self._neighbours(index) for index in np.ndindex(*map(len, self.chunks))}

    def _neighbours(self, index: Index) -> dict[Side, Index]:
        return {
            (axis, step): (*index[:axis], place + step, *index[axis + 1 :])
            for step in (1, -1)
            for axis, place in enumerate(index)
            if 0 <= place + step < len(self.chunks[axis])
        }

    def pieces(self, index: Index) -> list[Any]:
        """Return a block's delayed unary costs, and its weights if there are any."""
        return [array[index] for array in self._arrays]

    def corner(self, index: Index) -> Index:
        return tuple(starts[place] for starts, place in zip(self._starts, index, strict=True))

    def assemble(self, outcomes: dict[Index, Any]) -> Any:
        """Return the labels that these futures keep, as a Dask array."""
        import dask.array as da

        name = f"labels-{uuid.uuid4().hex}"
        graph = {(name, *index): (_kept_labels, outcome) for index, outcome in outcomes.items()}
        return da.Array(graph, name, self.chunks, meta=np.empty((0,) * len(self.chunks), np.int64))


def load(pieces: list[Any], corner: Index, sides: list[Side], *, cost: Any) -> Outcome:
    """Check a block's costs on its worker. A fault is reported, as every worker would log one that it raised."""
    try:
        return _checked_block(pieces, corner, sides, cost)
    except InputError as error:
        return Outcome(None, {}, error)


def _checked_block(pieces: list[Any], corner: Index, sides: list[Side], cost: Any) -> Outcome:
    if any(np.ma.is_masked(piece) for piece in pieces):
        raise InputError("unary and weight may have no masked entries. Give them values with dask.array.ma.filled.")
    unary, weights = np.asarray(pieces[0]), np.asarray(pieces[1]) if len(pieces) > 1 else None
    spread, weight = _spread(unary, "unary[{}]", corner), np.zeros(0)
    if weights is not None:
        for axis in range(len(corner)):
            _spread(weights[..., axis], f"weight[{axis}][{{}}]", np.array(corner) - (np.arange(len(corner)) == axis))
        weight = np.array([weights.min(), weights.max(), weights.max(initial=0, where=weights < np.inf)], float)
    costs = [replace(cost, weight=extreme) for extreme in weight] or [cost]
    reaches, forbids = zip(*(_pairwise_spread(each, unary.shape[-1]) for each in costs), strict=True)
    return Outcome(Block(unary, cost, weights, sides), {}, Spreads(spread, max(reaches), any(forbids)))


def reach_of(spreads: list[Spreads]) -> float:
    """Return how far apart multipliers need to be: as far as the costs of an edge."""
    unary, pairwise, forbids = map(max, zip(*spreads, strict=True))
    return min(_FORBIDDING_REACH * (unary + pairwise or 1.0) if forbids else pairwise, LARGEST_COST)


def _spread(costs: np.ndarray, name: str, corner: Any) -> float:
    """Return the range of the finite costs. Refuse one that is none, by its place in the whole array."""
    least, most = float(costs.min()), float(costs.max())
    if most == math.inf:
        most = float(costs.max(initial=-math.inf, where=costs < np.inf))
    if not (least >= -LARGEST_COST and most <= LARGEST_COST):
        wrong = ~(np.abs(costs.astype(float)) <= LARGEST_COST) & (costs != np.inf)
        place = np.argwhere(wrong)[0]
        place[: len(corner)] += corner
        entry, value = name.format(", ".join(map(str, place))), costs[wrong][0]
        limits = f"{value}. A cost is at most {LARGEST_COST} in size, or +inf to forbid."
        raise InputError(f"{entry} is {'NaN.' if np.isnan(value) else limits}")
    return max(most - least, 0.0)


def _pairwise_spread(cost: Any, n_labels: int) -> tuple[float, bool]:
    model = Model()
    model.add_pairwise([model.add_variables(2, n_labels)], cost)
    return float(model.graph.extremes.spread[-1]), bool(model.graph.extremes.forbids[-1])


def _split_cost(cost: Any, shape: tuple[int, ...]) -> tuple[Any, Any]:
    """Return the cost, and any weights by edge as `Block.weights` has them."""
    import dask.array as da

    if not isinstance(cost, StructuredCost):
        if np.ndim(cost) > 2:
            raise UnsupportedModelError(f"relax_blocks takes one (K, K) table, not {np.shape(cost)}. Use Scaled.")
        return pairwise_tables(cost), None
    given: Any = cost
    if any(field.name == "cap" for field in fields(given)) and np.ndim(given.cap):
        raise UnsupportedModelError("relax_blocks takes one cap for all edges, not an array.")
    if not isinstance(given.weight, list | tuple) and np.ndim(given.weight) == 0:
        return cost, None
    shapes = [tuple(side - (axis == along) for axis, side in enumerate(shape)) for along in range(len(shape))]
    if not isinstance(given.weight, list | tuple) or [getattr(part, "shape", None) for part in given.weight] != shapes:
        raise InputError(f"weight must be a number, or a list of one Dask array for each axis, of shapes {shapes}.")
    padded = []
    for axis, part in enumerate(map(da.asarray, given.weight)):
        _check_dtype(part, f"weight[{axis}]")
        layer = da.zeros((*shape[:axis], 1, *shape[axis + 1 :]), dtype=part.dtype)
        padded.append(
            da.concatenate([layer.rechunk({n: c for n, c in enumerate(part.chunks) if n != axis}), part], axis)
        )
    return replace(given, weight=1.0), da.stack(padded, axis=-1)


def _check_dtype(array: Any, name: str) -> None:
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {array.dtype} values.")


def _kept_labels(outcome: Outcome) -> np.ndarray:
    return outcome.kept.astype(np.int64)
