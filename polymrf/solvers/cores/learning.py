"""Conflict-driven clause learning under assumptions (Marques-Silva and Sakallah 1999; Eén and Sörensson 2003).

Every learnt clause follows from the earlier ones by unit propagation, which is all that the checker needs. All
assumptions share level 1, so they add little to a clause's glue (Audemard and Simon 2009).
"""

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.arcs import as_int
from polymrf.solvers.cores.formula import (
    BROKEN,
    CONFLICTS,
    CORE,
    DEPTH,
    GLUE,
    HEAD,
    HEAP,
    HEIGHT,
    LEVEL,
    LITERALS,
    LOGGED,
    LONG_LOG,
    NEXT_PURGE,
    NO_CLAUSE,
    NUMBER,
    PHASE,
    PLACE,
    REASON,
    SEEN,
    SIZE,
    USED,
    WORDS,
    WORK,
    Formula,
    add_at_root,
    assign,
    forget_watches,
    log_word,
    numbered,
    propagate,
    store,
)

SATISFIED, REFUTED, UNDECIDED, FULL = range(4)
_LEARNT, _MARKED, _STACK, _LEVELS = range(4)  # rows of the scratch space
_IMPLIED, _NOT_IMPLIED = 1, 2  # what it means to be seen
_DECAY, _RESTART, _PURGE_EVERY, _KEPT_GLUE, _GOOD_GLUE = 0.95, 100, 2000, 3, 6
_ROOT, _ASSUMED, _LOGGED = 0, 1, True


@kernel(allocates=False, inline=True)
def _rise(f: Formula, boolean: int, place: int) -> None:
    while place > 1 and f.activity[f.heap[place >> 1]] < f.activity[boolean]:
        f.heap[place] = f.heap[place >> 1]
        f.booleans[f.heap[place], PLACE], place = place, place >> 1
    f.heap[place], f.booleans[boolean, PLACE] = boolean, place


@kernel(allocates=False, inline=True)
def _offer(f: Formula, boolean: int) -> None:
    if not f.booleans[boolean, PLACE]:
        f.registers[HEAP] += 1
        _rise(f, boolean, f.registers[HEAP])


@kernel(allocates=False)
def allow_decisions(f: Formula, booleans: np.ndarray) -> None:
    for boolean in booleans:
        _offer(f, boolean)


@kernel(allocates=False, inline=True)
def _most_active(f: Formula) -> int:
    """Take Booleans off the heap until one is open; -1 if none is."""
    while f.registers[HEAP]:
        size, place = f.registers[HEAP] - 1, 1
        top, last = as_int(f.heap[1]), as_int(f.heap[size + 1])
        while 2 * place <= size:
            child = 2 * place + (2 * place < size and f.activity[f.heap[2 * place + 1]] > f.activity[f.heap[2 * place]])
            if f.activity[f.heap[child]] <= f.activity[last]:
                break
            f.heap[place] = f.heap[child]
            f.booleans[f.heap[place], PLACE], place = place, child
        f.heap[place], f.booleans[last, PLACE] = last, place
        f.booleans[top, PLACE], f.registers[HEAP] = 0, size
        if not f.value[2 * top]:
            return top
    return -1


@kernel(allocates=False)
def _go_back(f: Formula, depth: int) -> None:
    if f.registers[DEPTH] > depth:
        height = as_int(f.level_start[depth])
        for place in range(height, f.registers[HEIGHT]):
            literal = as_int(f.trail[place])
            f.value[literal], f.value[literal ^ 1], f.booleans[literal >> 1, PHASE] = 0, 0, 1 - (literal & 1)
            _offer(f, literal >> 1)
        f.registers[HEIGHT], f.registers[HEAD], f.registers[DEPTH] = height, height, depth


@kernel(allocates=False, inline=True)
def _go_down(f: Formula) -> None:
    f.level_start[f.registers[DEPTH]] = f.registers[HEIGHT]
    f.registers[DEPTH] += 1


@kernel(allocates=False, inline=True)
def _is_implied(f: Formula, boolean: int, n_marked: int) -> tuple[bool, int]:
    """Whether the other literals of the clause being learnt imply this one. Also count the marked Booleans."""
    marked, stack, height, before = f.scratch[_MARKED], f.scratch[_STACK], 1, n_marked
    stack[0] = boolean
    while height:
        height -= 1
        clause = as_int(f.booleans[stack[height], REASON])
        for word in range(clause + LITERALS, clause + LITERALS + as_int(f.words[clause + SIZE])):
            other = as_int(f.words[word]) >> 1
            level = f.booleans[other, LEVEL]
            if level and f.booleans[other, SEEN] != _IMPLIED:
                is_near = f.scratch[_LEVELS, level] == np.uint32(f.registers[CONFLICTS])
                if f.booleans[other, SEEN] or not (is_near and f.booleans[other, REASON]):
                    for place in range(before, n_marked):
                        f.booleans[marked[place], SEEN] = _NOT_IMPLIED
                    return False, n_marked
                f.booleans[other, SEEN], marked[n_marked], stack[height] = _IMPLIED, other, other
                n_marked, height = n_marked + 1, height + 1
    return True, n_marked


@kernel(allocates=False)
def _learn(f: Formula, clause: int) -> None:
    """Resolve a conflict to its first unique implication point, jump back, and assert that."""
    booleans, learnt, marked, depth = f.booleans, f.scratch[_LEARNT], f.scratch[_MARKED], f.registers[DEPTH]
    size, n_marked, waiting, place, stamp = 1, 0, 0, f.registers[HEIGHT], np.uint32(f.registers[CONFLICTS])
    while True:
        f.words[clause + USED] = 1
        for word in range(clause + LITERALS, clause + LITERALS + as_int(f.words[clause + SIZE])):
            boolean = as_int(f.words[word]) >> 1
            if booleans[boolean, LEVEL] and not booleans[boolean, SEEN]:
                booleans[boolean, SEEN], marked[n_marked], n_marked = _IMPLIED, boolean, n_marked + 1
                f.activity[boolean] += f.activity[-1]
                if booleans[boolean, PLACE]:
                    _rise(f, boolean, as_int(booleans[boolean, PLACE]))
                if booleans[boolean, LEVEL] == depth:
                    waiting += 1
                else:
                    learnt[size], f.scratch[_LEVELS, booleans[boolean, LEVEL]], size = f.words[word], stamp, size + 1
        place, waiting = place - 1, waiting - 1
        while not booleans[as_int(f.trail[place]) >> 1, SEEN]:
            place -= 1
        if not waiting:
            break
        clause = as_int(booleans[as_int(f.trail[place]) >> 1, REASON])
    learnt[0], kept, back, glue = as_int(f.trail[place]) ^ 1, 1, 0, 1
    for place in range(1, size):
        boolean, is_implied = as_int(learnt[place]) >> 1, False
        if booleans[boolean, REASON]:
            is_implied, n_marked = _is_implied(f, boolean, n_marked)
        if not is_implied:
            learnt[kept], kept = learnt[place], kept + 1
    for place in range(1, kept):
        level = as_int(booleans[as_int(learnt[place]) >> 1, LEVEL])
        glue, f.scratch[_LEVELS, level] = glue + (f.scratch[_LEVELS, level] == stamp), 0
        if level > back:
            learnt[1], learnt[place], back = learnt[place], learnt[1], level
    for place in range(n_marked):
        booleans[marked[place], SEEN] = 0
    _go_back(f, back)
    number = numbered(f, learnt[:kept], _LOGGED)
    clause = store(f, learnt[:kept], glue, number) if kept > 1 else NO_CLAUSE
    f.words[clause + USED] = 1 if clause else f.words[clause + USED]
    assign(f, as_int(learnt[0]), clause)
    f.activity[-1] /= _DECAY
    if f.activity[-1] > 1e100:
        for boolean in range(len(f.activity)):
            f.activity[boolean] *= 1e-100


@kernel(allocates=False)
def _note_core(f: Formula, clause: int, assumed: int) -> None:
    """Learn which assumptions cannot all hold, given a false clause or else an assumed Boolean that is true."""
    core, size = f.scratch[_LEARNT], 0
    if clause == NO_CLAUSE:
        core[0], size, f.booleans[assumed, SEEN] = 2 * assumed, 1, f.booleans[assumed, LEVEL]
    for place in range(f.registers[HEIGHT], as_int(f.level_start[0]) - 1, -1):
        boolean = as_int(f.trail[place]) >> 1 if place < f.registers[HEIGHT] else -1
        if boolean >= 0:
            if not f.booleans[boolean, SEEN]:
                continue
            clause = as_int(f.booleans[boolean, REASON])
            core[size], size = 2 * boolean, size + (clause == NO_CLAUSE)
        for word in range(clause + LITERALS, clause + LITERALS + as_int(f.words[clause + SIZE]) * (clause > 0)):
            f.booleans[as_int(f.words[word]) >> 1, SEEN] = f.booleans[as_int(f.words[word]) >> 1, LEVEL]
        if boolean >= 0:
            f.booleans[boolean, SEEN] = 0
    _go_back(f, _ROOT)
    f.registers[CORE] = size
    add_at_root(f, core[:size], _GOOD_GLUE, numbered(f, core[:size], _LOGGED))


@kernel(allocates=False)
def _purge(f: Formula) -> None:
    """Forget the satisfied clauses, and the learnt ones of high glue that have not been used since the last time."""
    clause, end = 1, f.registers[WORDS]
    forget_watches(f)
    while clause < end:
        size, glue = as_int(f.words[clause + SIZE]), as_int(f.words[clause + GLUE])
        number, used, first = as_int(f.words[clause + NUMBER]), f.words[clause + USED], clause + LITERALS
        is_kept, moved = glue <= _KEPT_GLUE or used, f.registers[WORDS]
        if not (is_kept and add_at_root(f, f.words[first : first + size], glue, number)):
            log_word(f, -1 - number)
        elif used == 1 and glue <= _GOOD_GLUE and moved < f.registers[WORDS]:
            f.words[moved + USED] = 2
        clause = first + size
    f.registers[NEXT_PURGE] = f.registers[CONFLICTS] + _PURGE_EVERY + f.registers[CONFLICTS] // 32


@kernel(allocates=False)
def satisfy(f: Formula, assumed: np.ndarray, most_conflicts: int, most_work: int) -> int:
    """Search with these Booleans false, and come back to the root. A solution is left in the phases, and see `core`."""
    registers = f.registers
    restarts, since_restart, status = 1, 0, UNDECIDED
    most_conflicts, most_work = most_conflicts + registers[CONFLICTS], most_work + registers[WORK]
    while registers[CONFLICTS] < most_conflicts and registers[WORK] < most_work and registers[LOGGED] < LONG_LOG:
        conflict = propagate(f)
        if registers[BROKEN] or (conflict and registers[DEPTH] == _ROOT):
            registers[BROKEN], registers[CORE] = 1, 0
            return REFUTED
        if registers[WORDS] + LITERALS + registers[HEIGHT] >= len(f.words):
            status = FULL
            break
        if conflict and registers[DEPTH] == _ASSUMED:
            _note_core(f, conflict, 0)
            return REFUTED
        if conflict:
            registers[CONFLICTS], since_restart = registers[CONFLICTS] + 1, since_restart + 1
            _learn(f, conflict)
        elif registers[CONFLICTS] >= registers[NEXT_PURGE]:
            if registers[DEPTH] == _ROOT:
                _purge(f)
            _go_back(f, _ROOT)
        elif registers[DEPTH] == _ROOT:
            _go_down(f)
            for boolean in assumed:
                if not f.value[2 * boolean]:
                    assign(f, 2 * boolean + 1, NO_CLAUSE)
                    conflict = propagate(f)
                if conflict or f.value[2 * boolean] > 0:
                    _note_core(f, conflict, boolean)
                    return REFUTED
        elif since_restart >= _RESTART * (restarts & -restarts):
            restarts, since_restart = restarts + 1, 0
            _go_back(f, _ASSUMED)
        else:
            boolean = _most_active(f)
            if boolean < 0:
                status = SATISFIED
                break
            _go_down(f)
            assign(f, 2 * boolean + 1 - as_int(f.booleans[boolean, PHASE]), NO_CLAUSE)
    _go_back(f, _ROOT)
    return status


def core(f: Formula) -> np.ndarray:
    """After a refutation, return assumed Booleans of which one is true."""
    return f.scratch[_LEARNT, : f.registers[CORE]].astype(np.int64) >> 1


@kernel(allocates=False)
def imply(f: Formula, literal: int) -> int:
    """Leave what unit propagation infers from an open literal after it, above the trail. Return where that ends."""
    _go_down(f)
    assign(f, literal, NO_CLAUSE)
    propagate(f)
    end = f.registers[HEIGHT]
    _go_back(f, _ROOT)
    return end
