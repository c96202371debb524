"""What the entry knows of Python's objects beyond `capi`. `self_test` checks the offsets."""

from __future__ import annotations

import sys
from typing import Any

from lower.cpu.native.capi import Object
from lower.cpu.native.words import Symbol, Word, variable


class Sized(Object):
    length: Word  # of a tuple, a list or a str
    list_items: Word


class Box(Object):
    """A number, a cell, a capsule or a module."""

    contents: Word
    imaginary: Word


TUPLE_ITEMS = tuple.__basicsize__
BYTES_DATA = bytes.__basicsize__ - 1
SWAPPED = ord(">")


def error_state() -> Any:
    """The context variable behind np.errstate. It holds a capsule of a struct that starts with a
    mask: three bits for each of divide, over, under and invalid, where 0 is ignore and 1 is warn.
    """
    return sys.modules["numpy._core._multiarray_umath"]._extobj_contextvar


ERROR_STATE = variable("accel_error_state", lambda: id(error_state()))
MASK_BITS = 0o7777
WARN_MASK = 0o1011

Py_True = variable("accel_true", lambda: id(True))
Py_False = variable("accel_false", lambda: id(False))
PyLong_Type = variable("PyLong_Type")
PyList_Type = variable("PyList_Type")
PyTuple_Type = variable("PyTuple_Type")
PyDict_Type = variable("PyDict_Type")
PyModule_Type = variable("PyModule_Type")
PyExc_Exception = variable("accel_exception", lambda: id(Exception))

PyContextVar_Get = Symbol("PyContextVar_Get", "www>i")
PyDict_GetItemWithError = Symbol("PyDict_GetItemWithError", "ww>w")
PyErr_GivenExceptionMatches = Symbol("PyErr_GivenExceptionMatches", "ww>i")
PyFloat_FromDouble = Symbol("PyFloat_FromDouble", "d>w")
PyFunction_GetCode = Symbol("PyFunction_GetCode", "w>w")
PyLong_AsLongLongAndOverflow = Symbol("PyLong_AsLongLongAndOverflow", "ww>w")
PyLong_FromLongLong = Symbol("PyLong_FromLongLong", "w>w")
PyObject_GetAttr = Symbol("PyObject_GetAttr", "ww>w")
PyObject_GetItem = Symbol("PyObject_GetItem", "ww>w")
PyObject_RichCompareBool = Symbol("PyObject_RichCompareBool", "wwi>i")
PyObject_Size = Symbol("PyObject_Size", "w>w")
PyObject_Vectorcall = Symbol("PyObject_Vectorcall", "wwww>w")
PySequence_Contains = Symbol("PySequence_Contains", "ww>i")
PyTuple_New = Symbol("PyTuple_New", "w>w")
PY_EQ = 2
