"""Integers and slices as subscripts: wrapped, clamped or checked only where that is needed."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from tracer.arrays.values.scalars import expr_of, index_of, is_number
from tracer.building.builder import current
from tracer.building.exit_values import calling, raising
from tracer.ir import index
from tracer.ir.expr import INDEX, Expr, all_of, const, is_op, where
from tracer.ir.index import ONE, ZERO

_MAX_STEP = 2**48


def wrapped(position: Expr, extent: Expr) -> Expr:
    """A negative position counts from the end."""
    return where(index.at_least(position, 0), position, index.add(position, extent))


def to_position(value: Any, extent: Expr, axis: int) -> Expr:
    """An integer subscript as a position in range."""
    builder, given = current(), index_of(value)
    if builder.ensure(index.within(given, 0, extent)):
        return given
    if builder.ensure(index.within(given, index.sub(0, extent), 0)):
        return index.add(given, extent)
    may_be_huge = type(value) is int or (is_number(value) and expr_of(value).dtype == np.uint64)
    if may_be_huge and builder.handlers:
        builder.check(index.less(given, 2**62), "a subscript that may be too large for an index")
    shown = value if may_be_huge else given
    failure = calling(_out_of_bounds, shown, axis, extent, error=IndexError)
    if builder.ensure(index.at_least(given, 0)):
        builder.check(index.less(given, extent), failure)
        return given
    builder.check(index.within(given, index.sub(0, extent), extent), failure)
    position = builder.let(wrapped(given, extent), "position", always=bool(given.free))
    builder.assume(index.within(position, 0, extent))
    return position


def _out_of_bounds(position: int, axis: int, extent: int) -> NoReturn:
    if 2**63 <= position < 2**64:
        raise OverflowError("Python int too large to convert to C long")
    raise IndexError(f"index {position} is out of bounds for axis {axis} with size {extent}")


def _limit(value: Any, extent: Expr, low: Expr, high: Expr) -> Expr:
    builder, given = current(), index_of(value)
    if builder.ensure(index.at_least(given, 0)):
        return given if builder.ensure(index.at_least(high, given)) else index.minimum(given, high)
    if builder.ensure(index.less(given, 0)):
        back = index.add(given, extent)
        return back if builder.ensure(index.at_least(back, low)) else index.maximum(back, low)
    return index.clamp(wrapped(given, extent), low, high)


def _step(value: Any) -> tuple[int, Expr]:
    """The direction and the size of a slice's step."""
    builder, step = current(), index_of(value)
    if builder.ensure(index.equal(step, 0)):
        builder.raises("slice step cannot be zero")
    sign = -1 if builder.ensure(index.less(step, 0)) else 1
    size = index.mul(step, sign)
    reason = "a slice's step changes sign, or is huge"
    builder.check(all_of(index.at_least(size, 1), index.at_least(_MAX_STEP, size)), reason)
    return sign, size


def to_span(key: slice, extent: Expr) -> tuple[Expr, Expr, Expr]:
    """A slice as its first position, its step and its number of elements."""
    return _span(key, extent, *((1, ONE) if key.step is None else _step(key.step)))


def to_span_either_way(key: slice, extent: Expr) -> tuple[Expr, ...]:
    """Like `to_span`, but the step's sign may change at run time, which a view's must not."""
    builder, step = current(), ONE if key.step is None else index_of(key.step)
    if builder.is_fixed(step) or builder.decide(rises := index.at_least(step, 0)) is not None:
        return to_span(key, extent)
    size = builder.let(index.maximum(step, index.sub(0, step)), "size", always=True)
    builder.check(index.at_least(size, 1), raising(ValueError, "slice step cannot be zero"))
    builder.check(index.at_least(_MAX_STEP, size), "a slice with a huge step")
    spans = zip(_span(key, extent, 1, size), _span(key, extent, -1, size), strict=True)
    return tuple(where(rises, up, down) for up, down in spans)


def _span(key: slice, extent: Expr, sign: int, size: Expr) -> tuple[Expr, Expr, Expr]:
    builder = current()
    low, high = (ZERO, extent) if sign > 0 else (index.of(-1), index.sub(extent, 1))
    start, stop = (low, high)[::sign]
    if key.start is not None:
        start = _limit(key.start, extent, low, high)
    if key.stop is not None:
        stop = _limit(key.stop, extent, low, high)
    length = index.mul(index.sub(stop, start), sign)
    if length is not extent and not builder.ensure(index.at_least(length, 0)):
        length = builder.simplify(index.maximum(length, 0))
    if size is not ONE:
        length = index.ceil_quotient(length, size)
    elif _is_one_wide(key) and sign > 0:
        length = index.minimum(length, 1)  # so that it is known to broadcast
    return start, index.mul(size, sign), length


def _is_one_wide(key: slice) -> bool:
    if key.start is None or key.stop is None:
        return False
    start, stop = (_before_widening(index_of(bound)) for bound in (key.start, key.stop))
    if start.dtype != stop.dtype:
        return False
    if start.dtype == INDEX and index.sub(stop, start) is ONE:
        return True
    return (
        is_op(stop, "add")
        and start.dtype.kind == "i"
        and stop.args == (start, const(1, start.dtype))
    )


def _before_widening(e: Expr) -> Expr:
    return e.args[0] if is_op(e, "cast") and e.args[0].dtype.kind == "i" else e
