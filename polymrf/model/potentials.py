"""Higher-order potentials that reward agreement with a pattern or with one another."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from polymrf.arrays import broadcast, finite_array, first_entry, group_rows, integer_array, require_memory
from polymrf.errors import InputError
from polymrf.model.checks import check_labels, check_scopes, variable_array
from polymrf.model.costs import LARGEST_COST, cost_array
from polymrf.model.exact_sums import ExactSums, sum_of_minima
from polymrf.model.switches import Switches, edge_rows, forbidding, pooled
from polymrf.model.terms import Factors, Tables


@dataclass(frozen=True, eq=False)
class Patterns:
    """On each row of `scopes`: the cost of the pattern that the labels spell, or else the default."""

    scopes: np.ndarray
    n_labels: np.ndarray  # along a scope
    patterns: np.ndarray
    costs: np.ndarray
    default: float

    @classmethod
    def checked(
        cls, n_labels: np.ndarray, variables: ArrayLike, patterns: ArrayLike, costs: ArrayLike, default: float
    ) -> "Patterns":
        numbers, rows = variable_array(variables, len(n_labels), "variables"), integer_array(patterns, "patterns")
        if rows.ndim < 2 or numbers.shape[1 - rows.ndim :] != rows.shape[1:] or not numbers.size:
            raise InputError(
                f"patterns has shape {rows.shape}, but needs a list of labellings, each shaped as the last axes "
                f"of variables, which has shape {numbers.shape} and must not be empty."
            )
        scopes = numbers.reshape(-1, np.prod(rows.shape[1:])).copy()
        count, arity = scopes.shape
        rows = rows.reshape(len(rows), arity).copy()
        check_scopes(Factors(scopes.ravel(), arity * np.arange(count + 1), np.empty(0)), "variables")
        if (n_labels[scopes] != n_labels[scopes[0]]).any():
            raise InputError("Scopes that share patterns must have the same label counts.")
        check_labels(np.broadcast_to(scopes[0], rows.shape), rows, n_labels, "A pattern")
        leaders, group = group_rows(rows)
        if len(leaders) < len(rows):
            raise InputError(f"patterns holds {rows[leaders[np.bincount(group).argmax()]].tolist()} twice.")
        prices = broadcast(cost_array(costs, "costs"), (len(rows),), "costs").copy()
        fallback = single_cost(default, "default")
        n_states = len(rows) + arity * int((prices > fallback).sum()) + 1
        require_memory(24.0 * n_states * n_labels[scopes[0]].sum(), f"A switch with up to {n_states:,} states")
        return cls(scopes, n_labels[scopes[0]], rows, prices, fallback)

    def costs_under(self, labels: np.ndarray) -> np.ndarray:
        """Return floats whose exact sum is the potential's value."""
        leaders, group = group_rows(np.vstack([self.patterns, labels[self.scopes]]))
        prices = np.full(len(leaders), self.default)
        prices[group[: len(self.costs)]] = self.costs
        return prices[group[len(self.costs) :]]

    def lowered(self) -> Switches:
        """One switch a scope, with a state for each pattern and at least one for the default."""
        possible = self.costs < np.inf
        matches, others = self.patterns[possible], self._default_states()
        tables = [
            forbidding(np.hstack([np.arange(len(rest))[:, None] == labels, rest]))
            for labels, rest in zip(matches.T, others, strict=True)
        ]
        unary = np.append(self.costs[possible], np.full(others[0].shape[1], self.default))
        count, arity = self.scopes.shape
        spokes = edge_rows(self.scopes, np.arange(count)[:, None], np.arange(arity))
        return Switches(np.full(count, len(unary)), np.tile(unary, count), spokes, pooled(tables))

    def _default_states(self) -> list[np.ndarray]:
        """For each place in the scope, which labels (rows) each default state (columns) allows.

        The default must not be open to a dearer pattern, so it is split by where a labelling first leaves
        all of those: a state follows a prefix of one, then takes a label that continues none.
        """
        dear = self.patterns[self.costs > self.default]
        if not len(dear):
            return [np.ones((count, 1), bool) for count in self.n_labels]
        prefix, followed, exits = np.zeros(len(dear), np.int64), [], []
        for place, count in enumerate(self.n_labels):
            leaders = np.unique(prefix, return_index=True)[1]
            leaves = np.ones((count, len(leaders)), bool)
            leaves[dear[:, place], prefix] = False
            # The last place keeps its dead states, so that the switch has one even if every labelling is forbidden.
            kept = leaves.any(axis=0) | (place == len(self.n_labels) - 1)
            followed.append(leaders[kept])
            exits.append(leaves[:, kept])
            prefix = np.unique(prefix * count + dear[:, place], return_inverse=True)[1]
        pattern = np.concatenate(followed)
        turn = np.repeat(np.arange(len(followed)), [len(leaders) for leaders in followed])
        allowed = []
        for place, count in enumerate(self.n_labels):
            allowed.append((np.arange(count)[:, None] == dear[pattern, place]) | (turn < place))
            allowed[-1][:, turn == place] = exits[place]
        return allowed


@dataclass(frozen=True, eq=False)
class RobustPotts:
    """On each segment: ``min(max_cost, min over k of min_costs[k] + slopes[k] * (variables not labelled k))``."""

    variables: np.ndarray
    segment: np.ndarray  # of each variable, counting from 0
    max_cost: np.ndarray
    min_costs: np.ndarray  # (segments, labels), as is the next
    slopes: np.ndarray

    @classmethod
    def checked(
        cls,
        n_labels: np.ndarray,
        variables: ArrayLike,
        max_cost: ArrayLike,
        truncation: ArrayLike,
        min_costs: ArrayLike,
        segments: ArrayLike | None,
    ) -> "RobustPotts":
        numbers = variable_array(variables, len(n_labels), "variables")
        given = np.zeros(numbers.shape, np.int64) if segments is None else integer_array(segments, "segments")
        if given.shape != numbers.shape:
            raise InputError(f"segments has shape {given.shape}, and variables has shape {numbers.shape}.")
        names, segment = np.unique(given.ravel(), return_inverse=True)
        shape = (len(names), common_label_count(n_labels, numbers.ravel(), segment))
        top = broadcast(cost_array(max_cost, "max_cost"), shape[:1], "max_cost").copy()
        bottom = broadcast(cost_array(finite_array(min_costs, "min_costs"), "min_costs"), shape, "min_costs").copy()
        reach = finite_array(truncation, "truncation")
        if (reach <= 0).any():
            raise InputError(f"{first_entry('truncation', reach <= 0)} must be positive.")
        if (above := bottom > top[:, None]).any():
            place, label = np.argwhere(above)[0]
            raise InputError(f"min_costs is {bottom[above][0]} for label {label}, above max_cost {top[place]}.")
        with np.errstate(over="ignore"):
            slopes = (top[:, None] - bottom) / broadcast(reach, shape[:1], "truncation")[:, None]
        # Past the full cost a steeper slope changes nothing, and might overflow.
        slopes = np.minimum(slopes, top[:, None] - bottom)
        if (slopes[top < np.inf] > LARGEST_COST).any():
            raise InputError(f"max_cost and min_costs differ by more than {LARGEST_COST}.")
        return cls(numbers.flatten(), segment, top, bottom, slopes)

    def costs_under(self, labels: np.ndarray) -> np.ndarray:
        """Return floats whose exact sum is the potential's value."""
        count, width = self.slopes.shape
        states = ExactSums(np.column_stack([self.min_costs, self.max_cost]).ravel())
        charges = np.column_stack([self.slopes, np.zeros(count)])[self.segment]
        charges[np.arange(len(charges)), labels[self.variables]] = 0.0
        start = (width + 1) * np.arange(count + 1)
        states.add(start, self.segment, charges.ravel())
        return sum_of_minima(states, start)

    def lowered(self) -> Switches:
        """One switch a segment: state k charges for disagreeing with label k, and the last state is free."""
        count, width = self.slopes.shape
        leaders, table = group_rows(self.slopes)
        require_memory(24.0 * len(leaders) * width * (width + 1), f"Robust Potts costs on {count:,} segments")
        tables = np.zeros((len(leaders), width, width + 1))
        tables[:, :, :width] = np.where(np.eye(width, dtype=bool), 0.0, self.slopes[leaders, None, :])
        return Switches(
            np.full(count, width + 1),
            np.column_stack([self.min_costs, self.max_cost]).ravel(),
            edge_rows(self.variables, self.segment, table[self.segment]),
            Tables(tables.ravel(), width * (width + 1) * np.arange(len(leaders) + 1)),
        )


def single_cost(value: ArrayLike, name: str) -> float:
    cost = cost_array(value, name)
    if cost.ndim:
        raise InputError(f"{name} must be one number, not of shape {cost.shape}.")
    return float(cost)


def common_label_count(n_labels: np.ndarray, scope: np.ndarray, segment: np.ndarray | int = 0) -> int:
    """Check that there are variables, with one label count, and that no segment holds any twice."""
    if not len(scope):
        raise InputError("variables is empty; a potential needs at least one.")
    keys = np.sort(segment * len(n_labels) + scope)
    if len(repeats := keys[1:][keys[1:] == keys[:-1]]):
        raise InputError(f"variables holds variable {repeats[0] % len(n_labels)} twice.")
    width = n_labels[scope[0]]
    if len(others := scope[n_labels[scope] != width]):
        raise InputError(
            f"This potential needs variables with the same labels, but variable {scope[0]} has {width} "
            f"and variable {others[0]} has {n_labels[others[0]]}."
        )
    return int(width)
