"""Covering weighted Booleans by cliques, in each of which at most one is false.

Clause learning is slow to count, and a clique does the counting for it (Ignatiev, Morgado and Marques-Silva 2019).
"""

from collections.abc import Iterator

import numpy as np

from polymrf.kernels import kernel
from polymrf.solvers.cores.formula import HEIGHT, WORK, Formula
from polymrf.solvers.cores.learning import imply

_MOST_IMPLICATIONS, _MOST_WORK = 4_000_000, 30_000_000
_MOST_SCORING = 1_000_000  # for one clique, which then goes on by its last scores
_LIKE_WEIGHT = 2  # a clique takes no Boolean that is more than this many times lighter than its first


def clique_cover(formula: Formula, weight: np.ndarray) -> Iterator[np.ndarray]:
    """Yield cliques of open Booleans, from the heaviest on. The caller must take weight off each.

    If one is false, unit propagation makes all later ones true.
    """
    start, implied = np.zeros(len(weight) + 1, np.int64), np.empty(_MOST_IMPLICATIONS, np.int32)
    _list_implications(formula, weight, start, implied)
    score, members = np.zeros(len(weight)), np.empty((2, len(weight)), np.int64)
    seeds = np.flatnonzero(np.diff(start))
    for seed in seeds[np.argsort(-weight[seeds], stable=True)].tolist():
        while weight[seed] and (size := _grow(start, implied, weight, seed, score, *members)) > 1:
            yield members[0, :size].copy()


@kernel(allocates=False)
def _list_implications(formula: Formula, weight: np.ndarray, start: np.ndarray, implied: np.ndarray) -> None:
    end, most_work = 0, formula.registers[WORK] + _MOST_WORK
    for boolean in range(len(weight)):
        has_room = end + len(weight) <= len(implied) and formula.registers[WORK] < most_work
        if weight[boolean] and not formula.value[2 * boolean] and has_room:
            for literal in formula.trail[formula.registers[HEIGHT] + 1 : imply(formula, 2 * boolean + 1)]:
                other = np.int64(literal) >> 1
                if not literal & 1 and other < len(weight) and weight[other]:
                    implied[end], end = other, end + 1
        start[boolean + 1] = end


@kernel(allocates=False)
def _grow(
    start: np.ndarray,
    implied: np.ndarray,
    weight: np.ndarray,
    seed: int,
    score: np.ndarray,
    clique: np.ndarray,
    candidates: np.ndarray,
) -> int:
    """Keep adding the candidate that, with the other candidates that it implies, weighs the most.

    A candidate's score is positive, and the others' is 0.
    """
    clique[0], size, count, work = seed, 1, 0, 0
    for other in implied[start[seed] : start[seed + 1]]:
        if _LIKE_WEIGHT * weight[other] >= weight[seed]:
            candidates[count], score[other], count = other, 1.0, count + 1
    while count:
        best = candidates[0]
        for candidate in candidates[:count]:
            if work < _MOST_SCORING:
                total = float(weight[candidate])
                for other in implied[start[candidate] : start[candidate + 1]]:
                    total += weight[other] * (score[other] > 0)
                score[candidate], work = total, work + start[candidate + 1] - start[candidate]
            best = candidate if score[candidate] > score[best] else best
        clique[size], size, kept = best, size + 1, 0
        for other in implied[start[best] : start[best + 1]]:
            score[other] = -score[other]
        for candidate in candidates[:count]:
            score[candidate] = max(-score[candidate], 0.0)
            candidates[kept], kept = candidate, kept + (score[candidate] > 0)
        count = kept
    return size
