import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from polymrf.arrays import starts_of
from polymrf.kernels.assignment import assignment


def least_cost(start, column, cost, n_columns):
    n = len(start) - 1
    dense, row = np.full((n, n_columns + n), np.inf), np.repeat(np.arange(n), np.diff(start))
    np.minimum.at(dense, (row, np.where(column < 0, n_columns + row, column)), cost)
    try:
        return dense[linear_sum_assignment(dense)].sum()
    except ValueError:
        return np.inf


@pytest.mark.parametrize("whole", [False, True])
def test_assignments_are_cheapest_and_their_prices_prove_it(whole):
    rng, infeasible = np.random.default_rng(0), 0
    for _ in range(400):
        n = rng.integers(1, 40)
        n_columns = max(n + rng.integers(-2, 4), 1)
        start = starts_of(rng.integers(1, 1 + rng.choice([3, 10, 60]), n))
        column = rng.integers(-rng.integers(2), n_columns, start[-1])
        cost = rng.integers(-3, 4, start[-1]).astype(float) if whole else rng.normal(size=start[-1])
        cost[rng.random(len(cost)) < 0.05] = np.inf
        chosen, price = assignment(start, column, cost, n_columns)
        expected, paid = least_cost(start, column, cost, n_columns), np.append(price, 0)[column]
        assert (price >= 0).all()
        if expected == np.inf:
            infeasible += 1
            assert chosen is None
            assert np.minimum.reduceat(np.where(cost < np.inf, paid, np.inf), start[:-1]).sum() > price.sum()
            continue
        taken = column[chosen][column[chosen] >= 0]
        assert len(set(taken)) == len(taken)
        assert ((start[:-1] <= chosen) & (chosen < start[1:])).all()
        assert cost[chosen].sum() == pytest.approx(expected)
        assert np.minimum.reduceat(cost + paid, start[:-1]).sum() - price.sum() == pytest.approx(expected)
    assert 20 < infeasible < 300
