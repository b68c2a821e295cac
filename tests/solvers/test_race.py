"""Searches that share threads, of which there may be more or fewer than searches or cores."""

import threading
import time
from contextlib import contextmanager

import highspy
import numpy as np
import pytest

import polymrf as pm
from polymrf.evidence import Argument
from polymrf.polyhedra.highs import run as run_highs
from polymrf.solvers.core.race import Trial, race
from polymrf.solvers.exact.elimination import eliminate_all
from tests.random_models import triangle
from tests.solvers.conformance import check_certificate, frustrated, searching
from tests.solvers.test_cores import scheduling


@pytest.fixture(autouse=True)
def many_cores(monkeypatch):
    monkeypatch.setattr("polymrf.solvers.core.call.usable_cores", lambda: 64)


class Workers:
    """Stages that never finish, and note how many threads are at work."""

    def __init__(self):
        self.busy, self.most, self.slices, self.lock = 0, 0, {}, threading.Lock()

    @contextmanager
    def working(self, threads):
        with self.lock:
            self.busy += threads
            self.most = max(self.most, self.busy)
        yield
        with self.lock:
            self.busy -= threads

    def stage(self, name, enough=lambda: False):
        def work(run):
            while not (run.should_stop() or enough()):
                with run.all_threads() as threads, self.working(threads):
                    time.sleep(0.001)
                self.slices[name] = self.slices.get(name, 0) + 1

        return work


@pytest.mark.parametrize("threads", [1, 2, 3, 8])
def test_nested_races_starve_no_search_and_use_just_the_threads_given(threads):
    workers, run = Workers(), searching(triangle(), threads=threads, time_limit=60)

    def stage(name):
        return workers.stage(name, lambda: all(workers.slices.get(each, 0) > 30 for each in "abc"))

    race(run, lambda turn: race(turn, stage("a"), stage("b")), stage("c"))
    assert min(workers.slices.values()) > 30 and workers.most == threads
    assert threads > 1 or max(workers.slices.values()) < 10 * min(workers.slices.values())


def test_a_resting_search_hands_on_no_second_seat():
    workers, run = Workers(), searching(frustrated(10), threads=1, time_limit=1)

    def lead(turn):
        turn.offer_bound(1.0, "toy", Argument.OPEN_SEARCH)
        workers.stage("c")(turn)

    race(run, lambda turn: race(turn, workers.stage("a"), workers.stage("b")), lead)
    assert workers.most == 1 and len(workers.slices) == 3


@pytest.mark.parametrize("threads", [1, 2])
def test_either_search_ends_the_race(threads):
    for stages in (Workers().stage("a"), eliminate_all), (eliminate_all, Workers().stage("a")):
        race(run := searching(triangle(), threads=threads, time_limit=60), *stages)
        assert run.proved and run.stopped_by is None


def test_highs_takes_turns_when_it_has_moved_to_another_thread(monkeypatch):
    monkeypatch.setattr(highspy.Highs, "getThreadSchedulerNumThreads", lambda: 1)
    rng, highs, workers = np.random.default_rng(0), highspy.Highs(), Workers()
    highs.silent()
    x = highs.addBinaries(60)
    for row in rng.integers(100, size=(8, 60)):  # a market split problem, which no search finishes
        highs.addConstr(highs.qsum(x * row) == int(row.sum()) // 2)

    def rival(run):
        workers.stage("a", lambda: workers.slices.get("a", 0) > 30)(run)
        run.stop_all("callback")

    race(run := searching(triangle(), threads=1, time_limit=20), lambda turn: run_highs(highs, turn, True), rival)
    assert run.stopped_by == "callback" and workers.slices["a"] > 30


def test_a_rival_on_trial_starts_only_if_it_suits_and_ends_with_the_main_search():
    for suits in False, True:
        workers, asked = Workers(), []
        main = workers.stage("main", lambda w=workers, a=asked, s=suits: "rival" in w.slices if s else a)
        trial = Trial(0.0, lambda run, a=asked, s=suits: a.append(run) or s)
        race(run := searching(triangle(), threads=1, time_limit=60), main, workers.stage("rival"), trial)
        assert ("rival" in workers.slices) == suits and len(asked) == 1 and not run.exhausted()


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("order", [1, -1])
def test_an_error_in_either_search_ends_both(threads, order):
    def fail(run):
        raise ZeroDivisionError

    before = threading.active_count()
    with pytest.raises(ZeroDivisionError):
        race(searching(triangle(), threads=threads), *[fail, Workers().stage("a")][::order])
    assert threading.active_count() == before


@pytest.mark.parametrize("model", [frustrated(21), scheduling(3, 150)])
def test_any_number_of_threads_proves_the_same_optimum(model):
    results = [pm.solve(model, threads=threads, certify=True) for threads in (1, 3, 16)]
    for result in results:
        assert result.status == "optimal" and result.energy == pytest.approx(results[0].energy)
        check_certificate(model, result)
