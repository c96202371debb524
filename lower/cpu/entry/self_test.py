"""Check, on live objects, each offset that native code reads. No pointer is followed before the
word that holds it has been seen to be where it should.
"""

from __future__ import annotations

import ctypes
import struct
import sys
from collections.abc import Iterator
from types import CellType

import numpy as np

from lower.cpu.entry import objects
from lower.cpu.native import capi
from lower.cpu.native.words import FIELDS, WORD


def passes() -> bool:
    if sys.implementation.name != "cpython" or sys.byteorder != "little":
        return False
    return "t" not in sys.abiflags and all(_expectations())


def _field(value: object, name: str) -> int:
    offset, width = FIELDS[name]
    return int.from_bytes(ctypes.string_at(id(value) + offset, width), "little")


def _words(address: int, count: int) -> tuple[int, ...]:
    return struct.unpack(f"{count}q", ctypes.string_at(address, count * WORD))


def _expectations() -> Iterator[bool]:
    array = np.zeros((3, 5), np.float32)[::2]
    yield _field(array, "ob_type") == id(np.ndarray)
    yield _field(array, "array_data") == array.ctypes.data
    yield _field(array, "array_rank") == 2
    yield _field(array, "array_dtype") == id(array.dtype)
    yield _field(array, "array_flags") == array.flags.num == capi.ALIGNED | capi.WRITEABLE
    yield _words(_field(array, "array_extents"), 2) == array.shape
    yield _words(_field(array, "array_strides"), 2) == array.strides

    dtype = np.dtype(">c8")
    names = ("kind_letter", "byte_order", "type_number", "item_bytes")
    yield [_field(dtype, name) for name in names] == [ord("c"), objects.SWAPPED, dtype.num, 8]

    for number in (1.5, 2 + 3j, np.True_, np.int16(-7), np.float32(3), np.complex128(4 + 5j)):
        data = np.asarray(number).tobytes()
        yield ctypes.string_at(id(number) + FIELDS["contents"][0], len(data)) == data

    pair, items, data = (array, dtype), [array, dtype], b"contents"
    yield _field(np, "contents") == id(vars(np))
    yield _field(CellType(array), "contents") == id(array)
    yield [_field(sized, "length") for sized in (pair, items, "error")] == [2, 2, 5]
    yield _words(id(pair) + objects.TUPLE_ITEMS, 2) == (id(array), id(dtype))
    yield _words(_field(items, "list_items"), 2) == (id(array), id(dtype))
    yield ctypes.string_at(id(data) + objects.BYTES_DATA, len(data)) == data

    with np.errstate(divide="warn", over="ignore", under="raise", invalid="warn"):
        capsule = objects.error_state().get()
    state = capi.capsule_pointer(capsule, b"numpy.ufunc.extobj")
    yield _field(capsule, "contents") == state
    yield _words(state, 1)[0] & objects.MASK_BITS == 0o1201
