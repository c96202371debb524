"""Native: one long draw on several threads, though an element may take more than one word.

Each thread jumps to a guess at where its part of the stream begins, a little early. It may land
within an element, but soon falls into step. The thread before it knows the true state at the
border, and counts the elements that lead from the guess to that state. Those are then dropped.
"""

from __future__ import annotations

from lower.cpu.native.libc import memcmp, memcpy, memmove
from lower.cpu.native.words import WORD, Record, Word, inline, invoke, stack
from lower.cpu.routines.threads import accel_parallel
from lower.cpu.runtime.shared import POOL
from lower.cpu.runtime.state import Call

SHORTEST_PART, LONGEST_PART = 1 << 12, 1 << 15  # elements, which should stay in the cache
MOST_PARTS = 16
PER_EXTRA_WORD = 100  # elements; the ziggurats take two or three extra words in a hundred
DRAW_WORK = 110
STATE_BYTES = 128  # so that two threads' states share no cache line


class Drawing(Record):
    filler: Word  # (state, out, count)
    advancer: Word  # (state, words)
    state_size: Word
    origin: Word
    drawn: Word
    part_length: Word
    part_count: Word
    end_states: Word
    repeated: Word  # for each part, how many elements of the next it has too; -1 if they never meet


def accel_draw_in_parts(
    call: Call, fill: Word, advance: Word, state: Word, size: Word, out: Word, count: Word
) -> Word:
    job = stack(Drawing.BYTES)
    job.filler = fill
    job.advancer = advance
    job.state_size = size
    job.origin = stack(STATE_BYTES)
    job.end_states = stack(MOST_PARTS * STATE_BYTES)
    job.repeated = stack(MOST_PARTS * WORD)
    threads = 1 if call.one_thread else min(POOL.threads, MOST_PARTS)
    while min(threads, count // SHORTEST_PART) > 1:
        parts = min(threads, count // SHORTEST_PART)
        job.part_count = parts
        job.part_length = min(count // parts, LONGEST_PART)
        job.drawn = out
        memcpy(job.origin, state, size)
        if accel_parallel(call, draw_parts, job, parts, parts * job.part_length * DRAW_WORK):
            return 1
        if not memcmp(job.origin, state, size):  # or else a signal's handler has drawn meanwhile
            filled = close_gaps(job, state)
            out += filled * WORD
            count -= filled
    invoke(fill, state, out, count)
    return 0


@inline
def jump_to(job: Drawing, state: Word, part: Word) -> None:
    memcpy(state, job.origin, job.state_size)
    invoke(job.advancer, state, part * (job.part_length + job.part_length // PER_EXTRA_WORD))


def draw_parts(call: Call, job: Drawing, begin: Word, end: Word) -> Word:
    probe = stack(STATE_BYTES)
    spare = stack(WORD)
    length = job.part_length
    for part in range(begin, end):
        state = job.end_states + part * STATE_BYTES
        jump_to(job, state, part)
        invoke(job.filler, state, job.drawn + part * length * WORD, length)
        repeated = -1
        if part + 1 < job.part_count:
            jump_to(job, probe, part + 1)
            repeated = 0
            while repeated >= 0 and memcmp(probe, state, job.state_size):
                invoke(job.filler, probe, spare, 1)
                repeated = repeated + 1 if repeated < length // 8 else -1
        job.repeated[part] = repeated
    return 0


def close_gaps(job: Drawing, state: Word) -> Word:
    """Gives the number of elements that are now right, and leaves the state after them."""
    length = job.part_length
    filled = length
    part = 0
    while job.repeated[part] >= 0:
        kept = length - job.repeated[part]
        part += 1
        memmove(
            job.drawn + filled * WORD, job.drawn + ((part + 1) * length - kept) * WORD, kept * WORD
        )
        filled += kept
    memcpy(state, job.end_states + part * STATE_BYTES, job.state_size)
    return filled
