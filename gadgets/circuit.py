"""Three-label objects, joined by edges that allow or forbid each pair of labels."""

from collections.abc import Iterable
from enum import Enum
from fractions import Fraction
from typing import NamedTuple

Labels = tuple[int, ...]
Port = tuple[int, Labels]
"""An object and some of its labels. Its value is their total pseudomarginal."""

ALL: Labels = (0, 1, 2)
SIGNAL: Labels = (0,)
SECOND: Labels = (1,)
BOTH: Labels = (0, 1)


class Role(Enum):
    """What an edge does when the circuit is evaluated from its inputs. The model itself has no direction."""

    REQUIRE = "constrains values that are already known"
    FEED = "sets one label of its head to the value of its tail"
    SPLIT = "shares the value of its tail between two labels of its head; an EQUALITY follows"
    CLONE = "sets every label of its head to that of its tail"


class Edge(NamedTuple):
    """An edge that equates two ports or, if both label sets are empty, two whole objects."""

    tail: int
    tail_labels: Labels
    head: int
    head_labels: Labels
    role: Role

    def allows(self, tail_label: int, head_label: int) -> bool:
        """Whether this pair of labels costs 0 rather than infinity."""
        if not self.tail_labels:
            return tail_label == head_label
        return (tail_label in self.tail_labels) == (head_label in self.head_labels)


class Circuit:
    """A min-sum problem whose local polytope does arithmetic.

    Objects are numbered from 0, and an object's *signal* is the pseudomarginal of its label 0.
    Every signal lies in [0, 1], so a gadget also requires that its output does.

    Attributes
    ----------
    allowed : list of tuple
        The labels that each object may take.
    edges : list of Edge
        At most one for a pair of objects.

    Examples
    --------
    >>> from gadgets import evaluate
    >>> circuit = Circuit()
    >>> x = circuit.variable()
    >>> y = circuit.add(circuit.multiply(x, 3), circuit.constant(Fraction(5, 8)))
    >>> evaluate(circuit, {x: Fraction(1, 10)})[y][0]
    Fraction(37, 40)
    """

    def __init__(self) -> None:
        self.allowed: list[Labels] = []
        self.edges: list[Edge] = []
        self._shifts: dict[tuple[int, int], list[int]] = {}
        self._unit: int | None = None
        self._joined: set[frozenset[int]] = set()

    @property
    def n_objects(self) -> int:
        return len(self.allowed)

    def __repr__(self) -> str:
        return f"Circuit({self.n_objects} objects, {len(self.edges)} edges)"

    def variable(self, allowed: Labels = ALL) -> int:
        """Add an object with no edges."""
        self.allowed.append(allowed if allowed is ALL else _label_set(allowed))
        return len(self.allowed) - 1

    def unit(self) -> int:
        """Return the circuit's object of signal 1."""
        if self._unit is None:
            self._unit = self.variable(SIGNAL)
        return self._unit

    def zero(self) -> int:
        """Add an object of signal 0."""
        return self.variable((1, 2))

    def link(self, u: int, u_labels: Iterable[int], v: int, v_labels: Iterable[int]) -> int:
        """Require that these labels of `u` and of `v` have the same total, and return the edge's number."""
        self._check(u, v)
        u_labels, v_labels = _label_set(u_labels), _label_set(v_labels)
        # Two edges on one pair would share their pseudomarginals and so constrain more than they say.
        while u == v or self._are_joined(u, v):
            u, u_labels = self._relay(u, u_labels), SIGNAL
        self.edges.append(Edge(u, u_labels, v, v_labels, Role.REQUIRE))
        return len(self.edges) - 1

    def copy(self, u: int, v: int, u_label: int = 0, v_label: int = 0) -> int:
        """COPY: require u(u_label) = v(v_label), and return the edge's number."""
        return self.link(u, (u_label,), v, (v_label,))

    def equate(self, u: int, v: int) -> int:
        """Require equal signals through a fresh object, and return the number of the closing edge."""
        self._check(u, v)
        middle = self._relay(self._relay(u) if u == v else u)
        self.edges.append(Edge(middle, SIGNAL, v, SIGNAL, Role.REQUIRE))
        return len(self.edges) - 1

    def equality(self, u: int) -> None:
        """EQUALITY: require u(0) = u(1)."""
        self._check(u)
        self.edges.append(Edge(self._relay(self._relay(u)), SIGNAL, u, SECOND, Role.FEED))

    def add(self, u: int, v: int) -> int:
        """ADDITION: return an object whose signal is the sum of two."""
        self._check(u, v)
        return self._relay(self._pack(u, self._relay(v) if u == v else v), BOTH)

    def total(self, terms: Iterable[int]) -> int:
        """Return an object whose signal is the sum of any number."""
        result = None
        for term in terms:
            result = term if result is None else self.add(result, term)
        return self.zero() if result is None else result

    def double(self, u: int) -> int:
        """Return an object with twice the signal. This takes up label 1 of `u`."""
        self.equality(u)
        return self._relay(u, BOTH)

    def halve(self, u: int, labels: Labels = SIGNAL) -> int:
        """Return an object whose labels 0 and 1 each hold half of the signal, or of other `labels` of `u`."""
        self._check(u)
        half = self.variable()
        self.edges.append(Edge(u, labels if labels is SIGNAL else _label_set(labels), half, BOTH, Role.SPLIT))
        self.equality(half)
        return half

    def shift(self, u: int, exponent: int) -> int:
        """Return an object with the signal times 2^exponent. Calls on one object share their ladder."""
        self._check(u)
        if exponent == 0:
            return u
        ladder = self._shifts.setdefault((u, exponent > 0), [u])
        while len(ladder) <= abs(exponent):
            ladder.append(self.double(ladder[-1]) if exponent > 0 else self.halve(ladder[-1]))
        return ladder[abs(exponent)]

    def powers(self, u: int, depth: int) -> list[int]:
        """POWERS: return objects with the signal times 1, 2, ..., 2^depth."""
        return [self.shift(u, exponent) for exponent in range(depth + 1)]

    def negpowers(self, depth: int) -> list[int]:
        """NEGPOWERS: return objects with signals 1, 1/2, ..., 2^-depth."""
        return [self.shift(self.unit(), -exponent) for exponent in range(depth + 1)]

    def multiply(self, u: int, factor: int | float | Fraction) -> int:
        """Return an object with the signal times a nonnegative `factor` whose denominator is a power of 2."""
        numerator, denominator = Fraction(factor).as_integer_ratio()
        if numerator < 0 or denominator.bit_count() != 1:
            raise ValueError(
                f"A factor must be nonnegative with a power of 2 as its denominator, not {factor}. "
                "For y = (p/q) x, equate multiply(y, q) and multiply(x, p)."
            )
        return self.total(self.shift(u, bit + 1 - denominator.bit_length()) for bit in set_bits(numerator))

    def constant(self, value: int | float | Fraction) -> int:
        """Return an object with a fixed signal in [0, 1], a multiple of some power of 1/2."""
        if not 0 <= value <= 1:
            raise ValueError(f"A signal lies in [0, 1], so it cannot be {value}.")
        return self.multiply(self.unit(), value)

    def cross(self, first: Port, second: Port) -> tuple[Port, Port]:
        """Carry two values across each other without crossing edges, and return the ports where they come out."""
        # Halves, because two labels of one object can only hold values that sum to at most 1.
        junction = self._pack(self.halve(*first), self.halve(*second))
        ends = self._relay(junction, SIGNAL), self._relay(junction, SECOND)
        for end in ends:
            self.equality(end)
        return (ends[0], BOTH), (ends[1], BOTH)

    def _relay(self, u: int, labels: Labels = SIGNAL) -> int:
        relay = self.variable()
        self.edges.append(Edge(u, labels, relay, SIGNAL, Role.FEED))
        return relay

    def _pack(self, u: int, v: int) -> int:
        """Put two signals on labels 0 and 1 of a fresh object."""
        pair = self._relay(u)
        self.edges.append(Edge(v, SIGNAL, pair, SECOND, Role.FEED))
        return pair

    def _are_joined(self, u: int, v: int) -> bool:
        self._joined.update(frozenset((edge.tail, edge.head)) for edge in self.edges[len(self._joined) :])
        return frozenset((u, v)) in self._joined

    def _check(self, *objects: int) -> None:
        for u in objects:
            if not 0 <= u < len(self.allowed):
                raise ValueError(f"There is no object {u} among the circuit's {self.n_objects}.")


def set_bits(number: int) -> list[int]:
    """Return the positions of the ones of a nonnegative integer, lowest first, in linear time.

    >>> set_bits(10)
    [1, 3]
    """
    return [position for position, digit in enumerate(reversed(f"{number:b}")) if digit == "1"]


def _label_set(labels: Iterable[int]) -> Labels:
    result = tuple(sorted(set(labels)))
    if not result or not set(result) <= set(ALL):
        raise ValueError(f"Labels must be one or more of 0, 1 and 2, not {result}.")
    return result
