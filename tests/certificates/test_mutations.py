"""Valid proofs, changed at random or applied to a model with a better labelling, never prove too much."""

from contextlib import suppress

import numpy as np
import pytest

import polymrf as pm
from polymrf.certificates.rules.layout import Refuted
from tests.certificates.forging import proof_of, proved_by
from tests.certificates.stages import STAGES
from tests.solvers.conformance import model_of, run_stage

_SCALE = 2**12  # costs are multiples of its inverse, so that brute force adds them exactly


def small_terms(rng, seed):
    n_labels, terms = rng.integers(2, 5, 8), []
    for number in range(rng.integers(12, 34)):
        among = np.arange(number % 2, 8, 2) if seed % 5 == 4 else np.arange(8)
        scope = np.sort(rng.permutation(among)[: min(rng.choice([1, 2, 2, 2, 3]), 2 + seed % 3 // 2)])
        shape = n_labels[scope]
        table = rng.integers(-_SCALE, _SCALE, shape) / _SCALE if seed % 2 else 3.0 * rng.integers(0, 9, shape)
        if number == 0 and len(scope) == 2:  # one label decides the other
            table = table + 99 * (np.arange(shape[1]) != rng.integers(shape[1], size=(shape[0], 1)))
        terms.append((scope, np.where(rng.random(shape) < 0.04 * (seed % 4), np.inf, table)))
    return n_labels, terms


def cheapened(rng, terms):
    """Lower a few entries, forbidden ones too."""

    def lowered(table):
        return np.where(rng.random(table.shape) < 0.04, np.minimum(table, 1) - rng.integers(8), table)

    return [(scope, lowered(table)) for scope, table in terms]


def optimum(n_labels, terms):
    energy = np.zeros(n_labels)
    for scope, table in terms:
        energy += table.reshape([count if v in scope else 1 for v, count in enumerate(n_labels)])
    return energy.min()


def mutated(rng, steps):
    steps, place, how = list(steps), rng.integers(len(steps)), rng.integers(12)
    rule, arguments = steps[place]
    if how < 2 or not arguments:
        steps[place : place + rng.integers(2)] = [steps[rng.integers(len(steps))]] * rng.integers(2)
        return steps
    arguments = [np.array(np.ravel(argument)) for argument in arguments]
    which = rng.integers(len(arguments))
    array = arguments[which]
    if array.dtype.kind == "i":
        array = arguments[which] = array.astype(np.int64)
    if len(array):
        one, other = rng.integers(len(array), size=2)
        if array.dtype == bool:
            array[one] = not array[one]
        elif how < 10:
            sizes = [
                0,
                -1,
                array[one] * 2.0 % 2**62,
                array[one] + 1,
                array[one] - 1,
                array[one] + 8,
                array[other],
                2**62,
            ]
            array[one] = sizes[how - 2]
        else:
            arguments[which] = np.delete(array, one) if how == 10 else np.roll(array, 1)
    steps[place] = rule, arguments
    return steps


@pytest.mark.parametrize("stage", STAGES)
def test_no_changed_proof_passes_the_optimum(stage, seeds=range(20)):
    replayed = 0
    for seed in seeds:
        rng = np.random.default_rng(seed)
        n_labels, terms = small_terms(rng, seed)
        model = model_of(n_labels, *terms)
        result = run_stage(STAGES[stage], model, certify=True, warm_start=rng.integers(n_labels))
        steps = list(proof_of(model, result))
        assert proved_by(model, steps) >= result.bound - 1e-9, seed
        for variant in terms, cheapened(rng, terms), cheapened(rng, terms):
            other, least = model_of(n_labels, *variant), optimum(n_labels, variant)
            for count in 0, 1, 1, 1, 1, 2:
                changed = steps
                for _ in range(count):
                    changed = mutated(rng, changed)
                with suppress(Refuted, pm.TooLargeError):
                    assert proved_by(other, changed, 1e8) <= least, seed
                    replayed += 1
    assert replayed > 3 * len(seeds)
