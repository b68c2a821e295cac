"""Stopping in the middle of a kernel. No test reads a clock: each stops after a count of looks at the budget."""

import _thread
import itertools
import threading

import numpy as np
import pytest

from polymrf import arrays, gaussian
from polymrf.budget import Budget
from polymrf.gaussian import engine, persistency, pivoting, stopping
from polymrf.gaussian.factor import empty_factor, release_all
from tests.gaussian.brute import expander, graph_of, laplacian


def noise(size):
    return np.random.default_rng(size).normal(0.5, 1, size)


def stop_after(monkeypatch, looks):
    """Make every budget run out at the given look. Returns the counter of looks."""
    counter, exhausted = itertools.count(), Budget.exhausted

    def counted(budget):
        if next(counter) >= looks:
            budget.stop("time_limit")
        return exhausted(budget)

    monkeypatch.setattr(Budget, "exhausted", counted)
    return counter


STAR, TRIANGLES = [(0, leaf) for leaf in range(1, 150)], [(i, i + 1 - 3 * (i % 3 == 2)) for i in range(24)]
SCALES = np.linspace(1, 3, 40)
CASES = {
    "expander": lambda: gaussian.sparse(noise(150), expander(150), 0.1),
    "robust grid": lambda: gaussian.robust(noise(81).reshape(9, 9), penalty=1.0),
    "chain": lambda: gaussian.robust(noise(150)),
    "star": lambda: gaussian.sparse(noise(150), STAR),
    "triangles": lambda: gaussian.sparse(noise(24), TRIANGLES, smooth=30.0),
    "nearly singular": lambda: gaussian.minimize(laplacian(expander(150), 1e-3), noise(150) - 0.5, 0.1),
    "dense": lambda: gaussian.minimize((41 * np.eye(40) - 1) * np.outer(SCALES, SCALES), noise(40), 0.05),
    "path": lambda: gaussian.minimize_path(laplacian(expander(12), 1e-3), noise(12)).at(0.3),
}


@pytest.mark.parametrize("case", CASES)
def test_a_stop_in_any_step_leaves_a_valid_answer(case, monkeypatch):
    best = CASES[case]()
    monkeypatch.setattr(stopping, "BRIEF", -1)
    with monkeypatch.context() as patch:
        counter = stop_after(patch, np.inf)
        assert best.status == "optimal" and CASES[case]().objective == best.objective
    for looks in np.unique(np.geomspace(1, next(counter), 15).astype(int)) - 1:
        with monkeypatch.context() as patch:
            stop_after(patch, looks)
            stopped = CASES[case]()
        assert stopped.bound <= best.objective and best.bound <= stopped.objective < np.inf
        assert stopped.status == "unproved" or stopped.objective == pytest.approx(best.objective)


def test_a_factorisation_is_left_in_the_middle(monkeypatch):
    graph = graph_of(expander(2500))
    factor = empty_factor(graph, graph.degrees() + 1, Budget())
    stop_after(monkeypatch, 1)
    with pytest.raises(stopping.Stopped):
        release_all(factor, graph, np.ones(2500, bool), np.zeros(2500), Budget())
    assert not factor.free.all()


@pytest.mark.parametrize("kind", ["sparse", "robust", "sparse_path", "chain_values"])
def test_ctrl_c_reaches_a_running_kernel(kind, monkeypatch):
    def endless(*arguments):
        if threading.current_thread() is not threading.main_thread():
            _thread.interrupt_main()
            while not arguments[-1][0]:
                pass
            left.set()

    left, endless.overloads = threading.Event(), []
    monkeypatch.setattr(stopping, "BRIEF", -1)
    monkeypatch.setattr(pivoting, "_settle", endless)
    if kind == "chain_values":
        with pytest.raises(KeyboardInterrupt):
            gaussian.chain_values(laplacian(expander(150), 1.0), noise(150))
    else:
        assert getattr(gaussian, kind)(noise(150), expander(150), smooth=30.0).status == "unproved"
    assert left.wait(60)


def test_many_components_get_one_guess_between_them(monkeypatch):
    guessed, guess = [], engine._guess
    monkeypatch.setattr(engine, "_guess", lambda problem, budget: guessed.append(problem) or guess(problem, budget))
    gaussian.sparse(noise(24), TRIANGLES, time_limit=0)
    assert len(guessed) == 1


def test_a_stop_at_once_does_no_worse_than_the_plain_answers(monkeypatch):
    monkeypatch.setattr(persistency, "WORK_BETWEEN_CLOCK_CHECKS", 0)  # one sweep, as on a huge graph
    a = noise(900).reshape(30, 30)
    assert gaussian.robust(a, penalty=0.1, time_limit=0).objective <= 0.1 * a.size
    assert gaussian.minimize(laplacian(expander(900), 0.1), a.ravel() - 0.5, 0.3, time_limit=0).objective <= 0


def test_a_factor_too_large_for_memory_leaves_a_valid_answer(monkeypatch, caplog):
    best = gaussian.sparse(noise(150), expander(150), smooth=30.0)
    monkeypatch.setattr(arrays, "_ALWAYS_FITS", 0)
    monkeypatch.setattr(arrays, "usable_memory", lambda: 1000)
    rough = gaussian.sparse(noise(150), expander(150), smooth=30.0)
    assert rough.bound <= best.objective <= rough.objective + 1e-9 and "memory" in caplog.text
