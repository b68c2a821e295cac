"""Hyperplane rounding (Goemans and Williamson 1995), followed by tabu search (Glover 1989) on single spins."""

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.lanes import first_lane, least, load, minimum, multiply_add, splat, store
from polymrf.solvers.sdp.algebra import multiply, padded_zeros

_LANES = (0,) * 16
_HYPERPLANES, _LEAST_TENURE, _TENURES = 2, 3, 16


def rounded(couplings: np.ndarray, vectors: np.ndarray, n: int, effort: int, rng: np.random.Generator) -> np.ndarray:
    """Return the best spins found. Both the hyperplanes and the moves after each grow with the effort.

    The diagonal must be zero.
    """
    count, moves = _HYPERPLANES + effort, effort * n + 1
    normals, spins = padded_zeros(count, vectors.shape[1]), padded_zeros(count, n)
    normals[:count], fields = rng.standard_normal((count, vectors.shape[1]), np.float32), np.empty_like(spins)
    multiply(normals, vectors.T.copy(), count, vectors.shape[1], spins)
    spins[:count, :n] = np.where(spins[:count, :n] < 0, -1, 1)
    multiply(spins, couplings, count, n, fields)
    return _walk(couplings, n, spins[:count], fields, rng.integers(_TENURES, size=moves) + _LEAST_TENURE + n // 32)


@kernel
def _walk(couplings: np.ndarray, n: int, starts: np.ndarray, fields: np.ndarray, tenures: np.ndarray) -> np.ndarray:
    """Flip the spin that costs least, among those not flipped lately."""
    width, lowest, best = len(couplings), np.inf, np.ones(n, np.int8)
    free_at, blocks = np.empty(width, np.float32), np.empty(width // len(_LANES), np.float32)
    one, zero = splat(1.0, fields, _LANES), splat(0.0, fields, _LANES)
    for start in range(len(starts)):
        spins, field, value, flipped, change = starts[start], fields[start], 0.0, 0, zero
        for spin in range(width):
            value, free_at[spin] = value + spins[spin] * field[spin], 0 if spin < n else len(tenures)
        for move, tenure in enumerate(tenures):
            now, heavy = splat(move, fields, _LANES), splat(1e30, fields, _LANES)
            for block in range(len(blocks)):
                at = block * len(_LANES)
                part = multiply_add(change, load(couplings, flipped * width + at, _LANES), load(field, at, _LANES))
                store(field, at, part)
                tabu = minimum(minimum(now - load(free_at, at, _LANES), zero) * heavy, one)
                blocks[block] = first_lane(least(zero - multiply_add(part, load(spins, at, _LANES), tabu)))
            block = int(np.argmin(blocks))
            cost, flipped = np.inf, 0
            for spin in range(block * len(_LANES), (block + 1) * len(_LANES)):
                if free_at[spin] <= move and -spins[spin] * field[spin] < cost:
                    cost, flipped = -spins[spin] * field[spin], spin
            if (cost >= 0 or move == len(tenures) - 1) and value < lowest:
                lowest = value
                for spin in range(n):
                    best[spin] = spins[spin]
            if cost == np.inf:
                break
            spins[flipped], free_at[flipped], value = -spins[flipped], move + 1 + min(tenure, n // 3), value + 4 * cost
            change = splat(2 * spins[flipped], fields, _LANES)
    return best
