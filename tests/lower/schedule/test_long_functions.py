"""Long functions compile, or run in NumPy with one warning that names a limit."""

import os
import subprocess
import sys

import pytest
from numpy.testing import assert_allclose

from accel import FallbackError, FallbackWarning, kernel
from bench.compile_time import SHAPES, inputs, long_function


def assert_agrees(fast):
    assert_allclose(fast(*inputs()), fast.__wrapped__(*inputs()), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "operations"),
    [*[(name, 300) for name in SHAPES], ("temporaries", 2000), ("elements", 2000)],
)
def test_it_compiles(name, operations):
    assert_agrees(kernel(long_function(SHAPES[name], operations), strict=True, cache=False))


@pytest.mark.parametrize(
    ("name", "operations", "limit"),
    [
        ("updates", 1300, "1,200 loops and array statements"),
        ("branches", 1500, "400 arrays are chosen"),
    ],
)
def test_it_names_the_limit(name, operations, limit, any_effort):
    fast = kernel(long_function(SHAPES[name], operations), cache=False)
    with pytest.warns(FallbackWarning, match=f"limit: more than {limit}") as caught:
        assert_agrees(fast)
        assert_agrees(fast)
    assert len(caught) == 1


def test_strict_kernels_and_reports_name_the_limit():
    function = long_function(SHAPES["updates"], 1300)
    with pytest.raises(FallbackError, match="limit: more than 1,200"):
        kernel(function, strict=True, cache=False)(*inputs())
    assert "limit: more than 1,200" in str(kernel(function).explain(*inputs()))


FIRST_CALL = """
import threading, numpy as np, accel
{}
assert accel.kernel(lambda x: x + 1, strict=True, cache=False)(np.ones(3)).tolist() == [2, 2, 2]
assert threading.active_count() == 1 and threading.stack_size() == 0
"""
NO_THREADS = """
def refuse(self): raise RuntimeError("can't start new thread")
threading.Thread.start = refuse
"""


@pytest.mark.parametrize("preamble", ["", NO_THREADS], ids=["threads", "no threads"])
def test_the_first_compilation_leaves_no_thread_behind(preamble, tmp_path):
    (script := tmp_path / "first_call.py").write_text(FIRST_CALL.format(preamble))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, script], check=True, env=environment)
