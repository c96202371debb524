"""The benchmark's own logic. Stand-ins play the peers, and no test depends on a time."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from bench import chart, measure, render, report, roofline, sampling, suite, sweep, targets
from bench.contenders import Entry
from bench.peers.porting import with_globals
from bench.workloads import fused
from tests.support import ROOT

MULTIPLY_ADD = suite.WORKLOADS["multiply_add"]


def run(module, *args):
    command = [sys.executable, "-m", module, *map(str, args)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def test_a_run_reports_each_figure_and_renders(tmp_path):
    done = run("bench", "multiply_add", "--scale=0.001", "--seconds=0.01", "--peers=none", "--json")
    assert done.returncode == 0, done.stderr
    assert "fused: matches NumPy: 1 of 1" in done.stderr
    row = json.loads(done.stdout)["workloads"]["multiply_add"]
    assert list(row["contenders"]) == ["numpy", "accel", "accel-1-thread"]
    assert all(min(own["median"], own["samples"]) > 0 for own in row["contenders"].values())
    assert {"first_call", "cached_first_call", "peak_bytes"} <= set(row["contenders"]["accel"])
    assert row["roofline"]["moved_bytes"] == 3 * row["roofline"]["new_bytes"] == 3 * 8 * 17_000

    (tmp_path / "run.json").write_text(done.stdout)
    done = run("bench.render", tmp_path / "run.json", "--chart", tmp_path / "chart.svg")
    assert done.stdout.count("| multiply_add |") == 4, done.stderr
    assert "multiply_add" in ElementTree.parse(tmp_path / "chart.svg").getroot().itertext()


@pytest.mark.parametrize(("given", "told"), [("sofmax", "softmax"), ("--peers=jacks", "jax")])
def test_an_unknown_name_lists_the_known_ones(given, told):
    done = run("bench", given)
    assert done.returncode == 2
    assert told in done.stderr


def test_a_wrong_result_is_reported_and_not_timed(monkeypatch):
    monkeypatch.setitem(measure.CONTENDERS, "accel", lambda *_: Entry(lambda a, b, c: a * b))
    row = measure.check_and_time(MULTIPLY_ADD, measure.Settings(0.0001, 0))
    assert "median" not in row["contenders"]["accel"]
    assert "accel FAILED: AssertionError: result differs" in report.row("multiply_add", row)
    results = {"machine": {"cores": 2}, "workloads": {"multiply_add": row}}
    assert "UNMET         fused: matches NumPy: 0 of 1" in targets.as_text(results)


@pytest.fixture
def with_peer(monkeypatch, tmp_path):
    """Measures a workload with this entry as jax's, and returns jax's figures."""
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr(measure, "import_peer", lambda name: None)
    monkeypatch.setattr(measure, "version", lambda library: "1")

    def measured(entry, workload=MULTIPLY_ADD):
        monkeypatch.setitem(measure.CONTENDERS, "jax", lambda *_: entry)
        settings = measure.Settings(0.0001, 0, ("jax",), tmp_path)
        return measure.check_and_time(workload, settings)["contenders"]["jax"]

    return measured


def test_a_peer_keeps_its_cold_time_from_the_first_run(with_peer):
    cold, warm = (with_peer(Entry(fused.multiply_add, port=True)) for _ in range(2))
    assert warm["port"]
    assert warm["first_call"] == cold["first_call"]
    assert "cached_first_call" in warm.keys() - cold.keys()


def test_a_refusal_is_remembered_but_a_broken_port_is_not(with_peer):
    assert "ZeroDivisionError" in with_peer(Entry(lambda *_: 1 / 0, port=True))["failure"]
    refusal = with_peer(Entry(lambda *_: 1 / 0))
    assert list(refusal) == ["refused"]
    assert with_peer(Entry(fused.multiply_add)) == refusal


def test_a_peer_must_match_dtypes_and_writes(with_peer):
    assert "float32" in with_peer(Entry(lambda a, b, c: np.float32(a * b + c)))["failure"]
    assert "args[0]" in with_peer(Entry(lambda *_: None), suite.WORKLOADS["adam_step"])["failure"]


def test_a_peer_may_return_scalars_as_arrays():
    got = sampling.typed_like((1, {"k": np.float32(2)}), [np.array(3), {"k": np.array(4.0)}])
    assert got == (3, {"k": 4})
    assert (type(got[0]), type(got[1]["k"])) == (int, np.float32)


def test_contenders_take_turns_and_never_see_earlier_writes():
    seen = []

    def writer(name):
        def call(a):
            seen.append((name, a[0]))
            a += 1

        return sampling.Call(Entry(call), (np.zeros(1),), mutates=True)

    samples = sampling.sample({name: writer(name) for name in "ab"}, seconds=0)
    assert min(map(len, samples.values())) >= 3
    assert {value for _, value in seen} == {0}
    assert "ba" in "".join(name for name, _ in seen)


def test_the_sweep_starts_at_eight_elements_and_skips_repeats():
    points = sweep.sweep(MULTIPLY_ADD, sweep.SCALES[:2])
    assert [point["elements"] for point in points] == [8, 170]
    assert all(min(point["numpy"], point["accel"]) > 0 for point in points)
    assert len(sweep.sweep(suite.WORKLOADS["oscillator_rhs"], sweep.SCALES)) == 1


@pytest.mark.parametrize("name", ["multiply_add", "adam_step"])
def test_the_largest_size_is_checked_whether_or_not_it_is_copied(name):
    usual = suite.WORKLOADS[name]
    small = replace(usual, inputs=lambda scale: usual.inputs(scale * 1e-5))
    assert [point.get("failure") for point in sweep.sweep(small, (1, 10))] == [None, None]


def made_up(**medians):
    contenders = {k: {"median": t, "spread": 0, "port": k == "jax"} for k, t in medians.items()}
    return {"set": "fused", "contenders": contenders}


def test_targets_and_tables_use_the_best_peer_of_each_workload():
    rows = {
        "gelu": made_up(numpy=40, accel=1, jax=8, torch=20),
        "softmax": made_up(numpy=20, accel=2, jax=9, torch=1),
    }
    sizes = {
        "0.1": {"elements": 8, "numpy": 1e-6, "accel": 2e-6},
        "1.0": {"elements": 80, "numpy": 1e-5, "accel": 1.3e-5},
    }
    machine = {"cores": 2, "cpu": "<some>"}
    parts = {"workloads": rows, "missing": ["halide"]}, {"sweep": {"gelu": sizes}}
    results = render.merged({"machine": machine, **part} for part in parts)
    found = {target.aim: target[1:] for target in targets.check(results)}
    assert found["fused: geomean at least 10x NumPy"] == ("20.00x over 2 of the 16", True)
    assert found["fused: geomean at least 2x the best peer"][0].startswith("2.00x")
    assert found["fused: none under 0.9x the best peer"] == ("softmax 0.50x", False)
    assert found["programs: none under 0.9x the best peer"] == ("", None)
    assert targets.sweep(results)[1:] == ("1 slow of 2 sizes (gelu at 80)", False)
    text = render.markdown(results)
    assert "| gelu | 40 s ±0% | 1 s ±0% | 8 s ±0% † | 20 s ±0% | 40.00x | 8.00x |" in text
    assert "| gelu | 8 to 80 | 0.5x | **0.769x** |" in text
    assert "Missing peers: halide" in text
    assert len(ElementTree.fromstring(chart.svg(results)).findall("{*}circle")) == 2 + 4


def test_runs_at_different_scales_do_not_merge():
    with pytest.raises(ValueError, match="different scales"):
        render.merged({"machine": {}, "scale": scale} for scale in (1, 2))


def test_the_roofline_names_real_workloads():
    assert {*roofline.MEMORY_BOUND, *roofline.COMPUTE_BOUND} <= set(suite.WORKLOADS)


def test_rebinding_a_global_reaches_helpers_and_spares_the_module():
    args = fused.black_scholes_inputs(0.0001)
    helper_only = type(
        "Spy", (), {"__getattr__": lambda _, k: 0 if k == "where" else getattr(np, k)}
    )
    with pytest.raises(TypeError, match="not callable"):
        with_globals(fused.black_scholes, np=helper_only())(*args)
    assert fused.np is np
