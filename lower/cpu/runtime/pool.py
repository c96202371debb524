"""Native: the thread pool.

A job's turns are cut into chunks, and each thread gets a contiguous share of them. It works from
the front of its own share and then from the back of the others, so threads seldom meet on a page.
The caller works too and waits only for chunks that are under way. A worker that is asleep, late or
lost to a fork therefore costs nothing but its help.
"""

from __future__ import annotations

from lower.cpu.native.libc import calloc, free
from lower.cpu.native.words import (
    NULL,
    WORD,
    Word,
    atomic_add,
    atomic_load,
    atomic_or,
    atomic_swap,
    compare_and_swap,
    invoke,
    pause,
    stack,
)
from lower.cpu.runtime.rounds import PATIENCE_NS, PROGRESS_WORDS, linger, run_rounds
from lower.cpu.runtime.shared import JOB, MAX_THREADS, POOL, SEAT_BYTES, SEATS, TEAM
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
WAKE_WORK = 2_500_000  # the least that repays waking one
CHUNK_WORK = 200_000
CHUNKS_PER_SHARE = 32
SPIN_NS = 150_000  # how long a worker waits for the next job before it sleeps
LARGE_WORK = 25_000_000  # the least that is shared out even on a crowded machine
CROWDED_NS = 50_000_000  # how long smaller jobs stay on one thread after a worker was late
SPINS_PER_LOOK = 256  # at the clock

UNSTARTED, AWAKE, ASLEEP, DISMISSED = range(4)
MONITOR = 64  # its offset in a seat
LOW_HALF = (1 << 32) - 1


def accel_parallel(call: Call, task: Word, closure: Word, turns: Word, work: Word) -> Word:
    return accel_in_rounds(call, task, closure, turns, work, turns)


def accel_in_rounds(
    call: Call, task: Word, closure: Word, turns: Word, work: Word, places: Word
) -> Word:
    if turns <= 0:
        return 0
    if work >= 2 * SHARE_WORK and not call.in_task:
        drop_gil(call)
        wanted = min(min(POOL.threads, places), work // SHARE_WORK)
        # While another call has the pool, the cores are busy anyway.
        if wanted > 1 and not call.one_thread and not atomic_swap(POOL.pool_busy, 1):
            seats = recruit(wanted, work)
            has_rounds = seats > 1 and places < turns
            progress = calloc(places, PROGRESS_WORDS * WORD) if has_rounds else NULL
            if progress or (seats > 1 and not has_rounds):
                JOB.places = places
                JOB.progress = progress
                post(call, task, closure, turns, work, seats)
                lead(call, work)
                free(progress)
            elif invoke(task, call, closure, 0, turns):
                fail(call)
            POOL.last_job_ended = nanoseconds()
            atomic_swap(POOL.pool_busy, 0)
            return accel_poll(call)
    return invoke(task, call, closure, 0, turns)


def accel_count_threads(call: Call) -> Word:
    return 1 if call.one_thread or call.in_task else max(POOL.threads, 1)


def recruit(wanted: Word, work: Word) -> Word:
    """How many threads take part. Jobs too small to wake a worker add up while they keep coming."""
    now = nanoseconds()
    if work < LARGE_WORK and now < POOL.crowded_until:
        return 1
    if now - POOL.last_job_ended > SPIN_NS:
        POOL.credit = 0
    POOL.credit = min(POOL.credit + min(work, wanted * WAKE_WORK), wanted * WAKE_WORK)
    for number in range(1, wanted):
        seat = SEATS + number * SEAT_BYTES
        if atomic_load(seat.seat_state) != AWAKE:
            if POOL.credit < WAKE_WORK or not wake(seat, number):
                return number
            POOL.credit -= WAKE_WORK
    return wanted


def wake(seat: Word, number: Word) -> Word:
    JOB.callers_core = current_core()
    if atomic_load(seat.seat_state) == ASLEEP:
        tell(seat, AWAKE)
        return True
    seat.seat_number = number
    seat.seat_state = AWAKE
    create_monitor(seat + MONITOR)
    seat.thread_handle = start_thread(serve, seat)
    if not seat.thread_handle:
        seat.seat_state = UNSTARTED
        POOL.threads = number  # the system allows no more
        return False
    return True


def tell(seat: Word, state: Word) -> None:
    enter_monitor(seat + MONITOR)
    atomic_swap(seat.seat_state, state)
    leave_monitor(seat + MONITOR)
    signal_monitor(seat + MONITOR)


def accel_dismiss_workers() -> None:
    """End their threads, unless a job is under way. The next large job starts new ones."""
    if atomic_swap(POOL.pool_busy, 1):
        return
    for number in range(1, MAX_THREADS):
        seat = SEATS + number * SEAT_BYTES
        if atomic_load(seat.seat_state) == UNSTARTED:
            break
        tell(seat, DISMISSED)
        join_thread(seat.thread_handle)
        seat.seat_state = UNSTARTED
    atomic_swap(POOL.pool_busy, 0)


def post(call: Call, task: Word, closure: Word, turns: Word, work: Word, seats: Word) -> None:
    chunks = min(turns, seats * max(1, min(work // (seats * CHUNK_WORK), CHUNKS_PER_SHARE)))
    for number in range(seats):
        seat = SEATS + number * SEAT_BYTES
        seat.unclaimed = number * chunks // seats | (number + 1) * chunks // seats << 32
    JOB.task = task
    JOB.closure = closure
    JOB.turns = turns
    JOB.chunks = chunks
    JOB.seats_used = seats
    JOB.job_caller = call
    POOL.jobs_posted += 1
    atomic_swap(JOB.open_job, POOL.jobs_posted)
    # A worker may have dozed off since it was recruited. It looks for a job after saying that it
    # sleeps, so either it sees this job or we see that.
    for number in range(1, seats):
        seat = SEATS + number * SEAT_BYTES
        if atomic_load(seat.seat_state) == ASLEEP:
            tell(seat, AWAKE)


def lead(call: Call, work: Word) -> None:
    call.in_task = True
    run_share(call, 0)
    call.in_task = False
    atomic_swap(JOB.open_job, 0)
    spins = 0
    since = 0
    while atomic_load(TEAM.working):
        pause()
        spins += 1
        if spins % SPINS_PER_LOOK == 0:
            since = since if since else nanoseconds()
            linger(call, nanoseconds() - since)
    if since and work < LARGE_WORK and nanoseconds() - since > 10 * PATIENCE_NS:
        # So small a job is never that late, unless its worker has lost its core to another process.
        POOL.crowded_until = nanoseconds() + CROWDED_NS
    if TEAM.worker_flags:
        accel_set_flags(accel_get_flags() | atomic_swap(TEAM.worker_flags, 0))


def run_share(call: Call, own: Word) -> None:
    if JOB.progress:
        run_rounds(call, own)
    else:
        run_chunks(call, own)


def run_chunks(call: Call, own: Word) -> None:
    size = JOB.turns // JOB.chunks
    larger = JOB.turns % JOB.chunks
    for distance in range(JOB.seats_used):
        seat = SEATS + (own + distance) % JOB.seats_used * SEAT_BYTES
        while not atomic_load(call.caller.failed):
            share = atomic_load(seat.unclaimed)
            if share & LOW_HALF == share >> 32:
                break
            rest = share - (1 << 32) if distance else share + 1
            if compare_and_swap(seat.unclaimed, share, rest) == share:
                chunk = rest >> 32 if distance else share & LOW_HALF
                first = chunk * size + min(chunk, larger)
                if invoke(JOB.task, call, JOB.closure, first, first + size + (chunk < larger)):
                    fail(call)
                elif not own:
                    accel_poll(call)


def serve(seat: Word) -> None:
    """A worker's whole life. It never touches Python, so it may outlive the interpreter."""
    call = stack(Call.BYTES)
    begin(call)
    call.in_task = True
    seen = 0
    while atomic_load(seat.seat_state) != DISMISSED:
        seen = help_while_jobs_come(call, seat.seat_number, seen)
        give_back_blocks(call)
        enter_monitor(seat + MONITOR)
        compare_and_swap(seat.seat_state, AWAKE, ASLEEP)
        job = atomic_load(JOB.open_job)
        if job and job != seen:
            compare_and_swap(seat.seat_state, ASLEEP, AWAKE)
        while atomic_load(seat.seat_state) == ASLEEP:
            wait_in_monitor(seat + MONITOR)
        leave_monitor(seat + MONITOR)


def help_while_jobs_come(call: Call, number: Word, seen: Word) -> Word:
    """Returns the number of the last job seen."""
    parkings = atomic_load(JOB.parkings)
    deadline = nanoseconds() + SPIN_NS
    spins = 0
    # Some kernels leave a woken thread on its waker's core for tenths of a second.
    move_off_core(JOB.callers_core)
    while True:
        job = atomic_load(JOB.open_job)
        if job and job != seen:
            seen = job
            parkings = atomic_load(JOB.parkings)
            if join(call, number):
                deadline = nanoseconds() + SPIN_NS
        pause()
        spins += 1
        if spins % SPINS_PER_LOOK == 0:
            if atomic_load(JOB.parkings) != parkings or nanoseconds() > deadline:
                return seen
            yield_core()  # the caller may be waiting for this very core


def join(call: Call, number: Word) -> Word:
    """The caller closes a job before it reads `working`, so one seen open here stays valid."""
    atomic_add(TEAM.working, 1)
    needed = atomic_load(JOB.open_job) and number < JOB.seats_used
    if needed:
        call.caller = JOB.job_caller
        accel_set_flags(0)
        run_share(call, number)
        atomic_or(TEAM.worker_flags, accel_get_flags())
    atomic_add(TEAM.working, -1)
    return needed


def accel_before_extern(call: Call, work: Word) -> None:
    if work >= 2 * SHARE_WORK:
        drop_gil(call)
    if work >= WAKE_WORK and not call.in_task:
        atomic_add(JOB.parkings, 1)  # BLAS will want the cores
