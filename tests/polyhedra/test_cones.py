"""Polyhedral discs and cones, against trigonometry and conic solvers."""

import itertools

import cvxpy as cp
import numpy as np
import pytest

import polymrf as pm
from polymrf import polyhedra as ph


@pytest.mark.parametrize(
    ("k", "nonzeros", "error"),
    [(4, 47, 4.839e-3), (5, 56, 1.206e-3), (6, 65, 3.013e-4), (11, 110, 2.941e-7), (12, 119, 7.353e-8)],
)
def test_the_discs_size_and_error(k, nonzeros, error):
    disc = ph.disc(k)
    assert (disc.n_rows, disc.n_columns, disc.A.nnz) == (3 * k + 6, 2 * k + 4, nonzeros)
    assert disc.support([1, 0]) - 1 == pytest.approx(error, rel=5e-4) == ph.radial_error(k)
    if k <= 6:
        corners = ph.outline(disc) @ [1, 1j]
        assert len(corners) == 2 ** (k + 1)
        assert np.abs(corners) - 1 == pytest.approx(error, rel=5e-4)
        assert np.angle(corners / np.roll(corners, 1)) == pytest.approx(np.pi / 2**k)


@pytest.mark.parametrize("k", range(1, 21))
def test_every_disc_is_the_regular_polygon(k):
    angles, half = np.random.default_rng(k).uniform(0, 7, 8), np.pi / 2 ** (k + 1)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    nearest_vertex = np.cos((angles + half) % (2 * half) - half)
    assert ph.disc(k).support(directions) == pytest.approx(nearest_vertex / np.cos(half), rel=5e-12, abs=0)
    assert ph.disc(k, inner=True).support(directions) == pytest.approx(nearest_vertex, rel=5e-12, abs=0)
    assert ph.disc(k).contains(directions).all()
    assert not ph.disc(k).contains(directions * (1 / np.cos(half) + 1e-8)).any()


@pytest.mark.parametrize(("n", "error"), list(itertools.product([1, 2, 3, 7, 16, 33], [0.1, 1e-4, 1e-8, 1e-11])))
def test_balls_bracket_the_round_one(n, error):
    directions = np.vstack([np.eye(n)[0], np.random.default_rng(n).normal(size=(3, n))])
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    outer, inner = ph.ball(n, error).support(directions), ph.ball(n, error, inner=True).support(directions)
    assert (inner >= 1 / (1 + error)).all() and (inner <= 1 + 1e-13).all()
    assert (outer >= 1 - 1e-13).all() and (outer <= 1 + error).all()
    assert outer[0] - 1 == pytest.approx(ph.radial_error(ph.folds_for(error, n), n), rel=1e-2)


def test_an_lp_over_a_ball_has_a_finite_bound():
    solution = ph.ball(5).program([1, 2, 3, 4, 5]).solve()
    assert solution.objective - 1e-6 <= solution.bound <= -np.sqrt(55)


def test_the_plain_polygon_matches_the_disc():
    directions = np.random.default_rng(0).normal(size=(10, 2))
    for inner in False, True:
        assert ph.polygon(16, inner=inner).support(directions) == pytest.approx(
            ph.disc(3, inner=inner).support(directions)
        )
    assert (ph.polygon(error=1e-6).n_rows, ph.disc(error=1e-6).n_rows) == (2222, 3 * 11 + 6)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ph.disc(21), "floating point"),
        (lambda: ph.disc(0), "at least 1"),
        (lambda: ph.disc(1e-4), "whole number"),
        (lambda: ph.disc(3, error=0.1), "not both"),
        (lambda: ph.ball(1000, 2e-12), "Floating point"),
        (lambda: ph.ball(3, 0), "positive"),
        (lambda: ph.ball(10**12), "memory"),
        (lambda: ph.polygon(error=1e-15), "Floating point"),
        (lambda: ph.linearize(cp.Problem(cp.Minimize(cp.exp(cp.Variable())))), "more than second-order"),
        (lambda: ph.linearize(cp.Problem(cp.Maximize(cp.norm(cp.Variable(2))))), "DCP"),
        (lambda: ph.linearize(cp.Problem(cp.Minimize(cp.Variable() + cp.Parameter()))), "every parameter"),
        (lambda: ph.linearize("problem"), "cvxpy.Problem"),
    ],
)
def test_what_cannot_be_delivered_is_refused(build, message):
    with pytest.raises(pm.InputError, match=message):
        build()


@pytest.mark.parametrize("seed", range(16))
def test_clarabel_lies_between_outer_and_inner(seed):
    rng = np.random.default_rng(seed)
    x, centre = cp.Variable(6), rng.normal(size=6)
    constraints = [cp.norm(x - centre) <= 3, cp.sum(x) == centre.sum(), x[0] <= centre[0] + 0.5]
    for size in rng.integers(1, 8, 4):
        matrix, slope = rng.normal(size=(size, 6)), rng.normal(size=6)
        constraints.append(cp.norm(matrix @ x) <= slope @ (x - centre) + np.linalg.norm(matrix @ centre) + 1)
    cost, sign = rng.normal(size=6) @ x + 5 + (cp.sum_squares(x) if seed % 4 > 1 else 0), (-1) ** seed
    problem = cp.Problem(cp.Minimize(cost) if sign > 0 else cp.Maximize(-cost), constraints)
    optimum = sign * problem.solve(solver="CLARABEL")
    outer, inner = ph.linearize(problem), ph.linearize(problem, inner=True)
    low, high = sign * outer.solve().objective, sign * inner.solve().objective
    assert low - 1e-7 <= optimum <= high + 1e-7 and high - low < 0.05
    inner.unpack(inner.solve())
    assert max(np.max(constraint.violation()) for constraint in constraints) < 1e-7
    assert optimum - 1e-7 <= cost.value <= high + 1e-7


def test_a_misocp_goes_through_an_mps_file(tmp_path):
    whole, bits = cp.Variable(2, integer=True, name="whole"), cp.Variable((2, 2), boolean=True)
    gains = np.array([[1.1, 3.2], [-1, 2.3]])
    total = np.array([2, 3.1]) @ whole + cp.sum(cp.multiply(gains, bits))
    problem = cp.Problem(cp.Maximize(total), [cp.norm(whole) + 0.6 * cp.sum(bits) <= 4.9])
    best = max(
        2 * a + 3.1 * b + gains.ravel() @ chosen
        for a, b in itertools.product(range(-5, 6), repeat=2)
        for chosen in itertools.product([0, 1], repeat=4)
        if np.hypot(a, b) + 0.6 * sum(chosen) <= 4.9
    )
    program = ph.linearize(problem)
    program.unpack(program.solve())
    program.write(tmp_path / "cone.mps")
    assert total.value == pytest.approx(best) == pm.read_lp(tmp_path / "cone.mps").solve().objective
    assert program.blocks["whole"].shape == (2,)


def test_variables_with_attributes_keep_their_values():
    square, capped = cp.Variable((2, 2), symmetric=True), cp.Variable(2, bounds=[-1, 2])
    positive, target = cp.Variable(nonneg=True), cp.Parameter((2, 2), value=np.array([[1.0, 2], [2, 5]]))
    program = ph.linearize(cp.Problem(cp.Minimize(cp.norm(square - target, "fro") + capped[0] - capped[1] + positive)))
    program.unpack(program.solve())
    assert square.value == pytest.approx(target.value) and [*capped.value, positive.value] == [-1, 2, 0]
