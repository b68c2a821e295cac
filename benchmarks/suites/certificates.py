"""What logging and checking proofs cost, on every public model that `solve` proves within a time limit.

python -m benchmarks.suites.certificates [PART OF A NAME ...]
"""

import csv
import math
import statistics
import sys
import tempfile
from pathlib import Path

import polymrf as pm
from benchmarks.harness import SHARED, report, timed

LIMIT, CERTIFYING_LIMIT = 10, 30
REPEATS, REPEATING_SECONDS = 7, 1.5


def models(patterns):
    for folder in SHARED / "data", SHARED / "challenges":
        with open(folder / "expected.tsv", newline="") as file:
            rows = [row for row in csv.DictReader(file, delimiter="\t") if any(p in row["file"] for p in patterns)]
        for row in rows:
            *families, _ = row["file"].split("/")
            form = row.get("format") or (families[0] if families[0] in ("maxcut", "qubo") else None)
            if families[0] in ("netlib", "mps_dialects", "signals", "multicut"):
                continue
            try:
                model = pm.read(folder / row["file"], folder / row["evidence"] if row["evidence"] else None, form)
            except pm.InputError:
                continue
            yield f"{folder.name}/{families[0]}", row["file"], model


def measure(model, path):
    """Return None if plain `solve` has no proof. The two kinds of run alternate, and each starts from the terms."""
    plain, logged = [], []
    while len(plain) < REPEATS and sum(plain + logged) < REPEATING_SECONDS:
        result = pm.solve(unmerged(model), LIMIT)
        if result.status == "unproved" and not plain:
            return None
        plain.append(result.seconds)
        logged.append((result := pm.solve(unmerged(model), CERTIFYING_LIMIT, certify=True)).seconds)
    pm.save_certificate(model, result, path)
    checking, verdict = timed(lambda: pm.verify_certificate(model, path), REPEATS, REPEATING_SECONDS)
    assert verdict.holds
    closes = verdict.bound == math.inf or verdict.gap <= 1e-9 * max(abs(verdict.energy), 1)
    seconds = {"solve (s)": min(plain), "certify (s)": min(logged), "check (s)": checking}
    return {"stage": result.stage, "certified": closes, **seconds, "kB": path.stat().st_size / 1000}


def unmerged(model):
    """Return a copy that has kept nothing from an earlier run."""
    twin = pm.Model()
    twin.__setstate__(model.copy().__getstate__())
    return twin


def summary(family, rows):
    def median(name, per):
        return statistics.median(row[name] / row[per] for row in rows)

    return {
        "models": family,
        "proved": len(rows),
        "certified": sum(row["certified"] for row in rows),
        "certify / solve": median("certify (s)", "solve (s)"),
        "check / solve": median("check (s)", "solve (s)"),
        "slowest certify (s)": max(row["certify (s)"] for row in rows),
        "slowest check (s)": max(row["check (s)"] for row in rows),
        "median kB": statistics.median(row["kB"] for row in rows),
        "largest kB": max(row["kB"] for row in rows),
    }


def run(patterns=("",)):
    families = {}

    def rows(path):
        for family, name, model in models(patterns):
            if row := measure(model, path):
                families.setdefault(family, []).append(row)
                yield {"file": name} | row

    with tempfile.TemporaryDirectory() as folder:
        report("Each model", rows(Path(folder) / "model.cert"))
    groups = [*families.items(), ("all", [row for rows in families.values() for row in rows])]
    report("Certificates; ratios are medians", (summary(*group) for group in groups))


if __name__ == "__main__":
    run(sys.argv[1:] or [""])
