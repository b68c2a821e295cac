"""Which variables each table is on, and where its entries lie."""

from typing import NamedTuple

import numpy as np

from polymrf.arrays import ranges, starts_of
from polymrf.kernels import kernel, view


class Refuted(Exception):
    """The certificate does not prove what it claims, for the reason given."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Refuted(reason)


def require_below(numbers: np.ndarray, limit: np.ndarray | int, name: str) -> None:
    require(((numbers >= 0) & (numbers < limit)).all(), f"An entry of {name} is out of range.")


def require_runs(sizes: np.ndarray, total: int, name: str) -> None:
    require(sizes.min(initial=0) >= 0 and sizes.sum(dtype=float) == total, f"The length of {name} is wrong.")


class Layout(NamedTuple):
    """Table t is on the increasing variables ``scope[scope_start[t]:scope_start[t + 1]]``, and is row-major.

    The first tables are the variables' own, so label a of variable v is entry ``start[v] + a``.
    """

    n_labels: np.ndarray
    scope: np.ndarray
    scope_start: np.ndarray
    start: np.ndarray

    @property
    def n_tables(self) -> int:
        return len(self.start) - 1

    @property
    def label_start(self) -> np.ndarray:
        return self.start[: len(self.n_labels) + 1]

    @property
    def sizes(self) -> np.ndarray:
        return self.start[1:] - self.start[:-1]

    @property
    def arity(self) -> np.ndarray:
        return self.scope_start[1:] - self.scope_start[:-1]

    def links(self) -> "Links":
        """Return the table and the stride of each place in `scope`, and each variable's places."""
        table, stride, by_variable = np.empty((3, len(self.scope)), np.int64)
        links = Links(table, stride, by_variable, starts_of(np.bincount(self.scope)))
        _list_links(self, links, links.variable_start.copy())
        return links

    def subset(self, tables: np.ndarray) -> "Layout":
        """Lay out the variables' own tables, and then these."""
        arity = self.arity[tables]
        return laid_out(self.n_labels, arity, self.scope[ranges(self.scope_start[tables], arity)])

    def extended(self, arity: np.ndarray, scope: np.ndarray) -> "Layout":
        n = len(self.n_labels)
        return laid_out(self.n_labels, np.append(self.arity[n:], arity), np.append(self.scope[n:], scope))


class Links(NamedTuple):
    table: np.ndarray
    stride: np.ndarray
    by_variable: np.ndarray
    variable_start: np.ndarray


def laid_out(n_labels: np.ndarray, arity: np.ndarray, scope: np.ndarray) -> Layout:
    """Lay out a table for each variable, and then these."""
    n = len(n_labels)
    require_runs(arity, len(scope), "scope")
    layout = Layout(n_labels, np.append(np.arange(n), scope), *np.zeros((2, n + len(arity) + 1), np.int64))
    require(_count_entries(layout, arity), "A scope's variables do not exist, do not increase, or are too many.")
    return layout


@kernel(allocates=False)
def _count_entries(layout: Layout, arity: np.ndarray) -> bool:
    n = len(layout.n_labels)
    for table in range(n + len(arity)):
        layout.scope_start[table + 1] = layout.scope_start[table] + (1 if table < n else arity[table - n])
        size, previous = 1.0, -1
        for variable in scope_of(layout, table):
            if not previous < variable < n:
                return False
            size, previous = size * layout.n_labels[variable], variable
        if layout.start[table] + size >= 2.0**53:
            return False
        layout.start[table + 1] = layout.start[table] + int(size)
    return True


@kernel(allocates=False)
def _list_links(layout: Layout, links: Links, filled: np.ndarray) -> None:
    for table in range(len(layout.start) - 1):
        stride = 1
        for link in range(layout.scope_start[table + 1] - 1, layout.scope_start[table] - 1, -1):
            variable = layout.scope[link]
            links.table[link], links.stride[link], links.by_variable[filled[variable]] = table, stride, link
            stride, filled[variable] = stride * layout.n_labels[variable], filled[variable] + 1


@view
def scope_of(layout: Layout, table: int) -> np.ndarray:
    return layout.scope[layout.scope_start[table] : layout.scope_start[table + 1]]


@view
def part_of(layout: Layout, table: int, entries: np.ndarray) -> np.ndarray:
    return entries[layout.start[table] : layout.start[table + 1]]


@kernel(allocates=False, inline=True)
def stride_of(layout: Layout, table: int, variable: int) -> int:
    """How far apart a table's entries for successive labels of a variable are; 0 if it lacks the variable."""
    stride = 0
    for member in scope_of(layout, table):
        stride = 1 if member == variable else stride * layout.n_labels[member]
    return stride


@kernel(allocates=False, inline=True)
def match(layout: Layout, table: int, variables: np.ndarray, out: np.ndarray) -> int:
    """For each labelling of the distinct `variables`, row-major, find the table's entry with its other labels at 0.

    Return how many of the table's variables are among them.
    """
    out[0], known, shared = 0, 1, 0
    for axis in range(len(variables) - 1, -1, -1):
        stride, count = stride_of(layout, table, variables[axis]), layout.n_labels[variables[axis]]
        for label in range(1, count):
            for entry in range(np.uint64(known)):
                out[np.uint64(label * known) + entry] = out[entry] + label * stride
        known, shared = known * count, shared + (stride > 0)
    return shared


@kernel(allocates=False, inline=True)
def fill_label(layout: Layout, links: Links, variable: int, label: int, entries: np.ndarray, value: float) -> None:
    """Give this value to every entry, in every table, that has the label."""
    for link in links.by_variable[links.variable_start[variable] : links.variable_start[variable + 1]]:
        table, stride = part_of(layout, links.table[link], entries), links.stride[link]
        for block in range(label * stride, len(table), stride * layout.n_labels[variable]):
            for entry in range(block, block + stride):
                table[entry] = value


@kernel(allocates=False)
def fill_labels(layout: Layout, links: Links, marked: np.ndarray, entries: np.ndarray, value: float) -> None:
    for variable, count in enumerate(layout.n_labels):
        for label in range(count):
            if marked[layout.start[variable] + label]:
                fill_label(layout, links, variable, label, entries, value)
