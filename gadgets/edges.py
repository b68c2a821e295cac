"""Edges between three-label objects, each of which allows or forbids every pair of labels."""

import operator
from collections.abc import Iterator
from enum import Enum
from typing import Any, NamedTuple

Labels = tuple[int, ...]
Port = tuple[int, Labels]
"""An object and some of its labels. Its value is their total pseudomarginal."""

ALL: Labels = (0, 1, 2)
SIGNAL: Labels = (0,)
SECOND: Labels = (1,)
BOTH: Labels = (0, 1)
WHOLE: Labels = ()
"""At both ends of an edge that equates two objects label by label."""


class Role(Enum):
    """What an edge does when the circuit is evaluated from its inputs. The model itself has no direction."""

    REQUIRE = "constrains values that are already known"
    FEED = "sets one label of its head to the value of its tail"
    SPLIT = "shares the value of its tail between two labels of its head; an EQUALITY follows"
    CLONE = "sets every label of its head to that of its tail"


REQUIRE, FEED, SPLIT, CLONE = Role


class Edge(NamedTuple):
    """An edge that equates two ports or, if both label sets are empty, two whole objects."""

    tail: int
    tail_labels: Labels
    head: int
    head_labels: Labels
    role: Role

    @property
    def ports(self) -> tuple[Port, Port]:
        return (self.tail, self.tail_labels), (self.head, self.head_labels)

    def allows(self, tail_label: int, head_label: int) -> bool:
        """Whether this pair of labels costs 0 rather than infinity."""
        if self.tail_labels == WHOLE:
            return tail_label == head_label
        return (tail_label in self.tail_labels) == (head_label in self.head_labels)


_N_FIELDS = len(Edge._fields)


class Edges:
    """A growing list of `Edge`, to read by number or in order.

    The fields lie end to end in one list. With an object for each of a million edges, the garbage collector
    would spend nearly as long on them as the circuit takes to build.
    """

    def __init__(self) -> None:
        self._fields: list[Any] = []

    def add(self, tail: int, tail_labels: Labels, head: int, head_labels: Labels, role: Role) -> None:
        self._fields += tail, tail_labels, head, head_labels, role

    def column(self, field: str) -> list[Any]:
        """Return one field of `Edge` for every edge."""
        return self._fields[Edge._fields.index(field) :: _N_FIELDS]

    def __len__(self) -> int:
        return len(self._fields) // _N_FIELDS

    def __repr__(self) -> str:
        return f"<{len(self):,} edges>"

    def __getitem__(self, number: int) -> Edge:
        start = range(0, len(self._fields), _N_FIELDS)[operator.index(number)]
        return Edge(*self._fields[start : start + _N_FIELDS])

    def __iter__(self) -> Iterator[Edge]:
        fields = iter(self._fields)
        return map(Edge, *[fields] * _N_FIELDS)
