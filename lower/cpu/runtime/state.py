"""Native: one thread's share of a call, with the GIL, signals and floating-point flags."""

from __future__ import annotations

from lower.cpu.native.capi import (
    Py_DecRef,
    PyErr_CheckSignals,
    PyEval_RestoreThread,
    PyEval_SaveThread,
)
from lower.cpu.native.words import NULL, Int, Record, Word, address_of, atomic_load, atomic_swap
from lower.cpu.runtime.locks import locks_of, release_locks, take_locks
from lower.cpu.system import nanoseconds, nap, read_flags, write_flags, yield_core

# With another Python thread busy, taking the GIL costs a switch interval of 5 ms.
SIGNAL_INTERVAL_NS = 100_000_000
SWITCH_INTERVAL_NS = 5_000_000


class Call(Record):
    caller: Call  # the calling thread's; only that one ever takes the GIL
    thread_state: Word  # Python's, while the GIL is dropped
    signals_due: Word
    in_task: Word
    one_thread: Word  # the caller has other uses for the cores
    keeps_order: Word
    # Of its latest heavy job: the threads, their direction, and its work less that of later ones.
    team: Word  # 0 until its region begins
    direction: Word
    recent_work: Word
    jobs: Word
    usual_task: Word
    free_blocks: Word
    spare_arrays: Word
    held_locks: Word  # a list of those of the generators that it draws from, or null
    is_drawing: Word  # in the caller's: one of the threads is using a generator
    gil_wanted_until: Word
    # The journal: a hash table of pages, which starts with the one bucket `no_pages`.
    buckets: Word
    last_bucket: Word
    no_pages: Word
    journal_blocks: Word
    free_page: Word
    pages_left: Word
    pages_made: Word
    # In the caller's: every thread should give up. All read it, so it lies far from what changes.
    failed: Word


def begin(call: Call) -> None:
    call.caller = call
    call.failed = 0
    call.thread_state = NULL
    call.signals_due = 0
    call.in_task = 0
    call.one_thread = 0
    call.keeps_order = 0
    call.team = 0
    call.free_blocks = NULL
    call.spare_arrays = NULL
    call.held_locks = NULL
    call.is_drawing = 0
    call.gil_wanted_until = 0
    call.buckets = address_of(call.no_pages)
    call.last_bucket = 0
    call.no_pages = NULL
    call.journal_blocks = NULL
    call.pages_left = 0
    call.pages_made = 0


def fail(call: Call) -> Word:
    atomic_swap(call.caller.failed, 1)
    return NULL


def drop_gil(call: Call) -> None:
    if call.caller == call and not call.thread_state:
        call.thread_state = PyEval_SaveThread()


def take_gil(call: Call) -> Word:
    """Returns whether it had been dropped."""
    if not call.thread_state:
        return False
    PyEval_RestoreThread(call.thread_state)
    call.thread_state = NULL
    return True


def accel_poll(call: Call) -> Word:
    return accel_poll_at(call, False)


def accel_poll_at(call: Call, is_settled: Word) -> Word:
    """Signal handlers wait a while for a point at which they would see whole statements done."""
    if call.caller == call and not atomic_load(call.failed):
        now = nanoseconds()
        if not call.signals_due:
            call.signals_due = now + SIGNAL_INTERVAL_NS
        elif now > call.signals_due + (0 if is_settled else SIGNAL_INTERVAL_NS):
            flags = accel_get_flags()  # a handler may do arithmetic of its own
            take_gil(call)
            if not let_others_run(call):
                fail(call)
            accel_set_flags(flags)
            call.signals_due = 0
        if now > call.gil_wanted_until:
            drop_gil(call)
    return atomic_load(call.caller.failed)


def let_others_run(call: Call) -> Word:
    """Returns whether no handler of a signal raised. One may draw, as may a thread that this call
    is waiting for, so the generators are theirs meanwhile.
    """
    locks = call.held_locks
    if not locks:
        return not PyErr_CheckSignals()
    accel_begin_drawing(call)
    release_locks(locks)
    drop_gil(call)
    nap()
    take_gil(call)
    if PyErr_CheckSignals() or not take_locks(locks):
        call.held_locks = NULL
        Py_DecRef(locks)
    accel_end_drawing(call)
    return call.held_locks


def accel_hold_locks(call: Call, states: Word, count: Word) -> Word:
    locks = locks_of(states, count)
    if locks and take_locks(locks):
        call.held_locks = locks
    else:
        Py_DecRef(locks)
    return not call.held_locks


def accel_begin_drawing(call: Call) -> None:
    while atomic_load(call.caller.is_drawing) or atomic_swap(call.caller.is_drawing, 1):
        yield_core()


def accel_end_drawing(call: Call) -> None:
    atomic_swap(call.caller.is_drawing, 0)


def accel_keep_gil(call: Call) -> None:
    take_gil(call)
    call.gil_wanted_until = nanoseconds() + SWITCH_INTERVAL_NS


def accel_get_flags() -> Word:
    return read_flags()


def accel_set_flags(flags: Int) -> None:
    write_flags(flags)
