"""Kernels on Dask arrays, in one process."""

import pickle
import subprocess
import sys
import types
import warnings
from collections import namedtuple

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.special
from dask.blockwise import Blockwise

import accel
from accel import FallbackError, kernel
from accel.dask import tasks
from bench.workloads import fused
from tests.support.dask_checks import (
    check,
    computed,
    lazily,
    plain,
    random_array,
    refuse_to_compute,
)
from tests.support.oracle import assert_same

UNEVEN = ((7, 1, 1, 12, 9), (11, 2, 10))
GAIN = 2.0
WEIGHTS = np.ones(23)


@pytest.fixture
def a():
    return random_array((30, 23), UNEVEN)


def own_tasks(result, name):
    """Those that run compiled code."""
    return [key for key in result.dask if key[0].rpartition("-")[0] == name]


def test_elementwise_code_is_one_blockwise_layer(a):
    def blend(a, row, column, k):
        return np.where(a > 0, a * row, column - a) * k

    result = check(blend, a, random_array(23, UNEVEN[1:], 1), np.ones((30, 1)), 3)
    assert result.chunks == a.chunks
    assert isinstance(result.dask.layers[result.name], Blockwise)
    assert len(own_tasks(result, "blend")) == a.npartitions


def laplace(a):
    return a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:] + a[1:-1, :-2] - 4 * a[1:-1, 1:-1]


def shrinking(a):
    return laplace(laplace(laplace(a)))


def with_borders(a):
    out = np.empty_like(a)
    out[1:-1, 1:-1] = laplace(a)
    out[:, 0], out[:, -1] = 1, 2
    out[0] = out[1]
    out[-1] = 2 * out[-2]
    return out


def periodic(a):
    return np.roll(a, 1, 0) + np.roll(a, -2, 1) - a


def gradient(a):
    return np.gradient(a * a, axis=0)


def time_steps(a):
    for _ in range(3):
        new = a.copy()
        new[1:-1, 1:-1] += 0.1 * laplace(a)
        a = new
    return a


def scalar_loops(a):
    out = np.zeros_like(a)
    for i in range(1, a.shape[0] - 1):
        for j in range(a.shape[1]):
            out[i, j] = a[i + 1, j] - a[i - 1, j] + i
    return out


@pytest.mark.parametrize(
    "stencil", [shrinking, with_borders, periodic, gradient, time_steps, scalar_loops]
)
def test_a_stencil_is_one_task_for_each_chunk_however_small(stencil, a):
    result = check(stencil, a)
    assert len(own_tasks(result, stencil.__name__)) == result.npartitions > 1


def test_windows_and_strides():
    def coarse(a):
        rolling = np.lib.stride_tricks.sliding_window_view(a, 41).max(axis=-1)
        return rolling[::-4] + a[40:].reshape(-1, 4).min(axis=1)

    assert check(coarse, random_array(440, 70)).npartitions > 1


def test_a_chunk_needs_only_its_neighbours():
    def centred(a):
        out = a.copy()
        out[1:-1] = a[2:] - a[:-2]
        out[0], out[-1] = a[1], a[-2]
        return out

    a = random_array(1000, 100)
    result = check(centred, a)
    for block, needed in {0: [0, 1], 5: [4, 5, 6], 9: [8, 9]}.items():
        graph = result.dask.cull({(result.name, block)})
        assert sorted(key[1] for key in graph if key[0] == a.name) == needed


def test_reductions_are_partials_and_a_tree():
    def summary(a):
        return (a * a).sum(initial=5), a.max(axis=1), (a > 7).any(axis=0)

    a = da.from_array(np.random.default_rng(0).integers(-9, 9, (50, 40)), (5, 4))
    total, *_ = check(summary, a)
    assert len(own_tasks(total, "summary")) == a.npartitions + 1  # the last adds `initial`
    assert max(map(len, total.dask.get_all_dependencies().values())) <= 8


def test_reductions_feed_later_passes_and_keep_nans_and_ties():
    def scores(a):
        return (a - np.nanmean(a, axis=0)) / np.nanstd(a), a.argmax(axis=0), a.min(axis=1)

    data = np.random.default_rng(0).integers(0, 3, (30, 23)).astype(np.float32)
    data[[4, 20, 20], [3, 3, 15]] = np.nan
    check(scores, da.from_array(data, UNEVEN), exact=False)


def test_positions_and_extents_are_those_of_the_whole_array(a):
    def placed(a):
        return a / a.size + np.linspace(0, 1, len(a))[:, None] - a[0], a.shape

    check(placed, a)


def test_operands_may_be_chunked_and_laid_out_differently(a):
    data = np.random.default_rng(1).normal(size=(46, 30))
    check(lambda a, b: a - b, a, da.from_array(data, (9, 4))[::-2].T)
    check(lambda a, b: a - b, a, da.broadcast_to(a[0], a.shape))
    check(lambda a, b: a - b, a, a.sum())


def test_returned_views_and_arguments(a):
    def views(a):
        b, z = a + 1, a + 2j * a
        return a, b.T, b[::-2, None, 3], a[1:, 2:9], b.reshape(-1), z.real, z.imag[2:]

    assert check(views, a)[0] is a


def test_arrays_are_found_in_containers_and_returned_in_them(a):
    pair = namedtuple("Pair", "low high")

    def bounds(state, fields):
        return {"pair": pair(state.u - 1, [fields["v"] + 1]), "n": len(state.u)}

    result = lazily(bounds, types.SimpleNamespace(u=a), fields={"v": a})
    (data,) = plain([a])
    assert_same(bounds(types.SimpleNamespace(u=data), {"v": data}), computed(result), exact=True)


COMPILED_WORKLOADS = [
    pair
    for pair in fused.WORKLOADS
    if pair[0] not in (fused.kmeans_assign, fused.heat_step_3d, fused.adam_step)
]


@pytest.mark.parametrize(("function", "inputs"), COMPILED_WORKLOADS, ids=lambda f: f.__name__)
def test_the_fused_workloads(function, inputs):
    def chunked(array):
        return da.from_array(array, [n // 2 + 1 for n in array.shape[:2]] + [*array.shape[2:]])

    args = [chunked(x) if isinstance(x, np.ndarray) else x for x in inputs(0.001)]
    check(function, *args, exact=False)


def scaled(a, shift):
    return a * GAIN * WEIGHTS + shift


def test_a_graph_keeps_the_values_of_when_it_was_built(a, monkeypatch):
    monkeypatch.setitem(globals(), "WEIGHTS", np.ones(23))
    fast, (data,) = kernel(scaled, strict=True), plain([a])
    results = [(fast(a, 1.0), scaled(data, 1.0))]
    monkeypatch.setitem(globals(), "GAIN", 3.0)
    results.append((fast(a, 1.0), scaled(data, 1.0)))
    WEIGHTS[5] = 7
    results.append((fast(a, 1.0), scaled(data, 1.0)))
    results.append((fast(a, -1.0), scaled(data, -1.0)))
    WEIGHTS[:] = np.nan
    got, want = zip(*results, strict=True)
    assert_same(want, computed(got), exact=True)  # in one graph, where equal names would collide


NAMES = """
import sys
import numpy as np
from accel import kernel

@kernel(strict=True)
def f(a):
    return (a[2:] - a[:-2]) / a.sum()

f(np.ones(40))
assert "dask" not in sys.modules and "accel.dask" not in sys.modules
import dask.array as da
print(f(da.arange(40.0, chunks=7)).name)
"""


def test_names_are_the_same_in_every_process_and_dask_is_imported_only_by_the_user(tmp_path):
    def f(a):
        return (a[2:] - a[:-2]) / a.sum()

    (script := tmp_path / "names.py").write_text(NAMES)
    name = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert name.stdout.strip() == lazily(f, da.arange(40.0, chunks=7)).name


def test_one_compilation_serves_all_chunks_sizes_and_copies(cache_dir):
    def smooth(a, k):
        return scipy.special.erf(a[1:] + k * a[:-1])

    tasks.forget()
    for size, chunks in [(50, (1, 30, 19)), (900, 250)]:
        a = random_array(size, (chunks,))
        copy = pickle.loads(pickle.dumps(lazily(smooth, a, size / 1000)))
        assert_same(smooth(computed(a), size / 1000), copy.compute(scheduler="threads"))
    assert [(c.compiles, c.disk_hits) for c in tasks.compilers.values()] == [(1, 0)]
    accel.clear_cache()
    assert not tasks.compilers


def test_numpy_and_dask_calls_may_alternate(a):
    fast, (data,) = kernel(laplace, strict=True), plain([a])
    for _ in range(20):  # long enough for the native entry to take over
        assert type(fast(data)) is np.ndarray
        assert type(fast(a)) is da.Array
    assert fast.cache_info()[:3] == (38, 2, 0)


def writes(a):
    a[0] = 0
    return a


def scans(a):
    return np.cumsum(np.concatenate([a, a]), axis=0)


def multiplies(a):
    return a @ np.ones((23, 50))


def gathers(a):
    return a[np.arange(30) * 7 % 30]


def branches(a):
    return a + 1 if a.sum() > 0 else a - 1


def selects(a):
    return a[a > 0]


def product(a):
    return a.prod()


def uses_dask(a):
    return np.fft.fft((a * 2).rechunk(-1))


def flattens(a):
    return a.reshape(-1) + 1


def prints(a):
    print(end="")
    return (a * 2 + 1) ** 2


REFUSED = [
    (prints, "print"),
    (writes, "it writes to a"),
    (scans, "dependent steps"),
    (multiplies, "matmul"),
    (gathers, "gathers|checks its data"),
    (branches, "branches on the data"),
    (selects, "depends on the data|steps"),
    (product, "must keep its order"),
    (uses_dask, "rechunk"),
    (flattens, "reshapes a along a chunked axis"),
]


@pytest.mark.parametrize(("function", "reason"), REFUSED, ids=[f.__name__ for f, _ in REFUSED])
def test_anything_else_runs_undecorated(function, reason, a):
    fast = kernel(function)
    assert_same(computed(function(a.copy())), computed(fast(a.copy())), exact=True)
    assert fast.cache_info().fallbacks == 1
    with pytest.raises(FallbackError, match=reason) as error:
        kernel(function, strict=True)(a)
    assert error.value.filename == __file__
    explanation = fast.explain(a)
    assert explanation.reason == error.value.reason
    assert "runs undecorated on the Dask arrays" in str(explanation)
    assert f"line {error.value.line}" in str(explanation)


def test_a_kernel_with_pins_runs_undecorated(a):
    pinned = kernel(lambda a: a * 2 + 1, schedule={"result": accel.spatial(1, 4)})
    assert "map_blocks" in pinned.explain(a).reason
    assert pinned(a).name == (a * 2 + 1).name


def test_explain_tells_of_passes_and_halos_and_computes_nothing(a):
    def normalised(a):
        edges = laplace(laplace(a))
        return edges / edges.max()

    with dask.config.set(scheduler=refuse_to_compute):
        explanation = kernel(normalised).explain(a)
    text = str(explanation)
    assert explanation.reason is None
    assert (
        "Pass 1: 15 tasks; reads a with a halo, in all, of 4 x 4; partials and a tree for" in text
    )
    assert "Pass 2" in text and "Pass 3" not in text
    assert explanation.code("llvm").count("normalised_pass_") == 2


def test_arrays_that_cannot_be_described_run_undecorated(a):
    def double(a):
        return a * 2

    for array, reason in [
        (a[a > 0], "unknown chunk sizes"),
        (da.ma.masked_less(a, 0), "MaskedArray"),
        (a[:0], "empty"),
        (a.astype(object), "dtype object"),
    ]:
        assert kernel(double)(array).name == double(array).name
        with pytest.raises(FallbackError, match=reason):
            lazily(double, array)


def test_errors_in_shapes_and_numbers_are_raised_by_the_call(a):
    def add(a, b, k):
        if k < 0:
            raise KeyError(f"{k} is negative")
        return a + b

    fast = kernel(add, strict=True)
    fast(a, a, 1)
    with pytest.raises(KeyError, match="-1 is negative"):
        fast(a, a, -1)
    with pytest.raises(ValueError, match="broadcast"):
        fast(a, a[1:], 1)


def test_a_chunk_that_is_not_what_its_array_declares_is_an_error(a):
    for lie in (lambda x: x[:-1], lambda x: x.astype(np.float32), np.ma.array):
        for function in (laplace, lambda a: a + 1):
            result = lazily(function, a.map_blocks(lie, meta=a._meta))
            with pytest.raises((ValueError, TypeError), match="Dask array"):
                computed(result)


def test_floating_point_errors_come_from_real_elements_only():
    def ratio(a):
        inverse = np.sqrt(1 / a)
        out = np.zeros_like(a)
        out[1:-1] = inverse[2:] / inverse[:-2]
        return out

    def quiet(a):
        with np.errstate(divide="ignore"):
            return np.log(a)

    with warnings.catch_warnings(action="error"):
        check(ratio, da.arange(1.0, 41.0, chunks=7))
        check(quiet, da.zeros(20, chunks=7))
    result = lazily(ratio, da.arange(40.0, chunks=7))
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        computed(result)
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        computed(result)


def test_a_worker_whose_compiler_fails_uses_numpy(a, monkeypatch):
    def fail(*args):
        raise RuntimeError("no code")

    monkeypatch.setattr(tasks, "_loaded", {})
    monkeypatch.setattr(tasks.Compiler, "executable", fail)
    with pytest.warns(accel.errors.FallbackWarning, match="no code"):
        assert_same(laplace(computed(a)), computed(kernel(laplace)(a)), exact=True)
    with pytest.raises(FallbackError, match="no code"):
        dask.compute(lazily(laplace, a))
