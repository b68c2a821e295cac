"""Reading and writing files, and exchanging models with other libraries."""

from polymrf.io.formats import read, write
from polymrf.io.networks import from_networkx, from_pgmpy, to_networkx
from polymrf.io.quadratic import from_dimod, from_ising, from_qubo, to_dimod
from polymrf.io.uai import read_result, write_result

__all__ = [
    "from_dimod",
    "from_ising",
    "from_networkx",
    "from_pgmpy",
    "from_qubo",
    "read",
    "read_result",
    "to_dimod",
    "to_networkx",
    "write",
    "write_result",
]
