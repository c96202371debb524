"""Calls of kernels that end up on a GPU: through the dispatcher, the host plan and the driver."""

import ctypes
import gc
import re
import subprocess
import sys
import threading
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from array_api_compat import array_namespace

import accel
from accel import FallbackError, FallbackWarning, GpuUnavailableError, kernel
from accel.measuring.copying import faithful_copy
from accel.serving import gpu as gpu_calls
from bench.gpu_check.array_cases import arrays_of
from lower.cuda import driver, toolchain
from lower.errors import NoCudaLowering
from tests.cuda.conftest import ON_A_GPU
from tests.support.breaks import untraced_sort
from tests.support.cuda import fake_driver, mock_arrays
from tests.support.cuda.mock_arrays import STREAM, cupy
from tests.support.oracle import assert_same

X = np.arange(1000, dtype=np.float32) / 4
LEGACY = driver.CU_STREAM_LEGACY


def axpy(a, x, y):
    return a * x + y


def relax(u, v, steps):
    for _ in range(steps):
        v[1:-1] = (u[2:] + u[:-2]) / 2
        u, v = v, u
    return u, u[1:], u.sum()


def shift(target, source):
    target += source


def gather_after_write(x, at):
    x[0] = -1
    return x[at]


def product(a, b):
    return a @ b + 1


def on_cuda(f, **options):
    return kernel(f, device="cuda", strict=True, **options)


def check(f, *args):
    theirs, ours = faithful_copy(args), faithful_copy(args)
    got = on_cuda(f)(*ours)
    assert_same((f(*theirs), theirs), (got, ours), exact=True)
    return got, ours


# NumPy's arrays, there and back


def test_results_come_back_as_numpy_made_them(gpu):
    grid = X.reshape(25, 40)
    for x in (X, X[::-3], grid.T, grid[1:, 3:-1], X[:0], np.array(X[3]), X.astype(np.int8)):
        got, _ = check(axpy, 2, x, x)
        assert np.isscalar(got) or (got.strides == axpy(2, x, x).strides and got.flags.owndata)


@pytest.mark.parametrize("steps", [2, 3])
def test_written_arguments_come_back_and_keep_their_identity(gpu, steps):
    (whole, part, _), (u, v, _) = check(relax, X**2 % 8, np.zeros_like(X), steps)
    assert whole is (v if steps % 2 else u)
    assert np.shares_memory(part, whole)


def test_arguments_that_overlap_do_so_on_the_gpu(gpu):
    x, z = X.copy(), np.arange(41.0)
    check(shift, x[1:], x[:-1])
    check(shift, x[::2], x[1::2])
    check(shift, z[1:].view(complex), z[:20])


def test_a_bad_index_raises_with_the_writes_before_it_done(gpu):
    x = X.copy()
    with pytest.raises(IndexError):
        on_cuda(gather_after_write)(x, np.array([1, 1000]))
    assert x[0] == -1


def test_a_product_needs_no_library(gpu):
    check(product, np.ones((70, 80)), np.ones((80, 90)))


def test_a_split_function_runs_its_regions_on_the_gpu(libcuda):
    def smooth_spectrum(x):
        y = untraced_sort(x * 2 + 1).real
        return (y[1:] + y[:-1]) / 2

    assert_same(smooth_spectrum(X), kernel(smooth_spectrum, device="cuda")(X))
    assert libcuda.log.count(("launch", LEGACY)) == 2


def test_cpu_tensors_go_there_and_back_too(gpu):
    torch = pytest.importorskip("torch")
    x = torch.arange(10)
    assert torch.equal(on_cuda(axpy)(0.5, x, x), axpy(0.5, x, x))


@pytest.mark.parametrize("has_pools", [True, False])
def test_only_what_is_written_comes_back_and_nothing_stays(libcuda, has_pools):
    libcuda.has_pools = has_pools
    on_cuda(shift)(X.copy(), X)
    steps = [what for what, _ in libcuda.log]
    assert steps == ["upload", "upload", "download", "launch", "download"]
    assert not libcuda.memory


def test_what_the_host_writes_meanwhile_is_kept(libcuda, monkeypatch):
    def f(x):
        x[1:] += 1

    def run_beside_a_writer(*args):
        x[0] = -5
        return run(*args)

    x, run = X.copy(), gpu_calls.host.run
    monkeypatch.setattr(gpu_calls.host, "run", run_beside_a_writer)
    on_cuda(f)(x)
    assert_same(np.r_[np.float32(-5), X[1:] + 1], x, exact=True)


def test_a_variant_that_does_not_fit_copies_nothing(libcuda):
    fast = on_cuda(shift)
    fast(X.copy()[::2], X[::2])
    libcuda.log.clear()
    fast(X.copy(), X)
    assert libcuda.log.count(("upload", LEGACY)) == 2


def test_too_large_an_allocation_raises_memory_error(gpu):
    def table(x):
        return x[:, None, None, None] * x[:, None, None] * x[:, None] * x

    with pytest.raises(MemoryError):
        on_cuda(table)(X)


def test_threads_call_at_once(gpu):
    fast, results = on_cuda(axpy), {}

    def work(k):
        results[k] = fast(float(k), X, X)

    threads = [threading.Thread(target=work, args=(k,)) for k in range(4)]
    for action in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            action(thread)
    assert_same([axpy(k, X, X) for k in range(4)], [results[k] for k in range(4)], exact=True)


def test_auto_leaves_host_arrays_on_the_host(libcuda):
    kernel(axpy)(2.0, X, X)
    assert not libcuda.log


# Caches and failures


def test_cubins_are_kept_on_disk(gpu, cache_dir):
    def counts(**options):
        fast = on_cuda(axpy, **options)
        for _ in range(3):
            assert_same(3 * X, fast(2.0, X, X))
        return fast.cache_info()

    assert counts() == (2, 1, 0, 1, 0)
    assert counts() == (2, 1, 0, 0, 1)
    assert counts(cache=False).compiles == counts(fastmath=True).compiles == 1
    for entry in cache_dir.iterdir():
        entry.write_bytes(entry.read_bytes()[:-1])
    assert counts().compiles == 1


@pytest.mark.parametrize(
    "module, name, error",
    [(gpu_calls, "lower_for_cuda", NoCudaLowering), (toolchain, "ptx", RuntimeError)],
)
def test_what_cannot_be_compiled_runs_in_numpy(libcuda, monkeypatch, module, name, error):
    def fail(*_):
        raise error("out of ideas")

    monkeypatch.setattr(module, name, fail)
    fast, x = kernel(shift, device="cuda", cache=False), X.copy()
    with pytest.warns(FallbackWarning, match="out of ideas") as caught:
        fast(x, X)
        fast(x, X)
    assert len(caught) == 1
    assert_same(3 * X, x)
    with pytest.raises(FallbackError, match="out of ideas"):
        on_cuda(shift, cache=False)(x, X)


def test_another_toolkit_compiles_again(libcuda, cache_dir, monkeypatch):
    on_cuda(axpy)(2.0, X, X)
    monkeypatch.setattr(toolchain, "version", lambda: (99, 0))
    (fast := on_cuda(axpy))(2.0, X, X)
    assert fast.cache_info().compiles == 1


def test_a_gpu_newer_than_the_toolkit_gets_ptx(libcuda, monkeypatch):
    libcuda.capability = 42, 0
    monkeypatch.setattr(fake_driver, "KERNELS", {})
    assert_same(3 * X, on_cuda(axpy, cache=False)(2.0, X, X))
    (image,) = fake_driver.KERNELS
    assert b".target sm_%d%d" % max(toolchain.capabilities()) in image
    assert image.endswith(b"\0")


def test_a_gpu_older_than_the_toolkit_is_named(libcuda):
    libcuda.capability = 3, 5
    with pytest.raises(FallbackError, match=r"does not support this GPU, of .* 3\.5"):
        on_cuda(axpy)(2.0, X, X)


def test_too_many_parameters_are_refused_before_anything_runs(libcuda, monkeypatch):
    monkeypatch.setattr("lower.cuda.pipeline._MOST_PARAMETERS", 3)
    with pytest.raises(FallbackError, match="more than 3 arrays and numbers"):
        on_cuda(axpy)(2.0, X, X + 1)
    assert not libcuda.log


@pytest.mark.parametrize("has_pools", [True, False])
def test_calls_go_on_after_the_context_is_reset(libcuda, has_pools):
    libcuda.has_pools, fast = has_pools, on_cuda(axpy)
    fast(2.0, X, X)
    with driver.Stream(0) as stream:
        survivor = stream.allocate(8)
    libcuda.reset()
    assert_same(3 * X, fast(2.0, X, X))
    survivor.release()
    assert (libcuda.memory, libcuda.retains) == ({}, 1)


def test_the_pool_keeps_memory_between_calls(libcuda):
    on_cuda(axpy)(2.0, X, X)
    assert libcuda.kept_bytes == fake_driver.TOTAL_BYTES // 4


def test_without_a_gpu_the_error_says_so(libcuda):
    libcuda.has_gpu = False
    fast = kernel(axpy, device="cuda")
    for _ in range(2):
        with pytest.raises(GpuUnavailableError, match="CUDA_ERROR_NO_DEVICE"):
            fast(2.0, X, X)


def test_without_a_driver_the_error_says_what_to_install(libcuda, monkeypatch):
    def missing(flags):
        raise RuntimeError("libcuda.so.1: cannot open shared object file")

    monkeypatch.setattr("cuda.bindings.driver.cuInit", missing)
    with pytest.raises(GpuUnavailableError, match=r"libcuda.*nvidia.com/drivers"):
        on_cuda(axpy)(2.0, X, X)


def test_explain_gives_source_and_ptx_with_no_gpu():
    report = on_cuda(axpy).explain(2.0, X, X)
    assert "compiled whole, for a GPU" in str(report)
    assert "numba" in report.code("cuda")
    assert ".target sm_90" in report.code("ptx")
    assert "fma" not in report.code("ptx")
    assert "fma.rn.f32" in kernel(axpy, fastmath=True).explain(2.0, X, X).code("ptx")


def test_the_cpu_path_imports_neither_numba_nor_torch():
    program = """if True:
        import sys, accel, numpy as np
        assert accel.kernel(lambda x: x + 1, strict=True)(np.ones(3)).sum() == 6
        assert not {"numba", "torch", "accel.serving.gpu", "lower.cuda.driver"} & {*sys.modules}
    """
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(accel.__file__).parents[1])


def test_the_stand_in_agrees_with_cuda_h():
    found = (f for d in metadata.distributions() for f in d.files or () if f.name == "cuda.h")
    header = next(f for f in found if f.parts[0] == "nvidia").read_text()
    kinds = {"size_t": ctypes.c_size_t, "CUdeviceptr": ctypes.c_uint64, "unsigned": ctypes.c_uint}
    kinds |= dict.fromkeys(("int", "CUdevice"), ctypes.c_int)
    kinds |= {f"CU{x}_attribute": ctypes.c_int for x in ("device", "pointer", "memPool")}
    for name, parameters in fake_driver.PROTOTYPES.items():
        declared = re.search(rf"^CUresult CUDAAPI {name}\((.*?)\);", header, re.M | re.S)[1]
        types = ["*" if "*" in p else p.split()[0] for p in declared.split(",")]
        wanted = [kinds.get(kind, ctypes.c_void_p) for kind in types]
        assert [ctypes.c_void_p if p is ctypes.c_char_p else p for p in parameters] == wanted, name


# Arrays that are on the GPU already


@pytest.fixture(params=mock_arrays.MOCKS)
def library(request, gpu, monkeypatch):
    if not ON_A_GPU:
        return mock_arrays.MOCKS[request.param](monkeypatch)
    return arrays_of(request.param) or pytest.skip(f"no {request.param} for a GPU is installed")


def test_results_are_of_the_inputs_library(library):
    fast = kernel(axpy, strict=True)
    for data in (X, X, np.asfortranarray(X.reshape(25, 40)), X[:0]):
        x = library.put(data)
        got = fast(2.0, x, x)
        gc.collect()
        assert type(got) is type(x)
        assert_same(3 * data, library.get(got), exact=True)
    assert fast.cache_info()[:3] == (1, 3, 0)
    assert "for a GPU" in str(fast.explain(2.0, x, x))


def test_device_arrays_are_written_in_place(library):
    data = X**2 % 8, np.zeros_like(X)
    u, v = map(library.put, data)
    whole, part, total = kernel(relax, strict=True)(u, v, 3)
    want = relax(*data, 3)
    assert whole is v
    total = total if np.isscalar(total) else library.get(total)[()]
    assert_same(
        (want, data), ((*map(library.get, (whole, part)), total), (library.get(u), library.get(v)))
    )


def test_large_products(library):
    a, b = np.ones((300, 200)), np.arange(200.0 * 260).reshape(200, 260)
    assert_same(product(a, b), library.get(kernel(product, strict=True)(*map(library.put, (a, b)))))


@pytest.mark.parametrize("name", ["cupy", "torch"])
def test_work_goes_to_the_current_stream_with_no_copy(libcuda, monkeypatch, name):
    library = mock_arrays.MOCKS[name](monkeypatch)
    x, a = library.put(X), library.put(np.ones((300, 300)))
    kernel(axpy)(2.0, x, x)
    assert libcuda.log == [("launch", STREAM)]
    assert not libcuda.memory  # the library's allocator gave it
    kernel(product)(a, a)
    assert libcuda.log == [("launch", STREAM)] * 2  # and its matmul did the product


def test_streams_that_arrays_name_are_waited_for_and_then_wait(libcuda, monkeypatch):
    library = mock_arrays.numba_arrays(monkeypatch)
    x, y = library.put(X), library.put(X)
    x.stream = 0x7000
    result = kernel(axpy)(2.0, x, y)
    assert libcuda.log == [("wait", LEGACY, 0x7000), ("launch", LEGACY), ("wait", 0x7000, LEGACY)]
    assert result.__cuda_array_interface__["stream"] == LEGACY
    assert not result.stream  # or numba's copies would not wait
    assert len(libcuda.memory) == 1
    del result
    gc.collect()
    assert not libcuda.memory


def test_pytorchs_lack_of_memory_frees_spares_and_keeps_its_type(libcuda, monkeypatch):
    import torch

    x, attempts = mock_arrays.torch_tensors(monkeypatch).put(X), []
    fast = kernel(axpy, strict=True)
    fast(2.0, x, x)

    def full(*args, **kwargs):
        attempts.append(args)
        raise torch.cuda.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(torch, "empty", full)
    with pytest.raises(torch.cuda.OutOfMemoryError, match="CUDA out of memory"):
        fast(2.0, x, x)
    assert len(attempts) == 2


def gather(x, *, at):
    return x[at]


def test_a_bad_index_into_a_numba_array_raises_index_error(libcuda, monkeypatch):
    put = mock_arrays.numba_arrays(monkeypatch).put
    with pytest.raises(IndexError, match="index 1000 is out of bounds"):
        kernel(gather, strict=True)(put(X), at=put(np.array([1, 1000])))


def test_a_broadcast_numba_array_is_read_by_its_own_strides(libcuda, monkeypatch):
    from numba.cuda.cudadrv.devicearray import DeviceNDArray

    library = mock_arrays.numba_arrays(monkeypatch)
    row = library.put(X)
    rows = DeviceNDArray((3, len(X)), (0, X.itemsize), X.dtype, gpu_data=row.gpu_data)
    got = kernel(axpy, strict=True)(2.0, rows, rows)
    assert_same(np.tile(3 * X, (3, 1)), np.ascontiguousarray(library.get(got)))


@pytest.mark.parametrize("divide", [lambda x: x // 2, lambda x: x % 2, lambda x: divmod(x, 2)])
def test_cupy_floors_floats_itself(libcuda, monkeypatch, divide):
    library, fast = mock_arrays.cupy_arrays(monkeypatch), kernel(divide, strict=True)
    with pytest.raises(FallbackError, match="rounds in a way of its own"):
        fast(library.put(X))
    fast(library.put(np.arange(9)))


def softmax(x):
    xp = array_namespace(x)
    e = xp.exp(x - xp.max(x, axis=-1, keepdims=True))
    return e / xp.sum(e, axis=-1, keepdims=True)


def spellings(x):
    y = cupy.zeros(x.shape, dtype=x.dtype)
    y += np.sqrt(x) * np.sqrt(4.0)
    return cupy.get_array_module(x).where(y > 1, y, 0).T, np.sum(x), x[0, 1]


def test_cupy_takes_its_own_numpys_and_the_standards_spellings(libcuda, monkeypatch):
    library, data = mock_arrays.cupy_arrays(monkeypatch), X.reshape(25, 40)
    x = library.put(data)
    assert_same(softmax(data), library.get(kernel(softmax, strict=True)(x)))
    got = tuple(map(library.get, kernel(spellings, strict=True)(x)))
    y = np.sqrt(data) * np.sqrt(4.0)
    want = np.where(y > 1, y, 0).T.astype("f4"), np.array(data.sum()), data[0, 1, ...]
    assert_same(want, got)
    assert np.shares_memory(got[2], library.get(x))


def plus_new_host_array(x):
    return np.ones(x.shape) + x


@pytest.mark.parametrize("where", ["auto", "cuda"])
def test_host_and_device_arrays_together_get_the_librarys_error(libcuda, monkeypatch, where):
    x, fast = mock_arrays.cupy_arrays(monkeypatch).put(X), kernel(shift, device=where)
    for call in (lambda: fast(X.copy(), x), lambda: kernel(plus_new_host_array, device=where)(x)):
        with pytest.raises(TypeError, match="Unsupported type"):
            call()
    assert not libcuda.log
    fast(X.copy(), X)
    assert fast.cache_info().fallbacks == 1


def test_device_cpu_leaves_gpu_arrays_to_their_library(libcuda, monkeypatch):
    x = mock_arrays.torch_tensors(monkeypatch).put(X)
    assert_same(3 * X, kernel(axpy, device="cpu")(2.0, x, x).numpy())
    assert not libcuda.log
    with pytest.raises(FallbackError, match="on a GPU"):
        kernel(axpy, device="cpu", strict=True)(2.0, x, x)
