"""Graphs to cluster: the line ``MULTICUT`` and then rows ``u v weight``, or any signed graph."""

import os
import re
from dataclasses import replace

import numpy as np

from polymrf.errors import FormatError, InputError, TooLargeError
from polymrf.files import PathLike, read_bytes, read_text, reading
from polymrf.io.limits import MOST_VARIABLES
from polymrf.io.numbers import TextNumbers
from polymrf.io.signed import signed_edges
from polymrf.io.signed_layout import OPENING
from polymrf.model.costs import LARGEST_COST
from polymrf.model.multicut import MulticutProblem, multicut_problem

_FIRST_LINE = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|#[^\r\n]*+)*+MULTICUT[ \t]*(?:[#\r\n]|\Z)", re.IGNORECASE)


def read_multicut(path: PathLike) -> MulticutProblem:
    """Read a graph for `multicut`. The file may be compressed as .gz or .xz.

    If its first line is ``MULTICUT``, each further one is ``u v weight`` with vertices from 0, and the energy is the
    weight that is cut. Any other file is read as a signed graph, whose energy is the weight of the unsatisfied edges.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import polymrf as pm
    >>> path = pathlib.Path(tempfile.mkdtemp(), "path.txt")
    >>> _ = path.write_text("MULTICUT\\n0 1 2.5\\n1 2 -1\\n")
    >>> pm.multicut(pm.io.read_multicut(path)).energy
    -1.0
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be a file name, not {type(path).__name__}.")
    if not _FIRST_LINE.match(content := read_bytes(path)):
        names, edges, weights = signed_edges(read_text(path, content), path)
        return replace(multicut_problem(edges, weights, len(names)), names=tuple(names), signed=True)
    numbers, row = TextNumbers(path, content=content), "a row of the form 'u v weight'"
    heads = numbers.line_heads[1:]
    if (odd := np.diff(heads) != 3).any():
        raise FormatError(f"{numbers.where(heads[np.argmax(odd)])}: expected {row}, with spaces between.")
    places = np.arange(1, len(numbers.values)).reshape(-1, 3)
    ends = numbers.whole(places[:, :2].ravel(), 0, MOST_VARIABLES - 1, f"a vertex from 0 to {MOST_VARIABLES - 1:,}")
    weights = numbers.values[places[:, 2]]
    numbers.require(places[:, 2], np.abs(weights) <= LARGEST_COST, "a finite weight")
    try:
        return multicut_problem(ends.reshape(-1, 2), weights)
    except TooLargeError as error:
        raise TooLargeError(f"{path}: {error}") from None


def is_multicut_file(path: PathLike) -> bool:
    if not os.path.isfile(path):  # a pipe can be read only once
        return False
    with reading(path) as file:
        return bool(_FIRST_LINE.match(file.read(OPENING)))
