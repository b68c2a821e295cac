"""What workers run. Every task is a pure function, so Dask may repeat it.

Dual decomposition (Komodakis, Paragios and Tziritas 2007): one port of each pair pays multipliers λ[label], and the
other pays -λ[label]. These cancel where the two agree, so for any λ, ``least energy >= the sum of the blocks' bounds``.
Each round moves λ to where the two ports' beliefs are equal, and on by Nesterov's momentum.
"""

import math
import zlib
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from polymrf.blocks.block import Block, Engine, Range, Side
from polymrf.rounding import sum_error
from polymrf.solvers.dual.trws.fixed_point import Scale
from polymrf.solvers.dual.trws.passing import State
from polymrf.solvers.primal.fusion import crossover

Faces = dict[Side, np.ndarray]
_SWEEPS = 4  # iterations of TRW-S in a round


class Outcome(NamedTuple):
    kept: Any  # stays on the worker
    faces: Faces  # each goes to the neighbour on its side
    report: Any  # goes to the client

    def outward(self, side: Side | None = None) -> "Outcome":
        """Leave out what is kept, and all faces but the one on `side`, if that is given."""
        return Outcome(None, self.faces if side is None else {side: self.faces[side]}, self.report)


class Messages(NamedTuple):
    state: State
    scale: Scale
    prices: Faces  # what each port paid, as (labels, ports)
    received: Faces  # the block's messages to its ports, likewise


class BlockBound(NamedTuple):
    bound: float
    floor: float = 0.0
    blur: float = 0.0
    checksum: int = 0  # of the multipliers. Each face counts on both sides, so over all blocks these cancel
    traffic: int = 0


def ascend(
    loaded: Outcome, last: Outcome | None, heard: list[Any], *, range_: Range, momentum: float, threads: int
) -> Outcome:
    """Agree on multipliers with the neighbours, whose faces are `heard`, and run TRW-S."""
    block: Block = loaded.kept
    if (engine := block.engine(range_)) is None:
        return Outcome(None, {}, BlockBound(math.inf))
    n_labels, prices, checksum = block.unary.shape[-1], {}, 0
    for (axis, step), theirs in _facing(block, heard).items():
        own = None if last is None else last.faces[axis, step]
        lower, upper = (own, theirs) if step > 0 else (theirs, own)
        multipliers = _multipliers(lower, upper, (n_labels, len(engine.ports[axis, step])), range_.reach)
        prices[axis, step], checksum = step * multipliers, checksum ^ zlib.crc32(multipliers.data)
    paid = np.concatenate([np.zeros((n_labels, 0)), *prices.values()], axis=1)
    least = paid.min(axis=0)
    extra = np.minimum(paid - least, range_.reach).T
    passing = engine.passing.fork(_state(engine, last), np.arange(len(extra)), extra)
    threads = passing.useful_threads(threads) if threads > 1 else 1
    with ThreadPoolExecutor(threads) as executor:
        excess = max(passing.iterate(threads, executor) for _ in range(_SWEEPS))

    graph, duals, labels = passing.graph, passing.duals, np.arange(n_labels)[:, None]
    # Port p is the first variable of pair p. A label that the block rules out is as dear as a label can be.
    received = {side: duals.unit * duals.values[duals.start[2 * at] + labels] for side, at in engine.ports.items()}
    if graph.extremes.forbids[graph.n_variables :].any():
        for side, ports in engine.ports.items():
            received[side][~passing.allowed[ports * n_labels + labels]] = 2 * range_.reach
    before = received if last is None else last.kept.received
    offers = {side: now + momentum * (now - before[side]) for side, now in received.items()}

    # The roundings are those of a price less its least, of the sum of the least, and of the last sum.
    bound, prepaid = graph.bound_from_excess(excess), math.fsum(least.tolist())
    if len(least):
        bound += prepaid - sum_error(4, abs(bound) + np.abs(paid).max(axis=0).sum())
    report = BlockBound(float(bound), graph.floor, engine.blur, checksum, paid.nbytes)
    return Outcome(Messages(passing.state, passing.scale, prices, received), offers, report)


def label(loaded: Outcome, last: Outcome, heard: list[Any], best: Outcome | None, *, range_: Range) -> Outcome:
    """Round, given the labels of the blocks before and the multipliers of those after, and cross with the `best`."""
    block: Block = loaded.kept
    engine, (*shape, n_labels) = block.engine(range_), block.unary.shape
    assert engine is not None
    given = {side: labels for side, labels in _facing(block, heard).items() if side[1] < 0}
    after = [side for side in block.sides if side[1] > 0]
    variables, extras = [np.zeros(0, np.int64)], [np.zeros((0, n_labels))]
    for side, labels in given.items():
        usable = engine.passing.allowed[engine.ports[side] * n_labels + labels]
        variables.append(engine.ports[side][usable])
        extras.append(np.where(labels[usable, None] == np.arange(n_labels), 0.0, np.inf))
    for side in after:  # a port comes before its variable and would dictate its label, so the variable pays instead
        variables.append(engine.layers[side])
        extras.append((last.kept.prices[side] - last.kept.prices[side].min(axis=0)).T)
    distinct, place = np.unique(np.concatenate(variables), return_inverse=True)
    extra = np.column_stack([np.bincount(place, column, len(distinct)) for column in np.concatenate(extras).T])
    passing = engine.passing.fork(State(_state(engine, last).messages), distinct, extra)
    found = passing.labels(skipped=sum(len(engine.ports[side]) for side in after))

    for side, ports in engine.ports.items():
        found[ports] = given[side] if side in given else found[engine.layers[side]]
    if best is not None:
        other = np.concatenate([found[: -best.kept.size], best.kept.ravel()])
        for side in after:  # the cost of a change there lies in another block
            other[engine.layers[side]] = found[engine.layers[side]]
        found = crossover(passing.graph.costs, np.inf, found, other)
    small = found.astype(np.min_scalar_type(n_labels - 1))
    faces = {side: small[engine.layers[side]] for side in after}
    return Outcome(small[-math.prod(shape) :].reshape(shape), faces, passing.graph.evaluate(found)[0])


def _facing(block: Block, heard: list[Any]) -> dict[Side, Any]:
    """Pick from each neighbour's faces the one that looks at this block; None where there is none."""
    pairs = zip(block.sides, heard, strict=True)
    return {(axis, step): None if news is None else news.faces[axis, -step] for (axis, step), news in pairs}


def _multipliers(before: Any, after: Any, shape: tuple[int, int], reach: float) -> np.ndarray:
    """Return what the port in the block before a face pays. Both blocks compute this, from the same two offers.

    A block that has lost its messages offers nothing, and starts from its neighbour's.
    """
    if before is None and after is None:
        return np.zeros(shape)
    middle = after if before is None else -before if after is None else (after - before) / 2
    # The block after the face has no use for a label that costs it more than the edge can save.
    return np.ascontiguousarray(np.maximum(middle - middle.max(axis=0), -reach))


def _state(engine: Engine, last: Outcome | None) -> State:
    """Return the last messages, on the engine's scale."""
    if last is None:
        return engine.passing.state
    if last.kept.scale == engine.passing.scale:
        return last.kept.state
    passing = copy(engine.passing)
    passing.adopt(replace(passing.duals, values=last.kept.state.messages.copy(), unit=last.kept.scale.unit))
    return passing.state
