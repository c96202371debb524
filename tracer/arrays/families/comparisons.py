"""Whether arrays are equal or close, and choices among several arrays."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from tracer.arrays.computing.mapping import elementwise
from tracer.arrays.computing.reductions import all_, check_all, is_set, warns_unless_all
from tracer.arrays.computing.ufuncs import apply_ufunc
from tracer.arrays.families.creation import asarray
from tracer.arrays.registry import implements
from tracer.arrays.selecting.views import imag
from tracer.arrays.values.arguments import as_array, dtype_of, operand, result_type, unwrapped
from tracer.arrays.values.array import Array
from tracer.arrays.values.elements import FLOAT, convert, element
from tracer.arrays.values.scalars import expr_of, is_number, is_python_number, scalar, type_of
from tracer.building.builder import current
from tracer.building.exit_values import raising
from tracer.ir import index
from tracer.ir.expr import BOOL, INDEX, Expr, cast, const, where
from tracer.traces.refusals import Unsupported


def _both_nan(a: Any, b: Any) -> Any:
    return apply_ufunc(np.isnan, a) & apply_ufunc(np.isnan, b)


def _finite_or_zero(value: Any) -> Any:
    def clean(e: Expr) -> Expr:
        return where(element("isfinite", e), e, const(0, e.dtype))

    if is_python_number(value):
        return scalar(clean(expr_of(value)), type_of(value))
    return elementwise("finite", clean, value)


def _heed_tolerance(tolerance: Any) -> None:
    """NumPy warns of one that is not finite."""
    builder, is_finite = current(), partial(apply_ufunc, np.isfinite, tolerance)
    if dtype_of(tolerance).kind not in "fc":
        return
    if is_number(tolerance) and builder.is_fixed(given := expr_of(tolerance)):
        builder.warns_unless(element("isfinite", given))
    else:
        warns_unless_all("One of rtol or atol is not valid", is_finite, "invalid")


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: Any = False) -> Any:
    x, y, rtol, atol = map(operand, (a, b, rtol, atol))
    _heed_tolerance(rtol)
    _heed_tolerance(atol)
    if not is_python_number(y):
        y = asarray(y, result_type(y, 1.0))
    elif type_of(y) is not complex:
        y = scalar(convert(y, FLOAT), float)
    reference = _finite_or_zero(y)  # infinity minus infinity would raise a flag that NumPy ignores
    near = apply_ufunc(np.less_equal, abs(x - reference), atol + rtol * abs(reference))
    result = near & apply_ufunc(np.isfinite, y) | apply_ufunc(np.equal, x, y)
    return result | _both_nan(x, y) if is_set(equal_nan) else result


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: Any = False) -> Any:
    return scalar(expr_of(all_(isclose(a, b, rtol, atol, equal_nan))), bool)


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: Any = False) -> Any:
    builder, a, b = current(), as_array(a1), as_array(a2)
    if a.ndim != b.ndim:
        return False
    for one, other in zip(a.extents, b.extents, strict=True):
        if not builder.equate(one, other):
            builder.must_decide(index.equal(one, other), "two shapes are equal")
            return False
    same = apply_ufunc(np.equal, a, b)
    return scalar(expr_of(all_(same | _both_nan(a, b) if is_set(equal_nan) else same)), bool)


@implements(np.isreal)
def isreal(x: Any) -> Any:
    return imag(x) == 0


@implements(np.iscomplex)
def iscomplex(x: Any) -> Any:
    array = as_array(x)
    if array.dtype.kind == "c":
        return imag(array) != 0
    return elementwise("iscomplex", lambda _: const(False, BOOL), array, order=range(array.ndim))


def _new_in_c_order(name: str, compute: Any, operands: list[Any]) -> Array:
    ndim = max((x.ndim for x in operands if isinstance(x, Array)), default=0)
    result: Array = elementwise(name, compute, *operands, keep_array=True, order=range(ndim))
    return result


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Array:
    if not (isinstance(condlist, list | tuple) and isinstance(choicelist, list | tuple)):
        raise Unsupported("select from other than lists")
    conditions, choices = list(map(operand, condlist)), list(map(operand, (*choicelist, default)))
    if not 0 < len(conditions) == len(choicelist) or any(dtype_of(c) != BOOL for c in conditions):
        current().raises("select needs as many choices as boolean conditions, and at least one")
    dtype = result_type(*choices)
    if dtype.kind == "u" and any(type_of(choice) is int for choice in choices[:-1]):
        current().raises("select cannot cast a Python int to an unsigned dtype")

    def pick(*elements: Expr) -> Expr:
        *values, result = (cast(e, dtype) for e in elements[len(conditions) :])
        for flag, value in reversed(list(zip(elements, values, strict=False))):
            result = where(flag, value, result)
        return result

    return _new_in_c_order("select", pick, [*conditions, *choices])


@implements(np.choose, method="choose")
def choose(a: Any, choices: Any) -> Any:
    which: Any = as_array(a)
    if (
        not isinstance(choices, list | tuple)
        or not 0 < len(choices) < 32
        or not np.can_cast(which.dtype, INDEX)
    ):
        raise Unsupported("these arguments of choose")
    options = list(map(operand, choices))
    dtype = result_type(*options)
    options = [convert(x, dtype) if is_python_number(x) else x for x in options]
    check_all(
        (which >= 0) & (which < len(options)), raising(ValueError, "invalid entry in choice array")
    )

    def pick(k: Expr, first: Expr, *others: Expr) -> Expr:
        result = cast(first, dtype)
        for position, value in enumerate(others, 1):
            result = where(element("equal", cast(k, INDEX), position), cast(value, dtype), result)
        return result

    return unwrapped(_new_in_c_order("choose", pick, [which, *options]))
