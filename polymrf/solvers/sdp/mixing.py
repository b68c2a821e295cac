"""The mixing method (Wang, Chang and Kolter 2017), with multipliers on inequalities.

The relaxation gives each spin a unit vector, and the best one given the others points against its *field*, the sum of
its couplings times their vectors. Sweeps of that alternate with a projected ascent of the multipliers. The sweeps see
the multipliers extrapolated, as in a primal-dual hybrid gradient method, which damps the oscillation between the two.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.atomics import publish, take_ticket, wait_for
from polymrf.kernels.hints import peek
from polymrf.kernels.lanes import first_lane, load, multiply_add, splat, store, total
from polymrf.kernels.threads import run_together
from polymrf.solvers.core.run import Run
from polymrf.solvers.sdp.algebra import TILE, add_products, load_tile, padded_zeros, store_tile, tile_lanes
from polymrf.solvers.sdp.hypermetric import Cliques, charge, sign_of

_NO_FIELD = 1e-15
_LEAD = 5.0  # how many steps ahead the sweeps see the multipliers
_LEAST_CROWDING = 8.0  # a clique's step shrinks with the number of others on its spins
_LOW_RANK, _MOST_AT_LOW_RANK = 32, 400
_SLICE, _WORTH_THREADS, _FEWEST_SHARED = 2e9, 1e8, 500  # multiplications in a call, and spins
_LAG = 4  # tiles that other threads may still be turning
_TICKET, _DONE = 0, 16  # counters, in different cache lines


class Mixing(NamedTuple):
    """The sweeps ignore the matrix's diagonal. Whatever `fields` holds acts in the next one, and is then cleared."""

    matrix: np.ndarray
    vectors: np.ndarray
    fields: np.ndarray
    pulls: np.ndarray  # the lengths of the last fields

    @classmethod
    def of(cls, matrix: np.ndarray, vectors: np.ndarray) -> "Mixing":
        """Take a padded matrix, and copy the vectors."""
        padded = padded_zeros(*vectors.shape)
        padded[: len(vectors)] = vectors
        return cls(matrix, padded, padded_zeros(*vectors.shape), np.zeros(len(vectors), np.float32))


class _Ascent(NamedTuple):
    cliques: Cliques
    steps: np.ndarray
    charged: np.ndarray  # the multipliers that the matrix holds
    moves: np.ndarray  # of those: the last but one, and the last


_NO_ASCENT = _Ascent(Cliques.zeros(0), np.zeros(0, np.float32), np.zeros(0, np.float32), np.zeros((2, 0), np.float32))


def random_vectors(n: int, rng: np.random.Generator) -> np.ndarray:
    """Return unit vectors. Too low a rank would only weaken the bound."""
    vectors = rng.standard_normal((n, _LOW_RANK * (1 + (n > _MOST_AT_LOW_RANK))), np.float32)
    return vectors / np.linalg.norm(vectors, axis=1)[:, None]


def sweep(mixing: Mixing, count: int, momentum: float, run: Run, ascent: _Ascent = _NO_ASCENT) -> None:
    """Turn each vector against its field, and beyond by `momentum` times the way. Threads do not change the result."""
    n = len(mixing.pulls)
    at_once = math.ceil(_SLICE / (work := n * mixing.vectors.size))
    for done in range(0, count, at_once):
        if done and run.exhausted():
            return
        arguments = mixing, ascent, min(at_once, count - done), momentum, np.zeros(2 * _DONE, np.int64)
        if run.threads == 1 or n < _FEWEST_SHARED or count * work < _WORTH_THREADS:
            _iterate(*arguments)
        else:
            _share(arguments, run)


def _share(arguments: tuple[Any, ...], run: Run) -> None:
    with run.executor() as executor:
        run_together(lambda _: _iterate(*arguments), min(run.threads, _LAG + 1), executor)


def ascend(mixing: Mixing, cliques: Cliques, count: int, step: float, momentum: float, run: Run) -> tuple[float, float]:
    """Move the vectors and the multipliers. The matrix is charged with the latter, before and after.

    Return an estimate of the bound, and the correlation of the multipliers' last two moves.
    """
    moves = np.zeros((2, len(cliques.sizes)), np.float32)
    ascent = _Ascent(cliques, _steps(cliques, mixing.pulls, step), cliques.multipliers.copy(), moves)
    sweep(mixing, count, momentum, run, ascent)
    return _settle(mixing, ascent)


@kernel
def _steps(cliques: Cliques, pulls: np.ndarray, step: float) -> np.ndarray:
    crowding, steps = np.full(len(pulls), _LEAST_CROWDING), np.empty(len(cliques.sizes), np.float32)
    for clique, size in enumerate(cliques.sizes):
        for place in range(size):
            crowding[cliques.members[clique, place] >> 1] += 1
    for spin, pull in enumerate(pulls):
        crowding[spin] /= pull + _NO_FIELD
    for clique, size in enumerate(cliques.sizes):
        stiffness = 0.0
        for place in range(size):
            stiffness += crowding[cliques.members[clique, place] >> 1]
        steps[clique] = step / stiffness
    return steps


@kernel(allocates=False)
def _settle(mixing: Mixing, ascent: _Ascent) -> tuple[float, float]:
    (cliques, _, charged, moves), estimate, along, length = ascent, 0.0, 0.0, _NO_FIELD**2
    for spin, pull in enumerate(mixing.pulls):
        estimate += np.float64(mixing.matrix[spin, spin]) - pull
    for clique, size in enumerate(cliques.sizes):
        estimate += np.float64(charged[clique]) * (1 - size)
        along, length = along + moves[0, clique] * moves[1, clique], length + moves[1, clique] ** 2
        charge(mixing.matrix, cliques, clique, cliques.multipliers[clique] - charged[clique])
    return estimate, along / length


@kernel(allocates=False)
def _iterate(mixing: Mixing, ascent: _Ascent, count: int, momentum: float, counters: np.ndarray) -> None:
    """Claim tasks, which end in order: the multipliers, then each tile. A tile can start `_LAG` tasks early."""
    (matrix, vectors, fields, pulls), n = mixing, len(mixing.pulls)
    period, task = 1 + (n + TILE - 1) // TILE, take_ticket(counters, _TICKET)
    while task < count * period:
        tile = task % period - 1
        if tile < 0:
            wait_for(counters, _DONE, task)
            _move_multipliers(matrix, vectors, ascent)
        else:
            top, near = tile * TILE, max(tile - _LAG, 0) * TILE
            wait_for(counters, _DONE, task - min(tile, _LAG))
            _add_fields(mixing, top, 0, near)
            _add_fields(mixing, top, top + TILE, n)
            wait_for(counters, _DONE, task)
            _add_fields(mixing, top, near, top)
            for spin in range(top, min(top + TILE, n)):
                pulls[spin] = _turn(matrix, vectors, fields, top, spin, np.float32(momentum))
        publish(counters, _DONE, task + 1)
        task = take_ticket(counters, _TICKET)


@kernel(allocates=False, inline=True)
def _add_fields(mixing: Mixing, top: int, first: int, last: int) -> None:
    lanes = tile_lanes(mixing.vectors)
    for column in range(0, mixing.vectors.shape[1], len(lanes)):
        sums = load_tile(mixing.fields, top, column, lanes)
        sums = add_products(sums, mixing.matrix, top, mixing.vectors, column, first, last, lanes)
        store_tile(mixing.fields, top, column, sums)


@kernel(allocates=False, inline=True)
def _move_multipliers(matrix: np.ndarray, vectors: np.ndarray, ascent: _Ascent) -> None:
    (cliques, steps, charged, moves), rank, lanes = ascent, vectors.shape[1], tile_lanes(vectors)
    for clique, size in enumerate(cliques.sizes):
        square = splat(0.0, vectors, lanes)
        for column in range(0, rank, len(lanes)):
            summed = splat(0.0, vectors, lanes)
            for place in range(size):
                member = cliques.members[clique, place]
                vector = load(vectors, (member >> 1) * rank + column, lanes)
                summed = multiply_add(splat(sign_of(member), vectors, lanes), vector, summed)
            square = multiply_add(summed, summed, square)
        change, old = steps[clique] * (np.float32(1) - first_lane(total(square))), cliques.multipliers[clique]
        cliques.multipliers[clique] = max(old + change, np.float32(0))
        seen = max(old + np.float32(_LEAD) * change, np.float32(0))
        if seen != charged[clique]:
            charge(matrix, cliques, clique, seen - charged[clique])
        charged[clique], moves[0, clique], moves[1, clique] = seen, moves[1, clique], seen - charged[clique]


@kernel(allocates=False, inline=True)
def _turn(matrix: np.ndarray, vectors: np.ndarray, fields: np.ndarray, top: int, spin: int, momentum: float) -> float:
    rank, lanes = vectors.shape[1], tile_lanes(vectors)
    square = along = splat(0.0, vectors, lanes)
    for column in range(0, rank, len(lanes)):
        field = load(fields, spin * rank + column, lanes)
        for ahead in range(1, TILE):  # the one that has just turned comes last
            other = top + (spin + ahead) % TILE
            coupling = splat(peek(matrix, spin * matrix.shape[1] + other), vectors, lanes)
            field = multiply_add(coupling, load(vectors, other * rank + column, lanes), field)
        store(fields, spin * rank + column, field)
        square = multiply_add(field, field, square)
        along = multiply_add(field, load(vectors, spin * rank + column, lanes), along)
    pull, back = math.sqrt(first_lane(total(square))), momentum / (np.float32(1) + momentum)
    if pull > _NO_FIELD:
        cosine = first_lane(total(along)) / pull
        scale = np.float32(-1) / math.sqrt(np.float32(1) + back * (back + cosine + cosine))
        new, old = splat(scale / pull, vectors, lanes), splat(scale * back, vectors, lanes)
        for at in range(spin * rank, (spin + 1) * rank, len(lanes)):
            store(vectors, at, multiply_add(new, load(fields, at, lanes), old * load(vectors, at, lanes)))
    for at in range(spin * rank, (spin + 1) * rank, len(lanes)):
        store(fields, at, splat(0.0, fields, lanes))
    return pull
