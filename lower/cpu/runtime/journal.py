"""Native: what a call has overwritten in its inputs, so that it can be put back.

Memory is copied a page at a time, just ahead of the first write to that page. A mark for each byte
says which were written, and only those are restored: the others may be another thread's. Pages go
by address, so inputs may overlap or lie in Slots. Only the calling thread uses the journal.
"""

from __future__ import annotations

from lower.cpu.native.libc import memcpy, memset
from lower.cpu.native.words import NULL, WORD, Record, Word, inline
from lower.cpu.runtime.state import Call, drop_gil
from lower.cpu.runtime.storage import BORROWED, Storage, accel_allocate, accel_release

PAGE_SHIFT = 9  # far smaller than the system's pages, so all of one can be read
PAGE_BYTES = 1 << PAGE_SHIFT
LINE_BYTES = 64  # one word has their marks
MARK_BYTES = PAGE_BYTES // 8
FIRST_PAGES = 8
LONG_RUN = 1 << 14  # elements that repay dropping the GIL
SCRAMBLE = 0x2545F4914F6CDD1D


class Page(Record):
    """Its marks follow it, and then the copy."""

    page_number: Word
    next_in_bucket: Word


COPY = Page.BYTES + MARK_BYTES
ENTRY_BYTES = COPY + PAGE_BYTES


def accel_save(
    call: Call, storage: Storage, first: Word, count: Word, stride: Word, size: Word
) -> Word:
    """Returns whether it failed. `storage` is that of a Slot, which may hold scratch; or null."""
    if count <= 0 or (storage and storage.capacity != BORROWED):
        return False
    if count >= LONG_RUN:
        drop_gil(call)
    if stride == size or stride == -size:
        return not save_bytes(call, first + min(0, (count - 1) * stride), count * size)
    page = NULL
    for k in range(count):
        address = first + k * stride
        is_whole = (address & LINE_BYTES - 1) + size <= LINE_BYTES
        if page and page.page_number == address >> PAGE_SHIFT and is_whole:
            mark(page, address, size)
        elif save_bytes(call, address, size):
            page = find_page(call, address >> PAGE_SHIFT)
        else:
            return True
    return False


def save_bytes(call: Call, start: Word, size: Word) -> Word:
    end = start + size
    while start < end:
        page = find_page(call, start >> PAGE_SHIFT)
        if not page:
            page = add_page(call, start >> PAGE_SHIFT, (end - start >> PAGE_SHIFT) + 1)
        if not page:
            return False
        if start % PAGE_BYTES == 0 and end - start >= PAGE_BYTES:
            memset(page + Page.BYTES, -1, MARK_BYTES)
            start += PAGE_BYTES
            continue
        stop = min(end, (start | PAGE_BYTES - 1) + 1)
        while start < stop:
            step = min(stop, (start | LINE_BYTES - 1) + 1) - start
            mark(page, start, step)
            start += step
    return True


@inline
def try_marking(call: Call, address: Word, size: Word) -> Word:
    """Save an aligned number whose page is there already. Kernels have a copy of this function."""
    page = find_page(call, address >> PAGE_SHIFT)
    if page:
        mark(page, address, size)
    return page


@inline
def mark(page: Word, address: Word, size: Word) -> None:
    """The bytes lie within one line."""
    bits = (2 << size - 1) - 1
    (page + Page.BYTES)[(address & PAGE_BYTES - 1) >> 6] |= bits << (address & LINE_BYTES - 1)


@inline
def bucket(call: Call, number: Word) -> Word:
    return call.buckets + (number * SCRAMBLE >> 32 & call.last_bucket) * WORD


@inline
def find_page(call: Call, number: Word) -> Word:
    page = bucket(call, number)[0]
    while page and page.page_number != number:
        page = page.next_in_bucket
    return page


@inline
def link(call: Call, page: Page) -> None:
    place = bucket(call, page.page_number)
    page.next_in_bucket = place[0]
    place[0] = page


def add_page(call: Call, number: Word, expected: Word) -> Word:
    """`expected` says how many are about to be added in all."""
    if not call.pages_left and not grow(call, max(expected, FIRST_PAGES)):
        return NULL
    page = call.free_page
    call.free_page += ENTRY_BYTES
    call.pages_left -= 1
    page.page_number = number
    memset(page + Page.BYTES, 0, MARK_BYTES)
    memcpy(page + COPY, number << PAGE_SHIFT, PAGE_BYTES)
    link(call, page)
    return page


def grow(call: Call, wanted: Word) -> Word:
    """Add a block with more buckets, and with room for at least as many pages as there are."""
    pages = max(wanted, call.pages_made)
    buckets = 1
    while buckets < pages + call.pages_made:
        buckets *= 2
    block = accel_allocate(call, buckets * WORD + pages * ENTRY_BYTES)
    if not block:
        return False
    block.next = call.journal_blocks
    call.journal_blocks = block
    old = call.buckets
    old_count = call.last_bucket + 1
    call.buckets = memset(block.data, 0, buckets * WORD)
    call.last_bucket = buckets - 1
    call.free_page = block.data + buckets * WORD
    call.pages_left = pages
    call.pages_made += pages
    for k in range(old_count):
        while old[k]:
            page = old[k]
            old[k] = page.next_in_bucket
            link(call, page)
    return True


def roll_back(call: Call) -> None:
    for k in range(call.last_bucket + 1):
        page = call.buckets[k]
        while page:
            for line in range(PAGE_BYTES // LINE_BYTES):
                restore_line(page, line * LINE_BYTES, (page + Page.BYTES)[line])
            page = page.next_in_bucket


def restore_line(page: Word, offset: Word, marks: Word) -> None:
    """Each run of marked bytes is one copy."""
    start = 0
    while marks and start < LINE_BYTES:
        stop = LINE_BYTES if marks == -1 else start
        while stop < LINE_BYTES and marks >> stop & 1:
            stop += 1
        home = (page.page_number << PAGE_SHIFT) + offset
        memcpy(home + start, page + COPY + offset + start, stop - start)
        start = stop + 1


def close_journal(call: Call) -> None:
    while call.journal_blocks:
        block = call.journal_blocks
        call.journal_blocks = block.next
        accel_release(call, block)
