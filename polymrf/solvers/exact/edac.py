"""Soft arc consistency, as EDAC (de Givry, Heras, Zytnicki and Larrosa 2005).

Moving cost between terms changes no labelling's total, and leaves every cost nonnegative. So what gathers in the
constant is a bound, and a label whose own cost takes that to the cutoff can go.

The tables never change. Each link has a shift for each label, and a term's cost is its entry less its shifts.
Three rules are kept: each label has a free entry in each term (arc); a term's first open variable has one that is
also free in the other variables' own costs (directional); and each variable has a label for which all its terms
have such an entry (existential). The first makes the bound exact at a leaf; the others only strengthen it.
"""

from typing import NamedTuple

import numpy as np

from polymrf.arrays import starts_of
from polymrf.kernels import kernel
from polymrf.model.cost_tables import CostTables

DEAD = 2**60  # the cost of a removed label
# Columns of the link table. CLOSED and SHIFT are cells; TABLE is where the term's entries start.
VARIABLE, STRIDE, SHIFT, TABLE, FIRST, END, CLOSED, WEIGHT = range(8)
# Columns of the variable table. OWN and SIZE are cells; BLAME counts rows' failures; the last four are the queues'.
OWN, SIZE, LINKS, LINKS_END, FAVOURITE, BLAME, SHRUNK, RAISED, DOUBTED, QUEUE = range(10)
BOUND = 0  # a cell
CUTOFF, HEIGHT, EPOCH, WORK, CULPRIT, N_SHRUNK, HIGHEST_RAISED, LOGGED, LISTED, N_REGISTERS = range(10)
# The instructions of the checker's rule "dive".
_TAKE, _PULL, _SETTLE, _KEEP, _DROP, MARK, BACK, _CUTOFF = range(8)
_ALONE, _FULL = 0, 1  # whether a term's cost counts the other variables' own
_FRUITLESS_MOVES = 4
LEAST_GAIN = 2**10  # an existential move must close one part in this many of the gap


class Network(NamedTuple):
    """One thread's state. `cells` hold all that backtracking restores."""

    cost: np.ndarray
    links: np.ndarray
    variables: np.ndarray
    incident: np.ndarray
    cells: np.ndarray
    # By cell. For a variable, its labels with the live ones first; for a link, each label's last best partner.
    notes: np.ndarray
    saved_in: np.ndarray  # by cell, the epoch in which it last went on the trail
    trail: np.ndarray
    registers: np.ndarray
    scratch: np.ndarray
    log: np.ndarray  # of instructions, as far as it has room


def network_of(costs: CostTables, log_size: int = 0, spare_cells: int = 0) -> Network:
    n, n_terms, sizes = len(costs.n_labels), len(costs.arity), costs.n_labels[costs.scope]
    shift, term, (incident, start) = 1 + starts_of(sizes), costs.term, costs.incidence
    first_size, first_flag = shift[-1], shift[-1] + n
    columns = costs.scope, costs.stride, shift[:-1], costs.cost_start[term], costs.scope_start[term]
    links = np.stack([*columns, costs.scope_start[term + 1], first_flag + term, np.ones_like(term)], axis=1)
    variables = np.zeros((n, QUEUE + 1), np.int64)
    variables[:, :FAVOURITE] = np.stack([shift[:n], first_size + np.arange(n), start[:-1], start[1:]], axis=1)
    variables[:, SHRUNK:QUEUE], variables[:, QUEUE] = 1, np.arange(n)
    cells, notes = np.zeros((2, first_flag + n_terms + spare_cells), np.int64)
    cells[BOUND], cells[1 : shift[n]] = costs.constant, costs.cost[: shift[n] - 1]
    cells[first_size:first_flag] = costs.n_labels
    notes[1 : shift[n]] = np.arange(shift[n] - 1) - np.repeat(costs.label_start[:-1], costs.n_labels)
    registers = np.zeros(N_REGISTERS, np.int64)
    registers[N_SHRUNK], registers[HIGHEST_RAISED] = n, n - 1
    scratch = np.zeros(costs.n_labels.max() + costs.arity.max(), np.int64)
    trail = np.empty((4 * len(cells), 2), np.int64)
    state = cells, notes, np.zeros_like(cells), trail, registers, scratch
    return Network(costs.cost, links, variables, incident, *state, np.empty(log_size, np.int32))


@kernel(allocates=False, inline=True)
def log(net: Network, action: int, argument: int) -> None:
    if net.registers[LOGGED] < len(net.log):
        net.log[net.registers[LOGGED]] = action + 8 * argument
    net.registers[LOGGED] += 1


@kernel(allocates=False)
def log_cutoff(net: Network) -> None:
    log(net, _CUTOFF, net.registers[CUTOFF] >> 27)
    log(net, net.registers[CUTOFF] % 2**27, 0)


@kernel(allocates=False, inline=True)
def store(net: Network, cell: int, value: int) -> None:
    if net.saved_in[cell] != net.registers[EPOCH]:
        height = net.registers[HEIGHT]
        net.trail[height, 0], net.trail[height, 1] = cell, net.cells[cell]
        net.saved_in[cell], net.registers[HEIGHT] = net.registers[EPOCH], height + 1
    net.cells[cell] = value


@kernel(allocates=False)
def restore(net: Network, height: int) -> None:
    for row in range(net.registers[HEIGHT] - 1, height - 1, -1):
        net.cells[net.trail[row, 0]] = net.trail[row, 1]
    net.registers[HEIGHT] = height
    net.registers[EPOCH] += 1


@kernel(allocates=False)
def restrict(net: Network, variable: int, label: int, keep: bool) -> None:
    """Keep this label alone, or remove it. Label -1 is none, -2 - 2c is all up to c, and -3 - 2c all above c."""
    own, lowest = net.variables[variable, OWN], label
    if label < -1:
        label, lowest, keep = (-2 - label) >> 1, 0, keep != (label & 1)
        log(net, _KEEP if keep else _DROP, -own - label)
    else:
        log(net, _SETTLE if label < 0 else _KEEP if keep else _DROP, variable if label < 0 else own - 1 + label)
    for place in range(net.cells[net.variables[variable, SIZE]]):
        if (lowest <= net.notes[own + place] <= label) != keep:
            store(net, own + net.notes[own + place], DEAD)
    settle(net, variable, True)


@kernel(allocates=False)
def settle(net: Network, variable: int, raised: bool) -> None:
    """Move the variable's least cost to the bound, drop the labels that reach the cutoff, and queue what follows."""
    cells, notes, variables, registers = net.cells, net.notes, net.variables, net.registers
    own, size, least = variables[variable, OWN], cells[variables[variable, SIZE]], DEAD
    for place in range(size):
        least = min(least, cells[own + notes[own + place]])
    if least:
        store(net, BOUND, min(cells[BOUND] + least, DEAD))
    gap, left = registers[CUTOFF] - cells[BOUND], size
    if gap <= 0:
        return
    for place in range(size - 1, -1, -1):
        label = notes[own + place]
        if cells[own + label] - least >= gap:
            left -= 1
            notes[own + place], notes[own + left] = notes[own + left], label
            store(net, own + label, DEAD)
        elif least:
            store(net, own + label, cells[own + label] - least)
    if left < size:
        store(net, variables[variable, SIZE], left)
        if not variables[variable, SHRUNK]:
            variables[variable, SHRUNK], variables[registers[N_SHRUNK], QUEUE] = 1, variable
            registers[N_SHRUNK] += 1
    if raised or left < size:
        variables[variable, RAISED] = 1
        registers[HIGHEST_RAISED] = max(registers[HIGHEST_RAISED], variable)


@kernel(allocates=False, inline=True)
def _least_in_pair(net: Network, link: int, label: int, full: int) -> int:
    cells, links = net.cells, net.links
    other = 2 * links[link, FIRST] + 1 - link
    own, shift, step = net.variables[links[other, VARIABLE], OWN], links[other, SHIFT], links[other, STRIDE]
    row, cell = links[link, TABLE] + label * links[link, STRIDE], links[link, SHIFT] + label
    partner, zero = net.notes[cell], cells[cell]
    price = cells[own + partner]
    if price < DEAD and net.cost[row + partner * step] - cells[shift + partner] + full * price == zero:
        return 0
    least = 4 * DEAD
    for place in range(cells[net.variables[links[other, VARIABLE], SIZE]]):
        partner = net.notes[own + place]
        value = net.cost[row + partner * step] - cells[shift + partner] + full * cells[own + partner] - zero
        if value < least:
            least, net.notes[cell] = value, partner
            if value == 0:
                break
    return least


@kernel(allocates=False)
def _least_in_factor(net: Network, link: int, label: int, full: int) -> int:
    cells, links, places = net.cells, net.links, net.scratch
    first, end, least = links[link, FIRST], links[link, END], 4 * DEAD
    spare = len(places) - end  # the counters sit at the end of the scratch space
    for other in range(first, end):
        places[spare + other] = 0
    while True:
        entry, value = links[link, TABLE] + label * links[link, STRIDE], -cells[links[link, SHIFT] + label]
        carry = True
        for other in range(first, end):
            if other != link:
                own, place = net.variables[links[other, VARIABLE], OWN], places[spare + other]
                partner = net.notes[own + place]
                entry += partner * links[other, STRIDE]
                value += full * cells[own + partner] - cells[links[other, SHIFT] + partner]
                if carry:
                    carry = place + 1 == cells[net.variables[links[other, VARIABLE], SIZE]]
                    places[spare + other] = 0 if carry else place + 1
        least = min(least, value + net.cost[entry])
        net.registers[WORK] += 1 + (end - first) // 4
        if carry or least == 0:
            return least


@kernel(allocates=False, inline=True)
def _least(net: Network, link: int, label: int, full: int) -> int:
    """Return the term's least cost with this label; if `full` is 1, with the other variables' own costs."""
    if net.links[link, END] - net.links[link, FIRST] == 2:
        return _least_in_pair(net, link, label, full)
    return _least_in_factor(net, link, label, full)


@kernel(allocates=False, inline=True)
def _find_minima(net: Network, link: int, full: int) -> bool:
    """Put each live label's least cost in the scratch space, and say whether any is positive."""
    variable, found = net.links[link, VARIABLE], False
    own, size = net.variables[variable, OWN], net.cells[net.variables[variable, SIZE]]
    for place in range(size):
        net.scratch[place] = _least(net, link, net.notes[own + place], full)
        found |= net.scratch[place] > 0
    net.registers[WORK] += size
    return found


@kernel(allocates=False, inline=True)
def _project(net: Network, link: int) -> None:
    """Move the amounts in the scratch space from the term to the variable."""
    variable, shift = net.links[link, VARIABLE], net.links[link, SHIFT]
    own = net.variables[variable, OWN]
    for place in range(net.cells[net.variables[variable, SIZE]]):
        label, amount = net.notes[own + place], net.scratch[place]
        if amount:
            store(net, shift + label, net.cells[shift + label] + amount)
            store(net, own + label, net.cells[own + label] + amount)


@kernel(allocates=False)
def _pull(net: Network, link: int) -> None:
    """Give the variable its full minima from the scratch space, taking what that needs from the others."""
    cells, links = net.cells, net.links
    log(net, _PULL, link)
    _project(net, link)
    for other in range(links[link, FIRST], links[link, END]):
        if other != link:
            own = net.variables[links[other, VARIABLE], OWN]
            for place in range(cells[net.variables[links[other, VARIABLE], SIZE]]):
                net.scratch[place] = -cells[own + net.notes[own + place]]
            _project(net, other)
    for other in range(links[link, FIRST], links[link, END]):
        if other != link and _find_minima(net, other, _ALONE):
            _project(net, other)
    net.registers[CULPRIT] = link
    for other in range(links[link, FIRST], links[link, END]):
        settle(net, links[other, VARIABLE], other == link)


@kernel(allocates=False, inline=True)
def is_open(net: Network, variable: int) -> bool:
    return net.cells[net.variables[variable, SIZE]] > 1


@kernel(allocates=False, inline=True)
def _failed(net: Network) -> bool:
    return net.cells[BOUND] >= net.registers[CUTOFF]


@kernel(allocates=False)
def _restore_arcs(net: Network, variable: int) -> None:
    """Revise the neighbours of a variable that lost labels, and close the terms that this empties."""
    links = net.links
    for item in range(net.variables[variable, LINKS], net.variables[variable, LINKS_END]):
        link = net.incident[item]
        if net.cells[links[link, CLOSED]]:
            continue
        n_open, last = 0, link
        for other in range(links[link, FIRST], links[link, END]):
            if is_open(net, links[other, VARIABLE]):
                n_open, last = n_open + 1, other
        for other in range(links[link, FIRST], links[link, END]):
            due = other == last if n_open <= 1 else other != link and is_open(net, links[other, VARIABLE])
            if due and _find_minima(net, other, _ALONE):
                log(net, _TAKE, other)
                _project(net, other)
                net.registers[CULPRIT] = other
                settle(net, links[other, VARIABLE], True)
                if _failed(net):
                    return
        if n_open <= 1:
            store(net, links[link, CLOSED], 1)


@kernel(allocates=False)
def _pass_back(net: Network, variable: int) -> None:
    """Move what can be moved of a variable's costs to earlier variables."""
    links = net.links
    net.variables[variable, DOUBTED] = 1
    for item in range(net.variables[variable, LINKS], net.variables[variable, LINKS_END]):
        link = net.incident[item]
        if net.cells[links[link, CLOSED]]:
            continue
        target = link
        for other in range(links[link, END] - 1, links[link, FIRST] - 1, -1):
            net.variables[links[other, VARIABLE], DOUBTED] = 1
            if other < link and is_open(net, links[other, VARIABLE]):
                target = other
        if target < link and _find_minima(net, target, _FULL):
            _pull(net, target)
            if _failed(net):
                return


@kernel(allocates=False)
def _gather(net: Network, variable: int) -> bool:
    """Find a label that is free all round, or else pull costs in from every term and return True."""
    variables, cells = net.variables, net.cells
    own, favourite = variables[variable, OWN], variables[variable, FAVOURITE]
    slight = (net.registers[CUTOFF] - cells[BOUND]) // LEAST_GAIN
    for place in range(-1, cells[variables[variable, SIZE]]):
        label = favourite if place < 0 else net.notes[own + place]
        total, item = cells[own + label], variables[variable, LINKS]
        if place >= 0 and label == favourite:
            continue
        while total <= slight and item < variables[variable, LINKS_END]:
            if not cells[net.links[net.incident[item], CLOSED]]:
                total += _least(net, net.incident[item], label, _FULL)
            item += 1
        net.registers[WORK] += item - variables[variable, LINKS]
        if total <= slight:
            variables[variable, FAVOURITE] = label
            return False
    for item in range(variables[variable, LINKS], variables[variable, LINKS_END]):
        link = net.incident[item]
        if not (_failed(net) or cells[net.links[link, CLOSED]]) and _find_minima(net, link, _FULL):
            _pull(net, link)
    return True


@kernel(allocates=False)
def propagate(net: Network, work_limit: int) -> bool:
    """Apply the rules, the optional ones up to a limit, and say whether the bound is still below the cutoff."""
    variables, registers = net.variables, net.registers
    pruned_at, doubted, fruitless = -1, 0, 0
    while not _failed(net):
        if registers[N_SHRUNK]:
            registers[N_SHRUNK] -= 1
            variable = variables[registers[N_SHRUNK], QUEUE]
            variables[variable, SHRUNK] = 0
            _restore_arcs(net, variable)
        elif registers[WORK] > work_limit:
            return True
        elif registers[HIGHEST_RAISED] >= 0:
            variable = registers[HIGHEST_RAISED]
            registers[HIGHEST_RAISED] -= 1
            if variables[variable, RAISED]:
                variables[variable, RAISED], doubted = 0, 0
                if is_open(net, variable):
                    _pass_back(net, variable)
        elif doubted < len(variables) and fruitless < _FRUITLESS_MOVES:
            before, variable, doubted = net.cells[BOUND], doubted, doubted + 1
            if variables[variable, DOUBTED]:
                variables[variable, DOUBTED] = 0
                if is_open(net, variable) and _gather(net, variable):
                    fruitless += net.cells[BOUND] == before
        elif pruned_at != net.cells[BOUND]:
            pruned_at = net.cells[BOUND]
            registers[WORK] += len(variables)
            for variable in range(len(variables)):
                size = net.cells[variables[variable, SIZE]]
                if size > 1:
                    settle(net, variable, False)
                    if net.cells[variables[variable, SIZE]] < size:
                        log(net, _SETTLE, variable)
        else:
            return True
    for variable in range(len(variables)):
        variables[variable, SHRUNK] = variables[variable, RAISED] = variables[variable, DOUBTED] = 0
    registers[N_SHRUNK], registers[HIGHEST_RAISED] = 0, -1
    return False
