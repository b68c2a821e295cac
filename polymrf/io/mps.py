"""MPS files, in free or fixed columns, read and checked a whole section at a time.

HiGHS's reader reports success on an undeclared row or column and on a repeated entry, and drops tiny coefficients, so
a bound could be for another program than the file's. The `reading` benchmark compares the two.
"""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal

import numpy as np
from scipy import sparse

from polymrf.arrays import starts_of
from polymrf.io.fields import Fields, Names, split_fields
from polymrf.io.mps_layout import MARKERS, Layout, fixed_fields
from polymrf.io.mps_listing import (
    INFINITE_FROM,
    LineError,
    NamedProgram,
    NotLinearError,
    is_number,
    negative_upper,
    number,
)
from polymrf.io.scanning import scan

_N, _E, _L, _G = range(4)
# What each type of bound makes of the lower and the upper bound, and whether the column becomes integer.
_KEEP, _GIVEN = np.nan, 0.5  # stand-ins for the earlier bound and for the value on the line
_BOUND_TYPES = {
    "UP": (_KEEP, _GIVEN, False),
    "UI": (_KEEP, _GIVEN, True),
    "LO": (_GIVEN, _KEEP, False),
    "LI": (_GIVEN, _KEEP, True),
    "FX": (_GIVEN, _GIVEN, False),
    "FR": (-np.inf, np.inf, False),
    "MI": (-np.inf, _KEEP, False),
    "PL": (_KEEP, np.inf, False),
    "BV": (0, 1, True),
}
# Fortran's exponent is an E, and a field must stay one word to `scan`.
_SCANNABLE = bytes.maketrans(b"dDE# \t", b"eee???")
_LONG_EXPONENT = re.compile(rb"e[+-]?\d{5}")


def parse_mps(text: str) -> NamedProgram:
    """Read fields separated by blanks or, failing that, by position, where names may hold spaces."""
    words = split_fields(text)
    n_lines = len(words.firsts) - 1
    try:
        return _read(words, words, np.zeros(n_lines, bool), n_lines).program()
    except LineError as free_error:
        try:
            return _read(words, *fixed_fields(words), n_lines).program()
        except LineError as fixed_error:
            raise max(free_error, fixed_error, key=lambda error: error.line) from None


def _read(words: Fields, fields: Fields, strays: np.ndarray, n_lines: int) -> "_Sections":
    """Read the first `n_lines` lines, or raise the fault of the first that has one."""
    try:
        return _Sections(Layout(words, fields, strays, n_lines))
    except (LineError, NotLinearError) as error:
        fault = error.with_traceback(None)
    _read(words, fields, strays, fault.line - 1)  # a later check may fail on an earlier line
    raise fault


class _Sections:
    """The sections as arrays. `rows` and `matrix` include the N rows, and a bound that is not given is NaN."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.fields = layout, layout.fields
        self._read_rows()
        self._read_columns()
        self.sides, self.side_places = self._read_sides("RHS")
        self.widths, self.width_places = self._read_sides("RANGES")
        self._read_bounds()

    def program(self) -> NamedProgram:
        """Make the checks that need the whole file, and put the sections together."""
        if self.layout.section != "ENDATA":
            raise self._at_end("the file ends without ENDATA, so it may have been cut short.")
        lower, upper = self._column_limits()
        if self.layout.objective is not None and self.objective < 0:
            raise self._at_end(f"OBJNAME names {self.layout.objective!r}, which is not an N row.")
        kept = np.flatnonzero(self.types != _N)
        row_lower, row_upper = self._row_limits()
        matrix = self.matrix[kept]
        matrix.eliminate_zeros()
        return NamedProgram(
            matrix,
            row_lower[kept],
            row_upper[kept],
            lower=lower,
            upper=upper,
            c=self.costs,
            offset=0.0 - self.sides[self.objective] if self.objective >= 0 else 0.0,
            integer=self.integer,
            maximize=self.layout.maximize,
            variable_names=self.columns.words(),
            constraint_names=self.fields.words(self.rows.places[kept]),
        )

    def _read_rows(self) -> None:
        firsts, counts = self.layout.records("ROWS")
        self.types = self._keywords(firsts, ["N", "E", "L", "G"])
        if len(ranked := firsts[(counts == 6) & (self.types == _N)]):  # with a priority, a weight and two tolerances
            raise NotLinearError(self.fields.line_number(ranked[0]), "several objectives")
        self._refuse(firsts, (counts != 2) | (self.types < 0), lambda _: "a row is N, E, L or G and then one name.")
        self.rows = Names(self.fields, firsts + 1)
        repeated = self.rows.numbers != np.arange(len(firsts))
        self._refuse(firsts + 1, repeated, lambda row: f"row {row!r} is declared twice.")
        free_rows = np.flatnonzero(self.types == _N)
        named = zip(free_rows, self.fields.words(self.rows.places[free_rows]), strict=True)
        self.objective = next((row for row, name in named if self.layout.objective in (None, name)), -1)

    def _read_columns(self) -> None:
        firsts, counts, marked = self._without_markers(*self.layout.records("COLUMNS"))
        places, rows = self._pairs("COLUMNS", firsts, counts, 1)
        self.columns = Names(self.fields, firsts)
        self.integer = np.zeros(len(self.columns), bool)
        self.integer[self.columns.numbers[marked]] = True
        columns, values = self.columns.numbers.repeat(counts >> 1), self._numbers(places + 1, False)
        self.matrix = sparse.csr_array((values, (rows, columns)), shape=(len(self.rows), len(self.columns)))
        if self.matrix.nnz < len(values):
            repeated = _repeats(rows * len(self.columns) + columns)
            column = self.fields.word(self.columns.places[columns[repeated.argmax()]])
            self._refuse(places, repeated, lambda row: f"column {column!r} has two entries in row {row!r}.")
        self.costs, in_objective = np.zeros(len(self.columns)), np.flatnonzero(rows == self.objective)
        self.costs[columns[in_objective]] = values[in_objective]

    def _without_markers(self, firsts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the other records of COLUMNS, and a mask of those between INTORG and INTEND."""
        # The last character rules out most lines without a look-up.
        finals = self.fields.codes[self.fields.spans[:, 1][firsts + (counts > 1)] - 1]
        lines = np.flatnonzero((counts == 3) & ((finals == ord("'")) | (finals == ord("R")) | (finals == ord("r"))))
        if not len(lines):
            return firsts, counts, np.zeros(len(firsts), bool)
        lines = lines[self._classify(firsts[lines] + 1, lambda word: word.strip("'").upper() == "MARKER") == 1]
        lines = lines[self._classify(firsts[lines] + 2, is_number) == 0]
        opens = self._keywords(firsts[lines] + 2, MARKERS, "'")
        if len(unknown := firsts[lines[opens < 0]] + 2):
            marker = self.fields.word(unknown[0]).strip("'").upper()
            raise NotLinearError(self.fields.line_number(unknown[0]), f"the marker {marker}")
        marked = np.append(False, opens == 1).repeat(np.diff(lines, prepend=-1, append=len(firsts)) - 1)
        return np.delete(firsts, lines), np.delete(counts, lines), marked

    def _read_sides(self, section: str) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's number and its place, or 0 and -1."""
        firsts, counts = self.layout.records(section)
        values, value_places = np.zeros(len(self.rows)), np.full(len(self.rows), -1)
        if len(firsts):
            named = counts % 2
            places, rows = self._pairs(section, firsts, counts, named)
            self._require_one_set(section, firsts[named == 1])
            value_places[rows] = places + 1
            if np.count_nonzero(value_places >= 0) < len(rows):
                self._refuse(places, _repeats(rows), lambda row: f"row {row!r} is given twice in {section}.")
            values[rows] = self._numbers(places + 1, rows != self.objective)
        return values, value_places

    def _read_bounds(self) -> None:
        firsts, counts = self.layout.records("BOUNDS")
        self.lower, self.upper = np.full((2, len(self.columns)), np.nan)
        self.doubtful_uppers = firsts[:0]
        if not len(firsts):
            return
        types = self._keywords(firsts, [*_BOUND_TYPES, "SC", "SI"])
        if len(semi_continuous := firsts[types >= len(_BOUND_TYPES)]):
            raise NotLinearError(self.fields.line_number(semi_continuous[0]), "a semi-continuous column")
        self._refuse(firsts, types < 0, lambda word: f"unknown bound type {word[:40]!r}.")
        lower, upper, integer = np.array(list(_BOUND_TYPES.values())).T.take(types, axis=1)
        # Some writers put a meaningless number after FR, MI, PL and BV.
        has_value = (lower == _GIVEN) | (upper == _GIVEN) | (counts == 4)
        n_names, values = counts - 1 - has_value, np.zeros(len(firsts))
        shape = "a bound is its type, a set's name, a column and, for UP, LO and FX, a number."
        self._refuse(firsts, (n_names < 1) | (n_names > 2), lambda _: shape)
        places = firsts + n_names
        values[has_value] = self._numbers(places[has_value] + 1, True)
        columns = self.columns.find(places)
        self._refuse(places, columns < 0, lambda column: f"column {column[:40]!r} is not declared in COLUMNS.")
        self._require_one_set("BOUNDS", firsts[n_names == 2] + 1)
        self.integer[columns[integer == 1]] = True
        for limits, rule in (self.lower, lower), (self.upper, upper):
            changes = ~np.isnan(rule)
            limits[columns[changes]] = np.where(rule == _GIVEN, values, rule)[changes]
        self.doubtful_uppers = places[(upper == _GIVEN) & (values < 0) & np.isnan(self.lower[columns])]

    def _column_limits(self) -> tuple[np.ndarray, np.ndarray]:
        if len(self.doubtful_uppers):
            place = self.doubtful_uppers[0]
            raise negative_upper(self.fields.line_number(place), self.fields.word(place), "Add an MI or LO bound.")
        no_lower, no_upper = np.isnan(self.lower), np.isnan(self.upper)
        # By the format's convention, a marked column with no bounds is binary.
        default_upper = np.where(self.integer & no_lower, 1.0, np.inf)
        return np.where(no_lower, 0.0, self.lower), np.where(no_upper, default_upper, self.upper)

    def _row_limits(self) -> tuple[np.ndarray, np.ndarray]:
        lower, upper = np.where(self.types == _L, -np.inf, self.sides), np.where(self.types == _G, np.inf, self.sides)
        rows = np.flatnonzero((self.width_places >= 0) & (self.types != _N))
        if not len(rows):
            return lower, upper
        if len(infinite := rows[np.isinf(self.sides[rows])]):
            name = self.fields.word(self.rows.places[infinite[0]])
            raise self._at_end(f"row {name!r} has a range, but its right-hand side is infinite.")
        types, widths = self.types[rows], self.widths[rows]
        down = (types == _L) | ((types == _E) & (widths < 0))
        # Adding the decimals as they are written rounds a range's end only once.
        exact_widths = abs(self._decimals(self.width_places[rows]))
        exact_widths[np.isinf(widths)] = Decimal("inf")
        sides = self._decimals(self.side_places[rows])
        lower[rows[down]], upper[rows[~down]] = sides[down] - exact_widths[down], sides[~down] + exact_widths[~down]
        return lower, upper

    def _pairs(
        self, section: str, firsts: np.ndarray, counts: np.ndarray, n_leading: int | np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the place and the row of each pair of a row and a number."""
        shape = f"a line of {section} is a name and then pairs of a row and a number."
        self._refuse(firsts, (counts < 2) | (counts & 1 != n_leading), lambda _: shape)
        n_pairs = counts >> 1
        starts = starts_of(n_pairs)
        places = (firsts + n_leading - 2 * starts[:-1]).repeat(n_pairs) + np.arange(0, 2 * starts[-1], 2)
        rows = self.rows.find(places)
        self._refuse(places, rows < 0, lambda row: f"row {row[:40]!r} is not declared in ROWS.")
        return places, rows

    def _require_one_set(self, section: str, places: np.ndarray) -> None:
        sets = Names(self.fields, places)
        if len(sets) > 1:
            first, second = self.fields.words(sets.places[:2])
            message = f"{section} has two sets, {first!r} and {second!r}. Keep one, or give them one name."
            raise LineError(self.fields.line_number(sets.places[1]), message)

    def _keywords(self, places: np.ndarray, keywords: Sequence[str], quote: str = "") -> np.ndarray:
        """Return each field's position among the keywords, whatever its letter case, or -1."""
        positions = {keyword: position for position, keyword in enumerate(keywords)}
        return self._classify(places, lambda word: positions.get(word.strip(quote).upper(), -1))

    def _classify(self, places: np.ndarray, kind_of: Callable[[str], int]) -> np.ndarray:
        """Return each field's kind, asking once for each spelling."""
        spellings = Names(self.fields, places)
        return np.fromiter(map(kind_of, spellings.words()), np.int8)[spellings.numbers]

    def _numbers(self, places: np.ndarray, are_bounds: bool | np.ndarray) -> np.ndarray:
        """Read these fields as `number` would, which itself sees one of each doubtful spelling."""
        values = scan(_LONG_EXPONENT.sub(b"?", self._scannable(places)))[0]
        doubtful = ~(np.abs(values) < INFINITE_FROM)
        if doubtful.any():
            for bound in False, True:
                chosen = doubtful & (are_bounds == bound)
                spellings = Names(self.fields, places[chosen])
                lines = map(self.fields.line_number, spellings.places.tolist())
                exact = [number(word, line, bound) for word, line in zip(spellings.words(), lines, strict=True)]
                values[chosen] = np.array(exact, float)[spellings.numbers]
        return values

    def _decimals(self, places: np.ndarray) -> np.ndarray:
        """Return these checked numbers exactly, with 0 for the place -1."""
        values = np.full(len(places), Decimal(0))
        values[places >= 0] = np.fromiter(map(Decimal, self._scannable(places[places >= 0]).decode().split()), object)
        return values

    def _scannable(self, places: np.ndarray) -> bytes:
        return self.fields.joined(places).encode().translate(_SCANNABLE)

    def _refuse(self, places: np.ndarray, faulty: np.ndarray, message: Callable[[str], str]) -> None:
        """Raise at the first faulty place, if any, with a message about its word."""
        if faulty.any():
            place = places[faulty.argmax()]
            raise LineError(self.fields.line_number(place), message(self.fields.word(place)))

    def _at_end(self, message: str) -> LineError:
        return LineError(len(self.layout.counts), message)


def _repeats(keys: np.ndarray) -> np.ndarray:
    """Return a mask of the keys that have come before."""
    repeated = np.ones(len(keys), bool)
    repeated[np.unique(keys, return_index=True)[1]] = False
    return repeated
