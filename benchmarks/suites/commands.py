"""The command line, from a new process to its exit: against importing the libraries, and on a tiny and a large file."""

import compileall
import contextlib
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import polymrf as pm
from benchmarks.harness import report, timed
from benchmarks.scalable import covering_lp, ladder

SIZES = {"tiny": (15, 3), "large": (60_000, 300)}  # variables of the model, and rows of the LP
COMMANDS = (
    "solve {}.uai",
    "relax {}.uai --method trws --certificate {}.cert",
    "verify {}.uai {}.cert",
    "relax {}.uai",
    "check {}.uai --level 2",
    "export {}.uai -o out.mps",
    "convert {}.uai -o out.LG",
    "reduce {}.mps -o out.LG",
)


def python(*arguments, **environment):
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=os.environ | environment)


def seconds(command, size, **environment):
    job = partial(python, "-m", "polymrf", *command.replace("{}", size).split(), **environment)
    return timed(job, 1)[0] if environment else min(timed(job, 1)[0], timed(job, 5, 3.0)[0])


def measure(command):
    imports = timed(partial(python, "-c", "import numba, scipy.sparse, highspy"))[0]
    tiny = seconds(command, "tiny")
    with tempfile.TemporaryDirectory() as empty_cache:
        first = seconds(command, "tiny", NUMBA_CACHE_DIR=empty_cache)
    row = {"command": command.replace("{}", "model"), "imports (s)": imports, "tiny (s)": tiny}
    return row | {"times the imports": tiny / imports, "first run (s)": first, "large (s)": seconds(command, "large")}


def run():
    compileall.compile_dir(Path(pm.__file__).parent, quiet=1)  # as installing does
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for size, (n_variables, n_rows) in SIZES.items():
            pm.write(ladder(n_variables), f"{size}.uai")
            covering_lp(n_rows).write(f"{size}.mps")
        report("Commands", map(measure, ("--help", *COMMANDS)))
