"""Triangle, pentagonal and larger odd-clique inequalities (Barahona and Mahjoub 1986), and their separation.

An odd number of spins, each with a sign, cannot add up to zero, so the square of their sum is at least 1. The same is
asked of the spins' vectors. A spin may be listed more than once, which makes these the hypermetric inequalities.
"""

from typing import NamedTuple

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.lanes import first_lane, least, load, minimum, multiply_add, splat, store
from polymrf.solvers.sdp.algebra import gram

LARGEST = 7
_TRIALS, _MOST_ADDED, _LEAST_VIOLATION = 2, 1, 0.05  # the first two for each spin
_LANES = (0,) * 16
# An inner product is rounded to a multiple of `_PLACES`, so that a spin's number fits below it and a float holds both.
_PLACES, _STEPS = 2**13, 2**8
_TAKEN = 2.0**30
_MULTIPLIER, _INCREMENT = 6364136223846793005, 1442695040888963407  # Knuth's linear congruential generator


class Cliques(NamedTuple):
    """Each row starts with `sizes` members: twice a spin's number, plus 1 if it is negated."""

    members: np.ndarray
    sizes: np.ndarray
    multipliers: np.ndarray

    @classmethod
    def zeros(cls, count: int) -> "Cliques":
        return cls(np.zeros((count, LARGEST), np.int16), np.zeros(count, np.int8), np.zeros(count, np.float32))

    def subset(self, which: np.ndarray | slice) -> "Cliques":
        return Cliques(self.members[which], self.sizes[which], self.multipliers[which])

    def renamed(self, names: np.ndarray) -> "Cliques":
        """Put for each spin a signed one, written as a member is, and leave out what cancels."""
        renamed = Cliques.zeros(len(self.sizes))
        return renamed.subset(slice(_rename(self, names, renamed)))


@kernel(allocates=False, inline=True)
def sign_of(member: int) -> int:
    return 1 - 2 * (member & 1)


@kernel(allocates=False)
def _rename(old: Cliques, names: np.ndarray, new: Cliques) -> int:
    count = 0
    for clique in range(len(old.sizes)):
        row, size = new.members[count], 0
        for place in range(old.sizes[clique]):
            member, rival = names[old.members[clique, place] >> 1] ^ (old.members[clique, place] & 1), 0
            while rival < size and row[rival] != member ^ 1:
                rival += 1
            row[rival] = member if rival == size else row[size - 1]
            size += 1 if rival == size else -1
        new.sizes[count], new.multipliers[count] = size, old.multipliers[clique]
        count += size > 1 and old.multipliers[clique] > 0
    return count


@kernel(allocates=False, inline=True)
def charge(matrix: np.ndarray, cliques: Cliques, clique: int, amount: float) -> None:
    """Subtract a multiple of the square of the clique's sum, less its size."""
    for place in range(1, cliques.sizes[clique]):
        one = cliques.members[clique, place]
        for earlier in range(place):
            other = cliques.members[clique, earlier]
            change, u, v = matrix.dtype.type(sign_of(one ^ other)) * amount, np.uint64(one >> 1), np.uint64(other >> 1)
            matrix[u, v] -= change
            matrix[v, u] -= change


def separated(cliques: Cliques, vectors: np.ndarray, n: int, seed: int) -> Cliques:
    """Drop the cliques with no multiplier, and add the most violated that local search finds. Order them by size."""
    kept = np.flatnonzero(cliques.multipliers)
    room, most = len(kept) + _TRIALS * n * (n > 2), len(kept) + _MOST_ADDED * n
    found, violations = Cliques.zeros(room), np.zeros(room, np.float32)
    found.members[: len(kept)], found.sizes[: len(kept)], found.multipliers[: len(kept)] = cliques.subset(kept)
    chosen = np.flatnonzero(violations[: _search(gram(vectors, n), n, found, violations, len(kept), seed)])
    if len(chosen) > most:
        chosen = chosen[np.argpartition(-violations[chosen] / found.sizes[chosen], most)[:most]]
    return found.subset(chosen[np.argsort(found.sizes[chosen], kind="stable")])


@kernel
def _search(products: np.ndarray, n: int, found: Cliques, violations: np.ndarray, n_old: int, random: int) -> int:
    """Start from random spins, or from an old clique as it is or with one more member. Return the rows in use.

    Old cliques get an infinite violation, but repeats get none, and give their multiplier to the first.
    """
    for row in products[:n]:
        for spin in range(len(row)):
            row[spin] = np.rint(row[spin] * _STEPS) * _PLACES
    places, field = np.arange(len(products)).astype(np.float32), np.empty(len(products), np.float32)
    places[n:] = _TAKEN
    size_of_table = 1 << int(np.log2(2 * len(violations) + 1) + 1)
    keys, owners, count = np.zeros(size_of_table, np.int64), np.full(size_of_table, -1, np.int32), n_old
    for clique in range(n_old):
        first = _register(keys, owners, found, clique)
        if first == clique:
            violations[clique] = np.inf
        else:
            found.multipliers[first] += found.multipliers[clique]
    for trial in range(len(violations) - n_old):
        random = random * _MULTIPLIER + _INCREMENT
        row, kind, source = found.members[count], (random >> 60) & 3, ((random >> 20) & 0xFFFFF) * n_old >> 20
        stranger = ((random >> 40) & 0xFFFFF) * 2 * n >> 20
        if kind == 0 or n_old == 0 or found.sizes[source] > n:
            size = 5 if trial % 4 == 0 and n_old < n >= 5 else 3
            for place in range(size - 2):
                random = random * _MULTIPLIER + _INCREMENT
                row[place] = ((random >> 40) & 0xFFFFF) * 2 * n >> 20
        else:
            size = found.sizes[source]
            for place in range(size):
                row[place] = found.members[source, (place + trial) % size]
            size += 2 * (kind > 1 and size + 2 <= min(LARGEST, n))
        row[size - 2] = stranger
        found.sizes[count], violations[count] = size, 1 - _shorten(products, row[:size], places, field)
        count += violations[count] > _LEAST_VIOLATION and _register(keys, owners, found, count) == count
    return count


@kernel(allocates=False, inline=True)
def _register(keys: np.ndarray, owners: np.ndarray, cliques: Cliques, clique: int) -> int:
    """Return the first clique with this sum or its negative. A chance match of hashes only weakens the bound."""
    key = 0
    for member in cliques.members[clique, : cliques.sizes[clique]]:
        mixed = ((member >> 1) + 1) * _MULTIPLIER
        key += sign_of(member) * (mixed ^ (mixed >> 29)) * _INCREMENT
    key = abs(key)
    slot = (key >> 20) & (len(keys) - 1)
    while owners[slot] >= 0 and keys[slot] != key:
        slot = (slot + 1) & (len(keys) - 1)
    if owners[slot] < 0:
        keys[slot], owners[slot] = key, clique
    return owners[slot]


@kernel(allocates=False, inline=True)
def _shorten(products: np.ndarray, members: np.ndarray, places: np.ndarray, field: np.ndarray) -> float:
    """Choose the last member, and then each again, to shorten the vectors' sum. Return its squared length."""
    width, size = len(field), len(members)
    field[:] = 0
    for member in members[: size - 1]:
        _add_row(field, products, member)
        places[member >> 1] += _TAKEN
    place, unchanged, members[size - 1] = size - 1, 0, -1
    for _ in range(3 * size):
        best = splat(2 * _TAKEN, field, _LANES)
        for column in range(0, width, len(_LANES)):
            part = load(field, column, _LANES)
            best = minimum(best, minimum(part, splat(0.0, field, _LANES) - part) + load(places, column, _LANES))
        spin = min(int(first_lane(least(best))) & (_PLACES - 1), width - 1)
        member = 2 * spin + (field[spin] > 0)
        unchanged, members[place] = unchanged + 1 if member == members[place] else 1, member
        _add_row(field, products, member)
        if unchanged == size:
            break
        places[spin] = _TAKEN
        place = place + 1 if place + 1 < size else 0
        _add_row(field, products, members[place] ^ 1)
        places[members[place] >> 1] = members[place] >> 1
    if unchanged < size:
        _add_row(field, products, members[place])
    length = 0.0
    for member in members:
        length, places[member >> 1] = length + sign_of(member) * field[member >> 1], member >> 1
    return length / (_STEPS * _PLACES)


@kernel(allocates=False, inline=True)
def _add_row(field: np.ndarray, products: np.ndarray, member: int) -> None:
    sign = splat(sign_of(member), field, _LANES)
    for column in range(0, len(field), len(_LANES)):
        row = load(products, (member >> 1) * len(field) + column, _LANES)
        store(field, column, multiply_add(sign, row, load(field, column, _LANES)))
