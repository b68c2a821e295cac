"""Reading and writing files that may be compressed, with no half-written output."""

import gzip
import io
import lzma
import os
import shutil
import signal
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from polymrf.errors import FormatError, InputError, TooLargeError

PathLike = str | os.PathLike[str]

LARGEST_DECOMPRESSED = 2**31
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".xz": lzma.open}
# On tables of numbers, the default efforts take many times as long and save little.
_EFFORT = {".gz": {"compresslevel": 3}, ".xz": {"preset": 0}}
_DECOMPRESSED_AT_ONCE = 2**20
_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_scratch_owners: dict[Path, int] = {}  # each folder's process, since a forked child inherits this


def plain_name(path: PathLike) -> Path:
    """Return the file's name without any compression suffix.

    >>> plain_name("data/grid.UAI.LG.xz").suffix
    '.LG'
    """
    path = Path(path)
    return Path(path.stem if _suffix(path) in _OPENERS else path.name)


def extension(path: PathLike) -> str:
    """Return the suffix that tells a file's format, in small letters.

    >>> extension("data/grid.UAI.LG.xz")
    '.lg'
    """
    stem, suffix = os.path.splitext(path)
    return _suffix(stem) if suffix.lower() in _OPENERS else suffix.lower()


def read_bytes(path: PathLike) -> bytes:
    """Return a file's content, decompressed if its name ends in .gz or .xz."""
    with reading(path) as file:
        return _read_within_limit(file, path) if _suffix(path) in _OPENERS else file.read()


@contextmanager
def reading(path: PathLike) -> Iterator[BinaryIO]:
    """Yield the same content as a stream."""
    try:
        with _OPENERS.get(_suffix(path), open)(path, "rb") as file:
            yield file
    except (gzip.BadGzipFile, lzma.LZMAError, zlib.error, EOFError) as error:
        raise FormatError(f"{path} cannot be decompressed: {error}") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def _read_within_limit(file: BinaryIO, path: PathLike) -> bytes:
    content = io.BytesIO()
    while content.write(file.read(_DECOMPRESSED_AT_ONCE)):
        if content.tell() > LARGEST_DECOMPRESSED:
            raise TooLargeError(f"{path} expands to more than {LARGEST_DECOMPRESSED:,} bytes. Decompress it first.")
    return content.getvalue()


def read_text(path: PathLike, content: bytes | None = None) -> str:
    """Return the text of a UTF-8 file, with or without a byte-order mark. Its `content` may have been read."""
    try:
        return (read_bytes(path) if content is None else content).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise FormatError(f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from None


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path to write plainly; on success move it to `path`, compressed if the name says so."""
    suffix = _suffix(path)
    with scratch_folder(path) as folder:
        target, scratch, finished = Path(path).resolve(), folder / plain_name(path), folder / Path(path).name
        yield scratch
        if suffix in _OPENERS:
            with open(scratch, "rb") as plain, _OPENERS[suffix](finished, "wb", **_EFFORT[suffix]) as packed:
                shutil.copyfileobj(plain, packed)
        if target.exists():
            shutil.copymode(target, finished)
        finished.replace(target)


@contextmanager
def scratch_folder(path: PathLike) -> Iterator[Path]:
    """Yield a temporary folder beside an output, and say if the output cannot be written."""
    try:
        target = Path(path).resolve()
        if os.fspath(path).endswith(("/", os.sep)) or (target.exists() and not target.is_file()):
            raise InputError(f"Cannot write {path}: it is not a regular file.")
        with _removed_at_any_end(target.parent / f".polymrf-{os.urandom(8).hex()}") as folder:
            folder.mkdir(mode=0o700)
            yield folder
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error  # a library's own text may run to many lines
        raise InputError(f"Cannot write {path}: {cause}.") from None


def remove_scratch_folders() -> None:
    """Clean up after the writes under way, in a process that is about to end without unwinding."""
    for folder, owner in _scratch_owners.copy().items():
        if owner == os.getpid():
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _removed_at_any_end(folder: Path) -> Iterator[Path]:
    """Remove the folder after the block, or before a signal ends the process. A program's own handlers stay."""
    may_catch = threading.current_thread() is threading.main_thread()
    caught = [number for number in _ENDING_SIGNALS if may_catch and signal.getsignal(number) is signal.SIG_DFL]
    _scratch_owners[folder] = os.getpid()
    try:
        for number in caught:
            signal.signal(number, _end_by_signal)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        del _scratch_owners[folder]
        for number in caught:
            signal.signal(number, signal.SIG_DFL)


def _end_by_signal(number: int, _frame: object) -> None:
    remove_scratch_folders()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    raise SystemExit(128 + number)  # a container's first process outlives the signal


def _suffix(path: PathLike) -> str:
    return os.path.splitext(path)[1].lower()
