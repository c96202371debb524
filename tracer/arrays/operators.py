"""Python's operators on arrays and NumPy numbers."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from tracer.arrays.computing.mapping import elementwise, elementwise_into
from tracer.arrays.computing.ufuncs import ORDERINGS, apply_ufunc, loop_dtypes
from tracer.arrays.dispatch import call
from tracer.arrays.values.arguments import sample_of
from tracer.arrays.values.array import Array
from tracer.arrays.values.elements import FLOAT, complex_product, convert, element
from tracer.arrays.values.encoded import Encoded
from tracer.arrays.values.scalars import (
    NOT_IN_PLACE,
    Scalar,
    Traced,
    expr_of,
    is_number,
    is_python_number,
    scalar,
    type_of,
)
from tracer.building import cautions
from tracer.building.builder import current
from tracer.ir import index, ops
from tracer.ir.expr import BOOL, INDEX, Const, DType, Expr, apply, cast, choose, const, negation
from tracer.traces.refusals import Unsupported

_UFUNC_NAMES = """add:add sub:subtract mul:multiply truediv:divide floordiv:floor_divide
    mod:remainder pow:power matmul:matmul lshift:left_shift rshift:right_shift and:bitwise_and
    or:bitwise_or xor:bitwise_xor lt:less le:less_equal gt:greater ge:greater_equal eq:equal
    ne:not_equal neg:negative pos:positive abs:absolute invert:invert"""
UFUNCS: dict[Any, np.ufunc] = {
    divmod: np.divmod,
    abs: np.absolute,
    pow: np.power,
    operator.inv: np.invert,
} | {
    getattr(operator, f"__{name}__"): getattr(np, ufunc)
    for name, ufunc in (pair.split(":") for pair in _UFUNC_NAMES.split())
}
_INDEX_ARITHMETIC: dict[np.ufunc, Callable[[Expr, Expr], Expr]] = {
    np.add: index.add,
    np.subtract: index.sub,
}
_OVERFLOWS: dict[np.ufunc, ops.Op] = {
    np.add: ops.ADD_OVERFLOWS,
    np.subtract: ops.SUBTRACT_OVERFLOWS,
    np.multiply: ops.MULTIPLY_OVERFLOWS,
}
_SIGN_CHANGES = (np.negative, np.absolute)
_SPECIAL_EXPONENTS = (-1, 0, 0.5, 1, 2)
_MAX_SPECIALISED_EXPONENT = 16


def operate(function: Callable[..., Any], *operands: Any) -> Any:
    """`function(*operands)` for one of Python's operators."""
    left = operands[0]
    out = left if function in NOT_IN_PLACE and type_of(left) is np.ndarray else None
    if function in NOT_IN_PLACE and type(left) is list:
        raise Unsupported("an in-place operator on a list and an array")
    function = NOT_IN_PLACE.get(function, function)
    if function not in UFUNCS:
        raise Unsupported(f"{function.__name__} of an array")
    ufunc = UFUNCS[function]
    if any(isinstance(x, Encoded) for x in operands):
        return call(ufunc, operands, {} if out is None else {"out": out})
    if not any(isinstance(x, Array) for x in operands):
        return _on_numbers(function, ufunc, operands)
    if ufunc is np.power:
        return _array_power(left, operands[1], out)
    if ufunc.signature is None:
        return apply_ufunc(ufunc, *operands, out=out)
    product = call(ufunc, operands, {})
    if out is None:
        return product
    if not (isinstance(operands[1], Array) and operands[1].ndim == 2):
        raise Unsupported("a product in place with other than one matrix")
    if not current().equate(*operands[1].extents):
        raise Unsupported("a product in place with a matrix that is not square")
    if not np.can_cast(product.dtype, out.dtype, "same_kind"):
        current().raises("cannot cast the result of matmul to the dtype of its output")
    return elementwise_into(out, lambda e: e, product)


def _on_numbers(function: Callable[..., Any], ufunc: np.ufunc, operands: tuple[Any, ...]) -> Any:
    builder = current()
    if not all(map(is_number, operands)):
        raise Unsupported(f"{function.__name__} of a number and {type_of(operands[-1]).__name__}")
    if ufunc.signature:
        builder.raises("numbers have no matrix product")
    if not any(isinstance(x, Traced) for x in operands):
        try:
            with np.errstate(all="raise"):
                return function(*operands)
        except (ArithmeticError, TypeError, ValueError):
            pass  # the warning or the error belongs to run time
    # np.float64 is a float, so Python's complex does not hand the operation over to it.
    if [*map(type_of, operands)] == [complex, np.float64] and ufunc not in ORDERINGS:
        operands = operands[0], scalar(expr_of(operands[1]), float)
    if all(map(is_python_number, operands)):
        if builder.python_operator is None:
            raise Unsupported("arithmetic on Python numbers")
        return builder.python_operator(function, *operands)
    if ufunc in _INDEX_ARITHMETIC and all(map(_is_small_index, operands)):
        return scalar(_INDEX_ARITHMETIC[ufunc](*map(expr_of, operands)))
    if ufunc is np.multiply or (
        ufunc is np.power and type(operands[1]) is int and operands[1] == 2
    ):
        dtype = loop_dtypes(ufunc, operands)[-1]
        if dtype.kind == "c":
            factors = operands if ufunc is np.multiply else operands[:1] * 2
            return elementwise("multiply", complex_product, *(convert(x, dtype) for x in factors))
    if ufunc is np.power and (dtype := loop_dtypes(ufunc, operands)[-1]).kind == "f":
        return elementwise("power", _scalar_power, *(convert(x, dtype) for x in operands))
    if (ufunc in _OVERFLOWS or ufunc in _SIGN_CHANGES) and "over" not in builder.quiet:
        dtype = loop_dtypes(ufunc, operands)[-1]
        by_ufunc = type_of(operands[0]) is np.bool_  # it has no arithmetic of its own
        if dtype.kind in "iu" and dtype.type in map(type_of, operands) and not by_ufunc:
            return _on_integer_scalars(ufunc, operands, dtype)
    return apply_ufunc(ufunc, *operands)


def _on_integer_scalars(ufunc: np.ufunc, operands: tuple[Any, ...], dtype: DType) -> Any:
    """Unlike arrays, they warn when they wrap."""
    builder, name = current(), ufunc.__name__
    if ufunc is np.absolute and dtype.kind == "u":
        return apply_ufunc(ufunc, *operands)
    if cautions.is_error(f"overflow encountered in scalar {name}", "over"):
        test, pair = _OVERFLOWS.get(ufunc), [convert(x, dtype) for x in operands]
        if test is None:
            test, pair = ops.SUBTRACT_OVERFLOWS, [const(0, dtype), *pair]
        builder.warns_unless(negation(apply(test, pair, BOOL)))
    # In a loop the test would keep sums and addresses from being recognised.
    elif ufunc in _OVERFLOWS and not builder.in_loop:
        compute = partial(_warning_of_overflow, ufunc)
        return elementwise(name, compute, *(convert(x, dtype) for x in operands))
    return apply_ufunc(ufunc, *operands)


def _scalar_power(base: Expr, exponent: Expr) -> Expr:
    """Unlike the ufunc, a scalar never takes a square root for the exponent 0.5."""
    if isinstance(exponent, Const) and exponent.value == 2:
        return element("square", base)
    return element("power", base, exponent)


def _warning_of_overflow(ufunc: np.ufunc, a: Expr, b: Expr) -> Expr:
    """Integer scalars warn when they wrap. A float that overflows raises the same flag."""
    wrapped, wraps = element(ufunc.__name__, a, b), apply(_OVERFLOWS[ufunc], (a, b), BOOL)
    infinite = element("multiply", element("multiply", cast(wraps, FLOAT), 1e308), 10)
    zero = cast(element("equal", infinite, 0), a.dtype)
    return choose(wraps, element("bitwise_or", wrapped, zero), wrapped)


def _is_small_index(number: Any) -> bool:
    """Whether this int64 is too small to wrap, so that sums of it may cancel in indices."""
    if not isinstance(number, Scalar):
        return type(number) in (int, np.int64) and abs(int(number)) < 2**32
    builder, e = current(), number.expr
    if e.dtype != INDEX or not all(s in builder.counters or builder.is_fixed(s) for s in e.free):
        return False
    return builder.ensure(index.within(e, -(2**48), 2**48))


class _Spy(np.ndarray[Any, Any]):
    """Reports which ufunc an operator calls."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return ufunc


@cache
def short_cut(dtype: DType, kind: type, exponent: float) -> tuple[np.ufunc, DType] | None:
    """The ufunc that `array ** exponent` calls in place of power, and the result's dtype."""
    array = np.ones(1, dtype)
    try:
        if kind(exponent) != exponent:
            return None
        ufunc, result = array.view(_Spy) ** kind(exponent), array ** kind(exponent)
    except (TypeError, ValueError, OverflowError):
        return None
    return (ufunc, result.dtype) if isinstance(ufunc, np.ufunc) and ufunc.nin == 1 else None


def _array_power(base: Any, exponent: Any, out: Array | None) -> Any:
    """`**` has short cuts for some exponents, which can differ in dtype and at infinity."""
    if not (isinstance(base, Array) and is_number(exponent)):
        return apply_ufunc(np.power, base, exponent, out=out)
    cuts = {k: short_cut(base.dtype, type_of(exponent), k) for k in _SPECIAL_EXPONENTS}
    if isinstance(exponent, Scalar):
        exponent = _steady_exponent(exponent)
    if not isinstance(exponent, Scalar):
        ufunc, dtype = cuts.get(exponent) or (np.power, None)
        if ufunc in (np.square, np.sqrt, np.reciprocal, np.positive):
            return apply_ufunc(ufunc, base, out=out, dtype=dtype)
        return apply_ufunc(np.power, base, exponent, out=out, dtype=dtype)

    usual = np.result_type(base.dtype, sample_of(exponent))
    for value, cut in cuts.items():
        # Only a square root has other values than power; a real float one may be handled there.
        differs = cut and (cut[1] != usual or (value == 0.5 and usual.kind == "c"))
        if differs and current().decide(element("equal", exponent.expr, value)) is not False:
            return _array_power(base, _known(exponent), out)
    if cuts[0.5] and usual.kind == "f":
        power = convert(exponent, usual)
        half = element("equal", exponent.expr, 0.5)

        def compute(x: Expr) -> Expr:
            x = cast(x, usual)
            return choose(half, element("sqrt", x), element("power", x, power))

        if out is None:
            return elementwise("power", compute, base)
        if out.dtype.kind == "f":
            return elementwise_into(out, compute, base)
    return apply_ufunc(np.power, base, exponent, out=out)


def _known(number: Scalar) -> Any:
    value = current().specialise(number.expr)
    if value is None:
        raise Unsupported("a power whose dtype depends on the value of its exponent")
    return number.type(value)


def _steady_exponent(exponent: Scalar) -> Any:
    """A small integer exponent that has not varied becomes a constant: products are faster."""
    builder = current()
    hint, key = builder.hint(exponent.expr), ("exponent", builder.line, repr(exponent.expr))
    if hint is None or hint.dtype != INDEX or builder.history.varies(key, hint):
        return exponent
    if abs(int(hint)) > _MAX_SPECIALISED_EXPONENT:
        builder.history.varied.add(key)
        return exponent
    return _known(exponent)
