"""Turning floats into text, against Python's `repr`, numpy's two writers and orjson.

Every side writes to memory, and its text must read back exactly. orjson cannot write infinities, so there are none.
"""

import io

import numpy as np

from benchmarks.harness import report, timed
from polymrf.kernels.printing import write_lines

SIZES = [1000, 1_000_000]


def ours(values):
    write_lines(file := io.BytesIO(), values, np.array([len(values)]))
    return file.getvalue()


def by_repr(values):
    return " ".join(map(repr, values.tolist())).encode()


def by_savetxt(values):
    np.savetxt(file := io.BytesIO(), values[None], "%.17g")
    return file.getvalue()


def by_astype(values):
    return b" ".join(values.astype("S32").tolist())


def by_orjson(values):
    import orjson

    return orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].replace(b",", b" ")


PEERS = {"repr": by_repr, "savetxt": by_savetxt, "astype": by_astype, "orjson": by_orjson}


def samples(size):
    random = np.random.default_rng(0)
    yield "small integers", random.integers(0, 100, size).astype(float)
    yield "three decimals", random.random(size).round(3)
    yield "all digits", random.normal(size=size)
    yield "any exponent", np.exp(random.normal(0, 100, size))


def milliseconds(printer, values):
    seconds, text = timed(lambda: printer(values))
    assert np.array_equal(np.array(text.split(), float), values)
    return 1e3 * seconds


def rows(sizes, peers):
    for size in sizes:
        for name, values in samples(size):
            own = milliseconds(ours, values)
            others = {f"{peer} ms": milliseconds(PEERS[peer], values) for peer in peers}
            yield {"numbers": name, "count": size, "polymrf ms": own, **others, "ratio": min(others.values()) / own}


def run(sizes=SIZES):
    report("Printing floats, against the best of Python and numpy", rows(sizes, ["repr", "savetxt", "astype"]))
    report("Printing floats, against orjson", rows(sizes, ["orjson"]))
