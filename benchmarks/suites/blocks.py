"""`relax_blocks` against TRW-S on one machine; by block count; beyond the workers' memory; and with a killed worker."""

import logging
import math
import os
import signal
import time
import warnings

import dask.array as da
import numpy as np
import psutil
from distributed import Client, LocalCluster
from scipy import ndimage

import polymrf as pm
from benchmarks.harness import report
from benchmarks.workloads import yardstick

WORKER_MEMORY = 450e6


def local_cluster(**options):
    quiet = {
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        "silence_logs": logging.CRITICAL,
    }
    return LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **quiet, **options)


def blobs(shape, labels):
    rng = np.random.default_rng(0)
    truth = ndimage.gaussian_filter(rng.normal(size=(*shape, labels)), [3] * len(shape) + [0]).argmax(axis=-1)
    return ((truth[..., None] != np.arange(labels)) + rng.normal(size=(*shape, labels))).astype(np.float32)


def grids():
    stereo = yardstick.stereo(1, 32)
    yield "volume", blobs((128, 128, 128), 4), pm.Potts(0.5), 64
    yield "stereo", stereo.unary.reshape(500, -1, 32), pm.TruncatedLinear(stereo.weight.mean(), stereo.cap), (250, 371)
    yield "noise", np.random.default_rng(0).random((768, 768, 5)), pm.Potts(0.3), 384


def chunked(unary, sides):
    return da.from_array(unary, (*np.broadcast_to(sides, unary.ndim - 1).tolist(), -1), name=False)


def processor_seconds():
    """Count the client, the scheduler, which is in its process, and the workers."""
    return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))


def one_machine(unary, cost, **options):
    started, model = time.process_time(), pm.Model()
    variables = model.add_variables(unary.shape[:-1], unary.shape[-1])
    model.add_unary(variables, unary)
    model.add_pairwise(pm.grid_edges(variables), cost)
    return pm.relax(model, method="trws", threads=1, **options), time.process_time() - started


def shortfalls(result, reference):
    return {
        "rounds": len(result.history),
        "bound short by": (reference.bound - result.bound) / abs(reference.bound),
        "energy over by": (result.energy - reference.energy) / abs(reference.energy),
    }


def side_by_side(client, name, unary, cost, sides):
    corner = unary[(slice(0, 128 if unary.ndim == 3 else 32),) * (unary.ndim - 1)]  # to load the kernels
    one_machine(corner, cost, max_iterations=2)
    pm.relax_blocks(chunked(corner, len(corner) // 2), cost, client, max_iterations=2)
    reference, seconds = one_machine(unary, cost)
    array, started = chunked(unary, sides), processor_seconds()
    result = pm.relax_blocks(array, cost, client)
    spent = processor_seconds() - started
    times = {"one machine (s)": seconds, "blocks (s)": spent, "times as much": spent / seconds}
    return {"grid": f"{name} {unary.shape}", "blocks": array.npartitions, **shortfalls(result, reference), **times}


def sent_bytes(client):
    return sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())


def by_block_count(client, unary, cost, reference):
    for count in 1, 2, 3, 4:
        array, sent, started = chunked(unary, len(unary) // count), sent_bytes(client), processor_seconds()
        result = pm.relax_blocks(array, cost, client)
        rounds = len(result.history)
        yield {
            "blocks": array.npartitions,
            **shortfalls(result, reference),
            "faces (MB a round)": result.traffic / rounds / 1e6,
            "between workers (MB a round)": (sent_bytes(client) - sent) / rounds / 1e6,
            "processor (s)": processor_seconds() - started,
        }


def with_a_kill(client, unary, cost, reference):
    def kill(row):
        if row.iteration == when:
            os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)

    for when in None, 4:
        result = pm.relax_blocks(chunked(unary, len(unary) // 2), cost, client, callback=kill)
        yield {"killed after round": when, **shortfalls(result, reference), "seconds": result.seconds}


def beyond_memory(side=32, counts=(7, 7, 6), labels=32):
    """Messages count as one int32 for each edge and label, without momentum. Both rounds end in labels."""
    shape = tuple(side * count for count in counts)
    edges = sum(math.prod(shape) // length * (length - 1) for length in shape)
    unary = da.random.default_rng(0).integers(0, 256, (*shape, labels), np.uint8, chunks=(side, side, side, -1))
    with local_cluster(memory_limit=WORKER_MEMORY) as cluster, Client(cluster) as client:
        workers = set(client.nthreads())
        result = pm.relax_blocks(unary, pm.Potts(2), client, tolerance=1e-2, max_iterations=2)
        lost = len(workers - set(client.nthreads()))
    yield {
        "grid": unary.shape,
        "messages (GB)": 4 * edges * labels / 1e9,
        "workers' limit (GB)": 2 * WORKER_MEMORY / 1e9,
        "rounds": len(result.history),
        "stopped by": result.stopped_by,
        "gap": result.gap / result.energy,
        "workers lost": lost,
        "seconds": result.seconds,
    }


def run():
    warnings.filterwarnings("ignore", "Sending large graph")  # both sides start from an array in memory
    with local_cluster() as cluster, Client(cluster) as client:
        report("Processor time beside one machine", (side_by_side(client, *grid) for grid in grids()))
        problem = blobs((96, 96, 96), 4), pm.Potts(0.5)
        reference = one_machine(*problem)[0]
        report("A volume of 96³ with 4 labels, by block count", by_block_count(client, *problem, reference))
        report("The same in 8 blocks, with a killed worker", with_a_kill(client, *problem, reference))
    report("A volume beyond the workers' memory", beyond_memory())
