"""Faults and properties that only a whole process can show."""

import sys

import pytest

LOADED = """
    def loaded(*names):
        return [name for name in names if name in sys.modules]
"""


def test_importing_loads_no_compiler(run_script):
    source = LOADED + "    print(loaded('llvmlite', 'numba', 'tracer', 'lower.cpu'))"
    assert run_script(source) == ["[]"]


def test_a_second_process_compiles_nothing(run_script, cache_dir):
    source = """
    from lower.cpu import host

    @kernel(strict=True)
    def f(x):
        return np.arcsinh(x).sum() + (x * 2).max()

    x = np.arange(100.0)
    print(all(np.isclose(f(x), f.__wrapped__(x)) for _ in range(20)), *f.cache_info()[3:])
    print(len(loaded("lower.pipeline", "lower.cpu.emit")))
    print("Target(" in host.identity() or not loaded("lower.cpu.llvm", "lower.cpu.runtime.pool"))
    print(type(f.__call__).__name__)
    """
    assert run_script(LOADED + source)[:4] == ["True", "1", "0", "2"]
    native = "builtin_function_or_method"
    assert run_script(LOADED + source) == ["True", "0", "1", "0", "True", native]


@pytest.mark.parametrize(
    ("fault", "outcome"),
    [
        ("from lower.cpu.entry import self_test; self_test.passes = lambda: False", ["0", "0"]),
        ("from lower.cpu import elf; elf._MAGIC = b'other'", ["1", "20"]),
        ("from lower.cpu.native import capi, words; words.FINDERS.clear()", ["1", "20"]),
        ("from lower.cpu.native import capi; capi.ALIGNED = 1 << 20", ["1", "20"]),
    ],
    ids=["no entry", "cannot link", "no runtime", "other layout"],
)
def test_other_platforms_give_the_same_answers(run_script, fault, outcome):
    source = f"""
    import warnings
    {fault}
    f = kernel(lambda x: x * 2 + 1)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert all(f(np.full(9, k)).sum() == 18 * k + 9 for k in range(20))
    print(len(caught), f.cache_info().fallbacks)
    """
    assert run_script(source) == outcome


def test_fork_during_a_compile_and_after_parallel_work(run_script):
    source = """
    import os, threading

    def f(x):
        return (np.sqrt(x) * 2).max()

    def compile_many():
        for dtype in ("f4", "i2", "i4", "i8", "u4", "u8"):
            kernel(f, cache=False)(np.ones(9, dtype))

    fast, x = kernel(f, strict=True), np.full(3_000_000, 4.0)
    fast(x)
    thread = threading.Thread(target=compile_many)
    thread.start()
    for _ in range(3):
        if not (child := os.fork()):
            os._exit(int(fast(x) + kernel(f, cache=False, strict=True)(x.astype("f4"))))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    thread.join()
    print(fast(x))
    """
    assert run_script(source, ACCEL_NUM_THREADS="3") == ["8", "8", "8", "4.0"]


def test_spawned_workers_take_kernels_from_main(run_script):
    source = """
    import multiprocessing

    @kernel(strict=True)
    def f(x):
        return (x * 2).sum()

    if __name__ == "__main__":
        f(np.ones(9))
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(*pool.map(f, [np.ones(9), np.ones(20)]))
    """
    assert run_script(source) == ["18.0", "40.0"]


def test_cloudpickle_carries_kernels_out_of_main(run_script, tmp_path):
    pytest.importorskip("cloudpickle")
    path = str(tmp_path / "kernels.pickle")
    run_script(f"""
    import cloudpickle
    GAIN = 3.0

    @kernel
    def helper(x):
        return x * GAIN

    @kernel(fastmath=True)
    def f(x, turns=1):
        return f(helper(x), turns - 1) if turns else x.sum()

    f(np.ones(9))
    with open({path!r}, "wb") as file:
        cloudpickle.dump(f, file)
    """)
    assert run_script(f"""
    import pickle
    with open({path!r}, "rb") as file:
        g = pickle.load(file)
    print(g(np.ones(9)), g.__qualname__, g.options.fastmath)
    """) == ["27.0", "f", "True"]


def test_exit_with_live_workers_and_a_running_daemon(run_script):
    source = """
    import threading

    @kernel(strict=True)
    def f(x, turns):
        for _ in range(turns):
            x = np.sqrt(x) + 1
        return x

    def keep_calling():
        while True:
            f(x, 3)
            started.set()

    x, started = np.ones(1_000_000), threading.Event()
    f(x, 2)
    threading.Thread(target=f, args=(x, 10**12), daemon=True).start()
    threading.Thread(target=keep_calling, daemon=True).start()
    print(started.wait())
    """
    assert run_script(source, ACCEL_NUM_THREADS="3") == ["True"]


def test_ctrl_c_stops_endless_loops_and_frees_their_arrays(run_script):
    source = """
    import signal, threading, tracemalloc

    @kernel(strict=True)
    def arrays(x, limit):
        while x[0] < limit:
            x = np.sqrt(x) + 1
        return x

    @kernel(strict=True)
    def scalars(x, limit):
        y = x[0]
        while y < limit:
            y = y * 0.5 + 1
        return y

    x = np.ones(1_000_000)
    for f in (arrays, scalars):
        f(x, 1.5)
        tracemalloc.start()
        try:
            threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
            f(x, 9.0)
        except KeyboardInterrupt:
            print(tracemalloc.get_traced_memory()[0] < x.nbytes)
        tracemalloc.stop()
    """
    assert run_script(source, ACCEL_NUM_THREADS="3") == ["True", "True"]


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_the_thread_count_is_obeyed(run_script):
    source = """
    import os

    f, x = kernel(lambda x: np.sqrt(x) / 3, strict=True), np.ones(8_000_000)
    before = len(os.listdir("/proc/self/task"))
    for count in (None, 3):
        accel.set_num_threads(count)
        f(x)
        print(len(os.listdir("/proc/self/task")) - before)
    """
    assert run_script(source, ACCEL_NUM_THREADS="1") == ["0", "2"]
