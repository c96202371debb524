"""Native: the thread pool.

A call's jobs, from its first to its end, are one parallel region. In a time loop the workers stay
awake through the serial parts. A light job keeps the team of the heavier one before it, whose
data it is likely to use. Each worker wakes the few below it in the tree of `shares`.
"""

from __future__ import annotations

from lower.cpu.native.libc import calloc, free
from lower.cpu.native.words import (
    NULL,
    WORD,
    Word,
    atomic_add,
    atomic_load,
    atomic_swap,
    compare_and_swap,
    invoke,
    pause,
    stack,
)
from lower.cpu.runtime.rounds import PATIENCE_NS, PROGRESS_WORDS
from lower.cpu.runtime.shared import JOB, MAX_THREADS, MONITOR, POOL, SEAT_BYTES, SEATS, TEAM
from lower.cpu.runtime.shares import (
    BACKWARD,
    BRANCHES,
    FIELD_BITS,
    IN_ORDER,
    SPINS_PER_LOOK,
    TAG,
    has_reported,
    patience,
    run_other_shares,
    seats_of,
    take_part,
)
from lower.cpu.runtime.state import (
    Call,
    accel_get_flags,
    accel_poll,
    accel_set_flags,
    begin,
    drop_gil,
    fail,
)
from lower.cpu.runtime.storage import give_back_blocks
from lower.cpu.system import (
    create_monitor,
    current_core,
    enter_monitor,
    join_thread,
    leave_monitor,
    move_off_core,
    nanoseconds,
    signal_monitor,
    start_thread,
    wait_in_monitor,
    yield_core,
)

# A unit of work is about 0.04 ns.
SHARE_WORK = 60_000  # the least that repays handing a share to a spinning worker
KEPT_SHARE_WORK = 25_000  # and leaving one to a worker that has its data
WAKE_WORK = 2_500_000  # the least that repays waking one
CHUNK_WORK = 300_000
CHUNKS_PER_SHARE = 32
SPIN_NS = 150_000  # how long a worker waits for the next job before it sleeps,
REGION_SPIN_NS = 3_000_000  # or if that job was in a loop of a call that goes on
YIELD_NS = 10_000  # from when on it offers its core meanwhile
LARGE_WORK = 25_000_000  # the least that is shared out even on a crowded machine
CROWDED_NS = 50_000_000  # how long smaller jobs stay on one thread once workers keep being late

UNSTARTED, AWAKE, ASLEEP, DISMISSED = range(4)


def accel_parallel(call: Call, task: Word, closure: Word, turns: Word, work: Word) -> Word:
    return accel_in_rounds(call, task, closure, turns, work, turns)


def accel_in_rounds(
    call: Call, task: Word, closure: Word, turns: Word, work: Word, places: Word
) -> Word:
    if turns <= 0:
        return 0
    wanted = max(work // SHARE_WORK, min(call.team, work // KEPT_SHARE_WORK))
    if wanted > 1 and not call.in_task:
        drop_gil(call)
        wanted = min(min(POOL.threads, places), wanted)
        # While another call has the pool, the cores are busy anyway.
        if wanted > 1 and not call.one_thread and not atomic_swap(POOL.pool_busy, 1):
            seats = recruit(call, wanted, work)
            note_task(call, task)
            has_rounds = seats > 1 and places < turns
            progress = calloc(places, PROGRESS_WORDS * WORD) if has_rounds else NULL
            if progress or (seats > 1 and not has_rounds):
                JOB.task = task
                JOB.closure = closure
                JOB.turns = turns
                JOB.places = places
                JOB.progress = progress
                JOB.job_caller = call
                chunks = min(min(turns, work // CHUNK_WORK) // seats, CHUNKS_PER_SHARE)
                lead(call, seats << FIELD_BITS | (1 if progress else max(chunks, 1)), work)
                free(progress)
            elif invoke(task, call, closure, 0, turns):
                fail(call)
            atomic_swap(POOL.pool_busy, 0)
            return accel_poll(call)
    return invoke(task, call, closure, 0, turns)


def accel_keep_order(call: Call) -> None:
    call.keeps_order = True


def accel_count_threads(call: Call) -> Word:
    return 1 if call.one_thread or call.in_task else max(POOL.threads, 1)


def recruit(call: Call, wanted: Word, work: Word) -> Word:
    """How many threads take part. Jobs too small to wake a worker add up while they keep coming."""
    if not call.team:
        if nanoseconds() - POOL.region_ended > SPIN_NS:
            POOL.credit = 0
        call.jobs = 0
        call.usual_task = NULL
        call.team = 1
        call.recent_work = 0
        call.direction = BACKWARD
    if POOL.crowded_until:
        if nanoseconds() > POOL.crowded_until:
            POOL.crowded_until = 0
        elif work < LARGE_WORK:
            return 1
    POOL.credit = min(POOL.credit + min(work, wanted * WAKE_WORK), MAX_THREADS * WAKE_WORK)
    seats = min(wanted, 1 + POOL.credit // WAKE_WORK)
    call.recent_work -= work
    if call.recent_work <= 3 * work:
        # It will fill the caches. Going the other way, it starts with what the last one left there.
        call.direction ^= BACKWARD
        call.recent_work = work
        call.team = seats
    return seats


def note_task(call: Call, task: Word) -> None:
    """One that comes round again shows a time loop, however many nests its steps have."""
    call.jobs += 1
    if task == call.usual_task:
        POOL.in_loop = True
    elif not call.jobs & call.jobs - 1:
        call.usual_task = task


def end_region() -> None:
    POOL.region_ended = nanoseconds()
    POOL.in_loop = False


def lead(call: Call, shape: Word, work: Word) -> None:
    POOL.latest_tag += TAG
    job = POOL.latest_tag | (IN_ORDER if call.keeps_order else call.direction) | shape
    atomic_swap(JOB.open_job, job)
    wake_below(job, 0)
    call.in_task = True
    lost = take_part(call, job, 0)
    call.in_task = False
    if lost > 10 * PATIENCE_NS and work < LARGE_WORK:
        # So small a job is never that late, unless a worker has lost its core. Once may be chance.
        now = nanoseconds()
        if now - POOL.last_late < min(8 * lost, CROWDED_NS):
            now += CROWDED_NS
            POOL.crowded_until = now
        POOL.last_late = now
    if TEAM.worker_flags:
        accel_set_flags(accel_get_flags() | atomic_swap(TEAM.worker_flags, 0))


def wake_below(job: Word, own: Word) -> None:
    """A worker looks for a job after saying that it sleeps. So it sees this one, or we see that."""
    for number in range(BRANCHES * own + 1, min(BRANCHES * (own + 1) + 1, seats_of(job))):
        seat = SEATS + number * SEAT_BYTES
        state = atomic_load(seat.seat_state)
        if state != AWAKE:
            seat.wakers_core = current_core()
            if state == ASLEEP:
                tell(seat, AWAKE)
            else:
                start_worker(seat, number)


def start_worker(seat: Word, number: Word) -> None:
    seat.seat_number = number
    seat.seat_state = AWAKE
    create_monitor(seat + MONITOR)
    seat.thread_handle = start_thread(serve, seat)
    if not seat.thread_handle:
        seat.seat_state = UNSTARTED
        POOL.threads = min(POOL.threads, number)  # the system allows no more


def tell(seat: Word, state: Word) -> None:
    enter_monitor(seat + MONITOR)
    atomic_swap(seat.seat_state, state)
    leave_monitor(seat + MONITOR)
    signal_monitor(seat + MONITOR)


def accel_dismiss_workers() -> None:
    """End their threads, unless a job is under way. The next large job starts new ones."""
    if atomic_swap(POOL.pool_busy, 1):
        return
    POOL.in_loop = False
    for number in range(1, MAX_THREADS):  # each before those that it might yet start
        seat = SEATS + number * SEAT_BYTES
        if atomic_load(seat.seat_state) != UNSTARTED:
            tell(seat, DISMISSED)
            join_thread(seat.thread_handle)
            seat.seat_state = UNSTARTED
    atomic_swap(POOL.pool_busy, 0)


def serve(seat: Word) -> None:
    """A worker's whole life. It never touches Python, so it may outlive the interpreter."""
    call = stack(Call.BYTES)
    begin(call)
    call.in_task = True
    accel_set_flags(0)
    seen = 0
    while atomic_load(seat.seat_state) != DISMISSED:
        # Some kernels leave a woken thread on its waker's core for tenths of a second.
        move_off_core(seat.wakers_core)
        seen = help_while_jobs_come(call, seat.seat_number, seen)
        give_back_blocks(call)
        enter_monitor(seat + MONITOR)
        compare_and_swap(seat.seat_state, AWAKE, ASLEEP)
        if atomic_load(JOB.open_job) != seen:
            compare_and_swap(seat.seat_state, ASLEEP, AWAKE)
        while atomic_load(seat.seat_state) == ASLEEP:
            wait_in_monitor(seat + MONITOR)
        leave_monitor(seat + MONITOR)


def help_while_jobs_come(call: Call, number: Word, seen: Word) -> Word:
    """Returns the last job seen."""
    parkings = atomic_load(TEAM.parkings)
    since = 0
    spins = 0
    may_help = False
    while True:
        job = atomic_load(JOB.open_job)
        if job != seen:
            seen = job
            may_help = number < seats_of(job)
            if may_help:
                parkings = atomic_load(TEAM.parkings)
                wake_below(job, number)
                take_part(call, job, number)
                since = 0
        pause()
        spins += 1
        if spins % SPINS_PER_LOOK == 0:
            now = nanoseconds()
            since = since if since else now
            waited = now - since
            if may_help and waited > patience(job):
                may_help = False
                if not has_reported(job, 0):
                    run_other_shares(call, job, number)
                    since = 0
            elif waited > YIELD_NS:
                is_over = waited > SPIN_NS and (waited > REGION_SPIN_NS or not POOL.in_loop)
                if is_over or atomic_load(TEAM.parkings) != parkings:
                    return seen
                yield_core()  # the caller may be waiting for this very core


def accel_before_extern(call: Call, work: Word) -> None:
    if work >= 2 * SHARE_WORK:
        drop_gil(call)
    if work >= WAKE_WORK and not call.in_task:
        atomic_add(TEAM.parkings, 1)  # BLAS will want the cores
        POOL.credit = 0
