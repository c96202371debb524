"""Integers in a range, and shuffling."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from tracer.arrays.values.arguments import dtype_of, operand, to_axis, to_dtype, to_extents
from tracer.arrays.values.array import Array, define
from tracer.arrays.values.broadcasting import broadcast
from tracer.arrays.values.scalars import Scalar, expr_of, scalar, static_bool, type_of
from tracer.building.exit_values import raising
from tracer.ir import index
from tracer.ir.expansions.digits import UINT64
from tracer.ir.expansions.terms import Term
from tracer.ir.expr import BOOL, INDEX, DType, Expr, any_of, const, where
from tracer.ir.index import AXES, ZERO
from tracer.ir.routines import draws
from tracer.ir.routines.draws import Sampler
from tracer.python.draws.distributions import LONG, element, require
from tracer.python.draws.filling import Extents, fill
from tracer.python.numbers import integers as python_ints
from tracer.python.state.walker import Walker
from tracer.traces.refusals import Unsupported, Why

_SWAPS = 1024  # whose partners are drawn together, so that no swap waits for a rejected word


def integers(
    w: Walker,
    generator: Any,
    low: Any,
    high: Any = None,
    size: Any = None,
    dtype: Any = np.int64,
    endpoint: Any = False,
) -> Any:
    return _integers(w, generator, draws.SCALED, low, high, size, dtype, static_bool(endpoint))


def randint(
    w: Walker, generator: Any, low: Any, high: Any = None, size: Any = None, dtype: Any = int
) -> Any:
    return _integers(w, generator, draws.MASKED, low, high, size, dtype, False)


def _integers(
    w: Walker,
    generator: Any,
    sampler: Sampler,
    low: Any,
    high: Any,
    size: Any,
    spec: Any,
    is_closed: bool,
) -> Any:
    dtype = LONG if spec is int and sampler is draws.MASKED else to_dtype(spec)
    if dtype.kind not in "biu":
        raise Unsupported(f"random integers of dtype {dtype}", Why.DTYPE)
    ends = [_end(w, end) for end in ((0, low) if high is None else (low, high))]
    extents = None if size is None else to_extents(size)
    if any(isinstance(end, Array) for end in ends):
        return _between_arrays(w, generator, sampler, ends, extents, dtype, is_closed)

    least, most = _limits(dtype)
    is_empty = index.at_least(0, index.mul(*extents or ()))  # then NumPy does not look
    low, high = ends
    before = operator.le if is_closed else operator.lt
    for condition, message in (
        (_holds(w, operator.ge, low, least), f"low is out of bounds for {dtype}"),
        (
            _holds(w, operator.le, high, most + (not is_closed)),
            f"high is out of bounds for {dtype}",
        ),
        (_holds(w, before, low, high), "low > high" if is_closed else "low >= high"),
    ):
        w.builder.check(any_of(condition, is_empty), raising(ValueError, message))
    first, stop = map(as_word, ends)
    result = _offset(w, generator, sampler, first, stop - int(not is_closed), extents or (), dtype)
    if extents is not None:
        return result
    number = scalar(result.at(()), spec if spec in (int, bool) else None)
    if dtype == INDEX and not any(isinstance(end, int) and abs(end) > 2**62 for end in ends):
        _note_range(w, number, expr_of(low), expr_of(high), is_closed)
    return number


def _limits(dtype: DType) -> tuple[int, int]:
    return (0, 1) if dtype == BOOL else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def _end(w: Walker, end: Any) -> Any:
    """An Array with dimensions, or else a Python int. NumPy cuts off a float's fraction."""
    end = operand(end)
    if isinstance(end, Array):
        if end.ndim:
            return end
        end = end[()]
    return end if type_of(end) is int else w.plain(w.call(int, (end,), {}))


def _holds(w: Walker, test: Any, a: Any, b: Any) -> Expr:
    if isinstance(a, int) and isinstance(b, int):
        return const(test(a, b), BOOL)
    return python_ints.compare(w, test, a, b)


def as_word(end: Any) -> Term:
    return Term(end.expr if isinstance(end, Scalar) else const(end % 2**64, UINT64)).to(UINT64)


def _offset(
    w: Walker,
    generator: Any,
    sampler: Sampler,
    first: Term,
    last: Term,
    extents: Extents,
    dtype: DType,
) -> Array:
    drawn = fill(w, generator, sampler, dtype, extents, [(last - first).expr])
    if first.constant == 0:
        return drawn
    return define("integers", extents, (Term(drawn.at(AXES[: drawn.ndim])) + first.to(dtype)).expr)


def _note_range(w: Walker, number: Scalar, low: Expr, high: Expr, is_closed: bool) -> None:
    """As a subscript, it then needs no check."""
    if low.dtype == high.dtype == INDEX:
        last = index.sub(high, int(not is_closed))
        w.builder.assume(index.at_least(number.expr, low), index.at_least(last, number.expr))


def _between_arrays(
    w: Walker,
    generator: Any,
    sampler: Sampler,
    ends: list[Any],
    extents: list[Expr] | None,
    dtype: DType,
    is_closed: bool,
) -> Array:
    """NumPy is lax about shapes here, and about what it raises for none: it has those calls."""
    if dtype.itemsize < 4 or not all(np.can_cast(dtype_of(end), INDEX) for end in ends):
        raise Unsupported("random integers of these dtypes between arrays", Why.DTYPE)
    values = [end if isinstance(end, Array) else Term(expr_of(end)) for end in ends]
    shapes = [end.extents for end in ends if isinstance(end, Array)]
    extents = broadcast(shapes) if extents is None else extents
    for shape in shapes:
        pairs = zip(reversed(shape), reversed(extents), strict=False)
        fits = all(own is index.ONE or w.builder.equate(own, wanted) for own, wanted in pairs)
        if not fits or len(shape) > len(extents):
            raise Unsupported("random integers between arrays that may not fit the size")
    least, most = _limits(dtype)

    def is_valid(low: Term, high: Term) -> Term:
        low, high = low.to(INDEX), high.to(INDEX)
        fits = (low >= least) & (high <= min(most + (not is_closed), 2**63 - 1))
        return fits & (low <= high if is_closed else low < high)

    require(w, is_valid, values, "random integers from a range that is empty or too wide")
    first, stop = (element(value, len(extents)).to(UINT64) for value in values)
    return _offset(w, generator, sampler, first, stop - int(not is_closed), extents, dtype)


def shuffle(w: Walker, generator: Any, x: Array, axis: Any = 0) -> None:
    """From the last item down, each changes places with one that is no later."""
    builder = w.builder
    if not x.ndim:
        raise Unsupported("shuffling an array of no dimensions")
    x.check_writeable()
    along = to_axis(axis, x.ndim)
    others = [*x.extents[:along], *x.extents[along + 1 :]]
    swaps = builder.simplify(index.maximum(index.sub(x.extents[along], 1), 0))
    if not builder.ensure(has_items := index.at_least(index.mul(*others), 1)):
        swaps = where(has_items, swaps, ZERO)

    def item(position: Expr) -> list[Expr]:
        return [*AXES[:along], position, *AXES[along : len(others)]]

    with builder.loop(index.ceil_quotient(swaps, _SWAPS), "block") as block:
        last = index.sub(swaps, index.mul(block, _SWAPS))
        count = index.minimum(last, _SWAPS)
        partners = fill(w, generator, draws.PARTNERS, INDEX, [count], [last])
        with builder.loop(count) as k:
            places = item(index.sub(last, k)), item(builder.let(partners.at([k])))
            if others:
                held = [define("row", others, x.at(at)).at(AXES[: len(others)]) for at in places]
            else:
                held = [builder.let(x.at(at)) for at in places]
            for at, value in zip(places, reversed(held), strict=True):
                x.write(others, at, value)


# Python's


def getrandbits(w: Walker, generator: Any, k: Any, /) -> Any:
    count = _python_int(k)
    w.builder.check(
        _holds(w, operator.ge, count, 0), raising(ValueError, "number of bits must be non-negative")
    )
    is_narrow = w.builder.ensure(_holds(w, operator.lt, count, 64))
    if not is_narrow:
        w.insist(_holds(w, operator.le, count, 64), "more than 64 random bits")
    dtype = INDEX if is_narrow else UINT64
    return scalar(fill(w, generator, draws.BITS, dtype, (), [expr_of(count)]).at(()), int)


def below(w: Walker, generator: Any, n: Any) -> Any:
    limit = _python_int(n)
    w.insist(_holds(w, operator.gt, limit, 0), "a random integer from an empty range")
    end = expr_of(limit)
    number = scalar(fill(w, generator, draws.BELOW, end.dtype, (), [end]).at(()), int)
    _note_range(w, number, ZERO, end, is_closed=False)
    return number


def _python_int(value: Any) -> Any:
    if type_of(value) is not int:
        raise Unsupported(f"a {type_of(value).__name__} where Python's random takes an int")
    return value
