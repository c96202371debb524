"""The bit generators, each of which gives the words that NumPy's class of that name gives."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from lower.cpu.draws.body import Body, Place, resized, wide_product
from lower.cpu.math.code import Operand, Value, intrinsic
from tracer.ir.routines.engines import TWISTER_WORDS, Engine

_BITGEN_BYTES = 40  # NumPy's `bitgen_t`: a state, and four functions of it


class Stream:
    """A generator's state, within one function."""

    fits_registers = False

    def __init__(self, c: Body, engine: Engine, state: Value) -> None:
        self.c, self.engine = c, engine
        self.state = self._home = state

    def field(self, name: str, kind: str = "i64", item: int = 0) -> Place:
        return self.c.place(self.state, kind, self.engine.at[name] + 8 * item)

    def word(self) -> Value:
        raise NotImplementedError

    def half_word(self) -> Value:
        """The low half of a word, whose high half is kept for next time."""
        has_half, half = self.field("has_uint32", "i32"), self.field("uinteger", "i32")

        def split() -> Value:
            word = self.word()
            half.set(resized(word.shift_in_zeros(32), "i32"))
            return resized(word, "i32")

        is_empty = has_half.get().equals(0)
        has_half.set(resized(is_empty, "i32"))
        return self.c.choose(is_empty, split, half.get)

    def real(self) -> Value:
        """A double in [0, 1)."""
        return self.word().shift_in_zeros(11).to_float() * 2.0**-53

    @contextmanager
    def at_hand(self, count: Value | None) -> Iterator[None]:
        """A run of about so many draws works on a copy, which LLVM keeps in registers."""
        if count is not None and self.fits_registers:
            self.state = self.c.stack(self.engine.size)
            self._take_out()
        yield
        self._put_back()
        self.state = self._home

    def _take_out(self) -> None:
        if self.state is not self._home:
            self.c.copy(self.state, self._home, self.engine.size)

    def _put_back(self) -> None:
        if self.state is not self._home:
            self.c.copy(self._home, self.state, self.engine.size)

    # Other functions

    def function(self, write: Callable[..., Value | None], *kinds: str) -> Value:
        """`write(stream, *parameters)` as a function of a state and those parameters."""

        def whole(c: Body, state: Value, *parameters: Value) -> Value | None:
            return write(type(self)(c, self.engine, state), *parameters)

        name = f"engine{self.engine.number}.{write.__name__.strip('_')}"
        return self.c.function(name, whole, ("ptr", *kinds))

    def apart(self, result: str, write: Callable[..., Value | None], *arguments: Value) -> Value:
        """`write(self, *arguments)`, out of line."""
        self._put_back()
        function = self.function(write, *[x.kind for x in arguments])
        value = self.c.invoke(result, function, self._home, *arguments)
        self._take_out()
        return value

    def for_numpy(self, room: int = 0) -> Value:
        """What NumPy's distributions draw from, followed by so many bytes."""
        assert self.state is self._home
        kind, record = type(self), self.c.stack(_BITGEN_BYTES + room)
        functions = map(self.function, (kind.word, kind.half_word, kind.real, kind.word))
        for k, pointer in enumerate((self.state, *functions)):
            self.c.place(record, "ptr", 8 * k).set(pointer)
        return record

    def replaying(self, word: Value) -> Value:
        """`for_numpy`, for a function that first asks for a word: it gets this one."""
        c, record = self.c, self.for_numpy(24)

        def hand_over(c: Body, record: Value) -> Value:
            c.copy(record, c.place(record, "ptr", _BITGEN_BYTES).pointer, 16)
            return c.place(record, "i64", _BITGEN_BYTES + 16).get()

        c.copy(c.place(record, "ptr", _BITGEN_BYTES).pointer, record, 16)
        c.place(record, "i64", _BITGEN_BYTES + 16).set(word)
        c.place(record, "ptr", 0).set(record)
        c.place(record, "ptr", 8).set(c.function("hand_over_word", hand_over, ("ptr",)))
        return record


class Wide(NamedTuple):
    """An integer modulo 2**128."""

    high: Value
    low: Value

    def times(self, high: Operand, low: Operand) -> Wide:
        carried, product = wide_product(self.low, low)
        return Wide(carried + self.low * high + self.high * low, product)

    def plus(self, other: Wide) -> Wide:
        code = self.low.code
        total = self._whole() + other._whole()
        high = code.value("i128", f"lshr {total}, 64")
        return Wide(high.convert("trunc", "i64"), total.convert("trunc", "i64"))

    def _whole(self) -> Value:
        high = self.high.convert("zext", "i128")
        return high.code.value("i128", f"shl {high}, 64") | self.low.convert("zext", "i128")


class Pcg(Stream):
    fits_registers = True
    MULTIPLIER = 0x2360ED051FC65DA4, 0x4385DF649FCCF645

    def get(self, prefix: str = "") -> Wide:
        return Wide(self.field(f"{prefix}high").get(), self.field(f"{prefix}low").get())

    def set(self, value: Wide, prefix: str = "") -> None:
        self.field(f"{prefix}high").set(value.high)
        self.field(f"{prefix}low").set(value.low)

    def step(self) -> Wide:
        self.set(state := self.get().times(*self.MULTIPLIER).plus(self.get("inc_")))
        return state

    def word(self) -> Value:
        high, low = self.step()
        folded = high ^ low
        return intrinsic("fshr", folded, folded, high.shift_in_zeros(58))


class PcgDxsm(Pcg):
    MULTIPLIER = 0, 0xDA942042E4DD58B5

    def word(self) -> Value:
        high, low = self.get()
        self.step()
        high = (high ^ high.shift_in_zeros(32)) * self.MULTIPLIER[1]
        return (high ^ high.shift_in_zeros(48)) * (low | 1)


class Sfc(Stream):
    fits_registers = True

    def word(self) -> Value:
        places = [self.field("state", item=k) for k in range(4)]
        a, b, c, counter = (place.get() for place in places)
        word = a + b + counter
        stepped = b ^ b.shift_in_zeros(11), c * 9, intrinsic("fshl", c, c, 24) + word, counter + 1
        for place, value in zip(places, stepped, strict=True):
            place.set(value)
        return word


class Philox(Stream):
    BLOCK = 4

    def word(self) -> Value:
        c, position = self.c, self.field("buffer_pos", "i32")
        with c.when(position.get().above(self.BLOCK - 1)):
            self.apart("void", Philox._encrypt)
        taken = position.get()
        position.set(taken + 1)
        return c.place(self.state, "i64", self.engine.at["buffer"], taken).get()

    def _encrypt(self) -> None:
        """Count up, and fill the buffer with ten rounds of the counter under the key."""
        x, carry = [], self.c.constant("i1", 1)
        for k in range(self.BLOCK):
            place = self.field("counter", item=k)
            x.append(place.get() + resized(carry, "i64"))
            place.set(x[k])
            carry &= x[k].equals(0)
        key = [self.field("key", item=k).get() for k in range(2)]
        for _ in range(10):
            first = wide_product(x[0], 0xD2E7470EE14C6C93)
            second = wide_product(x[2], 0xCA5A826395121157)
            x = [second[0] ^ x[1] ^ key[0], second[1], first[0] ^ x[3] ^ key[1], first[1]]
            key = [key[0] + 0x9E3779B97F4A7C15, key[1] + 0xBB67AE8584CAA73B]
        for k in range(self.BLOCK):
            self.field("buffer", item=k).set(x[k])
        self.field("buffer_pos", "i32").set(0)


class _Batch(NamedTuple):
    """Words of a Twister's key that have been tempered together."""

    words: Value  # each at the position that it has in the key
    size: Value
    position: Place
    end: Place


class Twister(Stream):
    """MT19937, whose own words have 32 bits."""

    _SHIFT = 397
    _LANES = 8
    _batch: _Batch | None = None

    @contextmanager
    def at_hand(self, count: Value | None) -> Iterator[None]:
        if count is not None:
            c, words = self.c, self.c.stack(4 * TWISTER_WORDS)
            self._batch = _Batch(words, 2 * count, c.variable("i64"), c.variable("i64"))
            self._take_out()
        yield
        self._put_back()
        self._batch = None

    def _take_out(self) -> None:
        if self._batch:
            self._batch.position.set(resized(self.field("pos", "i32").get(), "i64"))
            self._batch.end.set(0)

    def _put_back(self) -> None:
        if self._batch:
            self.field("pos", "i32").set(resized(self._batch.position.get(), "i32"))

    def key(self, item: Operand) -> Place:
        item = item if isinstance(item, Value) else self.c.constant("i64", item)
        return self.c.place(self.state, "i32", self.engine.at["key"], item)

    def half_word(self) -> Value:
        if batch := self._batch:
            with self.c.when(batch.position.get() >= batch.end.get(), rarely=True):
                batch.end.set(self.apart("i64", Twister._temper_some, batch.words, batch.size))
            batch.position.set((taken := batch.position.get()) + 1)
            return self.c.place(batch.words, "i32", 0, taken).get()
        taken = self._position()
        self.field("pos", "i32").set(resized(taken + 1, "i32"))
        return _tempered(self.key(taken).get())

    def _position(self) -> Value:
        """Of the next word, in a key that is renewed if it has none left."""
        position = self.field("pos", "i32")
        with self.c.when(position.get().above(TWISTER_WORDS - 1), rarely=True):
            self.apart("void", Twister._twist)
        return resized(position.get(), "i64")

    def _temper_some(self, words: Value, count: Value) -> Value:
        """Gives the position at which they end."""
        c, first = self.c, self._position()
        end = intrinsic("smin", first + count + self._LANES & -self._LANES, TWISTER_WORDS)
        step = c.function("temper", _temper, ["ptr"] * 2, "alwaysinline", self._LANES)
        with c.count(first & -self._LANES, end, self._LANES) as k:
            c.invoke("void", step, c.place(words, "i32", 0, k).pointer, self.key(k).pointer)
        return end

    def word(self) -> Value:
        high, low = (resized(self.half_word(), "i64") for _ in range(2))
        return high << 32 | low

    def real(self) -> Value:
        high, low = (resized(self.half_word().shift_in_zeros(unused), "i64") for unused in (5, 6))
        return (high << 26 | low).to_float() * 2.0**-53

    def _twist(self) -> None:
        c, last, turning = self.c, TWISTER_WORDS - 1, TWISTER_WORDS - self._SHIFT

        def mix(lanes: int, *items: Operand) -> None:
            step = c.function(f"twist{lanes}", _mix, ["ptr"] * 3, "alwaysinline", lanes)
            c.invoke("void", step, *[self.key(item).pointer for item in items])

        for begin, end, shift in ((0, turning, self._SHIFT), (turning, last, -turning)):
            whole = end - (end - begin) % self._LANES
            for lanes, first, stop in ((self._LANES, begin, whole), (1, whole, end)):
                with c.count(first, stop, lanes) as k:
                    mix(lanes, k, k + 1, k + shift)
        mix(1, last, 0, self._SHIFT - 1)
        self.field("pos", "i32").set(0)


def _tempered(y: Value) -> Value:
    y ^= y.shift_in_zeros(11)
    y ^= y << 7 & 0x9D2C5680
    y ^= y << 15 & 0xEFC60000
    return y ^ y.shift_in_zeros(18)


def _temper(c: Body, to: Value, source: Value) -> None:
    Place(to, "i32").set(_tempered(Place(source, "i32").get()))


def _mix(c: Body, *pointers: Value) -> None:
    own, following, far = (Place(pointer, "i32").get() for pointer in pointers)
    y = own & 0x80000000 | following & 0x7FFFFFFF
    Place(pointers[0], "i32").set(far ^ y.shift_in_zeros(1) ^ -(y & 1) & 0x9908B0DF)


_STREAMS: dict[str, type[Stream]] = {
    "PCG64": Pcg,
    "PCG64DXSM": PcgDxsm,
    "SFC64": Sfc,
    "Philox": Philox,
    "MT19937": Twister,
    "Random": Twister,
}


def stream_of(c: Body, engine: Engine, state: Value) -> Stream:
    return _STREAMS[engine.kind.__name__](c, engine, state)
