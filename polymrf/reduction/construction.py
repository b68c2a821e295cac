"""The circuit for a system of equations, in any variant, and its costs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

import gadgets
from gadgets.circuit import ALL
from gadgets.equations import power_of_two
from gadgets.lifting import Exact, Message, Vector
from polymrf.errors import TooLargeError
from polymrf.model import Model

# A planar circuit's grid has many cells an object, so a larger one is refused before it is laid out.
_MOST_OBJECTS_FOR_GRID = 50_000


@dataclass(frozen=True, eq=False)
class Construction:
    """An encoding of Az = b, rewired some number of times."""

    encoding: gadgets.Encoding
    rewirings: list[gadgets.Rewiring] = field(default_factory=list)

    @classmethod
    def rewired(cls, encoding: gadgets.Encoding, planar: bool, degree3: bool, grid: bool) -> "Construction":
        """Apply the variants in the one order that works: the copies that lower a degree cannot be crossed."""
        result, limit = cls(encoding), _MOST_OBJECTS_FOR_GRID if grid else gadgets.MAX_OBJECTS
        try:
            if planar or grid:
                result.rewirings.append(gadgets.planarize(result.circuit, limit))
            if degree3 or grid:
                result.rewirings.append(gadgets.limit_degree(result.circuit))
            if grid:
                result.rewirings.append(gadgets.embed_in_grid(result.circuit))
        except gadgets.CircuitTooLargeError as error:
            raise TooLargeError(
                f"This LP is too large for the {'grid' if grid else 'planar'} variant. {error}"
            ) from None
        return result

    @property
    def circuit(self) -> gadgets.Circuit:
        return self.rewirings[-1].circuit if self.rewirings else self.encoding.circuit

    @property
    def column_objects(self) -> list[int]:
        """The object whose signal stands for each column."""
        objects = list(range(len(self.encoding.column_exponents)))
        for rewiring in self.rewirings:
            objects = [rewiring.objects[u] for u in objects]
        return objects

    def object_costs(self, costs: Sequence[Exact], exponent: int) -> dict[int, Exact]:
        """Return the costs of label 0 that make the model's objective costs.z / 2^exponent."""
        columns = zip(self.column_objects, costs, self.encoding.column_exponents, strict=True)
        return {u: cost * power_of_two(scale - exponent) for u, cost, scale in columns if cost}

    def lift_primal(self, z: Sequence[Exact]) -> list[Vector]:
        point = self.encoding.lift_primal(z)
        for rewiring in self.rewirings:
            point = rewiring.lift_primal(point)
        return point

    def lift_dual(self, y: Sequence[Exact], exponent: int = 0) -> list[Message]:
        factor = power_of_two(-exponent)
        messages = self.encoding.lift_dual([value * factor for value in y])
        for rewiring in self.rewirings:
            messages = rewiring.lift_dual(messages)
        return messages

    def columns_of(self, signals: Sequence[Exact]) -> list[Exact]:
        """Return z, given the signals of `column_objects`."""
        return [v * power_of_two(scale) for v, scale in zip(signals, self.encoding.column_exponents, strict=True)]


def circuit_model(
    circuit: gadgets.Circuit, costs: Mapping[int, Exact | float] | None = None, forbidden: float = np.inf
) -> Model:
    """Return a circuit as a model, with one three-label variable for each object.

    Parameters
    ----------
    costs : mapping, optional
        The cost of label 0, by object.
    forbidden : float
        The cost of a forbidden label or pair.

    Examples
    --------
    >>> circuit_model(gadgets.elementary.copy().circuit, {0: 5}).energy([0, 0])
    5.0
    """
    model = Model()
    variables = model.add_variables(circuit.n_objects, labels=3)
    unary = np.zeros((circuit.n_objects, 3))
    for u, allowed in enumerate(circuit.allowed):
        if allowed != ALL:
            unary[u] = [0 if label in allowed else forbidden for label in ALL]
    for u, cost in (costs or {}).items():
        unary[u, 0] += float(cost)
    model.add_unary(variables, unary)
    alike: dict[tuple, list[gadgets.Edge]] = {}
    for edge in circuit.edges:
        alike.setdefault((edge.tail_labels, edge.head_labels), []).append(edge)
    for edges in alike.values():
        table = [[0 if edges[0].allows(row, column) else forbidden for column in ALL] for row in ALL]
        model.add_pairwise(np.array([[edge.tail for edge in edges], [edge.head for edge in edges]]).T, table)
    return model
