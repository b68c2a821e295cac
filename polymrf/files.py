"""Writing files so that a failure leaves the old content, never half of the new."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from polymrf.errors import InputError

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path with the same file name, and move it to `path` if the block succeeds."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is not a regular file.")
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".polymrf-") as folder:
        scratch = Path(folder) / Path(path).name
        yield scratch
        scratch.replace(target)
