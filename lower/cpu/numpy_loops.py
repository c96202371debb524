"""NumPy's own inner loops and routines, as symbols that generated code can import.

A symbol names a constant record of two pointers, `{ptr loop, ptr data}`. Declare it with
`declaration(symbol)`, load both fields and call

    void loop(ptr operands, ptr dimensions, ptr steps, ptr data)

`operands` holds a pointer to each input and then to each output. `dimensions` (i64) holds the
number of elements, then each distinct core dimension in the order of its first appearance in the
signature. `steps` (i64, in bytes) holds each operand's step between elements, then the core strides
of every operand in turn. An optional core dimension that is absent has extent 1 and stride 0.

Operands are aligned, and a bool is a byte. The loop may overwrite `operands`, and may clear the
floating-point flags that were set before it, so the caller saves those and merges them back.

The record of a C routine holds the function, and no data.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tracer.ir import ops
from tracer.ir.routines.table import Convention, Routine, named

_PREFIX, _ROUTINE_PREFIX = "numpy_loop", "routine"


class _UfuncFields(ctypes.Structure):
    """The start of `PyUFuncObject`, from NumPy's public header, after the object header."""

    _fields_ = (
        ("nin", ctypes.c_int),
        ("nout", ctypes.c_int),
        ("nargs", ctypes.c_int),
        ("identity", ctypes.c_int),
        ("functions", ctypes.POINTER(ctypes.c_void_p)),
        ("data", ctypes.POINTER(ctypes.c_void_p)),
        ("ntypes", ctypes.c_int),
    )


# Loaded code points at these, so they stay for good. The op table keeps their ufuncs alive.
_records: dict[str, ctypes.Array[ctypes.c_void_p]] = {}


def loop_symbol(ufunc: np.ufunc, dtypes: Sequence[np.dtype[Any]]) -> str:
    """The import that stands for a ufunc's loop. `dtypes` are the inputs', then the outputs'.

    It carries the name of the ufunc's row in the op table. That name is unique in a process and is
    part of a program's digest, so cached code links to the ufunc that was traced.
    """
    return ".".join((_PREFIX, ops.op_for(ufunc).name, *map(_code, dtypes)))


def routine_symbol(routine: Routine, dtypes: Sequence[np.dtype[Any]]) -> str:
    return ".".join((_ROUTINE_PREFIX, routine.name, *map(_code, dtypes)))


def declaration(symbol: str) -> str:
    return f"@{symbol} = external constant {{ptr, ptr}}"


def signatures(ufunc: np.ufunc) -> Iterator[tuple[np.dtype[Any], ...]]:
    """The dtypes of each of a ufunc's loops, in the order in which NumPy tries them."""
    for types in ufunc.types:
        yield tuple(np.dtype(char) for char in types.replace("->", ""))


def prepare(symbols: Iterable[str]) -> None:
    """Have other threads compile those that are routines of our own."""
    for prefix, *words in (symbol.split(".") for symbol in symbols):
        name = ".".join(words[:2])
        if prefix == _ROUTINE_PREFIX and named(name).convention is Convention.OWN:
            from lower.cpu import routines

            routines.prepare(name)


def resolve(symbol: str) -> int:
    """The address of a symbol's record. Raises LookupError if this process has no such loop."""
    if symbol not in _records:
        prefix, _, rest = symbol.partition(".")
        name, *codes = rest.split(".")
        if prefix == _ROUTINE_PREFIX:
            _records.setdefault(symbol, _routine_record(named(f"{name}.{codes[0]}"), codes[1:]))
        elif prefix == _PREFIX:
            _records.setdefault(symbol, _record(_ufunc_named(name), codes))
        else:
            raise LookupError(f"{symbol} does not name a loop")
    return ctypes.addressof(_records[symbol])


def _code(dtype: np.dtype[Any]) -> str:
    return f"{dtype.kind}{dtype.itemsize}"


def _ufunc_named(name: str) -> np.ufunc:
    ufunc = ops.op_named(name).ufunc
    if ufunc is None:
        raise LookupError(f"{name} is not a ufunc")
    return ufunc


def _routine_record(routine: Routine, codes: list[str]) -> ctypes.Array[ctypes.c_void_p]:
    if routine.ufunc is not None:
        return _record(routine.ufunc, codes)
    if routine.convention is Convention.OWN:
        from lower.cpu import routines  # few kernels need them

        return (ctypes.c_void_p * 2)(routines.address(routine.name))
    assert routine.locate is not None
    return (ctypes.c_void_p * 2)(routine.locate([np.dtype(code) for code in codes]))


def _record(ufunc: np.ufunc, codes: list[str]) -> ctypes.Array[ctypes.c_void_p]:
    fields = _UfuncFields.from_address(id(ufunc) + object.__basicsize__)
    counts = (fields.nin, fields.nout, fields.nargs, fields.ntypes)
    if counts != (ufunc.nin, ufunc.nout, ufunc.nargs, ufunc.ntypes):
        raise LookupError("this NumPy lays out its ufuncs in an unknown way")
    for number, dtypes in enumerate(signatures(ufunc)):
        if list(map(_code, dtypes)) == codes and fields.functions[number]:
            data = fields.data[number] if fields.data else None
            return (ctypes.c_void_p * 2)(fields.functions[number], data)
    raise LookupError(f"{ufunc.__name__} has no loop for {', '.join(codes)}")
