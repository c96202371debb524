"""The GPU benchmark's own logic. NumPy plays the peers, and no test depends on a time."""

import json
import sys

import numpy as np
import pytest

from bench import gpu as bench
from tests.support.cuda import mock_arrays


@pytest.fixture
def run(libcuda, monkeypatch, capsys):
    from numba import cuda

    def peer(change):
        def prepare(workload, args):
            return bench.on_arrays(change(workload.function), np.array, np.array, lambda: None)

        return prepare

    arrays = mock_arrays.numba_arrays(monkeypatch)
    monkeypatch.setattr(cuda, "to_device", arrays.put)
    monkeypatch.setattr(type(arrays.put(np.ones(1))), "copy_to_host", arrays.get)
    monkeypatch.setattr(bench, "COPY_BYTES", 4096)
    monkeypatch.setattr(bench, "find_spec", lambda name: name != "torch")
    monkeypatch.setitem(bench.CONTENDERS, "cupy", peer(lambda function: function))
    monkeypatch.setitem(bench.CONTENDERS, "jax", peer(lambda function: lambda *args: None))

    def main(*arguments):
        monkeypatch.setattr(sys, "argv", ["gpu", *arguments, "--scale=1e-4", "--seconds=1e-6"])
        return bench.main(), *capsys.readouterr()

    return main


def test_a_run_checks_times_and_reports(run):
    status, printed, table = run("multiply_add", "adam_step", "--json")
    rows = json.loads(printed)["workloads"]
    assert status == 0, table
    assert rows["multiply_add"]["bytes"] == 4 * 8 * 1700
    assert all(min(row["accel"], row["cupy"]) > 0 and "torch" not in row for row in rows.values())
    assert "jax: AssertionError: args[0]" in table  # it wrote nothing
    assert table.count("%*") == 2
    assert "matches NumPy on 2 of 2" in table
    assert "geomean over 2" in table


def test_peers_are_left_out_once_time_is_up(run):
    printed = run("multiply_add", "--minutes=1e-9", "--json")[1]
    assert list(json.loads(printed)["workloads"]["multiply_add"]) == ["bytes", "accel"]


def test_without_a_gpu_it_says_so(run, libcuda, capsys):
    libcuda.has_gpu = False
    with pytest.raises(SystemExit):
        run()
    assert "no GPU can be used" in capsys.readouterr().err
