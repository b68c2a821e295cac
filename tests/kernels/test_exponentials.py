from decimal import Decimal

import numba
import numpy as np

from polymrf.kernels.exponentials import ROUNDINGS, cost_of, weight_of
from polymrf.kernels.sums import EPSILON


@numba.njit
def both(number):
    return weight_of(number), cost_of(number)


def test_errors_are_well_within_their_allowance():
    rng = np.random.default_rng(0)
    for number in np.concatenate([700 * rng.random(500), 2 * rng.random(500), 10 ** rng.uniform(-300, 300, 500)]):
        weight, cost = map(Decimal, both(number))
        assert abs(cost / -Decimal(number).ln() - 1) < ROUNDINGS * EPSILON / 2
        assert weight == 0 if number > 700 else abs(weight / Decimal(-number).exp() - 1) < ROUNDINGS * EPSILON / 2


def test_special_values():
    assert [both(number)[0] for number in (0.0, np.inf, np.nan)] == [1, 0, 0]
    assert both(1.0)[1] == 0
    assert 700 < both(0.0)[1] < 710
