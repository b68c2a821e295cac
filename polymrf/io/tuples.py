"""toulbar2's tables, which list every cost, or else a default and the tuples that differ from it."""

from typing import NamedTuple

import numpy as np

from polymrf.arrays import run_products, starts_of
from polymrf.errors import FormatError
from polymrf.io.limits import MOST_ENTRIES, require_at_most
from polymrf.io.numbers import Numbers
from polymrf.kernels import kernel

DENSE = -1


class Listings(NamedTuple):
    """One entry for each function. The last three count only for a function that is its own `owner`."""

    heads: np.ndarray  # the place where it starts
    arity: np.ndarray
    owner: np.ndarray  # the function whose table it uses
    defaults: np.ndarray  # the default cost's place, or `DENSE`
    firsts: np.ndarray  # the place of the first tuple or cost
    counts: np.ndarray  # of tuples or costs


def written_out(
    numbers: Numbers, listings: Listings, widths: np.ndarray, least: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the distinct tables end to end, where each starts, and the one that each function uses.

    `widths` has the label counts along all the scopes. No cost may be below `least`.
    """
    heads, arity, owner = listings[:3]
    sizes, owns = run_products(widths, arity), owner == np.arange(len(owner))
    unlike = (sizes != sizes[owner]) | (arity != arity[owner])
    if unlike.any():
        raise FormatError(f"{numbers.where(heads[unlike][0])}: this scope does not fit the shared table that it uses.")
    require_at_most(MOST_ENTRIES, sizes[owns].sum(), "table entries", numbers.source)
    own, sizes, is_dense = (
        Listings(*(column[owns] for column in listings)),
        sizes[owns],
        listings.defaults[owns] == DENSE,
    )
    for table in np.flatnonzero(is_dense & (own.counts != sizes))[:1]:
        raise FormatError(
            f"{numbers.where(own.heads[table])}: this function has {own.counts[table]:,} costs, and its scope needs "
            f"{sizes[table]:,.0f}."
        )
    cost = "cost of 0 or more" if least == 0 else "cost"
    numbers.require(own.defaults, is_dense | (numbers.values[own.defaults] >= least), f"a default {cost}")
    starts = starts_of(sizes.astype(np.int64))
    costs = np.empty(starts[-1])
    table, fault = _fill(numbers.values, own, widths, starts_of(arity)[:-1][owns], starts, least, costs)
    if fault:
        expected = "a " if is_dense[table] else "a tuple: a value in each variable's domain, then a "
        raise numbers.unexpected(fault, expected + cost)
    return costs, starts, (np.cumsum(owns) - 1)[owner]


@kernel(allocates=False)
def _fill(
    values: np.ndarray,
    listings: Listings,
    widths: np.ndarray,
    width_start: np.ndarray,
    table_start: np.ndarray,
    least: float,
    costs: np.ndarray,
) -> tuple[int, int]:
    """Write the tables. Return the table and the place of the first fault, or zeros."""
    for table in range(len(listings.heads)):
        place, is_dense = listings.firsts[table], listings.defaults[table] == DENSE
        arity = 0 if is_dense else listings.arity[table]
        if not is_dense:
            for entry in range(table_start[table], table_start[table + 1]):
                costs[entry] = values[listings.defaults[table]]
        for listed in range(listings.counts[table]):
            entry = listed if is_dense else 0
            for axis in range(arity):
                label, width = values[place + axis], widths[width_start[table] + axis]
                if not 0 <= label < width or label != int(label):
                    return table, place + axis
                entry = entry * width + int(label)
            if not values[place + arity] >= least:
                return table, place + arity
            costs[table_start[table] + entry] = values[place + arity]
            place += arity + 1
    return 0, 0
