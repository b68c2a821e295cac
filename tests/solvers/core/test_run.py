"""The run: overshoots, closed gaps, children, time and Ctrl-C."""

import signal
import threading
import time

import numpy as np
import pytest

import polymrf as pm
from polymrf.budget import Budget, Watch
from polymrf.evidence import Argument
from polymrf.solvers.core.call import Call
from tests.random_models import triangle
from tests.solvers.conformance import frustrated, searching

OPTIMAL = np.array([0, 1, 0])


@pytest.mark.parametrize("bound", [0.25 + 1e-13, 0.5, np.inf])
def test_a_bound_above_a_labelling_raises_whichever_comes_first(bound):
    run = searching(triangle(agree=0.25))
    run.offer_labels(OPTIMAL)
    with pytest.raises(pm.SolverError, match="from faulty is above"):
        run.offer_bound(bound, "faulty", Argument.SEARCH)
    run = searching(triangle(agree=0.25))
    run.offer_bound(bound, "faulty", Argument.SEARCH)
    with pytest.raises(pm.SolverError, match="from faulty is above"):
        run.offer_labels(OPTIMAL)


@pytest.mark.parametrize(
    ("gap", "tolerance", "proved"),
    [(1e-15, None, True), (1e-13, None, False), (1e-10, None, False), (1e-10, 1e-8, True), (1e-6, 1e-8, False)],
)
def test_only_rounding_or_an_explicit_tolerance_closes_a_gap(gap, tolerance, proved):
    run = searching(triangle(agree=0.25), tolerance=tolerance)
    run.offer_labels(OPTIMAL)
    run.offer_bound(0.25 - gap, "a test", Argument.SEARCH)
    assert run.proved == proved


def test_beside_a_penalty_a_gap_as_large_as_the_other_costs_stays_open():
    model = triangle(agree=1e12)
    model.add_unary([0, 1, 2], [[0, 0.1], [0, 0.2], [0, 0.4]])
    run = searching(model)
    run.offer_labels(OPTIMAL)
    run.offer_bound(1e12 + 0.1, "a test", Argument.SEARCH)
    assert not run.proved


def test_a_turn_shares_findings_and_stops_alone():
    run = searching(triangle(), time_limit=100)
    turn = run.turn(0)
    turn.offer_labels(OPTIMAL)
    assert turn.should_stop() and run.excess == 1 and not run.should_stop()
    other = run.turn(1000)
    assert other.remaining <= 100
    run.stop("callback")
    assert other.should_stop() and other.stopped_by == "callback"


def test_ctrl_c_in_a_nested_call_stops_that_call_and_the_outer_one():
    with Call(triangle(), searching=True) as outer:
        inner = pm.solve(frustrated(), callback=lambda row: signal.raise_signal(signal.SIGINT))
        assert inner.stopped_by == "interrupt" and outer.run.should_stop()
    assert pm.solve(triangle()).status == "optimal"


def test_compiling_in_another_thread_does_not_stop_the_clock():
    def compile_slowly():
        with Watch.current().compiling():
            time.sleep(0.02)

    budget, other = Budget(0.01), threading.Thread(target=compile_slowly)
    other.start()
    other.join()
    assert budget.exhausted()
