"""Native: how the threads divide one job, and how they learn that it is done.

Each seat's share is the same fraction of the turns in every job, so its data stays in one core's
cache. The seats form a tree, and each waits only for the few below it. So no word is written by all
threads, and the caller's own part does not grow with their number. A thread takes chunks from other
shares only once it has waited for a while. A worker that is asleep, late or lost to a fork
therefore costs nothing but its help.

A late worker may still be at a job that has ended. It can then claim nothing, since all shares bear
that job's tag or a later one. It reads the rest of the Job only while it holds a chunk.
"""

from __future__ import annotations

from lower.cpu.native.words import (
    Word,
    atomic_add,
    atomic_load,
    atomic_or,
    atomic_swap,
    compare_and_swap,
    inline,
    invoke,
    pause,
)
from lower.cpu.runtime.rounds import linger, run_rounds
from lower.cpu.runtime.shared import JOB, SEAT_BYTES, SEATS, TEAM
from lower.cpu.runtime.state import Call, accel_get_flags, accel_poll, accel_set_flags, fail
from lower.cpu.system import nanoseconds

BRANCHES = 4  # of the tree
WAIT_NS = 1_500  # before a thread takes from other shares,
WAIT_PER_SEAT_NS = 100  # and what it costs to look at each
SPINS_PER_LOOK = 16  # at the clock

# A job is one word: its tag, its direction, its seats, and the chunks in each share.
# So is a share: the tag, the first chunk that is unclaimed, the end of those, and the unfinished.
FIELD_BITS = 6
FIELD = (1 << FIELD_BITS) - 1
END = 1 << FIELD_BITS
FIRST = END << FIELD_BITS
TAG = FIRST << FIELD_BITS
BACKWARD = TAG >> 1
IN_ORDER = TAG >> 2  # every thread takes the first chunk that is left in a share


@inline
def seats_of(job: Word) -> Word:
    return (job & IN_ORDER - 1) >> FIELD_BITS


@inline
def lead_over(word: Word, job: Word) -> Word:
    """Negative if the word is from an earlier job, and at least TAG if from a later one."""
    return word - (job & -TAG)


@inline
def patience(job: Word) -> Word:
    return WAIT_NS + WAIT_PER_SEAT_NS * seats_of(job)


def take_part(call: Call, job: Word, own: Word) -> Word:
    """Do a share, and wait for those below it. Gives the time lost with nothing left to take."""
    run_share(call, job, own, own)
    spins = 0
    since = 0
    waited = 0
    has_helped = False
    while not is_done(job, own, has_helped):
        pause()
        spins += 1
        if spins % SPINS_PER_LOOK == 0:
            now = nanoseconds()
            since = since if since else now
            waited = now - since
            if not has_helped and waited > patience(job):
                run_other_shares(call, job, own)
                has_helped = True
                since = 0
            elif not own:
                accel_poll(call)
            linger(waited)
    seat = SEATS + own * SEAT_BYTES
    atomic_swap(seat.last_done, job)
    return waited


def is_done(job: Word, number: Word, looks_deeper: Word) -> Word:
    """Whether a share is, with all those below it. A seat whose thread is absent cannot say."""
    for below in range(BRANCHES * number + 1, min(BRANCHES * (number + 1) + 1, seats_of(job))):
        if not has_reported(job, below) and not (looks_deeper and is_done(job, below, True)):
            return False
    seat = SEATS + number * SEAT_BYTES
    share = lead_over(atomic_load(seat.share), job)
    return share >= TAG or (share >= 0 and not share & FIELD)


@inline
def has_reported(job: Word, number: Word) -> Word:
    seat = SEATS + number * SEAT_BYTES
    return lead_over(atomic_load(seat.last_done), job) >= 0


def run_other_shares(call: Call, job: Word, own: Word) -> None:
    for distance in range(1, seats_of(job)):
        run_share(call, job, (own + distance) % seats_of(job), own)


def run_share(call: Call, job: Word, number: Word, own: Word) -> None:
    """Its owner takes chunks from one end, and others from the other."""
    seat = SEATS + number * SEAT_BYTES
    chunks = job & FIELD
    taken = 0
    while True:
        found = atomic_load(seat.share)
        share = found if lead_over(found, job) >= 0 else job & -TAG | chunks * END | chunks
        first = share >> 2 * FIELD_BITS & FIELD
        end = share >> FIELD_BITS & FIELD
        if first == end or lead_over(share, job) >= TAG:
            break
        from_front = number == own or job & IN_ORDER
        rest = share + FIRST if from_front else share - END
        if compare_and_swap(seat.share, found, rest) == found:
            chunk = first if from_front else end - 1
            run_chunk(call, job, number, chunks - 1 - chunk if job & BACKWARD else chunk)
            taken += 1
    if taken:
        if own:
            report_flags()
        atomic_add(seat.share, -taken)


def run_chunk(call: Call, job: Word, number: Word, chunk: Word) -> None:
    call.caller = JOB.job_caller
    if atomic_load(call.caller.failed):
        return
    if JOB.progress:
        run_rounds(call, number, seats_of(job))
        return
    chunks = seats_of(job) * (job & FIELD)
    chunk += number * (job & FIELD)
    size = JOB.turns // chunks
    rest = JOB.turns % chunks
    first = chunk * size + chunk * rest // chunks
    if invoke(
        JOB.task, call, JOB.closure, first, (chunk + 1) * size + (chunk + 1) * rest // chunks
    ):
        fail(call)
    elif chunk % 4 == 3:
        accel_poll(call)


def report_flags() -> None:
    flags = accel_get_flags()
    if flags:
        accel_set_flags(0)
        if flags & ~atomic_load(TEAM.worker_flags):
            atomic_or(TEAM.worker_flags, flags)
