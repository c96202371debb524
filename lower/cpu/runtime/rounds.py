"""Native: a job whose turns come in rounds, with no barrier between those.

Each place counts its own progress, and its next turn may start once the two places beside it have
caught up. A thread keeps to its own run of places. Only when those have been stuck for a while
does it take ready turns from the others. The turn that is furthest behind is always ready or under
way, so the job ends even if the caller is the only thread to get a core.
"""

from __future__ import annotations

from lower.cpu.native.words import Word, atomic_load, atomic_swap, compare_and_swap, invoke, pause
from lower.cpu.runtime.shared import JOB
from lower.cpu.runtime.state import Call, accel_poll, fail
from lower.cpu.system import nanoseconds, nap, yield_core

PROGRESS_WORDS = 8  # a cache line for each place: twice its finished turns, plus 1 while one runs
STUCK_NS = 30_000  # about what it costs to move a place's data to another core
PATIENCE_NS = 100_000  # how long a thread waits for another before it offers its core


def run_rounds(call: Call, own: Word, seats: Word) -> None:
    first = own * JOB.places // seats
    stop = (own + 1) * JOB.places // seats
    delay = STUCK_NS
    since = 0
    while not atomic_load(call.caller.failed):
        taken = 0
        for place in range(first, stop):
            taken += take_turn(call, place)
        if taken:
            since = 0
            delay = STUCK_NS if taken == stop - first else delay
            continue
        since = since if since else nanoseconds()
        waited = nanoseconds() - since
        if waited < delay and not are_taken(first, stop):
            pause()
        elif help_others(call, first, stop):
            since = 0
            delay = 0
        elif are_taken(first, stop) and (own or are_taken(0, JOB.places)):
            return
        else:
            accel_poll(call)
            linger(waited)


def help_others(call: Call, first: Word, stop: Word) -> Word:
    """The nearest places first, until one of the thread's own is ready. Gives the turns taken."""
    taken = 0
    for k in range(JOB.places - (stop - first)):
        place = first - 1 - k // 2 if k & 1 else stop + k // 2
        if take_turn(call, (place + JOB.places) % JOB.places):
            taken += 1
            if ready_round(first) >= 0 or ready_round(stop - 1) >= 0:
                break
    return taken


def progress_of(place: Word) -> Word:
    return atomic_load(JOB.progress[place * PROGRESS_WORDS])


def are_taken(first: Word, stop: Word) -> Word:
    """Whether the last turns of these places have all begun."""
    place = first
    while place < stop and progress_of(place) >= 2 * (JOB.turns // JOB.places) - 1:
        place += 1
    return place == stop


def ready_round(place: Word) -> Word:
    """That of its next turn, or -1 if that cannot start."""
    own = progress_of(place)
    if own & 1 or (own >> 1) * JOB.places == JOB.turns:
        return -1
    before = progress_of(place - 1 if place else JOB.places - 1)
    after = progress_of(place + 1 if place + 1 < JOB.places else 0)
    return own >> 1 if min(before, after) >= own else -1


def take_turn(call: Call, place: Word) -> Word:
    """Run the place's next turn if it is ready, and say whether it was."""
    done = ready_round(place)
    if done < 0 or atomic_load(call.caller.failed):
        return False
    if compare_and_swap(JOB.progress[place * PROGRESS_WORDS], 2 * done, 2 * done + 1) != 2 * done:
        return False
    turn = done * JOB.places + place
    if invoke(JOB.task, call, JOB.closure, turn, turn + 1):
        fail(call)
    else:
        atomic_swap(JOB.progress[place * PROGRESS_WORDS], 2 * done + 2)
        accel_poll(call)
    return True


def linger(waited: Word) -> None:
    """A moment of waiting for a thread that may have lost its core, perhaps to this one."""
    if waited > 20 * PATIENCE_NS:
        nap()
    elif waited > PATIENCE_NS:
        yield_core()
