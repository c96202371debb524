"""Native: the locks of the bit generators that a call draws from. All of this needs the GIL."""

from __future__ import annotations

from lower.cpu.native.capi import Py_DecRef, PyList_New, PyList_SetItem
from lower.cpu.native.words import NULL, WORD, Symbol, Word, stack
from lower.cpu.runtime.shared import ACQUIRE, LOCK, NO_WAIT, RELEASE

PyErr_Fetch = Symbol("PyErr_Fetch", "www>")
PyErr_Restore = Symbol("PyErr_Restore", "www>")
PyList_GetItem = Symbol("PyList_GetItem", "ww>w")
PyList_Size = Symbol("PyList_Size", "w>w")
PyObject_GetAttr = Symbol("PyObject_GetAttr", "ww>w")
PyObject_VectorcallMethod = Symbol("PyObject_VectorcallMethod", "wwww>w")


def locks_of(states: Word, count: Word) -> Word:
    """A new list, or null. Each state is an array whose base has a lock."""
    locks = PyList_New(count)
    for k in range(count if locks else 0):
        lock = PyObject_GetAttr(states[k].array_base, LOCK)
        if not lock:
            Py_DecRef(locks)
            return NULL
        PyList_SetItem(locks, k, lock)
    return locks


def ask_lock(locks: Word, k: Word, method: Word, option: Word) -> Word:
    """The answer, which is None or a bool and so needs no reference; or null."""
    arguments = stack(2 * WORD)
    arguments[0] = PyList_GetItem(locks, k)
    arguments[1] = option
    answer = PyObject_VectorcallMethod(method, arguments, 2 if option else 1, NULL)
    Py_DecRef(answer)
    return answer


def take_locks(locks: Word) -> Word:
    """All of them, or none if a signal's handler raises.

    It never waits for one while it holds another, so calls that name them in opposite orders
    cannot block each other.
    """
    count = PyList_Size(locks)
    first = 0
    while ask_lock(locks, first, ACQUIRE, NULL):
        taken = 1
        while taken < count:
            answer = ask_lock(locks, (first + taken) % count, ACQUIRE, NO_WAIT)
            if answer == NO_WAIT:
                break
            taken += 1
        if taken == count:
            return True
        for k in range(taken):
            ask_lock(locks, (first + k) % count, RELEASE, NULL)
        first = (first + taken) % count
    return False


def release_locks(locks: Word) -> None:
    """An exception that is set stays so."""
    error = stack(3 * WORD)
    PyErr_Fetch(error, error + WORD, error + 2 * WORD)
    for k in range(PyList_Size(locks)):
        ask_lock(locks, k, RELEASE, NULL)
    PyErr_Restore(error[0], error[1], error[2])
