"""Host arrays on a visit to the GPU. Those that share memory go on sharing it there."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import byte_bounds

from accel.measuring.copying import overlapping_groups
from lower.cuda.device import Device, Memory
from lower.cuda.driver import Stream
from lower.cuda.host import Result

_Array: TypeAlias = np.ndarray[Any, Any]
_WIDEST_ITEM = 16


def upload(device: Device, arrays: Sequence[_Array]) -> tuple[list[int], list[Memory]]:
    """The address on the device of each array's first element, and the memory that they lie in."""
    addresses: dict[int, int] = {}
    allocations = [device.allocate(0)]  # where the empty arrays lie
    for group, low, high in overlapping_groups([array for array in arrays if array.size]):
        padding = low % _WIDEST_ITEM if len(group) > 1 else 0  # so that each stays aligned
        allocations.append(device.allocate(padding + high - low))
        start = allocations[-1].address + padding
        span = {"version": 3, "typestr": "|u1", "shape": (high - low,), "data": (low, True)}
        device.copy_to_device(start, np.asarray(SimpleNamespace(__array_interface__=span)))
        addresses |= {id(array): start + array.ctypes.data - low for array in group}
    return [addresses.get(id(array), allocations[0].address) for array in arrays], allocations


def save(device: Stream, arrays: Sequence[_Array]) -> Callable[[], None]:
    """Copy arrays that lie on the device, gaps included. Gives the function that restores them."""
    spans = overlapping_groups([array for array in arrays if array.size]) if arrays else ()
    copies = [(low, high - low, device.allocate(high - low)) for _, low, high in spans]
    for address, size, copy in copies:
        device.copy_within_device(copy.address, address, size)

    def restore() -> None:
        for address, size, copy in copies:
            device.copy_within_device(address, copy.address, size)

    return restore


def download_changes(device: Device, array: _Array, address: int, before: _Array) -> None:
    """Write only the elements that differ from `before`: another thread may own the others."""
    after = copy_of(device, array, address)
    bits = np.dtype(f"u{min(array.itemsize, 8)}")
    changed = after[..., None].view(bits) != before[..., None].view(bits)
    np.copyto(array, after, where=changed.any(axis=-1))


def copy_of(device: Device, layout: _Array, address: int | None = None) -> _Array:
    """The device's array that is laid out like this one, at this address or else at its own."""
    if not layout.size:
        return np.empty(layout.shape, layout.dtype)
    low, high = byte_bounds(layout)
    span, offset = np.empty(high - low, np.uint8), layout.ctypes.data - low
    device.copy_to_host(span, low if address is None else address - offset)
    return np.ndarray(layout.shape, layout.dtype, span, offset, layout.strides)


def download(device: Device, result: Result) -> _Array:
    strides = [step * result.dtype.itemsize for step in result.strides]
    array: _Array = np.ndarray(
        result.extents, result.dtype, strides=strides if all(result.extents) else None
    )
    outermost_first = sorted(range(array.ndim), key=lambda axis: -strides[axis])
    device.copy_to_host(array.transpose(outermost_first), result.memory.address)
    return array
