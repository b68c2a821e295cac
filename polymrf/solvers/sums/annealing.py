"""Better elimination orders, by simulated annealing on a contraction tree (Kalachev, Panteleev and Yung 2021).

The leaves of a binary tree are the tables. A node holds the variables that occur both below it and elsewhere, and costs
the number of labellings of its children's variables. A rotation changes one node's variables and two costs. A variable
is eliminated at the node where it is last seen.
"""

import math
from typing import Any

import numpy as np
from numba.extending import intrinsic

from polymrf.arrays import ranges
from polymrf.budget import Budget
from polymrf.kernels import kernel
from polymrf.model.cost_tables import CostTables
from polymrf.solvers.sums.plans import Plan

_COLDNESS = 1.0, 12.0  # at the start and at the end, for the logarithm of the two costs' sum
_DRAWS = 2**10
_THRESHOLDS = -np.log((np.arange(_DRAWS) + 0.5) / _DRAWS)  # of the Metropolis rule
_WORDS_BETWEEN_POLLS = 10**6
_WORDS_A_MOVE = 16  # what the rest of a move is worth
_SAME_WORD = 1.2  # variables share a word, and its mean weight, if the logarithms of their label counts are this near


class ContractionTree:
    """Node i has the `children[i]`, and the bit sets `held[i]`. The leaves come first, and the root is last."""

    def __init__(self, tables: CostTables, plan: Plan, n_cheap: int) -> None:
        """Follow a plan that splits no bucket. Its first `n_cheap` steps stay as they are."""
        n_terms, n_steps = len(tables.scope_start) - 1, len(plan.variable)
        self.cheap, self.variables = plan.variable[:n_cheap], plan.variable[n_cheap:]
        self.bit, self.weight = _bits(tables.n_labels, self.variables)
        scope = np.concatenate([tables.scope, plan.bags])
        start = np.concatenate([tables.scope_start, len(tables.scope) + plan.bag_start[1:]])[: n_terms + n_cheap + 1]
        arity, step_of = np.diff(start), plan.step_of[: n_terms + n_cheap]
        leaves = np.flatnonzero((step_of >= n_cheap) & (arity > 1))
        self.n_leaves = len(leaves)
        self.held = np.zeros((max(2 * len(leaves) - 1, 0), len(self.weight)), np.int64)
        bits = self.bit[scope[ranges(start[leaves], arity[leaves])]]
        np.bitwise_or.at(self.held, (np.arange(len(leaves)).repeat(arity[leaves]), bits >> 6), 1 << (bits & 63))
        pairs, waiting = [(-1, -1)] * len(leaves), [list[int]() for _ in range(n_steps + 1)]
        for leaf, step in enumerate(step_of[leaves].tolist()):
            waiting[step].append(leaf)
        for nodes, parent in zip(waiting, [*plan.step_of[n_terms:].tolist(), n_steps], strict=True):
            while len(nodes) > 1:
                pairs.append((nodes.pop(), nodes.pop()))
                nodes.append(len(pairs) - 1)
            waiting[parent] += nodes[:1]
        self.children, self.cost = np.array(pairs, np.int64).reshape(-1, 2), np.zeros(len(pairs))
        _start(self.children, self.held, np.zeros_like(self.held), self.weight, self.cost)

    def anneal(self, work: float, rng: np.random.Generator, budget: Budget) -> None:
        """Heat the tree and cool it, with about this much work."""
        each = (len(self.weight) + _WORDS_A_MOVE) * max(self.n_leaves, 1)
        coldness = np.linspace(*_COLDNESS, max(int(4 * work / each), 2))
        for sweeps in np.array_split(coldness, min(math.ceil(4 * work / _WORDS_BETWEEN_POLLS), len(coldness))):
            if not budget.exhausted():
                _rotate(self.children, self.held, self.weight, self.cost, sweeps, _THRESHOLDS, int(rng.integers(2**62)))

    def sequence(self) -> np.ndarray:
        visited, stack, children = [], [len(self.children) - 1][: self.n_leaves], self.children.tolist()
        while stack:
            visited.append(stack.pop())
            stack += children[visited[-1]] if visited[-1] >= self.n_leaves else []
        # A variable goes just after the highest node that holds it, and that is the first to be visited.
        seen = np.bitwise_or.accumulate(self.held[visited], axis=0)
        bit, low, high = (
            self.bit[self.variables],
            np.zeros_like(self.variables),
            np.full(len(self.variables), len(seen)),
        )
        while (open_ := np.flatnonzero(low < high)).size:
            middle = (low[open_] + high[open_]) // 2
            holds = seen[middle, bit[open_] >> 6] >> (bit[open_] & 63) & 1 == 1
            low[open_], high[open_] = np.where(holds, low[open_], middle + 1), np.where(holds, middle, high[open_])
        return np.concatenate([self.cheap, self.variables[np.argsort(-low, kind="stable")]])


def _bits(n_labels: np.ndarray, variables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each variable's bit, and for each word the logarithm of its variables' label count."""
    bit, words = np.zeros(len(n_labels), np.int64), list[list[float]]()
    for variable in variables[n_labels[variables].argsort(kind="stable")].tolist():
        weight = math.log(n_labels[variable])
        if not words or len(words[-1]) == 64 or weight > _SAME_WORD * words[-1][0]:
            words.append([])
        bit[variable] = 64 * (len(words) - 1) + len(words[-1])
        words[-1].append(weight)
    return bit, np.array([sum(word) / len(word) for word in words])


@intrinsic
def _ones(_: Any, word: Any) -> Any:
    return word(word), lambda _, builder, __, given: builder.ctpop(given[0])


@kernel(allocates=False)
def _start(children: np.ndarray, held: np.ndarray, outside: np.ndarray, weight: np.ndarray, cost: np.ndarray) -> None:
    """Find each node's variables and the logarithm of its cost, from the leaves' scopes. Children come first."""
    n_leaves = (len(held) + 1) // 2
    for word in range(len(weight)):
        for node in range(n_leaves, len(held)):
            held[node, word] = held[children[node, 0], word] | held[children[node, 1], word]
        for node in range(len(held) - 1, n_leaves - 1, -1):
            for side in range(2):
                outside[children[node, side], word] = outside[node, word] | held[children[node, 1 - side], word]
        for node in range(len(held)):
            held[node, word] &= outside[node, word]
        for node in range(n_leaves, len(held)):
            cost[node] += weight[word] * _ones(held[children[node, 0], word] | held[children[node, 1], word])


@kernel(allocates=False, inline=True)
def _log_sum(x: float, y: float) -> float:
    """ln(exp(x) + exp(y)), to within 0.03."""
    apart = abs(x - y)
    return max(x, y) + 0.693 / (1 + apart * (0.72 + apart * (0.3 + 0.2 * apart)))


@kernel(allocates=False)
def _rotate(
    children: np.ndarray,
    held: np.ndarray,
    weight: np.ndarray,
    cost: np.ndarray,
    sweeps: np.ndarray,
    thresholds: np.ndarray,
    random: int,
) -> None:
    """At each node ((a, b), c), offer ((a, c), b)."""
    n_leaves = (len(held) + 1) // 2
    for coldness in sweeps:
        for node in range(n_leaves, len(held)):
            random = random * 6364136223846793005 + 1442695040888963407
            side, inner_side = random >> 62 & 1, random >> 61 & 1
            side = side if children[node, side] >= n_leaves else 1 - side
            inner, c = children[node, side], children[node, 1 - side]
            if inner < n_leaves:
                continue
            a, b, below, above = children[inner, inner_side], children[inner, 1 - inner_side], 0.0, 0.0
            for word in range(len(weight)):
                joint = held[a, word] | held[c, word]
                below += weight[word] * _ones(joint)
                above += weight[word] * _ones(joint & held[node, word] | held[b, word])
            rise = _log_sum(below, above) - _log_sum(cost[inner], cost[node])
            if rise * coldness <= thresholds[random >> 40 & _DRAWS - 1]:
                for word in range(len(weight)):
                    held[inner, word] = (held[a, word] | held[c, word]) & (held[b, word] | held[node, word])
                children[inner, 1 - inner_side], children[node, 1 - side] = c, b
                cost[inner], cost[node] = below, above
