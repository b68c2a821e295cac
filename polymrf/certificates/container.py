"""The certificate file: a line with the version, a line of JSON, raw arrays, and a checksum. It is read as a stream."""

import hashlib
import json
import math
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from polymrf.arrays import require_memory
from polymrf.certificates.rules.layout import Refuted
from polymrf.errors import FormatError, TooLargeError
from polymrf.files import PathLike, replacing

MOST_BYTES = 2**35
_MAGIC, _VERSIONS = b"polymrf certificate ", (b"1", b"2")
_LONGEST_LINE, _CHECKSUM, _AT_ONCE = 4096, 32, 2**22
_INTEGERS = "i1", "i2", "i4", "i8"

Record = tuple[str, Sequence[Any]]


class Claims(NamedTuple):
    model: str
    bound: float
    energy: float  # inf if there is no labelling

    @classmethod
    def of(cls, header: dict[str, Any]) -> "Claims":
        bound, energy = (math.inf if header[name] is None else float(header[name]) for name in ("bound", "energy"))
        return cls(str(header["model"]), bound, energy)


def write(claims: Claims, work: float, records: Sequence[Record], path: PathLike, **fields: str) -> None:
    """Write a file of version 2."""
    parts: list[np.ndarray] = []
    for name, arguments in records:
        arrays = [_narrowed(np.ravel(argument)) for argument in arguments]
        line = json.dumps([name, *([array.dtype.str[1:], len(array)] for array in arrays)], separators=(",", ":"))
        parts += [np.frombuffer(f"{line}\n".encode(), np.uint8), *arrays]
    if (size := sum(part.nbytes for part in parts)) > MOST_BYTES:
        raise TooLargeError(f"The certificate has {size:,} bytes; the limit is {MOST_BYTES:,}.")
    header = {name: None if value == math.inf else value for name, value in claims._asdict().items()}
    text = json.dumps(header | fields | {"bytes": size, "work": math.ceil(work)}, allow_nan=False)
    digest = hashlib.sha256()
    with replacing(path) as scratch, open(scratch, "wb") as file:
        for data in memoryview(_MAGIC + f"2\n{text}\n".encode()), *(part.data for part in parts):
            digest.update(data)
            file.write(data)
        file.write(digest.digest())


def _narrowed(array: np.ndarray) -> np.ndarray:
    code = "b1" if array.dtype == bool else "f8"
    if array.dtype.kind in "iu" or not len(array):
        largest = max(int(array.max(initial=0)), ~int(array.min(initial=0)))
        code = next(code for code in _INTEGERS if largest <= np.iinfo(code).max) if len(array) else "b1"
    return np.ascontiguousarray(array, "<" + code)


class Reader:
    """Hashes all that it reads, but for the last 32 bytes. Nothing is allocated on the file's word alone."""

    def __init__(self, file: BinaryIO, path: PathLike) -> None:
        self._file, self._path, self._digest, self._tail = file, path, hashlib.sha256(), b""
        self.position = 0
        first = self._hashed(file.readline(_LONGEST_LINE))
        if not first.startswith(_MAGIC):
            raise FormatError(
                f"{path} is not a polymrf certificate: it does not start with {_MAGIC.decode().strip()!r}."
            )
        if (version := first.removeprefix(_MAGIC).strip()) not in _VERSIONS:
            found = version[:20].decode(errors="replace")
            raise FormatError(f"{path} is a certificate of version {found!r}, and this polymrf reads versions 1 and 2.")
        self.version = int(version)

    def line(self) -> Any:
        return json.loads(self._hashed(self._file.readline(_LONGEST_LINE)))

    def array(self, name: str, code: str, length: int) -> np.ndarray:
        if code not in (*_INTEGERS, "u1", "b1", "f8") or type(length) is not int or length < 0:
            raise ValueError(f"{name} cannot have {length!r} entries of type {code!r}")
        content, size = bytearray(), length * int(code[1])
        while len(content) < size:
            require_memory(len(content) * 9 / int(code[1]), "An array of the certificate")
            if not (chunk := self._hashed(self._file.read(min(size - len(content), _AT_ONCE)))):
                raise ValueError(f"{name} cannot have {length!r} entries in a file of this size")
            content += chunk
        return np.frombuffer(content, np.uint8) != 0 if code == "b1" else np.frombuffer(content, "<" + code)

    def records(self, size: int) -> Iterator[Record]:
        end = self.position + size
        while self.position < end:
            try:
                name, *shapes = self.line()
                arrays = [self.array(name, code, length) for code, length in shapes]
            except (ValueError, TypeError, RecursionError) as error:
                raise FormatError(f"{self._path} has a bad record: {error}.") from None
            yield str(name), arrays

    def finish(self) -> int:
        """Check the checksum, and return how many bytes before it had not been read."""
        before = self.position
        while self._hashed(self._file.read(_AT_ONCE)):
            pass
        if self._digest.digest() != self._tail:
            raise Refuted("The checksum is wrong, so the file was changed or cut short after it was saved.")
        return self.position - before - _CHECKSUM

    def _hashed(self, data: bytes) -> bytes:
        self.position += len(data)
        if self.position > MOST_BYTES + 2 * _LONGEST_LINE:
            raise TooLargeError(f"{self._path} has more than {MOST_BYTES:,} bytes, which is the limit.")
        held = memoryview(self._tail + data)
        self._digest.update(held[:-_CHECKSUM])
        self._tail = bytes(held[-_CHECKSUM:])
        return data
