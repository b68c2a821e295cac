"""Reading linear programs."""

from dataclasses import dataclass
from decimal import Decimal

import numpy as np
from scipy import sparse

from polymrf.arrays import starts_of
from polymrf.errors import FormatError, InputError, UnsupportedModelError
from polymrf.files import PathLike, extension, read_text
from polymrf.io.mps import parse_mps
from polymrf.io.mps_algebraic import parse_lp
from polymrf.io.mps_listing import LineError, Listing
from polymrf.polyhedra import LinearProgram

_PARSERS = {"mps": parse_mps, "lp": parse_lp}


@dataclass(eq=False, repr=False, kw_only=True)
class NamedProgram(LinearProgram):
    """A `LinearProgram` with the names that its file gave to the columns and the rows."""

    variable_names: list[str]
    constraint_names: list[str]


def read_lp(path: PathLike, format: str | None = None) -> NamedProgram:
    r"""Read an MPS file (free or fixed) or an LP file (CPLEX's dialect), which may be compressed as .gz or .xz.

    A file that could mean two things is refused with its line, as are quadratic and other nonlinear parts.

    Parameters
    ----------
    format : {"mps", "lp"}, optional
        By default the file's extension decides.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "small.lp"
    >>> _ = path.write_text("Maximize\n 3 x + y\nSubject To\n x + y <= 4\nBounds\n x <= 1\nEnd\n")
    >>> program = read_lp(path)
    >>> program.variable_names, program.solve().objective
    (['x', 'y'], 6.0)
    """
    kind = (format or extension(path).lstrip(".")).lower()
    if kind not in _PARSERS:
        raise InputError(f"Cannot read {path} as a linear program: its format must be mps or lp, not {kind!r}.")
    lines = read_text(path).splitlines()
    if not any(map(str.strip, lines)):
        raise FormatError(f"{path} is empty.")
    try:
        listing = _PARSERS[kind](lines)
    except LineError as error:
        raise FormatError(f"{path}, {error}") from None
    except UnsupportedModelError as error:
        raise UnsupportedModelError(f"{path}, {error}") from None
    try:
        return _program(listing)
    except InputError as error:
        raise FormatError(f"{path}: {error}") from None


def _program(listing: Listing) -> NamedProgram:
    n_columns, rows = len(listing.columns), listing.rows

    def by_column(given: dict[int, Decimal], default: float) -> np.ndarray:
        values = np.full(n_columns, default)
        values[list(given)] = list(given.values())
        return values

    values = np.fromiter((value for row in rows for value in row.values()), float)
    columns = np.fromiter((column for row in rows for column in row), int)
    starts = starts_of(np.fromiter(map(len, rows), int))
    matrix = sparse.csr_array((values, columns, starts), shape=(len(rows), n_columns))
    matrix.eliminate_zeros()
    row_lower, row_upper = np.array(listing.sides, float).reshape(-1, 2).T
    return NamedProgram(
        matrix,
        row_lower,
        row_upper,
        lower=by_column(listing.lower, 0.0),
        upper=by_column(listing.upper, np.inf),
        c=by_column(listing.costs, 0.0),
        offset=float(listing.offset),
        integer=np.isin(np.arange(n_columns), list(listing.integer)),
        maximize=listing.maximize,
        variable_names=list(listing.columns),
        constraint_names=listing.row_names,
    )
