"""Limits on the sizes that a file may declare without spelling them out."""

from polymrf.errors import TooLargeError
from polymrf.files import PathLike

MOST_VARIABLES = 50_000_000
MOST_ENTRIES = 250_000_000  # of all variables' labels, of tables given by a rule, and of one HDF5 array


def require_at_most(limit: int, count: float, what: str, path: PathLike) -> None:
    if count > limit:
        raise TooLargeError(f"{path} declares {count:,.15g} {what}, and the limit is {limit:,}.")
