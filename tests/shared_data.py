"""The public benchmark files, which live beside the checkout and may be absent."""

import csv
from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="../shared/data is absent")


def expected(prefix):
    """Rows of expected.tsv whose file starts with `prefix`; none where the data is absent."""
    if not DATA.is_dir():
        return []
    with open(DATA / "expected.tsv", newline="") as file:
        return [row for row in csv.DictReader(file, delimiter="\t") if row["file"].startswith(prefix)]
