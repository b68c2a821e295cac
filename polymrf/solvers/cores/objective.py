"""The weights of a formula's Booleans, and the counters that collect them (totalizers: Bailleux and Boufkhad 2003).

A *run* is a stretch of Booleans of which each implies the one before, such as a table's steps. A counter adds two runs
up into a third. Its clauses are added only when an output is first assumed.
"""

import heapq
from collections.abc import Callable, Iterable

import numpy as np

from polymrf.evidence.steps import Step, step
from polymrf.kernels import kernel
from polymrf.model.cost_tables import CostTables
from polymrf.solvers.cores.cliques import clique_cover
from polymrf.solvers.cores.encoding import Encoding, label_literals
from polymrf.solvers.cores.formula import BROKEN, LITERALS, LOGGED, WORDS, add_clauses, empty_formula
from polymrf.solvers.cores.learning import allow_decisions

_SPARE_BOOLEANS, _BOOLEANS_A_WEIGHT, _SPARE_WORDS, _WORDS_A_LITERAL = 2**15, 32, 2**23, 8
_MOST_OUTPUTS = 64
_MOST_ROOM = 2**61  # so that no sum of weights overflows

Run = tuple[int, int]  # its first Boolean, and its length


class Full(Exception):
    """The formula has no room for more."""


class Objective:
    """A labelling that is worth finding costs at least `bound`, plus the weights of the Booleans that it makes true."""

    def __init__(self, costs: CostTables, encoding: Encoding, logs: bool) -> None:
        n_labels = int(costs.label_start[-1])
        self.takes, self.count = label_literals(costs), n_labels + len(encoding.step_cost)
        room = _SPARE_BOOLEANS + _BOOLEANS_A_WEIGHT * min(self.count, _SPARE_BOOLEANS) + self.count
        self.formula = empty_formula(room, _SPARE_WORDS + _WORDS_A_LITERAL * len(encoding.literals), logs)
        self.weight, self.depth = np.zeros((2, room), np.int64)
        self.follows = np.zeros(room + 1, np.bool_)  # whether a Boolean is in the run of the one before
        self._undefined: dict[int, tuple[Run, Run, int]] = {}  # an output's inputs, and its threshold
        self.steps, self.logged = [step("clauses", room, *encoding)] if logs else list[Step](), 0
        self.follows[n_labels + 1 : self.count] = np.diff(encoding.step_table) == 0
        below = np.roll(encoding.step_cost, 1) * self.follows[n_labels : self.count]
        self.weight[n_labels : self.count] = encoding.step_cost - below
        self.weight[:n_labels] = np.maximum(np.repeat(encoding.levels, costs.n_labels) - costs.cost[:n_labels], 0)
        self.bound = costs.constant + sum(encoding.levels.tolist()) - sum(self.weight[:n_labels].tolist())
        add_clauses(self.formula, encoding.sizes, encoding.literals.astype(np.uint32), False)
        allow_decisions(self.formula, np.unique(np.append(self.takes >> 1, np.arange(n_labels, self.count))))

    def log(self, *steps: Step) -> None:
        """Log the clauses since the last time, and then these steps."""
        if self.steps:
            program, self.formula.registers[LOGGED] = self.formula.log[: self.formula.registers[LOGGED]].copy(), 0
            self.steps += [step("learn", program), *steps] if len(program) else steps
            self.logged += program.nbytes

    def collect_cliques(self, should_stop: Callable[[], bool]) -> None:
        """Replace the labels of each clique by one Boolean, which says that none of them is taken."""
        clauses, first = list[list[int]](), self.count
        for clique in clique_cover(self.formula, self.weight[: len(self.takes)]):
            weight, members = int(self.weight[clique].min()), (2 * clique).tolist()
            self.weight[clique] -= weight
            self.bound += weight * (len(clique) - 1)
            none = 2 * self._outputs(1, weight, step("clique", clique, weight))
            clauses += [[none, *(member + 1 for member in members)], *([none + 1, member] for member in members)]
            if should_stop():
                break
        self._add(clauses, range(first, self.count))

    def take(self, core: np.ndarray) -> tuple[list[Run], int]:
        """Take the least weight of a core off each of its Booleans, and off their runs as far as those have it."""
        weight, runs = int(self.weight[core].min()), []
        for first in core.tolist():
            end = first + 1
            while self.follows[end] and self.weight[end] >= weight:
                end += 1
            self.weight[first:end] -= weight
            runs.append((first, end - first))
        return runs, weight

    def counter(self, runs: list[Run], weight: int, cutoff: int) -> range:
        """Give a weight that was taken off these runs to the outputs of a counter, which is a shallow tree."""
        most, heap = min(_MOST_OUTPUTS, (cutoff - self.bound) // weight + 2), [(self.depth[a], n, a) for a, n in runs]
        heapq.heapify(heap)
        oldest = self.count
        while len(heap) > 1:
            (_, n_left, left), (depth, n_right, right) = heapq.heappop(heap), heapq.heappop(heap)
            size = min(n_left + n_right, most)
            first = self._outputs(size, weight, step("count", [left, right], [n_left, n_right], size, weight))
            self.depth[first : first + size] = depth + 1
            for start, length in (inputs := ((left, n_left), (right, n_right))):
                self.weight[start : start + length] -= weight * (start >= oldest)
            self._undefined |= {first + below: (*inputs, below + 1) for below in range(size)}
            heapq.heappush(heap, (depth + 1, size, first))
        return range(heap[0][2], heap[0][2] + heap[0][1])

    def define(self, booleans: Iterable[int]) -> None:
        """Add the clauses of these outputs, and of all that they rest on."""
        waiting, clauses, defined = [*(self._undefined.keys() & booleans)], list[list[int]](), []
        while waiting:
            if (output := waiting.pop()) not in self._undefined:
                continue
            (left, n_left), (right, n_right), least = self._undefined.pop(output)
            defined.append(output)
            waiting += [left + min(n_left, least) - 1, right + min(n_right, least) - 1, *[output - 1] * (least > 1)]
            clauses += [[2 * output + 1, 2 * output - 2]] * (least > 1)
            for some in range(max(least - n_right, 0), min(n_left, least) + 1):
                enough = [2 * (left + some) - 1] * (some > 0) + [2 * (right + least - some) - 1] * (some < least)
                clauses.append([2 * output, *enough])
            for some in range(max(least - 1 - n_right, 0), min(n_left, least - 1) + 1):
                rest = least - 1 - some
                more = [2 * (left + some)] * (some < n_left) + [2 * (right + rest)] * (rest < n_right)
                clauses.append([2 * output + 1, *more])
        self._add(clauses, defined)

    def settle(self, cutoff: int) -> None:
        """Pay for the Booleans that must be true, and make false those that would take the cost to the cutoff."""
        formula, weight = self.formula, self.weight[: self.count]
        while not formula.registers[BROKEN]:
            value = formula.value[: 2 * self.count : 2]
            self.bound += sum(weight[(value > 0) & (weight > 0)].tolist())
            is_settled = value != 0
            is_settled[list(self._undefined)] = False  # an output that is ruled out must still get its clauses
            weight[is_settled | (value > 0)] = 0
            if not 0 < (room := cutoff - self.bound) <= _MOST_ROOM:
                return
            if not len(dear := _too_dear(weight, self.follows, formula.value, room)):
                return
            self.log(step("harden", cutoff, dear))
            add_clauses(formula, np.ones(len(dear), np.int32), (2 * dear + 1).astype(np.uint32), False)
        self.bound = cutoff

    def _outputs(self, size: int, weight: int, reason: Step) -> int:
        first = self.count
        if first + size > len(self.weight):
            raise Full
        self.count, self.weight[first : first + size], self.follows[first + 1 : first + size] = first + size, weight, 1
        self.log(reason)
        return first

    def _add(self, clauses: list[list[int]], defined: Iterable[int]) -> None:
        if not clauses:
            return
        literals = np.array([literal for clause in clauses for literal in clause], np.uint32)
        if self.formula.registers[WORDS] + LITERALS * len(clauses) + len(literals) > len(self.formula.words):
            raise Full
        add_clauses(self.formula, np.array([len(clause) for clause in clauses], np.int32), literals, True)
        allow_decisions(self.formula, np.fromiter(defined, np.int64))
        self.log()


@kernel
def _too_dear(weight: np.ndarray, follows: np.ndarray, value: np.ndarray, room: int) -> np.ndarray:
    """Return the open Booleans that weigh `room` or more, with those before them in their run."""
    dear, count, total = np.empty_like(weight), 0, 0
    for boolean in range(len(weight)):
        total = min(weight[boolean] + total * follows[boolean], room)
        dear[count], count = boolean, count + (total == room and value[2 * boolean] == 0)
    return dear[:count].copy()
