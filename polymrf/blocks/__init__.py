"""Grids that do not fit one machine: dual decomposition over the chunks of a Dask array."""

from polymrf.blocks.api import BlocksResult, relax_blocks

__all__ = ["BlocksResult", "relax_blocks"]
