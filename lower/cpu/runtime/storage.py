"""Native: counted handles on scratch blocks, result arrays and inputs.

A released block goes to its thread's free list. When the call ends or needs more memory, large
blocks move to a bounded cache that all calls share, since fresh pages cost about as much as a pass
over them. So does the memory of a large result, once the caller has dropped it.
"""

from __future__ import annotations

from lower.cpu.native.capi import (
    CONTIGUITY,
    Array,
    Py_DecRef,
    Py_IncRef,
    PyArray_DescrFromType,
    PyArray_NewFromDescr,
    PyArray_Type,
    PyArray_UpdateFlags,
    PyArray_Zeros,
    PyDataMem_DefaultHandler,
    PyDataMem_GetHandler,
    PyDataMem_SetHandler,
    PyErr_Occurred,
)
from lower.cpu.native.libc import calloc, free, malloc, memcpy, memset
from lower.cpu.native.words import (
    NULL,
    WORD,
    Int,
    Record,
    Word,
    address_of,
    atomic_add,
    atomic_swap,
)
from lower.cpu.runtime.shared import CACHE, MISSED_SIZES, REMEMBERED_MISSES, RESULT_HANDLER
from lower.cpu.runtime.state import Call, drop_gil, fail, take_gil
from lower.cpu.system import ask_for_huge_pages

LARGEST_BYTES = 1 << 56
CACHED_FROM_BYTES = 64 << 10  # malloc itself keeps smaller blocks mapped
RECYCLED_FROM_BYTES = 256 << 10
EVICTS_FROM_BYTES = 1 << 20
CACHE_BYTES = 256 << 20
CACHE_BLOCKS = 64
MOST_IDLE_BLOCKS = 32
HUGE_FROM_BYTES = 4 << 20
PAGE = 4096
SPARE_ARRAYS = 16
SPARE_BYTES = 64 << 20
BORROWED = -1


class Storage(Record):
    data: Word
    users: Word  # all on one thread, since a task holds no count of storage from outside it
    capacity: Word  # in bytes, or BORROWED
    array: Array  # null for scratch
    next: Word


def accel_allocate(call: Call, size: Word) -> Word:
    if size < 0 or size > LARGEST_BYTES:
        return fail(call)
    block = take_fitting(address_of(call.free_blocks), size)
    if not block:
        block = make_room(call, size)
    if not block:
        block = new_block(size, False)
    if not block:
        return fail(call)
    block.users = 1
    return block


def accel_allocate_zeroed(call: Call, size: Word) -> Word:
    give_back_idle(call, SPARE_BYTES)
    block = new_block(size, True) if size <= LARGEST_BYTES else NULL
    if not block:
        return fail(call)
    block.users = 1
    block.capacity = 0  # it is not worth keeping, since zeros never come from the cache
    return block


def take_cached(size: Word) -> Word:
    """Nothing waits for the cache: a thread that finds it busy does without."""
    if size < CACHED_FROM_BYTES or atomic_swap(CACHE.cache_busy, 1):
        return NULL
    block = take_fitting(address_of(CACHE.cached_blocks), size)
    atomic_swap(CACHE.cache_busy, 0)
    return block


def take_fitting(link: Word, size: Word) -> Word:
    """Unlink the smallest block of a list that is large enough and not mostly waste."""
    best = NULL
    limit = 2 * size + PAGE
    while link[0] and limit > size + size // 8 + 64:
        block = link[0]
        if block.capacity >= size and block.capacity < limit:
            best = link
            limit = block.capacity
        link = address_of(block.next)
    if not best:
        return NULL
    block = best[0]
    best[0] = block.next
    return block


def make_room(call: Call, size: Word) -> Word:
    """A block from the cache, or else null once idle memory has been dealt with.

    A size that recurs belongs to a steady cycle, whose other blocks will be wanted again. A new
    one is that of an array that grows or shrinks, which must not leave its old blocks behind.
    """
    block = take_cached(size)
    if size < CACHED_FROM_BYTES and count_blocks(call.free_blocks) > MOST_IDLE_BLOCKS:
        give_back_blocks(call)  # many lists have outgrown theirs, and each search would pass them
    if block or size < CACHED_FROM_BYTES:
        return block
    recurs = size < EVICTS_FROM_BYTES or was_missed_before(size)
    give_back_idle(call, SPARE_BYTES if recurs else 0)
    block = take_cached(size)
    if not block and not recurs and not atomic_swap(CACHE.cache_busy, 1):
        trim(address_of(CACHE.cached_blocks), CACHE_BLOCKS, cached_bytes() - 2 * size)
        atomic_swap(CACHE.cache_busy, 0)
    return block


def count_blocks(block: Storage) -> Word:
    count = 0
    while block:
        count += 1
        block = block.next
    return count


def was_missed_before(size: Word) -> Word:
    """Roughly, and lately. Threads that race here can only spoil a guess."""
    for k in range(REMEMBERED_MISSES):
        if MISSED_SIZES[k] > size - size // 16 and MISSED_SIZES[k] < size + size // 16:
            return True
    MISSED_SIZES[atomic_add(CACHE.sizes_missed, 1) % REMEMBERED_MISSES] = size
    return False


def give_back_idle(call: Call, spare_bytes: Word) -> None:
    give_back_blocks(call)
    if call.spare_arrays:
        was_dropped = take_gil(call)
        trim(address_of(call.spare_arrays), SPARE_ARRAYS, spare_bytes)
        if was_dropped:
            drop_gil(call)


def cached_bytes() -> Word:
    size = 0
    block = CACHE.cached_blocks
    while block:
        size += block.capacity
        block = block.next
    return size


def new_block(size: Word, is_zeroed: Word) -> Word:
    capacity = size + size // 8 + 64  # room to grow; untouched pages cost nothing
    # Large blocks all start alike within a page, so streams through them would share cache sets.
    stagger = (atomic_add(CACHE.blocks_made, 1) * 5 & 63) * 64 if size >= CACHED_FROM_BYTES else 0
    header = Storage.BYTES + WORD + stagger
    total = header + 63 + capacity
    block = calloc(1, total) if is_zeroed else malloc(total)
    if block:
        block.data = (block + header + 63) & -64
        block.capacity = capacity
        block.array = NULL
        if size >= HUGE_FROM_BYTES:
            ask_for_huge_pages(block & -PAGE, size + 2 * PAGE)
    return block


def give_back_blocks(call: Call) -> None:
    while call.free_blocks:
        block = call.free_blocks
        call.free_blocks = block.next
        give_back(block)


def give_back(block: Storage) -> None:
    worth_keeping = block.capacity >= CACHED_FROM_BYTES and block.capacity <= CACHE_BYTES
    if worth_keeping and not atomic_swap(CACHE.cache_busy, 1):
        block.next = CACHE.cached_blocks
        CACHE.cached_blocks = block
        trim(address_of(CACHE.cached_blocks), CACHE_BLOCKS, CACHE_BYTES)
        atomic_swap(CACHE.cache_busy, 0)
    else:
        free(block)


def trim(link: Word, count: Word, size: Word) -> None:
    """Free all of a list but its newest entries. Arrays among them need the GIL."""
    while link[0]:
        storage = link[0]
        if count > 0 and storage.capacity <= size:
            count -= 1
            size -= storage.capacity
            link = address_of(storage.next)
        else:
            link[0] = storage.next
            if storage.array:
                Py_DecRef(storage.array)
            free(storage)


def accel_empty_cache() -> Word:
    """Returns the bytes that it held."""
    size = 0
    if not atomic_swap(CACHE.cache_busy, 1):
        size = cached_bytes()
        trim(address_of(CACHE.cached_blocks), 0, 0)
        memset(MISSED_SIZES, 0, REMEMBERED_MISSES * WORD)
        atomic_swap(CACHE.cache_busy, 0)
    return size - size // 9  # less the room to grow


def accel_allocate_array(call: Call, number: Int, rank: Int, extents: Word, strides: Word) -> Word:
    link = address_of(call.spare_arrays)
    while link[0]:
        storage = link[0]
        if can_reuse(storage.array, number, rank, extents, strides):
            link[0] = storage.next
            storage.users = 1
            return storage
        link = address_of(storage.next)

    size = bytes_of(rank, extents, strides)
    was_dropped = take_gil(call)
    trim(address_of(call.spare_arrays), SPARE_ARRAYS, SPARE_BYTES)
    block = make_room(call, size) if size >= RECYCLED_FROM_BYTES else NULL
    if block:
        give_back(block)  # where NumPy's request for memory will find it
    storage = handle_of(call, new_array(number, rank, extents, strides, size), size)
    if was_dropped:
        drop_gil(call)
    return storage


def accel_allocate_array_zeroed(
    call: Call, number: Int, rank: Int, extents: Word, strides: Word
) -> Word:
    was_dropped = take_gil(call)
    give_back_idle(call, SPARE_BYTES)
    array = PyArray_Zeros(rank, extents, PyArray_DescrFromType(number), 0)
    if array:
        memcpy(array.array_strides, strides, rank * WORD)
        PyArray_UpdateFlags(array, CONTIGUITY)
    storage = handle_of(call, array, bytes_of(rank, extents, strides))
    if was_dropped:
        drop_gil(call)
    return storage


def bytes_of(rank: Word, extents: Word, strides: Word) -> Word:
    size = 0
    for axis in range(rank):
        size = max(size, extents[axis] * strides[axis])
    return size


def handle_of(call: Call, array: Array, size: Word) -> Word:
    """It takes over the reference to a new array, which may be null."""
    storage = new_handle(call, array.array_data, array, size) if array else fail(call)
    if not storage:
        Py_DecRef(array)
    return storage


def new_array(number: Word, rank: Word, extents: Word, strides: Word, size: Word) -> Word:
    previous = start_recycling(size)
    if size >= RECYCLED_FROM_BYTES and PyErr_Occurred():
        return NULL
    dtype = PyArray_DescrFromType(number)
    array = PyArray_NewFromDescr(PyArray_Type, dtype, rank, extents, strides, NULL, 0, NULL)
    stop_recycling(previous)
    return array


def start_recycling(size: Word) -> Word:
    """A large array takes its memory from the cache, unless the user has set an allocator."""
    previous = NULL
    if size >= RECYCLED_FROM_BYTES:
        current = PyDataMem_GetHandler()
        if current == PyDataMem_DefaultHandler[0]:
            previous = PyDataMem_SetHandler(RESULT_HANDLER[0])
        Py_DecRef(current)
    return previous


def stop_recycling(previous: Word) -> None:
    if previous:
        Py_DecRef(PyDataMem_SetHandler(previous))
        Py_DecRef(previous)


# NumPy's allocator interface (NEP 49). The word before a result's data points at its block.


def accel_result_malloc(context: Word, size: Word) -> Word:
    if size < 0 or size > LARGEST_BYTES:
        return NULL
    block = take_cached(size)
    if not block:
        block = new_block(size, False)
    if not block:
        return NULL
    block.data[-1] = block
    return block.data


def accel_result_calloc(context: Word, count: Word, size: Word) -> Word:
    data = accel_result_malloc(context, count * size)
    return memset(data, 0, count * size) if data else NULL


def accel_result_realloc(context: Word, old: Word, size: Word) -> Word:
    data = accel_result_malloc(context, size)
    if data and old:
        memcpy(data, old, min(size, old[-1].capacity))
        give_back(old[-1])
    return data


def accel_result_free(context: Word, data: Word, size: Word) -> None:
    if data:
        give_back(data[-1])


def can_reuse(array: Array, number: Word, rank: Word, extents: Word, strides: Word) -> Word:
    if array.ob_refcnt != 1 or array.array_rank != rank or array.array_dtype.type_number != number:
        return False
    for axis in range(rank):
        if array.array_extents[axis] != extents[axis] or array.array_strides[axis] != strides[axis]:
            return False
    return True


def new_handle(call: Call, data: Word, array: Array, capacity: Word) -> Word:
    storage = malloc(Storage.BYTES)
    if not storage:
        return fail(call)
    storage.data = data
    storage.users = 1
    storage.capacity = capacity
    storage.array = array
    return storage


def accel_borrow(call: Call, cell: Word) -> Word:
    return new_handle(call, cell[0], cell[1], BORROWED)


def accel_retain(storage: Storage) -> None:
    storage.users = storage.users + 1


def accel_release(call: Call, storage: Storage) -> None:
    if not storage:
        return
    if storage.users > 1:
        storage.users = storage.users - 1
        return
    if storage.capacity == BORROWED:
        free(storage)
    elif storage.array:
        storage.next = call.spare_arrays
        call.spare_arrays = storage
    else:
        storage.next = call.free_blocks
        call.free_blocks = storage


def accel_export(call: Call, storage: Storage) -> Word:
    take_gil(call)
    Py_IncRef(storage.array)
    return storage.array


def accel_export_input(call: Call, cell: Word) -> Word:
    take_gil(call)
    Py_IncRef(cell[1])
    return cell[1]
