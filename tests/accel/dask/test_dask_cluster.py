"""Kernels on a real cluster: worker processes on loopback."""

import logging
import os
import signal
import threading

import dask.array as da
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster

from accel import kernel
from tests.support.oracle import assert_same

# Uneven, and some are smaller than the halo.
CHUNKS = ((40, 1, 2, 50, 1, 26), (45, 2, 43))
DATA = np.random.default_rng(0).normal(size=(120, 90))


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    settings = {"ACCEL_CACHE_DIR": str(tmp_path_factory.mktemp("cache")), "ACCEL_NUM_THREADS": "4"}
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
        env=settings,
    )
    with cluster, Client(cluster, set_as_default=False, timeout=120) as client:
        yield client


def smooth(a):
    for _ in range(3):
        new = a.copy()
        new[1:-1, 1:-1] = (a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:] + a[1:-1, :-2]) / 4
        a = new
    return a


def compiles_and_disk_hits():
    from accel.dask.tasks import compilers

    return np.sum([(0, 0), *((c.compiles, c.disk_hits) for c in compilers.values())], axis=0)


def on(client, worker, result):
    return client.compute(result, workers=[worker]).result()


def test_workers_compile_once_and_share_the_disk_cache(client):
    def sharpen(a, amount):
        return a[3:-3, 3:-3] + amount * (a[6:, 6:] - a[:-6, :-6])

    fast, before = kernel(sharpen, strict=True), client.run(compiles_and_disk_hits)
    for number, worker in enumerate(before):
        data = DATA + number  # or Dask might find the other worker's result
        for amount, chunks in [(0.5, CHUNKS), (2.0, (70, 50))]:
            result = fast(da.from_array(data, chunks), amount)
            assert_same(sharpen(data, amount), on(client, worker, result), exact=True)
    after = client.run(compiles_and_disk_hits)
    assert [tuple(after[worker] - before[worker]) for worker in before] == [(1, 0), (0, 1)]


def test_results_equal_numpys(client):
    def analyse(a, weights):
        anomaly = np.tanh(a) * weights - a.mean(axis=0)
        return anomaly, anomaly.argmax(), np.diff(anomaly, 4, axis=0).std()

    a, weights = da.from_array(DATA, CHUNKS), np.linspace(1, 2, 90)
    results = kernel(analyse, strict=True)(a, weights)
    got = tuple(client.gather(client.compute(results)))
    assert_same(analyse(DATA, weights), got, by_norm=True)
    assert_same(smooth(DATA), client.compute(kernel(smooth, strict=True)(a)).result(), exact=True)


def native_threads():
    return psutil.Process().num_threads() - threading.active_count()


def test_a_task_starts_no_threads(client):
    @kernel(strict=True)
    def heavy(a):
        return (np.sin(a) ** a).sum()

    worker, before = next(iter(client.run(native_threads).items()))
    on(client, worker, heavy(da.full(4_000_000, 0.5, chunks=2_000_000)))
    assert client.run(native_threads)[worker] == before
    # The same work does start them when it is no chunk of a Dask array.
    client.submit(lambda: heavy(np.full(2_000_000, 0.5)), workers=[worker]).result()
    assert client.run(native_threads)[worker] > before


def test_a_worker_may_be_killed_in_the_middle_of_a_run(client, tmp_path):
    def die_once(block, block_id=None):
        if block_id == (3, 1) and not (tmp_path / "victim").exists():
            (tmp_path / "victim").write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)  # the worker that runs this task
        return block

    fast, workers = kernel(smooth, strict=True), client.run(os.getpid)
    halfway = fast(da.from_array(DATA + 1, CHUNKS))
    result = fast(halfway.map_blocks(die_once, meta=halfway._meta))
    assert_same(smooth(smooth(DATA + 1)), client.compute(result).result(), exact=True)
    assert int((tmp_path / "victim").read_text()) in workers.values()
