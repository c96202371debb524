"""Arrays that share memory although their addresses differ, because one file is mapped twice."""

from __future__ import annotations

import contextlib
import mmap
import weakref
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.array_utils import byte_bounds

_Array: TypeAlias = np.ndarray[Any, Any]
_HAVE_BASES = np.ndarray, SimpleNamespace  # the latter lies under some views of `rebuild_view`


class _Origin(NamedTuple):
    file: tuple[str, str]  # device and inode
    offset: int  # in the file, of the mapping's first byte


_origins: weakref.WeakKeyDictionary[mmap.mmap, _Origin | None] = weakref.WeakKeyDictionary()


def meet_in_a_file(a: _Array, b: _Array) -> bool:
    """Whether the two may reach the same bytes through different mappings."""
    if (first := _mapping_under(a)) is None or (second := _mapping_under(b)) is None:
        return False
    if first is second or not (a.size and b.size):
        return False
    here, there = _origin_of(first), _origin_of(second)
    if here is None or there is None:
        return True  # the system does not say
    if here.file != there.file:
        return False
    (low, high), (other_low, other_high) = byte_bounds(a), byte_bounds(b)
    gap = (there.offset - _address(second)) - (here.offset - _address(first))
    return low < other_high + gap and other_low + gap < high


def _mapping_under(owner: object) -> mmap.mmap | None:
    while owner is not None and not isinstance(owner, mmap.mmap):
        if isinstance(owner, memoryview):
            owner = owner.obj
        elif isinstance(owner, _HAVE_BASES) or type(owner).__module__.startswith("numpy."):
            owner = getattr(owner, "base", None)  # `as_strided` puts an object of its own between
        else:
            return None
    return owner


def _address(mapping: mmap.mmap) -> int:
    return np.frombuffer(mapping, np.uint8).ctypes.data


def _origin_of(mapping: mmap.mmap) -> _Origin | None:
    if mapping not in _origins:
        _origins[mapping] = _look_up(_address(mapping))
    return _origins[mapping]


def _look_up(address: int) -> _Origin | None:
    with contextlib.suppress(OSError), open("/proc/self/maps", errors="replace") as lines:
        for line in lines:
            span, _, offset, device, inode = line.split()[:5]
            start, end = (int(bound, 16) for bound in span.split("-"))
            if start <= address < end:
                file = (device, inode) if inode != "0" else (device, hex(address))  # or none
                return _Origin(file, int(offset, 16) + address - start)
    return None
