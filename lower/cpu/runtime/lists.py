"""Native: the references that a list of arrays holds."""

from __future__ import annotations

from lower.cpu.native.capi import Array, Py_IncRef, PyList_New, PyList_SetItem
from lower.cpu.native.libc import free, malloc, memcpy
from lower.cpu.native.words import WORD, Record, Word
from lower.cpu.runtime.state import Call, fail, take_gil
from lower.cpu.runtime.storage import BORROWED, Storage, accel_release, accel_retain, new_handle


class References(Record):
    """Each item is two words: a counted storage, and a pointer into it."""

    held_items: Word
    held_count: Word
    held_room: Word


def accel_hold_item(call: Call, held: References, at: Word, storage: Storage, data: Word) -> Word:
    if at == held.held_room:
        room = 2 * at + 16
        items = malloc(2 * WORD * room)
        if not items:
            fail(call)
            return 1
        if at:
            memcpy(items, held.held_items, 2 * WORD * at)
            free(held.held_items)
        held.held_items = items
        held.held_room = room
    accel_retain(storage)
    if at < held.held_count:
        accel_release(call, held.held_items[2 * at])
    else:
        held.held_count = at + 1
    held.held_items[2 * at] = storage
    held.held_items[2 * at + 1] = data
    return 0


def accel_borrow_item(call: Call, held: References, at: Word, array: Array) -> Word:
    storage = new_handle(call, array.array_data, array, BORROWED)
    if not storage:
        return 1
    status = accel_hold_item(call, held, at, storage, array.array_data)
    accel_release(call, storage)
    return status


def accel_release_items(call: Call, held: References) -> None:
    for at in range(held.held_count):
        accel_release(call, held.held_items[2 * at])
    free(held.held_items)


def accel_export_items(call: Call, held: References) -> Word:
    take_gil(call)
    owners = PyList_New(held.held_count)
    if not owners:
        return fail(call)
    for at in range(held.held_count):
        storage = held.held_items[2 * at]
        Py_IncRef(storage.array)
        PyList_SetItem(owners, at, storage.array)
    return owners
