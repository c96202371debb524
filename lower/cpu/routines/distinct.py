"""Native: numbering the distinct words of a line, in sorted order."""

from __future__ import annotations

from lower.cpu.native.libc import calloc, free
from lower.cpu.native.words import NULL, Record, Word, inline, invoke, stack
from lower.cpu.routines.keys import INT64, LONG, scattered
from lower.cpu.routines.sorting import TABLES, accel_argsort
from lower.cpu.routines.threads import accel_parallel
from lower.cpu.runtime.state import Call, drop_gil
from tracer.ir.routines.order import SORT

HASHED_FROM = 256  # elements
REPEATS = 8  # hashing pays if a word comes up so often, on average
MOST_HASHED = 1 << 17
FIRST_SLOTS = 128
LOOK_WORK = 60


class Entry(Record):
    entry_key: Word
    entry_count: Word  # zero in a free slot
    entry_first: Word
    entry_rank: Word


class Census(Record):
    counted_keys: Word
    entries: Word
    slot_mask: Word
    key_labels: Word


def accel_unique(
    call: Call, keys: Word, firsts: Word, counts: Word, labels: Word, found: Word, count: Word
) -> Word:
    if count > LONG:
        drop_gil(call)
    census = stack(Census.BYTES)
    census.counted_keys = keys
    census.key_labels = labels
    census.entries = NULL
    found[0] = count_by_hashing(census, count) if count >= HASHED_FROM else 0
    if found[0]:
        rank_entries(census, firsts, counts)
        status = accel_parallel(call, look_up_labels, census, count, count * LOOK_WORK)
        free(census.entries)
        return status
    free(census.entries)
    if accel_argsort(call, keys, firsts, count, INT64, True, 0, count):
        return 1
    found[0] = label_runs(keys, firsts, counts, labels, count)
    return 0


@inline
def entry_for(entries: Word, mask: Word, key: Word) -> Word:
    """The one that has the key, or else a free one."""
    slot = scattered(key)
    entry = entries + (slot & mask) * Entry.BYTES
    while entry.entry_key != key and entry.entry_count:
        slot += 1
        entry = entries + (slot & mask) * Entry.BYTES
    return entry


def count_by_hashing(census: Census, count: Word) -> Word:
    """Gives the number of distinct keys, or 0 if they had better be sorted."""
    keys = census.counted_keys
    most = min(count // REPEATS, MOST_HASHED)
    found = 0
    position = 0
    slots = FIRST_SLOTS
    while position < count:
        if found > most or not resize_table(census, slots):
            return 0
        entries = census.entries
        room = min(slots // 4, most)
        while position < count and found <= room:
            key = keys[position]
            entry = entry_for(entries, slots - 1, key)
            if not entry.entry_count:
                entry.entry_key = key
                entry.entry_first = position
                found += 1
            entry.entry_count += 1
            position += 1
        slots *= 4
    return found


def resize_table(census: Census, slots: Word) -> Word:
    entries = calloc(slots, Entry.BYTES)
    if not entries:
        return False
    for slot in range(census.slot_mask + 1 if census.entries else 0):
        old = census.entries + slot * Entry.BYTES
        if old.entry_count:
            new = entry_for(entries, slots - 1, old.entry_key)
            new.entry_key = old.entry_key
            new.entry_count = old.entry_count
            new.entry_first = old.entry_first
    free(census.entries)
    census.entries = entries
    census.slot_mask = slots - 1
    return True


def rank_entries(census: Census, firsts: Word, counts: Word) -> None:
    found = 0
    for slot in range(census.slot_mask + 1):
        entry = census.entries + slot * Entry.BYTES
        firsts[found] = entry.entry_key
        found += entry.entry_count != 0
    invoke(TABLES[INT64][SORT], firsts, found, NULL)
    for rank in range(found):
        entry = entry_for(census.entries, census.slot_mask, firsts[rank])
        entry.entry_rank = rank
        firsts[rank] = entry.entry_first
        counts[rank] = entry.entry_count


def look_up_labels(call: Call, census: Census, begin: Word, end: Word) -> Word:
    keys = census.counted_keys
    labels = census.key_labels
    entries = census.entries
    mask = census.slot_mask
    for position in range(begin, end):
        labels[position] = entry_for(entries, mask, keys[position]).entry_rank
    return 0


def label_runs(keys: Word, order: Word, counts: Word, labels: Word, count: Word) -> Word:
    """Leaves in `order` only the first position of each run of equal keys. Gives their number."""
    found = 0
    last = ~keys[order[0]] if count else 0
    for place in range(count):
        position = order[place]
        key = keys[position]
        order[found] = position
        counts[found] = place
        found += key != last
        labels[position] = found - 1
        last = key
    for rank in range(found):
        counts[rank] = (counts[rank + 1] if rank + 1 < found else count) - counts[rank]
    return found
