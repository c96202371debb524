"""Deep copies of arguments in which arrays keep their strides, alignment and shared memory."""

from __future__ import annotations

import copy
import gc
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
    for part in _reachable(value):
        if isinstance(part, SHARED):
            copies[id(part)] = part
        elif type(part) is np.ndarray and part.nbytes and not part.dtype.hasobject:
            arrays.append(part)
    for group, low, high in overlapping_groups(arrays):
        memory = np.empty(high - low + _ALIGNMENT, np.uint8)
        shift = (low - memory.ctypes.data) % _ALIGNMENT - low
        for old in group:
            new = np.ndarray(old.shape, old.dtype, memory, old.ctypes.data + shift, old.strides)
            new[...] = old
            new.flags.writeable = not old.__array_interface__["data"][1]
            copies[id(old)] = new
    return copy.deepcopy(value, copies)


def _reachable(root: object) -> Iterator[object]:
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
