"""joblib, multiprocessing and threadpoolctl."""

import os
import subprocess
import sys
import textwrap

import pytest

from lower.cpu import runtime, system

HEAD = """
import os
import numpy as np
"""
KERNEL = """
from accel import kernel

@kernel(strict=True)
def energy(x, k):
    return (x * x * k).max()

x = np.arange(300_000.0)
"""


@pytest.fixture
def run(tmp_path):
    def run(*parts):
        (tmp_path / "job.py").write_text("".join(map(textwrap.dedent, parts)))
        command = [sys.executable, "-W", "error::UserWarning", tmp_path / "job.py"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.splitlines()

    return run


def test_multiprocessing(run):
    source = """
    import multiprocessing

    def counts():
        return energy.cache_info()

    if __name__ == "__main__":
        want = [energy(x, k) for k in range(4)]
        for method in "fork", "spawn":
            with multiprocessing.get_context(method).Pool(1) as pool:
                same = pool.starmap(energy, [(x, k) for k in range(4)]) == want
                info = pool.apply(counts)
            print(method, same, info.hits + info.misses, info.misses)
        print(info.compiles, info.disk_hits)
    """
    assert run(HEAD, KERNEL, source) == ["fork True 8 1", "spawn True 4 1", "0 1"]


def test_joblib(run):
    source = """
    from joblib import Memory, Parallel, delayed

    def look(x):
        import accel, threadpoolctl
        pools = threadpoolctl.ThreadpoolController().select(user_api="accel").info()
        return type(x).__name__, pools[0]["num_threads"] <= int(os.environ["OMP_NUM_THREADS"])

    want = [energy.__wrapped__(x, k) for k in range(6)]
    print(Parallel(2, "threading")(delayed(energy)(x, k) for k in range(6)) == want)
    with Parallel(2) as parallel:  # its workers get large arrays as memmaps
        print(parallel(delayed(energy)(x, k) for k in range(6)) == want)
        print(*parallel([delayed(look)(x)])[0])

    remembered = Memory(os.path.dirname(__file__), verbose=0).cache(energy)
    print(remembered(x, 1) == remembered(x, 1) == want[1], sum(energy.cache_info()[:2]))
    """
    assert run(HEAD, KERNEL, source) == ["True", "True", "memmap True", "True 7"]


@pytest.mark.skipif(sys.platform != "linux", reason="threads are counted in /proc")
@pytest.mark.parametrize("imports", ["accel, threadpoolctl", "threadpoolctl, accel"])
def test_threadpoolctl_sees_and_limits_the_pool(run, imports):
    source = """
    def pool():
        (ours,) = [p for p in threadpoolctl.threadpool_info() if p["user_api"] == "accel"]
        return ours["num_threads"]

    def threads_started():
        before = len(os.listdir("/proc/self/task"))
        for _ in range(5):
            energy(large, 2.0)
        return len(os.listdir("/proc/self/task")) - before

    large = np.ones(4_000_000)
    accel.set_num_threads(3)
    print(pool(), type(threadpoolctl.__loader__).__name__)
    with threadpoolctl.threadpool_limits(1):
        print(pool(), threads_started())
    with threadpoolctl.threadpool_limits(1, "blas"):
        print(pool())
    with threadpoolctl.threadpool_limits(2, "accel"):
        print(pool(), threads_started())
    print(pool())
    """
    expected = ["3 SourceFileLoader", "1 0", "3", "2 1", "3"]
    assert run(HEAD, f"import {imports}", KERNEL, source) == expected


@pytest.mark.parametrize(
    ("ours", "openmp", "threads"), [("", "2", 2), ("", "64", 8), ("5", "1", 5), ("", "4,2", 4)]
)
def test_omp_num_threads_lowers_the_default(monkeypatch, ours, openmp, threads):
    monkeypatch.setattr(system, "usable_cores", lambda: 8)
    monkeypatch.setitem(os.environ, "ACCEL_NUM_THREADS", ours)
    monkeypatch.setitem(os.environ, "OMP_NUM_THREADS", openmp)
    assert runtime._default_threads() == threads
