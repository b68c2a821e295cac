"""Depth-first dives from any node of the search tree, which hand back the branches they leave open.

Variables are chosen by last conflict (Lecoutre and others 2009), then by weighted degree (Boussemart and others 2004).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polymrf.kernels import kernel
from polymrf.model.constraints import Constraint, Linear
from polymrf.model.cost_tables import CostTables
from polymrf.solvers.exact.edac import (
    BACK,
    BLAME,
    BOUND,
    CLOSED,
    CULPRIT,
    CUTOFF,
    EPOCH,
    FAVOURITE,
    FIRST,
    HEIGHT,
    LINKS,
    LINKS_END,
    LISTED,
    LOGGED,
    MARK,
    OWN,
    SIZE,
    WEIGHT,
    WORK,
    Network,
    is_open,
    log,
    log_cutoff,
    network_of,
    restore,
    restrict,
)
from polymrf.solvers.exact.side_rows import SideRows, propagate_with_rows, side_rows
from polymrf.solvers.exact.splitting import NO_CONTRASTS, is_ordered, side_of

# A decision is a row of variable, label or side, and 1 to keep that alone or 0 to remove it. On the stack it is
# followed by the bound and the trail's height from before it was taken.
_VARIABLE, _LABEL, _KEEP, _BOUND, _HEIGHT = range(5)
ROOT = np.zeros((0, 3), np.int64)
_NO_ROWS = side_rows((), np.zeros(1, np.int64))
_LISTING = -1  # in place of a slack
_WORK_A_NODE = 2_000_000
_LOG_SIZE = 2**26  # instructions between two calls of `take_log`; only the pages in use take memory
_AT_START, _AT_ROOT, _AT_DEPTH_0 = range(3)  # the marks to which the checker goes back


Node = tuple[int, np.ndarray]  # a bound, and decisions


class Dive(NamedTuple):
    labels: np.ndarray | None  # the best found below the cutoff
    open_nodes: list[Node]


class Diver:
    """One thread's searcher. It learns from dive to dive which terms cause failures."""

    def __init__(
        self,
        costs: CostTables,
        logs: bool = False,
        constraints: Sequence[Constraint] = (),
        prices: np.ndarray | None = None,
        contrasts: np.ndarray = NO_CONTRASTS,
    ) -> None:
        """`prices` are those that `costs` already include, as `Priced.refunded`. See `label_contrasts`."""
        self._contrasts = contrasts
        self._side = side_rows(constraints, costs.label_start) if constraints else _NO_ROWS
        self._net, self._n = network_of(costs, _LOG_SIZE * logs, len(self._side.rows) - 1), len(costs.n_labels)
        if prices is not None:
            self._net.cells[len(self._net.cells) - len(prices) :] = prices
        for constraint in constraints:
            self._net.variables[constraint.variables, BLAME] += 1
        # The rows of these let through some labellings that break them.
        self._loose = [each for each in constraints if isinstance(each, Linear) and each.weights.dtype == object]
        self._stack = np.empty((costs.label_start[-1] + 1, 5), np.int64)
        self._started, self._net.registers[CUTOFF] = False, costs.top

    def dive(self, decisions: np.ndarray, cutoff: int, slack: int, work: int, guide: np.ndarray | None) -> Dive:
        """Search below these decisions for labellings under this cutoff and every earlier one.

        Each one found lowers the cutoff to its cost less `slack`. The labels of `guide` win ties.
        """
        if self._loose:
            leaves, nodes = self.list_leaves(decisions, cutoff, work, 1, guide)
            for cost in leaves[:, -1]:
                self._net.registers[CUTOFF] = cost - slack
        else:
            leaves, nodes = self._explore(decisions, cutoff, slack, work, 1, guide)
        return Dive(leaves[0, :-1] if len(leaves) else None, nodes)

    def list_leaves(
        self, decisions: np.ndarray, cutoff: int, work: int, most: int, guide: np.ndarray | None = None
    ) -> tuple[np.ndarray, list[Node]]:
        """Dive under a fixed cutoff. Return up to `most` rows, each a labelling and its cost, and the open nodes."""
        leaves, nodes = self._explore(decisions, cutoff, _LISTING, work, most, guide)
        if self._loose:
            leaves = leaves[np.array([all(each.holds(leaf) for each in self._loose) for leaf in leaves], bool)]
        return leaves, nodes

    def _explore(
        self, decisions: np.ndarray, cutoff: int, slack: int, work: int, most: int, guide: np.ndarray | None
    ) -> tuple[np.ndarray, list[Node]]:
        net, leaves = self._net, np.full((most, self._n + 1), -1)
        net.registers[CUTOFF], net.registers[WORK], net.registers[LISTED] = min(cutoff, self.cutoff), 0, 0
        if not self._started:
            _start(net, self._side)
            self._started = True
        guide = leaves[0] if guide is None else guide
        depth = _dive(net, self._side, self._contrasts, decisions, slack, work, guide, self._stack, leaves)
        if net.registers[HEIGHT] + len(net.cells) > len(net.trail):
            self._net = net._replace(trail=np.empty((2 * len(net.trail), 2), np.int64))
        restore(net, 0)
        path, nodes = np.concatenate([decisions, self._stack[: max(depth, 0), :_BOUND]]), []
        for level in np.flatnonzero(path[len(decisions) :, _KEEP]).tolist():
            other = path[: len(decisions) + level + 1].copy()
            other[-1, _KEEP] = 0
            nodes.append((int(self._stack[level, _BOUND]), other))
        if depth >= 0:
            nodes.append((int(self._stack[depth, _BOUND]), path))
        return leaves[: net.registers[LISTED]], nodes

    def take_log(self) -> np.ndarray | None:
        """Return the instructions since the last call; None if they did not fit."""
        count, self._net.registers[LOGGED] = self._net.registers[LOGGED], 0
        return self._net.log[:count].copy() if count <= len(self._net.log) else None

    @property
    def work(self) -> int:
        """What the last dive took."""
        return int(self._net.registers[WORK])

    @property
    def cutoff(self) -> int:
        return int(self._net.registers[CUTOFF])


@kernel(allocates=False)
def _start(net: Network, side: SideRows) -> None:
    """Propagate at the root. In epoch 0 nothing goes on the trail."""
    log(net, BACK, _AT_START)
    log_cutoff(net)
    for variable in range(len(net.variables)):
        restrict(net, variable, -1, False)
    propagate_with_rows(net, side, 4 * _WORK_A_NODE)
    log(net, MARK, _AT_ROOT)
    net.registers[EPOCH] = 1


@kernel(allocates=False)
def _dive(
    net: Network,
    side: SideRows,
    contrasts: np.ndarray,
    decisions: np.ndarray,
    slack: int,
    work: int,
    guide: np.ndarray,
    stack: np.ndarray,
    leaves: np.ndarray,
) -> int:
    """Return the depth at which work, trail or room for leaves ran out, or -1 if the subtree is finished."""
    registers, depth, last_conflict = net.registers, 0, -1
    log(net, BACK, _AT_ROOT)
    log_cutoff(net)
    for row in range(len(decisions)):
        restrict(net, decisions[row, _VARIABLE], decisions[row, _LABEL], decisions[row, _KEEP] == 1)
    alive = propagate_with_rows(net, side, registers[WORK] + _WORK_A_NODE)
    work = max(work, 4 * registers[WORK])  # so that getting here is a small part of the cost
    limit = work + _WORK_A_NODE  # until the first dead end, in the hope of a labelling
    while True:
        if alive:
            stack[depth, _BOUND] = max(net.cells[BOUND], stack[depth - 1, _BOUND] if depth else 0)
            if (registers[WORK] > limit and depth) or registers[HEIGHT] + len(net.cells) > len(net.trail):
                return depth
            if slack == _LISTING and registers[LISTED] == len(leaves):
                return depth
            stays = last_conflict >= 0 and is_open(net, last_conflict)
            variable = last_conflict if stays else _most_pressed(net, contrasts)
            if variable < 0:
                row, alive = registers[LISTED] if slack == _LISTING else 0, False
                for variable in range(len(net.variables)):
                    leaves[row, variable] = net.notes[net.variables[variable, OWN]]
                leaves[row, len(net.variables)], registers[LISTED] = net.cells[BOUND], row + 1
                if slack != _LISTING:
                    registers[CUTOFF] = net.cells[BOUND] - slack
                    log_cutoff(net)
                continue
            label = side_of(net, contrasts, variable, _cheapest(net, variable, guide[variable]))
            stack[depth, _VARIABLE], stack[depth, _LABEL] = variable, label
            stack[depth, _KEEP], stack[depth, _HEIGHT] = 1, registers[HEIGHT]
            registers[EPOCH] += 1
            log(net, MARK, _AT_DEPTH_0 + depth)
        else:
            depth, limit = depth - 1, work
            while depth >= 0 and (not stack[depth, _KEEP] or stack[depth, _BOUND] >= registers[CUTOFF]):
                depth -= 1
            if depth < 0:
                return -1
            restore(net, stack[depth, _HEIGHT])
            log(net, BACK, _AT_DEPTH_0 + depth)
            stack[depth, _KEEP] = 0
        restrict(net, stack[depth, _VARIABLE], stack[depth, _LABEL], stack[depth, _KEEP] == 1)
        alive = propagate_with_rows(net, side, registers[WORK] + _WORK_A_NODE)
        if not alive:
            net.links[net.links[registers[CULPRIT], FIRST], WEIGHT] += 1
        if stack[depth, _KEEP]:
            last_conflict = -1 if alive else stack[depth, _VARIABLE]
        depth += 1


@kernel(allocates=False, inline=True)
def _most_pressed(net: Network, contrasts: np.ndarray) -> int:
    """Return the open variable whose open terms and rows have failed most for each of its labels, or -1.

    Among ordered variables the wide ones go first, so that all are placed roughly before any is placed exactly.
    """
    chosen, highest = -1, -1.0
    for variable in range(len(net.variables)):
        if is_open(net, variable):
            weight = net.variables[variable, BLAME]
            first, end = net.variables[variable, LINKS], net.variables[variable, LINKS_END]
            for item in range(first, end):
                link = net.links[net.incident[item], FIRST]
                weight += net.links[link, WEIGHT] * (1 - net.cells[net.links[link, CLOSED]])
            net.registers[WORK] += 1 + (end - first) // 4
            size = net.cells[net.variables[variable, SIZE]]
            score = weight * math.sqrt(size) if is_ordered(net, contrasts, variable) else weight / size
            if score > highest:
                chosen, highest = variable, score
    return chosen


@kernel(allocates=False, inline=True)
def _cheapest(net: Network, variable: int, guide: int) -> int:
    own, chosen = net.variables[variable, OWN], net.variables[variable, FAVOURITE]
    for place in range(net.cells[net.variables[variable, SIZE]]):
        label = net.notes[own + place]
        if net.cells[own + label] < net.cells[own + chosen] + (label == guide):
            chosen = label
    return chosen
