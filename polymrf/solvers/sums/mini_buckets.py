"""Weighted mini-buckets (Liu and Ihler 2011), and importance sampling from them (Liu, Fisher and Ihler 2015).

By Hölder's inequality, a variable may be summed out of each part of its bucket alone, at temperatures that add up to 1.
Costs on the variable that add up to 0 may be moved among the parts. Any such choice bounds the sum from above, and the
bound is least where the parts agree on the variable's marginal and on its conditional entropy.
"""

import math
from typing import NamedTuple

import numpy as np

from polymrf.arrays import ranges, starts_of
from polymrf.budget import Budget
from polymrf.kernels import kernel
from polymrf.kernels.exponentials import cost_of, weight_of
from polymrf.kernels.sums import accurate_sum
from polymrf.model.cost_tables import CostTables
from polymrf.rounding import sum_error
from polymrf.solvers.exact.buckets import Buckets, backward, entry_under, forward, label_cost, with_room
from polymrf.solvers.exact.cells import least_of
from polymrf.solvers.sums.bracket import Bracket, TableMarginals, Trust
from polymrf.solvers.sums.conditioning import total_of
from polymrf.solvers.sums.narrowing import Narrowed
from polymrf.solvers.sums.plans import Plan, plan_for

MOST_PARTS = 2**12  # of one variable
_UNIT = 2.0**-30  # of temperatures and of moved costs, which then add up exactly
_MOST_MOVED = 2.0**10
_WARMTH_RANGE = 4.0  # so that no temperature is near the unit
_FIRST_STEP, _MOMENTUM = 0.5, 0.8
_TINY_CHANCE = 1e-12
_LINKS_A_BATCH = 10**6
_ENOUGH_SAMPLES = 50  # effective ones


def plan_within(tables: CostTables, sequence: np.ndarray, work: float) -> Plan:
    """Return a plan whose mini-buckets are about as large as this much work allows."""
    low, high = math.log2(max(work / len(tables.scope), 1)), math.log2(max(work, 1))
    best = plan_for(tables, sequence, 2**low)
    while high - low > 0.75:
        plan = plan_for(tables, sequence, 2 ** ((low + high) / 2))
        best, low, high = (plan, (low + high) / 2, high) if plan.work <= work else (best, low, (low + high) / 2)
    return best


class Point(NamedTuple):
    """By split step: the costs moved to it, end to end, and the logarithm of its temperature."""

    moved: np.ndarray
    warmth: np.ndarray


class MiniBuckets:
    """A plan with one more table on each step that shares its variable with others, for the costs moved there."""

    def __init__(self, part: Narrowed, plan: Plan) -> None:
        tables, n_terms = part.tables, len(part.tables.scope_start) - 1
        self.part, self.split = part, np.flatnonzero(np.bincount(plan.variable)[plan.variable] > 1)
        self.owner, self.sizes = plan.variable[self.split], tables.n_labels[plan.variable[self.split]]
        self.label, self.start = ranges(tables.cost_start[self.owner], self.sizes), starts_of(self.sizes)
        wider = CostTables(
            tables.n_labels,
            np.append(tables.scope, self.owner),
            np.append(tables.scope_start, len(tables.scope) + 1 + np.arange(len(self.owner))),
            np.append(tables.cost, np.zeros(self.start[-1])),
            np.append(tables.cost_start, len(tables.cost) + self.start[1:]),
        )
        self.buckets = plan._replace(step_of=np.insert(plan.step_of, n_terms, self.split)).buckets(wider)
        self.costs, self.added = with_room(wider, self.buckets), slice(len(tables.cost), len(wider.cost))
        self.beliefs, self.entropy = np.ones(len(self.costs)), np.zeros(len(plan.variable))

    def bound(self, point: Point, budget: Budget) -> float | None:
        """Make the forward pass at a point near this one, whose parts add up exactly."""
        moved = _adding_up(point.moved.clip(-_MOST_MOVED, _MOST_MOVED), self.label, 0.0)
        warmth = np.exp(point.warmth.clip(-_WARMTH_RANGE, _WARMTH_RANGE))
        warmth /= np.bincount(self.owner, warmth)[self.owner]
        self.buckets.temperature[self.split] = _adding_up(warmth, self.owner, 1.0)
        least, taken = np.minimum.reduceat(moved, self.start[:-1]), np.empty(len(self.entropy))
        self.costs[self.added] = moved - least.repeat(self.sizes)
        if not forward(self.buckets, self.costs, taken, budget):
            return None
        (value, error), constant = total_of(self.buckets, self.costs, taken), accurate_sum(least)
        return value - constant + error + sum_error(2, abs(constant))

    def direction(self, budget: Budget) -> Point | None:
        """After `bound`, return a step that would make each variable's parts agree."""
        self.entropy[:] = 0.0
        if not backward(self.buckets, self.costs, self.beliefs, self.entropy, budget):
            return None
        weight, entropy = self.buckets.temperature[self.split], self.entropy[self.split]
        each, chance = weight.repeat(self.sizes), self.beliefs[self.added]
        logs = np.log(chance + _TINY_CHANCE)
        moved = each * (logs - np.bincount(self.label, each * logs)[self.label])
        spare = entropy - np.bincount(self.owner, weight * entropy)[self.owner]
        return Point(moved, -2 * spare)

    def marginals(self, bracket: Bracket, entries: np.ndarray) -> TableMarginals:
        return TableMarginals(bracket.graph, self.part.widened(entries, bracket.graph.entry_start[-1]))


def _adding_up(values: np.ndarray, group: np.ndarray, total: float) -> np.ndarray:
    """Round down to multiples of the unit, and let each group's first make up its total."""
    values, first = np.floor(values / _UNIT) * _UNIT, np.unique(group, return_index=True)[1]
    values[first] += total - np.bincount(group, values)[group[first]]
    return values


def tighten(bracket: Bracket, parts: MiniBuckets, budget: Budget, most_passes: int) -> float | None:
    """Descend with momentum, and shorten the step where the bound rises. Return the last pass's bound, if it ended."""
    point = before = ahead = Point(np.zeros(len(parts.label)), np.zeros(len(parts.split)))
    best, step, streak, value = math.inf, _FIRST_STEP, 0, None
    begun = budget.elapsed
    for done in range(most_passes):
        if bracket.should_stop() or budget.remaining < (budget.elapsed - begun) / max(done, 1) / 2:
            break
        if (value := parts.bound(ahead, budget)) is None:
            return None
        if value == -math.inf:
            bracket.offer_infeasible("mini-buckets")
            return None
        bracket.offer_upper(value, "mini-buckets")
        bracket.record()
        if value < best:
            if (direction := parts.direction(budget)) is None:
                break
            best, before, point, way, step, streak = value, point, ahead, direction, min(step * 1.1, 1.0), streak + 1
            if value == bracket.upper:
                bracket.offer_guess(value, parts.marginals(bracket, parts.beliefs), Trust.BOUND)
        else:
            step, streak = step / (2 if streak <= 1 else 1.2), 0
        momentum = _MOMENTUM * streak / (streak + 2)
        ahead = Point(*(x + step * d + momentum * (x - old) for x, d, old in zip(point, way, before, strict=True)))
    return value


def sample(bracket: Bracket, parts: MiniBuckets, bound: float, work: float, budget: Budget) -> None:
    """Estimate the sum and the marginals, by samples from the last forward pass. None weighs more than its `bound`."""
    buckets, rng, tables = parts.buckets, np.random.default_rng(0), parts.part.tables
    each = len(buckets.scope) * tables.n_labels.mean()
    batch, count = math.ceil(_LINKS_A_BATCH / each), 0
    labels, spare = np.zeros(len(tables.n_labels), np.int64), np.empty((2, tables.n_labels.max()))
    totals, moments = np.zeros(len(tables.cost)), np.zeros(2)
    while count * each < work and not budget.exhausted():
        draws = rng.random((batch, len(labels)))
        _sample(buckets, parts.costs, len(tables.scope_start) - 1, bound, draws, labels, spare, totals, moments)
        count += batch
    if moments[0] ** 2 > _ENOUGH_SAMPLES * moments[1] > 0:
        estimate = bound + math.log(moments[0] / count)
        bracket.offer_guess(estimate, parts.marginals(bracket, totals / moments[0]), Trust.SAMPLED)


@kernel(allocates=False)
def _sample(
    buckets: Buckets,
    costs: np.ndarray,
    n_terms: int,
    bound: float,
    draws: np.ndarray,
    labels: np.ndarray,
    spare: np.ndarray,
    totals: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Draw each variable from the mixture of its steps' conditionals. Add up weights by entry, and their squares."""
    for row in range(len(draws)):
        shortfall, step = bound, len(buckets.variable) - 1
        while step >= 0 and shortfall < np.inf:
            variable = buckets.variable[step]
            own, mixture = spare[0, : buckets.n_labels[variable]], spare[1, : buckets.n_labels[variable]]
            for label in range(len(own)):
                mixture[label] = 0.0
            while step >= 0 and buckets.variable[step] == variable:
                for label in range(len(own)):
                    labels[variable] = label
                    own[label] = label_cost(buckets, costs, step, labels)
                least, total, temperature = least_of(own), 0.0, buckets.temperature[step]
                for label in range(len(own)):
                    own[label] = weight_of((own[label] - least) / temperature)
                    total += own[label]
                for label in range(len(own)):
                    mixture[label] += temperature * own[label] / max(total, 1.0)
                shortfall, step = shortfall if total else np.inf, step - 1
            label, left = 0, draws[row, variable] - mixture[0]
            while left >= 0 and label + 1 < len(own):
                label, left = label + 1, left - mixture[label + 1]
            labels[variable], shortfall = label, shortfall - cost_of(mixture[label])
        for term in range(n_terms):
            shortfall += costs[entry_under(buckets, term, labels)]
        weight = weight_of(max(shortfall, 0.0))
        moments[0], moments[1] = moments[0] + weight, moments[1] + weight * weight
        for term in range(n_terms if weight else 0):
            totals[entry_under(buckets, term, labels)] += weight
