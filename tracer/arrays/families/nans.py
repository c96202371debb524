"""Reductions that skip NaN, and functions that look for it and for infinities.

NumPy warns of a slice that is all NaN. Here that raises the invalid flag, so that NumPy is asked.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tracer.arrays.computing.mapping import elementwise, elementwise_into
from tracer.arrays.computing.reductions import (
    REDUCTIONS,
    any_,
    check_all,
    deliver,
    prod,
    sum_,
    warns_unless_all,
)
from tracer.arrays.computing.ufuncs import apply_ufunc
from tracer.arrays.families.creation import array as new_array
from tracer.arrays.families.differences import cumprod, cumsum
from tracer.arrays.families.statistics import EMPTY, NO_FREEDOM, argmax, argmin, mean, var
from tracer.arrays.registry import implements
from tracer.arrays.values.arguments import MISSING, as_array, dtype_of, to_dtype, unwrapped
from tracer.arrays.values.array import Array
from tracer.arrays.values.elements import FLOAT, complex_parts, convert, element, real_dtype
from tracer.arrays.values.layout import order_like
from tracer.arrays.values.scalars import is_number, static_bool
from tracer.building import cautions
from tracer.building.builder import current
from tracer.building.exit_values import raising
from tracer.ir import ops
from tracer.ir.expr import INDEX, Expr, apply, cast, const, negation, where
from tracer.traces.refusals import Unsupported


def _replaced(array: Array, value: float) -> Array:
    def replace(e: Expr) -> Expr:
        return where(element("isnan", e), const(value, e.dtype), e)

    inexact = array.dtype.kind in "fc"
    return elementwise("nan_replaced", replace, array, keep_array=True) if inexact else array


def _present(array: Array) -> Any:
    return elementwise("present", lambda e: negation(element("isnan", e)), array, keep_array=True)


def _skipping(function: Callable[..., Any], neutral: float) -> Callable[..., Any]:
    def skip(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, **options: Any) -> Any:
        if not options.keys() <= (
            {"keepdims", "initial", "where"} if function in (sum_, prod) else set()
        ):
            raise Unsupported("these keywords of a function that skips NaN")
        return function(_replaced(as_array(a), neutral), axis, dtype, out, **options)

    return skip


nansum = implements(np.nansum)(_skipping(sum_, 0))
nanprod = implements(np.nanprod)(_skipping(prod, 1))
nancumsum = implements(np.nancumsum)(_skipping(cumsum, 0))
nancumprod = implements(np.nancumprod)(_skipping(cumprod, 1))


def _warning_of_nan(e: Expr) -> Expr:
    present = cast(negation(element("isnan", e)), e.dtype)
    return element("multiply", e, element("divide", present, present))


def _extreme(ufunc: np.ufunc) -> Callable[..., Any]:
    def extreme(
        a: Any,
        axis: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = MISSING,
        where: Any = True,
    ) -> Any:
        result = as_array(REDUCTIONS[ufunc](a, axis, None, None, keepdims, initial, where))
        if result.dtype.kind == "c":
            raise Unsupported("a complex extreme that skips NaN")
        if result.dtype.kind == "f":
            warns_unless_all("All-NaN slice encountered", partial(_present, result))
            result = elementwise(ufunc.__name__, _warning_of_nan, result, keep_array=True)
        return deliver(result, out)

    return extreme


def _position(function: Callable[..., Any], worst: float) -> Callable[..., Any]:
    def position(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
        array = as_array(a)
        if array.dtype.kind == "f":
            check_all(any_(_present(array), axis), raising(ValueError, "All-NaN slice encountered"))
        return function(_replaced(array, worst), axis, out, keepdims=keepdims)

    return position


nanmax = implements(np.nanmax)(_extreme(np.fmax))
nanmin = implements(np.nanmin)(_extreme(np.fmin))
nanargmax = implements(np.nanargmax)(_position(argmax, -np.inf))
nanargmin = implements(np.nanargmin)(_position(argmin, np.inf))


def _per_element(total: Any, count: Any) -> Array:
    """`total / count` in the dtype of `total`, and 0 / 0 where `count` is not positive."""
    dtype = dtype_of(total)
    wide = np.promote_types(dtype, FLOAT)

    def divide(a: Expr, n: Expr) -> Expr:
        a, n = (where(element("greater", n, 0), cast(e, wide), const(0, wide)) for e in (a, n))
        return cast(element("divide", a, n), dtype)

    result: Array = elementwise("mean", divide, total, count, keep_array=True)
    return result


def _mean_and_count(array: Array, axis: Any, dtype: Any, keepdims: Any) -> tuple[Array, Any]:
    if dtype is not None and to_dtype(dtype).kind not in "fc":
        current().raises("if a is inexact, then dtype must be inexact")
    count = sum_(_present(array), axis, INDEX, keepdims=keepdims)
    return _per_element(nansum(array, axis, dtype, keepdims=keepdims), count), count


@implements(np.nanmean)
def nanmean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False
) -> Any:
    array = as_array(a)
    if array.dtype.kind not in "fc":
        return mean(array, axis, dtype, out, keepdims)
    result, count = _mean_and_count(array, axis, dtype, keepdims)
    warns_unless_all(EMPTY, lambda: apply_ufunc(np.greater, count, 0))
    return deliver(result, out)


@implements(np.nanvar)
def nanvar(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
) -> Any:
    array = as_array(a)
    if array.dtype.kind not in "fc":
        return var(array, axis, dtype, out, ddof, keepdims)
    if array.dtype.kind == "c" or not is_number(ddof):
        raise Unsupported("this variance that skips NaN")
    centre = _mean_and_count(array, axis, dtype, True)[0]
    if centre.dtype.kind == "c":
        cautions.discards_imaginary_part()
    wide = np.promote_types(array.dtype, centre.dtype)

    def square(x: Expr, middle: Expr) -> Expr:
        deviation = cast(element("subtract", cast(x, wide), cast(middle, wide)), x.dtype)
        return element("square", where(element("isnan", x), const(0, x.dtype), deviation))

    total = sum_(elementwise("square", square, array, centre), axis, dtype, keepdims=keepdims)
    count = sum_(_present(array), axis, INDEX, keepdims=keepdims)
    warns_unless_all(f"{NO_FREEDOM}.", lambda: apply_ufunc(np.greater, count, ddof))
    return deliver(_per_element(total, apply_ufunc(np.subtract, count, ddof)), out)


@implements(np.nanstd)
def nanstd(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
) -> Any:
    return apply_ufunc(np.sqrt, nanvar(a, axis, dtype, out, ddof, keepdims), out=out)


@implements(np.nan_to_num)
def nan_to_num(
    x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    array = as_array(x)
    if array.dtype.kind not in "fc":
        return unwrapped(new_array(array, copy=copy))
    dtype, given = real_dtype(array.dtype), (nan, posinf, neginf)
    if nan is None or not all(
        v is None or (is_number(v) and dtype_of(v).kind != "c") for v in given
    ):
        raise Unsupported("replacements that are not real numbers")
    defaults = 0, np.finfo(dtype).max, np.finfo(dtype).min
    for_nan, high, low = (
        convert(d if v is None else v, dtype) for v, d in zip(given, defaults, strict=True)
    )

    def finite(e: Expr) -> Expr:
        if e.dtype.kind == "c":
            return apply(ops.COMPLEX, [finite(part) for part in complex_parts(e)], e.dtype)
        bounded = where(
            element("equal", e, np.inf), high, where(element("equal", e, -np.inf), low, e)
        )
        return where(element("isnan", e), for_nan, bounded)

    if static_bool(copy):
        return elementwise("nan_to_num", finite, array, order=order_like(array))
    replaced = elementwise("replaced", lambda e: negation(element("isfinite", e)), array)
    return unwrapped(elementwise_into(new_array(x, copy=copy), finite, array, where=replaced))


def _is_infinity(sign: int) -> Callable[..., Any]:
    def test(x: Any, out: Any = None) -> Any:
        value = as_array(x)
        if value.dtype.kind == "c":
            current().raises("a complex number has no sign")
        return apply_ufunc(np.equal, value, np.float64(sign * np.inf), out=out)

    return test


isposinf = implements(np.isposinf)(_is_infinity(1))
isneginf = implements(np.isneginf)(_is_infinity(-1))
