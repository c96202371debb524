"""The runtime's state that outlives a call. All zeros is a valid start, but for `threads`."""

from __future__ import annotations

import sys

from lower.cpu.native.loader import static_memory
from lower.cpu.native.words import Record, Word, variable

MAX_THREADS = 256
REMEMBERED_MISSES = 32
_LINE = 128
# A seat has a cache line each for its Seat, its Share and its Report, which change at different
# times. Then comes room for any system's mutex and condition variable.
MONITOR = 3 * _LINE
SEAT_BYTES = MONITOR + 2 * _LINE


class Cache(Record):
    cache_busy: Word
    cached_blocks: Word
    blocks_made: Word
    sizes_missed: Word


class Job(Record):
    """What spinning workers watch. It fits in a cache line."""

    open_job: Word  # the latest, in the form that `shares` describes
    task: Word
    closure: Word
    turns: Word
    job_caller: Word
    progress: Word  # of each place, if the turns come in rounds
    places: Word


class Team(Record):
    """What is seldom written."""

    worker_flags: Word
    parkings: Word  # a change sends the workers to sleep


class Pool(Record):
    """What calling threads keep."""

    threads: Word
    pool_busy: Word
    latest_tag: Word
    credit: Word  # recent work that sleeping workers could have shared
    in_loop: Word
    region_ended: Word
    last_late: Word
    crowded_until: Word


class Seat(Record):
    """One thread's place in the pool. Seat 0 is the caller's."""

    seat_state: Word
    seat_number: Word
    thread_handle: Word
    wakers_core: Word


class Share(Record):
    BYTES = _LINE
    share: Word


class Report(Record):
    BYTES = 2 * _LINE
    last_done: Word  # the latest job in which its share and all those below it were done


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

# For the locks of bit generators.
_NAMES = tuple(map(sys.intern, ("lock", "acquire", "release")))
LOCK = variable("accel_lock_name", lambda: id(_NAMES[0]))
ACQUIRE = variable("accel_acquire_name", lambda: id(_NAMES[1]))
RELEASE = variable("accel_release_name", lambda: id(_NAMES[2]))
NO_WAIT = variable("accel_no_wait", lambda: id(False))
