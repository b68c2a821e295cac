"""The certificate file: a line with the version, a line of JSON, raw arrays, and a checksum."""

import hashlib
import json
import math
from typing import NamedTuple

import numpy as np

from polymrf.errors import FormatError
from polymrf.files import PathLike, read_bytes, replacing
from polymrf.model import Model

_MAGIC, _VERSION = b"polymrf certificate ", b"1"
_LONGEST_HEADER, _CHECKSUM = 4096, 32

# The arrays of each kind of certificate, in the file's order.
ARRAYS = {
    "none": {"labels": "<i8"},
    "local": {"labels": "<i8", "moved": "<f8"},
    "tables": {"labels": "<i8", "moved": "<f8", "cycle_multipliers": "<f8"}
    | dict.fromkeys(["cluster_sizes", "cluster_variables", "parents", "children"], "<i8")
    | dict.fromkeys(["cycle_sizes", "step_variables", "step_tables"], "<i8")
    | dict.fromkeys(["step_crosses", "sides"], "u1"),
}


class Refuted(Exception):
    """The certificate does not prove what it claims, for the reason given."""


class Certificate(NamedTuple):
    model: str
    bound: float
    energy: float  # inf if there is no labelling
    kind: str
    arrays: dict[str, np.ndarray]


def fingerprint(model: Model) -> str:
    """Return a SHA-256 of the merged costs, which have the evidence applied, and the connectivity requirements."""
    graph, digest = model.graph, hashlib.sha256()
    parts = [model.n_variables, graph.n_labels, graph.constant, graph.unary]
    parts += [*graph.pairs, *graph.factors, *graph.tables]
    for needed in model.connectivity:
        parts += [needed.variables, needed.edges, needed.labels, needed.roots, needed.allow_empty]
    for part in parts:
        array = np.asarray(part)
        array = np.ascontiguousarray(array, "<f8" if array.dtype.kind == "f" else "<i8").ravel()
        digest.update(array.size.to_bytes(8, "little"))
        digest.update(array.data)
    return digest.hexdigest()


def write(certificate: Certificate, path: PathLike) -> None:
    arrays = {
        name: np.ascontiguousarray(certificate.arrays[name], dtype) for name, dtype in ARRAYS[certificate.kind].items()
    }
    bound, energy = (None if value == math.inf else value for value in (certificate.bound, certificate.energy))
    header = {"model": certificate.model, "bound": bound, "energy": energy, "kind": certificate.kind}
    text = json.dumps(header | {"lengths": {name: len(array) for name, array in arrays.items()}}, allow_nan=False)
    lines, digest = _MAGIC + _VERSION + f"\n{text}\n".encode(), hashlib.sha256()
    with replacing(path) as scratch, open(scratch, "wb") as file:
        for part in memoryview(lines), *(array.data for array in arrays.values()):
            digest.update(part)
            file.write(part)
        file.write(digest.digest())


def read(path: PathLike) -> Certificate:
    """Parse a file. Nothing is allocated on the header's word: the arrays must fill the file exactly."""
    content = read_bytes(path)
    first, header, *_ = [*content[:_LONGEST_HEADER].split(b"\n", 2), b""]
    if not first.startswith(_MAGIC):
        raise FormatError(f"{path} is not a polymrf certificate: it does not start with {_MAGIC.decode().strip()!r}.")
    if (version := first.removeprefix(_MAGIC).strip()) != _VERSION:
        found = version[:20].decode(errors="replace")
        raise FormatError(f"{path} is a certificate of version {found!r}, and this polymrf reads version 1.")
    body = memoryview(content)[:-_CHECKSUM]
    if hashlib.sha256(body).digest() != content[-_CHECKSUM:]:
        raise Refuted("The checksum is wrong, so the file was changed or cut short after it was saved.")
    try:
        fields, arrays, offset = json.loads(header), {}, len(first) + len(header) + 2
        for name, dtype in ARRAYS[fields["kind"]].items():
            length = fields["lengths"][name]
            if type(length) is not int or not 0 <= length * np.dtype(dtype).itemsize <= len(body) - offset:
                raise ValueError(f"{name} cannot have {length!r} entries in a file of this size")
            arrays[name] = np.frombuffer(body, dtype, length, offset).astype(dtype.lstrip("<"))
            offset += arrays[name].nbytes
        if offset != len(body):
            raise ValueError(f"{len(body) - offset} bytes follow the last array")
        bound, energy = (math.inf if fields[name] is None else float(fields[name]) for name in ("bound", "energy"))
        return Certificate(str(fields["model"]), bound, energy, fields["kind"], arrays)
    except KeyError as error:
        raise FormatError(f"{path} has a header with a missing field or an unknown kind: {error}.") from None
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise FormatError(f"{path} has a bad header: {error}.") from None
