"""Many models at once, where one failure or Ctrl-C loses nothing that is finished."""

from polymrf.batches.many import check_many, relax_many, solve_many
from polymrf.batches.running import run_each, threads_for_each

__all__ = ["check_many", "relax_many", "run_each", "solve_many", "threads_for_each"]
