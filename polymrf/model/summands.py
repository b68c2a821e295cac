"""A model's terms as they were added, before any rounding in their sums."""

from typing import NamedTuple

import numpy as np

from polymrf.model.label_sets import Cooccurrence, LabelCosts
from polymrf.model.potentials import Patterns, RobustPotts
from polymrf.model.switches import Switches
from polymrf.model.terms import Factors, Pairs, Tables
from polymrf.model.unary import UnaryCosts

Potential = Patterns | RobustPotts | LabelCosts | Cooccurrence


class Summands(NamedTuple):
    """A view of a model, to be read before the model next changes."""

    label_start: np.ndarray
    unary: UnaryCosts
    structured: list[Pairs]  # any table that these number is in the first block's pool
    blocks: list[tuple[Factors, Tables]]  # on two or more variables, in any order
    potentials: list[tuple[Potential, Switches]]
    cutoff: tuple[float, ...]  # the `expansion` of the least total that is forbidden
