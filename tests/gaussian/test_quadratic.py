import numpy as np
import pytest
from scipy.sparse import csr_array

from polymrf import gaussian
from polymrf.errors import InputError
from polymrf.model import grid_edges
from tests.gaussian.brute import assert_proved, quadratic_losses, quadratic_minimum, random_quadratic
from tests.gaussian.exact import awkward_problem, exact_minimum, exact_value

TRIANGLE = np.array([[2.0, -1, -1], [-1, 2, -1], [-1, -1, 2]])  # singular along (1, 1, 1)


@pytest.mark.parametrize("seed", range(40))
def test_brute_force_agrees(seed):
    rng = np.random.default_rng(seed)
    size = 10 if seed == 0 else int(rng.integers(1, 8))
    Q, b, lower, upper = random_quadratic(rng, size)
    losses = list(quadratic_losses(Q, b, lower, upper))
    for scale in (0.1, 1):
        c = scale * rng.integers(-1, 5, size)
        best = min(loss + c[paid].sum() for paid, loss in losses)
        result = gaussian.minimize(csr_array(Q) if seed % 2 else Q, b, c, lower, upper)
        assert_proved(result, best)
        x, z = result.x, result.support
        assert ((np.where(z, lower, 0) <= x) & (x <= np.where(z, upper, 0))).all()
        assert x @ Q @ x / 2 + b @ x + c @ z == pytest.approx(best)
        assert gaussian.minimize(Q, b, c, lower, upper, time_limit=0).bound <= best + 1e-9
        tiny = gaussian.minimize(1e-12 * Q, 1e-12 * b, 1e-12 * c, lower, upper)
        assert (tiny.status, 1e12 * tiny.objective) == ("optimal", pytest.approx(best))
    path = gaussian.minimize_path(Q, b, lower, upper)
    for penalty in [0, *path.breakpoints, 1e6]:
        assert_proved(path.at(penalty), min(loss + penalty * paid.sum() for paid, loss in losses))


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(("shape", "bound"), [((2, 3), np.inf), ((2, 3), 1e6), ((6,), 1e9)])
def test_robust_model_written_with_a_singular_matrix(seed, shape, bound):
    rng = np.random.default_rng(seed)
    a, edges, identity = rng.normal(size=shape) * 2, grid_edges(np.arange(6).reshape(shape)), np.eye(6)
    differences = identity[edges[:, 0]] - identity[edges[:, 1]]
    Q = 2 * np.block([[identity + differences.T @ differences, -identity], [-identity, identity]])
    result = gaussian.minimize(Q, 2 * np.append(-a, a), np.repeat([0, 0.5], 6), -bound, bound)
    assert_proved(result, gaussian.robust(a).objective - (a**2).sum())


def test_worked_chain():
    values = gaussian.chain_values([[5, -1, -3], [-1, 3, -2], [-3, -2, 7]], [-1, -1, -1], 1)
    assert values == pytest.approx([0, -1 / 10, -5 / 14, -83 / 52], abs=1e-14)
    result = gaussian.minimize([[5, -1, -3], [-1, 3, -2], [-3, -2, 7]], [-1, -1, -1], 0, 0, 1)
    assert result.x == pytest.approx([23 / 26, 1, 21 / 26])


def test_worked_path_is_not_nested():
    path = gaussian.minimize_path([[2, -1, 0], [-1, 3, -1], [0, -1, 2]], [-4, 4, 2])
    assert path.breakpoints == pytest.approx([5 / 4, 2, 4])
    assert path.supports.astype(int).tolist() == [[1, 1, 1], [0, 1, 1], [1, 0, 0], [0, 0, 0]]


@pytest.mark.parametrize(("size", "density"), [(1, 1), (7, 0.5), (30, 1), (110, 0.02)])
def test_chain_agrees_with_separate_solves(size, density):
    rng = np.random.default_rng(size)
    weights = np.triu(rng.random((size, size)) * (rng.random((size, size)) < density), 1)
    weights += weights.T
    Q, b = np.diag(weights.sum(axis=1) + 0.3) - weights, rng.normal(-0.5, 1, size)
    upper, order = rng.choice([0, 0.3, 1, np.inf], size), rng.permutation(size)
    values = gaussian.chain_values(csr_array(Q), b, upper, order)
    for count in range(0, size + 1, 1 + size // 20):
        freed = np.where(np.argsort(order) < count, upper, 0)
        assert values[count] == pytest.approx(quadratic_minimum(Q, b, np.zeros(size), freed), abs=1e-9)


def test_singular_but_bounded():
    assert_proved(gaussian.minimize(TRIANGLE, [-1, -1, -1], 0.1, upper=[2, np.inf, np.inf]), -6.7)
    assert_proved(gaussian.minimize(TRIANGLE, [-3, 1, 3], 0.1, lower=0), -2.15)
    assert_proved(gaussian.minimize(np.zeros((2, 2)), [0, -1], 0.5, upper=2), -1.5)


@pytest.mark.parametrize("bound", [1e9, 1e20, 1e60, 1e308])
def test_huge_bounds_act_as_none(bound):
    for seed in range(30):
        Q, b, lower, upper = random_quadratic(np.random.default_rng(seed), 3 + 2 * seed)
        best = gaussian.minimize(Q, b, 0.3, lower, upper).objective
        assert_proved(gaussian.minimize(Q, b, 0.3, lower.clip(-bound), upper.clip(None, bound)), best)


def laplacian_problem(seed, spread):
    """A singular Q whose weights span up to ``4 ** spread``, a b that is flat along the null vector, and units."""
    rng = np.random.default_rng(seed)
    joined = np.eye(5, k=1) + np.triu(rng.random((5, 5)) < seed % 2 / 2, 2)
    weights, flows = joined * 2.0 ** rng.choice([-spread, 0, spread], (5, 5)), joined * rng.integers(-8, 9, (5, 5)) / 4
    weights += weights.T
    return np.diag(weights.sum(axis=1)) - weights, (flows - flows.T).sum(axis=1), 2.0 ** rng.integers(-12, 12, 5)


def test_big_bounds_are_tightened_whatever_the_units():
    for seed in range(60):
        Q, b, units = laplacian_problem(seed, 1)
        best = gaussian.minimize(Q, b, 1).objective
        assert_proved(gaussian.minimize(Q * np.outer(units, units), b * units, 1, -1e9, 1e9), best)


def test_badly_conditioned_problems_are_accepted_and_never_falsely_proved():
    for seed in range(300):
        Q, b, units = laplacian_problem(seed, 20)
        near = gaussian.minimize(Q, b, 1, -1e3, 1e3).objective
        result = gaussian.minimize(Q * np.outer(units, units), b * units, 1, -1e12, 1e12)
        assert result.bound <= near + 1e-8 * abs(near)
        assert result.status == "unproved" or result.gap <= 1e-5 * (1 + abs(result.objective))


def test_big_bounds_are_tightened_beside_one_that_is_needed():
    assert_proved(gaussian.minimize(TRIANGLE, [-1, -1, -1], 0.1, upper=[1e4, 1e20, 1e20]), -30_000.7)


def test_bound_holds_when_the_optimum_is_far_along_a_null_vector():
    Q = [[0.5, -0.25, -0.25], [-0.25, 1.75, -1.5], [-0.25, -1.5, 1.75]]
    assert gaussian.minimize(Q, [-2.25, -0.5, -4], 1, 0, 1e20).bound <= -6.75e20


def test_empty_bounds_force_zero():
    result = gaussian.minimize(np.eye(2), [-1, -1], -1, [2, 0], [1, 5])
    assert (result.x.tolist(), result.support.tolist(), result.objective) == ([0, 1], [False, True], -1.5)


@pytest.mark.parametrize(
    ("Q", "b", "message"),
    [
        (np.eye(3) + 0.1, 1, "no change of the variables' signs"),
        ([[1, -2], [-2, 1]], 1, "indefinite"),
        ([[0, -1e-3], [-1e-3, 1]], 1, "indefinite"),
        ([[-1]], 1, "indefinite"),
        (TRIANGLE, [-1, 0, 0], "unbounded"),
        (TRIANGLE / 7, [1, 0, 0], "unbounded"),
        ([[0]], 1, "unbounded"),
        ([[1, -1], [0, 1]], 1, "symmetric"),
        (csr_array([[1, -1], [0, 1]]), 1, "symmetric"),
        ([[1, 0]], 1, "square"),
        (1e-200 * np.eye(3), 1, "too large"),
        (np.eye(3), 1e200, "too large"),
        (np.eye(2), [1, 2, 3], "shape"),
    ],
)
def test_bad_problems_are_named(Q, b, message):
    with pytest.raises(InputError, match=message):
        gaussian.minimize(Q, b, 1.0)


def test_the_bound_holds_when_rounding_lifts_x_off_a_far_bound():
    Q, b = np.array([[0.4375, -2, 1280], [-2, 96, 16384], [1280, 16384, 9437184]]), np.array([1, 20, 3584])
    null = np.array([-1, -1 / 16, 1 / 4096])
    assert not (Q @ null).any()
    assert gaussian.minimize(Q, b, 0.4, -1e12, 1e12).bound <= b @ (1e12 * null) + 1.2


def test_raw_bounds_hold_in_rational_arithmetic():
    proofs = 0
    # The later seeds slope so gently along a null vector that only a distant bound shows it, or join stiff and weak.
    for seed in [*range(120), 392, 1054, 3574, 5399, 5836, 10199, 11999]:
        Q, b, c, lower, upper = problem = awkward_problem(seed, 3 if seed < 120 else 4)
        try:
            result = gaussian.minimize(*problem)
        except InputError as error:
            assert "unbounded" in str(error) and np.isinf([lower, upper]).any()
            continue
        best = exact_minimum(*problem)
        assert result.bound <= best and gaussian.minimize(*problem, time_limit=0).bound <= best
        if result.status == "optimal":
            proofs += 1
            assert exact_value(Q, b, c, result.x, result.support) - best <= 1e-6 * (abs(best) + np.abs(c).sum())
    assert proofs >= 95


def test_stiff_edges_cost_no_digits():
    weights = np.diag(np.random.default_rng(0).uniform(1e10, 2e10, 2), 1)
    Q, b = np.diag((weights + weights.T).sum(axis=1) + 1) - weights - weights.T, np.array([-1.0, -2, -3])
    best = exact_minimum(Q, b, np.full(3, 0.1), np.full(3, -np.inf), np.full(3, np.inf))
    assert_proved(gaussian.minimize(Q, b, 0.1), float(best))


def test_variables_in_different_units_are_proved():
    Q, b, lower, upper = random_quadratic(np.random.default_rng(3), 12)
    units = 2.0 ** np.random.default_rng(3).integers(-30, 30, 12)
    result = gaussian.minimize(Q * np.outer(units, units), b * units, 0.3, lower / units, upper / units)
    assert_proved(result, gaussian.minimize(Q, b, 0.3, lower, upper).objective)
