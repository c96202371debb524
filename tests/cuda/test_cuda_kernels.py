"""What the generated kernels are like: their launches, their PTX and their barriers."""

import re
from dataclasses import replace

import numpy as np
import pytest

from bench.suite import WORKLOADS
from lower.cuda import host, toolchain
from lower.cuda.ranges import Ranges
from lower.layout.register import local, spatial
from tests.support.compiled import data
from tests.support.cuda.on_host import HostDevice
from tests.support.cuda.running import OnCuda, Recording
from tests.support.oracle import assert_same

F32 = np.float32
softmax = WORKLOADS["softmax"].function


class Idle(HostDevice):
    """It compiles and runs nothing, so arrays may be of any size."""

    def allocate(self, size):
        return super().allocate(0)

    def load(self, kernel):
        return kernel

    def launch(self, handle, *rest):
        self.launches.append(handle)


def launched(f, *args, device, **tolerance):
    OnCuda(f, *args).check(device := Recording(device), **tolerance)
    return device


def ptx_of(device):
    return "\n".join(map(toolchain.ptx, dict.fromkeys(device.kernels)))


def multiply_add(a, b):
    return a * b + 2.5


def test_elementwise_code_has_wide_accesses_narrow_indices_and_no_contraction(device):
    ptx = ptx_of(launched(multiply_add, *data(2, 3000, dtype=F32), device=device, exact=True))
    assert len(re.findall(r"ld\.global\S*\.v4\.f32", ptx)) == 2
    assert "st.global.v4.f32" in ptx
    assert "mul.rn.f32" in ptx
    assert not re.search(r"fma|\.f64|setp\S*64|mul\.lo\.s64", ptx)


def test_an_array_that_starts_anywhere_is_read_one_element_at_a_time(device):
    a = data(3001, dtype=F32)
    compiled, device = OnCuda(multiply_add, a[1:], a[:-1]), Recording(device)
    assert_same(multiply_add(a[1:], a[:-1]), compiled.run(device, a[1:], a[:-1]), exact=True)
    assert len(re.findall(r"ld\.global\S*\.v4\.f32", ptx_of(device))) == 1


@pytest.mark.parametrize("name", ["gelu", "softmax", "layer_norm", "unsharp_mask", "adam_step"])
def test_float32_workloads_are_one_launch_without_float64(name, device):
    workload = WORKLOADS[name]
    device = launched(workload.function, *workload.inputs(0.012), device=device, by_norm=True)
    assert len(device.kernels) == 1
    assert not re.search(r"\w\.f64", ptx_of(device))


def test_a_mean_is_divided_in_float64_only_if_float32_cannot_hold_the_count():
    program = OnCuda(lambda a: a.mean(axis=1), data(20, 30, dtype=F32)).program
    for n, in_float64 in (30, False), (2**24 + 1, True):
        host.run(program, device := Idle(), [0], [20, n, n, 1])
        assert ("div.rn.f64" in toolchain.ptx(device.launches[-1])) == in_float64


def test_a_short_row_is_reduced_by_shuffles_and_a_long_one_also_through_shared_memory(device):
    short, long = (
        ptx_of(launched(lambda a: a.sum(axis=1), data(9, n, dtype=F32), device=device, exact=True))
        for n in (300, 3000)
    )
    assert "shfl.sync.bfly" in short
    assert "shfl.sync.bfly" in long
    assert "bar.sync" not in short
    assert "bar.sync" in long


def test_rows_too_long_for_shared_memory_use_global_scratch(device):
    compiled, device = OnCuda(softmax, data(9, 40, dtype=F32)), Recording(device)
    compiled.check(device, *[(data(9, n, dtype=F32),) for n in (2048, 20_001)], by_norm=True)
    assert ["ld.shared.v4" in toolchain.ptx(k) for k in device.kernels[1:]] == [True, False]


def test_a_sum_has_the_same_bits_whatever_the_order_of_blocks_and_threads():
    a = np.random.default_rng(0).standard_normal(300_001).astype(F32)
    compiled = OnCuda(lambda a: a.sum(), a)
    first, second = (compiled.run(HostDevice(backwards=order), a) for order in (False, True))
    assert first == second
    assert abs(first - a.sum(dtype=float)) < 1e-7 * np.abs(a).sum()


def reductions(a):
    return a.sum(axis=0), a.max(axis=1), a.min(axis=(0, 2)), a.argmax(axis=2), (a > 7.8).any()


@pytest.mark.parametrize(("dtype", "order"), [("f8", "C"), ("i2", "F")])
def test_reductions_along_any_axes(dtype, order, device):
    a = np.asarray(data(11, 37, 150, dtype=dtype), order=order)
    launched(reductions, a, device=device, exact=True)


def test_a_nan_wins_a_reduction_across_warps_and_blocks(device):
    a = data(9000)
    a[7777] = np.nan
    launched(lambda a: (a.max(), a.min(), np.nanmax(a)), a, device=device, exact=True)


def transposed_sum(a, b):
    return a + b.T


def test_a_transposition_meets_each_bank_of_shared_memory_once(device):
    args = data(70, 100, dtype=F32), data(100, 70, dtype=F32)
    (kernel,) = launched(transposed_sum, *args, device=device, exact=True).kernels
    # Run the kernel's own integer arithmetic on the numbers of one warp's threads.
    scope = {"add": np.add, "mul": np.multiply, "shr": np.right_shift, "both": np.bitwise_and}
    scope |= {"np": np, "to_int32": np.int32}
    source = re.sub(r"cuda\.(thread|block)Idx\.x", "np.arange(32, 64)", kernel.source)
    for line in source.splitlines():
        called = re.fullmatch(r" *\w+ = (\w+)[.(].*", line)
        if (
            called
            and called[1] in scope
            and {*re.findall(r"\b[avr]\d+", line.split("=")[1])} <= {*scope}
        ):
            exec(line.strip(), scope)
    start = re.search(r"(v\d+) = start_of", kernel.source)[1]
    tile = re.search(rf"(p\d+) = pointer_to_float32\({start}\)", kernel.source)[1]
    accesses = re.findall(rf"(load|store)\({tile}, (\w+),", kernel.source)
    assert {kind for kind, _ in accesses} == {"load", "store"}
    for _, position in accesses:
        assert len(set(scope[position] % 32)) == 32


def blur(a):
    rows = np.sqrt(a[:-2] + a[1:-1] + a[2:])
    return rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]


@pytest.mark.parametrize(
    ("f", "args"),
    [
        (transposed_sum, (data(70, 100), data(100, 70))),
        (lambda a: a.sum(axis=1), (data(9, 3000),)),
        (blur, (data(40, 150),)),
    ],
)
def test_removing_the_first_barrier_is_caught(f, args):
    class Tampering(HostDevice):
        def load(self, kernel):
            assert "cuda.syncthreads()" in kernel.source
            source = kernel.source.replace("cuda.syncthreads()", "pass", 1)
            return super().load(replace(kernel, source=source))

    compiled = OnCuda(f, *args).check(HostDevice())
    with pytest.raises(AssertionError, match="values differ"):
        compiled.check(Tampering())


def test_indices_are_64_bits_wide_only_when_they_have_to_be():
    program = OnCuda(lambda a: a[1:, 1:] - a[:-1, :-1], data(20, 30)).program
    for n, kind in (30, "int32"), (44_000, "int32"), (47_000, "int64"):
        host.run(program, device := Idle(), [0], [n, n, n, 1])
        assert device.launches[0].signature[-1] == kind


def test_kernels_with_64_bit_indices_give_the_same(device, monkeypatch):
    monkeypatch.setattr(Ranges, "fit", lambda self, values: False)
    device = launched(lambda a: (blur(a), a.sum(axis=0)), data(40, 150), device=device)
    assert all("int64" in kernel.signature for kernel in device.kernels)


def test_another_layout_gives_other_code_and_the_same_result(device):
    args = data(2, 50, 70)
    usual = OnCuda(transposed_sum, args[0], args[1].T.copy())
    pinned = OnCuda(usual.f, *usual.args, pin=lambda s: spatial(8, 8) * local(2, 1))
    assert pinned.program.source != usual.program.source
    pinned.check(device, exact=True)
