"""Lowering one call for CUDA, and running its host plan on a Device with NumPy's arrays."""

import copy
from functools import cached_property

import numpy as np
from numpy.lib.array_utils import byte_bounds

from lower.context import Options
from lower.cuda import host, toolchain
from lower.cuda.device import ALIGNMENT
from lower.cuda.pipeline import lower_for_cuda
from tests.support.oracle import assert_same, run_trace, trace_call


class _Bytes:
    def __init__(self, start, stop):
        shape, data = (stop - start,), (start, False)
        self.__array_interface__ = {"shape": shape, "typestr": "|u1", "data": data, "version": 3}


def run_on(device, program, inputs, parameters):
    """As the interpreter's `run`. The device's copies overlap and are aligned as the inputs."""
    spans = []
    for start, stop in sorted(byte_bounds(array) for array in inputs if array.size):
        if spans and start < spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], stop)
        else:
            spans.append([start, stop])
    copies = []
    for start, stop in spans:
        memory = device.allocate(start % ALIGNMENT + stop - start)
        copies.append((start, stop, memory.address + start % ALIGNMENT, memory))
        device.copy_to_device(copies[-1][2], np.asarray(_Bytes(start, stop)))
    addresses = [
        next((there + at - start for start, stop, there, _ in copies if start <= at < stop), 0)
        for at in (array.ctypes.data for array in inputs)
    ]
    code, values = host.run(program, device, addresses, parameters)
    for start, stop, there, memory in copies:
        device.copy_to_host(np.asarray(_Bytes(start, stop)), there)
        device.free(memory)
    arrays = {value: _fetch(device, value) for value in values if isinstance(value, host.Result)}
    arrays |= {host.Input(k): array for k, array in enumerate(inputs)}
    return code, tuple(v if isinstance(v, np.generic) else arrays[v] for v in values)


def _fetch(device, result):
    strides = [stride * result.dtype.itemsize for stride in result.strides]
    if 0 in result.extents:
        return np.empty(result.extents, result.dtype)
    array = np.ndarray(result.extents, result.dtype, strides=strides)
    device.copy_to_host(array.ravel("K"), result.memory.address)
    return array


class OnCuda:
    def __init__(self, f, *args, **options):
        self.f, self.args = f, args
        self.trace = trace_call(f, *args)
        self.program = lower_for_cuda(self.trace.program, Options(verify=True, **options))

    @cached_property
    def ptx(self):
        return "\n".join(map(toolchain.ptx, self.program.kernels))

    def run(self, device, *args):
        return run_trace(
            self.trace, args, run=lambda _, *given: run_on(device, self.program, *given)
        )

    def check(self, device, *others, **tolerance):
        """It agrees with NumPy, writes included."""
        for args in (self.args, *others):
            theirs, ours = copy.deepcopy(args), copy.deepcopy(args)
            with np.errstate(all="ignore"):
                want = self.f(*theirs), theirs
            assert_same(want, (self.run(device, *ours), ours), **tolerance)
        return self


class Recording:
    """A Device that notes the kernel and the grid of each launch, and counts waits for it."""

    def __init__(self, device):
        self.device = device
        self.kernels, self.grids, self.waits = [], [], 0

    def __getattr__(self, name):
        return getattr(self.device, name)

    def load(self, kernel):
        self.kernels.append(kernel)
        return self.device.load(kernel)

    def launch(self, handle, grid, *rest):
        self.grids.append(grid)
        self.device.launch(handle, grid, *rest)

    def copy_to_host(self, destination, address):
        self.waits += 1
        self.device.copy_to_host(destination, address)
