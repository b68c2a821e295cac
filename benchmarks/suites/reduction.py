"""Size and time of the reduction against the bits of its input. No other implementation exists to compare with."""

import numpy as np
from scipy import sparse

import polymrf as pm
from benchmarks.harness import report, timed


def banded_program(n_rows):
    """A feasible, bounded LP with five coefficients of up to ten bits a row."""
    rng = np.random.default_rng(0)
    rows = np.repeat(np.arange(n_rows), 5)
    columns = 2 * rows + np.tile(np.arange(5), n_rows)
    matrix = sparse.csr_array((rng.integers(1, 1024, len(rows)) * rng.choice([-1, 1], len(rows)), (rows, columns)))
    n_columns = matrix.shape[1]
    return {"c": rng.integers(1, 1024, n_columns), "A_eq": matrix, "b_eq": matrix @ rng.integers(0, 4, n_columns)}


def input_bits(program):
    numbers = np.concatenate([program["c"], program["A_eq"].data, program["b_eq"]])
    return sum(1 + value.bit_length() for value in numbers.tolist())


def rows(scaling, sizes):
    def build(program):
        reduction = pm.reduce_lp(**program, scaling=scaling)
        # The classical model of these LPs exists only in exact arithmetic.
        return reduction.circuit.n_objects if scaling == "classical" else reduction.model.n_variables

    build(banded_program(2))
    for n_rows in sizes:
        program = banded_program(n_rows)
        seconds, objects = timed(lambda program=program: build(program), repeats=3)
        bits = input_bits(program)
        yield {
            "input bits": bits,
            "objects": objects,
            "objects a bit": objects / bits,
            "seconds": seconds,
            "microseconds a bit": 1e6 * seconds / bits,
        }


def run(shrink=1):
    for scaling, largest in ("classical", 5600), ("adaptive", 7300):
        sizes = [max(2, largest // (divisor * shrink)) for divisor in (100, 30, 10, 3, 1)]
        report(f"Reducing a banded LP, {scaling} scaling", rows(scaling, sizes))
