import hashlib
import io
import random
import re
from decimal import Decimal, localcontext

import numpy as np
import pytest

from polymrf.io.potentials import to_costs
from polymrf.io.scanning import scan, word_spans
from polymrf.kernels.printing import write_lines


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
        spans = [list(match.span()) for match in re.finditer(rb"#[^\r\n]*|(\S+)", text) if match[1]]
        assert word_spans(text, np.arange(len(scan(text)[0]))).tolist() == spans


def printed(values):
    write_lines(file := io.BytesIO(), np.array(values), np.array([len(values)]))
    return file.getvalue().decode().split()


def test_printed_numbers_read_back_exactly():
    rng = np.random.default_rng(3)
    round_ones = np.array([float(f"1e{k}") for k in range(-323, 309)] + [2.0**k for k in range(-1074, 1024)])
    values = [round_ones, np.nextafter(round_ones, 0), np.nextafter(round_ones, np.inf), [np.finfo(float).max]]
    values = np.concatenate([*values, rng.integers(1, 0x7FF0 << 48, 50_000).view(float), rng.normal(size=50_000)])
    assert list(map(float, printed(values))) == values.tolist()


def test_short_numbers_stay_short():
    spelled = ["0", "7", "-0.3", "1234.5", "0.00001", "1e-21", "2.5e30", "9007199254740991", "inf", "-inf"]
    assert printed(list(map(float, spelled))) == spelled and printed([-0.0]) == ["0"]


def test_logarithms_are_accurate_and_the_same_on_every_machine():
    rng = np.random.default_rng(4)
    potentials = np.concatenate([rng.integers(1, 0x7FF0 << 48, 500).view(float), 2 * rng.random(1500), [5e-324]])
    to_costs(costs := potentials.copy())
    for potential, cost in zip(potentials.tolist(), costs.tolist(), strict=True):
        assert abs(Decimal(cost) + Decimal(potential).ln()) < 0.6 * np.spacing(abs(cost))
    to_costs(costs := np.arange(1, 100_000) / 50_000)
    assert hashlib.sha256(costs.astype("<f8")).hexdigest().startswith("52c462ec09c0198f")
