"""The tables of a Sherali-Adams relaxation: a model's terms and chosen clusters, with all their subsets."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from polymrf.arrays import group_rows, require_memory, starts_of
from polymrf.graphs.chordal import subsets
from polymrf.model import FactorGraph


class TableFamily:
    """Scopes and links as `marginal_program` takes them, which can grow.

    A table of at most `level` variables is linked to each subset with one variable fewer, and a larger
    factor to each subset of `level` variables.
    """

    def __init__(self, graph: FactorGraph, level: int) -> None:
        self.level = level
        self.variables, self.scope_start = graph.scopes
        self.links = np.zeros((0, 2), np.int64)
        self._by_size = {scopes.shape[1]: (scopes, numbers) for scopes, numbers in scopes_by_size(*graph.scopes)}
        self._close([], dict(self._by_size))

    @property
    def n_tables(self) -> int:
        return len(self.scope_start) - 1

    def table_sizes(self, n_labels: np.ndarray) -> np.ndarray:
        return np.multiply.reduceat(n_labels[self.variables], self.scope_start[:-1])

    def of_size(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the scopes that have this many variables, and their table numbers."""
        return self._by_size.get(size, (np.zeros((0, size), np.int64), np.zeros(0, np.int64)))

    def find(self, scopes: np.ndarray) -> np.ndarray:
        """Return the number of the table on each increasing row of `scopes`, or -1."""
        known, numbers = self.of_size(scopes.shape[1])
        leaders, group = group_rows(np.concatenate([known, scopes]))
        by_group = np.full(len(leaders), -1)
        by_group[group[: len(known)]] = numbers
        return by_group[group[len(known) :]]

    def add(self, clusters: Iterable[np.ndarray]) -> None:
        """Append tables for the increasing rows of these arrays, none wider than the level, and for their subsets."""
        self._close(clusters, {})

    def _close(self, clusters: Iterable[np.ndarray], unlinked: dict[int, tuple[np.ndarray, np.ndarray]]) -> None:
        wanted = defaultdict(list)  # by size: scopes, and the table that is to agree with each, or -1
        for scopes in clusters:
            wanted[scopes.shape[1]].append((scopes, np.full(len(scopes), -1)))
        links = [self.links[:0]]
        for size in range(max([0, *wanted, *unlinked]), 0, -1):
            parents = [unlinked[size]] if size in unlinked else []
            if size in wanted:
                scopes, above = (np.concatenate(column) for column in zip(*wanted.pop(size), strict=True))
                numbers, fresh = self._numbered(scopes)
                links.append(np.column_stack([above, numbers])[above >= 0])
                parents.append(fresh)
            for scopes, numbers in parents:
                if size > 1 and len(scopes):
                    _require_closure_fits(size, min(size, self.level))
                    parts = subsets(scopes, min(size - 1, self.level))
                    wanted[parts.shape[1]].append((parts, np.repeat(numbers, len(parts) // len(scopes))))
        added = np.concatenate(links)
        self.links = np.concatenate([self.links, added[np.argsort(added[:, 0], kind="stable")]])

    def _numbered(self, scopes: np.ndarray) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
        """Return each scope's table number, and the scopes and numbers of the tables that this had to append."""
        size = scopes.shape[1]
        numbers = scopes[:, 0].copy() if size == 1 else self.find(scopes)
        missing = scopes[numbers < 0]
        leaders, group = group_rows(missing)
        fresh = missing[leaders], self.n_tables + np.arange(len(leaders))
        numbers[numbers < 0] = self.n_tables + group
        known, known_numbers = self.of_size(size)
        self._by_size[size] = np.concatenate([known, fresh[0]]), np.concatenate([known_numbers, fresh[1]])
        self.variables = np.concatenate([self.variables, fresh[0].ravel()])
        self.scope_start = np.append(self.scope_start, self.scope_start[-1] + size * np.arange(1, len(leaders) + 1))
        return numbers, fresh


def is_level(k: Any) -> bool:
    return isinstance(k, int | np.integer) and not isinstance(k, bool) and int(k) >= 1


def scopes_by_size(variables: np.ndarray, start: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the runs of each length as the rows of a matrix, with their numbers."""
    sizes = np.diff(start)
    for size in np.flatnonzero(np.bincount(sizes)):
        numbers = np.flatnonzero(sizes == size)
        yield variables[start[numbers, None] + np.arange(size)], numbers


def stacked(sets: list) -> list[np.ndarray]:
    """Gather sequences of variables into one matrix for each length."""
    variables = np.concatenate([np.zeros(0, np.int64), *sets])
    return [rows for rows, _ in scopes_by_size(variables, starts_of(np.array(list(map(len, sets)), np.int64)))]


def term_pairs(graph: FactorGraph) -> np.ndarray:
    """Return the pairs of variables that share a term, once for each such term."""
    within = (subsets(scopes, 2) for scopes, _ in scopes_by_size(graph.factors.scope, graph.factors.start))
    return np.concatenate([graph.pairs.ends, *within])


def _require_closure_fits(size: int, depth: int) -> None:
    require_memory(64.0 * depth * 2.0 ** min(depth, 200), f"Listing the subsets of a table on {size} variables")
