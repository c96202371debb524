"""Broadcasting symbolic shapes. Extents that have to be equal become one expression."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tracer.arrays.values.array import Array
from tracer.building.builder import current
from tracer.building.exit_values import raising
from tracer.ir import index
from tracer.ir.expr import INDEX, Const, Expr, any_of, where
from tracer.ir.index import AXES, ONE, ZERO
from tracer.ir.rewrite import substitute
from tracer.traces.refusals import Unsupported, Why

_MISMATCH = "operands could not be broadcast together"


def broadcast(shapes: Iterable[Sequence[Expr]], error: type[Exception] = ValueError) -> list[Expr]:
    """The common extents. After this, `Array.spread` reads each operand."""
    result: list[Expr] = []
    for shape in shapes:
        result[:0] = [ONE] * (len(shape) - len(result))
        for k, extent in enumerate(shape, len(result) - len(shape)):
            if extent is not ONE and extent is not result[k]:
                result[k] = extent if result[k] is ONE else _join(result[k], extent, error)
    return list(map(current().resolve, result))


def _join(a: Expr, b: Expr, error: type[Exception]) -> Expr:
    builder = current()
    for one, other in ((a, b), (b, a)):
        if builder.resolve(one) is ONE:
            return other
    if builder.equate(a, b) or _equate_sources(a, b):
        return b if isinstance(builder.resolve(b), Const) else a
    for one, other in ((a, b), (b, a)):
        if builder.equate(one, 1) and builder.at_most_one(one):
            return other
    if builder.broadcasts_at_run_time:
        builder.elastic.update(filter(_may_be_one, (a, b)))
    if a in builder.elastic and b in builder.elastic:
        longer = where(index.equal(a, 1), b, a)
        builder.elastic.add(longer)
        _stretches(b, longer, error)
        return longer
    for one, other in ((a, b), (b, a)):
        if _stretches(one, other, error):
            return other
    _check_equal(a, b, error, both_ways=True)
    return b if builder.is_fixed(b) else a


def _equate_sources(a: Expr, b: Expr) -> bool:
    """The same slice of two arrays has one length if they have, as in `data[i:j] * other[i:j]`."""
    builder = current()
    a, b = builder.resolve(a), builder.resolve(b)
    if len(a.free - b.free) != 1 or len(b.free - a.free) != 1:
        return False
    (one,), (other,) = a.free - b.free, b.free - a.free
    alike = one.dtype == other.dtype == INDEX and substitute(b, {other: one}) is a
    return alike and builder.is_fixed(one) and builder.equate(one, other)


def _may_be_one(extent: Expr) -> bool:
    builder = current()
    return not builder.is_fixed(extent) and not builder.prove(index.at_least(extent, 2))


def _stretches(extent: Expr, wanted: Expr, error: type[Exception], both_ways: bool = True) -> bool:
    """Whether an axis can be made to serve all of `wanted`, by repeating its one element."""
    builder = current()
    if extent in builder.mask_counts and builder.is_fixed(wanted):  # as in `y * x[x == x.max()]`
        builder.elastic.add(extent)
    if extent in builder.elastic:
        if both_ways and builder.is_fixed(wanted):
            builder.decide(index.equal(wanted, 1))
        valid = any_of(index.equal(extent, 1), index.equal(extent, wanted))
        doubtful = both_ways and wanted not in builder.elastic and _may_be_one(wanted)
        _check_lengths(valid, doubtful, error, extent, wanted)
        return True
    if builder.equate(extent, 1):
        return builder.at_most_one(extent)
    if not builder.at_most_one(extent) or builder.at_most_one(wanted):
        return False
    valid = any_of(index.at_least(extent, 1), index.at_least(0, wanted))
    _check_lengths(valid, both_ways and _may_be_one(wanted), error, extent, wanted)
    return True


def _check_equal(a: Expr, b: Expr, error: type[Exception], both_ways: bool) -> None:
    builder = current()
    if builder.is_fixed(a) and builder.is_fixed(b):
        builder.raises(_MISMATCH)
    for extent in filter(builder.is_fixed, (a, b) if both_ways else (a,)):
        builder.decide(index.equal(extent, 1))  # a call in which it is 1 needs other code
    doubtful = any(map(_may_be_one, (a, b) if both_ways else (a,)))
    _check_lengths(index.equal(a, b), doubtful, error, a, b)


def _check_lengths(valid: Expr, doubtful: bool, error: type[Exception], a: Expr, b: Expr) -> None:
    """It is `doubtful` that NumPy raises if one of the two may turn out to be 1."""
    if doubtful:
        current().check_length(valid)
    else:
        current().check(valid, raising(error, f"{_MISMATCH}: lengths {{}} and {{}}", a, b))


def fit(array: Array, extents: Sequence[Expr]) -> None:
    """Go on only if the array broadcasts to these extents. After this, `Array.spread` reads it."""
    builder = current()
    if array.ndim > len(extents):
        builder.raises(_MISMATCH)
    for have, wanted in zip(reversed(array.extents), reversed(extents), strict=False):
        if have is ONE or builder.equate(have, wanted) or _equate_sources(have, wanted):
            continue
        if builder.broadcasts_at_run_time and _may_be_one(have):
            builder.elastic.add(have)
        if not _stretches(have, wanted, ValueError, both_ways=False):
            _check_equal(have, wanted, ValueError, both_ways=False)


def stretched(array: Array, extents: Sequence[Expr]) -> Array:
    """The array broadcast to these extents, as a view."""
    if current().elastic.intersection(array.extents):
        raise Unsupported(
            "a broadcast view whose strides are known only at run time", Why.RUN_TIME_VALUE
        )
    fit(array, extents)
    return array.remap(extents, array.spread_axes(len(extents)))


def without_leading_ones(array: Array, ndim: int) -> Array:
    """Assignment drops a value's surplus dimensions, which must have one element."""
    surplus = array.ndim - ndim
    if surplus <= 0:
        return array
    fit(array, [ONE] * surplus + list(array.extents[surplus:]))
    return array.remap(array.extents[surplus:], [*[ZERO] * surplus, *AXES[:ndim]])
