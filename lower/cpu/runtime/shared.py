"""The runtime's state that outlives a call. All zeros is a valid start, but for `threads`."""

from __future__ import annotations

from lower.cpu.native.loader import static_memory
from lower.cpu.native.words import Record, Word, variable

MAX_THREADS = 256
REMEMBERED_MISSES = 32
SEAT_BYTES = 256  # a Seat's fields, then room for any system's mutex and condition variable


class Cache(Record):
    cache_busy: Word
    cached_blocks: Word
    blocks_made: Word
    sizes_missed: Word


class Job(Record):
    """What spinning workers watch. It fits in `_LINE` bytes."""

    open_job: Word  # its number, or 0 once no worker may join
    task: Word
    closure: Word
    turns: Word
    chunks: Word
    seats_used: Word
    job_caller: Word
    progress: Word  # of each place, if the turns come in rounds
    parkings: Word  # a change sends the workers to sleep
    places: Word
    callers_core: Word  # when it last woke a worker


class Team(Record):
    """What workers write."""

    working: Word
    worker_flags: Word


class Pool(Record):
    """What only calling threads touch."""

    threads: Word
    pool_busy: Word
    jobs_posted: Word
    credit: Word  # recent work that sleeping workers could have shared
    last_job_ended: Word
    crowded_until: Word


class Seat(Record):
    """One thread's place in the pool. Seat 0 is the caller's."""

    unclaimed: Word  # its share of the chunks: first | end << 32
    seat_state: Word
    seat_number: Word
    thread_handle: Word


_LINE = 128
_SEATS_END = 4 * _LINE + MAX_THREADS * SEAT_BYTES
STATE_BYTES = _SEATS_END + 8 * REMEMBERED_MISSES
STATE_ADDRESS = static_memory(STATE_BYTES)

POOL = variable("accel_pool", lambda: STATE_ADDRESS)
JOB = variable("accel_job", lambda: STATE_ADDRESS + _LINE)
TEAM = variable("accel_team", lambda: STATE_ADDRESS + 2 * _LINE)
CACHE = variable("accel_cache", lambda: STATE_ADDRESS + 3 * _LINE)
SEATS = variable("accel_seats", lambda: STATE_ADDRESS + 4 * _LINE)
# The latest sizes that the cache could not serve.
MISSED_SIZES = variable("accel_missed_sizes", lambda: STATE_ADDRESS + _SEATS_END)

HANDLER_ADDRESS = static_memory(8)  # holds the capsule of the allocator for results
RESULT_HANDLER = variable("accel_result_handler", lambda: HANDLER_ADDRESS)
