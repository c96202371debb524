"""Native: one call of a kernel, from start to end."""

from __future__ import annotations

from lower.cpu.abi import FLAG_SHIFT, ONE_THREAD, REVOKE
from lower.cpu.native.capi import (
    Py_DecRef,
    PyErr_Clear,
    PyErr_ExceptionMatches,
    PyErr_NoMemory,
    PyErr_Occurred,
    PyExc_MemoryError,
)
from lower.cpu.native.words import Word, address_of, invoke, stack
from lower.cpu.runtime.journal import close_journal, roll_back
from lower.cpu.runtime.locks import release_locks
from lower.cpu.runtime.pool import end_region
from lower.cpu.runtime.state import Call, accel_get_flags, accel_set_flags, begin, take_gil
from lower.cpu.runtime.storage import give_back_blocks, trim
from tracer.ir.program import RAISED, RERUN, UNDO


def accel_run(kernel: Word, arguments: Word, results: Word, watched: Word) -> Word:
    """Returns `exit code << FLAG_SHIFT | flags`, for those flags that are watched."""
    call = stack(Call.BYTES)
    begin(call)
    call.one_thread = watched & ONE_THREAD
    if watched and accel_get_flags() & watched:
        accel_set_flags(0)
    code = invoke(kernel, call, arguments, results)
    flags = accel_get_flags() & watched if watched else 0
    if call.team:
        end_region()
    if code == UNDO or (watched & REVOKE and flags and code >= 0):
        roll_back(call)
    if code == UNDO:
        code = RERUN
    if call.journal_blocks:
        close_journal(call)
    if call.free_blocks:
        give_back_blocks(call)
    take_gil(call)
    if call.held_locks:
        release_locks(call.held_locks)
        Py_DecRef(call.held_locks)
    trim(address_of(call.spare_arrays), 0, 0)
    if code == RAISED and not PyErr_Occurred():
        PyErr_NoMemory()
    if code == RERUN and PyErr_ExceptionMatches(PyExc_MemoryError):
        PyErr_Clear()  # Python can tell where it fails
    if code == RERUN and PyErr_Occurred():  # an atomic program was interrupted
        code = RAISED
    return code << FLAG_SHIFT | flags
