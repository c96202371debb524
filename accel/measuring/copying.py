"""Deep copies of arguments in which arrays keep their strides, alignment and shared memory."""

from __future__ import annotations

import copy
import gc
import mmap
from collections.abc import Iterator
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.lib.array_utils import byte_bounds

_T = TypeVar("_T")
_Array: TypeAlias = np.ndarray[Any, Any]
_ALIGNMENT = 64
SHARED = (type, ModuleType, FunctionType, BuiltinFunctionType, np.ufunc)  # never copied


def faithful_copy(value: _T) -> _T:
    """Like `copy.deepcopy`, which would separate overlapping views and make them contiguous."""
    arrays: list[_Array] = []
    copies: dict[int, Any] = {}
    for part in reachable(value):
        if isinstance(part, SHARED):
            copies[id(part)] = part
        elif _is_copied_with_its_strides(part):
            arrays.append(part)
    for group, low, high in overlapping_groups(arrays):
        size, is_mapped = high - low + _ALIGNMENT, np.memmap in map(type, group)
        memory: Any = mmap.mmap(-1, size) if is_mapped else np.empty(size, np.uint8)
        shift = (low - np.frombuffer(memory, np.uint8).ctypes.data) % _ALIGNMENT - low
        for old in group:
            start = old.ctypes.data + shift
            new = np.ndarray.__new__(type(old), old.shape, old.dtype, memory, start, old.strides)
            if isinstance(old, np.memmap):  # it behaves as on a file, but has none
                vars(new).update(_mmap=memory, offset=old.offset, mode=old.mode)
            new[...] = old
            new.flags.writeable = not old.__array_interface__["data"][1]
            copies[id(old)] = new
    return copy.deepcopy(value, copies)


def _is_copied_with_its_strides(value: Any) -> bool:
    kind = type(value)
    is_plain = kind is np.ndarray or (kind is np.memmap and vars(value)["_mmap"] is not None)
    return bool(is_plain and value.nbytes and not value.dtype.hasobject)


def reachable(root: object) -> Iterator[Any]:
    seen, stack = {id(root)}, [root]
    while stack:
        yield (value := stack.pop())
        if not isinstance(value, SHARED):
            new = {id(part): part for part in gc.get_referents(value) if id(part) not in seen}
            seen.update(new)
            stack.extend(new.values())


def overlapping_groups(arrays: list[_Array]) -> list[tuple[list[_Array], int, int]]:
    """Arrays whose spans of memory meet, each group with the addresses that bound it."""
    groups: list[tuple[list[_Array], int, int]] = []
    for array in sorted(arrays, key=byte_bounds):
        low, high = byte_bounds(array)
        if groups and low < groups[-1][2]:
            members, low, reach = groups.pop()
            groups.append(([*members, array], low, max(high, reach)))
        else:
            groups.append(([array], low, high))
    return groups
