"""Convolution, polynomials, windows and phases."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tracer.arrays.computing.reductions import is_set
from tracer.arrays.computing.ufuncs import apply_ufunc
from tracer.arrays.families.creation import copied, zeros_like
from tracer.arrays.families.linalg.contractions import settle_if_short
from tracer.arrays.families.linalg.products import conjugated
from tracer.arrays.families.pointwise import where as pick
from tracer.arrays.families.stacking import at_least
from tracer.arrays.registry import implements
from tracer.arrays.selecting.views import flip, imag, real
from tracer.arrays.values.arguments import as_array, result_type, to_extent
from tracer.arrays.values.array import Array, define
from tracer.arrays.values.elements import FLOAT, element
from tracer.arrays.values.scalars import index_of, scalar, type_of
from tracer.building.builder import current
from tracer.building.exit_values import raising
from tracer.building.lone import SMALL
from tracer.ir import index
from tracer.ir.expr import TRUE, Expr, cast, const
from tracer.ir.index import AXES, ZERO
from tracer.ir.ops import OPS
from tracer.traces.refusals import Unsupported

MAX_UNROLLED_COEFFICIENTS = 32
_FEW = 4
_STRETCH = 32  # points of a wide convolution that one turn of a loop computes
_WIDE = 4 * _STRETCH


def _slide(long: Array, short: Array, mode: Any) -> Array:
    """Sums of `long[i + k] * short[k]`. Only those at the two ends need a test of their range."""
    dtype, width = result_type(long, short), short.count
    if mode not in ("valid", "same", "full") or dtype.char in "?e":
        raise Unsupported("a convolution with this mode or dtype")
    settle_if_short(width)
    builder = current()
    width = builder.resolve(width)
    before = {"valid": ZERO, "same": index.quotient(width, 2), "full": index.sub(width, 1)}[mode]
    after = index.sub(width, index.add(before, 1)) if mode == "same" else before
    inside = index.add(index.sub(long.count, width), 1)
    result = define("convolution", [index.add(before, inside, after)], const(0, dtype))

    def add(start: Expr, length: Expr, first: Expr, end: Expr, is_clipped: bool = False) -> None:
        """The terms from `first` to `end`, for a stretch of the result."""
        position, k = index.add(AXES[0], start), index.add(AXES[1], first)
        source = index.add(index.sub(position, before), k)
        product = element("multiply", cast(long.at([source]), dtype), cast(short.at([k]), dtype))
        in_range = index.within(source, 0, long.count) if is_clipped else TRUE
        result.write([length, index.sub(end, first)], [position], product, OPS["add"], in_range)

    is_wide = builder.decide(index.at_least(width, _WIDE))
    is_few = is_wide and builder.decide(index.at_least(_FEW, inside))  # so lanes go along the taps
    add(before, index.of(builder.specialise(inside)) if is_few else inside, ZERO, width)
    ends = (ZERO, before), (index.add(before, inside), after)
    if mode == "valid":
        return result
    if not is_wide:
        for start, length in ends:
            add(start, length, ZERO, width, is_clipped=True)
        return result
    for start, length in ends:
        with _in_stretches(length) as (done, count):
            at = index.add(start, done)
            if start is ZERO:  # the last point has the most terms, and the first has the fewest
                least = index.sub(before, at)
                add(at, count, least, width)
                add(at, count, index.sub(least, index.sub(count, 1)), least, is_clipped=True)
            else:
                most = index.sub(index.sub(width, 1), done)
                add(at, count, ZERO, index.sub(most, index.sub(count, 1)))
                add(at, count, index.sub(most, index.sub(count, 1)), most, is_clipped=True)
    return result


@contextmanager
def _in_stretches(length: Expr) -> Iterator[tuple[Expr, Expr]]:
    """A loop over so many points. Gives how many came before this turn, and how many it has."""
    with current().loop(index.ceil_quotient(length, _STRETCH)) as turn:
        done = index.mul(turn, _STRETCH)
        yield done, index.minimum(index.sub(length, done), _STRETCH)


def _second_is_longer(a: Array, v: Array) -> bool:
    builder = current()
    if a.ndim != 1 or v.ndim != 1:
        builder.raises("a convolution needs one-dimensional arrays")
    for array in (a, v):
        builder.check(
            index.at_least(array.count, 1), raising(ValueError, "an array cannot be empty")
        )
    longer = builder.decide(index.less(a.count, v.count))
    if longer is None:
        builder.check(index.at_least(a.count, v.count), "a convolution's second operand is longer")
    return bool(longer)


def _slide_limit(a: Any, v: Any, mode: Any = "valid") -> int | None:
    """For many taps NumPy calls BLAS's dot, on a copy if need be."""
    long, short, builder = at_least(a, 1), at_least(v, 1), current()
    if _second_is_longer(long, short):
        long, short = short, long
    if not builder.decide(index.at_least(short.count, _WIDE)):
        return None
    is_few = builder.decide(index.less(index.sub(long.count, short.count), _FEW))
    is_dense = index.static(builder.resolve(long.steps[0])) in (1, -1)
    if not is_dense or long.dtype != result_type(long, short):
        return 0
    return SMALL if is_few and mode == "valid" else None


@implements(np.convolve, gains_up_to=lambda a, v, mode="full": _slide_limit(a, v, mode))
def convolve(a: Any, v: Any, mode: Any = "full") -> Array:
    long, short = at_least(a, 1), at_least(v, 1)
    if _second_is_longer(long, short):
        long, short = short, long
    return _slide(long, flip(short), mode)


@implements(np.correlate, gains_up_to=_slide_limit)
def correlate(a: Any, v: Any, mode: Any = "valid") -> Array:
    signal, template = as_array(a), conjugated(as_array(v))
    if _second_is_longer(signal, template):
        return copied(flip(_slide(template, signal, mode)))
    return _slide(signal, template, mode)


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    builder, coefficients, points = current(), as_array(p), as_array(x)
    if not coefficients.ndim:
        builder.raises("the coefficients must be a sequence")
    y: Any = zeros_like(points)
    count = coefficients.extents[0]
    if builder.is_fixed(count) and builder.ensure(index.at_least(MAX_UNROLLED_COEFFICIENTS, count)):
        for coefficient in coefficients:
            y = y * points + coefficient
        return y
    if coefficients.ndim != 1 or not points.ndim:
        raise Unsupported("a long polynomial of this shape")
    builder.check(index.at_least(count, 1), "a polynomial without coefficients")
    y = y * points + coefficients[0]
    with builder.loop(index.sub(count, 1)) as k:
        y[...] = y * points + scalar(coefficients.at([index.add(k, 1)]))
    return y


@implements(np.angle)
def angle(z: Any, deg: Any = False) -> Any:
    array = as_array(z)
    parts = (imag(array), real(array)) if array.dtype.kind == "c" else (0, array)
    radians = apply_ufunc(np.arctan2, *parts)
    return radians * (180 / np.pi) if is_set(deg) else radians


@implements(np.sinc)
def sinc(x: Any) -> Any:
    array = as_array(x)
    if array.dtype == np.float16:
        raise Unsupported("sinc of float16, which differs between versions of NumPy")
    phase = apply_ufunc(np.multiply, np.pi, array)
    phase = pick(phase, phase, 1e-20)
    return apply_ufunc(np.sin, phase) / phase


@implements(np.fix)
def fix(x: Any) -> Any:
    array = as_array(x)
    if array.dtype.kind != "f":
        raise Unsupported("fix of other than floats")
    return apply_ufunc(np.trunc, array)


def _window(shape: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """`shape(n, last)` is the window at n = -last, 2 - last, ... last."""

    def window(M: Any) -> Any:
        if not issubclass(type_of(M), int | np.integer):
            raise Unsupported("a window whose length is no integer")
        current().check(index.at_least(index_of(M), 2), "a window of fewer than two points")
        length = to_extent(M)
        last = index.sub(length, 1)
        n = define("window", [length], cast(index.sub(index.mul(AXES[0], 2), last), FLOAT))
        return shape(n, scalar(cast(last, FLOAT)))

    return window


def _cosine(turns: float, n: Any, last: Any) -> Any:
    return apply_ufunc(np.cos, turns * np.pi * n / last)


_WINDOWS: dict[Any, Callable[[Any, Any], Any]] = {
    np.hanning: lambda n, last: 0.5 + 0.5 * _cosine(1, n, last),
    np.hamming: lambda n, last: 0.54 + 0.46 * _cosine(1, n, last),
    np.blackman: lambda n, last: 0.42 + 0.5 * _cosine(1, n, last) + 0.08 * _cosine(2, n, last),
    np.bartlett: lambda n, last: 1 - abs(n) / last,
}
for _function, _shape in _WINDOWS.items():
    implements(_function)(_window(_shape))
