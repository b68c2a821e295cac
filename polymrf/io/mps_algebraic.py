"""LP files: the algebraic counterpart of MPS, in the CPLEX dialect that most solvers write."""

import re
from collections import deque
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

import numpy as np
from scipy import sparse

from polymrf.arrays import starts_of
from polymrf.io.mps_listing import INFINITY, LineError, NamedProgram, NotLinearError, number

# A keyword that an operator or a colon follows is the name of a variable or a row.
_HEADER = re.compile(
    r"""\s*(?:(?P<minimize>min(?:imi[sz]e|imum)?)|(?P<maximize>max(?:imi[sz]e|imum)?)
    |(?P<rows>subject\s+to|such\s+that|s\.t\.|st\.?)|(?P<bounds>bounds?)|(?P<end>end)
    |(?P<integer>generals?|gen|integers?)|(?P<binary>binary|binaries|bin)|(?P<special>semi-continuous|semis?|sos))
    (?:\s*:\s*$|(?=\s|$)(?!\s*(?:[:<>=]|free\b)))""",
    re.IGNORECASE | re.VERBOSE,
)
_TOKEN = re.compile(
    r"""(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)|(?P<indicator><?->)|(?P<sense><=|=<|>=|=>|==|[<>=])
    |(?P<sign>[+-])|(?P<colon>:)|(?P<times>\*)|(?P<quadratic>[\[^])
    |(?P<name>(?:[^\W\d]|[!"\#$%&(@`'{|~?])[\w!"\#$%&()/,.;?@`'{}|~\[\]]*)|(?P<other>\S)""",
    re.VERBOSE,
)
_NOT_LINEAR = {
    "special": "semi-continuous columns or special ordered sets",
    "indicator": "an indicator constraint",
    "quadratic": "a quadratic term",
}


class _Token(NamedTuple):
    kind: str
    text: str
    line: int


@dataclass
class _Listing:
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


def parse_lp(text: str) -> NamedProgram:
    """Read an objective, constraints and bounds."""
    listing, sections = _Listing(), _sections(text.splitlines())
    for kind, tokens in sections:
        if kind in _NOT_LINEAR and len(tokens) > 1:
            raise NotLinearError(tokens[0].line, _NOT_LINEAR[kind])
    for kind, tokens in sorted(sections, key=lambda section: section[0] == "binary"):
        parser = _Parser(listing, tokens)
        while tokens[0].kind != "stop":
            if kind == "rows":
                parser.constraint()
            elif kind == "bounds":
                parser.bound()
            elif kind in {"integer", "binary"}:
                parser.integer(kind == "binary")
            else:
                parser.objective(kind == "maximize")
    return _program(listing)


def _program(listing: _Listing) -> NamedProgram:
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


def _sections(lines: list[str]) -> list[tuple[str, deque[_Token]]]:
    """Cut the file into sections of tokens, each closed by a token of kind "stop"."""
    sections: list[tuple[str, deque[_Token]]] = []
    for line, whole in enumerate(lines, 1):
        text = re.sub(r"\\\*.*?\*\\", " ", whole).partition("\\")[0]
        header = _HEADER.match(text)
        if header and header.lastgroup and (header.lastgroup in {"minimize", "maximize"}) == (not sections):
            sections.append((header.lastgroup, deque()))
            text = text[header.end() :]
        for match in _TOKEN.finditer(text):
            if not sections:
                raise LineError(
                    line, f"expected Minimize or Maximize (CPLEX's LP format), found {text.strip()[:40]!r}."
                )
            if match.lastgroup in _NOT_LINEAR:
                raise NotLinearError(line, _NOT_LINEAR[match.lastgroup])
            if sections[-1][0] == "end":
                raise LineError(line, "there is more after End.")
            sections[-1][1].append(_Token(str(match.lastgroup), match.group(), line))
    if not sections or sections[-1][0] != "end":
        raise LineError(len(lines), "the file ends without End, so it may have been cut short.")
    for _, tokens in sections:
        tokens.append(_Token("stop", "the end of the section", tokens[-1].line if tokens else 0))
    return sections


class _Parser:
    def __init__(self, listing: _Listing, tokens: deque[_Token]) -> None:
        self.listing, self.tokens = listing, tokens
        self.line = 0  # of the last token taken

    def objective(self, maximize: bool) -> None:
        self._label()
        self.listing.maximize = maximize
        self.listing.costs, self.listing.offset = self._expression()
        if self.tokens[0].kind != "stop":
            raise self._expected("+, - or Subject To")

    def constraint(self) -> None:
        name = self._label() or f"c{len(self.listing.rows) + 1}"
        sides = self._leading_side()
        row, constant = self._expression()
        if not sides or self.tokens[0].kind == "sense":
            self._trailing_side(sides)
        # Otherwise "x >= 2 y", with "- z <= 3" on the next line, would pass for two other constraints.
        if self.tokens[0].line == self.line and self.tokens[0].kind != "stop" and self.tokens[1].kind != "colon":
            raise self._expected("a new line, as the right-hand side must be one number")
        self.listing.row_names.append(name)
        self.listing.rows.append(row)
        self.listing.sides.append((sides.get(">", -INFINITY) - constant, sides.get("<", INFINITY) - constant))

    def bound(self) -> None:
        sides = self._leading_side()
        column = self.listing.column(self._take("name", "a variable"))
        if not sides and self.tokens[0].text.lower() == "free":
            self.tokens.popleft()
            sides = {">": -INFINITY, "<": INFINITY}
        elif not sides or self.tokens[0].kind == "sense":
            self._trailing_side(sides)
        for sense, value in sides.items():
            (self.listing.lower if sense == ">" else self.listing.upper)[column] = value

    def integer(self, binary: bool) -> None:
        listing = self.listing
        column = listing.column(self._take("name", "a variable"))
        listing.integer.add(column)
        if binary:
            listing.lower[column] = max(listing.lower.get(column, Decimal(0)), Decimal(0))
            listing.upper[column] = min(listing.upper.get(column, Decimal(1)), Decimal(1))

    def _label(self) -> str | None:
        if self.tokens[0].kind in {"name", "number"} and self.tokens[1].kind == "colon":
            name = self.tokens.popleft().text
            self.tokens.popleft()
            return name
        return None

    def _leading_side(self) -> dict[str, Decimal]:
        """Read the "3 <=" of "3 <= x", if it is there, as {">": 3}."""
        start = self.tokens[0].kind == "sign"
        if not _is_value(self.tokens[start]) or self.tokens[start + 1].kind != "sense":
            return {}
        value = self._value()
        return {{"<": ">", ">": "<"}[sense]: value for sense in self._senses()}

    def _trailing_side(self, sides: dict[str, Decimal]) -> None:
        senses = self._senses()
        if any(sense in sides for sense in senses):
            raise LineError(self.line, "the two signs of a range must both be <= or both be >=.")
        sides.update(dict.fromkeys(senses, self._value()))

    def _senses(self) -> str:
        return self._take("sense", "+, -, <=, >= or =").replace("=", "") or "<>"

    def _value(self) -> Decimal:
        sign = self._sign()
        if not _is_value(self.tokens[0]):
            raise self._expected("a number")
        return sign * number(self._take(self.tokens[0].kind, "a number"), self.line, bound=True)

    def _sign(self) -> int:
        sign = 1
        while self.tokens[0].kind == "sign":
            sign *= -1 if self._take("sign", "a sign") == "-" else 1
        return sign

    def _expression(self) -> tuple[dict[int, Decimal], Decimal]:
        """Read a sum of terms, and return its coefficients and its constant."""
        row: dict[int, Decimal] = {}
        constant, more = Decimal(0), self.tokens[0].kind not in {"stop", "sense"}
        while more:
            coefficient, has_variable = Decimal(self._sign()), True
            if self.tokens[0].kind == "number":
                coefficient *= number(self._take("number", "a number"), self.line)
                if self.tokens[0].kind == "times":
                    self.tokens.popleft()
                else:
                    has_variable = self.tokens[0].kind == "name"
            if has_variable:
                if self.tokens[0].text.lower() in {"inf", "infinity", "nan"}:
                    raise self._expected("a finite number or a variable")
                column = self.listing.column(self._take("name", "a number or a variable"))
                row[column] = row.get(column, 0) + coefficient
            else:
                constant += coefficient
            more = self.tokens[0].kind == "sign"
        return row, constant

    def _take(self, kind: str, wanted: str) -> str:
        if self.tokens[0].kind != kind:
            raise self._expected(wanted)
        _, text, self.line = self.tokens.popleft()
        return text

    def _expected(self, wanted: str) -> LineError:
        kind, text, line = self.tokens[0]
        advice = " Write decimals with a point and no thousands separator." if text == "," else ""
        return LineError(line, f"expected {wanted}, found {text if kind == 'stop' else repr(text[:40])}.{advice}")


def _is_value(token: _Token) -> bool:
    return token.kind == "number" or token.text.lower() in {"inf", "infinity"}
