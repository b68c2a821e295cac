"""SHA-256 digests of terms that depend on their costs, and not on how their tables are pooled."""

import hashlib
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from polymrf.arrays import starts_of
from polymrf.kernels import kernel
from polymrf.model.connectivity import Connectivity
from polymrf.model.constraints import Constraint, Linear
from polymrf.model.switches import Switches
from polymrf.model.terms import Tables

_CHUNK = 2**15  # numbers converted at a time, so that no large array is copied whole
_SHORT = 16  # hexadecimal digits


def digest(arrays: Iterable[ArrayLike], numbers: np.ndarray | None = None, tables: Tables | None = None) -> str:
    """Hash each array's size and entries, and then the tables that terms use, given each term's number or -1.

    Distinct tables are renumbered in order of first use. The new numbers and the tables' sizes are hashed as two
    more arrays, and the tables' entries follow. Every number is 8 little-endian bytes, and -0.0 counts as 0.0.
    """
    sha = hashlib.sha256()
    entries: Iterable[np.ndarray] = ()
    if numbers is not None and tables is not None:
        numbers, distinct = _renumbered(numbers, tables)
        sizes = tables.start[distinct + 1] - tables.start[distinct]
        arrays, entries = [*arrays, numbers, sizes], _chunks(tables, distinct, starts_of(sizes))
    for array in map(np.ravel, arrays):
        sha.update(len(array).to_bytes(8, "little"))
        for first in range(0, len(array), _CHUNK):
            sha.update(_encoded(array[first : first + _CHUNK]))
    for chunk in entries:
        sha.update(_encoded(chunk))
    return sha.hexdigest()


def potential_digest(switches: Switches) -> str:
    """Return a short digest of a potential's pairwise form, whatever the order of its edges."""
    spokes, links = (edges[np.lexsort((edges[:, 1], edges[:, 0]))] for edges in (switches.spokes, switches.links))
    arrays = switches.n_states, switches.unary, spokes[:, :2], links[:, :2]
    return digest(arrays, np.append(spokes[:, 2], links[:, 2]), switches.tables)[:_SHORT]


def requirement_digest(needed: Connectivity) -> str:
    return digest(requirement_arrays(needed))[:_SHORT]


def requirement_arrays(needed: Connectivity) -> list[ArrayLike]:
    return [needed.variables, needed.edges, needed.labels, needed.roots, needed.allow_empty]


def constraint_digest(constraint: Constraint) -> str:
    return digest(constraint_arrays(constraint))[:_SHORT]


def constraint_arrays(constraint: Constraint) -> list[ArrayLike]:
    """A linear constraint's numbers may be of any size, so they are given as the bytes of their hexadecimal digits."""
    if not isinstance(constraint, Linear):
        return [constraint.variables, constraint.ranks, ()]
    text = " ".join(map("{:x}".format, [constraint.lower, constraint.upper, *constraint.weights.tolist()]))
    return [constraint.variables, (), np.frombuffer(text.encode(), np.uint8)]


def _encoded(array: np.ndarray) -> memoryview:
    return (np.asarray(array + 0.0, "<f8") if array.dtype.kind == "f" else np.asarray(array, "<i8")).data


def _chunks(tables: Tables, numbers: np.ndarray, start: np.ndarray) -> Iterator[np.ndarray]:
    """Yield these tables end to end, a few at a time; `start` says where each would start."""
    first = 0
    while first < len(numbers):
        end = min(int(start.searchsorted(start[first] + _CHUNK)), len(numbers))
        chunk = np.empty(start[end] - start[first])
        _gather(tables.values, tables.start, numbers[first:end], chunk)
        yield chunk
        first = end


@kernel(allocates=False)
def _gather(values: np.ndarray, start: np.ndarray, numbers: np.ndarray, out: np.ndarray) -> None:
    written = 0
    for table in numbers:
        for entry in range(start[table], start[table + 1]):
            out[np.uint64(written)] = values[np.uint64(entry)]
            written += 1


def _renumbered(numbers: np.ndarray, tables: Tables) -> tuple[np.ndarray, np.ndarray]:
    """Return each term's new number, and one table of the pool for each new number."""
    count = len(tables.start) - 1
    # The extra entry leaves -1 as it is.
    new, distinct, slots = np.full(count + 1, -1), np.empty(count, np.int64), np.full(2 << count.bit_length(), -1)
    found = _number_tables(numbers, tables.values, tables.values.view(np.uint64), tables.start, slots, new, distinct)
    return new[numbers], distinct[:found]


@kernel(allocates=False)
def _number_tables(
    numbers: np.ndarray,
    values: np.ndarray,
    bits: np.ndarray,
    start: np.ndarray,
    slots: np.ndarray,
    new: np.ndarray,
    distinct: np.ndarray,
) -> int:
    """Find equal tables by hashing with linear probing. Entries are compared, so the hash affects only the speed."""
    found, mask = 0, len(slots) - 1
    for table in numbers:
        if table < 0 or new[table] >= 0:
            continue
        key = np.uint64(start[table + 1] - start[table])
        for entry in range(start[table], start[table + 1]):
            key = _mixed(key ^ (bits[entry] if values[entry] != 0 else np.uint64(0)))
        slot = np.int64(_mixed(key)) & mask
        while slots[slot] >= 0 and not _equal(values, start, table, slots[slot]):
            slot = (slot + 1) & mask
        if slots[slot] < 0:
            slots[slot], new[table], distinct[found] = table, found, table
            found += 1
        new[table] = new[slots[slot]]
    return found


@kernel(allocates=False, inline=True)
def _mixed(key: np.uint64) -> np.uint64:
    key *= np.uint64(0x9E3779B97F4A7C15)
    return key ^ (key >> np.uint64(32))


@kernel(allocates=False, inline=True)
def _equal(values: np.ndarray, start: np.ndarray, one: int, other: int) -> bool:
    size, same = start[one + 1] - start[one], 0
    if size != start[other + 1] - start[other]:
        return False
    while same < size and values[start[one] + same] == values[start[other] + same]:
        same += 1
    return same == size
