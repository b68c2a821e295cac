"""Segment a noisy volume from one Zarr store into another, block by block, on a Dask cluster."""

import argparse
from contextlib import ExitStack
from pathlib import Path

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import polymrf as pm

LEVELS = np.array([0, 1, 2], np.float32)  # the mean intensity of each class


def write_sample(path: Path) -> None:
    """Two nested balls, under noise as large as their contrast."""
    x, y, z = da.meshgrid(*[da.linspace(-1, 1, 64, chunks=32)] * 3)
    radius = da.sqrt(x**2 + y**2 + z**2)
    noise = da.random.default_rng(0).normal(0, 0.8, radius.shape, chunks=32)
    (noise + (radius < 0.9) + (radius < 0.5)).astype(np.float32).to_zarr(str(path))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("volume", nargs="?", type=Path, help="by default a sample, written to noisy.zarr")
    parser.add_argument("labels", nargs="?", type=Path, default=Path("labels.zarr"), help="is overwritten")
    parser.add_argument("--scheduler", help="its address; by default a cluster is started on this machine")
    options = parser.parse_args()
    source = (options.volume or Path("noisy.zarr")).resolve()

    with ExitStack() as stack:
        local = {"n_workers": 2, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        client = stack.enter_context(Client(options.scheduler or stack.enter_context(LocalCluster(**local))))
        if options.volume is None and not source.exists():
            write_sample(source)
        unary = (da.from_zarr(str(source))[..., None] - LEVELS) ** 2
        result = pm.relax_blocks(unary, pm.TruncatedLinear(0.5), client)
        result.labels.astype(np.uint8).to_zarr(str(options.labels.resolve()), overwrite=True)
        print(result)
        print(
            "voxels by class:", da.bincount(da.from_zarr(str(options.labels.resolve())).ravel(), minlength=3).compute()
        )
