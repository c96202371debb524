"""Sorting and selection. Where ties show, the back end hands the work to NumPy's own sorts."""

from __future__ import annotations

import ctypes
import sys
from functools import cache
from typing import Any

import numpy as np

from tracer.ir.routines.table import Convention, per_element, row

# Places in `PyArray_ArrFuncs`, from NumPy's public header. Each kind of sort has one.
SORT, ARGSORT, STABLE = 33, 36, 2
_GET_FUNCTIONS = 365  # in NumPy's C interface

Array = np.ndarray[Any, Any]


@cache
def function_tables() -> dict[int, int]:
    """The address of each dtype's `PyArray_ArrFuncs`, by its number."""
    word, thing = ctypes.c_void_p, ctypes.py_object
    unwrap = ctypes.PYFUNCTYPE(word, thing, word)(("PyCapsule_GetPointer", ctypes.pythonapi))
    interface = unwrap(sys.modules["numpy._core._multiarray_umath"]._ARRAY_API, None)
    get = ctypes.PYFUNCTYPE(word, thing)(_entry(interface, _GET_FUNCTIONS))
    return {np.dtype(char).num: get(np.dtype(char)) for char in "?bBhHiIlLqQefdFD"}


def _entry(table: int, place: int) -> int:
    return ctypes.c_size_t.from_address(table + ctypes.sizeof(ctypes.c_size_t) * place).value


def _sorts_are_numpys() -> bool:
    """Whether the functions in the tables are there, and leave ties as `np.sort` does."""
    places = SORT, SORT + STABLE, ARGSORT, ARGSORT + STABLE
    if not all(_entry(table, place) for table in function_tables().values() for place in places):
        return False
    sample = np.arange(300.0) * 7 % 5 * np.tile([1, -1, 1], 100)
    table, word = function_tables()[sample.dtype.num], ctypes.c_size_t
    for is_stable in (False, True):
        values, order = sample.copy(), np.arange(sample.size)
        sort = ctypes.PYFUNCTYPE(ctypes.c_int, *[word] * 3)
        argsort = ctypes.PYFUNCTYPE(ctypes.c_int, *[word] * 4)
        argsort(_entry(table, ARGSORT + STABLE * is_stable))(
            values.ctypes.data, order.ctypes.data, sample.size, 0
        )
        sort(_entry(table, SORT + STABLE * is_stable))(values.ctypes.data, sample.size, 0)
        wanted = np.sort(sample, stable=is_stable), np.argsort(sample, stable=is_stable)
        if (values.tobytes(), order.tobytes()) != (wanted[0].tobytes(), wanted[1].tobytes()):
            return False
    return True


def _sort(lines: Array, count: int, type_number: int, is_stable: int) -> None:
    lines.sort(stable=bool(is_stable))


def _argsort(
    lines: Array, order: Array, count: int, type_number: int, is_stable: int, start: int, stop: int
) -> None:
    wanted = slice(max(start, 0), max(stop, 0))
    order[..., wanted] = lines.argsort(stable=bool(is_stable))[..., wanted]


def _select(keys: Array, ranks: Array, count: int, wanted: int) -> None:
    keys.sort()


def _unique(keys: Array, firsts: Array, counts: Array, labels: Array, found: Array, n: int) -> None:
    _, first, labels.flat[:], count = np.unique(keys, True, True, True)
    firsts[: len(first)], counts[: len(first)], found[...] = first, count, len(first)


def _partition(values: Array, ranks: Array, *shape_and_type: int) -> None:
    values.reshape(shape_and_type[:3]).partition(ranks, axis=1)


def _argpartition(values: Array, ranks: Array, order: Array, *shape_and_type: int) -> None:
    order.flat[:] = values.reshape(shape_and_type[:3]).argpartition(ranks, axis=1)


def _on_lines(name: str, uses: str, oracle: Any, units: int) -> None:
    """Each window is a stack of contiguous lines."""
    cores, cost = (1,) * len(uses.rstrip("v")), per_element(units)
    row(name, Convention.OWN, uses, oracle=oracle, cost=cost, cores=cores, **_ON_THREADS)


_ON_THREADS = {"is_reentrant": True, "is_quiet": True}

if _sorts_are_numpys():
    _on_lines("order.sort", "uvvv", _sort, 150)
    # Only the positions from `start` up to `stop` are sure to be written.
    _on_lines("order.argsort", "rwvvvvv", _argsort, 200)
    # Of int64 keys. Only so many of the first positions and the counts are written as are found.
    row(
        "order.unique",
        Convention.OWN,
        "rwwwwv",
        oracle=_unique,
        cost=per_element(60),
        **_ON_THREADS,
    )
# Moves the int64 keys of these ranks to their sorted places, and the others anywhere.
_on_lines("order.select", "uuvv", _select, 80)
# These take the GIL. They work along the middle axis of a dense array of three.
row("order.partition", Convention.OWN, "urvvvvv", oracle=_partition, is_quiet=True)
row("order.argpartition", Convention.OWN, "rrwvvvvv", oracle=_argpartition, is_quiet=True)
