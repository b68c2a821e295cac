"""The checker's own store of clauses, with unit propagation on two watched literals."""

from typing import NamedTuple

import numpy as np

from polymrf.arrays import require_memory
from polymrf.kernels import kernel

CONTRADICTED, WORK, _CLAUSES, _WORDS, _SETTLED, _HEIGHT = range(6)
# A clause's words: its size, or 0 once it is forgotten; the next link after each of its watches; its literals, of which
# the first two are watched. A link is twice a clause's first word, plus 1 for its second watch.
_NEXT, _LITERALS = 1, 3


class Store(NamedTuple):
    value: np.ndarray  # by literal: 1, -1, or 0 if open
    first_link: np.ndarray  # by literal
    trail: np.ndarray  # the true literals, of which the settled ones rest on no assumption
    registers: np.ndarray
    places: np.ndarray  # by clause
    words: np.ndarray  # the first belongs to no clause


def empty_store(n_booleans: int) -> Store:
    registers, (first_link, trail) = np.zeros(_HEIGHT + 1, np.int64), np.zeros((2, 2 * n_booleans), np.int64)
    registers[_WORDS] = 1
    return Store(np.zeros(2 * n_booleans, np.int8), first_link, trail, registers, *np.zeros((2, 1), np.int64))


def with_room(store: Store, n_clauses: int, n_literals: int) -> Store:
    def grown(array: np.ndarray, size: int) -> np.ndarray:
        if size <= len(array):
            return array
        require_memory(3 * size * array.itemsize, "Holding the certificate's clauses")
        return np.pad(array, (0, 2 * size - len(array)))

    places = grown(store.places, int(store.registers[_CLAUSES]) + n_clauses)
    n_words = int(store.registers[_WORDS]) + _LITERALS * n_clauses + n_literals
    return store._replace(places=places, words=grown(store.words, n_words))


@kernel(allocates=False, inline=True)
def _make_true(store: Store, literal: int) -> None:
    store.value[literal], store.value[literal ^ 1], store.trail[store.registers[_HEIGHT]] = 1, -1, literal
    store.registers[_HEIGHT] += 1


@kernel(allocates=False)
def assume_false(store: Store, literals: np.ndarray) -> bool:
    """Return whether that is plainly impossible."""
    store.registers[WORK] += len(literals)
    for literal in literals:
        if store.value[literal] > 0:
            return True
        if store.value[literal] == 0:
            _make_true(store, literal ^ 1)
    return store.registers[CONTRADICTED] != 0


@kernel(allocates=False)
def retract(store: Store) -> None:
    for literal in store.trail[store.registers[_SETTLED] : store.registers[_HEIGHT]]:
        store.value[literal] = store.value[literal ^ 1] = 0
    store.registers[_HEIGHT] = store.registers[_SETTLED]


@kernel(allocates=False)
def propagates_conflict(store: Store) -> bool:
    words, value, head, has_conflict, work = store.words, store.value, store.registers[_SETTLED], False, 0
    while head < store.registers[_HEIGHT] and not has_conflict:
        false, head = store.trail[head] ^ 1, head + 1
        link, store.first_link[false] = store.first_link[false], 0
        while link:
            clause, side, watched, work = link >> 1, link & 1, false, work + 4
            following, other = words[clause + _NEXT + side], words[clause + _LITERALS + 1 - side]
            if words[clause] and value[other] <= 0 and not has_conflict:
                for word in range(clause + _LITERALS + 2, clause + _LITERALS + words[clause]):
                    work += 1
                    if value[words[word]] >= 0:
                        watched, words[word] = words[word], false
                        break
                if watched == false:
                    has_conflict = value[other] < 0
                    if not has_conflict:
                        _make_true(store, other)
            if words[clause]:
                words[clause + _LITERALS + side], words[clause + _NEXT + side] = watched, store.first_link[watched]
                store.first_link[watched] = link
            link = following
    store.registers[WORK] += work
    return has_conflict


@kernel(allocates=False)
def add(store: Store, literals: np.ndarray) -> None:
    """Give a clause the next number and keep it, with nothing assumed. There must be room."""
    registers, words, size = store.registers, store.words, 0
    clause, number = registers[_WORDS], registers[_CLAUSES]
    store.places[number], registers[_CLAUSES] = 0, number + 1
    for literal in literals:
        if store.value[literal] > 0:
            return
        words[clause + _LITERALS + size], size = literal, size + (store.value[literal] == 0)
    if size > 1:
        store.places[number], words[clause], registers[_WORDS] = clause, size, clause + _LITERALS + size
        for side in range(2):
            watched = words[clause + _LITERALS + side]
            words[clause + _NEXT + side], store.first_link[watched] = store.first_link[watched], 2 * clause + side
        return
    if size:
        _make_true(store, words[clause + _LITERALS])
    registers[CONTRADICTED] |= not size or propagates_conflict(store)
    registers[_SETTLED] = registers[_HEIGHT]


@kernel(allocates=False)
def forget(store: Store, number: int) -> None:
    if number < store.registers[_CLAUSES]:
        store.words[store.places[number]] = 0
