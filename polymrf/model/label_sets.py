"""Higher-order potentials that depend only on which labels are used."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from polymrf.arrays import broadcast, integer_array
from polymrf.errors import InputError, TooLargeError
from polymrf.model.checks import variable_array
from polymrf.model.costs import cost_array
from polymrf.model.potentials import common_label_count, single_cost
from polymrf.model.switches import Switches, edge_rows, forbidding, pooled, with_witnesses

# A switch with a state for every set of labels doubles with each label.
MOST_ENUMERATED_LABELS = 16

SetCosts = Mapping[Any, float]
SetFunction = Callable[[frozenset[int]], float]


@dataclass(frozen=True, eq=False)
class LabelCosts:
    """``costs[g]`` is paid once if any variable takes a label in the mask ``groups[g]``."""

    scope: np.ndarray
    groups: np.ndarray
    costs: np.ndarray

    @classmethod
    def checked(cls, n_labels: np.ndarray, variables: ArrayLike, costs: ArrayLike | SetCosts) -> "LabelCosts":
        scope = variable_array(variables, len(n_labels), "variables").flatten()
        width = common_label_count(n_labels, scope)
        if isinstance(costs, Mapping):
            listed = _listed_sets(costs, width)
            groups, prices = _masks(listed, width), np.array(list(listed.values()), float)
        else:
            groups, prices = np.eye(width, dtype=bool), broadcast(cost_array(costs, "costs"), (width,), "costs")
        return cls(scope, groups[prices != 0], prices[prices != 0])

    def costs_under(self, labels: np.ndarray) -> np.ndarray:
        """Return floats whose exact sum is the potential's value."""
        return self.costs[self.groups[:, np.unique(labels[self.scope])].any(axis=1)]

    def lowered(self) -> Switches:
        """One switch a group, which is on if the group is paid for. A reward needs a witness."""
        count, charged, on = len(self.costs), np.flatnonzero(self.costs > 0), np.array([False, True])
        # Using a group while it is off costs each variable the full price. That bounds as tightly as forbidding it.
        tables = np.where(self.groups[charged, :, None] & ~on, self.costs[charged, None, None], 0.0)
        spokes = edge_rows(self.scope[:, None], charged, np.arange(len(charged)))
        star = Switches(np.full(count, 2), np.where(on, self.costs[:, None], 0.0).ravel(), spokes, pooled(tables))
        rewarded = np.flatnonzero(self.costs < 0).tolist()
        return with_witnesses(star, self.scope, [(self.groups[group], group, on) for group in rewarded])


@dataclass(frozen=True, eq=False)
class Cooccurrence:
    """The least ``costs[s]`` over states s that allow every label in use, and require only labels in use."""

    scope: np.ndarray
    allowed: np.ndarray  # (states, labels), as is the next
    required: np.ndarray
    costs: np.ndarray

    @classmethod
    def checked(
        cls, n_labels: np.ndarray, variables: ArrayLike, costs: SetFunction | SetCosts, default: float | None
    ) -> "Cooccurrence":
        scope = variable_array(variables, len(n_labels), "variables").flatten()
        width = common_label_count(n_labels, scope)
        listed, fallback = _costs_of_sets(costs, default, width)
        # Where adding a label never lowers a cost, no state gains by claiming it, so it needs no witness.
        lowering = {
            label
            for labels, cost in listed.items()
            for label in labels
            if len(labels) > 1 and listed.get(labels - {label}, fallback) > cost
        }
        listed = {labels: cost for labels, cost in listed.items() if cost < fallback}
        allowed, prices = _masks(listed, width), list(listed.values())
        required = allowed & _masks([lowering], width)
        if fallback < np.inf or not listed:
            allowed, required = np.vstack([allowed, [True] * width]), np.vstack([required, [False] * width])
            prices.append(fallback)
        return cls(scope, allowed, required, np.array(prices))

    def costs_under(self, labels: np.ndarray) -> np.ndarray:
        """Return floats whose exact sum is the potential's value."""
        used = np.bincount(labels[self.scope], minlength=self.allowed.shape[1]) > 0
        fits = self.allowed[:, used].all(axis=1) & ~self.required[:, ~used].any(axis=1)
        return self.costs.min(initial=np.inf, where=fits, keepdims=True)

    def lowered(self) -> Switches:
        """One switch, whose states are sets of labels."""
        tables, labels = pooled([forbidding(self.allowed.T)]), np.arange(self.allowed.shape[1])
        star = Switches(np.array([len(self.costs)]), self.costs, edge_rows(self.scope, 0, 0), tables)
        demands = [(labels == label, 0, states) for label, states in enumerate(self.required.T) if states.any()]
        return with_witnesses(star, self.scope, demands)


def _costs_of_sets(
    costs: SetFunction | SetCosts, default: float | None, width: int
) -> tuple[dict[frozenset[int], float], float]:
    """Return some sets' costs, and a cost for all the others that is no less than any of them."""
    if not isinstance(costs, Mapping):
        if not callable(costs) or default is not None:
            raise InputError("costs must be a mapping from sets of labels, or a function of one and have no default.")
        sets = _all_sets(width, "Costs given as a function")
        return {labels: single_cost(costs(labels), f"costs({set(labels)})") for labels in sets}, np.inf
    listed = _listed_sets(costs, width)
    if default is None and len(listed) < 2**width - 1:
        raise InputError("costs leaves out some sets of labels; give their cost as default, or inf to forbid them.")
    fallback = np.inf if default is None else single_cost(default, "default")
    if max(listed.values(), default=fallback) <= fallback:
        return listed, fallback
    return {labels: listed.get(labels, fallback) for labels in _all_sets(width, "Costs above the default")}, np.inf


def _all_sets(width: int, reason: str) -> list[frozenset[int]]:
    if width > MOST_ENUMERATED_LABELS:
        raise TooLargeError(
            f"{reason} need a state for every set of labels, so at most {MOST_ENUMERATED_LABELS} labels, not {width}. "
            "List the sets that cost less than a default, or use add_label_costs."
        )
    sets: list[frozenset[int]] = [frozenset()]
    for label in range(width):
        sets += [labels | {label} for labels in sets]
    return sets[1:]


def _listed_sets(costs: SetCosts, width: int) -> dict[frozenset[int], float]:
    """Read keys that are labels or collections of them. The empty set never occurs, so it is dropped."""
    listed = {}
    for key, cost in costs.items():
        members = list(key) if isinstance(key, Iterable) else [key]
        labels = frozenset(integer_array(members, f"The set {key!r}").ravel().tolist())
        if not all(0 <= label < width for label in labels):
            raise InputError(f"costs has the set {key!r}, but the variables have labels 0 to {width - 1}.")
        if labels in listed:
            raise InputError(f"costs holds the set {set(labels)} twice.")
        if labels:
            listed[labels] = single_cost(cost, f"costs[{key!r}]")
    return listed


def _masks(sets: Iterable[frozenset[int] | set[int]], width: int) -> np.ndarray:
    return np.array([[label in labels for label in range(width)] for labels in sets], bool).reshape(-1, width)
