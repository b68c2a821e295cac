import os
import pickle
import random
import shutil
import subprocess
import sys

import numba
import numpy as np
import pytest

from polymrf.kernels import cache, dispatch, kernel
from polymrf.kernels.sums import accurate_sum
from polymrf.processors import FAMILIES, usable_families
from tests.full_disk import files_limited_to

CALLER = """
from callee import FACTOR, shift
from polymrf.kernels import kernel

@kernel
def total(value):
    return FACTOR * shift(value)
"""
CALLEE = """
from polymrf.kernels import kernel
from steps import STEP

FACTOR = 2

@kernel
def shift(value):
    return value {sign} STEP
"""
REPORT = """
import sys
from caller import total
print(total(10), "numba.np.linalg" in sys.modules)
"""


def test_the_cache_can_move_and_loads_without_the_compiler_and_follows_edits_in_other_files(tmp_path):
    def run(folder, sign, step):
        (folder / "caller.py").write_text(CALLER)
        (folder / "callee.py").write_text(CALLEE.format(sign=sign))
        (folder / "steps.py").write_text(f"STEP = {step}")
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "NUMBA_CACHE_DIR": str(folder / "cache")}
        command = [sys.executable, "-B", "-c", REPORT]
        return subprocess.check_output(command, cwd=folder, env=environment, text=True).split()

    (here := tmp_path / "here").mkdir()
    assert run(here, "+", 1) == ["22", "True"]
    there = shutil.copytree(here, tmp_path / "there", copy_function=shutil.copyfile)
    assert run(there, "+", 1) == ["22", "False"]
    assert run(there, "-", 1) == ["18", "True"]
    assert run(there, "-", 3) == ["14", "True"]


def test_a_process_that_outlives_an_upgrade_does_not_save_old_code_as_new(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "steps.py").write_text("STEP = 1")
    (tmp_path / "callee.py").write_text(CALLEE.format(sign="+"))
    upgrade = f"import caller, pathlib; pathlib.Path('callee.py').write_text({CALLEE.format(sign='-')!r})"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "NUMBA_CACHE_DIR": str(tmp_path)}
    for code, answer in (upgrade + REPORT, b"22"), (REPORT, b"18"):
        assert subprocess.check_output([sys.executable, "-B", "-c", code], cwd=tmp_path, env=environment)[:2] == answer


def test_a_kernel_is_pickled_by_name():
    assert pickle.loads(pickled := pickle.dumps(accurate_sum)) is accurate_sum and len(pickled) < 100


def test_a_users_function_with_no_module_still_compiles():
    assert numba.njit(eval("lambda value: 2 * value", {}))(3) == 6


@pytest.fixture
def fresh_kernel(tmp_path, monkeypatch):
    """Make one kernel anew at each call, as a new process would, with its cache in `tmp_path`."""

    def double(value):
        return 2 * value

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return lambda: kernel(double)


DAMAGE = {
    "emptied": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "zeroed in the middle": lambda content: content[:100] + bytes(len(content) - 200) + content[-100:],
    "one bit": lambda content: content[:150] + bytes([content[150] ^ 1]) + content[151:],
    "garbage": lambda content: random.Random(0).randbytes(len(content)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_compiled_again_and_replaced(fresh_kernel, tmp_path, damage):
    fresh_kernel()(1)
    (file,) = tmp_path.rglob("*.nbc")
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    for misses in 1, 0:
        double = fresh_kernel()
        assert (double(21), len(double.stats.cache_misses)) == (42, misses)


def test_the_code_for_other_argument_types_is_not_loaded(fresh_kernel, tmp_path):
    double = fresh_kernel()
    double(1), double(1.0)
    one, other = tmp_path.rglob("*.nbc")
    one.write_bytes(other.read_bytes())
    assert (fresh_kernel()(0.25), repr(fresh_kernel()(3))) == (0.5, "6")


@pytest.mark.parametrize("room", [0, 2000])
def test_a_cache_with_no_room_is_skipped(fresh_kernel, tmp_path, room):
    with files_limited_to(room):
        answer = fresh_kernel()(21)
    assert answer == fresh_kernel()(21) == 42
    assert [file.suffix for file in tmp_path.rglob("*.*")] == [".nbc"]


def test_read_only_arrays_and_short_integers_need_no_code_of_their_own(fresh_kernel):
    double, frozen = fresh_kernel(), np.arange(3.0)
    frozen.flags.writeable = False
    assert double(frozen).tolist() == double(frozen.copy()).tolist() == double(frozen).tolist() == [0, 2, 4]
    assert double(np.int32(2**30)) == double(2**30) == 2**31
    assert len(double.signatures) == 2


def test_code_for_a_newer_processor_is_not_loaded_but_that_for_an_older_is(fresh_kernel, monkeypatch):
    fresh_kernel()(1)
    own = usable_families()[0]
    for families, misses in [(("newer", own), 0), (("older",), 1)]:
        monkeypatch.setattr(dispatch, "usable_families", lambda families=families: families)
        double = fresh_kernel()
        assert (double(21), len(double.stats.cache_misses)) == (42, misses)


@pytest.mark.skipif(len(usable_families()) < 3, reason="needs x86-64 with AVX2")
def test_a_processor_that_lacks_one_feature_is_of_an_older_family(monkeypatch):
    features = numba.core.codegen.get_host_cpu_features()
    monkeypatch.setattr(numba.config, "CPU_FEATURES", features.replace("+fma,", "-fma,"))
    assert usable_families.__wrapped__() == (FAMILIES[1], FAMILIES[0])


def test_a_folder_that_cannot_be_written_is_read_and_the_next_takes_new_code(fresh_kernel, tmp_path, monkeypatch):
    fresh_kernel()(1)
    image, own, write_in = cache.folders()[0], tmp_path / "own", cache._write_in
    monkeypatch.setattr(cache, "folders", lambda: [image, own])
    monkeypatch.setattr(cache, "_write_in", lambda at, *rest: write_in(at if at == own else at / ("x" * 999), *rest))
    double = fresh_kernel()
    assert (double(1), double(0.5), len(double.stats.cache_misses)) == (2, 1, 1)
    assert len(list(image.iterdir())) == len(list(own.iterdir())) == 1
