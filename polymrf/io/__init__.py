"""Reading and writing files, and exchanging models with other libraries."""

from polymrf.io.formats import read, write
from polymrf.io.uai import read_result, write_result

__all__ = ["read", "read_result", "write", "write_result"]
