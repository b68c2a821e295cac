"""The least total that a model forbids."""

import math
from typing import NamedTuple

from polymrf.model.exact_sums import expansion
from polymrf.model.unary import UnaryCosts


class Cutoff(NamedTuple):
    """One that `follows_costs` is a file's. It is kept less the constant, and `error` is what that rounded off."""

    value: float = math.inf
    follows_costs: bool = False
    error: tuple[float, ...] = ()

    @classmethod
    def on_present_costs(cls, total: float, unary: UnaryCosts) -> "Cutoff":
        """The constant must be finite."""
        value = total - unary.constant
        paid = [-part for part in (value, *unary.constants)]
        return cls(value, True, expansion([total, *paid]) if total < math.inf else ())

    def total(self, unary: UnaryCosts) -> float:
        return self.value + unary.constant if self.follows_costs else self.value

    def exact_total(self, unary: UnaryCosts) -> tuple[float, ...]:
        """Return the total as an `expansion`."""
        return expansion([self.value, *self.error, *unary.constants] if self.follows_costs else [self.value])
