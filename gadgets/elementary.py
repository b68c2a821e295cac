"""Each elementary problem on its own, to draw or to study."""

from typing import NamedTuple

from gadgets.circuit import Circuit
from gadgets.edges import SIGNAL


class Gadget(NamedTuple):
    """A circuit, and the (object, label) pairs whose pseudomarginals it relates."""

    circuit: Circuit
    terminals: list[tuple[int, int]]


def copy() -> Gadget:
    """COPY, with terminals (a, b) and the relation a = b.

    >>> copy()
    Gadget(circuit=Circuit(2 objects, 1 edges), terminals=[(0, 0), (1, 0)])
    """
    circuit = Circuit()
    a, b = circuit.variable(), circuit.variable()
    circuit.copy(a, b)
    return _on_signals(circuit, [a, b])


def addition() -> Gadget:
    """ADDITION, with terminals (a, b, c) and the relation c = a + b."""
    circuit = Circuit()
    a, b = circuit.variable(), circuit.variable()
    return _on_signals(circuit, [a, b, circuit.add(a, b)])


def equality() -> Gadget:
    """EQUALITY, with two labels (a, b) of one object as terminals and the relation a = b."""
    circuit = Circuit()
    u = circuit.variable()
    circuit.equality(u)
    return Gadget(circuit, [(u, 0), (u, 1)])


def powers(depth: int) -> Gadget:
    """POWERS, with terminals (a, 2a, ..., 2^depth a)."""
    circuit = Circuit()
    return _on_signals(circuit, circuit.powers(circuit.variable(), depth))


def negpowers(depth: int) -> Gadget:
    """NEGPOWERS, with terminals (1, 1/2, ..., 2^-depth)."""
    circuit = Circuit()
    return _on_signals(circuit, circuit.negpowers(depth))


def crossing() -> Gadget:
    """The planar crossing, with terminals (a, b, c, d) in order around it and the relation a = c, b = d."""
    circuit = Circuit()
    a, b, c, d = (circuit.variable() for _ in range(4))
    first, second = circuit.cross((a, SIGNAL), (b, SIGNAL))
    circuit.link(*first, c, SIGNAL)
    circuit.link(*second, d, SIGNAL)
    return _on_signals(circuit, [a, b, c, d])


def _on_signals(circuit: Circuit, objects: list[int]) -> Gadget:
    return Gadget(circuit, [(u, 0) for u in objects])
