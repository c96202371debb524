"""The least that must work on every system. These are few, since CI runs them under emulation."""

import math
import re
import signal
import threading
import warnings

import numpy as np
import pytest

import accel
from accel import kernel
from lower.cpu import host, linking, system
from tests.support import ROOT
from tests.support.oracle import assert_same


def test_the_example_in_the_readme(tmp_path):
    source = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)[1]
    definition = source[: re.search(r"^def .*\n(?:(?: .*)?\n)+", source, re.M).end()]
    script, scope = tmp_path / "example.py", {}
    script.write_text(definition, "utf-8")
    exec(compile(definition, script, "exec"), scope)
    heat = scope["heat"]
    for _ in range(20):  # enough to reach the native entry
        assert heat(np.eye(260), 4) == heat.__wrapped__(np.eye(260), 4)
    assert heat.cache_info().fallbacks == 0


def quotients(x, y):
    return x / y + 1


def test_threads_warnings_and_the_disk_cache(cache_dir):
    x, y = np.arange(2e6), np.ones(2_000_000)
    first, second = kernel(quotients, strict=True), kernel(quotients, strict=True)
    accel.set_num_threads(3)
    try:
        with warnings.catch_warnings(action="error"):
            assert_same(x + 1, first(x, y), exact=True)
        y[-1] = 0  # in a worker's share
        with pytest.warns(RuntimeWarning, match="divide by zero"):
            assert second(x, y)[-1] == np.inf
    finally:
        accel.set_num_threads(None)
    assert (second.cache_info().compiles, second.cache_info().disk_hits) == (0, 1)


def test_calls_into_numpy_and_the_c_library():
    def f(a, x):
        return np.linalg.solve(a, np.arcsinh(a[0])), np.exp(a[1]), math.sin(x), np.int64(x % 0.3)

    a = np.random.default_rng(0).random((5, 5)) + np.eye(5)
    assert_same(f(a, 0.7), kernel(f, strict=True)(a, 0.7))


def test_ctrl_c():
    @kernel(strict=True)
    def spin(x, turns):
        for _ in range(turns):
            x = x * 0.5 + 1.0
        return x

    assert spin(2.0, 1000) == 2.0
    threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        spin(2.0, 10**15)
    assert spin.cache_info().fallbacks == 0


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("IS_KNOWN", False, "cannot compile for this platform"),
        (
            "make_executable",
            lambda pages: False,
            "does not let this process make memory executable",
        ),
    ],
    ids=["unknown", "refused"],
)
def test_with_an_obstacle_numpy_runs_at_once(monkeypatch, name, value, reason):
    monkeypatch.setattr(system, name, value)
    monkeypatch.setattr(host, "obstacle", host.obstacle.__wrapped__)
    monkeypatch.setattr("tracer.python.trace", lambda *_: pytest.fail("it was traced"))
    f = kernel(quotients)
    with pytest.warns(accel.FallbackWarning, match=reason) as caught:
        assert [f(np.ones(3, dtype), 2).sum() for dtype in "fdi"] == [4.5] * 3
    assert len(caught) == 1
    with pytest.raises(accel.FallbackError, match=reason):
        kernel(quotients, strict=True)(np.ones(3), 2)


def test_many_kernels_link_beside_a_large_array(monkeypatch):
    """The array pushes new mappings out of the reach of old ones. Its pages are never touched."""

    def f(x):
        return np.arcsinh(x) * 1.5

    loads, load = [], linking.load
    monkeypatch.setattr(linking, "load", lambda *args: loads.append(args) or load(*args))
    x, compiled = np.arange(9.0), kernel(f, strict=True, cache=False)
    compiled(x)
    libraries = [load(*loads[0]) for _ in range(10)]
    large = np.empty(6 << 30, np.uint8)
    libraries += [load(*loads[0]) for _ in range(2000)]
    assert len({library.address("kernel") for library in libraries}) == 2010
    assert_same(f(x), kernel(f, strict=True, cache=False)(x))
    del large
