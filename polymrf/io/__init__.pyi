from .dimod_models import to_dimod_cqm as to_dimod_cqm
from .dimod_models import to_dimod_polynomial as to_dimod_polynomial
from .formats import read as read
from .formats import write as write
from .multicut import read_multicut as read_multicut
from .named_tables import from_pgmpy as from_pgmpy
from .networks import from_networkx as from_networkx
from .networks import to_networkx as to_networkx
from .quadratic import from_dimod as from_dimod
from .quadratic import from_ising as from_ising
from .quadratic import from_qubo as from_qubo
from .quadratic import to_dimod as to_dimod
from .uai import read_result as read_result
from .uai import write_result as write_result

__all__ = [
    "from_dimod",
    "from_ising",
    "from_networkx",
    "from_pgmpy",
    "from_qubo",
    "read",
    "read_multicut",
    "read_result",
    "to_dimod",
    "to_dimod_cqm",
    "to_dimod_polynomial",
    "to_networkx",
    "write",
    "write_result",
]
