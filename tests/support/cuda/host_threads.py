"""GPU threads as fibres of one CPU thread. Native code: `lower.cpu.native` translates this file.

Blocks run one after another. In a block, each warp runs as far ahead of the others as barriers
allow, and each thread as far ahead of its warp as shuffles allow, so that a missing barrier
reads what is not yet written or overwrites what is not yet read. The order turns round with
every block and every launch.
"""

from __future__ import annotations

from lower.cpu.native.libc import memset
from lower.cpu.native.words import Symbol, Word, inline, invoke, variable

MAX_THREADS = 1024
STACK_BYTES = 1 << 18
CONTEXT_BYTES = 1 << 13  # holds a ucontext_t or a jmp_buf
PAGE_BITS = 12
ARENA_BYTES = 1 << 36
JUNK = 0xA5

# Indices into `state`, an array of words.
THREAD, BLOCK, THREADS, BLOCKS, DYNAMIC_BYTES, ENTRY, ARGUMENTS, BACKWARDS = range(8)
ARENA, ENDS, STACKS, CONTEXTS, SHARED, SHARED_BYTES = range(8, 14)
ROUND, FAULT, FAULT_ADDRESS, FAULT_BYTES = range(14, 18)
STATUS = 32  # one for each thread
OFFERED = STATUS + MAX_THREADS  # what each thread gave a shuffle, in even rounds and in odd ones
OFFERED_IN = OFFERED + 2 * MAX_THREADS  # the round in which it did
STATE_WORDS = OFFERED_IN + 2 * MAX_THREADS

UNBORN, IN_SHUFFLE, AT_BARRIER, DONE = range(4)
OUT_OF_BOUNDS, MISALIGNED, DIVERGED = range(1, 4)

EXPORTS = ("run_grid", "barrier", "shuffle", "ballot", "check")

state = variable("host_state")
setjmp = Symbol("_setjmp", "w>i")  # unlike swapcontext, these two make no system call
longjmp = Symbol("_longjmp", "wi>")
getcontext = Symbol("getcontext", "w>i")
makecontext = Symbol("makecontext", "wwi>")
setcontext = Symbol("setcontext", "w>i")


def run_grid() -> Word:
    for turn in range(state[BLOCKS]):
        state[BLOCK] = turn
        if state[BACKWARDS]:
            state[BLOCK] = state[BLOCKS] - 1 - turn
        memset(state[SHARED], JUNK, state[SHARED_BYTES])
        run_block((state[BACKWARDS] + turn) & 1)
        if state[FAULT]:
            for thread in range(MAX_THREADS):
                state[STATUS + thread] = UNBORN
            return state[FAULT]
    return 0


def run_block(backwards: Word) -> Word:
    warps = (state[THREADS] + 31) // 32
    starts_from = DONE
    while True:
        waiting = 0
        for turn in range(warps):
            warp = turn
            if backwards:
                warp = warps - 1 - turn
            first = warp * 32
            waiting += run_warp(first, min(32, state[THREADS] - first), backwards, starts_from)
            if state[FAULT]:
                return 0
        if waiting == 0:
            return 0
        starts_from = AT_BARRIER


def run_warp(first: Word, lanes: Word, backwards: Word, starts_from: Word) -> Word:
    """Run until every lane has ended or waits at a barrier, and return how many wait."""
    while True:
        state[ROUND] += 1
        shuffling = 0
        waiting = 0
        for turn in range(lanes):
            thread = first + turn
            if backwards:
                thread = first + lanes - 1 - turn
            state[THREAD] = thread
            if state[STATUS + thread] == UNBORN:
                start(thread)
            elif state[STATUS + thread] == starts_from:
                switch(context(MAX_THREADS), context(thread))
            if state[FAULT]:
                return 0
            if state[STATUS + thread] == IN_SHUFFLE:
                shuffling += 1
            if state[STATUS + thread] == AT_BARRIER:
                waiting += 1
        if shuffling == 0:
            return waiting
        if waiting:
            state[FAULT] = DIVERGED
            return 0
        starts_from = IN_SHUFFLE


@inline
def context(thread: Word) -> Word:
    """Where a fibre is saved. The scheduler's own place follows the last thread's."""
    return state[CONTEXTS] + thread * CONTEXT_BYTES


def switch(here: Word, there: Word) -> Word:
    if setjmp(here) == 0:
        longjmp(there, 1)


def start(thread: Word) -> Word:
    fresh = context(MAX_THREADS + 1)
    getcontext(fresh)
    # uc_stack. The stagger keeps the stacks' tops from sharing a few cache sets.
    fresh[2] = state[STACKS] + thread * STACK_BYTES
    fresh[4] = STACK_BYTES - (thread & 255) * 192
    makecontext(fresh, fibre, 0)
    if setjmp(context(MAX_THREADS)) == 0:
        setcontext(fresh)


def fibre() -> Word:
    while True:
        invoke(state[ENTRY], state[ARGUMENTS])
        wait(DONE)


@inline
def wait(status: Word) -> Word:
    state[STATUS + state[THREAD]] = status
    switch(context(state[THREAD]), context(MAX_THREADS))


def barrier() -> Word:
    wait(AT_BARRIER)


def offer(value: Word) -> Word:
    """Show a value to the warp, wait for the other lanes' and return the round."""
    now = state[ROUND]
    slot = (now & 1) * MAX_THREADS + state[THREAD]
    state[OFFERED + slot] = value
    state[OFFERED_IN + slot] = now
    wait(IN_SHUFFLE)
    return now


def offered(lane: Word, then: Word, otherwise: Word) -> Word:
    slot = (then & 1) * MAX_THREADS + (state[THREAD] & ~31) + lane
    if state[OFFERED_IN + slot] == then:
        return state[OFFERED + slot]
    return otherwise


def shuffle(mode: Word, value: Word, operand: Word) -> Word:
    """Modes 0 to 3: from a given lane, up, down, butterfly. A lane that has ended gives junk."""
    lane = state[THREAD] & 31
    source = operand & 31
    if mode == 1:
        source = lane - source
    elif mode == 2:
        source = lane + source
    elif mode == 3:
        source = lane ^ source
    then = offer(value)
    if source & ~31:
        return value
    return offered(source, then, JUNK * 0x01010101)


def ballot(vote: Word) -> Word:
    then = offer(vote)
    votes = 0
    for lane in range(32):
        votes |= offered(lane, then, 0) << lane
    return votes


def check(address: Word, size: Word, alignment: Word) -> Word:
    """End the launch unless the access lies within one allocation and is aligned."""
    offset = address - state[ARENA]
    if offset & -ARENA_BYTES:
        fail(OUT_OF_BOUNDS, address, size)
    if address + size > state[ENDS][offset >> PAGE_BITS]:
        fail(OUT_OF_BOUNDS, address, size)
    if address & (alignment - 1):
        fail(MISALIGNED, address, size)


def fail(fault: Word, address: Word, size: Word) -> Word:
    state[FAULT] = fault
    state[FAULT_ADDRESS] = address
    state[FAULT_BYTES] = size
    wait(DONE)
