"""Index arithmetic, kept as sums so that addresses and masks need no vectors of indices."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple

from lower.cpu.emit import integers
from lower.cpu.emit.builder import Builder
from lower.cpu.emit.values import Value, constant, i64, table

_ZERO, _ONE = i64(0), i64(1)
_DEPTH = attrgetter("depth")


class Sum(NamedTuple):
    """`sum(terms) + constant + lane * stride + scattered`, in int64."""

    terms: tuple[Value, ...] = ()  # uniform: at most one for each loop depth, the outermost first
    constant: int = 0
    stride: Value = _ZERO
    scattered: Value | None = None
    lanes: int = 1

    @property
    def is_uniform(self) -> bool:
        return self.scattered is None and self.stride.constant == 0

    @property
    def step(self) -> int | None:
        """How far it moves from each lane to the next, if that is a constant."""
        return self.stride.integer if self.scattered is None else None


def lane_number(lanes: int) -> Sum:
    return Sum(stride=_ONE, lanes=lanes) if lanes > 1 else Sum()


def as_sum(x: Value | Sum) -> Sum:
    if isinstance(x, Sum):
        return x
    if x.integer is not None:
        return Sum(constant=x.integer)
    x = x.scalar or x
    return Sum((x,)) if x.lanes == 1 else Sum(scattered=x, lanes=x.lanes)


def _total(b: Builder, values: Sequence[Value]) -> Value:
    return _fold(b, "add", values) if len(values) > 1 else values[0] if values else _ZERO


def _product(b: Builder, factors: Sequence[Value], coefficient: int) -> Value:
    if not factors:
        return i64(coefficient)
    return _fold(b, "mul", factors if coefficient == 1 else (i64(coefficient), *factors))


def _fold(b: Builder, name: str, values: Sequence[Value]) -> Value:
    """Outermost first, so that as much as possible is invariant."""
    result, *others = sorted(values, key=_DEPTH)
    for x in others:
        result = b.binary(name, result, x)
    return result


def base_of(b: Builder, x: Sum) -> Value:
    """The uniform part."""
    return _total(b, (i64(x.constant), *x.terms) if x.constant else x.terms)


def spread_of(b: Builder, x: Sum) -> Value:
    """The varying part, as a vector."""
    vectors = [] if x.scattered is None else [x.scattered]
    if x.stride.constant != 0:
        vectors.append(b.binary("mul", table("i64", range(x.lanes)), x.stride))
    return _total(b, vectors)


def value_of(b: Builder, x: Sum) -> Value:
    return base_of(b, x) if x.is_uniform else b.binary("add", base_of(b, x), spread_of(b, x))


def narrowed(b: Builder, x: Sum, kind: str) -> Value:
    """The low bits of a sum that has a `step`, with no vector of int64 on the way."""
    assert x.step is not None
    steps = table(kind, [lane * x.step for lane in range(x.lanes)])
    return b.binary("add", steps, b.resize(base_of(b, x), kind))


def address_in(b: Builder, data: Value, itemsize: int, x: Sum) -> Value:
    """The pointer to the uniform part. Each loop adds its own term to that of the loop outside."""
    for term in x.terms:
        data = b.offset(data, itemsize, term)
    return b.offset(data, itemsize, x.constant)


def polynomial(b: Builder, products: Iterable[tuple[Sequence[Sum], int]]) -> Sum:
    """The sum of `coefficient * product(factors)`."""
    constant, lanes = 0, 1
    uniform: list[tuple[list[Value], int]] = []
    strides: list[tuple[list[Value], int]] = []
    scattered: list[Value] = []
    for factors, coefficient in products:
        if not factors:
            constant += coefficient
            continue
        last, scale = factors[0], []
        if len(factors) > 1:
            *others, last = sorted(factors, key=lambda x: (not x.is_uniform, len(x.terms)))
            scale = [value_of(b, x) for x in others]
        lanes = last.lanes if last.lanes > lanes else lanes
        if scale and scale[-1].lanes > 1:
            scattered.append(_product(b, [*scale, value_of(b, last)], coefficient))
            continue
        for term in last.terms:
            uniform.append(([*scale, term], coefficient))
        if not scale:
            constant += coefficient * last.constant
        elif last.constant:
            uniform.append((scale, coefficient * last.constant))
        if last.stride.constant != 0:
            strides.append(([*scale, last.stride], coefficient))
        if last.scattered is not None:
            scattered.append(b.binary("mul", last.scattered, _product(b, scale, coefficient)))
    stride = _total(b, [_product(b, *product) for product in strides]) if strides else _ZERO
    spread = _total(b, scattered) if scattered else None
    return Sum(_by_depth(b, uniform), constant, stride, spread, lanes)


def _by_depth(b: Builder, products: list[tuple[list[Value], int]]) -> tuple[Value, ...]:
    """One value for each loop depth, with one multiplication for each innermost factor."""
    scales: dict[Value, list[Value]] = {}
    for factors, coefficient in products:
        if len(factors) > 1:
            factors.sort(key=_DEPTH)
        scales.setdefault(factors.pop(), []).append(_product(b, factors, coefficient))
    totals: dict[int, Value] = {}
    subtracted = []
    for factor, parts in scales.items():
        scale = _total(b, parts)
        if scale.integer == -1:
            subtracted.append(factor)
        else:
            term = factor if scale.integer == 1 else b.binary("mul", factor, scale)
            earlier = totals.get(term.depth)
            totals[term.depth] = b.binary("add", earlier, term) if earlier else term
    for term in subtracted:
        totals[term.depth] = b.binary("sub", totals.get(term.depth, _ZERO), term)
    return tuple(map(totals.__getitem__, sorted(totals)))


def is_nonnegative(b: Builder, x: Sum) -> Value | None:
    """`x >= 0`: for a scalar as a loop's guard would ask it, and for a short ramp by clamping its
    base until narrow lanes can hold it.
    """
    if x.is_uniform and -(1 << 31) < x.constant <= 0:
        return b.compare("sgt", _total(b, x.terms), -x.constant - 1)
    reach = abs(x.step or 0) * x.lanes
    if x.step is None or not 0 < reach < 1 << 30:
        return None
    needed = next(bits for bits in (8, 16, 32) if reach < 1 << (bits - 1))
    kind = f"i{max(needed, min(32, b.target.vector_bits // x.lanes))}"
    base = b.intrinsic("smax", b.intrinsic("smin", base_of(b, x), reach), -reach)
    thresholds = table(kind, [-lane * x.step for lane in range(x.lanes)])
    return b.compare("sge", b.resize(base, kind), thresholds)


def confined(b: Builder, x: Value, wrap: Value, last: Value) -> tuple[Value, Value]:
    """A scalar, plus `wrap` if it is negative, clamped to 0..last; and whether it needed no clamp.

    It is seldom outside.
    """
    result, is_valid = b.variable("i64"), b.variable("i1")
    b.store(result, x)
    b.store(is_valid, constant("i1", True))
    outside = b.compare("uge", x, b.intrinsic("smax", b.binary("add", last, 1), 0))
    with b.when(outside, rarely=True):
        wrapped = b.select(b.compare("slt", x, 0), b.binary("add", x, wrap), x)
        b.store(result, b.intrinsic("smax", b.intrinsic("smin", wrapped, last), 0))
        b.store(
            is_valid, b.binary("and", b.compare("sge", wrapped, 0), b.compare("sle", wrapped, last))
        )
    return b.load(result, "i64"), b.load(is_valid, "i1")


def quotient(b: Builder, x: Sum, divisor: Value) -> Sum:
    """For a step of 1 and a uniform divisor: lane 0's quotient, plus a small count in each lane."""
    base, divisor = base_of(b, x), b.intrinsic("smax", divisor, 1)
    first = integers.quotient(b, base, divisor)
    room = b.binary("sub", divisor, b.binary("sub", base, b.binary("mul", first, divisor)))
    # A divisor above the number of lanes is crossed once at most, as that number would be.
    period = b.resize(b.intrinsic("smin", divisor, x.lanes), "i32")
    phase = b.binary("sub", period, b.resize(b.intrinsic("smin", room, x.lanes), "i32"))
    inverse = b.binary("add", b.binary("udiv", period.like(1 << 16), period), 1)
    places = b.binary("add", table("i32", range(x.lanes)), phase)
    crossed = b.binary("lshr", b.binary("mul", places, inverse), 16)
    return Sum((first,), scattered=b.resize(crossed, "i64"), lanes=x.lanes)
