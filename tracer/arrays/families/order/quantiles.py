"""Medians and quantiles: selecting the values of some ranks, then NumPy's arithmetic on them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from tracer.arrays.computing.externs import call_routine, require_ndarrays
from tracer.arrays.computing.reductions import check_all, deliver, fold, is_set, warns_unless_all
from tracer.arrays.families.order import networks
from tracer.arrays.registry import implements
from tracer.arrays.selecting.reshaping import reshaped
from tracer.arrays.selecting.views import expand_dims, permuted
from tracer.arrays.values.arguments import MISSING, as_array, to_axes
from tracer.arrays.values.array import Array, define, empty
from tracer.arrays.values.elements import FLOAT, ask_numpy, element
from tracer.arrays.values.layout import order_like
from tracer.arrays.values.scalars import expr_of, is_number, is_python_number
from tracer.arrays.values.short_axes import are_many, short_length
from tracer.building.builder import current
from tracer.building.exit_values import raising
from tracer.building.lone import SMALL
from tracer.ir import index, ops
from tracer.ir.expansions.terms import Term, op
from tracer.ir.expr import INDEX, DType, Expr, all_of, any_of, apply, cast, const, negation, where
from tracer.ir.index import AXES
from tracer.traces.refusals import Unsupported

_LONGEST_NETWORK = 32
_GREATEST = 2**63 - 1
_MASKED_BELOW = 600  # `nanmedian` takes shorter lines through masked arrays
_COUNT = np.dtype(np.int32)  # vectors convert floats to this, and not to int64


def _flipped(bits: Expr) -> Expr:
    """From the bits of a float to an int64 that orders alike, and back."""
    negative = element("bitwise_and", element("right_shift", bits, 63), _GREATEST)
    return element("bitwise_xor", bits, negative)


def _key(value: Expr) -> Expr:
    if value.dtype.kind == "f":
        bits = apply(ops.BITCAST, (cast(value, FLOAT),), INDEX)
        return where(element("isnan", value), index.of(_GREATEST), _flipped(bits))
    key = cast(value, INDEX)
    return element("bitwise_xor", key, -(2**63)) if value.dtype == np.uint64 else key


def _from_key(key: Expr, dtype: DType) -> Expr:
    if dtype.kind == "f":
        return cast(apply(ops.BITCAST, (_flipped(key),), FLOAT), dtype)
    return cast(element("bitwise_xor", key, -(2**63)) if dtype == np.uint64 else key, dtype)


class _Lines:
    """The values that go into each result. Results are at `AXES`, the kept axes first."""

    def __init__(self, a: Any, axis: Any, skips_nan: bool, is_single: bool) -> None:
        """`is_single`: each line has one result."""
        require_ndarrays("an order statistic")
        builder, array = current(), as_array(a)
        self.axes = to_axes(axis, array.ndim)
        if array.dtype.char in "eFD" or not self.axes:
            raise Unsupported("an order statistic of this dtype, or along no axis")
        builder.check(index.at_least(array.count, 1), "an order statistic of nothing")
        kept = [dim for dim in range(array.ndim) if dim not in self.axes]
        self.order = [kept.index(dim) for dim in order_like(array) if dim in kept]
        self.array, self.rank = permuted(array, [*kept, *sorted(self.axes)]), len(kept)
        self.dtype, self.extents = array.dtype, list(self.array.extents[: self.rank])
        self.length = builder.resolve(index.mul(*self.array.extents[self.rank :]))
        self.skips_nan = skips_nan and array.dtype.kind == "f"
        is_repeated = builder.in_loop or are_many(self.extents)
        self._values = self._if_short() if is_single and is_repeated else []
        self._present = self._count_present()
        self.count = index.maximum(self._present, 1) if self.skips_nan else self.length
        if self.skips_nan:
            warns_unless_all("All-NaN slice encountered", self.are_filled)

    def _if_short(self) -> list[Expr]:
        if not (length := short_length(self.length, _LONGEST_NETWORK)):
            return []
        self.length = index.of(length)
        shape = map(current().specialise, self.array.extents[self.rank :])
        places = ([*AXES[: self.rank], *map(index.of, at)] for at in np.ndindex(*shape))
        return list(map(self.array.at, places))

    def _count_present(self) -> Expr:
        array = self.array
        if array.dtype.kind != "f":
            return self.length
        if self._values:
            return cast(cast(networks.count_present(self._values), _COUNT), INDEX)
        is_present = cast(negation(element("isnan", array.at(AXES[: array.ndim]))), INDEX)
        reduced = range(self.rank, array.ndim)
        counts = fold("present", ops.OPS["add"], array.extents, is_present, reduced)
        return counts.at(AXES[: self.rank])

    def are_filled(self) -> Array:
        return define("filled", self.extents, index.at_least(self._present, 1))

    def select(self, ranks: Sequence[Expr], more: Sequence[Expr] = ()) -> list[Expr]:
        """The values of these ranks, which may vary along one `more` axis after the kept ones."""
        ranks = [index.clamp(rank, 0, index.sub(self.length, 1)) for rank in ranks]
        if self._values:
            ordered = networks.in_order(self._values)
            return [networks.picked(ordered, rank) for rank in ranks]
        array, across = self.array, AXES[: self.rank]
        keys = define("keys", array.extents, _key(array.at(AXES[: array.ndim])))
        if len(self.axes) > 1:
            keys = reshaped(keys, [*self.extents, self.length])
        wanted = empty("ranks", INDEX, [*self.extents, index.mul(len(ranks), *more)])
        for k, rank in enumerate(ranks):
            place = index.add(index.mul(k, *more), AXES[self.rank] if more else 0)
            wanted.write([*self.extents, *more], [*across, place], rank)
        call_routine("order.select", keys, wanted, self.length, wanted.extents[-1])
        return [_from_key(keys.at([*across, rank]), self.dtype) for rank in ranks]

    def unless_nan(self, value: Expr) -> Expr:
        """A NaN spoils its line. Where those are skipped, an empty line gives one."""
        if self.skips_nan:  # 0 / 0 raises the flag that has NumPy asked for its warning
            one = cast(index.at_least(self._present, 1), value.dtype)
            return element("multiply", value, element("divide", one, one))
        if self.dtype.kind != "f":
            return value
        is_spoilt = index.less(self._present, self.length)
        if self._values:
            is_spoilt = any_of(*(element("isnan", x) for x in self._values))
        return where(is_spoilt, const(np.nan, value.dtype), value)

    def result(self, array: Array, out: Any, keepdims: Any) -> Any:
        """`array` has the kept axes last."""
        if is_set(keepdims):
            array = expand_dims(array, [array.ndim - self.rank + dim for dim in self.axes])
        return deliver(array, out)


def _refuse_overwriting(overwrite_input: Any) -> None:
    if is_set(overwrite_input):
        raise Unsupported("an order statistic that leaves its input partitioned")


def _median(skips_nan: bool) -> Callable[..., Any]:
    def median(
        a: Any,
        axis: Any = None,
        out: Any = None,
        overwrite_input: Any = False,
        keepdims: Any = MISSING,
    ) -> Any:
        _refuse_overwriting(overwrite_input)
        lines = _Lines(a, axis, skips_nan, True)
        if lines.order != sorted(lines.order) and (skips_nan or len(lines.axes) > 1):
            raise Unsupported("this median of an array that is not in C order")
        ranks = index.quotient(index.sub(lines.count, 1), 2), index.quotient(lines.count, 2)
        dtype = lines.dtype if lines.dtype.kind == "f" else FLOAT
        low, high = (cast(x, dtype) for x in lines.select(ranks))
        is_pair = index.less(*ranks)
        if lines.skips_nan and lines.rank:  # there even a lone middle value is added to itself
            is_pair = any_of(is_pair, index.less(lines.length, _MASKED_BELOW))
        zero = const(0, dtype)
        total = element("add", element("add", zero, low), where(is_pair, high, zero))
        middle = element("multiply", total, where(is_pair, const(0.5, dtype), const(1, dtype)))
        result = define("median", lines.extents, lines.unless_nan(middle), lines.order)
        return lines.result(result, out, keepdims)

    return median


def _spaced(alpha: float) -> Callable[[Term, Term], Term]:
    return lambda n, q: n * q + (alpha + q * (1 - alpha - alpha)) - 1


# Where in the sorted line each method looks, for `n` values and the share `q`.
_BETWEEN: dict[str, Callable[[Term, Term], Term]] = {
    "linear": lambda n, q: (n - 1) * q,
    "averaged_inverted_cdf": lambda n, q: n * q - 1,
    "interpolated_inverted_cdf": lambda n, q: n * q - 1,
    "hazen": _spaced(0.5),
    "weibull": _spaced(0.0),
    "median_unbiased": _spaced(1 / 3),
    "normal_unbiased": _spaced(3 / 8),
    "midpoint": lambda n, q: 0.5 * (op.floor((n - 1) * q) + op.ceil((n - 1) * q)),
}
_AT_ONE: dict[str, Callable[[Term, Term], Term]] = {
    "lower": lambda n, q: op.floor((n - 1) * q),
    "higher": lambda n, q: op.ceil((n - 1) * q),
    "nearest": lambda n, q: op.rint((n - 1) * q),
    "inverted_cdf": lambda n, q: op.ceil(n * q - 1),
}


@cache
def _finds_positions_in_double() -> bool:
    """For float32 and a Python number, older versions of NumPy work in single precision."""
    found = np.percentile(np.repeat(np.arange(2, dtype="f4"), [333, 667]), 33.3)
    return bool(found.dtype == np.float32 and found == np.float32(999 * (33.3 / 100) - 332))


def _shares(q: Any, whole: int, axis: Expr) -> Expr:
    """The share from 0 to 1, at this axis if `q` is a vector."""
    given = q.at([axis][: q.ndim]) if isinstance(q, Array) else expr_of(q)
    if not (given.dtype == FLOAT or (given.dtype.kind in "iu" and whole > 1)):
        raise Unsupported("quantiles that are not in double precision")
    return element("divide", cast(given, FLOAT), whole) if whole > 1 else given


def _checked_shares(q: Any, whole: int) -> Any:
    q = q if is_number(q) else as_array(q)
    if isinstance(q, Array) and q.ndim > 1:
        raise Unsupported("a matrix of quantiles")
    share = _shares(q, whole, AXES[0])
    is_valid = all_of(element("greater_equal", share, 0), element("less_equal", share, 1))
    name = "Percentiles" if whole > 1 else "Quantiles"
    failure = raising(ValueError, f"{name} must be in the range [0, {whole}]")
    if isinstance(q, Array):
        current().check(index.at_least(q.count, 1), "no quantiles")
        check_all(define("valid", q.extents, is_valid), failure)
    else:
        current().check(is_valid, failure)
    return q


def _interpolated(
    lines: _Lines, method: str, position: Expr, more: Sequence[Expr], dtype: DType
) -> Expr:
    last, floor = index.sub(lines.count, 1), element("floor", position)
    ranks = [index.minimum(index.add(cast(floor, INDEX), k), last) for k in (0, 1)]
    low, high = lines.select(ranks, more)
    zero, half, one = (const(x, FLOAT) for x in (0, 0.5, 1))
    # Past the end NumPy counts from -1, which shows in the sign of a zero.
    is_above = element("greater_equal", position, cast(last, FLOAT))
    start = where(element("less", position, 0), zero, where(is_above, const(-1, FLOAT), floor))
    weight = element("subtract", position, start)
    if method == "averaged_inverted_cdf":
        weight = where(element("equal", weight, 0), half, one)
    elif method == "midpoint":
        weight = where(element("equal", position, floor), zero, half)
    gap, rest = cast(element("subtract", high, low), dtype), element("subtract", one, weight)
    rising = element("add", cast(low, dtype), element("multiply", gap, cast(weight, dtype)))
    falling = element("subtract", cast(high, dtype), element("multiply", gap, cast(rest, dtype)))
    return where(element("greater_equal", weight, half), falling, rising)


def _quantile(function: Callable[..., Any], whole: int, skips_nan: bool) -> Callable[..., Any]:
    def quantile(
        a: Any,
        q: Any,
        axis: Any = None,
        out: Any = None,
        overwrite_input: Any = False,
        method: Any = "linear",
        keepdims: Any = MISSING,
    ) -> Any:
        _refuse_overwriting(overwrite_input)
        if type(method) is not str or method not in _BETWEEN | _AT_ONE:
            raise Unsupported("this method of a quantile")
        q = _checked_shares(q, whole)
        more = q.extents if isinstance(q, Array) else ()
        lines = _Lines(a, axis, skips_nan, not more)
        if lines.dtype == np.float32 and not more and not _finds_positions_in_double():
            raise Unsupported("a quantile of float32 in this version of NumPy")
        sample = 0.5 if is_python_number(q) else np.full([1] * len(more), 0.5)
        dtype = ask_numpy(function, np.ones(2, lines.dtype), sample, method=method).dtype
        if lines.skips_nan and dtype != lines.dtype:
            check_all(lines.are_filled(), "a line of NaNs, which changes a quantile's dtype")
        count, share = Term(cast(lines.count, FLOAT)), Term(_shares(q, whole, AXES[lines.rank]))
        position = (_BETWEEN | _AT_ONE)[method](count, share).expr
        if method in _AT_ONE:
            (value,) = lines.select([cast(position, INDEX)], more)
        else:
            value = _interpolated(lines, method, position, more, dtype)
        result = _laid_out(lines, lines.unless_nan(value), more, skips_nan)
        return lines.result(result, out, keepdims)

    return quantile


def _laid_out(lines: _Lines, value: Expr, more: Sequence[Expr], by_line: bool) -> Array:
    """The axis of the quantiles comes first, though `by_line` its steps are the shortest."""
    kept, shares = list(range(lines.rank)), [lines.rank] * len(more)
    axes = [*shares, *kept]
    order = [axes.index(dim) for dim in (*kept, *shares)] if by_line else None
    result = empty("quantile", value.dtype, [*more, *lines.extents], order)
    result.write([*lines.extents, *more], [AXES[dim] for dim in axes], value)
    return result


def _median_limit(a: Any, *args: Any, **kwargs: Any) -> int | None:
    """NumPy selects among booleans as they are, and not among keys of eight bytes."""
    return SMALL if isinstance(a, Array) and a.dtype.kind == "b" else None


implements(np.median, gains_up_to=_median_limit)(_median(skips_nan=False))
implements(np.nanmedian, gains_up_to=_median_limit)(_median(skips_nan=True))
implements(np.quantile)(_quantile(np.quantile, 1, skips_nan=False))
implements(np.percentile)(_quantile(np.percentile, 100, skips_nan=False))
implements(np.nanquantile)(_quantile(np.nanquantile, 1, skips_nan=True))
implements(np.nanpercentile)(_quantile(np.nanpercentile, 100, skips_nan=True))
