"""`relax_blocks` against exact optima and one machine, and on workers that spill or die."""

import logging
import os
import signal
import sys
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

import polymrf as pm
from polymrf.blocks import cluster, rounds
from polymrf.errors import MissingPackageError

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

K = 4
TABLE = np.random.default_rng(0).random((K, K))
RISING = np.where(np.tri(K, k=-1), np.inf, TABLE)  # no label may fall along an axis
COSTS = {
    "potts": pm.Potts(0.4),
    "repulsive": pm.Potts(-0.3),
    "linear": pm.TruncatedLinear(0.3, 2),
    "quadratic": pm.TruncatedQuadratic(0.15, 5),
    "scaled": pm.Scaled(TABLE, 0.7),
    "table": TABLE,
    "forbidding": RISING,
}
CHUNKS = {
    "chain": ((3, 1, 5), (K,)),
    "uneven": ((2, 3), (1, 0, 3), (1, K - 1)),
    "thin": ((1, 1, 1), (4,), (K,)),
    "volume": ((1, 1), (2, 1), (2,), (K,)),
    "single": ((3,), (1,), (3,), (K,)),
}


@contextmanager
def connected(**options):
    local = {"host": "127.0.0.1", "protocol": "tcp://", "worker_dashboard_address": "127.0.0.1:0"}
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    settings = {"n_workers": 2, "threads_per_worker": 1, "silence_logs": logging.CRITICAL, **local, **options}
    with distributed.LocalCluster(**settings) as workers, distributed.Client(workers, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="module")
def client():
    with connected(processes=False, memory_limit=None) as client:
        yield client


@pytest.fixture
def raw_bounds(monkeypatch):
    """Every round's own bound, before the best is kept or compared with a labelling."""
    found, ascend = [], rounds.Rounds.ascend
    monkeypatch.setattr(rounds.Rounds, "ascend", lambda self: found.append(ascend(self)) or found[-1])
    return found


def model_of(unary, cost):
    model = pm.Model()
    x = model.add_variables(unary.shape[:-1], unary.shape[-1])
    model.add_unary(x, unary)
    if isinstance(getattr(cost, "weight", None), list):
        for axis, weight in enumerate(cost.weight):
            edges = np.column_stack([np.delete(x, -1, axis).ravel(), np.delete(x, 0, axis).ravel()])
            model.add_pairwise(edges, replace(cost, weight=np.asarray(weight).ravel()))
    else:
        model.add_pairwise(pm.grid_edges(x), cost)
    return model


def noise(*shape, seed=0):
    return np.random.default_rng(seed).random((*shape, K))


def checked(client, unary, chunks, cost, **options):
    """Run, and check that the energy is that of the labels."""
    array, model = da.from_array(unary, chunks), model_of(unary, cost)
    result = pm.relax_blocks(array, cost, client, **options)
    labels = client.compute(result.labels).result()
    assert labels.shape == unary.shape[:-1] and labels.dtype == np.int64
    assert result.energy == pytest.approx(model.energy(labels), rel=1e-13)
    assert result.gap == result.energy - result.bound >= 0
    return result, model


@pytest.mark.parametrize(
    ("cost", "layout"),
    [(cost, layout) for i, cost in enumerate(COSTS) for j, layout in enumerate(CHUNKS) if (i + j) % 2 == 0],
)
def test_no_round_passes_the_optimum(client, raw_bounds, cost, layout):
    rng = np.random.default_rng([list(COSTS).index(cost), list(CHUNKS).index(layout)])
    unary = rng.normal(size=[sum(sizes) for sizes in CHUNKS[layout]]) / 2
    unary[..., 1:][rng.random(unary[..., 1:].shape) < 0.15] = np.inf
    result, model = checked(client, unary, CHUNKS[layout], COSTS[cost], max_iterations=10)
    assert max(raw_bounds) <= pm.solve(model).energy
    assert result.bound >= pm.relax(model, method="trws").bound - 0.1


@pytest.mark.parametrize("offset", [0, 1e9, -1e15])
def test_a_closed_gap_stays_on_its_side(client, raw_bounds, offset):
    unary = noise(40) + offset
    result, model = checked(client, unary, (20, K), pm.Potts(0.7), tolerance=0)
    assert max(raw_bounds) <= pm.solve(model).energy
    assert result.gap <= 1e-9 + 1e-13 * abs(offset)


@pytest.mark.parametrize(
    ("unary", "cost"),
    [
        (noise(48, 48).astype(np.float32), pm.Potts(0.25)),
        ((20 * noise(16, 12, 12)).astype(np.uint8), pm.TruncatedLinear(1, 2)),
        (np.where(noise(48, 48, seed=1) < 0.05, 1e9, noise(48, 48)), pm.Potts(0.2)),
    ],
    ids=["float32", "integers", "penalties"],
)
def test_it_matches_one_machine(client, raw_bounds, unary, cost):
    result, model = checked(client, unary, (len(unary) // 2, unary.shape[1] // 2, *unary.shape[2:]), cost)
    reference = pm.relax(model, method="trws")
    assert reference.bound * (1 - 1e-4) <= max(raw_bounds) <= reference.energy
    assert result.energy <= reference.energy * (1 + 1e-3)
    assert result.labels.numblocks[:2] == (2, 2)


@pytest.mark.parametrize("cost", [pm.Potts(), pm.Scaled(TABLE)], ids=["potts", "scaled"])
def test_weights_by_edge(client, raw_bounds, cost):
    rng, shapes = np.random.default_rng(1), [(3, 1, 5), (4, 0, 5), (4, 1, 4)]
    cost = replace(cost, weight=[da.from_array(rng.uniform(-0.2, 0.8, shape), 2) for shape in shapes])
    result, model = checked(client, noise(4, 1, 5), ((1, 3), 1, (2, 3), K), cost)
    assert max(raw_bounds) <= pm.solve(model).energy <= result.bound + 0.1


@pytest.mark.parametrize(("shape", "chunks"), [((1, 3), -1), ((1, 1, 1), -1), ((2, 2, 1), 1), ((2, 3), 1)])
def test_the_smallest_grids(client, shape, chunks):
    result, model = checked(client, np.random.default_rng(0).random(shape), chunks, pm.Potts(0.1))
    assert result.bound == pytest.approx(pm.solve(model).energy, rel=1e-4)


def test_an_infeasible_grid(client):
    unary = noise(4, 4)
    unary[3, 2] = np.inf
    result = pm.relax_blocks(da.from_array(unary, (2, 2, K)), pm.Potts(), client)
    assert (result.bound, result.energy, result.gap, result.labels) == (np.inf, np.inf, 0, None)


@pytest.mark.parametrize(
    ("options", "reason", "count"),
    [
        ({"time_limit": 0}, "time_limit", 1),
        ({"max_iterations": 3, "threads": 2, "progress": True}, "max_iterations", 3),
        ({"callback": lambda row: row.iteration == 2}, "callback", 2),
        ({"callback": lambda _: signal.raise_signal(signal.SIGINT)}, "interrupt", 1),
    ],
)
def test_every_stop_leaves_an_answer(client, options, reason, count):
    result, _ = checked(client, noise(24, 24), (12, 12, K), pm.Potts(0.4), **options)
    assert (result.stopped_by, len(result.history)) == (reason, count)
    assert result.traffic == count * 2 * 48 * K * 8


def test_a_round_can_be_cut_short(client, monkeypatch):
    def interrupting(self, futures, on_look):
        if seen:
            signal.raise_signal(signal.SIGINT)
            on_look()
        return gather(self, futures, on_look)

    seen, gather = [], cluster.Cluster.gather
    monkeypatch.setattr(cluster.Cluster, "gather", interrupting)
    result, _ = checked(client, noise(24, 24), (12, 12, K), pm.Potts(0.4), callback=seen.append)
    assert (result.stopped_by, result.bound) == ("interrupt", seen[0].bound)


def test_bad_input_is_named(client):
    unary, holed, weights = da.from_array(noise(4, 4), 2), noise(4, 4), [np.ones((3, 4)), np.ones((4, 3))]
    holed[3, 2, 1] = weights[1][2, 1] = np.nan
    for arguments, message in [
        ((da.from_array(holed, 2), pm.Potts(), client), r"unary\[3, 2, 1\] is NaN"),
        ((unary - np.inf, pm.Potts(), client), r"unary\[0, 0, 0\] is -inf"),
        ((unary, pm.Potts(weights), client), r"weight\[1\]\[2, 1\] is NaN"),
        ((noise(4, 4), pm.Potts(), client), "must be a Dask array"),
        ((unary[0, 0], pm.Potts(), client), "shape grid"),
        ((unary * 1j, pm.Potts(), client), "real numbers"),
        ((unary, pm.Potts(np.ones(24)), client), "one Dask array for each axis"),
        ((unary, pm.TruncatedLinear(1, np.ones(24)), client), "one cap"),
        ((unary, np.ones((24, K, K)), client), r"one \(K, K\) table"),
        ((unary, np.ones((3, 3)), client), "shape"),
        ((unary, pm.Potts(), None), "client must be"),
    ]:
        with pytest.raises(pm.InputError, match=message):
            pm.relax_blocks(*arguments)


def test_without_dask(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(MissingPackageError, match="pip install"):
        pm.relax_blocks(None, pm.Potts(), None)


def test_workers_exchange_only_faces(client):
    def sent():
        return sum(worker.transfer_outgoing_bytes_total for worker in client.cluster.workers.values())

    unary, totals = da.from_array(noise(256, 128), (64, 64, K)), []
    pm.relax_blocks(unary, pm.Potts(0.4), client, max_iterations=5, callback=lambda _: totals.append(sent()))
    assert 0 < np.diff(totals).max() < 64 * 64 * K * 4


def test_a_run_that_spills():
    # Only what Dask holds counts against the limit, as these workers share this process.
    unlimited = {f"distributed.worker.memory.{share}": False for share in ("spill", "pause", "terminate")}
    unary, spilled = noise(64, 64), []
    with dask.config.set(unlimited), connected(processes=False, memory_limit=12_000) as client:

        def note(_):
            spilled.append(sum(worker.data.spilled_total.memory for worker in client.cluster.workers.values()))

        result, _ = checked(client, unary, (32, 32, K), pm.Potts(0.3), max_iterations=5, callback=note)
    with connected(processes=False, memory_limit=None) as client:
        in_memory, _ = checked(client, unary, (32, 32, K), pm.Potts(0.3), max_iterations=5)
    assert min(spilled) > 2 * 64 * 63 * K * 4
    assert (result.bound, result.energy) == (in_memory.bound, in_memory.energy)


@pytest.mark.parametrize("task", ["load", "ascend", "label", "between rounds"])
def test_a_worker_leaves_for_good(monkeypatch, raw_bounds, task):
    def leave():
        if len(client.nthreads()) == 2:
            client.sync(client.cluster.scheduler.remove_worker, address=min(client.nthreads()), stimulus_id="test")

    def leaving(self, function, *arguments, **options):
        if getattr(function, "__name__", "") == task and (task == "load" or len(raw_bounds) >= 3):
            leave()
        return submit(self, function, *arguments, **options)

    submit = cluster.Cluster.map
    monkeypatch.setattr(cluster.Cluster, "map", leaving)
    with connected(processes=False, memory_limit=None) as client:
        callback = (lambda row: leave() if row.iteration == 3 else None) if task == "between rounds" else None
        result, model = checked(client, noise(24, 24), (12, 24, K), pm.Potts(0.2), callback=callback)
        assert len(client.nthreads()) == 1
    reference = pm.relax(model, method="trws")
    assert reference.bound * (1 - 1e-4) <= result.bound <= max(raw_bounds) <= reference.energy


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_killed_workers_cost_only_time(raw_bounds):
    def signal_workers(row):
        workers = sorted(client.run(os.getpid, on_error="ignore").values())
        if row.iteration == 1:  # as a terminal does at Ctrl-C
            os.kill(workers[0], signal.SIGINT)
        if row.iteration == 3:
            assert workers == first
            os.kill(workers[0], signal.SIGKILL)

    unary, cost = noise(48, 48), pm.Potts(0.25)
    with connected() as client:
        first = sorted(client.run(os.getpid).values())
        result, model = checked(client, unary, (24, 24, K), cost, callback=signal_workers)
        reference = pm.relax(model, method="trws")
        assert reference.bound * (1 - 1e-4) <= max(raw_bounds) <= reference.energy
        assert result.energy <= reference.energy * (1 + 1e-3)

        os.kill(first[1], signal.SIGKILL)  # the labels outlive a worker too
        assert model.energy(client.compute(result.labels).result()) == pytest.approx(result.energy)
