"""Native: `partition` and `argpartition`. NumPy offers its own only for whole array objects."""

from __future__ import annotations

from lower.cpu.native.capi import (
    WRITEABLE,
    Py_DecRef,
    PyArray_ArgPartition,
    PyArray_CopyInto,
    PyArray_DescrFromType,
    PyArray_NewFromDescr,
    PyArray_Partition,
    PyArray_Type,
)
from lower.cpu.native.words import NULL, WORD, Word, stack
from lower.cpu.routines.keys import INT64
from lower.cpu.runtime.state import Call, take_gil
from lower.cpu.runtime.storage import start_recycling, stop_recycling

INTROSELECT = 0


def as_array(data: Word, type_number: Word, rank: Word, a: Word, b: Word, c: Word) -> Word:
    """An ndarray over dense memory, with the first `rank` of these extents. It may be null."""
    extents = stack(3 * WORD)
    extents[0] = a
    extents[1] = b
    extents[2] = c
    dtype = PyArray_DescrFromType(type_number)
    return PyArray_NewFromDescr(PyArray_Type, dtype, rank, extents, NULL, data, WRITEABLE, NULL)


def accel_partition(
    call: Call,
    values: Word,
    ranks: Word,
    outer: Word,
    count: Word,
    inner: Word,
    wanted: Word,
    type_number: Word,
) -> Word:
    take_gil(call)
    array = as_array(values, type_number, 3, outer, count, inner)
    kth = as_array(ranks, INT64, 1, wanted, 0, 0) if array else NULL
    failed = not kth or PyArray_Partition(array, kth, 1, INTROSELECT)
    Py_DecRef(kth)
    Py_DecRef(array)
    return failed


def accel_argpartition(
    call: Call,
    values: Word,
    ranks: Word,
    order: Word,
    outer: Word,
    count: Word,
    inner: Word,
    wanted: Word,
    type_number: Word,
) -> Word:
    take_gil(call)
    array = as_array(values, type_number, 3, outer, count, inner)
    kth = as_array(ranks, INT64, 1, wanted, 0, 0) if array else NULL
    previous = start_recycling(outer * count * inner * WORD)  # which pays for the copy
    found = PyArray_ArgPartition(array, kth, 1, INTROSELECT) if kth else NULL
    stop_recycling(previous)
    goal = as_array(order, INT64, 3, outer, count, inner) if found else NULL
    failed = not goal or PyArray_CopyInto(goal, found)
    Py_DecRef(goal)
    Py_DecRef(found)
    Py_DecRef(kth)
    Py_DecRef(array)
    return failed
