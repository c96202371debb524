"""Single elements: operations on expressions, and conversions that NumPy checks."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import numpy as np

from tracer.arrays.values.scalars import Scalar, expr_of, is_python_number, type_of
from tracer.building.builder import current
from tracer.building.exit_values import calling
from tracer.ir import index, ops
from tracer.ir.expr import INDEX, TRUE, DType, Expr, all_of, apply, cast, const, is_op
from tracer.traces.refusals import Unsupported

FLOAT: DType = np.dtype(np.float64)
UNSIGNED: DType = np.dtype(np.uint64)
_T = TypeVar("_T")


def ask_numpy(function: Callable[..., _T], *args: Any, **kwargs: Any) -> _T:
    """Call NumPy on plain stand-ins. If it raises, so does the function that is being traced."""
    try:
        with np.errstate(all="ignore"):
            return function(*args, **kwargs)
    except (TypeError, ValueError, OverflowError, IndexError) as error:
        current().raises(error)


@cache
def _result_dtype(name: str, *dtypes: DType) -> DType:
    result: DType = getattr(np, name).resolve_dtypes((*dtypes, None))[-1]
    return result


def element(name: str, first: Expr, *others: Any) -> Expr:
    """The ufunc `name` on expressions that match one of its loops. Numbers take `first`'s dtype."""
    args = [first, *(e if isinstance(e, Expr) else const(e, first.dtype) for e in others)]
    return apply(ops.OPS[name], args, _result_dtype(name, *(e.dtype for e in args)))


def real_dtype(dtype: DType) -> DType:
    return np.dtype(dtype.char.lower()) if dtype.kind == "c" else dtype


def complex_parts(e: Expr) -> tuple[Expr, Expr]:
    dtype = real_dtype(e.dtype)
    return apply(ops.REAL, (e,), dtype), apply(ops.IMAG, (e,), dtype)


def squared_size(e: Expr) -> Expr:
    if e.dtype.kind != "c":
        return element("square", e)
    real, imag = complex_parts(e)
    return element("add", element("square", real), element("square", imag))


def complex_product(a: Expr, b: Expr) -> Expr:
    """Scalars round each product, where NumPy's array loop may fuse them."""
    (p, q), (r, s) = complex_parts(a), complex_parts(b)
    real = element("subtract", element("multiply", p, r), element("multiply", q, s))
    imag = element("add", element("multiply", p, s), element("multiply", q, r))
    return apply(ops.COMPLEX, (real, imag), a.dtype)


def cast_element(e: Expr, dtype: DType) -> Expr:
    """An unsafe cast, as `astype` does it."""
    if e.dtype.kind == "c" and dtype.kind not in "cb":
        raise Unsupported("a cast that discards an imaginary part, of which NumPy warns")
    return cast(e, dtype)


def fits(e: Expr, dtype: DType) -> Expr:
    """The condition that the integer part of `e` lies in the range of an integer dtype."""
    if np.can_cast(e.dtype, dtype):
        return TRUE
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    if e.dtype.kind == "f":
        e = cast(e, FLOAT)
        below = min(float(low - 1), np.nextafter(float(low), -np.inf))
        return all_of(element("greater", e, below), element("less", e, float(high + 1)))
    if e.dtype == INDEX:  # in the form that Facts can prove; wrapping fails one of the two
        return all_of(index.at_least(e, low), index.at_least(high, e) if high < 2**63 else TRUE)
    own = np.iinfo(e.dtype)
    return all_of(
        element("greater_equal", e, low) if low > own.min else TRUE,
        element("less_equal", e, high) if high < own.max else TRUE,
    )


def convert(number: Any, dtype: DType) -> Expr:
    """A number as NumPy converts it on assignment to an element, range errors included."""
    python = is_python_number(number)
    if python and type_of(number) is complex and dtype.kind not in "cb":
        current().raises("a complex number cannot be converted to a real one")
    if type_of(number) is int and dtype.kind in "fc":
        if isinstance(number, Scalar):
            return cast(cast(number.expr, FLOAT), dtype)
        number = ask_numpy(float, number)
    e = expr_of(number)
    result = cast_element(e, dtype)
    if dtype.kind == "i" or (dtype.kind == "u" and python):
        widened = is_op(e, "cast") and e.args[0].dtype == dtype and np.can_cast(dtype, e.dtype)
        if not (widened and e.dtype.kind in "iu") and (condition := fits(e, dtype)) is not TRUE:
            error = OverflowError if type_of(number) is int else None
            current().check(condition, calling(_assign, number, dtype, error=error))
    return result


def _assign(number: Any, dtype: DType) -> None:
    np.empty(1, dtype)[0] = number
    raise OverflowError(f"{number} is out of bounds for {dtype}")  # where NumPy is more lenient
