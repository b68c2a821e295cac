"""HiGHS's threads and memory, beside a user's own highspy."""

import gc
import multiprocessing
import weakref
from concurrent.futures import ThreadPoolExecutor

import highspy
import numpy as np
import pytest

from polymrf import polyhedra as ph
from polymrf.budget import Budget
from polymrf.polyhedra.highs import Session, load


def knapsack():
    weights = np.random.default_rng(0).integers(10, 99, (4, 18))
    return ph.LinearProgram(weights[1:], row_upper=400, lower=0, upper=1, c=-weights[0], integer=True)


def users_run(threads):
    highs = load(knapsack(), knapsack().c, threads=threads)
    assert highs.run() == highspy.HighsStatus.kOk
    return highs.getObjectiveValue()


@pytest.fixture
def no_pool():
    highspy.Highs.resetThreadScheduler(True)
    yield
    highspy.Highs.resetThreadScheduler(True)


@pytest.mark.parametrize("users_threads", [None, 2])
def test_each_run_has_its_own_count_of_threads(no_pool, users_threads):
    if users_threads:
        users_run(users_threads)
    for threads in 3, 1, 2:
        session, seen = Session(knapsack(), threads=threads), set()
        session.highs.cbMipImprovingSolution.subscribe(
            lambda event: event.user_data.add(highspy.Highs.getThreadSchedulerNumThreads()), seen
        )
        value = session.solve(Budget()).objective
        assert seen == {threads}
    assert value == pytest.approx(users_run(users_threads or 4))


def test_searches_run_side_by_side():
    with ThreadPoolExecutor(2) as pool:
        one, other = pool.map(lambda threads: knapsack().solve(threads=threads), [1, 2])
    assert one.status == other.status == "optimal" and one.objective == other.objective


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.parametrize("earlier", [users_run, lambda threads: knapsack().solve(threads=threads)])
def test_a_forked_child_can_search(no_pool, earlier):
    earlier(2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(knapsack().solve, kwds={"threads": 2}).get(60).status == "optimal"


def test_an_instance_goes_without_garbage_collection():
    gc.disable()
    try:
        session = Session(knapsack())
        session.solve(Budget())
        instance = weakref.ref(session.highs)
        del session
        assert instance() is None
    finally:
        gc.enable()


def test_a_search_has_its_whole_time_only_once_it_has_started():
    session = Session(knapsack())
    session.seconds_to_start = 0.0
    assert session.solve(Budget(600)).stopped_by == "time_limit"
    session.seconds_to_start = 60.0
    assert session.solve(Budget(600)).objective == pytest.approx(knapsack().solve().objective)
    assert session.highs.getOptionValue("time_limit")[1] > 500
