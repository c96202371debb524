"""Check `capi`'s offsets on live objects. No pointer is followed before the words around it have
been found where they should be.
"""

from __future__ import annotations

import ctypes
import struct
import sys
from collections.abc import Iterator

import numpy as np

from lower.cpu.native import capi
from lower.cpu.native.words import FIELDS, WORD


def arrays_are_as_declared() -> bool:
    return sys.implementation.name == "cpython" and all(_expectations())


def read_field(value: object, name: str) -> int:
    offset, width = FIELDS[name]
    return int.from_bytes(ctypes.string_at(id(value) + offset, width), "little")


def read_words(address: int, count: int) -> tuple[int, ...]:
    return struct.unpack(f"{count}q", ctypes.string_at(address, count * WORD))


def _expectations() -> Iterator[bool]:
    array = np.zeros((3, 5), np.float32)[::2]
    yield read_field(array, "ob_type") == id(np.ndarray)
    yield read_field(array, "array_data") == array.ctypes.data
    yield read_field(array, "array_rank") == 2
    yield read_field(array, "array_dtype") == id(array.dtype)
    yield read_field(array, "array_flags") == array.flags.num == capi.ALIGNED | capi.WRITEABLE
    yield read_words(read_field(array, "array_extents"), 2) == array.shape
    yield read_words(read_field(array, "array_strides"), 2) == array.strides

    dtype = np.dtype(">c8")
    names = ("kind_letter", "byte_order", "type_number", "item_bytes")
    yield [read_field(dtype, name) for name in names] == [ord("c"), ord(">"), dtype.num, 8]
    noted = np.dtype(dtype, metadata={"": 0})
    yield [bool(read_field(each, "dtype_metadata")) for each in (dtype, noted)] == [False, True]
