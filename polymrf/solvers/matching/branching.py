"""Which labels a node drops, and which it branches on."""

from typing import NamedTuple

import numpy as np

from polymrf.kernels import kernel
from polymrf.solvers.matching.ascent import BOUND, Ascent
from polymrf.solvers.matching.stars import SIZE, SLOT, Stars


class Branches(NamedTuple):
    labels: np.ndarray
    bounds: np.ndarray
    by_value: bool


def dear_labels(stars: Stars, ascent: Ascent, cutoff: float) -> tuple[np.ndarray, float]:
    """Return the labels whose bounds reach the cutoff, and the least of those bounds."""
    slots = ((ascent.part >= cutoff) & (ascent.part < np.inf)).nonzero()[0]
    return stars.label[slots], float(ascent.part[slots].min(initial=np.inf))


def branches_of(stars: Stars, ascent: Ascent, cutoff: float, twins: np.ndarray) -> Branches:
    """Choose the labels of one variable or, where every value must be used, of one value, less their `twins`.

    Theirs are the bounds that leave least of the gap (Anstreicher and others 2002).
    """
    slots, by_value = _best_slots(stars, ascent, cutoff, twins)
    return Branches(stars.label[slots], ascent.part[slots], by_value)


@kernel
def _best_slots(stars: Stars, ascent: Ascent, cutoff: float, twins: np.ndarray) -> tuple[np.ndarray, bool]:
    places, n, part, value = stars.places, len(stars.places) - 1, ascent.part, stars.value
    scores, used, n_values = np.zeros(n + len(stars.price)), np.zeros(len(stars.price)), 0.0
    for star in range(n):
        for slot in range(places[star, SLOT], places[star, SLOT] + places[star, SIZE]):
            n_values += np.inf if value[slot] < 0 else 1 - used[value[slot]]
            used[value[slot]], label = 1, stars.label[slot]
            if part[slot] < cutoff:
                left = ((cutoff - part[slot]) / (cutoff - ascent.state[BOUND])) ** 2 + 1e-9
                scores[star] += left * (not twins[0, label])
                scores[n + max(value[slot], 0)] += left * (not twins[1, label])
    best, slots, count = 0, np.empty(len(part), np.int64), 0
    for choice in range(len(scores) if n_values == n else n):
        best = choice if 0 < scores[choice] < scores[best] else best
    for star in range(n):
        for slot in range(places[star, SLOT], places[star, SLOT] + places[star, SIZE]):
            is_in = star == best if best < n else value[slot] == best - n
            if is_in and part[slot] < cutoff and not twins[np.int64(best >= n), stars.label[slot]]:
                slots[count], count = slot, count + 1
    return slots[:count], best >= n
