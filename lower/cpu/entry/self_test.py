"""Check, on live objects, the offsets that only the entry reads."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from types import CellType

import numpy as np

from lower.cpu.entry import objects
from lower.cpu.native import capi, probe
from lower.cpu.native.probe import read_field, read_words
from lower.cpu.native.words import FIELDS


def passes() -> bool:
    return all(_expectations())


def _expectations() -> Iterator[bool]:
    yield probe.arrays_are_as_declared()
    array, dtype = np.zeros(3), np.dtype(float)
    for number in (1.5, 2 + 3j, np.True_, np.int16(-7), np.float32(3), np.complex128(4 + 5j)):
        data = np.asarray(number).tobytes()
        yield ctypes.string_at(id(number) + FIELDS["contents"][0], len(data)) == data

    pair, items, data = (array, dtype), [array, dtype], b"contents"
    yield read_field(np, "contents") == id(vars(np))
    yield read_field(CellType(array), "contents") == id(array)
    yield [read_field(sized, "length") for sized in (pair, items, "error")] == [2, 2, 5]
    yield read_words(id(pair) + objects.TUPLE_ITEMS, 2) == (id(array), id(dtype))
    yield read_words(read_field(items, "list_items"), 2) == (id(array), id(dtype))
    yield ctypes.string_at(id(data) + objects.BYTES_DATA, len(data)) == data

    with np.errstate(divide="warn", over="ignore", under="raise", invalid="warn"):
        capsule = objects.error_state().get()
    state = capi.capsule_pointer(capsule, b"numpy.ufunc.extobj")
    yield read_field(capsule, "contents") == state
    yield read_words(state, 1)[0] & objects.MASK_BITS == 0o1201
