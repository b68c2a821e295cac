"""Machine code on disk, one file for each kernel, argument types and family of processors.

A file's name comes from what it was compiled from, and from no path or date. So a folder can be copied, built into an
image, or shared by many machines and versions, and nobody needs to lock it.
"""

import hashlib
import inspect
import os
import platform
import sys
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any

import llvmlite
import numba
from numba.misc.appdirs import user_cache_dir

from polymrf.kernels.signatures import line_for, name_of

_IN_PACKAGE = Path(__file__).parents[1] / "__pycache__"
# These files shape all machine code.
_COMPILER = hashlib.sha256(
    b"".join(Path(__file__).with_name(name).read_bytes() for name in ("__init__.py", "compiler.py", "dispatch.py"))
).hexdigest()
_CHECKSUM_BYTES = 4
_sources: dict[str, str] = {}  # digests, by path


def folders() -> list[Path]:
    """Return the folders that are read. New code goes to the first that takes it."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "polymrf")]
    return [_IN_PACKAGE, Path(user_cache_dir("polymrf", False))]


def file_name(function: Callable[..., Any], arguments: tuple[Any, ...], family: str) -> str:
    tools = numba.__version__, llvmlite.__version__, numba.config.BOUNDSCHECK, sys.implementation.cache_tag
    target = line_for(function, arguments), _field_names(arguments), family, sys.platform, platform.machine()
    return f"{name_of(function).replace(':', '.')}-{_fingerprint(function)}-{_digest(repr((tools, target)))}.nbc"


def read(name: str) -> bytes | None:
    """Return what was saved under this name. A file that fails its checksum counts as absent."""
    for folder in folders():
        with suppress(OSError):
            content = (folder / name).read_bytes()
            if content[-_CHECKSUM_BYTES:] == _checksum(name, content[:-_CHECKSUM_BYTES]):
                return content[:-_CHECKSUM_BYTES]
    return None


def write(name: str, content: bytes) -> None:
    """Save the content in the first folder that takes it, or raise the last folder's OSError."""
    *preferred, last = folders()
    for folder in preferred:
        with suppress(OSError):
            return _write_in(folder, name, content)
    _write_in(last, name, content)


def _write_in(folder: Path, name: str, content: bytes) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    partial = folder / f"{uuid.uuid4().hex}.partial"
    try:
        partial.write_bytes(content + _checksum(name, content))
        os.replace(partial, folder / name)
    finally:
        partial.unlink(missing_ok=True)
    if folder == _IN_PACKAGE:  # which serves only one version of the source
        kernel, source, _ = name.split("-")
        for file in folder.glob(f"{kernel}-*.nbc"):
            if file.name.split("-")[1] != source:
                file.unlink(missing_ok=True)


def _checksum(name: str, content: bytes) -> bytes:
    return zlib.crc32(content, zlib.crc32(name.encode())).to_bytes(_CHECKSUM_BYTES)


def _field_names(kinds: Any) -> list[Any]:
    """Code finds a named tuple's members by position, so it depends on their order."""
    tuples = [kind for kind in kinds if isinstance(kind, numba.types.BaseTuple)]
    return [(getattr(kind, "fields", ()), _field_names(kind)) for kind in tuples]


@cache
def _fingerprint(function: Callable[..., Any]) -> str:
    """Hash the function's file, the constants that it reads, and likewise every kernel and intrinsic that it calls."""
    parts, reached = [_COMPILER], [function]
    for caller in reached:
        parts.append(_file_digest(caller.__code__.co_filename))
        for value in map(caller.__globals__.get, _global_names(caller.__code__)):
            callee = getattr(value, "__wrapped__", value)
            if isinstance(value, int | float | tuple):
                parts.append(repr(value))
            elif inspect.isclass(value):
                parts.append(repr(getattr(value, "_fields", ())))
            elif inspect.isfunction(callee) and callee not in reached:
                reached.append(callee)
    return _digest(" ".join(parts))


def _global_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


def note_source(function: Callable[..., Any]) -> None:
    """Read the function's file, and those of its intrinsics, while they still hold what was imported from them."""
    if (path := function.__code__.co_filename) not in _sources:
        _file_digest(path)
        for value in filter(callable, list(function.__globals__.values())):
            callee = getattr(value, "__wrapped__", value)
            if inspect.isfunction(callee) and callee.__module__.startswith(__package__):
                note_source(callee)


def _file_digest(path: str) -> str:
    if path not in _sources:
        _sources[path] = hashlib.sha256(Path(path).read_bytes()).hexdigest()
    return _sources[path]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:20]
