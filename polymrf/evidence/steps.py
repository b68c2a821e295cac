"""Proofs as solvers log them: steps for the checker's rules, which `docs/certificate-format.md` specifies.

A proof lists a rule and then the proofs of its subcases. So proofs compose by nesting them in tuples or lists, and
nothing is copied until a file is saved. A running solver may extend what it has logged, but only to prove more.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from polymrf.model import FactorGraph


class Step(NamedTuple):
    rule: str
    arguments: tuple[Any, ...]


class Deferred(ABC):
    """A part of a proof that is spelt out only if it is saved."""

    @abstractmethod
    def steps(self) -> "Steps": ...


Steps: TypeAlias = Step | Deferred | Sequence["Steps"]


def step(rule: str, *arguments: Any) -> Step:
    return Step(rule, arguments)


def joined(*parts: Steps | None) -> Steps | None:
    """Put parts of a proof together, unless one is missing."""
    known = [part for part in parts if part is not None]
    return known if len(known) == len(parts) else None


STOP, CONSISTENT, WRITE = step("stop"), step("consistent"), step("write")


def listed_terms(graph: FactorGraph) -> tuple[np.ndarray, np.ndarray]:
    """Return the arity and the scope of the terms after the variables' own, as the rules take them."""
    scope = np.concatenate([graph.pairs.ends.ravel(), graph.factors.scope]) if graph.n_factors else graph.pairs.ends
    return np.concatenate([np.full(graph.n_pairs, 2, np.int32), graph.factors.arity.astype(np.int32)]), scope


@dataclass(frozen=True, eq=False, repr=False)
class Proof:
    """A derivation of a result's bound, which `save_certificate` checks and writes."""

    steps: Steps

    def __iter__(self) -> Iterator[Step]:
        waiting = [self.steps]
        while waiting:
            part = waiting.pop()
            if isinstance(part, Step):
                yield part
            elif isinstance(part, Deferred):
                waiting.append(part.steps())
            else:
                waiting.extend(reversed(part))

    def __repr__(self) -> str:
        return "<Proof>"


class Branching(Deferred):
    """A search tree of one branching rule. Node 0 is the root, and a leaf has its parent's proof until it gets one."""

    def __init__(self, rule: str = "branch") -> None:
        self.proofs: list[Steps] = [STOP]
        self._rule = rule
        self._splits: dict[int, tuple[np.ndarray, int]] = {}

    def split(self, node: int, entries: np.ndarray) -> tuple[int, int]:
        """Return the leaf's children: the one that pays none of these entries of a table, and the one that pays one.

        For the rule `merge` they are two spins, which differ in the first child.
        """
        child = len(self.proofs)
        self.proofs += [self.proofs[node]] * 2
        self.proofs[node], self._splits[node] = STOP, (entries, child)
        return child, child + 1

    def steps(self) -> Steps:
        size, proofs = [1] * len(self.proofs), self.proofs.copy()
        for node in sorted(self._splits, reverse=True):
            entries, child = self._splits[node]
            # The checker copies the tables for the first subcase. If that is the smaller, it holds few copies at once.
            first, second = sorted([child, child + 1], key=size.__getitem__)
            size[node] = size[first] + size[second]
            proofs[node] = step(self._rule, entries, first != child), proofs[first], proofs[second]
        return proofs[0]
