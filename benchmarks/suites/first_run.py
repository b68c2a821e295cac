"""A new machine: commands with an empty cache and a time limit, and then `polymrf compile`."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import SHARED, report

LIMIT = 10
COMMANDS = (
    "solve data/uai/dialects/ChestClinic.uai",
    "solve data/uai/sidechain/pdb1kwh.uai.xz",
    "solve data/uai/csp/CSP_11.uai",
    "solve data/uai/grids/Grids_19.uai",
    "solve data/uai/pedigree/linkage_21.uai",
    "solve data/uai/objdet/ObjectDetection_11.uai.xz",
    "relax data/uai/grids/Grids_19.uai --relaxation cycles",
    "solve data/uai/grids/Grids_11.uai --count 100",
    "sum data/uai/grids/Grids_25.uai",
    "check data/uai/grids/Grids_19.uai",
)


def polymrf(command, cache):
    started, environment = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": cache}
    arguments = [sys.executable, "-m", "polymrf", *command.split()]
    done = subprocess.run(arguments, cwd=SHARED, env=environment, check=True, capture_output=True, text=True)
    return time.perf_counter() - started, done


def first_and_later(command, compiled):
    limited = f"{command} --time-limit {LIMIT} --json"
    with tempfile.TemporaryDirectory() as empty:
        first, done = polymrf(limited, empty)
    answer, (later, again) = json.loads(done.stdout), polymrf(limited, compiled)
    assert "Compiling" not in again.stderr
    row = {"command": command, "first run (s)": first, "compiling (s)": answer.get("compile_seconds", "")}
    return row | {"status": answer.get("status", ""), "has labels": bool(answer.get("labels")), "compiled (s)": later}


def run():
    with tempfile.TemporaryDirectory() as cache:
        seconds, files = polymrf("compile", cache)[0], list(Path(cache).rglob("*.nbc"))
        row = {"kernels": len(files), "seconds": seconds, "MB": sum(file.stat().st_size for file in files) / 1e6}
        report("polymrf compile", [row | {"again (s)": polymrf("compile", cache)[0]}])
        report(f"With a limit of {LIMIT} s", (first_and_later(command, cache) for command in COMMANDS))
