"""CuPy, PyTorch and numba with their arrays on the GPU that runs on the host.

Each has `put` and `get`, to and from NumPy. numba and PyTorch are the real ones, with their few
calls to the driver replaced. CuPy cannot make an array without one, so it is imitated.
"""

import sys
from types import ModuleType, SimpleNamespace

import numpy as np

from accel.interop.remote import Interface
from lower.cuda.device import Strided
from tests.support.cuda.on_host import HostMemory, view

STREAM = 0x5000  # the current one, in CuPy and PyTorch


def exposed(interface):
    """The NumPy array over the memory that a CUDA Array Interface describes."""
    dtype, shape = np.dtype(interface["typestr"]), interface["shape"]
    strides = interface["strides"] or np.empty(shape, dtype).strides
    steps = tuple(stride // dtype.itemsize for stride in strides)
    return view(Strided(interface["data"][0], dtype, shape, steps))


def _getter():
    """It does not copy, so it keeps each array alive."""
    kept = []
    return lambda array: kept.append(array) or exposed(array.__cuda_array_interface__)


def placed(array):
    """A copy's memory, and its interface."""
    array = np.array(array, order="K")
    memory = HostMemory(array.nbytes)
    interface = Interface(memory.address, array.dtype, array.shape, array.strides)
    exposed(interface.__cuda_array_interface__)[...] = array
    return memory, interface.__cuda_array_interface__


def numba_arrays(monkeypatch):
    from numba import cuda
    from numba.cuda import api
    from numba.cuda.cudadrv import devices

    monkeypatch.setattr(api, "current_context", lambda: None)
    monkeypatch.setattr(devices, "get_context", lambda *_: None)
    monkeypatch.setattr(
        cuda, "from_cuda_array_interface", api.from_cuda_array_interface.__wrapped__
    )

    def put(array):
        memory, interface = placed(array)
        return cuda.from_cuda_array_interface(interface, memory)

    return SimpleNamespace(put=put, get=_getter())


def torch_tensors(monkeypatch):
    """CPU tensors that lie in the GPU's memory, and are taken for its own."""
    import torch

    from accel.interop import torch_tensors

    kept, empty = [], torch.empty

    def put(array):
        kept.append(memory := placed(array))
        return torch.from_numpy(exposed(memory[1]))

    def allocate(size, dtype, device):
        return put(np.zeros(size, np.uint8)) if size else empty(0, dtype=dtype)

    library = torch_tensors.GpuTensors(torch.device("cuda", 0))
    library.device = torch.device("cpu")
    monkeypatch.setattr(torch_tensors, "library_of", lambda tensor: library)
    monkeypatch.setattr(torch, "empty", allocate)
    monkeypatch.setattr(
        torch, "as_tensor", lambda x, device: torch.from_numpy(exposed(x.__cuda_array_interface__))
    )
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: SimpleNamespace(cuda_stream=STREAM))
    return SimpleNamespace(put=put, get=torch.Tensor.numpy)


class _Pointer:
    def __init__(self, memory, ptr):
        self.memory, self.ptr = memory, ptr

    def __add__(self, offset):
        return _Pointer(self.memory, self.ptr + offset)


class _Device:
    def __init__(self, ordinal):
        self.id = ordinal


class ndarray:
    __module__ = "cupy"
    device = _Device(0)
    T = ndim = shape = dtype = sum = max = mean = __len__ = None  # the tracer asks the class

    def __init__(self, shape, dtype, memptr, strides):
        self.shape, self.dtype, self.data, self.strides = shape, dtype, memptr, strides

    def __array_ufunc__(self, *args, **kwargs):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")

    @property
    def __cuda_array_interface__(self):
        parts = self.data.ptr, self.dtype, self.shape, self.strides
        return Interface(*parts).__cuda_array_interface__


def _unrunnable(name):
    def function(*args, **kwargs):
        raise NotImplementedError(f"the imitation of CuPy was asked for {name}")

    return function


def _imitation():
    cupy, compat = ModuleType("cupy"), ModuleType("array_api_compat.cupy")
    names = ["exp", "sqrt", "sum", "max", "zeros", "where", "get_array_module"]
    vars(cupy).update({name: _unrunnable(name) for name in names}, __version__="14.0.0")
    vars(compat).update({name: vars(cupy)[name] for name in names})
    cupy.ndarray = ndarray
    cupy.asarray = lambda x: exposed(x.__cuda_array_interface__)
    cupy.matmul = lambda a, b, out: np.matmul(a, b, out=out)
    cupy.cuda = SimpleNamespace(
        Device=_Device,
        alloc=lambda size: _Pointer(memory := HostMemory(size), memory.address),
        get_current_stream=lambda: SimpleNamespace(ptr=STREAM),
        runtime=SimpleNamespace(getDevice=lambda: 0, is_hip=False),
    )
    return cupy, compat


cupy, _compat = _imitation()


def cupy_arrays(monkeypatch):
    import array_api_compat

    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setitem(sys.modules, "array_api_compat.cupy", _compat)
    monkeypatch.setattr(array_api_compat, "cupy", _compat, raising=False)

    def put(array):
        memory, interface = placed(array)
        pointer = _Pointer(memory, memory.address)
        return ndarray(interface["shape"], np.asarray(array).dtype, pointer, interface["strides"])

    return SimpleNamespace(put=put, get=_getter())


MOCKS = {"cupy": cupy_arrays, "torch": torch_tensors, "numba": numba_arrays}
