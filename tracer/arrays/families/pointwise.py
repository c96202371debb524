"""Elementwise functions that are not ufuncs."""

from __future__ import annotations

from typing import Any

import numpy as np

from tracer.arrays.computing.mapping import elementwise, elementwise_into
from tracer.arrays.computing.ufuncs import apply_ufunc
from tracer.arrays.families.creation import copied
from tracer.arrays.families.positions import nonzero, nonzero_limit
from tracer.arrays.registry import implements, numpy_accepts
from tracer.arrays.values.arguments import MISSING, dtype_of, operand, result_type, sample_of
from tracer.arrays.values.array import Array
from tracer.arrays.values.elements import ask_numpy, complex_parts, convert, element, fits
from tracer.arrays.values.layout import order_like
from tracer.arrays.values.scalars import (
    Scalar,
    expr_of,
    is_python_number,
    scalar,
    static_int,
    type_of,
)
from tracer.arrays.values.selection import is_lazy
from tracer.building.builder import current
from tracer.ir import expr, ops
from tracer.ir.expr import BOOL, DType, Expr, apply, cast
from tracer.traces.refusals import Unsupported


@implements(
    np.where, gains_up_to=lambda condition, *arms: None if arms else nonzero_limit(condition)
)
def where(condition: Any, x: Any = MISSING, y: Any = MISSING, /) -> Any:
    if x is MISSING:
        return nonzero(condition)
    if y is MISSING:
        current().raises("either both or neither of x and y should be given")
    choices = operand(x), operand(y)
    dtype = result_type(*choices)
    # Depending on NumPy's version, a Python int that does not fit wraps or raises.
    wraps = numpy_accepts(np.where, True, np.uint8(0), 256)
    x, y = (convert(v, dtype) if is_python_number(v) and not wraps else v for v in choices)

    def pick(flag: Expr, a: Expr, b: Expr) -> Expr:
        return expr.where(cast(flag, BOOL), cast(a, dtype), cast(b, dtype))

    return elementwise("where", pick, operand(condition), x, y, keep_array=True)


def _effective_bound(bound: Any, dtype: DType, upper: bool) -> Any:
    """Newer versions ignore a Python int that lies beyond the dtype's range on its own side."""
    if type_of(bound) is not int or dtype.kind not in "iu":
        return bound
    if not numpy_accepts(np.clip, np.uint8(0), -1, 256):
        return bound
    limit = int(np.iinfo(dtype).max if upper else np.iinfo(dtype).min)
    if not isinstance(bound, Scalar):
        return None if (bound >= limit if upper else bound <= limit) else bound
    own = np.iinfo(bound.expr.dtype)
    if current().ensure(fits(bound.expr, dtype)) or not own.min <= limit <= own.max:
        return bound
    return scalar(element("minimum" if upper else "maximum", bound.expr, limit), int)


@implements(np.clip)
def clip(
    a: Any,
    a_min: Any = MISSING,
    a_max: Any = MISSING,
    out: Any = None,
    *,
    min: Any = MISSING,
    max: Any = MISSING,
) -> Any:
    given = [bound is not MISSING for bound in (a_min, a_max, min, max)]
    if given != [True, True, False, False]:
        keywords = {k: 0 for k, g in zip(("a_min", "a_max", "min", "max"), given, strict=True) if g}
        ask_numpy(np.clip, np.zeros(1), **keywords)
        a_min, a_max = (None if bound is MISSING else bound for bound in (min, max))
    return _clip_method(a, a_min, a_max, out)


@implements(method="clip")
def _clip_method(a: Any, min: Any = None, max: Any = None, out: Any = None) -> Any:
    value = operand(a)
    value = scalar(expr_of(value)) if is_python_number(value) else value
    low, high = (
        None if bound is None else _effective_bound(operand(bound), dtype_of(value), upper)
        for bound, upper in ((min, False), (max, True))
    )
    if low is None and high is None:
        ask_numpy(np.clip, sample_of(value), None, None)
        return apply_ufunc(np.positive, value, out=out)
    if low is None or high is None:
        ufunc, bound = (np.minimum, high) if low is None else (np.maximum, low)
        return apply_ufunc(ufunc, value, bound, out=out)
    dtype = result_type(value, low, high)
    bounds = [convert(bound, dtype) if is_python_number(bound) else bound for bound in (low, high)]

    def compute(*elements: Expr) -> Expr:
        x, least, most = (cast(e, dtype) for e in elements)
        if dtype.kind == "c":
            return _complex_extreme("less", _complex_extreme("greater", x, least), most)
        return element("minimum", element("maximum", x, least), most)

    if out is None:
        return elementwise("clip", compute, value, *bounds)
    if not (isinstance(out, Array) and np.can_cast(dtype, out.dtype, "same_kind")):
        raise Unsupported("this out= of clip")
    return elementwise_into(out, compute, value, *bounds)


def _complex_extreme(beats: str, x: Expr, bound: Expr) -> Expr:
    """`x` if it is a NaN or beats the bound, by real parts first."""
    (a, b), (c, d) = complex_parts(x), complex_parts(bound)
    ties = expr.all_of(element("equal", a, c), element(beats, b, d))
    return expr.where(expr.any_of(element("isnan", x), element(beats, a, c), ties), x, bound)


def _rounded(e: Expr, decimals: int) -> Expr:
    if e.dtype.kind == "c":
        return apply(ops.COMPLEX, [_rounded(part, decimals) for part in complex_parts(e)], e.dtype)
    if not decimals:
        return element("rint", e)
    value = e if e.dtype.kind == "f" else cast(e, np.dtype(np.float64))
    scale = convert(10.0 ** abs(decimals), value.dtype)
    there, back = ("multiply", "divide") if decimals > 0 else ("divide", "multiply")
    return cast(element(back, element("rint", element(there, value, scale)), scale), e.dtype)


@implements(np.round, np.around, method="round")
def round_(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    value, places = operand(a), static_int(decimals)
    dtype = dtype_of(value)
    if dtype.kind == "b" or abs(places) > 22:  # beyond that, powers of ten are not exact
        raise Unsupported("this rounding")
    if out is not None and not (
        isinstance(out, Array) and out.dtype == dtype and dtype.kind == "f"
    ):
        raise Unsupported("this out= of round")
    if dtype.kind in "iu" and places >= 0:
        if not (isinstance(value, Array) and value.ndim):
            return elementwise("round", lambda e: e, value)
        sample = sample_of(value)
        return value if np.round(sample) is sample else copied(value)
    if out is not None:
        return elementwise_into(out, lambda e: _rounded(e, places), value)
    plain = isinstance(value, Array) and value.ndim > 1 and not is_lazy(value)
    order = order_like(value, "A") if plain and (places or dtype.kind == "c") else None
    return elementwise("round", lambda e: _rounded(e, places), value, order=order)


@implements(method="conj conjugate")
def _conjugate_method(a: Any, /) -> Any:
    if dtype_of(a).kind == "c":
        return apply_ufunc(np.conjugate, a)
    return a
