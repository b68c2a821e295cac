"""One pass over the variables, for sum-product or for mean field.

Sum-product, with weight w on each term, bounds the sum from above after a backward pass from any messages. A variable's
belief B is its cost plus its messages. It gives ``w B - message`` to each term in which it is not first, and keeps the
rest of B. By Hölder's inequality it may then be summed out of each part alone, at a temperature equal to that part's
weight. That leaves on each term's first variable just what the backward pass sends it. This is tree-reweighted
sum-product (Wainwright, Jaakkola and Willsky 2005), for the forests in which each variable picks an earlier neighbour.

Mean field bounds it from below by Gibbs' inequality: ``ln Z >= entropy - expected cost`` for independent variables.
"""

from typing import NamedTuple

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.exponentials import cost_of, weight_of
from polymrf.kernels.hints import add_in_any_order
from polymrf.model.terms import GraphCosts
from polymrf.rounding import sum_error
from polymrf.solvers.exact.cells import least_of
from polymrf.solvers.sums.messages import UNBEARABLE, Scratch, send
from polymrf.solvers.sums.network import FIRST, LAST, Network

FORWARD, BACKWARD, COLLECT, MEAN_FIELD = range(4)
#: Finite costs and messages are cut to this, which keeps a bound valid, so that a penalty's rounding drowns nothing.
LARGEST_MESSAGE = 1e6
_LEAST_LIKELY = 64.0  # past this cost, mean field takes a label's probability to be 0
_WORK_BETWEEN_POLLS = 10**6
# For each variable of a term: a belief of up to `_LEAST_LIKELY` is rounded a few times before it becomes a chance.
_ROUNDINGS_A_LINK = 256


class State(NamedTuple):
    """All but the messages are laid out as the unary costs. A variable's `chances` are ``exp(-beliefs)``."""

    allowed: np.ndarray
    beliefs: np.ndarray
    chances: np.ndarray
    messages: np.ndarray


@kernel(allocates=False)
def sweep(
    costs: GraphCosts,
    net: Network,
    state: State,
    scratch: Scratch,
    mode: int,
    damping: float,
    n_summed: int,
    done: int,
    report: np.ndarray,
) -> int:
    """Visit variables until it is time to look at the clock, and return how many are done.

    Each one's column of `report` gets its part of -ln Z, that part's error, and the largest change in its chances.
    Mean field gives the variables from `n_summed` on their best label, as they are minimised over.
    """
    n, work, is_mean_field = len(net.order), 0, mode == MEAN_FIELD
    while done < n and work < _WORK_BETWEEN_POLLS:
        variable = net.order[n - 1 - done if mode == BACKWARD else done]
        first, count = costs.label_start[variable], costs.n_labels[variable]
        field, owed, fresh = scratch.field[:count], scratch.owed[:count], scratch.fresh[:count]
        for label in range(count):
            own = min(
                costs.unary[first + label] - costs.least[variable], UNBEARABLE if is_mean_field else LARGEST_MESSAGE
            )
            field[label] = owed[label] = own if state.allowed[first + label] else np.inf
        part, magnitude, roundings = 0.0, 0.0, count + _ROUNDINGS_A_LINK
        for link in net.links[net.link_start[variable] : net.link_start[variable + 1]]:
            term, rank, size = net.term[link], net.rank[link], 1
            for other in range(net.scope_start[term], net.scope_start[term + 1]):
                size *= costs.n_labels[net.scope[other]]
            arity = net.scope_start[term + 1] - net.scope_start[term]
            work, roundings = work + size, roundings + size // count + _ROUNDINGS_A_LINK * arity
            is_sent = is_mean_field or (mode == FORWARD and rank != FIRST) or (mode == BACKWARD and rank != LAST)
            if is_sent:
                weight = 0.0 if is_mean_field else net.weight[term]
                send(costs, net, link, weight, state.beliefs, state.messages, scratch, fresh)
            message = fresh if is_mean_field else state.messages[net.message_start[link] :]
            if is_sent and not is_mean_field:
                lowest, old = least_of(fresh), 0.0 if rank == FIRST else damping
                for label in range(count):
                    message[label] = old * message[label] + (1 - old) * min(fresh[label] - lowest, LARGEST_MESSAGE)
                part, magnitude = part + lowest * (rank == FIRST), magnitude + abs(lowest)
            for label in range(count):
                field[label] += message[label]
            for label in range(count if is_mean_field and rank == LAST else 0):  # so that each term is counted once
                owed[label] += message[label]
        belief, chance = state.beliefs[first : first + count], state.chances[first : first + count]
        if is_mean_field:
            _prune(field, variable >= n_summed)
        free_energy, report[2, done] = _normalise(field, belief, chance, fresh)
        if is_mean_field:
            part, magnitude = _free_energy(owed, belief, chance)
        else:
            part, magnitude = part + free_energy, magnitude + _largest_finite(field)
        report[0, done], report[1, done] = part, sum_error(roundings, magnitude + 1 + np.log(count))
        done, work = done + 1, work + count
    return done


@kernel(allocates=False)
def _normalise(field: np.ndarray, belief: np.ndarray, chance: np.ndarray, spare: np.ndarray) -> tuple[float, float]:
    """Make the belief from the field. Return what was subtracted, and the largest change in a chance."""
    lowest, total = least_of(field), 0.0
    for label in range(len(field)):
        spare[label] = weight_of(field[label] - lowest)
        total = add_in_any_order(total, spare[label])
    log_total, share = -cost_of(total), 1 / total
    for label in range(len(field)):
        spare[label], chance[label] = -abs(spare[label] * share - chance[label]), spare[label] * share
        belief[label] = (field[label] - lowest) + log_total
    return lowest - log_total, -least_of(spare)


@kernel(allocates=False, inline=True)
def _prune(field: np.ndarray, keeps_one: bool) -> None:
    """Rule out the labels that are all but impossible, or all but the best."""
    lowest = min(least_of(field), UNBEARABLE)
    is_done = False
    for label in range(len(field)):
        rise = min(field[label], UNBEARABLE) - lowest
        is_kept = rise <= (0.0 if keeps_one else _LEAST_LIKELY) and not is_done
        field[label], is_done = rise if is_kept else np.inf, is_done or (is_kept and keeps_one)


@kernel(allocates=False, inline=True)
def _free_energy(owed: np.ndarray, belief: np.ndarray, chance: np.ndarray) -> tuple[float, float]:
    """Return the expected cost less the entropy, and their sum."""
    expected = entropy = 0.0
    for label in range(len(owed)):
        if belief[label] < np.inf:
            expected += chance[label] * owed[label] if owed[label] < UNBEARABLE else np.inf
            entropy += chance[label] * belief[label]
    return expected - entropy, expected + entropy


@kernel(allocates=False, inline=True)
def _largest_finite(values: np.ndarray) -> float:
    largest = 0.0
    for value in values:
        largest = value if largest < value < np.inf else largest
    return largest
