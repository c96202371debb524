"""Starting a generator from a seed, and moving it ahead."""

from __future__ import annotations

import itertools
import random

from lower.cpu.draws.body import Body, resized
from lower.cpu.draws.streams import Pcg, Philox, Sfc, Stream, Twister, Wide
from lower.cpu.math.code import Value, where
from tracer.ir.routines.engines import TWISTER_WORDS

_POOL = 4  # a SeedSequence's words
_TOP_BIT = 0x80000000


def _folded(x: Value, count: int = 16) -> Value:
    return x ^ x.shift_in_zeros(count)


def _pool(low: Value, high: Value) -> list[Value]:
    """That of a SeedSequence with this entropy."""
    factors = (0x43B0D7E5 * 0x931E8875**k for k in itertools.count())
    steps = itertools.pairwise(factors)

    def hashed(x: Value) -> Value:
        mask, factor = next(steps)
        return _folded((x ^ mask) * factor)

    pool = [hashed(resized(x.shift_in_zeros(k), "i32")) for x in (low, high) for k in (0, 32)]
    for source, target in itertools.permutations(range(_POOL), 2):
        pool[target] = _folded(pool[target] * 0xCA01F9DD - hashed(pool[source]) * 0x4973F715)
    return pool


def _generate_state(c: Body, pool: list[Value], out: Value, count: int) -> None:
    """So many 32-bit words, a multiple of the pool's."""
    factor = c.variable("i32", 0x8B51F9DD)
    with c.count(0, count, _POOL) as first:
        for k, x in enumerate(pool):
            mask = factor.get()
            factor.set(mask * 0x58F38DED)
            c.place(out, "i32", 4 * k, first).set(_folded((x ^ mask) * factor.get()))


def seed(g: Stream, low: Value, high: Value) -> None:
    c, pool = g.c, _pool(low, high)
    if isinstance(g, Twister):
        _generate_state(c, pool, g.key(0).pointer, TWISTER_WORDS)
        g.key(0).set(_TOP_BIT)
        g.field("pos", "i32").set(TWISTER_WORDS - 1)
        return
    _generate_state(c, pool, memory := c.stack(32), 8)
    words = [c.place(memory, "i64", 8 * k).get() for k in range(4)]
    for offset in range(0, g.engine.size, 8):
        c.place(g.state, "i64", offset).set(0)
    if isinstance(g, Pcg):
        increment = Wide(words[2] << 1 | words[3].shift_in_zeros(63), words[3] << 1 | 1)
        g.set(increment, "inc_")
        # PCG64DXSM too starts with the long multiplier.
        g.set(increment.plus(Wide(*words[:2])).times(*Pcg.MULTIPLIER).plus(increment))
    elif isinstance(g, Sfc):
        for k, word in enumerate((*words[:3], c.constant("i64", 1))):
            g.field("state", item=k).set(word)
        with c.count(0, 12):
            g.word()
    else:
        for k in range(2):
            g.field("key", item=k).set(words[k])
        g.field("buffer_pos", "i32").set(Philox.BLOCK)


def seed_twister(g: Twister, value: Value) -> None:
    is_pythons = g.engine.kind is random.Random
    word = g.c.variable("i32", 19650218 if is_pythons else resized(value, "i32"))
    with g.c.count(0, TWISTER_WORDS) as k:
        g.key(k).set(word.get())
        word.set(_folded(word.get(), 30) * 1812433253 + resized(k + 1, "i32"))
    g.field("pos", "i32").set(TWISTER_WORDS)
    if is_pythons:
        _stir_in(g, resized(value, "i32"), resized(value.shift_in_zeros(32), "i32"))


def _stir_in(g: Twister, low: Value, high: Value) -> None:
    """The reference `init_by_array`, for a key of one word or two."""
    c = g.c
    position, previous = c.variable("i64", 1), c.variable("i32", g.key(0).get())

    def stir(factor: int, addend: Value) -> None:
        at = position.get()
        previous.set((g.key(at).get() ^ _folded(previous.get(), 30) * factor) + addend)
        g.key(at).set(previous.get())
        position.set(where(at < TWISTER_WORDS - 1, at + 1, 1))

    with c.count(0, TWISTER_WORDS) as k:
        stir(1664525, where((k & 1).equals(1) & high.differs(0), high + 1, low))
    with c.count(1, TWISTER_WORDS):
        stir(1566083941, -resized(position.get(), "i32"))
    g.key(0).set(_TOP_BIT)


def advance(g: Pcg, steps: Value) -> None:
    """Squaring the affine map of one step gives that of two, then of four, and so on."""
    c, left = g.c, g.c.variable("i64", steps)
    places = [c.variable("i64", x) for x in (*g.MULTIPLIER, *g.get("inc_"))]
    with c.loop() as loop:
        loop.leave_if(left.get() < 1)
        words = [place.get() for place in places]
        factor, addend = Wide(*words[:2]), Wide(*words[2:])
        moved, is_wanted = g.get().times(*factor).plus(addend), (left.get() & 1).equals(1)
        g.set(Wide(*(where(is_wanted, a, b) for a, b in zip(moved, g.get(), strict=True))))
        doubled = (*factor.times(*factor), *addend.times(*factor).plus(addend))
        for place, word in zip(places, doubled, strict=True):
            place.set(word)
        left.set(left.get() >> 1)
