"""What the MPS and LP parsers share: a program under construction, and its numbers."""

import math
import re
from dataclasses import dataclass, field
from decimal import Decimal

from polymrf.errors import FormatError, UnsupportedModelError

INFINITY = Decimal("inf")
_NUMBER = re.compile(r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:[ed][+-]?\d{1,4})?|inf|infinity)", re.IGNORECASE | re.ASCII)


class LineError(FormatError):
    """A fault at a known line, to which `read_lp` adds the file's name."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(f"line {line}: {message}")
        self.line = line


@dataclass
class Listing:
    """A program as its file gives it. Numbers stay decimal so that sums, such as a range's end, round only once."""

    maximize: bool = False
    offset: Decimal = Decimal(0)
    columns: dict[str, int] = field(default_factory=dict)
    costs: dict[int, Decimal] = field(default_factory=dict)
    lower: dict[int, Decimal] = field(default_factory=dict)
    upper: dict[int, Decimal] = field(default_factory=dict)
    integer: set[int] = field(default_factory=set)
    row_names: list[str] = field(default_factory=list)
    rows: list[dict[int, Decimal]] = field(default_factory=list)
    sides: list[tuple[Decimal, Decimal]] = field(default_factory=list)

    def column(self, name: str) -> int:
        """Return a column's number, adding it if it is new."""
        return self.columns.setdefault(name, len(self.columns))


def is_number(text: str) -> bool:
    """Whether `number` would accept this spelling."""
    return _NUMBER.fullmatch(text) is not None


def number(text: str, line: int, bound: bool = False) -> Decimal:
    """Read a number, with Fortran's D exponent too. A `bound` of 1e20 or more is infinite, as in solvers."""
    if not is_number(text):
        advice = " Write decimals with a point and no thousands separator." if "," in text else ""
        raise LineError(line, f"expected a number, found {text[:40]!r}.{advice}")
    value = Decimal(text.lower().replace("d", "e"))
    if bound and abs(value) >= 10**20:
        return INFINITY.copy_sign(value)
    if math.isinf(value) or (value and not float(value)):
        raise LineError(line, f"{text[:40]} must be finite and within the range of a float.")
    return value


def not_linear(line: int, what: str) -> UnsupportedModelError:
    """Return the refusal for anything beyond linear terms and continuous or integer columns."""
    return UnsupportedModelError(f"line {line}: found {what}, but only linear programs can be read.")
