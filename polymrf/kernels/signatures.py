"""The argument types with which Python calls each kernel, as text.

`signatures.txt` lists them all, so that they can be compiled before any call. The tests fail on one that it lacks.
A line is a kernel's name and a JSON list of types: a number by its name, an array with a pair of brackets for each
axis, a tuple as a list, and a named tuple or a record as an object.
"""

import json
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
from numba.core import types
from numba.np.numpy_support import as_dtype, from_dtype

LIST = Path(__file__).with_name("signatures.txt")
_PACKAGE = "polymrf."


def generalised(kind: Any) -> Any:
    """Return the type whose code serves this one too: read-only arrays and short integers need none of their own."""
    if isinstance(kind, types.BaseTuple):
        return _tuple_of(list(map(generalised, kind)), getattr(kind, "instance_class", None))
    if isinstance(kind, types.Array):
        return kind.copy(readonly=False)
    return types.int64 if isinstance(kind, types.Integer) and kind.bitwidth < 64 else kind


def line_for(function: Any, arguments: tuple[Any, ...]) -> str:
    return f"{name_of(function)} {json.dumps(list(map(_spelled, arguments)), separators=(',', ':'))}"


def call_in(line: str) -> tuple[Any, tuple[Any, ...]]:
    """Return the kernel and the argument types that a line names."""
    name, arguments = line.split(" ", 1)
    return resolve_name(_PACKAGE + name), tuple(map(_parsed, json.loads(arguments)))


def listed() -> list[str]:
    return LIST.read_text().splitlines()


def name_of(thing: Any) -> str:
    return f"{thing.__module__.removeprefix(_PACKAGE)}:{thing.__qualname__}"


def _spelled(kind: Any) -> Any:
    if isinstance(kind, types.BaseNamedTuple):
        return {name_of(kind.instance_class): list(map(_spelled, kind))}
    if isinstance(kind, types.BaseTuple):
        return list(map(_spelled, kind))
    if isinstance(kind, types.Array):
        axes = "[]" * kind.ndim + kind.layout.strip("C")
        if not isinstance(record := kind.dtype, types.Record):
            return f"{record}{axes}"
        dtype = as_dtype(record)
        formats = [f"{dtype[name].shape or ''}{dtype[name].base.name}" for name in record.fields]
        return {axes: {"names": list(record.fields), "formats": formats, "aligned": record.aligned}}
    return str(kind)


def _parsed(spelled: Any) -> Any:
    if isinstance(spelled, list):
        return _tuple_of(list(map(_parsed, spelled)), None)
    if isinstance(spelled, str):
        name = spelled.partition("[")[0]
        return _array_of(getattr(types, name), spelled) if "[" in spelled else getattr(types, name)
    ((key, parts),) = spelled.items()
    if "[" not in key:
        return _tuple_of(list(map(_parsed, parts)), resolve_name(_PACKAGE + key))
    return _array_of(from_dtype(np.dtype(parts)), key)


def _array_of(entry: Any, axes: str) -> Any:
    return types.Array(entry, axes.count("["), axes.rpartition("]")[2] or "C")


def _tuple_of(members: list[Any], named: type | None) -> Any:
    return types.BaseTuple.from_types(members, named)
