import _thread
import itertools
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest

from polymrf import budget, gaussian
from polymrf.errors import InputError
from polymrf.gaussian import blocks, engine
from polymrf.gaussian.corral import Corral
from polymrf.model import grid_edges
from tests.gaussian.brute import assert_proved, random_edges, random_signal, signal_losses
from tests.gaussian.exact import exact_minimum, rational
from tests.shared_data import DATA, needs_data

both = pytest.mark.parametrize("kind", ["sparse", "robust"])


def image(side, seed, outlier=5.0):
    rng = np.random.default_rng(seed)
    wave = np.sin(np.arange(side) / 3)
    a = 2 * np.outer(wave, wave) + 0.4 * rng.normal(size=(side, side))
    return a + outlier * (rng.random(a.shape) < 0.1) * rng.choice([-1, 1], a.shape)


@both
@pytest.mark.parametrize("seed", range(40))
def test_brute_force_agrees(kind, seed):
    rng = np.random.default_rng(seed)
    size = 10 if seed == 0 else int(rng.integers(1, 8))
    signal = random_signal(rng, size)
    losses = list(signal_losses(kind, **signal))
    for scale in (0.03, 0.5, 4):
        penalty = scale * rng.integers(0, 6, size) / 2
        result = getattr(gaussian, kind)(penalty=penalty, **signal)
        best = min(loss + penalty[paid].sum() for paid, loss in losses)
        assert_proved(result, best)
        assert ((signal["lower"] <= result.x) & (result.x <= signal["upper"])).all()
        stopped = getattr(gaussian, kind)(penalty=penalty, time_limit=0, **signal)
        assert stopped.bound - 1e-9 <= best <= stopped.objective + 1e-9
    if size < 10:
        path = getattr(gaussian, f"{kind}_path")(**signal)
        assert path.status == "optimal"
        assert (np.diff(path.sizes) < 0).all()
        for penalty in [0, *path.breakpoints, 1e6]:
            assert_proved(path.at(penalty), min(loss + penalty * paid.sum() for paid, loss in losses))


@both
@pytest.mark.parametrize(("smooth", "penalty"), [(1, 0.5), (8, 0.1), (200, 0.3)])
def test_reductions_agree_with_the_plain_search(kind, smooth, penalty, monkeypatch):
    a, solver = image(11, 1), getattr(gaussian, kind)
    bounds = {"lower": np.where(image(11, 2) > 2, 0.2, -0.7), "upper": 1.0} if smooth == 8 else {}
    monkeypatch.setattr(engine, "SMALL", 10)
    monkeypatch.setattr(blocks, "FIRST_BLOCK", 20)
    monkeypatch.setattr(blocks, "FEW_BITS", 5)
    reduced = solver(a, penalty=penalty, smooth=smooth, **bounds)
    monkeypatch.setattr(engine, "SMALL", 10**6)
    monkeypatch.setattr(engine, "tighten", lambda *_: False)
    assert_proved(reduced, solver(a, penalty=penalty, smooth=smooth, **bounds).objective)


@both
@pytest.mark.parametrize("seed", range(6))
def test_tree_programme_agrees_with_the_search(kind, seed):
    rng = np.random.default_rng(seed)
    tree = [(rng.integers(max(node - 1 - seed, 0), node), node) for node in range(1, 50)]
    a, smooth = image(8, seed).ravel()[:50], rng.uniform(0.2, 2, 49) * 3**seed / 3
    options = {"penalty": 0.3, "lower": -0.5, "upper": 1.0} if seed % 2 else {"penalty": 0.3}
    solver = getattr(gaussian, kind)
    with_cycle = solver(a, [*tree, (0, 49)], smooth=np.append(smooth, 1e-14), **options)
    assert_proved(solver(a, tree, smooth=smooth, **options), with_cycle.objective)


@both
def test_bound_is_valid_wherever_time_runs_out(kind, monkeypatch):
    a, solver = image(9, 3), getattr(gaussian, kind)
    best, statuses = solver(a, penalty=0.2, smooth=10).objective, set()
    monkeypatch.setattr(engine, "SMALL", 20)
    for limit in [*range(0, 60, 2), 100, 200, 10**6]:
        monkeypatch.setattr(budget, "time", SimpleNamespace(perf_counter=itertools.count().__next__))
        result = solver(a, penalty=0.2, smooth=10, time_limit=limit)
        assert result.bound <= best <= result.objective + 1e-9
        assert result.status == "unproved" or result.objective == pytest.approx(best)
        statuses.add(result.status)
    assert statuses == {"unproved", "optimal"}


@both
@pytest.mark.parametrize("shape", [(64,), (8, 8)])
@pytest.mark.parametrize(("unit", "weight"), [(1e-9, 1), (1e9, 1), (1, 1e-12), (1, 1e12)])
def test_scale_changes_no_verdict(kind, shape, unit, weight):
    a, solver = image(8, 4).reshape(shape), getattr(gaussian, kind)
    plain, scaled = solver(a), solver(unit * a, None, 0.5 * unit**2 * weight, weight, weight)
    assert scaled.status == plain.status == "optimal"
    assert (scaled.support == plain.support).all()
    assert scaled.objective / (unit**2 * weight) == pytest.approx(plain.objective, rel=1e-10)


@pytest.mark.parametrize("shape", [(400,), (20, 20)])
def test_robust_ignores_the_origin_and_the_size_of_outliers(shape):
    plain = gaussian.robust(image(20, 5, 40.0).reshape(shape), time_limit=60)
    assert_proved(gaussian.robust(image(20, 5, 1e12).reshape(shape), time_limit=60), plain.objective)
    moved = gaussian.robust(image(20, 5, 40.0).reshape(shape) + 1e7, time_limit=60)
    assert moved.status == "optimal"
    assert (moved.support == plain.support).all()


@pytest.mark.parametrize("penalty", [1e-3, 1e-5, 1e-8])
def test_robust_with_a_tiny_penalty(penalty):
    a, edges = image(3, 8).ravel(), grid_edges(np.arange(9).reshape(3, 3))
    losses = signal_losses("robust", a, edges, np.ones(9), np.ones(12), np.full(9, -np.inf), np.full(9, np.inf))
    result = gaussian.robust(a, edges, penalty)
    assert result.status == "optimal"
    assert result.objective == pytest.approx(min(loss + penalty * paid.sum() for paid, loss in losses), rel=1e-8, abs=0)
    assert gaussian.robust(image(6, 8), penalty=penalty, time_limit=60).status == "optimal"


def test_grid_that_drops_most_observations_takes_few_vertices(monkeypatch):
    vertices, add = itertools.count(), Corral.add
    monkeypatch.setattr(Corral, "add", lambda *arguments: (next(vertices), add(*arguments))[1])
    result = gaussian.robust(image(12, 0), penalty=0.01)
    assert result.status == "optimal" and result.support.mean() > 0.7
    assert next(vertices) < 1500  # ordering by the point alone takes over 10,000


@pytest.mark.parametrize("shape", [(25,), (5, 5)])
def test_huge_values_elsewhere_do_not_drown_the_penalties(shape):
    edges = grid_edges(np.arange(25).reshape(shape))
    for seed in range(10):
        a = image(5, seed).ravel()
        alone = gaussian.sparse(a, edges, smooth=5).objective
        assert_proved(gaussian.sparse([*a, 1e12, -1e12], edges, smooth=5), alone + 1)


def test_stiff_smoothing_of_a_series_is_proved():
    a = 5 + np.random.default_rng(0).normal(size=50)
    flat = ((a - a.mean()) ** 2).sum() + len(a)
    result = gaussian.sparse(a, smooth=1e8, penalty=1)
    assert (result.status, result.objective) == ("optimal", pytest.approx(flat))


def test_robust_keeps_a_plateau_far_from_the_other_data():
    a = np.zeros((7, 7))
    a[:2, :2] = 100.0
    result = gaussian.robust(a, penalty=1.0, smooth=1e-5)
    assert result.status == "optimal"
    assert not result.support.any()


@pytest.mark.parametrize("options", [{"penalty": 0.5}, {"penalty": 0.3, "smooth": 0.5}])
def test_large_sparse_grid_is_proved(options):
    result = gaussian.sparse(image(100, 6, 0.0), time_limit=60, **options)
    assert result.status == "optimal"
    assert result.x.shape == (100, 100)
    assert result.x.min() < 0 < result.x.max()
    assert (result.support == (result.x != 0)).all()


@both
@needs_data
def test_accelerometer_series_is_proved(kind):
    a = np.loadtxt(DATA / "signals" / "accelerometer.csv.xz", delimiter=",", skiprows=1, usecols=0)
    assert len(a) == 13_800
    for penalty, smooth in [(0.5, 1), (400, 20)]:
        assert getattr(gaussian, kind)(a, penalty=penalty, smooth=smooth, time_limit=60).status == "optimal"


def test_every_way_to_give_a_graph_agrees():
    a = image(4, 7)[:3]
    edges, expected = grid_edges(np.arange(12).reshape(3, 4)), gaussian.sparse(a, smooth=2).objective
    numbered = nx.Graph()
    numbered.add_edges_from(edges[::-1].tolist(), weight=2)
    named = nx.relabel_nodes(nx.grid_2d_graph(3, 4), str)
    for graph, smooth in [
        (edges, 2),
        (np.vstack([edges, edges]), 1),
        (numbered, 1),
        (nx.grid_2d_graph(3, 4), 2),
        (named, 2),
    ]:
        assert gaussian.sparse(a, graph, smooth=smooth).objective == pytest.approx(expected)


@both
def test_edge_cases(kind):
    solver = getattr(gaussian, kind)
    assert solver([]).objective == 0
    assert solver(np.zeros((3, 3))).status == "optimal"
    assert solver(np.ones((3, 3)), fit=0).objective == 0
    assert solver(2.0).x == 2
    empty = solver([1, 2], lower=1, upper=[2, 0])
    assert (empty.status, empty.bound, empty.gap) == ("infeasible", np.inf, 0)
    assert getattr(gaussian, f"{kind}_path")([1, 2], lower=1, upper=0).at(1).status == "infeasible"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"a": [1, np.nan, 2]}, r"a\[1\] is NaN"),
        ({"a": np.ma.masked_equal([1, 2, 3], 2)}, "masked"),
        ({"a": [1e200, 0, 1]}, "too large"),
        ({"lower": 1e200}, "too large"),
        ({"smooth": 1e308}, "at most"),
        ({"edges": [[0, 7]]}, "is 7"),
        ({"edges": [[1, 1]]}, "itself"),
        ({"edges": [0, 1, 2]}, "shape"),
        ({"edges": nx.path_graph(5)}, "5 nodes"),
        ({"smooth": [1, -1]}, r"smooth\[1\]"),
        ({"fit": [1, 1]}, "shape"),
        ({"penalty": -1}, "penalty"),
        ({"time_limit": -1}, "time_limit"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        gaussian.sparse(**{"a": [1, 2, 3], **arguments})


def test_information_criteria_pick_the_best_piece():
    rng = np.random.default_rng(0)
    a = np.repeat([0, 3, 0, -3, 0], 12) + 0.3 * rng.normal(size=60)
    path = gaussian.sparse_path(a, smooth=0.05)
    assert path.variance == pytest.approx(0.09, rel=0.5)
    for criterion, weight in [("aic", 2), ("bic", np.log(60))]:
        best = np.argmin(path.losses / path.variance + weight * path.sizes)
        assert (path.select(criterion).x == path.x[best]).all()
    assert abs(path.select().support.sum() - 24) <= 4
    assert gaussian.sparse_path(a, time_limit=0).status == "unproved"


@both
def test_ctrl_c_returns_the_best_so_far(kind, monkeypatch):
    a, tighten = image(12, 3), engine.tighten
    best = getattr(gaussian, kind)(a).objective
    interrupts = iter([_thread.interrupt_main])

    def interrupted(*arguments):
        next(interrupts, bool)()
        return tighten(*arguments)

    monkeypatch.setattr(engine, "tighten", interrupted)
    stopped = getattr(gaussian, kind)(a)
    assert stopped.status == "unproved" and stopped.bound <= best <= stopped.objective + 1e-9


def test_reprs():
    path = gaussian.sparse_path([0.0, 1.0, 3.0], smooth=0.0)
    assert repr(path) == "<PenaltyPath: optimal, pieces 3, support 2 to 0 of 3, breakpoints 1 to 9>"
    assert repr(path.at(2)).startswith("<Solution: optimal, objective 3, bound 3, gap ")
    assert repr(path.at(2)).endswith("; support 1 of 3>")
    assert repr(gaussian.sparse_path([1.0], lower=1, upper=0)).startswith("<PenaltyPath: infeasible")


def test_edges_that_drown_the_fit_give_no_false_proof():
    a, edges = np.array([0, -4e5, 0, 0]), [[0, 2], [1, 2], [1, 3], [2, 3]]
    fit, smooth = np.array([1.5e-4, 1e-2, 1e-7, 1e-13]), np.array([5e11, 2e-12, 6e-7, 5e3])
    x = np.array([-1600, -399976, -1600, -1600])
    better = fit @ (x - a) ** 2 + smooth @ np.diff(x[edges]).ravel() ** 2 + 4 * 0.02
    assert gaussian.sparse(a, edges, 0.02, fit, smooth).bound <= better


@pytest.mark.parametrize("seed", [3126, 3683, 1_001_657, 1_003_502, 1_004_586, 2_005_687, *range(20)])
def test_no_bound_passes_the_exact_optimum_when_weights_are_far_apart(seed):
    rng = np.random.default_rng(seed)
    edges, digits = random_edges(rng, n := int(rng.integers(2, 6))), rng.choice([3, 8, 14])
    a, penalty = rng.normal(size=n) * 10 ** rng.uniform(-digits / 2, digits / 2, n), 10 ** rng.uniform(-3, 3, n)
    fit = 10 ** rng.uniform(-digits, digits, n) * (rng.random(n) > 0.2)
    smooth = 10 ** rng.uniform(-digits, digits, len(edges))
    steps = np.eye(n, dtype=int)[edges[:, 0]] - np.eye(n, dtype=int)[edges[:, 1]]
    Q = 2 * (np.diag(rational(fit)) + steps.T @ (rational(smooth)[:, None] * steps))
    least = exact_minimum(Q, -2 * rational(fit) * rational(a), penalty, np.full(n, -np.inf), np.full(n, np.inf))
    assert gaussian.sparse(a, edges, penalty, fit, smooth).bound <= least + rational(fit) @ rational(a) ** 2
