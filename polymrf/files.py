"""Reading and writing files that may be compressed, with no half-written output."""

import gzip
import lzma
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from polymrf.errors import FormatError, InputError, TooLargeError

PathLike = str | os.PathLike[str]

LARGEST_DECOMPRESSED = 2**31
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".xz": lzma.open}


def plain_name(path: PathLike) -> Path:
    """Return the file's name without any compression suffix.

    >>> plain_name("data/grid.UAI.LG.xz").suffix
    '.LG'
    """
    path = Path(path)
    return Path(path.stem if path.suffix.lower() in _OPENERS else path.name)


def read_bytes(path: PathLike) -> bytes:
    """Return a file's content, decompressed if its name ends in .gz or .xz."""
    opener = _OPENERS.get(Path(path).suffix.lower())
    try:
        with (opener or open)(path, "rb") as file:
            content = file.read(LARGEST_DECOMPRESSED + 1 if opener else -1)
    except (gzip.BadGzipFile, lzma.LZMAError, zlib.error, EOFError) as error:
        raise FormatError(f"{path} cannot be decompressed: {error}") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if opener and len(content) > LARGEST_DECOMPRESSED:
        raise TooLargeError(f"{path} expands to more than {LARGEST_DECOMPRESSED:,} bytes. Decompress it first.")
    return content


def read_text(path: PathLike) -> str:
    """Return the content of a UTF-8 file, with or without a byte-order mark."""
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise FormatError(f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from None


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path to write plainly; on success move it to `path`, compressed if the name says so."""
    target, opener = Path(path).resolve(), _OPENERS.get(Path(path).suffix.lower())
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is not a regular file.")
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".polymrf-") as folder:
            scratch, finished = Path(folder) / plain_name(path), Path(folder) / Path(path).name
            yield scratch
            if opener:
                with open(scratch, "rb") as plain, opener(finished, "wb") as packed:
                    shutil.copyfileobj(plain, packed)
            finished.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
