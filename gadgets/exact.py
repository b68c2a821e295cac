"""Exact numbers: Python's integers, which never overflow, and fractions of them."""

from fractions import Fraction
from numbers import Rational
from typing import Any

Exact = int | Fraction


def rational(value: Any) -> Exact:
    """Return a finite number, numpy's included, with no rounding.

    >>> rational(0.75), rational(2.0)
    (Fraction(3, 4), 2)
    """
    if isinstance(value, Rational):
        numerator, denominator = int(value.numerator), int(value.denominator)
    else:
        try:
            numerator, denominator = value.as_integer_ratio()
        except (AttributeError, OverflowError, ValueError):
            raise ValueError(f"Expected a finite real number, not {value!r}.") from None
    return numerator if denominator == 1 else Fraction(numerator, denominator)


def whole(value: Any) -> int:
    """Return a whole number of any type as an int."""
    number = value if type(value) is int else rational(value)
    if not isinstance(number, int):
        raise ValueError(f"Expected a whole number, not {value}.")
    return number


def power_of_two(exponent: int) -> Fraction:
    """Return 2^exponent, for either sign."""
    return Fraction(1 << exponent) if exponent >= 0 else Fraction(1, 1 << -exponent)


def set_bits(number: int) -> list[int]:
    """Return the positions of the ones of a nonnegative integer, lowest first, in linear time.

    >>> set_bits(10)
    [1, 3]
    """
    return [position for position, digit in enumerate(reversed(f"{number:b}")) if digit == "1"]
