"""Clauses under a partial assignment, and unit propagation on two watched literals (Moskewicz and others 2001).

Literal 2v says that Boolean v is true, and 2v + 1 that it is false.
"""

from typing import NamedTuple

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.arcs import as_int

# A clause's words: its size, its glue or 0 if it must be kept, whether it was used lately, its number, its literals.
SIZE, GLUE, USED, NUMBER, LITERALS = range(5)
NO_CLAUSE = 0
LEVEL, REASON, PHASE, SEEN, PLACE = range(5)  # of a Boolean; the last is in the heap, counted from 1
HEAD, HEIGHT, DEPTH, WORDS, WATCHES, CLAUSES, HEAP, CONFLICTS, WORK, LOGGED, BROKEN, NEXT_PURGE, CORE = range(13)
_START, _COUNT, _ROOM = range(3)  # of a literal's watches
_FIRST_ROOM = 4
LONG_LOG = 2**20  # words, after which the log must be emptied; no one move adds more than twice `words`


class Formula(NamedTuple):
    """Unsigned arrays spare the kernels a test for negative indices. Only the pages in use take memory."""

    words: np.ndarray
    watches: np.ndarray  # twice a clause's first word, plus 1 if it is binary; and another of its literals
    lists: np.ndarray
    value: np.ndarray  # by literal: 1, -1, or 0 if open
    booleans: np.ndarray
    trail: np.ndarray
    level_start: np.ndarray
    activity: np.ndarray  # and at the end, what the next bump adds
    heap: np.ndarray
    scratch: np.ndarray  # rows for the clause being learnt, the Booleans seen, a stack and a mark for each level
    registers: np.ndarray
    log: np.ndarray  # for the checker's rule `learn`; empty if no proof is wanted


def empty_formula(n_booleans: int, n_words: int, logs: bool) -> Formula:
    # A list doubles when it is full, and holds at most the clauses that have its literal.
    watches = np.empty((4 * n_words + 2 * _FIRST_ROOM * n_booleans, 2), np.uint32)
    lists, value = np.zeros((2 * n_booleans, 3), np.uint32), np.zeros(2 * n_booleans, np.int8)
    trail, level_start, heap = np.zeros((3, n_booleans + 2), np.uint32)
    activity, registers = np.zeros(n_booleans + 1), np.zeros(CORE + 1, np.int64)
    activity[-1], registers[WORDS] = 1.0, 1
    booleans, scratch = np.zeros((n_booleans, PLACE + 1), np.uint32), np.zeros((4, n_booleans + 2), np.uint32)
    search = booleans, trail, level_start, activity, heap, scratch, registers
    log = np.empty(logs * (LONG_LOG + 2 * n_words), np.int32)
    return Formula(np.empty(n_words, np.uint32), watches, lists, value, *search, log)


@kernel(allocates=False, inline=True)
def assign(f: Formula, literal: int, reason: int) -> None:
    f.value[literal], f.value[literal ^ 1] = 1, -1
    f.booleans[literal >> 1, LEVEL], f.booleans[literal >> 1, REASON] = f.registers[DEPTH], reason
    f.trail[f.registers[HEIGHT]] = literal
    f.registers[HEIGHT] += 1


@kernel(allocates=False, inline=True)
def _watch(f: Formula, literal: int, tagged: int, other: int) -> None:
    start, count = as_int(f.lists[literal, _START]), as_int(f.lists[literal, _COUNT])
    if count == f.lists[literal, _ROOM]:
        moved, room = f.registers[WATCHES], max(2 * count, _FIRST_ROOM)
        for place in range(count):
            f.watches[moved + place, 0] = f.watches[start + place, 0]
            f.watches[moved + place, 1] = f.watches[start + place, 1]
        f.lists[literal, _START], f.lists[literal, _ROOM], start = moved, room, moved
        f.registers[WATCHES] += room
    f.watches[start + count, 0], f.watches[start + count, 1], f.lists[literal, _COUNT] = tagged, other, count + 1


@kernel(allocates=False)
def store(f: Formula, literals: np.ndarray, glue: int, number: int) -> int:
    """Keep a clause of two literals or more, and watch the first two. They may lie further on in `words`."""
    clause, size = f.registers[WORDS], len(literals)
    for place in range(size):
        f.words[clause + LITERALS + place] = literals[place]
    f.words[clause + SIZE], f.words[clause + GLUE], f.words[clause + USED] = size, glue, 0
    f.words[clause + NUMBER], f.registers[WORDS] = number, clause + LITERALS + size
    for place in range(2):
        watched, other = f.words[clause + LITERALS + place], f.words[clause + LITERALS + 1 - place]
        _watch(f, as_int(watched), 2 * clause + (size == 2), as_int(other))
    return clause


@kernel(allocates=False)
def add_at_root(f: Formula, literals: np.ndarray, glue: int, number: int) -> bool:
    """Add a clause less its false literals, which are moved away. Return False if it is already satisfied."""
    size = 0
    for literal in literals:
        if f.value[literal] > 0:
            return False
        literals[size] = literal
        size += f.value[literal] == 0
    if size > 1:
        store(f, literals[:size], glue, number)
    elif size:
        assign(f, as_int(literals[0]), NO_CLAUSE)
    else:
        f.registers[BROKEN] = 1
    return True


@kernel(allocates=False, inline=True)
def log_word(f: Formula, word: int) -> None:
    if len(f.log):
        f.log[f.registers[LOGGED]] = word
        f.registers[LOGGED] += 1


@kernel(allocates=False)
def numbered(f: Formula, literals: np.ndarray, is_logged: bool) -> int:
    """Return a new clause's number."""
    if is_logged:
        log_word(f, len(literals))
        for literal in literals:
            log_word(f, as_int(literal))
    f.registers[CLAUSES] += 1
    return f.registers[CLAUSES] - 1


@kernel(allocates=False)
def add_clauses(f: Formula, sizes: np.ndarray, literals: np.ndarray, are_logged: bool) -> None:
    """Add clauses for good, with no decision in force. There must be room."""
    start = 0
    for size in sizes:
        clause, start = literals[start : start + size], start + size
        add_at_root(f, clause, 0, numbered(f, clause, are_logged))
    f.registers[BROKEN] |= propagate(f) != NO_CLAUSE


@kernel(allocates=False)
def forget_watches(f: Formula) -> None:
    for literal in range(len(f.lists)):
        f.lists[literal, _COUNT] = f.lists[literal, _ROOM] = 0
    f.registers[WATCHES], f.registers[WORDS] = 0, 1


@kernel(allocates=False)
def propagate(f: Formula) -> int:
    """Assign what the clauses imply, and return one that is false, if any."""
    words, watches, value, conflict, head, work = f.words, f.watches, f.value, NO_CLAUSE, f.registers[HEAD], 0
    while head < f.registers[HEIGHT] and conflict == NO_CLAUSE:
        false, head = as_int(f.trail[head]) ^ 1, head + 1
        start = kept = as_int(f.lists[false, _START])
        end = start + as_int(f.lists[false, _COUNT])
        for place in range(start, end):
            tagged, other = as_int(watches[place, 0]), as_int(watches[place, 1])
            if value[other] <= 0 and conflict == NO_CLAUSE:
                clause, moved = tagged >> 1, False
                if not tagged & 1:
                    first = clause + LITERALS
                    other = as_int(words[first]) ^ as_int(words[first + 1]) ^ false
                    if value[other] <= 0:
                        for word in range(first + 2, first + as_int(words[clause + SIZE])):
                            literal = as_int(words[word])
                            if value[literal] >= 0:
                                words[first], words[first + 1], words[word], moved = other, literal, false, True
                                _watch(f, literal, tagged, other)
                                break
                if moved:
                    continue
                if value[other] < 0:
                    conflict = clause
                elif value[other] == 0:
                    assign(f, other, clause)
            watches[kept, 0], watches[kept, 1], kept = tagged, other, kept + 1
        f.lists[false, _COUNT], work = kept - start, work + 4 + end - start
    f.registers[HEAD], f.registers[WORK] = head, f.registers[WORK] + work
    return conflict
