"""Branch and bound, replayed: a tree of decisions, and at each node moves of cost that leave none negative.

The tables never change. A term's cost is its entry less one shift for each of its variables' labels. The constant is a
bound on the current node, and the tree's bound is the least over its leaves of the best on the way there.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polymrf.arrays import starts_of
from polymrf.certificates.rules.cases import Case
from polymrf.certificates.rules.integers import Integers
from polymrf.certificates.rules.layout import Layout, Links, require
from polymrf.kernels import kernel

# An instruction is one of these plus eight times its argument.
_TAKE, _PULL, _SETTLE, _KEEP, _DROP, _MARK, _BACK, _CUTOFF = range(8)
_GONE = 2**62  # the cost of a label that has been removed
_CONSTANT, _NODE, _OWN = range(3)  # cells; the labels' own costs start at the last, and the shifts follow
_HEIGHT, _EPOCH, _N_MARKS, _N_NODES, _CUT, _LIMIT, _WORK = range(7)  # registers
# Columns of the tree. A node's children are the one that keeps its label, and the next.
_LABEL, _CHILD, _BOUND = range(3)
_WORK_AT_ONCE, _BAD = 10**8, -1


class _State(NamedTuple):
    layout: Layout
    links: Links
    cost: np.ndarray
    shift: np.ndarray  # each link's first cell; for a variable's own table, that of its costs
    owner: np.ndarray  # of each label
    cells: np.ndarray  # all that backtracking restores
    saved_in: np.ndarray  # the epoch in which each cell last went on the trail
    trail: np.ndarray
    marks: np.ndarray  # heights of the trail
    tree: np.ndarray
    registers: np.ndarray
    left: np.ndarray  # scratch: for each of a term's variables, its labels that are left
    counts: np.ndarray  # scratch: how many those are, and which one is being tried


@dataclass(eq=False)
class Search(Case):
    state: _State

    def bound(self) -> int:
        registers = self.state.registers
        return min(_tree_bound(self.state.tree[: registers[_N_NODES]]), int(registers[_LIMIT]))


def search(case: Integers) -> Search:
    """Start a tree of one node, and set mark 0 there."""
    layout, n = case.layout, len(case.layout.n_labels)
    shift, widest, arity = _OWN + starts_of(layout.n_labels[layout.scope]), layout.n_labels.max(initial=0), layout.arity
    require(arity[n:].min(initial=2) > 1, "A term needs two variables.")
    cells, owner = np.zeros(case.meter.allocate(shift[-1]), np.int64), np.repeat(np.arange(n), layout.n_labels)
    cells[_CONSTANT], cells[_OWN : shift[n]] = case.constant, case.cost[: len(owner)]
    undoing = np.zeros_like(cells), np.empty((0, 2), np.int64), np.zeros(len(owner) + 3, np.int64)
    tree, registers = np.array([[-1, 0, case.constant]]), np.array([0, 1, 1, 1, case.top, case.limit, 0])
    case.meter.allocate(arity.max(initial=0) * widest)
    scratch = np.empty((arity.max(initial=0), widest), np.int64), np.empty((arity.max(initial=0), 2), np.int64)
    state = _State(layout, layout.links(), case.cost, shift, owner, cells, *undoing, tree, registers, *scratch)
    return Search(layout, case.meter, case.conditions, state)


def dive(case: Search, program: np.ndarray) -> Search:
    """Carry out these instructions."""
    done = 0
    while done < len(program):
        state, registers = case.state, case.state.registers
        if registers[_HEIGHT] + 2 * len(state.cells) > len(state.trail):
            rows = case.meter.allocate(2 * len(state.trail) + 2 * len(state.cells))
            state = state._replace(trail=np.pad(state.trail, ((0, rows - len(state.trail)), (0, 0))))
        if registers[_N_NODES] + 2 > len(state.tree):
            rows = case.meter.allocate(2 * len(state.tree) + 1024)
            state = state._replace(tree=np.pad(state.tree, ((0, rows - len(state.tree)), (0, 0))))
        case.state, registers[_WORK] = state, 0
        done = _run(state, program, done)
        require(done != _BAD, "An instruction of the search is out of range, or branches twice at one node.")
        case.meter.spend(registers[_WORK])
    return case


@kernel(allocates=False)
def _tree_bound(tree: np.ndarray) -> int:
    for node in range(len(tree) - 1, -1, -1):
        child = tree[node, _CHILD]
        if child:
            tree[node, _BOUND] = max(tree[node, _BOUND], min(tree[child, _BOUND], tree[child + 1, _BOUND]))
    return tree[0, _BOUND]


@kernel(allocates=False)
def _run(state: _State, program: np.ndarray, done: int) -> int:
    """Go on until the end, or until the trail or the tree may be short of room. Return how far that was."""
    layout, cells, registers, tree = state.layout, state.cells, state.registers, state.tree
    while done < len(program) and registers[_WORK] < _WORK_AT_ONCE:
        if registers[_HEIGHT] + len(cells) > len(state.trail) or registers[_N_NODES] + 2 > len(tree):
            break
        action, argument, done = program[done] & 7, program[done] >> 3, done + 1
        registers[_WORK] += 1
        if action <= _PULL:
            if not len(layout.n_labels) <= argument < len(layout.scope):
                return _BAD
            if cells[_CONSTANT] < registers[_CUT] and not _revise(state, argument, action == _PULL):
                return _BAD
        elif action == _SETTLE:
            if not 0 <= argument < len(layout.n_labels):
                return _BAD
            _settle(state, argument)
        elif action <= _DROP:
            if not (-len(state.owner) <= argument < len(state.owner) and _decide(state, argument, action == _KEEP)):
                return _BAD
        elif action == _CUTOFF:
            if done == len(program) or not (abs(argument) <= 2**26 and 0 <= program[done] < 2**27):
                return _BAD
            registers[_CUT], done = argument * 2**27 + program[done], done + 1
            registers[_LIMIT] = min(registers[_LIMIT], registers[_CUT])
        elif not 0 <= argument < min(registers[_N_MARKS] + (action == _MARK), len(state.marks)):
            return _BAD
        else:
            if action == _MARK:
                state.marks[argument] = registers[_HEIGHT]
            for row in range(registers[_HEIGHT] - 1, state.marks[argument] - 1, -1):
                cells[state.trail[row, 0]] = state.trail[row, 1]
            registers[_HEIGHT], registers[_N_MARKS] = state.marks[argument], argument + 1
            registers[_EPOCH] += 1
        tree[cells[_NODE], _BOUND] = max(tree[cells[_NODE], _BOUND], cells[_CONSTANT])
    return done


@kernel(allocates=False, inline=True)
def _store(state: _State, cell: int, value: int) -> None:
    if state.saved_in[cell] != state.registers[_EPOCH]:
        height = state.registers[_HEIGHT]
        state.trail[height, 0], state.trail[height, 1] = cell, state.cells[cell]
        state.saved_in[cell], state.registers[_HEIGHT] = state.registers[_EPOCH], height + 1
    state.cells[cell] = value


@kernel(allocates=False, inline=True)
def _decide(state: _State, argument: int, keep: bool) -> bool:
    """Go to the child that keeps a label alone, or the one that removes it. -1 - a is all of its variable's up to a."""
    label, lowest = (argument, argument) if argument >= 0 else (-1 - argument, 0)
    tree, node, variable = state.tree, state.cells[_NODE], state.owner[label]
    if not tree[node, _CHILD]:
        tree[node, _LABEL], tree[node, _CHILD] = argument, state.registers[_N_NODES]
        state.registers[_N_NODES] += 2
    _store(state, _NODE, tree[node, _CHILD] + (not keep))
    for other in range(state.layout.start[variable], state.layout.start[variable + 1]):
        if (lowest <= other <= label) != keep:
            _store(state, _OWN + other, _GONE)
    _settle(state, variable)
    return tree[node, _LABEL] == argument


@kernel(allocates=False)
def _settle(state: _State, variable: int) -> None:
    """Move the variable's least cost to the constant, and remove the labels that take that to the cutoff."""
    cells, first, end, least = state.cells, state.shift[variable], state.shift[variable + 1], _GONE
    for cell in range(first, end):
        least = min(least, cells[cell])
    gap = state.registers[_CUT] - cells[_CONSTANT]
    for cell in range(first, end):
        if cells[cell] < _GONE and (least or cells[cell] >= gap):
            _store(state, cell, _GONE if cells[cell] >= gap else cells[cell] - least)
    if least and gap > 0:
        _store(state, _CONSTANT, cells[_CONSTANT] + min(least, gap))
    state.registers[_WORK] += end - first


@kernel(allocates=False)
def _revise(state: _State, link: int, pulls: bool) -> bool:
    """Project the term on the link's variable. A pull extends the others' costs first, and projects on them after."""
    layout, cells, table = state.layout, state.cells, state.links.table[link]
    first, end = layout.scope_start[table], layout.scope_start[table + 1]
    largest, fits = 2**61 // (end - first), True  # for a shift, so that no sum overflows
    for other in range(first, end):
        own, count = state.shift[layout.scope[other]], 0
        for label in range(layout.n_labels[layout.scope[other]]):
            state.left[other - first, count] = label
            if cells[own + label] < _GONE:
                count += 1
                if pulls and other != link:
                    fits &= _transfer(state, other, label, -cells[own + label], largest)
        state.counts[other - first, 0] = count
        if not count:  # every labelling of this node has been set aside
            _settle(state, layout.scope[other])
            return fits
    fits = fits and _project(state, link, first, end, largest)
    for other in range(first, end if pulls else first):
        fits = fits and (other == link or _project(state, other, first, end, largest))
    for other in range(first, end):
        if pulls or other == link:
            _settle(state, layout.scope[other])
    return fits


@kernel(allocates=False, inline=True)
def _transfer(state: _State, link: int, label: int, amount: int, largest: int) -> bool:
    """Move an amount from a term to a label."""
    shift, own = state.shift[link] + label, state.shift[state.layout.scope[link]] + label
    if amount:
        _store(state, shift, state.cells[shift] + amount)
        _store(state, own, state.cells[own] + amount)
    return abs(state.cells[shift]) < largest


@kernel(allocates=False)
def _project(state: _State, link: int, first: int, end: int, largest: int) -> bool:
    """Move to each label the term's least cost with it. Rows go along the last of the other variables."""
    cells, stride, shift, left, counts = state.cells, state.links.stride, state.shift, state.left, state.counts
    along, fits = end - 1 - (link == end - 1), True
    start, step, partners, width = (
        state.layout.start[state.links.table[link]],
        stride[along],
        shift[along],
        counts[along - first, 0],
    )
    for rank in range(counts[link - first, 0]):
        least, carry = _GONE, False
        for other in range(first, end):
            counts[other - first, 1] = rank if other == link else 0
        while not carry and least:
            row, shifted, carry = start, 0, True
            for other in range(first, end):
                if other != along:
                    tried = counts[other - first, 1]
                    row += left[other - first, tried] * stride[other]
                    shifted += cells[shift[other] + left[other - first, tried]]
                    if carry and other != link:
                        carry = tried + 1 == counts[other - first, 0]
                        counts[other - first, 1] = 0 if carry else tried + 1
            for place in range(np.uint64(width)):
                partner = left[along - first, place]
                value = state.cost[np.uint64(row + partner * step)] - cells[np.uint64(partners + partner)] - shifted
                least = min(least, value)
                if not least:  # no cost is negative
                    break
            state.registers[_WORK] += width
        fits &= _transfer(state, link, left[link - first, rank], least, largest)
    return fits
