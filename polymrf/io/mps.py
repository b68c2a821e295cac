"""MPS files, in free or fixed columns."""

from collections.abc import Callable
from decimal import Decimal

from polymrf.io.mps_listing import INFINITY, LineError, Listing, is_number, not_linear, number

_SECTIONS = {"ROWS", "COLUMNS", "RHS", "RANGES", "BOUNDS", "ENDATA"}
_WITH_ARGUMENT = {"NAME", "OBJSENSE", "OBJSENCE", "OBJNAME"}
_NOT_LINEAR = {
    **dict.fromkeys(["QUADOBJ", "QMATRIX", "QSECTION"], "a quadratic objective"),
    "QCMATRIX": "a quadratic constraint",
    "CSECTION": "a cone",
    "INDICATORS": "indicator constraints",
    **dict.fromkeys(["SOS", "SETS"], "special ordered sets"),
}
_FIXED_FIELDS = [slice(1, 3), slice(4, 12), slice(14, 22), slice(24, 36), slice(39, 47), slice(49, 61)]
_FIXED_GAPS = [slice(0, 1), slice(3, 4), slice(12, 14), slice(22, 24), slice(36, 39), slice(47, 49), slice(61, 62)]


def parse_mps(lines: list[str]) -> Listing:
    """Read fields separated by blanks or, failing that, by position, where names may hold spaces."""
    try:
        return _Parser(lambda text, _: text.split()).read(lines)
    except LineError as free_error:
        try:
            return _Parser(_fixed_fields).read(lines)
        except LineError as fixed_error:
            raise max(free_error, fixed_error, key=lambda error: error.line) from None


def _fixed_fields(text: str, line: int) -> list[str]:
    text = text.partition(" $")[0] if text[14:15] == "$" or text[39:40] == "$" else text
    if any(text[gap].strip() for gap in _FIXED_GAPS):
        raise LineError(line, "names hold spaces, but this line does not keep to the fixed columns.")
    return [name for field in _FIXED_FIELDS if (name := text[field].strip())]


class _Parser:
    def __init__(self, split: Callable[[str, int], list[str]]) -> None:
        self.split = split
        self.listing = Listing()
        self.line = 0
        self.section = "NAME"
        self.objective: str | None = None
        self.kinds: dict[str, str] = {}
        self.entries: dict[str, dict[int, Decimal]] = {}
        self.values: dict[str, dict[str, Decimal]] = {"RHS": {}, "RANGES": {}}
        self.set_names: dict[str, str] = {}
        self.negative_uppers: dict[int, LineError] = {}
        self.integer_marker = False

    def read(self, lines: list[str]) -> Listing:
        for self.line, text in enumerate(lines, 1):
            if text.strip() and not text.startswith("*") and not self._header(text):
                self._record(text)
        if self.section != "ENDATA":
            raise self._error("the file ends without ENDATA, so it may have been cut short.")
        for column, error in self.negative_uppers.items():
            if column not in self.listing.lower:
                raise error
        return self._finish()

    def _error(self, message: str) -> LineError:
        return LineError(self.line, message)

    def _header(self, text: str) -> bool:
        """Enter a new section if the line starts one. A column may be called RHS, so the word is not enough."""
        first, *rest = text.split()
        word, at_margin = first.upper(), not text[0].isspace()
        if rest and rest[0][0] in "$*" and rest[0] not in self.kinds:
            rest = []
        if word in _NOT_LINEAR and (not rest or (at_margin and len(rest) == 1)):
            raise not_linear(self.line, _NOT_LINEAR[word])
        if self.section == "ENDATA":
            raise self._error("there is more after ENDATA.")
        if word in _SECTIONS and not rest:
            self.section = word
        elif word in _WITH_ARGUMENT and (self.section in _WITH_ARGUMENT or (at_margin and len(rest) < 2)):
            self.section = word
            if rest and word != "NAME":
                self._record(" ".join(rest))
        elif at_margin and not rest and self.section not in _WITH_ARGUMENT:
            raise self._error(f"unknown section {first[:40]!r}.")
        else:
            return False
        return True

    def _record(self, text: str) -> None:
        if self.section == "NAME":
            raise self._error(f"expected the ROWS section of an MPS file, found {text.strip()[:40]!r}.")
        if self.section == "OBJNAME":
            self.objective = text.strip()
        elif self.section in _WITH_ARGUMENT:
            if (sense := text.strip().upper()) not in {"MIN", "MINIMIZE", "MINIMISE", "MAX", "MAXIMIZE", "MAXIMISE"}:
                raise self._error(f"the objective's sense must be MIN or MAX, not {text.strip()[:40]!r}.")
            self.listing.maximize = sense.startswith("MAX")
        else:
            handlers = {"ROWS": self._row, "COLUMNS": self._column, "BOUNDS": self._bound}
            if fields := self._without_comment(self.split(text, self.line)):
                handlers.get(self.section, self._side)(fields)

    def _without_comment(self, fields: list[str]) -> list[str]:
        """Cut at a $ or * that follows a whole record and starts no known name."""
        for position, word in enumerate(fields[2:], 2):
            if word[0] in "$*" and word not in self.kinds and word not in self.listing.columns:
                return fields[:position]
        return fields

    def _row(self, fields: list[str]) -> None:
        if len(fields) != 2 or fields[0].upper() not in {"N", "E", "L", "G"}:
            raise self._error("a row is N, E, L or G and then one name.")
        kind, name = fields[0].upper(), fields[1]
        if name in self.kinds:
            raise self._error(f"row {name!r} is declared twice.")
        self.kinds[name], self.entries[name] = kind, {}
        if kind == "N" and self.objective is None:
            self.objective = name

    def _column(self, fields: list[str]) -> None:
        if len(fields) == 3 and fields[1].strip("'").upper() == "MARKER" and not is_number(fields[2]):
            if (marker := fields[2].strip("'").upper()) not in {"INTORG", "INTEND"}:
                raise not_linear(self.line, f"the marker {marker}")
            self.integer_marker = marker == "INTORG"
            return
        column = self.listing.column(fields[0])
        if self.integer_marker:
            self.listing.integer.add(column)
        for row, text in self._pairs(fields[1:]):
            if column in self.entries[row]:
                raise self._error(f"column {fields[0]!r} has two entries in row {row!r}.")
            self.entries[row][column] = number(text, self.line)

    def _side(self, fields: list[str]) -> None:
        named = len(fields) % 2
        pairs = self._pairs(fields[named:])
        self._require_one_set(fields[0] if named else "")
        for row, text in pairs:
            if row in self.values[self.section]:
                raise self._error(f"row {row!r} is given twice in {self.section}.")
            self.values[self.section][row] = number(text, self.line, bound=row != self.objective)

    def _pairs(self, fields: list[str]) -> list[tuple[str, str]]:
        if not fields or len(fields) % 2:
            raise self._error(f"a line of {self.section} is a name and then pairs of a row and a number.")
        for row in fields[::2]:
            if row not in self.kinds:
                raise self._error(f"row {row[:40]!r} is not declared in ROWS.")
        return list(zip(fields[::2], fields[1::2], strict=True))

    def _require_one_set(self, name: str) -> None:
        if name and (first := self.set_names.setdefault(self.section, name)) != name:
            raise self._error(f"{self.section} has two sets, {first!r} and {name!r}. Keep one, or give them one name.")

    def _bound(self, fields: list[str]) -> None:
        kind, names = fields[0].upper(), fields[1:]
        if kind in {"SC", "SI"}:
            raise not_linear(self.line, "a semi-continuous column")
        integer, kind = kind in {"BV", "LI", "UI"}, {"LI": "LO", "UI": "UP"}.get(kind, kind)
        if kind not in {"UP", "LO", "FX", "FR", "MI", "PL", "BV"}:
            raise self._error(f"unknown bound type {fields[0][:40]!r}.")
        # Some writers put a meaningless number after FR, MI, PL and BV.
        has_value = kind in {"UP", "LO", "FX"} or len(names) == 3
        if len(names) - has_value not in (1, 2):
            raise self._error("a bound is its type, a set's name, a column and, for UP, LO and FX, a number.")
        value = number(names.pop(), self.line, bound=True) if has_value else INFINITY
        if names[-1] not in self.listing.columns:
            raise self._error(f"column {names[-1][:40]!r} is not declared in COLUMNS.")
        self._require_one_set(names[0] if len(names) == 2 else "")
        column = self.listing.columns[names[-1]]
        self._set_bound(kind, column, value, names[-1])
        if integer:
            self.listing.integer.add(column)

    def _set_bound(self, kind: str, column: int, value: Decimal, name: str) -> None:
        if kind == "BV":
            self.listing.lower[column], self.listing.upper[column] = Decimal(0), Decimal(1)
        if kind in {"LO", "FX", "FR", "MI"}:
            self.listing.lower[column] = value if kind in {"LO", "FX"} else -INFINITY
        if kind in {"UP", "FX", "FR", "PL"}:
            self.listing.upper[column] = value if kind in {"UP", "FX"} else INFINITY
        if kind == "UP" and value < 0:
            self.negative_uppers[column] = self._error(
                f"column {name!r} has a negative upper bound and no lower one, which some solvers "
                "take as 0 and others as -inf. Add an MI or LO bound."
            )

    def _finish(self) -> Listing:
        listing = self.listing
        # By the format's convention, a marked column with no bounds is binary.
        listing.upper |= dict.fromkeys(listing.integer - listing.lower.keys() - listing.upper.keys(), Decimal(1))
        if self.objective is not None:
            if self.kinds.get(self.objective) != "N":
                raise self._error(f"OBJNAME names {self.objective!r}, which is not an N row.")
            listing.costs = self.entries[self.objective]
            listing.offset = -self.values["RHS"].get(self.objective, Decimal(0))
        for name, kind in self.kinds.items():
            if kind != "N":
                listing.row_names.append(name)
                listing.rows.append(self.entries[name])
                listing.sides.append(self._sides(name, kind))
        return listing

    def _sides(self, name: str, kind: str) -> tuple[Decimal, Decimal]:
        side, width = self.values["RHS"].get(name, Decimal(0)), self.values["RANGES"].get(name)
        if width is None:
            return -INFINITY if kind == "L" else side, INFINITY if kind == "G" else side
        if side.is_infinite():
            raise self._error(f"row {name!r} has a range, but its right-hand side is infinite.")
        return (side - abs(width), side) if kind == "L" or (kind == "E" and width < 0) else (side, side + abs(width))
