"""Native: sorting one line.

NumPy's own sort decides wherever ties could show its way of working. Where only one result is
right, a long line is split at sampled keys and its parts are sorted on threads.
"""

from __future__ import annotations

import ctypes

from lower.cpu.native.libc import calloc, free, memcpy
from lower.cpu.native.loader import static_memory
from lower.cpu.native.words import NULL, WORD, Record, Word, invoke, stack, variable
from lower.cpu.routines.keys import (
    FLOAT64,
    GREATEST,
    INFINITY64,
    INT64,
    LONG,
    SAMPLED_FROM,
    WIDE_TYPES,
    has_keys,
    key_at,
    move_ahead,
    place,
    sampled_median,
)
from lower.cpu.routines.threads import accel_parallel
from lower.cpu.runtime.shared import POOL
from lower.cpu.runtime.state import Call, drop_gil, fail
from tracer.ir.routines.order import ARGSORT, SORT, STABLE, function_tables

SHORT = 64  # up to this length, NumPy's stable sort is as fast as any
UINT8 = 2  # its number; those of bool and int8 are lower
SHARED_FROM = 1 << 15
MOST_PARTS = 64
MOST_COUNTERS = 1 << 16
FEW_RUNS = 4  # that are in order already; NumPy's stable sort merely merges them
SPLIT_WORK, SORT_WORK = 30, 200  # for each element
PREFIX_SHARE = 8  # selecting first pays if at most one position in so many is wanted


def _tables_by_number() -> int:
    address = static_memory(WORD * (max(function_tables()) + 1))
    for number, table in function_tables().items():
        ctypes.c_size_t.from_address(address + WORD * number).value = table
    return address


TABLES = variable("accel_numpy_functions", _tables_by_number)


class Sorting(Record):
    """A line of words that is cut into parts, each of which holds lower keys than the next."""

    line: Word
    line_type: Word
    cuts: Word  # where each part starts, and the last one ends
    cut_step: Word  # how many of the final parts make one of the present ones
    # If the words are keys with a position in their low bits:
    position_bits: Word
    dropped_bits: Word  # of each key, to make room for that
    sorted_values: Word
    values_type: Word
    least_key: Word


def accel_sort(call: Call, values: Word, count: Word, type_number: Word, is_stable: Word) -> Word:
    if count > LONG:
        drop_gil(call)
    if sorts_faster_in_parts(call, values, count, type_number, is_stable):
        job = stack(Sorting.BYTES)
        job.line = values
        job.line_type = type_number
        job.position_bits = 0
        return sort_in_parts(call, job, count)
    is_stable |= count > SHORT and type_number <= UINT8  # for bytes, that one counts
    if count > 1 and invoke(TABLES[type_number][SORT + STABLE * is_stable], values, count, NULL):
        return not fail(call)
    return 0


def sorts_faster_in_parts(
    call: Call, values: Word, count: Word, type_number: Word, is_stable: Word
) -> Word:
    if not WIDE_TYPES >> type_number & 1 or count <= SHORT:
        return False
    if has_few_runs(values, count, type_number) if is_stable else parts_for(call, count) == 1:
        return False
    return type_number == INT64 or not has_unlike_ties(values, count)


def has_unlike_ties(floats: Word, count: Word) -> Word:
    """Whether there is a NaN or a negative zero, which tie with numbers of other bits."""
    found = 0
    for position in range(count):
        bits = floats[position]
        found |= (bits == ~GREATEST) | (bits & GREATEST > INFINITY64)
    return found


def has_few_runs(values: Word, count: Word, type_number: Word) -> Word:
    falls = 0
    last = key_at(values, 0, type_number)
    for position in range(1, count):
        key = key_at(values, position, type_number)
        falls += key < last
        last = key
        if min(falls, position - falls) >= FEW_RUNS:
            return False
    return True


def parts_for(call: Call, count: Word) -> Word:
    parts = 1
    if count >= SHARED_FROM and not call.in_task and not call.one_thread:
        while parts < min(POOL.threads + (POOL.threads > 2), MOST_PARTS):
            parts *= 2
    return parts


def sort_in_parts(call: Call, job: Sorting, count: Word) -> Word:
    parts = parts_for(call, count)
    job.cuts = stack((MOST_PARTS + 1) * WORD)
    job.cuts[0] = 0
    job.cuts[parts] = count
    job.cut_step = parts
    while job.cut_step > 1:
        if accel_parallel(call, split_parts, job, parts // job.cut_step, count * SPLIT_WORK):
            return 1
        job.cut_step //= 2
    return accel_parallel(call, sort_parts, job, parts, count * SORT_WORK * (parts > 1))


def split_parts(call: Call, job: Sorting, begin: Word, end: Word) -> Word:
    inverted = GREATEST if job.line_type == FLOAT64 else 0
    for part in range(begin, end):
        first = part * job.cut_step
        low = job.cuts[first]
        count = job.cuts[first + job.cut_step] - low
        words = job.line + low * WORD
        if count >= SAMPLED_FROM:
            # Without its position, so that equal keys stay together.
            pivot = sampled_median(words, count, inverted) & -1 << job.position_bits
            low += move_ahead(words, count, pivot, inverted)
        job.cuts[first + job.cut_step // 2] = low
    return 0


def sort_parts(call: Call, job: Sorting, begin: Word, end: Word) -> Word:
    for part in range(begin, end):
        words = job.line + job.cuts[part] * WORD
        count = job.cuts[part + 1] - job.cuts[part]
        if count > 1:
            invoke(TABLES[job.line_type][SORT], words, count, NULL)  # it needs no memory
        if job.position_bits:
            unpack(job, words, count)
    return 0


def unpack(job: Sorting, words: Word, count: Word) -> None:
    """Leave only the positions. Words whose keys seemed equal are sorted by the dropped bits."""
    bits = job.position_bits
    mask = (1 << bits) - 1
    start = 0
    while job.dropped_bits and start < count:
        end = start + 1
        while end < count and words[end] >> bits == words[start] >> bits:
            end += 1
        if end > start + 1:
            for k in range(start, end):
                position = words[k] & mask
                key = key_at(job.sorted_values, position, job.values_type) - job.least_key
                words[k] = (key & (1 << job.dropped_bits) - 1) << bits | position
            invoke(TABLES[INT64][SORT], words + start * WORD, end - start, NULL)
        start = end
    for k in range(count):
        words[k] &= mask


def accel_argsort(
    call: Call,
    values: Word,
    order: Word,
    count: Word,
    type_number: Word,
    is_stable: Word,
    start: Word,
    stop: Word,
) -> Word:
    if count > LONG:
        drop_gil(call)
    if count > SHORT and has_keys(type_number):
        wanted = max(min(stop, count - start), 1)
        if wanted <= count // PREFIX_SHARE and order_one_end(
            values, order, count, type_number, is_stable, wanted, stop > wanted
        ):
            return 0
        if is_stable and count < 1 << 31 and not has_few_runs(values, count, type_number):
            return order_stably(call, values, order, count, type_number)
    for position in range(count):
        order[position] = position
    argsort = TABLES[type_number][ARGSORT + STABLE * is_stable]
    if count > 1 and invoke(argsort, values, order, count, NULL):
        return not fail(call)
    return 0


def order_one_end(
    values: Word,
    order: Word,
    count: Word,
    type_number: Word,
    is_stable: Word,
    wanted: Word,
    at_top: Word,
) -> Word:
    """Order only the least or the greatest values. False if ties leave that to a full sort."""
    inverted = -at_top
    for position in range(count):
        order[position] = key_at(values, position, type_number) ^ inverted
    rank = stack(WORD)
    rank[0] = wanted - 1
    place(order, 0, count, rank, 1)
    limit = order[wanted - 1]
    found = 0
    for position in range(count):
        order[found] = position
        found += key_at(values, position, type_number) ^ inverted <= limit
    if found < wanted or found > (count // 2 if is_stable else wanted):
        return False
    if invoke(TABLES[type_number][ARGSORT + STABLE], values, order, found, NULL):
        return False
    for k in range(1, 0 if is_stable else found):
        if key_at(values, order[k - 1], type_number) == key_at(values, order[k], type_number):
            return False
    if at_top:
        memcpy(order + (count - found) * WORD, order, found * WORD)
    return True


def order_stably(call: Call, values: Word, order: Word, count: Word, type_number: Word) -> Word:
    """With its position in its low bits no key ties, so that any sort is stable."""
    least = GREATEST
    greatest = ~GREATEST
    for position in range(count):
        key = key_at(values, position, type_number)
        least = min(least, key)
        greatest = max(greatest, key)
    span = greatest - least
    if span >= 0 and span < min(count, MOST_COUNTERS):
        return order_by_counting(call, values, order, count, type_number, least, span)
    bits = bit_length(count - 1)
    dropped = max(bit_length(span) + bits - 63, 0)
    kept = (1 << 63 - bits) - 1
    for position in range(count):
        key = key_at(values, position, type_number) - least
        order[position] = (key >> dropped & kept) << bits | position
    job = stack(Sorting.BYTES)
    job.line = order
    job.line_type = INT64
    job.position_bits = bits
    job.dropped_bits = dropped
    job.sorted_values = values
    job.values_type = type_number
    job.least_key = least
    return sort_in_parts(call, job, count)


def bit_length(unsigned: Word) -> Word:
    bits = 0
    while bits < 64 and unsigned >> bits:
        bits += 1
    return bits


def order_by_counting(
    call: Call, values: Word, order: Word, count: Word, type_number: Word, least: Word, span: Word
) -> Word:
    """The clamps keep writes in bounds, and positions valid, if another thread changes values."""
    starts = calloc(span + 2, WORD)
    if not starts:
        return not fail(call)
    for position in range(count):
        order[position] = position
        starts[min(max(key_at(values, position, type_number) - least, 0), span) + 1] += 1
    for slot in range(span):
        starts[slot + 1] += starts[slot]
    for position in range(count):
        slot = min(max(key_at(values, position, type_number) - least, 0), span)
        order[min(starts[slot], count - 1)] = position
        starts[slot] += 1
    free(starts)
    return 0
