"""Calls on a machine that has compiled nothing."""

import json
import os
import subprocess
import sys
import time

import pytest
from click.testing import CliRunner

import polymrf as pm
from polymrf.budget import Budget, TimeLimit, Watch
from polymrf.cli import main
from polymrf.evidence import Argument
from polymrf.kernels import signatures
from polymrf.processors import FAMILIES
from polymrf.solvers import schedule
from tests.random_models import triangle


def compile_for(seconds):
    with Watch.current().compiling():
        time.sleep(seconds)


def test_compiling_counts_against_a_time_limit_but_not_against_a_share_of_it(caplog):
    with TimeLimit(0.4) as limit:
        turn = Budget(0.1, limit)
        compile_for(0.15)
        assert turn.elapsed < 0.15 <= limit.compile_seconds <= limit.seconds
        compile_for(0.3)
        assert turn.remaining == 0 and turn.exhausted() and turn.stopped_by == "time_limit"
    assert "Compiling took" in caplog.text


def test_a_call_with_a_labelling_compiles_nothing_after_its_limit(monkeypatch, caplog):
    def slow_start(run):
        compile_for(0.1)
        assert not run.should_stop()  # late, but there is no labelling yet
        compile_for(0.01)
        run.offer_labels(run.graph.n_labels - 1)
        compile_for(60)

    monkeypatch.setattr("polymrf.solvers.solve.solve_graph", slow_start)
    result = pm.solve(triangle(), time_limit=0.1)
    assert (result.status, result.stopped_by, result.energy, result.bound) == ("unproved", "time_limit", 3, 0)
    assert 0.11 <= result.compile_seconds <= result.seconds < 30
    assert "compiling" in repr(result) and "counts against the time limit" in caplog.text
    monkeypatch.setattr("polymrf.solvers.solve.solve_graph", schedule.solve_graph)
    assert pm.solve(triangle(), time_limit=60).status == "optimal"


def test_a_call_with_no_labelling_is_patient_only_for_so_long(monkeypatch):
    for module in "budget", "solvers.core.call":
        monkeypatch.setattr(f"polymrf.{module}.PATIENCE", 0.2)
    monkeypatch.setattr("polymrf.solvers.solve.solve_graph", lambda run: (compile_for(0.2), compile_for(60)))
    result = pm.solve(triangle(), time_limit=0.1)
    assert (result.stopped_by, result.energy) == ("time_limit", 3) and result.seconds < 30


def test_a_search_whose_labelling_was_lost_to_the_limit_proves_no_other(monkeypatch):
    def lose_the_best(run):
        run.offer_labels(run.graph.n_labels - 1)
        try:
            compile_for(60)  # to bring the best labelling back from a reduced graph, say
        finally:
            run.offer_bound(0.5, "another thread", Argument.COMPLETE_SEARCH)

    monkeypatch.setattr("polymrf.solvers.solve.solve_graph", lose_the_best)
    monkeypatch.setattr("polymrf.solvers.core.run.Run.should_stop", lambda run: False)
    assert pm.solve(triangle(agree=0.5), time_limit=0).status == "unproved"


def test_the_command_gives_a_valid_answer_and_says_where_the_time_went(tmp_path):
    pm.write(triangle(), tmp_path / "model.wcsp")
    command = [sys.executable, "-m", "polymrf", "solve", tmp_path / "model.wcsp", "--time-limit", "1", "--json"]
    done = subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, capture_output=True, text=True)
    answer = json.loads(done.stdout)
    assert answer["bound"] <= 1 <= answer["energy"] == triangle().energy(answer["labels"])
    assert answer["compile_seconds"] > answer["seconds"] / 2 and "polymrf compile" in done.stderr


@pytest.fixture
def compile_one(tmp_path, monkeypatch):
    """Run `polymrf compile` on a list of one kernel, with an empty cache."""
    (tmp_path / "list").write_text('kernels.buckets:fill_bucket_order ["int64[]","int64[]","int64[]"]')
    monkeypatch.setattr(signatures, "LIST", tmp_path / "list")

    def run(folder, *options):
        monkeypatch.setenv("NUMBA_CACHE_DIR", str(folder))
        monkeypatch.setattr("numba.config.CACHE_DIR", str(folder))
        return CliRunner().invoke(main, ["compile", *options])

    return run


def test_what_is_compiled_for_the_oldest_processor_serves_this_one(compile_one, tmp_path):
    for count in "1", "0":
        assert compile_one(tmp_path, "--processor", FAMILIES[0]).output.split()[-3:] == ["compiled", "now", count]
    code = "import numpy, polymrf.kernels.buckets as b; print(b.bucket_order(numpy.array([1, 0]), 2)[0])"
    assert subprocess.check_output([sys.executable, "-c", code], stderr=subprocess.STDOUT, text=True) == "[1 0]\n"


def test_compile_names_a_folder_that_it_cannot_write(compile_one, tmp_path):
    done = compile_one(tmp_path / "list")
    assert done.exit_code == 2 and f"Cannot write in {tmp_path / 'list' / 'polymrf'}" in done.output
