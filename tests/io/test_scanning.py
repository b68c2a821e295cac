import random
from decimal import Decimal, localcontext

import numpy as np
import pytest

from polymrf.io.scanning import scan, words


def test_numbers_are_rounded_as_python_rounds_them():
    rng = random.Random(0)
    doubles = np.random.default_rng(0).integers(1, 0x7FF0 << 48, 20_000).view(float).tolist()
    spelled = [form % value for value in doubles for form in ("%r", "%.6g", "-%.25E")]
    for _ in range(20_000):
        digits = str(rng.randrange(1, 10 ** rng.randrange(1, 40)))
        point = rng.randrange(len(digits) + 1)
        spelled.append(f"{digits[:point]}.{digits[point:]}e{rng.randrange(-40, 40):+04}")
    assert scan(" ".join(spelled).encode())[0].tolist() == [float(word) for word in spelled]


def test_ties_and_their_neighbours():
    spelled = ["9007199254740993", "2.2250738585072011e-308", "1.7976931348623157e308", "5e-324", "1e23"]
    with localcontext(prec=200):
        for value in np.exp(np.random.default_rng(1).normal(0, 30, 2000)).tolist():
            tie = (Decimal(value) + Decimal(np.nextafter(value, np.inf))) / 2
            spelled += [str(tie * (1 + Decimal(nudge))) for nudge in ("0", "1e-60", "-1e-60", "1e-25", "-1e-29")]
    assert scan("\n".join(spelled).encode())[0].tolist() == [float(word) for word in spelled]


@pytest.mark.parametrize(
    "word", ["-", ".", "e5", "1e", "1e+", "1.2.3", "1,5", "1_0", "0x1", "nan", "info", "--1", "1#"]
)
def test_a_word_that_is_no_number_is_nan(word):
    assert np.array_equal(scan(f"1 {word} 2".encode())[0], [1, np.nan, 2], equal_nan=True)


def test_other_spellings():
    values, extreme = scan(b"+5. -.5 -INF Infinity 0e999999 007 1e400 1e-" + b"9" * 12)
    assert values[:6].tolist() == [5, -0.5, -np.inf, np.inf, 0, 7]
    assert np.isnan(values[6:]).all() and list(extreme) == [6, 7]


def test_error_messages_count_the_same_words():
    rng = random.Random(2)
    for _ in range(2000):
        text = bytes(rng.choices(b"1.e-#inf \n\r\t\x0b\x1c\x85", k=rng.randrange(12)))
        assert len(scan(text)[0]) == len(list(words(text)))
