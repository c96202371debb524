"""The stand-in GPU does what a GPU does, and catches what it claims to."""

import textwrap

import numpy as np
import pytest

from lower.cuda import toolchain
from tests.support.cuda.on_host import DeviceFault, HostDevice, Source

PRELUDE = """
import math
from numba import cuda, float32, int32, types, uint8, uint32
from numba.cuda.extending import intrinsic
from llvmlite import ir

@intrinsic
def words(typing, pointer):
    def emit(context, builder, signature, arguments):
        return builder.bitcast(arguments[0], ir.IntType(32).as_pointer())
    return types.CPointer(int32)(pointer), emit

@intrinsic
def clear_16_bytes(typing, pointer, at):
    def emit(context, builder, signature, arguments):
        vector = ir.VectorType(ir.IntType(32), 4)
        place = builder.bitcast(builder.gep(arguments[0], arguments[1:]), vector.as_pointer())
        builder.store(ir.Constant(vector, None), place, align=16)
        return context.get_dummy_value()
    return types.void(pointer, at), emit

@intrinsic
def count(typing, pointer):
    def emit(context, builder, signature, arguments):
        return builder.atomic_rmw("add", arguments[0], ir.IntType(32)(1), "monotonic")
    return int32(pointer), emit

def k(memory, n):
    a = words(memory)
    t = cuda.threadIdx.x
    i = cuda.blockIdx.x * cuda.blockDim.x + t
"""


def source(body, threads=128):
    text = PRELUDE + textwrap.indent(textwrap.dedent(body), "    ")
    return Source("k", text, threads, ("*", "int32"))


def run(body, data, n=0, grid=1, shared_bytes=0, device=None):
    device, data = device or HostDevice(), np.array(data, np.int32)
    memory = device.allocate(data.nbytes)
    device.copy_to_device(memory.address, data)
    device.launch(device.load(source(body)), grid, 128, shared_bytes, [memory.address, n])
    device.copy_to_host(data, memory.address)
    return data


ROTATE = """
s = cuda.shared.array({size}, int32)
for step in range(2):
    s[t] = a[i]
    {first}
    a[i] = s[(t + n) & 127]
    {second}
"""
BARRIER = "cuda.syncthreads()"


@pytest.mark.parametrize("size", [128, 0], ids=["static", "dynamic"])
def test_barriers_order_shared_memory(size):
    body = ROTATE.format(size=size, first=BARRIER, second=BARRIER)
    data = np.arange(384).reshape(3, 128)
    assert (run(body, data, 5, 3, 512 - 4 * size) == np.roll(data, -10, 1)).all()


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("first, second", [("pass", BARRIER), (BARRIER, "pass")])
def test_a_missing_barrier_gives_a_wrong_answer(first, second, backwards):
    body = ROTATE.format(size=128, first=first, second=second)
    got = run(body, np.arange(128), 5, device=HostDevice(backwards))
    assert (got != np.roll(np.arange(128), -10)).any()


LANE = np.arange(256) % 32
WARP_OPERATIONS = {
    "cuda.shfl_sync(-1, a[i], n)": np.arange(256) - LANE + 3,
    "cuda.shfl_up_sync(-1, a[i], n)": np.arange(256) - 3 * (LANE >= 3),
    "cuda.shfl_down_sync(-1, a[i], n)": np.arange(256) + 3 * (LANE < 29),
    "cuda.shfl_xor_sync(-1, cuda.shfl_xor_sync(-1, a[i], n), 8)": np.arange(256) ^ 11,
    "cuda.ballot_sync(-1, i < n)": 7 * (np.arange(256) < 32),
    "cuda.any_sync(-1, i < n) + 2 * cuda.all_sync(-1, i > n)": 1 + (np.arange(256) >= 32),
}


@pytest.mark.parametrize("expression", WARP_OPERATIONS)
def test_warp_operations(expression):
    got = run(f"a[i] = {expression}", np.arange(256), 3, grid=2)
    assert (got == WARP_OPERATIONS[expression]).all()


def test_atomics_local_arrays_and_libdevice():
    body = """
    own = cuda.local.array(4, float32)
    own[t & 3] = math.log2(float32(n))
    count(a)
    a[1] = int32(own[t & 3])
    """
    assert run(body, [0, 0], 64, grid=3).tolist() == [384, 6]


@pytest.mark.parametrize(
    "body, n, message",
    [
        ("a[t + n] = 0", 1, "thread 127: an access of 4 bytes .* out of bounds"),
        ("a[t + n] = 0", -1, "thread 0: .* out of bounds"),
        ("a[t] = a[t + n]", 2**30, "out of bounds"),
        ("clear_16_bytes(memory, n)", 512, "16 bytes .* out of bounds"),
        ("clear_16_bytes(memory, n)", 4, "misaligned"),
        ("cuda.shared.array(127, int32)[t] = 0", 0, "out of bounds"),
        ("cuda.shared.array(0, int32)[t] = 0", 0, "out of bounds"),
        (f"if t & 1: {BARRIER}\nelse: a[t] = cuda.shfl_sync(-1, t, 0)", 0, "shuffle"),
    ],
)
def test_faults_are_caught_and_the_device_lives_on(body, n, message):
    with pytest.raises(DeviceFault, match=message):
        run(body, np.zeros(128), n)
    assert (run("a[t + n] = 0", np.ones(128)) == 0).all()


def test_freed_memory_and_host_memory_are_out_of_bounds():
    device, host = HostDevice(), np.zeros(128, np.int32)
    freed = device.allocate(512)
    device.free(freed)
    for address in (freed.address, host.ctypes.data):
        with pytest.raises(DeviceFault, match="out of bounds"):
            device.launch(device.load(source("a[t + n] = 0")), 1, 128, 0, [address, 0])


def test_contraction_is_off_unless_asked_for():
    kernel = source("x = float32(a[t]); a[t] = int32(x * x + float32(n))")
    exact = toolchain.ptx(kernel)
    assert "fma" not in exact
    assert "mul.rn.f32" in exact  # without .rn, ptxas would be free to contract
    assert "fma.rn.f32" in toolchain.ptx(kernel, fastmath=True)


@pytest.mark.parametrize("capability, shared", [((8, 0), 512), ((9, 0), 1024 + 512)])
def test_the_assembler_reports_what_a_kernel_uses(capability, shared):
    body = ROTATE.format(size=128, first=BARRIER, second=BARRIER)
    binary = toolchain.binary(source(body), capability)
    assert binary.cubin.startswith(b"\x7fELF")
    assert (binary.entry, binary.spilled_bytes, binary.shared_bytes) == ("k", 0, shared)
    assert 0 < binary.registers < 32


def test_spills_are_counted():
    loads = "".join(f"v{j} = a[t + {j} * n]\n" for j in range(100))
    stores = "".join(f"a[t + {j} * n] = v{99 - j}\n" for j in range(100))
    assert toolchain.binary(source(loads + stores, threads=1024)).spilled_bytes > 0
