"""Circuits of three-label objects, built from the elementary gadgets."""

from collections.abc import Iterable
from fractions import Fraction

from gadgets.edges import ALL, BOTH, FEED, REQUIRE, SECOND, SIGNAL, SPLIT, Edges, Labels, Port
from gadgets.exact import rational, set_bits, whole


class Circuit:
    """A min-sum problem whose local polytope does arithmetic.

    Objects are numbered from 0, and an object's *signal* is the pseudomarginal of its label 0.
    Every signal lies in [0, 1], so a gadget also requires that its output does.

    Attributes
    ----------
    allowed : list of tuple
        The labels that each object may take.
    edges : Edges
        Each is an `Edge`. There is at most one for a pair of objects.
    parts : list of (str, int)
        Each gadget's kind and first object, in order. It has the objects up to the next one's first.
        A grid has none.

    Examples
    --------
    >>> from gadgets import evaluate
    >>> circuit = Circuit()
    >>> x = circuit.variable()
    >>> y = circuit.add(circuit.multiply(x, 3), circuit.constant(Fraction(5, 8)))
    >>> evaluate(circuit, {x: Fraction(1, 10)})[y][0]
    Fraction(37, 40)
    """

    def __init__(self, n_objects: int = 0) -> None:
        """Start with this many objects, which may take any label, and no edges."""
        self.allowed: list[Labels] = [ALL] * n_objects
        self.edges = Edges()
        self.parts: list[tuple[str, int]] = [("variable", 0)] if n_objects else []
        self._shifted: dict[tuple[int, int], int] = {}  # by object and exponent
        self._unit: int | None = None
        self._joined: set[frozenset[int]] = set()

    @property
    def n_objects(self) -> int:
        return len(self.allowed)

    def __repr__(self) -> str:
        return f"Circuit({self.n_objects} objects, {len(self.edges)} edges)"

    def variable(self, allowed: Labels = ALL, kind: str = "variable") -> int:
        """Add an object with no edges, which starts a new entry of `parts`."""
        labels = allowed if allowed is ALL else _label_set(allowed)
        self._mark(kind)
        self.allowed.append(labels)
        return len(self.allowed) - 1

    def unit(self) -> int:
        """Return the circuit's object of signal 1."""
        if self._unit is None:
            self._unit = self.variable(SIGNAL, "one")
        return self._unit

    def zero(self) -> int:
        """Add an object of signal 0."""
        return self.variable((1, 2), "zero")

    def link(self, u: int, u_labels: Iterable[int], v: int, v_labels: Iterable[int]) -> int:
        """Require that these labels of `u` and of `v` have the same total, and return the edge's number."""
        self._check(u, v)
        u_labels, v_labels = _label_set(u_labels), _label_set(v_labels)
        # Two edges on one pair would share their pseudomarginals and so constrain more than they say.
        while u == v or self._are_joined(u, v):
            self._mark("COPY")
            u, u_labels = self._relay(u, u_labels), SIGNAL
        return self.require((u, u_labels), (v, v_labels))

    def require(self, tail: Port, head: Port) -> int:
        """Like `link`, with no checks, for ports on two objects that no edge joins yet."""
        self.edges.add(*tail, *head, REQUIRE)
        return len(self.edges) - 1

    def copy(self, u: int, v: int, u_label: int = 0, v_label: int = 0) -> int:
        """COPY: require u(u_label) = v(v_label), and return the edge's number."""
        return self.link(u, (u_label,), v, (v_label,))

    def equate(self, u: int, v: int) -> int:
        """Require equal signals through a fresh object, and return the number of the closing edge."""
        self._check(u, v)
        self._mark("COPY")
        middle = self._relay(self._relay(u) if u == v else u)
        return self.require((middle, SIGNAL), (v, SIGNAL))

    def equality(self, u: int) -> None:
        """EQUALITY: require u(0) = u(1)."""
        self._check(u)
        self._mark("EQUALITY")
        self._equality(u)

    def add(self, u: int, v: int) -> int:
        """ADDITION: return an object whose signal is the sum of two."""
        self._check(u, v)
        self._mark("ADDITION")
        return self._relay(self._pack(u, self._relay(v) if u == v else v), BOTH)

    def total(self, terms: Iterable[int]) -> int:
        """Return an object whose signal is the sum of any number."""
        result = None
        for term in terms:
            result = term if result is None else self.add(result, term)
        if result is None:
            return self.zero()
        self._check(result)  # a single term has not been through `add`
        return result

    def double(self, u: int) -> int:
        """Return an object with twice the signal. This takes up label 1 of `u`."""
        self._check(u)
        self._mark("POWERS")
        self._equality(u)
        return self._relay(u, BOTH)

    def halve(self, u: int, labels: Iterable[int] = SIGNAL) -> int:
        """Return an object whose labels 0 and 1 each hold half of the signal, or of other `labels` of `u`."""
        self._check(u)
        return self._halve(u, _label_set(labels))

    def shift(self, u: int, exponent: int) -> int:
        """Return an object with the signal times 2^exponent. Calls on one object share their ladder."""
        if (known := self._shifted.get((u, exponent))) is not None:
            return known
        self._check(u)
        exponent = whole(exponent)
        step, reached = 1 if exponent > 0 else -1, exponent
        while reached and (u, reached) not in self._shifted:
            reached -= step
        rung = self._shifted[u, reached] if reached else u
        while reached != exponent:
            reached += step
            rung = self._shifted[u, reached] = self.double(rung) if step > 0 else self._halve(rung, SIGNAL)
        return rung

    def powers(self, u: int, depth: int) -> list[int]:
        """POWERS: return objects with the signal times 1, 2, ..., 2^depth."""
        return [self.shift(u, exponent) for exponent in _up_to(depth)]

    def negpowers(self, depth: int) -> list[int]:
        """NEGPOWERS: return objects with signals 1, 1/2, ..., 2^-depth."""
        return [self.shift(self.unit(), -exponent) for exponent in _up_to(depth)]

    def multiply(self, u: int, factor: int | float | Fraction) -> int:
        """Return an object with the signal times a nonnegative `factor` whose denominator is a power of 2.

        A float means its exact binary value, so 0.1 costs 55 halvings.
        """
        self._check(u)
        numerator, denominator = rational(factor).as_integer_ratio()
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
        before, start = len(self.parts), len(self.allowed)
        # Halves, because two labels of one object can only hold values that sum to at most 1.
        junction = self._pack(self.halve(*first), self.halve(*second))
        ends = self._relay(junction, SIGNAL), self._relay(junction, SECOND)
        for end in ends:
            self._equality(end)
        self.parts[before:] = [("crossing", start)]
        return (ends[0], BOTH), (ends[1], BOTH)

    def _mark(self, kind: str) -> None:
        self.parts.append((kind, len(self.allowed)))

    def _relay(self, u: int, labels: Labels = SIGNAL) -> int:
        """Add an object whose signal is the total of these labels of `u`."""
        relay = len(self.allowed)
        self.allowed.append(ALL)
        self.edges.add(u, labels, relay, SIGNAL, FEED)
        return relay

    def _equality(self, u: int) -> None:
        self.edges.add(self._relay(self._relay(u)), SIGNAL, u, SECOND, FEED)

    def _halve(self, u: int, labels: Labels) -> int:
        half = self.variable(ALL, "NEGPOWERS")
        self.edges.add(u, labels, half, BOTH, SPLIT)
        self._equality(half)
        return half

    def _pack(self, u: int, v: int) -> int:
        """Put two signals on labels 0 and 1 of a fresh object."""
        pair = self._relay(u)
        self.edges.add(v, SIGNAL, pair, SECOND, FEED)
        return pair

    def _are_joined(self, u: int, v: int) -> bool:
        # Only `link` asks, so pairs are recorded here, from the edges made since the last time.
        for number in range(len(self._joined), len(self.edges)):
            edge = self.edges[number]
            self._joined.add(frozenset((edge.tail, edge.head)))
        return frozenset((u, v)) in self._joined

    def _check(self, *objects: int) -> None:
        for u in objects:
            if not 0 <= u < len(self.allowed):
                raise ValueError(f"There is no object {u} among the circuit's {self.n_objects}.")


def _up_to(depth: int) -> range:
    if depth < 0:
        raise ValueError(f"A depth must be at least 0, not {depth}.")
    return range(depth + 1)


def _label_set(labels: Iterable[int]) -> Labels:
    result = tuple(sorted(set(labels)))
    if not result or not set(result) <= set(ALL):
        raise ValueError(f"Labels must be one or more of 0, 1 and 2, not {result}.")
    return result
