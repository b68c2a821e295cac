"""The UAI competitions' result files for sums: PR holds log10 Z, and MAR the marginals."""

import math
from pathlib import Path

import numpy as np

from polymrf.files import replacing


def write_pr(log_z: float, path: Path) -> None:
    _write(path, "PR", [repr(log_z / math.log(10))])


def write_mar(marginals: np.ndarray | None, n_labels: np.ndarray, path: Path) -> None:
    """Without marginals, as when Z is 0, write the header alone."""
    words = [] if marginals is None else [str(len(n_labels))]
    for row, count in zip([] if marginals is None else marginals.tolist(), n_labels.tolist(), strict=False):
        words += [str(count), *map(repr, row[:count])]
    _write(path, "MAR", words)


def _write(path: Path, header: str, words: list[str]) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes("".join(f"{line}\n" for line in (header, " ".join(words)) if line).encode())
