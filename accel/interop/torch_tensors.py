"""PyTorch's tensors, on the CPU and on a GPU."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import TYPE_CHECKING, Any

import array_api_compat
import array_api_compat.torch as compat
import numpy as np
import torch

from accel.interop import standard, torch_rules
from accel.interop.asking import QUESTION, AskedLibrary
from accel.interop.library import Ints, has_array
from accel.interop.remote import Interface, remote
from tracer import arrays
from tracer.arrays import Array, Method
from tracer.arrays.values.scalars import type_of
from tracer.arrays.values.selection import is_lazy
from tracer.building.builder import current
from tracer.ir import index
from tracer.ir.expr import DType
from tracer.ir.index import AXES
from tracer.traces.dialect import CONSTANT_TYPES, Size
from tracer.traces.guards import Guard, Holds
from tracer.traces.refusals import Unsupported, Why
from tracer.traces.results import Call, Constant, ResultExpr

if TYPE_CHECKING:
    from lower.cuda.device import Strided
    from lower.cuda.driver import Stream

# Not float16 or complex numbers, on which PyTorch computes in ways of its own.
_DTYPES = {
    getattr(torch, name): np.dtype(name)
    for name in ("bool", "uint8", "int8", "int16", "int32", "int64", "float32", "float64")
}
_TORCH_DTYPES = {ours: theirs for theirs, ours in _DTYPES.items()}
_TUPLES = {
    torch_rules.Maxima: torch.return_types.max,
    torch_rules.Minima: torch.return_types.min,
    Size: torch.Size,
}
CONSTANT_TYPES.update((torch.dtype, torch.device, torch.finfo, torch.iinfo))


def _is_watched() -> bool:
    """Whether something wants to see each operation, or changes what operations do."""
    return bool(
        torch._C._len_torch_function_stack()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch._C._is_any_autocast_enabled()
        or torch._C._get_tracing_state()
        or torch.autograd.forward_ad._current_level >= 0
    )


class Tensors(AskedLibrary):
    name = "torch"
    array_type = torch.Tensor
    dtypes = _DTYPES
    warns = False

    def __init__(self, device: Any) -> None:
        super().__init__()
        self.device = device
        self.operators = torch_rules.OPERATORS
        self.methods = torch_rules.METHODS
        self.properties = standard.PROPERTIES | {"is_cuda": QUESTION, "requires_grad": QUESTION}
        self.serve(torch, torch_rules.FUNCTIONS)
        # Where the wrapper is PyTorch's own function, the standard's name may mislead.
        own = {id(value) for value in vars(torch).values()}
        wrapped = {
            n: r for n, r in torch_rules.COMPAT.items() if id(vars(compat).get(n)) not in own
        }
        self.serve(compat, wrapped)
        self.serve(array_api_compat, {"size": standard.SIZE})

    def is_plain(self, tensor: Any) -> bool:
        return bool(
            not tensor.requires_grad
            and tensor.dtype in _DTYPES
            and tensor.device == self.device
            and tensor.layout is torch.strided
            and not (tensor.is_nested or tensor.is_neg() or vars(tensor) or _is_watched())
            and (not tensor.is_inference() or torch.is_inference_mode_enabled())
        )

    def view(self, array: Any) -> np.ndarray[Any, Any] | None:
        if not (self.device.type == "cpu" and self.is_plain(array)):
            return None
        try:
            view = np.from_dlpack(array)
        except (BufferError, RuntimeError):
            return None
        return view if view.flags.aligned else None

    def wrap(self, result: Any) -> Any:
        return torch.from_numpy(result).clone()  # only storage that is its own can be resized

    def window(self, owner: Any, dtype: DType, start: int, shape: Ints, strides: Ints) -> Any:
        steps = [stride // dtype.itemsize for stride in strides]
        return owner.as_strided(shape, steps, owner.storage_offset() + start // dtype.itemsize)

    def note_writes(self, *written: Any) -> None:
        """So that a backward pass which saved one of them raises, as it would have."""
        for tensor in written:
            torch.autograd.graph.increment_version(tensor)

    def result_expr(self, function: Callable[..., Any], args: tuple[ResultExpr, ...]) -> ResultExpr:
        if function is tuple.__new__ and isinstance(args[0], Constant) and args[0].value in _TUPLES:
            return Call(_TUPLES[args[0].value], args[1:])
        return super().result_expr(function, args)

    def guards(self) -> list[Guard]:
        default = torch.get_default_dtype()
        return [Holds((), lambda: torch.get_default_dtype() is default)]

    def sample(self, ones: np.ndarray[Any, Any]) -> Any:
        return torch.from_numpy(ones).to(self.device)

    def promoted(self, namespace: Any, *samples: Any) -> Any:
        return (namespace or torch).result_type(*samples)

    def check_number(self, number: Any) -> None:
        if type_of(number) not in (np.float64, np.int64):  # it takes these as Python's
            super().check_number(number)

    def attribute(self, value: Any, name: str) -> Any:
        if isinstance(value, Array) and name in torch_rules.IN_PLACE:
            return Method(name, value)
        found = super().attribute(value, name)
        return Size(found) if isinstance(value, Array) and name == "shape" else found

    def call_method(self, name: str, owner: Array, args: Any, kwargs: dict[str, Any]) -> Any:
        if name in self.methods:
            return super().call_method(name, owner, args, kwargs)
        samples, named = self.samples(((owner, *args), kwargs))
        self.ask(getattr(torch.Tensor, name), *samples, **named)
        value = super().call_method(name[:-1], owner, args, kwargs)
        return self.update(value, owner, *args, *kwargs.values())

    def check_key(self, array: Array, parts: tuple[Any, ...]) -> tuple[Any, ...]:
        """PyTorch applies integers first, and takes a 0-d tensor for one."""
        parts = tuple(
            arrays.item(p) if isinstance(p, Array) and not p.ndim and p.dtype.kind == "i" else p
            for p in parts
        )
        for part in parts:
            if isinstance(part, slice) and not (part.step is None or type(part.step) is int):
                raise Unsupported("a slice of a tensor with a step that varies")
            if isinstance(part, Array) and part.dtype.kind == "u":
                raise Unsupported("a tensor of uint8 as a subscript")
        if has_array(parts) and not all(p is ... or isinstance(p, Array | slice) for p in parts):
            raise Unsupported("a subscript with both tensors and integers")
        if has_array(parts) and any(isinstance(p, Array) and not p.ndim for p in parts):
            raise Unsupported("a single boolean as a subscript")
        return parts

    def check_write(self, target: Array, source: Any) -> None:
        """PyTorch makes no copy of a source that overlaps the target."""
        if not isinstance(source, Array) or source is target or is_lazy(source) or is_lazy(target):
            return
        builder = current()
        if not builder.effects.may_alias(target.func, source.func):
            return
        if source.func is target.func:
            if (source.coordinates, source.extents) == (target.coordinates, target.extents):
                return
            for a, b in zip(target.coordinates, source.coordinates, strict=True):
                is_fixed = (a.free | b.free).isdisjoint(AXES)
                if is_fixed and (
                    builder.ensure(index.less(a, b)) or builder.ensure(index.less(b, a))
                ):
                    return
        raise Unsupported("a write to a tensor from one that may overlap it", Why.OVERLAP)


class _OutOfMemory(torch.cuda.OutOfMemoryError, MemoryError):  # type: ignore[misc]
    """The host plan frees its spares after a MemoryError, and the user expects PyTorch's error."""


class GpuTensors(Tensors):
    def __init__(self, device: Any) -> None:
        super().__init__(device)
        self.name, self.gpu = f"torch on {device}", device.index

    def view(self, array: Any) -> np.ndarray[Any, Any] | None:
        if not self.is_plain(array):
            return None
        dtype = _DTYPES[array.dtype]
        strides = tuple(step * dtype.itemsize for step in array.stride())
        return remote(array.data_ptr(), dtype, tuple(array.shape), strides)

    def wrap(self, result: Any) -> Any:
        storage = result.memory.owner.untyped_storage()
        tensor = torch.empty(0, dtype=_TORCH_DTYPES[result.dtype], device=self.device)
        return tensor.set_(storage, 0, result.extents, result.strides)

    def stream(self, inputs: Sequence[Any]) -> AbstractContextManager[Stream]:
        """PyTorch's current stream: the one that `__dlpack__` would have a consumer wait for."""
        from lower.cuda.driver import Stream

        assert self.gpu is not None
        return Stream(self.gpu, torch.cuda.current_stream(self.device).cuda_stream, lender=self)

    def allocate(self, size: int) -> tuple[int, Any]:
        try:
            tensor = torch.empty(size, dtype=torch.uint8, device=self.device)
        except torch.cuda.OutOfMemoryError as error:
            raise _OutOfMemory(*error.args) from None
        return tensor.data_ptr(), tensor

    def matmul(self, out: Strided, left: Strided, right: Strided) -> None:
        self._tensor(out).copy_(self._tensor(left) @ self._tensor(right))

    def _tensor(self, array: Strided) -> Any:
        """A tensor has no negative strides, so such an operand is read upwards and then flipped."""
        address, dtype, extents, strides = array
        flipped = [axis for axis, stride in enumerate(strides) if stride < 0]
        address += sum((extents[axis] - 1) * strides[axis] for axis in flipped) * dtype.itemsize
        steps = tuple(abs(stride) * dtype.itemsize for stride in strides)
        tensor = torch.as_tensor(Interface(address, dtype, extents, steps), device=self.device)
        return tensor.flip(flipped) if flipped else tensor


@cache
def _library(device: Any) -> Tensors:
    return (GpuTensors if device.type == "cuda" and torch.version.cuda else Tensors)(device)


def library_of(tensor: Any) -> Tensors:
    return _library(tensor.device)
