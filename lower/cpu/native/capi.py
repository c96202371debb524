"""What native code uses of Python's and NumPy's C interfaces."""

from __future__ import annotations

import ctypes
import sys

import numpy as np

from lower.cpu.native.words import Byte, Int, Record, Symbol, Word, variable


class Object(Record):
    ob_refcnt: Word
    ob_type: Word


class Array(Object):
    array_data: Word
    array_rank: Int
    array_extents: Word
    array_strides: Word
    array_base: Word
    array_dtype: Descriptor
    array_flags: Int


class Descriptor(Object):
    scalar_type: Word
    kind_letter: Byte
    type_letter: Byte
    byte_order: Byte
    type_number: Int
    descriptor_flags: Word
    item_bytes: Word
    item_alignment: Word
    dtype_metadata: Word


CONTIGUITY = 0x3  # the flags for both orders
ALIGNED = 0x100
WRITEABLE = 0x400
WARNS_OF_WRITES_BIT = 31


def capsule_pointer(capsule: object, name: bytes | None) -> int:
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return int(prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name))


def _numpy_api(name: str, index: int, signature: str) -> Symbol:
    def find() -> int:
        table = capsule_pointer(sys.modules["numpy._core._multiarray_umath"]._ARRAY_API, None)
        return ctypes.c_size_t.from_address(table + 8 * index).value

    return Symbol(name, signature, find)


PyArray_Type = variable("PyArray_Type", lambda: id(np.ndarray))
PyArray_DescrFromType = _numpy_api("PyArray_DescrFromType", 45, "i>w")
PyArray_CopyInto = _numpy_api("PyArray_CopyInto", 50, "ww>i")
PyArray_Scalar = _numpy_api("PyArray_Scalar", 60, "www>w")
PyArray_UpdateFlags = _numpy_api("PyArray_UpdateFlags", 92, "wi>")
PyArray_NewFromDescr = _numpy_api("PyArray_NewFromDescr", 94, "wwiwwwiw>w")
PyArray_Zeros = _numpy_api("PyArray_Zeros", 183, "iwwi>w")
PyArray_SetBaseObject = _numpy_api("PyArray_SetBaseObject", 282, "ww>i")  # takes the reference
PyArray_Partition = _numpy_api("PyArray_Partition", 296, "wwii>i")
PyArray_ArgPartition = _numpy_api("PyArray_ArgPartition", 297, "wwii>w")
PyDataMem_SetHandler = _numpy_api("PyDataMem_SetHandler", 304, "w>w")
PyDataMem_GetHandler = _numpy_api("PyDataMem_GetHandler", 305, ">w")
PyDataMem_DefaultHandler: Word = _numpy_api("PyDataMem_DefaultHandler", 306, "")

Py_IncRef = Symbol("Py_IncRef", "w>")
Py_DecRef = Symbol("Py_DecRef", "w>")  # accepts null
PyErr_CheckSignals = Symbol("PyErr_CheckSignals", ">i")
PyErr_Clear = Symbol("PyErr_Clear", ">")
PyErr_ExceptionMatches = Symbol("PyErr_ExceptionMatches", "w>i")
PyExc_MemoryError = variable("accel_memory_error", lambda: id(MemoryError))
PyErr_NoMemory = Symbol("PyErr_NoMemory", ">w")
PyErr_Occurred = Symbol("PyErr_Occurred", ">w")
PyEval_SaveThread = Symbol("PyEval_SaveThread", ">w")
PyEval_RestoreThread = Symbol("PyEval_RestoreThread", "w>")
PyList_New = Symbol("PyList_New", "w>w")
PyList_SetItem = Symbol("PyList_SetItem", "www>i")  # takes over the reference
