"""Filling a run of elements with draws."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeAlias

from lower.cpu.draws.body import Place, leading_zeros, resized, wide_product
from lower.cpu.draws.streams import Stream
from lower.cpu.math.code import WIDTHS, Value, where
from tracer.ir.routines import ziggurats


class Filling:
    """One call of a sampler's routine."""

    position: Value
    # A sampler may clear this, to be run again for the same element. That takes no branch.
    is_accepted: Place

    def __init__(
        self,
        g: Stream,
        kind: str,
        out: Value,
        count: Value | None,
        record: str | None,
        kept: Value | None,
    ) -> None:
        self.g, self.c, self.out = g, g.c, out
        self.kind = kind  # of an element, which is "i1" for a bool
        self.count = count  # None for a single element, which LLVM can keep in a register
        self.record = record  # the symbol that leads to the sampler's function in NumPy
        self._kept = kept
        self._preheader = ""

    @property
    def kept(self) -> Value:
        """What the sampler keeps from one call to the next, beside the state."""
        assert self._kept is not None
        return self._kept

    def run(self, sample: Callable[[], Value]) -> None:
        c, stored = self.c, "i8" if self.kind == "i1" else self.kind
        filled, self.is_accepted = c.variable("i64", 0), c.variable("i1")
        with c.loop() as loop:
            self._preheader, self.position = c.lines[-2], filled.get()
            if self.count is not None:
                loop.leave_if(self.position >= self.count)
            self.is_accepted.set(1)
            value = sample()
            value = value if value.is_float else resized(value, stored)
            if self.count is None:
                Place(self.out, stored).set(value)
                loop.leave_if(self.is_accepted.get())
            else:
                c.place(self.out, stored, 0, self.position).set(value)
                filled.set(self.position + resized(self.is_accepted.get(), "i64"))

    @contextmanager
    def ahead(self) -> Iterator[None]:
        """Write code that runs once, before the loop. It may use only the parameters."""
        lines = self.c.lines
        last = lines[-1]
        yield
        start = next(k for k in reversed(range(len(lines))) if lines[k] is last) + 1
        moved, lines[start:] = lines[start:], []
        place = lines.index(self._preheader)
        lines[place:place] = moved

    def call_numpy(self, result: str, source: Value, *arguments: Value) -> Value:
        assert self.record is not None
        return call_numpy(self.g, self.record, result, source, *arguments)


Writer: TypeAlias = Callable[..., None]  # (filling, *parameters)


def call_numpy(g: Stream, record: str, result: str, *arguments: Value) -> Value:
    return g.c.invoke(result, Place(Value(g.c, "ptr", f"@{record}"), "ptr").get(), *arguments)


def _exported(f: Filling, *parameters: Value) -> Value:
    with f.ahead():
        source = f.g.for_numpy()
    return f.call_numpy(f.kind, source, *parameters)


def _uniform(f: Filling) -> Value:
    if f.kind == "float":
        return f.g.half_word().shift_in_zeros(8).to_float() * 2.0**-24
    return f.g.real()


def _ziggurat(z: ziggurats.Ziggurat, f: Filling) -> Value:
    """About one word in a hundred falls outside the inner part of its layer, and goes to NumPy."""
    c, word, tables, record = f.c, f.g.word(), ziggurats.tables(z), f.record
    assert tables is not None and record is not None
    widths, limits = tables
    if z.is_signed:
        widths = widths + [-width for width in widths]

    def entry(name: str, kind: str, table: list[float] | list[int]) -> Value:
        row = word.shift_in_zeros(z.layer) & len(table) - 1
        return c.place(c.table(f"{z.method}.{name}", kind, table), kind, 0, row).get()

    magnitude = word.shift_in_zeros(z.magnitude) & 2**z.magnitude_bits - 1
    x = magnitude.to_float() * entry("widths", "double", widths)

    def finish(g: Stream, word: Value) -> Value:
        return call_numpy(g, record, "double", g.replaying(word))

    finish.__name__ = f"finish_{z.method}"
    result = c.variable("double", x)
    with c.when(magnitude >= entry("limits", "i64", limits), rarely=True):
        result.set(f.g.apart("double", finish, word))
    return result.get()


# Integers from 0 to `span` inclusive

_Attempt: TypeAlias = Callable[[Filling, Value, int, Value], Value]  # given a word and its bits


def _bounded(attempt: _Attempt, f: Filling, span: Value) -> None:
    """A range that fits half a word takes only that, and one of a single number takes nothing."""
    c, g, bits = f.c, f.g, min(WIDTHS[f.kind], 32)
    with g.at_hand(f.count):
        is_wide = span.above(2**32 - 1)
        with c.when(span.differs(0) & ~is_wide):
            f.run(lambda: _piece(f, 1) if bits == 1 else attempt(f, _piece(f, bits), bits, span))
        with c.when(span.equals(0), rarely=True):
            f.run(lambda: span)
        if f.kind == "i64":
            with c.when(is_wide, rarely=True):
                f.run(lambda: attempt(f, g.word(), 64, span))


def _partner(f: Filling, last: Value) -> Value:
    """Each is drawn from a range that is one shorter, and has two numbers at least."""
    span = last - f.position
    word = f.c.choose(span.above(2**32 - 1), f.g.word, lambda: _piece(f, 32))
    return _by_mask(f, word, 64, span)


def _piece(f: Filling, bits: int) -> Value:
    """The next few bits of a half word. What is left of it at the end of a run is lost."""
    if bits == 32:
        return resized(f.g.half_word(), "i64")
    with f.ahead():
        rest = f.c.variable("i64", 1)  # a one marks the top of what is left
    with f.c.when(rest.get().equals(1)):
        rest.set(resized(f.g.half_word(), "i64") | 2**32)
    piece = rest.get() & (1 << bits) - 1
    rest.set(rest.get() >> bits)
    return piece


def _by_mask(f: Filling, word: Value, bits: int, span: Value) -> Value:
    value = word & span.like(-1).binary("lshr", leading_zeros(span))
    f.is_accepted.set(~value.above(span))
    return value


def _by_scaling(f: Filling, word: Value, bits: int, span: Value) -> Value:
    """Lemire's method. It rejects the few words that would make some values likelier."""
    if bits == 64:
        value, fraction = wide_product(word, span + 1)
        value = where(span.equals(-1), word, value)
    else:
        product = word * (span + 1)
        value, fraction = product.shift_in_zeros(bits), product & 2**bits - 1

    def rejected() -> Value:
        return ((1 << bits) - 1 - span).binary("urem", where(span.differs(-1), span + 1, 1))

    if f.count is None:  # the division is seldom needed
        with f.c.when(~fraction.above(span), rarely=True):
            f.is_accepted.set(~rejected().above(fraction))
    else:
        with f.ahead():
            limit = rejected()
        f.is_accepted.set(~limit.above(fraction))
    return value


# Python's


def _bits(f: Filling, count: Value) -> Value:
    c = f.c

    def top(count: Value) -> Value:
        return resized(f.g.half_word(), "i64").binary("lshr", 32 - count)

    def two_parts() -> Value:
        low = resized(f.g.half_word(), "i64")
        return top(count - 32) << 32 | low

    def some() -> Value:
        return c.choose(count > 32, two_parts, lambda: top(count))

    return c.choose(count > 0, some, lambda: count)


def _below(f: Filling, limit: Value) -> Value:
    value = _bits(f, 64 - leading_zeros(limit))
    f.is_accepted.set(limit.above(value))
    return value


def each(sample: Callable[..., Value], in_line: bool = False) -> Writer:
    """`sample(filling, *parameters)` gives one element. If it steps the generator `in_line`, a run
    can keep the state in registers.
    """

    def write(f: Filling, *parameters: Value) -> None:
        with f.g.at_hand(f.count if in_line else None):
            f.run(lambda: sample(f, *parameters))

    return write


EXPORTED = each(_exported)  # for a routine that has no row here
WRITERS: dict[str, Writer] = {
    "uniform": each(_uniform, in_line=True),
    "standard_normal": each(partial(_ziggurat, ziggurats.NORMAL), in_line=True),
    "standard_exponential": each(partial(_ziggurat, ziggurats.EXPONENTIAL), in_line=True),
    "scaled": partial(_bounded, _by_scaling),
    "masked": partial(_bounded, _by_mask),
    "partners": each(_partner, in_line=True),
    "bits": each(_bits),
    "below": each(_below),
    "binomial": each(lambda f, n, p: _exported(f, p, n, f.kept)),
}
